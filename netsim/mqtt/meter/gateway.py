"""`gateway`: ordinary devices' readings, as meters' symbols.

Invariants:
- A symbol is on the disk before it is sent, and before its message is confirmed to the broker.
  So it is drawn once, whenever the process dies.
- Each start makes its symbols under a fresh boot, and sends those of earlier boots first.
- Nothing but symbols goes upstream, and no reading is logged.
"""

import logging
import math
import time
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from threading import Event
from typing import Any

from netsim.engines.custom import Custom, as_custom
from netsim.errors import InputError, check_positive
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.client import Connection, Message, wait
from netsim.mqtt.keying import KeyringLike, keyed_groups, keys_for
from netsim.mqtt.meter.device import Device
from netsim.mqtt.meter.outbox import Outbox, Receipt
from netsim.mqtt.meter.routing import Route, Router
from netsim.mqtt.meter.sender import Sender, Stream, ack_topic
from netsim.mqtt.meter.served import Meter, Meters
from netsim.mqtt.sealing import Keys
from netsim.mqtt.wire import UNKNOWN_AGE, Dropped
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import Model, load_model

log = logging.getLogger(__name__)

MAX_HELD = 10_000_000
_TICK, _SECONDS_TO_STOP, _SECONDS_OF_BACKLOG, _SECONDS_UNANSWERED = 0.1, 2.0, 5.0, 10.0
_NAMED = 5
_RECEIPTS_KEPT = 30_000
"""Enough to reach back to a broker's snapshot, and too few for its packet ids to come round."""


