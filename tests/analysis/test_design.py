"""`design` against the paper's example, brute force, `analyze` and simulation."""

import json
from functools import cache
from itertools import product

import numpy as np
import pytest

import netsim
from agents.calibration.thresholds import calibrate
from agents.encryption import scoring, search
from agents.encryption.asymptotic import safe_thresholds
from agents.encryption.stopping import stoppings
from agents.sequential import UNIT, llr_table
from netsim.analysis import analyze, design

BUDGET = (0.265, 0.2077)


@cache
def example(method, tip=False):
    return design("paper/plain", BUDGET, method=method, tip=tip)


@pytest.fixture
def quick(monkeypatch):
    """A fifth of the search, where its depth is not what is tested."""
    monkeypatch.setattr(search, "_CELLS_TO_SPEND", search._CELLS_TO_SPEND / 5)


def samples(analysis, name):
    centre = analysis.centres[name]
    return np.array([centre.h0.samples.value, centre.h1.samples.value])


def check(found, plain, budget, margin=0.05):
    """Its figures are those of the scenario that it writes, and keep to what was asked."""
    written = analyze(found.scenario)
    slowdown = samples(written, "lfc") / samples(plain, "lfc") - 1
    assert found.gap == pytest.approx(written.centres["efc"].gap.value, abs=1e-7)
    assert found.slowdown == pytest.approx(slowdown, abs=1e-9)
    assert found.nearby.least_gap <= found.gap + 1e-9
    assert (np.array(found.asymptotic.slowdown if found.asymptotic else slowdown) <= budget).all()
    assert min(found.wire) <= 0.5 - margin
    assert max(found.wire) >= 0.5 + margin


def test_compiled_scores_are_those_of_calibrate():
    rng = np.random.default_rng(0)
    for number in range(150):
        q, p, other = rng.uniform([0.01, 0.55, 0.55], [0.45, 0.99, 0.99])
        truth = np.array([[1 - q, q], [1 - p, p]])
        believed = (truth, [[other, 1 - other], [1 - other, other]], [truth[0], [1 - other, other]])
        llrs, errors = llr_table(np.array(believed[number % 3])), 10 ** rng.uniform(-9, -0.7, 2)
        test = scoring.OneBitTest(*(tuple(a.ravel().tolist()) for a in (llrs, truth, errors)))
        depth, height = safe_thresholds(llrs / UNIT, truth, test.errors)
        if not depth + height < 300:
            continue
        if llrs.sum():
            work = sum(each.cells for each in stoppings(llrs, truth, -depth, height))
            assert scoring.cells(test) == pytest.approx(work)
        found = calibrate(llrs[None], truth[None], *test.errors)
        tests = stoppings(llrs, truth, found.lower, found.upper)
        assert scoring.mean_samples(test) == pytest.approx(
            [each.performance.samples for each in tests], rel=1e-12
        )


def test_the_papers_example():
    paper, exact, joint = map(example, ("paper", "exact", "joint"))
    assert paper.flip == pytest.approx((0, 0.09999708), abs=1e-8)
    assert (paper.conditions.c1, paper.conditions.c2) == (True, True)
    assert paper.gap == pytest.approx(6.89, abs=0.005)
    assert joint.gap >= 8 * paper.gap
    assert joint.gap >= exact.gap >= paper.gap
    assert (paper.at, exact.at, joint.public_at) == (0.5, 0.5, 0.5)
    for found in (paper, exact, joint):
        check(found, analyze("paper/plain"), BUDGET)


@pytest.mark.parametrize("method", ["paper", "exact", "joint"])
def test_simulation_confirms_the_design(method):
    found = example(method)
    gap = netsim.run(found.scenario, trials=50_000).centres["efc"].gap
    assert abs(gap.value - found.gap) < gap.high - gap.low < 0.05 * found.gap


def test_exact_beats_a_grid():
    allowed = samples(analyze("paper/plain"), "lfc") * (1 + np.array(BUDGET))
    axis = np.linspace(0, 0.125, 51)
    flips = [*product(axis, [0]), *product([0], axis), *product(axis[1:9:2], axis[30::2])]
    grid = [analyze("paper/plain", {"sensors.0.flip": flip}) for flip in flips]
    gaps = [
        each.centres["efc"].gap.value for each in grid if (samples(each, "lfc") <= allowed).all()
    ]
    assert example("exact", tip=True).gap >= max(gaps) > example("paper").gap


