"""A centre's own observation, correlated with the reading under H1 and independent under H0.

All variables are unit Gaussians. A centre sorts its observation into equally likely cells. For a
vector it first projects on the mean vector of the symbol that it received.
"""

from functools import cache, lru_cache

import numpy as np

from agents.arrays import Floats, Ints
from agents.distributions import Normal
from agents.quantizer import Survey

CELLS = 32
_BINS, _REACH = 480, 6.0
_UNIT = Normal(0, 1)


def directions(survey: Survey, flips: Floats) -> Floats:
    """For each symbol on the wire, the unit vector along which its readings lie on average."""
    if survey.readings.shape[1] == 1:
        return np.ones((len(flips), 1))
    weighted = survey.readings * survey.weights[:, None]
    means = flips.T @ np.column_stack(
        [np.bincount(survey.symbols, w, len(flips)) for w in weighted.T]
    )
    means[:, 0] += 1e-12  # any direction serves where the mean is zero
    return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))


def cells_of(readings: Floats, along: Floats) -> Ints:
    """The cell of each observation, given its symbol's direction. Both are [report, dimension]."""
    return np.asarray(np.searchsorted(_edges(), (readings * along).sum(axis=1)))


def reading_in(cell: int, along: Floats) -> tuple[float, ...]:
    """The median observation of a cell, for a simulation that draws only the cell."""
    return tuple((_medians()[cell] * along).tolist())


@cache
def _edges() -> Floats:
    return _UNIT.reading(np.arange(1, CELLS) / CELLS)


@cache
def _medians() -> Floats:
    return _UNIT.reading((np.arange(CELLS) + 0.5) / CELLS)


@lru_cache(maxsize=16)
def _given_reading(rho: float) -> Floats:
    """The pmf of the cell for each reading of a grid."""
    edges = np.concatenate([[-np.inf], _edges(), [np.inf]])
    grid = np.linspace(-_REACH, _REACH, _BINS + 1)
    return np.diff(Normal(0, np.sqrt(1 - rho**2)).below(edges - rho * grid[:, None]))


def cell_pmf(survey: Survey, flips: Floats, along: Floats, rho: float) -> Floats:
    """The chance of each cell, given the hypothesis and the symbol: [hypothesis, symbol, cell]."""
    pmf = np.full((2, len(flips), CELLS), 1 / CELLS)
    if not rho:
        return pmf
    given_reading = _given_reading(rho)
    for symbol, direction in enumerate(along):
        sent = flips[:, symbol].take(survey.symbols)
        entries = np.flatnonzero(sent > 0)
        weights = survey.weights.take(entries) * sent.take(entries)
        projections = np.clip(survey.readings.take(entries, axis=0).dot(direction), -_REACH, _REACH)
        bins = np.rint((projections + _REACH) / (2 * _REACH) * _BINS).astype(np.int64)
        if weights.sum():
            # No cell is truly impossible, however far in the tail.
            joint = np.bincount(bins, weights, _BINS + 1) @ given_reading / weights.sum() + 1e-12
            pmf[1, symbol] = joint / joint.sum()
    return pmf
