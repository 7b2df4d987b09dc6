"""The journal as data, and pruning."""

import csv
import json
import shutil
import sqlite3
import stat
from contextlib import closing
from datetime import datetime, timedelta
from unittest.mock import ANY

import duckdb
import numpy as np
import pytest

import netsim
from agents.packet import SymbolBatch
from netsim import InputError, mqtt
from netsim.mqtt.centre.journal import Journal, decision_row
from netsim.mqtt.centre.records import chosen, records_of
from netsim.mqtt.centre.status import JournalledCentres, journal_facts
from netsim.scenario.model import load_model
from tests.mqtt.rig import LEADS, by_hand, decided, journalled
from tests.mqtt.test_doubts import RUNS
from tests.mqtt.test_homes import FIRST_SLOT, WEEK, homes, model, street  # noqa: F401
from tests.mqtt.test_journal import SAMPLE, execute, unpack

START = 1_700_000_000
PUPIL = {"centres.pupil": {"kind": "learning"}, "centres.lfc.thresholds": [-9, 9]}


def at(seconds):
    return datetime.fromtimestamp(START + seconds)


def traffic(turns):
    """A report a second from four meters in turn, of which the third is stuck."""
    symbols = (np.random.default_rng(0).random((turns, 5)) < 0.26).astype(np.uint8)
    symbols[2::4] = 1
    return [
        SymbolBatch(f"meter-{n % 4}", "b", 0, n // 4 * 5, 0, START + n, each.tobytes())
        for n, each in enumerate(symbols)
    ]


def store(scenario, path, batches, overrides=None, custom=None):
    """As one run of `fuse` would."""
    loaded = load_model(scenario, overrides)
    with Journal(path, journal_facts(loaded, chosen(records_of(loaded), None, custom))) as journal:
        centres = JournalledCentres(journal, custom)
        centres.store(batches[:1], {})
        centres.store(batches[1:], {})
    return path


def everything(path):
    with Journal(path) as journal:
        return sorted(map(decision_row, journal.decisions()), key=repr), journal.counts()


def rows_of(file):
    with file.open(newline="") as lines:
        return list(csv.DictReader(lines))


def test_both_tables_in_every_form(rig, cli):
    unpack("journal-1.sql", rig.journal)
    for kind in ("csv", "parquet"):
        options = "--decisions", f"d.{kind}", "--symbols", f"s.{kind}", "--json"
        written = json.loads(cli("mqtt", "export", rig.journal, *options).stdout)
        assert written["symbols"] == {"file": f"s.{kind}", "rows": len(SAMPLE)}
        assert stat.S_IMODE((rig.folder / f"s.{kind}").stat().st_mode) == 0o600
    for table in ("symbols", "decisions"):
        file, frame = rig.folder / table[0], mqtt.frame(rig.journal, table)
        with duckdb.connect().execute("SET TimeZone = 'UTC'") as database:
            assert database.read_parquet(f"{file}.parquet").df().equals(frame)
        assert [int(row["reading"]) for row in rows_of(file.with_suffix(".csv"))] == [
            *frame.reading
        ]
    symbols = mqtt.frame(rig.journal, "symbols")
    assert ([*symbols.symbol], [*symbols.reading]) == (SAMPLE, [*range(1, len(SAMPLE) + 1)])
    assert [*symbols[symbols.sensor == "meter-1"].seq] == [*range(40, 47), 0, 1]
    assert str(symbols.time.dt.tz) == "UTC"
    for name, lead in LEADS.items():
        own = frame[frame.centre == name]
        assert [*zip(own.decision, own.reading, strict=True)] == [
            (f"h{hypothesis}", reading) for hypothesis, reading in by_hand(SAMPLE, lead)
        ]


def test_an_export_spoils_nothing(rig):
    journal = unpack("journal-1.sql", rig.folder / "journal.csv")
    (taken := rig.folder / "taken.csv").write_text("mine")
    for files, cause in [
        ({}, "name a file"),
        ({"symbols": journal, "force": True}, "different files"),
        ({"symbols": taken, "decisions": taken, "force": True}, "different files"),
        ({"symbols": rig.folder / "s.xlsx"}, "end in .csv or .parquet"),
        ({"decisions": rig.folder / "d.csv", "symbols": taken}, "already exists"),
    ]:
        with pytest.raises(InputError, match=cause):
            mqtt.export(journal, **files)
    assert (taken.read_text(), list(rig.folder.glob("d.*"))) == ("mine", [])
    empty = store(rig.scenario, rig.journal, [])
    assert mqtt.export(empty, decisions=taken, force=True)["decisions"]["rows"] == 0
    assert mqtt.frame(empty, "symbols").empty


def test_ids_stay_text_in_a_spreadsheet(rig):
    ids = ["=cmd|' C calc'!A0", "0041", "12e4", 'a,"b"']
    batches = [SymbolBatch(each, "-1", 0, 0, 0, START, b"\1\1\1") for each in ids]
    store(rig.scenario, rig.journal, batches, {"sensors.0.ids": ids})
    files = {name: rig.folder / f"{name}.csv" for name in ("symbols", "decisions")}
    mqtt.export(rig.journal, **files)
    for file in files.values():
        assert {row["sensor"] for row in rows_of(file)} == {*(f"'{i}" for i in ids[:3]), ids[3]}
    assert rows_of(files["symbols"])[0]["boot"] == "'-1"
    assert [*mqtt.frame(rig.journal, "symbols").sensor.unique()] == ids


def test_doubts_are_exported_even_from_before_a_pruning(rig):
    parts = np.array(RUNS, np.uint8).reshape(-1, 100)
    batches = [
        SymbolBatch("meter-0", "b", 0, 100 * n, 0, START + n, each.tobytes())
        for n, each in enumerate(parts)
    ]
    store(rig.scenario, rig.journal, batches)
    listed = mqtt.replay(rig.journal, listed=True)["decisions"]
    doubts = {(each["centre"], each["reading"]): each["doubt"] or "" for each in listed}
    assert {"", "repeated values"} <= set(doubts.values())
    for cut in (0, 1, 20):
        mqtt.prune(rig.journal, at(cut))
        frame = mqtt.frame(rig.journal).set_index(["centre", "reading"])
        assert frame.doubt.fillna("").to_dict() == doubts


def test_replay_lists_decisions_in_its_json_and_status_names_the_unheard(rig, cli):
    unpack("journal-1.sql", rig.journal)
    done = cli("mqtt", "replay", rig.journal, "--list", "--json", "--centre", "lfc")
    listed = [(int(d["decision"][1]), d["reading"]) for d in json.loads(done.stdout)["decisions"]]
    assert (listed, done.stderr) == (by_hand(SAMPLE, LEADS["lfc"]), "")
    assert "never heard: meter-2, meter-3" in cli("mqtt", "status", rig.journal).stdout
    huge = store(rig.scenario, rig.folder / "huge.db", traffic(2), {"sensors.0.count": 10**6})
    found = mqtt.status(huge)
    assert (found["unheard"], found["never_heard"][0]) == (10**6 - 2, "meter-2")


@pytest.mark.parametrize("cuts", [[1], [77, 130], [999]])
def test_a_pruned_journal_goes_on_as_the_whole_one_does(rig, cuts):
    batches = traffic(300)
    whole = store(rig.scenario, rig.folder / "whole.db", batches, PUPIL)
    pruned = store(rig.scenario, rig.journal, batches[:200], PUPIL)
    before = mqtt.status(pruned)
    removed, gone = sum(mqtt.prune(pruned, at(cut))["removed"] for cut in cuts), min(cuts[-1], 200)
    assert removed == 5 * gone
    assert mqtt.status(pruned) == before | {"pruned": removed}
    store(rig.scenario, pruned, batches[200:250], PUPIL)
    execute(pruned, "UPDATE checkpoints SET state = x'00'")  # As after an upgrade.
    store(rig.scenario, pruned, batches[250:], PUPIL)
    assert everything(pruned) == everything(whole)
    assert journalled(pruned)[0] == journalled(whole)[0][removed:]
    rest, every = (mqtt.replay(each, listed=True) for each in (pruned, whole))
    assert [each["matches"] for each in rest["centres"].values()] == [True] * 3
    assert rest["decisions"] == [
        each for each in every["decisions"] if each["time"] > START + gone - 1
    ]
    assert rest["health"] == every["health"] == {"meter-2": ANY}
    assert mqtt.frame(pruned, "symbols").reading[0] == removed + 1
    assert (
        mqtt.replay(pruned, centre="lfc", thresholds=(-2, 2), truth="h0")["readings"]
        == 1500 - removed
    )


def test_pruning_keeps_the_numbering_and_waits_for_fuse_to_stop(live, cli):
    centre, meter = live.job(mqtt.fuse, live.journal), live.peer()
    first = [1, 0] * 20_000 + [1, 1]
    assert meter.report("meter-0", 0, first) == len(first)
    with pytest.raises(InputError, match="another process is using this journal"):
        mqtt.prune(live.journal, timedelta())
    centre.stop()
    size = live.journal.stat().st_size
    done = json.loads(cli("mqtt", "prune", live.journal, "--keep-days", 0, "--json").stdout)
    assert (done["removed"], done["kept"]) == (len(first), 0)
    assert done["bytes"] < size - 25_000
    centre = live.job(mqtt.fuse, live.journal)
    assert meter.report("meter-0", len(first) - 2, [1, 1, 1]) == len(first) + 1
    assert centre.stop()["repeats"] == 2
    assert decided(live.journal, "lfc") == [(1, len(first) + 1)]


def test_only_a_pruned_journal_has_the_version_that_the_first_release_refuses(rig, cli):
    def version():
        with closing(sqlite3.connect(rig.journal)) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    unpack("journal-1.sql", rig.journal)
    assert (mqtt.prune(rig.journal, datetime(1960, 1, 1))["removed"], version()) == (0, 1)
    assert (mqtt.prune(rig.journal, timedelta())["removed"], version()) == (len(SAMPLE), 2)
    for options in ([], ["--before", "yesterday"], ["--keep-days=-1"], ["--keep-days", "nan"]):
        done = cli("mqtt", "prune", rig.journal, *options)
        assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    with pytest.raises(InputError, match="no such journal"):
        mqtt.prune(rig.folder / "missing.db", timedelta())


@pytest.mark.parametrize("sample", ["journal-1-learner", "side-1", "homes-1"])
def test_any_version_1_journal_can_be_pruned(rig, sample):
    times = mqtt.frame(unpack(f"{sample}.sql", rig.journal), "symbols").time
    before = mqtt.status(rig.journal)
    removed = mqtt.prune(rig.journal, times[len(times) // 2] + timedelta(microseconds=2))["removed"]
    assert removed > len(times) // 2
    assert mqtt.status(rig.journal) == before | {"pruned": removed}
    assert all(each["matches"] for each in mqtt.replay(rig.journal)["centres"].values())


def test_a_version_2_journal_is_replayed_and_carried_on(rig):
    """If this fails, a centre's `state` has changed: the old form needs a migration."""
    replayed = mqtt.replay(unpack("journal-2.sql", rig.journal))
    assert [each["matches"] for each in replayed["centres"].values()] == [True] * 3
    assert (replayed["pruned"], list(replayed["health"])) == (850, ["meter-2"])
    with Journal(rig.journal, {}) as journal:
        assert JournalledCentres(journal).store(traffic(240)[200:], {})
    assert all(each["matches"] for each in mqtt.replay(rig.journal)["centres"].values())


def test_a_version_2_journal_of_homes_is_replayed(rig):
    """The same for a fault model, which was pruned inside a window and an incident."""
    replayed = mqtt.replay(unpack("homes-2.sql", rig.journal))
    assert replayed["centres"]["faults"]["matches"]
    assert replayed["pruned"]
    assert replayed["windows"]


class Ones:
    count = 0

    def update(self, packet):
        self.count += packet.symbol
        return 1 if self.count == 23 else None


class Lasting(Ones):
    persistent = True


def test_your_own_centre_keeps_the_symbols_of_its_unfinished_test(rig):
    batches, custom = traffic(100), netsim.Custom(detectors={"lfc": Ones})
    whole = store(rig.scenario, rig.folder / "whole.db", batches, custom=custom)
    store(rig.scenario, rig.journal, batches[:60], custom=custom)
    with pytest.raises(InputError, match="your own class Ones"):
        mqtt.prune(rig.journal, at(30))
    for cut in (30, 999):
        done = mqtt.prune(rig.journal, at(cut), custom=custom)
        assert min(done["removed"], done["kept"]) > 0
        assert mqtt.replay(rig.journal, custom=custom)["centres"]["lfc"]["matches"]
    store(rig.scenario, rig.journal, batches[60:], custom=custom)
    assert everything(rig.journal) == everything(whole)
    custom = netsim.Custom(detectors={"lfc": Lasting})
    with pytest.raises(InputError, match="persistent centre"):
        mqtt.prune(
            store(rig.scenario, rig.folder / "l.db", batches, custom=custom), at(9), custom=custom
        )


def test_open_windows_outlast_a_pruning(homes):  # noqa: F811
    ids, chance = (
        [g.name for g in load_model(homes.scenario).registry.groups],
        np.random.default_rng(1),
    )
    batches = [
        SymbolBatch(
            *(home, "b", group, slot, 0, START + slot // 48),
            chance.integers(0, 2, 48, np.uint8).tobytes(),
            (FIRST_SLOT + slot + np.arange(48)).tobytes(),
        )
        for slot in range(0, 2 * WEEK, 48)
        for group, home in enumerate(ids)
    ]
    whole = store(homes.scenario, homes.journal, batches[:60])
    pruned = shutil.copy(whole, homes.folder / "pruned.db")
    assert mqtt.prune(pruned, at(9))["kept"] == 6 * 48
    for each in (whole, pruned):
        store(homes.scenario, each, batches[60:])
    assert everything(pruned) == everything(whole)
    assert mqtt.replay(pruned)["centres"]["faults"]["matches"]
    windows, frame = mqtt.status(whole)["windows"], mqtt.frame(pruned)
    frame = frame[frame.raised.isna()]
    assert len(windows) == 12
    assert sorted(zip(frame.meter, frame.alarm, strict=True)) == sorted(
        (each["meter"], each["alarm"]) for each in windows
    )
    assert mqtt.frame(pruned, "symbols").slot[0] == FIRST_SLOT + 9 * 48
