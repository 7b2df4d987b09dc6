"""Designs against the limits, and their leakage by estimators that share no code with them."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import entr
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import mutual_info_score

from agents.quantization.criteria import SquaredError
from agents.quantization.kmeans import best_scores
from netsim import quantizers


def pairs(seed, *shape, rho=0.8):
    x, noise = np.random.default_rng(seed).standard_normal((2, *shape))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


def bits(chances):
    return entr(chances).sum(axis=-1) / np.log(2)


def by_neighbours(values, symbols):
    return mutual_info_classif(values[:, None], symbols, random_state=0)[0] / np.log(2)


def doubt_given(quantizer, rho):
    """H(J|Y) for a reading, by drawing many X for each Y from the true law."""
    rng, dim = np.random.default_rng(5), quantizer.dim
    y = rng.standard_normal((1500, 1, dim))
    y /= y.std()
    x = rho * y + np.sqrt(1 - rho**2) * rng.standard_normal((len(y), 400, dim))
    chances = quantizer.probabilities(x.reshape(-1, dim)).reshape(len(y), 400, -1).mean(axis=1)
    return bits(chances.mean(axis=0)) / dim, bits(chances).mean() / dim


@pytest.mark.parametrize("goal", ["recover-x", "recover-y"])
@pytest.mark.parametrize("budget", [0, 0.02, 0.3, 0.59, 0.8, 1])
def test_four_cells_come_near_the_limit_and_never_beat_it(goal, budget):
    report = quantizers.design(goal=goal, levels=4, leakage=budget, rho_y=0.8).report
    spent = 4.0**-report.leakage
    limit = (spent - 0.36) / 0.64 if goal == "recover-x" else 0.36 + 0.64 * spent
    assert report.leakage <= budget
    assert -1e-12 <= report.distortion - limit <= 0.006
    assert report.limit.gap == pytest.approx(report.distortion - limit)


def test_one_random_bit_beats_the_thesis_and_does_what_its_report_says():
    found = quantizers.design(goal="detect", levels=2, leakage=0.5, rho_y=0.8)
    assert found.report.bhattacharyya <= 0.9447
    x, y = pairs(1, 400_000)
    symbols = found.encode(x, np.random.default_rng(2))
    joint = np.histogram2d(symbols, y, [2, 60])[0] / len(x)
    overlap = np.sqrt(joint * np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()
    assert overlap == pytest.approx(found.report.bhattacharyya, abs=0.001)
    assert by_neighbours(x[:50_000], symbols[:50_000]) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("goal", "budget"), [("recover-x", 0.1), ("recover-x", 0.4), ("recover-y", 0.5)]
)
def test_a_design_from_data_keeps_its_budget_near_the_limit(goal, budget):
    found = quantizers.fit(*pairs(0, 100_000), goal=goal, levels=4, leakage=budget)
    x, y = pairs(1, 400_000)
    symbols = found.encode(x, np.random.default_rng(2))
    wanted, hidden = (x, y) if goal == "recover-x" else (y, x)
    limit = (4**-budget - 0.36) / 0.64 if goal == "recover-x" else 0.36 + 0.64 * 4**-budget
    assert (
        mutual_info_score(np.round(hidden * 20).astype(int), symbols) / np.log(2) <= budget + 0.01
    )
    assert ((wanted - found.decode(symbols)) ** 2).mean() <= limit + 0.025


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_vector_design_hides_y(deterministic):
    found = quantizers.fit(
        *pairs(0, 60_000),
        goal="recover-x",
        levels=8,
        dim=2,
        leakage=0.2,
        deterministic=deterministic,
    )
    entropy, doubt = doubt_given(found, 0.8)
    assert 0.17 <= entropy - doubt <= 0.21
    assert found.report.distortion < 0.68
    assert (found.kind == "deterministic") >= deterministic


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_vector_design_allows_for_side_information(deterministic):
    x, y = pairs(0, 60_000)
    z = 0.6 * x + 0.8 * np.random.default_rng(9).standard_normal(len(x))
    found = quantizers.fit(
        x, y, z=z, goal="recover-y", levels=8, dim=2, leakage=0.75, deterministic=deterministic
    )
    floor, noise = -np.log2(0.64) / 2, bits(found.probabilities(pairs(1, 100_000)[0])).mean() / 2
    assert found.report.least_leakage == pytest.approx(floor, abs=0.01)
    assert 0.68 <= floor + doubt_given(found, 0.6)[1] - noise <= 0.76
    assert found.report.distortion < (0.77 if deterministic else 0.68)


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_coordinate_that_tells_nothing_is_sent_sharply(deterministic):
    x, y = pairs(0, 20_000, 2)
    found = quantizers.fit(
        x, y[:, 0], goal="recover-x", levels=8, dim=2, leakage=0.02, deterministic=deterministic
    )
    errors = ((x - found.decode(found.encode(x, np.random.default_rng(0)))) ** 2).mean(axis=0)
    assert errors[1] < 0.15 < 0.85 < errors[0]


@pytest.mark.parametrize("dim", [1, 2])
def test_y_need_not_be_linear_in_x(dim):
    x, _ = pairs(0, 20_000)
    found = quantizers.fit(x, np.abs(x), goal="recover-y", levels=4**dim, dim=dim)
    assert found.report.sdr_db > 8
    assert found.report.limit is None


def test_heavy_tailed_vectors_spend_their_budget():
    x, y = np.exp(pairs(0, 40_000))
    found = quantizers.fit(x, y**2, goal="recover-x", levels=4, dim=2, leakage=0.05)
    logs = SimpleNamespace(dim=2, probabilities=lambda x: found.probabilities(np.exp(x)))
    entropy, doubt = doubt_given(logs, 0.8)
    assert 0.025 <= entropy - doubt <= 0.06


def test_an_appliance_is_hidden_on_later_months(data):
    file = data / "appliance" / "refit_house20.csv.gz"
    total, washer = quantizers.read(file, "Aggregate", "WashingMachine", skip_empty=True)
    total, on, later = total[total > 0], washer[total > 0] > 20, slice(350_000, None)
    found = quantizers.fit(
        total[:350_000], on[:350_000], goal="recover-x", levels=16, leakage=0.008
    )
    symbols = found.encode(total[later], np.random.default_rng(0))
    assert mutual_info_score(on[later], symbols) / np.log(2) <= 0.008
    assert found.report.sdr_db > 3


def normal(rho):
    return lambda x, y: np.exp(-(x * x - 2 * rho * x * y + y * y) / (2 - 2 * rho**2))


def test_densities_agree_with_the_gaussian_model():
    model = quantizers.Densities(normal(0.8), (-6, 6), (-6, 6), side=normal(0.6), z=(-6, 6))
    asked = {"goal": "detect", "levels": 2, "leakage": 0.75, "deterministic": True}
    ours = quantizers.design(densities=model, **asked)
    theirs = quantizers.design(rho_y=0.8, rho_z=0.6, **asked)
    assert abs(ours.intervals[0]) == pytest.approx(abs(theirs.intervals[0]), abs=1e-3)
    assert ours.report.bhattacharyya == pytest.approx(theirs.report.bhattacharyya, abs=1e-4)


def test_any_two_laws_from_densities_or_from_rows():
    model = quantizers.Densities(normal(0.8), (-6, 6), (-6, 6), h1=normal(-0.3))
    exact = quantizers.design(goal="detect", levels=4, leakage=0.6, densities=model).report
    other = pairs(1, 40_000, rho=-0.3)
    learnt = quantizers.fit(
        *pairs(0, 40_000), alternative=other, goal="detect", levels=4, leakage=0.6
    )
    assert learnt.report.bhattacharyya == pytest.approx(exact.bhattacharyya, abs=0.01)
    assert exact.bhattacharyya < 0.9


def test_problem_2_inverts_problem_1():
    asked = {"goal": "detect", "levels": 2, "rho_y": 0.8, "deterministic": True}
    reached = quantizers.design(leakage=0.5, **asked).report.bhattacharyya
    report = quantizers.design(at_most=reached, **asked).report
    assert report.bhattacharyya <= reached
    assert report.leakage == pytest.approx(0.5, abs=1e-3)


SHAPES = {
    "heavy": lambda v: np.exp(2 * v),
    "binary": lambda v: 1.0 * (v > 1),
    "mostly zero": lambda v: np.maximum(v - 1, 0) * 2000,
    "far and fine": lambda v: 1e9 + v / 100,
    "whole": np.round,
}


@settings(max_examples=25)
@given(
    goal=st.sampled_from(["detect", "recover-x", "recover-y"]),
    shapes=st.tuples(*[st.sampled_from(list(SHAPES))] * 2),
    dim=st.integers(1, 3),
    levels=st.integers(2, 6),
    budget=st.sampled_from([None, 0, 0.01, 0.3]),
    deterministic=st.booleans(),
)
def test_odd_data_give_a_sound_quantizer(goal, shapes, dim, levels, budget, deterministic):
    x, y = (SHAPES[name](values) for name, values in zip(shapes, pairs(0, 3000), strict=True))
    found = quantizers.fit(
        x, y, goal=goal, levels=levels, dim=dim, leakage=budget, deterministic=deterministic
    )
    chances = found.probabilities(x)
    assert chances.sum(axis=1) == pytest.approx(1)
    assert (chances[np.arange(len(chances)), found.encode(x)] > 0).all()
    assert np.isfinite(found.codewords).all()
    if budget is not None and goal != "recover-x":
        assert (bits(chances.mean(axis=0)) - bits(chances).mean()) / dim <= 1.25 * budget + 0.01


@given(count=st.integers(0, 200), width=st.integers(1, 11), levels=st.integers(1, 70))
def test_the_vector_scan_finds_the_best_score(count, width, levels):
    rng = np.random.default_rng(count)
    points, scores = rng.integers(-9, 9, (count, width)), rng.integers(-9, 9, (levels, width + 1))
    expected = (points @ scores[:, :-1].T + scores[:, -1]).argmax(axis=1)
    assert best_scores(points, scores).tolist() == expected.tolist()


def test_readings_that_differ_only_by_rounding_spoil_nothing():
    exact = np.random.default_rng(0).integers(1, 40, 5000).astype(float)
    rounded = np.where(np.arange(5000) % 2, exact, np.nextafter(exact, np.inf))
    clean, found = (quantizers.fit(x, goal="recover-x", levels=8) for x in (exact, rounded))
    assert 17 < found.report.sdr_db == pytest.approx(clean.report.sdr_db, abs=0.1)


def test_a_design_never_starts_from_nan():
    with pytest.raises(FloatingPointError):
        SquaredError(np.array([[0.5, 1], [0, np.nan]]))


@pytest.mark.parametrize("budget", [0.5, 0.85, 0.9, 0.92, 1])
def test_at_a_high_correlation_only_lloyd_max_stands_between_a_design_and_the_limit(budget):
    report = quantizers.design(goal="recover-x", levels=4, leakage=budget, rho_y=0.9).report
    limit, lloyd_max = (4**-budget - 0.19) / 0.81, 0.117482
    assert limit <= report.distortion <= max(limit + 0.006, lloyd_max + 0.0003)


@pytest.mark.parametrize("deterministic", [False, True])
def test_the_budget_holds_where_y_all_but_settles_the_symbol(deterministic):
    asked = {"goal": "recover-x", "levels": 16, "leakage": 2, "deterministic": deterministic}
    entropy, doubt = doubt_given(quantizers.fit(*pairs(0, 3000, rho=0.999), **asked), 0.999)
    assert 1.7 <= entropy - doubt <= 2.01
