"""Fusion centres, and the error bounds that they share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from agents.centre import RULES
from agents.sequential import MAX_THRESHOLD
from netsim.clock import MAX_SECONDS
from netsim.scenario.base import InputFile, Label, Number, Probability, Table, Whole
from netsim.scenario.network import CentreLink
from netsim.scenario.placement import Position

if TYPE_CHECKING:
    Rule = str
else:
    Rule = Literal[*RULES]

NodeId = Annotated[str, Field(coerce_numbers_to_str=True)]
ErrorBound = Annotated[Number, Field(ge=1e-100, lt=0.5)]
Duration = Annotated[Number, Field(ge=1e-9, le=MAX_SECONDS)]
_Lower = Annotated[Number, Field(ge=-MAX_THRESHOLD, lt=0), Label("lower threshold", "nats")]
_Single = Annotated[Number, Field(ge=-MAX_THRESHOLD, le=MAX_THRESHOLD)]
_Upper = Annotated[Number, Field(gt=0, le=MAX_THRESHOLD), Label("upper threshold", "nats")]


class Bounds(Table):
    """What every centre's test must achieve."""

    alpha: Annotated[ErrorBound, Label("bound on false alarms", "probability")] = 1e-3
    """The bound on false alarms: deciding H1 under H0."""
    beta: Annotated[ErrorBound, Label("bound on misses", "probability")] = 1e-3
    """The bound on misses: deciding H0 under H1."""
    prior_h1: Annotated[Probability, Label("prior of H1", "probability")] = 0.5
    """The weight of H1 in figures that average over the hypotheses."""
    max_time: Annotated[Duration | None, Label("cap on a trial", "s")] = None
    """Simulated seconds after which a trial ends undecided. By default, far beyond its need."""


class Centre(Table):
    """A fusion centre: what it believes, and where it stops."""

    kind: Literal["matched", "mismatched", "informed", "learning"] = "matched"
    """Matched is legitimate. The rest eavesdrop: unaware of the design, aware, or learning it."""
    rule: Annotated[Rule, Label("stopping rule")] = "sprt"
    """Wald's test; Page's, which only raises alarms; or a decision after `samples` reports."""
    thresholds: Annotated[
        Literal["calibrated", "safe", "wald"] | tuple[_Lower, _Upper] | _Single,
        Label("thresholds", "nats"),
    ] = "calibrated"
    """By name, or in natural-log units: [lower, upper] for an SPRT, and otherwise one number."""
    samples: Annotated[
        Annotated[Whole, Field(ge=1, le=10_000)] | None, Label("fixed test length", "samples")
    ] = None
    """The length of a fixed test."""
    history: Annotated[
        Annotated[Whole, Field(ge=0, le=10_000)] | None, Label("overheard history", "decisions")
    ] = None
    """How many decisions a learning centre has overheard before a trial starts; 10 if unset."""
    outcomes: Annotated[
        Annotated[Whole, Field(ge=0, le=10_000)] | None, Label("known outcomes", "decisions")
    ] = None
    """Of how many of those it has since found out the truth; half, rounded up, if unset."""
    memory: bool = True
    """Whether its steps depend on each sensor's recent symbols, where the source has memory."""
    screening: bool | None = None
    """Whether it names meters that misbehave, and bounds their weight. By default a matched centre
    does so live, and on a simulated stream with faults."""
    refit: InputFile | None = None
    """Traffic that `netsim mqtt replay --refit` saved, to learn from in place of the sources."""
    position: Annotated[Position | None, Label("position", "m")] = None
    """Where it stands, in metres. By default, at (0, 0)."""
    gateways: Annotated[
        Annotated[tuple[Position, ...], Field(min_length=1, max_length=10_000)] | None,
        Label("gateway position", "m"),
    ] = None
    """Its receivers, in place of `position`. A packet that any of them gets counts once."""
    nodes: Annotated[tuple[NodeId, ...], Field(min_length=1, max_length=10_000)] | None = None
    """Its receivers among the nodes of `network.links`. By default, the one of its own name."""
    link: CentreLink | None = None
    """Its own loss, burst, bit_error, delay, jitter and antenna_db."""
    taps: Annotated[
        Annotated[tuple[str, ...], Field(min_length=1)] | None, Label("tapped sensors")
    ] = None
    """The only sensors that it can hear, by id or by group. By default, all."""

    @field_validator("thresholds", mode="wrap")
    @classmethod
    def _explain(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                f'expected "calibrated", "safe", "wald" or [lower, upper] with '
                f"-{MAX_THRESHOLD:g} <= lower < 0 < upper <= {MAX_THRESHOLD:g}, not {value!r}"
            ) from None

    @field_validator("nodes", mode="before")
    @classmethod
    def _one_or_several(cls, nodes: Any) -> Any:
        return [nodes] if isinstance(nodes, str | int) else nodes

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.position and self.gateways:
            raise ValueError("gateways takes the place of position; remove one of them")
        if (self.rule == "fixed") != (self.samples is not None):
            raise ValueError('rule = "fixed" and samples go together')
        for key in ("history", "outcomes"):
            if getattr(self, key) is not None and self.kind != "learning":
                raise ValueError(f'{key} is for kind = "learning"')
        if self.kind == "learning" and self.rule != "sprt":
            raise ValueError('a learning centre needs rule = "sprt"')
        if self.screening and self.kind not in ("matched", "informed"):
            raise ValueError("screening needs the true model, so a matched or informed centre")
        if self.refit and self.kind not in ("matched", "informed"):
            raise ValueError("refit is for a matched or informed centre")
        single = self.rule in ("cusum", "fixed")
        if not single and isinstance(self.thresholds, float):
            raise ValueError("thresholds: an SPRT needs two, as [lower, upper]")
        if single and isinstance(self.thresholds, tuple):
            raise ValueError(f'thresholds: rule = "{self.rule}" needs one number, not a pair')
        if self.rule == "cusum" and isinstance(self.thresholds, float) and self.thresholds <= 0:
            raise ValueError("thresholds: CUSUM's must be positive")
        if self.rule == "fixed" and self.thresholds in ("wald", "safe"):
            raise ValueError('thresholds: a fixed test needs "calibrated" or a number')
        return self

    @property
    def sites(self) -> tuple[Position, ...]:
        """Where each of its receivers stands."""
        return self.gateways or (self.position or (0.0, 0.0),) * len(self.nodes or "1")


class Race(Table):
    """The sensors fall silent once the legitimate centre has decided."""

    cover: Annotated[Number, Field(ge=0, le=1e6), Label("mean cover traffic", "reports")] = 16.0
    """The mean number of meaningless reports sent first. With 0, the last gives all away."""


DEFAULT_KINDS = {"lfc": "matched", "efc": "mismatched"}
"""The centres of a scenario that lists none. These names keep their kind unless told otherwise."""


def default_centres(table: Mapping[str, Any]) -> dict[str, Any]:
    """The `centres` of a scenario's table that lists none."""
    if table.get("meters") is not None:
        return {"faults": {}}
    groups = table.get("sensors") if isinstance(table.get("sensors"), list | tuple) else ()
    given = (getattr(group, "model_fields_set", group) for group in groups or [{"source"}])
    sourced = any(not isinstance(keys, dict | set) or "source" in keys for keys in given)
    return {name: {} for name in (DEFAULT_KINDS if sourced else ["lfc"])}
