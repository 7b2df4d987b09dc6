"""Channel-aware encryption (Jeon, Choi, McLaughlin and Ha, 2013).

A sensor and the legitimate centre sound their link, and each finds which of `levels` equally likely
ranges its fading gain lies in. The sensor adds that number to its symbol, modulo `levels`: for a
bit, it inverts above the median. So the wire is uniform, and another receiver can undo the shift
only as far as its own gain is correlated with the sensor's estimate.
"""

import math
from functools import cache

import numpy as np

from agents.arrays import Floats

_NODES = 96
_INDEPENDENT_BEYOND = 10
"""Wavelengths. There Clarke's correlation has fallen below 0.1, and real scattering is richer."""


def spatial_correlation(wavelengths: float) -> float:
    """Clarke's, of the complex gains at two antennas this far apart.

    >>> spatial_correlation(0), round(spatial_correlation(0.5), 3)
    (1.0, 0.304)
    """
    if wavelengths > _INDEPENDENT_BEYOND:
        return 0.0
    from scipy.special import j0  # noqa: PLC0415

    return abs(float(j0(2 * math.pi * wavelengths)))


@cache
def joint_ranges(correlation: float, rows: int, columns: int) -> Floats:
    """The joint pmf of the equally likely ranges of two Rayleigh gains with this correlation."""
    if not correlation:
        return np.full((rows, columns), 1 / (rows * columns))
    below = np.arange(1, columns) / columns
    if correlation >= 1:
        joint = np.minimum.outer(np.arange(rows + 1) / rows, [0, *below, 1])
        return np.asarray(np.diff(np.diff(joint, axis=0), axis=1).clip(0))
    from scipy.special import chndtr  # noqa: PLC0415

    # Given one power, the other is noncentral chi-squared. Integrate over the first's quantile.
    nodes, weights = np.polynomial.legendre.leggauss(max(8, 2 * _NODES // rows))
    powers = -np.log1p(-(np.arange(rows)[:, None] + (nodes + 1) / 2) / rows)
    scale = 2 / (1 - correlation**2)
    cdf = chndtr(-scale * np.log1p(-below), 2, scale * correlation**2 * powers[..., None])
    pmf = np.diff(np.einsum("n,rnc->rc", weights / 2, cdf), prepend=0, append=1).clip(0)
    return np.asarray(pmf / pmf.sum(axis=1, keepdims=True) / rows)


def deciphered(correlation: float, levels: int) -> Floats:
    """[symbol, symbol read] for a receiver that takes off the shift of its own gain.

    >>> deciphered(0.99, 2).round(3)
    array([[0.934, 0.066],
           [0.066, 0.934]])
    """
    joint, symbols = joint_ranges(correlation, levels, levels), np.arange(levels)
    errors = np.bincount((np.subtract.outer(symbols, symbols) % levels).ravel(), joint.ravel())
    return np.asarray(errors[(symbols - symbols[:, None]) % levels])


def overheard(correlation: float, levels: int, cells: int) -> Floats:
    """[symbol, symbol on the wire, cell of the listener's own gain]: all that it can know."""
    symbols = np.arange(levels)
    return np.asarray(
        joint_ranges(correlation, levels, cells)[(symbols - symbols[:, None]) % levels]
    )
