"""Vector design: Algorithms 2 to 5, as encoders that can meet a new reading.

The thesis moves training points between cells one at a time. Here every point moves at once, by a
rule that is linear in its features: its distance from a codeword, plus a multiple of what that
symbol would leak. The multiple is solved anew at each step so that the leak meets its aim, which
reaches the ranges of leakage that a sweep of the multiplier skips. The eavesdropper's belief is
taken as Gaussian while designing; the judge, which assumes no such thing, has the last word.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from agents.arrays import Floats
from agents.quantization import joint as laws
from agents.quantization.encoders import Features, Linear
from agents.quantization.estimates import normal_scores
from agents.quantization.joint import Goal
from agents.quantization.kmeans import (
    best_scores,
    cell_sums,
    gaussian_kmeans,
    kmeans,
    nearest_scores,
)
from agents.quantization.rows import Rows, some_of
from agents.quantization.scalar import Judge, Kind, calibrated


class Space:
    """Training rows as features, and the steps that improve scores on them. Leaks are in nats."""

    def __init__(self, inputs: Floats, to_target: Floats, side: Floats | None, goal: Goal) -> None:
        self._inputs, self._to_target, self.hides_side = inputs, to_target, goal == "recover-x"
        self._padded = _padded(inputs).astype(np.float32)
        side = np.empty((len(inputs), 0)) if side is None else _whitened(side)
        self._to_side = regression(inputs, side)
        self._columns = np.column_stack([self._padded @ to_target, side, np.ones(len(side))])
        self._width = to_target.shape[1]
        self._price = 1.0

    def _read(self, sums: Floats) -> tuple[Floats, Floats, Floats, float]:
        """From cells' sums: their shares, closeness scores, what the side says, and I(J;side)."""
        shares = np.maximum(sums[:, -1], 1e-9) / len(self._inputs)
        means = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-9)
        words, sides = means[:, : self._width], means[:, self._width :]
        within = np.eye(sides.shape[1]) * (1 + 1e-6) - (sides.T * shares) @ sides
        pull = np.linalg.solve(within, sides.T).T
        says = pull @ self._to_side.T
        says[:, -1] -= (pull * sides).sum(axis=1) / 2
        return shares, closest(words, self._to_target), says, -np.linalg.slogdet(within)[1] / 2

    def _hard(self, scores: Floats) -> tuple[Floats, Floats, float]:
        """Closeness scores, the scores that would save entropy, and the leak."""
        sums = cell_sums(self._columns, best_scores(self._inputs, scores), len(scores))[:, :-1]
        shares, closeness, says, known = self._read(sums)
        saving = np.zeros_like(says) if self.hides_side else says
        saving[:, -1] += np.log(shares)
        entropy = -float(shares @ np.log(shares))
        return closeness, saving, known if self.hides_side else entropy - known

    def hard_step(self, scores: Floats, aim: float) -> Floats:
        """One step of entropy-constrained quantization, at the price that meets the aim."""
        closeness, saving, leak = self._hard(scores)
        if leak > 1.05 * aim:
            return self.grown(scores, max(aim, 0.8 * leak))
        price = _crossing(lambda at: self._hard(closeness + at * saving)[2] - aim, self._price)
        if price is None:
            return self.grown(scores, aim)
        self._price = max(price, 1e-3)
        return closeness + price * saving

    def grown(self, scores: Floats, aim: float) -> Floats:
        """Grow the cell of the mean reading until the leak meets the aim, as at last it must."""
        lift = np.zeros_like(scores)
        lift[scores[:, -1].argmax(), -1] = 1
        return (
            scores + (_crossing(lambda at: self._hard(scores + at * lift)[2] - aim, 1) or 0) * lift
        )

    def centred(self, plain: Floats) -> Floats:
        """A start with one codeword on the mean, where a tight budget wants a large cell."""
        points = np.ascontiguousarray(self._columns[:, : self._width])
        words = kmeans(points, len(plain) - 1, np.random.default_rng(0))
        return closest(np.vstack([points.mean(axis=0), words]), self._to_target)

    def blinded(self, plain: Floats) -> Floats | None:
        """Cells that ignore the directions that tell of the side, if there are any others."""
        axes, strengths, _ = np.linalg.svd(self._to_side[:-1], full_matrices=False)
        told = axes[:, strengths > 0.3 * strengths.max()]
        to_rest = self._to_target.copy()
        covariance = self._inputs.T @ self._inputs / len(self._inputs)
        along = np.linalg.pinv(told.T @ covariance @ told) @ told.T @ covariance
        to_rest[:-1] -= told @ along @ to_rest[:-1]
        rest = self._padded @ to_rest
        if rest.var() < 0.05:
            return None
        return closest(kmeans(rest, len(plain), np.random.default_rng(0)), to_rest)

    def _soft(self, scores: Floats, evasive: bool) -> tuple[Floats, Floats, Floats, float, Floats]:
        """Closeness, the slopes of the cost paid and of the leak, the leak, and the pmf."""
        logs = scores.astype(np.float32) @ self._padded.T
        logs -= logs.max(axis=0)
        pmf = np.exp(np.maximum(logs, -40, out=logs))
        pmf /= (totals := pmf.sum(axis=0))
        sums = np.asarray(pmf @ self._columns.astype(np.float32), float)
        shares, closeness, says, known = self._read(sums)
        telling = scores.copy()
        telling[:, -1] -= np.log(shares)
        if self.hides_side:
            return closeness, says if evasive else telling, says, known, pmf
        doubt = (np.log(totals) - np.einsum("ji,ji->i", pmf, logs)).mean(dtype=float)
        leak = -shares @ np.log(shares) - doubt - known
        return closeness, telling - says, telling - says, leak, pmf

    def soft_step(self, scores: Floats, aim: float, evasive: bool = False) -> Floats:
        """A Blahut-Arimoto step, at the temperature that to first order meets the aim."""
        closeness, paid, leaking, leak, pmf = self._soft(scores, evasive)
        gaining, paying = self._covariances(pmf, leaking, closeness, paid)
        wanted = float(np.clip(aim - leak, -0.3 * leak, 0.5 * leak))
        price = max(wanted + paying, 0 if evasive else abs(paying) / 2) / max(abs(gaining), 1e-12)
        return scores - paid + price * closeness

    def evasive_step(self, scores: Floats, aim: float) -> Floats:
        """Algorithm 4's step: it pays only for what tells of the side, and keeps the rest sharp."""
        return self.soft_step(scores, aim, evasive=True)

    def _covariances(self, pmf: Floats, first: Floats, *others: Floats) -> list[float]:
        """Of scores under the encoder's pmf: how fast a step along one moves another's mean."""
        values = first.astype(np.float32) @ self._padded.T
        values -= np.einsum("ji,ji->i", pmf, values)
        values *= pmf
        moments = values @ self._padded / len(self._inputs)
        return [float((moments * other).sum()) for other in others]


