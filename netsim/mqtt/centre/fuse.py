"""`fuse`: fusion centres on the live stream.

Each turn reads what has arrived, stores it in one transaction, and only then answers. So the
transactions grow with the load, and a lone report waits for nothing.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import to_json

from agents.packet import SymbolBatch
from netsim.engines.centres import Decision
from netsim.engines.custom import Custom
from netsim.errors import InputError, check_positive, hypothesis_number
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.centre.intake import Intake
from netsim.mqtt.centre.journal import Journal
from netsim.mqtt.centre.records import Standing, chosen, is_legitimate, records_of
from netsim.mqtt.centre.status import JournalledCentres, check_journal, journal_facts, silences_of
from netsim.mqtt.client import Connection, Message
from netsim.mqtt.wire import ack_payload
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import Model, load_model

_SECONDS_BETWEEN_VIEWS, _SECONDS_BETWEEN_ROLL_CALLS, _SMOOTHING = 0.1, 2.0, 2.0
_ROLL_CALL_SHARE = 0.02
"""A huge fleet is called less often, so that calling takes no more than this share of the time."""

_NAMED = 3


class Snapshot(NamedTuple):
    """What a running `fuse` shows of itself."""

    summary: dict[str, Any]
    standings: dict[str, Standing | None]
    connected: bool
    rate: float
    """Readings a second, smoothed over about two seconds."""
    lag: float
    """The most seconds that a report may lately have waited here before it was stored."""
    silent: int
    some_silent: list[str]


class _Metrics:
    def __init__(
        self,
        model: Model,
        connection: Connection,
        intake: Intake,
        journalled: JournalledCentres,
        watch: Callable[[Snapshot], None] | None,
    ) -> None:
        self._connection, self._intake, self._journalled = connection, intake, journalled
        self._watch, self._registry = watch, model.registry
        self._silences = silences_of(model)
        self._started = self._shown = self._called = self._waiting_since = time.monotonic()
        self._readings, self._rate, self._lag = journalled.totals["readings"], 0.0, 0.0
        self._silent: tuple[int, list[str]] = 0, []
        self._caught_up = True

    def turn_began(self) -> None:
        if self._caught_up:
            self._waiting_since = time.monotonic()
        self._caught_up = self._connection.drained

    def turn_ended(self) -> None:
        now = time.monotonic()
        self._lag = max(self._lag, now - self._waiting_since)
        if now - self._shown >= _SECONDS_BETWEEN_VIEWS:
            self.show()

    def show(self) -> None:
        if self._watch is None:
            return
        now, journalled = time.monotonic(), self._journalled
        seconds, readings = max(now - self._shown, 1e-9), journalled.totals["readings"]
        weight = max(1 - math.exp(-seconds / _SMOOTHING), seconds / (now - self._started + 1e-9))
        self._rate += weight * ((readings - self._readings) / seconds - self._rate)
        if now - self._called >= _SECONDS_BETWEEN_ROLL_CALLS:
            self._silent = self._roll_call(now - self._started)
            self._called = now + (time.monotonic() - now) / _ROLL_CALL_SHARE
        standings = {centre.name: centre.standing() for centre in journalled.centres}
        state = self._connection.subscribed, self._rate, self._lag, *self._silent
        self._watch(Snapshot(journalled.summary(), standings, *state))
        self._shown, self._readings = now, readings
        self._lag *= math.exp(-seconds / _SMOOTHING)

    def _roll_call(self, running_for: float) -> tuple[int, list[str]]:
        """Count without listing the registry, which may be far larger than those who ever spoke."""
        now, registry, silences = time.time(), self._registry, self._silences
        due = {group for group, silence in enumerate(silences) if running_for >= silence}
        lively = {
            sensor
            for sensor, heard in self._intake.heard.items()
            if (group := registry.require(sensor)) in due and now - heard < silences[group]
        }
        count = sum(registry.groups[group].size for group in due) - len(lively)
        silent = (
            each for group in sorted(due) for each in registry.ids(group) if each not in lively
        )
        return count, list(islice(silent, min(count, _NAMED)))


if TYPE_CHECKING:
    from netsim.mqtt.centre.simulation import PacedWorld, Simulation

log = logging.getLogger(__name__)

_LONGEST_WAIT, _SECONDS_BETWEEN_TICKS = 0.1, 0.5


@dataclass
class _Expectation:
    """What a scripted test waits for. Only this run's decisions count, not a journal's old ones."""

    lead: str
    until: int | None
    expect: int | None
    made: int = 0
    unexpected: int = 0
    doubt: str = ""

    def note(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if self.made != self.until and decision.hypothesis is not None:
                self.made += decision.centre == self.lead
                self.unexpected += self.expect not in (None, decision.hypothesis)
                self.doubt = self.doubt or decision.doubt * (self.expect is not None)

    @property
    def over(self) -> bool:
        return self.made == self.until if self.until else bool(self.unexpected or self.doubt)

    @property
    def failure(self) -> str | None:
        if self.doubt:
            return f"expected h{self.expect}, but the traffic does not fit the model: {self.doubt}"
        if self.unexpected:
            return f"expected h{self.expect}, but {self.unexpected} of the decisions differed"
        if self.made < (needed := self.until or int(self.expect is not None)):
            return f"{self.lead} made {self.made} of the {needed} decisions that were needed"
        return None


def fuse(
    scenario: ScenarioLike,
    broker: Broker | str,
    journal: Path | str,
    overrides: Mapping[str, Any] | None = None,
    *,
    centre: str | None = None,
    until: int | None = None,
    expect: str | None = None,
    duration: float | None = None,
    accept_gaps: bool = False,
    listen: bool = False,
    publish_decisions: bool = False,
    simulation: "Simulation | None" = None,
    custom: Custom | None = None,
    on_decision: Callable[[Decision], None] | None = None,
    watch: Callable[[Snapshot], None] | None = None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Run centres until the goal, the duration or `stop`, and return the journal's totals.

    The detectors of `custom` replace centres, and its other parts serve any `simulation`.
    `watch` is first called when the centre is subscribed. The result's "failure" says why `until`
    or `expect` was not met, and is otherwise None.
    """
    check_positive(until=until, duration=duration)
    expected = None if expect is None else hypothesis_number(expect, "expect")
    broker, model = as_broker(broker), load_model(scenario, overrides)
    if custom := custom or (simulation.custom if simulation else None):
        custom.check(model)
    facts = journal_facts(model, records := chosen(records_of(model), centre, custom))
    answers = not listen and any(map(is_legitimate, records.values()))
    if publish_decisions and not answers:
        raise InputError("a centre that only listens publishes nothing; drop --publish-decisions")
    is_sided = any(group.side for group in model.registry.groups)
    sides = [broker.topic(f"side/{name}", "+") for name in records if is_sided]
    connection = Connection(broker, broker.topic("reports", "+"), *sides)
    with Journal(journal, facts) as stored, connection:
        check_journal(stored, facts)
        sided = list(stored.records) * is_sided
        journalled = JournalledCentres(stored, custom)
        readings = journalled.totals["readings"]
        world = (
            simulation.start(model, journalled.lead.name, readings, custom) if simulation else None
        )
        gaps = accept_gaps or not answers
        intake = Intake(stored.registry, stored.next_of, gaps, world.ids if world else (), sided)
        goal = _Expectation(journalled.lead.name, until, expected)
        loop = _Loop(connection.establish(), intake, journalled, goal, world)
        loop.answers, loop.publishes, loop.on_decision = answers, publish_decisions, on_decision
        for note in stored.records[journalled.lead.name].get("notes", ()):
            log.warning("%s", note)
        role = "acknowledging" if answers else "only listening"
        log.info("ready: %s on %s at %s", role, connection.topic, broker)
        loop.run(
            _Metrics(model, connection, intake, journalled, watch),
            duration or math.inf,
            stop or Event(),
        )
        return journalled.summary() | journalled.findings() | {"failure": goal.failure}


