"""Thresholds that meet both error bounds with the fewest samples."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from agents.arrays import Floats, Ints
from agents.calibration.exponents import error_exponent, rough_samples
from agents.calibration.lattice import Walk, passage, ruin_probability
from agents.sequential import CERTAIN, MAX_THRESHOLD, UNIT, fixed_threshold, wald_thresholds

_MOST_PROBES = 200
_LEAST_HEIGHT = 1e-8


class Side(NamedTuple):
    """One error to bound, seen so that it is made at the upper threshold."""

    error: Callable[[float, float], tuple[float, float, float]]
    """From (height, depth) to the error, and the statistic's levels on either side of height."""
    bound: float
    exponent: float
    """The error falls about as exp(-exponent * height); 0 if that is not known."""
    ceiling: float
    resolution: float = 1e-6


class OutOfReach(Exception):
    """No threshold below the ceiling meets the bound, or the error cannot be computed."""


def least_pair(false_alarm: Side, miss: Side) -> tuple[float, float]:
    """The least (lower, upper) that meet both bounds, each midway between its neighbouring values.

    Raising one threshold lowers its own error and raises the other one. So raising each in turn
    just as far as its bound demands, starting from zero, ends at the least pair that meets both,
    and that pair stops no later than any other on every path.
    """
    height = depth = 0.0
    while True:
        before = height, depth
        height = least_height(false_alarm, height, depth)
        depth = least_height(miss, depth, height)
        if (height, depth) == before:
            height = _midway(false_alarm, height, depth)
            return -_midway(miss, depth, height), height


def _midway(side: Side, height: float, depth: float) -> float:
    return sum(side.error(height, depth)[1:]) / 2


def least_height(side: Side, previous: float, depth: float) -> float:
    """The least upper threshold, from `previous` up, that meets the bound over `-depth`."""
    too_low, enough, best = 0.0, math.inf, math.inf
    probe, nudge = previous, side.resolution
    for _ in range(_MOST_PROBES):
        error, inside, outside = side.error(probe, depth)
        if error > side.bound * (1 + 1e-12):
            too_low = max(outside, probe)
        elif probe == previous > 0:
            return previous
        else:
            # Not yet midway: a deeper lower threshold may put new levels within reach.
            enough, best = inside, min(inside * (1 + 1e-8) + 1e-9, (inside + outside) / 2)
            if error > side.bound * math.exp(-2 * side.resolution * side.exponent * probe):
                return best
        if enough <= too_low * (1 + side.resolution) + _LEAST_HEIGHT:
            return best
        if too_low >= side.ceiling:
            raise OutOfReach
        # Aim a growing nudge past the guess, so that the answer is soon bracketed; then bisect.
        if side.exponent and error:
            guess = probe + math.log(error / side.bound) / side.exponent
            guess = max(guess, too_low) * (1 + nudge) if error > side.bound else guess / (1 + nudge)
        else:
            guess = 2 * too_low
        probe = min(guess if too_low < guess < enough else (too_low + enough) / 2, side.ceiling)
        nudge = min(4 * nudge, 1)
    raise OutOfReach


Method = Literal[
    "wald",
    "explicit",
    "exact",
    "simulated",
    "replayed",
    "cautious",
    "borrowed",
    "safe",
    "unproven",
    "unattainable",
]

_MAX_LATTICE_CELLS = 2e9
_MAX_STEPS_AGAINST_DRIFT = 1000


class Support(NamedTuple):
    """What a finite sample of one hypothesis can show."""

    shown: float
    """The upper end of the error's interval, over all tests on readings that were not learnt."""
    held_out_tests: float
    """How many independent tests the part that `run` plays is worth."""
    drift_error: float
    """The relative standard error of that part's mean step."""


