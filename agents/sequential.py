"""Sequential tests: the SPRT, matched or not, CUSUM, and the test of a fixed number of samples.

Invariants:
- A test sees codes, never the truth. The code of a report is ``group * levels + symbol``; where
  centres have side information, that times the number of its cells, plus its cell.
- Its statistic is a fixed-point integer, so sums are exact and the same on every machine.
- A running test is one array: the fields below, the LLR of each code, and whatever its mode
  keeps for each code. Copying the array copies the test.
- A test stops on reaching a threshold, equality included, and then starts afresh.
"""

import math

import numpy as np

from agents._jit import inner, kernel, rule
from agents.arrays import Floats, Ints, unsigned
from agents.centre import CentreSpec

UNIT = 1 << 40
"""One natural-log unit in fixed point."""

CERTAIN = 1 << 61
"""The LLR of a symbol that one hypothesis rules out. It passes any threshold."""

MAX_THRESHOLD = 1e6
UNDECIDED = -1

STATISTIC, SAMPLES, LOWER, UPPER, FINAL_STATISTIC, FINAL_SAMPLES = range(6)
"""Fields of a test. The FINAL ones hold the statistic and the samples of its latest decision."""

MODE, CODES, GROUPS, LAST_CODE, SAMPLE_LIMIT, LOG_WEIGHT, LLRS = range(6, 13)

SPRT, CUSUM, FIXED, WEIGHING, RETUNING, LEARNING = range(6)
"""Modes. The last three are SPRTs that sum importance weights, re-tune their own LLRs as the
learners in journals of 0.1.0 do, or are run by `agents.learning`."""

LADDER_ROOM = SAMPLE_LIMIT
"""What that field holds in a weighing test."""
HEIGHT, DEPTH, WEIGHT, POINT_FIELDS = range(4)
"""A ladder point: how far the statistic has gone that way, and the other way, and its LOG_WEIGHT.
Before the points come the same two so far, and in place of a weight the number of points."""

_COUNT_UNIT = 1 << 10
_PRIOR_SYMBOLS = 8


def llr_table(belief: Floats) -> Ints:
    """Each symbol's log-likelihood ratio in fixed point, from pmfs [..., hypothesis, symbol]."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.log(belief[..., 1, :]) - np.log(belief[..., 0, :])
    llrs = np.rint(np.nan_to_num(ratios * UNIT, posinf=CERTAIN, neginf=-CERTAIN)).astype(np.int64)
    # LLRs that are opposite but for rounding must cancel, or the walk would leave its lattice.
    opposite = abs(llrs[..., 0] + llrs[..., 1]) <= 1
    llrs[..., 0] = np.where(opposite, -llrs[..., 1], llrs[..., 0])
    return np.asarray(llrs)


def fixed_threshold(threshold: float) -> int:
    """A threshold in fixed point, a hair nearer zero so that a sum of rounded LLRs reaches it."""
    size = max(1, math.floor(abs(threshold) * (1 - 1e-9) * UNIT))
    return size if threshold > 0 else -size


def wald_thresholds(alpha: float, beta: float) -> tuple[float, float]:
    """Wald's (lower, upper), which ignore the overshoot.

    >>> [round(threshold, 4) for threshold in wald_thresholds(0.01, 0.1)]
    [-2.2925, 4.4998]
    """
    return math.log(beta / (1 - alpha)), math.log((1 - beta) / alpha)


def new_test(llrs: Ints, lower: float, upper: float, mode: int = SPRT) -> Ints:
    """A test that has seen nothing, from LLRs [group, symbol] and natural-log thresholds."""
    test = np.concatenate([np.zeros(LLRS, np.int64), llrs.ravel()])
    test[LOWER], test[UPPER] = fixed_threshold(lower), fixed_threshold(upper)
    test[MODE], test[CODES], test[GROUPS] = mode, llrs.size, len(llrs)
    return test


def _fixed_test(llrs: Ints, samples: int, threshold: float) -> Ints:
    """Decides for H1 if the statistic of this many samples reaches the threshold."""
    test = new_test(llrs, threshold, threshold, FIXED)
    test[UPPER], test[SAMPLE_LIMIT] = (
        math.floor((threshold - 1e-9 * abs(threshold)) * UNIT),
        samples,
    )
    return test


def new_weighing_test(
    llrs: Ints, lower: float, upper: float, log_weights: Floats, ladder: int = 0
) -> Ints:
    """An SPRT that also sums a log weight for each code that it uses, into LOG_WEIGHT.

    It ends with room for its first `abs(ladder)` ladder points: its statistic's new maxima or, if
    `ladder` is negative, its new minima. They tell what any nearer thresholds would have done.
    """
    weights = np.rint(log_weights.ravel() * UNIT).astype(np.int64)
    points = np.zeros(ladder_width(ladder), np.int64)
    test = np.concatenate([new_test(llrs, lower, upper, WEIGHING), weights, points])
    test[LADDER_ROOM] = ladder
    return test


def ladder_width(room: int) -> int:
    """How many numbers a ladder takes, with room for this many points."""
    return POINT_FIELDS * (1 + abs(room)) if room else 0


def _retuning_test(belief: Floats, lower: float, upper: float) -> Ints:
    """An SPRT that starts from pmfs [group, hypothesis, symbol], worth eight symbols each.

    At each decision it credits that test's symbols to one hypothesis, and takes its LLRs from all
    its counts so far. It keeps the present test's counts, H0's, H1's, and its first LLRs.
    """
    prior = np.rint((_PRIOR_SYMBOLS * belief + 0.01) * _COUNT_UNIT).astype(np.int64)
    counts = [np.zeros(prior[:, 0].size, np.int64), prior[:, 0].ravel(), prior[:, 1].ravel()]
    llrs = llr_table(belief)
    first_llrs = np.clip(llrs.ravel(), -10 * UNIT, 10 * UNIT)
    return np.concatenate([new_test(llrs, lower, upper, RETUNING), *counts, first_llrs])


def array_for(spec: CentreSpec) -> Ints:
    """The test that a centre's rule names, before it has seen anything."""
    if spec.samples:
        return _fixed_test(spec.llrs, spec.samples, spec.thresholds[1])
    if spec.retuning:
        return _retuning_test(spec.belief, *spec.thresholds)
    return new_test(spec.llrs, *spec.thresholds, CUSUM if spec.rule == "cusum" else SPRT)


