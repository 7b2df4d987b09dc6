"""`analyze`, `design` and `reproduce paper`, from Python and as whole processes."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import netsim
from agents.encryption import search
from benchmarks.harness import best_seconds, command, report
from netsim.analysis import analyze, design

BUDGET = (0.265, 0.2077)
DESIGN = ("design", "paper/plain", "--max-slowdown", *map(str, BUDGET))


def shifted(shift: float) -> dict[str, Any]:
    return {"sensors.0.source.shift": shift, "sensors.0.quantizer.at": shift / 2}


def analyses() -> None:
    near_half = {"sensors.0.source": {"kind": "bernoulli", "p": 0.5001, "q": 0.4999}}
    cases = {
        "the paper's design": ({}, "50 ms"),
        "errors of 1e-15": ({"test.alpha": 1e-15, "test.beta": 1e-15}, "50 ms"),
        "p = 0.5001, equal steps": ({**near_half, "sensors.0.flip": [0, 0]}, ""),
        "500 samples a decision": ({**shifted(0.3), "sensors.0.flip": [0, 0.02]}, ""),
        "5,000 samples a decision": ({**shifted(0.095), "sensors.0.flip": [0, 0.006]}, ""),
    }
    for case, (keys, target) in cases.items():
        seconds = best_seconds(partial(analyze, "paper/optimal", keys))
        report(f"analyze, {case}", f"{seconds * 1e3:.1f} ms", target)


def designs() -> None:
    gaps = {}
    for method in ("paper", "exact", "joint"):
        found = design("paper/plain", BUDGET, method=method)
        usage = command(*DESIGN, "--method", method)
        measured = f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"
        report(f"netsim design --method {method}, whole process", measured, "5 s")
        seen = netsim.run(found.scenario, trials=1_000_000).centres["efc"].gap
        report("  its gap", f"{found.gap:.3f}; simulated {seen.low:.3f} to {seen.high:.3f}")
        gaps[method] = found.gap if method == "paper" else found.nearby.least_gap
    report(
        "joint's least gap within 1% over the paper's",
        f"{gaps['joint'] / gaps['paper']:.2f}x",
        "8x",
    )
    with tempfile.TemporaryDirectory() as empty:
        usage = command(*DESIGN, env={"NUMBA_CACHE_DIR": empty})
        report("netsim design, first time", f"{usage.seconds:.2f} s", "5 s")
    work = partial(design, "paper/plain", BUDGET, shifted(0.095), margin=0.01)
    report("design, 5,000 samples a decision", f"{best_seconds(work, 1):.2f} s")


def recordings() -> None:
    for readings in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            for name, mean in (("h0", 0), ("h1", 1)):
                values = np.random.default_rng(mean).normal(mean, 1, readings)
                np.savetxt(Path(folder, f"{name}.csv"), values, "%.5f", header="x", comments="")
            scenario = Path(folder, "recorded.toml")
            scenario.write_text(
                '[[sensors]]\nsource = { kind = "recorded", order = "shuffled", '
                'h0 = "h0.csv", h1 = "h1.csv" }'
            )
            usage = command("design", str(scenario), *DESIGN[2:])
        measured = f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"
        report(f"netsim design, two recordings of {readings:,}", measured, "5 s")


def search_depth() -> None:
    """What ten times the work would add to the gap."""
    usual = search._CELLS_TO_SPEND
    for method, budget in (("exact", BUDGET), ("joint", BUDGET), ("exact", (0, 0))):
        gaps = []
        for factor in (10, 1):
            search._CELLS_TO_SPEND = usual * factor
            gaps.append(design("paper/plain", budget, method=method).gap)
        report(f"{method} at {budget}, ten times the search", f"{gaps[0] / gaps[1] - 1:+.2%} gap")


def figures() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for case in ("first time", "cached"):
            out, cache = str(Path(folder, case)), {"NUMBA_CACHE_DIR": folder}
            usage = command("reproduce", "paper", "--out", out, env=cache)
            measured = f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB"
            report(f"netsim reproduce paper, {case}", measured, "30 s")


if __name__ == "__main__":
    analyses()
    designs()
    recordings()
    search_depth()
    figures()