@dataclass(frozen=True)
class Calibration:
    """Thresholds in natural-log units, how they were found, and what a reader must know."""

    lower: float
    upper: float
    method: Method
    note: str = ""
    supports: tuple[Support, ...] = ()
    """For each bounded error, where the thresholds rest on a finite sample."""
    spread: float = 1.0
    """How much further a sensor's statistic strays than an exact model's would."""


def alike(llrs: Ints, truth: Floats) -> bool:
    """Whether all groups look the same to a centre, so that its steps are i.i.d."""
    return bool((llrs == llrs[0]).all() and np.allclose(truth, truth[0], rtol=1e-12, atol=0))


def calibrate(
    llrs: Ints, truth: Floats, alpha: float, beta: float, *, only_safe: bool = False
) -> Calibration:
    """Thresholds for steps [group, symbol] and symbols with chances [group, hypothesis, symbol].

    >>> from agents.sequential import llr_table
    >>> truth = np.array([[[0.7, 0.3], [0.3, 0.7]]])
    >>> found = calibrate(llr_table(truth), truth, 1e-3, 1e-3)
    >>> found.method, round(found.upper / math.log(0.7 / 0.3), 6)
    ('exact', 8.5)
    """
    pairs = list(zip(llrs, truth, strict=True))
    exponents = np.array([[error_exponent(s, t[0]), error_exponent(-s, t[1])] for s, t in pairs])
    if not llrs.any():
        return unmet("unattainable", "it believes that no symbol tells anything", alpha, beta)
    if only_safe:
        obstacle = "safe thresholds were asked for"
    elif not alike(llrs, truth):
        obstacle = "the sensors are unlike"
    elif llrs.shape[1] != 2:
        obstacle = "it sees more than one bit in a report"
    elif exact := _exact(llrs[0], truth[0], (alpha, beta), exponents[0]):
        return exact
    else:
        obstacle = "the signal is too weak for the lattice sum"
    return _safe(exponents, obstacle, alpha, beta)


def _safe(exponents: Floats, obstacle: str, alpha: float, beta: float) -> Calibration:
    """Thresholds from the least exponent of any group, which hold in any order of arrival."""
    for hypothesis, way in enumerate(("downward", "upward")):
        drifting = exponents[:, hypothesis] > -math.log((alpha, beta)[hypothesis]) / MAX_THRESHOLD
        reason = f"under H{hypothesis} its statistic does not drift {way}"
        if not drifting.any():
            return unmet("unattainable", reason, alpha, beta)
        if not drifting.all():
            return unmet("unproven", f"{reason} on some sensors' reports", alpha, beta)
    under_h0, under_h1 = exponents.min(axis=0).tolist()
    note = (
        f"has no exact calibration, because {obstacle}. Its thresholds are provably safe in any "
        "order of arrival, but cautious, so its sample counts show no gap between the centres."
    )
    return Calibration(math.log(beta) / under_h1, -math.log(alpha) / under_h0, "safe", note)


def unmet(method: Method, reason: str, alpha: float, beta: float) -> Calibration:
    """Wald's thresholds, with the reason why no better ones were found."""
    claim = "cannot meet" if method == "unattainable" else "cannot be proved to meet"
    note = f"{claim} the error bounds: {reason}. It runs with Wald's thresholds."
    return Calibration(*wald_thresholds(alpha, beta), method, note)


def _exact(
    llrs: Ints, truth: Floats, bounds: tuple[float, float], exponents: Floats
) -> Calibration | None:
    if not llrs.min() < 0 < llrs.max():
        return None
    walks = _walk(llrs, truth[0]), _walk(llrs, truth[1]).mirrored()
    # Against the drift an error has a floor, so only loose bounds and near thresholds can work.
    near = min(_MAX_STEPS_AGAINST_DRIFT * float(abs(llrs).min()) / UNIT, MAX_THRESHOLD)
    sides = [
        Side(partial(_error, walk, bound), bound, exponent, MAX_THRESHOLD if exponent else near)
        for walk, bound, exponent in zip(walks, bounds, exponents.tolist(), strict=True)
    ]
    enough = [-math.log(s.bound) / s.exponent if s.exponent else near for s in sides]
    cells = max(_lattice_cells(walks[0], *enough), _lattice_cells(walks[1], *enough[::-1]))
    if llrs.sum() and cells > _MAX_LATTICE_CELLS:
        return None
    try:
        return Calibration(*least_pair(*sides), "exact")
    except OutOfReach:
        return None


