"""Designed quantizers and side information over a real broker."""

import json
import math
from statistics import NormalDist

import numpy as np
import pytest

import netsim
from netsim import InputError, mqtt, quantizers
from netsim.mqtt.centre.journal import Journal
from netsim.scenario.model import load_model
from tests.core.test_designed_quantizers import DESIGNS, FLIPS
from tests.mqtt.rig import eventually
from tests.mqtt.test_journal import unpack

CORRELATED = """
test = { alpha = 0.05, beta = 0.05 }
centres = { lfc = {}, efc = {}, batch = { rule = "fixed", samples = 6 } }
[[sensors]]
name = "meter"
count = 4
source = { kind = "correlated", rho_y = 0.8, rho_z = 0.5 }
"""
SYMBOLS = 4000


@pytest.mark.parametrize("design", DESIGNS)
def test_a_live_run_agrees_with_the_simulator(live, design):
    quantizers.save(
        quantizers.design(levels=4, rho_y=0.8, **DESIGNS[design]), live.folder / "q.json"
    )
    live.scenario.write_text(f"{CORRELATED}quantizer = {{ path = 'q.json' }}\nflip = {FLIPS}\n")
    simulated = netsim.run(live.scenario, trials=20_000).centres
    for truth, name in enumerate(("h0", "h1")):
        journal, found = live.folder / f"{name}.db", []
        centre = live.job(mqtt.fuse, journal)
        mqtt.meters(
            live.scenario, live.url, mqtt.Traffic(hypothesis=name, symbols=SYMBOLS), speed=math.inf
        )
        assert centre.stop()["readings"] == 4 * SYMBOLS
        replayed = mqtt.replay(journal, on_decision=found.append)["centres"]
        for each, result in simulated.items():
            assert replayed[each]["matches"]
            made = np.array([(d.samples, d.hypothesis != truth) for d in found if d.centre == each])
            samples, error = getattr(result, name).samples.value, getattr(result, name).error.value
            # A live run has no seed, so these are five standard errors.
            reach = 5 * math.sqrt(1 / len(made) + 1 / 20_000)
            assert abs(made[:, 0].mean() - samples) <= reach * made[:, 0].std()
            assert abs(made[:, 1].mean() - error) <= reach * math.sqrt(error * (1 - error))


def test_a_symbol_waits_for_its_side_reading_across_a_restart(live):
    live.scenario.write_text(CORRELATED)
    centre, peer = live.job(mqtt.fuse, live.journal, centre="lfc"), live.peer()
    symbols, readings = [1, 0, 1, 1, 0], [0.3, -0.2, -0.4, 1, 0.1]

    def side(seq, values, centre="lfc", boot="b"):
        peer.send(f"netsim/side/{centre}/meter-0", {"boot": boot, "seq": seq, "readings": values})

    side(0, readings, centre="efc")
    side(0, readings, boot="other")
    side(0, ["1"])
    assert peer.report("meter-0", 0, symbols) == 0
    side(0, readings[:2])
    assert peer.next()["next"] == 2
    assert centre.stop()["dropped"]["malformed"] == 1
    centre = live.job(mqtt.fuse, live.journal, centre="lfc")
    side(1, readings[1:])
    assert peer.report("meter-0", 0, symbols) == 5

    cells = [int(NormalDist().cdf(reading) * 32) for reading in readings]
    h0, h1 = load_model(live.scenario).centres[0].belief[0][:, 32 * np.array(symbols) + cells]
    eventually(lambda: centre.latest.standings["lfc"].samples == 5)
    assert centre.latest.standings["lfc"].statistic == pytest.approx(np.log(h1 / h0).sum())
    with pytest.raises(InputError, match="side readings of lfc, and not of efc"):
        mqtt.replay(live.journal, live.scenario)


def test_an_eavesdropper_stores_only_its_own_side_readings(live):
    live.scenario.write_text(CORRELATED)
    listener, own = live.job(mqtt.fuse, live.journal, centre="efc"), live.peer("netsim/side/efc/+")
    mqtt.meters(
        live.scenario, live.url, mqtt.Traffic(["meter-1"], symbols=9), speed=math.inf, acks=False
    )
    eventually(lambda: listener.latest.summary["readings"] == 9)
    with Journal(live.journal) as journal:
        ((run,),) = journal.blocks()
    assert (
        np.frombuffer(run.sides).tolist()
        == json.loads(own.inbox.get(timeout=60).payload)["readings"]
    )


def test_a_version_1_journal_with_side_readings_opens(tmp_path):
    centres = mqtt.replay(unpack("side-1.sql", tmp_path / "side.db"))["centres"]
    assert all(each["matches"] and each["decisions"]["h1"] for each in centres.values())
