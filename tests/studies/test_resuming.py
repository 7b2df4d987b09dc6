import json
import os
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine
from netsim.studies import jobs
from netsim.studies.jobs import Evidence
from netsim.studies.store import open_store
from netsim.studies.sweeping import sweep

LOSSES = '[sweep]\n"network.loss" = [0, 0.1, 0.2]\n'
KILLED_MIDWAY = """
import os, sys
from netsim.studies import campaign, sweeping
campaign.SECONDS_BETWEEN_CHECKPOINTS = 0
sweeping._checked_job_size = lambda point: 700
die = lambda done: done > 0.5 and os.kill(os.getpid(), 9)
sweeping.sweep(sys.argv[1], out=sys.argv[2], progress=die)
"""


def table(folder):
    return (folder / "results.csv").read_bytes()


def test_a_sweep_killed_and_resumed_gives_the_same_bytes(write_scenario, spawn, tmp_path):
    path = write_scenario(LOSSES + 'precision = { samples = "0.1%", max_trials = 20000 }')
    assert spawn("-c", KILLED_MIDWAY, path, tmp_path / "killed").wait() == -signal.SIGKILL
    with open_store(tmp_path / "killed") as store:
        assert store.keys("checkpoint")
        finished = len(store.keys("result"))
    resumed = sweep(path, out=tmp_path / "killed")
    assert resumed.reused == finished < 3
    sweep(path, out=tmp_path / "calm")
    for name in ("results.csv", "report.html"):
        assert (tmp_path / "killed" / name).read_bytes() == (tmp_path / "calm" / name).read_bytes()


