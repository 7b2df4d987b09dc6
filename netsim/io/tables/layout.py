"""Where the table is in a text file: its separator, its header and its decimal mark.

DuckDB's own guess takes a file with a title or a short row for one wide column, so the layout is
settled here from the first lines, and DuckDB is told it.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from typing import TextIO

from netsim.errors import InputError

MISSING_MARKS = (
    *("", "?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"),
    *("unknown", "unavailable"),
)
MOST_COLUMNS = 20_000
LONGEST_LINE = 2_000_000
GROUPED = "[-+]?[1-9][0-9]{0,2}(?:[%s '\u2019\u00a0\u202f][0-9]{3})+(?:[%s][0-9]*)?"
"""A number with its thousands marked, given the mark and the decimal mark."""

_SAMPLE_LINES, _SAMPLE_CHARACTERS, _FEWEST_LINES = 1000, 100_000, 60
_NUMBER = re.compile(
    r"[-+\u2212]?([.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?|inf(inity)?|\u221e)"
    r"|#[\w/]+[!?]|#{3,}|err:\d+",
    re.I,
)
"""A number, or what a program or a spreadsheet writes in place of one that went wrong."""
_UNIT = re.compile(r"[\[(].*[\])]|[kmg]?(wh?|va?r?h?|a|j|hz|s|l|m[3\u00b3])|%|\u00b0[cf]|", re.I)
_DATE = re.compile(
    r"(\d{1,4}([-/.]) ?\d\d?\2 ?\d{2,4}|\d{4}([-/.])\d\d?\3\d|\d{8}T\d{4,6}Z?"
    r"|\d\d?\.?[- ][a-z]{3,9}[- ,]+\d{2,4}|[a-z]{3,9} \d\d?,? \d{4})([ T,].*|Z)?",
    re.I,
)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?", re.I)

Cells = list[list[str]]


class Kind(Enum):
    """What a cell holds."""

    EMPTY, NUMBER, DATE, CLOCK, TEXT = range(5)


@dataclass(frozen=True)
class TextLayout:
    """Where a text file's table starts, and how it is split."""

    separator: str
    skip: int
    """Rows before the first row of data."""
    names: list[str]
    sample: Cells
    """The first rows of data, trimmed, and as wide as the names."""


def kind_of(cell: str) -> Kind:
    """
    >>> [kind_of(cell).name for cell in ("1.234,5", "31.12.2024", "7:30", "N/A", "kWh")]
    ['NUMBER', 'DATE', 'CLOCK', 'EMPTY', 'TEXT']
    """
    if cell.lower() in MISSING_MARKS:
        return Kind.EMPTY
    patterns = ((_DATE, Kind.DATE), (_NUMBER, Kind.NUMBER), (_CLOCK, Kind.CLOCK))
    return next((kind for pattern, kind in patterns if pattern.fullmatch(cell)), Kind.TEXT)


