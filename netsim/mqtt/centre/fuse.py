"""`fuse`: fusion centres on the live stream.

Each turn reads what has arrived, stores it in one transaction, and only then answers. So the
transactions grow with the load, and a lone report waits for nothing.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from agents.packet import SymbolBatch
from netsim.engines.centres import Decision
from netsim.engines.custom import Custom, as_custom
from netsim.errors import InputError, check_positive, hypothesis_number
from netsim.io.keyring import CENTRE
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.centre.claims import Claims
from netsim.mqtt.centre.expectation import LISTENING_SECONDS, Expectation, Freshness, Goal
from netsim.mqtt.centre.home_assistant import Announcer, HomeAssistant
from netsim.mqtt.centre.intake import Intake
from netsim.mqtt.centre.journal import Journal
from netsim.mqtt.centre.metrics import Metrics, Snapshot
from netsim.mqtt.centre.page import live_page
from netsim.mqtt.centre.page.address import Http
from netsim.mqtt.centre.page.board import Board
from netsim.mqtt.centre.presence import ASKING_SECONDS, Presence, presence_topic
from netsim.mqtt.centre.publishing import Publisher
from netsim.mqtt.centre.records import LiveCentre, chosen, is_legitimate, records_of
from netsim.mqtt.centre.status import JournalledCentres, check_journal, journal_facts
from netsim.mqtt.centre.unsealing import Unsealer
from netsim.mqtt.client import Connection, Message
from netsim.mqtt.keying import KeyringLike, keyed_groups, keys_for
from netsim.mqtt.sealing import Keys
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import Model, load_model

if TYPE_CHECKING:
    from netsim.mqtt.centre.simulation import PacedWorld, Simulation

log = logging.getLogger(__name__)

_LONGEST_WAIT, _SECONDS_BETWEEN_TICKS = 0.1, 0.5
_MOST_EARLY, _LEAST_PATIENCE = 10_000, 30.0


def fuse(
    scenario: ScenarioLike,
    broker: Broker | str,
    journal: Path | str,
    overrides: Mapping[str, Any] | None = None,
    *,
    centre: str | None = None,
    until: int | None = None,
    expect: str | None = None,
    require: Sequence[str] = (),
    duration: float | None = None,
    accept_gaps: bool = False,
    listen: bool = False,
    publish_decisions: bool = False,
    home_assistant: HomeAssistant | bool = False,
    http: Http | int | str | None = None,
    keyring: KeyringLike | None = None,
    simulation: "Simulation | None" = None,
    custom: Custom | None = None,
    on_decision: Callable[[Decision], None] | None = None,
    watch: Callable[[Snapshot], None] | None = None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Run centres until the goal, the duration or `stop`, and return the journal's totals.

    The detectors of `custom` replace centres, and its other parts serve any `simulation`.
    `require` names meters or groups that `expect` must hear. `watch` is first called when the
    centre is ready. The result's "failure" says why `until` or `expect` was not met, or is None.
    One that only listens may have no `keyring`, and then gets nothing of keyed meters.
    `http` serves the live page and /metrics on that port. `home_assistant` implies publishing.
    """
    check_positive(until=until, duration=duration)
    expected = None if expect is None else hypothesis_number(expect, "expect")
    if require and expected is None:
        raise InputError("--require names the meters that --expect must hear; add --expect")
    broker, model = as_broker(broker), load_model(scenario, overrides)
    required = list(model.registry.choose([*map(model.sensor_named, require)])) if require else []
    if custom := custom or (simulation.custom if simulation else None):
        as_custom(custom).check(model)
    built_in = records_of(model)
    facts = journal_facts(model, records := chosen(built_in, centre, custom))
    legitimate = [name for name, record in records.items() if is_legitimate(record)]
    answers, keyed = bool(legitimate) and not listen, keyed_groups(model)
    assistant = HomeAssistant() if home_assistant is True else home_assistant or None
    publish_decisions = publish_decisions or bool(assistant)
    if publish_decisions and not answers:
        option = "--home-assistant" if assistant else "--publish-decisions"
        raise InputError(f"a centre that only listens publishes nothing; drop {option}")
    if assistant and keyed and not assistant.in_clear:
        raise InputError(
            "this scenario seals its decisions, and Home Assistant cannot open them; to let "
            "whoever reads the broker see them, give --home-assistant-in-clear"
        )
    needs_keys = answers and bool(keyed) and (publish_decisions or _any_live(model, simulation))
    keys = keys_for(model, keyring, needs_keys, insider=bool(legitimate))
    if needs_keys and CENTRE not in keys:  # It would not notice a second centre.
        raise InputError(
            f"{keys.path or 'keyring'}: this is a meter's part, without the key {CENTRE}; give the "
            "centre the whole keyring or model, or --listen"
        )
    is_sided = any(group.side for group in model.registry.groups)
    sides = [broker.topic(f"side/{name}", "+") for name in records if is_sided]
    calls = [presence_topic(broker)] * answers + ([assistant.birth_topic] if assistant else [])
    connection = Connection(broker, broker.topic("reports", "+"), *sides, optional=calls)
    page = live_page(http, model, journal, (legitimate or list(records))[0])
    with page as (board, address), Journal(journal, facts) as stored, connection:
        check_journal(stored, facts)
        journalled = JournalledCentres(stored, custom)
        lead, readings = journalled.lead.name, journalled.totals["readings"]
        world = simulation.start(model, lead, readings, custom) if simulation else None
        simulated = world.ids if world else {}
        if both := [each for each in required if each in simulated]:
            raise InputError(f"{both[0]} is simulated, so --require cannot hear it live")
        claims = Claims([*map(model.public_digest, range(len(model.groups)))], facts["silences"])
        gaps, sided = accept_gaps or not answers, list(stored.records) * is_sided
        unsealer = Unsealer(keys, keyed, stored.keyed_since() if keyed else None)
        intake = Intake(stored.registry, stored.next_of, gaps, simulated, sided, claims, unsealer)
        goal, journalled.refused = Goal(lead, until), claims.refused
        freshness = Freshness(lambda sensor: model.groups[model.registry.require(sensor)].period)
        if expected is not None:
            intake.is_fresh = freshness.holds
            goal = Expectation(
                *(lead, until),
                expect=expected,
                make=partial(
                    LiveCentre, registry=stored.registry, sharers=[*stored.records], custom=custom
                ),
                records=stored.records,
                plain=built_in[lead],
                resumed=readings > 0,
                required=required,
                simulated=simulated,
                stale=intake.stale,
                refused=claims.refused,
                patience=duration or max(*facts["silences"], _LEAST_PATIENCE),
            )
        loop = _Loop(connection.establish(), intake, journalled, goal, world, keys)
        loop.on_decision, loop.board = on_decision, board
        if board and model.homes:
            board.decided(stored.decisions(lead))
        if assistant:
            homes = [group.name for group in model.registry.groups if group.home]
            verdicts = stored.decisions(lead) if homes else ()
            loop.announcer = Announcer(assistant, connection, legitimate, homes, verdicts)
        if publish_decisions:
            loop.publisher = Publisher(
                broker, legitimate, keys if keyed else None, bool(model.homes)
            )
        if answers:
            sealed = len(keyed) == len(model.groups) and CENTRE in keys
            loop.presence = Presence(connection, stored.path, keys if sealed else None)
        loop.listen_first(ASKING_SECONDS * answers if expected is None else LISTENING_SECONDS)
        freshness.begin()
        for note in stored.records[lead].get("notes", ()):
            log.warning("%s", note)
        role = "acknowledging" if answers else "only listening"
        if address:
            log.info("the live page is at %s", address)
        log.info("ready: %s on %s at %s", role, broker.topic("reports", "+"), broker)
        loop.run(
            Metrics(model, connection, intake, journalled, watch, board, address),
            duration or math.inf,
            stop or Event(),
        )
        return journalled.summary() | journalled.findings() | {"failure": goal.failure}