def gateway(
    scenario: ScenarioLike,
    broker: Broker | str,
    meter: str | None,
    device: Device | Mapping[str, Device] | Iterable[Route],
    outbox: Path | str,
    overrides: Mapping[str, Any] | None = None,
    *,
    duration: float | None = None,
    keyring: KeyringLike | None = None,
    custom: Custom | None = None,
    watch: Callable[[dict[str, Any]], None] | None = None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Relay devices until the duration or `stop`, and return the outbox's totals and any `failure`.

    For many devices, `meter` is None, and `device` has {id} in its topic, maps meters to devices,
    or is what `read_devices` returns. An encoder of `custom` for a meter's group wraps the
    scenario's own. `watch` is first called when the gateway is subscribed.
    """
    check_positive(duration=duration)
    router = Router(_routes(meter, device))
    broker, model = as_broker(broker), load_model(scenario, overrides, deciding=False)
    (custom := as_custom(custom)).check(model)
    _check_devices(model, router, broker)
    served = {model.registry.require(model.sensor_named(name)) for name in router.named}
    keyed = keyed_groups(model)
    keys = keys_for(model, keyring, needed=bool(keyed if router.patterns else keyed & served))
    if keyed and any(as_broker(each.broker or broker) == broker for each in router.devices):
        log.warning(
            "the devices' own readings are plain, and on the broker that carries the sealed "
            "reports; keep them on the home's own, with --from-broker"
        )
    with Outbox(outbox) as stored:
        with stored.transaction():
            relay = _Relay(stored, broker, model, custom, router, keys)
        with relay.source, relay.sender.connection:
            relay.connect()
            log.info("ready: %s", _described(router, relay.source.broker))
            end, stop = time.monotonic() + (duration or math.inf), stop or Event()
            while not stop.is_set() and time.monotonic() < end:
                if watch:
                    watch(relay.summary())
                relay.turn()
            relay.drain()
            return relay.summary() | {"failure": relay.failure()}


def _routes(
    meter: str | None, device: Device | Mapping[str, Device] | Iterable[Route]
) -> Iterable[Route]:
    if isinstance(device, Device):
        return [(meter, device)]
    if meter is not None:
        raise InputError(f"many devices cannot all be {meter}; each names its own meter")
    return device.items() if isinstance(device, Mapping) else device


def _check_devices(model: Model, router: Router, broker: Broker) -> None:
    if len({as_broker(device.broker or broker) for device in router.devices}) > 1:
        raise InputError("a gateway's devices must share one broker; run a gateway for each broker")
    untimed = any(device.time_pointer is None for device in router.devices)
    if model.homes and model.homes.model.timezone is None and untimed:
        log.warning(
            "the model has no time zone, so its homes are taken to keep UTC; if they do not, "
            "train with --timezone"
        )


def _described(router: Router, source: Broker) -> str:
    if len(router.devices) > 1:
        return f"{len(router.devices):,} topics at {source} report as their meters"
    return f"{router.devices[0].topic} at {source} reports as {next(iter(router.named), 'each id')}"


def _receipt(message: Message) -> Receipt:
    return message.mid, zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))


class _Relay:
    def __init__(
        self,
        outbox: Outbox,
        broker: Broker,
        model: Model,
        custom: Custom,
        router: Router,
        keys: Keys,
    ) -> None:
        self._outbox, self._model, self._router, self._keys = outbox, model, router, keys
        self._meters = meters = Meters(model, custom, outbox, keys)
        if router.patterns:  # Now, so that another scenario's symbols are refused at the start.
            for sensor in outbox.meters():
                if model.registry.group_of(sensor) is not None:
                    meters.enrol(sensor)
        fresh = [meters.add(name, device).stream for name, device in router.named.items()]
        streams = meters.undelivered() + fresh
        sensors = [] if router.patterns else list({stream.sensor for stream in streams})
        upstream = Connection(broker, ack_topic(broker, sensors))
        self.sender = Sender(broker, streams, connection=upstream)
        home, topics = as_broker(router.devices[0].broker or broker), router.subscriptions
        self.source = Connection(home, *topics, session=outbox.session(topics))
        self._totals, self._logins = outbox.counts(), 1
        self._taken_before: set[Receipt] = set()
        self._recent: deque[Receipt] = deque(maxlen=_RECEIPTS_KEPT)
        self._reconnected = False
        self._explained: set[str] = set()
        self._backlog = False
        """Whether messages may be those that the broker kept while the gateway was down."""
        self._answered: set[str] = set()
        self._unanswered = {stream.sensor: time.monotonic() for stream in streams if stream.held}
        """Since when each meter that has had no acknowledgement in this run has held symbols."""
        self._warned = False

    def connect(self) -> None:
        """A home's own broker must be there. The way upstream may come later."""
        upstream = self.sender.connection
        if self.source.establish().resumed:
            self._taken_before, self._backlog = self._outbox.receipts(), True
            self._recent += self._taken_before
        else:
            self._outbox.forget_receipts()
        self._logins = self.source.logins
        deadline = time.monotonic() + _SECONDS_OF_BACKLOG
        while self._backlog and time.monotonic() < deadline:
            self.turn(0)
        self._backlog = False
        while not (upstream.subscribed or upstream.overdue):
            self.turn()
        if not upstream.subscribed:
            log.warning(
                "cannot reach the broker at %s: %s; symbols wait in the outbox",
                upstream.broker,
                upstream.trouble,
            )

    def turn(self, seconds: float = _TICK) -> None:
        wait([self.source, self.sender.connection], seconds)
        messages = self.source.poll()
        self._keys.refresh()
        if self._logins != self.source.logins:
            self._resume()
        self._exchange(messages, self.sender.receive())
        self._backlog = self._backlog and (bool(messages) or not self.source.subscribed)
        oldest = next(iter(self._unanswered.values()), math.inf)
        if not self._warned and time.monotonic() - oldest > _SECONDS_UNANSWERED:
            self._warned = True
            if not self.sender.refusal:
                log.warning("%s", self.failure())

    def _resume(self) -> None:
        """The devices' broker is back, with what it kept, and perhaps with some that was taken."""
        self._logins, self._reconnected = self.source.logins, True
        for meter in self._meters.by_name.values():
            meter.adapter.forget()
        if not self.source.resumed:
            self._outbox.forget_receipts()
            self._recent.clear()
        self._taken_before, self._backlog = set(self._recent), self.source.resumed

    def drain(self) -> None:
        """Give the last symbols a moment to be acknowledged."""
        sender, deadline = self.sender, time.monotonic() + _SECONDS_TO_STOP
        while sender.held and sender.connection.subscribed and time.monotonic() < deadline:
            self._exchange([], sender.receive(_TICK))

    def summary(self) -> dict[str, Any]:
        skipped = dict(self._totals)
        return {
            "meters": len(self._meters.by_name),
            "readings": skipped.pop("readings", 0),
            "symbols": skipped.pop("symbols", 0),
            "unacknowledged": self.sender.held,
            "skipped": skipped,
            "dropped": dict(self.sender.dropped),
        }

    def failure(self) -> str | None:
        """Why a meter's symbols did not reach a centre, if they did not."""
        if self.sender.refusal or not self._unanswered:
            return self.sender.refusal
        names = list(self._unanswered)
        more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
        return (
            f"no centre acknowledged {', '.join(names[:_NAMED])}{more}, whose symbols wait in "
            f"{self._outbox.path}; {self.sender.remedy}"
        )

    def _exchange(self, messages: list[Message], freed: list[Stream]) -> None:
        """One write to the disk, and then what may be said about it."""
        if messages or freed:
            with self._outbox.transaction():
                self._outbox.release(freed)
                taken, mistake = self._take(messages) if messages else ([], None)
            self.source.confirm(taken)
            if mistake:
                raise mistake
        for stream in freed:
            self._answered.add(stream.sensor)
            self._unanswered.pop(stream.sensor, None)
        self.sender.send()

    def _take(self, messages: list[Message]) -> tuple[list[Message], InputError | None]:
        """Store what messages make, up to any that must stop the gateway. Returns those taken."""
        made: dict[Meter, list[int]] = {}
        counts, arrival, now, mistake = Counter[str](), time.time(), time.monotonic(), None
        for number, message in enumerate(messages):
            try:
                self._take_one(message, arrival, made, counts)
            except InputError as error:
                messages, mistake = messages[:number], error
                break
        for meter, symbols in made.items():
            self._outbox.save(sensor := meter.stream.sensor, meter.state(arrival))
            if symbols:
                self._outbox.add(meter.stream, symbols)
                self.sender.add(meter.stream, symbols, now - UNKNOWN_AGE * self._backlog)
                counts["symbols"] += len(symbols)
                if sensor not in self._answered:
                    self._unanswered.setdefault(sensor, now)
        if receipts := [_receipt(message) for message in messages if message.qos]:
            self._outbox.add_receipts(receipts)
            self._recent += receipts
        self._outbox.add_counts(counts)
        self._totals.update(counts)
        return messages, mistake

    def _take_one(
        self, message: Message, arrival: float, made: dict[Meter, list[int]], counts: Counter[str]
    ) -> None:
        topic = message.topic
        try:
            self._admit(message)
            meters = self._meters_of(topic)
        except Dropped as dropped:
            if self._is_first(dropped.args[0], counts):
                self._explain(topic, "; ".join(dropped.args))
            return
        for meter in meters:
            symbols = made.setdefault(meter, [])
            try:
                symbols += meter.take(topic, message.payload, arrival)
                counts["readings"] += 1
            except Dropped as dropped:
                if self._is_first(reason := dropped.args[0], counts):
                    self._explain(topic, meter.adapter.explain(reason, message.payload))

    def _admit(self, message: Message) -> None:
        if message.retain:
            raise Dropped("retained")
        if message.qos and self._taken_before:
            # A broker uses a packet id again, so the id alone shows nothing.
            known = self._taken_before & {_receipt(message), (message.mid, None)}
            if known and (message.dup or self._reconnected):  # A snapshot's repeats are unmarked.
                self._taken_before -= known
                raise Dropped("repeated")
            self._taken_before.clear()  # A broker repeats in order, before anything new.
        if self.sender.held >= MAX_HELD:
            raise Dropped("outbox_full")

    def _meters_of(self, topic: str) -> list[Meter]:
        if not (routes := self._router.find(topic)):
            raise Dropped("unknown_device", "no meter takes this topic")
        return [self._meters.by_name.get(name) or self._start(name, each) for name, each in routes]

    def _start(self, name: str, device: Device) -> Meter:
        """A pattern's meter starts with its first message."""
        try:
            self._model.registry.require(self._model.sensor_named(name))
        except InputError:
            hint = f"the scenario's sensors are {self._model.registry}; add its id to `ids`"
            raise Dropped("unknown_device", hint) from None
        try:
            self._meters.check_key(name)
        except InputError as error:
            raise Dropped("no_key", str(error)) from None
        meter = self._meters.add(name, device)
        self.sender.register(meter.stream)
        return meter

    def _is_first(self, reason: str, counts: Counter[str]) -> bool:
        """Count a skipped message, and say whether it is this run's first of its kind."""
        counts[reason] += 1
        first = reason not in self._explained
        self._explained.add(reason)
        return first

    @staticmethod
    def _explain(topic: str, cause: str) -> None:
        log.info(
            "skipped a message on %.200r: %s (more of this kind are only counted)", topic, cause
        )
