"""The paper's forms for small error rates, for one distribution or for arrays of them.

`truth` holds pmfs [..., hypothesis, symbol]; results are [..., hypothesis]. The paper's
mismatched forms need p + q = 1. Here ln(mu) and ln(nu) become the roots t of E[exp(t * step)] = 1,
which is what they are, so the forms hold for any belief. Where a test does not drift the right
way they are not finite.
"""

import numpy as np

from agents.arrays import Floats

Errors = tuple[float, float]
"""False alarms and misses."""

_TOWARDS_TRUTH = np.array([-1.0, 1.0])


def divergences(truth: Floats) -> Floats:
    """H(q, p) and H(p, q) of equation 81."""
    other = truth[..., ::-1, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        # Each term is kept positive, so that nearly equal distributions do not cancel to noise.
        excess = (truth - other) / other
        ratios = np.where(excess > -0.5, np.log1p(excess), np.log(truth / other))
        terms = truth * ratios - (truth - other)
    return np.asarray(np.where(truth > 0, terms, other).sum(axis=-1))


def matched_dominant(truth: Floats, errors: Errors) -> Floats:
    """Equations 13 and 14. No test with these error rates needs fewer samples.

    >>> matched_dominant(np.array([[0.7, 0.3], [0.3, 0.7]]), (1e-3, 1e-3)).round(3).tolist()
    [20.338, 20.338]
    """
    alpha, beta = errors
    decisions = np.array([[1 - alpha, alpha], [beta, 1 - beta]])
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = (decisions * (np.log(decisions) - np.log(decisions[::-1]))).sum(axis=1)
        return np.asarray(needed / divergences(truth))


def matched_leading(truth: Floats, errors: Errors) -> Floats:
    """Equations 74 and 75, with the encrypted rates throughout, as in equation 80."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(-np.log(errors[::-1]) / divergences(truth))


def mismatched_dominant(llrs: Floats, truth: Floats, errors: Errors) -> Floats:
    """Equations 52 and 53, for a test with these `llrs` [symbol] in natural-log units."""
    wrong, reach = np.array(errors), safe_thresholds(llrs, truth, errors)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(((1 - wrong) * reach - wrong * reach[..., ::-1]) / drifts(llrs, truth))


def mismatched_leading(llrs: Floats, truth: Floats, errors: Errors) -> Floats:
    """Equations 76 and 77."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(safe_thresholds(llrs, truth, errors) / drifts(llrs, truth))


def drifts(llrs: Floats, truth: Floats) -> Floats:
    """The mean step towards the right decision; not a number if it points away."""
    towards = truth @ llrs * _TOWARDS_TRUTH
    return np.where(towards > 0, towards, np.nan)


def safe_thresholds(llrs: Floats, truth: Floats, errors: Errors) -> Floats:
    """How far away the right decision is under each hypothesis: equations 64 and 63."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.asarray(-np.log(errors) / _exponents(llrs, truth))[..., ::-1]


def _exponents(llrs: Floats, truth: Floats) -> Floats:
    """`error_exponent` for many one-bit pmfs at once, by Newton's method."""
    astray = -_TOWARDS_TRUTH[:, None] * llrs
    # At this root one term alone is 1. The function is convex, so Newton descends from there.
    root = np.where(astray > 0, -np.log(truth) / astray, 0).sum(axis=-1)
    root = np.where(drifts(llrs, truth) > 0, root, np.nan)
    for _ in range(60):
        growth = truth * np.expm1(root[..., None] * astray)
        excess = growth[..., 0] + growth[..., 1]
        slopes = (growth + truth) * astray
        change = np.log1p(excess) * (1 + excess) / (slopes[..., 0] + slopes[..., 1])
        root = root - change
        if not (change > 1e-9 * root).any():
            break
    return np.asarray(root)
