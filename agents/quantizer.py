"""A sensor's quantizer, at thresholds or designed, and the pmf of its symbols."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from agents.arrays import Floats, Ints
from agents.distributions import Distribution


class SymbolMap(Protocol):
    """Turns readings into symbols, which count from 0."""

    @property
    def dim(self) -> int:
        """How many successive readings make one symbol."""

    @property
    def levels(self) -> int:
        """How many symbols it has."""

    def encode(self, readings: Floats, rng: np.random.Generator | None = None) -> Ints:
        """A symbol for each row of `dim` readings. Any dither comes from `rng`, or else the OS."""

    def probabilities(self, readings: Floats) -> Floats:
        """The symbol's pmf, given each row of readings."""


class SensorQuantizer(SymbolMap, Protocol):
    """A map from readings to symbols that also knows its symbols' pmf."""

    @property
    def intervals(self) -> tuple[Floats, Ints] | None:
        """Its thresholds and each interval's symbol, if it is scalar and deterministic."""

    def pmf(self, distribution: Distribution) -> Floats:
        """The symbol's pmf when readings follow `distribution`."""


@dataclass(frozen=True)
class Thresholds:
    """A reading's symbol is the number of thresholds that it reaches.

    >>> Thresholds((0.5,)).encode(np.array([0.4, 0.5, 0.6])).tolist()
    [0, 1, 1]
    """

    at: tuple[float, ...]
    dim: ClassVar[int] = 1

    def encode(self, readings: Floats, rng: np.random.Generator | None = None) -> Ints:
        """A symbol for each row of readings."""
        return np.searchsorted(self.at, np.ravel(readings), side="right")

    @property
    def levels(self) -> int:
        """How many symbols it has."""
        return len(self.at) + 1

    @property
    def intervals(self) -> tuple[Floats, Ints]:
        """Its thresholds and each interval's symbol."""
        return np.array(self.at), np.arange(self.levels)

    def probabilities(self, readings: Floats) -> Floats:
        """The pmf of the symbol, for each row of readings."""
        return np.eye(self.levels).take(self.encode(readings), axis=0)

    def pmf(self, distribution: Distribution) -> Floats:
        """The pmf of the symbol when readings follow this distribution."""
        return interval_pmf(np.array(self.at), distribution)


def interval_pmf(thresholds: Floats, distribution: Distribution) -> Floats:
    """The probability of each interval between thresholds."""
    below = np.concatenate([[0], distribution.below(thresholds), [1]])
    above = np.concatenate([[1], distribution.at_least(thresholds), [0]])
    # Difference whichever tail is the smaller, so that a rare symbol keeps its digits.
    return np.where(below[1:] <= above[:-1], np.diff(below), above[:-1] - above[1:])


def most_telling_threshold(h0: Distribution, h1: Distribution) -> float:
    """The percentile of either distribution whose bit has the least Bhattacharyya coefficient."""
    percentiles = np.arange(1, 100) / 100
    candidates = np.unique([h0.reading(percentiles), h1.reading(percentiles)])
    zeros = np.sqrt(h0.below(candidates) * h1.below(candidates))
    ones = np.sqrt(h0.at_least(candidates) * h1.at_least(candidates))
    return float(candidates[np.argmin(zeros + ones)])


_POINTS = 1 << 17
_AT_ONCE = 1 << 13
_LEAST_LISTED = 1e-3


class Designable(SymbolMap, Protocol):
    """A designed quantizer, as its file gives it."""

    @property
    def intervals(self) -> tuple[Floats, Ints] | None:
        """Its thresholds and each interval's symbol, if it is scalar and deterministic."""


class Survey(NamedTuple):
    """Entries whose weights sum to 1: a reading, a symbol, and the chance of the two together."""

    readings: Floats
    """[entry, dimension]"""
    symbols: Ints
    weights: Floats


@lru_cache(maxsize=4)
def _surveyed_readings(distribution: Distribution, dim: int) -> Floats:
    """Remembered, since they are most of a survey's cost, and a sweep asks for the same again."""
    if dim == 1:
        return distribution.reading((np.arange(_POINTS)[:, None] + 0.5) / _POINTS)
    from scipy.stats import qmc  # noqa: PLC0415

    return distribution.reading(qmc.Sobol(dim, seed=0).random(_POINTS) + 2.0**-31)


def survey(encoder: SymbolMap, distribution: Distribution) -> Survey:
    """On 131,072 of its quantiles; for vectors, on as many points of a Sobol sequence."""
    readings, parts = _surveyed_readings(distribution, encoder.dim), []
    rng = np.random.default_rng(0)
    for start in range(0, _POINTS, _AT_ONCE):
        pmf = encoder.probabilities(readings[start : start + _AT_ONCE])
        # Unlikely pairs are sampled, not listed, which keeps the survey small and unbiased.
        points, symbols = np.nonzero(pmf > _LEAST_LISTED * rng.random(pmf.shape))
        parts.append((start + points, symbols, np.maximum(pmf[points, symbols], _LEAST_LISTED)))
    points, symbols, weights = map(np.concatenate, zip(*parts, strict=True))
    return Survey(readings.take(points, axis=0), symbols, weights / weights.sum())


@dataclass(frozen=True, eq=False)
class DesignedQuantizer:
    """A designed quantizer as a sensor needs it."""

    design: Designable

    @property
    def dim(self) -> int:
        """How many successive readings make one symbol."""
        return self.design.dim

    @property
    def levels(self) -> int:
        """How many symbols it has."""
        return self.design.levels

    @property
    def intervals(self) -> tuple[Floats, Ints] | None:
        """Its thresholds and each interval's symbol, if it is scalar and deterministic."""
        return self.design.intervals

    def encode(self, readings: Floats, rng: np.random.Generator | None = None) -> Ints:
        """A symbol for each row of readings."""
        return self.design.encode(readings, rng)

    def probabilities(self, readings: Floats) -> Floats:
        """The pmf of the symbol, for each row of readings."""
        return self.design.probabilities(readings)

    def pmf(self, distribution: Distribution) -> Floats:
        """The pmf of the symbol when readings follow this distribution."""
        if intervals := self.design.intervals:
            pmf = interval_pmf(intervals[0], distribution)
            return np.asarray(np.bincount(intervals[1], pmf, self.levels), float)
        found = survey(self, distribution)
        # A symbol that the survey missed is rare, not impossible, and must not decide at once.
        counts = np.bincount(found.symbols, found.weights, self.levels) + 0.1 / _POINTS
        return np.asarray(counts / counts.sum())
