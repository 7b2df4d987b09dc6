"""The one way into a table file: CSV as people save it, gzip, Parquet or `channel_N.dat`."""

import csv
import glob
import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from agents.arrays import Floats
from netsim.errors import InputError, suggestion
from netsim.io.duck import Database, connect, literal
from netsim.io.files import File
from netsim.io.tables import layout
from netsim.io.tables.layout import Kind, plain

_NUMERIC_TYPES = {"double", "float", "decimal", "bigint", "integer", "smallint", "tinyint"}
_SAMPLE_ROWS = 1000
_SWITCHES = {"true": 1, "on": 1, "yes": 1, "false": 0, "off": 0, "no": 0}
_TOTALS = "(?i)^ *((grand |sub)?tota+l|sum|gesamt)"


class TableFile:
    """A file's columns as SQL over `source`. Column n is `cn`, so no name ever enters a query."""

    def __init__(
        self,
        database: Database,
        path: Path,
        decimal: str | None,
        expected: Sequence[str],
    ):
        self.database, self.path = database, path
        self.types: list[str] = []
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PK\x03\x04":
            raise InputError("it is a workbook or a zip archive; save or unpack it as CSV")
        if magic == b"PAR1":
            self._open_parquet()
        else:
            self._open_text(expected, zipped=magic.startswith(b"\x1f\x8b"))
        self.kinds = layout.column_kinds(self.sample, len(self.names))
        numeric = [n for n in self.having(Kind.NUMBER) if self.types[n] == "varchar"]
        cells = {row[n] for row in self.sample for n in numeric}
        numbers = {cell for cell in cells if layout.kind_of(cell) == Kind.NUMBER}
        self.decimal = decimal or layout.decimal_mark(numbers, self.separator)

    def _open_parquet(self) -> None:
        file = f"read_parquet({self._pattern()}, hive_partitioning = false)"
        relation = self.database.sql(f"FROM {file}")
        self.names, self.types = relation.columns, [kind.id for kind in relation.types]
        self.source = f"{file} AS t({', '.join(f'c{n}' for n in range(len(self.names)))})"
        self.separator = ""
        cells = "coalesce(trim(COLUMNS(*)::VARCHAR), '')"
        first = self.database.sql(f"SELECT {cells} FROM {self.source} LIMIT {_SAMPLE_ROWS}")
        self.sample = [list(row) for row in first.fetchall()]

    def _open_text(self, expected: Sequence[str], zipped: bool) -> None:
        with (gzip.open if zipped else open)(self.path, "rt", encoding="utf-8-sig") as text:
            found = layout.find_layout(text, expected)
        self.names, self.sample, self.separator = found.names, found.sample, found.separator
        width = len(self.names)
        self.types = ["varchar"] * width
        columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(width + 1))
        one_line_each = not any("\n" in cell for row in self.sample for cell in row)
        # One column more than the header has, or a row with a stray separator would be misread.
        self.source = f"""(
            FROM read_csv({self._pattern()}, auto_detect = false, header = false,
                delim = {literal(self.separator)}, quote = '"', escape = '"', skip = {found.skip},
                columns = {{{columns}}}, null_padding = true, strict_mode = false,
                parallel = {one_line_each}, hive_partitioning = false, allow_quoted_nulls = false,
                compression = '{"gzip" if zipped else "none"}')
            WHERE CASE WHEN c{width} IS NULL OR trim(c{width}) = '' THEN true ELSE error(
                'the row that starts ' || coalesce(c0, '') || ' has more cells than the header'
                || '; put quotes around cells that hold the separator') END)"""

    def _pattern(self) -> str:
        return literal(glob.escape(str(self.path.absolute())))

    def having(self, *kinds: Kind) -> list[int]:
        """The columns of these kinds."""
        return [index for index, kind in enumerate(self.kinds) if kind in kinds]

    def listed(self, columns: Sequence[int]) -> str:
        """Columns' names for a message."""
        names = [repr(self.names[index]) for index in columns]
        return ", ".join(names[:12]) + ", ..." * (len(names) > 12)

    def index(self, name: str) -> int:
        """A column by its name, in any letter case."""
        exact = [n for n, known in enumerate(self.names) if known == name]
        found = exact or [n for n, known in enumerate(self.names) if plain(known) == plain(name)]
        if not found:
            raise InputError(f"no column {name!r}; {suggestion(name, self.names)}")
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}; rename all but one")
        return found[0]

    def is_numeric(self, column: int) -> bool:
        """Whether the file itself stores a column as numbers."""
        return self.types[column] in _NUMERIC_TYPES

    def text(self, column: int) -> str:
        """SQL for a cell's text, trimmed."""
        return f"trim(c{column}::VARCHAR, ' \t\u00a0')"

    def number(self, column: int) -> str:
        """SQL for a cell's number: NaN where it is missing, and infinite where it is other text."""
        if self.is_numeric(column):
            return f"coalesce(c{column}::DOUBLE, 'nan'::DOUBLE)"
        if (
            words := {row[column].lower() for row in self.sample} - {"", *layout.MISSING_MARKS}
        ) and words <= _SWITCHES.keys():
            cases = " ".join(f"WHEN '{word}' THEN {value}" for word, value in _SWITCHES.items())
            blank = ", ".join(map(literal, ["", *layout.MISSING_MARKS]))
            word = f"lower(coalesce({self.text(column)}, ''))"
            return f"(CASE {word} {cases} ELSE if({word} IN ({blank}), 'nan', 'inf')::DOUBLE END)"
        cell, text = f"c{column}::VARCHAR", f"replace({self.text(column)}, '\u2212', '-')"
        mark, thousands = ",." if self.decimal == "," else ".,"
        quick = cell if self.decimal == "." else f"replace({cell}, ',', '.')"
        if self.decimal == ",":
            quick = f"CASE WHEN NOT contains({cell}, '.') THEN {quick} END"
        grouped = literal(layout.GROUPED % (thousands, mark))
        digits = f"replace(regexp_replace({text}, '[^-0-9{mark}]', '', 'g'), ',', '.')"
        bare = text if self.decimal == "." else f"replace({text}, ',', '.')"
        marks = ", ".join(map(literal, layout.MISSING_MARKS))
        return f"""coalesce(TRY_CAST({quick} AS DOUBLE), CASE
            WHEN {cell} IS NULL OR lower({text}) IN ({marks}) THEN 'nan'::DOUBLE
            ELSE coalesce(TRY_CAST(CASE WHEN regexp_full_match({text}, {grouped})
                THEN {digits} ELSE {bare} END AS DOUBLE), 'inf'::DOUBLE) END)"""

    def numbers(self, columns: Sequence[int]) -> Floats:
        """[row, column], in file order, less blank rows and a spreadsheet's row of totals."""
        cells = ", ".join(f"{self.number(column)} AS v{n}" for n, column in enumerate(columns))
        found = self.database.sql(f"SELECT {cells} FROM {self.rows(columns[0])}").fetchnumpy()
        return np.column_stack([np.asarray(values, float) for values in found.values()])

    def rows(self, likely: int) -> str:
        """SQL for the rows of `numbers`. The `likely` column is seldom empty."""
        rows = f"{self.source} WHERE {self._is_filled(likely)}"
        if self.types[0] == "varchar" and self.kinds[0] != Kind.TEXT:
            rows += f" AND (c0 IS NULL OR NOT regexp_matches(c0, {literal(_TOTALS)}))"
        return rows

    def _is_filled(self, likely: int) -> str:
        """In a file of one column, `""` is how programs write a missing value: no blank row."""
        if not self.separator:
            return "true"
        cells = ", ".join(f"c{n}" for n in range(len(self.names)))
        filled = f"trim(concat({cells}), ' \t\u00a0') <> ''" + " OR c0 = ''" * (cells == "c0")
        return f"CASE WHEN c{likely} BETWEEN '!' AND '~' THEN true ELSE {filled} END"

    def first_text(self, column: int) -> str:
        """The first cell that is neither a number nor a mark for a missing one."""
        query = f"SELECT {self.text(column)} FROM {self.source} WHERE isinf({self.number(column)})"
        return str(self.database.sql(f"{query} LIMIT 1").fetchall()[0][0])


