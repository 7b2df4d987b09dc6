"""Finding the few small values among many: a vector pass sets bits, and only those are visited."""

from agents._jit import count_ones, inner, side_by_side
from agents.arrays import Ints

MARKS = 64
"""How many values one word marks."""


@inner
def marks_under(values: Ints, limit: int) -> int:
    """A word with a bit set for each of up to MARKS values that is under the limit."""
    marks = 0
    for index in range(len(values)):
        marks |= (values[index] < limit) << index
        side_by_side(8)
    return marks


@inner
def first_mark(marks: int) -> int:
    """The place of the lowest bit that is set. `marks & marks - 1` clears it."""
    return count_ones(~marks & marks - 1)
