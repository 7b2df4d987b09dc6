"""Real readings in their own order: how they play, and what may be claimed from them."""

import numpy as np
import pytest

import netsim
from netsim.io.tables.series import read_series
from netsim.mqtt.meter.traffic import Traffic, TrafficSource
from netsim.scenario.model import load_model
from tests.conftest import ROOT
from tests.memory.homes import Live, flipped, minutes, save, scenario, wandering
from tests.memory.test_sources import ROUGH, readings_of


def recorded(folder, h0, h1, **more):
    files = {
        key: save(folder / f"{key}.csv", **(each if isinstance(each, dict) else {"watts": each}))
        for key, each in (("h0", h0), ("h1", h1))
    }
    return {"kind": "recorded", **files, **more}


def test_sensors_play_the_held_out_part_in_order_each_from_its_own_start(tmp_path):
    ramp, cut = np.arange(4000), {"at": 2500}
    played = readings_of(recorded(tmp_path, ramp, ramp + 2000), 1, 1500, quantizer=cut)[0]
    assert (played.min(), played.max()) == (3000, 3999)
    assert set(np.diff(played)) == {1, -999}
    starts = readings_of(recorded(tmp_path, np.arange(400_000), ramp), 5, 1, quantizer=cut)
    assert len(set(starts[:, 0])) == 5


@pytest.mark.parametrize("form", ["wide", "long", "untimed", "named"])
def test_sensors_of_one_file_play_side_by_side(tmp_path, form):
    ramp = np.arange(4000)
    tables = {
        "wide": {"time": minutes(ramp), "hall": ramp, "attic": ramp + 0.5},
        "untimed": {"hall": ramp, "attic": ramp + 0.5},
        "named": {"time": minutes(ramp), "hall": ramp, "volts": -ramp, "attic": ramp + 0.5},
        "long": {
            "time": minutes(np.tile(ramp, 2)),
            "sensor": np.repeat(["a", "b"], 4000),
            "celsius": np.append(ramp, ramp + 0.5),
        },
    }
    h1 = {key: -each if each.dtype.kind in "if" else each for key, each in tables[form].items()}
    columns = {"column": ["hall", "attic"]} if form == "named" else {}
    source = recorded(tmp_path, tables[form], h1, **columns)
    first, second = readings_of(source, 2, 300, quantizer={"at": 0})
    assert set(abs(first - second)) == {0.5}
    with pytest.raises(netsim.InputError, match=r"count|set column"):
        netsim.run(scenario(source, 3))


def test_what_sensors_share_widens_the_thresholds(tmp_path):
    noise = np.random.default_rng(0).standard_normal((2, 8, 20_000))
    upper = {}
    for shared in (False, True):
        h0, h1 = (
            {f"s{n}": (h + noise[h, n * (not shared)]).round(3) for n in range(8)} for h in (0, 1)
        )
        given = scenario(recorded(tmp_path, h0, h1), 8, centres={"lfc": {}})
        centre = netsim.run(given, trials=3000).centres["lfc"]
        upper[shared] = centre.thresholds[1]
        assert centre.h0.error.value <= 0.012
    assert upper[True] > 3 * upper[False]


@pytest.mark.parametrize("spelling", [minutes, lambda steps: np.array(steps) / 4])
def test_times_show_the_gaps(tmp_path, spelling):
    file = save(tmp_path / "a.csv", time=spelling([0, 1, 2, 5, 6, 9000, 9001]), watts=range(7))
    values = read_series(file, [], None, 1, 4)[:, 0]
    gap = [-1] * 4
    assert np.nan_to_num(values, nan=-1).tolist() == [0, 1, 2, -1, -1, 3, 4, *gap, 5, 6]


def test_a_gap_in_time_is_not_bridged(tmp_path):
    turns = np.flatnonzero(np.arange(3000) % 10)
    h0, h1 = ({"time": minutes(turns), "watts": h + wandering(h, 2700)} for h in (0, 1))
    given, seqs = scenario(recorded(tmp_path, h0, h1), monitor={"duration": 200}), []

    class Spy:
        def update(self, packet):
            seqs.append(packet.seq)

    netsim.run(given, custom=netsim.Custom(detectors={"lfc": Spy}))
    assert 15 <= np.count_nonzero(np.diff(seqs) > 1) <= 20
    for changes in ({"network": ROUGH}, {"network.mac": "aloha", "network.airtime": 0.1}):
        both = [netsim.run(given, changes, engine=e).to_dict() for e in ("compiled", "simpy")]
        assert both[0] | {"engine": "simpy"} == both[1]