@contextmanager
def open_table(
    path: File, decimal: str | None = None, expected: Sequence[str] = ()
) -> Iterator[TableFile]:
    """Whatever is refused inside the block is refused in the file's name."""
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is . or , and not {decimal!r}")
    if not Path(path).is_file():
        cause = "not a file, but a folder or a pipe" if Path(path).exists() else "no such file"
        raise InputError(f"{path}: {cause}")
    try:
        with connect() as database:
            yield TableFile(database, Path(path), decimal, expected)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the encoding is not UTF-8; save it as CSV UTF-8") from None
    except (duckdb.Error, csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        lines = [line for line in str(error).splitlines() if not line.startswith("Original")]
        cause = " ".join(lines[:2]).removeprefix("Invalid Input Error: ").strip()
        raise InputError(f"{path}: not a readable table: {cause}") from None


def read_columns(path: File, columns: Sequence[str | None], keep_empty: bool = False) -> Floats:
    """The numbers [row, column] in file order. None stands for the only column of numbers.

    With `keep_empty`, a cell that holds no number is NaN. Without it, a row with an empty cell or
    a mark such as `?` or `Null` is skipped, and any other text is refused.
    """
    with open_table(path, expected=[name for name in columns if name]) as table:
        chosen = [only_numbers(table) if name is None else table.index(name) for name in columns]
        values = checked_numbers(table, chosen, keep_empty)
        if keep_empty:
            return np.where(np.isfinite(values), values, np.nan)
        whole = ~np.isnan(values).any(axis=1)
        if not whole.any():
            raise InputError(f"no row has a number in each of {table.listed(chosen)}")
        return values if whole.all() else values[whole]


def checked_numbers(table: TableFile, columns: Sequence[int], allow_text: bool = False) -> Floats:
    """`TableFile.numbers`, refusing a column that has none, or that has other text."""
    values = table.numbers(columns)
    for column, cells in zip(columns, values.T, strict=True):
        name = table.names[column]
        if not allow_text and np.isinf(cells).any():
            text, row = table.first_text(column), np.isinf(cells).argmax() + 1
            raise InputError(
                f"column {name!r} holds {text!r}, which is not a number, in row {row:,}"
            )
        if not np.isfinite(cells).any():
            raise InputError(f"column {name!r} holds no readings")
    return values


def read_column(path: File, column: str | None, keep_empty: bool = False) -> Floats:
    """One column of `read_columns`."""
    return read_columns(path, [column], keep_empty)[:, 0]


def read_texts(path: File, column: str) -> list[str]:
    """The cells of a column that are not empty, as they are written."""
    with open_table(path, expected=[column]) as table:
        cells = table.database.sql(f"SELECT {table.text(table.index(column))} FROM {table.source}")
        return [cell for (cell,) in cells.fetchall() if cell]


def only_numbers(table: TableFile) -> int:
    """The one column of readings."""
    found = table.having(Kind.NUMBER) or table.having(Kind.EMPTY)
    if table.separator == " " and len(found) == 2:  # a channel file: Unix time, then the reading
        return found[1]
    if len(found) == 2 and table.names[0] == "column1" and table.names[1] != "column2":
        found = [column for column in found if column]  # an unnamed index, as pandas writes one
    if len(table.names) > 1 and len(found) != 1:
        raise InputError(f"set column to one of {table.listed(found or range(len(table.names)))}")
    return found[0] if found else 0
