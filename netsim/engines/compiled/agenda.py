"""The events to come, in order of (time, rank).

The network's shortlist holds the next few, and a heap those that it has no room for. Each sensor's
next report waits in a timing wheel until shortly before it is due. So neither of the others grows
with the number of sensors.
"""

from typing import NamedTuple

import numpy as np

from agents._jit import inner
from agents._references import by_reference
from agents.arrays import Ints, Records, record_type, unsigned
from netsim.clock import NEVER, REPORT, SECOND
from netsim.network import protocol, shortlist
from netsim.network.heap import ROW, drop_first, precedes, push
from netsim.network.hints import out_of_line, prefetch, seldom
from netsim.network.shortlist import BLANK, ERA_END, least, unpacked
from netsim.network.state import NOBODY, Net

_SLOTS_IN_A_TURN = 8
_MARKS = record_type(i8="size waiting slot loaded_until clear_until horizon")


@by_reference
class Agenda(NamedTuple):
    """The heap and the wheel."""

    marks: Records
    """One row. `size` is the heap's. Before `clear_until` all events are in the shortlist, and
    from the `horizon` on none is given out."""
    heap: Records
    slots: Ints
    """The first sensor in each slot of the wheel."""
    heads: Ints
    """A ring of the sensors that a turn of the wheel comes to next."""
    waiting: Ints
    """[sensor, (time, next sensor in its slot)]"""
    slot_bits: int
    """A slot lasts 2**slot_bits nanoseconds, in which at most one report is due on average."""


def new_agenda(sensors: int, rate: float) -> Agenda:
    """For sensors that together make this many reports a second."""
    return Agenda(
        marks=np.zeros(1, _MARKS),
        heap=np.empty(3 * sensors + 1024, ROW),
        slots=np.empty(_SLOTS_IN_A_TURN << max(sensors.bit_length() - 2, 1), np.int64),
        heads=np.empty(2 * _SLOTS_IN_A_TURN, np.int64),
        waiting=np.empty((sensors, 2), np.int64),
        slot_bits=min(int(SECOND / rate / 2).bit_length(), 56),
    )


@inner
def clear(agenda: Agenda, net: Net, horizon: int) -> None:
    """Forget every event."""
    marks = agenda.marks[0]
    marks.size = marks.waiting = marks.slot = marks.loaded_until = marks.clear_until = 0
    marks.horizon = horizon
    shortlist.start_era(net.shortlist, 0)
    for slot in range(len(agenda.slots)):
        agenda.slots[slot] = NOBODY


@inner
def end_by(agenda: Agenda, horizon: int) -> None:
    """Give out no event from this time on."""
    marks = agenda.marks[0]
    marks.horizon, marks.clear_until = min(marks.horizon, horizon), 0


@inner
def await_report(agenda: Agenda, net: Net, sensor: int, time: int) -> None:
    """Add a sensor's one next REPORT."""
    marks = agenda.marks[0]
    if time < marks.loaded_until:
        time, rank, item = shortlist.offer(net.shortlist, time, REPORT, sensor, 0)
        if rank:
            _set_aside(agenda, time, rank, item)
    elif time < marks.horizon:
        slot, row = unsigned(time >> agenda.slot_bits & len(agenda.slots) - 1), unsigned(sensor)
        agenda.waiting[row, 0], agenda.waiting[row, 1] = time, agenda.slots[slot]
        agenda.slots[slot] = sensor
        marks.waiting += 1


@inner
def next_event(agenda: Agenda, net: Net) -> tuple[int, int, int]:
    """Add the events of the outbox, and remove the first of all: (time, rank, item).

    The time is NEVER if none is left.
    """
    marks, progress, keys = agenda.marks[0], net.progress[0], net.shortlist
    key = least(keys)
    time, rank, item = unpacked(keys, key)
    if progress.emitted:
        row = net.outbox[0]
        if progress.emitted == 1 and row.key < min(time, marks.clear_until):
            progress.emitted = 0
            return row.key, row.tie, row.item
        seldom()
        take_outbox(agenda, net)
    if time >= marks.clear_until:
        seldom()
        return _look_further(agenda, net)
    shortlist.remove(keys, key)
    return time, rank, item


@inner
def take_outbox(agenda: Agenda, net: Net) -> None:
    """Move its events to the heap."""
    out_of_line()
    for index in range(net.progress[0].emitted):
        row = net.outbox[unsigned(index)]
        _set_aside(agenda, row.key, row.tie, row.item)
    net.progress[0].emitted = 0


@inner
def _set_aside(agenda: Agenda, time: int, rank: int, item: int) -> None:
    out_of_line()
    marks = agenda.marks[0]
    marks.size = push(agenda.heap, marks.size, time, rank, item)
    marks.clear_until = min(marks.clear_until, time)


@inner
def _look_further(agenda: Agenda, net: Net) -> tuple[int, int, int]:
    """Turn the wheel as far as the first event, and remove that."""
    out_of_line()
    marks, heap, keys = agenda.marks[0], agenda.heap, net.shortlist
    while True:
        key = least(keys)
        time, rank, item = unpacked(keys, key)
        time = NEVER if key == BLANK else time
        in_heap = marks.size > 0 and not precedes(time, rank, heap[0])
        time = heap[0].key if in_heap else time
        if time < marks.loaded_until or marks.loaded_until >= marks.horizon:
            break
        if not marks.waiting:  # All slots are empty, and need not be looked at.
            marks.slot = (min(time, marks.horizon) >> agenda.slot_bits | _SLOTS_IN_A_TURN - 1) + 1
            marks.loaded_until = marks.slot << agenda.slot_bits
            break
        _turn(agenda, net)
    if time >= marks.horizon:
        return NEVER, 0, 0
    if in_heap:
        rank, item = heap[0].tie, heap[0].item
        marks.size = drop_first(heap, marks.size)
        if time >= keys[ERA_END]:
            shortlist.start_era(keys, time)
    else:
        shortlist.remove(keys, key)
    marks.clear_until = min(min(marks.loaded_until, marks.horizon), keys[ERA_END])
    if marks.size:
        marks.clear_until = min(marks.clear_until, heap[0].key)
    return time, rank, item


@inner
def _turn(agenda: Agenda, net: Net) -> None:
    """Take the reports of the wheel's next slots. Those of a later round go back.

    It follows the slots' lists side by side, so that their waits for memory overlap.
    """
    marks, slots, heads, waiting = agenda.marks[0], agenda.slots, agenda.heads, agenda.waiting
    ring, first, done, found = 2 * _SLOTS_IN_A_TURN - 1, marks.slot & len(slots) - 1, 0, 0
    marks.slot += _SLOTS_IN_A_TURN
    marks.loaded_until, coming = marks.slot << agenda.slot_bits, marks.slot & len(slots) - 1
    for step in range(_SLOTS_IN_A_TURN):
        sensor, slots[unsigned(first + step)] = slots[unsigned(first + step)], NOBODY
        heads[unsigned(found)], found = sensor, found + (sensor != NOBODY)
        prefetch(waiting, slots[unsigned(coming + step)], 1)
    while done < found:
        sensor, done = heads[unsigned(done & ring)], done + 1
        time, following = waiting[unsigned(sensor), 0], waiting[unsigned(sensor), 1]
        heads[unsigned(found & ring)], found = following, found + (following != NOBODY)
        prefetch(waiting, following, 1)
        await_report(agenda, net, sensor, time)
    marks.waiting -= done
    protocol.expect(net, shortlist.reporter(net.shortlist, 0))
    protocol.expect(net, shortlist.reporter(net.shortlist, 1))
