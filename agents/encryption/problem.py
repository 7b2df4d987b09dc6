"""The design problem (72) for one-bit sensors, and what a candidate design achieves in it.

Symbols are labelled so that a 1 speaks for H1: p > q. A design is judged only by the probabilities
[hypothesis, symbol] that it puts on the wire.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Floats, Ints
from agents.encryption import asymptotic
from agents.encryption.scoring import OneBitTest, cells, mean_samples
from agents.sequential import UNIT, llr_table

LEAST_DRIFT_MARGIN = 1e-3
"""As the eavesdropper's drift vanishes its samples grow without bound, so no design is best."""

Flip = tuple[float, float]
Verdicts = NDArray[np.bool_]


class Score(NamedTuple):
    """Mean samples under H0 and H1, for one design or along the last axis for many."""

    legitimate: Floats
    eavesdropper: Floats


class Pair(NamedTuple):
    """Both centres' tests under one design."""

    legitimate: OneBitTest
    eavesdropper: OneBitTest

    @property
    def cells(self) -> float:
        """About how many lattice cells one pass over both visits."""
        return cells(self.legitimate) + cells(self.eavesdropper)


@dataclass(frozen=True)
class Problem:
    """The design problem: the public pmf, both links, the error bounds and the budget."""

    public: Floats
    """The probabilities with no encryption."""
    belief: Ints
    """The eavesdropper's steps."""
    links: tuple[Floats, Floats]
    """The chance that symbol i arrives as j, at the legitimate centre and at the eavesdropper."""
    errors: asymptotic.Errors
    prior_h1: float
    budget: tuple[float, float]
    margin: float

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The highest chance of a 1 on the wire under H0, and the lowest under H1.

        The margin is kept from one half, and from the chance at which the eavesdropper's statistic
        has no drift, as far as the source itself keeps it. The two are the same if p + q = 1.
        """
        (q, p), (from_zero, from_one) = self.public[:, 1], self.links[1][:, 1]
        still = (self.belief[0] / (self.belief[0] - self.belief[1]) - from_zero) / (
            from_one - from_zero
        )
        room = max(self.margin, LEAST_DRIFT_MARGIN)
        highest = min(0.5 - self.margin, still - room)
        return max(highest, q), min(max(0.5 + self.margin, still + room), p)

    def keeps_margin(self, wire: Floats) -> Verdicts:
        """Whether the probability of a 1 stays far enough from one half under both hypotheses."""
        return np.asarray((wire[..., 0, 1] <= self.limits[0]) & (wire[..., 1, 1] >= self.limits[1]))

    def weighted(self, samples: Floats) -> Floats:
        """Samples under H0 and H1, averaged by the priors."""
        return np.asarray(samples @ np.array([1 - self.prior_h1, self.prior_h1]))

    def gap(self, score: Score) -> Floats:
        """The eavesdropper's mean samples less the legitimate centre's."""
        return self.weighted(score.eavesdropper - score.legitimate)

    def leading(self, wire: Floats) -> Score:
        """Equations 74 to 77."""
        return Score(
            asymptotic.matched_leading(wire @ self.links[0], self.errors),
            asymptotic.mismatched_leading(self.belief / UNIT, wire @ self.links[1], self.errors),
        )

    def leading_slowdown(self, wire: Floats) -> Floats:
        """Equation 80."""
        plain, encrypted = (asymptotic.divergences(w @ self.links[0]) for w in (self.public, wire))
        with np.errstate(divide="ignore", invalid="ignore"):
            return plain / encrypted - 1

    def least_legitimate(self, wire: Floats) -> Floats:
        """No test within the error bounds needs fewer samples than this."""
        return asymptotic.matched_dominant(wire @ self.links[0], self.errors)

    def most_eavesdropper(self, wire: Floats) -> Floats:
        """It needs no more samples than at safe thresholds, overshot by a whole step."""
        llrs, truth = self.belief / UNIT, wire @ self.links[1]
        reach = asymptotic.safe_thresholds(llrs, truth, self.errors) + abs(llrs)
        return reach / asymptotic.drifts(llrs, truth)

    def tests(self, wires: Floats) -> list[Pair]:
        """Both centres' tests of each design."""
        own, other = (wires.reshape(-1, 2, 2) @ link for link in self.links)
        parts = llr_table(own), own.reshape(-1, 4), other.reshape(-1, 4)
        (zero, one), errors = self.belief.tolist(), (float(self.errors[0]), float(self.errors[1]))
        return [
            Pair(OneBitTest(llrs, truth, errors), OneBitTest((zero, one), overheard, errors))
            for llrs, truth, overheard in zip(*(map(tuple, p.tolist()) for p in parts), strict=True)
        ]

    def score(self, wires: Floats) -> Score:
        """Both centres' exact mean samples, calibrated; infinite if one cannot be."""
        samples = np.array([list(map(mean_samples, tests)) for tests in self.tests(wires)])
        return Score(*(each.reshape(wires.shape[:-1]) for each in samples.swapaxes(0, 1)))

    @cached_property
    def baseline(self) -> Floats:
        """The legitimate centre's exact mean samples with no encryption."""
        return np.array(mean_samples(self.tests(self.public)[0].legitimate))

    def cells(self, wire: Floats) -> float:
        """About how many lattice cells one pass over both centres' tests visits."""
        return self.tests(wire)[0].cells


def pmf(q: Floats, p: Floats) -> Floats:
    """[..., hypothesis, symbol] from the chance of a 1 under H0 and under H1."""
    ones = np.stack(np.broadcast_arrays(q, p), axis=-1)
    return np.stack([1 - ones, ones], axis=-1)


def flipped(raw: Floats, flips: Floats) -> Floats:
    """Equations 7 and 8, for flips [..., (psi0, psi1)]."""
    moved = raw[..., 0] * flips[..., :1] - raw[..., 1] * flips[..., 1:]
    return np.stack([raw[..., 0] - moved, raw[..., 1] + moved], axis=-1)


def furthest(allowed: Callable[[Floats], Verdicts], start: Floats, end: Floats) -> Floats:
    """For each pair, how far from `start` towards `end` a condition holds that fails only once."""
    for _ in range(50):
        middle = (start + end) / 2
        holds = allowed(middle)
        start, end = np.where(holds, middle, start), np.where(holds, end, middle)
    return start
