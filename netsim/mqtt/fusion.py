"""`fuse`: fusion centres on the live stream.

Each turn reads what has arrived, stores it in one transaction, and only then answers. So the
transactions grow with the load, and a lone report waits for nothing.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from agents.packet import SymbolBatch
from netsim.engines.centres import Decision
from netsim.engines.custom import Custom
from netsim.errors import InputError, check_positive, hypothesis_number
from netsim.mqtt.address import Broker, as_broker
from netsim.mqtt.centres import chosen, is_legitimate, records_of
from netsim.mqtt.client import Connection, Message
from netsim.mqtt.gauge import Gauge, Snapshot
from netsim.mqtt.intake import Intake
from netsim.mqtt.journal import Journal
from netsim.mqtt.station import Station, check_journal, journal_facts
from netsim.mqtt.wire import ack_payload
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import load_model

if TYPE_CHECKING:
    from netsim.mqtt.mixed import PacedWorld, Simulation

log = logging.getLogger(__name__)

_LONGEST_WAIT, _SECONDS_BETWEEN_TICKS = 0.1, 0.5


@dataclass
class Goal:
    """What a scripted test waits for. Only this run's decisions count, not a journal's old ones."""

    lead: str
    until: int | None
    expect: int | None
    made: int = 0
    unexpected: int = 0

    def note(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if self.made != self.until and decision.hypothesis is not None:
                self.made += decision.centre == self.lead
                self.unexpected += self.expect not in (None, decision.hypothesis)

    @property
    def over(self) -> bool:
        return self.made == self.until if self.until else self.unexpected > 0

    @property
    def failure(self) -> str | None:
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
        station = Station(stored, custom)
        readings = station.totals["readings"]
        world = simulation.start(model, station.lead.name, readings, custom) if simulation else None
        gaps = accept_gaps or not answers
        intake = Intake(stored.roster, stored.next_of, gaps, world.ids if world else (), sided)
        goal = Goal(station.lead.name, until, expected)
        loop = _Loop(connection.establish(), intake, station, goal, world)
        loop.answers, loop.publishes, loop.on_decision = answers, publish_decisions, on_decision
        role = "acknowledging" if answers else "only listening"
        log.info("ready: %s on %s at %s", role, connection.topic, broker)
        loop.run(
            Gauge(model, connection, intake, station, watch), duration or math.inf, stop or Event()
        )
        return station.summary() | station.findings() | {"failure": goal.failure}


@dataclass
class _Loop:
    connection: Connection
    intake: Intake
    station: Station
    goal: Goal
    world: "PacedWorld | None"
    answers: bool = False
    publishes: bool = False
    on_decision: Callable[[Decision], None] | None = None
    _ticked: float = 0.0

    def run(self, gauge: Gauge, duration: float, stop: Event) -> None:
        start = time.monotonic()
        gauge.show()
        while not (self.goal.over or stop.is_set() or time.monotonic() - start >= duration):
            seconds = self.world.idle_for(time.monotonic() - start) if self.world else _LONGEST_WAIT
            messages = self.connection.poll(min(seconds, _LONGEST_WAIT))
            gauge.turn_began()
            reports = self._receive(messages)
            if self.world:
                self._simulate(self.world, time.monotonic() - start)
            self._note_the_time()
            self._store_and_answer(reports)
            gauge.turn_ended()
        gauge.show()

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
            now, deadlines = time.time(), (centre.deadline for centre in self.station.centres)
            if any(deadline is not None and deadline <= now for deadline in deadlines):
                self._ticked = time.monotonic()
                self.intake.runs.append(SymbolBatch("", "", 0, 0, 0, now, b""))

    def _reached_goal(self) -> bool:
        """Asked after each report, so that none is taken after the one that ends the run."""
        self.goal.note(self.station.decide(self.intake.runs))
        return self.goal.over

    def _store_and_answer(self, reports: list[tuple[str, str]]) -> None:
        decisions = self._store()
        broker, next_of = self.connection.broker, self.intake.next_of
        if self.publishes:
            legitimate = {centre.name for centre in self.station.centres if centre.legitimate}
            secrets = [each for each in decisions if each.centre in legitimate]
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
        runs, counts = self.intake.runs, self.intake.counts
        self.goal.note(self.station.decide(runs))
        decisions = self.station.store(runs, counts) if runs or counts else []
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
