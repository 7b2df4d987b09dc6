"""The MQTT bridge on Mosquitto, beside a plain aiomqtt subscriber that stores nothing.

python -m benchmarks.bench_mqtt [CASE ...] [--hold SECONDS]
"""

import argparse
import asyncio
import json
import random
import socket
import struct
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

from benchmarks.harness import DATA, report
from netsim import mqtt
from tests.mqtt import sealed
from tests.mqtt.rig import MOSQUITTO, Rig, eventually, free_port

SCENARIO = """
[test]
alpha = 1e-6
beta = 1e-6
[[sensors]]
name = "meter"
count = {count}
source = {{ kind = "gaussian" }}
flip = [0.0, 0.1]
"""
METERS = 100
# A burst must wait at the broker, so that the subscriber alone sets the rate.
ROOMY = "allow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true"


@contextmanager
def bench(meters: int = METERS, settings: str = ROOMY) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.scenario.write_text(SCENARIO.format(count=meters))
        rig.broker(settings=settings)
        yield rig


def packet(kind: int, body: bytes) -> bytes:
    size, length = len(body), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([kind]) + length + bytes([size]) + body


CONNECT = packet(0x10, b"\0\4MQTT\4\2\0\0\0\5burst")


def burst(
    messages: int, batch: int, qos: int, meters: int = METERS, keys: dict | None = None
) -> bytes:
    """A whole client's bytes, made beforehand: no Python publisher is as fast as a subscriber."""
    packets, chance = [CONNECT], random.Random(1)
    pool = [chance.choices((0, 1), (0.72, 0.28), k=batch) for _ in range(997)]
    for index in range(messages):
        topic = f"netsim/reports/{(meter := f'meter-{index % meters}')}".encode()
        content = {"boot": "b", "seq": index // meters * batch, "symbols": pool[index % 997]}
        payload = (
            sealed.report(keys[meter][0], meter, **content)
            if keys
            else json.dumps(content).encode()
        )
        head = struct.pack("!H", len(topic)) + topic + struct.pack("!H", index % 65535 + 1) * qos
        packets.append(packet(0x30 | qos << 1, head + payload))
    return b"".join(packets)


def send(rig: Rig, data: bytes) -> float:
    publisher = rig.enter_context(socket.create_connection(("127.0.0.1", rig.port)))
    start = time.time()
    publisher.sendall(data)
    return start


async def plain_subscriber(port: int, messages: int, qos: int) -> None:
    import aiomqtt

    nodelay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=nodelay) as client:
        await client.subscribe("netsim/reports/+", qos)
        print("ready", file=sys.stderr, flush=True)
        async for message in client.messages:
            json.loads(message.payload)
            if not (messages := messages - 1):
                print(time.time())
                return


def plain_rate(messages: int, batch: int, qos: int) -> float:
    with bench() as rig:
        call = "-m", "benchmarks.bench_mqtt", "--plain", rig.port, messages, qos
        subscriber = rig.spawn(sys.executable, *call).ready()
        start = send(rig, burst(messages, batch, qos))
        subscriber.wait(300)
        return messages * batch / (float(subscriber.stdout) - start)


def journalled_rate(rig: Rig, messages: int, batch: int) -> tuple[float, float]:
    """Readings a second up to the last acknowledgement, and the centre's peak megabytes."""
    centre = rig.command("fuse", "--journal", rig.journal).ready()
    last, data = rig.peer(f"netsim/acks/meter-{METERS - 1}"), burst(messages, batch, qos=1)
    start = send(rig, data)
    while last.next()["next"] < messages // METERS * batch:
        pass
    seconds = time.time() - start
    assert mqtt.status(rig.journal)["readings"] == messages * batch
    return messages * batch / seconds, centre.megabytes("VmHWM")


def throughput() -> None:
    plain = plain_rate(20_000, 1, qos=1)
    report("aiomqtt and json.loads, 1 a message, QoS 1", f"{plain:,.0f} readings/s")
    for batch in (1, 256):
        rate = plain_rate(20_000, batch, qos=0)
        report(f"aiomqtt and json.loads, {batch} a message, QoS 0", f"{rate:,.0f} readings/s")
    for messages, batch in ((5000, 1), (50_000, 1), (20_000, 64), (4000, 256), (40_000, 256)):
        with bench() as rig:
            rate, megabytes = journalled_rate(rig, messages, batch)
            report(
                f"fuse, journalled: {messages:,} messages of {batch}",
                f"{rate:,.0f} readings/s, {rate / plain:.1f}x the first line, {megabytes:.0f} MB",
                "1x" if batch == 1 else "50x",
            )


def with_keys(rig: Rig) -> tuple[Path, dict]:
    """Make the rig's scenario keyed, and give its keyring and the keys in it."""
    rig.scenario.write_text(sealed.keyed(rig.scenario.read_text()))
    mqtt.keygen(rig.scenario, keyring := rig.folder / "keys.json")
    return keyring, sealed.keys_in(keyring)


