"""A seed gives the same trials on either engine, and changes only with the changelog."""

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
    ("paper/optimal", {"trials": 20}, "lanes", "abea0a15c3935853", (2335, 2335, None)),
    (
        "paper/optimal",
        {"network.loss": 0.2, "network.delay": 0.5, "trials": 20},
        "lanes",
        "6a357dec50b31e3e",
        (3403, 2589, None),
    ),
    ("paper/optimal", {"race": {}, "trials": 20}, "events", "0a3bc595cd6f3232", (2421, 2421, 2421)),
    (
        "paper/optimal",
        {"centres.efc.kind": "learning", "network.bit_error": 0.05, "trials": 20},
        "windows",
        "ce4a42a651ba5f3e",
        (2966, 2966, None),
    ),
    ("lossy-star", {"trials": 20}, "windows", "05470bc0cb4cafb0", (3170, 2721, None)),
    ("monitor", {"trials": 2}, "windows", "47f83ac0a9f8558e", (13200, 13200, None)),
    ("network/aloha", {"trials": 20}, "events", "87a36a5e097e85d4", (4593, 1689, 4593)),
    (
        "network/aloha",
        {"network.mac": "slotted", "trials": 20},
        "events",
        "e919ce5d9dca2dbb",
        (3029, 1811, 3029),
    ),
    (
        "network/aloha",
        {"network.mac": "tdma", "trials": 20},
        "events",
        "a00f9bc40434a031",
        (2564, 1721, 1743),
    ),
    (
        "network/eavesdropper",
        TEXTBOOK | {"trials": 20},
        "events",
        "973330d532be7500",
        (2459, 1631, 2451),
    ),
    (
        "network/retries",
        TEXTBOOK | {"trials": 20},
        "events",
        "bacd1eabcb6a9616",
        (4828, 4695, 9317),
    ),
    (
        "network/lifetime",
        TEXTBOOK | {"trials": 2},
        "events",
        "f2835d1f22d5f238",
        (1216, 1207, 3913),
    ),
    ("network/eavesdropper", {"trials": 20}, "events", "c8c3f85848389cc5", (2282, 1729, 2275)),
    ("network/lifetime", {"trials": 2}, "events", "d27bd53331debb18", (1224, 1212, 3958)),
    (
        "network/lorawan",
        {"sensors.0.source": {"kind": "gaussian"}, "network.retries": 1, "monitor.duration": 600},
        "events",
        "e2e0083d91645167",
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
    assert netsim.run("paper/optimal").fingerprint == "a6764d7d2d30e5f6"
    assert netsim.run("lossy-star").fingerprint == "12b56825aa4693bb"
    assert netsim.run("monitor").fingerprint == "3199324d05188903"


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_real_recordings(data, engine):
    off, on = (data / "recorded" / f"washer_{state}.csv" for state in ("off", "on"))
    source = {"kind": "recorded", "h0": off, "h1": on, "order": "shuffled"}
    overrides = {"sensors.0.source": source, "sensors.0.quantizer": {"at": 500}, "trials": 50}
    assert netsim.run("paper/optimal", overrides, engine=engine).fingerprint == "1c9681ae8acab797"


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
