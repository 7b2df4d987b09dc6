"""All that the centre keeps of a window's bits."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agents._jit import compiled
from agents.arrays import Floats
from agents.meters.encoding import FIXED_THRESHOLDS, SHAPE, TURNS, Symbols
from agents.packet import MISSING

COVERAGE = 0.75
"""The share of its slots that a window needs for a verdict."""

LAGS = 9
"""Order is sought at lags of one to eight slots, and of one day."""

_MOST_TIMES_OF_DAY = 48


class Calendar(NamedTuple):
    """How slots make up days and windows."""

    slots_a_day: int
    slots_a_window: int

    @property
    def times_of_day(self) -> int:
        """How many parts a day's pattern has."""
        return min(self.slots_a_day, _MOST_TIMES_OF_DAY)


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

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


def tally(symbols: Symbols, first_slot: int, calendar: Calendar, flip: float) -> Tallies:
    """Cuts bits [home, slot] into windows. The first slot is the start of a day."""
    shape = len(symbols), -(-symbols.shape[1] // calendar.slots_a_window)
    by_turn = np.zeros((2, *shape, FIXED_THRESHOLDS + 2))
    by_time = np.zeros((2, *shape, calendar.times_of_day), np.int32)
    order = np.zeros(shape)
    _count(np.ascontiguousarray(symbols), first_slot, *calendar, by_turn, by_time, order)
    ones, counts = by_turn
    noise = counts[..., -1] * flip
    return Tallies(
        coverage=counts[..., :-1].sum(axis=-1) / calendar.slots_a_window,
        life=(ones[..., -1] - noise) / np.sqrt(noise * (1 - flip) + 0.25),
        order=order,
        levels=np.arcsin(
            np.sqrt((ones[..., :FIXED_THRESHOLDS] + 0.25) / (counts[..., :FIXED_THRESHOLDS] + 0.5))
        ),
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
            turn = TURNS[(start + index) % len(TURNS)]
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
                turn = TURNS[(start + index) % len(TURNS)]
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