def keyed_rate(messages: int, batch: int, meters: int, cipher: bool) -> tuple[float, float]:
    """Readings in a second of the clock, and in one of the legitimate centre's processor time."""
    with bench(meters) as rig:
        options, keys, last = ["--centre", "lfc"], None, f"meter-{meters - 1}"
        if cipher:
            keyring, keys = with_keys(rig)
            options += ["--keyring", keyring]
        centre = rig.command("fuse", "--journal", rig.journal, *options).ready()
        peer, data = rig.peer(f"netsim/acks/{last}"), burst(messages, batch, 0, meters, keys)
        before, start, following = centre.cpu_seconds(), send(rig, data), 0
        while following < messages // meters * batch:
            answer = peer.inbox.get(timeout=60).payload
            following = (sealed.answer(keys[last], last, answer) if keys else json.loads(answer))[
                "next"
            ]
        seconds, used = time.time() - start, centre.cpu_seconds() - before
        assert mqtt.status(rig.journal)["readings"] == messages * batch
        return messages * batch / seconds, messages * batch / used


def keyed() -> None:
    """With 2,000 meters no two reports of one turn share an answer, which is the worst case."""
    for messages, batch, meters in ((40_000, 1, METERS), (40_000, 1, 2000), (10_000, 256, 2000)):
        runs = [[keyed_rate(messages, batch, meters, c) for c in (False, True)] for _ in range(3)]
        plain, ciphered = np.max(runs, axis=0)
        shares = ciphered / plain
        report(
            f"keyed fuse, {meters:,} meters, {batch} a message",
            f"{ciphered[0]:,.0f} readings/s, {shares[0]:.0%} of the plain {plain[0]:,.0f}; "
            f"{shares[1]:.0%} by processor time",
            "70%",
        )


def leakage() -> None:
    """A classifier's AUC on captured traffic. Plain traffic shows that it can learn."""
    from tests.mqtt import capture

    cases = {"the hypothesis": partial(capture.hypothesis_auc, meters=8000, seconds=10)}
    for file in sorted((DATA / "homes").glob("*")):
        cases[f"near-empty days, {file.name}"] = partial(capture.empty_days_auc, file=file)
    if not DATA.is_dir():
        report("near-empty days of real homes", "skipped; set NETSIM_DATA")
    for name, auc in cases.items():
        for cipher in (False, True):
            with bench() as rig:
                found, examples = auc(rig, cipher)
            label, target = ("keyed", "0.48 to 0.52") if cipher else ("plain", "")
            report(f"{name}, {label}", f"AUC {found:.3f} on {examples:,} examples", target)


def latency() -> None:
    """Every report decides, and the clock stops when another client hears of the decision."""
    for label, settings in (("default", "allow_anonymous true"), ("TCP_NODELAY", ROOMY)):
        with bench(settings=settings) as rig:
            options = (
                "--publish-decisions",
                "--centre=lfc",
                "--set=centres.lfc.thresholds=[-0.1,0.1]",
            )
            rig.command("fuse", "--journal", rig.journal, *options).ready()
            meter, waits = rig.peer("netsim/decisions/lfc"), []
            # They must fit H0, or the centre would doubt its decisions and publish none.
            symbols = (np.random.default_rng(0).random(500) < 0.28).astype(int).tolist()
            for seq, symbol in enumerate(symbols):
                start = time.perf_counter()
                meter.send("netsim/reports/meter-0", {"boot": "b", "seq": seq, "symbols": [symbol]})
                meter.next()
                waits.append(1000 * (time.perf_counter() - start))
                time.sleep(0.01)
            median, tail = np.percentile(waits, [50, 99])
            measured = f"median {median:.2f} ms, 99th percentile {tail:.2f} ms"
            report(f"publishing to decision, {label} broker", measured, "99th under 10 ms")


def hold(seconds: float) -> None:
    with bench(10_000, "allow_anonymous true") as rig:
        centre = rig.command("fuse", "--journal", rig.journal).ready()
        fleet = rig.command("meters", "--duration", seconds, "--json").ready()
        time.sleep(0.2 * seconds)
        early = centre.megabytes(), fleet.megabytes()
        time.sleep(0.75 * seconds)
        late = centre.megabytes(), fleet.megabytes()
        eventually(lambda: fleet.child.poll() is not None, 120)
        sent, stored = json.loads(fleet.stdout), mqtt.status(rig.journal)["readings"]
        report(
            f"10,000 meters at 1 Hz for {seconds:g} s",
            f"{stored:,} of {sent['made']:,} stored in {sent['messages']:,} messages, at most "
            f"{sent['behind']:.2f} s behind: {'NOT held' if sent['shortfall'] else 'held'}",
            "held for 300 s",
        )
        for name, before, after in zip(("centre", "fleet"), early, late, strict=True):
            measured = f"{before:.1f} MB, then {after:.1f} MB"
            report(f"  the {name}'s memory at 20% and 95% of that", measured, "flat")