def test_the_emulated_fleet_plays_in_order_and_makes_what_is_asked(tmp_path):
    stripes = np.arange(800) // 5 % 2
    source = recorded(tmp_path, stripes, (np.arange(800) % 7 > 0) * 1)
    model = load_model(scenario(source, group={"flip": [0, 0]}))
    ((_, symbols),) = TrafficSource(model, {"m-0": 0}, Traffic(symbols=500)).advance(10**13)
    assert sum(symbol >= 0 for symbol in symbols) == 500
    laps = "".join(map(str, symbols)).split("-1")
    assert all(lap in "".join(map(str, stripes)) for lap in laps)
    assert max(map(len, laps)) == 200


def test_a_short_recording_promises_nothing_and_rules_nothing_out(tmp_path):
    rng = np.random.default_rng(3)
    source = recorded(tmp_path, rng.normal(200, 50, 200), rng.normal(350, 50, 200))
    given = scenario(source, bound=1e-6, group={"flip": [0, 0], "quantizer": {"at": 370}})
    result = netsim.run(given, trials=2000)
    centre, text = result.centres["lfc"], str(result)
    assert centre.calibration == "cautious"
    assert centre.shown[0] > 0.1 < centre.h0.error.high
    assert result.to_frame().shown_false_alarms[0] == centre.shown[0]
    assert not any(claim in text for claim in ("exact", "1e-06"))
    fresh = Live(given).send([(0, rng.normal(200, 50, 500_000) >= 370)])
    assert len(fresh) > 1000
    assert not any(decision.hypothesis for decision in fresh)
    shuffled = netsim.run(given, {"sensors.0.source.order": "shuffled"}, trials=10)
    assert "do not hold for real readings" in " ".join(shuffled.notes)


def test_a_long_recording_shows_its_bounds_and_they_hold_on_fresh_readings(tmp_path):
    h0, h1 = ((2 * h + wandering(h, 120_000)).round(2) for h in (0, 1))
    given = scenario(recorded(tmp_path, h0, h1), group={"quantizer": {"at": 1}})
    result = netsim.run(given, out=tmp_path / "out", trials=2000)
    assert result.centres["lfc"].calibration == "replayed"
    assert max(result.centres["lfc"].shown) <= 0.01
    live = Live(given)
    for truth in (0, 1):
        fresh = live.reset().send([(0, flipped(2 * truth + wandering(7, 500_000) >= 1))])
        assert 0 < np.mean([each.hypothesis != truth for each in fresh]) <= 0.01
        assert not any(each.doubt for each in fresh)
    assert netsim.run(tmp_path / "out/scenario.toml").fingerprint == result.fingerprint


@pytest.mark.parametrize("changed", [False, True])
def test_the_bound_shown_holds_for_trials_that_start_anywhere(tmp_path, changed):
    """Quiet stretches hold nearly all consecutive tests, but only half of the random starts."""
    rng = np.random.default_rng(0)

    def home(busiest):
        shares = np.repeat(rng.uniform(0.3, busiest, 100) * (np.arange(100) % 2), 150)
        return (rng.random(len(shares)) < shares) * 1

    h0 = np.concatenate([home(0.7), home(0.7), home(0.7), home(0.95 if changed else 0.7)])
    source = recorded(tmp_path, h0, (rng.random(20_000) < 0.7) * 1)
    given = scenario(source, group={"quantizer": {"at": 0.5}}, centres={"lfc": {}})
    centre = netsim.run(given, trials=4000).centres["lfc"]
    assert centre.h0.error.value <= centre.shown[0]
    assert centre.h1.error.value <= centre.shown[1]
    assert (centre.h0.error.value <= 0.01) != changed


def test_intervals_cover_what_other_readings_give(tmp_path):
    covered, others = [], flipped(wandering(99, 120_000) >= 1).reshape(-1, 200)
    for seed in range(20):
        h0, h1 = ((2 * h + wandering(2 * seed + h, 6000)).round(2) for h in (0, 1))
        given = scenario(
            recorded(tmp_path, h0, h1), 1, 0.2, centres={"lfc": {}}, group={"quantizer": {"at": 1}}
        )
        found = netsim.run(given, trials=5000).centres["lfc"].h0
        firsts = Live(given).reset(tolerance=None).first_decisions(others)
        truths = np.mean([(each.hypothesis, each.samples) for each in firsts], axis=0)
        pairs = zip((found.error, found.samples), truths, strict=True)
        covered.append([estimate.low <= truth <= estimate.high for estimate, truth in pairs])
    assert np.sum(covered, axis=0).min() >= 17


