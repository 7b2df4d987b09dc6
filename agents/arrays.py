"""Names for the array types that the project passes around."""

from collections.abc import Callable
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
