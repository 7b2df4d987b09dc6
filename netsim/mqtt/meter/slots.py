"""A device's readings, which come when they like, as one reading for each whole slot.

Invariants:
- A value counts for the time that it stood, and no time counts twice.
- Readings that come at the training file's own step give what that file would.
"""

from typing import Any

from agents.meters.encoding import Slots
from netsim.io.tables.times import DAY_MS, HOUR_MS
from netsim.mqtt.meter.clocks import Pace

Whole = list[tuple[int, float]]
"""Slots and their readings."""

_WHOLE = 0.9
"""The share of a slot that must be covered."""
_SLOWEST_PACE = HOUR_MS
_KEPT = ("_last", "_until", "_covered", "_sum", "_exact", "_hurried")


class SlotMeans:
    """Time-weighted means of samples, or totals of a register's use. Times are milliseconds.

    A device that reports on change gives `hold`, the longest that one of its values stands.
    """

    def __init__(self, slots: Slots, hold: int | None = None) -> None:
        self._slots, self._hold, self._pace = slots, hold, Pace()
        self._last: list[Any] = []
        """The latest sample's time and value."""
        self._until, self._covered, self._sum = 0, 0, 0.0
        """How far time is accounted for, and what is known of the slot that is open there."""
        self._exact = True
        """Whether that slot holds only whole steps of the training file."""
        self._hurried = 0
        """When a message last came before it was due."""
        self._interrupted = False

    @property
    def state(self) -> list[Any]:
        """Its memory, as JSON."""
        return [self._pace.intervals, *(getattr(self, name) for name in _KEPT)]

    @state.setter
    def state(self, state: list[Any]) -> None:
        self._pace.intervals = state[0]
        for name, value in zip(_KEPT, state[1:], strict=True):
            setattr(self, name, value)

    def reopen(self, slot: int, until: int, value: float, summed: bool) -> None:
        """Take up a slot that is known until this time, by its samples' mean or else its use."""
        self._until = start = slot * self._slots.step
        until = min(until, start + self._slots.step - 1)
        if not summed:
            self._last = [until, value]
            self._cover(start, until, value)
        elif until > start:
            self._cover(start, until, value * self._slots.reading_step / (until - start), summed)

    def interrupt(self) -> None:
        """A change may have been missed, so the last value must not stand for long."""
        self._interrupted = True

    def sample(self, time: int, value: float) -> Whole:
        """Take a value that stands from this time on."""
        last, self._last = self._last, [time, value]
        if not last or time < self._until - 2 * self._slots.step:
            self._start_over(time)
            return []
        (before, old), usual, step = last, self._pace.usual, self._slots.step
        if time <= before:
            return []
        longest = self._longest()
        if self._interrupted:
            longest = min(longest, max(1.5 * (usual or self._slots.reading_step), step / 10))
        if usual and 2 * (time - before) < usual and self._is_steady(time):
            self._hurried = time
        self._interrupted = False
        self._pace.add(time - before)
        bridged, start, end = time - before <= longest, before, time
        if filed := self._keeps_the_files_step(time):
            start, end = self._snapped(before), self._snapped(time)
        if not bridged:
            end = min(end, start + min(usual or 0, step))
        whole = self._cover(start, end, old)
        if filed:
            start = self._snapped(time)
            whole += self._cover(start, start + self._slots.reading_step, value)
        elif self._is_steady(time) and (self._pace.usual or 0) >= (rest := step - time % step):
            whole += self._cover(time, time + rest, value)  # No more is due in this slot.
        return whole

    def use(self, start: int, end: int, amount: float, messages: int = 1) -> Whole | None:
        """Take what a register gained between two times. None if they are too far apart."""
        longest, unit = self._longest(), self._slots.reading_step
        if not self._until or end < self._until - unit:
            self._start_over(start)
        if end > start:
            self._pace.add((end - start) // messages)
        if not 0 <= end - start <= longest:
            return None
        if self._keeps_the_files_step(end):
            start, end = self._snapped(start), self._snapped(end)
        start = max(start, self._until)
        if end <= start:
            self._sum += amount
            return []
        rate = amount if end - start == unit else amount * unit / (end - start)
        return self._cover(start, end, rate, summed=True)

    def _start_over(self, time: int) -> None:
        self._until = min(time, self._snapped(time))
        self._covered, self._sum, self._exact = 0, 0.0, True

    def _longest(self) -> float:
        """The longest interval that is not a silence."""
        if self._hold:
            return self._hold
        pace = min(self._pace.usual or _SLOWEST_PACE, _SLOWEST_PACE)
        return max(1.5 * pace, self._slots.step)

    def _is_steady(self, time: int) -> bool:
        """Whether the device reports by a timer, so that its next message can be foreseen."""
        intervals = self._pace.intervals
        if self._hold or time - self._hurried < DAY_MS or not intervals:
            return False
        if len(intervals) == 1:
            return abs(intervals[0] / self._slots.reading_step - 1) <= 0.01
        return min(intervals) >= 0.9 * sorted(intervals)[len(intervals) // 2]

    def _keeps_the_files_step(self, time: int) -> bool:
        ratio = (self._pace.usual or 0) / self._slots.reading_step
        return abs(ratio - 1) <= 0.1 and self._is_steady(time)

    def _snapped(self, time: int) -> int:
        unit = self._slots.reading_step
        return Slots(unit, unit).of(time) * unit

    def _cover(self, start: int, end: int, value: float, summed: bool = False) -> Whole:
        """Account for a time in which `value` stood, or was used in each of the file's steps."""
        step, unit, whole = self._slots.step, self._slots.reading_step, []
        start = max(start, self._until)
        while start < end:
            if start // step > self._until // step:
                whole += self._close(self._until // step, summed)
            stop = min(end, start - start % step + step)
            self._covered += stop - start
            self._sum += value * ((stop - start) / unit)
            self._exact &= stop - start == unit
            if not stop % step:
                whole += self._close(start // step, summed)
            self._until = start = stop
        return whole

    def _close(self, slot: int, summed: bool) -> Whole:
        covered, total, exact = self._covered, self._sum, self._exact
        self._covered, self._sum, self._exact = 0, 0.0, True
        if covered < _WHOLE * self._slots.step:
            return []
        reading = total / (covered / (self._slots.step if summed else self._slots.reading_step))
        # Rounding errors would give a stuck meter's equal slots different bits.
        return [(slot, reading if exact else float(f"{reading:.10g}"))]
