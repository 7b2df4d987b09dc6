"""The distribution of a sensor's readings under one hypothesis, and the 95% interval."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Protocol

import numpy as np

from agents.arrays import Floats


class Distribution(Protocol):
    """The distribution of one reading."""

    def __hash__(self) -> int: ...

    def below(self, values: Floats) -> Floats:
        """The chance of a reading strictly below each value."""

    def at_least(self, values: Floats) -> Floats:
        """One minus `below`, accurate far into the upper tail."""

    def reading(self, uniforms: Floats) -> Floats:
        """The inverse CDF: the reading that each uniform stands for."""


_erfc = np.vectorize(math.erfc, otypes=[float])


@dataclass(frozen=True)
class Normal:
    """Built on the standard library, because importing scipy.stats takes most of a second."""

    mean: float
    sigma: float

    def below(self, values: Floats) -> Floats:
        """The probability of a reading strictly below each value."""
        return np.asarray(_erfc((self.mean - values) / (self.sigma * math.sqrt(2))) / 2)

    def at_least(self, values: Floats) -> Floats:
        """The probability of a reading at or above each value."""
        return np.asarray(_erfc((values - self.mean) / (self.sigma * math.sqrt(2))) / 2)

    def reading(self, uniforms: Floats) -> Floats:
        """The inverse CDF."""
        inverse = np.vectorize(NormalDist(self.mean, self.sigma).inv_cdf, otypes=[float])
        return np.asarray(inverse(uniforms))


@dataclass(frozen=True)
class Continuous:
    """A frozen continuous distribution of scipy.stats."""

    frozen: Any

    def below(self, values: Floats) -> Floats:
        """The probability of a reading strictly below each value."""
        return np.asarray(self.frozen.cdf(values))

    def at_least(self, values: Floats) -> Floats:
        """The probability of a reading at or above each value."""
        return np.asarray(self.frozen.sf(values))

    def reading(self, uniforms: Floats) -> Floats:
        """The inverse CDF."""
        return np.asarray(self.frozen.ppf(uniforms))


class Discrete:
    """Finitely many readings, in proportion to their weights: a recording, or a coin."""

    def __init__(self, values: Floats, weights: Floats | None = None) -> None:
        order = np.argsort(values)
        weights = np.ones(len(values)) if weights is None else weights[order]
        self._values = values[order]
        self._below = np.append(0, np.cumsum(weights)) / weights.sum()
        self._at_least = np.append(np.cumsum(weights[::-1])[::-1], 0) / weights.sum()

    def below(self, values: Floats) -> Floats:
        """The probability of a reading strictly below each value."""
        return np.asarray(self._below[np.searchsorted(self._values, values)])

    def at_least(self, values: Floats) -> Floats:
        """The probability of a reading at or above each value."""
        return np.asarray(self._at_least[np.searchsorted(self._values, values)])

    def reading(self, uniforms: Floats) -> Floats:
        """The inverse CDF."""
        return self._values[np.searchsorted(self._below[1:-1], uniforms, side="right")]


TAIL = 0.025
"""The chance beyond each end."""


def normal_margin(standard_error: float) -> float:
    """Half the width of a normal estimate's interval."""
    return 1.96 * standard_error


def normal_interval(value: float, standard_error: float) -> tuple[float, float]:
    """The interval of a normal estimate of something that cannot be negative."""
    return max(value - normal_margin(standard_error), 0), value + normal_margin(standard_error)


def binomial_interval(hits: float, trials: float) -> tuple[float, float]:
    """Clopper and Pearson's interval of a proportion. Effective counts need not be whole."""
    from scipy.special import betaincinv  # noqa: PLC0415

    low = betaincinv(hits, trials - hits + 1, TAIL) if hits else 0
    high = betaincinv(hits + 1, trials - hits, 1 - TAIL) if hits < trials else 1
    return float(low), float(high)
