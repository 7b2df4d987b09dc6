"""The bench and the faulty link on real brokers. Devices wait side by side, to save time."""

import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event
from types import SimpleNamespace
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from netsim import mqtt
from netsim.errors import InputError
from netsim.io.keyring import Keyring
from netsim.mqtt.bench.statistics import STATISTICAL
from tests.bench import firmwares as f
from tests.bench.firmwares import DEFECTS, made, with_status
from tests.mqtt.rig import Peer, eventually


def play(device, url, prefix, stop, reading=None):
    """The main loop that the manual describes, at 400 readings a second."""
    device.reports, device.acks = (
        t.replace(b"netsim", prefix.encode()) for t in (device.reports, device.acks)
    )
    retain, client = hasattr(device, "retain"), Client(CallbackAPIVersion.VERSION2)

    def check_msg():
        if client.loop(0):
            raise OSError

    umqtt = SimpleNamespace(
        set_callback=lambda call: setattr(
            client, "on_message", lambda _, __, m: call(m.topic, m.payload)
        ),
        subscribe=lambda topic: client.subscribe(topic.decode()),
        publish=lambda topic, payload: client.publish(topic.decode(), payload, retain=retain),
        check_msg=check_msg,
    )
    while not stop.is_set():
        try:
            client.connect("127.0.0.1", urlsplit(url).port)
            device.attach(umqtt)
            while not stop.wait(0.05):
                for _ in range(20):
                    device.measure(reading or random.gauss(800, 300))
                device.poll(time.time())
            client.disconnect()
        except OSError:
            stop.wait(0.2)


@contextmanager
def playing(device, url, prefix="netsim", reading=None):
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(play, device, url, prefix, stop, reading)
        try:
            yield
        finally:
            stop.set()
            running.result()


def bench(stack, scenario, url, prefix, **options):
    """Future of a bench's result."""
    options = {"duration": 90, "until_decided": True} | options
    pool = stack.enter_context(ThreadPoolExecutor(1))
    broker = mqtt.Broker(url, prefix=prefix)
    return pool.submit(mqtt.conform, scenario, broker, "meter-0", "h1", **options)


def test_each_defect_fails_for_its_reason(live, scenario):
    with ExitStack() as stack:
        results = {}
        for number, (name, (firmware, _)) in enumerate(DEFECTS.items()):
            prefix, stop = f"p{number}", Event()

            def watch(so_far, rules=DEFECTS[name][1], stop=stop):
                if rules <= with_status(so_far, "failed"):
                    stop.set()

            stack.enter_context(playing(made(firmware), live.url, prefix))
            options = {"until_decided": False, "watch": watch, "stop": stop}
            results[name] = bench(stack, scenario, live.url, prefix, **options)
        failed = {name: with_status(each.result(), "failed") for name, each in results.items()}
    # These flips are not seeded, so only the other rules must be exactly as expected.
    for name, (_, rules) in DEFECTS.items():
        assert rules <= failed[name] <= rules | {*STATISTICAL}, name


def test_sound_firmwares_pass(live, scenario, keyed_scenario):
    keyring, url = Keyring.generate(["meter-0"]), live.url
    key, results = bytes.fromhex(keyring.keys["meter-0"][0]), {}
    with ExitStack() as stack:

        def start(function, scenario, prefix, *arguments, **options):
            running = mqtt.Running(
                function, scenario, mqtt.Broker(url, prefix=prefix), *arguments, **options
            )
            stack.callback(running.close)

        link = stack.enter_context(mqtt.FaultyLink(url))
        stack.enter_context(playing(made(f.Meter), link.url, "manual"))
        stack.enter_context(playing(made(f.Stuck, name="meter-1"), url, "manual"))
        stack.enter_context(playing(made(f.MANUAL["KeyedMeter"], key=key), url, "keyed"))
        traffic = mqtt.Traffic(["meter-0"], "h1")
        start(mqtt.meters, scenario, "emulator", traffic, speed=500)
        start(mqtt.meters, keyed_scenario, "keyed-emulator", traffic, speed=500, keyring=keyring)
        start(
            mqtt.gateway, scenario, "gateway", "meter-0", mqtt.Device("plug"), live.folder / "o.db"
        )
        neighbours, plug = live.peer("+/acks/meter-1"), live.peer("nothing")
        results["manual"] = bench(stack, scenario, url, "manual", link=link)
        results["emulator"] = bench(stack, scenario, url, "emulator")
        results["gateway"] = bench(stack, scenario, url, "gateway", reading=800)
        for name in ("keyed", "keyed-emulator"):
            results[name] = bench(stack, keyed_scenario, url, name, keyring=keyring)
        while not results["gateway"].done():
            plug.send("plug", "800")
            time.sleep(0.01)
        results = {name: each.result() for name, each in results.items()}
    assert {name: each["failure"] for name, each in results.items()} == dict.fromkeys(results)
    assert results["manual"]["rules"]["reconnects"]["status"] == "passed"
    assert neighbours.drain() == []


