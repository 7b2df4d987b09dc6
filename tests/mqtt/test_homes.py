"""A fault model live: the verdicts are those of `netsim meters check`."""

import hashlib
import json
import math
import time
from dataclasses import replace
from datetime import datetime
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import netsim
from agents.packet import SLOT_SHIFT, SymbolBatch
from netsim import InputError, meters, mqtt
from netsim.io.keyring import Keyring
from netsim.mqtt.broker import as_broker
from netsim.mqtt.centre.journal import Journal
from netsim.mqtt.centre.publishing import Publisher
from netsim.mqtt.centre.records import LiveCentre, records_of
from netsim.mqtt.keying import open_keys
from netsim.mqtt.meter.outbox import Outbox
from netsim.mqtt.meter.served import Meters
from netsim.mqtt.sealing import Keys
from netsim.mqtt.text import decision_line
from netsim.scenario.model import load_model
from tests.mqtt.rig import eventually
from tests.mqtt.test_journal import unpack

START, WEEK, HOMES = "2024-02-12", 7 * 48, 6
FIRST_SLOT = (datetime.fromisoformat(START) - datetime(1970, 1, 1)).days * 48


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """Six weeks of history and two more. One id cannot stand in a topic as it is."""
    file = tmp_path_factory.mktemp("street") / "street.csv"
    meters.generate(file, homes=HOMES, days=56, faults=["2=stuck"])
    file.write_text(
        file.read_text().replace(meters.read(file, many_homes=True).meters[0], "3/b #1")
    )
    return file


@pytest.fixture(scope="module")
def model(street):
    return meters.train(street, end=START, cipher=None)


@pytest.fixture
def homes(live, street, model):
    model.save(live.folder / "model.json")
    live.scenario.write_text(f"[meters]\nmodel='model.json'\nreadings='{street}'\nstart={START}\n")
    return live


def test_verdicts_survive_kills_of_the_centre_and_a_gateway(homes, street, model):
    real, *emulated = model.meters
    times, values = meters.read(street, many_homes=True, start=START).series(real)
    wire, device = homes.peer("netsim/reports/+"), homes.peer("unused")
    centre = homes.command("fuse", "--journal", homes.journal)
    options = "--from-topic", "power", "--pointer", "/kWh", "--time-pointer", "/Time"
    gateway = homes.command("gateway", "--meter", real, *options, "--outbox", "outbox.db").ready()
    centre.ready()

    def publish(part):
        for at, value in zip(times[part].tolist(), values[part].tolist(), strict=True):
            device.send("power", {"Time": at.isoformat(), "kWh": value}, qos=1)

    def stored():
        return mqtt.status(homes.journal)["readings"]

    publish(slice(400))
    fleet = homes.job(mqtt.meters, mqtt.Traffic(emulated), speed=14 * 86_400 / 2)
    eventually(
        lambda: (
            stored() > 500
            and mqtt.status(homes.journal)["meters"].get("3%2Fb %231", {}).get("readings") == 400
        )
    )
    centre.kill()
    gateway.kill()
    centre.start()
    gateway.start().ready()
    assert fleet.result()["unacknowledged"] == 0
    publish(slice(390, None))  # The last home, and a week behind the others.
    eventually(lambda: stored() >= HOMES * 2 * WEEK)

    expected = meters.check(model, street, start=START).to_dict()
    assert any(window["alarm"] for window in expected["windows"])
    for summary in (mqtt.status(homes.journal), replayed := mqtt.replay(homes.journal)):
        assert {key: summary[key] for key in expected} == expected
        assert (summary["readings"], summary["gaps"], summary["open"]) == (HOMES * 2 * WEEK, 0, [])
        assert not any(summary["ignored"].values())
    assert replayed["centres"]["faults"]["matches"]
    reports = [json.loads(message.payload) for message in wire.drain()]
    keys = {key for each in reports for key in each}
    assert keys == {"boot", "seq", "first", "symbols", "slots", "design", "age"}
    with Journal(homes.journal) as journal:
        assert not journal.records["faults"]["model"]["homes"][real]["profile"]


def test_slots_carry_across_gaps_and_overlaps(homes, model):
    centre, peer, home = homes.job(mqtt.fuse, homes.journal), homes.peer(), model.meters[1]
    slots = [FIRST_SLOT + n for n in (0, 1, 5, WEEK + 9)]
    peer.send(f"netsim/reports/{home}", {"boot": "b", "seq": 0, "symbols": [1]})
    assert peer.report(home, 0, [1, 0], slots=slots[:2]) == 2
    assert peer.report(home, 1, [0, 1, 1], slots=slots[1:]) == 4
    assert peer.report(home, 0, [1], boot="c", slots=slots[:1]) == 1
    summary = centre.stop()
    assert (summary["dropped"]["malformed"], summary["ignored"]["repeated"]) == (1, 1)
    coverages = [each["coverage"] for each in summary["open"] if each["meter"] == home]
    assert coverages == [round(3 / WEEK, 3), round(1 / WEEK, 3)]
    with pytest.raises(InputError, match="another scenario"):
        mqtt.fuse(homes.scenario, homes.url, homes.journal, {"meters.start": "2024-02-13"})


def test_a_silent_home_holds_a_window_open_only_for_a_while(model, tmp_path):
    def run(home, slot, second):
        return SymbolBatch("", "", home, 0, 0, second, b"\1", np.int64(FIRST_SLOT + slot).tobytes())

    model.save(tmp_path / "model.json")
    street = load_model(netsim.Scenario(meters={"model": tmp_path / "model.json", "start": START}))
    centre, resumed = (
        LiveCentre("faults", records_of(street)["faults"], street.registry, []) for _ in range(2)
    )
    ahead = [run(home, slot, 0) for slot in (0, WEEK + 48) for home in range(1, HOMES)]
    assert not centre.take([*ahead, run(1, WEEK + 49, 86_400)])  # The centre was down.
    assert resumed.restore(centre.checkpoint())
    later = [run(1, WEEK + 50 + n, 86_401 + n) for n in range(20)]
    verdicts = centre.take(later)
    assert [each.reading for each in verdicts if not each.verdict.raised] == [
        len(ahead) + 15
    ] * HOMES
    assert resumed.take(later) == verdicts


