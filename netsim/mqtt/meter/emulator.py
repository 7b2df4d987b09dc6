"""`meters`: an emulated fleet on one connection, paced against the wall clock."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Mapping
from threading import Event
from typing import Any

from netsim.clock import NEVER, SECOND
from netsim.errors import check_positive
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.keying import KeyringLike, keyed_groups, keys_for
from netsim.mqtt.meter.sender import Sender, Stream
from netsim.mqtt.meter.traffic import Traffic, TrafficSource
from netsim.mqtt.sealing import Keys
from netsim.mqtt.wire import ReportFormat, SideFormat, SlotFormat
from netsim.scenario.files import ScenarioLike, load, naming
from netsim.scenario.model import Model, build_model
from netsim.scenario.schema import Scenario
from netsim.scenario.sensors import Threshold

log = logging.getLogger(__name__)

MAX_HELD = 5_000_000
"""With this many symbols unacknowledged, the fleet falls behind instead of growing."""

TOLERANCE = 2.0
"""A fleet holds its rate if no symbol is acknowledged more seconds than this after it was due."""

_SYMBOLS_AT_ONCE, _FLAT_OUT_HELD = 20_000, 100_000
_SHORTEST_TICK, _LONGEST_TICK, _SECONDS_BETWEEN_VIEWS = 0.002, 0.1, 1.0
_SECONDS_TO_STOP, _SLOW = 1.0, 60.0


def meters(
    scenario: ScenarioLike,
    broker: Broker | str,
    traffic: Traffic | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    speed: float = 1.0,
    acks: bool = True,
    linger: float = 30.0,
    keyring: KeyringLike | None = None,
    watch: Callable[[dict[str, Any]], None] | None = None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Emulate meters until their traffic ends or `stop` is set, and return what they achieved.

    `speed` is the scenario's seconds in one real second; infinity means flat out. At the end they
    wait for acknowledgements, and give up after `linger` seconds without one.
    """
    check_positive(speed=None if speed == math.inf else speed, linger=linger)
    broker, written, traffic = as_broker(broker), load(scenario, overrides), traffic or Traffic()
    with naming(scenario):
        model = build_model(written, deciding=False)
    chosen = model.registry.choose([model.sensor_named(name) for name in traffic.meters])
    keyed = keyed_groups(model) & set(chosen.values())
    keys = keys_for(model, keyring, needed=bool(keyed))
    for sensor in (sensor for sensor, group in chosen.items() if group in keyed):
        keys.require(sensor)
    with naming(scenario):
        generator, boot = TrafficSource(model, chosen, traffic), secrets.token_hex(8)
    formats = {
        group: _format(model, written, group, traffic, keys if group in keyed else None)
        for group in set(chosen.values())
    }
    scenario = model.scenario
    if scenario.interacts or any(
        scenario.network.seen_by(c.link).bit_error for c in scenario.centres.values()
    ):
        log.warning(
            "emulated meters have no radio, bit errors, battery or faults; "
            "`fuse --simulate` runs sensors that do"
        )
    streams = [
        Stream(sensor, boot, formats[group], has_holes=model.has_memory)
        for sensor, group in chosen.items()
    ]
    sender = Sender(broker, streams, acks)
    with sender.connection:
        sender.connection.establish()
        log.info("ready: %s meters report to %s", f"{len(streams):,}", broker)
        if (gap := min(group.period for group in model.groups) / speed) >= _SLOW:
            log.info("each reports once in %g s; --speed or --flat-out hurries them", gap)
        fleet, stop = _Fleet(generator, sender, streams, speed, watch), stop or Event()
        while fleet.next_time != NEVER and not stop.is_set():
            fleet.turn()
        fleet.drain(linger, stop)
        return fleet.summary()


def _format(
    model: Model, written: Scenario, group: int, traffic: Traffic, keys: Keys | None
) -> ReportFormat:
    if model.homes:
        return SlotFormat(model.public_digest(group), keys)
    # A default threshold follows the emulated source, which a test may set apart on purpose.
    quantizer = written.sensors[group].quantizer
    follows = isinstance(quantizer, Threshold) and quantizer.at is None
    design = None if follows else model.public_digest(group)
    if (side := model.registry.groups[group].side) and not traffic.recording:
        return SideFormat(list(model.scenario.centres), side, design)
    return ReportFormat(design, keys)


