"""Emulated, simulated and firmware meters."""

import json
import math
import re
import time
from types import SimpleNamespace

import numpy as np
import pytest

import netsim
from netsim import Custom, InputError, mqtt
from netsim.clock import NEVER, SECOND
from netsim.mqtt.meter.traffic import TrafficSource
from netsim.scenario.model import load_model
from tests.mqtt.rig import LEADS, ROOT, by_hand, decided, eventually, journalled

PLAIN = {"sensors.0.flip": [0, 0]}
CERTAIN = PLAIN | {"sensors.0.source.p": 1, "sensors.0.source.q": 0}


def flat_out(rig, overrides=None, **traffic):
    return mqtt.meters(rig.scenario, rig.url, mqtt.Traffic(**traffic), overrides, speed=math.inf)


def test_a_busy_fleet_batches_and_follows_its_hypothesis(either):
    either.job(mqtt.fuse, either.journal)
    summary = flat_out(either, hypothesis="h1", change_at=10_000, duration=20_000)
    assert summary["made"] == summary["delivered"] == 80_000 > 500 * summary["messages"]
    ordered, streams = journalled(either.journal)
    halves = np.array(list(streams.values())).reshape(4, 2, -1).mean(axis=(0, 2))
    assert halves == pytest.approx([0.74, 0.26], abs=0.015)
    assert decided(either.journal, "lfc") == by_hand(ordered, LEADS["lfc"])


def test_the_change_comes_at_its_time(live):
    live.job(mqtt.fuse, live.journal)
    flat_out(live, CERTAIN | {"monitor": {"duration": 7, "change_at": 3}})
    assert list(journalled(live.journal)[1].values()) == [[0] * 3 + [1] * 4] * 4


def test_a_paced_fleet_takes_its_time(live):
    live.job(mqtt.fuse, live.journal)
    fleet = live.command("meters", "--speed", 20, "--symbols", 11, "--meter", "meter-2", "--json")
    assert fleet.wait() == 0
    summary = json.loads(fleet.stdout)
    assert (summary["delivered"], summary["requested_rate"]) == (11, 20)
    assert summary["seconds"] >= 0.5
    assert list(mqtt.status(live.journal)["meters"]) == ["meter-2"]


def test_an_unanswered_fleet_reports_its_shortfall(live, monkeypatch):
    monkeypatch.setattr("netsim.mqtt.meter.emulator.TOLERANCE", 0.1)
    traffic = mqtt.Traffic(symbols=5)
    summary = mqtt.meters(live.scenario, live.url, traffic, speed=1000, linger=0.2)
    assert (summary["unacknowledged"], summary["shortfall"]) == (20, True)
    listener = live.job(mqtt.fuse, live.journal, listen=True)
    mqtt.meters(live.scenario, live.url, traffic, speed=1000, acks=False)
    eventually(lambda: listener.latest.summary["readings"] == 20)


def test_a_new_journal_joins_running_meters(either):
    first = either.job(mqtt.fuse, either.folder / "first.db")
    fleet = either.job(mqtt.meters, speed=100)
    eventually(lambda: first.latest.summary["readings"] > 20)
    before = first.stop()["readings"]
    second = either.job(mqtt.fuse, either.journal)
    eventually(lambda: len(mqtt.status(either.journal)["meters"]) == 4)
    made, summary = fleet.stop()["made"], second.stop()
    assert 0 < summary["gaps"] <= before
    assert summary["readings"] + summary["gaps"] == made


def test_a_recording_is_played_once_in_order(live):
    live.job(mqtt.fuse, live.journal, PLAIN)
    recording = live.folder / "watts.csv"
    recording.write_text("n,watts\n" + "".join(f"{n},{int(n % 3 == 0)}\n" for n in range(10)))
    flat_out(live, PLAIN, recording=recording, column="watts", meters=["meter-0", "meter-1"])
    streams = sorted(journalled(live.journal)[1].items())
    assert [symbols for _, symbols in streams] == [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1]]


def test_the_network_loses_and_delays(rig):
    model = load_model(rig.scenario, {"network": {"loss": 0.25, "delay": 5000}})
    generator = TrafficSource(
        model,
        dict.fromkeys(list(model.registry.ids(0))[:4], 0),
        mqtt.Traffic(duration=5000, network=True),
    )
    assert generator.advance(5000 * SECOND) == []
    arrived = sum(len(symbols) for _, symbols in generator.advance(10_000 * SECOND))
    assert arrived == 20_000 - generator.lost == pytest.approx(15_000, abs=400)
    assert generator.next_time == NEVER


