"""A real scheduler and real workers, each a process of the test's own on loopback."""

import json
import os
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from distributed import Client

import netsim
from netsim.studies.sweeping import sweep

ROOT = Path(__file__).parents[2]
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def cluster(spawn, interpreter, wait_for, tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    file = home / "scheduler.json"
    options = *LOOPBACK, "--port", 0, "--scheduler-file", file
    fork = partial(spawn, stderr=os.devnull)
    scheduler = fork("-m", "dask", "scheduler", *options, cwd=home)
    wait_for(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]

    def add_workers(count, env=None):
        """With `env`, they import netsim for themselves."""
        start = partial(interpreter, env=env) if env else fork
        alone = *LOOPBACK, "--no-nanny", "--nthreads", 1, "--local-directory", home
        workers = [start("-m", "dask", "worker", address, *alone, cwd=home) for _ in range(count)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)
        return workers

    return SimpleNamespace(address=address, scheduler=scheduler, add_workers=add_workers)


def test_losing_a_worker_changes_no_byte(cluster, write_scenario, recorded, tmp_path, monkeypatch):
    lines = """[sweep]
        "sensors.0.flip.1" = [0, 0.1, 0.2]
        trials = [500, 60000]
        precision = { samples = "1%" }"""
    path = write_scenario(lines, base=recorded)
    sweep(path, out=tmp_path / "local")
    workers = cluster.add_workers(2)

    def disturb(done):
        for name in ("off.csv", "on.csv"):  # so workers cannot be reading this machine's files
            (tmp_path / name).unlink(missing_ok=True)
        if 0.1 < done < 0.6:
            workers[0].kill()

    monkeypatch.setattr("netsim.studies.sweeping._checked_job_size", lambda point: 5000)
    study = sweep(path, out=tmp_path / "dask", scheduler=cluster.address, progress=disturb)
    assert (workers[0].wait(10), workers[1].poll(), study.failures) == (-9, None, [])
    tables = [(tmp_path / name / "results.csv").read_bytes() for name in ("local", "dask")]
    assert tables[0] == tables[1]


def test_losing_the_scheduler_keeps_what_was_finished(cluster, write_scenario, cli, tmp_path):
    cluster.add_workers(1)
    path = write_scenario("[sweep]\nseed = { from = 1, to = 40, step = 1 }")
    done = cli("sweep", path, "--out", "out", "--scheduler", cluster.address, "--vary", "seed=[1]")
    assert done.returncode == 0, done.stderr
    with pytest.raises(netsim.InputError, match="lost the scheduler"):
        sweep(
            path,
            out=tmp_path / "out",
            scheduler=cluster.address,
            progress=lambda _: cluster.scheduler.kill(),
        )
    assert 2 <= sweep(path, out=tmp_path / "out").reused < 40


def test_a_worker_with_other_code_is_refused(cluster, write_scenario, tmp_path):
    for package in ("agents", "netsim", "scenarios"):
        shutil.copytree(ROOT / package, tmp_path / "other" / package)
    with (tmp_path / "other/agents/__init__.py").open("a") as source:
        source.write("# edited\n")
    cluster.add_workers(1, env={"PYTHONPATH": str(tmp_path / "other")})
    with pytest.raises(netsim.InputError, match=r"a worker cannot run this sweep.*same netsim"):
        sweep(write_scenario(), out=tmp_path / "out", scheduler=cluster.address)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("silent", [False, True], ids=["closed", "silent"])
def test_an_unreachable_scheduler_is_refused(
    held_port, write_scenario, tmp_path, monkeypatch, silent
):
    monkeypatch.setattr("netsim.studies.workers.CONNECT_SECONDS", 0.3)
    if silent:
        held_port.listen()
    address = f"tcp://127.0.0.1:{held_port.getsockname()[1]}"
    with pytest.raises(netsim.InputError, match=f"cannot reach a Dask scheduler at {address}"):
        sweep(write_scenario(), out=tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()


def test_the_compose_file_publishes_only_on_loopback_and_its_commands_parse():
    from distributed.cli import dask_scheduler, dask_worker

    services = yaml.safe_load((ROOT / "docker/cluster/compose.yaml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:8786:8786"]
    for name, program in (("scheduler", dask_scheduler), ("worker", dask_worker)):
        command, *arguments = services[name]["command"]
        assert command == program.main.name
        assert not program.main.make_context(command, arguments).params["preload_argv"]
