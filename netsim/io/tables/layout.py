"""Where the table is in a text file: its separator, its header and its names.

DuckDB's own guess takes a file with a title or a short row for one wide column, so the layout is
guessed here from the first lines, and every later row is held to it.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from netsim.errors import InputError
from netsim.io.tables.cells import TYPED, Cells, Kind, column_kinds, is_grouped, kind_of, plain

MOST_COLUMNS = 20_000
LONGEST_LINE = 2_000_000
PADDING = ' \t\u00a0\ufeff"'

_SAMPLE_LINES, _SAMPLE_CHARACTERS, _FEWEST_LINES, _LONGEST_TITLE = 1000, 100_000, 60, 20
_UNIT = re.compile(r"[\[(].*[\])]|[kmg]?(wh?|va?r?h?|a|j|hz|s|l|m[3\u00b3])|%|\u00b0[cf]|", re.I)


@dataclass(frozen=True)
class TextLayout:
    """Where a text file's table starts, and how it is split."""

    separator: str
    above: Cells
    """The rows before the first row of data."""
    headers: Cells
    """Those of them that give the names."""
    names: list[str]
    stack: Cells
    """The rows next to the header, whose cells also name their columns."""
    sample: Cells
    """The first rows of data, trimmed, and as wide as the names."""


def split(lines: Iterable[str], separator: str) -> Any:
    """A `csv.reader`. A run of spaces is one separator."""
    if separator == " ":
        lines = (_evenly(line) if line.strip() else line for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _evenly(line: str) -> str:
    return line.replace("\t", " ").strip().removeprefix("# ") + "\n"


def lines_of(text: TextIO) -> Iterator[str]:
    """The lines, none of which may be endless."""
    while line := text.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise InputError(f"a line is longer than {LONGEST_LINE:,} characters")
        yield line


def spelt(row: Iterable[str]) -> str:
    """A row as it is compared with a header."""
    return "\t".join(cell.strip(PADDING).lower() for cell in row).rstrip("\t")


def find_layout(text: TextIO, expected: Collection[str] = ()) -> TextLayout:
    """A row that holds the `expected` names is the header."""
    lines, wanted = _first_lines(text), set(map(plain, expected))
    separator = _separator(lines, wanted)
    rows = _cells(lines, separator)
    width = _usual_width(rows)
    if width > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns; save it in long form")
    filled = [row for row in rows if any(row)]
    kinds = column_kinds(filled[len(filled) // 2 :], width)
    if not {*kinds} & {*TYPED}:  # notes at the end may outnumber a few readings
        kinds = column_kinds([r for r in filled if Kind.DATE in map(kind_of, r)] or filled, width)
    first = _first_data(rows, kinds, wanted)
    header = _header(rows[:first], kinds, wanted)
    # Rows with a missing or a bad reading are data too, but a row of units is not.
    while first and first - 1 != header:
        row = rows[first - 1]
        if _words(row) and not _is_dated(row, kinds) and (header is None or _is_units(row, kinds)):
            break
        first -= 1
    stack, headers, names = Cells(), Cells(), [""] * width
    if header is not None:
        top = header
        while top and any(rows[top - 1]) and len(rows[top - 1]) >= width:
            top -= 1
        width = len(rows[header])
        # Trailing separators make no column, or a row with a stray one would be misread.
        while not any("".join(row[width - 1 : width]) for row in rows[header:]):
            width -= 1
        stack = [_as_wide(row, width) for row in rows[top:first]]
        headers, names = _names(rows[header][:width], stack)
    titles = {"", *map(spelt, rows[:first])}
    sample = [_as_wide(row, width) for row in rows[first:] if spelt(row) not in titles]
    return TextLayout(separator, rows[:first], headers, names, stack, sample)


def distinct(names: list[str]) -> list[str]:
    """
    >>> distinct(["", "use", "use"])
    ['column1', 'use#1', 'use#2']
    """
    counts, seen, found = Counter(names), Counter[str](), []
    for n, name in enumerate(names):
        seen[name] += 1
        own = f"{name}#{seen[name]}" if counts[name] > 1 else name
        found.append(own if name else f"column{n + 1}")
    return found


def _first_data(rows: Cells, kinds: list[Kind], expected: set[str]) -> int:
    """The first row with nothing wrong in it, unless that is a title above the only header."""
    first = next((n for n, row in enumerate(rows) if is_data(row, kinds)), None)
    if first is None:
        first = next((n for n, row in enumerate(rows) if _is_dated(row, kinds)), None)
    if first is None:
        named = [n for n, row in enumerate(rows) if expected and expected <= set(map(plain, row))]
        if named and any(map(any, rows[named[0] + 1 :])):
            return named[0] + 1
        if any("\n" in cell for row in rows for cell in row):
            raise InputError("a quote near its start is never closed; remove it")
        raise InputError("it holds no readings: no row has a date or a number")
    top = rows[: first + _LONGEST_TITLE]
    worded = [n for n, row in enumerate(top) if _words(row[: len(kinds)]) == len(kinds) > 1]
    if worded and worded[0] > first and sum(is_data(r, kinds) for r in top[: worded[0]]) < 3:
        later = (n for n in range(worded[0], len(rows)) if is_data(rows[n], kinds))
        return next(later, first)
    return first


def _header(above: Cells, kinds: list[Kind], expected: set[str]) -> int | None:
    """The fullest of the rows above the first good data, and of equals the lowest."""
    full = [n for n, row in enumerate(above) if 2 * len(row) > len(kinds) and any(row)]
    full = [n for n in full if not _is_dated(above[n], kinds) and above[n][0][:1] != "{"]
    named = [n for n in full if expected and expected <= set(map(plain, above[n]))]

    def fullness(n: int) -> tuple[int, int]:
        row = above[n][: len(kinds)]
        return sum(kind_of(cell) != Kind.EMPTY for cell in row), _words(row)

    header = max(reversed(named or full), key=fullness, default=None)
    if header is None or named or Kind.DATE in kinds or kinds.count(Kind.NUMBER) != 1:
        return header
    # Here a title over a name looks like a name over a bad reading. Titles have several words.
    column = kinds.index(Kind.NUMBER)
    while header - 1 in full and fullness(header - 1) >= fullness(header):
        upper, lower = ("".join(above[n][column : column + 1]) for n in (header - 1, header))
        if re.search("[ =]", upper) and not re.search(r"\b\d", lower):
            break
        header -= 1
    return header


def _names(header: list[str], stack: Cells) -> tuple[Cells, list[str]]:
    """Where the header repeats itself, the rows stacked on it tell the columns apart."""

    def joined(rows: Cells) -> list[str]:
        columns = zip(header, *rows, strict=True)
        return [" ".join(filter(None, cells)) or name for name, *cells in columns]

    def repeats(rows: Cells) -> int:
        names = list(filter(None, joined(rows)))
        return len(names) - len(set(names))

    used = next(([row] for row in (header, *stack[::-1]) if not repeats([row])), [header])
    for row in stack[::-1]:
        if repeats([row, *used]) < repeats(used):
            used.insert(0, row)
    return [header, *used], joined(used)


def _is_units(row: list[str], kinds: list[Kind]) -> bool:
    cells = [cell for cell, kind in zip(row, kinds, strict=False) if kind == Kind.NUMBER]
    if Kind.DATE in kinds:
        return Kind.NUMBER not in map(kind_of, cells)
    return any(cells) and all(map(_UNIT.fullmatch, cells))


def _first_lines(text: TextIO) -> list[str]:
    lines, size = [], 0
    for line in lines_of(text):
        lines.append(line)
        size += len(line)
        if len(lines) >= (_SAMPLE_LINES if size < _SAMPLE_CHARACTERS else _FEWEST_LINES):
            break
    return lines


def _cells(lines: list[str], separator: str) -> Cells:
    return [[cell.strip() for cell in row] for row in split(lines, separator)]


def _as_wide(row: list[str], width: int) -> list[str]:
    return (row + [""] * width)[:width]


def _usual_width(rows: Cells) -> int:
    filled = [len(row) for row in rows if any(row)]
    counts = Counter(filled[len(filled) // 2 :])
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _separator(lines: list[str], expected: set[str]) -> str:
    for separator in "\t;|":
        if _usual_width(_cells(lines, separator)) > 1:
            return separator
    if _is_spaced([line.strip() for line in lines if line.strip()], expected):
        return " "
    rows = [row for row in _cells(lines, ",") if any(row)]
    if _usual_width(rows) <= 2 and any(len(row) > 1 for row in rows[1:]):
        words = [row for row in rows if _words(row)]
        numbers = [",".join(row) for row in rows if not _words(row)]
        lone = words and len(words[-1]) == 1
        # One name above "1,5" is one column with a decimal comma.
        commas = all(re.fullmatch(r"[-+]?[\d.]+(,\d+)?|\D*", number) for number in numbers)
        return "\t" if lone and commas and rows.index(words[-1]) < len(rows) - 1 else ","
    return ","


def _is_spaced(lines: list[str], expected: set[str]) -> bool:
    """Whether spaces part the columns, and not a date from its time or a number's thousands."""
    lower = lines[len(lines) // 2 :][:20]
    rows = _cells(lower, " ")
    width = _usual_width(rows)
    if width < 2 or Kind.NUMBER not in column_kinds(rows, width):
        return False
    if all(is_grouped(n, ".") or is_grouped(n, ",") or " " not in n for n in lower):
        return (
            len(lines[0].split()) == width
            and len({*map(len, rows)}) == 1
            and not (expected & {plain(lines[0])})
        )
    commas = [cell for row in rows + _cells(lines[:1], " ") for cell in row if "," in cell]
    if 2 * sum("," in line for line in lower) > len(lower):
        return all(re.fullmatch(r"[-+]?\d+,\d+", cell) for cell in commas)
    return not any(plain(line.strip('"')) in expected for line in lines[:_LONGEST_TITLE])


def _words(row: list[str]) -> int:
    return sum(kind_of(cell) == Kind.TEXT for cell in row)


def _is_dated(row: list[str], kinds: list[Kind]) -> bool:
    return any(k == Kind.DATE == kind_of(cell) for cell, k in zip(row, kinds, strict=False))


def is_data(row: list[str], kinds: list[Kind]) -> bool:
    """Whether a row's cells are of their columns' kinds."""
    found = [(kind_of(cell), k) for cell, k in zip(row, kinds, strict=False) if k in TYPED]
    numbers = [cell for cell, kind in found if kind == Kind.NUMBER]
    if kinds[:1] == [Kind.NUMBER] and found and found[0][0] == Kind.TEXT:
        return False
    if Kind.DATE in kinds and not _is_dated(row, kinds):
        return False
    least = Kind.NUMBER in kinds or Kind.DATE not in kinds
    return numbers.count(Kind.NUMBER) >= max(least, numbers.count(Kind.TEXT))