def test_overdue_windows_close_without_more_traffic(homes, model, monkeypatch):
    monkeypatch.setattr("netsim.mqtt.centre.records.GRACE", 0.3)
    found = []
    homes.job(mqtt.fuse, homes.journal, on_decision=found.append)
    mqtt.meters(homes.scenario, homes.url, mqtt.Traffic(model.meters[1:]), speed=math.inf)
    eventually(lambda: any(not each.verdict.raised for each in found))
    summary = mqtt.status(homes.journal)
    assert (len(summary["windows"]), len(summary["meters"])) == (HOMES, HOMES - 1)
    for found in (summary["windows"][0], min(summary["incidents"], key=lambda each: each["start"])):
        assert (found["meter"], found["tests"]) == (model.meters[0], ["dead"])
    assert mqtt.replay(homes.journal)["centres"]["faults"]["matches"]


def test_time_alone_shows_a_dead_meter_across_a_restart(homes, model, monkeypatch):
    monkeypatch.setattr("netsim.mqtt.centre.records.GRACE", 0.3)
    centre, peer, home = homes.job(mqtt.fuse, homes.journal), homes.peer(), model.meters[1]
    assert peer.report(home, 0, [1, 0], slots=[FIRST_SLOT, FIRST_SLOT + 1]) == 2
    assert centre.stop()["incidents"] == []
    later = SimpleNamespace(time=lambda: time.time() + 23 * 3600, monotonic=time.monotonic)
    monkeypatch.setattr(import_module("netsim.mqtt.centre.fuse"), "time", later)
    found = []
    centre = homes.job(mqtt.fuse, homes.journal, on_decision=found.append)
    eventually(lambda: found)
    (incident,) = centre.stop()["incidents"]
    assert (incident["meter"], incident["tests"]) == (home, ["dead"])
    assert (incident["start"], incident["raised"]) == (f"{START}T01:00:00", f"{START}T23:00:00")
    assert "sends nothing" in decision_line(found[0])
    assert mqtt.replay(homes.journal)["centres"]["faults"]["matches"]


def test_a_sealed_incident_waits_for_the_homes_next_verdict(model):
    broker, day = as_broker("mqtt://127.0.0.1:1883"), datetime(2024, 1, 1)
    window = meters.Verdict("a", day, False, (), 1.0)
    low = meters.Verdict("a", day, True, ("unfamiliar",), 0.987, 0, 123.4, 0.55, day, day)
    publisher = Publisher(broker, ["faults"], open_keys(Keyring.generate([])), True)

    def lengths(verdict):
        decision = netsim.Decision("faults", None, 0, "", 0, 0, 0, verdict)
        return [len(payload) for _, payload in publisher.messages([decision])]

    plain = lengths(window)
    assert lengths(low) == []
    assert lengths(replace(low, tests=("flat", "disordered", "intermittent"), raised=None)) == plain
    assert lengths(replace(low, tests=("dead",))) == plain


def test_a_version_1_journal_of_homes_opens(tmp_path):
    journal = unpack("homes-1.sql", Path(tmp_path, "homes.db"))
    replayed = mqtt.replay(journal)
    assert replayed["centres"]["faults"]["matches"]
    assert [each["tests"] for each in mqtt.status(journal)["windows"]] == [["flat", "disordered"]]


@pytest.mark.parametrize("restored", [False, True])
def test_a_restored_outbox_does_not_draw_a_slots_bit_again(homes, model, restored):
    scenario, home = load_model(homes.scenario), model.meters[1]
    slot = int(datetime.now().timestamp()) // 1800 - 4
    slots = []
    for minutes in (range(-30, 15), range(15, 62)):
        with Outbox(homes.folder / "outbox.db") as outbox:
            meter = Meters(scenario, netsim.Custom(), outbox, Keys()).add(home, mqtt.Device("t"))
            for arrival in (1800 * slot + 60 * minute for minute in minutes):
                slots += [each >> SLOT_SHIFT for each in meter.take("t", b"1", arrival)]
            outbox.save(home, meter.state(arrival if restored else datetime.now().timestamp()))
    assert slots == [slot - 1, *[slot] * (not restored), slot + 1]


def test_the_bits_of_one_version_are_never_taken_for_the_others():
    samples = Path(__file__).parent.parent / "meters" / "samples"
    old, new = (
        load_model(netsim.Scenario(meters={"model": samples / name}))
        for name in ("model-v1.json", "street-v2.json")
    )
    assert old.homes.model.slots == new.homes.model.slots
    assert old.public_digest(0) == hashlib.sha256(b"slots 3600 None").hexdigest()[:8]
    text = f"slots 3600 None {new.homes.model.home('synthetic-1').profile}"
    assert new.public_digest(0) == hashlib.sha256(text.encode()).hexdigest()[:8]
    assert old.traffic_digest([0]) != new.traffic_digest([0])


def test_a_homes_design_is_its_parts_and_changes_with_its_training(street, model, tmp_path):
    def design(trained, group):
        trained.save(file := tmp_path / "model.json", force=True)
        return load_model(netsim.Scenario(meters={"model": file})).public_digest(group)

    assert design(model, 2) == design(model.part(model.meters[2:3]), 0)
    assert design(model, 2) != design(meters.train(street, end="2024-02-05", cipher=None), 2)
