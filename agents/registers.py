"""Which steps of a running total are use, and which are faults of the register.

One rule, `judge`, serves a file and a live device. A file shows it what follows each total. A
device's doubtful totals wait in a `Register` until later ones settle them.

Invariants:
- Use is counted only between two trusted totals, and never across a reset or a jump.
- An ordinary rise never waits, and a doubtful total waits for at most `_LONGEST_WAIT` messages.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents._jit import compiled, kernel
from agents.arrays import Floats, Ints

USE, GLITCH, RESET, JUMP, WAIT = range(5)
"""A total ends some use, is to be ignored, starts anew lower or higher, or is not yet known."""

_LARGEST, _PACE, _FELL_FROM, _FELL_BY, _LATEST, _RISES, _RESTS, _FIELDS = range(8)
"""Places in a register's memory."""
_ORDINARY, _INCREDIBLE = 10, 50
"""Multiples of the largest rise so far."""
_LONGEST_SPIKE, _LONGEST_WAIT, _LONGEST_DIP = 12, 30, 100
_RISES_AFTER_RESET, _RISES_OF_A_BUSY_METER = 3, 4
_FADING = 0.999
_SECOND = 1000


@kernel
def judge(
    memory: Floats, times: Ints, totals: Floats, base: int, at: int, end: int, final: bool
) -> tuple[int, int]:
    """The verdict on `totals[at]`, and how many totals from there share it.

    `totals[base]` is the last one trusted, and those before `end` are in view. `final` says that
    no more will come. Times are milliseconds.
    """
    if totals[at] < totals[base]:
        verdict, count = _fall(totals, base, at, end, final)
        if verdict == RESET:
            memory[_FELL_FROM], memory[_FELL_BY] = totals[base], totals[base] - totals[at]
        return verdict, count
    if totals[at] == 0 == totals[base]:
        # Devices show 0 until they have read their meter, so zeros need a credible rise after them.
        after = at
        while after < end and totals[after] == 0:
            after += 1
        if after == end:
            return USE if final else JUMP, after - at
        credible = _rise(memory, times, totals, after - 1, after, end, final)[0] == USE
        return USE if credible else JUMP, after - at
    if (
        totals[at] == totals[base]
        and memory[_RISES] >= _RISES_OF_A_BUSY_METER
        and not memory[_RESTS]
    ):
        verdict, count = _standstill(memory, totals, at, end, final)
    else:
        verdict, count = _rise(memory, times, totals, base, at, end, final)
    if verdict == USE:
        size = _size(memory, totals[at] - totals[base], times[at] - times[base])
        memory[_RISES if size > 0 else _RESTS] += 1
        if size > 0:
            memory[_LATEST] = size
            memory[_LARGEST] = max(size, memory[_LARGEST] * _FADING)
        memory[_PACE] = max(times[at] - times[base], _SECOND)
    if verdict in (USE, JUMP) and totals[at] >= memory[_FELL_FROM]:
        memory[_FELL_BY] = 0
    return verdict, count


@kernel
def _size(memory: Floats, rise: float, elapsed: int) -> float:
    """A rise over a long silence, as its share for one message."""
    periods: float = elapsed / memory[_PACE] if memory[_PACE] > 0 else 1.0
    return rise / max(1.0, periods)


@kernel
def _fall(totals: Floats, base: int, at: int, end: int, final: bool) -> tuple[int, int]:
    """A dip if the register jumps back, and a reset or rollover if it counts on from below."""
    rises = 0
    for later in range(at + 1, min(end, at + _LONGEST_DIP)):
        step = totals[later] - totals[later - 1]
        if totals[later] >= totals[base]:
            sudden = 2 * step >= totals[base] - totals[at]
            return (GLITCH, later - at) if sudden else (RESET, 1)
        rises += step > 0
    settled = final or rises >= _RISES_AFTER_RESET or end - at >= _LONGEST_WAIT
    return RESET if settled else WAIT, 1


@kernel
def _standstill(memory: Floats, totals: Floats, at: int, end: int, final: bool) -> tuple[int, int]:
    """In a register that has never rested, equal totals are stale if it then catches up."""
    for later in range(at + 1, min(end, at + _LONGEST_DIP)):
        if totals[later] != totals[at]:
            rise, periods = totals[later] - totals[at], later - at + 1
            caught_up = periods / 2 * memory[_LATEST] < rise < 2 * periods * memory[_LARGEST]
            return (GLITCH, later - at) if periods > 2 and caught_up else (USE, 1)
    return USE if final or end - at > _LONGEST_SPIKE else WAIT, 1