def calibrate_cusum(
    llrs: Ints, truth: Floats, alpha: float, *, only_safe: bool = False
) -> Calibration:
    """The least threshold that gives a mean of 1/alpha samples or more between false alarms."""
    exponent = min(error_exponent(s, t[0]) for s, t in zip(llrs, truth, strict=True))
    if exponent <= -math.log(alpha) / MAX_THRESHOLD:
        note = "cannot be proved to keep its false-alarm rate: under H0 its statistic may drift up."
        return Calibration(0, -math.log(alpha), "unproven", note)
    safe = -math.log(alpha) / exponent
    one_walk = alike(llrs, truth) and llrs.shape[1] == 2
    if not only_safe and one_walk and llrs.min() < 0 < llrs.max() < CERTAIN:
        walk = _walk(llrs[0], truth[0, 0])
        if _lattice_cells(walk, safe, safe) < _MAX_LATTICE_CELLS:
            side = Side(partial(_alarm_rate, walk, alpha), alpha, exponent, MAX_THRESHOLD)
            return Calibration(0, _midway(side, least_height(side, 0, 0), 0), "exact")
    return Calibration(0, safe, "safe", "has a threshold that is provably safe, but cautious.")


def _walk(llrs: Ints, pmf: Floats) -> Walk:
    down, up = np.argsort(llrs).tolist()
    return Walk(int(llrs[up]), int(llrs[down]), pmf[up], pmf[down])


def _lattice_cells(walk: Walk, height: float, depth: float) -> float:
    """Roughly how many cells one lattice sum visits."""
    samples, _ = rough_samples(np.array(walk[:2]), np.array(walk[2:]), -depth, height)
    return 12 * samples * _row_cost(walk, (height + depth) * UNIT)


def _row_cost(walk: Walk, band: float) -> float:
    return band / (walk.up - walk.down) + 50  # a row's bookkeeping costs as much as 50 cells


def _error(walk: Walk, bound: float, height: float, depth: float) -> tuple[float, float, float]:
    """An upper bound on the error, tight to 1e-8, and the levels on either side of `height`."""
    upper, lower = abs(fixed_threshold(height)), -abs(fixed_threshold(depth))
    if walk.up == -walk.down != CERTAIN:
        steps_up, steps_down = -(-upper // walk.up), -(lower // walk.up)
        step = walk.up / UNIT
        return ruin_probability(walk, steps_down, steps_up), (steps_up - 1) * step, steps_up * step
    tolerance = bound * 1e-8
    max_samples = int(4 * _MAX_LATTICE_CELLS / _row_cost(walk, upper - lower))
    found = passage(walk, lower, upper, tolerance, max_samples)
    error = found.upper_chance + found.unresolved
    if found.unresolved > tolerance or (walk.up == CERTAIN and error > bound):
        raise OutOfReach
    # With a certain symbol, any upper threshold gives the same test: report a familiar one.
    outside = -2 * math.log(bound) if walk.up == CERTAIN else found.outside / UNIT
    return error, found.inside / UNIT, outside


def _alarm_rate(walk: Walk, bound: float, height: float, _: float) -> tuple[float, float, float]:
    """CUSUM is an SPRT with a lower threshold of zero, begun again until it ends above."""
    found = passage(walk, -1, abs(fixed_threshold(height)), bound * 1e-8, 10**9)
    rate = (found.upper_chance + found.unresolved) / found.mean_samples
    return rate, found.inside / UNIT, found.outside / UNIT
