"""The packets on their way to one centre, as an array [field, packet] in no order.

They arrive in order of (time, sensor, counter).
"""

from agents._jit import inner, kernel, side_by_side
from agents.arrays import Ints, unsigned
from netsim.clock import NEVER

WHEN, TAG, CODE = range(3)
"""A packet's TAG is its sensor's number, shifted by COUNTER_BITS, plus its counter."""


@kernel
def sort_due(inbox: Ints, size: int, before: int, scratch: Ints) -> int:
    """Count the packets that arrive before a time, and list their places in order in scratch[0].

    Arrivals are spread about evenly, so dealing them into as many buckets as there are packets
    leaves an insertion sort almost nothing to do.
    """
    times, tags = inbox[WHEN], inbox[TAG]
    order, ordered_times, buckets, starts = scratch[0], scratch[1], scratch[2], scratch[3]
    earliest, due = NEVER, 0
    for packet in range(size):
        earliest, due = min(earliest, times[packet]), due + (times[packet] < before)
        side_by_side(4)
    if not due:
        return 0
    scale = (due - 1) / (before - earliest)
    for packet in range(size):
        time = times[packet]
        buckets[packet] = int((min(time, before) - earliest) * scale) if time < before else due
        side_by_side(4)
    starts[: due + 2] = 0
    for packet in range(size):
        starts[unsigned(buckets[packet] + 1)] += 1
        side_by_side(1)
    total = 0
    for bucket in range(due + 1):
        total += starts[bucket]
        starts[bucket] = total
        side_by_side(1)
    for packet in range(size):
        bucket = unsigned(buckets[packet])
        place = unsigned(starts[bucket])
        order[place], ordered_times[place] = packet, times[packet]
        starts[bucket] += 1
        side_by_side(1)
    for index in range(1, due):
        time = ordered_times[index]
        if ordered_times[index - 1] >= time:
            packet, hole = order[index], index
            while hole and (
                ordered_times[hole - 1] > time
                or (ordered_times[hole - 1] == time and tags[order[hole - 1]] > tags[packet])
            ):
                order[hole], ordered_times[hole] = order[hole - 1], ordered_times[hole - 1]
                hole -= 1
            order[hole], ordered_times[hole] = packet, time
    return due


@kernel
def keep_later(inbox: Ints, size: int, start: int) -> int:
    """Keep only the packets that will arrive from `start` on, and count them."""
    times, tags, codes, kept = inbox[WHEN], inbox[TAG], inbox[CODE], 0
    for packet in range(size):
        time, place = times[packet], unsigned(kept)
        times[place], tags[place], codes[place] = time, tags[packet], codes[packet]
        kept += (time >= start) & (time != NEVER)
        side_by_side(1)
    return kept


@inner
def count_before(times: Ints, before: int) -> int:
    """How many of the times are earlier than that."""
    count = 0
    for index in range(len(times)):
        count += times[index] < before
        side_by_side(4)
    return count
