"""A text file's rows for DuckDB, which parses strictly. What it refuses is tidied, or refused."""

import csv
import glob
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from netsim.errors import InputError
from netsim.io.duck import literal
from netsim.io.tables.cells import TYPED, Kind, kind_of, sql_list
from netsim.io.tables.formats import is_gzip, open_text
from netsim.io.tables.layout import PADDING, TextLayout, is_data, lines_of, spelt, split

DATA, BLANK, HEADER, TOTALS = range(4)
"""What a row is."""

CAUSES = {HEADER: "repeated header", TOTALS: "row of totals"}

_TOTALS = r"^((grand |sub)?tota+l|sum(m?[ae]|mary)?\b|gesamt)"


def file_pattern(path: Path) -> str:
    """SQL for just this file, whatever is in its name."""
    return literal(glob.escape(str(path.absolute())))


class TextRows:
    """The rows below a header. Only in a file of one column is an empty line a row."""

    def __init__(self, path: Path, layout: TextLayout, kinds: list[Kind]) -> None:
        self.path, self.layout, self.kinds = path, layout, kinds
        self._typed = [n for kind in TYPED for n, its in enumerate(kinds) if its == kind][:20]
        self._titles = {spelt(row) for row in layout.above} - {""} if layout.headers else set()
        self._names = {spelt([c]) for row in layout.headers for c in row if kind_of(c) == Kind.TEXT}

    def sql(self, tidied: Path | None = None, separator: str = ",") -> str:
        """A query for the cells, and for what each row is, as `role`.

        `tidied` is a copy of the rows alone, with this `separator`.
        """
        columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(len(self.kinds)))
        path, separator = tidied or self.path, separator if tidied else self.layout.separator
        # Only in parallel does DuckDB notice a quote that is never closed.
        return f"""SELECT *, {self._role()} AS role FROM read_csv({file_pattern(path)},
            auto_detect = false, header = false, delim = {literal(separator)}, quote = '"',
            escape = '"', skip = {0 if tidied else len(self.layout.above)}, columns = {{{columns}}},
            null_padding = true, strict_mode = true, parallel = true, hive_partitioning = false,
            allow_quoted_nulls = false, compression = '{"gzip" if is_gzip(path) else "none"}')"""

    def _role(self) -> str:
        """A row that is like the header but not the same raises an error, and so is tidied."""

        def bare(cell: str) -> str:
            return f"lower(trim(coalesce({cell}, ''), {literal(PADDING)}))"

        cells = ", ".join(f"c{n}" for n in range(len(self.kinds)))
        spelling = f"rtrim(array_to_string([{bare('c')} FOR c IN [{cells}]], '\t'), '\t')"
        probe, names = self._typed[0] if self._typed else 0, sql_list(self._names)
        named = " OR ".join(f"{bare(f'c{n}')} IN {names}" for n in self._typed) or "false"
        first = ""
        if len(self.kinds) == 1:  # where `""` is how programs write a missing value
            first = f"WHEN c0 = '' THEN {DATA}"
        elif probe and Kind.DATE not in self.kinds:
            first = f"WHEN regexp_matches(c0, '(?i){_TOTALS}s?:?$') THEN {TOTALS}"
        labels = {0, probe} if Kind.DATE in self.kinds else {*self._typed[:1]}
        totals = " OR ".join(f"regexp_matches({bare(f'c{n}')}, '{_TOTALS}')" for n in labels)
        return f"""CASE {first} WHEN ascii(c{probe}) BETWEEN 45 AND 57 THEN {DATA}
            WHEN regexp_matches(c{probe}, '^ *[-+]?[0-9]|^[A-Za-z]+ [0-9]+,? [0-9]') THEN {DATA}
            WHEN trim(concat({cells}), {literal(PADDING)}) = '' THEN {BLANK}
            WHEN {spelling} IN {sql_list(self._titles)} THEN {HEADER}
            WHEN ({totals or "false"}) AND NOT {bare("c0")} IN {names} THEN {TOTALS}
            WHEN {named} THEN error('another header') ELSE {DATA} END"""

    def _numbered(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line that it starts on."""
        with open_text(self.path) as text:
            reader = split(lines_of(text), self.layout.separator)
            list(islice(reader, len(self.layout.above)))
            line, single = reader.line_num + 1, len(self.kinds) == 1
            try:
                for row in reader:
                    if reader.line_num > line:
                        row = self._on_one_line(row, line)
                    if row or single:
                        yield line, row
                    line = reader.line_num + 1
            except csv.Error:
                raise _open_quote(line) from None

    def _on_one_line(self, row: list[str], line: int) -> list[str]:
        inner = [part for cell in row for part in cell.splitlines()[1:]]
        for cells in ([c.strip(PADDING) for c in p.split(self.layout.separator)] for p in inner):
            if is_data(cells, self.kinds) and len(cells) > self._typed[-1]:
                raise _open_quote(line)
        return [" ".join(cell.splitlines()) for cell in row]

    def line(self, row: int) -> int:
        """The line of the row with this index."""
        return next(islice(self._numbered(), row, None))[0]

    def unwrap(self, to: Path) -> bool:
        """Copy the rows with each on one line, which is far quicker than `tidy`, or else fail.

        Only a line with an odd number of quotes is parsed. DuckDB refuses any other that runs on.
        """
        separator = self.layout.separator
        if separator == " ":
            return False
        with open_text(self.path) as text, to.open("w", encoding="utf-8", newline="") as output:
            lines = lines_of(text)
            list(islice(split(lines, separator), len(self.layout.above)))
            try:
                for line in lines:
                    if '"' not in line or line.count('"') % 2 == 0:
                        output.write(line)
                        continue
                    row = self._on_one_line(next(split(chain([line], lines), separator)), 0)
                    ending = text.newlines if isinstance(text.newlines, str) else "\r\n"
                    csv.writer(output, delimiter=separator, lineterminator=ending).writerow(row)
            except (csv.Error, InputError):
                return False
        return True

    def tidy(self, to: Path) -> None:
        """Write the same rows with one kind of line end, and the columns in the first order."""
        width, order = len(self.kinds), None
        with to.open("w", encoding="utf-8", newline="") as output:
            writer = csv.writer(output)
            for line, row in self._numbered():
                if self._is_header(row):
                    order = self._order(row, line, order)
                    writer.writerow(self.layout.headers[0][:width])
                    continue
                if len(row) > width and any(map(str.strip, row[width:])) and not self._is_note(row):
                    raise InputError(
                        f"line {line:,} has more cells than the header; put quotes around cells "
                        "that hold the separator, or save each table in a file of its own"
                    )
                if order:
                    row = [row[n] if n < len(row) else "" for n in order]
                writer.writerow(row[:width])

    def _is_note(self, row: list[str]) -> bool:
        return all(kind_of(row[n].strip()) not in TYPED for n in self._typed) and bool(self._typed)

    def _is_header(self, row: list[str]) -> bool:
        if any(row[n][:1].isdigit() for n in self._typed[:1] if n < len(row)):
            return False
        named = any(spelt(row[n : n + 1]) in self._names for n in self._typed)
        return named or spelt(row) in self._titles

    def _order(self, row: list[str], line: int, order: list[int] | None) -> list[int] | None:
        """Where each column is from this row on."""
        found = spelt(row).split("\t")
        for names in (spelt(header).split("\t") for header in self.layout.headers):
            if sorted(names) == sorted(found) and len(set(names)) == len(names):
                return [*map(found.index, names), *range(len(names), len(self.kinds))]
        if spelt(row) in self._titles:
            return order
        raise InputError(
            f"line {line:,} starts a table with other columns; save each in a file of its own"
        )


def _open_quote(line: int) -> InputError:
    return InputError(f"line {line:,} opens a quote that takes in later rows; close or remove it")
