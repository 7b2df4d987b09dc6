"""A gateway's outbox through restores, upgrades, refusals and silence."""

import json
import shutil
import socket
import sqlite3
import threading
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from agents.packet import SLOT_SHIFT
from netsim import InputError, mqtt
from netsim.mqtt.client import Connection
from netsim.mqtt.meter.outbox import Outbox
from netsim.mqtt.meter.sender import Sender, Stream
from netsim.mqtt.wire import UNKNOWN_AGE, ReportFormat, SlotFormat
from netsim.scenario.model import load_model
from tests.mqtt.rig import eventually, journalled
from tests.mqtt.test_gateway import PLAIN, delivered, start
from tests.mqtt.test_journal import execute, unpack


@pytest.fixture
def mosquitto(own_mosquitto):
    own_mosquitto.broker()
    return own_mosquitto


@pytest.fixture(autouse=True)
def _quick_stop(monkeypatch):
    monkeypatch.setattr("netsim.mqtt.meter.gateway._SECONDS_TO_STOP", 0.3)


def feed(gateway, device, readings, **options):
    total = gateway.latest["readings"] + len(readings)
    for reading in readings:
        device.send("power", reading, **options)
    eventually(lambda: gateway.latest["readings"] == total)


def test_a_restored_outbox_loses_nothing_while_no_centre_answers(mosquitto):
    rig, device = mosquitto, mosquitto.peer("unused")
    outbox, backup = rig.folder / "meter-0", rig.folder / "backup"
    gateway = start(rig)
    feed(gateway, device, [1] * 20)
    # A backup in mid-boot: the centre will hold more of that boot than the copy knows of.
    with closing(sqlite3.connect(outbox)) as live, closing(sqlite3.connect(backup)) as copy:
        live.backup(copy)
    centre = rig.job(mqtt.fuse, rig.journal, PLAIN)
    feed(gateway, device, [0] * 300)
    delivered(gateway, 320)
    gateway.stop(), centre.stop()
    shutil.copy(backup, outbox)
    for readings in ([1, 0] * 100, [1, 1, 0] * 50):
        gateway = start(rig)
        feed(gateway, device, readings)
        gateway.stop()
    rig.job(mqtt.fuse, rig.journal, PLAIN)
    gateway = start(rig)
    feed(gateway, device, [1])
    delivered(gateway, 371)
    assert gateway.stop()["failure"] is None
    ordered, streams = journalled(rig.journal)
    assert ordered == [1] * 20 + [0] * 300 + [1, 0] * 100 + [1, 1, 0] * 50 + [1]
    assert [len(each) for each in streams.values()] == [320, 200, 150, 1]


def test_a_copy_does_not_take_the_originals_session(tmp_path):
    def session(name, *topics):
        with Outbox(tmp_path / name) as outbox:
            return outbox.session(topics)

    first = session("one", "a")
    shutil.copy(tmp_path / "one", tmp_path / "copy")
    assert session("one", "a", "b") == first != session("copy", "a")
    assert session("one", "b") != first


@pytest.mark.parametrize(("age", "kept"), [(1, [7.0]), (3600, [])])
def test_an_old_unfinished_vector_is_not_encoded_again(mosquitto, age, kept):
    start(mosquitto).stop()
    state = json.dumps({"encoder": [7.0]})
    script = f"UPDATE meters SET state = '{state}', saved = {time.time() - age}"
    execute(mosquitto.folder / "meter-0", script)
    gateway = start(mosquitto)
    feed(gateway, mosquitto.peer("unused"), [0])
    assert gateway.stop()["symbols"] == 1 + len(kept)


