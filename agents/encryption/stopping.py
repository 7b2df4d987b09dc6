"""A one-bit test's error rate, mean samples and stopping time, with no simulation.

Equal steps have closed forms. Unequal ones are summed over the lattice. Where that is too large
the steps are tiny beside the thresholds, so Wald's identities bracket the figures closely.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from agents.arrays import Floats, Ints
from agents.calibration.exponents import error_exponent
from agents.calibration.lattice import Walk, passage, ruin_probability
from agents.sequential import CERTAIN, UNIT, fixed_threshold

_STEEPEST_TILT = 600
_DEVIATIONS = 9


class Ruin(NamedTuple):
    """A walk that ends `steps_down` below its start or `steps_up` above it."""

    walk: Walk
    steps_down: int
    steps_up: int

    @classmethod
    def of(cls, walk: Walk, lower: int, upper: int) -> "Ruin | None":
        """None unless the steps are equal and both can happen."""
        if walk.up == -walk.down != CERTAIN and walk.up_chance and walk.down_chance:
            return cls(walk, -(lower // walk.up), -(-upper // walk.up))
        return None

    @property
    def tilt(self) -> float:
        """The log ratio of a downward step's probability to an upward one's."""
        return math.log(self.walk.down_chance / self.walk.up_chance)

    @property
    def upper_chance(self) -> float:
        """Equation 46, and 47 for the mirrored walk."""
        return ruin_probability(*self)

    @property
    def mean_samples(self) -> float:
        """Equations 36 to 39. As printed they are 0/0 near a fair coin, so a series takes over.

        >>> Ruin(Walk(1, -1, 0.5, 0.5), 3, 4).mean_samples
        12.0
        """
        return ruin_samples(*self)

    @property
    def has_images(self) -> bool:
        """Whether the weights in `stopped_by` stay within floating point."""
        return abs(self.tilt) * (self.steps_down + self.steps_up) < _STEEPEST_TILT

    def stopped_by(self, samples: Ints) -> Floats:
        """The chance of having stopped after each number of samples, by the method of images.

        The walks still alive are the free ones, less and plus their reflections in the two
        thresholds. Each term is a weighted binomial range, so the cost does not grow with time.
        """
        band = self.steps_down + self.steps_up
        reflections = int(_DEVIATIONS * math.sqrt(samples.max()) / (2 * band)) + 2
        shifts = 2 * band * np.arange(-reflections, reflections + 1)[:, None]
        alive = self._image(samples, shifts) - self._image(samples, shifts - 2 * self.steps_up)
        return np.asarray(np.clip(1 - alive, 0, 1))

    def _image(self, samples: Ints, shifts: Ints) -> Floats:
        fewest = (samples + shifts - self.steps_down) // 2 + 1
        most = (samples + shifts + self.steps_up - 1) // 2
        up, down = self.walk.up_chance, self.walk.down_chance
        # Difference the nearer tail, because a huge weight would magnify the other's rounding.
        inside = np.where(
            fewest > samples * up,
            _at_least(fewest, samples, up) - _at_least(most + 1, samples, up),
            _at_least(samples - most, samples, down)
            - _at_least(samples - fewest + 1, samples, down),
        )
        with np.errstate(divide="ignore"):
            terms = np.exp(np.log(np.maximum(inside, 0)) + self.tilt * shifts / 2)
        return np.asarray(terms.sum(axis=0))


def ruin_samples(walk: Walk, down: int, up: int) -> float:
    """The mean length of a walk of equal steps that ends so many `down` or `up`."""
    tilt = math.log(walk.down_chance / walk.up_chance)
    if abs(tilt) * (down + up) < 1e-5:
        return down * up * (1 + tilt * (down - up) / 6)
    mirrored = Walk(walk.up, walk.down, walk.down_chance, walk.up_chance)
    level = up * ruin_probability(walk, down, up) - down * ruin_probability(mirrored, up, down)
    return level / -math.tanh(tilt / 2)


def _at_least(hits: Ints, trials: Ints, chance: float) -> Floats:
    from scipy.special import betainc  # noqa: PLC0415

    tail = betainc(np.maximum(hits, 1), np.maximum(trials - hits + 1, 1), chance)
    return np.where(hits <= 0, 1.0, np.where(hits > trials, 0.0, tail))


Method = Literal["closed form", "lattice sum", "bracket"]
StoppedBy = Callable[[Ints], Floats]
"""The chance of having stopped after each number of samples."""

MAX_CELLS = 1e10

_CELLS_WORTH_AVOIDING = 2e7
_ROW_OVERHEAD = 50
_RELATIVE_TOLERANCE = 1e-12
_LONGEST_HISTORY = 20_000_000


class Performance(NamedTuple):
    """A test's error rate and mean samples under one hypothesis, and how they were found."""

    error: float
    samples: float
    method: Method
    within: float = 0.0
    """For a bracket, the most that either figure can be off, as a share of it."""


class Work(NamedTuple):
    """The size of a lattice sum."""

    rows: float
    """About how many samples pass before the undecided share is below the tolerance."""
    tolerance: float
    """So far below the error that it keeps its digits, however small it is."""
    cells: float


def clipped(walk: Walk, band: int) -> Walk:
    """A step wider than the band stops the test from anywhere, however wide it is."""
    return Walk(min(walk.up, band), max(walk.down, -band), walk.up_chance, walk.down_chance)


