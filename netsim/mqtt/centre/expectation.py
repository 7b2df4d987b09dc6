"""What a scripted test waits for: `--until`, `--expect` and `--require`.

An expectation is about now. It judges only readings that were made since it started, and is met
only if a live meter was heard and each live meter's own symbols agree.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field

from agents.packet import SymbolBatch
from netsim.engines.centres import Decision
from netsim.mqtt.centre.claims import REFUSALS
from netsim.mqtt.centre.records import CentreRecord, LiveCentre, decisions_of
from netsim.mqtt.wire import FRESH, ReportMessage

log = logging.getLogger(__name__)

_REMEDY = "make a recording of the device its source, or use `replay --refit`"
_FULL, _LEAST_PACE = 50, 0.9
LISTENING_SECONDS = 2.2
"""Longer than a meter waits before it sends its backlog again."""
_TO_AGREE, _TO_DISAGREE = 1e-3, 1e-6
"""The error bounds of one meter's own test."""


class Freshness:
    """Tells readings that were made since the start from a backlog.

    netsim's meters give a report's age. Any other meter is taken to send its backlog first, in
    large reports or without a pause. It has one if it was already running, or if it starts with a
    large report that it had no time to make.
    """

    def __init__(self, period_of: Callable[[str], float]) -> None:
        self._start, self._period_of = math.inf, period_of
        self._draining: dict[tuple[str, str], tuple[float, int] | None] = {}
        """When each boot last sent part of its backlog, and how many symbols."""
        self._warned = False

    def begin(self) -> None:
        """From now on readings can be fresh."""
        self._start = time.time()

    def holds(self, sensor: str, report: ReportMessage, now: float) -> bool:
        """Whether all of a report is fresh."""
        key, age, count = (sensor, report["boot"]), report.get("age"), len(report["symbols"])
        if isinstance(age, int | float) or "design" in report:
            self._draining[key] = None
            return now - (age if isinstance(age, int | float) else 0) >= self._start
        if now < self._start:
            self._draining[key] = math.inf, count
            return False
        first = (math.inf, 0) if report["seq"] else (self._start, count) if count >= _FULL else None
        old = False
        if last := self._draining.get(key, first):
            pause, before = now - last[0], last[1]
            had_time = pause >= _LEAST_PACE * max(count, before) * self._period_of(sensor)
            old = pause < 0 or (not had_time if before >= _FULL else pause < FRESH and count > 1)
        if old and not self._warned:
            self._warned = True
            log.warning("%s gives no `age`, so a burst of its symbols counts as a backlog", sensor)
        self._draining[key] = (now, count) if old else None
        return not old


@dataclass
class Goal:
    """So many decisions of the lead centre. Only this run's count, not a journal's old ones."""

    lead: str
    until: int | None
    made: int = 0

    def note(self, batches: Sequence[SymbolBatch], decisions: Sequence[Decision]) -> None:
        """Take new batches, and the journal's decisions on them."""
        for decision in decisions:
            if self.made != self.until and decision.hypothesis is not None:
                self.made += decision.centre == self.lead
                self._judge(decision)

    def _judge(self, decision: Decision) -> None:
        """Any decision will do."""

    @property
    def over(self) -> bool:
        """Whether the run should end."""
        return self.made == self.until

    @property
    def failure(self) -> str | None:
        """Why it was not met, if the run ended now."""
        if self.made < (self.until or 0):
            return f"{self.lead} made {self.made} of the {self.until} decisions that were needed"
        return None


