"""Whether the hot loops were vectorised: what the machine code's hashing multiplies with."""

import os
import re
import tempfile

from benchmarks.harness import report

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty  # cached code cannot be inspected
        import netsim
        from netsim.engines.compiled import lanes, windows

        for scenario, schedule in (("paper/optimal", lanes), ("lossy-star", windows)):
            netsim.run(scenario, trials=1)
            [code] = schedule._run.inspect_asm().values()
            counts = {w: len(re.findall(rf"vpmul\w+\s.*%{w}mm", code)) for w in "zyx"}
            report(
                f"Vector multiplications in {schedule.__name__}",
                "{z} of 512 bits, {y} of 256, {x} of 128 (x86-64 only)".format(**counts),
            )
