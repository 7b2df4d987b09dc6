"""Distributions fitted to readings, and Kolmogorov-Smirnov statistics in any dimension."""

from typing import Any

import numpy as np
from scipy import optimize, special, stats

from agents.arrays import Floats

FAMILIES = {
    "normal": "norm",
    "log-normal": "lognorm",
    "weibull": "weibull_min",
    "logistic": "logistic",
    "log-logistic": "fisk",
    "gamma": "gamma",
    "t": "t",
}
"""Each distribution's name in scipy.stats."""

_POSITIVE = {"lognorm", "weibull_min", "fisk", "gamma"}
_MOST_POINTS = 10_000
_MOST_CORNERS = 1000
_KNOTS = 2000


def fit_family(family: str, readings: Floats) -> dict[str, float] | None:
    """Maximum likelihood; a positive family is fitted to the positive readings. None if it fails.

    A long series is thinned to evenly spaced quantiles, and scaled to suit the optimiser.
    """
    positive = family in _POSITIVE
    used = readings[readings > 0] if positive else readings
    if len(used) < 2 or not np.ptp(used):
        return None
    if len(used) > _MOST_POINTS and family not in ("norm", "lognorm", "gamma"):
        used = quantile_table(used, _MOST_POINTS)
    law, origin = getattr(stats, family), 0.0 if positive else float(np.median(used))
    unit = float(np.abs(used - origin).mean())
    try:
        with np.errstate(all="ignore"):
            *shapes, loc, scale = law.fit(
                (used - origin) / unit, **({"floc": 0} if positive else {})
            )
    except (stats.FitError, ValueError):
        return None
    found = dict(zip([law.shapes] if law.shapes else [], map(float, shapes), strict=True))
    found |= {} if positive else {"loc": float(origin + loc * unit)}
    found["scale"] = float(scale * unit)
    return found if np.isfinite(list(found.values())).all() and scale > 0 else None


def ks_statistic(readings: Floats, law: Any) -> float:
    """The largest distance between the readings' CDF and a continuous distribution's."""
    values, counts = np.unique(readings, return_counts=True)
    after, expected = np.cumsum(counts) / len(readings), law.cdf(values)
    return float(max((after - expected).max(), (expected - after + counts / len(readings)).max()))


def joint_ks_statistic(vectors: Floats, samples: Floats) -> float:
    """The same for vectors [row, dimension], at up to 1,000 of them, against a fit's samples."""
    data, drawn = (np.ascontiguousarray(_thinned(v, 50_000).T) for v in (vectors, samples))

    def below(points: Floats, corner: Floats) -> float:
        return float(np.mean((points <= corner[:, None]).all(axis=0)))

    return max(abs(below(data, c) - below(drawn, c)) for c in _thinned(vectors, _MOST_CORNERS))


def quantile_table(readings: Floats, knots: int = _KNOTS) -> Floats:
    """Equally likely readings, along the first axis."""
    ordered = np.sort(readings, axis=0)
    knots = min(knots, len(ordered))
    return ordered.take(((np.arange(knots) + 0.5) / knots * len(ordered)).astype(int), axis=0)


def fit_t_copula(vectors: Floats) -> tuple[Floats, float]:
    """The correlations, from Kendall's tau, and then the most likely degrees of freedom."""
    used, size = _thinned(vectors, _MOST_POINTS // 2), vectors.shape[1]
    tau = np.eye(size)
    for a, b in zip(*np.triu_indices(size, 1), strict=True):
        tau[a, b] = tau[b, a] = np.nan_to_num(stats.kendalltau(used[:, a], used[:, b]).statistic)
    roots, axes = np.linalg.eigh(np.sin(np.pi / 2 * tau))
    shape = (axes * np.maximum(roots, 1e-6)) @ axes.T  # pairwise estimates need not be definite
    shape /= np.sqrt(np.outer(shape.diagonal(), shape.diagonal()))
    uniforms = stats.rankdata(used, axis=0) / (len(used) + 1)

    def cost(log_freedom: float) -> float:
        freedom = np.exp(log_freedom)
        points = special.stdtrit(freedom, uniforms)
        joint = stats.multivariate_t(shape=shape, df=freedom).logpdf(points)
        return float(stats.t.logpdf(points, freedom).sum() - joint.sum())

    best = optimize.minimize_scalar(cost, bounds=(0, np.log(200)), options={"xatol": 0.01})
    return shape, float(np.exp(best.x))


def sample_t_copula(
    shape: Floats, freedom: float, quantiles: Floats, count: int, random: np.random.Generator
) -> Floats:
    """Vectors whose margins are the columns of a `quantile_table`."""
    normal = random.multivariate_normal(np.zeros(len(shape)), shape, count)
    points = normal / np.sqrt(random.chisquare(freedom, (count, 1)) / freedom)
    places = (special.stdtr(freedom, points) * len(quantiles)).astype(int)
    return np.take_along_axis(quantiles, np.minimum(places, len(quantiles) - 1), axis=0)


def _thinned(vectors: Floats, most: int) -> Floats:
    """At random, because a stride could fall in step with the day."""
    if len(vectors) <= most:
        return vectors
    return vectors[np.random.default_rng(0).choice(len(vectors), most, replace=False)]
