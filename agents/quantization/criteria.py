"""What a scalar design minimises or bounds, as a sum over cells.

Every criterion sees a cell through additive statistics: a row of `bins` holds those of one narrow
interval of readings, and a cell's are the sum of its bins', weighted by the encoder's
probabilities. That one form serves the dynamic programme, the polish and the randomised designs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from agents.arrays import Floats, Ints
from agents.quantization.encoders import Dither, Intervals, RandomTable

TINY = 1e-100
ROUNDING = 1e-12
"""Less information than this, in bits, is rounding error."""
_DITHER_BINS = 4000

Scalar = Intervals | Dither | RandomTable


@dataclass(frozen=True, eq=False)
class Criterion(ABC):
    """A figure that is a sum over cells, each of which is a sum of bins."""

    bins: Floats

    def __post_init__(self) -> None:
        # Every comparison with NaN is false, so a search would quietly keep its worst design.
        if not np.isfinite(self.bins).all():
            raise FloatingPointError("a bin's statistics are not finite")

    @abstractmethod
    def value(self, cells: Floats) -> Floats:
        """Each cell's term; statistics lie along the last axis."""

    @abstractmethod
    def slope(self, cells: Floats) -> Floats:
        """The derivative of each term by each statistic."""

    @cached_property
    def total(self) -> Floats:
        """The sum of all bins."""
        return np.asarray(self.bins.sum(axis=0))

    @cached_property
    def cumulative(self) -> Floats:
        """The sum of the bins below each edge."""
        return np.cumsum(np.vstack([np.zeros_like(self.total), self.bins]), axis=0)


class SquaredError(Criterion):
    """Minus the variance that the cells explain. Statistics: mass, and the target's moment."""

    def value(self, cells: Floats) -> Floats:
        """Each cell's term of the sum."""
        return -(cells[..., 1] ** 2) / np.maximum(cells[..., 0], 1e-13)

    def slope(self, cells: Floats) -> Floats:
        """The gradient of `value` in each cell."""
        mean = cells[..., 1] / np.maximum(cells[..., 0], 1e-13)
        return np.stack([mean**2, -2 * mean], axis=-1)


class Bhattacharyya(Criterion):
    """Equation 3.20. Statistics: the joint pmf with Y under one hypothesis, then the other."""

    def value(self, cells: Floats) -> Floats:
        """Each cell's term of the sum."""
        first, second = _halves(cells)
        return np.asarray(np.sqrt(np.maximum(first * second, 0)).sum(axis=-1))

    def slope(self, cells: Floats) -> Floats:
        """The gradient of `value` in each cell."""
        first, second = _halves(np.sqrt(np.maximum(cells, 1e-16)))
        return np.asarray(np.concatenate([second / first, first / second], axis=-1) / 2)


def _halves(cells: Floats) -> tuple[Floats, Floats]:
    half = cells.shape[-1] // 2
    return cells[..., :half], cells[..., half:]


class Information(Criterion):
    """I(J;Y) in bits. Statistics: the joint pmf with Y."""

    def value(self, cells: Floats) -> Floats:
        """Each cell's term of the sum."""
        return np.asarray((cells * self.slope(cells)).sum(axis=-1))

    def slope(self, cells: Floats) -> Floats:
        """The gradient of `value` in each cell."""
        joint = np.maximum(cells, TINY)
        given = joint / joint.sum(axis=-1, keepdims=True)
        return np.asarray(np.log2(given / np.maximum(self.total, TINY)))


class Entropy(Information):
    """H(J|Z) in bits: less H(J|X), it is I(X;J|Z). Statistics: the joint distribution with Z."""

    def slope(self, cells: Floats) -> Floats:
        """The gradient of `value` in each cell."""
        return np.asarray(np.log2(np.maximum(self.total, TINY) / np.maximum(cells, TINY)))


@dataclass(frozen=True, eq=False)
class ScalarProblem:
    """Minimise `loss` with `leak` bounded, for readings sorted into narrow bins.

    `edges` has one entry more than there are bins. A `smooth` problem comes from a density, so
    its statistics may be interpolated and a threshold may lie anywhere.
    """

    edges: Floats
    centres: Floats
    mass: Floats
    loss: Criterion
    leak: Criterion
    smooth: bool

    @cached_property
    def splines(self) -> list[Any]:
        """Smooth versions of the cumulative sums, for thresholds between the edges."""
        from scipy.interpolate import CubicSpline  # noqa: PLC0415

        below = (self.loss.cumulative, self.leak.cumulative, np.append(0, self.mass.cumsum()))
        return [CubicSpline(self.edges, each) for each in below]

    def between(self, thresholds: Floats) -> list[Floats]:
        """The statistics of loss and leak, and the mass, of the intervals of a smooth problem."""
        ends = np.concatenate([self.edges[:1], thresholds, self.edges[-1:]])
        ends = np.clip(ends, self.edges[0], self.edges[-1])
        return [np.diff(spline(ends), axis=0) for spline in self.splines]

    @cached_property
    def _dither_bins(self) -> tuple[Floats, list[Floats]]:
        """Thresholds so close that dither is constant between them, and their `between`."""
        cuts = np.linspace(self.edges[0], self.edges[-1], _DITHER_BINS)[1:-1]
        return cuts, self.between(cuts)

    def score(self, encoder: Scalar) -> tuple[float, float]:
        """The encoder's loss and leak."""
        return self._score(*self.cells(encoder))

    def cells(self, encoder: Scalar) -> list[Floats]:
        """Over intervals in which they are constant: the encoder's pmf, then as `between`."""
        if not self.smooth:
            pmf = encoder.probabilities(self.centres[:, None])
            return [pmf, self.loss.bins, self.leak.bins, self.mass]
        if isinstance(encoder, Dither):
            cuts, statistics = self._dither_bins
        else:
            cuts, statistics = encoder.thresholds, self.between(encoder.thresholds)
        ends = np.concatenate([self.edges[:1] - 1e-6, cuts, self.edges[-1:] + 1e-6])
        pmf = encoder.probabilities((ends[1:] + ends[:-1])[:, None] / 2)
        return [pmf, *statistics]

    def score_bins(self, pmf: Floats) -> tuple[float, float]:
        """The loss and the leakage of an encoder with this pmf [bin, symbol]."""
        return self._score(pmf, self.loss.bins, self.leak.bins, self.mass)

    def _score(
        self, pmf: Floats, losses: Floats, leaks: Floats, mass: Floats
    ) -> tuple[float, float]:
        leak = self.leak.value(pmf.T @ leaks).sum()
        if isinstance(self.leak, Entropy):
            leak += mass @ (pmf * np.log2(np.maximum(pmf, TINY))).sum(axis=1)
        loss = float(self.loss.value(pmf.T @ losses).sum())
        return loss, float(leak) if leak > ROUNDING else 0.0

    def slopes(self, pmf: Floats) -> tuple[Floats, Floats]:
        """The derivatives of loss and leak by each bin's probabilities, for a unit of its mass."""
        loss, leak = (
            (each.slope(pmf.T @ each.bins) @ each.bins.T / np.maximum(self.mass, TINY)).T
            for each in (self.loss, self.leak)
        )
        if isinstance(self.leak, Entropy):
            leak += np.log2(np.maximum(pmf, TINY))
        return loss, leak

    def reordered(self, order: Ints) -> Self:
        """The same problem with its bins in another order."""
        loss, leak = (replace(each, bins=each.bins[order]) for each in (self.loss, self.leak))
        return replace(self, mass=self.mass[order], loss=loss, leak=leak, smooth=False)
