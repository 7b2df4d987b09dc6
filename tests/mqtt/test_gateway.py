import json
import sqlite3
import stat
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from agents.sensor import SensorEncoder
from netsim import InputError, mqtt
from netsim.mqtt.client import Connection
from tests.mqtt.rig import Rig, eventually, journalled

PLAIN = {"sensors.0.flip": [0, 0]}


def start(rig, device=None, meter="meter-0", overrides=PLAIN):
    return rig.job(
        mqtt.gateway, meter, device or mqtt.Device("power"), rig.folder / meter, overrides
    )


def delivered(gateway, symbols):
    eventually(
        lambda: (gateway.latest["symbols"], gateway.latest["unacknowledged"]) == (symbols, 0)
    )


def test_a_vector_quantizer_waits_for_its_readings():
    larger = SimpleNamespace(dim=3, encode=lambda rows, _: rows.argmax(axis=1))
    encoder = SensorEncoder(SimpleNamespace(quantizer=larger, flips=np.roll(np.eye(3), 1, axis=1)))
    pushes = [[1.0, 5], [2.0, 9, 0, 0, 0], [0.0, 4]]
    assert [encoder.encode_many(np.array(each)).tolist() for each in pushes] == [[], [2, 1], [0]]


def test_only_symbols_go_upstream(either):
    device = either.peer("netsim/#")
    device.send("tele/a/SENSOR", {"P": 999}, retain=True, qos=1).wait_for_publish(30)
    either.job(mqtt.fuse, either.journal, PLAIN)
    gateway = start(either, mqtt.Device("tele/a/+", "/P", scale=0.001))
    for payload in ({"P": 734.125}, "Online", {"P": "12.25"}, {"P": True}, {"Q": 1}, {"P": 500}):
        device.send("tele/a/SENSOR", payload)
    delivered(gateway, 3)
    assert gateway.stop()["skipped"] == {
        "retained": 1,
        "no_value": 1,
        "not_json": 1,
        "not_a_number": 1,
    }
    assert journalled(either.journal)[0] == [1, 0, 1]
    upstream = [message for message in device.drain() if "/reports/" in message.topic]
    keys = {key for message in upstream for key in json.loads(message.payload)}
    assert keys - {"age"} == {"boot", "seq", "first", "symbols", "design"}
    assert stat.S_IMODE((either.folder / "meter-0").stat().st_mode) == 0o600


def test_two_gateways_with_one_seed_flip_differently(either):
    flips = {"sensors.0.flip": [0, 0.3]}
    either.job(mqtt.fuse, either.journal, flips)
    files = either.folder / "a.db", either.folder / "b.db"
    both = [either.job(mqtt.gateway, "meter-0", mqtt.Device("power"), f, flips) for f in files]
    device = either.peer()
    for _ in range(400):
        device.send("power", "1")
    for gateway in both:
        delivered(gateway, 400)
    one, other = map(np.array, journalled(either.journal)[1].values())
    # Six standard deviations around 120 flips, and around 168 disagreements.
    assert all(abs((symbols == 0).sum() - 120) < 55 for symbols in (one, other))
    assert abs((one != other).sum() - 168) < 60


def test_readings_around_a_crash_are_taken_once(own_mosquitto, monkeypatch):
    rig = own_mosquitto
    rig.broker()
    rig.job(mqtt.fuse, rig.journal, PLAIN)
    device = rig.peer()
    gateway = start(rig)
    for index in range(1200):
        device.send("power", str(index % 2), qos=1)
    delivered(gateway, 1200)
    with monkeypatch.context() as patch:
        # As if it died after its commit, and before it could tell the broker.
        patch.setattr(Connection, "confirm", lambda *_: None)
        for index in range(300):
            device.send("power", str(index % 2), qos=1)
        delivered(gateway, 1500)
        gateway.stop()
    for _ in range(5):
        device.send("power", "1", qos=1).wait_for_publish(30)
    gateway = start(rig)
    eventually(lambda: gateway.latest["skipped"].get("repeated"))
    device.send("power", "0", qos=1)
    eventually(lambda: journalled(rig.journal)[0][-2:] == [1, 0])
    assert journalled(rig.journal)[0] == [0, 1] * 750 + [1] * 5 + [0]


def test_readings_wait_for_the_way_upstream(live, tmp_path_factory):
    upstream = live.enter_context(Rig(tmp_path_factory.mktemp("upstream")))
    device, outbox = mqtt.Device("power", broker=live.url), live.folder / "outbox.db"
    impatient = mqtt.Broker(upstream.url, patience=0)
    gateway = live.job(mqtt.gateway, "meter-0", device, outbox, PLAIN, broker=impatient)
    live.peer().send("power", "1")
    eventually(lambda: gateway.latest["unacknowledged"] == 1)
    with mqtt.embedded_broker(upstream.port):
        centre = upstream.job(mqtt.fuse, upstream.journal, PLAIN)
        delivered(gateway, 1)
        assert centre.stop()["readings"] == 1
    gateway.stop()
    with closing(sqlite3.connect(outbox)) as database:
        assert database.execute("SELECT count(*) FROM symbols").fetchone() == (0,)


def test_an_outbox_keeps_to_one_scenario(live):
    gateway = start(live)
    live.peer().send("power", "1")
    eventually(lambda: gateway.latest["symbols"])
    gateway.stop()
    with pytest.raises(InputError, match="1 undelivered symbols of another scenario"):
        start(live, overrides={})
    with pytest.raises(InputError, match="1 undelivered symbols of another scenario"):
        start(live, overrides=PLAIN | {"sensors.0.quantizer.at": 0.7})
    with pytest.raises(InputError, match="its sensors are meter-0 to meter-3"):
        start(live, meter="meter-9")


@pytest.mark.parametrize("bad", [{"topic": "a/#/b"}, {"pointer": "power"}, {"scale": 0}])
def test_a_device_is_checked(bad):
    with pytest.raises(InputError, match=r"#|JSON Pointer|scale"):
        mqtt.Device(**{"topic": "t"} | bad)
