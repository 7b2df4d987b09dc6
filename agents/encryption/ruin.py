"""Closed forms for a walk of equal steps: the gambler's ruin."""

import math
from typing import NamedTuple

import numpy as np

from agents.arrays import Floats, Ints
from agents.lattice import Walk, ruin_chance
from agents.sequential import CERTAIN

_STEEPEST_TILT = 600
_DEVIATIONS = 9


class Ruin(NamedTuple):
    """A walk that ends `steps_down` below its start or `steps_up` above it."""

    walk: Walk
    steps_down: int
    steps_up: int

    @classmethod
    def of(cls, walk: Walk, lower: int, upper: int) -> "Ruin | None":
        """None unless the steps are equal and both can happen."""
        if walk.up == -walk.down != CERTAIN and walk.up_chance and walk.down_chance:
            return cls(walk, -(lower // walk.up), -(-upper // walk.up))
        return None

    @property
    def tilt(self) -> float:
        return math.log(self.walk.down_chance / self.walk.up_chance)

    @property
    def upper_chance(self) -> float:
        """Equation 46, and 47 for the mirrored walk."""
        return ruin_chance(*self)

    @property
    def mean_samples(self) -> float:
        """Equations 36 to 39. As printed they are 0/0 near a fair coin, so a series takes over.

        >>> Ruin(Walk(1, -1, 0.5, 0.5), 3, 4).mean_samples
        12.0
        """
        walk, down, up = self
        if abs(self.tilt) * (down + up) < 1e-5:
            return down * up * (1 + self.tilt * (down - up) / 6)
        final_level = up * self.upper_chance - down * ruin_chance(walk.mirrored(), up, down)
        return final_level / -math.tanh(self.tilt / 2)

    @property
    def has_images(self) -> bool:
        """Whether the weights in `stopped_by` stay within floating point."""
        return abs(self.tilt) * (self.steps_down + self.steps_up) < _STEEPEST_TILT

    def stopped_by(self, samples: Ints) -> Floats:
        """The chance of having stopped after each number of samples, by the method of images.

        The walks still alive are the free ones, less and plus their reflections in the two
        thresholds. Each term is a weighted binomial range, so the cost does not grow with time.
        """
        band = self.steps_down + self.steps_up
        reflections = int(_DEVIATIONS * math.sqrt(samples.max()) / (2 * band)) + 2
        shifts = 2 * band * np.arange(-reflections, reflections + 1)[:, None]
        alive = self._image(samples, shifts) - self._image(samples, shifts - 2 * self.steps_up)
        return np.asarray(np.clip(1 - alive, 0, 1))

    def _image(self, samples: Ints, shifts: Ints) -> Floats:
        fewest = (samples + shifts - self.steps_down) // 2 + 1
        most = (samples + shifts + self.steps_up - 1) // 2
        up, down = self.walk.up_chance, self.walk.down_chance
        # Difference the nearer tail, because a huge weight would magnify the other's rounding.
        inside = np.where(
            fewest > samples * up,
            _at_least(fewest, samples, up) - _at_least(most + 1, samples, up),
            _at_least(samples - most, samples, down)
            - _at_least(samples - fewest + 1, samples, down),
        )
        with np.errstate(divide="ignore"):
            terms = np.exp(np.log(np.maximum(inside, 0)) + self.tilt * shifts / 2)
        return np.asarray(terms.sum(axis=0))


def _at_least(hits: Ints, trials: Ints, chance: float) -> Floats:
    from scipy.special import betainc  # noqa: PLC0415

    tail = betainc(np.maximum(hits, 1), np.maximum(trials - hits + 1, 1), chance)
    return np.where(hits <= 0, 1.0, np.where(hits > trials, 0.0, tail))
