import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.calibration.lattice import Walk, passage, ruin_probability
from agents.calibration.thresholds import calibrate
from agents.sequential import UNDECIDED, fixed_threshold, llr_table, new_test, observe
from netsim.scenario.model import load_model


def pmf(p, q):
    return np.array([[[1 - q, q], [1 - p, p]]])


def by_hand(belief, one, lower, upper):
    """The chance of deciding H1 and the mean samples, by a dictionary of paths in floats."""
    down, up = np.log(belief[0, 1] / belief[0, 0])
    alive, above, mean, samples = {0: 1.0}, 0.0, 0.0, 0
    while (mass := sum(alive.values())) > 1e-15:
        mean, samples, following = mean + mass, samples + 1, defaultdict(float)
        for ones, chance in alive.items():
            following[ones + 1] += chance * one
            following[ones] += chance * (1 - one)
        levels = {ones: ones * up + (samples - ones) * down for ones in following}
        above += sum(following[ones] for ones, level in levels.items() if level >= upper)
        alive = {ones: following[ones] for ones, level in levels.items() if lower < level < upper}
    return above, mean


def test_calibration_matches_the_reference_table(reference):
    for row in reference("sequential.json"):
        settings = {
            "sensors.0.flip": row["flip"],
            "test.alpha": row["alpha"],
            "test.beta": row["beta"],
        }
        for centre in load_model("paper/plain", settings).centres:
            expected, found = row[f"{centre.name}_calibrated"], centre.calibration
            (down, up), bounds = centre.llrs[0], map(fixed_threshold, (found.lower, found.upper))
            lower, upper = bounds
            h0, h1 = (
                passage(Walk(up, down, one, zero), lower, upper, 1e-18, 10**6)
                for zero, one in centre.truth[0]
            )
            computed = [h0.upper_chance, h1.lower_chance, h0.mean_samples, h1.mean_samples]
            assert computed == pytest.approx(list(expected.values())[:4], rel=1e-6)


@settings(max_examples=60)
@given(st.floats(0.6, 0.95), st.floats(0.05, 0.4), st.floats(0, 0.08), st.floats(1e-3, 0.1))
def test_calibrated_thresholds_meet_the_bounds_and_none_nearer_do(p, q, psi, alpha):
    belief, truth = pmf(p, q), pmf(p * (1 - psi), q * (1 - psi))
    found = calibrate(llr_table(belief), truth, alpha, 0.01)
    assert found.method == "exact"

    def figures(lower, upper):
        false_alarm, h0 = by_hand(belief, truth[0, 0, 1], lower, upper)
        detection, h1 = by_hand(belief, truth[0, 1, 1], lower, upper)
        return false_alarm <= alpha * (1 + 1e-9) and 1 - detection <= 0.01 * (1 + 1e-9), h0 + h1

    meets, samples = figures(found.lower, found.upper)
    assert meets
    for lower, upper in [(0.997, 1), (1, 0.997), (0.9, 1), (1, 0.9), (0.9, 1.1), (1.1, 0.9)]:
        rival_meets, rival_samples = figures(found.lower * lower, found.upper * upper)
        assert not rival_meets or rival_samples >= samples * (1 - 1e-6)


@pytest.mark.parametrize("one", [0.2, 0.5 - 1e-13, 0.5, 0.7])
def test_equation_46_agrees_with_the_lattice_sum(one):
    walk = Walk(10, -10, one, 1 - one)
    assert ruin_probability(walk, 4, 9) == pytest.approx(
        passage(walk, -40, 90, 1e-20, 10**6)[0], 1e-9
    )


@pytest.mark.parametrize("steps", [1, 7, 18, 1000])
@pytest.mark.parametrize("p", [0.501, 0.6914624612740131, 0.9])
def test_a_statistic_that_lands_on_a_threshold_stops(p, steps):
    threshold = steps * math.log(p / (1 - p))
    for symbol in (0, 1):
        test = new_test(llr_table(pmf(p, 1 - p)), -threshold, threshold)
        verdicts = [observe(test, symbol) for _ in range(steps)]
        assert verdicts == [UNDECIDED] * (steps - 1) + [symbol]


def test_a_very_weak_signal_falls_back_to_safe_thresholds():
    truth = pmf(0.402, 0.4)
    found = calibrate(llr_table(truth), truth, 1e-6, 1e-4)
    assert found.method == "safe"
    assert "too weak" in found.note
    assert (found.lower, found.upper) == pytest.approx((math.log(1e-4), -math.log(1e-6)), 1e-5)


def test_unlike_sensors_get_thresholds_that_hold_for_each_group_alone():
    belief = np.concatenate([pmf(0.7, 0.3), pmf(0.8, 0.4)])
    truth = np.concatenate([pmf(0.7, 0.3), pmf(0.7, 0.35)])
    found = calibrate(llr_table(belief), truth, 1e-2, 1e-2)
    assert found.method == "safe"
    for group in (0, 1):
        q, p = truth[group, :, 1]
        assert by_hand(belief[[group]], q, found.lower, found.upper)[0] <= 1e-2
        assert by_hand(belief[[group]], p, found.lower, found.upper)[0] >= 1 - 1e-2


@pytest.mark.parametrize("belief", [pmf(0.7, 0.3), pmf(0.75, 0.35)])
def test_a_centre_that_drifts_the_wrong_way_cannot_meet_the_bounds(belief):
    found = calibrate(llr_table(belief), pmf(0.42, 0.18), 1e-3, 1e-3)
    assert found.method == "unattainable"
    assert "under H1 its statistic does not drift upward" in found.note


def test_one_misleading_group_leaves_the_bounds_unproven():
    belief = np.concatenate([pmf(0.7, 0.3)] * 2)
    truth = np.concatenate([pmf(0.7, 0.3), pmf(0.42, 0.18)])
    assert calibrate(llr_table(belief), truth, 1e-3, 1e-3).method == "unproven"
