"""The designs within 1% of a design: what a sensor that is set a little off would really do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from agents.arrays import Floats
from agents.encryption.problem import flipped
from agents.encryption.region import Setting

TOLERANCE = 0.01
_ON_FACES = 1.25


@cache
def spread(count: int, dimensions: int) -> Floats:
    """Points in the unit cube, evenly spread however early one stops: an additive recurrence."""
    ratio = max(np.roots([1, *[0] * (dimensions - 1), -1, -1]).real)
    strides = ratio ** -np.arange(1.0, dimensions + 1)
    return np.asarray((0.5 + np.arange(count)[:, None] * strides) % 1)


@cache
def _factors(count: int, dimensions: int) -> tuple[Floats, Floats]:
    corners = np.array(list(product((-1, 1), repeat=dimensions)))
    # The worst tends to lie on a face, so points beyond one are moved onto it.
    scatter = np.clip(_ON_FACES * (2 * spread(count, dimensions) - 1), -1, 1)
    return 1 + TOLERANCE * corners, 1 + TOLERANCE * scatter


@dataclass(frozen=True)
class Neighbourhood:
    """The box in which each flip, and a secret threshold, is up to 1% of itself off."""

    public: Floats
    secrets: Floats
    """The threshold of a setting whose index is one more."""
    raw_at: Callable[[Floats], Floats]
    """The pmf before any flips, for each threshold."""

    def wires(self, setting: Setting, count: int) -> Iterator[Floats]:
        """The pmfs on the wire at the box's corners, and then those at so many other points."""
        secret = self.secrets[setting.threshold - 1] if setting.threshold else 0
        parameters = np.array([*setting.flip, secret])
        if not len(free := np.flatnonzero(parameters)):
            return
        for factors in _factors(count, len(free)):
            points = np.tile(parameters, (len(factors), 1))
            points[:, free] *= factors
            raw = self.raw_at(points[:, 2]) if setting.threshold else self.public
            yield flipped(raw, np.minimum(points[:, :2], 1))
