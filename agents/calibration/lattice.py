"""Exact first-passage figures for a walk that steps `up` or `down` between two thresholds.

Steps and thresholds are fixed-point integers, as in the running test, so the figures are those
of the test itself, ties included.
"""

import math
from typing import NamedTuple

import numpy as np

from agents._jit import inner, kernel
from agents.arrays import Floats, unsigned


class Walk(NamedTuple):
    """A random walk of two steps, in fixed point."""

    up: int
    down: int
    """Negative."""
    up_chance: float
    down_chance: float

    def mirrored(self) -> "Walk":
        """The same walk upside down."""
        return Walk(-self.down, -self.up, self.down_chance, self.up_chance)


class Passage(NamedTuple):
    """How a walk's first passage through either threshold comes out."""

    upper_chance: float
    lower_chance: float
    unresolved: float
    """The chance still between the thresholds when the sum stopped."""
    mean_samples: float
    inside: int
    """The highest level that does not stop the walk."""
    outside: int
    """The lowest level that stops it at the upper threshold."""


_NO_STOPS = np.empty(0)


def passage(
    walk: Walk,
    lower: int,
    upper: int,
    tolerance: float,
    max_samples: int,
    stops: Floats = _NO_STOPS,
) -> Passage:
    """Sum over the lattice of (samples, ups) until less than `tolerance` is unresolved.

    `stops[n]` receives the chance of stopping at sample n, as far as it has room.
    """
    if not (walk.down < 0 < walk.up and lower < 0 < upper):
        raise ValueError("a walk needs a step and a threshold on each side of zero")
    # A step wider than the band stops the walk from anywhere; clipping it avoids overflow.
    widest = max(upper - lower, 1 << 50)
    up, down = min(walk.up, widest), max(walk.down, -widest)
    clipped = Walk(up, down, float(walk.up_chance), float(walk.down_chance))
    rows = np.zeros((2, (upper - lower) // (up - down) + 6))
    limits = float(tolerance), max_samples
    return Passage(*_sum_lattice(clipped, lower, upper, *limits, stops, *rows))


@kernel
def _sum_lattice(
    walk: Walk,
    lower: int,
    upper: int,
    tolerance: float,
    max_samples: int,
    stops: Floats,
    mass: Floats,
    following: Floats,
) -> tuple[float, float, float, float, int, int]:
    # After each sample the live levels are base + i * span for i < width, with their masses in
    # mass[first + i]. A zero stands on either side of them.
    span = walk.up - walk.down
    mass[1] = unresolved = 1.0
    first, width, base, samples = 1, 1, 0, 0
    above = below = mean = 0.0
    inside, outside = 0, upper + walk.up
    while width and unresolved > tolerance and samples < max_samples:
        _spread(following, mass, unsigned(first - 1), unsigned(width + 1), walk)
        mass, following = following, mass
        first, width, base, samples = 1, width + 1, base + walk.down, samples + 1
        top, stopped = base + (width - 1) * span, 0.0
        if top >= upper:
            above += mass[width]
            stopped += mass[width]
            outside, top, width = min(outside, top), top - span, width - 1
        if base <= lower:
            below += mass[1]
            stopped += mass[1]
            first, base, width = 2, base + span, width - 1
        mass[first - 1] = mass[first + width] = 0.0
        inside, mean = max(inside, top), mean + samples * stopped
        if samples < len(stops):
            stops[samples] = stopped
        if samples % 64 == 0 or not width or samples == max_samples:
            unresolved = 0.0
            for index in range(first, first + width):
                unresolved += mass[index]
    return above, below, unresolved, mean, inside, outside


@inner
def _spread(target: Floats, mass: Floats, start: int, count: int, walk: Walk) -> None:
    for index in range(count):
        one_lower, level = mass[start + index], mass[start + index + unsigned(1)]
        target[index + unsigned(1)] = one_lower * walk.up_chance + level * walk.down_chance


def ruin_probability(walk: Walk, steps_down: int, steps_up: int) -> float:
    """The chance that a walk of equal steps goes `steps_up` up before `steps_down` down.

    Equation 46 of Zhang and Wang, and 47 for the mirrored walk, in a form that neither overflows
    nor cancels.

    >>> ruin_probability(Walk(1, -1, 0.5, 0.5), 1, 3)
    0.25
    """
    if not (walk.up_chance and walk.down_chance):
        return 1.0 if walk.up_chance else 0.0
    tilt = math.log(walk.down_chance / walk.up_chance)
    if tilt == 0:
        return steps_down / (steps_down + steps_up)
    share = math.expm1(-abs(tilt) * steps_down) / math.expm1(-abs(tilt) * (steps_down + steps_up))
    return share * math.exp(-max(tilt, 0) * steps_up)
