import fcntl
import gc
import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import compiling, forking

ROOT = Path(__file__).parent.parent
# Files that compute alternate with files that wait, so that the cores stay busy. Networks come
# late, as the first file compiles every kind of them for half the cost of doing so apart.
LONGEST = """
    core/test_engines_agree mqtt/test_brokers analysis/test_design mqtt/test_contract
    quantizers/test_reference_values mqtt/test_centre test_extending bench/test_live
    mqtt/test_page bench/test_judge mqtt/test_outbox memory/test_sources mqtt/test_operators
    core/test_designed_quantizers mqtt/test_keyed memory/test_recordings mqtt/test_meters
    studies/test_compare mqtt/test_aio core/test_learner bench/test_plugin test_docs
    network/test_peers mqtt/test_gateway studies/test_report_reading mqtt/test_many_devices
    writing/test_failures core/test_answers mqtt/test_home_assistant network/test_ciphers
    test_coverage writing/test_cost studies/test_report_page
"""

gc.set_threshold(100_000)  # Importing and compiling make many objects that last.
compiling.take_turns()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class OnlyDoctests:
    """Of the source, collect just the modules that have examples."""

    def pytest_ignore_collect(self, collection_path):
        source = collection_path.suffix == ".py" and ROOT / "tests" not in collection_path.parents
        return (source and b">>>" not in collection_path.read_bytes()) or None


def pytest_configure(config):
    config.pluginmanager.register(OnlyDoctests())


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    forking.share_server()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Workers take turns at a file, so that one compiles it and the rest load its bytecode."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    with collector.path.open() as source:
        fcntl.flock(source, fcntl.LOCK_EX)
        return (yield)


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that no worker is left alone with one at the end."""
    ranks = {ROOT / "tests" / f"{name}.py": rank for rank, name in enumerate(LONGEST.split())}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


def pytest_collection_finish():
    gc.freeze()  # No collection need search the libraries again.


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


@pytest.fixture(scope="session")
def fork_server():
    """Whatever uses `tests.forking` needs it, started before any test changes the environment."""
    forking.start_server()


@pytest.fixture
def cli(tmp_path, fork_server):
    """Runs `netsim ...` as a process in the test's own folder."""
    return lambda *arguments: forking.run(["-m", "netsim", *arguments], tmp_path)


@pytest.fixture
def spawn(tmp_path, fork_server):
    """Starts `python ARGUMENTS` in the test's own folder, and ends it after the test."""
    with ExitStack() as stack:
        yield lambda *arguments, cwd=tmp_path, **options: stack.enter_context(
            forking.Fork(arguments, cwd, **options)
        )


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    programs = shutil.which("chromium"), shutil.which("chromedriver")
    if not all(programs):
        pytest.skip("no page is tested in a browser: install chromium and chromium-driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    # The window's own controls, and a fresh renderer for each page, would double the work.
    flags += " kiosk disable-extensions disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup"
    flags += ",SpareRendererForSitePerProcess,RenderDocument,BackForwardCache"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in [*flags.split(), f"user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver
