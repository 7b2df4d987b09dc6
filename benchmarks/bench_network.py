"""Shared media and multi-hop: speed, growth with size, and a cross-check against ns-3."""

import math
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import netsim
from benchmarks.harness import against, baseline_rate, best_seconds, command, report
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine

FRAME = 704e-6


def star(sensors: int, mac: str, reports: float, load: float = 0.3) -> netsim.Scenario:
    period = sensors * FRAME / load
    network = {"radio": "802.15.4", "mac": mac, "retries": 3 * (mac == "csma"), "loss": 0.1}
    return stream({"count": sensors, "period": period}, network, reports * period / sensors)


def tree(sensors: int, reports: float) -> netsim.Scenario:
    """A constant density, and a constant load at the sink."""
    period = sensors * FRAME / 0.02
    group = {"count": sensors, "period": period, "placement": {"kind": "grid", "spacing": 40}}
    network = {"radio": "802.15.4", "mac": "csma", "retries": 3, "routing": "tree", "path_loss": {}}
    return stream(group, network, reports * period / sensors)


def stream(group: dict[str, Any], network: dict[str, Any], seconds: float) -> netsim.Scenario:
    return netsim.Scenario(
        sensors=[{"source": {"kind": "gaussian"}, **group}],
        centres={"lfc": {}},
        network=network,
        monitor={"duration": seconds},
    )


def rate(scenario: netsim.Scenario) -> float:
    """Transmissions a second through `netsim.run`, set-up included."""

    def work() -> int:
        return int(netsim.run(scenario, threads=1).network.transmissions)

    return work() / best_seconds(work, repeats=2)


def megabytes(scenario: netsim.Scenario) -> float:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scenario.toml")
        file.write_text(netsim.as_toml(scenario))
        return command("run", str(file)).megabytes


def speeds() -> None:
    lean = baseline_rate("simpy-lean", 1000)
    cases = {
        "CSMA with retries": (star(1000, "csma", 3e6), star(100_000, "csma", 3e6)),
        "Multi-hop CSMA": (tree(1000, 3e5), tree(100_000, 1e5)),
    }
    for name, (small, large) in cases.items():
        few, many = rate(small), rate(large)
        report(f"{name}, 1,000 sensors", against(few, lean, "simpy-lean"), "10x")
        report(f"{name}, 100,000 sensors", f"{few / many:.2f}x the time for a packet", "2x")
        report(
            f"{name}, peak memory",
            f"{megabytes(small):.0f} MB, then {megabytes(large):.0f} MB",
            "2x",
        )
    for mac in ("aloha", "slotted", "tdma"):
        report(f"{mac}, 1,000 sensors", against(rate(star(1000, mac, 3e6)), lean, "simpy-lean"))
    plan = prepare(star(1000, "csma", 3000))
    seconds = best_seconds(lambda: choose_engine(plan, "simpy").simulate(plan, 0, range(1)), 1)
    report("CSMA on the SimPy engine", f"{3000 / seconds:,.0f} reports/s")


def against_ns3() -> None:
    """Unslotted 802.15.4 CSMA without retries, in ns-3's lr-wpan and here."""
    with tempfile.TemporaryDirectory() as folder:
        program = str(Path(folder, "csma"))
        modules = ("core", "network", "lr-wpan", "mobility", "spectrum", "propagation")
        source = str(Path(__file__).with_name("csma_ns3.cc"))
        build = [
            "g++",
            "-O2",
            "-std=c++17",
            source,
            "-o",
            program,
            *(f"-lns3-{m}" for m in modules),
        ]
        if not shutil.which("g++") or subprocess.run(build, capture_output=True).returncode:
            report("ns-3", "skipped: needs g++, libns3-dev and libgsl-dev")
            return
        for load in (0.05, 0.2, 0.5, 1.0):
            period, seconds = 50 * FRAME / load, 20_000 * FRAME / load
            output = subprocess.check_output([program, "50", str(period), str(seconds)])
            made, sent, received, clean, cpu = map(float, output.split())
            group = {"count": 50, "period": period, "arrivals": "poisson"}
            scenario = stream(group, {"radio": "802.15.4", "mac": "csma"}, 50 * seconds)
            result = netsim.run(scenario)
            ours, margin = result.network, 1.96 * math.sqrt(0.25 / made)
            report(
                f"ns-3 at load {load}: sent, delivered, never overlapped",
                f"{sent / made:.3f}, {received / made:.3f}, {clean / made:.3f} (± {margin:.3f}); "
                f"here {ours.transmissions / result.packets.sent:.3f}, "
                f"{ours.delivery_ratio.value:.3f}; {rate(scenario) / (sent / cpu):,.0f}x as fast",
            )


if __name__ == "__main__":
    speeds()
    against_ns3()