def test_the_least_gap_nearby_finds_the_foot_of_the_tooth():
    found = example("exact", tip=True)
    gaps = [
        analyze(found.scenario, {"sensors.0.flip.1": found.flip[1] * factor})
        .centres["efc"]
        .gap.value
        for factor in np.linspace(0.99, 1.01, 21)
    ]
    assert found.nearby.least_gap == pytest.approx(min(gaps), abs=0.05)
    assert min(gaps) < 0.9 * found.gap


@pytest.mark.parametrize(("method", "times_the_papers"), [("joint", 8), ("exact", 1.5)])
def test_the_default_design_holds_up_within_one_percent(method, times_the_papers):
    found, plain = example(method), samples(analyze("paper/plain"), "lfc")
    gaps = []
    for zero, one, at in np.random.default_rng(0).uniform(0.99, 1.01, (100, 3)).tolist():
        keys = {"sensors.0.flip": [found.flip[0] * zero, found.flip[1] * one]}
        keys |= {"sensors.0.quantizer.at": found.at * at} if method == "joint" else {}
        beside = analyze(found.scenario, keys)
        assert (samples(beside, "lfc") / plain - 1 <= BUDGET).all()
        gaps.append(beside.centres["efc"].gap.value)
    assert min(gaps) >= 0.995 * found.nearby.least_gap
    assert min(gaps) >= times_the_papers * example("paper").gap
    assert (np.array(found.nearby.most_slowdown) <= BUDGET).all()


def test_where_theorem_3_fails_the_whole_region_is_searched():
    found = design("paper/plain", (1.0, 0.9), {"test.prior_h1": 0.3}, method="paper")
    assert not found.conditions.c1
    assert "whole feasible region" in found.notes[0]
    psi0, psi1 = np.meshgrid(*[np.linspace(0, 0.3, 1200)] * 2)
    raw = 0.6914624612740131
    p, q = ((1 - psi0 - psi1) * x + psi0 for x in (raw, 1 - raw))

    def h(x, y):
        return x * np.log(x / y) + (1 - x) * np.log((1 - x) / (1 - y))

    plain = h(raw, 1 - raw)
    inside = (plain / h(q, p) <= 2) & (plain / h(p, q) <= 1.9) & (p >= 0.55) & (q <= 0.45)
    p, q = p[inside], q[inside]
    under_h0 = 1 / ((1 - 2 * q) * np.log(p / (1 - p))) - 1 / h(q, p)
    under_h1 = 1 / ((2 * p - 1) * np.log((1 - q) / q)) - 1 / h(p, q)
    best = np.log(1e6) * (0.7 * under_h0 + 0.3 * under_h1).max()
    assert best <= found.asymptotic.gap < 1.005 * best
    assert min(found.flip) > 0.01


@pytest.mark.usefixtures("quick")
def test_a_budget_of_zero():
    paper = design("paper/optimal", (0, 0), method="paper")
    assert (paper.flip, paper.gap, paper.slowdown) == ((0, 0), 0, (0, 0))
    free = design("paper/optimal", (0, 0))
    check(free, analyze("paper/plain"), (0, 0))
    assert free.gap > 1


SOURCES = {
    "falling": {"kind": "gaussian", "shift": -300, "sigma": 250},
    "bits": {"kind": "bernoulli", "p": 0.9, "q": 0.35},
    "scipy": {
        "kind": "scipy",
        "h0": {"law": "lognorm", "s": 0.5, "scale": 200},
        "h1": {"law": "gamma", "a": 4, "scale": 110},
    },
}


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("name", SOURCES)
def test_every_kind_of_source(name):
    keys = {
        "sensors": [{"source": SOURCES[name]}, {"source": SOURCES[name], "period": 3}],
        "test": {"alpha": 1e-9, "beta": 0.01, "prior_h1": 0.8},
    }
    gaps = []
    for method in ("paper", "exact", "joint"):
        found = design("paper/plain", (0.3, 0.6), keys, method=method, margin=0.08)
        check(found, analyze("paper/plain", keys), (0.3, 0.6), 0.08)
        gaps.append(found.gap)
    assert found.method == ("exact" if name == "bits" else "joint")
    assert gaps[2] >= gaps[1] > 0


