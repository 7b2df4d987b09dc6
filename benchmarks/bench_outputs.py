"""What --out and --trace add to a whole `netsim run` process, in time and memory."""

import tempfile

from benchmarks.harness import command, report

MILLION = ["sensors.0.count=1000000", "sensors.0.period=1000", "trials=2"]
STREAM = ["sensors.0.count=20", "sensors.0.period=1", "network.mac='aloha'"]
STREAM += ["network.airtime=0.001", "trials=1"]
CASES = {
    "A million sensors, --out": (MILLION, []),
    "A million trials, --out": (["trials=1000000"], []),
    "2 million frames, --trace": ([*STREAM, "monitor.duration=1e5"], ["--trace"]),
    "20 million frames, --trace": ([*STREAM, "monitor.duration=1e6"], ["--trace"]),
}

if __name__ == "__main__":
    for case, (keys, options) in CASES.items():
        run = ["run", "paper/optimal", *(word for key in keys for word in ("--set", key))]
        with tempfile.TemporaryDirectory() as folder:
            saved = min(command(*run, "--out", folder, *options) for _ in range(2))
        bare = command(*run)
        form = "{:.1f} s and {:.0f} MB".format
        report(case, f"{form(*saved)}, against {form(*bare)} without")
