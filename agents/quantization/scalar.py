"""The best scalar encoder within a budget, of the kinds that the user allows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
from scipy.optimize import brentq

from agents.arrays import Floats, Ints
from agents.quantization import intervals
from agents.quantization import joint as laws
from agents.quantization.criteria import TINY, Entropy, Information, Scalar, ScalarProblem
from agents.quantization.encoders import Dither, Intervals, RandomTable, softmax

Kind = Literal["deterministic", "dither", "softmax"]
KINDS: tuple[Kind, ...] = ("deterministic", "dither", "softmax")
Design = TypeVar("Design")
Judge = Callable[[Design], tuple[float, float]]
"""A design's loss and leak: exact for a model, and on rows kept aside for data."""

_ATTEMPTS = 12


def calibrated(
    solve: Callable[[float], Design],
    judge: Judge[Design],
    budget: float,
    within: float = 0.004,
    beat: float = np.inf,
) -> list[Design]:
    """The best design that the judge passes, if any, as its aim is moved towards the budget.

    A design leaks less on the rows that shaped it than on others, so its aim cannot be trusted.
    The search ends `within` a share of the budget, or once its loss cannot `beat` a rival's.
    """
    aim, safe, leaky, passed = budget, 0.0, np.inf, []
    for attempt in range(_ATTEMPTS):
        found = solve(aim)
        loss, leak = judge(found)
        if leak <= budget:
            passed.append((loss, attempt, found))
        safe, leaky = (aim, leaky) if leak <= budget else (safe, aim)
        slack = within * 2 ** max(attempt - 1, 0)
        if (1 - slack) * budget <= leak <= budget or (loss >= beat and leak >= 0.95 * budget):
            break
        ratio = (1 - within / 2) * budget / max(leak, 1e-12)
        bracketed = safe > 0 and leaky < np.inf
        aim *= float(np.clip(ratio ** (1 if bracketed else max(attempt, 1)), 0.1, 3))
        if not safe < aim < leaky:
            aim = float(np.sqrt(safe * leaky))
    return [min(passed)[2]] if passed else []


def dither(problem: ScalarProblem, plain: Intervals, budget: float) -> Dither:
    """`plain` with just enough noise, its thresholds spread as the noise spreads the readings."""
    mean = problem.mass @ problem.centres
    deviation = np.sqrt(problem.mass @ (problem.centres - mean) ** 2)

    def noisy(log_ratio: float) -> Dither:
        ratio = np.exp(log_ratio)
        spread = mean + (plain.thresholds - mean) * np.hypot(1, ratio)
        return Dither(spread, plain.symbols, float(ratio * deviation), plain.levels)

    return noisy(_least(lambda at: problem.score(noisy(at))[1] - budget, -9, 16))


def table(problem: ScalarProblem, start: Floats, budget: float, steps: int) -> RandomTable:
    """Improve the probabilities `start` by mirror descent along the budget.

    Each step takes the multiplier that, to first order, lands on the budget. With a step of one
    over that multiplier this is the Blahut-Arimoto iteration; longer steps and momentum are kept
    for as long as they pay.
    """
    scores = np.log(np.maximum(start, 1e-12), order="F")  # Short rows sum quicker this way.
    pmf = softmax(scores)
    loss, leak = problem.score_bins(pmf)
    velocity, step, reach = np.zeros_like(scores), 1.0, 1.0
    for _ in range(steps):
        weights = problem.mass[:, None] * pmf
        losing, leaking = (
            slope - (pmf * slope).sum(axis=1, keepdims=True) for slope in problem.slopes(pmf)
        )
        free = 0.9 * velocity - step * losing
        excess = reach * (leak - budget) + (weights * leaking * free).sum()
        push = max(excess / max((weights * leaking**2).sum(), TINY), 0)
        move = np.clip(free - push * leaking, -3, 3)
        trial = softmax(scores + move)
        new_loss, new_leak = problem.score_bins(trial)
        if step * (new_loss - loss) + push * (new_leak - leak) <= 0:
            scores += move
            scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -25)
            pmf, loss, leak, velocity = trial, new_loss, new_leak, move
            step, reach = min(step * 1.1, 1e6), min(2 * reach, 1)
        else:
            velocity, step, reach = np.zeros_like(scores), max(step / 2, 1e-6), reach / 2
    return RandomTable(problem.edges[1:-1], np.ascontiguousarray(_diluted(problem, pmf, budget)))


def _diluted(problem: ScalarProblem, pmf: Floats, budget: float) -> Floats:
    """Mixed with as little of a blind encoder as meets the budget; leakage is convex in that."""
    blind = problem.mass @ pmf / problem.mass.sum()

    def mixed(share: float) -> Floats:
        return np.asarray((1 - share) * pmf + share * blind)

    return mixed(_least(lambda share: problem.score_bins(mixed(share))[1] - budget, 0, 1))


