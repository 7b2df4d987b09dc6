"""The journal as a file: what it refuses, what it reveals, and that old ones open."""

import json
import resource
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netsim import InputError, mqtt
from netsim.mqtt.centre.intake import Intake
from netsim.scenario.registry import Group, SensorRegistry
from tests.mqtt.rig import LEADS, by_hand, decided, eventually, journalled

SAMPLE = [1, 1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1]
"""The symbols of samples/journal-1.sql, whose checkpoints no release can use."""


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def unpack(name, path):
    execute(path, (Path(__file__).parent / "samples" / name).read_text())
    return path


@pytest.fixture
def stored(rig):
    return unpack("journal-1.sql", rig.journal)


def test_a_version_1_journal_is_read_by_both_commands(stored, cli):
    for command in ("status", "replay"):
        printed = json.loads(cli("mqtt", command, stored, "--json").stdout)
        assert printed["readings"] == len(SAMPLE)
        assert printed["centres"]["lfc"]["decisions"] == {"h0": 2, "h1": 1}
    assert printed["centres"]["efc"]["matches"]
    assert "meter-1: 9 readings, 40 missed" in cli("mqtt", "status", stored).stdout


def test_a_version_1_journal_is_carried_on(stored, live):
    live.job(mqtt.fuse, stored)
    assert live.peer().report("meter-0", 3, [1] * 7, boot="a") == 10
    for name, lead in LEADS.items():
        assert decided(stored, name) == by_hand(SAMPLE + [1] * 5, lead)


def test_the_learner_of_a_version_1_journal_still_makes_its_decisions(rig):
    pupil = mqtt.replay(unpack("journal-1-learner.sql", rig.journal))["centres"]["pupil"]
    assert pupil["matches"]
    assert pupil["decisions"]["h0"] > 3


def test_a_version_1_outbox_is_delivered(live):
    outbox = unpack("outbox-1.sql", live.folder / "outbox.db")
    live.job(mqtt.fuse, live.journal)
    gateway = live.job(mqtt.gateway, "meter-0", mqtt.Device("power"), outbox)
    eventually(lambda: not gateway.latest["unacknowledged"])
    assert journalled(live.journal)[1] == {("meter-0", "sample"): [1, 0, 1]}


def test_replay_tries_other_thresholds_and_centres(stored, rig):
    before, found = stored.read_bytes(), []
    mqtt.replay(stored, centre="lfc", thresholds=(-2, 2), on_decision=found.append)
    assert [(each.hypothesis, each.reading) for each in found] == by_hand(SAMPLE, 2)
    other = {"centres.rash": {"kind": "mismatched", "thresholds": [-1, 1]}}
    centres = mqtt.replay(stored, rig.scenario, other)["centres"]
    assert centres["rash"]["decisions"] == {"h0": SAMPLE.count(0), "h1": SAMPLE.count(1)}
    assert centres["rash"]["matches"] is None
    assert stored.read_bytes() == before
    with pytest.raises(InputError, match="same groups"):
        mqtt.replay(stored, "paper/optimal", {"sensors.0.name": "plug"})
    with pytest.raises(InputError, match="lower < 0 < upper"):
        mqtt.replay(stored, thresholds=(1, 2))


def test_replay_notices_a_changed_record(stored, cli):
    execute(stored, "UPDATE decisions SET hypothesis = 1 WHERE centre = 'lfc'")
    done = cli("mqtt", "replay", stored)
    assert done.returncode == 1
    assert "NOT the same" in done.stdout


@pytest.mark.parametrize(
    ("overrides", "centre", "cause"),
    [
        ({"sensors.0.name": "plug"}, None, "the group meter where the scenario has plug"),
        (
            {"sensors.0.flip": [0, 0.1]},
            None,
            "other sources.*probabilities 0.26 and 0.74, and now has 0.18",
        ),
        ({"centres.efc.thresholds": "wald"}, None, "another scenario, where efc"),
        (
            {"test.alpha": 0.01},
            None,
            r"where lfc has alpha and beta = \[0.001, 0.001\], not \[0.01",
        ),
        ({}, "efc", "for the centres lfc, efc, not efc"),
        ({}, "efd", "did you mean 'efc'"),
    ],
)
def test_another_scenario_is_refused(stored, rig, overrides, centre, cause):
    with pytest.raises(InputError, match=cause):
        mqtt.fuse(rig.scenario, rig.url, stored, overrides, centre=centre)


def test_other_files_are_refused_and_left_alone(stored, rig):
    execute(stored, "PRAGMA user_version = 3")
    execute(rig.folder / "theirs.db", "CREATE TABLE precious (x)")
    (rig.folder / "tiny").write_text("x")
    outbox = unpack("outbox-1.sql", rig.folder / "outbox.db")
    others = rig.scenario, rig.folder / "theirs.db", rig.folder / "tiny", outbox
    for path, cause in {
        stored: "version 2, not 3",
        **dict.fromkeys(others, "not a netsim"),
    }.items():
        before = path.read_bytes()
        with pytest.raises(InputError, match=cause):
            mqtt.fuse(rig.scenario, rig.url, path)
        with pytest.raises(InputError, match=cause):
            mqtt.status(path)
        assert path.read_bytes() == before
    with pytest.raises(InputError, match="no such journal"):
        mqtt.status(rig.folder / "missing.db")
    with pytest.raises(InputError, match="cannot create"):
        mqtt.fuse(rig.scenario, rig.url, rig.folder / "missing" / "j.db")


def test_a_journal_is_private_and_has_one_centre(live):
    live.job(mqtt.fuse, live.journal)
    assert {stat.S_IMODE(path.stat().st_mode) for path in live.folder.glob("journal*")} == {0o600}
    (live.folder / "alias.db").symlink_to(live.journal)
    second = live.command("fuse", "--journal", "alias.db")
    assert second.wait() == 2
    assert "another process is using this journal" in second.stderr
    assert live.peer().report("meter-0", 0, [1]) == 1


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_on_a_full_disk_nothing_unstored_is_acknowledged(live):
    centre, meter = live.command("fuse", "--journal", live.journal).ready(), live.peer()
    assert meter.report("meter-0", 0, [1, 0]) == 2
    resource.prlimit(centre.child.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    meter.send("netsim/reports/meter-0", {"boot": "b", "seq": 2, "symbols": [1, 0] * 40_000})
    assert centre.wait() == 2
    assert "disk is full" in centre.stderr
    assert "Traceback" not in centre.stderr
    live.job(mqtt.fuse, live.journal)
    assert meter.report("meter-0", 0, []) == 2


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 15)), max_size=30), st.booleans())
def test_any_batches_give_each_number_at_most_once(batches, accept_gaps):
    intake = Intake(SensorRegistry([Group("a", 1, 100)]), lambda *_: 0, accept_gaps)
    for seq, count in batches:
        report = {"boot": "b", "seq": seq, "symbols": list(range(seq, seq + count))}
        intake.receive("a-0", json.dumps(report).encode(), False, 0)
    taken = [symbol for run in intake.batches for symbol in run.symbols]
    assert taken == sorted(set(taken))
    assert len(taken) + sum(run.gap for run in intake.batches) == intake.next_of("a-0", "b")
    assert accept_gaps or taken == list(range(len(taken)))
