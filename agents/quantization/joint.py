"""Joint distributions of a scalar reading with other variables, tabulated over narrow bins."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from agents.arrays import Floats, Ints
from agents.quantization import criteria
from agents.quantization.criteria import TINY, ScalarProblem

Goal = Literal["detect", "recover-x", "recover-y"]
Density = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class JointDistribution:
    """Rows are bins of X. Each joint table sums to one, and the means are those within a bin.

    `with_y` is the hypothesis H0, under which leakage is counted, and `alternative` is H1.
    `with_z` has one column if the eavesdropper has no side information.
    """

    edges: Floats
    x_means: Floats
    y_means: Floats
    x_variance: float
    y_variance: float
    with_y: Floats
    alternative: Floats
    with_z: Floats
    smooth: bool

    @property
    def mass(self) -> Floats:
        """The probability of each bin."""
        return np.asarray(self.with_y.sum(axis=1))

    def target(self, goal: Goal) -> tuple[Floats, float]:
        """The bins' means of what the decoder recovers, and its variance."""
        if goal == "recover-x":
            return self.x_means, self.x_variance
        return self.y_means, self.y_variance

    def problem(self, goal: Goal) -> ScalarProblem:
        """The scalar design problem for a goal."""
        mass, (means, variance) = self.mass, self.target(goal)
        moments = mass * (means - mass @ means) / np.sqrt(variance)
        loss: criteria.Criterion = criteria.SquaredError(np.column_stack([mass, moments]))
        if goal == "detect":
            loss = criteria.Bhattacharyya(np.hstack([self.with_y, self.alternative]))
        hide_y = goal == "recover-x"
        leak = criteria.Information(self.with_y) if hide_y else criteria.Entropy(self.with_z)
        centres = (self.edges[1:] + self.edges[:-1]) / 2 if self.smooth else self.x_means
        return ScalarProblem(self.edges, centres, mass, loss, leak, self.smooth)


def independent(joint: Floats) -> Floats:
    """The table with the same margins and no dependence."""
    return np.outer(joint.sum(axis=1), joint.sum(axis=0))


def information(joint: Floats) -> float:
    """The mutual information of a joint table, in bits."""
    bits = float(criteria.Information(joint).value(joint).sum())
    return bits if bits > criteria.ROUNDING else 0.0


def gaussian(rho_y: float, rho_z: float, levels: int) -> JointDistribution:
    """Unit Gaussians X, Y and Z; H1 is that Y is independent of X."""
    edges = np.linspace(-6.5, 6.5, max(400, 8 * levels) + 1)

    def joint(rho: float) -> Floats:
        noise = np.sqrt(1 - rho**2)
        other = np.linspace(-6.5, 6.5, int(np.clip(26 / noise, 41, 601)) if rho else 1)
        table = _normal_mass((edges[:, None] - rho * other) / noise) * np.exp(-(other**2) / 2)
        return np.asarray(table / table.sum())

    with_y = joint(rho_y)
    means = -np.diff(np.exp(-(edges**2) / 2)) / np.sqrt(2 * np.pi) / _normal_mass(edges)
    return JointDistribution(
        edges, means, rho_y * means, 1, 1, with_y, independent(with_y), joint(rho_z), True
    )


def _normal_mass(edges: Floats) -> Floats:
    """Each tail is taken from its own side, where it keeps its digits."""
    lower, upper = np.diff(ndtr(edges), axis=0), -np.diff(ndtr(-edges), axis=0)
    return np.asarray(np.where(edges[1:] > 0, upper, lower))


def tabulated(density: Density, edges: Floats, span: tuple[float, float]) -> tuple[Floats, Floats]:
    """A density's unscaled mass by bin of X and point of the other variable, and those points."""
    points = np.linspace(*span, 321)[1::2]
    nodes, weights = np.polynomial.legendre.leggauss(3)
    places = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    values = np.asarray(density(*np.broadcast_arrays(places[:, :, None], points)), float)
    return weights @ np.broadcast_to(values, (*places.shape, len(points))), points


