"""The rows of bench_interfaces that need a broker. Each measurement has a Mosquitto of its own."""

import asyncio
import json
import math
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.bench_mqtt import CONNECT, METERS, bench, burst, packet, send, with_keys
from benchmarks.harness import Feature, Usage, command, seconds_of
from netsim import mqtt
from tests.mqtt.rig import Rig

DEVICES, POINTER = "tele/{id}/SENSOR", "/ENERGY/Power"


class Service(NamedTuple):
    """Something that runs until it is stopped, and the bytes that give it its work."""

    rig: Rig
    words: list[Any]
    arguments: list[Any]
    options: dict[str, Any]
    traffic: Callable[[], bytes]
    """Called once it is ready, since reports that were sealed before that are stale."""


def deliver(rig: Rig, traffic: bytes, readings: int) -> None:
    send(rig, traffic)
    reached: dict[int, float] = {}
    while (stored := mqtt.status(rig.journal)["readings"]) < readings:
        since = reached.setdefault(stored, time.monotonic())
        assert time.monotonic() < since + 20, f"only {stored:,} of {readings:,} were stored"
        time.sleep(0.05)


def served(name: str, count: int, set_up: Callable[[], AbstractContextManager[Service]]) -> Feature:
    """Its start, its work until all the readings are in the journal, and its stop."""

    def working(service: Service) -> float:
        return seconds_of(partial(deliver, service.rig, service.traffic(), count))

    def whole() -> Usage:
        with set_up() as service:
            process = service.rig.command(name, *service.words)
            seconds = seconds_of(process.ready) + working(service)
            megabytes = process.megabytes("VmHWM")
            return Usage(seconds + seconds_of(process.stop), megabytes)

    def call() -> float:
        with set_up() as service:
            start = time.perf_counter()
            job = service.rig.job(getattr(mqtt, name), *service.arguments, **service.options)
            return time.perf_counter() - start + working(service) + seconds_of(job.stop)

    return Feature(whole, call)


@contextmanager
def with_centre() -> Iterator[Rig]:
    with bench() as rig:
        rig.command("fuse", "--journal", rig.journal).ready()
        yield rig


def fuse(messages: int, keyed: bool = False) -> Feature:
    @contextmanager
    def set_up() -> Iterator[Service]:
        with bench() as rig:
            keyring, keys = with_keys(rig) if keyed else (None, None)
            words = ["--journal", rig.journal, *["--keyring", keyring] * keyed]
            traffic = partial(burst, messages, 1, 0, keys=keys)
            yield Service(rig, words, [rig.journal], {"keyring": keyring}, traffic)

    return served("fuse", messages, set_up)


def gateway(messages: int) -> Feature:
    def reading(number: int) -> bytes:
        topic = DEVICES.format(id=f"meter-{number % METERS}").encode()
        payload = json.dumps({"ENERGY": {"Power": number % 7 / 4 - 1}}).encode()
        return packet(0x30, struct.pack("!H", len(topic)) + topic + payload)

    @contextmanager
    def set_up() -> Iterator[Service]:
        with with_centre() as rig:
            outbox, traffic = rig.folder / "outbox.db", b"".join(map(reading, range(messages)))
            words = ["--from-topic", DEVICES, "--pointer", POINTER, "--outbox", outbox]
            arguments = [None, mqtt.Device(DEVICES, POINTER), outbox]
            yield Service(rig, words, arguments, {}, lambda: CONNECT + traffic)

    return served("gateway", messages, set_up)


def fleet(readings: int) -> Feature:
    """Emulated meters, as fast as a centre acknowledges them."""
    symbols = readings // METERS

    def whole() -> Usage:
        with with_centre() as rig:
            options = "--broker", rig.url, "--flat-out", "--symbols", str(symbols)
            return command("mqtt", "meters", str(rig.scenario), *options)

    def call() -> float:
        with with_centre() as rig:
            traffic = mqtt.Traffic(symbols=symbols)
            return seconds_of(lambda: mqtt.meters(rig.scenario, rig.url, traffic, speed=math.inf))

    return Feature(whole, call)


def asyncio_pair(readings: int) -> Feature:
    """One meter and one listener in one loop."""

    async def talk(rig: Rig) -> None:
        async with (
            mqtt.aio.listener(rig.scenario, rig.url) as listener,
            mqtt.aio.meter(rig.scenario, rig.url, "meter-0", acks=False) as meter,
        ):
            packets = listener.packets()
            for number in range(readings):
                await meter.send(number % 7 / 4 - 1)
            for _ in range(readings):
                await anext(packets)

    def call() -> float:
        with bench() as rig:
            return seconds_of(lambda: asyncio.run(talk(rig)))

    return Feature(None, call)


def journal(readings: int, file: Path) -> Path:
    """A journal of so many readings, a hundred to a message."""
    with bench() as rig:
        rig.journal = file
        centre = rig.job(mqtt.fuse, file)
        deliver(rig, burst(readings // 100, 100, 0), readings // 100 * 100)
        centre.stop()
    return file
