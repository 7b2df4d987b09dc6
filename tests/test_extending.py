"""A source, a centre and a MAC each take one new file and one line, as the manual says."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

SOURCE = """
from typing import Literal
from agents.distributions import Normal
from netsim.scenario.sources import SourceTable

class Louder(SourceTable):
    kind: Literal["louder"] = "louder"
    sigma: float = 3.0

    def distributions(self):
        return Normal(0, 1), Normal(0, self.sigma)
"""
CENTRE = """
class Streak:
    def __init__(self, spec):
        self.llrs, self.run = spec.llrs, 0

    def update(self, packet):
        sign = 1 if self.llrs[packet.group, packet.symbol] > 0 else -1
        self.run = self.run + sign if self.run * sign > 0 else sign
        return int(sign > 0) if abs(self.run) == 4 else None
"""
MAC = """
from agents._jit import inner
from netsim.clock import START
from netsim.network.mac.access import Mac
from netsim.network.state import schedule

@inner
def _attempt(net, sensor, time):
    schedule(net, time + 3 * net.settings[0].airtime, START, sensor, 0, 0)

MAC = Mac(_attempt)
"""
ADDITIONS = [
    (
        "netsim/scenario/louder.py",
        SOURCE,
        "netsim/scenario/sensors.py",
        "MAX_SENSORS = ",
        "import netsim.scenario.louder\nMAX_SENSORS = ",
    ),
    (
        "agents/streak.py",
        CENTRE,
        "agents/centre.py",
        "RULES = {",
        'RULES = {"streak": "agents.streak:Streak",',
    ),
    (
        "netsim/network/mac/patient.py",
        MAC,
        "netsim/scenario/network.py",
        'Literal["aloha"',
        'Literal["patient", "aloha"',
    ),
]
PROGRAM = """
import json, netsim
from netsim import mqtt
scenario = netsim.Scenario(
    sensors=[{"source": {"kind": "louder"}, "quantizer": {"at": 1}}],
    centres={"lfc": {"rule": "streak"}},
    network={"mac": "patient", "airtime": 0.01},
    trials=300,
)
with mqtt.embedded_broker() as url:
    mqtt.fuse(scenario, url, "j.db", simulation=mqtt.Simulation(["sensor"], speed=1e4), until=5)
print(json.dumps([netsim.run(scenario).to_dict(), mqtt.replay("j.db")]))
"""


def test_a_source_a_centre_and_a_mac_can_be_added(tmp_path):
    for package in ("agents", "netsim", "scenarios"):
        shutil.copytree(ROOT / package, tmp_path / package)
    for new, text, old, before, after in ADDITIONS:
        (tmp_path / new).write_text(text)
        (tmp_path / old).write_text((tmp_path / old).read_text().replace(before, after, 1))
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path)
    result, replayed = json.loads(printed)
    assert result["network"]["latency"]["p50"]["value"] == pytest.approx(0.04, rel=0.02)
    # The mean wait for four like symbols in a row, with P(1) = 0.1587.
    wait = 1 / sum((1 - p) * p**4 / (1 - p**4) for p in (0.1587, 0.8413))
    samples = result["centres"]["lfc"]["h0"]["samples"]
    assert samples["low"] < wait < samples["high"]
    assert replayed["centres"]["lfc"]["matches"]
