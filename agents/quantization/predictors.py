"""The symbol's pmf given a side variable, learnt from rows.

It is both an eavesdropper's best guess, which measures leakage, and the likelihood ratio of a
test against independence.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import ndtri

from agents._jit import kernel
from agents.arrays import Floats, Ints, unsigned
from agents.quantization import joint as laws
from agents.quantization.encoders import softmax
from agents.quantization.rows import some_of

Belief = Callable[[Floats], Floats]
"""From rows of the side variable to the symbol's pmf."""

_MOST_PATTERNS = 256
_ROWS_A_CLASS, _ROWS_A_PARAMETER = 2, 60
_MOST_PRODUCTS, _MOST_BUMPS, _MOST_BUMPED = 80, 24, 4
_QUANTILES, _PLACES = 200, 256
_ROWS_IN_CACHE = 4096
_STRIDE, _RIDGE = 7, 0.02
"""Curvature only steers the search, so a share of the rows will do, kept clear of zero."""


class HistogramPredictor:
    """For a side variable that is scalar, or takes few values."""

    def __init__(self, side: Floats, count: int) -> None:
        self._side, self._count = side, count
        self._cuts = [laws.cuts(column, count) for column in side.T]
        self._shape = [len(each) + 1 for each in self._cuts]
        self._labels = self._label(side)
        entries = (np.ones(len(side)), (self._labels, np.arange(len(side))))
        self._members = csr_array(entries, shape=(int(np.prod(self._shape)), len(side)))

    def _label(self, side: Floats) -> Ints:
        pairs = zip(self._cuts, side.T, strict=True)
        digits = [np.searchsorted(cuts, values, side="right") for cuts, values in pairs]
        return np.asarray(np.ravel_multi_index(digits, self._shape))

    @cached_property
    def _finer(self) -> "HistogramPredictor | None":
        room = self._side.shape[1] == 1 and 2 * self._count * _ROWS_A_CLASS <= len(self._side)
        return HistogramPredictor(self._side, 2 * self._count) if room else None

    def _error(self, pmf: Floats, squares: Floats) -> float:
        """The squared error in guessing each row's pmf from the other rows of its class."""
        counts, sums = np.diff(self._members.indptr), self._members @ pmf
        within = self._members @ squares - (sums**2).sum(axis=1) / np.maximum(counts, 1)
        blind = squares.mean() - ((sums.sum(axis=0) / len(pmf)) ** 2).sum()
        return float(
            within @ (counts / np.maximum(counts - 1, 1)) ** 2 + blind * (counts == 1).sum()
        )

    def _table(self, pmf: Floats, doubt: float) -> Floats:
        sums = self._members @ pmf + doubt * (pmf.mean(axis=0) + 1e-12)
        return np.asarray(sums / sums.sum(axis=1, keepdims=True))

    def fitted(self, pmf: Floats) -> Floats:
        """The belief at the rows that it was fitted to.

        Classes are halved for as long as that guesses better. Where the side variable all but
        settles the symbol, wide ones would hide part of the leakage.
        """
        squares = np.einsum("ij,ij->i", pmf, pmf)
        best, least = self, self._error(pmf, squares)
        while (finer := best._finer) and (error := finer._error(pmf, squares)) < least:
            best, least = finer, error
        return best._table(pmf, 1e-9)[best._labels]

    def fit(self, pmf: Floats) -> Belief:
        """A belief for new rows, which rules no symbol out."""
        table = self._table(pmf, 0.5)
        return lambda side: table[self._label(side)]


@kernel
def _interpolate(side: Floats, curves: Floats, out: Floats) -> None:
    """`np.interp` of each column, into a row. Its search has no branch to guess wrongly."""
    for column in range(len(curves)):
        for row in range(len(side)):
            value, place, stride = max(side[row, column], curves[column, 0, 0]), 0, _PLACES // 2
            for _ in range(8):
                place += stride * (curves[column, 0, unsigned(place + stride)] <= value)
                stride >>= 1
            at = unsigned(place)
            rise = curves[column, 2, at] * (value - curves[column, 0, at])
            out[column, row] = curves[column, 1, at] + rise