def test_a_meter_s_model_has_the_same_sensors_and_calibrates_nothing(tmp_path, monkeypatch):
    given = scenario(recorded(tmp_path, wandering(0, 400), 2 + wandering(1, 400)))
    whole = load_model(given)
    for name in ("beliefs", "calibrated"):
        monkeypatch.delattr(f"netsim.scenario.beliefs.centres.{name}")
    bare = load_model(given, deciding=False)
    assert bare.scenario == whole.scenario
    assert bare.traffic_digest([0]) == whole.traffic_digest([0])


def test_a_run_is_scored_against_a_column_of_truth(tmp_path):
    on = np.arange(60_000) % 1000 >= 700
    watts = (200 + 60 * wandering(0, 60_000) + 200 * on).round()
    file = save(tmp_path / "a.csv", time=minutes(range(60_000)), watts=watts, washer=90 * on + 2)
    source = {"kind": "recorded", "file": file, "column": "watts", "truth": "washer"}
    result = netsim.run(scenario(source | {"truth_above": 20}), trials=100)
    score = result.centres["lfc"].score
    assert score.episodes == score.caught == 15
    assert score.h0.decisions > 100 > 15 <= score.mixed
    assert score.h0.wrong <= 0.02 * score.h0.decisions
    assert "against the column of truth" in str(result)
    with pytest.raises(netsim.InputError, match="0 readings under H0 are too few"):
        netsim.run(scenario(source))


@pytest.mark.parametrize("appliance", ["WashingMachine", "Dishwasher"])
def test_refit_house_20_keeps_its_false_alarms_half_a_year_on(data, tmp_path, appliance):
    pandas = pytest.importorskip("pandas")
    house = pandas.read_csv(data / "appliance/refit_house20.csv.gz").query("Aggregate > 0")
    first, second = house[: len(house) // 2], house[len(house) // 2 :]
    first.to_csv(tmp_path / "a.csv", index=False)
    source = {"kind": "recorded", "file": tmp_path / "a.csv", "column": "Aggregate"}
    source |= {"truth": appliance, "truth_above": 20}
    live = Live(scenario(source, group={"quantizer": {"at": 500}}))
    off = live.send([(0, flipped(second.Aggregate[second[appliance] <= 20].to_numpy() >= 500))])
    on = live.reset().send(
        [(0, flipped(second.Aggregate[second[appliance] > 20].to_numpy() >= 500))]
    )
    assert np.mean([each.hypothesis for each in off]) <= 0.02
    assert sum(each.hypothesis == 0 for each in on) <= 1
    assert np.mean([each.samples for each in off + on]) <= 600
    assert np.mean([bool(each.doubt) for each in off]) < 0.2


def test_the_manuals_dishwasher_is_told_in_a_real_house(data, tmp_path):
    example = (ROOT / "docs/real-readings.md").read_text().split("```toml")[1].split("```")[0]
    real = {"house.csv": "refit_house20.csv.gz", '"total"': '"Aggregate"', "1800": "2000"}
    real |= {'"dishwasher"': '"Dishwasher"', "= 0.1, beta = 0.1": "= 0.01, beta = 0.01"}
    for old, new in real.items():
        example = example.replace(old, new)
    (tmp_path / "washer.toml").write_text(example)
    (tmp_path / "refit_house20.csv.gz").symlink_to(data / "appliance/refit_house20.csv.gz")
    centre = netsim.run(tmp_path / "washer.toml").centres["lfc"]
    assert centre.score.h0.error.value <= 0.02
    assert centre.h0.error.value <= 0.02


def test_times_that_cannot_be_read_name_the_remedy(tmp_path):
    days = [f"{day:02}/03/2024" for day in range(1, 12)]
    source = recorded(tmp_path, *({"date": days, "watts": h + wandering(h, 11)} for h in (0, 3)))
    with pytest.raises(netsim.InputError, match=r"month-first; .* source\.times = day-first"):
        netsim.run(scenario(source))
    found = [
        netsim.run(scenario(source | {"times": each}), trials=50)
        for each in ("day-first", "ignored")
    ]
    assert found[0].fingerprint == found[1].fingerprint


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [2, 3, 5, 9, 30])
def test_even_a_few_readings_run_and_promise_nothing(tmp_path, count):
    source = recorded(tmp_path, np.arange(count) % 4, 2 + np.arange(count) % 5)
    given = scenario(source, 2)
    result = netsim.run(given, trials=50)
    assert result.centres["lfc"].calibration in ("cautious", "unattainable")
    assert result.centres["lfc"].h0.error.high > 0.2
    assert "nan" not in str(result).lower()
    Live(given).send([(0, [0, 1] * 50)])
