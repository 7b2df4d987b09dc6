"""The two engines, through `netsim.run` and `netsim run`, set-up and statistics included."""

import tempfile
from pathlib import Path
from typing import Any

import netsim
from benchmarks.harness import against, baseline_rate, best_seconds, command, report

SLOW_CALIBRATION = """
seed = 0
test = { alpha = 0.05, beta = 0.2 }
network = { bit_error = 0.01, delay = 2.0, retries = 1, ack_loss = 0.2 }
centres = { c0 = { kind = "matched" }, c1 = { kind = "informed", taps = ["g0"] } }
[[sensors]]
name = "g0"
count = 5
period = 0.037
source = { kind = "bernoulli", p = 0.6, q = 0.1 }
[[sensors]]
name = "g1"
count = 5
period = 0.1
source = { kind = "gaussian", shift = 1 }
quantizer = { kind = "file", path = "q4.json" }
arrivals = "poisson"
"""
NO_SIGNAL = """
sensors = [{ source = { kind = "correlated", rho_y = 0.8 } }]
centres = { lfc = {}, efc = { kind = "learning" } }
"""


def rate(scenario: str, overrides: dict[str, Any], threads: int = 1, **options: Any) -> float:
    """Reports made in a second."""

    def work() -> int:
        return int(netsim.run(scenario, overrides, threads=threads, **options).packets.sent)

    return work() / best_seconds(work)


def star(sensors: int, packets: float) -> dict[str, Any]:
    return {
        "sensors.0.count": sensors,
        "monitor.duration": packets / sensors,
        "trials": 1,
        "centres": {"lfc": {}},
    }


def ideal_channel() -> None:
    loop = baseline_rate("numba-loop")
    for sensors, trials in ((1, 2_000_000), (10, 2_000_000), (100, 500_000), (1000, 100_000)):
        measured = rate("paper/optimal", {"sensors.0.count": sensors}, trials=trials)
        target = "3x" if sensors <= 10 else ""
        report(f"Ideal channel, {sensors:,} sensors", against(measured, loop, "numba-loop"), target)
    for scenario, trials in (("paper/optimal", 10_000_000), ("lossy-star", 500_000)):
        one, two = (rate(scenario, {}, threads, trials=trials) for threads in (1, 2))
        report(f"Two threads, {scenario}", f"{two / one:.2f}x one ({one / 1e6:.3g} M/s)", "1.8x")


def stars() -> None:
    for sensors in (100, 10_000):
        lean = baseline_rate("simpy-lean", sensors)
        measured = rate("lossy-star", star(sensors, 3e7))
        report(f"Star of {sensors:,}, compiled", against(measured, lean, "simpy-lean"), "50x")
        idiomatic = baseline_rate("simpy-idiomatic", sensors)
        measured = rate("lossy-star", star(sensors, 4e5), engine="simpy")
        report(f"Star of {sensors:,}, SimPy", against(measured, idiomatic, "simpy-idiomatic"), "2x")


def rare_errors() -> None:
    tiny = {"test": {"alpha": 1e-9, "beta": 1e-9}}
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/joint.toml"
        netsim.design("paper/plain", (0.265, 0.2077), tiny, out=file)
        errors = [
            o.error for c in netsim.run(file, rare=True).centres.values() for o in (c.h0, c.h1)
        ]
        widest = max(error.high / error.value - 1 for error in errors)
        seconds = command("run", file, "--rare").seconds
    report(
        "--rare at 1e-9, joint design, whole process",
        f"±{widest:.1%} in {seconds:.2f} s",
        "2%, 2 s",
    )


def first_runs() -> None:
    for schedule, arguments in (
        ("lanes", ["paper/optimal"]),
        ("lanes with loss", ["paper/optimal", "--set", "network.loss=0.1"]),
        ("windows", ["lossy-star"]),
        ("simpy", ["lossy-star", "--engine", "simpy", "--trials", "20"]),
    ):
        with tempfile.TemporaryDirectory() as empty:
            first, cached = (
                command("run", *arguments, env={"NUMBA_CACHE_DIR": empty}).seconds for _ in range(2)
            )
        report(f"First run of {schedule}, whole process", f"{first:.2f} s, then {cached:.2f} s")


def hard_scenarios() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "q4.json").write_text(Path(__file__).with_name("q4.json").read_text())
        for case, text, target in (
            ("Calibration by simulation, long delay", SLOW_CALIBRATION, "2 s"),
            ("A learner with nothing to learn", NO_SIGNAL, "seconds"),
        ):
            (file := Path(folder, "case.toml")).write_text(text)
            seconds = min(command("run", str(file)).seconds for _ in range(3))
            report(f"{case}, whole process", f"{seconds:.2f} s", target)


def whole_processes() -> None:
    million = ["--set", "sensors.0.count=1000000", "--set", "monitor.duration=1", "--trials", "1"]
    usage = command("run", "lossy-star", *million)
    report(
        "A million sensors for one second, whole process",
        f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB",
        "5 s, 1 GB",
    )
    report("netsim --help", f"{min(command('--help').seconds for _ in range(3)):.2f} s", "0.3 s")


if __name__ == "__main__":
    ideal_channel()
    stars()
    rare_errors()
    first_runs()
    hard_scenarios()
    whole_processes()
