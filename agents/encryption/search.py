"""The best design by exact scores: problem (72), with or without a secret threshold.

Calibrated thresholds move in whole steps, so the gap is a sawtooth and slopes say nothing. But
each design has a cheap bound that its gap cannot exceed. The search scatters points over all that
can be feasible and scores those whose bound beats the best so far; then it scatters ever closer
round the leaders. It uses no clock, so the same problem always gives the same design.

The largest gap is at the tip of a tooth, so a design is normally judged by its worst neighbour.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from agents.arrays import Floats
from agents.encryption.neighbourhood import Neighbourhood, spread
from agents.encryption.problem import Pair, Problem, Score, Verdicts, furthest, pmf
from agents.encryption.region import DECIMALS, AchievableRegion, Setting
from agents.encryption.scoring import mean_samples

MAX_CELLS = 3e8
"""Designs with a larger lattice take seconds each to score, and are passed over."""

_POINTS = 1 << 15
_COLUMNS = 1024
_BEYOND_EDGE = 0.08
_LEADERS, _NEIGHBOURS = 6, 24
_CELLS_TO_SPEND, _CELLS_OF_OVERHEAD = 3e8, 2e5
_FEWEST_SCORES = 40
_EFFORT_FOR_NEIGHBOURS, _GLANCE = 3, 16
_NEARLY = 0.02
"""A design this near the best may lead to a better one, so all its neighbours are scored."""
_ROUNDING = 2 * 10.0**-DECIMALS


class Found(NamedTuple):
    """The best setting, its gap, and whether every candidate could be scored."""

    setting: Setting
    gap: float
    complete: bool = True
    """False if some promising designs were too large to score."""


def scores_affordable(cells: float) -> int:
    """How many designs of this size to score."""
    return max(_FEWEST_SCORES, int(_CELLS_TO_SPEND / (cells + _CELLS_OF_OVERHEAD)))


class Search:
    """A point of the unit square stands for p, and for where q lies between its limits."""

    def __init__(
        self, problem: Problem, reach: AchievableRegion, around: Neighbourhood | None
    ) -> None:
        self._problem, self._reach, self._around = problem, reach, around
        self._allowed = problem.baseline * (1 + np.array(problem.budget))
        self._p, self._most_q = self._outline()
        self._points = _to_edges(spread(_POINTS, 2) * (1 + 2 * _BEYOND_EDGE) - _BEYOND_EDGE)
        self._wires, self._bounds = self._bounded(self._points)
        self._best = Found(Setting(0, np.zeros(2)), -np.inf)
        self._leaders: list[tuple[float, ...]] = []
        self._finalists: list[Found] = []
        self._seen: set[tuple[float, ...]] = set()
        self._spent, self._complete = 0.0, True

    @property
    def ceiling(self) -> float:
        """No design that the search would try has a larger gap."""
        return float(self._bounds.max())

    def run(self, starts: list[Setting], progress: Callable[[float], None]) -> Found:
        """The best design found, which is no worse than any feasible one of `starts`."""
        for setting in (self._best.setting, *starts):
            self._score(setting)
        self._try(self._points, self._wires, self._bounds, 0.5, progress)
        random = np.random.default_rng(0)
        for _ in range(scores_affordable(0) // 4):
            if self._spent >= 1 or not self._leaders:
                break
            leaders = np.array(sorted(self._leaders)[-_LEADERS:])[:, 1:]
            centres = leaders[random.integers(len(leaders), size=_NEIGHBOURS)]
            radii = 10 ** random.uniform(-4, -1, (_NEIGHBOURS, 1))
            points = _to_edges(centres + radii * random.normal(size=centres.shape))
            self._try(points, *self._bounded(points), 1, progress)
        best = self._vouched_for() if self._around else self._best
        return best._replace(complete=self._complete)

    def _try(
        self,
        points: Floats,
        wires: Floats,
        bounds: Floats,
        until: float,
        progress: Callable[[float], None],
    ) -> None:
        for index in np.flatnonzero(bounds > self._best.gap):
            if self._spent >= until:
                return
            if bounds[index] > self._best.gap:
                gap = self._score(self._reach.setting(*wires[index, :, 1]))
                if gap is not None:
                    self._leaders.append((gap, *points[index]))
                progress(min(self._spent, 1))

    def _score(self, setting: Setting) -> float | None:
        """The gap of a feasible design that is new, or the least at a glance round it."""
        problem, wire = self._problem, self._reach.wire(setting)
        key = (setting.threshold, *setting.flip)
        if key in self._seen or not problem.keeps_margin(wire):
            return None
        self._seen.add(key)
        (own,) = problem.tests(wire)
        if own.cells > MAX_CELLS:
            self._complete = False
            return None
        floor = self._best.gap - _NEARLY * abs(self._best.gap) if self._around else -np.inf
        gap = self._least_gap(setting, own, _GLANCE, floor)
        if gap > self._best.gap + 1e-9:
            self._best = Found(setting, gap)
        if gap == -np.inf:
            return None
        self._finalists.append(Found(setting, gap))
        return gap

    def _least_gap(self, setting: Setting, own: Pair, neighbours: float, floor: float) -> float:
        """Of a design and its neighbours; -inf once one is over the budget or under the floor."""
        problem, least, cells = self._problem, np.inf, own.cells
        cost = 1 / scores_affordable(cells) / (_EFFORT_FOR_NEIGHBOURS if self._around else 1)
        count, prior = int(min(neighbours, _thorough(cells))), problem.prior_h1
        others = self._around.wires(setting, count) if self._around else ()
        for tests in chain([own], _scorable(problem, others)):
            self._spent += cost
            h0, h1 = mean_samples(tests.legitimate)
            if h0 > self._allowed[0] or h1 > self._allowed[1]:
                return -np.inf
            other = mean_samples(tests.eavesdropper)
            least = min(least, (other[0] - h0) * (1 - prior) + (other[1] - h1) * prior)
            if not floor < least < np.inf:
                return -np.inf
        return least

    def _vouched_for(self) -> Found:
        """The best finalist after a thorough look round each, which can only lower its gap."""
        best = Found(Setting(0, np.zeros(2)), -np.inf)
        self._spent = 0
        for setting, hope, _ in sorted(self._finalists, key=lambda each: -each.gap):
            if hope <= best.gap or (self._spent >= 1 and best.gap > -np.inf):
                break
            (own,) = self._problem.tests(self._reach.wire(setting))
            if (gap := self._least_gap(setting, own, np.inf, best.gap)) > best.gap:
                best = Found(setting, gap)
        return best

    def _outline(self) -> tuple[Floats, Floats]:
        """Probabilities under H1 that may be feasible, and the highest chance under H0 for each."""
        highest_q, lowest_p = self._problem.limits
        public_p = self._problem.public[1, 1]
        ends = min(lowest_p + _ROUNDING, public_p), 1 - _ROUNDING

        def affordable(q: Floats) -> Verdicts:
            least = self._problem.least_legitimate(pmf(q, p))
            return np.asarray((least <= self._allowed).all(axis=-1) & (q <= highest_q - _ROUNDING))

        for _ in range(2):  # the second pass spends all its columns on what the first found
            p = np.union1d(np.linspace(*ends, _COLUMNS), [public_p])
            least_q = self._reach.least_q(p)
            open_columns = np.flatnonzero(affordable(least_q) | (p == public_p))
            ends = p[max(open_columns[0] - 1, 0)], p[min(open_columns[-1] + 1, len(p) - 1)]
        return p, furthest(affordable, least_q, p)

    def _bounded(self, points: Floats) -> tuple[Floats, Floats]:
        """Each point's probabilities on the wire, and the most that its gap can be."""
        p = self._p[0] + points[:, 0] * (self._p[-1] - self._p[0])
        least_q = self._reach.least_q(p)
        room = np.maximum(np.interp(p, self._p, self._most_q) - least_q, 0)
        wires = pmf(least_q + points[:, 1] * room, p)
        problem = self._problem
        hope = Score(problem.least_legitimate(wires), problem.most_eavesdropper(wires))
        possible = (hope.legitimate <= self._allowed).all(axis=-1) & problem.keeps_margin(wires)
        return wires, np.where(possible, np.nan_to_num(problem.gap(hope), nan=-np.inf), -np.inf)


