"""Where a sensor's readings come from: one table for each `kind` of source."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from agents.distributions import Continuous, Discrete, Distribution, Normal
from agents.memory.processes import Autoregression, MarkovBits, Process
from agents.quantizer import most_telling_threshold
from netsim.errors import InputError, suggestion
from netsim.scenario.base import InputFile, Label, Number, Probability, Table, Whole


class SourceTable(Table):
    """A kind of source. Each subclass has a `kind` of its own, by which a scenario names it."""

    def distributions(self) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        raise NotImplementedError

    def process(self, sensors: int) -> Process | None:
        """How a group of so many sensors' readings depend on each other; None if they do not."""
        return None

    def default_threshold(self, distributions: tuple[Distribution, Distribution]) -> float:
        """Where to cut the readings if the scenario does not say."""
        return most_telling_threshold(*distributions)


class Gaussian(SourceTable):
    """A mean of 0 under H0 and of `shift` under H1."""

    kind: Literal["gaussian"] = "gaussian"
    shift: Annotated[Number, Label("mean under H1", "reading's unit")] = 1.0
    """The mean under H1."""
    sigma: Annotated[
        Number, Field(gt=0), Label("standard deviation of readings", "reading's unit")
    ] = 1.0
    """The standard deviation under both hypotheses."""
    autocorrelation: Annotated[
        Number, Field(ge=-0.999, le=0.999), Label("autocorrelation of readings", "correlation")
    ] = 0.0
    """The correlation of a sensor's successive readings, which are first-order autoregressive."""
    cross_correlation: Annotated[
        Number, Field(ge=0, le=1), Label("correlation between sensors", "correlation")
    ] = 0.0
    """The correlation of two readings of the group in one period."""

    def process(self, sensors: int) -> Process | None:
        """The autoregression, unless readings are independent."""
        shared = self.cross_correlation * (sensors > 1)
        if not (self.autocorrelation or shared):
            return None
        return Autoregression((0.0, self.shift), self.sigma, self.autocorrelation, shared)

    def distributions(self) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        return Normal(0.0, self.sigma), Normal(self.shift, self.sigma)

    def default_threshold(self, distributions: tuple[Distribution, Distribution]) -> float:
        """Midway between the means."""
        return self.shift / 2


class Blank(SourceTable):
    """Reports that say nothing, for a study of the network alone."""

    kind: Literal["none"] = "none"

    def distributions(self) -> tuple[Distribution, Distribution]:
        """Any would do, since no decision is shown."""
        return Gaussian().distributions()

    def default_threshold(self, distributions: tuple[Distribution, Distribution]) -> float:
        """Likewise."""
        return 0.5


class Bernoulli(SourceTable):
    """Readings that are already bits."""

    kind: Literal["bernoulli"] = "bernoulli"
    p: Annotated[Probability, Label("rate of ones under H1", "probability")]
    """The probability of a 1 under H1."""
    q: Annotated[Probability, Label("rate of ones under H0", "probability")]
    """The probability of a 1 under H0."""

    def distributions(self) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        h0, h1 = (Discrete(np.arange(2.0), np.array([1 - one, one])) for one in (self.q, self.p))
        return h0, h1

    def default_threshold(self, distributions: tuple[Distribution, Distribution]) -> float:
        """Between 0 and 1."""
        return 0.5


_Change = Annotated[Number, Field(ge=1e-6, le=1)]
_Changes = tuple[
    Annotated[_Change, Label("rate of 0 to 1 in the {}", "probability")],
    Annotated[_Change, Label("rate of 1 to 0 in the {}", "probability")],
]


class Markov(SourceTable):
    """Bits that depend on the one before."""

    kind: Literal["markov"] = "markov"
    h0: Annotated[_Changes, Label("source under H0")]
    """Under H0, the probabilities that 0 is followed by 1, and that 1 is followed by 0."""
    h1: Annotated[_Changes, Label("source under H1")]
    """The same under H1."""

    def distributions(self) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        h0, h1 = (Discrete(np.arange(2.0), np.array(each[::-1])) for each in (self.h0, self.h1))
        return h0, h1

    def default_threshold(self, distributions: tuple[Distribution, Distribution]) -> float:
        """Between 0 and 1."""
        return 0.5

    def process(self, sensors: int) -> Process:
        """The chain."""
        return MarkovBits((self.h0, self.h1))