def _crossing(excess: Callable[[float], float], guess: float) -> float | None:
    """About the least number at which a falling function is not above zero; None if it stays so."""
    low, high = 0.0, 1.1 * guess
    for _ in range(12):
        if excess(high) <= 0:
            break
        low, high = high, 2 * high
    else:
        return None
    if not low and excess(0.8 * high) > 0:
        low = 0.8 * high
    elif not low and excess(0) <= 0:
        return 0.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (low, middle) if excess(middle) <= 0 else (middle, high)
    return high


def _padded(inputs: Floats) -> Floats:
    return np.column_stack([inputs, np.ones(len(inputs))])


def closest(words: Floats, to_target: Floats) -> Floats:
    """Scores of the features whose best is the codeword nearest to the expected target."""
    nearest = nearest_scores(words)
    scores = nearest[:, :-1] @ to_target.T
    scores[:, -1] += nearest[:, -1]
    return np.asarray(scores)


def regression(inputs: Floats, outputs: Floats) -> Floats:
    """The matrix from padded features to the centred outputs."""
    design = _padded(inputs)
    moments = design.T @ (outputs - outputs.mean(axis=0))
    return np.asarray(np.linalg.pinv(design.T @ design, 1e-10, hermitian=True) @ moments)


def _whitened(side: Floats) -> Floats:
    """Through normal scores, which change no leakage and bring heavy tails nearer to Gaussian."""
    centred = np.column_stack([normal_scores(column) for column in side.T])
    centred -= centred.mean(axis=0)
    strengths, axes = np.linalg.eigh(centred.T @ centred / len(side))
    kept = strengths > 1e-9
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(strengths[kept])))


_KNOTS = 24

_Solver = Callable[[float], Floats]


