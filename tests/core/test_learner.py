"""The learning eavesdropper: on symbols, on timing, on retries, and on nothing at all."""

import numpy as np
import pytest

import netsim
from agents.learning import decisions_to_close
from agents.packet import Packet
from netsim.engines.centres import RunningCentre
from netsim.engines.importance import prepare
from netsim.scenario.model import load_model

SECRET = {"sensors.0.quantizer": {"at": 0.87434, "public_at": 0.5}, "sensors.0.flip": [0, 0]}
FAR_OUT = {"sensors.0.quantizer": {"at": 2, "public_at": 0.5}, "sensors.0.flip": [0, 0]}
INVERTED = {"sensors.0.flip": [0.9, 0.9]}
KEYED = {"sensors.0.cipher": "keyed", "sensors.0.flip": [0, 0]}


def run(overrides, trials=300, custom=None, engine=None, **learner):
    keys = {"centres.efc": {"kind": "learning", **learner}} | overrides
    return netsim.run("paper/optimal", keys, trials=trials, custom=custom, engine=engine)


def shares(centre):
    """Of all trials: right, and wrong."""
    wrong = (centre.h0.error.value + centre.h1.error.value) / 2
    return 1 - wrong - (centre.h0.undecided.value + centre.h1.undecided.value) / 2, wrong


def mean_samples(centre):
    return (centre.h0.samples.value + centre.h1.samples.value) / 2


@pytest.mark.parametrize(
    ("design", "outcomes"),
    [
        ({}, 0),
        (SECRET, 0),
        (FAR_OUT, 0),
        (INVERTED, 4),
        (INVERTED, None),
        (INVERTED | {"test.prior_h1": 0.2}, 0),
    ],
)
def test_it_ends_as_good_as_the_legitimate_centre(design, outcomes):
    lfc, efc = run(design, history=100, outcomes=outcomes).centres.values()
    assert shares(efc)[0] > 0.995
    assert mean_samples(efc) == pytest.approx(mean_samples(lfc), rel=0.03)


def test_with_only_the_public_ordering_an_inversion_fools_it():
    assert shares(run(INVERTED, history=40, outcomes=0).centres["efc"])[1] > 0.99


def test_it_has_no_first_belief():
    assert shares(run({}, history=0).centres["efc"]) == (0, 0)
    assert shares(run({"test.prior_h1": 0}, outcomes=0).centres["efc"])[0] < 0.01


@pytest.mark.parametrize(
    "overrides",
    [
        KEYED,
        KEYED | {"sensors.0.count": 200, "network": {"loss": 0.3, "jitter": 2}},
        {"sensors.0.source": {"kind": "correlated", "rho_y": 0.8}, "sensors.0.flip": [0, 0]},
    ],
)
def test_with_no_signal_it_ends_undecided(overrides):
    lfc, efc = run(overrides, 100).centres.values()
    assert sum(shares(efc)) < 0.05
    assert mean_samples(efc) < 100 * mean_samples(lfc)


class OnChange:
    def __init__(self, usual):
        self.usual, self.state = usual, None

    def encode(self, time, reading):
        if self.state is not None and abs(reading - self.state) < 1:
            return []
        self.state = reading
        return self.usual.encode(time, reading)


@pytest.mark.parametrize("restless", [0.5, 0])
def test_it_reads_a_sensor_that_sends_on_change(restless):
    def source(sensor, hypothesis, uniform):
        return 4 * uniform * (1 if hypothesis else 0.8 * restless)

    custom = netsim.Custom(sources={"sensor": source}, encoders={"sensor": OnChange})
    keys = KEYED | {"sensors.0.name": "sensor", "test.max_time": 400}
    efc = run(keys, 5, custom, history=50).centres["efc"]
    assert shares(efc) == (1, 0)
    assert efc.h0.time.value < 100


def test_it_reads_the_gaps_in_a_recording(tmp_path):
    random, source = np.random.default_rng(0), {"kind": "recorded"}
    for name, missing, mean in (("h0", 0.05, -0.3), ("h1", 0.4, 0.3)):  # The cipher hides the mean.
        minutes = np.flatnonzero(random.random(20_000) > missing)
        times = np.datetime64("2024-01-01T00:00") + minutes
        watts = random.normal(mean, size=len(times))
        rows = (f"{t},{w:.3f}" for t, w in zip(times, watts, strict=True))
        source[name] = tmp_path / f"{name}.csv"
        source[name].write_text("\n".join(["time,watts", *rows]))
    keys = KEYED | {"sensors.0.source": source, "sensors.0.quantizer.at": 0}
    keys |= {"centres.efc.thresholds": "wald", "centres.spy": {"kind": "informed"}}
    keys |= {"centres.spy.thresholds": "wald", "test.max_time": 500 * 60, "sensors.0.period": 60}
    result = run(keys, 100)
    assert shares(result.centres["efc"])[0] > 0.95
    assert shares(result.centres["spy"])[0] < 0.05


