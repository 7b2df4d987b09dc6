"""What the benchmarks share: timers, the baseline programs, and one way to print a result."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

BASELINES = Path(__file__).with_name("baselines")
DATA = Path(os.environ.get("NETSIM_DATA", "../shared/data"))

_VECTORS = {
    "sse4.2": "SSE4.2",
    "avx": "AVX",
    "avx2": "AVX2",
    "avx512f": "AVX-512",
    "neon": "NEON",
    "sve": "SVE",
}
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


class Feature(NamedTuple):
    """How to measure it through the command, if it has one, and its seconds through Python."""

    command: Callable[[], Usage] | None
    python: Callable[[], float]


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least wall time of some runs, after one that warms caches."""
    work()
    return min(seconds_of(work) for _ in range(repeats))


def process(*arguments: str, env: Mapping[str, str] | None = None) -> Usage:
    """The wall time and peak memory of a whole `python ARGUMENTS` process."""
    # A child's peak memory starts at its parent's, so a small process stands between.
    call = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *arguments]
    output = subprocess.check_output(call, env={**os.environ, **(env or {})})
    seconds, peak = map(float, output.split())
    return Usage(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def command(*arguments: str, env: Mapping[str, str] | None = None) -> Usage:
    """The same for `netsim ARGUMENTS`."""
    return process("-m", "netsim", *arguments, env=env)


def baseline_rate(*arguments: object) -> float:
    """A hand-written baseline's best work per second in three runs."""
    call = [sys.executable, str(BASELINES / "by_hand.py"), *map(str, arguments)]
    return max(float(subprocess.check_output(call)) for _ in range(3))


def report(case: str, measured: str, target: str = "") -> None:
    print(f"{case:58} {measured}{f'   [target: {target}]' if target else ''}", flush=True)


def against(rate: float, baseline: float, name: str) -> str:
    return f"{rate / 1e6:.4g} M/s, {rate / baseline:.1f}x {name} ({baseline / 1e6:.3g} M/s)"


def processor() -> str:
    """Its name, and the vector extensions that numba compiles for, which NUMBA_CPU_* can limit."""
    from numba.core.registry import cpu_target

    from netsim.engines.runner import thread_count

    _, model, features = cpu_target.target_context.codegen().magic_tuple()
    found = [name for flag, name in _VECTORS.items() if f"+{flag}" in features.split(",")]
    return (
        f"{_processor_name()}, {thread_count(None)} usable cores; compiling for {model} "
        f"with {', '.join(found) or 'its default vector extensions'}"
    )


def _processor_name() -> str:
    if sys.platform == "darwin":
        call = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(call, text=True).strip()
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return platform.processor() or platform.machine()
