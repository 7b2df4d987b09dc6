import json
import pickle
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median_low

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from agents.meters import baseline, encoding, profile, version1
from agents.meters.evidence import Tail, masked_median
from agents.meters.modulator import Modulator
from agents.meters.tallies import count_days, tally
from netsim import meters
from netsim.errors import InputError

SAMPLES = Path(__file__).parent / "samples"
WEEKLY = encoding.Scheme(encoding.Calendar(48, 336), 0.0)


def in_time_order(readings):
    names = np.repeat(readings.meters, np.diff(readings.starts))
    order = np.argsort(readings.times, kind="stable")
    columns = names[order], readings.times[order] / 1000, readings.values[order]
    return list(zip(*(column.tolist() for column in columns), strict=True))


@settings(max_examples=60)
@given(st.lists(st.sampled_from([0.0, 1.0, 1.0, 2.0, 3.5, -1.0, np.nan, np.nan]), max_size=60))
def test_a_bit_of_version_1_compares_the_reading_with_a_rung_or_the_past_day(series):
    rungs, day = [0.5, 1.0, 2.0], 6
    symbols = version1.FixedRungs(np.array(rungs), day).bits(np.array(series), 700)
    for slot, reading in enumerate(series):
        past = [x for x in series[max(0, slot - day) : slot] if not np.isnan(x)]
        threshold = [*rungs, median_low(past or [rungs[1]])][version1.FIXED_TURNS[slot % 7]]
        assert symbols[slot] == (-1 if np.isnan(reading) else reading > threshold)


def shares_of(history, weeks):
    """[week, channel] by the profile of a history, each week from a midnight and a new memory."""
    offset = profile.offset_of(history)
    counts = profile.histograms(history, offset, 48, len(history), np.zeros(1, int))[0]
    modulator = Modulator.of(profile.Profile.of(offset, counts), 48)
    bits = WEEKLY.symbols(weeks, lambda _: modulator, 960, None)
    found = tally(count_days(bits, 960, 48), WEEKLY)
    return found.shares[:, -1], found.noise[:, -1]


@pytest.fixture(scope="module")
def history(street):
    return meters.read(street, end="2024-03-04").series("synthetic-01")[1]


@pytest.mark.parametrize("kind", ["own", "lower", "coarse"])
def test_shuffled_readings_show_no_order_whatever_their_distribution(history, kind):
    week = {"own": history, "lower": history / 3, "coarse": history.round(1)}[kind][336:672]
    weeks = np.random.default_rng(0).permuted(np.tile(week, (300, 1)), axis=1)
    shares, noise = (each[:, profile.ORDER] for each in shares_of(history, weeks))
    assert shares.mean() == pytest.approx(profile.NO_ORDER, abs=0.02)
    assert shares.std() < 1.25 * np.sqrt(noise.mean())
    assert shares_of(history, week[None])[0][0, profile.ORDER] > shares.max()


def test_a_bin_is_the_rounded_logarithm_to_within_a_tenth_of_its_width():
    readings = np.r_[0, np.geomspace(1e-3, 1e5, 3000)]
    exact = np.minimum(6 * np.log2(1 + readings / 0.3), profile.BINS - 1)
    assert np.abs([profile.bin_of(-x, 0.3) for x in readings] - exact).max() < 0.65
    assert profile.bin_of(1e308, 1e-9) == profile.BINS - 1


def test_a_masked_median_is_numpys():
    random = np.random.default_rng(0)
    values, used = random.normal(size=(30, 9, 2)), random.random((30, 9)) < 0.7
    expected = [np.median(row[mask], axis=0) for row, mask in zip(values, used, strict=True)]
    assert np.array_equal(masked_median(values, used), expected)


@pytest.mark.parametrize("homes", [10, 100])
@pytest.mark.parametrize("start", [-3, 0, 4])
def test_the_limit_keeps_its_share_of_alpha_wherever_the_tail_starts(homes, start):
    histories = start + np.random.default_rng(0).exponential(size=(500, homes, 8))
    for alpha in (0.05, 0.01):
        tails = [Tail(np.quantile(each, 0.9), homes, 8) for each in histories]
        limits = [tail.limit(alpha) for tail in tails]
        assert stats.expon(start).sf(limits).mean() < alpha / 2


def test_fewer_homes_or_windows_make_the_limits_stricter():
    ample = Tail(1, 100, 26)
    assert ample._replace(homes=10).limit(0.01) > ample.limit(0.01)
    assert ample._replace(windows=3).limit(0.01) > ample.limit(0.01)


def test_the_shares_of_ones_measure_a_scaling(history):
    factors = np.array([0.4, 0.5, 0.8, 1, 2, 2.5])
    shares = shares_of(history, history[:672] * factors[:, None])[0]
    moved = shares - shares[3]
    for channel in (profile.LEVEL, profile.PEAK):
        assert np.abs(2 * profile.REACH * moved[:, channel] - np.log2(factors)).max() < 0.25
    for week, channel in ((1, profile.HALVED), (4, profile.DOUBLED)):
        assert moved[week, channel] == pytest.approx(profile.SEPARATION, abs=0.12)