def design(
    rows: Rows,
    goal: Goal,
    levels: int,
    budget: float,
    kinds: Sequence[Kind],
    judge: Judge[Linear],
    rng: np.random.Generator,
    ordered: bool,
) -> Linear:
    """`ordered` rows are data; others are a Gaussian model's, evenly spread in any run."""
    needs_y = goal != "recover-x" or budget < np.inf
    features = _features(rows.x, rows.y if needs_y and ordered else None)
    inputs = features(rows.x)
    if goal == "recover-x":
        points = np.ascontiguousarray(inputs[:, : rows.x.shape[1]])
        to_target = np.eye(inputs.shape[1] + 1, points.shape[1])
    else:
        to_target = regression(inputs, rows.target(goal))
        to_target /= (_padded(inputs) @ to_target).std() or 1
        points = _padded(inputs) @ to_target
    words = (kmeans if ordered else gaussian_kmeans)(points, levels, rng)
    plain = Linear(features, closest(words, to_target), False)
    if budget == np.inf or judge(plain)[1] <= budget:
        return plain
    silent = np.zeros_like(plain.scores)
    found = [replace(plain, scores=silent)]
    if budget <= 0:
        return found[0]
    some = rows.thinned(1 << 15 if levels <= 32 else 1 << 14, ordered)
    space = Space(features(some.x), to_target, some.y if goal == "recover-x" else some.z, goal)
    nats, latest = rows.x.shape[1] * np.log(2), plain

    def attempt(solve: _Solver, random: bool) -> bool:
        """Whether the solver met the budget, or else could not have won."""

        def encoder(aim: float) -> Linear:
            nonlocal latest
            latest = Linear(features, solve(aim * nats), random)
            return latest

        beat = min(judge(one)[0] for one in found)
        passed = calibrated(encoder, judge, budget, 0.01 if ordered else 0.001, beat)
        found.extend(passed)
        return bool(passed) or judge(latest)[0] >= beat

    for random, solve in _solvers(space, plain.scores, kinds):
        if not attempt(solve, random) and random:
            attempt(_cooling(latest.scores, budget * nats), random)
    return min(found, key=lambda one: judge(one)[0])


def _cooling(scores: Floats, budget: float) -> _Solver:
    """The last resort where the Gaussian belief misleads: flatten the scores, and so all leaks."""
    return lambda aim: scores * aim / budget


def _solvers(space: Space, plain: Floats, kinds: Sequence[Kind]) -> list[tuple[bool, _Solver]]:
    """Each solver goes on from its last answer, and aims at a leak in nats for a vector."""

    def continued(step: Callable[[Floats, float], Floats], start: Floats, steps: int) -> _Solver:
        answers = [start]

        def solve(aim: float) -> Floats:
            scores = answers[-1]
            for _ in range(steps if len(answers) == 1 else 4):
                scores = step(scores, aim)
            answers.append(scores)
            return scores

        return solve

    solvers = []
    if "softmax" in kinds:
        solvers.append((True, continued(space.soft_step, 4 * plain, 30)))
        if space.hides_side:
            solvers.append((True, continued(space.evasive_step, 4 * plain, 60)))
    if "deterministic" in kinds:
        for start in (plain, space.centred(plain)):
            solvers.append((False, continued(space.hard_step, start, 25)))
        if space.hides_side and (blind := space.blinded(plain)) is not None:
            solvers.append((False, continued(space.grown, blind, 1)))
    return solvers


def _features(x: Floats, y: Floats | None) -> Features:
    """The coordinates, on one scale; and E[y|x] of each, if that explains more of Y."""
    dim, some, none = x.shape[1], some_of(x, 20_000), np.empty((0, 0))
    centre = some.mean(axis=0)
    plain = Features(centre, np.full(dim, (some - centre).std() or 1.0), none, none)
    if y is None or len(x) < 40 * _KNOTS:
        return plain
    pairs = zip(x.T, np.broadcast_to(y, x.shape).T, strict=True)
    knots, heights = np.array([_curve(*pair) for pair in pairs]).transpose(1, 0, 2)
    bent = replace(plain, knots=knots, heights=heights).raw(x)[:, dim:]
    curved = Features(
        np.append(centre, bent.mean(axis=0)),
        np.append(plain.scale, np.where(bent.std(axis=0) > 0, bent.std(axis=0), 1)),
        knots,
        heights,
    )
    straight, with_curves = (
        (_padded(inputs) @ regression(inputs, y)).var() for inputs in (plain(x), curved(x))
    )
    by_chance = 3 * _KNOTS * dim / len(x) * y.var()
    return curved if with_curves > 1.01 * straight + by_chance else plain


def _curve(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A broken line through the means of bins, with exactly `_KNOTS` knots."""
    labels = laws.classes(x, _KNOTS)
    knots, heights = (np.bincount(labels, each) / np.bincount(labels) for each in (x, y))
    places = np.linspace(0, len(knots) - 1, _KNOTS)
    at = np.interp(places, np.arange(len(knots)), knots)
    return at, np.interp(at, knots, heights)