@dataclass(kw_only=True)
class Expectation(Goal):
    """Decisions for one hypothesis, on fresh readings."""

    expect: int
    make: Callable[[str, CentreRecord], LiveCentre]
    records: Mapping[str, CentreRecord]
    plain: CentreRecord
    """The lead centre as the scenario has it, from which each meter's own test is made."""
    resumed: bool
    required: Sequence[str]
    simulated: Container[str]
    stale: set[tuple[str, str, int]]
    """The sensor, boot and number of each new batch that is not fresh."""
    refused: Mapping[str, tuple[str, float]]
    patience: float
    """The seconds that it waits for a meter, after the last decision."""
    _afresh: list[LiveCentre] = field(default_factory=list)
    _testing: dict[str, LiveCentre | None] = field(default_factory=dict)
    _undecided: set[str] = field(default_factory=set)
    _disagrees: str = ""
    _doubt: str = ""
    _unexpected: Counter[str] = field(default_factory=Counter)
    _old: int = 0
    _progress: float = field(default_factory=time.monotonic)

    def note(self, batches: Sequence[SymbolBatch], decisions: Sequence[Decision]) -> None:
        """Once the journal's centres have seen old readings, others judge in their place."""
        fresh = [b for b in batches if (b.sensor, b.boot, b.seq) not in self.stale]
        self._old += sum(len(b.symbols) for b in batches) - sum(len(b.symbols) for b in fresh)
        self.stale.clear()
        if not self._afresh and (self.resumed or self._old):
            self._afresh = [self.make(*each) for each in self.records.items()]
        before = self.made
        super().note(fresh, decisions_of(self._afresh, fresh) if self._afresh else decisions)
        if self.made != before:
            self._progress = time.monotonic()
        for batch in fresh:
            if batch.symbols and batch.sensor not in self.simulated:
                self._test_alone(batch)

    def _judge(self, decision: Decision) -> None:
        self._unexpected.update([decision.centre] * (decision.hypothesis != self.expect))
        self._doubt = self._doubt or decision.doubt

    def _test_alone(self, batch: SymbolBatch) -> None:
        sensor = batch.sensor
        if sensor not in self._testing:  # A fault model's verdicts are each home's own already.
            sequential = self.plain["type"] == "sequential"
            self._testing[sensor] = self.make(self.lead, self._own_test()) if sequential else None
            self._undecided |= {sensor} if sequential else set()
        if sensor in self._undecided:
            self._progress = time.monotonic()
        for decision in test.take([batch]) if (test := self._testing[sensor]) else ():
            self._undecided.discard(sensor)
            if decision.hypothesis != self.expect:
                self._disagrees = self._disagrees or sensor

    def _own_test(self) -> CentreRecord:
        """An SPRT that is quick to agree and slow to disagree, as there may be many meters."""
        (lower, upper), (alpha, beta) = self.plain["thresholds"], self.plain["bounds"]
        heights = [(-lower, -math.log(beta)), (upper, -math.log(alpha))]
        if self.plain["settings"].get("rule", "sprt") != "sprt":
            heights = [(1, 1), (1, 1)]
            agree = -math.log(_TO_AGREE)
        else:
            agree = heights[self.expect][0] * min(1, -math.log(_TO_AGREE) / heights[self.expect][1])
        height, nominal = heights[1 - self.expect]
        disagree = height * max(1, -math.log(_TO_DISAGREE) / nominal)
        pair = [-disagree, agree] if self.expect else [-agree, disagree]
        alone = {"settings": {"kind": "informed"}, "leniency": None, "tolerance": None}
        return self.plain | alone | {"thresholds": pair}

    @property
    def over(self) -> bool:
        """After the last decision it still waits for the meters, as long as they make progress."""
        if self._disagrees or self.refused:
            return True
        wrong = bool(self._unexpected or self._doubt)
        if not self.until or self.made < self.until:
            return wrong and not self.until
        return wrong or not self.failure or time.monotonic() - self._progress > self.patience

    @property
    def failure(self) -> str | None:
        """Why it was not met, if the run ended now."""
        expected, needed = f"expected h{self.expect}, but", self.until or 1
        old = f" ({self._old:,} readings from before the start do not count)" * bool(self._old)
        for sensor, (cause, _) in self.refused.items():
            return f"{expected} {sensor} was refused: {REFUSALS[cause]}"
        if self._doubt:
            return f"{expected} the traffic does not fit the model: {self._doubt}; " + _REMEDY
        if self._unexpected:
            whose = ", ".join(f"{count} of {name}'s" for name, count in self._unexpected.items())
            return f"{expected} {self._unexpected.total()} of the decisions differed ({whose})"
        if self._disagrees:
            return (
                f"{expected} the symbols of {self._disagrees} differed: they say h{1 - self.expect}"
            )
        if self.made < needed:
            return f"{self.lead} made {self.made} of the {needed} decisions that were needed{old}"
        if absent := next((each for each in self.required if each not in self._testing), None):
            return f"{expected} {absent} was not heard{old}"
        if not self._testing:
            return f"{expected} no live meter was heard{old}"
        if self._undecided:
            return f"{expected} {min(self._undecided)} sent too few symbols to show that it agrees"
        return None
