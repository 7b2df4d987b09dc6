"""Deterministic scalar design: the thesis's Algorithm 1 without its local optima.

Loss and leak are both sums over intervals, so the best partition on a grid is a shortest path under
a budget, which a dynamic programme finds globally. A sweep of a Lagrange multiplier would skip
whole ranges of leakage. Where the distribution is smooth, the thresholds are then freed from the
grid.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve_banded
from scipy.optimize import minimize

from agents.arrays import Floats, Ints
from agents.quantization.criteria import Criterion, ScalarProblem, SquaredError
from agents.quantization.encoders import Intervals, from_labels

_STEPS = 160
"""The budget is counted in this many steps."""
_HEADROOM = 1.25
_PLACES = 100
_WORTH_A_CELL = 1e-7
_MOST_POLISHED = 32
_POWERS, _FACTORS = np.array([[[3.0, 2, 1, 0], [2, 1, 0, 0]], [[1, 1, 1, 1], [3, 2, 1, 0]]])


def unconstrained(problem: ScalarProblem, levels: int) -> Intervals:
    """The intervals of least loss."""
    cheap = isinstance(problem.loss, SquaredError)
    places = _places(problem, 8 * levels + 1024 if cheap and not problem.smooth else 4 * levels)
    costs = _costs(problem.loss, places)
    best, parents = costs[0], []
    for _ in range(levels - 1):
        options = best[:, None] + costs
        parents.append(options.argmin(axis=0))
        best = options.min(axis=0)
    path = [len(places) - 1]
    for parent in reversed(parents):
        path.append(parent[path[-1]])
    cuts = _inner(places[path], problem)
    if problem.smooth and len(cuts):
        cuts = _lloyd_max(problem, cuts) if cheap else _polish(problem, cuts, None)
    return _intervals(cuts, levels)


class Budgeted:
    """The intervals of least loss for every leak up to somewhat over `budget`."""

    def __init__(self, problem: ScalarProblem, levels: int, budget: float) -> None:
        self._problem, self._levels = problem, levels
        self._places = _places(problem, 2 * levels)
        self._step = _HEADROOM * budget / _STEPS
        self._costs = _costs(problem.loss, self._places)
        leaks = _costs(problem.leak, self._places) / self._step
        self._leaks = np.rint(np.clip(leaks, 0, _STEPS + 1)).astype(np.int64)

    @cached_property
    def _least(self) -> list[Floats]:
        """For each number of cells, the least loss by [where they end, steps of leak allowed]."""
        count = len(self._places)
        tables = [np.full((count, _STEPS + 1), np.inf)]
        tables[0][0] = 0
        for _ in range(self._levels):
            padded = np.hstack([np.full_like(tables[-1], np.inf), tables[-1]])
            shifted = sliding_window_view(padded, _STEPS + 1, axis=1)[:, ::-1]
            table = tables[-1].copy()
            for start in range(count):
                options = shifted[start, self._leaks[start, start:]]
                options += self._costs[start, start:, None]
                np.minimum(table[start:], options, out=table[start:])
            tables.append(table)
        return tables

    def _cuts(self, cells: int, steps: int) -> Floats:
        path = [len(self._places) - 1]
        for table in reversed(self._least[:cells]):
            left = steps - self._leaks[:, path[-1]]
            losses = table[np.arange(len(left)), np.maximum(left, 0)] + self._costs[:, path[-1]]
            path.append(int(np.where(left >= 0, losses, np.inf).argmin()))
            steps = left[path[-1]]
        return _inner(self._places[path], self._problem)

    def candidates(self) -> Iterator[Intervals]:
        """One design for each step of leak, the leakiest first."""
        seen = set()
        for steps in range(_STEPS, -1, -1):
            cuts = self._cuts(self._levels, steps)
            if (key := cuts.tobytes()) not in seen:
                seen.add(key)
                yield _intervals(cuts, self._levels)

    def exactly(self, budget: float) -> Intervals:
        """The best design for a smooth problem; of equals, the one with the fewest cells."""
        problem, steps = self._problem, round(budget / self._step)
        counts = sorted({*range(2, min(self._levels, 4) + 1), self._levels})
        offsets = (-8, -3, 0, 4, 16) if self._levels <= 8 else (-2, 0)
        starts = {tuple(self._cuts(cells, steps + more)) for cells in counts for more in offsets}
        found = [next(one for one in self.candidates() if problem.score(one)[1] <= budget)]
        found += [
            _intervals(_polish(problem, np.array(start), budget), self._levels)
            for start in sorted(starts)
            if 0 < len(start) < _MOST_POLISHED
        ]
        return min(
            (one for one in found if problem.score(one)[1] <= budget),
            key=lambda one: problem.score(one)[0] + _WORTH_A_CELL * len(one.thresholds),
        )


def telling_order(problem: ScalarProblem) -> Ints | None:
    """The bins in order of what they say of Y, where that is far from their own order.

    Intervals in that order may join distant readings, as x and -x if Y depends on |x| alone.
    """
    bins, mass = problem.loss.bins, np.maximum(problem.mass, 1e-12)
    if isinstance(problem.loss, SquaredError):
        says = bins[:, 1] / mass
    else:
        first, second = np.split(bins, 2, axis=1)
        spread = np.sqrt(np.maximum((first + second).sum(axis=0), 1e-12))
        contrast = (first - second) / spread / np.sqrt(mass)[:, None]
        says = np.linalg.svd(contrast, full_matrices=False)[0][:, 0] / np.sqrt(mass)
    order = np.argsort(says, kind="stable")
    ranks = np.empty(len(order))
    ranks[order] = mass[order].cumsum() - mass[order] / 2
    both = np.stack([ranks, mass.cumsum() - mass / 2]) - 0.5
    moments = (both * mass) @ both.T
    return None if moments[0, 1] ** 2 >= 0.9 * moments[0, 0] * moments[1, 1] else order


def restored(found: Intervals, problem: ScalarProblem, order: Ints) -> Intervals:
    """A design for `problem.reordered(order)`, as intervals of the reading itself."""
    labels = np.empty(len(order), np.int64)
    labels[order] = found.choose(problem.centres[:, None])
    return from_labels(problem.edges[1:-1], labels, found.levels)


def _intervals(cuts: Floats, levels: int) -> Intervals:
    return Intervals(cuts, np.arange(len(cuts) + 1), levels)


def _inner(places: Ints, problem: ScalarProblem) -> Floats:
    return problem.edges[np.unique(places[(places > 0) & (places < len(problem.mass))])]


def _places(problem: ScalarProblem, wanted: int) -> Ints:
    """The edges at which a threshold is tried. Far tails, where nothing is gained, are left out."""
    count, below = len(problem.mass), problem.mass.cumsum()
    first, last = np.searchsorted(below, [1e-6, 1 - 1e-6])
    wanted = max(wanted, _PLACES if problem.smooth else 2 * _PLACES)
    inner = np.rint(np.linspace(first + 1, last, wanted + 1)).astype(np.int64)
    return np.unique(np.concatenate([[0], np.clip(inner, 0, count), [count]]))


def _costs(criterion: Criterion, places: Ints) -> Floats:
    """The term of the interval between each two places. An empty interval costs nothing."""
    below = criterion.cumulative[places]
    costs = np.full((len(places), len(places)), np.inf)
    for start in range(len(places)):
        costs[start, start:] = criterion.value(below[start:] - below[start])
    return costs


def _lloyd_max(problem: ScalarProblem, cuts: Floats) -> Floats:
    """Newton's method on the midpoint conditions, where Lloyd's own iteration would crawl."""

    def residual(cuts: Floats) -> Floats:
        cells, density = problem.between(cuts)[0], problem.splines[0](cuts, 1)
        means = cells[:, 1] / cells[:, 0]
        return np.asarray(density[:, 1] / density[:, 0] - (means[1:] + means[:-1]) / 2)

    def loss(cuts: Floats) -> float:
        return float(problem.loss.value(problem.between(cuts)[0]).sum())

    nudge, index = 1e-6 * np.ptp(problem.edges), np.arange(len(cuts))
    for _ in range(20):
        with np.errstate(all="ignore"):
            now = residual(cuts)
            # The Jacobian is tridiagonal, so every third threshold can be nudged at once.
            moved = [residual(cuts + nudge * (index % 3 == k)) - now for k in range(3)]
        rows = np.clip(index + np.array([[-1], [0], [1]]), 0, len(cuts) - 1)
        bands = np.array(moved)[index % 3, rows] / nudge
        if not np.isfinite(bands).all() or not bands[1].all():
            break
        step = solve_banded((1, 1), bands, now)
        trials = (np.sort(cuts - step / 2**k) for k in range(6))
        if (better := next((one for one in trials if loss(one) < loss(cuts)), None)) is None:
            break
        cuts = better
    return cuts


def _polish(problem: ScalarProblem, cuts: Floats, budget: float | None) -> Floats:
    """The nearest optimum off the grid, by sequential quadratic programming."""
    low, unit = problem.edges[0], np.ptp(problem.edges) / 12
    criteria = (problem.loss, problem.leak)
    gain = 1 / max(_gain(problem, cuts), 1e-9)

    def term(which: int, scaled: Floats) -> tuple[float, Floats]:
        return term_at(which, scaled.tobytes())

    @lru_cache(maxsize=2)  # The solver asks for a bound's value and its slopes separately.
    def term_at(which: int, point: bytes) -> tuple[float, Floats]:
        scaled = np.frombuffer(point)
        order, criterion = scaled.argsort(), criteria[which]
        below, density = _with_derivative(problem.splines[which], low + unit * scaled[order])
        cells = np.concatenate([below, criterion.cumulative[-1:]])
        cells[1:] -= below
        prices = criterion.slope(cells)
        slopes = np.vecdot(prices[:-1] - prices[1:], density)
        return float(criterion.value(cells).sum()), unit * slopes[order.argsort()]

    bounds = []
    if budget is not None:
        bounds.append(
            {
                "type": "ineq",
                "fun": lambda scaled: 1 - 1e-8 - term(1, scaled)[0] / budget,
                "jac": lambda scaled: -term(1, scaled)[1] / budget,
            }
        )
    found = minimize(
        lambda scaled: tuple(gain * part for part in term(0, scaled)),
        (cuts - low) / unit,
        jac=True,
        method="SLSQP",
        bounds=[(0, 12)] * len(cuts),
        constraints=bounds,
        options={"ftol": 1e-12, "maxiter": 60},
    )
    polished = np.unique(low + unit * found.x)
    return np.asarray(polished[problem.between(polished)[2][:-1] > 1e-9])


def _with_derivative(spline: Any, at: Floats) -> tuple[Floats, Floats]:
    """A cubic spline's values and slopes. For few points of many columns, scipy is far slower."""
    piece = spline.x[1:-1].searchsorted(at, side="right")
    powers = (at - spline.x[piece])[:, None, None] ** _POWERS * _FACTORS
    both = powers @ spline.c.take(piece, axis=1).swapaxes(0, 1)
    return both[:, 0], both[:, 1]


def _gain(problem: ScalarProblem, cuts: Floats) -> float:
    """How much less these thresholds lose than none."""
    loss = problem.loss
    return float(loss.value(loss.total) - loss.value(problem.between(cuts)[0]).sum())