class Logistic:
    """For vectors: a softmax of the values, normal scores, their products and bumps.

    Features are [feature, row], so that sums over the few features or symbols run along rows.
    """

    def __init__(self, side: Floats, levels: int) -> None:
        shares, some = (np.arange(_QUANTILES) + 0.5) / _QUANTILES, some_of(side, 20_000)
        self._curves = np.zeros((side.shape[1], 3, _PLACES))
        """Each column's knots, their normal scores, and the slopes after them."""
        for curve, column in zip(self._curves, np.quantile(some, shares, axis=0).T, strict=True):
            knots, inverse, repeats = np.unique(column, return_inverse=True, return_counts=True)
            scores, curve[0] = ndtri(np.bincount(inverse, shares) / repeats), np.inf
            curve[:2, : len(knots)] = knots, scores
            curve[2, : len(knots) - 1] = np.diff(scores) / np.diff(knots)
        spare = len(side) // (_ROWS_A_PARAMETER * levels) - side.shape[1]
        pairs = np.array(np.triu_indices(side.shape[1]))
        if pairs.shape[1] > min(spare, _MOST_PRODUCTS):
            pairs = pairs[:, (pairs[0] == pairs[1]) & (side.shape[1] <= spare)]
        self._pairs = pairs
        bumps = min(spare - pairs.shape[1], _MOST_BUMPS) * (side.shape[1] <= _MOST_BUMPED)
        self._bumps = _scattered(self._normal(some_of(side, 2000)).T, bumps)
        raw = self._raw(some)
        self._centre, deviation = raw.mean(axis=1, keepdims=True), raw.std(axis=1, keepdims=True)
        deviation[deviation == 0] = np.inf
        raw = (raw - self._centre) / deviation
        strengths, axes = np.linalg.eigh(raw @ raw.T / len(some))
        kept = strengths > 0.01
        self._whiten = (axes[:, kept] / np.sqrt(strengths[kept]) / deviation).T
        self._blocks = [
            np.vstack([block, np.ones(block.shape[1])], dtype=np.float32)
            for block in self._projected(side, self._whiten)
        ]
        self._weights: Floats | None = None

    def _normal(self, side: Floats) -> Floats:
        normal = np.empty(side.shape[::-1])
        _interpolate(np.require(side, float, ["C", "W"]), self._curves, normal)
        return normal

    def _raw(self, side: Floats) -> Floats:
        normal = self._normal(side)
        parts = [side.T, normal, normal[self._pairs[0]] * normal[self._pairs[1]]]
        if len(self._bumps) >= 2:
            sharpness = len(self._bumps) ** (2 / side.shape[1]) / 16 + 0.5
            nearness = sharpness * self._bumps @ normal
            nearness -= sharpness * (self._bumps**2).sum(axis=1, keepdims=True) / 2
            parts.append(softmax(nearness.T).T)
        return np.concatenate(parts, out=np.empty((sum(map(len, parts)), len(side))))

    def _projected(self, side: Floats, matrix: Floats) -> Iterator[Floats]:
        """A matrix times the centred features, a block of rows at a time."""
        for rows in _in_blocks(side):
            raw = self._raw(rows)
            raw -= self._centre
            yield matrix @ raw

    def _train(self, pmf: Floats) -> Floats:
        """Maximum likelihood, with each symbol's weights transformed to even out the curvature."""
        count, shares = len(pmf), np.maximum(pmf.mean(axis=0), 1e-9)
        moments = np.sum(list(map(np.matmul, self._blocks, _in_blocks(pmf))), axis=0).T / count
        roots = np.asarray(np.linalg.cholesky(self._curvatures(pmf, shares)), float)
        inverses = np.linalg.inv(roots)
        start = moments / shares[:, None] * (shares[:, None] > 1e-4)
        start[:, -1] = np.log(shares) - (start[:, :-1] ** 2).sum(axis=1) / 2

        def surprise(flat: Floats) -> tuple[float, Floats]:
            weights = _times(flat, inverses)
            total, expected, single = 0.0, np.zeros_like(weights), weights.astype(np.float32)
            for block in self._blocks:
                scores = single @ block
                scores -= (top := scores.max(axis=0))
                sums = np.exp(np.maximum(scores, -40, out=scores), out=scores).sum(axis=0)
                total += float((np.log(sums) + top).sum(dtype=float))
                scores *= 1 / sums
                expected += scores @ block.T
            slope = _times(expected / count - moments, inverses.swapaxes(1, 2))
            return total / count - float((weights * moments).sum()), slope.ravel()

        flat = _times(start, roots).ravel()
        if self._weights is not None:
            flat = min(flat, _times(self._weights, roots).ravel(), key=lambda one: surprise(one)[0])
        options = {"maxiter": 80, "ftol": 2e-6, "gtol": 1e-5}
        found = minimize(surprise, flat, jac=True, method="L-BFGS-B", options=options)
        self._weights = _times(found.x, inverses)
        return self._weights

    def _curvatures(self, pmf: Floats, shares: Floats) -> Floats:
        """Roughly each symbol's block of the Hessian: the features' moments where it occurs."""
        features = np.hstack([block[:, ::_STRIDE] for block in self._blocks])
        features.clip(-10, 10, out=features)  # An outlier's rounding error would swamp the ridge.
        weights = np.vstack([part[::_STRIDE] for part in _in_blocks(pmf)], dtype=np.float32).T
        moments = np.array([(features * each) @ features.T for each in weights]) / weights.shape[1]
        ridge = _RIDGE * np.maximum(shares, 1e-4)[:, None, None] * np.eye(len(features))
        return np.asarray(moments + ridge)

    def fitted(self, pmf: Floats) -> Floats:
        """The prediction for each training row, from their pmfs."""
        weights = self._train(pmf)
        return softmax(np.hstack([weights @ block for block in self._blocks]).T)

    def fit(self, pmf: Floats) -> Belief:
        """A function from new side values to the symbol's pmf."""
        weights = self._train(pmf)
        matrix = weights[:, :-1] @ self._whiten

        def belief(side: Floats) -> Floats:
            scores = np.hstack(list(self._projected(side, matrix)))
            return softmax((scores + weights[:, -1:]).T)

        return belief


Predictor = HistogramPredictor | Logistic


def predictor(side: Floats, levels: int) -> Predictor:
    """A histogram if the side variable has few patterns, and otherwise a logistic model."""
    if side.shape[1] == 1:
        return HistogramPredictor(side, int(np.clip(np.sqrt(len(side)) / 2.5, 4, 128)))
    for rows in (side[:1000], side):
        if np.prod([float(len(np.unique(column))) for column in rows.T]) > _MOST_PATTERNS:
            return Logistic(side, levels)
    return HistogramPredictor(side, _MOST_PATTERNS)


def _times(rows: Floats, matrices: Floats) -> Floats:
    """Each row times its own matrix."""
    return np.asarray(rows.reshape(len(matrices), 1, -1) @ matrices)[:, 0]


def _in_blocks(rows: Floats) -> list[Floats]:
    return np.split(rows, range(_ROWS_IN_CACHE, len(rows), _ROWS_IN_CACHE))


def _scattered(points: Floats, count: int) -> Floats:
    """Points far from one another: each is the farthest from those before it."""
    chosen, distances = [], np.full(len(points), np.inf)
    for _ in range(count):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
    return 0.8 * points[chosen]
