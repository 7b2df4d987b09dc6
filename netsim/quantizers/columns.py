"""Training rows and readings from a CSV or Parquet file."""

from pathlib import Path

import numpy as np

from agents.arrays import Floats
from netsim.errors import InputError
from netsim.io.tables.table import read_columns


def read(path: str | Path, *columns: str | None, skip_empty: bool = False) -> list[Floats]:
    """The named columns; None stands for the only column of numbers.

    A row with no number is refused, since dropping it would shift every later symbol.
    """
    values = read_columns(Path(path), columns, keep_empty=not skip_empty)
    rows, where = np.nonzero(np.isnan(values))
    if len(rows):
        read_columns(Path(path), columns)  # names any text, which --skip-empty would not get past
        name = columns[where[0]]
        raise InputError(
            f"{path}: row {rows[0] + 1:,} of {f'column {name!r}' if name else 'the readings'} is "
            f"NaN or empty ({len(np.unique(rows)):,} such in all); fill or drop "
            "those rows, or pass --skip-empty"
        )
    return list(values.T)