class _Fleet:
    def __init__(
        self,
        generator: TrafficSource,
        sender: Sender,
        streams: list[Stream],
        speed: float,
        watch: Callable[[dict[str, Any]], None] | None,
    ) -> None:
        self._generator, self._sender, self._streams = generator, sender, streams
        self._speed, self._watch, self._paced = speed, watch, speed != math.inf
        self._room = MAX_HELD if self._paced else max(_FLAT_OUT_HELD, 4 * len(streams))
        at_once = _SYMBOLS_AT_ONCE if self._paced else max(_SYMBOLS_AT_ONCE, len(streams))
        self._stride = math.ceil(at_once / generator.rate * SECOND)
        self._start = self._made_at = time.monotonic()
        self._shown = -math.inf
        self.next_time = generator.next_time

    def turn(self) -> None:
        self._exchange(self._idle_for())
        now = time.monotonic()
        if self._idle_for() > 0:
            return
        until, due = self.next_time + self._stride, now
        if self._paced:
            until = min(until, math.ceil((now - self._start) * self._speed * SECOND) + 1)
            due = self._wall_time(self.next_time)
        for number, symbols in self._generator.advance(min(until, NEVER)):
            self._sender.add(self._streams[number], symbols, due)
        self.next_time, self._made_at = self._generator.next_time, now
        self._sender.send()

    def drain(self, linger: float, stop: Event) -> None:
        sender = self._sender
        deadline, stopping = time.monotonic() + linger, False
        while (sender.held or sender.connection.congested) and time.monotonic() < deadline:
            held = sender.held
            self._exchange(_LONGEST_TICK)
            if stop.is_set() and not stopping:
                deadline, stopping = time.monotonic() + _SECONDS_TO_STOP, True
            elif sender.held < held and not stopping:
                deadline = time.monotonic() + linger

    def summary(self) -> dict[str, Any]:
        generator, sender, now = self._generator, self._sender, time.monotonic()
        late = 0.0 if self.next_time == NEVER else now - self._wall_time(self.next_time)
        behind = max(sender.longest_wait, sender.waiting_for(), late)
        return {
            "meters": len(self._streams),
            "made": generator.made,
            "lost": generator.lost,
            "delivered": sender.delivered,
            "unacknowledged": sender.held,
            "messages": sender.messages,
            "timeouts": sender.timeouts,
            "dropped": dict(sender.dropped),
            "seconds": now - self._start,
            "rate": (sender.delivered + generator.lost) / max(now - self._start, 1e-9),
            "requested_rate": generator.rate * self._speed if self._paced else None,
            "behind": behind if self._paced else None,
            "shortfall": self._paced and behind > TOLERANCE,
            "failure": self._failure(),
        }

    def _failure(self) -> str | None:
        """The centre's refusal, or that nothing has been acknowledged in time."""
        sender = self._sender
        if sender.refusal or sender.delivered or not (sender.held and sender.timeouts):
            return sender.refusal
        return f"no centre answers: {sender.remedy}; if there are only listeners, use --no-acks"

    def _exchange(self, seconds: float) -> None:
        if self._watch and time.monotonic() - self._shown >= _SECONDS_BETWEEN_VIEWS:
            self._shown = time.monotonic()
            self._watch(self.summary())
        self._sender.receive(0 if self._sender.can_send else seconds)
        self._sender.send()

    def _wall_time(self, scenario_time: int) -> float:
        return self._start + scenario_time / SECOND / self._speed

    def _idle_for(self) -> float:
        """Seconds until more symbols should be made. Those of one short tick are made together."""
        if self._sender.held >= self._room:
            return _LONGEST_TICK
        if not self._paced:
            return 0.0
        due = max(self._wall_time(self.next_time), self._made_at + _SHORTEST_TICK)
        return min(due - time.monotonic(), _LONGEST_TICK)