def from_tables(
    edges: Floats, y: Floats, with_y: Floats, alternative: Floats | None, with_z: Floats | None
) -> JointDistribution:
    """A smooth distribution from the tables of `tabulated`."""
    with_y = with_y / with_y.sum()
    mass, y_mass, x = with_y.sum(axis=1), with_y.sum(axis=0), (edges[1:] + edges[:-1]) / 2
    side = np.ones((len(mass), 1)) if with_z is None else with_z
    return JointDistribution(
        edges,
        x,
        with_y @ y / np.maximum(mass, TINY),
        float(mass @ (x - mass @ x) ** 2),
        float(y_mass @ (y - y_mass @ y) ** 2),
        with_y,
        independent(with_y) if alternative is None else alternative / alternative.sum(),
        side * (mass / np.maximum(side.sum(axis=1), TINY))[:, None],
        True,
    )


def cuts(values: Floats, count: int, evenly: int = 0) -> Floats:
    """About `count` thresholds, closer than quantiles in the tails, and `evenly` more.

    Each lies midway between two values, so no bin is empty, and a much repeated value, such as
    the zero of an appliance that is off, has a bin of its own.
    """
    distinct, repeats = np.unique(values, return_counts=True)
    # Between neighbouring floats the midpoint may round down, and the lower value would cross it.
    middles = np.maximum(distinct[:-1] + np.diff(distinct) / 2, np.nextafter(distinct[:-1], np.inf))
    if len(distinct) <= count + evenly:
        return np.asarray(middles)
    reach = -ndtri(min(10 / len(values), 1 / count))
    below = repeats.cumsum() / len(values)
    places = np.searchsorted(below, ndtr(np.linspace(-reach, reach, count)))
    even = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], evenly)) - 1
    atoms = np.flatnonzero(repeats > max(len(values) / count, 1))
    places = np.concatenate([places, even, atoms, atoms - 1])
    return np.asarray(middles[np.unique(np.clip(places, 0, len(middles) - 1))])


def classes(values: Floats, count: int) -> Ints:
    """Each value's number among about equally likely classes."""
    return np.searchsorted(cuts(values, count), values, side="right")


def counted(rows: Ints, columns: Ints, shape: tuple[int, int] | None = None) -> Floats:
    """The joint table of two labellings."""
    height, width = shape or (rows.max() + 1, columns.max() + 1)
    counts = np.bincount(rows * width + columns, minlength=height * width)
    return np.asarray(counts.reshape(height, width) / len(rows))


def from_sample(
    x: Floats, y: Floats, z: Floats | None, bins: int, other: tuple[Floats, Floats] | None
) -> JointDistribution:
    """That of training rows; `other` holds x and y under H1, if that is not independence."""
    inner = cuts(x, bins, bins // 2)
    width = int(np.clip(np.sqrt(len(x)) / 8, 4, 32))
    y_cuts = cuts(y if other is None else np.append(y, other[1]), width)

    def joint(x: Floats, y: Floats) -> Floats:
        labels = np.searchsorted(inner, x, side="right"), np.searchsorted(y_cuts, y, side="right")
        return counted(*labels, (len(inner) + 1, len(y_cuts) + 1))

    rows, with_y = np.searchsorted(inner, x, side="right"), joint(x, y)
    x_means, y_means = (np.bincount(rows, each) / np.bincount(rows) for each in (x, y))
    edges = np.concatenate([[x.min()], inner, [np.nextafter(x.max(), np.inf)]])
    return JointDistribution(
        edges,
        np.clip(x_means, edges[:-1], np.nextafter(edges[1:], -np.inf)),  # rounding may leave a bin
        y_means,
        float(x.var()) or 1.0,
        float(y.var()) or 1.0,
        with_y,
        independent(with_y) if other is None else joint(*other),
        counted(rows, np.zeros_like(rows) if z is None else classes(z, width)),
        False,
    )
