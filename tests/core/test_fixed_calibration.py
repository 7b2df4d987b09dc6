"""The fixed-sample test's threshold, against the binomial, enumeration and convolution."""

import math
from itertools import product

import numpy as np
import pytest
from scipy import stats

import netsim
from agents.calibration.fixed import calibrate_fixed
from agents.centre import CentreSpec
from agents.fusion import SequentialTest
from agents.packet import Packet
from agents.sequential import MAX_THRESHOLD, UNIT, UPPER, array_for, llr_table


def calibrated(belief, truth, samples, alpha):
    belief, truth = np.array(belief, float), np.array(truth, float)
    found = calibrate_fixed(llr_table(belief), truth, samples, alpha)
    thresholds = found.lower, found.upper
    spec = CentreSpec(
        "fixed", belief, llr_table(belief), thresholds, (alpha, alpha), False, samples
    )
    return found, spec


def enumerated(spec, pmfs):
    """The probability of an alarm, from running the test itself on every sequence."""
    total = 0.0
    for symbols in product(range(spec.llrs.shape[1]), repeat=len(pmfs)):
        test = SequentialTest(spec)
        packets = [
            Packet("s", group, 0, 0.0, s) for (group, _), s in zip(pmfs, symbols, strict=True)
        ]
        decision = next(d for d in map(test.update, packets) if d is not None)
        total += decision * math.prod(pmf[s] for (_, pmf), s in zip(pmfs, symbols, strict=True))
    return total


@pytest.mark.parametrize(
    ("believed", "q", "samples", "alpha"),
    [
        ((0.3, 0.6), 0.3, 1, 0.4),
        ((0.3, 0.6), 0.3, 200, 1e-9),
        ((0.49, 0.51), 0.49, 10_000, 0.05),
        ((0.499, 0.501), 0.499, 10**7, 1e-3),
        ((0.3, 0.6), 0.3, 5000, 1e-200),
        ((0.3, 0.6), 0.55, 3000, 1e-6),
    ],
)
def test_one_bit_takes_the_binomial_quantile(believed, q, samples, alpha):
    belief = [[[1 - each, each] for each in believed]]
    found, spec = calibrated(belief, [[[1 - q, q], [0.4, 0.6]]], samples, alpha)
    down, up = spec.llrs[0].tolist()
    ones = -((samples * down - int(array_for(spec)[UPPER])) // (up - down))
    assert found.method == "exact"
    assert stats.binom.sf(ones - 1, samples, q) <= alpha < stats.binom.sf(ones - 2, samples, q)


@pytest.mark.parametrize(
    ("belief", "h0"),
    [
        ([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]], [0.5, 0.3, 0.2]),
        ([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]], [0.2, 0.7, 0.1]),
        ([[0.7, 0.3, 0.0], [0.2, 0.5, 0.3]], [0.7, 0.295, 0.005]),
        ([[0.2, 0.5, 0.3], [0.0, 0.3, 0.7]], [0.2, 0.5, 0.3]),
        ([[0.1, 0.6, 0.3, 0.0], [0.0, 0.2, 0.5, 0.3]], [0.1, 0.6, 0.292, 0.008]),
    ],
)
def test_several_symbols_take_the_least_threshold_that_keeps_the_bound(belief, h0):
    samples, alpha = 5, 0.05
    found, spec = calibrated([belief], [[h0, belief[1]]], samples, alpha)
    steps = [step for step in spec.llrs[0] / UNIT if abs(step) < 100]
    below = max(s for s in map(sum, product(steps, repeat=samples)) if s < found.upper) - 1e-6
    lower = CentreSpec("fixed", spec.belief, spec.llrs, (below, below), spec.bounds, False, samples)
    assert found.method == "exact"
    assert enumerated(spec, [(0, h0)] * samples) <= alpha < enumerated(lower, [(0, h0)] * samples)


@pytest.mark.parametrize(("samples", "alpha"), [(400, 0.05), (10_000, 0.05), (10_000, 1e-30)])
def test_too_many_outcomes_give_a_threshold_that_is_safe_and_nearly_the_least(samples, alpha):
    # A symbol counts the ones in four bits, so the sum is binomial.
    truth = [[stats.binom.pmf(range(5), 4, p) for p in (0.45, 0.5)]]
    found, _ = calibrated(truth, truth, samples, alpha)
    down, up = math.log(0.5 / 0.55), math.log(0.5 / 0.45)
    ones = math.ceil((found.upper - 4 * samples * down) / (up - down))
    assert found.method == "safe"
    total = stats.binom(4 * samples, 0.45)
    assert total.sf(ones - 1) <= alpha < total.sf(ones - 2 - total.std() / 20)


def test_unlike_sensors_keep_the_bound_in_any_order():
    belief = [[[0.8, 0.2, 0], [0.2, 0.5, 0.3]], [[0.9, 0.1, 0], [0.3, 0.7, 0]]]
    h0 = [[0.8, 0.19, 0.01], [0.9, 0.1, 0]]
    truth = [[own, believed[1]] for own, believed in zip(h0, belief, strict=True)]
    found, spec = calibrated(belief, truth, 4, 0.06)
    assert found.method == "safe"
    for order in product((0, 1), repeat=4):
        assert enumerated(spec, [(group, h0[group]) for group in order]) <= 0.06
    assert calibrated(belief, truth, 4, 0.03)[0].method == "unproven"


def test_a_threshold_stays_within_the_range_of_the_statistic():
    truth = [[[0.9, 0.1], [0.1, 0.9]]]
    found, _ = calibrated(truth, truth, 10**6, 0.05)
    assert (found.method, found.upper) == ("safe", -MAX_THRESHOLD)


def test_too_few_samples_for_any_alarm_are_named():
    truth = [[[0.7, 0.3], [0.3, 0.7]]]
    found, spec = calibrated(truth, truth, 3, 1e-3)
    assert "never decides for H1" in found.note
    assert enumerated(spec, [(0, truth[0][0])] * 3) == 0


def test_false_proof_of_h1_is_unattainable_and_the_run_says_so():
    sensors = [{"source": {"kind": "bernoulli", "p": 0.6, "q": 0}, "flip": [0.05, 0]}]
    centres = {"lfc": {}, "efc": {"kind": "mismatched", "rule": "fixed", "samples": 20}}
    result = netsim.run(netsim.Scenario(sensors=sensors, centres=centres), trials=2000)
    efc, expected = result.centres["efc"], 1 - 0.95**20
    assert efc.calibration == "unattainable"
    assert efc.h0.error.value == pytest.approx(expected, abs=0.04)
    assert any(f"{expected:.3g} of its tests" in note for note in result.notes)
    assert "Wald" not in str(result)