def test_an_unfinished_point_goes_on_from_its_checkpoint(write_scenario, tmp_path, monkeypatch):
    def interrupt(done):
        if done >= 0.6:
            raise KeyboardInterrupt

    monkeypatch.setattr("netsim.studies.campaign.SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr("netsim.studies.sweeping._checked_job_size", lambda point: 100)
    with pytest.raises(KeyboardInterrupt):
        sweep(write_scenario(), out=tmp_path / "out", threads=1, progress=interrupt)
    ranges, run_trials = [], jobs.run_trials
    monkeypatch.setattr(jobs, "run_trials", lambda *a: ranges.append(a[2]) or run_trials(*a))
    (point,) = sweep(write_scenario(), out=tmp_path / "out", threads=1).points
    assert ranges == [range(300, 400), range(400, 500)]
    assert point.result.to_dict() == netsim.run(write_scenario()).to_dict()


@pytest.mark.parametrize("scenario", ["network/lifetime", "monitor"])
def test_a_checkpoint_keeps_everything(scenario):
    plan = prepare(scenario, {"trials": 2})
    evidence = Evidence.of(plan, choose_engine(plan).simulate(plan, 0, range(2)))
    assert repr(Evidence.from_json(evidence.to_json())) == repr(evidence)


def test_ctrl_c_ends_a_long_point_and_says_how_to_resume(
    write_scenario, interpreter, wait_for, tmp_path
):
    path = write_scenario("[monitor]\nduration = 1e9")
    child = interpreter(
        *("-m", "netsim", "sweep", path, "--out", tmp_path / "out"),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for((tmp_path / "out/study.sqlite-wal").exists)
    child.send_signal(signal.SIGINT)
    assert b"run it again to resume" in child.communicate(timeout=120)[1]
    assert child.returncode == 130


def test_a_rerun_and_a_wider_grid_do_only_what_is_missing(write_scenario, tmp_path, monkeypatch):
    out = tmp_path / "out"
    assert sweep(write_scenario(LOSSES), out=out).reused == 0
    first = table(out)
    with monkeypatch.context() as patched:
        patched.delattr(jobs.Job, "run")
        assert sweep(write_scenario(LOSSES), out=out).reused == 3
    assert table(out) == first
    wider = write_scenario(
        '[sweep]\n"network.loss" = { from = 0, to = 0.3, step = 0.1 }\nseed = [3, 4]', "b.toml"
    )
    assert sweep(wider, {"title": "Renamed"}, out=out).reused == 3
    sweep(wider, {"title": "Renamed"}, out=tmp_path / "fresh")
    assert table(out) == table(tmp_path / "fresh")


def test_inputs_are_known_by_their_contents(write_scenario, recorded, tmp_path):
    path, out = write_scenario(base=recorded), tmp_path / "out"
    before = sweep(path, out=out).points[0].result
    (tmp_path / "on.csv").rename(tmp_path / "moved.csv")
    path = write_scenario(base=recorded.replace("on.csv", "moved.csv"))
    assert sweep(path, out=out).reused == 1
    status = (tmp_path / "moved.csv").stat()
    (tmp_path / "moved.csv").write_text("watts\n6\n7\n8\n9\n")
    os.utime(tmp_path / "moved.csv", ns=(status.st_atime_ns, status.st_mtime_ns))
    after = sweep(path, out=out).points[0].result
    assert before.fingerprint != after.fingerprint == netsim.run(path).fingerprint


def test_other_code_or_precision_reuses_nothing(write_scenario, tmp_path, monkeypatch):
    sweep(write_scenario(), out=tmp_path / "out")
    assert sweep(write_scenario(), precision={"samples": 1}, out=tmp_path / "out").reused == 0
    for module in ("spec", "jobs"):
        monkeypatch.setattr(f"netsim.studies.{module}.code_version", lambda: "edited")
    assert sweep(write_scenario(), out=tmp_path / "out").reused == 0


def test_a_file_that_changes_midway_fails_its_points_only(write_scenario, recorded, tmp_path):
    late = tmp_path / "late.csv"
    late.write_text("watts\n1\n6\n6\n")
    grid = {"sensors.0.source.h1": ["on.csv", "late.csv"], "seed": [1, 2, 3, 4]}
    options = {"grid": grid, "out": tmp_path / "out", "threads": 1}
    path = write_scenario(base=recorded)
    study = sweep(path, progress=lambda _: late.write_text("watts\n1\n6\n"), **options)
    assert [point.result is None for point in study.points] == [False] * 4 + [True] * 4
    assert "late.csv changed while the sweep was running" in study.failures[0].failure
    late.write_text("watts\n1\n6\n6\n")
    again = sweep(path, **options)
    assert (again.reused, again.failures) == (4, [])


def test_a_failed_point_is_reported_while_the_rest_finish(write_scenario, tmp_path, monkeypatch):
    def run_out_of_memory(plan, *rest, run=jobs.run_trials):
        if plan.model.scenario.network.loss == 0.1:
            raise MemoryError("no room")
        return run(plan, *rest)

    monkeypatch.setattr(jobs, "run_trials", run_out_of_memory)
    arguments = ["sweep", str(write_scenario(LOSSES)), "--out", str(tmp_path / "out"), "--json"]
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == 1
    assert "failed at network.loss = 0.1: MemoryError: no room" in done.stderr
    assert json.loads(done.stdout)["ran"] == 2
    failed = [b"MemoryError: no room" in line for line in table(tmp_path / "out").splitlines()[1:]]
    assert failed == [False] * 4 + [True] * 4 + [False] * 4
    assert "MemoryError: no room" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["results.csv", "notes.txt", "study.sqlite"])
def test_a_folder_that_holds_something_else_is_left_alone(write_scenario, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("years of work")
    with pytest.raises(netsim.InputError, match=name):
        sweep(write_scenario(), out=tmp_path / "out")
    assert {p.name: p.read_text() for p in (tmp_path / "out").iterdir()} == {name: "years of work"}


def test_another_studys_folder_is_left_alone(write_scenario, tmp_path):
    sweep(write_scenario(LOSSES), out=tmp_path / "out")
    before = table(tmp_path / "out")
    with pytest.raises(netsim.InputError, match="holds another study"):
        sweep("sweeps/flips", out=tmp_path / "out")
    assert table(tmp_path / "out") == before


def test_an_edited_table_is_set_aside(write_scenario, tmp_path):
    sweep(write_scenario(), out=tmp_path / "out")
    original = table(tmp_path / "out")
    (tmp_path / "out/results.csv").write_text("my remarks")
    sweep(write_scenario(), out=tmp_path / "out")
    assert table(tmp_path / "out") == original
    assert [p.read_text() for p in tmp_path.glob("out/*edited*")] == ["my remarks"]


def test_two_sweeps_cannot_share_a_folder(write_scenario, tmp_path):
    with (
        open_store(tmp_path / "out"),
        pytest.raises(netsim.InputError, match="another process is using"),
    ):
        sweep(write_scenario(), out=tmp_path / "out")


def test_a_store_of_version_1_opens_and_keeps_its_results(write_scenario, tmp_path):
    (tmp_path / "out").mkdir()
    with closing(sqlite3.connect(tmp_path / "out/study.sqlite")) as database:
        database.executescript((Path(__file__).parent / "store-v1.sql").read_text())
    assert sweep(write_scenario(), out=tmp_path / "out").reused == 0  # other code made it
    with open_store(tmp_path / "out") as store:
        stored = [json.loads(store.get("result", key)) for key in store.keys("result")]
    assert sorted(record["result"]["trials"] for record in stored) == [3, 500]


def test_a_store_of_another_version_is_refused(write_scenario, tmp_path):
    sweep(write_scenario(), out=tmp_path / "out")
    with closing(sqlite3.connect(tmp_path / "out/study.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(netsim.InputError, match="sweep store version 1, not 2"):
        sweep(write_scenario(), out=tmp_path / "out")
