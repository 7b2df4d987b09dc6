"""Fitted distributions of one reading or of several, which can be a scenario's source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, Unpack

import numpy as np
from pydantic import Field, PositiveFloat, model_validator
from scipy import stats

from agents.arrays import Floats
from agents.distributions import Continuous, Discrete, Distribution
from agents.meters import fits
from netsim.errors import InputError, suggestion
from netsim.io.files import File, Record, Stored
from netsim.io.tables.columns import Options
from netsim.io.text import text_table
from netsim.meters.grid import vectors_in

JOINT_LAWS = ("normal", "log-normal", "t-copula")
MOST_DIMENSIONS = 48

_FEWEST_READINGS = 20
_SAMPLES_FOR_KS = 50_000


class _Single(Record):
    kind: Literal["single"] = "single"
    family: Literal["norm", "lognorm", "weibull_min", "logistic", "fisk", "gamma", "t"]
    parameters: dict[str, float]

    def margin(self, _: int) -> Distribution:
        return Continuous(self.frozen())

    def frozen(self) -> Any:
        return getattr(stats, self.family)(**self.parameters)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return np.asarray(self.frozen().rvs((count, 1), random_state=random))


class _JointNormal(Record):
    kind: Literal["normal", "log-normal"]
    mean: list[float]
    covariance: list[list[float]]
    """Of the logarithms, if it is log-normal; and so is the mean."""

    def margin(self, index: int) -> Distribution:
        mean, sigma = self.mean[index], np.sqrt(self.covariance[index][index])
        if self.kind == "normal":
            return Continuous(stats.norm(mean, sigma))
        return Continuous(stats.lognorm(sigma, scale=np.exp(mean)))

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        drawn = random.multivariate_normal(self.mean, self.covariance, count, check_valid="raise")
        return drawn if self.kind == "normal" else np.exp(drawn)


class _Copula(Record):
    kind: Literal["t-copula"] = "t-copula"
    correlation: list[list[float]]
    freedom: PositiveFloat
    quantiles: list[list[float]]
    """The margins: equally likely readings [reading, dimension]."""

    def margin(self, index: int) -> Distribution:
        return Discrete(np.array(self.quantiles)[:, index])

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        shape, quantiles = np.array(self.correlation), np.array(self.quantiles)
        return fits.sample_t_copula(shape, self.freedom, quantiles, count, random)


FittedModel = _Single | _JointNormal | _Copula


class Fit(Stored):
    """A distribution fitted to readings, with its score. It can be saved as a scenario's source."""

    KIND = "fitted law"

    name: str
    columns: list[str]
    readings: int
    ks: float
    """The Kolmogorov-Smirnov statistic on the readings that it was fitted to."""
    ks_held_out: float | None
    """The same when it is fitted to the first half and scored on the second."""
    model: Annotated[FittedModel, Field(discriminator="kind")]

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            drawn = self.sample(1)
        except (TypeError, IndexError) as error:
            raise ValueError(str(error)) from None
        if drawn.shape != (1, len(self.columns)):
            raise ValueError("the model does not match the columns")
        return self

    def law(self, column: int = 0) -> Distribution:
        """The distribution of one reading: the first of a vector, unless another is named."""
        return self.model.margin(column)

    def sample(self, count: int, seed: int | np.random.Generator | None = 0) -> Floats:
        """Independent vectors [count, column]."""
        return self.model.draw(count, np.random.default_rng(seed))

    def scipy_law(self) -> dict[str, Any] | None:
        """As a scenario's `scipy` source takes it for `h0` or `h1`; None for several dimensions."""
        if not isinstance(self.model, _Single):
            return None
        return {"law": self.model.family, **self.model.parameters}

    def source(self, h1: "Fit | None" = None) -> str | None:
        """A line for a scenario. Without `h1`, the fault is that the readings are halved."""
        if not (healthy := self.scipy_law()):
            return None
        halved = healthy | {key: healthy[key] / 2 for key in ("loc", "scale") if key in healthy}
        if not (faulty := h1.scipy_law() if h1 else halved):
            return None
        return f'source = {{ kind = "scipy", h0 = {_inline(healthy)}, h1 = {_inline(faulty)} }}'


def _inline(law: dict[str, Any]) -> str:
    numbers = (f"{key} = {value:.7g}" for key, value in law.items() if key != "law")
    return f'{{ law = "{law["law"]}", {", ".join(numbers)} }}'


def load_fit(path: File) -> Fit:
    """Read a fit that was saved."""
    return Fit.load(path)