def test_a_version_1_outbox_keeps_its_symbols_and_state(tmp_path):
    path, symbol = unpack("outbox-1.sql", tmp_path / "outbox.db"), 949_728 << SLOT_SHIFT | 1
    execute(
        path,
        f"DELETE FROM symbols WHERE seq = 0; UPDATE symbols SET symbol = {symbol};"
        "UPDATE facts SET json = '[0.30000000000000004]' WHERE name = 'encoder';"
        "INSERT INTO facts VALUES ('custom encoder', '\"text\"')",
    )
    for _ in range(2):
        with Outbox(path) as outbox:
            state = outbox.enrol("meter-0", "f7c0cab173eee8f4", "abc").state
            assert state == {"encoder": [0.1 + 0.2], "custom encoder": "text"}
            (stream,) = outbox.undelivered()
            assert (stream.boot, stream.first, stream.held) == ("sample", 1, [symbol] * 2)
            assert (type(stream.report_format), stream.report_format.design) == (SlotFormat, "abc")
            assert outbox.counts() == {"readings": 3, "symbols": 3}
            assert outbox.receipts() == {(1, None), (2, None), (3, None)}
    execute(path, "PRAGMA user_version = 3")
    with pytest.raises(InputError, match="reads outbox version 2, not 3"):
        Outbox(path)


def test_a_version_2_outbox_opens_whole(tmp_path):
    with Outbox(unpack("outbox-2.sql", tmp_path / "outbox.db")) as outbox:
        state = {"encoder": [0.1 + 0.2]}, 1_700_000_000.5, "tele/+/SENSOR", "tele/plug/SENSOR"
        assert outbox.enrol("meter-0", "f7c0cab173eee8f4", "abc") == state
        plug, home = outbox.undelivered()
        assert (plug.sensor, plug.boot, plug.first, plug.held) == ("meter-0", "first", 2, [1, 0, 1])
        assert (type(home.report_format), home.held) == (SlotFormat, [949_728 << SLOT_SHIFT | 1])
        assert outbox.counts() == {"readings": 6, "symbols": 6}
        assert outbox.receipts() == {(7, 1234)}


@pytest.mark.parametrize("in_flight", [False, True])
def test_a_reused_packet_id_is_not_a_repeat(mosquitto, monkeypatch, in_flight):
    rig, device = mosquitto, mosquitto.peer("unused")
    outbox, backup = rig.folder / "meter-0", rig.folder / "backup"
    gateway = start(rig)
    feed(gateway, device, [1] * 5, qos=1)
    gateway.stop()
    # As if the broker's next ids were those of the messages just taken.
    execute(outbox, "UPDATE packets SET packet = packet + 5")
    shutil.copy(outbox, backup)
    for _ in range(5):
        device.send("power", int(not in_flight), qos=1).wait_for_publish(30)
    if in_flight:  # Sent to a gateway that died before its commit, so they come again with DUP.
        with monkeypatch.context() as patch:
            patch.setattr(Connection, "confirm", lambda *_: None)
            gateway = start(rig)
            eventually(lambda: gateway.latest["readings"] == 10)
            gateway.stop()
        shutil.copy(backup, outbox)
    gateway = start(rig)
    eventually(lambda: gateway.latest["readings"] == 10 or gateway.latest["skipped"])
    assert not gateway.stop()["skipped"]


def test_reports_give_their_design_and_age(mosquitto):
    rig, device, wire = mosquitto, mosquitto.peer("unused"), mosquitto.peer("netsim/reports/+")
    gateway = start(rig)
    feed(gateway, device, [1])
    first, again = wire.next(), wire.next()
    assert first["design"] == load_model(rig.scenario).public_digest(0)
    assert first.get("age", 0) + 0.45 <= again["age"] < 60
    gateway.stop()
    device.send("power", 0, qos=1).wait_for_publish(30)
    gateway, ages = start(rig), {}
    for reading in (None, None, 1):
        if reading:
            eventually(lambda: not gateway.latest["unacknowledged"])
            feed(gateway, device, [reading])
        while (key := ((report := wire.next())["boot"], report["seq"])) in ages or (
            not ages and report["age"] < 60
        ):
            pass
        ages[key] = report.get("age", 0)
        wire.send("netsim/acks/meter-0", {"boot": key[0], "next": key[1] + 1})
    loaded, queued, fresh = ages.values()
    assert (loaded, queued, fresh < 60) == (UNKNOWN_AGE, UNKNOWN_AGE, True)


