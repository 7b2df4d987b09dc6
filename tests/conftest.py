import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real meter data, which is not part of the project."""
    folder = (ROOT / os.environ.get("NETSIM_DATA", "../shared/data")).resolve()
    if not folder.is_dir():
        pytest.skip("no real meter data; set NETSIM_DATA")
    return folder


@pytest.fixture(scope="session")
def reference():
    """Reads a file of independently computed values."""
    folder = ROOT / "tests" / "reference"
    return lambda name: json.loads((folder / name).read_text())


@pytest.fixture
def cli(tmp_path):
    """Runs `netsim ...` as a process in the test's own folder."""

    def run(*arguments):
        call = [sys.executable, "-m", "netsim", *map(str, arguments)]
        return subprocess.run(call, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run
