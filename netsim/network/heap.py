"""A binary heap in an array of records, ordered by (key, tie)."""

from agents._jit import inner
from agents.arrays import Records, record_type, unsigned

ROW = record_type(i8="key tie item padding")
"""Four words, so that finding a row takes a shift and not a multiplication."""


@inner
def push(heap: Records, size: int, key: int, tie: int, item: int) -> int:
    """Add a row, and return the new size."""
    hole = size
    while hole:
        parent = heap[unsigned(hole - 1 >> 1)]
        if not precedes(key, tie, parent):
            break
        fill(heap[unsigned(hole)], parent.key, parent.tie, parent.item)
        hole = hole - 1 >> 1
    fill(heap[unsigned(hole)], key, tie, item)
    return size + 1


@inner
def drop_first(heap: Records, size: int) -> int:
    """Remove row 0, and return the new size."""
    last, hole, child = heap[unsigned(size - 1)], 0, 1
    while child < size - 1:
        left, right = heap[unsigned(child)], heap[unsigned(child + 1)]
        child += precedes(right.key, right.tie, left)
        least = heap[unsigned(child)]
        if not precedes(least.key, least.tie, last):
            break
        fill(heap[unsigned(hole)], least.key, least.tie, least.item)
        hole, child = child, 2 * child + 1
    fill(heap[unsigned(hole)], last.key, last.tie, last.item)
    return size - 1


@inner
def precedes(key: int, tie: int, row: Records) -> bool:
    """Whether this comes before a row. It takes no branch."""
    return bool(key < row.key + (tie < row.tie))


@inner
def fill(row: Records, key: int, tie: int, item: int) -> None:
    """Set a row."""
    row.key, row.tie, row.item = key, tie, item
