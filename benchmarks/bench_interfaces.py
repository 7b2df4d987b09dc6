"""Each feature through the command and through Python, on a small input and on a large one.

python -m benchmarks.bench_interfaces [ROW[=SIZE] ...]

A command's time is that of its whole process. Python's is that of one call, after a first on the
small input, and may reuse a calibration or a file of links that the process has seen.
ROW=SIZE takes that size in place of the large one.
"""

import itertools
import json
import logging
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import netsim
from benchmarks import bench_meters, bench_network, live_features
from benchmarks.bench_analysis import BUDGET, shifted
from benchmarks.bench_memory import ROUGH, gaussian, wandering_files
from benchmarks.harness import Feature, command, seconds_of
from netsim import meters, mqtt
from tests.meters.test_exports import workbook, zipped
from tests.mqtt.rig import MOSQUITTO

SCRATCH = TemporaryDirectory()
FOLDER, NUMBERS = Path(SCRATCH.name), itertools.count()
OUT = "{out}"
"""Among the arguments of either interface, a path that does not exist yet."""
ALOHA = {"mac": "aloha", "airtime": 0.001}
HALF_HOUR, YEAR_2024 = 1800, 1_704_067_200


def fresh(suffix: str = "") -> Path:
    return FOLDER / f"{next(NUMBERS)}{suffix}"


def saved(content: str | bytes, suffix: str) -> Path:
    (file := fresh(suffix)).write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def both(
    words: list[Any] | None, function: Callable[..., Any], *given: Any, **named: Any
) -> Feature:
    def placed(value: Any) -> Any:
        is_out = isinstance(value, str) and value.startswith(OUT)
        return fresh(value.removeprefix(OUT)) if is_out else value

    def call() -> None:
        function(*map(placed, given), **{key: placed(value) for key, value in named.items()})

    whole = words and (lambda: command(*(str(placed(word)) for word in words)))
    return Feature(whole or None, partial(seconds_of, call))


def toml(scenario: Any, keys: dict[str, Any] | None = None) -> Path:
    return saved(netsim.as_toml(netsim.load(scenario, keys)), ".toml")


def run(scenario: Any, keys: dict[str, Any] | None = None, **options: Any) -> Feature:
    file = toml(scenario, keys)
    flags = [w for key, v in options.items() for w in (f"--{key}", v) if w is not True]
    return both(["run", file, *flags], netsim.run, file, **options)


def paper(trials: int, network: dict[str, Any] | None = None, **group: Any) -> Feature:
    keys = {f"sensors.0.{key}": value for key, value in group.items()}
    return run("paper/optimal", keys | {"trials": trials, "network": network or {}})


def of_size(scenario: str, sensors: int) -> Feature:
    return run(scenario, {"sensors.0.count": sensors})


def stream(reports: int, network: dict[str, Any], sensors: int = 20) -> dict[str, Any]:
    keys = {"sensors.0.count": sensors, "monitor.duration": reports / sensors}
    return keys | {"trials": 1, "network": network}


class Quorum:
    """A user's own centre."""

    lead = 0

    def update(self, packet: netsim.Packet) -> int | None:
        self.lead += 2 * packet.symbol - 1
        return int(self.lead > 0) if abs(self.lead) > 10 else None


def own_centre(trials: int) -> Feature:
    custom = netsim.Custom(detectors={"lfc": Quorum})
    return both(None, netsim.run, "paper/optimal", trials=trials, custom=custom)


def screened(reports: int) -> Feature:
    faults = [{"kind": "stuck", "sensors": [0], "symbol": 1}, {"kind": "chatty", "sensors": [1]}]
    return run("paper/optimal", stream(reports, {}, 50) | {"sensors.0.faults": faults})


