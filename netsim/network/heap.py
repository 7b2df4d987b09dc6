"""A binary heap in an array of records, ordered by (key, tie). Its owner keeps a spare row."""

from agents._jit import inner
from agents.arrays import Records, record_type, unsigned
from netsim.clock import NEVER

ROW = record_type(i8="key tie item padding")
"""Four words, so that finding a row takes a shift and not a multiplication."""


@inner
def push(heap: Records, size: int, key: int, tie: int, item: int) -> int:
    """Add a row, and return the new size."""
    hole = size
    while hole:
        parent = heap[unsigned(hole - 1 >> 1)]
        if not _before(key, tie, parent.key, parent.tie):
            break
        _fill(heap[unsigned(hole)], parent.key, parent.tie, parent.item)
        hole = hole - 1 >> 1
    _fill(heap[unsigned(hole)], key, tie, item)
    return size + 1


@inner
def replace_first(heap: Records, size: int, key: int, tie: int, item: int) -> None:
    """Remove row 0, and add this one."""
    hole, child = 0, 1
    heap[unsigned(size)].key = NEVER - 1
    while child < size:
        left, right = heap[unsigned(child)], heap[unsigned(child + 1)]
        child += _before(right.key, right.tie, left.key, left.tie)
        least = heap[unsigned(child)]
        if not _before(least.key, least.tie, key, tie):
            break
        _fill(heap[unsigned(hole)], least.key, least.tie, least.item)
        hole, child = child, 2 * child + 1
    _fill(heap[unsigned(hole)], key, tie, item)


@inner
def drop_first(heap: Records, size: int) -> int:
    """Remove row 0, and return the new size."""
    last = heap[unsigned(size - 1)]
    replace_first(heap, size - 1, last.key, last.tie, last.item)
    return size - 1


@inner
def _before(key: int, tie: int, other_key: int, other_tie: int) -> bool:
    return key < other_key + (tie < other_tie)


@inner
def _fill(row: Records, key: int, tie: int, item: int) -> None:
    row.key, row.tie, row.item = key, tie, item
