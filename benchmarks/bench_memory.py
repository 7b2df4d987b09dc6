"""Sources with memory and real recordings: errors out of sample, samples, and speed."""

import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import netsim
from benchmarks.harness import DATA, against, baseline_rate, best_seconds, report
from tests.memory.homes import Live, flipped, save, scenario, wandering

MODELS = {"autocorrelation 0.5": (0.5, 0), "autocorrelation 0.9": (0.9, 0), "cross 0.3": (0, 0.3)}
ROUGH = {"loss": 0.3, "jitter": 2.0}


def gaussian(auto: float, cross: float) -> dict[str, Any]:
    return {"kind": "gaussian", "autocorrelation": auto, "cross_correlation": cross}


def wandering_files(folder: Path, readings: int) -> dict[str, Any]:
    """A recorded source with memory."""
    return {"kind": "recorded"} | {
        f"h{h}": save(folder / f"h{h}-{readings}.csv", watts=(h + wandering(h, readings)).round(3))
        for h in (0, 1)
    }


def errors() -> None:
    for name, (auto, cross) in MODELS.items():
        for bound, trials in ((1e-2, 20_000), (1e-4, 300_000)):
            plain = netsim.analyze(scenario(gaussian(0, 0), bound=bound)).centres["lfc"]
            for network in ({}, ROUGH):
                given = scenario(gaussian(auto, cross), 10, bound, network=network)
                found = netsim.run(given, {"centres": {"lfc": {}}}, trials=trials).centres["lfc"]
                text = f"errors {found.h0.error.value:.2g}, {found.h1.error.value:.2g}"
                if auto:
                    skip = math.ceil(math.log(0.01) / math.log(auto))
                    each = 1 + (skip - 1) * (1 - network.get("loss", 0))
                    shares = (
                        own.samples.value / (each * other.samples.value)
                        for own, other in ((found.h0, plain.h0), (found.h1, plain.h1))
                    )
                    text += "; {:.2f}, {:.2f} of the samples of skipping".format(*shares)
                report(f"{name}, {bound:g}{', loss and jitter' * bool(network)}", text)


def speed(folder: Path) -> None:
    lean = baseline_rate("simpy-lean", 100)
    sources = {name: gaussian(*each) for name, each in MODELS.items()} | {
        "markov": {"kind": "markov", "h0": [0.05, 0.1], "h1": [0.1, 0.05]},
        "recorded": wandering_files(folder, 250_000),
    }
    for name, source in sources.items():
        start, given = time.perf_counter(), scenario(source, 10)
        netsim.run(given, trials=1)
        report(f"{name}: calibration", f"{time.perf_counter() - start:.1f} s")
        star = {"sensors.0.count": 100, "monitor.duration": 100_000, "trials": 1}
        star |= {"centres": {"lfc": {}}, "network": {"loss": 0.1, "delay": 0.02, "jitter": 0.01}}
        for label, changes in (("trials, two centres", {"trials": 30_000}), ("lossy star", star)):

            def work(given: netsim.Scenario = given, changes: Any = changes) -> int:
                return netsim.run(given, changes, threads=1).packets.sent

            report(f"  {label}", against(work() / best_seconds(work), lean, "simpy-lean"), "50x")


def recordings() -> Iterator[tuple[str, pd.Series, pd.Series, float | None]]:
    """A name, readings by time, whether H1 holds, and the quantizer's threshold."""
    house = pd.read_csv(DATA / "appliance/refit_house20.csv.gz", index_col=0).query("Aggregate > 0")
    for appliance in ("WashingMachine", "Dishwasher"):
        for at in (500, None):
            yield (
                f"REFIT {appliance} at {at or 'default'}",
                house.Aggregate,
                house[appliance] > 20,
                at,
            )
    uci = pd.read_csv(DATA / "appliance/uci_household.txt", sep=";", na_values="?").dropna()
    uci.index = pd.to_datetime(uci.Date + " " + uci.Time, dayfirst=True)
    yield "UCI water heater", uci.Global_active_power, uci.Sub_metering_3 > 2, None
    london = pd.read_csv(DATA / "homes/london_21_homes_2013.csv.gz")
    for home, rows in london.groupby(london.columns[0]):
        kwh = pd.Series(rows.iloc[:, -1].to_numpy(), pd.to_datetime(rows.iloc[:, 1]))
        yield f"London {home}, halved", kwh, pd.Series(), None


def out_of_sample(folder: Path) -> None:
    """Each is recorded on its first half, and its second is played to a live centre."""
    for name, readings, on, at in recordings():
        parts = (readings[~on], readings[on]) if len(on) else (readings, readings / 2)
        middle = readings.index[len(readings) // 2]
        for h, part in enumerate(parts):
            part[part.index < middle].rename("value").rename_axis("time").to_csv(
                folder / f"{h}.csv"
            )
        source = {"kind": "recorded", "h0": folder / "0.csv", "h1": folder / "1.csv"}
        live = Live(scenario(source, group={"quantizer": {"at": at}}, centres={"lfc": {}}))
        at, texts = live.model.scenario.sensors[0].quantizer.at, []
        for h, part in enumerate(parts):
            made = live.reset().send([(0, flipped(part[part.index >= middle].to_numpy() >= at))])
            wrong = [each for each in made if each.hypothesis != h]
            texts.append(
                f"H{h}: {len(wrong)} wrong of {len(made)}, {sum(bool(d.doubt) for d in made)} "
                f"doubtful ({sum(bool(d.doubt) for d in wrong)} wrong), "
                f"{np.mean([each.samples for each in made] or np.nan):.0f} samples"
            )
        found = live.model.centres[0].calibration
        shown = ", ".join(f"{each.shown:.2g}" for each in found.supports) or found.method
        report(name, f"cut at {at:.4g}; shows {shown}; {'; '.join(texts)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        speed(Path(scratch))
        errors()
        if DATA.is_dir():
            out_of_sample(Path(scratch))
        else:
            report("error bounds on real recordings", "skipped; set NETSIM_DATA")
