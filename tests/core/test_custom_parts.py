from statistics import NormalDist
from types import SimpleNamespace

import numpy as np
import pytest

import netsim
from tests.mqtt.test_journal import unpack


def test_a_users_source_that_forms_the_same_readings_gives_the_same_run():
    custom = netsim.Custom(sources={"meter": lambda sensor, h, u: NormalDist(h).inv_cdf(u)})
    result = netsim.run("paper/optimal", trials=30, custom=custom)
    assert result.engine == "simpy"
    assert result.fingerprint == netsim.run("paper/optimal", trials=30).fingerprint
    assert result.centres["efc"].gap is None


class Walk:
    """The paper's calibrated eavesdropper, written by hand."""

    level = 0

    def update(self, packet):
        self.level += 2 * packet.symbol - 1
        return {15: 1, -28: 0}.get(self.level)


@pytest.mark.parametrize("overrides", [{"trials": 30}, {"monitor.duration": 200, "trials": 1}])
def test_a_users_detector_replaces_a_centre(overrides):
    result = netsim.run("paper/optimal", overrides, custom=netsim.Custom(detectors={"efc": Walk}))
    assert result.fingerprint == netsim.run("paper/optimal", overrides).fingerprint


def test_a_users_process_acts_on_the_world():
    def outage(world):
        yield world.wait(10)
        for sensor in world.sensors:
            sensor.on = sensor.id == "meter-3"

    custom = netsim.Custom(processes=[outage])
    result = netsim.run("paper/optimal", {"monitor.duration": 30}, trials=1, custom=custom)
    assert result.packets.sent == 10 * 10 + 20


def test_an_encoder_may_return_the_result_of_a_numpy_comparison():
    def fingerprint(kind):
        encoder = SimpleNamespace(encode=lambda time, reading: [kind(reading > 0.5)])
        custom = netsim.Custom(encoders={"meter": lambda usual: encoder})
        return netsim.run("paper/optimal", trials=2, custom=custom).fingerprint

    assert fingerprint(np.bool_) == fingerprint(int)


@pytest.mark.parametrize(
    ("custom", "engine", "message"),
    [
        ({"detectors": {"efx": Walk}}, None, "did you mean 'efc'"),
        ({"detectors": {"efc": Walk}}, "compiled", "only the simpy engine"),
        ({"sources": {"meter": lambda *_: float("nan")}}, None, "returned NaN"),
        ({"detectors": Walk}, None, "dict by the name of a centre"),
        ({"detectors": {"efc": lambda bound: Walk()}}, None, "missing .* 'bound'"),
        ({"encoders": {"meter": Walk}}, None, r"called as Walk\(usual_encoder\)"),
        ({"processes": print}, None, "a list of functions"),
        ({"processes": [iter([])]}, None, "give a class or a function"),
        ({"mac": "csma"}, None, "for mac, give"),
    ],
)
def test_mistakes_in_custom_parts_are_named(custom, engine, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.run("paper/optimal", custom=netsim.Custom(**custom), engine=engine)


def test_a_plain_dict_is_refused(tmp_path):
    given = {"detectors": {"lfc": object}}
    journal = unpack("journal-1.sql", tmp_path / "journal")
    for driver, *arguments in [
        (netsim.run, "lossy-star"),
        (netsim.build_world, "lossy-star"),
        (netsim.mqtt.replay, journal),
    ]:
        with pytest.raises(netsim.InputError, match=r"custom is a netsim\.Custom"):
            driver(*arguments, custom=given)