def test_it_reads_how_long_a_race_went_on():
    keys = KEYED | {"race": {}, "test": {"alpha": 1e-12, "beta": 0.01}}
    centres = run(keys | {"centres.spy": {"kind": "informed"}}, history=30).centres
    wrong = {
        name: (centre.h0.forced_error.statistic.value + centre.h1.forced_error.statistic.value) / 2
        for name, centre in centres.items()
        if name != "lfc"
    }
    assert wrong["efc"] < 0.1
    assert wrong["spy"] > 0.4


def test_it_reads_retries():
    def jam_the_hub(world):
        while world.hypothesis:
            yield world.jam(0.3, position=(0, 0), tx_dbm=-30)
            yield world.wait(0.4)

    keys = KEYED | {
        "network": {"mac": "aloha", "airtime": 0.002, "retries": 3, "path_loss": {"exponent": 3}},
        "sensors.0.placement": {"kind": "grid", "spacing": 1, "around": [40, 0]},
        "centres.efc.position": [45, 0],
        "test.max_time": 150,
    }
    custom = netsim.Custom(processes=[jam_the_hub])
    assert shares(run(keys, 4, custom, outcomes=10).centres["efc"]) == (1, 0)
    keys["network"]["retries"] = 0
    assert shares(run(keys, 4, custom, outcomes=10).centres["efc"])[0] <= 0.5


def test_a_world_of_your_own_has_the_same_history():
    world = netsim.build_world("paper/optimal", {"centres.efc.kind": "learning"}, hypothesis="h1")
    world.run()
    samples = world.centres["efc"].decisions[0].samples
    assert samples == run({}, 1).centres["efc"].h1.samples.value


def live(overrides):
    spec = load_model("paper/optimal", {"centres.efc.kind": "learning"} | overrides).centres[1].spec
    return RunningCentre("efc", spec.new_centre), spec.learning.episode


def feed(centre, times, symbols):
    decisions = []
    for time, symbol in zip(times.tolist(), symbols.tolist(), strict=True):
        decisions += centre.tick(time)
        decisions += centre.update(Packet("sensor-0", 0, 0, time, symbol))
    return [decision.hypothesis for decision in decisions]


def test_on_a_stream_it_waits_for_both_hypotheses_and_then_remembers_them():
    (centre, _), random, now = live({}), np.random.default_rng(1), 1.8e9
    found = []
    for ones, count in ((0.3, 5000), (0.65, 500), (0.3, 20_000), (0.65, 500)):
        found.append(feed(centre, now + np.arange(count), random.binomial(1, ones, count)))
        now += count
    assert found[0] == []
    assert set(found[2][1:]) == {0}
    assert set(found[3][1:]) == {1}
    assert len(found[3]) > 6


@pytest.mark.parametrize(("prior", "decided"), [(0.1, [0]), (0.5, [])])
def test_live_silence_decides_if_the_prior_says_which_pace_is_h1(prior, decided):
    (centre, episode), random = live({"test.prior_h1": prior}), np.random.default_rng(2)
    chances = np.repeat([0.2, 0.9], [100 * episode, 4 * episode])
    times = 1.8e9 + np.flatnonzero(random.random(len(chances)) < chances)
    feed(centre, times, random.integers(2, size=len(times)))
    found = centre.tick(times[-1] + 1e7)
    assert [each.hypothesis for each in found] == decided
    assert all(each.time < times[-1] + 120 for each in found)


def test_it_closes_a_wide_gap_in_a_few_decisions():
    efc = prepare("paper/plain", SECRET).model.centres[1]
    assert 1 < decisions_to_close(efc.belief[0], efc.truth[0], 1e-6, 1e-6, 0.5) < 16
    assert decisions_to_close(efc.truth[0], efc.truth[0], 1e-6, 1e-6, 0.5) == 0
    assert decisions_to_close(efc.belief[0], efc.truth[0, ::-1].copy(), 1e-6, 1e-6, 0.5) is None


def test_a_design_says_how_soon_it_is_learnt():
    found = netsim.design("paper/plain", (0.265, 0.2077), method="paper")
    assert 3 <= found.learner_decisions <= 12


def test_it_cannot_know_more_outcomes_than_it_overheard():
    with pytest.raises(netsim.InputError, match="outcomes is more than its history of 10"):
        run({}, outcomes=11)