def _to_edges(points: Floats) -> Floats:
    """The best designs tend to lie on an edge, so points beyond one are moved onto it."""
    return np.clip(points, 0, 1)


def best_design(
    problem: Problem,
    reach: AchievableRegion,
    around: Neighbourhood | None,
    start: Floats,
    progress: Callable[[float], None],
) -> Found:
    """No worse than the flips `start`, if they are feasible, or than flips alone can do.

    A design is judged by the worst of those `around` it or, with None, by itself alone.
    """
    starts = [Setting(0, start)]
    found = Search(problem, reach, around).run(starts, progress)
    if len(reach.raw) > 1:
        flips = Search(problem, AchievableRegion(reach.raw[:1]), around)
        if flips.ceiling > found.gap:
            return max(found, flips.run(starts, progress), key=lambda each: each.gap)
    return found


def sensitivity(problem: Problem, around: Neighbourhood, setting: Setting, wire: Floats) -> Score:
    """Scores of a setting, whose pmf is `wire`, and of the neighbours that vouch for it."""
    (own,) = problem.tests(wire)
    every = [own, *_scorable(problem, around.wires(setting, _thorough(own.cells)))]
    return Score(*(np.array(list(map(mean_samples, tests))) for tests in zip(*every, strict=True)))


def _thorough(cells: float) -> int:
    return scores_affordable(cells) // 3


def _scorable(problem: Problem, batches: Iterable[Floats]) -> Iterator[Pair]:
    """A neighbour with a far larger lattice has a far slower eavesdropper, so is not the worst."""
    every = chain.from_iterable(map(problem.tests, batches))
    return (tests for tests in every if tests.cells < 2 * MAX_CELLS)