@dataclass
class _Loop:
    connection: Connection
    intake: Intake
    journalled: JournalledCentres
    goal: _Expectation
    world: "PacedWorld | None"
    answers: bool = False
    publishes: bool = False
    on_decision: Callable[[Decision], None] | None = None
    _ticked: float = 0.0

    def run(self, metrics: _Metrics, duration: float, stop: Event) -> None:
        start = time.monotonic()
        metrics.show()
        while not (self.goal.over or stop.is_set() or time.monotonic() - start >= duration):
            seconds = self.world.idle_for(time.monotonic() - start) if self.world else _LONGEST_WAIT
            messages = self.connection.poll(min(seconds, _LONGEST_WAIT))
            metrics.turn_began()
            reports = self._receive(messages)
            if self.world:
                self._simulate(self.world, time.monotonic() - start)
            self._note_the_time()
            self._store_and_answer(reports)
            metrics.turn_ended()
        metrics.show()

    def _receive(self, messages: list[Message]) -> list[tuple[str, str]]:
        reports, now, reported = [], time.time(), self.connection.broker.topic("reports")[:-1]
        for message in messages:
            kind, _, sensor = message.topic.rpartition("/")
            if kind == reported:
                boot = self.intake.receive(sensor, message.payload, message.retain, now)
            else:
                centre = kind.rpartition("/")[2]
                boot = self.intake.receive_side(
                    centre, sensor, message.payload, message.retain, now
                )
            if boot is not None:
                reports.append((sensor, boot))
            if self.goal.until and self._reached_goal():
                break
        return reports

    def _simulate(self, world: "PacedWorld", seconds: float) -> None:
        for sensor, group, report, slots in world.advance(seconds):
            if self.goal.until and self._reached_goal():
                break
            self.intake.admit(sensor, group, report, time.time(), slots)

    def _note_the_time(self) -> None:
        due = time.monotonic() - self._ticked >= _SECONDS_BETWEEN_TICKS and not self.goal.over
        if due and self.connection.subscribed:
            now, deadlines = time.time(), (centre.deadline for centre in self.journalled.centres)
            if any(deadline is not None and deadline <= now for deadline in deadlines):
                self._ticked = time.monotonic()
                self.intake.batches.append(SymbolBatch("", "", 0, 0, 0, now, b""))

    def _reached_goal(self) -> bool:
        """Asked after each report, so that none is taken after the one that ends the run."""
        self.goal.note(self.journalled.decide(self.intake.batches))
        return self.goal.over

    def _store_and_answer(self, reports: list[tuple[str, str]]) -> None:
        decisions = self._store()
        broker, next_of = self.connection.broker, self.intake.next_of
        if self.publishes:
            legitimate = {centre.name for centre in self.journalled.centres if centre.legitimate}
            secrets = [each for each in decisions if each.centre in legitimate and not each.doubt]
            self.connection.publish([_announcement(broker, each) for each in secrets])
        if self.answers:
            acks = broker.topic("acks")
            self.connection.publish(
                [(acks + each[0], ack_payload(each[1], next_of(*each))) for each in reports]
            )
        for decision in decisions:
            if self.world:
                self.world.announce(decision)
            if self.on_decision:
                self.on_decision(decision)

    def _store(self) -> list[Decision]:
        batches, counts = self.intake.batches, self.intake.counts
        self.goal.note(self.journalled.decide(batches))
        decisions = self.journalled.store(batches, counts) if batches or counts else []
        self.intake.stored()
        return decisions


def _announcement(broker: Broker, decision: Decision) -> tuple[str, bytes]:
    topic = broker.topic("decisions", decision.centre)
    if decision.verdict:
        return topic, to_json(decision.verdict.to_dict())
    content = {
        "decision": f"h{decision.hypothesis}",
        "reading": decision.reading,
        "samples": decision.samples,
        "time": decision.time,
    }
    return topic, to_json(content)