@kernel
def _rise(
    memory: Floats, times: Ints, totals: Floats, base: int, at: int, end: int, final: bool
) -> tuple[int, int]:
    """Use, a spike that the register falls back from, or a jump that nothing bears out."""
    low, high, largest = totals[base], totals[at], memory[_LARGEST]
    size = _size(memory, high - low, times[at] - times[base])
    if (
        memory[_FELL_BY]
        and high >= memory[_FELL_FROM]
        and high - low >= memory[_FELL_BY] / 2 > largest
    ):
        return JUMP, 1  # What was taken for a reset was a long dip.
    if size <= _ORDINARY * largest:
        spike = at + 2 < end and low <= totals[at + 1] <= totals[at + 2] < high
        return GLITCH if spike else USE, 1
    top, next_largest, alike, rises = high, 0.0, 0, 0
    for later in range(at + 1, min(end, at + _LONGEST_DIP)):
        if low <= totals[later] < (low + high) / 2:
            return GLITCH, later - at
        if totals[later] > top:
            step = _size(memory, totals[later] - top, times[later] - times[later - 1])
            top, next_largest, rises = totals[later], max(next_largest, step), rises + 1
            alike += step * _ORDINARY >= size
            if alike > (largest > 0) and (not largest or size <= _INCREDIBLE * largest):
                return USE, 1
    if not (final or end - at > _LONGEST_SPIKE or (not low and rises > 1)):
        return WAIT, 1
    usual = max(largest, next_largest)
    if not low:
        incredible = size > _ORDINARY * usual
    elif usual:
        # A kettle on a plug that has only ever stood by is a small part of the total.
        incredible = size > _INCREDIBLE * usual and high - low > abs(low) / 10
    else:
        incredible = high - low > abs(low)
    return JUMP if incredible else USE, 1


@compiled
def judge_all(meters: NDArray[np.int32], times: Ints, totals: Floats) -> NDArray[np.int8]:
    """The verdict on each total, in the order of meter and time. A meter's first is a `RESET`."""
    verdicts, memory = np.full(len(totals), RESET, np.int8), np.zeros(_FIELDS)
    end = 0
    while end < len(totals):
        base = end
        while end < len(totals) and meters[end] == meters[base]:
            end += 1
        memory[:], at = 0, base + 1
        while at < end:
            verdict, count = judge(memory, times, totals, base, at, end, True)
            for index in range(at, at + count):
                verdicts[index] = verdict
            at += count
            if verdict != GLITCH:
                base = at - 1
    return verdicts


class Step(NamedTuple):
    """Use between two trusted totals."""

    start: int
    end: int
    before: float
    after: float
    messages: int
    """More than 1 if glitches lay between them."""


class Register:
    """A live register, whose totals come one at a time.

    >>> register = Register()
    >>> steps = [register.take(0, total) for total in (30, 31, 480, 32, 33)]
    >>> [step.after - step.before for some in steps for step in some]
    [1.0, 1.0, 1.0]
    """

    def __init__(self) -> None:
        self._memory = np.zeros(_FIELDS)
        self.forget()

    def forget(self) -> None:
        """Count no use between the last total and the next."""
        self._times: list[int] = []
        self._totals: list[float] = []
        """The last trusted total, and then those that wait."""
        self._glitches = 0

    @property
    def trusted(self) -> float | None:
        """The last total that was believed."""
        return self._totals[0] if self._totals else None

    @property
    def state(self) -> list[Any]:
        """Its memory, as JSON."""
        return [self._memory.tolist(), [*self._times], [*self._totals], self._glitches]

    @state.setter
    def state(self, state: list[Any]) -> None:
        self._memory[:], self._times, self._totals = state[0], [*state[1]], [*state[2]]
        self._glitches = state[3]

    def take(self, time: int, total: float) -> list[Step]:
        """The use that this total settles."""
        times, totals, steps = self._times, self._totals, []
        times.append(time)
        totals.append(float(total))
        while len(totals) > 1:
            view = np.array(times, np.int64), np.array(totals)
            verdict, count = judge(self._memory, *view, 0, 1, len(totals), False)
            if verdict == WAIT:
                break
            if verdict == GLITCH:
                self._glitches += count
                del times[1 : 1 + count], totals[1 : 1 + count]
                continue
            for _ in range(count):
                if verdict == USE:
                    steps.append(Step(times[0], times[1], totals[0], totals[1], self._glitches + 1))
                self._glitches = 0
                del times[0], totals[0]
        return steps
