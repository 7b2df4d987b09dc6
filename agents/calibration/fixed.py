"""Neyman and Pearson's threshold for the test of a fixed number of samples.

A symbol that the centre believes one hypothesis rules out ends the test at once, whatever the
threshold. The false alarms that such symbols raise are paid for first, and the threshold spends
the rest of alpha on the tests that meet none.
"""

import math
from bisect import bisect_left

import numpy as np

from agents.arrays import Floats, Ints
from agents.calibration.exponents import log_moments
from agents.calibration.thresholds import Calibration, Method, alike
from agents.sequential import CERTAIN, MAX_THRESHOLD, UNIT

_MOST_OUTCOMES = 500_000
_GRID = 1 << 19
_FFT_NOISE = 1e-15
_FOR_ROUNDING = 1e-3
"""The share of alpha that allows for a sum's rounding to the grid."""
_TIE = 1e-12
"""An error that passes alpha by less than this share of it equals it."""


def calibrate_fixed(llrs: Ints, truth: Floats, samples: int, alpha: float) -> Calibration:
    """The least threshold that keeps false alarms within alpha, or else a safe one.

    LLRs are [group, symbol], and the true pmfs [group, hypothesis, symbol].

    >>> from agents.sequential import llr_table
    >>> truth = np.array([[[0.7, 0.3], [0.3, 0.7]]])
    >>> found = calibrate_fixed(llr_table(truth), truth, 10, 0.05)  # six ones or more
    >>> found.method, round(found.upper / math.log(0.7 / 0.3), 6)
    ('exact', 1.0)
    """
    like, finite = alike(llrs, truth), abs(llrs) < CERTAIN
    steps, pmf = np.where(finite, llrs, 0) / UNIT, np.where(finite, truth[:, 0], 0)
    forced = _forced_alarms(llrs, truth[:, 0], samples, like)
    log_budget = math.log(alpha - forced if forced < alpha else alpha)
    lowest = samples * float(steps.min()) - 1
    method: Method = "safe"
    if not pmf.any() or samples * math.log(min(pmf.sum(axis=1).max(), 1)) <= log_budget:
        threshold, method, note = max(lowest, -MAX_THRESHOLD), "exact", ""
    elif not like:
        threshold = _clear_of(_chernoff(steps, pmf, samples, log_budget)[0], samples)
        note = "has Chernoff's threshold, which is safe for unlike sensors, but cautious."
    else:
        threshold, exact = _quantile(steps[0], pmf[0], samples, log_budget)
        method = "exact" if exact else "safe"
        note = "" if exact else "has too many outcomes to count, so its threshold is rounded up."
    if forced >= alpha:
        method, claim = ("unattainable", "cannot") if like else ("unproven", "cannot be proved to")
        note = (
            f"{claim} meet the bound on false alarms: it takes some symbols for proof of H1, and "
            f"under H0 they end {'' if like else 'up to '}{forced:.3g} of its tests."
        )
    elif threshold > MAX_THRESHOLD:
        method = "unattainable"
        note = "cannot meet the bound on false alarms: under H0 its statistic rises out of range."
    elif threshold < -MAX_THRESHOLD:
        method, note = "safe", "has the lowest threshold in range; fewer samples would do."
    elif threshold > samples * steps.max() and llrs.max() < CERTAIN:
        note = "never decides for H1: with these samples, any alarm would be false too often."
    threshold = min(max(threshold, -MAX_THRESHOLD), MAX_THRESHOLD)
    return Calibration(threshold, threshold, method, note)


def _forced_alarms(llrs: Ints, pmf: Floats, samples: int, like: bool) -> float:
    """The probability that a test ends on a symbol that it takes for proof of H1.

    For unlike sensors it is an upper bound, in any order of arrival.
    """
    alarm = float((pmf * (llrs == CERTAIN)).sum(axis=1).max())
    if not alarm:
        return 0.0
    ending = alarm + like * float(pmf[0] @ (llrs[0] == -CERTAIN))
    return alarm / ending * (-math.expm1(samples * math.log1p(-ending)) if ending < 1 else 1)


def _clear_of(level: float, samples: int) -> float:
    """A threshold that this sum does not reach, though steps are rounded and thresholds lowered."""
    return level + 2e-9 * abs(level) + (samples + 2) / UNIT


def _quantile(steps: Floats, pmf: Floats, samples: int, log_budget: float) -> tuple[float, bool]:
    """A threshold that i.i.d. steps reach within the budget, and whether it is the least."""
    steps, merged = np.unique(steps[pmf > 0], return_inverse=True)
    pmf = np.asarray(np.bincount(merged, pmf[pmf > 0]), float)
    if len(steps) == 2:
        below, above = _binomial_levels(steps, pmf, samples, log_budget)
    elif math.comb(samples + len(steps) - 1, min(samples, len(steps) - 1)) <= _MOST_OUTCOMES:
        below, above = _multinomial_levels(steps, pmf, samples, log_budget)
    else:
        return _clear_of(_convolved(steps, pmf, samples, log_budget), samples), False
    return max((below + above) / 2, _clear_of(below, samples)), True


