import pytest

from tests.bench.firmwares import SCENARIO
from tests.mqtt.conftest import either, kind, live, rig  # noqa: F401


@pytest.fixture(scope="session")
def scenario(tmp_path_factory):
    (path := tmp_path_factory.mktemp("bench") / "plain.toml").write_text(SCENARIO)
    return path


@pytest.fixture(scope="session")
def keyed_scenario(scenario):
    path = scenario.with_name("keyed.toml")
    path.write_text(SCENARIO.replace("[[sensors]]", '[[sensors]]\ncipher = "keyed"'))
    return path
