"""The quantizer and the four tests of a model of version 1, which netsim runs but no longer trains.

In a cycle of seven slots, four bits compare the reading with the past day's median, and three with
fixed thresholds. A memory is one array: two fields, the past day by slot, and the same in order.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agents._jit import compiled, kernel
from agents.arrays import Floats
from agents.meters.encoding import Calendar, Symbols
from agents.meters.evidence import FEWEST_NEIGHBOURS, median_home
from agents.meters.tallies import COVERAGE, LEAST_LIFE
from agents.packet import MISSING

RUNGS = SHAPE = 3
FIXED_TURNS = (SHAPE, 0, SHAPE, 1, SHAPE, 2, SHAPE)
"""A turn is the number of a threshold, or `SHAPE`."""
TESTS = ("flat", "disordered", "low", "unfamiliar")
LAGS = 9
"""Order is sought at lags of one to eight slots, and of one day."""

_THRESHOLD_WEIGHTS = np.array([2, 1, 0.5]) / np.linalg.norm([2, 1, 0.5])
_MOST_RIVALS = 200
_WIDENING = 0.25
_MOST_DRIFT = np.array([2.0, 1.0])
_NEXT_SLOT, _HELD, _PAST = range(3)


@dataclass(frozen=True)
class FixedRungs:
    """The `HomeQuantizer` of a home's three thresholds."""

    rungs: Floats
    slots_a_day: int

    def new_memory(self) -> Floats:
        """Before the first reading."""
        return np.concatenate([np.zeros(_PAST), np.full(2 * self.slots_a_day, np.nan)])

    def bit(self, memory: Floats, slot: int, reading: float) -> int:
        """One reading's bit."""
        return _encode(memory, self.rungs, slot, reading)

    def bits(self, readings: Floats, first_slot: int) -> Symbols:
        """Those of successive slots, whose readings are NaN where there is none."""
        bits = np.full(len(readings), MISSING, np.int8)
        _encode_all(self.new_memory(), self.rungs, first_slot, readings, bits)
        return bits


@kernel
def _encode_all(
    memory: Floats, rungs: Floats, first_slot: int, readings: Floats, bits: Symbols
) -> None:
    for index in range(len(readings)):
        if not np.isnan(readings[index]):
            bits[index] = _encode(memory, rungs, first_slot + index, readings[index])


