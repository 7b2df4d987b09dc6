"""A whole `netsim compare` process on shipped scenarios, with its picture."""

import tempfile

from benchmarks.harness import command, report

SCENARIOS = ["paper/optimal", "lossy-star", "network/eavesdropper", "network/retries"]

if __name__ == "__main__":
    for scenario in SCENARIOS:
        with tempfile.TemporaryDirectory() as folder:
            usage = min(command("compare", scenario, "--out", folder, "--force") for _ in range(2))
        report(f"compare {scenario}", f"{usage.seconds:.1f} s and {usage.megabytes:.0f} MB")