def test_faults_are_named_and_good_meters_left_alone(model, street):
    checked = meters.check(model, street, start="2024-03-04")
    last = {v.meter[-2:]: v.tests for v in checked.windows if v.start == datetime(2024, 3, 18)}
    expected = {"02": "flat", "05": "disordered", "08": "flat"}
    assert all(test in last[home] for home, test in expected.items())
    assert len(checked.windows) == 36
    assert sum(verdict.alarm for verdict in checked.windows) <= len(expected) + 3


def test_a_meter_that_sticks_early_in_a_window_is_flat(model, street):
    readings = meters.read(street, start="2024-03-11", end="2024-03-18")
    values = readings.values.copy()
    values[readings.rows(0)][100:] = 0.2
    assert meters.check(model, replace(readings, values=values)).windows[0].tests == ("flat",)


def test_a_fall_is_low_unless_the_neighbours_share_it(model, street):
    readings = meters.read(street, start="2024-03-11", end="2024-03-18")
    values = readings.values.copy()
    values[readings.rows(10)] /= 4
    alone, together = (
        [
            "low" in verdict.tests
            for verdict in meters.check(model, replace(readings, values=v)).windows
        ]
        for v in (values, readings.values / 4)
    )
    assert np.flatnonzero(alone).tolist() == [10]
    assert sum(together) <= 3


def test_check_is_the_encoders_and_the_centre_composed(model, street, tmp_path):
    lines = street.read_text().splitlines()
    random = np.random.default_rng(0)
    kept = [line for line in lines[1:] if random.random() > 0.05]
    kept = [line for line in kept if not line.startswith("synthetic-03,2024-03-1")]
    (tmp_path / "gaps.csv").write_text("\n".join([lines[0], *kept]))
    readings = meters.read(tmp_path / "gaps.csv", start="2024-03-04")
    encoders = {meter: meters.Encoder(model, meter) for meter in model.meters}
    centre, verdicts = meters.Centre(model), []
    for count, (meter, time, reading) in enumerate(in_time_order(readings)):
        if count % 5000 == 0:
            encoders, centre = pickle.loads(pickle.dumps((encoders, centre)))
        verdicts += centre.receive(meter, time, encoders[meter].encode(time, reading))
    assert len(verdicts) >= 24  # the first two weeks closed by themselves
    verdicts += centre.close()
    checked = meters.check(model, readings)
    assert [v for v in verdicts if v.alarm is not None] == checked.windows
    assert [v for v in verdicts if v.alarm is None] == checked.unchecked
    assert centre.incidents == checked.incidents
    assert {"dead", "flat"} <= {each.tests[0] for each in checked.incidents}
    assert not centre.ignored


def test_a_wrong_clock_or_a_repeat_disturbs_nothing(model):
    start, (first, second, *_) = datetime(2024, 6, 3), model.meters
    centre = meters.Centre(model, start)
    calls = [(first, start), (first, start), (second, start + timedelta(days=900)), ("x", start)]
    calls.append((first, start - timedelta(days=1)))
    assert [centre.receive(meter, time, 1) for meter, time in calls] == [[]] * 5
    assert centre.ignored == dict.fromkeys(["repeated", "early", "unmonitored", "late"], 1)
    assert centre.close(start + timedelta(days=6)) == []
    assert {verdict.alarm for verdict in centre.close(start + timedelta(days=7))} == {None}


def test_live_times_follow_the_models_zone(street):
    model = meters.train(street, timezone="Asia/Tokyo")
    encoder = meters.Encoder(model, model.meters[0])
    instant = datetime(2024, 6, 3, 1, tzinfo=UTC)
    assert encoder.slot(instant.timestamp()) == encoder.slot(datetime(2024, 6, 3, 10))
    assert encoder.slot(instant) == encoder.slot(datetime(2024, 6, 3, 9, 59, 58))


def test_a_budget_is_met_by_secret_flips(street):
    model = meters.train(street, end="2024-03-04", leakage=0.7)
    assert 1 - stats.entropy([model.flip, 1 - model.flip], base=2) == pytest.approx(0.7)
    twins = [meters.Encoder(model, model.meters[0]) for _ in range(2)]
    runs = [[twin.encode(1800 * n, 0.0) for n in range(4000)][48:] for twin in twins]
    assert runs[0] != runs[1]
    assert np.mean(runs) == pytest.approx(model.flip, abs=0.015)
    last = {v.meter[-2:]: v.tests for v in meters.check(model, street, start="2024-03-18").windows}
    assert "flat" in last["02"]


def test_homes_that_cannot_be_monitored_are_named(street):
    readings = meters.read(street)
    values = readings.values.copy()
    values[readings.rows(0)] = 0
    np.random.default_rng(0).shuffle(values[readings.rows(2)])
    model = meters.train(replace(readings, values=values))
    assert "hardly vary" in model.unmonitored["synthetic-01"]
    assert "no pattern" in model.unmonitored["synthetic-03"]
    with pytest.raises(InputError, match="not monitored: its readings hardly vary"):
        meters.Encoder(model, "synthetic-01")
    fewer = meters.train(readings.select(readings.meters[:2]))
    assert meters.check(fewer, readings).to_dict()["unmonitored"] == readings.meters[2:]


