"""Chosen columns of a user's table, in file order, as checked numbers or as texts."""

import re
from collections.abc import Sequence

import numpy as np

from agents.arrays import Floats
from netsim.errors import InputError
from netsim.io.files import File
from netsim.io.tables.cells import Kind
from netsim.io.tables.table import TableFile, open_table


def read_columns(path: File, columns: Sequence[str | None], keep_empty: bool = False) -> Floats:
    """The numbers [row, column] in file order. None stands for the only column of numbers.

    With `keep_empty`, a cell that holds no number is NaN. Without it, a row with an empty cell or
    a mark such as `?` or `Null` is skipped, and any other text is refused.
    """
    with open_table(path, expected=[name for name in columns if name]) as table:
        chosen = [column_of(table, name) for name in columns]
        if keep_empty:
            values = checked_numbers(table, chosen, allow_text=True)
            return np.where(np.isfinite(values), values, np.nan)
        return whole_rows(table, chosen)


def whole_rows(table: TableFile, columns: Sequence[int]) -> Floats:
    """`checked_numbers`, less the rows where any is missing."""
    values = checked_numbers(table, columns)
    whole = ~np.isnan(values).any(axis=1)
    if not whole.any():
        raise InputError(f"no row has a number in each of {table.listed(columns)}")
    table.tell_dropped({"missing value": int(np.sum(~whole))})
    return values if whole.all() else values[whole]


def checked_numbers(
    table: TableFile, columns: Sequence[int], allow_text: bool = False, blank_rows: bool = False
) -> Floats:
    """`TableFile.numbers`, refusing a column that has none, or that has other text."""
    values = table.numbers(columns, blank_rows)
    for column, numbers in zip(columns, values.T, strict=True):
        if not allow_text and np.isinf(numbers).any():
            raise InputError(table.bad_cell([column]))
        if not np.isfinite(numbers).any():
            raise InputError(f"column {table.names[column]!r} holds no readings")
    return values


def read_column(path: File, column: str | None, keep_empty: bool = False) -> Floats:
    """One column of `read_columns`."""
    return read_columns(path, [column], keep_empty)[:, 0]


def read_texts(path: File, column: str) -> list[str]:
    """The cells of a column that are not empty, as they are written."""
    with open_table(path, expected=[column]) as table:
        return list(filter(None, table.texts(table.index(column))))


def column_of(table: TableFile, name: str | None) -> int:
    """The named column, or else the one column of readings."""
    if name is not None or table.file.channels:
        return table.index(name or "value")
    found = table.having(Kind.NUMBER) or table.having(Kind.EMPTY)
    if len(found) == 2 and found[0] == 0 and table.names[0] == "column1":
        unix = table.separator == " " and re.match(r"\d{9}", table.sample[-1][0])
        if unix or table.has_header:  # a channel file's time, or an index as pandas writes one
            return found[1]
    if len(table.names) > 1 and len(found) != 1:
        listed = table.listed(found or range(len(table.names)))
        raise InputError(
            table.remedy(f"name one of {listed}", value=f"set {{}} to one of {listed}")
        )
    return found[0] if found else 0
