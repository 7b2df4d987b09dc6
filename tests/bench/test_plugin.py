import os
import re
import subprocess
import sys
import tomllib

from tests.mqtt.rig import ROOT

PLUGIN = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]
PAGE = (ROOT / "docs" / "hardware.md").read_text()


def pytest_in(folder, *arguments):
    """With the entry point's module as the only plugin, whether or not it is installed."""
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    call = [sys.executable, "-m", "pytest", "-p", PLUGIN["netsim"], "-W", "error", *arguments]
    done = subprocess.run(call, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    return done.stdout


def test_a_run_that_uses_no_fixture_imports_nothing_more(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    own = {name for name in sys.modules if name.startswith(('netsim', 'agents'))}\n"
        "    assert own == {'netsim', 'netsim.pytest_plugin'}\n"
        "    heavy = {'numpy', 'numba', 'scipy', 'pydantic', 'paho', 'amqtt', 'asyncio', 'typer'}\n"
        "    assert not heavy & set(sys.modules)\n"
    )
    assert " 1 passed" in (said := pytest_in(tmp_path)), said


MORE = """
import threading
import pytest
import netsim

def test_bad_input_is_raised_at_once(netsim_centre):
    with pytest.raises(netsim.InputError, match="nowhere.toml"):
        netsim_centre("nowhere.toml")

def test_a_wait_ends(netsim_centre):
    with pytest.raises(TimeoutError):
        netsim_centre("house.toml").result(timeout=0.1)

def test_conform(netsim_conform, netsim_fleet):
    options = {"meter": "plug-0", "reading": 800, "duration": 60, "until_decided": True}
    bench = netsim_conform("house.toml", **options)
    netsim_fleet("house.toml", meters=["plug-0"], hypothesis="h0", speed=500)
    assert bench.result()["rules"]["flip_rate"]["status"] == "failed"

def test_nothing_is_left_running():
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join(30)
    assert threading.active_count() == 1
"""


def test_the_manuals_example_and_the_other_fixtures(tmp_path):
    for name, text in re.findall(r"```\w+\n# (house.toml|test_plug.py)\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    (tmp_path / "test_rest.py").write_text(MORE)
    assert " 5 passed" in (said := pytest_in(tmp_path)), said
