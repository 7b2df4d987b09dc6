"""Training rows and readings from a table."""

from pathlib import Path

import numpy as np

from agents.arrays import Floats
from netsim.errors import InputError
from netsim.io.tables.table import open_table
from netsim.io.tables.values import checked_numbers, column_of, whole_rows


def read(path: str | Path, *columns: str | None, skip_empty: bool = False) -> list[Floats]:
    """The named columns; None stands for the only column of numbers.

    A row with no number is refused, since dropping it would shift every later symbol.
    """
    expected = [name for name in columns if name]
    with open_table(path, expected=expected, wording={"value": "--column"}) as table:
        chosen = [column_of(table, name) for name in columns]
        if skip_empty:
            return list(whole_rows(table, chosen).T)
        values = checked_numbers(table, chosen, blank_rows=True)
        rows, where = np.nonzero(np.isnan(values))
        if len(rows):
            name = columns[where[0]]
            raise InputError(
                f"{table.missing_cell(chosen[where[0]])}: row {rows[0] + 1:,} of "
                f"{f'column {name!r}' if name else 'the readings'} is NaN or empty "
                f"({len(np.unique(rows)):,} such in all); fill or drop those rows, or pass "
                "--skip-empty"
            )
    return list(values.T)
