"""A meter inside an asyncio program."""

import asyncio
import math
import secrets
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from agents.sensor import SensorEncoder
from netsim.errors import InputError, check_positive
from netsim.mqtt.aio.link import Link, end
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.keying import KeyringLike, keys_for
from netsim.mqtt.meter.sender import Sender, Stream, ack_topic
from netsim.mqtt.wire import ReportFormat
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import load_model

MAX_HELD = 1_000_000
_TICK = 0.1


class Meter:
    """One sensor of a scenario, as `meter` gives it."""

    def __init__(self, link: Link, stream: Stream, encoder: SensorEncoder, acks: bool) -> None:
        self._link, self._stream, self._encoder = link, stream, encoder
        self._sender = Sender(link.broker, [stream], acks, link)
        self._turned = asyncio.Event()
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(lambda _: self._turned.set())

    @property
    def unacknowledged(self) -> int:
        """How many symbols it holds."""
        return self._sender.held

    async def send(self, reading: float) -> None:
        """Quantize and flip a reading, and queue its symbol. Waits while a million are held."""
        if not math.isfinite(reading):
            raise InputError(f"a reading must be a finite number, not {reading}; leave it out")
        while self._task.done() or self.unacknowledged >= MAX_HELD:
            await self._next_turn()
        if symbols := self._encoder.encode(time.time(), reading):
            self._sender.add(self._stream, symbols, time.monotonic())
            self._link.wake()
        await asyncio.sleep(0)  # A loop of sends must not starve the connection.

    async def flush(self, linger: float = 30.0) -> None:
        """Wait until all is acknowledged. TimeoutError after `linger` seconds with no progress."""
        delivered, since = self._sender.delivered, time.monotonic()
        while self.unacknowledged or self._link.congested:
            if delivered != self._sender.delivered:
                delivered, since = self._sender.delivered, time.monotonic()
            if time.monotonic() - since > linger:
                cause = self._sender.refusal or self._sender.remedy
                raise TimeoutError(f"{self.unacknowledged:,} symbols are unacknowledged: {cause}")
            await self._next_turn()

    async def _next_turn(self) -> None:
        if self._task.done():
            if self._task.cancelled():
                raise InputError("this meter is closed; use it inside its `async with`")
            self._task.result()
        self._turned.clear()
        await self._turned.wait()

    async def _run(self) -> None:
        while True:
            self._sender.receive()
            self._sender.send()
            self._turned.set()
            await self._link.wait(_TICK)


@asynccontextmanager
async def meter(
    scenario: ScenarioLike,
    broker: Broker | str,
    sensor: str,
    overrides: Mapping[str, Any] | None = None,
    *,
    acks: bool = True,
    linger: float = 30.0,
    keyring: KeyringLike | None = None,
) -> AsyncIterator[Meter]:
    """Connect as one of a scenario's sensors, under a new boot. Leaving the block flushes.

    Without `acks`, a symbol is sent once and forgotten, for when only listeners are there.
    """
    check_positive(linger=linger)
    broker = as_broker(broker)
    model = await asyncio.to_thread(load_model, scenario, overrides, deciding=False)
    if model.homes:
        raise InputError("a home of [meters] keeps its past day on a disk; use mqtt.gateway")
    group = model.registry.require(sensor)
    encoder = await asyncio.to_thread(SensorEncoder, model.sensors[group])
    keyed = bool(model.groups[group].cipher)
    keys = await asyncio.to_thread(keys_for, model, keyring, keyed)
    if keyed:
        keys.require(sensor)
    report_format = ReportFormat(model.public_digest(group), keys if keyed else None)
    stream = Stream(sensor, secrets.token_hex(8), report_format)
    async with Link(broker, ack_topic(broker, [sensor])) as link:
        running = Meter(link, stream, encoder, acks)
        try:
            yield running
            await running.flush(linger)
        finally:
            await end(running._task)
