"""Names for the array types that the project passes around."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

unsigned: Callable[[int], int] = np.uint64  # type: ignore[assignment]
"""Marks an index in compiled code as not negative, which spares the test for wrapping around."""


Tape = NDArray[np.int16]
"""Symbols in their order, [turn, sensor], with MISSING where there is none."""


Records = Any
"""A structured array, or one of its rows."""


def record_type(**names_by_type: str) -> np.dtype[Any]:
    """A structured dtype, from the names of the fields of each type."""
    fields = [(name, kind) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype(fields, align=True)


def records_of(dtype: np.dtype[Any], rows: Sequence[Mapping[str, Any]]) -> Records:
    """A structured array of these rows. A field that a row leaves out is 0."""
    records = np.zeros(len(rows), dtype)
    for name in {name for row in rows for name in row}:
        records[name] = [row.get(name, 0) for row in rows]
    return records
