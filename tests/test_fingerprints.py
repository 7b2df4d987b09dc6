"""A seed gives the same trials from release to release, on either engine."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import netsim
from netsim import meters

TEXTBOOK = {"network.radio": None, "network.airtime": 704e-6, "network.backoff": 320e-6}
# Scenario, overrides, schedule, fingerprint, and reports sent, delivered and frames transmitted.
RUNS = [
    ("paper/optimal", {"trials": 20}, "lanes", "db2142ca49ae72d7", (2713, 2713, None)),
    (
        "paper/optimal",
        {"network.loss": 0.2, "network.delay": 0.5, "trials": 20},
        "lanes",
        "b74f41eac33554d0",
        (3704, 2798, None),
    ),
    ("paper/optimal", {"race": {}, "trials": 20}, "events", "41a977082be16782", (2766, 2766, 2766)),
    (
        "paper/optimal",
        {"centres.efc.kind": "learning", "network.bit_error": 0.05, "trials": 20},
        "windows",
        "c3fb589c9e70899b",
        (3636, 3636, None),
    ),
    ("lossy-star", {"trials": 20}, "windows", "f406074bb3a8b9e7", (2972, 2553, None)),
    ("monitor", {"trials": 2}, "windows", "812bed3afc4c8c5b", (13200, 13200, None)),
    ("network/aloha", {"trials": 20}, "events", "520389eda9f4ed18", (5596, 2014, 5596)),
    (
        "network/aloha",
        {"network.mac": "slotted", "trials": 20},
        "events",
        "793823150fa67eb5",
        (3417, 2036, 3417),
    ),
    (
        "network/aloha",
        {"network.mac": "tdma", "trials": 20},
        "events",
        "182567e78d1c69c6",
        (2600, 1806, 1826),
    ),
    (
        "network/eavesdropper",
        TEXTBOOK | {"trials": 20},
        "events",
        "cabf9a274907e402",
        (2379, 1591, 2373),
    ),
    (
        "network/retries",
        TEXTBOOK | {"trials": 20},
        "events",
        "8e0dd9f18e8aaa14",
        (5234, 5084, 10135),
    ),
    ("network/lifetime", TEXTBOOK | {"trials": 2}, "events", "14d63bcebf49982b", (905, 890, 2860)),
    ("network/eavesdropper", {"trials": 20}, "events", "94d1b71c5f23a62d", (2101, 1584, 2099)),
    ("network/lifetime", {"trials": 2}, "events", "167b6aa804e39de6", (893, 881, 2839)),
    (
        "network/lorawan",
        {"sensors.0.source": {"kind": "gaussian"}, "network.retries": 1, "monitor.duration": 600},
        "events",
        "dcd060c2b6d12a5f",
        (2000, 1497, 3738),
    ),
]
# The model's leakage, overrides, symbols sent, delivered and late, and a digest of the verdicts.
HOMES = [
    (None, {}, (12096, 12096, 0), "a82da1547f9a359b"),
    (
        None,
        {"network": {"loss": 0.1, "delay": 2.0, "jitter": 20000.0}},
        (12096, 10867, 115),
        "d18b4d8e93692fba",
    ),
    (
        0.7,
        {
            "seed": 5,
            "network": {"loss": 0.05},
            "meters.faults": [{"home": "synthetic-03", "kind": "swapped", "at": "2024-03-11"}],
        },
        (12096, 11466, 0),
        "847b4ddbdfe06d64",
    ),
]


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
@pytest.mark.parametrize(("scenario", "overrides", "schedule", "fingerprint", "traffic"), RUNS)
def test_sensors(scenario, overrides, schedule, fingerprint, traffic, engine):
    result = netsim.run(scenario, overrides, engine=engine)
    assert result.schedule == (schedule if engine == "compiled" else "simpy")
    assert result.fingerprint == fingerprint
    frames = result.network and result.network.transmissions
    assert (result.packets.sent, result.packets.delivered, frames) == traffic


def test_whole_shipped_scenarios():
    assert netsim.run("paper/optimal").fingerprint == "b55c2769e9937e74"
    assert netsim.run("lossy-star").fingerprint == "03489fc46e21cd93"
    assert netsim.run("monitor").fingerprint == "4913a4ace9fa267e"


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_real_recordings(data, engine):
    off, on = (data / "recorded" / f"washer_{state}.csv" for state in ("off", "on"))
    source = {"kind": "recorded", "h0": off, "h1": on, "order": "shuffled"}
    overrides = {"sensors.0.source": source, "sensors.0.quantizer": {"at": 500}, "trials": 50}
    assert netsim.run("paper/optimal", overrides, engine=engine).fingerprint == "6217bacddb5ed67a"


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
@pytest.mark.parametrize(("leakage", "overrides", "packets", "digest"), HOMES)
def test_homes(tmp_path, leakage, overrides, packets, digest, engine):
    readings, scenario = tmp_path / "homes.csv", tmp_path / "street.toml"
    meters.generate(readings, homes=12, days=84, faults=["2=stuck", "5=shuffled", "8=zeroed"])
    released = f"meters/samples/street{'-flipped' * bool(leakage)}-v1.json"
    shutil.copy(Path(__file__).parent / released, tmp_path / "model.json")
    scenario.write_text("[meters]\nmodel='model.json'\nreadings='homes.csv'\nstart=2024-03-04\n")
    printed = netsim.run(scenario, overrides, engine=engine).to_dict()
    assert tuple(printed["packets"].values()) == packets
    verdicts = json.dumps([printed["windows"], printed["unchecked"]], sort_keys=True)
    assert hashlib.sha256(verdicts.encode()).hexdigest()[:16] == digest