class Correlated(SourceTable):
    """Unit Gaussian readings. Each centre has its own, correlated with them only under H1."""

    kind: Literal["correlated"] = "correlated"
    rho_y: Annotated[
        Number, Field(gt=-1, lt=1), Label("legitimate side correlation", "correlation")
    ]
    """The correlation at matched centres."""
    rho_z: Annotated[
        Number, Field(gt=-1, lt=1), Label("eavesdroppers' side correlation", "correlation")
    ] = 0.0
    """The correlation at all other centres."""

    def distributions(self) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        return Normal(0.0, 1.0), Normal(0.0, 1.0)

    def default_threshold(self, distributions: tuple[Distribution, Distribution]) -> float:
        """The median."""
        return 0.0


class Fitted(SourceTable):
    """Distributions that `netsim meters fit --out` saved. Readings are drawn independently."""

    kind: Literal["fitted"] = "fitted"
    h0: InputFile
    """The distribution under H0."""
    h1: InputFile
    """The distribution under H1."""
    column: Annotated[Whole, Field(ge=0), Label("column of readings")] = 0
    """Which of a multivariate distribution's readings, counting from 0."""

    def distributions(self) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        from netsim.meters.fitting import load_fit  # noqa: PLC0415

        fits = [load_fit(path) for path in (self.h0, self.h1)]
        if self.column >= (width := min(fit.sample(1).shape[1] for fit in fits)):
            raise InputError(f"source.column: the fitted laws have columns 0 to {width - 1}")
        return fits[0].law(self.column), fits[1].law(self.column)


class ScipyLaw(Table):
    """A continuous scipy.stats distribution by name; further keys are its parameters."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Number]

    law: Annotated[str, Label("distribution of the {}")]
    """Its name in scipy.stats, such as "lognorm"."""

    @model_validator(mode="before")
    @classmethod
    def _describe_frozen(cls, law: Any) -> Any:
        """From Python, take `scipy.stats.lognorm(0.5)` as it is."""
        if not hasattr(law, "dist"):
            return law
        positional = dict(zip(_parameters(law.dist), law.args, strict=False))
        return {"law": law.dist.name, **positional, **law.kwds}

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.frozen()
        return self

    def frozen(self) -> Any:
        """The scipy.stats distribution with these parameters."""
        from scipy import stats  # noqa: PLC0415

        families = {n: f for n, f in vars(stats).items() if isinstance(f, stats.rv_continuous)}
        if self.law not in families:
            hint = suggestion(self.law, families)
            raise ValueError(f"scipy.stats has no continuous law {self.law!r}; {hint}")
        given, known = self.__pydantic_extra__, _parameters(families[self.law])
        if unknown := [name for name in given if name not in known]:
            hint = suggestion(unknown[0], known)
            raise ValueError(f"{self.law} has no parameter {unknown[0]!r}; {hint}")
        if missing := [name for name in known[:-2] if name not in given]:
            raise ValueError(f"{self.law} needs a value for {', '.join(missing)}")
        frozen = families[self.law](**given)
        if np.isnan(frozen.support()).any():
            raise ValueError(f"{self.law} is not defined for {given}")
        return frozen


def _parameters(family: Any) -> list[str]:
    return [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]


class Scipy(SourceTable):
    """Any continuous scipy.stats distribution under each hypothesis."""

    kind: Literal["scipy"] = "scipy"
    h0: Annotated[ScipyLaw, Label("source under H0")]
    """The distribution under H0, such as `{ law = "lognorm", s = 0.5, scale = 200 }`."""
    h1: Annotated[ScipyLaw, Label("source under H1")]
    """The distribution under H1."""

    def distributions(self) -> tuple[Distribution, Distribution]:
        """The distribution of a reading under H0 and under H1."""
        return Continuous(self.h0.frozen()), Continuous(self.h1.frozen())
