"""The one contract of a fusion centre, and the table of the rules that a scenario can name."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol, Self

from agents.arrays import Floats, Ints
from agents.packet import Packet

RULES = {
    "sprt": "agents.fusion:SequentialTest",
    "cusum": "agents.fusion:SequentialTest",
    "fixed": "agents.fusion:SequentialTest",
}
"""For each `rule` of a scenario, a class of `FusionCentre` that is made from a `CentreSpec`."""
_LEARNER = "agents.learning:Learner"


@dataclass(frozen=True, slots=True)
class Verdict:
    """The judgement of one home in one window, or over an incident. Times are on its clock.

    An incident is one lasting fault. It has a verdict when it is raised, and one when it ends.
    """

    meter: str
    start: datetime
    """Of the window, or the estimated one of the incident."""
    alarm: bool | None
    """None if too few of the window's symbols came. False once an incident has ended."""
    tests: tuple[str, ...]
    """Those that raised the alarm."""
    coverage: float
    """The share of the window's slots whose symbol came. For an incident, of its last window's."""
    samples: int = field(default=0, compare=False, repr=False)
    evidence: float | None = None
    """Of an alarm: the natural logarithm of the odds that its bits give for a fault."""
    factor: float | None = None
    """Under `low` and `high`: the estimated ratio of the readings to the true ones."""
    raised: datetime | None = None
    """Only of an incident: the end of the symbols that showed it."""
    ended: datetime | None = None

    @property
    def hypothesis(self) -> int | None:
        """What it counts as among a centre's decisions, of which each judged window is one."""
        return None if self.alarm is None or self.raised else int(self.alarm)

    @classmethod
    def from_dict(cls, found: dict[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        start, tests = datetime.fromisoformat(found["start"]), tuple(found.get("tests", ()))
        more: dict[str, Any] = {key: found.get(key) for key in ("evidence", "factor")}
        more |= {k: datetime.fromisoformat(found[k]) for k in ("raised", "ended") if k in found}
        return cls(found["meter"], start, found.get("alarm"), tests, found["coverage"], **more)

    def to_dict(self) -> dict[str, Any]:
        """As `netsim meters check --json` lists it."""
        found: dict[str, Any] = {"meter": self.meter, "start": self.start.isoformat()}
        if self.alarm is not None:
            found |= {"alarm": self.alarm, "tests": list(self.tests)}
        found["coverage"] = round(self.coverage, 3)
        if self.evidence is not None:
            more = {"evidence": self.evidence, "factor": self.factor}
            more |= {k: t.isoformat() for k in ("raised", "ended") if (t := getattr(self, k))}
            found |= {key: value for key, value in more.items() if value is not None}
        return found


Judgement = int | Sequence[Verdict] | None
"""0 or 1 to decide for that hypothesis, verdicts on several sensors, or None to wait."""

Found = tuple[int, int, Judgement, float]
"""A judgement among batches: the batch, its symbols taken by then, the judgement, the statistic."""


class FusionCentre(Protocol):
    """Anything that decides from packets. It runs unchanged in SimPy, in `fuse` and in `replay`.

    Only `update` is required. A driver also uses any of these that it has:

    - `statistic`: a number, which is recorded with each decision.
    - `deadline` and `tick(time)`: a time or None, and a method that is called when that time comes.
      It returns what `update` does.
    - `persistent = True`: it carries on after a decision, instead of being made afresh.
    - `update_many(batches)`, if persistent: a quicker way to the judgements of `update` and `tick`,
      as a list of `Found`.
    - `state`, for a class in `RULES`: its memory as JSON, which spares a resumed `fuse` a pass
      through its journal.
    """

    def update(self, packet: Packet) -> Judgement:
        """Take one packet. Return 0 or 1 to decide, or None to wait for more."""


class Memory(NamedTuple):
    """A belief about symbols that depend on their sender's earlier ones."""

    pmf: Floats
    """[group, hypothesis, context, symbol]"""
    bits: Ints
    """[group, symbol]: what each symbol counts as in a context."""


class Learning(NamedTuple):
    """How a learning centre cuts up the traffic."""

    episode: int
    """How many reports it takes to be under one hypothesis."""
    beat: float
    """The seconds over which it counts packets."""
    prior_h1: float


@dataclass(frozen=True)
class CentreSpec:
    """All that a centre is told before its first packet, which is never the truth."""

    rule: str
    belief: Floats
    """The pmf that it believes in: [group, hypothesis, observation]."""
    llrs: Ints
    """The log-likelihood ratios of that belief in fixed point: [group, observation]."""
    thresholds: tuple[float, float]
    """Lower and upper, in natural-log units."""
    bounds: tuple[float, float]
    """On false alarms and on misses."""
    learning: Learning | None = None
    samples: int | None = None
    """The length of a fixed test."""
    directions: dict[int, Floats] = field(default_factory=dict)
    """For each correlated group, what side readings are projected on: [symbol, dimension]."""
    memory: Memory | None = None
    leniency: float | None = None
    """If it screens its meters: how many times the usual evidence it takes to name one."""
    tolerance: tuple[float, float] | None = None
    """If it checks its model: the misfit that it allows, for each symbol and in all."""
    retuning: bool = False
    """Whether it is the learner of a journal from 0.1.0, which retunes the public belief."""

    @property
    def watches_senders(self) -> bool:
        """Whether it keeps anything about each sensor."""
        return bool(self.memory or self.leniency or self.tolerance)

    def new_centre(self) -> FusionCentre:
        """A centre of this rule that has seen nothing."""
        centre: FusionCentre = resolve_name(_LEARNER if self.learning else RULES[self.rule])(self)
        return centre
