"""Which probabilities a sensor can put on the wire, and the threshold and flips that do it.

Flips move a threshold's (q, p) towards (0, 0) or (1, 1). So a threshold and two flips reach only
a region of the plane, and a search for all three has two dimensions.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agents.arrays import Floats
from agents.distributions import Distribution
from agents.encryption.problem import flipped

DECIMALS = 6

_QUANTILES, _BETWEEN_QUANTILES = 128, 16
_NEGLIGIBLE_SHARE = 0.01


class Setting(NamedTuple):
    """A design. `threshold` indexes those of a `AchievableRegion`."""

    threshold: int
    flip: Floats


@dataclass(frozen=True)
class AchievableRegion:
    """The pmfs that some threshold and flips can put on the wire."""

    raw: Floats
    """The pmfs [threshold, hypothesis, symbol] before any flip. The public ones come first."""

    def wire(self, setting: Setting) -> Floats:
        """The pmf on the wire under a threshold and flips."""
        return flipped(self.raw[setting.threshold], setting.flip)

    def least_q(self, p: Floats) -> Floats:
        """The lowest chance of a 1 under H0 that goes with each chance under H1."""
        sorted_p, towards_zero, towards_one = self._slopes
        place = np.searchsorted(sorted_p, p)
        return np.minimum(p * towards_zero[place], 1 - (1 - p) * towards_one[place])

    def setting(self, q: float, p: float) -> Setting:
        """The least flips that give these probabilities, rounded as a person would write them."""
        zero_q, zero_p, one_q, one_p = self._per_difference
        psi0, psi1 = q * one_p - p * one_q, (1 - p) * zero_q - (1 - q) * zero_p
        out_of_reach = np.maximum(-np.minimum(psi0, psi1), 0)
        index = int(np.argmin(psi0 + psi1 + 1e6 * out_of_reach))
        flip, (raw_q, raw_p) = np.array([psi0[index], psi1[index]]), self.raw[index, :, 1]
        # Thresholds come from a grid, and what lies between them is not worth a second flip.
        if flip[0] < _NEGLIGIBLE_SHARE * flip[1] and len(self.raw) > 1:
            flip[:] = 0, 1 - p / raw_p
        elif flip[1] < _NEGLIGIBLE_SHARE * flip[0] and len(self.raw) > 1:
            flip[:] = (q - raw_q) / (1 - raw_q), 0
        return Setting(index, np.where(flip > 0, flip, 0).round(DECIMALS))

    @cached_property
    def _per_difference(self) -> Floats:
        q, p = self.raw[:, :, 1].T
        return np.array([1 - q, 1 - p, q, p] / (p - q))

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats, Floats]:
        """The best ray to (0, 0) from each p up, and to (1, 1) from below each p."""
        (not_q, not_p), (q, p) = self.raw[np.argsort(self.raw[:, 1, 1])].T
        towards_zero = np.minimum.accumulate((q / p)[::-1])[::-1]
        towards_one = np.maximum.accumulate(not_q / np.maximum(not_p, 1e-300))
        return p, np.append(towards_zero, 1), np.append(1, towards_one)


def pmf_at(distributions: tuple[Distribution, Distribution], thresholds: Floats) -> Floats:
    """[threshold, hypothesis, symbol]"""
    return np.stack(
        [
            np.stack([distribution.below(thresholds), distribution.at_least(thresholds)], 1)
            for distribution in distributions
        ],
        1,
    )


def distinct_thresholds(distributions: tuple[Distribution, Distribution]) -> Floats:
    """A fine grid over both distributions, with only the middle one of any that cut them alike."""
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    coarse = np.unique([distribution.reading(shares) for distribution in distributions])
    fine = np.linspace(coarse[:-1], coarse[1:], _BETWEEN_QUANTILES + 1).ravel()
    if not len(fine):
        return fine
    decimals = 3 - math.floor(math.log10(np.quantile(np.diff(coarse), 0.1)))
    fine = np.unique([round(threshold, decimals) for threshold in fine.tolist()])
    rates = pmf_at(distributions, fine)[:, :, 1]
    _, first, count = np.unique(rates, axis=0, return_index=True, return_counts=True)
    return np.sort(fine[first + count // 2])
