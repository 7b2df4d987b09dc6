"""Full disks, signals, rivals and read-only folders, all real."""

import json
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from functools import partial

import duckdb
import pytest

import netsim
from netsim.io.files import together, write_text, writing
from tests.mqtt.test_journal import SAMPLE, unpack
from tests.writing.namespaces import mount_read_only


def names(folder):
    return {path.name for path in folder.iterdir()}


def wait_for(condition, child):
    while not condition():
        assert child.poll() is None
        time.sleep(0.005)


@pytest.fixture
def start(spawn):
    return lambda line: spawn("-m", "netsim", *line.split())


@pytest.mark.parametrize(
    ("trials", "most_bytes", "failing", "whole"),
    [
        (5, 100, "result.json", set()),
        (70_000, 20_000, "trials.parquet", {"result.json", "scenario.toml"}),
        (5, 20_000, "report.html", {"result.json", "scenario.toml", "trials.parquet"}),
    ],
)
def test_a_run_that_cannot_be_saved_is_printed(
    command, tmp_path, trials, most_bytes, failing, whole
):
    done = command(f"run lossy-star --trials {trials} --out o --json", most_bytes=most_bytes)
    assert done.returncode == 2
    assert f"o/{failing}: cannot write it: File too large" in done.stderr
    assert names(tmp_path / "o") == whole
    again = netsim.run("lossy-star", trials=trials, out=tmp_path / "o")
    assert json.loads(done.stdout) == again.to_dict()
    assert not list(tmp_path.glob("o/earlier*"))


def test_a_full_disk_is_named_and_keeps_the_earlier_run(command, own_mounts, tmp_path):
    netsim.run("lossy-star", trials=3, out=tmp_path / "first")
    script = (
        "mkdir o; mount -t tmpfs -o size=1m none o; cp first/* o; cat /dev/zero > o/.fill; "
        '"$@"; code=$?; rm o/.fill; cp -r o after; exit $code'
    )
    done = command("run lossy-star --trials 4 --out o", [*own_mounts, "sh", "-c", script, "sh"])
    assert done.returncode == 2
    assert "result.json: cannot write it: No space left on device; free some space" in done.stderr
    assert netsim.run("lossy-star", trials=4).fingerprint in done.stdout
    assert names(tmp_path / "after") == names(tmp_path / "first")


@pytest.mark.parametrize(
    ("line", "most_bytes"),
    [
        ("design paper/plain --max-slowdown 0.2 0.2 --method paper --out a", 100),
        ("quantizer design --goal detect --levels 2 --rho-y 0.8 --out a --cells b.png", 5000),
    ],
)
def test_a_design_that_cannot_be_saved_is_printed(command, tmp_path, line, most_bytes):
    done = command(f"{line} --json", most_bytes=most_bytes)
    assert (done.returncode, names(tmp_path)) == (2, set())
    assert "cannot write it: File too large" in done.stderr
    assert json.loads(done.stdout) == json.loads(command(f"{line} --json").stdout)


def test_a_sweep_whose_tables_cannot_be_saved_is_printed(command, tmp_path):
    netsim.sweep("paper/optimal", {"trials": 20}, out=tmp_path / "o")
    (tmp_path / "o/report.html").unlink()
    done = command("sweep paper/optimal --set trials=20 --out o --json", most_bytes=30_000)
    assert (done.returncode, json.loads(done.stdout)["reused"]) == (2, 1)
    assert "cannot write" in done.stderr
    assert netsim.sweep("paper/optimal", {"trials": 20}, out=tmp_path / "o").reused == 1


def test_python_gets_the_result_that_was_not_saved(tmp_path):
    def spoil(_):
        (tmp_path / "result.json").mkdir(exist_ok=True)

    with pytest.raises(netsim.NotSaved, match="is a folder") as caught:
        netsim.run("lossy-star", trials=5, out=tmp_path, progress=spoil)
    assert caught.value.result == netsim.run("lossy-star", trials=5)