def test_the_command(rig, scenario):
    rig.enter_context(mqtt.embedded_broker(rig.port))
    rig.scenario, junit = scenario, rig.folder / "bench.xml"
    arguments = ["--meter", "meter-0", "--hypothesis", "h1", "--duration", 60, "--junit", junit]
    command = rig.command("conform", *arguments, "--until-decided", "--json", "--link", 0).ready()
    with playing(made(f.Retains), command.stderr.split()[4]):
        assert command.wait() == 1
    assert with_status(json.loads(command.stdout), "failed") == {"not_retained"}
    assert ElementTree.parse(junit).find("*/*[failure]").get("name") == "not_retained"
    with pytest.raises(InputError, match="exists"):
        mqtt.conform(scenario, rig.url, "meter-0", "h1", duration=60, junit=junit)


def test_it_refuses_to_run_beside_a_centre(live, scenario, keyed_scenario):
    keyring = Keyring.generate(["meter-0"])
    for live.scenario, whole, own in [
        (scenario, None, None),
        (keyed_scenario, keyring, keyring.part(["meter-0"])),
    ]:
        centre = live.job(mqtt.fuse, live.folder / f"{live.scenario.stem}.db", keyring=whole)
        with pytest.raises(InputError, match="another centre is acknowledging"):
            mqtt.conform(live.scenario, live.url, "meter-0", "h1", duration=5, keyring=own)
        assert centre.stop()["failure"] is None


def test_it_stops_when_something_else_answers(live, scenario):
    running = mqtt.Running(mqtt.conform, scenario, live.url, "meter-0", "h1", duration=60)
    live.peer().send("netsim/acks/meter-0", {"boot": "b", "next": 1})
    with pytest.raises(InputError, match="something else answers"):
        running.result()


def test_a_link_loses_whole_messages_delays_and_cuts(live):
    far = live.peer("t")
    with mqtt.FaultyLink(live.url, loss=0.5, seed=1) as link:
        assert link.host == "127.0.0.1"
        near = Peer(link.port, "back")
        live.callback(near.close)
        sent = [f"{n:03}".encode() * (30_000 if n % 20 == 0 else 1) for n in range(200)]
        for payload in sent:
            near.send("t", payload)
        near.send("t", "end", qos=1)
        got = list(iter(lambda: far.inbox.get(timeout=60).payload, b"end"))
        assert got == [each for each in sent if each in got]
        assert 70 < len(got) == 200 - link.lost < 130
        link.loss, link.delay, start = 0, 0.3, time.monotonic()
        far.send("back", "1")
        assert near.next() == 1
        assert time.monotonic() - start >= 0.3
        link.delay = 0
        link.cut()
        eventually(lambda: not near.client.is_connected())
        assert link.connections == 0
        link.restore()
        eventually(near.client.is_connected)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": 10},
        {"delay": -1},
        {"address": "x"},
        {"address": 70000},
        {"broker": "mqtts://127.0.0.1"},
    ],
)
def test_a_link_refuses_bad_input(options):
    with pytest.raises(InputError):
        mqtt.FaultyLink(**{"broker": "mqtt://127.0.0.1"} | options)


def test_a_link_needs_a_free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="listen"):
        mqtt.FaultyLink("mqtt://127.0.0.1", taken.getsockname()[1]).__enter__()


def test_a_watcher_that_stops_it_gets_the_result_that_it_saw(live, scenario):
    seen, stop = [], Event()

    def watch(so_far):
        seen.append(so_far)
        stop.set()

    result = mqtt.conform(scenario, live.url, "meter-0", "h1", duration=9, watch=watch, stop=stop)
    assert seen == [result]
