"""Doubts, health, truth and refits, through a real broker."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

import netsim
from netsim import mqtt
from netsim.scenario.beliefs.refit import Refit
from tests.memory.homes import minutes, save, wandering
from tests.mqtt.rig import eventually, journalled

RUNS = np.repeat(np.random.default_rng(0).random(600) < 0.26, 8).astype(int).tolist()


def test_doubtful_decisions_are_counted_and_not_published(live):
    fuse = live.job(mqtt.fuse, live.journal, publish_decisions=True)
    published = live.peer("netsim/decisions/+")
    live.peer().report("meter-0", 0, RUNS)
    centre = fuse.stop()["centres"]["lfc"]
    trusted = sum(centre["decisions"].values()) - centre["doubtful"]
    assert 0 < trusted < centre["doubtful"] / 10
    assert max(centre["doubts"], key=centre["doubts"].get) == "repeated values"
    eventually(lambda: published.inbox.qsize() >= trusted)
    time.sleep(0.1)
    assert len(published.drain()) == trusted
    assert mqtt.status(live.journal)["centres"]["lfc"] == centre
    assert mqtt.replay(live.journal)["centres"]["lfc"] == centre | {"matches": True}


def test_doubtful_decisions_do_not_satisfy_expect(live):
    fuse = live.command("fuse", "--journal", live.journal, "--expect", "h0", "--until", 500).ready()
    live.peer().report("meter-0", 0, [0] * 3000, age=0)
    assert fuse.wait() == 1
    assert "does not fit the model" in fuse.stderr
    assert "doubtful" in fuse.stdout


def test_health_outlasts_a_restart(live):
    symbols = (np.random.default_rng(0).random((40, 4, 10)) < 0.26).astype(int)
    symbols[:, 2] = 1
    for turns in (range(30), range(30, 40)):
        fuse, peer = live.job(mqtt.fuse, live.journal), live.peer()
        for turn in turns:
            for meter in range(4):
                peer.report(f"meter-{meter}", 10 * turn, symbols[turn, meter].tolist())
        assert list(fuse.stop()["health"]) == ["meter-2"]
    meters = mqtt.status(live.journal)["meters"]
    assert ["stuck" in each["health"] for each in meters.values()] == [False, False, True, False]
    assert mqtt.replay(live.journal)["centres"]["lfc"]["matches"]


def test_a_journal_is_scored_and_refitted(live, cli):
    on = np.arange(200_000) // 5000 % 2
    bits = (2 * on + wandering(1, 200_000) > 1).astype(int)
    fuse, peer = live.job(mqtt.fuse, live.journal), live.peer()
    for seq in range(0, len(bits), 20_000):
        peer.report("meter-0", seq, bits[seq : seq + 20_000].tolist())
    fuse.stop()
    save(live.folder / "truth.csv", row=range(len(on)), washer=on * 500)
    truth = ["--truth", "truth.csv", "--truth-column", "washer", "--truth-above", 20, "--json"]
    before = json.loads(cli("mqtt", "replay", live.journal, *truth, "--refit", "fit.json").stdout)
    assert before["centres"]["lfc"]["score"]["h0"]["error"]["low"] > 0.05
    assert before["centres"]["lfc"]["score"]["episodes"] == 20
    refitted = {"centres.lfc": {"refit": live.folder / "fit.json"}, "test.alpha": 0.01}
    column = mqtt.Truth(live.folder / "truth.csv", "washer", 20)
    after = mqtt.replay(live.journal, live.scenario, refitted, truth=column)["centres"]["lfc"]
    assert after["score"]["h0"]["error"]["value"] <= 0.01
    assert after["doubtful"] == 0
    words = np.where(on, "ON", "off")
    save(live.folder / "words.csv", time=minutes(range(len(on))), washer=words)
    assert (
        mqtt.replay(live.journal, truth=mqtt.Truth(live.folder / "words.csv", "washer"))["centres"]
        == before["centres"]
    )
    save(live.folder / "newest.csv", time=minutes(range(len(on)))[::-1], washer=on[::-1])
    with pytest.raises(netsim.InputError, match="not in order"):
        mqtt.replay(live.journal, truth=live.folder / "newest.csv")
    save(live.folder / "old.csv", time=minutes([0, 5]), washer=[0, 1])
    with pytest.raises(netsim.InputError, match="2 rows for the journal's 200,000 symbols"):
        mqtt.replay(live.journal, truth=live.folder / "old.csv")
    save(live.folder / "log.csv", unix=[int(time.time()) - 600, int(time.time()) + 5], on=[1, 0])
    logged = mqtt.replay(live.journal, truth=mqtt.Truth(live.folder / "log.csv", "on"))
    assert logged == mqtt.replay(live.journal, truth="h1")
    mqtt.replay(live.journal, truth="h0", refit=live.folder / "half.json")
    with pytest.raises(netsim.InputError, match="no symbols of meter under h1"):
        netsim.run(live.scenario, {"centres.lfc.refit": live.folder / "half.json"})


def test_emulated_meters_with_memory_show_their_losses_and_gaps(live):
    turns = np.flatnonzero(np.arange(8000) % 400 > 20)
    for h in (0, 1):
        save(live.folder / f"{h}.csv", time=minutes(turns), watts=2 * h + wandering(h, len(turns)))
    live.scenario.write_text(
        'network.loss = 0.2\n[[sensors]]\ncount = 2\nsource = { kind = "recorded", h0 = "0.csv", '
        'h1 = "1.csv" }\n'
    )
    fuse = live.job(mqtt.fuse, live.journal)
    traffic = mqtt.Traffic(symbols=1500, network=True)
    sent = mqtt.meters(live.scenario, live.url, traffic, speed=float("inf"))
    summary = fuse.stop()
    assert (sent["made"], sent["unacknowledged"]) == (3000, 0)
    assert summary["readings"] == sent["delivered"] == 3000 - sent["lost"]
    assert summary["gaps"] == pytest.approx(sent["lost"], abs=15)
    assert 8 <= len(journalled(live.journal)[1]) <= 14
    assert summary["centres"]["lfc"]["doubtful"] == 0


def test_a_version_1_refit_file_opens_whole():
    file = Path(__file__).parent / "samples" / "refit-1.json"
    tapes = {key: tape.unpacked() for key, tape in Refit.load(file).groups["meter"].items()}
    assert tapes["h0"].T.tolist() == [[0, 0, 0, 1, 0, 0, -1, 0, 0, 1, 0, 0] * 4]
    assert tapes["h1"].T.tolist() == [[1, 1, 0, 1, 1, 1, 1, 0, 1, 1, 1, 1] * 4]
    scenario = netsim.load("paper/plain", {"sensors.0.name": "meter", "trials": 5})
    refitted = netsim.run(scenario, {"centres.lfc.refit": file})
    assert refitted.centres["lfc"].thresholds != netsim.run(scenario).centres["lfc"].thresholds