def _any_live(model: Model, simulation: "Simulation | None") -> bool:
    """Whether any keyed meter is not simulated."""
    groups, keyed = model.registry.groups, keyed_groups(model)
    simulated = simulation.chosen(model).values() if simulation else ()
    return sum(groups[each].size for each in keyed) > sum(each in keyed for each in simulated)


@dataclass
class _Loop:
    connection: Connection
    intake: Intake
    journalled: JournalledCentres
    goal: Goal
    world: "PacedWorld | None"
    keys: Keys
    presence: Presence | None = None
    """If it acknowledges."""
    publisher: Publisher | None = None
    announcer: Announcer | None = None
    board: Board | None = None
    on_decision: Callable[[Decision], None] | None = None
    _ticked: float = 0.0
    _early: list[tuple[Message, float]] = field(default_factory=list)

    def listen_first(self, seconds: float) -> None:
        """Take nothing until any other centre has had time to answer."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            messages = self._poll(_LONGEST_WAIT / 4)
            self._early += [
                (each, time.time()) for each in messages[: _MOST_EARLY - len(self._early)]
            ]
        if self.presence:
            self.presence.begin()

    def _poll(self, seconds: float) -> list[Message]:
        if not (presence := self.presence):
            return self.connection.poll(seconds)
        presence.keep_calling()
        hearers = {each.topic: each.hear for each in (presence, self.announcer) if each}
        messages = self.connection.poll(seconds)
        reports = [message for message in messages if message.topic not in hearers]
        for message in messages if len(reports) < len(messages) else ():
            if hear := hearers.get(message.topic):
                hear(message)
        return reports

    def run(self, metrics: Metrics, duration: float, stop: Event) -> None:
        start = time.monotonic()
        metrics.show()
        early, self._early = self._early, []
        self._store_and_answer([r for each, now in early for r in self._receive([each], now)])
        while not (self.goal.over or stop.is_set() or time.monotonic() - start >= duration):
            seconds = self.world.idle_for(time.monotonic() - start) if self.world else _LONGEST_WAIT
            messages = self._poll(min(seconds, _LONGEST_WAIT))
            metrics.turn_began()
            self.keys.refresh()
            reports = self._receive(messages, time.time())
            if self.world:
                self._simulate(self.world, time.monotonic() - start)
            self._note_the_time()
            self._store_and_answer(reports)
            metrics.turn_ended()
        if self.publisher:
            self.connection.publish(self.publisher.messages([], last=True))
        if self.announcer:
            self.announcer.take([], last=True)
        metrics.show()

    def _receive(self, messages: list[Message], now: float) -> list[tuple[str, str]]:
        reports, reported = [], self.connection.broker.topic("reports")[:-1]
        for message in () if self.goal.over else messages:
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
        self.goal.note(*self.journalled.decide(self.intake.batches))
        return self.goal.over

    def _store_and_answer(self, reports: list[tuple[str, str]]) -> None:
        answers = self.intake.answers(reports) if self.presence else []
        decisions, acks = self._store(), self.connection.broker.topic("acks")
        if self.publisher:
            self.connection.publish(self.publisher.messages(decisions))
        self.connection.publish([(acks + sensor, answer) for sensor, answer in answers])
        if self.announcer:
            self.announcer.take(decisions)
        if self.board:
            self.board.decided(decisions)
        for decision in decisions:
            if self.world:
                self.world.announce(decision)
            if self.on_decision:
                self.on_decision(decision)

    def _store(self) -> list[Decision]:
        batches, counts = self.intake.batches, self.intake.counts
        self.goal.note(*self.journalled.decide(batches))
        decisions = self.journalled.store(batches, counts) if batches or counts else []
        self.intake.stored()
        return decisions