@rule
def between(statistic: int, lower: int, upper: int) -> bool:
    """Whether lower < statistic < upper, so that the test goes on. It takes one comparison."""
    return unsigned(statistic) - unsigned(lower + 1) < unsigned(upper - lower - 1)


@rule
def verdict(statistic: int, lower: int, upper: int) -> int:
    """The hypothesis that a statistic at `statistic` decides for, or UNDECIDED."""
    return UNDECIDED if between(statistic, lower, upper) else int(statistic > 0)


@rule
def observe(test: Ints, code: int) -> int:
    """Take one report into a test, and return its verdict."""
    return advance(test, code, test[unsigned(LLRS + code)])


@rule
def observe_plain(test: Ints, code: int) -> int:
    """The same for a test that does not re-tune itself, which is quicker to compile."""
    return _add(test, code, test[unsigned(LLRS + code)])


@rule
def advance(test: Ints, code: int, step: int) -> int:
    """`observe`, with another step than the code's own LLR."""
    decision = _add(test, code, step)
    if decision != UNDECIDED and test[MODE] == RETUNING:
        _retune(test)
    return decision


@inner
def _add(test: Ints, code: int, step: int) -> int:
    statistic = test[STATISTIC] + step
    test[STATISTIC], test[LAST_CODE] = statistic, code
    test[SAMPLES] += 1
    if test[MODE] <= CUSUM and between(statistic, test[LOWER], test[UPPER]):
        return UNDECIDED
    return _conclude(test, code)


@kernel
def _conclude(test: Ints, code: int) -> int:
    statistic, mode, kept = test[STATISTIC], test[MODE], LLRS + test[CODES] + code
    decision = verdict(statistic, test[LOWER], test[UPPER])
    if mode == CUSUM and decision == 0:
        test[STATISTIC], decision = 0, UNDECIDED
    elif mode == FIXED:
        due = test[SAMPLES] == test[SAMPLE_LIMIT] or abs(statistic) > CERTAIN // 2
        decision = int(statistic >= test[UPPER]) if due else UNDECIDED
    elif mode == WEIGHING:
        test[LOG_WEIGHT] += test[kept]
        if test[LADDER_ROOM]:
            _climb(test)
    elif mode == RETUNING:
        test[kept] += _COUNT_UNIT
    if decision != UNDECIDED:
        test[FINAL_STATISTIC], test[FINAL_SAMPLES] = statistic, test[SAMPLES]
        test[STATISTIC] = test[SAMPLES] = 0
    return decision


@inner
def _climb(test: Ints) -> None:
    room, head = test[LADDER_ROOM], LLRS + 2 * test[CODES]
    height = test[STATISTIC] if room > 0 else -test[STATISTIC]
    depth = test[head + DEPTH] = max(test[head + DEPTH], -height)
    if height > test[head + HEIGHT]:
        count = test[head + WEIGHT] = test[head + WEIGHT] + 1
        test[head + HEIGHT], point = height, head + POINT_FIELDS * count
        if count <= abs(room):
            test[point + HEIGHT], test[point + DEPTH] = height, depth
            test[point + WEIGHT] = test[LOG_WEIGHT]


@kernel
def _retune(test: Ints) -> None:
    codes, width = test[CODES], test[CODES] // test[GROUPS]
    present, under_h0, under_h1 = LLRS + codes, LLRS + 2 * codes, LLRS + 3 * codes
    # Its first belief shares in the choice. Otherwise one early mistake can feed on itself.
    evidence = float(test[FINAL_STATISTIC])
    for code in range(codes):
        evidence += test[present + code] / _COUNT_UNIT * test[LLRS + 4 * codes + code]
    credited = under_h1 if evidence > 0 else under_h0
    for first in range(0, codes, width):
        total_h0 = total_h1 = 0
        for code in range(first, first + width):
            test[credited + code] += test[present + code]
            test[present + code] = 0
            total_h0, total_h1 = total_h0 + test[under_h0 + code], total_h1 + test[under_h1 + code]
        for code in range(first, first + width):
            ratio = (test[under_h1 + code] / total_h1) / (test[under_h0 + code] / total_h0)
            test[LLRS + code] = round(math.log(ratio) * UNIT)
