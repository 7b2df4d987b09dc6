"""Discovery, as a client that follows Home Assistant's documentation sees it."""

import json
import re
from datetime import datetime

import pytest

from agents.centre import Verdict
from netsim import InputError, meters, mqtt
from netsim.engines.centres import Decision
from netsim.mqtt.centre.alarms import note_verdicts
from tests.mqtt import sealed
from tests.mqtt.rig import eventually
from tests.mqtt.test_doubts import RUNS
from tests.mqtt.test_homes import START, homes, model, street  # noqa: F401

KEYS = {"name", "unique_id", "state_topic", "value_template", "json_attributes_topic"}
KEYS |= {"expire_after", "device", "device_class"}
"""All are options of its MQTT binary sensor."""


class Assistant:
    def __init__(self, rig, prefix="homeassistant"):
        self.peer, self.prefix, self.sensors, self.states = rig.peer("#"), prefix, {}, {}

    def read(self):
        """Each sensor's latest message, by its name. It misses any before its announcement."""
        for message in self.peer.drain():
            if re.fullmatch(rf"{self.prefix}/binary_sensor/[a-zA-Z0-9_-]+/config", message.topic):
                config = json.loads(message.payload)
                assert config.keys() <= KEYS
                assert config["value_template"] == "{{ value_json.state }}"
                assert config["device"]["identifiers"]
                self.sensors[config["state_topic"]] = config
            elif config := self.sensors.get(message.topic):
                self.states[config["name"]] = json.loads(message.payload)
        return self.states

    def sees(self, states):
        eventually(lambda: {name: its["state"] for name, its in self.read().items()} == states)


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr("netsim.mqtt.centre.home_assistant._SECONDS_TO_SUBSCRIBE", 0.1)


def test_a_legitimate_centre_is_a_sensor_that_outlasts_a_restart_of_home_assistant(live):
    first, meter = Assistant(live), live.peer()
    live.job(mqtt.fuse, live.journal, home_assistant=True)
    first.sees({"lfc decides H1": "None"})
    meter.report("meter-0", 0, [1] * 3)
    first.sees({"lfc decides H1": "ON"})
    meter.report("meter-0", 3, [0] * 3)
    first.sees({"lfc decides H1": "OFF"})
    second = Assistant(live)
    second.peer.send("homeassistant/status", "online")
    second.sees({"lfc decides H1": "OFF"})
    assert second.sensors == first.sensors
    meter.report("meter-0", 6, RUNS)
    second.sees({"lfc decides H1": "None"})
    assert not any(mqtt.status(live.journal)["dropped"].values())


def test_sealed_decisions_are_announced_only_when_asked_for_in_the_clear(live):
    live.scenario.write_text(sealed.keyed(live.scenario.read_text()))
    mqtt.keygen(live.scenario, keyring := live.folder / "keys.json")
    assistant = Assistant(live, "ha/x")
    with pytest.raises(InputError, match="--home-assistant-in-clear"):
        mqtt.fuse(live.scenario, live.url, live.journal, keyring=keyring, home_assistant=True)
    assert not assistant.peer.drain()
    options = "--keyring", keyring, "--home-assistant-in-clear", "--home-assistant-prefix", "ha/x"
    live.command("fuse", "--journal", live.journal, *options).ready()
    mqtt.meters(live.scenario, live.url, mqtt.Traffic(symbols=30), speed=1000, keyring=keyring)
    eventually(lambda: assistant.read().get("lfc decides H1", {}).get("h0"))


def test_each_home_is_a_problem_sensor_whose_alarm_outlasts_the_centre(homes, model, street):  # noqa: F811
    windows = meters.check(model, street, start=START).to_dict()["windows"]
    latest = {each["meter"]: "ON" if each["alarm"] else "OFF" for each in windows}
    assert set(latest.values()) == {"ON", "OFF"}
    for run in range(2):
        assistant = Assistant(homes)
        centre = homes.job(mqtt.fuse, homes.journal, home_assistant=True)
        if not run:
            mqtt.meters(homes.scenario, homes.url, speed=float("inf"))
        assistant.sees(latest)
        centre.stop()
    assert len({each["unique_id"] for each in assistant.sensors.values()}) == len(latest)
    assert {each["device_class"] for each in assistant.sensors.values()} == {"problem"}


def test_an_incident_keeps_the_alarm_on_until_it_ends():
    def note(alarm, tests=(), **more):
        verdict = Verdict("a", day, alarm, tests, 1.0, **more)
        note_verdicts(standing, [Decision("faults", verdict.hypothesis, 0, "", 0, 0, 0, verdict)])
        return standing["a"].alarm, standing["a"].tests

    standing, day = {}, datetime(2024, 2, 13)
    dead = {"tests": ("dead",), "raised": day, "evidence": 9.0}
    assert note(True, **dead) == note(False) == (True, ["dead"])
    assert note(False, **dead, ended=day) == (False, [])
    assert note(None) == (None, [])
