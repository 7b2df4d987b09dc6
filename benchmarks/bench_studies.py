"""Sweeps, through `netsim sweep` and Python: checks, calibration, tables and report included."""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from numba.core import event

from benchmarks.harness import Usage, command, report
from netsim.studies.sweeping import sweep


def flips(points: int) -> list[str]:
    """A grid in which every point needs a calibration of its own."""
    return [
        f"--vary=sensors.0.flip.0={{ from = 0, to = 0.09, points = {points // 50} }}",
        "--vary=sensors.0.flip.1={ from = 0, to = 0.2, points = 50 }",
    ]


def swept(out: Path, *options: str) -> Usage:
    return command("sweep", "paper/optimal", "--out", str(out), *options)


def text(usage: Usage) -> str:
    return f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"


def grids(folder: Path) -> None:
    swept(folder / "warm")
    first, again = (swept(folder / "1000", *flips(1000)) for _ in range(2))
    report("1,000 points of 10,000 trials, whole process", text(first), "15 s")
    report("Resuming them when finished", text(again), "2 s")


def growth_with_trials(folder: Path) -> None:
    for trials in (10**7, 10**8):
        usage = swept(folder / f"trials-{trials}", f"--set=trials={trials}")
        report(f"One point of {trials:,} trials", text(usage), "the same memory")


def from_python() -> None:
    sweep("paper/optimal")
    grid: dict[str, Any] = {
        "sensors.0.count": [1, 3, 10, 30],
        "test.alpha": {"from": 1e-2, "to": 1e-10, "points": 5, "log": True},
        "sensors.0.flip.1": {"from": 0, "to": 0.2, "points": 50},
    }
    with event.install_recorder("numba:compile") as compiles:
        start = time.perf_counter()
        sweep("paper/optimal", grid=grid).to_frame()
    report("1,000 points from Python, to a data frame", f"{time.perf_counter() - start:.2f} s")
    report("Compilations during them", str(len(compiles.buffer) // 2), "0")


def on_a_scheduler(folder: Path) -> None:
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        usage = swept(folder / "dask", *flips(1000), f"--scheduler={cluster.scheduler_address}")
    same = len({(folder / name / "results.csv").read_bytes() for name in ("dask", "1000")}) == 1
    report("1,000 points on a scheduler and two workers", f"{text(usage)}, same bytes: {same}")


def refusals(folder: Path) -> None:
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        for case, options in (
            ("a grid of a million points", flips(10**6)),
            ("an unknown key", ["--vary=network.los=[0, 0.1]"]),
            ("an unreachable scheduler", [f"--scheduler=127.0.0.1:{held.getsockname()[1]}"]),
        ):
            call = ["-m", "netsim", "sweep", "paper/optimal", f"--out={folder / 'no'}", *options]
            start = time.perf_counter()
            status = subprocess.run([sys.executable, *call], capture_output=True).returncode
            seconds = time.perf_counter() - start
            report(f"Refusing {case}", f"{seconds:.2f} s, exit {status}", "quick, exit 2")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        grids(Path(scratch))
        growth_with_trials(Path(scratch))
        refusals(Path(scratch))
        from_python()
        on_a_scheduler(Path(scratch))
