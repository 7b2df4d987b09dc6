"""Simulated figures against theory and the reference values."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import netsim
from netsim.engines.batch import DECISION, SAMPLES
from netsim.engines.plan import make_plan
from netsim.engines.runner import choose_engine
from netsim.estimates import Sums, share
from netsim.scenario.model import load_model

LFC_ALONE = {"centres": {"lfc": {}}}


def agrees(estimate, exact):
    """Within twice the 95% interval, since a test makes many such comparisons."""
    below, above = estimate.value - estimate.low, estimate.high - estimate.value
    return estimate.value - 2 * below <= exact <= estimate.value + 2 * above


@pytest.mark.parametrize("thresholds", ["wald", "calibrated"])
def test_means_and_error_rates_match_the_reference_table(reference, thresholds):
    for row in reference("sequential.json"):
        overrides = {"sensors.0.flip": row["flip"], "test": {k: row[k] for k in ("alpha", "beta")}}
        overrides |= {f"centres.{name}.thresholds": thresholds for name in ("lfc", "efc")}
        for name, centre in netsim.run("paper/plain", overrides, trials=10**6).centres.items():
            exact = row[f"{name}_{thresholds}"]
            assert agrees(centre.h0.samples, exact["samples_h0"])
            assert agrees(centre.h1.samples, exact["samples_h1"])
            assert agrees(centre.h0.error, exact["alpha"])
            assert agrees(centre.h1.error, exact["beta"])


@pytest.mark.parametrize("flip", [0, 0.05, 0.3])
@pytest.mark.parametrize("bound", [0.05, 1e-6])
def test_theorem_1_holds_trial_by_trial(flip, bound):
    overrides = {"sensors.0.flip": [flip, flip], "test": {"alpha": bound, "beta": bound / 3}}
    plan = make_plan(load_model("paper/symmetric", overrides))
    for hypothesis in (0, 1):
        lfc, efc = choose_engine(plan).simulate(plan, hypothesis, range(20_000)).records
        np.testing.assert_array_equal(lfc[[DECISION, SAMPLES]], efc[[DECISION, SAMPLES]])


def test_loss_stretches_time_and_leaves_samples_alone():
    overrides = {"sensors.0.arrivals": "poisson", "network": {"loss": 0.4, "delay": 2}}
    lfc = netsim.run("lossy-star", overrides | LFC_ALONE, trials=50_000).centres["lfc"]
    assert agrees(lfc.h0.samples, 56.6934)
    assert agrees(lfc.h0.time, 2 + 56.6934 / (100 * 0.6))  # Wald's identity


def test_the_first_arrival_waits_for_phase_delay_and_jitter():
    overrides = {
        "sensors.0": {"source": {"kind": "bernoulli", "p": 1, "q": 0}, "period": 1000},
        "network": {"delay": 300, "jitter": 50},
    }
    lfc = netsim.run("lossy-star", overrides | LFC_ALONE, trials=200_000).centres["lfc"]
    assert agrees(lfc.h1.time, 500 + 300 + 50)


def test_a_secret_threshold_gives_the_known_gap():
    overrides = {"sensors.0.quantizer": {"at": 0.87434, "public_at": 0.5}}
    efc = netsim.run("paper/plain", overrides, trials=200_000).centres["efc"]
    assert (efc.h0.samples.value + efc.h1.samples.value) / 2 == pytest.approx(105.8, abs=0.5)


def test_a_scipy_source_equals_the_gaussian_one():
    source = netsim.Scipy(h0=stats.norm(), h1=stats.norm(1, scale=1))
    group = netsim.SensorGroup(
        name="meter", count=10, source=source, quantizer=netsim.Threshold(at=0.5), flip=(0, 0.1)
    )
    scenario = netsim.Scenario(seed=1, sensors=[group], test=netsim.Bounds(alpha=1e-6, beta=1e-6))
    assert netsim.run(scenario).fingerprint == netsim.run("paper/optimal").fingerprint


def test_real_recordings_keep_the_error_bounds_on_both_engines(data):
    source = netsim.Recorded(
        h0=data / "recorded/washer_off.csv", h1=data / "recorded/washer_on.csv", order="shuffled"
    )
    group = netsim.SensorGroup(source=source, quantizer={"at": 500}, flip=(0, 0.1))
    scenario = netsim.Scenario(sensors=[group])
    assert load_model(scenario).sensors[0].raw_pmf[:, 1] == pytest.approx([0.1238, 0.4446])
    simpy, compiled = (netsim.run(scenario, trials=200, engine=e) for e in ("simpy", "compiled"))
    assert simpy.fingerprint == compiled.fingerprint
    lfc = netsim.run(scenario, trials=2_000_000).centres["lfc"]
    for outcome in (lfc.h0, lfc.h1):
        assert 5e-4 < outcome.error.low <= 1e-3


def test_safe_thresholds_keep_the_bounds_and_claim_no_gap():
    groups = [
        {"source": netsim.Gaussian(shift=1), "flip": [0, 0.1], "count": 3},
        {"source": netsim.Bernoulli(p=0.9, q=0.5), "flip": [0.05, 0], "period": 0.3},
    ]
    scenario = netsim.Scenario(sensors=groups, test={"alpha": 0.01, "beta": 0.01})
    result = netsim.run(scenario, {f"centres.{name}.thresholds": "safe" for name in ("lfc", "efc")})
    for centre in result.centres.values():
        assert (centre.calibration, centre.gap) == ("safe", None)
        assert max(centre.h0.error.high, centre.h1.error.high) < 0.01
    assert "provably safe" in str(result)


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
@pytest.mark.parametrize(
    "overrides",
    [
        {"network.loss": 1},
        {"sensors.0.quantizer.public_at": 50},
        {
            "sensors.0.source": {"kind": "bernoulli", "p": 0.75, "q": 0.25},
            "sensors.0.flip": [1 / 3, 0],
        }
        | {"centres.efc.thresholds": [-1e6, 5e4]},
    ],
    ids=["total loss", "no belief", "no drift"],
)
def test_a_test_that_cannot_end_is_reported_undecided(engine, overrides):
    overrides = overrides | ({"test.max_time": 100} if engine == "simpy" else {})
    result = netsim.run("paper/optimal", overrides, trials=2, engine=engine)
    assert result.centres["efc"].h0.undecided.value == 1
    assert result.centres["efc"].gap is None
    assert "efc was undecided" in str(result)


def test_an_impossible_symbol_decides_at_once():
    source = {"kind": "bernoulli", "p": 0.5, "q": 0}
    result = netsim.run("paper/plain", {"sensors.0.source": source})
    lfc = result.centres["lfc"]
    assert lfc.h0.samples.value == 20  # the first n with 0.5**n <= 1e-6
    assert agrees(lfc.h1.samples, 2)
    assert lfc.h0.error.value == 0
    assert all(map(math.isfinite, lfc.thresholds))


def test_a_monitor_counts_decisions_false_alarms_and_delay():
    overrides = {"test": {"alpha": 1e-3, "beta": 1e-3}, "monitor": {"duration": 1e6}, "trials": 1}
    result = netsim.run("monitor", overrides)
    lfc = result.centres["lfc"]
    assert result.packets.sent == 10**7
    assert lfc.decisions.h0 + lfc.decisions.h1 == pytest.approx(1e7 / 28.4292, rel=0.005)
    assert agrees(lfc.false_alarms.share, 0.000986385)
    at_once = netsim.run("monitor", {"monitor": {"duration": 100, "change_at": 0}}, trials=3000)
    trials = netsim.run("paper/optimal", {"test": {"alpha": 1e-4, "beta": 1e-4}}, trials=10**6)
    assert agrees(at_once.centres["lfc"].change.delay, trials.centres["lfc"].h1.time.value)


@pytest.mark.parametrize("key", ["monitor.duration", "trials"])
def test_memory_does_not_grow_with_the_length_of_a_run(key):
    def peak(size):
        tracemalloc.start()
        netsim.run("lossy-star", {"trials": 1, key: size}, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(1)
    assert peak(200_000) < 1.5 * peak(20_000)


def test_sums_are_exact_for_the_largest_values():
    values = [2**62 - 1, -(2**62) + 1, 12345678901234567, -1, 0] * 1000
    assert Sums.of(np.array(values)) == Sums(5000, sum(values), sum(v * v for v in values))


def test_intervals_equal_scipys():
    values = np.array([3, 9, 4, 12, 7, 7])
    mean = Sums.of(values).mean()
    students = stats.ttest_1samp(values, 0).confidence_interval().high - 7
    assert (7 - mean.low, mean.high - 7) == pytest.approx([students * (1 + 4.5 / 6)] * 2)
    for hits in (0, 3, 50):
        expected = stats.binomtest(hits, 50).proportion_ci()
        assert (share(hits, 50).low, share(hits, 50).high) == pytest.approx(expected)


@pytest.mark.parametrize("size", [2**24 - 1, 2**26, 2**48 - 1, 2**53 - 1, 2**53, 2**54, 2**62 - 1])
def test_sums_are_exact_where_their_limbs_are_fullest(size):
    full = [[each] * count for each in (size, -size) for count in (2**14, 20_000)]
    for values in (*full, [size, -size, 1] * 7000, [size], []):
        expected = Sums(len(values), sum(values), sum(v * v for v in values))
        assert Sums.of(np.array(values, np.int64)) == expected