def test_finer_readings_are_averaged_and_another_step_refused(model, tmp_path):
    meters.generate(file := tmp_path / "a.parquet", homes=1, days=28, step="10min")
    assert len(meters.check(meters.train(file, step="30min"), file).windows) == 4
    with pytest.raises(InputError, match=r"each 10min.*each 30min"):
        meters.check(model, meters.read(file).named("synthetic-01"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "--alpha"),
        ({"alpha": float("nan")}, "--alpha"),
        ({"leakage": 0}, "--leakage"),
        ({"false_incidents": 0}, "--false-incidents"),
        ({"window": "36h"}, "whole days"),
        ({"window": "week"}, "not a duration"),
        ({"step": "1min"}, "shorter than"),
        ({"end": "2024-01-15"}, "no home can be monitored.*fills 2 windows"),
    ],
)
def test_bad_training_is_refused(street, options, message):
    with pytest.raises(InputError, match=message):
        meters.train(street, **options)


def test_a_stored_model_of_version_1_gives_its_stored_verdicts(saved):
    checked = meters.check(SAMPLES / "model-v1.json", SAMPLES / "synthetic-week.csv.gz")
    stuck = ("flat", "disordered", "low")
    assert [v.tests for v in checked.windows] == [(), stuck, (), ("disordered",), ()]
    content = json.loads((SAMPLES / "model-v1.json").read_text())
    for change, message in [
        ({"version": 3}, "meter model version 2, not 3"),
        ({"format": "x"}, "not a meter model file"),
        ({"step_seconds": 7}, "damaged"),
    ]:
        with pytest.raises(InputError, match=message):
            meters.FaultModel.load(saved(json.dumps(content | change)))


def test_a_stored_model_of_version_2_gives_its_stored_verdicts(saved, tmp_path):
    faults = ["2=stuck", "4=shuffled"]
    meters.generate(file := tmp_path / "a.csv", homes=5, days=56, step="1h", faults=faults)
    checked = meters.check(SAMPLES / "street-v2.json", file, start="2024-02-19")
    assert [v.tests for v in checked.windows] == [(), ("flat",), (), ("disordered",), ()]
    assert [(v.meter, v.tests) for v in checked.incidents] == [("synthetic-2", ("flat",))]
    for version in (1, 2):
        stored = SAMPLES / f"street-v{version}.json"
        meters.FaultModel.load(stored).save(copy := tmp_path / "copy.json", force=True)
        assert json.loads(copy.read_text()) == json.loads(stored.read_text())
    content = json.loads(stored.read_text())
    home = content["homes"]["synthetic-1"]
    for damaged in ("", "not base 64", home["profile"][:200], "AAAA"):
        home["profile"] = damaged
        with pytest.raises(InputError, match="'synthetic-1' is damaged"):
            meters.check(saved(json.dumps(content)), file)
    del home["shares"]
    with pytest.raises(InputError, match="damaged"):
        meters.FaultModel.load(saved(json.dumps(content)))


def test_the_thesis_detector_keeps_its_bounds_where_its_model_holds():
    random = np.random.default_rng(0)
    readings = np.exp(0.3 * random.normal(size=40_000) + 0.2 * random.normal(size=(8, 40_000)))
    fitted, mean = baseline.Baseline.fit(readings), baseline.neighbourhood_mean(readings)
    for values, wrong in [(readings, 1), (random.permuted(readings, axis=1), 0)]:
        decided = baseline.decisions(fitted.llrs(values, mean), 0.05)
        assert 0.001 < np.mean(decided[decided >= 0] == wrong) < 0.05


@pytest.mark.parametrize("name", ["london_21_homes_2013", "swiss_100_homes_wide"])
@pytest.mark.parametrize(("alpha", "most_false"), [(0.01, 0.016), (0.05, 0.03)])
def test_real_homes(data, name, alpha, most_false):
    least = {"shuffled": 0.97, "halved": 0.7, "doubled": 0.7, "swapped": 0.5}
    least |= dict.fromkeys(("stuck", "zeroed", "dead"), 0.99)
    readings = meters.read(data / f"homes/{name}.csv.gz")
    audit = meters.audit(readings, alpha=alpha, faults=[*least, "10% low"])
    ours, thesis = audit.detectors["netsim"], audit.detectors["thesis"]
    assert audit.monitored >= 0.9 * len(readings.meters)
    assert ours.false_alarms.value <= most_false < thesis.false_alarms.value
    assert [kind for kind in least if ours.faults[kind].caught.value < least[kind]] == []
    assert "10% low" in audit.mostly_missed


def test_the_audits_false_alarms_are_those_of_train_and_check(street):
    readings = meters.read(street)
    checked = meters.check(meters.train(street, end="2024-02-12"), street, start="2024-02-12")
    found = meters.audit(readings, faults=["zeroed"]).detectors["netsim"]
    assert found.windows == len(checked.windows)
    assert found.false_alarms.value == np.mean([verdict.alarm for verdict in checked.windows])
    assert found.faults["zeroed"].delay_days <= 1
