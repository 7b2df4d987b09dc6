"""Ordinary scenarios beside one another, to show where one is far slower than its neighbours.

Each runs on one thread at some size and at ten times that size, and once as a whole command.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import netsim
from benchmarks.harness import baseline_rate, command, report
from netsim import quantizers

LINKS = {"loss": 0.1, "delay": 0.02, "jitter": 0.01}


def groups(count: int) -> list[dict[str, Any]]:
    sources = ({"kind": "gaussian", "shift": shift} for shift in np.linspace(0.6, 1.4, count))
    return [{"source": source, "count": 4, "flip": [0, 0.07]} for source in sources]


def cases(folder: Path) -> dict[str, tuple[dict[str, Any], int]]:
    """Changes to paper/optimal, and the smaller number of trials."""
    rng = np.random.default_rng(1)
    for name, mean in (("off", 5), ("on", 6)):
        np.savetxt(
            folder / f"{name}.csv", rng.lognormal(mean, 1, 100_000), header="watts", comments=""
        )
    recorded = {
        "kind": "recorded",
        "order": "shuffled",
        "h0": folder / "off.csv",
        "h1": folder / "on.csv",
    }
    design = quantizers.design(goal="detect", levels=16, rho_y=0.8, deterministic=True)
    quantizers.save(design, folder / "q.json")
    designed = {"sensors.0.quantizer": {"path": folder / "q.json"}, "sensors.0.flip": [0, 0]}
    spies = {f"centres.spy{n}": {"kind": "mismatched", "link": {"loss": n / 20}} for n in range(6)}
    return {
        "Ideal channel": ({}, 500_000),
        "Loss": ({"network.loss": 0.2}, 200_000),
        "Loss and delay": ({"network": LINKS | {"jitter": 0}}, 200_000),
        "Loss, delay and jitter": ({"network": LINKS}, 20_000),
        "Poisson reports": ({"sensors.0.arrivals": "poisson"}, 20_000),
        "3 unlike groups": ({"sensors": groups(3)}, 200_000),
        "50 unlike groups": ({"sensors": groups(50)}, 10_000),
        "Weak signal, 17,000 samples": (
            {"sensors.0.source.shift": 0.05, "sensors.0.flip": [0, 0.002]},
            2000,
        ),
        "Recorded source": ({"sensors.0.source": recorded, "sensors.0.quantizer": {}}, 500_000),
        "16 symbols": (designed | {"sensors.0.source.shift": 0.6}, 20_000),
        "16 symbols, side information": (
            designed
            | {"sensors.0.source": {"kind": "correlated", "rho_y": 0.6}, "centres": {"lfc": {}}},
            20_000,
        ),
        "7 eavesdroppers": (spies, 50_000),
        "Learning eavesdropper": ({"centres.efc.kind": "learning"}, 5000),
        "Race": ({"race": {}}, 5000),
        "10,000 sensors": ({"sensors.0.count": 10_000}, 3000),
        "Monitor": ({"monitor.duration": 1e5}, 2),
        "Monitor, CUSUM": ({"monitor.duration": 1e5, "centres.lfc.rule": "cusum"}, 2),
    }


def timed(scenario: netsim.Scenario, trials: int) -> tuple[netsim.Result, float]:
    start = time.perf_counter()
    result = netsim.run(scenario, trials=trials, threads=1)
    return result, time.perf_counter() - start


if __name__ == "__main__":
    loop, lean = baseline_rate("numba-loop"), baseline_rate("simpy-lean", 100)
    with tempfile.TemporaryDirectory() as name:
        for case, (overrides, trials) in cases(Path(name)).items():
            scenario, file = netsim.load("paper/optimal", overrides), Path(name, "case.toml")
            timed(scenario, 1)
            (_, short), (result, long) = timed(scenario, trials), timed(scenario, 10 * trials)
            file.write_text(netsim.as_toml(scenario))
            usage = command("run", str(file), "--trials", str(trials), "--threads", "1")
            rate = result.packets.sent / long
            ratios = (
                f"{rate / loop:.2f}x numba-loop, {rate / lean:.0f}x simpy-lean"
                if loop and lean
                else ""
            )
            report(
                f"{case} ({result.schedule})",
                f"{rate / 1e6:.0f} M/s, {ratios}; {long / short:.1f}x the time at 10x; "
                f"command {usage.seconds:.1f} s, {usage.megabytes:.0f} MB",
            )
