"""The highest error exponent at a rate and an equivocation: chapter 2 of the thesis, in bits."""

import math
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from agents.arrays import Floats
from agents.quantization import limits
from agents.quantization import limits as regions
from agents.quantization.limits import RatePoint
from netsim.errors import InputError, suggestion
from netsim.quantizers.quantizer import numbers
from netsim.quantizers.request import check_correlations

_MOST_VALUES = 16


def gaussian_limit(
    rho_y: float, rho_z: float = 0, *, rate: float | None = None, equivocation: float | None = None
) -> RatePoint:
    """Proposition 2.6, for unit Gaussians.

    >>> round(gaussian_limit(0.8, rate=1).exponent, 4)
    0.4717
    """
    check_correlations(rho_y, rho_z)
    most = limits.gaussian_point(0, rho_y, rho_z).equivocation
    rate, equivocation = _bounds(rate, equivocation, most)
    leakage = limits.gaussian_information(rho_z) + most - equivocation
    share = limits.explained(min(rate, 20), leakage, rho_z)
    return limits.gaussian_point(math.sqrt(share), rho_y, rho_z)


def binary_limit(
    erasure: float,
    crossover: float,
    *,
    rate: float | None = None,
    equivocation: float | None = None,
) -> RatePoint:
    """Proposition 2.5: X is a fair bit, Y is X with erasures, and Z is X with flips."""
    if not (0 <= erasure <= 1 and 0 <= crossover <= 1):
        raise InputError("erasure and crossover are probabilities, from 0 to 1")
    rate, equivocation = _bounds(rate, equivocation, limits.binary_entropy(crossover))

    def excess(alpha: float) -> float:
        point = limits.binary_point(alpha, erasure, crossover)
        return max(point.rate - rate, equivocation - point.equivocation) - 1e-14

    alpha = 0 if excess(0) <= 0 else brentq(excess, 0, 0.5)
    return limits.binary_point(alpha, erasure, crossover)


def finite_limit(
    joint: ArrayLike,
    setting: str = "independence",
    *,
    rate: float | None = None,
    equivocation: float | None = None,
) -> RatePoint:
    """The best point found for the probabilities or counts `joint[x, y]` or `joint[x, y, w]`.

    By `setting`, W is the eavesdropper's side information (`independence`, Proposition 2.3), Y
    under H1 (`degraded`, 2.2), or the secret (`statistician`, 2.4). The point is achievable.
    """
    if setting not in (settings := get_args(regions.Setting)):
        raise InputError(f"no setting {setting!r}; {suggestion(setting, settings)}")
    table = _joint(joint)
    if setting == "degraded":
        _check_degraded(table, rate)
    kind: regions.Setting = setting  # type: ignore[assignment]
    rate, equivocation = _bounds(rate, equivocation, regions.silent(table, kind).equivocation)
    return regions.best(table, kind, rate, max(equivocation, 0))


def joint_table(x: ArrayLike, y: ArrayLike, w: ArrayLike, pmf: ArrayLike) -> Floats:
    """A joint pmf from outcomes and their probabilities. Y and W share one list of values."""
    values = numbers(np.array([x, y, w, pmf]), "the joint distribution").T
    if (values[:, 3] < 0).any():
        raise InputError("the joint distribution holds a negative probability")
    rows, others = (
        np.unique(part, return_inverse=True)[1] for part in (values[:, 0], values[:, 1:3])
    )
    _check_size((rows.max() + 1, others.max() + 1))
    table = np.zeros((rows.max() + 1, others.max() + 1, others.max() + 1))
    np.add.at(table, (rows, *others.T), values[:, 3])
    return table


def _check_size(shape: tuple[int, ...]) -> None:
    if shape[0] > _MOST_VALUES or max(shape) > 2 * _MOST_VALUES:
        raise InputError(
            f"X may take at most {_MOST_VALUES} values and the others {2 * _MOST_VALUES}; "
            "group nearby ones"
        )


def _joint(joint: ArrayLike) -> Floats:
    table = np.asarray(joint, float)
    if table.ndim not in (2, 3) or not (np.isfinite(table) & (table >= 0)).all() or not table.any():
        raise InputError("joint must be a table [x, y] or [x, y, w] of probabilities or counts")
    _check_size(table.shape)
    table = np.atleast_3d(table)
    return np.asarray(table[table.any(axis=(1, 2))] / table.sum())


def _check_degraded(table: Floats, rate: float | None) -> None:
    if rate is not None:
        raise InputError("the degraded setting holds only at an unlimited rate; give no rate")
    with_y, with_w, pairs = table.sum(axis=2), table.sum(axis=1), table.sum(axis=0)
    if with_y.shape != with_w.shape or ((with_y > 0) & (with_w == 0)).any():
        raise InputError("in the degraded setting, W must be able to take every value that Y can")
    passed = with_y @ (pairs / np.maximum(pairs.sum(axis=1, keepdims=True), 1e-300))
    if not np.allclose(passed, with_w, atol=1e-3):
        raise InputError("in the degraded setting, W must depend on X only through Y")


def _bounds(rate: float | None, equivocation: float | None, most: float) -> tuple[float, float]:
    if rate is not None and not rate >= 0:
        raise InputError(f"rate must be 0 or more, not {rate:g}")
    if equivocation is not None and not equivocation <= most + 1e-12:
        raise InputError(
            f"an equivocation of {equivocation:g} is out of reach: the most possible is "
            f"{most:.6g} bit"
        )
    least = -math.inf if equivocation is None else min(equivocation, most)
    return math.inf if rate is None else rate, least
