"""`gateway`: an ordinary device's readings, as one meter's symbols.

Invariants:
- A symbol is on the disk before it is sent, and before its message is confirmed to the broker.
  So it is drawn once, whenever the process dies.
- Nothing but symbols goes upstream, and no reading is logged.
"""

import hashlib
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Event
from typing import Any

from agents.sensor import Encoder, SensorEncoder
from netsim.engines.custom import Custom, checked_symbols
from netsim.errors import check_positive
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.client import Connection, Message, wait
from netsim.mqtt.meter.device import Adapter, Device
from netsim.mqtt.meter.outbox import Outbox
from netsim.mqtt.meter.sender import Sender
from netsim.mqtt.wire import Dropped, ReportFormat, SlotFormat
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import Model, load_model
from netsim.scenario.registry import Group

log = logging.getLogger(__name__)

MAX_HELD = 10_000_000
_TICK = 0.1


def gateway(
    scenario: ScenarioLike,
    broker: Broker | str,
    meter: str,
    device: Device,
    outbox: Path | str,
    overrides: Mapping[str, Any] | None = None,
    *,
    duration: float | None = None,
    custom: Custom | None = None,
    watch: Callable[[dict[str, Any]], None] | None = None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Relay a device until the duration or `stop`, and return the outbox's totals.

    An encoder of `custom` for the meter's group wraps the scenario's own. `watch` is first called
    when the gateway is subscribed.
    """
    check_positive(duration=duration)
    broker, model = as_broker(broker), load_model(scenario, overrides)
    group = model.registry.require(meter := model.sensor_named(meter))
    (custom := custom or Custom()).check(model)
    adapter = _adapter(model, group, device, custom)
    with Outbox(outbox, meter, model.traffic_digest([group])) as stored:
        relay = _Relay(stored, broker, adapter, model.registry.groups[group])
        with relay.source, relay.sender.connection:
            relay.connect()
            log.info("ready: %s at %s reports as %s", device.topic, relay.source.broker, meter)
            end, stop = time.monotonic() + (duration or math.inf), stop or Event()
            while not stop.is_set() and time.monotonic() < end:
                if watch:
                    watch(relay.summary())
                relay.turn()
        return relay.summary()


def _adapter(model: Model, group: int, device: Device, custom: Custom) -> Adapter:
    """The device with the scenario's encoder, and any that wraps it."""
    usual: Encoder
    if model.homes:
        trained = model.homes.model
        if trained.timezone is None and device.time_pointer is None:
            log.warning(
                "the model has no time zone, so its homes are taken to keep UTC; if they do not, "
                "train with --timezone"
            )
        usual = trained.encoder(trained.meters[group], device.register)
    else:
        usual = SensorEncoder(model.sensors[group])
    wrap = custom.encoders.get(model.groups[group].name)
    return Adapter(device, usual, wrap(usual) if wrap else None)


class _Relay:
    def __init__(self, outbox: Outbox, broker: Broker, adapter: Adapter, group: Group) -> None:
        self._outbox, self._adapter, self._group, device = outbox, adapter, group, adapter.device
        self._stream = outbox.stream(SlotFormat() if group.home else ReportFormat())
        adapter.state = {name: outbox.fact(name) for name in adapter.FACTS}
        self.sender = Sender(broker, [self._stream])
        # Another topic gets another session, or the old subscription would live on in it.
        session = hashlib.sha256(f"{outbox.fact('session')}{device.topic}".encode()).hexdigest()
        home = as_broker(device.broker or broker)
        self.source = Connection(home, device.topic, session=f"netsim{session[:16]}")
        self._totals, self._connections = outbox.counts(), 1
        self._taken_before: set[int] = set()
        self._explained: set[str] = set()

    def connect(self) -> None:
        """A home's own broker must be there. The way upstream may come later."""
        upstream = self.sender.connection
        if self.source.establish().resumed:
            self._taken_before = self._outbox.recent_packets()
        else:
            self._outbox.forget_packets()
        while not (upstream.subscribed or upstream.overdue):
            self.turn()
        if not upstream.subscribed:
            log.warning(
                "cannot reach the broker at %s: %s; symbols wait in the outbox",
                upstream.broker,
                upstream.trouble,
            )

    def turn(self) -> None:
        wait([self.source, self.sender.connection], _TICK)
        messages = self.source.poll()
        if self._connections != self.source.count:
            self._connections = self.source.count
            self._adapter.forget()
            self._outbox.forget_packets()
            self._taken_before.clear()
        if messages:
            self._take(messages)
        first = self._stream.first
        self.sender.receive()
        self.sender.send()
        if self._stream.first != first:
            self._outbox.release(self._stream.first)

    def summary(self) -> dict[str, Any]:
        skipped = dict(self._totals)
        return {
            "readings": skipped.pop("readings", 0),
            "symbols": self._stream.first + len(self._stream.held),
            "unacknowledged": len(self._stream.held),
            "skipped": skipped,
        }

    def _take(self, messages: list[Message]) -> None:
        symbols: list[int] = []
        counts = Counter[str]()
        for message in messages:
            try:
                self._admit(message)
                made = self._adapter.take(message.payload, time.time())
                symbols += checked_symbols(made, self._group) if self._adapter.custom else made
                counts["readings"] += 1
            except Dropped as dropped:
                counts[reason := dropped.args[0]] += 1
                if reason not in self._explained:
                    self._explained.add(reason)
                    cause = self._adapter.explain(reason, message.payload)
                    log.info("skipped a message: %s (more of this kind are only counted)", cause)
        packets = [message.mid for message in messages if message.qos]
        self._outbox.add(symbols, self._adapter.state, packets, counts)
        self.source.confirm(messages)
        self._totals.update(counts)
        if symbols:
            self.sender.add(self._stream, symbols, time.monotonic())

    def _admit(self, message: Message) -> None:
        if message.retain:
            raise Dropped("retained")
        if message.qos and message.mid in self._taken_before:
            self._taken_before.remove(message.mid)
            raise Dropped("repeated")
        if message.qos:
            self._taken_before.clear()  # A broker repeats in order, before anything new.
        if self.sender.held >= MAX_HELD:
            raise Dropped("outbox_full")