def test_sigterm_saves_and_prints_the_trials_so_far(start, tmp_path):
    child = start("run lossy-star --trials 1e9 --threads 1 --out o --json")
    wait_for(lambda: list(tmp_path.glob("o/.draft-*/h1-0.parquet")), child)
    child.terminate()
    child.terminate()  # as `timeout` does
    answer = json.loads(child.communicate(timeout=120)[0])
    assert (child.returncode, answer["interrupted"]) == (143, True)
    rows = duckdb.read_parquet(str(tmp_path / "o/trials.parquet")).fetchnumpy()
    assert rows["trial"].tolist() == [n // 2 for n in range(2 * answer["trials"])] * 2
    assert not list(tmp_path.glob("o/.*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_while_saving_blocks_no_retry(start, tmp_path, number):
    child = start("run lossy-star --trials 50 --out o --json")
    wait_for((tmp_path / "o/result.json").exists, child)
    child.send_signal(number)
    printed = child.communicate(timeout=120)[0]
    if number == signal.SIGTERM:
        assert (child.returncode, json.loads(printed)["trials"]) == (143, 50)
        assert (tmp_path / "o/trials.parquet").exists()
        assert not list(tmp_path.glob("o/.*"))
    netsim.run("lossy-star", trials=50, out=tmp_path / "o")
    assert (tmp_path / "o/report.html").exists()


def test_two_runs_into_one_folder_are_both_kept_apart(start, tmp_path):
    (folder := tmp_path / "o").mkdir()
    children = [start(f"run lossy-star --trials 50 --seed {n} --out o --json") for n in (1, 2)]
    printed = {json.loads(child.communicate(timeout=120)[0])["fingerprint"] for child in children}
    assert [child.returncode for child in children] == [0, 0]
    for each in (folder, folder / "earlier-1"):
        fingerprint = json.loads((each / "result.json").read_text())["fingerprint"]
        printed.remove(fingerprint)
        assert fingerprint in (each / "report.html").read_text()
        assert netsim.run(each / "scenario.toml").fingerprint == fingerprint
        assert {"trials.parquet", "statistics.png"} < names(each)


def test_a_file_that_appears_meanwhile_is_spared(tmp_path):
    def write():
        with writing(tmp_path / "a") as draft:
            draft.write_text("mine")
            (tmp_path / "a").write_text("theirs")

    with pytest.raises(netsim.InputError, match="already exists"):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_an_interrupted_group_of_files_leaves_none(tmp_path):
    def write():
        with together():
            write_text(tmp_path / "a", "text")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert not names(tmp_path)


def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(netsim.InputError, match="a device or a pipe"):
        write_text(tmp_path / "pipe", "text", force=True)


def test_a_read_only_folder_is_refused_before_the_work(command, as_user, tmp_path):
    (tmp_path / "shut").mkdir(0o500)
    done = command("run lossy-star --trials 1e9 --out shut/o", prepare=as_user)
    assert (done.returncode, done.stdout) == (2, "")
    assert "shut is read-only" in done.stderr


@pytest.mark.parametrize("left", [[], ["-wal"], ["-wal", "-shm"]])
@pytest.mark.parametrize("how", ["modes", "mount"])
def test_status_reads_a_journal_that_cannot_be_written(command, request, tmp_path, left, how):
    (folder := tmp_path / "shut").mkdir()
    with closing(sqlite3.connect(unpack("journal-1.sql", tmp_path / "j"))) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; REPLACE INTO counts VALUES ('repeats', 77)"
        )
        for ending in left and ["", *left]:  # as a crash leaves them
            shutil.copy(tmp_path / f"j{ending}", folder)
    if not left:
        shutil.copy(tmp_path / "j", folder)
    if how == "modes":
        prepare = request.getfixturevalue("as_user")
        for path in [*folder.iterdir(), folder]:
            path.chmod(0o500)
    else:
        request.getfixturevalue("own_mounts")
        prepare = partial(mount_read_only, folder)
    done = command("mqtt status shut/j --json", prepare=prepare)
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert (printed["readings"], printed["repeats"]) == (len(SAMPLE), 77)
    assert names(folder) == {"j", *(f"j{ending}" for ending in left)}
