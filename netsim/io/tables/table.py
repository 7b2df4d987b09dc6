"""The one way into a user's table, whatever its format."""

import csv
import gzip
import logging
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from agents.arrays import Floats
from netsim.errors import InputError, suggestion
from netsim.io.duck import Database, literal, workspace
from netsim.io.files import File, user_path
from netsim.io.tables import cells, formats, layout
from netsim.io.tables.cells import Kind, plain
from netsim.io.tables.text import BLANK, CAUSES, DATA, TextRows, file_pattern

Wording = Mapping[str, str]
"""What the caller's user types for each of the reader's options that it offers."""

_NUMERIC_TYPES = {"double", "float", "decimal", "bigint", "integer", "smallint", "tinyint"}
_SAMPLE_ROWS = 1000


class TableFile:
    """A file as the view `rows`. Column n is `cn`, and `role` tells data from other rows.

    The layout and the decimal mark start as guesses. A query that meets a row against either
    fails, the matter is settled on the whole file, and the query is run again.
    """

    names: list[str]
    types: list[str]
    kinds: list[Kind]
    sample: cells.Cells
    separator: str

    def __init__(
        self,
        database: Database,
        path: Path,
        scratch: Callable[[str], Path],
        expected: Sequence[str],
        wording: Wording,
        decimal: str | None,
        sheet: str | None,
    ):
        self.database, self.path, self.wording, self._scratch = database, path, wording, scratch
        remedy = self.remedy("save one as CSV", sheet="choose one with {}")
        self.file = formats.unpack(path, scratch, sheet, remedy)
        self._text: TextRows | None = None
        self._is_tidy = self._is_unwrapped = False
        self._is_settled, self._as_numbers = bool(decimal), set[int]()
        self._stack: cells.Cells = []
        if self.file.form == "Parquet":
            self._open_parquet()
        else:
            self._open_text(expected)
        self._given, self.names = self.names, layout.distinct(self.names)
        numeric = [n for n in self.having(Kind.NUMBER) if self.types[n] == "varchar"]
        shown = {row[n] for row in self.sample for n in numeric}
        self._shown = cells.proven_marks(list(filter(re.compile(cells.NUMBER).fullmatch, shown)))
        self._usual = "," if self.separator == ";" else "."
        self.decimal = decimal or (self._shown if len(self._shown) == 1 else self._usual)
        database.execute(cells.number_macro(self.decimal, self._is_settled))

    def _open_parquet(self) -> None:
        file = f"read_parquet({file_pattern(self.file.path)}, hive_partitioning = false)"
        relation = self.database.sql(f"FROM {file}")
        self.names, self.types = relation.columns, [kind.id for kind in relation.types]
        source = f"{file} AS t({', '.join(f'c{n}' for n in range(len(self.names)))})"
        self.database.execute(f"CREATE VIEW rows AS SELECT *, {DATA} AS role FROM {source}")
        first = f"SELECT coalesce(trim(COLUMNS(*)::VARCHAR), '') FROM {source} LIMIT {_SAMPLE_ROWS}"
        self.separator, self.sample = "", [list(row) for row in self.fetch(first)]
        self.kinds = cells.column_kinds(self.sample, len(self.names))

    def _open_text(self, expected: Sequence[str]) -> None:
        with formats.open_text(self.file.path) as text:
            found = layout.find_layout(text, expected)
        self.names, self.sample, self.separator = found.names, found.sample, found.separator
        self.types, self._stack = ["varchar"] * len(self.names), found.stack
        self.kinds = cells.column_kinds(self.sample, len(self.names))
        self._text = TextRows(self.file.path, found, self.kinds)
        self.database.execute(f"CREATE VIEW rows AS {self._text.sql()}")
        if len(found.above) > 1 or (found.above and not found.headers):
            # Over an odd quote in a title, DuckDB skips more rows than it is told to.
            first = self.fetch(f"SELECT * EXCLUDE role FROM rows WHERE role <> {BLANK} LIMIT 1")
            read = [layout.spelt(cell or "" for cell in row) for row in first]
            if not self._is_tidy and read != [layout.spelt(row) for row in self.sample[:1]]:
                self._tidy(self._text)

    @property
    def has_header(self) -> bool:
        """Without one, the names are column1, column2 and so on."""
        return any(self._given)

    def remedy(self, otherwise: str = "", **ways: str) -> str:
        """The ways that the caller offers, each with its option's name for `{}`."""
        known = [
            way.replace("{}", self.wording[key]) for key, way in ways.items() if key in self.wording
        ]
        return ", or ".join(known) or otherwise or self.wording.get("otherwise", "edit the file")

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        """A query's rows."""
        return list(self._run(lambda: self.database.sql(query).fetchall()))

    def arrays(self, query: str) -> dict[str, Any]:
        """A query's columns."""
        found = self._run(lambda: self.database.sql(query).fetchnumpy())
        return {name: np.asarray(column) for name, column in found.items()}

    def keep(self) -> None:
        """Hold the rows in memory, so that later queries do not read the file."""
        self._run(lambda: self.database.execute("CREATE TABLE kept AS FROM rows"))
        self.database.execute("CREATE OR REPLACE VIEW rows AS FROM kept")

    def _run(self, query: Callable[[], Any]) -> Any:
        try:
            return query()
        except duckdb.Error as error:
            if cells.OTHER_MARK in str(error) and not self._is_settled:
                self._settle_decimal()
            elif self._text and not self._is_tidy:
                if self._is_unwrapped or "quoted new lines" not in str(error):
                    self._tidy(self._text)
                else:
                    self._unwrap(self._text)
            else:
                raise
        return self._run(query)

    def _unwrap(self, text: TextRows) -> None:
        self._is_unwrapped = True
        if text.unwrap(copy := self._scratch("unwrapped.csv")):
            query = text.sql(copy, text.layout.separator)
            self.database.execute(f"CREATE OR REPLACE VIEW rows AS {query}")

    def _tidy(self, text: TextRows) -> None:
        text.tidy(tidied := self._scratch("tidied.csv"))
        self.database.execute(f"CREATE OR REPLACE VIEW rows AS {text.sql(tidied)}")
        self._is_tidy = True

    def _settle_decimal(self) -> None:
        """From one number of each shape in the columns that are read."""
        self._is_settled, columns = True, sorted(self._as_numbers)
        every = f"SELECT unnest([{', '.join(map(self.text, columns))}]) AS cell FROM rows"
        shapes = [cells.GROUPED % (".", ","), cells.GROUPED % (",", "."), r".*\..*", ".*,.*"]
        numbers = [
            cell
            for (cell,) in self.fetch(
                f"""SELECT min(cell) FROM ({every} WHERE role = {DATA})
                WHERE regexp_full_match(replace(cell, '\u2212', '-'), {literal(cells.NUMBER)})
                GROUP BY {", ".join(f"regexp_full_match(cell, {literal(s)})" for s in shapes)}"""
            )
        ]
        marks = cells.proven_marks(numbers) or self._shown
        either = [n for n in numbers for m in ".," if m in n and cells.is_grouped(n, m)]
        if not marks and not any("," in n or self._usual == "," for n in either):
            marks = "."
        if len(marks) != 1 and either:
            odd = {*".,"} - {self.decimal}
            cell = min(numbers if marks else either, key=lambda number: not odd & {*number})
            cause = "may have a decimal mark or a thousands mark"
            if marks:
                cause = "has another decimal mark than other rows"
            where = self.first(" OR ".join(f"{self.text(n)} = {literal(cell)}" for n in columns))[0]
            remedy = self.remedy("save it with commas and decimal points", decimal="give {} . or ,")
            raise InputError(f"{where}: {cell!r} {cause}; {remedy}")
        self.decimal = marks
        self.database.execute(cells.number_macro(marks, settled=True))

    def having(self, *kinds: Kind) -> list[int]:
        """The columns of these kinds."""
        return [index for index, kind in enumerate(self.kinds) if kind in kinds]

    def listed(self, columns: Sequence[int]) -> str:
        """Columns' names for a message."""
        names = [repr(self.names[index]) for index in columns]
        return ", ".join(names[:12]) + ", ..." * (len(names) > 12)

    def called(self, name: str) -> list[int]:
        """The columns with this name, in any letter case and in any row of a stacked header."""
        places = [f"column{n + 1}" for n in range(len(self.names))]
        for names in (self.names, self._given, *self._stack[::-1], places):
            exact = [n for n, known in enumerate(names) if known == name]
            if found := exact or [
                n for n, known in enumerate(names) if plain(known) == plain(name)
            ]:
                return found
        return []

    def index(self, name: str) -> int:
        """The one column with this name."""
        if not (found := self.called(name)):
            cause = "" if self.has_header else ", as it has no header"
            raise InputError(f"no column {name!r}{cause}; {suggestion(name, self.names)}")
        if len(found) > 1:
            raise InputError(
                f"{len(found)} columns are named {name!r}; choose {self.listed(found)}"
            )
        return found[0]

    def is_numeric(self, column: int) -> bool:
        """Whether the file itself stores a column as numbers."""
        return self.types[column] in _NUMERIC_TYPES

    def text(self, column: int) -> str:
        """SQL for a cell's text, trimmed."""
        return cells.trimmed(f"c{column}")

    def number(self, column: int) -> str:
        """SQL for a cell's number: NaN where it is missing, and infinite where it is other text."""
        if self.is_numeric(column):
            return f"coalesce(c{column}::DOUBLE, 'nan'::DOUBLE)"
        self._as_numbers.add(column)
        cell = f"c{column}::VARCHAR"
        if self.kinds[column] in (Kind.TEXT, Kind.EMPTY):
            words = {row[column].lower() for row in self.sample} - {*cells.MISSING_MARKS}
            if words <= cells.SWITCHES.keys():
                cases = " ".join(f"WHEN '{word}' THEN '{n}'" for word, n in cells.SWITCHES.items())
                cell = f"CASE lower({self.text(column)}) {cases} ELSE {cell} END"
        return f"number({cell})"

    def numbers(self, columns: Sequence[int], blank_rows: bool = False) -> Floats:
        """[row, column], in file order, less repeated headers and rows of totals.

        With `blank_rows`, those between the readings of a file of one column are missing ones.
        """
        self.one_channel()
        each = ", ".join(f"{self.number(column)} AS v{n}" for n, column in enumerate(columns))
        found = self.arrays(f"SELECT role::TINYINT AS role, {each} FROM rows")
        roles = found.pop("role")
        self.tell_dropped({cause: int(np.sum(roles == role)) for role, cause in CAUSES.items()})
        kept = roles == DATA
        if blank_rows and len(self.names) == 1:
            kept |= (roles == BLANK) & np.logical_or.accumulate(kept[::-1])[::-1]
        return np.column_stack([values[kept] for values in found.values()])

    def tell_dropped(self, causes: Mapping[str, int], example: str = "") -> None:
        """Log the counts of rows that were not used."""
        if told := counted(causes):
            more = f"; {example}" * bool(example)
            logging.getLogger("netsim.meters").warning("%s: dropped %s%s", self.path, told, more)

    def texts(self, column: int) -> list[str]:
        """A column's trimmed text in each row of `numbers`."""
        query = f"SELECT coalesce({self.text(column)}, '') AS cell FROM rows WHERE role = {DATA}"
        return list(self.arrays(query)["cell"])

    def one_channel(self, wanted: str = "true") -> str:
        """The one channel of the rows that meet a condition, in a format that has channels."""
        if not self.file.channels:
            return ""
        found = sorted(
            name for (name,) in self.fetch(f"SELECT DISTINCT c1 FROM rows WHERE {wanted}")
        )
        if len(found) > 1:
            raise InputError(
                f"it holds the channels {', '.join(map(repr, found[:20]))}; "
                + self.remedy(
                    "export only one", where=f'choose one, as in {{}} "channel={found[0]}"'
                )
            )
        return "".join(found)

    def first(self, condition: str, cell: str = "''") -> tuple[str, Any]:
        """Where the first row that meets an SQL condition is, and a cell of it."""
        numbered = "SELECT *, row_number() OVER () AS place FROM rows"
        ((row, text),) = self.fetch(
            f"SELECT place, {cell} FROM ({numbered}) WHERE {condition} LIMIT 1"
        )
        unit = "row" if self.file.form else "line"
        return f"{unit} {self._text.line(row - 1) if self._text else row:,}", text or ""

    def missing_cell(self, column: int) -> str:
        """Where the first missing number of `numbers` is, with `blank_rows`."""
        most = BLANK if len(self.names) == 1 else DATA
        return self.first(f"role <= {most} AND isnan({self.number(column)})")[0]

    def bad_cell(self, columns: Sequence[int], wanted: str = "true") -> str:
        """Tells of the first cell that is neither a number nor a mark for a missing one."""
        cells = f"[{', '.join(f'c{n}::VARCHAR' for n in columns)}]"
        each = self.number(columns[0]) if len(columns) == 1 else "number(cell)"
        place = f"list_position([abs({each}) BETWEEN 1e100 AND 'inf' FOR cell IN {cells}], true)"
        where, (n, text) = self.first(
            f"role = {DATA} AND {wanted} AND {place} > 0", f"({place}, {cells}[{place}])"
        )
        name = self.names[columns[n - 1]]
        return f"{where}: column {name!r} holds {text.strip()[:80]!r}, which is not a number"


def counted(causes: Mapping[str, int]) -> str:
    """Counts and their causes, in words."""
    return ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)


@contextmanager
def open_table(
    path: File,
    decimal: str | None = None,
    expected: Sequence[str] = (),
    wording: Wording | None = None,
    sheet: str | None = None,
) -> Iterator[TableFile]:
    """Whatever is refused inside the block is refused in the file's name."""
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is . or , and not {decimal!r}")
    if not (file := user_path(path)).is_file():
        cause = "not a file, but a folder or a pipe" if file.exists() else "no such file"
        raise InputError(f"{path}: {cause}")
    try:
        with ExitStack() as stack:
            folder = cache(lambda: Path(stack.enter_context(TemporaryDirectory(prefix="netsim-"))))
            with workspace() as database:
                yield TableFile(
                    database,
                    file,
                    lambda name: folder() / name,
                    expected,
                    wording or {"value": "column"},
                    decimal,
                    sheet,
                )
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the encoding is not UTF-8; save it as CSV UTF-8") from None
    except (duckdb.Error, csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        cause = str(error).partition("\n")[0].removeprefix("Invalid Input Error: ")
        raise InputError(f"{path}: not a readable table: {cause}") from None
