"""Lasting faults: their incidents, the work list, and a history that holds some."""

import csv
import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

import netsim
from agents.packet import Packet
from netsim import InputError, meters
from netsim.meters.shares import clustered_rate, clustered_share
from tests.meters.test_faults import SAMPLES, in_time_order

START, ONSET = datetime(2024, 3, 25), datetime(2024, 4, 10, 9, 30)
DAY = timedelta(days=1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    meters.generate(path := tmp_path_factory.mktemp("long") / "homes.parquet", homes=12, days=140)
    return path


@pytest.fixture(scope="module")
def trained(file):
    return meters.train(file, end="2024-03-25", alpha=0.01, cipher=None)


@pytest.fixture(scope="module")
def later(file):
    return meters.read(file, start="2024-03-25")


def spoilt(readings, homes, factor, start=ONSET, end=datetime.max):
    """A factor of NaN removes the readings."""
    times = readings.times.astype("datetime64[ms]")
    owners = np.repeat(np.arange(len(readings.meters)), np.diff(readings.starts))
    hit = np.isin(owners, homes) & (times >= np.datetime64(start)) & (times < np.datetime64(end))
    values = np.where(hit, readings.values * factor, readings.values)
    kept = np.isfinite(values)
    starts = np.searchsorted(owners[kept], np.arange(len(readings.meters) + 1))
    return replace(readings, starts=starts, times=readings.times[kept], values=values[kept])


def run(file, model, folder, kinds, engine="compiled", **more):
    model.save(folder / "model.json", force=True)
    faults = [{"home": model.meters[n], "kind": kind, "at": ONSET} for n, kind in enumerate(kinds)]
    table = {"model": folder / "model.json", "readings": file, "start": START, "faults": faults}
    return netsim.run(netsim.Scenario(meters=table, **more), engine=engine)


@pytest.mark.parametrize(
    ("kind", "test", "days", "factor"),
    [
        ("dead", "dead", 1, None),
        ("stuck", "flat", 1, None),
        ("zeroed", "flat", 1, None),
        ("halved", "low", 24, 0.5),
        ("doubled", "high", 24, 2),
        ("200% high", "high", 24, 3),
        ("shuffled", "disordered", 24, None),
        ("reversed", "reversed", 24, None),
        ("intermittent", "intermittent", 24, None),
    ],
)
def test_a_lasting_fault_is_one_incident(file, trained, tmp_path, kind, test, days, factor):
    (incident,) = run(file, trained, tmp_path, [kind]).incidents
    assert (incident.meter, incident.tests[0], incident.alarm) == (trained.meters[0], test, True)
    assert ONSET < incident.raised <= ONSET + days * DAY
    assert abs(incident.start - ONSET) <= days * DAY / 4
    assert incident.factor == (factor and pytest.approx(factor, rel=0.2))


def test_both_engines_find_the_same_incidents_over_a_poor_network(file, trained, tmp_path):
    network = {"loss": 0.1, "jitter": 20_000.0}
    results = [
        run(file, trained, tmp_path, ["dead", "halved", "stuck"], engine, network=network)
        for engine in ("compiled", "simpy")
    ]
    assert results[0].incidents == results[1].incidents
    assert [each.tests for each in results[0].incidents] == [("flat",), ("dead",), ("low",)]
    assert results[0].windows == results[1].windows


def test_a_short_spell_is_no_incident_and_a_mended_meter_ends_its_own(trained, later):
    assert meters.check(trained, spoilt(later, [0], 0.3, end=ONSET + 6 * DAY)).incidents == []
    checked = meters.check(trained, spoilt(later, [0], np.nan, end=ONSET + 3 * DAY))
    (incident,) = checked.incidents
    assert (incident.alarm, incident.start, incident.ended) == (False, ONSET, ONSET + 3 * DAY)
    assert (checked.work_list[-1].meter, checked.work_list[-1].status) == (incident.meter, "ended")


@pytest.mark.parametrize("days", [1.5, 2, 2.5, 3, 20])
def test_a_zeroed_spell_that_ends_is_one_incident(file, later, days):
    eager = meters.train(file, end="2024-03-25", false_incidents=2)
    for home, meter in enumerate(eager.meters):
        checked = meters.check(eager, spoilt(later, [home], 0, end=ONSET + days * DAY))
        since = [each for each in checked.incidents if each.meter == meter and each.raised > ONSET]
        assert [each.tests for each in since if each.raised < ONSET + (days + 9) * DAY] == [
            ("flat",)
        ]


def test_a_gap_that_all_homes_share_is_no_fault(trained, later):
    checked = meters.check(trained, spoilt(later, range(12), np.nan, end=ONSET + 3 * DAY))
    assert checked.incidents == []
    assert len(checked.unchecked) == 12


@pytest.mark.parametrize(("factor", "homes"), [(np.nan, 1), (0, 1), (np.nan, 7)])
def test_a_running_centre_reports_within_a_day(trained, later, factor, homes):
    readings = spoilt(spoilt(later, range(homes), factor), range(12), np.nan, ONSET + 14 * DAY)
    encoders = {meter: meters.Encoder(trained, meter) for meter in trained.meters}
    centre, heard, windows = meters.Centre(trained, START), [], 0
    for meter, time, reading in in_time_order(readings):
        symbol, home = encoders[meter].encode(time, reading), trained.meters.index(meter)
        for verdict in centre.update(Packet(meter, home, 0, time, symbol, centre.slot(time))) or ():
            heard += [(verdict, time)] * bool(verdict.raised)
            windows += not verdict.raised
    assert [verdict for verdict, _ in heard] == meters.check(trained, readings).incidents
    assert len(heard) == homes
    assert max(time for _, time in heard) <= (ONSET + DAY - datetime(1970, 1, 1)).total_seconds()
    assert windows == 4 * 12


def test_a_pilot_of_one_home_gets_verdicts_and_blames_no_other(trained, later):
    readings = spoilt(later, [0], 0.3).select(later.meters[:1])
    encoder, centre = meters.Encoder(trained, later.meters[0]), meters.Centre(trained, START)
    verdicts = [
        verdict
        for meter, time, reading in in_time_order(readings)
        for verdict in centre.receive(meter, time, encoder.encode(time, reading))
        if verdict.alarm is not None
    ]
    checked = meters.check(trained, readings)
    assert verdicts == checked.windows[:7]
    assert centre.incidents == checked.incidents
    assert [(job.meter, job.test) for job in checked.work_list] == [(later.meters[0], "low")]
    centre.close(datetime(2024, 5, 21))
    assert [each.tests for each in centre.incidents] == [("low",), ("dead",)]


@pytest.mark.parametrize(("factor", "test"), [(0.5, "low"), (2, "high"), (0, "flat")])
def test_training_names_a_historys_faulty_weeks_and_is_not_dulled(file, later, factor, test):
    history = spoilt(meters.read(file, end="2024-03-25"), [3], factor, datetime(2024, 2, 26))
    model = meters.train(history, alpha=0.01)
    weeks = ["2024-02-26", "2024-03-04", "2024-03-11", "2024-03-18"]
    assert model.left_out["synthetic-04"] == {week: [test] for week in weeks}
    assert len(model.left_out) <= 2
    assert "Left out of training: synthetic-04: 2024-02-26" in str(model)
    assert model.part(["synthetic-01"]).left_out == {}
    halved = spoilt(later, [0, 3], 0.5, START)
    caught = [
        sum(each.tests == ("low",) for each in meters.check(meters.train(past), halved).windows)
        for past in (history, meters.read(file, end="2024-03-25"))
    ]
    assert caught[0] >= max(caught[1] - 1, 14)


def test_a_season_that_no_scaling_explains_stays_in_the_history(file):
    """A heater runs for four weeks of twelve. Left out, it would raise alarms every winter."""
    history = meters.read(file, end="2024-03-25")
    values, rows = history.values.copy(), history.rows(3)
    values[rows][: 4 * 336] += np.tile(np.r_[np.full(12, 1.5), np.zeros(36)], 28)
    assert meters.train(replace(history, values=values)).left_out == {}


def test_the_work_list_is_ranked_and_saved(trained, later, tmp_path):
    readings = spoilt(spoilt(later, [0], np.nan, ONSET + 28 * DAY), [5], 0.5)
    checked = meters.check(trained, readings)
    first, second, *_ = checked.work_list
    assert (first.meter, first.status) == ("synthetic-06", "ongoing")
    assert first.fault in [f"reads about {share}% low" for share in (45, 50, 55)]
    assert (second.fault, second.start) == ("sends nothing", ONSET + 28 * DAY)
    netsim.save_work_list(checked, tmp_path / "out")
    rows = list(csv.DictReader((tmp_path / "out/work-list.csv").read_text().splitlines()))
    stored = json.loads((tmp_path / "out/work-list.json").read_text())["work_list"]
    assert stored == checked.to_dict()["work_list"]
    assert [row["meter"] for row in rows] == checked.to_frame().meter.tolist()
    with pytest.raises(InputError, match="exists"):
        netsim.save_work_list(checked, tmp_path / "out")


def test_an_old_incident_hides_no_later_fault(trained, later):
    both = spoilt(spoilt(later, [0], 0.4, START, ONSET + 7 * DAY), [0], 2.2, ONSET + 7 * DAY)
    job = meters.check(trained, spoilt(both, [0], np.nan, ONSET + 30 * DAY, ONSET + 31.2 * DAY))
    first = job.work_list[0]
    assert (first.test, first.status) == ("high", "ongoing")
    assert abs(first.start - (ONSET + 7 * DAY)) <= 7 * DAY
    assert "also reads" in first.fault


@pytest.mark.parametrize("factor", [0.1, 0.25, 8])
def test_a_large_scaling_is_named_as_one(trained, later, factor):
    for home in range(4):
        job = meters.check(trained, spoilt(later, [home], factor)).work_list[0]
        assert job.fault.startswith("reads at least")
        assert job.test == ("low" if factor < 1 else "high")


@pytest.mark.parametrize(("factor", "word"), [(1000, "larger"), (0.001, "smaller")])
def test_another_unit_is_refused(trained, later, factor, word):
    with pytest.raises(InputError, match=f"far {word} than in training"):
        meters.check(trained, replace(later, values=later.values * factor))


def test_a_feed_that_stops_before_the_end_that_was_asked_for_is_named(trained, later):
    stopped = meters.check(trained, spoilt(later, range(12), np.nan).select(end="2024-05-01"))
    assert stopped.to_dict()["stopped"] == "2024-04-10T09:00:00"
    assert "No home has a reading after 2024-04-10" in str(stopped)
    assert meters.check(trained, later.select(end="2024-05-01")).stopped is None
    old = SAMPLES / "model-v1.json", SAMPLES / "synthetic-week.csv.gz"
    assert meters.check(*old, end="2025-01-01").stopped


def test_a_lone_column_names_its_home(trained, later, saved):
    rows = (f"{t},{v}" for t, v in zip(*later.series("synthetic-02"), strict=True))
    checked = meters.check(trained, saved("\n".join(["time,synthetic-02", *rows])))
    assert {each.meter for each in checked.windows} == {"synthetic-02"}


def test_check_can_fail_on_an_alarm(cli, tmp_path):
    files = SAMPLES / "model-v1.json", SAMPLES / "synthetic-week.csv.gz"
    result = cli("meters", "check", *files, "--fail-on-alarm", "--out", tmp_path)
    assert (result.returncode, "is stuck" in result.stdout) == (1, True)
    assert "train it again" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["120% low", "0% high", "nan% low", "broken"])
def test_an_unknown_fault_is_refused(file, name):
    with pytest.raises(InputError, match="20% low"):
        meters.audit(file, faults=[name])


def test_the_interval_for_swaps_allows_for_both_homes():
    """A swap shows if either home is unusual, as half of all homes are."""
    random, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(300):
        unusual = random.random(40) < 0.5
        homes, windows = np.indices((40, 26)).reshape(2, -1)
        partners = (homes + random.integers(1, 40, len(homes))) % 40
        hits, pairs = unusual[homes] | unusual[partners], np.column_stack([homes, partners])
        found = clustered_share(hits, homes, windows), clustered_share(hits, homes, windows, pairs)
        covered += [each.low <= 0.75 <= each.high for each in found]
    assert covered[0] / 300 < 0.9 < 0.94 < covered[1] / 300


def test_the_interval_for_a_rate_is_garwoods_unless_homes_differ():
    even = clustered_rate(np.array([1, 1, 1, 1, 1]), np.full(5, 2.0))
    assert (even.low, even.high) == pytest.approx((0.1623, 1.1668), abs=1e-4)
    assert clustered_rate(np.array([5, 0, 0, 0, 0]), np.full(5, 2.0)).high > 2