def test_a_fleet_gives_only_a_design_that_is_written(mosquitto):
    wire, traffic = mosquitto.peer("netsim/reports/+"), mqtt.Traffic(["meter-0"], symbols=1)
    for overrides in ({}, {"sensors.0.quantizer.at": 0.5}):
        mqtt.meters(mosquitto.scenario, mosquitto.url, traffic, overrides, speed=99, acks=False)
        assert ("design" in wire.next()) == bool(overrides)


def test_a_refusal_is_logged_once_and_frees_nothing(mosquitto):
    rig, wire = mosquitto, mosquitto.peer("netsim/reports/+")
    options = "--meter", "meter-0", "--from-topic", "power", "--outbox", "o.db", "--json"
    gateway = rig.command("gateway", *options).ready()
    wire.send("power", 1)
    for _ in range(3):
        refusal = {"boot": wire.next()["boot"], "next": 1, "refused": "not\x1b\nso" + "!" * 9999}
        wire.send("netsim/acks/meter-0", refusal)
    assert gateway.stop() == 1
    assert json.loads(gateway.stdout)["unacknowledged"] == 1
    logged, last = (line for line in gateway.stderr.splitlines() if "not  so!" in line)
    assert last.startswith("netsim: the centre refuses meter-0")
    assert len(logged) < 600


def test_a_gateway_on_another_design_is_refused_until_the_centre_is_put_right(mosquitto):
    rig, own = mosquitto, PLAIN | {"sensors.0.quantizer.at": 0.7}
    centre, gateway = rig.job(mqtt.fuse, rig.folder / "other.db", PLAIN), start(rig, overrides=own)
    answers = rig.peer()
    feed(gateway, answers, [1])
    assert answers.next()["refused"]
    assert centre.stop()["readings"] == 0
    rig.job(mqtt.fuse, rig.journal, own)
    delivered(gateway, 1)
    assert gateway.stop()["failure"] is None


@pytest.mark.parametrize("denied", ["netsim/reports/meter-1", "netsim/acks/meter-1"])
def test_a_meter_that_access_rules_silence_is_a_failure(own_mosquitto, denied):
    rig = own_mosquitto
    (rig.folder / "acl").write_text(f"topic deny {denied}\ntopic readwrite #\n")
    rig.broker(settings=f"allow_anonymous true\nacl_file {rig.folder / 'acl'}")
    rig.job(mqtt.fuse, rig.journal)
    gateway = rig.job(mqtt.gateway, None, mqtt.Device("power/{id}"), rig.folder / "o.db")
    for meter in ("meter-1", "meter-0"):
        rig.peer("unused").send(f"power/{meter}", 1)
    eventually(lambda: (gateway.latest["symbols"], gateway.latest["unacknowledged"]) == (2, 1))
    failure = gateway.stop()["failure"]
    assert "no centre acknowledged meter-1, whose" in failure
    assert "access rules" in failure
    traffic = mqtt.Traffic(["meter-1"], symbols=1)
    fleet = mqtt.meters(rig.scenario, rig.url, traffic, speed=99, linger=1)
    assert "access rules" in fleet["failure"]


def test_an_unanswered_gateway_exits_1(mosquitto):
    options = "--meter", "meter-0", "--from-topic", "power", "--outbox", "o.db"
    gateway, wire = mosquitto.command("gateway", *options).ready(), mosquitto.peer("netsim/#")
    wire.send("power", 1)
    wire.next()
    assert gateway.stop() == 1
    assert "netsim mqtt fuse" in gateway.stderr
    assert "access rules" in gateway.stderr
    assert gateway.start().ready().stop() == 1  # With only its backlog, too.


