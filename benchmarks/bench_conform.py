"""How often `conform` passes sound firmware and catches each defect, in made-up time.

python -m benchmarks.bench_conform [RUNS]
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from netsim.mqtt.bench import statistics
from netsim.mqtt.bench.subject import subject_of
from netsim.scenario.model import load_model
from tests.bench import firmwares as f


def firmwares(scenario, runs):
    sound = {
        "the manual's": (f.Meter, set()),
        "a pipelining one": (f.Pipelines, set()),
        "one written from the page's prose": (f.Ring, set()),
    }
    for name, (firmware, rules) in (sound | f.DEFECTS).items():
        count, right = runs // 10 if rules else runs, 0
        for seed in range(count):
            desk = f.Desk(scenario, seed, lag=1 + seed % 2, loss=0.02 * (seed % 3 == 0))
            result = desk.run(partial(f.made, firmware))
            right += f.with_status(result, "failed") >= rules if rules else not result["failure"]
        print(
            f"{name}: {right} of {count} {'fail as they should' if rules else 'pass'}", flush=True
        )


def half_the_rate(scenario, runs):
    rng = np.random.default_rng(0)
    for flip, hypothesis, reading in [
        ([0.1, 0.1], "h1", 800),
        ([0.02, 0.02], "h1", 800),
        ([0.1, 0.1], "h1", None),
        ([0, 0.1], "h1", None),
        ([0, 0.1], "h0", None),
    ]:
        model = load_model(scenario, {"sensors.0.flip": flip})
        law = subject_of(model, "meter-0", hypothesis, reading).law
        draws = rng.multinomial(5000, law.scaled(0.5), runs).astype(float)
        caught = sum(statistics._flip_rate(law, each).status == "failed" for each in draws)
        print(f"flip {flip}, {reading or hypothesis}: half is caught in {caught} of {runs}")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        (path := Path(folder, "bench.toml")).write_text(f.SCENARIO)
        runs = int(sys.argv[1]) if sys.argv[1:] else 300
        half_the_rate(path, 1000)
        firmwares(path, runs)
