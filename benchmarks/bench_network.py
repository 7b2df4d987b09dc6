"""Shared media and multi-hop: speed, growth with size, and a cross-check against ns-3."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import netsim
from benchmarks.harness import against, baseline_rate, best_seconds, command, report
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine
from netsim.reproduce.networks import Measured, measure, studies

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
        sensors=[group],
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


def lorawan() -> None:
    lean = baseline_rate("simpy-lean", 1000)
    for row in next(study for study in studies() if study["name"] == "lorawan")["rows"]:
        seconds = 3e6 * row["set"]["sensors.0.period"] / row["x"]
        scenario = netsim.load("network/lorawan", row["set"] | {"monitor.duration": seconds})
        report(f"LoRaWAN, {row['x']:,} sensors", against(rate(scenario), lean, "simpy-lean"), "15x")
    city = command("run", "network/city", "--threads", "1")
    report("A day of network/city", f"{city.seconds:.1f} s, {city.megabytes:.0f} MB", "60 s, 1 GB")
    cases = {
        "one gateway, the same load": lambda n: ("network/lorawan", {"sensors.0.period": 0.6 * n}),
        "one gateway, the same period": lambda n: ("network/lorawan", {"sensors.0.period": 600}),
        "20 gateways, the same period": lambda n: ("network/city", {"sensors.0.period": 900}),
    }
    for name, case in cases.items():
        rates = []
        for count in (1000, 100_000):
            scenario, keys = case(count)
            size = {
                "sensors.0.count": count,
                "monitor.duration": 1e7 * keys["sensors.0.period"] / count,
            }
            rates.append(rate(netsim.load(scenario, keys | size)))
        report(
            f"LoRaWAN, 100,000 sensors, {name}",
            f"{rates[0] / rates[1]:.2f}x the time for a frame",
            "2x",
        )


def in_ns3(program: str, scenario: netsim.Scenario, reports: int) -> tuple[Measured, float]:
    """Its figures on the same places and routes, and its frames a CPU second."""
    group, network = scenario.sensors[0], scenario.network
    seconds = reports * group.period / group.count
    lines = [f"{group.period} {seconds} {network.radio.payload_bytes} {network.retries}"]
    nodes = prepare(scenario).network.nodes[["x", "y", "parent"]].tolist()
    lines += [f"{x} {y} {max(parent + 1, 0)}" for x, y, parent in nodes]
    output = subprocess.check_output([program], input="\n".join(lines), text=True)
    made, delivered, frames, latency, cpu = map(float, output.split())
    return Measured(delivered / made, frames / made, 1e3 * latency), frames / cpu


def against_ns3() -> None:
    """Every row of the 802.15.4 studies, afresh in ns-3's lr-wpan."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = str(Path(folder, "lr_wpan")), Path(__file__).with_name("lr_wpan_ns3.cc")
        modules = ("core", "network", "lr-wpan", "mobility", "spectrum", "propagation")
        build = ["g++", "-O2", "-std=c++17", str(source), "-o", program]
        build += [f"-lns3-{module}" for module in modules]
        if not shutil.which("g++") or subprocess.run(build, capture_output=True).returncode:
            report("ns-3", "skipped: needs g++, libns3-dev and libgsl-dev")
            return
        scenario = netsim.load("network/lr-wpan", {"monitor.duration": 4000})
        frames = in_ns3(program, scenario, 20_000)[1]
        report(
            "802.15.4, 5 bytes, 3 retries, load 0.5",
            against(rate(scenario), frames, "ns-3"),
            "1,000x",
        )
        for study in studies()[:4]:
            gaps = []
            for row in study["rows"]:
                theirs = in_ns3(program, netsim.load(study["scenario"], row["set"]), 20_000)[0]
                ours = measure(study, row["set"] | study.get("rule", {}))
                gaps.append(abs(ours.delivered - theirs.delivered))
            report(f"{study['title']}: largest gap to ns-3", f"{max(gaps):.3f}", "0.02")


if __name__ == "__main__":
    speeds()
    lorawan()
    against_ns3()
