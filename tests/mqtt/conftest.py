import pytest

from netsim import mqtt
from tests.mqtt.rig import MOSQUITTO, Rig


def need_mosquitto():
    if not MOSQUITTO:
        pytest.skip("Mosquitto is not installed")


@pytest.fixture
def rig(tmp_path, fork_server):
    """A rig whose broker is not started."""
    with Rig(tmp_path, forks=True) as rig:
        yield rig


@pytest.fixture
def own_mosquitto(rig):
    """The same, for a test that starts Mosquitto with its own settings."""
    need_mosquitto()
    return rig


@pytest.fixture(params=["mosquitto", "embedded"])
def kind(request):
    if request.param == "mosquitto":
        need_mosquitto()
    return request.param


@pytest.fixture
def either(rig, kind):
    """A rig with each broker in turn."""
    if kind == "embedded":
        rig.enter_context(mqtt.embedded_broker(rig.port))
    else:
        rig.broker()
    return rig


@pytest.fixture
def live(rig):
    """A rig with Mosquitto if it is here, and otherwise the embedded broker."""
    if MOSQUITTO:
        rig.broker()
    else:
        rig.enter_context(mqtt.embedded_broker(rig.port))
    return rig