def test_two_fleets_with_one_seed_differ(rig):
    model = load_model(rig.scenario, CERTAIN | {"sensors.0.flip": [0.3, 0]})
    one, other = (
        TrafficSource(model, {model.registry.id_of(0): 0}, mqtt.Traffic()).advance(200 * SECOND)
        for _ in range(2)
    )
    assert one != other


def test_simulated_and_live_meters_feed_one_centre(either):
    heard = []

    def switch_off(world):
        heard.append((yield world.centres["lfc"].decided))
        world.sensors[0].on = False

    custom = Custom(sources={"meter": lambda *_: 1.0}, processes=[switch_off])
    simulation = mqtt.Simulation(["meter-0"], speed=50, custom=custom)
    start = time.time()
    centre = either.job(mqtt.fuse, either.journal, PLAIN, simulation=simulation)
    assert eventually(lambda: heard) == [1]
    simulated = mqtt.status(either.journal)["meters"]["meter-0"]["readings"]
    assert 3 <= simulated <= 1 + 50 * (time.time() - start)
    meter = either.peer()
    meter.send("netsim/reports/meter-0", {"boot": "b", "seq": 0, "symbols": [0]})
    meter.report("meter-1", 0, [0] * 9)
    summary = centre.stop()
    assert summary["dropped"]["unknown_sensor"] == 1
    assert summary["centres"]["lfc"]["decisions"]["h0"] >= 2
    assert decided(either.journal, "lfc") == by_hand(journalled(either.journal)[0], 3)


@pytest.mark.parametrize(
    "network", [{"loss": 0.3, "jitter": 2}, {"bit_error": 0.1}, {"mac": "aloha", "airtime": 0.05}]
)
def test_a_fully_simulated_run_is_the_simulators_first_trial(live, network):
    overrides = {"network": network, "monitor": {"duration": 200, "change_at": 100}, "trials": 1}
    counts = netsim.run(live.scenario, overrides, engine="simpy").to_dict()["centres"]["lfc"]
    mixed = mqtt.fuse(
        live.scenario,
        live.url,
        live.journal,
        overrides,
        until=sum(counts["decisions"].values()),
        simulation=mqtt.Simulation(["meter"], speed=1e4),
    )
    assert mixed["centres"]["lfc"]["decisions"] == counts["decisions"]


def test_a_resumed_simulation_brings_new_symbols(live):
    simulation = mqtt.Simulation(["meter-0"], speed=1e5)
    for _ in range(2):
        mqtt.fuse(live.scenario, live.url, live.journal, until=40, simulation=simulation)
    one, other = journalled(live.journal)[1].values()
    assert one[:120] != other[:120]


@pytest.mark.parametrize(
    "traffic", [{"hypothesis": "h2"}, {"duration": -1}, {"change_at": math.nan}, {"column": "w"}]
)
def test_traffic_is_checked(traffic):
    with pytest.raises(InputError):
        mqtt.Traffic(**traffic)


def as_umqtt(peer):
    """The four methods of umqtt.simple that the meter calls."""
    callbacks = []
    return SimpleNamespace(
        set_callback=callbacks.append,
        subscribe=lambda topic: peer.client.subscribe(topic.decode()),
        publish=lambda topic, payload: peer.send(topic.decode(), payload),
        check_msg=lambda: [callbacks[-1](m.topic.encode(), m.payload) for m in peer.drain()],
    )


def test_the_manuals_meter_outlasts_its_centre(either):
    page, names = (ROOT / "docs" / "firmware.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    meter = names["Meter"]("meter-0", 100, (0, 0.2), capacity=300)
    meter.attach(as_umqtt(either.peer("nothing")))
    made = []
    for count in (250, 310):
        for index in range(count):
            meter.measure(200 * (index % 2))
            made.append(meter.held[-1])
        meter.poll(time.time())  # Nobody is there to hear it.
        centre = either.job(mqtt.fuse, either.journal)
        eventually(lambda: meter.poll(time.time() * 5) or not meter.held)
        gaps = centre.stop()["gaps"]
    assert (journalled(either.journal)[0], gaps) == (made[:250] + made[260:], 10)
    assert sum(made[::2]) == 0
    assert sum(made[1::2]) == pytest.approx(224, abs=40)
