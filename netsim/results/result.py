"""The answer to a run. Its fields are the keys of `netsim run --json`."""

from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from agents.calibration.thresholds import Method
from agents.centre import Verdict
from netsim.estimates import Estimate, Figures
from netsim.io.frames import as_frame
from netsim.results.frames import FlatTable
from netsim.results.glance import table_html
from netsim.results.network import NetworkResult
from netsim.results.scoring import Score
from netsim.results.text import as_text
from netsim.scenario.schema import Scenario


class Guesses(Figures):
    """In a race: the share of its guesses that are wrong, if a centre guesses when undecided."""

    statistic: Estimate
    """Guessing by the sign of its statistic."""
    last_symbol: Estimate
    """Guessing by the last symbol that it heard."""
    best: Estimate
    """By whichever of the two is wrong less often, weighted by the priors."""


class Outcome(Figures):
    """One centre under one hypothesis."""

    samples: Estimate
    """Reports used up to the decision. A lower `bound` if any trial was undecided."""
    time: Estimate
    """Seconds up to the decision, likewise."""
    error: Estimate
    """The share of all trials that were decided wrongly."""
    undecided: Estimate
    """The share of all trials that reached the cap or, in a race, the silence."""
    first: Estimate | None = None
    """The share of all trials that it decides strictly before the legitimate centre."""
    first_wrong: Estimate | None = None
    """The share of all trials that it decides first, and wrongly."""
    forced_error: Guesses | None = None
    """Absent if it never had to guess."""


class Decisions(Figures):
    """How many decisions a centre made for each hypothesis."""

    h0: int
    h1: int


class FalseAlarms(Figures):
    """A stream's decisions for H1 before any change."""

    count: int
    """Decisions for H1 before the change."""
    share: Estimate | None = None
    """Their share of all decisions before the change."""
    mean_time: Estimate | None = None
    """Seconds for each false alarm. With none, `value` is the lower bound, and has no `high`."""


class Change(Figures):
    """How a centre noticed the change from H0 to H1."""

    detected: Estimate
    """The share of streams with a decision for H1 after the change."""
    delay: Estimate | None = None
    """Seconds from the change to that decision, in the streams that have one."""
    first: Estimate | None = None
    """The share of streams in which that decision comes strictly before the legitimate centre's."""


class Windows(Figures):
    """A fault detector's verdicts, as shares of one home's windows."""

    judged: Estimate | None
    """Of the windows that have enough readings, those of which enough symbols came in time."""
    false_alarms: Estimate | None = None
    """Of the judged windows with no injected fault, those with an alarm."""
    caught: Estimate | None = None
    """Of the judged windows with an injected fault throughout, those with an alarm."""


class CentreResult(Figures):
    """What one centre achieved: in trials, on a monitored stream, or on homes."""

    kind: str
    rule: str
    thresholds: tuple[float, float] | None = None
    """Lower and upper, in natural-log units, if it is a sequential test."""
    calibration: Method | None = None
    """How the thresholds were found."""
    h0: Outcome | None = None
    h1: Outcome | None = None
    gap: Estimate | None = None
    """Mean samples beyond the legitimate centre's, weighted by the priors. Only if fair."""
    lead: Estimate | None = None
    """Mean seconds by which the legitimate centre decides before it, weighted by the priors.
    On a stream, by which that centre notices the change sooner."""
    summary: str | None = None
    """Who wins, in a sentence."""
    heard: float | None = None
    """In a study of the network alone, the share of reports that it got."""
    decisions: Decisions | None = None
    samples_per_decision: float | None = None
    false_alarms: FalseAlarms | None = None
    change: Change | None = None
    windows: Windows | None = None
    health: dict[str, list[str]] | None = None
    """If it screens its meters: those that it had named at the end of the last stream."""
    shown: tuple[float, ...] | None = None
    """The bounds on false alarms and misses that a finite sample shows, with 97.5% confidence."""
    score: Score | None = None
    """Where a recording has a column of truth: on its held-out part, played as it came."""


class Packets(Figures):
    """Reports that were made, and those that reached the legitimate centre."""

    sent: int
    delivered: int
    late: int | None = None
    """Under [meters], those delivered after their window had closed."""


_StoredVerdict = Annotated[
    Verdict,
    PlainValidator(lambda given: given if isinstance(given, Verdict) else Verdict.from_dict(given)),
    PlainSerializer(Verdict.to_dict),
]


class Result(Figures):
    """The answer of `netsim.run`."""

    engine: str
    schedule: str | None = Field(default=None, exclude=True)
    """Which of the engine's schedules ran. They differ in speed alone."""
    seed: int
    trials: int
    fingerprint: str
    packets: Packets
    centres: dict[str, CentreResult]
    network: NetworkResult | None = None
    windows: list[_StoredVerdict] | None = Field(default=None, repr=False)
    """Under [meters], the legitimate centre's verdicts, as from `netsim meters check`."""
    unchecked: list[_StoredVerdict] | None = Field(default=None, repr=False)
    """Its windows with too few symbols for one."""
    incidents: list[_StoredVerdict] | None = Field(default=None, repr=False)
    """Its lasting faults."""
    unmonitored: list[str] | None = None
    reasons: dict[str, str] | None = None
    """Why each unmonitored home is left out."""
    notes: list[str]
    """What a reader must know before quoting the figures."""
    interrupted: bool
    scenario: Scenario = Field(exclude=True, repr=False)
    """With every default resolved."""

    def to_dict(self) -> dict[str, Any]:
        """What `netsim run --json` prints."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each centre and hypothesis."""
        return as_frame(self._table().columns())

    def _table(self) -> FlatTable:
        table = FlatTable()
        table.add({}, self.to_dict())
        table.priors[0] = self.scenario.test.prior_h1
        return table

    def _repr_html_(self) -> str:
        return table_html(self.scenario.title, self._table(), self.notes)

    def __str__(self) -> str:
        return as_text(self)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `result` covers the trials that had finished."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"\n{result}")
        self.result = result
