"""All that the centre keeps of a day's bits, and what a run of days adds up to."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from agents._jit import compiled, rule
from agents.arrays import Floats
from agents.meters.encoding import CHANGING, REACH, RUNGS, SHAPE, Scheme, Symbols, dither, turn_of
from agents.packet import MISSING

Counts = NDArray[np.int16]
"""[home, day, field]. They add up over days."""
Flags = NDArray[np.bool_]

COVERAGE = 0.75
"""The share of its slots that a window needs for its bits to be judged."""
LEAST_LIFE = 3.0
HOURS, LAGS = 24, 8

SYMBOLS, MOVING, STILL, _BITS = range(4)
_ONES, _EXPECTED, _HOUR_BITS = (_BITS + n * RUNGS for n in (1, 2, 3))
_HOUR_ONES = _HOUR_BITS + HOURS
_PAIRS = _HOUR_ONES + HOURS
"""For each lag, the pairs of shape bits with no, one and two ones."""
FIELDS = _PAIRS + 3 * LAGS


@dataclass(frozen=True)
class Tallies:
    """Each array starts [home, window]."""

    coverage: Floats
    life: Floats
    """How far the shape bits' ones exceed what flips alone make, in standard deviations."""
    order: Floats
    """A portmanteau statistic: chi-squared with LAGS degrees if the shape bits are independent."""
    levels: Floats
    """The day's base load, median and peak, in doublings above their rungs, within REACH."""
    days: Floats
    """For each hour, how far the shape bits' ones exceed their mean, in standard deviations."""

    @property
    def covered(self) -> Flags:
        """Whether enough of each window's bits came to judge them."""
        return self.coverage >= COVERAGE

    @property
    def lively(self) -> Flags:
        """The windows that say something about a home's habits and about its neighbourhood."""
        return self.covered & (self.life >= LEAST_LIFE)

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


def unit(vectors: Floats) -> Floats:
    """Each of the last axis's vectors, at length one."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def tally(counts: Counts, scheme: Scheme, sliding: bool = False) -> Tallies:
    """Windows side by side or, if `sliding`, the whole one that ends with each day."""
    span = scheme.calendar.days_a_window
    homes, days, _ = counts.shape
    shape = homes, days - span + 1 if sliding else -(-days // span)
    found = [np.zeros((*shape, *more)) for more in ((), (), (), (RUNGS,), (HOURS,))]
    _add_up(np.ascontiguousarray(counts), span, 1 if sliding else span, scheme.flip, *found)
    found[0] /= scheme.calendar.slots_a_window
    return Tallies(*found)


def count_days(symbols: Symbols, first_slot: int, slots_a_day: int) -> Counts:
    """From bits [home, slot]. The first slot is the start of a day."""
    counts = np.zeros((len(symbols), -(-symbols.shape[1] // slots_a_day), FIELDS), np.int16)
    _count(np.ascontiguousarray(symbols), first_slot, slots_a_day, counts)
    return counts


@compiled
def _count(symbols: Symbols, first_slot: int, day: int, counts: Counts) -> None:
    for number in range(counts.shape[1]):
        slots = range(first_slot + number * day, first_slot + (number + 1) * day)
        turns = np.array([turn_of(slot) for slot in slots])
        expected = np.array([dither(slot) < 0 for slot in slots])
        hours = np.arange(day) * HOURS // day
        shapes = np.full(LAGS + day, MISSING)
        for home in range(len(symbols)):
            own, bits = counts[home, number], symbols[home, number * day : (number + 1) * day]
            for index in range(len(bits)):
                bit, turn = bits[index], turns[index]
                shapes[LAGS + index] = bit if turn == SHAPE else MISSING
                if bit == MISSING:
                    continue
                own[SYMBOLS] += 1
                if turn == SHAPE:
                    own[_HOUR_BITS + hours[index]] += 1
                    own[_HOUR_ONES + hours[index]] += bit
                elif turn == CHANGING:
                    own[MOVING if bit else STILL] += 1
                else:
                    own[_BITS + turn] += 1
                    own[_ONES + turn] += bit
                    own[_EXPECTED + turn] += expected[index]
            for lag in range(LAGS):
                pairs = both = neither = 0
                for index in range(len(bits)):
                    now, before = shapes[LAGS + index], shapes[LAGS - 1 - lag + index]
                    pairs += (now != MISSING) & (before != MISSING)
                    both += (now == 1) & (before == 1)
                    neither += (now == 0) & (before == 0)
                place = _PAIRS + 3 * lag
                own[place], own[place + 1], own[place + 2] = neither, pairs - both - neither, both


@compiled
def _add_up(
    counts: Counts,
    span: int,
    stride: int,
    flip: float,
    symbols: Floats,
    life: Floats,
    order: Floats,
    levels: Floats,
    days: Floats,
) -> None:
    total = np.zeros(FIELDS, np.int32)
    for home, window in np.ndindex(life.shape):
        run = counts[home, window * stride : window * stride + span]
        total[:] = 0
        for each in run:
            for field in range(FIELDS):
                total[field] += each[field]
        symbols[home, window] = total[SYMBOLS]
        for rung in range(RUNGS):
            # Less the ones that a reading at the rung would make, uneven dither cancels out.
            ones = (total[_ONES + rung] - flip * total[_BITS + rung]) / (1 - 2 * flip)
            level = 2 * REACH * (ones - total[_EXPECTED + rung]) / max(total[_BITS + rung], 1)
            levels[home, window, rung] = min(max(level, -REACH), REACH)
        bits, ones = total[_HOUR_BITS:_HOUR_ONES].sum(), total[_HOUR_ONES:_PAIRS].sum()
        share = ones / max(bits, 1)
        spread = np.sqrt(share * (1 - share) * bits / HOURS) + 1e-12
        for hour in range(HOURS):
            excess = total[_HOUR_ONES + hour] - share * total[_HOUR_BITS + hour]
            days[home, window, hour] = excess / spread
        for place in range(_PAIRS, FIELDS, 3):
            order[home, window] += _squared_correlation(total[place : place + 3], share)
        # A meter that has just stuck makes ones until the past day's median has caught up.
        bits -= run[0, _HOUR_BITS : _HOUR_BITS + HOURS // 2 + 1].sum()
        ones -= run[0, _HOUR_ONES : _HOUR_ONES + HOURS // 2 + 1].sum()
        life[home, window] = (ones - bits * flip) / np.sqrt(bits * flip * (1 - flip) + 0.25)


@rule
def _squared_correlation(pairs: NDArray[np.int32], share: float) -> float:
    """Scaled by its own variance, so that it is nearly chi-squared whatever the share of ones."""
    total, squares = 0.0, 1e-12
    for ones, product in enumerate((share**2, -share * (1 - share), (1 - share) ** 2)):
        total += pairs[ones] * product
        squares += pairs[ones] * product**2
    return total * total / squares