def _binomial_levels(
    steps: Floats, pmf: Floats, samples: int, log_budget: float
) -> tuple[float, float]:
    """The highest sum that must not raise an alarm, and the next."""
    from scipy.special import betainc  # noqa: PLC0415

    allowed = math.exp(log_budget - samples * math.log(pmf.sum()) + _TIE)

    def rare(ups: int) -> bool:
        return ups > 0 and betainc(ups, samples - ups + 1, pmf[1] / pmf.sum()) <= allowed

    ups = bisect_left(range(samples + 1), True, key=rare)
    above = float(ups * steps[1] + (samples - ups) * steps[0])
    return above - float(steps[1] - steps[0]), above


def _multinomial_levels(
    steps: Floats, pmf: Floats, samples: int, log_budget: float
) -> tuple[float, float]:
    """The same for any number of steps, from every way to share the samples among them."""
    from scipy.special import gammaln  # noqa: PLC0415

    left, sums, logs = np.array([samples]), np.zeros(1), np.array([math.lgamma(samples + 1)])
    finished = []
    for index, (step, chance) in enumerate(zip(steps, pmf, strict=True)):
        if index < len(steps) - 1:
            parent = np.repeat(np.arange(len(left)), left + 1)
            counts = np.arange(len(parent)) - np.searchsorted(parent, parent)
        else:
            parent, counts = np.arange(len(left)), left
        left, sums = left[parent] - counts, sums[parent] + counts * step
        logs = logs[parent] + counts * math.log(chance) - gammaln(counts + 1)
        finished.append((sums[left == 0], logs[left == 0]))
        left, sums, logs = left[left > 0], sums[left > 0], logs[left > 0]
    sums, logs = map(np.concatenate, zip(*finished, strict=True))
    falling = np.argsort(-sums)
    tail = np.logaddexp.accumulate(logs[falling])
    first = min(int(np.searchsorted(tail, log_budget + _TIE, side="right")), len(tail) - 1)
    below = float(sums[falling[first]])
    return below, float(sums[falling[first - 1]]) if first else below + 1


def _chernoff(steps: Floats, pmf: Floats, samples: int, log_budget: float) -> tuple[float, float]:
    """A level that the sum passes within the budget, whichever group sends, and its tilt."""

    def level(tilt: float) -> float:
        return (samples * float(log_moments(steps, pmf, tilt).max()) - log_budget) / tilt

    low, high = -25.0, 25.0
    for _ in range(30):  # it has one minimum, so thirds close in on it
        near, far = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (low, far) if level(math.exp(near)) <= level(math.exp(far)) else (near, high)
    return level(math.exp(low)), math.exp(low)


def _convolved(steps: Floats, pmf: Floats, samples: int, log_budget: float) -> float:
    """A level that the sum passes within the budget, from steps that are rounded to a grid.

    A tilt centres the far tail, which the FFT's noise would otherwise hide. The roundings mostly
    cancel, so their sum has a bound of its own: rounding each step up would cost far more.
    """
    safe, tilt = _chernoff(steps, pmf, samples, log_budget)
    tilted = np.exp(np.log(pmf) + tilt * steps - log_moments(steps, pmf, tilt))
    spread = math.sqrt(samples * float(tilted @ (steps - tilted @ steps) ** 2))
    spacing = (32 * spread + 8 * float(np.ptp(steps))) / _GRID
    cells = np.rint(steps / spacing).astype(np.int64)
    rounded = np.asarray(cells * spacing, float)
    log_moment = float(log_moments(rounded, pmf, tilt))
    tilted = np.exp(np.log(pmf) + tilt * rounded - log_moment)
    tilted /= tilted.sum()
    wrapped = np.fft.irfft(np.fft.rfft(np.bincount(cells % _GRID, tilted, _GRID)) ** samples, _GRID)
    falling = round(samples * float(tilted @ cells)) + _GRID // 2 - np.arange(_GRID)
    mass = np.maximum(wrapped[falling % _GRID], 0) + _FFT_NOISE
    mass[0] = 1  # for all that lies above the grid
    log_weights = samples * log_moment - tilt * falling * spacing - log_budget
    tail = np.cumsum(mass * np.exp(np.minimum(log_weights, 600)))
    if tail[0] > 1 - _FOR_ROUNDING:
        return safe
    first = min(int(np.searchsorted(tail, 1 - _FOR_ROUNDING, side="right")), _GRID - 1)
    rounding, _ = _chernoff(steps - rounded, pmf, samples, log_budget + math.log(_FOR_ROUNDING))
    return min(safe, float(falling[first] * spacing) + rounding)