def _least(excess: Callable[[float], float], low: float, high: float) -> float:
    """Where a falling function is first safely below zero."""
    if excess(low) <= -1e-10:
        return low
    if excess(high) > -1e-10:
        return high
    return float(brentq(lambda at: excess(at) + 1e-10, low, high, xtol=1e-11))


_WORTH_RANDOMNESS = 1e-6


def design(
    problem: ScalarProblem, levels: int, budget: float, kinds: Sequence[Kind], judge: Judge[Scalar]
) -> Scalar:
    """The encoder of least loss within the budget, among these kinds."""
    orders = [None, *([] if (order := intervals.telling_order(problem)) is None else [order])]
    plains = [_plain(problem, levels, order) for order in orders]
    plain = plains[0] if len(plains) == 1 else min(plains, key=lambda one: judge(one)[0])
    if budget == np.inf or judge(plain)[1] <= budget:
        return plain
    found: list[Scalar] = [Intervals(np.empty(0), np.zeros(1, np.int64), levels)]
    if budget <= 0:
        return found[0]
    if "deterministic" in kinds:
        for order in orders:
            found += _deterministic(problem, levels, budget, order, judge)
    if "dither" in kinds:
        found += calibrated(lambda aim: dither(problem, plain, aim), judge, budget)
    if "softmax" in kinds:
        for solve in _tables(problem, plain, budget):
            found += calibrated(solve, judge, budget)
    return min(found, key=lambda one: judge(one)[0] + _WORTH_RANDOMNESS * one.random)


def _plain(problem: ScalarProblem, levels: int, order: Ints | None) -> Intervals:
    if order is None:
        return intervals.unconstrained(problem, levels)
    found = intervals.unconstrained(problem.reordered(order), levels)
    return intervals.restored(found, problem, order)


def _deterministic(
    problem: ScalarProblem, levels: int, budget: float, order: Ints | None, judge: Judge[Scalar]
) -> list[Scalar]:
    if order is None and problem.smooth:
        return [intervals.Budgeted(problem, levels, budget).exactly(budget)]
    ordered = problem if order is None else problem.reordered(order)
    ladder = [
        one if order is None else intervals.restored(one, problem, order)
        for one in intervals.Budgeted(ordered, levels, budget).candidates()
    ]
    # Bisection asks the judge little, which is quick, and cannot pick a design for its luck.
    low, high = -1, len(ladder)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if judge(ladder[middle])[1] <= budget else (middle, high)
    return list(ladder[high : high + 1])


def _tables(
    problem: ScalarProblem, plain: Intervals, budget: float
) -> Iterator[Callable[[float], Scalar]]:
    """Solvers from different starts. Each goes on from its last answer."""
    at = problem.centres[:, None]
    starts = [dither(problem, plain, budget).probabilities(at)]
    if not isinstance(problem.leak, Entropy) or len(plain.thresholds) >= plain.levels:
        starts.append(0.9 * plain.probabilities(at) + 0.1 / plain.levels)
    for start in starts:
        answers = [RandomTable(problem.edges[1:-1], start)]

        def solve(aim: float, answers: list[RandomTable] = answers) -> Scalar:
            steps = 300 if len(answers) == 1 else 30
            answers.append(table(problem, answers[-1].chances, aim, steps))
            return answers[-1]

        yield solve


_TABLE_BINS, _PLAIN_BINS = 96, 576
_STEPS = 300


@dataclass(frozen=True, eq=False)
class _InformationByPeriod(Information):
    """I(J; state | period). Statistics: the joint distribution with (period, state)."""

    periods: int

    def slope(self, cells: Floats) -> Floats:
        joint = np.maximum(cells, TINY).reshape(*cells.shape[:-1], self.periods, -1)
        prior = np.maximum(self.total, TINY).reshape(self.periods, -1)
        given, usual = (each / each.sum(axis=-1, keepdims=True) for each in (joint, prior))
        return np.asarray(np.log2(given / usual).reshape(cells.shape))


def lloyd_max(x: Floats, levels: int) -> Intervals:
    """The intervals of least squared error."""
    problem = laws.from_sample(x, x, None, _PLAIN_BINS, None).problem("recover-x")
    return intervals.unconstrained(problem, levels)


def hiding_table(
    x: Floats, states: Ints, periods: int, plain: Intervals, share: float
) -> RandomTable:
    """A randomised encoder that tells `share` of what `plain` does of each row's state.

    Leakage is counted within each of `periods` equal runs of rows, so an encoder that hides the
    state only on average over the seasons gains nothing.
    """
    problem = laws.from_sample(x, x, None, _TABLE_BINS, None).problem("recover-x")
    bins = np.searchsorted(problem.edges[1:-1], x, side="right")
    period, count = np.arange(len(x)) * periods // len(x), int(states.max()) + 1
    joint = laws.counted(bins, count * period + states, (len(problem.mass), count * periods))
    problem = replace(problem, leak=_InformationByPeriod(joint, periods))
    budget = share * problem.score(plain)[1]
    start = dither(problem, plain, budget).probabilities(problem.centres[:, None])
    return table(problem, start, budget, _STEPS)