def test_a_design_on_recordings_runs_from_another_folder(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for name, scale in (("off", 100), ("on", 220)):
        readings = np.random.default_rng(scale).gamma(3, scale, 2000).round()
        np.savetxt(tmp_path / f"in/{name}.csv", readings, header="watts", comments="")
    (tmp_path / "in/home.toml").write_text(
        '[[sensors]]\nsource = { kind = "recorded", h0 = "off.csv", h1 = "on.csv", '
        'order = "shuffled" }\n'
        '[centres.hub]\nthresholds = "wald"\n'
    )
    call = [
        "design",
        "in/home.toml",
        "--max-slowdown",
        0.2,
        0.2,
        "--out",
        "out/best.toml",
        "--json",
    ]
    found = json.loads(cli(*call).stdout)
    assert max(found["slowdown"]) <= 0.2
    assert found["at"] != found["public_at"]
    assert "misses the margin" in found["notes"][0]
    written = tmp_path / "out/best.toml"
    gap = netsim.run(written, trials=50_000).centres["efc"].gap
    assert abs(gap.value - found["gap"]) < gap.high - gap.low
    before, again = written.read_text(), cli(*call)
    assert (again.returncode, written.read_text()) == (2, before)
    assert "already exists" in again.stderr


@pytest.mark.usefixtures("quick")
def test_each_centres_bit_errors_count():
    keys = {"network.bit_error": 0.01, "centres.efc.link.bit_error": 0.06, "network.loss": 0.2}
    found = design("paper/plain", BUDGET, keys)
    check(found, analyze("paper/plain", keys), BUDGET)
    gap = netsim.run(found.scenario, trials=20_000).centres["efc"].gap
    assert abs(gap.value - found.gap) < gap.high - gap.low


def test_other_centres_are_kept():
    centres = {"efc": {"kind": "learning"}, "quick": {"rule": "fixed", "samples": 9}}
    found = design("paper/plain", BUDGET, {"centres": centres}, method="paper")
    assert list(found.scenario.centres) == ["efc", "quick", "lfc", "efc2"]
    assert (list(found.samples), found.gap) == (["lfc", "efc2"], example("paper").gap)


def test_a_designed_scenario_is_designed_afresh():
    again = design(example("joint").scenario, BUDGET, method="paper")
    assert again.to_dict() == example("paper").to_dict()


def test_a_certain_symbol_leaves_nothing_to_hide():
    source = {"kind": "bernoulli", "p": 0.7, "q": 0}
    found = design("paper/plain", BUDGET, {"sensors.0.source": source})
    assert (found.flip, found.gap) == ((0, 0), 0)
    assert "One symbol settles" in found.notes[0]


def test_a_very_weak_signal_gets_asymptotic_figures():
    keys = {"sensors.0.source.shift": 0.01, "sensors.0.quantizer.at": 0.005}
    found = design("paper/plain", BUDGET, keys, method="paper", margin=0.001)
    assert (found.exact, found.gap) == (False, found.asymptotic.gap)
    with pytest.raises(netsim.InputError, match=r"too weak.*--method paper"):
        design("paper/plain", BUDGET, keys, margin=0.001)


@pytest.mark.parametrize(
    ("budget", "options", "cause"),
    [
        ((-0.1, 0.2), {}, "budget of -0.1 is negative"),
        ((0.1, float("nan")), {}, "out of range"),
        (0.1, {}, "two numbers"),
        (BUDGET, {"method": "jiont"}, "did you mean 'joint'"),
        (BUDGET, {"margin": -0.1}, "--margin must be"),
        (BUDGET, {"margin": 0.2}, "source itself.*lower --margin to 0.191462"),
        (
            BUDGET,
            {"overrides": {"sensors.0.quantizer.at": 1.2}},
            "move the public threshold to 0.(49|5)",
        ),
    ],
)
def test_refusals(budget, options, cause):
    with pytest.raises(netsim.InputError, match=cause):
        design("paper/plain", budget, **options)


def test_the_text_shows_the_secret_and_the_least_gap():
    found = example("joint")
    assert f"{found.at} (public: 0.5)" in str(found)
    assert f"least gap within 1%  {found.nearby.least_gap:.3f}" in str(found)
    assert "condition C2         holds" in str(example("paper"))