@dataclass(frozen=True)
class Fits:
    """The answer of `netsim meters fit`: every distribution that was tried."""

    ranked: list[Fit]
    """Closest first."""
    not_positive: int
    """Readings that the positive families were not fitted to, though they count against them."""

    @property
    def best(self) -> Fit:
        """The closest."""
        return self.ranked[0]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        laws = {
            fit.name: {"ks": fit.ks, "ks_held_out": fit.ks_held_out}
            | fit.model.model_dump(exclude={"kind", "quantiles"})
            for fit in self.ranked
        }
        counts = {"readings": self.best.readings, "not_positive": self.not_positive}
        named = {"columns": self.best.columns, "best": self.best.name}
        return named | counts | {"laws": laws, "source": self.best.source()}

    def __str__(self) -> str:
        rows = (
            [fit.name, f"{fit.ks:.4f}", "" if fit.ks_held_out is None else f"{fit.ks_held_out:.4f}"]
            for fit in self.ranked
        )
        lines = [f"{self.best.readings:,} readings of {', '.join(self.best.columns)}"]
        lines.append(text_table(["law", "K-S", "held out"], rows))
        if self.not_positive:
            lines.append(
                f"{self.not_positive:,} are not positive, which no positive distribution can match."
            )
        if source := self.best.source():
            lines += ["For a scenario, with the readings halved under H1:", source]
        return "\n".join(lines)


def fit(
    source: File | Floats,
    *,
    law: str | None = None,
    home: str | None = None,
    others: Sequence[str] = (),
    with_mean: bool = False,
    successive: int = 1,
    **options: Unpack[Options],
) -> Fits:
    """Fit every family, or one, to a file's readings or to an array [row] or [row, dimension].

    A reading becomes a vector with `others` columns, `with_mean` of the file's homes, or as
    `successive` readings.
    """
    if not 1 <= successive <= MOST_DIMENSIONS:
        raise InputError(f"--successive must be from 1 to {MOST_DIMENSIONS}, not {successive}")
    columns, vectors = vectors_in(source, home, others, with_mean, successive, options)
    if len(vectors) < _FEWEST_READINGS or not np.ptp(vectors, axis=0).all():
        raise InputError(
            f"a fit needs {_FEWEST_READINGS} readings that vary; "
            f"{', '.join(columns)} gives {len(vectors)}, with {len(np.unique(vectors))} values"
        )
    if len(columns) > MOST_DIMENSIONS:
        raise InputError(f"a fit has at most {MOST_DIMENSIONS} dimensions, not {len(columns)}")
    names = list(fits.FAMILIES if len(columns) == 1 else JOINT_LAWS)
    if law is not None and law.lower() not in names:
        raise InputError(f"no law {law!r} for these readings; {suggestion(law, names)}")
    found = [_scored(name, columns, vectors) for name in ([law.lower()] if law else names)]
    if not any(found):
        raise InputError(f"the {law} law cannot be fitted to these readings; try another --law")
    ranked = sorted(filter(None, found), key=lambda fit: fit.ks)
    return Fits(ranked, int((vectors <= 0).any(axis=1).sum()))


def _scored(name: str, columns: list[str], vectors: Floats) -> Fit | None:
    if not (model := _fitted(name, vectors)):
        return None
    earlier, later = np.array_split(vectors, 2)
    first = _fitted(name, earlier)
    return Fit(
        name=name,
        columns=columns,
        readings=len(vectors),
        ks=_ks(model, vectors),
        ks_held_out=_ks(first, later) if first else None,
        model=model,
    )


def _fitted(name: str, vectors: Floats) -> FittedModel | None:
    if vectors.shape[1] == 1:
        family = fits.FAMILIES[name]
        found = fits.fit_family(family, vectors[:, 0])
        return _Single.model_validate({"family": family, "parameters": found}) if found else None
    if name == "t-copula":
        shape, freedom = fits.fit_t_copula(vectors)
        quantiles = fits.quantile_table(vectors).tolist()
        return _Copula(correlation=shape.tolist(), freedom=freedom, quantiles=quantiles)
    used = vectors if name == "normal" else np.log(vectors[(vectors > 0).all(axis=1)])
    if len(used) < 2 or not np.ptp(used, axis=0).all():
        return None
    return _JointNormal(
        kind="normal" if name == "normal" else "log-normal",
        mean=used.mean(axis=0).tolist(),
        covariance=np.cov(used.T, bias=True).tolist(),
    )


def _ks(model: FittedModel, vectors: Floats) -> float:
    if isinstance(model, _Single):
        return fits.ks_statistic(vectors[:, 0], model.frozen())
    return fits.joint_ks_statistic(vectors, model.draw(_SAMPLES_FOR_KS, np.random.default_rng(0)))
