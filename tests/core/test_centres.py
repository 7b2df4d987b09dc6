"""Stronger eavesdroppers, the race, CUSUM, fixed tests, side information and rare errors."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import netsim
from agents.calibration.lattice import Walk, passage
from agents.sequential import fixed_threshold
from netsim.engines.importance import Ladders, TiltedRun, prepare

SECRET = {"sensors.0.quantizer": {"at": 0.87434, "public_at": 0.5}, "sensors.0.flip": [0, 0]}
UNLIKE = [
    {"source": {"kind": "gaussian"}, "flip": [0, 0.1], "count": 3},
    {"source": {"kind": "bernoulli", "p": 0.9, "q": 0.5}, "flip": [0.05, 0], "period": 0.3},
]


def mean_samples(centre):
    return (centre.h0.samples.value + centre.h1.samples.value) / 2


def exact_error(centre, hypothesis):
    (down, up), (zero, one) = centre.llrs[0], centre.truth[0, hypothesis]
    lower, upper = map(fixed_threshold, (centre.calibration.lower, centre.calibration.upper))
    return passage(Walk(up, down, one, zero), lower, upper, 1e-24, 10**6)[hypothesis]


def test_an_informed_eavesdropper_has_no_gap():
    result = netsim.run("paper/optimal", {"centres.efc.kind": "informed"})
    assert result.centres["efc"].h1.samples == result.centres["lfc"].h1.samples
    assert result.centres["efc"].lead.value == 0
    assert result.centres["efc"].gap.value == 0


def test_without_cover_the_last_symbol_gives_the_decision_away():
    overrides = {"race.cover": 0, "centres.lfc.thresholds": "wald"}
    efc = netsim.run("paper/optimal", overrides, trials=100_000).centres["efc"]
    assert efc.h1.undecided.value > 0.3
    assert efc.h0.forced_error.last_symbol.value == efc.h1.forced_error.best.value == 0
    wrong = efc.h1.forced_error.statistic
    assert wrong.low < 3e-4 / efc.h1.undecided.value < wrong.high


def test_by_default_cover_hides_the_last_symbol():
    result = netsim.run("paper/optimal", {"race": {}})
    assert result.centres["lfc"] == netsim.run("paper/optimal").centres["lfc"]
    efc = result.centres["efc"]
    for outcome, misleading in ((efc.h0, 0.45), (efc.h1, 0.55)):
        wrong = outcome.forced_error.last_symbol.value
        assert wrong == pytest.approx(misleading, rel=0.15)


@pytest.mark.parametrize("kind", ["matched", "mismatched"])
def test_cusum_keeps_its_mean_time_to_a_false_alarm(kind):
    centres = {"alarm": {"kind": kind, "rule": "cusum"}, "sprt": {"kind": kind}}
    quiet = {"centres": centres, "test.alpha": 1e-3, "monitor": {"duration": 1e6}, "trials": 1}
    alarm = netsim.run("monitor", quiet).centres["alarm"]
    assert alarm.decisions.h0 == 0
    assert 100 <= alarm.false_alarms.mean_time.high < (110 if kind == "matched" else 270)
    changed = netsim.run("monitor", {"centres": centres}).centres
    assert changed["alarm"].change.delay.high < changed["sprt"].change.delay.low


def test_cusum_at_one_step_has_a_geometric_run_length():
    overrides = {
        "centres": {"c": {"rule": "cusum", "thresholds": 0.1}},
        "monitor": {"duration": 1e5},
    }
    mean_time = netsim.run("monitor", overrides, trials=1).centres["c"].false_alarms.mean_time
    assert mean_time.value == pytest.approx(0.1 / (0.9 * stats.norm.sf(0.5)), rel=0.005)


def test_side_information_gives_the_mutual_information_of_theory():
    source = {"kind": "correlated", "rho_y": 0.8, "rho_z": 0.4}
    centres = {"lfc": {}, "efc": {"kind": "informed"}, "np": {"rule": "fixed", "samples": 30}}
    scenario = netsim.Scenario(sensors=[{"source": source}], centres=centres, test={"alpha": 0.01})
    for centre, rho in zip(prepare(scenario).model.centres, (0.8, 0.4), strict=False):

        def entropy(y, rho=rho):
            return stats.norm.pdf(y) * stats.bernoulli.entropy(
                stats.norm.cdf(rho * y / math.sqrt(1 - rho**2))
            )

        information = math.log(2) - integrate.quad(entropy, -6, 6)[0]
        assert stats.entropy(*centre.truth[0, ::-1]) == pytest.approx(information, rel=0.015)
    lfc, efc, fixed = netsim.run(scenario, trials=50_000).centres.values()
    assert 0.008 < lfc.h0.error.value < 0.011
    assert 0.008 < fixed.h0.error.value < 0.011
    assert fixed.h1.samples.value == 30
    assert efc.gap.low > 2 * mean_samples(lfc)


@pytest.mark.parametrize("design", [{}, SECRET, {"sensors.0.flip": [0.05, 0.05]}])
def test_rare_errors_of_1e_9_are_measured_to_2_percent(design):
    overrides = design | {"test": {"alpha": 1e-9, "beta": 1e-9}, "trials": 100, "network.loss": 0.5}
    result = netsim.run("lossy-star", overrides, rare=True)
    for centre in prepare("lossy-star", overrides).model.centres:
        for hypothesis in (0, 1):
            error = getattr(result.centres[centre.name], f"h{hypothesis}").error
            assert error.value == pytest.approx(exact_error(centre, hypothesis), rel=0.02)
            assert 0 < error.high - error.low < 0.04 * error.value
    assert result.fingerprint == netsim.run("lossy-star", overrides).fingerprint


@pytest.mark.parametrize("hypothesis", [0, 1])
def test_rare_intervals_cover_the_exact_error(hypothesis):
    plan = prepare("paper/optimal", {"test": {"alpha": 1e-9, "beta": 1e-9}})
    lfc = plan.model.centres[0]
    runs = [TiltedRun(plan, 0, hypothesis, seed) for seed in range(300)]
    weighed = [run.weigh(lfc.calibration.lower, lfc.calibration.upper, range(500)) for run in runs]
    exact = exact_error(lfc, hypothesis)
    assert np.mean([abs(each.mean - exact) <= each.margin for each in weighed]) >= 0.93


@pytest.mark.parametrize("hypothesis", [0, 1])
@pytest.mark.parametrize("network", [{"loss": 0.2}, {"mac": "aloha", "airtime": 0.01}])
def test_ladder_points_give_just_what_a_run_at_those_thresholds_does(network, hypothesis):
    centres = {name: {"thresholds": "wald"} for name in ("lfc", "efc")}
    plan = prepare(netsim.Scenario(sensors=UNLIKE, network=network, centres=centres))
    run, trials = TiltedRun(plan, 1, hypothesis, 3), range(5, 400)
    ladders = Ladders(run, trials, 6, 3)
    for height, depth in [(6, 3), (1e-9, 1e-9), (2.5, 0.4), (0.3, 3), (25, 1), (4, 9)]:
        thresholds = (-height, depth) if hypothesis else (-depth, height)
        assert ladders.weigh(height, depth) == run.weigh(*thresholds, trials)
        assert ladders.weigh(height, depth).total > 0


@pytest.mark.parametrize("network", [{}, {"mac": "aloha", "airtime": 0.01}])
def test_unlike_sensors_are_calibrated_by_simulation_and_get_a_gap(network):
    scenario = netsim.Scenario(sensors=UNLIKE, test={"alpha": 0.01, "beta": 0.01}, network=network)
    result = netsim.run(scenario, trials=60_000)
    rare = netsim.run(scenario, trials=10, rare=True)
    for name, centre in result.centres.items():
        assert centre.calibration == "simulated"
        for plain, weighed in (
            (centre.h0, rare.centres[name].h0),
            (centre.h1, rare.centres[name].h1),
        ):
            assert 0.0075 < weighed.error.value < 0.0102
            assert plain.error.value == pytest.approx(weighed.error.value, abs=0.0013)
    assert network or result.centres["efc"].gap.low > 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"centres.lfc.rule": "cusum"}, "needs \\[monitor\\]"),
        ({"centres.lfc.rule": "fixed"}, "samples go together"),
        ({"centres.lfc.history": 3}, "history is for"),
        ({"race": {}, "monitor.duration": 5}, "cannot run under"),
        ({"race": {}}, "--rare\\) cannot be combined with \\[race\\]"),
        ({"sensors.0.flip": [[0.9, 0.2], [0, 1]]}, "each row must sum to 1"),
    ],
)
def test_combinations_that_make_no_sense_are_refused(overrides, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.run("paper/optimal", overrides, rare=True)


def test_ctrl_c_while_measuring_rare_errors_keeps_the_plain_result(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(TiltedRun, "weigh", interrupt)
    with pytest.raises(netsim.Interrupted) as interruption:
        netsim.run("paper/optimal", rare=True)
    assert interruption.value.result.centres == netsim.run("paper/optimal").centres


def test_simulated_calibration_ends_when_one_sample_is_enough():
    groups = [{"source": {"kind": "gaussian", "shift": shift}} for shift in (7, 8)]
    lfc = netsim.run(netsim.Scenario(sensors=groups)).centres["lfc"]
    assert (lfc.calibration, lfc.h0.samples.value) == ("simulated", 1)


def test_a_fixed_test_keeps_alpha_when_h0_has_one_symbol():
    group = {"source": {"kind": "bernoulli", "p": 0.5, "q": 0}}
    scenario = netsim.Scenario(sensors=[group], centres={"c": {"rule": "fixed", "samples": 30}})
    centre = netsim.run(scenario).centres["c"]
    assert centre.h0.error.value == centre.h1.error.value == 0


STRONG_AND_WEAK = [
    {"source": {"kind": "bernoulli", "p": 0.999, "q": 0.001}, "period": 20},
    {"source": {"kind": "gaussian"}, "flip": [0, 0.2]},
]


def test_a_monitor_of_unlike_sensors_keeps_its_bounds():
    bounds = {"alpha": 0.01, "beta": 0.01}
    scenario = netsim.Scenario(sensors=STRONG_AND_WEAK, test=bounds, monitor={"duration": 2e6})
    for centre in netsim.run(scenario).centres.values():
        assert centre.false_alarms.share.high < 0.01


def test_unlike_sensors_keep_the_bounds_when_one_kind_dies():
    dying = {"sensors.0.period": 1, "sensors.0.faults": [{"kind": "dead"}]}
    efc = netsim.run(netsim.Scenario(sensors=STRONG_AND_WEAK), dying, trials=50_000).centres["efc"]
    assert efc.h1.error.low < 1e-3
    assert efc.gap is None


def test_rare_errors_are_tilted_for_what_the_centre_hears():
    tapping = {"sensors.0.period": 1, "centres.efc": {"taps": ["sensor2"]}}
    efc = netsim.run(netsim.Scenario(sensors=STRONG_AND_WEAK), tapping, trials=10, rare=True)
    alone = netsim.analyze(netsim.Scenario(sensors=STRONG_AND_WEAK[1:])).centres["efc"]
    assert efc.centres["efc"].h1.error.value == pytest.approx(alone.h1.error.value, rel=0.02)


def test_an_undecided_racer_is_timed_to_the_silence():
    lfc, efc = netsim.run("paper/optimal", {"race.cover": 16, "network.jitter": 2}).centres.values()
    assert efc.h1.time.value < lfc.h1.time.value + 2.5
