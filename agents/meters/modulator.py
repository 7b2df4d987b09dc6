"""A meter's quantizer: one bit for each reading, by sigma-delta modulation of its scores.

Invariants:
- Slots take turns among the channels, in a cycle of thirteen. The share of ones in a channel's
  turns is the mean of its score over all the readings.
- Once the reading has stood still for `still_span` slots, every bit is 0.
- A memory is one array: the fields below, each channel's sum, count and debt, the highest bin in
  each hour of the past day, and the latest readings and their bins.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agents._jit import kernel, rule
from agents.arrays import Floats
from agents.meters.encoding import Symbols, patience
from agents.meters.profile import (
    DOUBLED,
    HALVED,
    HOURS,
    LEVEL,
    NO_ORDER,
    ORDER,
    PEAK,
    RANGE,
    STEPS,
    TIMING,
    Profile,
    Scores,
    bin_of,
    step_bins,
)
from agents.packet import MISSING

ZEROS, CHANGING = PEAK + 1, PEAK + 2
"""The channels are the profile's scores, and whether the reading is zero or reversed, and
still changes."""
CHANNELS = CHANGING + 1
TURNS = (
    *(HALVED, DOUBLED, TIMING, CHANGING, STEPS, RANGE, LEVEL),
    *(HALVED, PEAK, TIMING, ORDER, STEPS, ZEROS),
)
CYCLE = len(TURNS)

_MOST_KEPT = 96
_BY_STEP, _BY_RANK, _BY_HOUR = 0.4, 0.8, 0.2
"""The weights of three signs of order. Cycling heaters lack the second, and holidays the others."""
_MOST_DEBT = 1.5
"""Bounded, so that a wild day is soon forgotten."""
_NEXT_SLOT, _LAST, _RANK, _SINCE, _SAME, _SUMS = range(6)
_COUNTS, _DEBTS, _PEAKS = (_SUMS + n * CHANGING for n in (1, 2, 3))
_PAST = _PEAKS + HOURS
_DAWN, _DUSK = 4, 22


@dataclass(frozen=True)
class Modulator:
    """The `HomeQuantizer` of a home's scores."""

    scores: Scores
    slots_a_day: int

    @classmethod
    def of(cls, profile: Profile, slots_a_day: int) -> Self:
        """That of a profile."""
        return cls(profile.scores(slots_a_day), slots_a_day)

    def new_memory(self) -> Floats:
        """Before the first reading."""
        kept = min(self.slots_a_day, _MOST_KEPT)
        memory = np.zeros(_PAST + 2 * kept)
        memory[_LAST] = memory[_PAST : _PAST + kept] = np.nan
        return memory

    def bit(self, memory: Floats, slot: int, reading: float) -> int:
        """One reading's bit."""
        return _modulate(memory, self.scores, self.slots_a_day, slot, reading)

    def bits(self, readings: Floats, first_slot: int, memory: Floats | None = None) -> Symbols:
        """Those of successive slots, whose readings are NaN where there is none."""
        bits = np.empty(len(readings), np.int8)
        memory = self.new_memory() if memory is None else memory
        _modulate_all(memory, self.scores, self.slots_a_day, first_slot, readings, bits)
        return bits


@rule
def turn_of(slot: int) -> int:
    """The channel of a slot's bit."""
    return TURNS[slot % CYCLE]


@rule
def still_span(slots_a_day: int) -> int:
    """One cycle less than the centre's patience, since the turn of `CHANGING` may be that late."""
    return patience(slots_a_day) - CYCLE


@rule
def _modulate(memory: Floats, scores: Scores, day: int, slot: int, reading: float) -> int:
    """A reading for a slot that has passed gets a bit but is not remembered."""
    fresh = slot >= memory[_NEXT_SLOT]
    if fresh:
        _score(memory, scores, day, slot, reading)
    span, turn = still_span(day), turn_of(slot)
    if slot - memory[_SINCE] >= span and 4 * memory[_SAME] >= 3 * span:
        memory[_SUMS:_PEAKS] = 0
        return 0
    if turn == CHANGING:
        return 1
    count = memory[_COUNTS + turn]
    debt = memory[_DEBTS + turn] + (memory[_SUMS + turn] / count if count else 0.5)
    bit = int(debt >= 0.5)
    if fresh:
        memory[_DEBTS + turn] = min(max(debt - bit, -_MOST_DEBT), _MOST_DEBT)
        memory[_SUMS + turn] = memory[_COUNTS + turn] = 0
    return bit


@rule
def _score(memory: Floats, scores: Scores, day: int, slot: int, reading: float) -> None:
    offset, by_hour, by_step, by_peak, persistence = scores
    now, kept = bin_of(reading, offset), (len(memory) - _PAST) // 2
    past, bins, place = memory[_PAST : _PAST + kept], memory[_PAST + kept :], slot % kept
    for back in range(min(slot + 1 - int(memory[_NEXT_SLOT]), kept)):
        past[place - back] = np.nan
    hours, peaks = slot * HOURS // day, memory[_PEAKS:_PAST]
    hour = hours % HOURS
    for back in range(min(hours - (int(memory[_NEXT_SLOT]) - 1) * HOURS // day, HOURS)):
        peaks[hour - back] = 0
    hourly, peaks[hour] = by_hour[hour], max(peaks[hour], now)
    for channel in range(STEPS):
        _add(memory, channel, hourly[now, channel])
    # Panels export by day, so only a night's negative readings count, and for the whole day.
    exports = reading < 0 and not _DAWN <= hour < _DUSK
    _add(memory, ZEROS, (reading == 0) + exports * HOURS / (HOURS - _DUSK + _DAWN))
    if turn_of(slot) == PEAK:
        _add(memory, PEAK, by_peak[int(_highest(peaks))])
    rank = 0
    for index in range(kept):
        rank += (past[index] < reading) - (past[index] > reading)
    last, old = place - 1, place - kept // 4
    if not np.isnan(past[last]):
        near = by_step[step_bins(now, int(bins[last]), reading - past[last], offset)]
        _add(memory, STEPS, near[0])
        if not np.isnan(past[old]):
            # Each term's mean is zero for shuffled readings, whatever their distribution.
            far = by_step[step_bins(now, int(bins[old]), reading - past[old], offset)]
            order = _BY_STEP * (near[1] - far[1])
            order += _BY_RANK * persistence * rank * memory[_RANK] / kept**2
            order += _BY_HOUR * (hourly[now, TIMING] - hourly[int(bins[old]), TIMING])
            _add(memory, ORDER, NO_ORDER + order)
    memory[_RANK] = rank
    if reading == memory[_LAST]:
        memory[_SAME] += 1
    else:
        memory[_SINCE], memory[_SAME] = slot, 0
    past[place], bins[place], memory[_LAST], memory[_NEXT_SLOT] = reading, now, reading, slot + 1


@rule
def _highest(values: Floats) -> float:
    highest = 0.0
    for value in values:
        highest = max(highest, value)
    return highest


@rule
def _add(memory: Floats, channel: int, score: float) -> None:
    memory[_SUMS + channel] += score
    memory[_COUNTS + channel] += 1


@kernel
def _modulate_all(
    memory: Floats, scores: Scores, day: int, first_slot: int, readings: Floats, bits: Symbols
) -> None:
    for index in range(len(readings)):
        slot, reading, bits[index] = first_slot + index, readings[index], MISSING
        if not np.isnan(reading):
            bits[index] = _modulate(memory, scores, day, slot, reading)