def sweep(points: int) -> Feature:
    keys = {"sensors.0.flip.0": {"from": 0, "to": 0.09, "points": points // 5}}
    keys["sensors.0.flip.1"] = {"from": 0, "to": 0.2, "points": 5}
    file = toml("paper/optimal", {"sweep": keys})
    return both(["sweep", file, "--out", OUT], netsim.sweep, file, out=OUT)


def share(sensors: int) -> Feature:
    keys = {"sensors.0.count": sensors, "monitor.duration": 600}
    netsim.run("network/lorawan", keys, out=(folder := fresh()))
    return both(["share", folder, "--out", f"{OUT}.html"], netsim.share, folder, f"{OUT}.html")


def measured_links(nodes: int) -> Feature:
    """A K7 trace of a day, in which each node hears the ten before it."""
    rows = [json.dumps({"channels": [11], "node_count": nodes})]
    rows += ["datetime,src,dst,channel,mean_rssi,pdr,tx_count"]
    for hour, one in itertools.product(range(24), range(nodes)):
        link = f"2024-01-01 {hour:02}:00:00,{one},{{}},11,-80,{0.7 + (hour + one) % 3 / 10:.1f},100"
        rows += map(link.format, range(max(0, one - 10), one))
    links = {"path": saved("\n".join(rows), ".k7")}
    network = {"radio": "802.15.4", "routing": "tree", "retries": 3, "links": links}
    table = {"sensors": [{"period": 3600}], "centres": {"lfc": {"nodes": 0}}, "network": network}
    return run(netsim.Scenario(**table, monitor={"duration": 86_400}))


def of_length(samples: int) -> Path:
    """The paper's model, with a signal that takes about so many samples for a decision."""
    return toml("paper/plain", shifted((45 / samples) ** 0.5))


def analyze(samples: int) -> Feature:
    return both(["analyze", file := of_length(samples)], netsim.analyze, file)


def design(samples: int) -> Feature:
    file = of_length(samples)
    return both(["design", file, "--max-slowdown", *BUDGET], netsim.design, file, BUDGET)


def compare(scenario: str, trials: int) -> Feature:
    words = ["compare", scenario, "--trials", trials, "--out", OUT]
    return both(words, netsim.compare, scenario, trials=trials, out=OUT)


def keygen(count: int) -> Feature:
    group = {"count": count, "source": {"kind": "gaussian"}, "cipher": "keyed"}
    file = toml(netsim.Scenario(sensors=[group]))
    return both(["mqtt", "keygen", file, "--out", OUT], mqtt.keygen, file, OUT)


@cache
def homes(count: int) -> Path:
    return Path(bench_meters.write(FOLDER, count, "long"))


@cache
def model(count: int) -> Path:
    meters.train(homes(count), end="2024-07-01").save(file := fresh(".json"))
    return file


def half_hours(count: int) -> list[tuple[int, float]]:
    values = np.random.default_rng(0).lognormal(-2, 1, count).round(3).tolist()
    return list(zip(itertools.count(YEAR_2024, HALF_HOUR), values))


def excel(count: int) -> Path:
    rows = [[(25_569 + time / 86_400,), value] for time, value in half_hours(count)]
    return saved(workbook(readings=[["time", "kwh"], *rows]), ".xlsx")


def nem12(count: int) -> Path:
    values, lines = [str(value) for _, value in half_hours(count)], ["100,NEM12,202406060900,A,B"]
    for day in range(count // 48):
        lines += [f"200,NMI{day // 365:07},E1,1,E1,N1,M,kWh,30,"] * (day % 365 == 0)
        date = str(np.datetime64("2024-01-01") + day % 365).replace("-", "")
        lines.append(f"300,{date},{','.join(values[48 * day : 48 * day + 48])},A,,,,")
    return saved("\n".join([*lines, "900"]), ".csv")


def green_button(count: int) -> Path:
    readings = "".join(
        f"<IntervalReading><timePeriod><duration>{HALF_HOUR}</duration><start>{time}</start>"
        f"</timePeriod><value>{1000 * value:.0f}</value></IntervalReading>"
        for time, value in half_hours(count)
    )
    block = f'<IntervalBlock xmlns="http://naesb.org/espi">{readings}</IntervalBlock>'
    feed = '<feed xmlns="http://www.w3.org/2005/Atom"><entry><content>{}</content></entry></feed>'
    return saved(feed.format(block), ".xml")


def inspect(file: Path) -> Feature:
    return both(["meters", "inspect", file], lambda: meters.read(file).to_dict())


def train(count: int) -> Feature:
    file = homes(count)
    return both(["meters", "train", file, "--out", OUT], lambda o: meters.train(file).save(o), OUT)


def check(count: int) -> Feature:
    files = model(count), homes(count)

    def work_list(out: Path) -> None:
        netsim.save_work_list(meters.check(*files, start="2024-07-01"), out)

    return both(["meters", "check", *files, "--from", "2024-07-01", "--out", OUT], work_list, OUT)


def street(count: int) -> Feature:
    table = {"model": model(count), "readings": homes(count), "start": "2024-07-01"}
    return run(netsim.Scenario(meters=table, network=ALOHA | {"retries": 3, "loss": 0.2}))


@cache
def journal(readings: int) -> Path:
    return live_features.journal(readings, fresh(".db"))


def stored(name: str, readings: int, **options: str) -> Feature:
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    file = journal(readings)
    return both(["mqtt", name, file, *flags], getattr(mqtt, name), file, **options)


class Row(NamedTuple):
    unit: str
    small: int
    large: int
    feature: Callable[[int], Feature]


CORRELATED = gaussian(0.5, 0.3)
MARKOV = {"kind": "markov", "h0": [0.05, 0.1], "h1": [0.1, 0.05]}
RADIO = {"radio": "802.15.4", "retries": 3, "loss": 0.2}
LEARNER = {"centres.efc.kind": "learning"}
ROWS = {
    "run": Row("trials", 10**4, 10**7, paper),
    "large-fleet": Row("trials", 1000, 300_000, partial(paper, count=1000)),
    "simpy": Row("trials", 20, 400, lambda n: run("lossy-star", engine="simpy", trials=n)),
    "own-centre": Row("trials", 20, 400, own_centre),
    "sweep": Row("points", 10, 100, sweep),
    "out-trials": Row("trials", 1000, 500_000, lambda n: run("paper/optimal", trials=n, out=OUT)),
    "out-sensors": Row(
        "sensors", 100, 10**6,
        lambda n: run("paper/optimal", {"sensors.0.count": n, "trials": 2}, out=OUT),
    ),
    "trace": Row(
        "frames", 1000, 2 * 10**6,
        lambda n: run("paper/optimal", stream(n, ALOHA), out=OUT, trace=True),
    ),
    "share": Row("sensors", 100, 10_000, share),
    "recording": Row(
        "readings", 10_000, 250_000,
        lambda n: paper(100, source=wandering_files(FOLDER, n), quantizer={}),
    ),
    "correlated": Row("trials", 100, 10_000, partial(paper, network=ROUGH, source=CORRELATED)),
    "markov": Row("trials", 100, 10_000, partial(paper, source=MARKOV, quantizer={})),
    "screening": Row("reports", 10**4, 2 * 10**6, screened),
    "802.15.4": Row("reports", 10**4, 2 * 10**6, lambda n: run(bench_network.star(100, "csma", n))),
    "tree": Row("sensors", 100, 10_000, lambda n: run(bench_network.tree(n, 5 * n))),
    "lorawan": Row("sensors", 100, 100_000, partial(of_size, "network/lorawan")),
    "gateways": Row("sensors", 100, 10_000, partial(of_size, "network/city")),
    "measured-links": Row("nodes", 20, 500, measured_links),
    "channel-cipher": Row("trials", 10, 2000, partial(paper, network=RADIO, cipher="channel")),
    "keyed-cipher": Row("trials", 10, 2000, partial(paper, network=RADIO, cipher="keyed")),
    "learner": Row("trials", 100, 10_000, lambda n: run("paper/optimal", LEARNER, trials=n)),
    "analyze": Row("samples", 45, 5000, analyze),
    "design": Row("samples", 45, 200, design),
    "compare": Row("trials", 20, 1000, partial(compare, "paper/optimal")),
    "compare-radio": Row("trials", 10, 100, partial(compare, "network/retries")),
    "csv": Row("homes", 25, 200, lambda n: inspect(homes(n))),
    "zip": Row("homes", 25, 100, lambda n: inspect(saved(zipped(a=homes(n).read_text()), ".zip"))),
    "xlsx": Row("readings", 1000, 100_000, lambda n: inspect(excel(n))),
    "nem12": Row("readings", 1000, 500_000, lambda n: inspect(nem12(n))),
    "green-button": Row("readings", 1000, 50_000, lambda n: inspect(green_button(n))),
    "train": Row("homes", 25, 100, train),
    "check": Row("homes", 25, 100, check),
    "homes-on-aloha": Row("homes", 25, 100, street),
    "keygen": Row("meters", 10, 100_000, keygen),
}  # fmt: skip
LIVE_ROWS = {
    "fuse": Row("messages", 1000, 40_000, live_features.fuse),
    "keyed-fuse": Row("messages", 1000, 40_000, partial(live_features.fuse, keyed=True)),
    "gateway": Row("messages", 1000, 20_000, live_features.gateway),
    "meters": Row("readings", 10**4, 10**6, live_features.fleet),
    "asyncio": Row("readings", 1000, 10_000, live_features.asyncio_pair),
    "status": Row("readings", 10**5, 2 * 10**6, partial(stored, "status")),
    "replay": Row("readings", 10**5, 2 * 10**6, partial(stored, "replay")),
    "refit": Row("readings", 10**5, 2 * 10**6, partial(stored, "replay", truth="h0", refit=OUT)),
    "export": Row(
        "readings", 10**5, 2 * 10**6, partial(stored, "export", symbols=f"{OUT}.parquet")
    ),
}


def measure(name: str, row: Row) -> None:
    for size in (row.small, row.large):
        feature = row.feature(size)
        if size == row.small:
            feature.python()  # which also compiles what the command needs
        whole = bench_meters.used(feature.command()) if feature.command else "Python only"
        print(f"| {name} | {size:,} {row.unit} | {whole} | {feature.python():.2f} s |", flush=True)


def main() -> None:
    rows, start = ROWS | LIVE_ROWS, time.perf_counter()
    chosen = dict(word.partition("=")[::2] for word in sys.argv[1:] or rows)
    if unknown := chosen.keys() - rows.keys():
        sys.exit(f"no row {min(unknown)!r}; choose from {', '.join(rows)}")
    logging.disable(logging.WARNING)
    print("| Feature | Size | Command | Python |\n|---|---|---|---|")
    for name, size in chosen.items():
        if name in LIVE_ROWS and not MOSQUITTO:
            print(f"| {name} | skipped: needs Mosquitto | | |")
        else:
            measure(name, rows[name]._replace(large=int(float(size or rows[name].large))))
    print(f"\n{time.perf_counter() - start:.0f} s in all")


if __name__ == "__main__":
    with SCRATCH:
        main()
