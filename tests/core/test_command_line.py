import json
import shutil
import signal
from pathlib import Path

import duckdb
import pytest
from matplotlib.image import imread

import netsim

IMPATIENT = """
import runpy
from netsim.cli import common
common._PATIENCE /= 10
runpy.run_module("netsim", run_name="__main__")
"""
"""The command, with its progress shown sooner."""


def test_json_has_the_fixed_keys(cli):
    answer = json.loads(cli("run", "lossy-star", "--trials", "5e1", "--seed", 4, "--json").stdout)
    assert (answer["engine"], answer["seed"], answer["trials"]) == ("compiled", 4, 50)
    assert answer["packets"]["delivered"] < answer["packets"]["sent"]
    for figure in ("samples", "time", "error", "undecided"):
        assert set(answer["centres"]["efc"]["h1"][figure]) == {"value", "low", "high"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "paper/optimel"], "did you mean 'paper/optimal'"),
        (["run", "broken.toml"], "broken.toml: not valid TOML: Invalid value (at line 2"),
        (["run", "lossy-star", "--set", "network.loss"], "expected KEY=VALUE"),
        (["run", "lossy-star", "--threads", "0"], "threads must be"),
        (["run", "lossy-star", "--out", "broken.toml"], "broken.toml"),
        (["scenarios", "monitor", "broken.toml"], "already exists"),
    ],
)
def test_bad_input_exits_2_without_a_traceback(cli, tmp_path, arguments, message):
    (tmp_path / "broken.toml").write_text("seed = 1\ntrials = many\n")
    done = cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_copied_scenario_runs_like_the_shipped_one(cli):
    assert "paper/partial" in cli("scenarios").stdout
    cli("scenarios", "paper/partial")
    assert netsim.run("paper/partial").fingerprint in cli("run", "partial.toml").stdout


def test_out_holds_every_trial_and_reproduces_the_run(tmp_path):
    folder = tmp_path / "it's here"
    result = netsim.run("lossy-star", trials=60_000, out=folder)
    trials = duckdb.read_parquet(str(folder / "trials.parquet"))
    efc = trials.filter("centre = 'efc' AND hypothesis = 'h1'")
    [row] = efc.aggregate(
        "count(DISTINCT trial), avg(samples), avg(time), mode(decision)"
    ).fetchall()
    expected = result.centres["efc"].h1
    assert row == pytest.approx((60_000, expected.samples.value, expected.time.value, "h1"))
    assert netsim.run(folder / "scenario.toml").fingerprint == result.fingerprint
    assert imread(folder / "statistics.png").std() > 0.01
    assert result.fingerprint in (folder / "report.html").read_text()
    assert len(result.to_frame()) == 4
    assert "<table" in result._repr_html_()


def test_out_never_loses_what_was_there(tmp_path):
    first, _, second = (netsim.run("lossy-star", trials=n, out=tmp_path) for n in (5, 5, 6))
    assert [path.name for path in tmp_path.glob("earlier*")] == ["earlier-1"]
    assert first.fingerprint in (tmp_path / "earlier-1/result.json").read_text()
    assert second.fingerprint in (tmp_path / "result.json").read_text()
    (tmp_path / "result.json").write_text("my notes")
    with pytest.raises(netsim.InputError, match="already holds"):
        netsim.run("lossy-star", out=tmp_path)


def test_out_under_monitor_has_a_row_for_each_stream_and_centre(tmp_path):
    result = netsim.run("monitor", trials=5, out=tmp_path)
    streams = duckdb.read_parquet(str(tmp_path / "trials.parquet")).filter("centre = 'lfc'")
    [row] = streams.aggregate("count(*), sum(decisions_h1), avg(delay)").fetchall()
    lfc = result.centres["lfc"]
    assert row == pytest.approx((5, lfc.decisions.h1, lfc.change.delay.value))


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
@pytest.mark.parametrize("length", [["trials=1e9"], ["monitor.duration=4e8", "trials=1"]])
def test_ctrl_c_prints_the_result_so_far(spawn, engine, length):
    settings = [word for setting in length for word in ("--set", setting)]
    child = spawn("-c", IMPATIENT, "run", "lossy-star", "--json", "--engine", engine, *settings)
    assert any(line.startswith("Running") for line in child.stderr)
    child.send_signal(signal.SIGINT)
    answer = json.loads(child.communicate(timeout=60)[0])
    assert child.returncode == 130
    assert answer["interrupted"]
    assert 0 < answer["trials"] < 1e9
    assert answer["packets"]["sent"] > 0


@pytest.mark.parametrize("version", ["run-v1", "run-v2"])
def test_a_stored_run_folder_is_known_and_runs_again(tmp_path, version):
    folder = shutil.copytree(Path(__file__).parent / "stored" / version, tmp_path / "run")
    stored = json.loads((folder / "result.json").read_text())
    again = netsim.run(folder / "scenario.toml", trials=20_000)  # Its readings were other draws.
    for name, centre in stored["centres"].items():
        assert again.centres[name].thresholds == pytest.approx(centre["thresholds"], rel=1e-12)
        for truth in ("h0", "h1"):
            low, high = (centre[truth]["samples"][end] for end in ("low", "high"))
            assert low < getattr(again.centres[name], truth).samples.value < high
    netsim.run("lossy-star", trials=2, out=folder)
    assert json.loads((folder / "earlier-1/result.json").read_text()) == stored
    assert {file.stat().st_mode & 0o777 for file in folder.glob("*.*")} == {0o600}