@kernel
def _encode(memory: Floats, rungs: Floats, slot: int, reading: float) -> int:
    day = (len(memory) - _PAST) // 2
    next_slot = int(memory[_NEXT_SLOT])
    for skipped in range(max(next_slot, slot - day), slot):
        _replace(memory, skipped % day, np.nan)
    held = int(memory[_HELD])
    median = memory[_PAST + day + (held - 1) // 2] if held else rungs[1]
    if slot >= next_slot:
        _replace(memory, slot % day, reading)
        memory[_NEXT_SLOT] = slot + 1
    turn = FIXED_TURNS[slot % len(FIXED_TURNS)]
    return int(reading > (median if turn == SHAPE else rungs[turn]))


@kernel
def _replace(memory: Floats, place: int, reading: float) -> None:
    """Put a reading, or NaN for none, in place of the one a day before it."""
    ordered = memory[_PAST + (len(memory) - _PAST) // 2 :]
    old, held = memory[_PAST + place], int(memory[_HELD])
    memory[_PAST + place] = reading
    gap = held
    if np.isnan(old):
        held += 1
    else:
        gap = 0
        for index in range(held):
            gap += ordered[index] < old
    while gap + 1 < held and not ordered[gap + 1] >= reading:  # NaN travels to the end
        ordered[gap] = ordered[gap + 1]
        gap += 1
    while gap and ordered[gap - 1] > reading:
        ordered[gap] = ordered[gap - 1]
        gap -= 1
    ordered[gap] = reading
    memory[_HELD] = held - np.isnan(reading)


def times_of_day(calendar: Calendar) -> int:
    """How many parts a day's pattern has."""
    return min(calendar.slots_a_day, 48)


@dataclass(frozen=True)
class Tallies:
    """Each array starts [home, window]."""

    coverage: Floats
    life: Floats
    """How far the shape bits' ones exceed what flips alone make, in standard deviations."""
    order: Floats
    """A portmanteau statistic: chi-squared with LAGS degrees if the bits are independent."""
    levels: Floats
    """The arcsine root of the share of ones at each threshold, which evens out its variance."""
    ones: NDArray[np.int32]
    """Shape bits that were 1, at each time of day."""
    counts: NDArray[np.int32]

    @property
    def covered(self) -> NDArray[np.bool_]:
        """Whether enough of each window's bits came for a verdict."""
        return self.coverage >= COVERAGE


def tally(symbols: Symbols, first_slot: int, calendar: Calendar, flip: float) -> Tallies:
    """Cuts bits [home, slot] into windows. The first slot is the start of a day."""
    shape = len(symbols), -(-symbols.shape[1] // calendar.slots_a_window)
    by_turn = np.zeros((2, *shape, RUNGS + 2))
    by_time = np.zeros((2, *shape, times_of_day(calendar)), np.int32)
    order = np.zeros(shape)
    _count(np.ascontiguousarray(symbols), first_slot, *calendar, by_turn, by_time, order)
    ones, counts = by_turn
    noise = counts[..., -1] * flip
    return Tallies(
        coverage=counts[..., :-1].sum(axis=-1) / calendar.slots_a_window,
        life=(ones[..., -1] - noise) / np.sqrt(noise * (1 - flip) + 0.25),
        order=order,
        levels=np.arcsin(np.sqrt((ones[..., :RUNGS] + 0.25) / (counts[..., :RUNGS] + 0.5))),
        ones=by_time[0],
        counts=by_time[1],
    )


@compiled
def _count(
    symbols: Symbols,
    first_slot: int,
    day: int,
    length: int,
    by_turn: Floats,
    by_time: NDArray[np.int32],
    order: Floats,
) -> None:
    """The last turn counts shape bits after the first half day, when a stuck meter's are all 0."""
    centred = np.zeros(length)
    for home, window in np.ndindex(order.shape):
        bits = symbols[home, window * length : (window + 1) * length]
        start = first_slot + window * length
        ones, counts = by_turn[0, home, window], by_turn[1, home, window]
        for index, bit in enumerate(bits):
            if bit == MISSING:
                continue
            turn = FIXED_TURNS[(start + index) % len(FIXED_TURNS)]
            ones[turn] += bit
            counts[turn] += 1
            if turn == SHAPE:
                time = index % day * by_time.shape[-1] // day
                by_time[0, home, window, time] += bit
                by_time[1, home, window, time] += 1
                ones[-1] += bit * (index > day // 2)
                counts[-1] += index > day // 2
        centred[:] = 0
        for index, bit in enumerate(bits):
            if bit != MISSING:
                turn = FIXED_TURNS[(start + index) % len(FIXED_TURNS)]
                centred[index] = bit - ones[turn] / counts[turn]
        for lag in range(1, LAGS + 1):
            order[home, window] += _squared_correlation(centred, lag if lag < LAGS else day)


@compiled
def _squared_correlation(centred: Floats, lag: int) -> float:
    """Scaled by its own variance, so that it is nearly chi-squared whatever the share of ones."""
    total, squares = 0.0, 1e-12
    for index in range(len(centred) - lag):
        product = centred[index] * centred[index + lag]
        total += product
        squares += product * product
    return total * total / squares


@dataclass(frozen=True)
class FixedRungTests:
    """Each home's habits, what standardises its anomaly, and the limits."""

    levels: Floats
    spreads: Floats
    patterns: Floats
    usual: Floats
    scale: Floats
    limits: Floats
    """[alone or among neighbours, test]"""

    def failed(self, tallies: Tallies) -> NDArray[np.bool_]:
        """[home, window, test]"""
        sound = tallies.covered & (tallies.life >= LEAST_LIFE)
        changes = tallies.levels - self.levels[:, None]
        shift = median_home(changes, sound)
        # A home need not rise when its neighbours fall.
        rise, fall = np.maximum(changes - np.maximum(shift, 0), 0), np.minimum(changes - shift, 0)
        moves = (rise + fall) / self.spreads[:, None]
        lead, distance = _rivals_lead(self.patterns, tallies), np.linalg.norm(moves, axis=-1)
        anomaly = (np.stack([lead, distance], axis=-1) - self.usual) / self.scale
        drift = np.clip(median_home(anomaly, sound), 0, _MOST_DRIFT)
        unfamiliar = ((anomaly - drift) / (1 + _WIDENING * drift)).sum(axis=-1) / np.sqrt(2)
        scores = [-tallies.life, -tallies.order, -moves @ _THRESHOLD_WEIGHTS, unfamiliar]
        limits = self.limits[(sound.sum(axis=0) >= FEWEST_NEIGHBOURS).astype(int)]
        return np.asarray((np.stack(scores, axis=-1) > limits) & tallies.covered[..., None])


def _rivals_lead(patterns: Floats, tallies: Tallies) -> Floats:
    """The best correlation of a window's day with another home's, less that with its own."""
    rivals = np.arange(0, len(patterns), -(-len(patterns) // _MOST_RIVALS))
    lead = np.zeros(tallies.life.shape)
    for window in range(tallies.ones.shape[1]):
        ones, counts = tallies.ones[:, window], tallies.counts[:, window]
        share = ones.sum(axis=-1, keepdims=True) / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        days = ones - counts * share
        days /= np.linalg.norm(days, axis=-1, keepdims=True) + 1e-12
        fits = days @ patterns[rivals].T
        fits[rivals, np.arange(len(rivals))] = -1
        lead[:, window] = fits.max(axis=1) - (days * patterns).sum(axis=-1)
    return lead