def gateway(seconds: float, devices: int = 1000) -> None:
    """Readings come at QoS 1, spread evenly, which makes the most writes to the outbox."""
    with bench(devices, "allow_anonymous true") as rig:
        rig.command("fuse", "--journal", rig.journal).ready()
        options = "--from-topic", "tele/{id}/SENSOR", "--pointer", "/ENERGY/Power"
        relay = rig.command("gateway", *options, "--outbox", "outbox.db").ready()
        publisher, chance, total = rig.peer("unused"), random.Random(1), int(seconds * devices)
        start, early = time.monotonic(), 0.0
        for index in range(total):
            time.sleep(max(0.0, start + index / devices - time.monotonic()))
            reading = {"ENERGY": {"Power": round(chance.gauss(0, 1), 3)}}
            publisher.send(f"tele/meter-{index % devices}/SENSOR", reading, qos=1)
            early = relay.megabytes() if index == total // 5 else early
        deadline = time.monotonic() + 30
        while (stored := mqtt.status(rig.journal)["readings"]) < total:
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        late = time.monotonic() - start - seconds
        report(
            f"one gateway, {devices:,} devices at 1 Hz for {seconds:g} s",
            f"{stored:,} of {total:,} stored within {late:.1f} s of the end; {early:.0f} MB at 20% "
            f"of the run, {relay.megabytes('VmHWM'):.0f} MB at most",
            "all, under 300 MB",
        )


@contextmanager
def looking(port: int) -> Iterator[None]:
    """The requests of an open page, a scrape each second, and a browser that has stalled."""
    stop, fetch = threading.Event(), build_opener(ProxyHandler({})).open

    def repeat(path: str, pause: float) -> None:
        while not stop.is_set():
            with fetch(f"http://127.0.0.1:{port}/{path}", timeout=60) as answer:
                answer.read()
            stop.wait(pause)

    pauses = {"state": 0.25, "meters?find=meter-1": 1.5, "metrics": 1.0}
    with socket.create_connection(("127.0.0.1", port)) as stalled, ThreadPoolExecutor(3) as pool:
        stalled.sendall(b"GET /live.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000)
        readers = [pool.submit(repeat, *each) for each in pauses.items()]
        try:
            yield
        finally:
            stop.set()
    for reader in readers:
        reader.result()


def page(meters: int = 10_000, reports: int = 7, pairs: int = 4) -> None:
    """One centre takes equal bursts, by turns unwatched and watched, after one that warms it."""
    with bench(meters) as rig:
        centre = rig.command(
            "fuse", "--journal", rig.journal, "--http", port := free_port()
        ).ready()
        last, data = (
            rig.peer(f"netsim/acks/meter-{meters - 1}"),
            burst(meters * reports, 1, 0, meters),
        )
        rates, megabytes = [], []
        for turn in range(2 + 2 * pairs):
            with looking(port) if turn % 2 else nullcontext():
                boot = chr(ord("A") + turn)
                fresh = data.replace(b'"boot": "b"', f'"boot": "{boot}"'.encode())
                before, start = centre.cpu_seconds(), send(rig, fresh)
                while last.next() != {"boot": boot, "next": reports}:
                    pass
                used = time.time() - start, centre.cpu_seconds() - before
            rates.append(meters * reports / np.array(used))
            megabytes.append(centre.megabytes())
            time.sleep(turn % 2)  # The centre takes a page to be open for a second more.
        assert mqtt.status(rig.journal)["readings"] == meters * reports * len(rates)
    plain, watched = np.median(np.reshape(rates[2:], (pairs, 2, 2)), axis=0)
    shares = watched / plain
    report(
        f"fuse with its page open and scraped, {meters:,} meters",
        f"{watched[0]:,.0f} messages/s, {shares[0]:.0%} of the unwatched {plain[0]:,.0f}; "
        f"{shares[1]:.0%} by processor time",
        "90%",
    )
    sizes = ", ".join(f"{each:.0f}" for each in megabytes[1::2])
    report("  its memory after each watched burst", f"{sizes} MB", "flat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", help="throughput, latency, keyed, leakage, page, hold, gateway"
    )
    parser.add_argument("--hold", type=float, default=300, metavar="SECONDS")
    parser.add_argument("--plain", type=int, nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        asyncio.run(plain_subscriber(*options.plain))
        return
    if not MOSQUITTO:
        report("MQTT", "skipped: needs Mosquitto")
        return
    cases = {"throughput": throughput, "latency": latency}
    cases |= {"keyed": keyed, "leakage": leakage, "page": page}
    cases["hold"] = lambda: hold(options.hold)
    cases["gateway"] = lambda: gateway(options.hold)
    for name in options.cases or cases:
        cases[name]()


if __name__ == "__main__":
    main()
