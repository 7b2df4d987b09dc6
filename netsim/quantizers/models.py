"""Design from a model: unit Gaussians, or any densities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from agents.arrays import Floats
from agents.quantization import joint as laws
from agents.quantization import limits, scalar
from agents.quantization.criteria import Scalar
from agents.quantization.rows import Rows
from netsim.errors import InputError
from netsim.quantizers import learning as sampled
from netsim.quantizers.quantizer import Quantizer, Report
from netsim.quantizers.request import Request, check_correlations, check_whole, decibels, request

_MOST_NUMBERS, _MOST_KEPT = 1 << 24, 1 << 21


@dataclass(frozen=True)
class Densities:
    """Joint densities of a scalar reading, as functions of two arrays; they need not be scaled.

    `h0(x, y)` and `h1(x, y)` are the hypotheses; with no `h1` it is independence. `side(x, z)` is
    the distribution of the eavesdropper's side information. The spans must hold nearly all of the
    mass.
    """

    h0: laws.Density
    x: tuple[float, float]
    y: tuple[float, float]
    h1: laws.Density | None = None
    side: laws.Density | None = None
    z: tuple[float, float] | None = None

    def law(self, levels: int) -> laws.JointDistribution:
        """The joint distribution, tabulated finely enough for so many symbols."""
        edges = np.linspace(*_span(self.x, "x"), max(400, 8 * levels) + 1)

        def table(name: str, span: str) -> Any:
            if (density := getattr(self, name)) is None:
                return None, None
            mass, points = laws.tabulated(density, edges, _span(getattr(self, span), span))
            if not np.isfinite(mass).all() or (mass < 0).any() or not mass.any():
                raise InputError(f"the density {name} must be finite and positive over its spans")
            return mass, points

        with_y, y = table("h0", "y")
        return laws.from_tables(edges, y, with_y, table("h1", "y")[0], table("side", "z")[0])


def design(
    *,
    goal: str,
    levels: int,
    rho_y: float | None = None,
    rho_z: float = 0,
    densities: Densities | None = None,
    dim: int = 1,
    leakage: float | None = None,
    deterministic: bool = False,
    encoder: str | None = None,
    at_most: float | None = None,
    seed: int = 0,
) -> Quantizer:
    """The best quantizer found for a model, within `leakage` bits for each reading.

    The model is `densities`, or unit Gaussians whose correlations with the reading are `rho_y`
    and `rho_z`. In place of a budget, `at_most` is the Bhattacharyya coefficient or distortion to
    reach with the least leakage. `encoder` allows one kind only: deterministic, dither or softmax.
    """
    asked = request(goal, levels, dim, leakage, deterministic, encoder, seed, at_most)
    if goal == "recover-x" and (rho_z or (densities and densities.side)):
        raise InputError("recover-x bounds I(Y;J), in which side information plays no part")
    if densities is not None and rho_y is None and not rho_z:
        if dim > 1:
            raise InputError("densities are for dim 1; for vectors, draw rows and use fit")
        law = densities.law(levels)
        return asked.solved(lambda each: _scalar(each, law, None))
    if rho_y is None or densities is not None:
        raise InputError("give the model as rho_y (and rho_z), or else as densities")
    check_correlations(rho_y, rho_z)
    if not rho_y and goal != "recover-x":
        raise InputError("with rho_y 0, the readings say nothing of Y")
    asked.spare(floor := limits.gaussian_information(rho_z))
    if dim == 1:
        law = laws.gaussian(rho_y, rho_z, levels)
        return asked.solved(lambda each: _scalar(each, law, (rho_y, rho_z)))
    count = int(np.clip(1 << (500 * levels).bit_length(), 1 << 17, 1 << 20))
    count = min(count, 1 << (_MOST_NUMBERS // dim).bit_length() - 1)
    sizes = (count, 1 << 16, min(count, 1 << 18))
    parts = [gaussian_rows(n, dim, rho_y, rho_z, [seed, part]) for part, n in enumerate(sizes)]
    source = sampled.Source(parts, floor, (rho_y, rho_z), is_data=False)
    return asked.solved(lambda each: sampled.solve(each, source))


def gaussian_rows(count: int, dim: int, rho_y: float, rho_z: float, seed: list[int]) -> Rows:
    """Scrambled Sobol points, which average far more exactly than random ones."""
    columns = dim * (3 if rho_z else 2)
    normals = _normals if count * columns <= _MOST_KEPT else _normals.__wrapped__
    x, *noises = normals(count, dim, columns, tuple(seed))
    pairs = zip((rho_y, rho_z), noises, strict=False)
    return Rows(x, *(rho * x + np.sqrt(1 - rho**2) * noise for rho, noise in pairs))


@lru_cache(maxsize=6)
def _normals(count: int, dim: int, columns: int, seed: tuple[int, ...]) -> list[Floats]:
    """Remembered, since each design of a frontier has the same."""
    from scipy.stats import qmc  # noqa: PLC0415

    uniforms = qmc.Sobol(columns, seed=np.random.default_rng(seed)).random(count)
    uniforms += 2.0**-31
    return [ndtri(part) for part in np.hsplit(uniforms, columns // dim)]


def _span(span: Any, name: str) -> tuple[float, float]:
    if np.shape(span) != (2,) or not -np.inf < span[0] < span[1] < np.inf:
        raise InputError(f"the span of {name} must be (low, high), not {span!r}")
    return span[0], span[1]


def _scalar(
    asked: Request, law: laws.JointDistribution, rhos: tuple[float, float] | None
) -> Quantizer:
    goal, problem = asked.goal, law.problem(asked.goal)
    floor = limits.gaussian_information(rhos[1]) if rhos else laws.information(law.with_z)
    encoder = scalar.design(problem, asked.levels, asked.spare(floor), asked.kinds, problem.score)
    loss, leak = problem.score(encoder)
    figures: dict[str, Any] = {"leakage": floor + leak}
    variance = law.target(goal)[1]
    if goal == "detect":
        figures["bhattacharyya"] = min(loss, 1)
    else:
        figures["distortion"] = variance * (1 + loss)
        figures["sdr_db"] = decibels(1, 1 + loss)
    if goal != "recover-x":
        figures["information"] = law.problem("recover-x").score(encoder)[1]
    if rhos:
        figures["limit"] = asked.limit(figures, *rhos, variance, binding=True)
    report = Report(method="exact", budget=asked.leakage, least_leakage=floor, **figures)
    return Quantizer(goal, 1, encoder, _codewords(encoder, law, goal), report)


def _codewords(encoder: Scalar, law: laws.JointDistribution, goal: laws.Goal) -> Floats:
    means, variance = law.target(goal)
    problem = law.problem("recover-x" if goal == "recover-x" else "recover-y")
    pmf, moments, *_ = problem.cells(encoder)
    mass, moment = (pmf.T @ moments).T
    return np.asarray(law.mass @ means + np.sqrt(variance) * moment / (mass + 1e-15))[:, None]


def frontier(
    make: Callable[..., Quantizer], *data: Any, points: int = 8, **options: Any
) -> list[Quantizer]:
    """Designs by `make` (`design` or `fit`) from the least leakage up to that of no budget."""
    check_whole("points", points, 2, 200)
    free = make(*data, **options)
    budgets = np.linspace(free.report.least_leakage, free.report.leakage, points)[:-1]
    return [*(make(*data, leakage=float(budget), **options) for budget in budgets), free]
