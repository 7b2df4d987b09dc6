"""The fault detector of Mhanna's thesis (section 3.6), as a baseline.

A home's reading X and the neighbourhood's mean Y are taken to be jointly log-normal, and
independent from slot to slot. The meter sends whether X is above its fitted median. The centre,
which knows Y exactly, tests that bit's dependence on Y against independence.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from agents._jit import compiled
from agents.arrays import Floats, Ints
from agents.sequential import UNDECIDED, UNIT, fixed_threshold, verdict, wald_thresholds


def neighbourhood_mean(readings: Floats) -> Floats:
    """The logarithm of the mean reading in each slot, or NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.nansum(readings, axis=0) / np.isfinite(readings).sum(axis=0)
        return np.asarray(np.log(np.where(mean > 0, mean, np.nan)))


@dataclass(frozen=True)
class Baseline:
    """Each home's threshold, and how its bit depends on the neighbourhood."""

    medians: Floats
    slopes: Floats
    """The chance of a 1 is Phi(slope * (log Y - centre))."""
    centres: Floats

    @classmethod
    def fit(cls, readings: Floats) -> Self:
        """Fit it to readings [home, slot]."""
        mean, homes = neighbourhood_mean(readings), []
        for home in readings:
            used = (home > 0) & np.isfinite(mean)
            x, y = np.log(home[used]), mean[used]
            if len(x) < 2 or not np.ptp(x) or not np.ptp(y):
                homes.append((0.0, 0.0, 0.0))
                continue
            rho = np.clip(np.corrcoef(x, y)[0, 1], -0.999, 0.999)
            homes.append((np.exp(x.mean()), rho / np.sqrt(1 - rho**2) / y.std(), y.mean()))
        return cls(*np.array(homes).T)

    def llrs(self, readings: Floats, log_mean: Floats) -> Floats:
        """[home, slot]: each bit's log-likelihood ratio for a fault."""
        llrs = np.zeros(readings.shape)
        for n, home in enumerate(readings):
            lean = (
                self.slopes[n]
                * (log_mean - self.centres[n])
                * np.where(home > self.medians[n], 1, -1)
            )
            llrs[n] = np.where(np.isnan(home + log_mean), 0, np.log(0.5) - log_ndtr(lean))
        return llrs


def decisions(llrs: Floats, alpha: float) -> Ints:
    """Wald's test with both bounds at alpha, begun afresh after each decision: [home, slot]."""
    lower, upper = map(fixed_threshold, wald_thresholds(alpha, alpha))
    return _decide(np.rint(np.minimum(llrs, 1e3) * UNIT).astype(np.int64), lower, upper)


@compiled
def _decide(llrs: Ints, lower: int, upper: int) -> Ints:
    for home in llrs:
        statistic = 0
        for slot in range(len(home)):
            statistic += home[slot]
            home[slot] = verdict(statistic, lower, upper)
            statistic *= home[slot] == UNDECIDED
    return llrs
