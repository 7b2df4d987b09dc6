"""What the distribution of one LLR says of a whole test: its exponent, length and rare errors."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from agents._jit import kernel
from agents.arrays import Floats, Ints
from agents.sequential import UNIT

_STEEPEST = 1e6
_INTERPRETED_CALLS, _INTERPRETED_SYMBOLS = 32, 8
"""A run finds a few roots, and need not wait for a compiler. A search finds thousands."""
_calls = itertools.count()


def error_exponent(llrs: Ints, pmf: Floats) -> float:
    """The positive root t of E[exp(t * LLR)] = 1, or 0 if the LLRs do not drift downward.

    exp(t * statistic) is then a supermartingale, so it ever reaches `upper` with a probability of
    at most exp(-t * upper). A matched test has t = 1. The root is rounded down, the safe way.
    """
    occurs = pmf > 0
    sizes, chances = llrs[occurs] / UNIT, pmf[occurs]
    few = next(_calls) < _INTERPRETED_CALLS and len(sizes) <= _INTERPRETED_SYMBOLS
    return float((_root.py_func if few else _root)(sizes, chances))  # type: ignore[attr-defined]


@kernel
def _root(llrs: Floats, pmf: Floats) -> float:
    drift, low, high = 0.0, 0.0, math.inf
    for index in range(len(llrs)):
        drift += llrs[index] * pmf[index]
        if llrs[index] > 0:
            high = min(high, -math.log(pmf[index]) / llrs[index])
    if high == math.inf:
        return _STEEPEST
    for _ in range(60 if drift < -1 / UNIT else 0):
        middle, excess = (low + high) / 2, 0.0
        for index in range(len(llrs)):
            excess += pmf[index] * math.expm1(middle * llrs[index])
        low, high = (low, middle) if excess > 0 else (middle, high)
    return low


def rough_samples(llrs: Ints, pmf: Floats, lower: float, upper: float) -> tuple[float, bool]:
    """About how many samples a test takes, erring high, and whether drift is what ends it.

    For sizing buffers and caps, never for reporting. Infinite if the statistic cannot move.
    """
    sizes = np.clip(llrs / UNIT, lower - upper, upper - lower).ravel()
    weights = pmf.ravel()
    drift, power = float(weights @ sizes), float(weights @ sizes**2)
    if power == 0:
        return math.inf, False
    overshoot = float(weights @ abs(sizes) ** 3) / power
    by_chance = (upper + overshoot) * (overshoot - lower) / power
    by_drift = ((upper if drift > 0 else -lower) + overshoot) / abs(drift) if drift else math.inf
    return min(by_chance, by_drift), by_drift < 20 * by_chance


def log_moments(sizes: Floats, pmf: Floats, tilt: float) -> Floats:
    """ln E[exp(tilt * LLR)] along the last axis."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.logaddexp.reduce(np.log(pmf) + tilt * sizes, axis=-1))


class Tilt(NamedTuple):
    """An exponentially tilted pmf, under which a rare error is the usual outcome."""

    pmf: Floats
    """What to sample from, [group, symbol]."""
    log_weights: Floats
    """ln(true chance / sampled chance)"""
    exponent: float


def tilt_upward(llrs: Ints, pmf: Floats, shares: Floats) -> Tilt:
    """Tilt pmfs [group, symbol] by exp(t * LLR), with t the root for the groups' mixture.

    Each centre and hypothesis has its own tilt, from that centre's own LLRs. The other hypothesis
    would serve only a matched centre: for a mismatched one it can be wrong by orders of magnitude.
    """
    exponent = error_exponent(llrs.ravel(), (pmf * shares[:, None]).ravel())
    sizes = llrs / UNIT
    if not (sizes[pmf > 0] > 0).any():
        exponent = 0  # the error cannot happen
    log_weights = log_moments(sizes, pmf, exponent)[:, None] - exponent * sizes
    log_weights = np.where(pmf > 0, np.clip(log_weights, -700, 700), 0)
    return Tilt(pmf * np.exp(-log_weights), log_weights, exponent)
