"""One gateway for many devices, by pattern and by file."""

import json

import pytest

from netsim import InputError, mqtt
from netsim.mqtt.meter.routing import Router
from tests.mqtt.rig import eventually, journalled
from tests.mqtt.test_gateway import PLAIN, delivered, start

DEVICES = """
pointer = "/P"
[[devices]]
topic = "tele/{id}/SENSOR"
[[devices]]
topic = "tele/pair/SENSOR"
meter = "meter-0"
pointer = "/A"
add = ["/B"]
[[devices]]
topic = "tele/pair/SENSOR"
meter = "meter-1"
scale = -1
"""


def by_meter(journal):
    found = {}
    for (meter, _), symbols in journalled(journal)[1].items():
        found.setdefault(meter, []).extend(symbols)
    return found


def test_a_pattern_gives_each_device_its_own_meter(either):
    own = PLAIN | {"sensors.0.ids": ["a", "b", "c", "d"]}
    either.job(mqtt.fuse, either.journal, own)
    pattern, device = mqtt.Device("plugs/em-{id}/+"), either.peer("unused")
    gateway = either.job(mqtt.gateway, None, pattern, either.folder / "o.db", own)
    for name, reading in [("em-z", 1), ("lamp", 1), ("em-a", 1), ("em-b", 0), ("em-a", 0)]:
        device.send(f"plugs/{name}/power", reading)
    delivered(gateway, 3)
    summary = gateway.stop()
    assert (summary["meters"], summary["skipped"]) == (2, {"unknown_device": 2})
    assert by_meter(either.journal) == {"a": [1, 0], "b": [0]}


def test_a_file_of_devices_takes_each_message_once(live):
    (live.folder / "devices.toml").write_text(DEVICES)
    live.job(mqtt.fuse, live.journal, PLAIN)
    options = "--devices", "devices.toml", "--outbox", "o.db", "--set", "sensors.0.flip=[0,0]"
    gateway, device = live.command("gateway", *options, "--json").ready(), live.peer("unused")
    device.send("tele/pair/SENSOR", {"A": 0.6, "B": 0.3, "P": 1})
    for meter in ("meter-0", "meter-2"):
        device.send(f"tele/{meter}/SENSOR", {"P": 1})
    eventually(lambda: "meter-2" in by_meter(live.journal))
    assert gateway.stop() == 0
    assert json.loads(gateway.stdout)["skipped"] == {"unknown_device": 1}
    assert by_meter(live.journal) == {"meter-0": [1], "meter-1": [0], "meter-2": [1]}


def test_a_removed_devices_symbols_are_still_delivered(live):
    outbox, device = live.folder / "o.db", live.peer("unused")
    for total, topics in ((2, {"meter-0": "a", "meter-1": "b"}), (3, {"meter-2": "c"})):
        devices = {meter: mqtt.Device(topic) for meter, topic in topics.items()}
        gateway = live.job(mqtt.gateway, None, devices, outbox, PLAIN)
        for topic in "abc":
            device.send(topic, int(topic != "b"))
        eventually(lambda g=gateway, n=total: g.latest["unacknowledged"] == n)
        if total == 2:
            gateway.stop()
    live.job(mqtt.fuse, live.journal, PLAIN)
    delivered(gateway, 3)
    assert by_meter(live.journal) == {"meter-0": [1], "meter-1": [0], "meter-2": [1]}


def test_a_wildcard_never_merges_devices(live):
    live.job(mqtt.fuse, live.journal, PLAIN)
    device, wild, outbox = live.peer("unused"), mqtt.Device("tele/#", "/P"), live.folder / "meter-0"
    first = [("a/SENSOR", {"P": 1}), ("b/LWT", "Online"), ("a/SENSOR", {"P": 1})]
    for before in (first, []):  # Nor after a restart, when the other device speaks first.
        ready = []
        messages = [*before, ("b/SENSOR", {"P": 0})]

        def publish(_, ready=ready, messages=messages):
            if not ready:
                ready += [device.send(f"tele/{topic}", content) for topic, content in messages]

        with pytest.raises(InputError, match=r"'tele/a/SENSOR' and 'tele/b/SENSOR'.*\{id\}"):
            mqtt.gateway(
                live.scenario, live.url, "meter-0", wild, outbox, PLAIN, watch=publish, duration=30
            )
    gateway = start(live, mqtt.Device("tele/b/SENSOR", "/P"))
    device.send("tele/b/SENSOR", {"P": 0})
    delivered(gateway, 3)
    assert journalled(live.journal)[0] == [1, 1, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("topic = ", "not valid TOML"),
        ("topic = 'a'", r"expected a \[\[devices\]\] table"),
        ("devices = [{meter = 'm'}]", "devices.0: it needs a topic"),
        ("devices = [{topic = 'a'}]", "devices.0: which meter"),
        ("devices = [{topic = 'a/{id}', meter = 'm'}]", "do not also name m"),
        ("devices = [{topic = '{id}/{id}'}]", "only once"),
        ("devices = [{topic = 'a', meter = 7}]", "devices.0: meter: .*string"),
        ("devices = [{topic = '{id}', add = '/a'}]", "devices.0: add: "),
        ("register = 'no'\ndevices = [{topic = '{id}'}]", "register: .*boolean"),
        ("devices = [{topic = '{id}', ponter = '/a'}]", "did you mean 'pointer'"),
        ("devices = [{topic = '{id}', broker = 'b'}]", "--from-broker"),
        ("meter = 'm'\ndevices = [{topic = 'a'}, {topic = 'b'}]", "would both report as m"),
    ],
)
def test_a_file_of_devices_is_checked(tmp_path, text, cause):
    (tmp_path / "devices.toml").write_text(text)
    with pytest.raises(InputError, match=f"devices.toml: .*{cause}"):
        mqtt.read_devices(tmp_path / "devices.toml")


@pytest.mark.parametrize(
    ("topic", "matching", "other"),
    [("a/#", "a", "ab"), ("+/b.c", "/b.c", "a/bxc"), ("#", "a/b", None), ("$share/g/a", "a", "g")],
)
def test_filters_match_as_in_mqtt(topic, matching, other):
    router = Router([("m", mqtt.Device(topic))])
    assert router.find(matching)
    assert other is None or not router.find(other)