def lattice_work(walk: Walk, lower: int, upper: int, exponent: float) -> Work:
    """For a walk with this error exponent."""
    up, down, up_chance, down_chance = clipped(walk, upper - lower)
    width = (upper - lower) / (up - down)
    tolerance = max(_RELATIVE_TOLERANCE * math.exp(-exponent * ((upper + up) / UNIT)), 1e-290)
    rows = 1 + (upper / up if up_chance * up > -down_chance * down else lower / down)
    if up_chance and down_chance:
        # Survivors look like a walk with no drift: they pay for that, and for the band's edges.
        share = -down / (up - down)
        rate = share * math.log(share / up_chance)
        rate += (1 - share) * math.log((1 - share) / down_chance)
        rate += share * (1 - share) * (math.pi / (width + 1)) ** 2 / 2
        drift = abs(up * up_chance + down * down_chance)
        by_drift = max(upper, -lower) / drift if drift else math.inf
        rows = min(by_drift, width**2 / (share * (1 - share))) - math.log(tolerance) / rate
    return Work(rows, tolerance, rows * (width + _ROW_OVERHEAD))


@dataclass(frozen=True)
class Stopping:
    """A test under one hypothesis, seen so that the error is made at the upper threshold."""

    walk: Walk
    lower: int
    upper: int

    @cached_property
    def ruin(self) -> Ruin | None:
        """Its closed forms, if its two steps are equal."""
        return Ruin.of(self.walk, self.lower, self.upper)

    @cached_property
    def performance(self) -> Performance:
        """Its error rate and mean samples, by the most exact method that applies."""
        if self.ruin:
            return Performance(self.ruin.upper_chance, self.ruin.mean_samples, "closed form")
        if self.cells > MAX_CELLS:
            return self._bracket()
        found = passage(self.walk, self.lower, self.upper, self._work.tolerance, 1 << 62)
        return Performance(found.upper_chance, found.mean_samples, "lattice sum")

    def distribution(self) -> StoppedBy | None:
        """None if the lattice is too large and the steps unequal."""
        if self.ruin and self.ruin.has_images and self.cells > _CELLS_WORTH_AVOIDING:
            return self.ruin.stopped_by
        if self.cells > MAX_CELLS or self._work.rows > _LONGEST_HISTORY:
            return None
        stops = np.zeros(2 * math.ceil(self._work.rows) + 64)
        passage(self.walk, self.lower, self.upper, _RELATIVE_TOLERANCE, len(stops), stops)
        total = np.minimum(np.cumsum(stops), 1)
        return lambda samples: total[np.minimum(samples, len(total) - 1)]

    @property
    def cells(self) -> float:
        """About how much work the lattice sum is."""
        return self._work.cells

    @cached_property
    def _work(self) -> Work:
        exponent = _exponent(clipped(self.walk, self.upper - self.lower))
        return lattice_work(self.walk, self.lower, self.upper, exponent)

    def _bracket(self) -> Performance:
        """Wald's two identities, with each overshoot anywhere between nothing and a whole step."""
        up, down, up_chance, down_chance = self.walk
        heights = (self.upper / UNIT, (self.upper + up) / UNIT)
        depths = (-self.lower / UNIT, -(self.lower + down) / UNIT)
        root = _exponent(self.walk) or -_exponent(self.walk.mirrored())
        drift = (up * up_chance + down * down_chance) / UNIT
        if not root:
            return Performance(math.nan, math.nan, "bracket", math.inf)
        corners = list(zip(heights, depths[::-1], strict=True))
        errors = [_upper_chance(root, height, depth) for height, depth in corners]
        means = [(e * up - (1 - e) * down) / drift for e in errors for up, down in corners]
        (error, loose), (mean, looser) = _middle(errors), _middle(means)
        return Performance(error, mean, "bracket", max(loose, looser))


def _exponent(walk: Walk) -> float:
    return error_exponent(np.array(walk[:2]), np.array(walk[2:]))


def _upper_chance(root: float, height: float, depth: float) -> float:
    share = math.expm1(-abs(root) * depth) / math.expm1(-abs(root) * (depth + height))
    return share * math.exp(-max(root, 0) * height)


def _middle(values: list[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    return (low + high) / 2, (high - low) / abs(low + high) if high > low else 0.0


def stoppings(llrs: Ints, truth: Floats, lower: float, upper: float) -> tuple[Stopping, Stopping]:
    """A test under H0 and H1, from steps [symbol] of both signs and chances [hypothesis, symbol].

    >>> from agents.sequential import llr_table
    >>> truth = np.array([[0.7, 0.3], [0.3, 0.7]])
    >>> under_h0, _ = stoppings(llr_table(truth), truth, -1.0, 1.0)
    >>> round(under_h0.performance.error, 6), round(0.3**2 / (0.3**2 + 0.7**2), 6)
    (0.155172, 0.155172)
    """
    down, up = np.argsort(llrs).tolist()
    h0, h1 = (Walk(int(llrs[up]), int(llrs[down]), t[up], t[down]) for t in truth.tolist())
    low, high = fixed_threshold(lower), fixed_threshold(upper)
    return Stopping(h0, low, high), Stopping(h1.mirrored(), -high, -low)


def quantiles(stopped_by: StoppedBy, shares: Floats) -> Ints:
    """For each share, the fewest samples by which at least that share of tests has stopped."""
    wanted = shares - 1e-12  # a share that is met exactly must not be missed by rounding
    enough = 1
    while stopped_by(np.array([enough]))[0] < wanted.max():
        enough *= 2
    low, high = np.zeros(len(shares), np.int64), np.full(len(shares), enough)
    while (high - low > 1).any():
        middle = (low + high + 1) // 2
        reached = stopped_by(middle) >= wanted
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return high
