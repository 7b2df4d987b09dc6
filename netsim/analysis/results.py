"""The answers to `analyze` and `design`. Their fields are the keys that `--json` prints."""

from typing import Any

from pydantic import Field

from agents import calibration
from agents.encryption import stopping
from netsim.analysis.text import analysis_text, design_text
from netsim.estimates import Estimate, Figures
from netsim.scenario.schema import Scenario


class ExactOutcome(Figures):
    """One centre under one hypothesis."""

    samples: Estimate
    error: Estimate


class CentreAnalysis(Figures):
    kind: str
    thresholds: tuple[float, float]
    calibration: calibration.Method
    method: stopping.Method
    """How the figures were found."""
    within: float | None = None
    """For a bracket, the most that any figure can be off, as a share of it."""
    h0: ExactOutcome
    h1: ExactOutcome
    gap: Estimate | None = None
    """Mean samples beyond the legitimate centre's, weighted by the priors. Only if fair."""


class StoppingTime(Figures):
    quantiles: dict[str, int]
    """For each share, the fewest samples by which that share of tests has stopped."""
    samples: list[int]
    stopped: list[float]
    """The chance of having stopped by each entry of `samples`."""


class Formula(Figures):
    """One of the paper's equations, evaluated."""

    equation: int
    figure: str
    """"samples" or "error"."""
    exact: bool
    value: float


class Answer(Figures):
    notes: list[str]
    """What a reader must know before quoting the figures."""
    scenario: Scenario = Field(exclude=True, repr=False)
    """With every default resolved."""

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class Analysis(Answer):
    centres: dict[str, CentreAnalysis]
    stopping: dict[str, dict[str, StoppingTime]]
    """By centre, then "h0" and "h1"."""
    formulas: dict[str, dict[str, list[Formula]]]
    """Likewise."""

    def __str__(self) -> str:
        return analysis_text(self)


class Asymptotic(Figures):
    """A design as equations 74 to 80 see it."""

    slowdown: tuple[float, float]
    gap: float


class Conditions(Figures):
    """Of Theorem 3. Unless both hold, the whole feasible region was searched."""

    c1: bool
    c2: bool


class Nearby(Figures):
    """The worst that was found with each parameter up to 1% off, and both centres recalibrated."""

    least_gap: float
    most_slowdown: tuple[float, float]


class Design(Answer):
    method: str
    flip: tuple[float, float]
    at: float | None = None
    """The threshold that the sensors use."""
    public_at: float | None = None
    """The one that the eavesdropper believes in."""
    exact: bool
    """False if the lattice is too large, so that `slowdown`, `gap` and `samples` are asymptotic."""
    slowdown: tuple[float, float]
    """The legitimate centre's relative increase in samples, under H0 and H1."""
    gap: float
    """The eavesdropper's mean samples less the legitimate centre's, weighted by the priors."""
    samples: dict[str, tuple[float, float]]
    """Each of the two centres' mean samples under H0 and H1, within the same error bounds."""
    wire: tuple[float, float]
    """The chance of a 1 on the wire under H0 and H1."""
    learner_decisions: int | None = None
    """The decisions that a learner must overhear to close nine tenths of the gap, if found."""
    nearby: Nearby | None = None
    asymptotic: Asymptotic | None = None
    conditions: Conditions | None = None

    def __str__(self) -> str:
        return design_text(self)