@pytest.mark.parametrize("limit", ["max_packet_size 2000", "message_size_limit 2000"])
def test_batches_shrink_to_the_brokers_limit(own_mosquitto, limit):
    rig = own_mosquitto
    rig.broker(settings=f"allow_anonymous true\n{limit}")
    with Outbox(rig.folder / "meter-0") as outbox, outbox.transaction():
        model = load_model(rig.scenario, PLAIN)
        outbox.enrol("meter-0", model.traffic_digest([0]), model.public_digest(0))
        outbox.add(Stream("meter-0", "old", ReportFormat()), [1, 0] * 10_000)
    rig.job(mqtt.fuse, rig.journal, PLAIN)
    gateway = start(rig)
    eventually(lambda: not gateway.latest["unacknowledged"])
    assert journalled(rig.journal)[0] == [1, 0] * 10_000


def test_a_reports_age_is_never_too_low_when_batches_shrink():
    sent, answers = [], []
    line = SimpleNamespace(subscribed=True, congested=False, count=0, max_payload=9999)
    line.publish, line.poll = sent.extend, lambda _: answers
    stream = Stream("m", "b", ReportFormat())
    sender, now = (
        Sender(mqtt.Broker("mqtt://127.0.0.1"), [stream], connection=line),
        time.monotonic(),
    )
    sender.add(stream, [1] * 500, now - 100)
    sender.send()
    sender.add(stream, [0] * 500, now - 10)
    line.count, line.max_payload = 1, 300
    while sender.held:
        sender.send()
        report = json.loads(payload := sent[-1][1])
        assert len(payload) <= 300
        assert 0 <= report["age"] - (100 if report["symbols"][0] else 10) < 60
        ack = {"boot": "b", "next": report["seq"] + len(report["symbols"])}
        answers[:] = [SimpleNamespace(topic="a/m", retain=False, payload=json.dumps(ack).encode())]
        sender.receive()


class Cable:
    """A link to the rig's broker that can be pulled."""

    def __init__(self, rig):
        self.server, self.ends, self.up = socket.create_server(("127.0.0.1", 0)), [], True
        self.url = f"mqtt://127.0.0.1:{self.server.getsockname()[1]}"
        rig.callback(self.server.close)
        rig.callback(self.server.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self.serve, args=[rig.port], daemon=True).start()

    def serve(self, port):
        with suppress(OSError):
            while near := self.server.accept()[0]:
                if not self.up:
                    near.close()
                    continue
                self.ends += (pair := [near, socket.create_connection(("127.0.0.1", port))])
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    @staticmethod
    def carry(source, target):
        with suppress(OSError), source:
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def pull(self):
        self.up = False
        for end in self.ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def test_readings_wait_at_the_devices_broker_whenever_the_link_is_down(mosquitto):
    rig, device, cable = mosquitto, mosquitto.peer("unused"), Cable(mosquitto)
    rig.job(mqtt.fuse, rig.journal, PLAIN)
    plug = mqtt.Device("power", broker=cable.url)
    gateway = rig.job(mqtt.gateway, "meter-0", plug, rig.folder / "outbox.db", PLAIN)
    for _ in range(2):
        feed(gateway, device, [1] * 10, qos=1)
        cable.pull()
        total = gateway.latest["readings"] + 20
        for reading in [1, 0] * 10:
            device.send("power", reading, qos=1).wait_for_publish(30)
        cable.up = True
        eventually(lambda total=total: gateway.latest["readings"] == total)
    eventually(lambda: journalled(rig.journal)[0] == ([1] * 10 + [1, 0] * 10) * 2)


def test_a_brokers_stale_snapshot_repeats_no_reading(own_mosquitto):
    rig = own_mosquitto
    broker = rig.broker(settings="allow_anonymous true\npersistence true")
    start(rig).stop()
    device = rig.peer("unused")
    for reading in [1, 0] * 10:
        device.send("power", reading, qos=1).wait_for_publish(30)
    broker.stop()  # Its snapshot has all twenty.
    broker.start()
    gateway = start(rig)
    eventually(lambda: gateway.latest["readings"] == 20)
    broker.kill()
    broker.start()
    eventually(lambda: gateway.latest["skipped"].get("repeated") == 20)
    assert gateway.latest["readings"] == 20
