"""`python -m benchmarks [AREA ...]` runs every bench_AREA.py, or those that are named."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import processor

areas = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
for area in sys.argv[1:]:
    if area not in areas:
        sys.exit(f"no benchmark area {area!r}; choose from {', '.join(areas)}")
print(processor())
failed = False
for area in sys.argv[1:] or areas:
    print(f"\n## {area}\n", flush=True)
    failed |= subprocess.call([sys.executable, "-m", f"benchmarks.bench_{area}"]) != 0
sys.exit(failed)
