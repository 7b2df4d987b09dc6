import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.studies import browsing

SCENARIO = """
title = "A study"
seed = 3
trials = 500
[[sensors]]
count = 4
source = { kind = "gaussian" }
flip = [0, 0.1]
"""


@pytest.fixture
def write_scenario(tmp_path):
    """Writes a small scenario with some more lines, and returns its path."""

    def write(more="", name="study.toml", base=SCENARIO):
        (tmp_path / name).write_text(base + more)
        return tmp_path / name

    return write


@pytest.fixture
def recorded(tmp_path):
    """A scenario that reads two files, as the `base` of `write_scenario`."""
    (tmp_path / "off.csv").write_text("watts\n1\n2\n3\n8\n")
    (tmp_path / "on.csv").write_text("watts\n2\n7\n8\n9\n")
    source = '{ kind = "recorded", h0 = "off.csv", h1 = "on.csv", order = "shuffled" }'
    source += "\nquantizer = { at = 5 }"
    return SCENARIO.replace('{ kind = "gaussian" }', source)


@pytest.fixture
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)

    return wait


@pytest.fixture
def spawn():
    """Starts `python ARGUMENTS`, and ends it after the test."""
    with ExitStack() as stack:

        def start(*arguments, env=(), **options):
            paths = {"PYTHONPATH": str(Path(__file__).parents[2])}
            child = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                env={**os.environ, **paths, **dict(env)},
                **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options},
            )
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        yield start


@pytest.fixture
def held_port():
    """A loopback socket of the test's own, which nothing else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


@pytest.fixture(scope="session")
def reports(tmp_path_factory):
    return browsing.Reports(tmp_path_factory.mktemp("reports"))


@pytest.fixture
def show(browser):
    yield from browsing.showing(browser)
