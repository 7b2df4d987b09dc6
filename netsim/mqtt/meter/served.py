"""The meters that a gateway speaks for: each one's device, encoder and present boot.

A stored state may be an old backup, whose unfinished symbol has since been drawn and sent. A second
draw would leak it, so such a symbol is given up.
"""

import logging
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agents.packet import SLOT_SHIFT
from agents.sensor import Encoder, SensorEncoder
from netsim.engines.custom import Custom, checked_symbols
from netsim.errors import InputError
from netsim.mqtt.meter.device import Adapter, Device
from netsim.mqtt.meter.outbox import MeterState, Outbox
from netsim.mqtt.meter.routing import ID, is_wild
from netsim.mqtt.meter.sender import Stream
from netsim.mqtt.sealing import Keys
from netsim.mqtt.wire import Payload, ReportFormat, SlotFormat
from netsim.scenario.model import Model
from netsim.scenario.registry import Group

log = logging.getLogger(__name__)

_STALE_SECONDS, _STALE_PERIODS = 60.0, 2


@dataclass(slots=True, eq=False)
class Meter:
    """One device as one of the scenario's sensors."""

    stream: Stream
    adapter: Adapter
    group: Group
    topic: str | None
    """The one topic whose readings it takes, once that is known."""
    spent_slot: int | None
    """The slot that was open in an old state."""

    def take(self, topic: str, payload: Payload, arrival: float) -> list[int]:
        """The symbols that a message completes. It raises `Dropped` if the message is skipped."""
        if topic != self.topic:
            self._claim(topic, payload)
        made = self.adapter.take(payload, arrival)
        symbols = checked_symbols(made, self.group) if self.adapter.custom else made
        return [each for each in symbols if each >> SLOT_SHIFT != self.spent_slot]

    def state(self, now: float) -> MeterState:
        """What the outbox keeps of it."""
        return MeterState(self.adapter.state, now, self.adapter.device.topic, self.topic)

    def _claim(self, topic: str, payload: Payload) -> None:
        """A wildcard may match a device's other topics, but only one may have readings."""
        if is_wild(self.adapter.device.topic):
            self.adapter.device.number_in(payload)
        if self.topic is not None:
            raise InputError(
                f"{self.topic!r:.200} and {topic!r:.200} both have readings, and would be merged "
                f"into the one meter {self.stream.sensor}; name one topic, or give each device its "
                f"own meter with {ID} in the topic or with --devices"
            )
        self.topic = topic


class Meters:
    """Makes a gateway's meters, all under one fresh boot."""

    def __init__(self, model: Model, custom: Custom, outbox: Outbox, keys: Keys) -> None:
        self._model, self._custom, self._outbox, self._keys = model, custom, outbox, keys
        self._boot = secrets.token_hex(8)
        self._digests: dict[int, tuple[str, str]] = {}
        self.by_name: dict[str, Meter] = {}

    def enrol(self, sensor: str) -> MeterState:
        """A sensor's state in the outbox, which must not hold its symbols of another scenario."""
        group = self._model.registry.require(sensor)
        if group not in self._digests:
            self._digests[group] = (
                self._model.traffic_digest([group]),
                self._model.public_digest(group),
            )
        state = self._outbox.enrol(sensor, *self._digests[group])
        self._outbox.set_keyed(sensor, bool(self._model.groups[group].cipher))
        return state

    def undelivered(self) -> list[Stream]:
        """The outbox's earlier boots. Those that must be sealed, and have no key, stay there."""
        streams = []
        for stream in self._outbox.undelivered():
            group = self._model.registry.group_of(sensor := stream.sensor)
            if self._outbox.is_keyed(sensor) or (
                group is not None and self._model.groups[group].cipher
            ):
                if sensor not in self._keys:
                    log.warning("%s has no key here, so its symbols stay in the outbox", sensor)
                    continue
                self._keys.require(sensor)
                stream.report_format.keys = self._keys
            streams.append(stream)
        return streams

    def check_key(self, name: str) -> None:
        """Refuse a keyed meter that has no key."""
        sensor = self._model.sensor_named(name)
        if self._model.groups[self._model.registry.require(sensor)].cipher:
            self._keys.require(sensor, name)

    def add(self, name: str, device: Device) -> Meter:
        """Start the meter that a user calls `name`."""
        self.check_key(name)
        model = self._model
        group = model.registry.require(sensor := model.sensor_named(name))
        stored, adapter = self.enrol(sensor), self._adapter(group, device)
        adapter.state = self._usable(stored, group)
        adapter.forget()
        keys = self._keys if model.groups[group].cipher else None
        report_format = (SlotFormat if model.homes else ReportFormat)(self._digests[group][1], keys)
        meter = self.by_name[name] = Meter(
            Stream(sensor, self._boot, report_format),
            adapter,
            model.registry.groups[group],
            stored.topic if stored.filter == device.topic else None,
            self._spent_slot(stored),
        )
        return meter

    def _adapter(self, group: int, device: Device) -> Adapter:
        """The device with the scenario's encoder, and any that wraps it."""
        model = self._model
        usual: Encoder
        if model.homes:
            trained = model.homes.model
            usual = trained.encoder(trained.meters[group], device.register)
        else:
            usual = SensorEncoder(model.sensors[group])
        wrap = self._custom.encoders.get(model.groups[group].name)
        return Adapter(device, usual, wrap(usual) if wrap else None)

    def _usable(self, stored: MeterState, group: int) -> Mapping[str, Any]:
        """The state, without an old unfinished vector."""
        limit = max(_STALE_SECONDS, _STALE_PERIODS * self._model.groups[group].period)
        if stored.saved is None or abs(time.time() - stored.saved) <= limit or self._model.homes:
            return stored.state
        return {**stored.state, "encoder": None}

    def _spent_slot(self, stored: MeterState) -> int | None:
        now, homes = time.time(), self._model.homes
        if not homes or stored.saved is None or now - stored.saved <= _STALE_SECONDS:
            return None
        then, present = (homes.model.slots.of(homes.model.clock(t)) for t in (stored.saved, now))
        return then if then < present else None