def column_kinds(rows: Cells, width: int) -> list[Kind]:
    """What most of each column's filled cells are."""
    kinds = []
    for index in range(width):
        filled = [r[index] for r in rows if r[index:] and r[index].lower() not in MISSING_MARKS]
        counts = Counter(map(kind_of, filled[:: len(filled) // 20 + 1][::-1]))
        kinds.append(max(counts, key=lambda k: (counts[k], -k.value), default=Kind.EMPTY))
    return kinds


def find_layout(text: TextIO, expected: Collection[str] = ()) -> TextLayout:
    """A row that holds the `expected` names is the header."""
    lines = _first_lines(text)
    separator = _separator(lines)
    rows = _split(lines, separator)
    width = _usual_width(rows)
    if width > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns; save it in long form")
    filled = [row for row in rows if any(row)]
    kinds = column_kinds(filled[len(filled) // 2 :], width)
    first = next((n for n, row in enumerate(rows) if _is_data(row, kinds)), None)
    if first is None:
        raise InputError("it holds no readings")
    header = _header(rows[:first], kinds, set(map(plain, expected)))
    given = [] if header is None else rows[header]
    given = given or [""] * width
    names = [name or f"column{index + 1}" for index, name in enumerate(given)]
    # Rows with a missing or a bad reading are data too, but a row of units is not.
    while first and first - 1 != header:
        row = rows[first - 1]
        if _words(row) and (header is None or _is_units(row, kinds)):
            break
        first -= 1
    sample = [(row + [""] * len(names))[: len(names)] for row in rows[first:] if any(row)]
    return TextLayout(separator, first, names, sample)


def decimal_mark(cells: set[str], separator: str) -> str | None:
    """The mark that these numbers show, or None if each must speak for itself."""
    marked = {mark: {cell for cell in cells if mark in cell} for mark in ".,"}
    proven = [
        mark
        for mark, other in (".,", ",.")
        if any(not re.fullmatch(GROUPED % (mark, other), cell) for cell in marked[mark])
    ]
    if proven:
        return proven[0] if len(proven) == 1 else None
    usual, unusual = ",." if separator == ";" else ".,"
    hundreds = any(re.fullmatch(r"\d{3}", cell) for cell in cells)
    if marked[unusual] and (unusual == "," or hundreds):
        raise InputError(
            f"{min(marked[unusual])!r} may have a decimal mark or a thousands mark; save the "
            "numbers without thousands marks or, for `netsim meters`, give --decimal . or ,"
        )
    return "." if usual == "." else None


def plain(name: str) -> str:
    """A name without its case, underscores or extra spaces."""
    return " ".join(name.casefold().replace("_", " ").split())


def _header(above: Cells, kinds: list[Kind], expected: set[str]) -> int | None:
    """The fullest of the rows above the first good data, and of equals the lowest."""
    full = [n for n, row in enumerate(above) if 2 * len(row) > len(kinds) and any(row)]
    named = [n for n in full if expected and expected <= set(map(plain, above[n]))]

    def fullness(n: int) -> tuple[int, int]:
        return sum(cell.lower() not in MISSING_MARKS for cell in above[n]), _words(above[n])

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


def _is_units(row: list[str], kinds: list[Kind]) -> bool:
    cells = [cell for cell, kind in zip(row, kinds, strict=False) if kind == Kind.NUMBER]
    if Kind.DATE in kinds:
        return Kind.NUMBER not in map(kind_of, cells)
    return any(cells) and all(map(_UNIT.fullmatch, cells))


def _first_lines(text: TextIO) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < (_SAMPLE_LINES if size < _SAMPLE_CHARACTERS else _FEWEST_LINES):
        if not (line := text.readline(LONGEST_LINE)):
            break
        if len(line) == LONGEST_LINE:
            raise InputError(f"a line is longer than {LONGEST_LINE:,} characters")
        lines.append(line)
        size += len(line)
    return lines


def _split(lines: list[str], separator: str) -> Cells:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    return [[cell.strip() for cell in row] for row in rows]


def _usual_width(rows: Cells) -> int:
    filled = [len(row) for row in rows if any(row)]
    counts = Counter(filled[len(filled) // 2 :])
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _separator(lines: list[str]) -> str:
    for separator in "\t;|":
        if _usual_width(_split(lines, separator)) > 1:
            return separator
    rows = [row for row in _split(lines, ",") if any(row)]
    if _usual_width(rows) > 1 or any(len(row) > 1 for row in rows[1:]):
        words = [row for row in rows if _words(row)]
        numbers = [",".join(row) for row in rows if not _words(row)]
        lone = words and len(words[-1]) == 1
        # One name above "1,5" is one column with a decimal comma.
        commas = all(re.fullmatch(r"[-+]?[\d.]+(,\d+)?|\D*", number) for number in numbers)
        return "\t" if lone and commas and rows.index(words[-1]) < len(rows) - 1 else ","
    spaced = _split(lines, " ")
    unix = all(re.match(r"\d{9,}", row[0]) for row in spaced[-3:] if row)
    return " " if unix and _usual_width(spaced) > 1 else ","


def _words(row: list[str]) -> int:
    return sum(kind_of(cell) == Kind.TEXT for cell in row)


def _is_data(row: list[str], kinds: list[Kind]) -> bool:
    found = [(kind_of(cell), kind) for cell, kind in zip(row, kinds, strict=False)]
    if Kind.DATE in kinds:
        dated = any(cell == kind == Kind.DATE for cell, kind in found)
        return dated and (sum(map(bool, row)) > 1 or len(kinds) == 1)
    numbers = [cell for cell, kind in found if kind == Kind.NUMBER]
    unnamed = bool(found) and found[0] != (Kind.TEXT, Kind.NUMBER)
    return unnamed and numbers.count(Kind.NUMBER) >= max(1, numbers.count(Kind.TEXT))
