"""All that the centre keeps of a day's bits, and what a run of days adds up to."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from agents._jit import kernel
from agents.arrays import Floats
from agents.meters.encoding import Scheme, Symbols
from agents.meters.modulator import CHANGING, CHANNELS, still_span, turn_of
from agents.meters.profile import ORDER
from agents.packet import MISSING

Counts = NDArray[np.int16]
"""[home, day, field]. They add up over days."""
Flags = NDArray[np.bool_]

COVERAGE = 0.75
"""The share of its slots that a window needs for its bits to be judged."""
LEAST_LIFE = 3.0
"""By how many standard deviations a live meter's ones exceed what flips alone make."""

SYMBOLS, ALL_ONES, _EARLY, _EARLY_ONES, _BITS = range(5)
_ONES = _BITS + CHANNELS
FIELDS = _ONES + CHANNELS
_ORDER_NOISE = 0.02
"""The variance of the score of order over one cycle of shuffled readings."""
_LEAST_ONES = 0.2
"""Any live meter makes this share of ones, so it will do where flips leave the other in doubt."""


@dataclass(frozen=True)
class Tallies:
    """Each array starts [home, window]."""

    coverage: Floats
    flat: Flags
    """Whether the reading stood still for most of it."""
    shares: Floats
    """Each channel's mean score, from the days on which the reading changed."""
    noise: Floats
    """The variance that rounding, flips and losses add to each."""

    @property
    def covered(self) -> Flags:
        """Whether enough of each window's bits came to judge them."""
        return self.coverage >= COVERAGE

    @property
    def lively(self) -> Flags:
        """The windows that say something about a home's habits and about its neighbourhood."""
        return self.covered & ~self.flat

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


def still_days(counts: Counts, flip: float) -> Flags:
    """[home, day]: whether the reading stood still. With flips, most bits must say so."""
    moving = counts[..., _ONES + CHANGING]
    return np.asarray(counts[..., _BITS + CHANGING] - moving > moving * bool(flip))


def tally(counts: Counts, scheme: Scheme, sliding: bool = False) -> Tallies:
    """Windows side by side or, if `sliding`, the whole one that ends with each day."""
    span, flip, days = scheme.calendar.days_a_window, scheme.flip, counts.shape[1]
    firsts = np.arange(days - span + 1) if sliding else np.arange(0, days, span)
    sums = np.zeros((len(counts), days + 1, FIELDS), np.int32)
    sums[:, 1:] = counts
    sums[:, 1:][still_days(counts, flip), _BITS:] = 0
    np.cumsum(sums, axis=1, out=sums)
    total = sums[:, np.minimum(firsts + span, days)] - sums[:, firsts]
    coverage = total[..., SYMBOLS] / scheme.calendar.slots_a_window
    # A meter that has just stuck sends its scores for some hours more.
    late = total[..., SYMBOLS] - counts[:, firsts, _EARLY]
    excess = total[..., ALL_ONES] - counts[:, firsts, _EARLY_ONES] - late * flip
    by_flips = LEAST_LIFE * np.sqrt(late * flip * (1 - flip) + 0.25)
    flat = excess < np.minimum(by_flips, _LEAST_ONES * (1 - 2 * flip) * late)
    flat |= 2 * total[..., _BITS:_ONES].sum(axis=-1) < total[..., SYMBOLS] * (span > 2)
    bits, ones = total[..., _BITS : _BITS + CHANGING], total[..., _ONES : _ONES + CHANGING]
    each = 1 / np.maximum(bits, 1)
    shares = 0.5 + (ones - bits / 2) * (each / (1 - 2 * flip))
    drawn = flip * (1 - flip) / (1 - 2 * flip) ** 2 + 0.2 * (1 - coverage[..., None])
    noise = (drawn + each / 6) * each + (bits == 0) * 100
    noise[..., ORDER] += _ORDER_NOISE * each[..., ORDER]
    return Tallies(coverage, flat, shares, noise)


def count_days(symbols: Symbols, first_slot: int, slots_a_day: int) -> Counts:
    """From bits [home, slot]. The first slot is the start of a day."""
    counts = np.zeros((len(symbols), -(-symbols.shape[1] // slots_a_day), FIELDS), np.int16)
    _count(np.ascontiguousarray(symbols), first_slot, slots_a_day, counts)
    return counts


@kernel
def _count(symbols: Symbols, first_slot: int, day: int, counts: Counts) -> None:
    for home in range(len(counts)):
        for number in range(counts.shape[1]):
            own, bits = counts[home, number], symbols[home, number * day : (number + 1) * day]
            for index in range(len(bits)):
                bit, turn = bits[index], turn_of(first_slot + number * day + index)
                if bit != MISSING:
                    own[SYMBOLS] += 1
                    own[ALL_ONES] += bit
                    own[_BITS + turn] += 1
                    own[_ONES + turn] += bit
                if index == still_span(day) - 1:
                    own[_EARLY], own[_EARLY_ONES] = own[SYMBOLS], own[ALL_ONES]
