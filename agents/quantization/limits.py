"""What no encoder can beat, in bits: closed forms for unit Gaussians, and finite distributions.

Propositions 2.2 to 2.4 take a finite joint distribution of (X, Y, W). The auxiliary variable U is a
mixture of beliefs p(x|u) that averages to p(x), and rate, exponent and equivocation are each linear
in the mixture. So the best U among given beliefs is a linear programme, which has no local optima.
Its prices then say which further beliefs would help.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.special import entr, rel_entr

from agents.arrays import Floats


class RatePoint(NamedTuple):
    """A corner of a rate, error exponent and equivocation region."""

    rate: float
    exponent: float
    equivocation: float


def binary_entropy(p: float) -> float:
    """The entropy in bits of a coin with this bias."""
    return -sum(each * math.log2(each) for each in (p, 1 - p) if each > 0)


def binary_point(alpha: float, erasure: float, crossover: float) -> RatePoint:
    """Proposition 2.5: Y is a fair bit erased, Z is it flipped, and the encoder flips by `alpha`.

    >>> [round(each, 4) for each in binary_point(0.1, 0.2, 0.1)]
    [0.531, 0.4248, 0.2579]
    """
    rate = 1 - binary_entropy(alpha)
    both = alpha * (1 - crossover) + crossover * (1 - alpha)
    hidden = binary_entropy(crossover) + binary_entropy(alpha) - binary_entropy(both)
    return RatePoint(rate, (1 - erasure) * rate, hidden)


def gaussian_point(rho_u: float, rho_y: float, rho_z: float) -> RatePoint:
    """Proposition 2.6. The equivocation is a differential entropy, and may be negative."""
    unsaid = (1 - rho_u**2) * (1 - rho_z**2) / (1 - (rho_u * rho_z) ** 2)
    hidden = math.log2(2 * math.pi * math.e * unsaid) / 2
    return RatePoint(gaussian_information(rho_u), gaussian_information(rho_u * rho_y), hidden)


def gaussian_information(rho: float) -> float:
    """The mutual information of two Gaussians; of X and Z, it is the least possible leakage."""
    return math.log2(1 / (1 - rho**2)) / 2


def explained(rate: float, leakage: float, rho_z: float = 0) -> float:
    """The largest share of X's variance that symbols can explain with I(X;J,Z) <= `leakage`."""
    unsaid = 4.0 ** -max(leakage - gaussian_information(rho_z), 0)
    return float(min((1 - unsaid) / (1 - rho_z**2 * unsaid), 1 - 4.0**-rate))


def least_distortion_y(rate: float, leakage: float, rho_y: float, rho_z: float = 0) -> float:
    """Of Y, with I(X;J,Z) <= `leakage`.

    >>> round(least_distortion_y(2, 0.5, 0.8), 6)
    0.68
    """
    return 1 - rho_y**2 * explained(rate, leakage, rho_z)


def most_information(rate: float, leakage: float, rho_y: float, rho_z: float = 0) -> float:
    """I(Y;J), the error exponent against independence, with I(X;J,Z) <= `leakage`."""
    return math.log2(1 / least_distortion_y(rate, leakage, rho_y, rho_z)) / 2


def least_distortion_x(rate: float, leakage: float, rho_y: float) -> float:
    """Of X, with I(Y;J) <= `leakage`."""
    private = (4.0**-leakage - 1 + rho_y**2) / rho_y**2 if rho_y else 0
    return float(max(private, 4.0**-rate))


Setting = Literal["independence", "degraded", "statistician"]
"""W is the eavesdropper's Z (2.3), Y under H1 which she also sees (2.2), or the secret S (2.4)."""

_ROUNDS, _TRIED, _KEPT = 60, 2000, 60


def figures(joint: Floats, setting: Setting, beliefs: Floats) -> Floats:
    """Each belief's term of the rate, the exponent and the equivocation, in bits."""
    prior = joint.sum(axis=(1, 2))
    channel = joint / prior[:, None, None]
    to_y, to_w = channel.sum(axis=2), channel.sum(axis=1)
    y, w = beliefs @ to_y, beliefs @ to_w
    rate = entr(prior).sum() - entr(beliefs).sum(axis=1)
    exponent = rel_entr(y, w if setting == "degraded" else prior @ to_y).sum(axis=1)
    if setting == "statistician":
        hidden = entr(beliefs @ channel.reshape(len(prior), -1)).sum(axis=1) - entr(y).sum(axis=1)
    else:
        hidden = entr(beliefs).sum(axis=1) + beliefs @ entr(to_w).sum(axis=1) - entr(w).sum(axis=1)
    return np.asarray(np.column_stack([rate, exponent, hidden]) / np.log(2))


def silent(joint: Floats, setting: Setting) -> RatePoint:
    """The corner at which nothing is sent, and the equivocation is greatest."""
    return RatePoint(*figures(joint, setting, joint.sum(axis=(1, 2))[None])[0].tolist())


def best(joint: Floats, setting: Setting, rate: float, equivocation: float) -> RatePoint:
    """The highest exponent found within both bounds."""
    prior, rng = joint.sum(axis=(1, 2)), np.random.default_rng(0)
    size = len(prior)
    beliefs = np.vstack([prior, np.eye(size)])
    bounds = [min(rate, np.log2(size)) + 1e-12, 1e-12 - equivocation]
    for round_ in range(_ROUNDS):
        terms = figures(joint, setting, beliefs)
        limited = (terms[:, [0, 2]] * [1, -1]).T
        found = linprog(-terms[:, 1], limited, bounds, beliefs.T, prior)
        used, weights = found.x > 1e-12, found.x[found.x > 1e-12]
        point = RatePoint(*np.maximum(weights @ terms[used], 0).tolist())
        tried = _nearby(np.vstack([beliefs[used], prior]), rng)
        new = figures(joint, setting, tried)
        worth = new[:, 1] + (new[:, [0, 2]] * [1, -1]) @ found.ineqlin.marginals
        worth += tried @ found.eqlin.marginals
        if worth.max() < 1e-8 and round_ > 3:
            break
        recent = used | (np.arange(len(used)) <= size) | (np.arange(len(used))[::-1] < 8 * _KEPT)
        beliefs = np.vstack([beliefs[recent], tried[np.argsort(-worth)[:_KEPT]]])
    return point


def _nearby(beliefs: Floats, rng: np.random.Generator) -> Floats:
    """Beliefs at every distance from the given ones."""
    starts = beliefs[rng.integers(len(beliefs), size=_TRIED)]
    reach = 10 ** rng.uniform(-3, 0.5, (_TRIED, 1))
    moved = (np.sqrt(starts) + reach * rng.normal(size=starts.shape) / len(starts.T) ** 0.5) ** 2
    return np.asarray(moved / moved.sum(axis=1, keepdims=True))
