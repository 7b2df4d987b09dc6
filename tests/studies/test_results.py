import csv
import json

import duckdb
import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import netsim
from netsim.results.frames import FlatTable
from netsim.results.tally import Histogram
from netsim.studies.sweeping import sweep

GRID = '[sweep]\n"network.loss" = [0, 0.1]\n"sensors.0.flip" = [[0, 0], [0, 0.1]]\n'


def rows(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def test_each_point_is_the_run_of_its_scenario(write_scenario):
    path = write_scenario(GRID)
    for point in sweep(path).points:
        alone = netsim.run(write_scenario(name="alone.toml"), point.settings)
        assert point.result.to_dict() == alone.to_dict()
        assert point.result.scenario == alone.scenario


def test_the_command_writes_the_tables_in_grid_order(write_scenario, cli, tmp_path):
    done = cli("sweep", write_scenario(GRID), "--out", "out", "--vary", "seed=[5]", "--json")
    assert (done.returncode, json.loads(done.stdout)["ran"]) == (0, 4)
    table = rows(tmp_path / "out/results.csv")
    assert [tuple(row.values())[:5] for row in table] == [
        (loss, flip, "5", centre, hypothesis)
        for loss in ("0.0", "0.1")
        for flip in ("[0, 0]", "[0, 0.1]")
        for centre in ("lfc", "efc")
        for hypothesis in ("h0", "h1")
    ]
    last = netsim.run(tmp_path / "study.toml", {"network.loss": 0.1}, seed=5).centres["efc"].h1
    assert float(table[-1]["samples"]) == last.samples.value
    assert float(table[-1]["error_high"]) == last.error.high
    parquet = duckdb.read_parquet(str(tmp_path / "out/results.parquet")).df()
    text = pandas.read_csv(tmp_path / "out/results.csv")
    pandas.testing.assert_frame_equal(parquet, text, rtol=1e-12, check_dtype=False)


def test_exact_values_stand_beside_the_simulated_ones():
    frame = sweep("paper/optimal").to_frame()
    assert (abs(frame.samples - frame.samples_exact) < frame.samples_high - frame.samples_low).all()
    assert frame.gap_exact.iloc[-1] == pytest.approx(6.89, abs=0.005)


def test_rare_errors_agree_with_the_exact_ones():
    frame = sweep("paper/optimal", {"trials": 100}, grid={"rare": True}).to_frame()
    assert frame.error.tolist() == pytest.approx(frame.error_exact.tolist(), rel=0.05)


def test_a_capped_point_claims_no_exact_value(write_scenario):
    frame = sweep(write_scenario(), grid={"test.max_time": [3, 1000]}).to_frame()
    assert frame.samples_exact.notna().tolist() == [False] * 4 + [True] * 4


def test_points_share_their_noise(write_scenario):
    grid = {"seed": range(20), "sensors.0.flip.1": [0.1, 0.101]}
    frame = sweep(
        write_scenario(), {"centres": {"lfc": {"thresholds": "wald"}}}, grid=grid
    ).to_frame()
    means = frame[frame.hypothesis == "h0"].samples.to_numpy().reshape(20, 2)
    assert np.diff(means).std() < means.std(axis=0).min() / 3  # unpaired: 1.4 times as much


def test_points_that_are_the_same_scenario_are_pointed_out(write_scenario):
    study = sweep(
        write_scenario(),
        {"sensors.0.name": "sensor"},
        grid={"sensors.0.count": [1, 2], "sensors.sensor.count": [3]},
    )
    assert "1 of the points repeat another one exactly" in study.notes[0]


def test_monitored_streams_have_a_row_for_each_centre():
    study = sweep("monitor", {"trials": 5}, grid={"test.alpha": [1e-2, 1e-4]})
    frame = study.to_frame()
    assert frame.centre.tolist() == ["lfc", "efc"] * 2
    assert frame.samples.isna().all()
    assert frame.change_delay.iloc[-1] == study.points[1].result.centres["efc"].change.delay.value
    assert "notices the change after" in str(study)


def test_precision_stops_at_the_first_look_that_is_narrow_enough(write_scenario):
    path = write_scenario(GRID)
    for point in sweep(path, precision={"samples": "1.5%", "gap": 0.4}).points:

        def narrow(trials, settings=point.settings):
            centres = netsim.run(path, settings, trials=trials).centres
            means = [h.samples for centre in centres.values() for h in (centre.h0, centre.h1)]
            gap = centres["efc"].gap
            return gap.high - gap.value <= 0.4 and all(m.high <= 1.015 * m.value for m in means)

        assert narrow(point.result.trials)
        assert not narrow(point.result.trials // 2)
        assert point.result.to_dict() == netsim.run(point.result.scenario).to_dict()


def test_a_precision_out_of_reach_ends_at_the_cap_and_says_so(write_scenario, cli, tmp_path):
    options = "--precision", "error=1%", "--max-trials", 1700
    done = cli("sweep", write_scenario(), "--out", "out", *options)
    assert "The cap of 1,700 trials came before the precision" in done.stdout
    (first, *_) = rows(tmp_path / "out/results.csv")
    assert (first["trials"], first["precise"]) == ("1700", "False")


def test_a_precision_that_a_recording_cannot_give_ends_early(write_scenario, recorded):
    path = write_scenario(base=recorded.replace(', order = "shuffled"', ""))
    study = sweep(path, precision={"samples": "3%", "max_trials": 100_000})
    assert study.points[0].result.trials <= 8000
    assert not study.to_frame().precise.any()
    assert any("recording is too short for the precision" in note for note in study.notes)


def test_a_precision_for_a_figure_that_does_not_apply_is_not_claimed(write_scenario):
    study = sweep(write_scenario(), precision={"change_delay": 1})
    assert not study.to_frame().precise.any()
    assert "There is no change_delay to make precise." in study.notes


def test_threads_and_the_size_of_jobs_change_nothing(write_scenario, monkeypatch):
    path, goal = write_scenario(GRID), {"samples": "0.4%"}
    whole = sweep(path, precision=goal, threads=1)
    monkeypatch.setattr("netsim.studies.sweeping._checked_job_size", lambda point: 3001)
    split = sweep(path, precision=goal, threads=3)
    assert [point.stored for point in split.points] == [point.stored for point in whole.points]


@pytest.mark.parametrize("title", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1+1"])
def test_a_title_is_no_formula_in_the_csv(write_scenario, tmp_path, title):
    grid = {"sensors.0.source.shift": [-1]}
    sweep(write_scenario(), {"title": title}, grid=grid, out=tmp_path / "out")
    (first, *_) = rows(tmp_path / "out/results.csv")
    assert (first["title"], first["sensors.0.source.shift"]) == (f"'{title}", "-1")
    assert duckdb.read_parquet(str(tmp_path / "out/results.parquet")).df().title[0] == title


def test_new_blocks_of_a_result_become_columns():
    table = FlatTable()
    centre = {"h0": {"samples": {"value": 2.0}}, "race": {"lead": {"value": 3.0, "low": 1.0}}}
    table.add({"network.loss": 0}, {"centres": {"a": centre}, "network": {"loss": 0.25}})
    columns = {name: cells for name, cells in table.columns().items() if cells != [None]}
    assert columns == {
        "network.loss": [0], "centre": ["a"], "hypothesis": ["h0"], "samples": [2.0],
        "race_lead": [3.0], "race_lead_low": [1.0], "network_loss": [0.25],
    }  # fmt: skip


def test_a_run_converts_to_a_frame_and_shows_itself(write_scenario):
    result = netsim.run(write_scenario(), {"title": "<script>"})
    frame = result.to_frame().set_index(["centre", "hypothesis"])
    assert frame.samples["efc", "h1"] == result.centres["efc"].h1.samples.value
    for shown in (result._repr_html_(), sweep(result.scenario)._repr_html_()):
        assert "&lt;script&gt;" in shown
        assert "<script>" not in shown
        assert shown.count("<tr>") == 5


@given(st.lists(st.lists(st.integers(0, 2**62) | st.integers(0, 5000), min_size=1), min_size=1))
def test_histograms_add_up_to_that_of_all_their_values(parts):
    total = sum((Histogram.of(np.array(part)) for part in parts), Histogram())
    values = [value for part in parts for value in part]
    assert total.shift == max(0, max(values).bit_length() - 11)
    assert total.counts.tolist() == np.bincount([v >> total.shift for v in values]).tolist()
