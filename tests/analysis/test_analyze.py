"""`analyze` against the reference values, the printed equations, fractions and simulation."""

import json
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netsim
from agents.calibration.lattice import Walk, passage
from agents.encryption import stopping
from agents.encryption.stopping import Ruin
from agents.sequential import llr_table
from netsim.analysis import analyze

WALD = {"centres.lfc.thresholds": "wald", "centres.efc.thresholds": "wald"}


def coin(p, q, flip=(0, 0), bound=1e-3, **more):
    group = netsim.SensorGroup(source=netsim.Bernoulli(p=p, q=q), flip=flip)
    return netsim.Scenario(sensors=[group], test=netsim.Bounds(alpha=bound, beta=bound), **more)


def figures(centre):
    return {
        "alpha": centre.h0.error.value,
        "beta": centre.h1.error.value,
        "samples_h0": centre.h0.samples.value,
        "samples_h1": centre.h1.samples.value,
    }


def test_reference_values(reference):
    for case in reference("sequential.json"):
        keys = {
            "sensors.0.flip": case["flip"],
            "test.alpha": case["alpha"],
            "test.beta": case["beta"],
        }
        wald, calibrated = (analyze("paper/plain", keys | more).centres for more in (WALD, {}))
        exact = {
            "lfc_wald": wald["lfc"],
            "efc_wald": wald["efc"],
            "efc_calibrated": calibrated["efc"],
        }
        for name, centre in exact.items():
            for key, value in figures(centre).items():
                assert value == pytest.approx(case[name][key], rel=1e-6, abs=0), (case, name, key)
        for key, value in figures(calibrated["lfc"]).items():
            if key in ("alpha", "beta"):
                assert value <= case[key]
            else:
                assert value == pytest.approx(case["lfc_calibrated"][key], rel=2e-3)


def by_enumeration(belief, one, lower, upper, samples):
    """The chances of each decision at each sample, over (samples, ones), in plain Python."""
    p, q = belief
    alive, stops = {0: 1.0}, Counter()
    for n in range(1, samples + 1):
        following = Counter()
        for ones, mass in alive.items():
            for k, chance in ((ones + 1, one), (ones, 1 - one)):
                level = k * math.log(p / q) + (n - k) * math.log((1 - p) / (1 - q))
                if lower < level < upper:
                    following[k] += mass * chance
                else:
                    stops[n, int(level > 0)] += mass * chance
        alive = following
    return stops


@settings(max_examples=15)
@given(
    st.floats(0.6, 0.95), st.floats(0.05, 0.4), st.floats(0, 0.3), st.floats(0, 0.3), st.booleans()
)
def test_any_rates_against_enumeration(p, q, psi0, psi1, swapped):
    p, q = (q, p) if swapped else (p, q)
    lower, upper = -2.1234, 2.8765
    scenario = coin(p, q, (psi0, psi1), centres={"efc": {"thresholds": (lower, upper)}})
    result = analyze(scenario)
    for truth, raw in enumerate((q, p)):
        stops = by_enumeration((p, q), raw * (1 - psi1) + (1 - raw) * psi0, lower, upper, 1500)
        outcome = getattr(result.centres["efc"], f"h{truth}")
        time = result.stopping["efc"][f"h{truth}"]
        error = sum(chance for (_, decision), chance in stops.items() if decision != truth)
        assert outcome.error.value == pytest.approx(error, rel=1e-8)
        assert outcome.samples.value == pytest.approx(sum(n * c for (n, _), c in stops.items()))
        stopped = np.cumsum([stops[n, 0] + stops[n, 1] for n in range(1501)])
        assert time.stopped == pytest.approx(stopped[time.samples], abs=1e-10)
        for share, samples in time.quantiles.items():
            assert stopped[samples - 1] < float(share) <= stopped[samples] + 1e-11


def test_errors_of_1e_15_keep_their_digits():
    result = analyze(coin(0.8, 0.3, (0, 0.1), 1e-15))
    for name, belief in (("lfc", (0.72, 0.27)), ("efc", (0.8, 0.3))):
        centre = result.centres[name]
        stops = by_enumeration(belief, 0.72, *centre.thresholds, 1500)
        misses = sum(chance for (_, decision), chance in stops.items() if decision == 0)
        assert centre.h1.error.value == pytest.approx(misses, rel=1e-9, abs=0)
        assert 5e-16 < misses <= 1e-15


@pytest.mark.parametrize("lean", [0, 1e-15, 1e-12, 1e-9, -1e-7, 1e-6, 1e-4, -0.01, 0.4])
def test_closed_forms_near_one_half_against_fractions(lean):
    up = 0.5 + lean
    ruin = Ruin(Walk(1, -1, up, 1 - up), 17, 5)
    chance, mean = Fraction(17, 22), 85
    if lean:
        ratio = Fraction(1 - up) / Fraction(up)
        chance = (1 - ratio**17) / (1 - ratio**22)
        mean = (22 * chance - 17) * (1 + ratio) / (1 - ratio)
    assert ruin.upper_chance == pytest.approx(float(chance), rel=1e-12)
    assert ruin.mean_samples == pytest.approx(float(mean), rel=1e-9)


@pytest.mark.parametrize(
    ("up", "down", "high"), [(0.5, 9, 4), (0.3, 40, 41), (0.52, 300, 7), (0.9, 90, 100)]
)
def test_images_agree_with_the_lattice(up, down, high):
    walk, stops = Walk(1, -1, up, 1 - up), np.zeros(3000)
    passage(walk, -down, high, 0, len(stops), stops)
    samples = np.arange(1, len(stops), 7)
    assert Ruin(walk, down, high).stopped_by(samples) == pytest.approx(
        stops.cumsum()[samples], abs=1e-11
    )


def test_a_source_near_one_half_follows_the_inverse_gaussian_law():
    from scipy.stats import invgauss

    result = analyze(coin(0.5001, 0.4999, bound=1e-15))
    outcome, steps = result.centres["lfc"].h1, math.ceil(math.log(1e15) / math.log(5001 / 4999))
    assert outcome.samples.value == pytest.approx(steps / 0.0002)
    assert 0.999e-15 < outcome.error.value <= 1e-15
    limit = invgauss(outcome.samples.value / steps**2, scale=steps**2)
    for share, samples in result.stopping["lfc"]["h1"].quantiles.items():
        assert samples == pytest.approx(limit.ppf(float(share)), rel=1e-5)


@pytest.mark.parametrize("wire", [(0.47, 0.55), (0.53, 0.56)])
def test_a_bracket_holds_the_exact_figures(wire, monkeypatch):
    steps = llr_table(np.array([[0.54, 0.46], [0.44, 0.56]]))
    truth = np.array([[1 - one, one] for one in wire])
    exact = [test.performance for test in stopping.stoppings(steps, truth, -9, 7)]
    monkeypatch.setattr(stopping, "MAX_CELLS", 0)
    for known, test in zip(exact, stopping.stoppings(steps, truth, -9, 7), strict=True):
        found = test.performance
        assert (known.method, found.method) == ("lattice sum", "bracket")
        assert found.within < 0.15
        assert abs(known.error - found.error) <= found.within * found.error
        assert abs(known.samples - found.samples) <= found.within * found.samples


def test_a_weak_signal_is_bracketed_and_says_so():
    result = analyze(coin(0.5004, 0.4999))
    centre = result.centres["lfc"]
    assert (centre.method, result.stopping, result.centres["efc"].gap) == ("bracket", {}, None)
    assert centre.within < 1e-3
    assert centre.h0.samples.value == pytest.approx(0.998 * math.log(1e3) / 5e-7, rel=1e-3)
    assert any("not exact" in note for note in result.notes)


def test_equations_as_printed():
    a, b, p, q = 1e-4, 1e-7, 0.7 * 0.85 + 0.05, 0.3 * 0.85 + 0.05
    result = analyze(coin(0.7, 0.3, (0.05, 0.1)), {"test.alpha": a, "test.beta": b})
    ln, mu, nu = math.log, p / (1 - p), (1 - q) / q
    down, up = (math.ceil(abs(t) / ln(7 / 3)) for t in result.centres["efc"].thresholds)

    def h(x, y):
        return x * ln(x / y) + (1 - x) * ln((1 - x) / (1 - y))

    def mean(x):
        r = (1 - x) / x
        return ((1 - r**down) * (down + up) / (1 - r ** (down + up)) - down) / (2 * x - 1)

    printed = {
        13: h(a, 1 - b) / h(q, p),
        14: h(b, 1 - a) / h(p, q),
        36: mean(q),
        38: mean(p),
        46: (1 - nu**down) / (1 - nu ** (down + up)),
        47: (mu**-down - mu ** -(down + up)) / (1 - mu ** -(down + up)),
        52: ((1 - a) * ln(1 / b, mu) - a * ln(1 / a, nu)) / (1 - 2 * q),
        53: ((1 - b) * ln(1 / a, nu) - b * ln(1 / b, mu)) / (2 * p - 1),
        74: -ln(b) / h(q, p),
        75: -ln(a) / h(p, q),
        76: ln(1 / b, mu) / (1 - 2 * q),
        77: ln(1 / a, nu) / (2 * p - 1),
    }
    forms = [f for centre in result.formulas.values() for each in centre.values() for f in each]
    assert {form.equation: form.value for form in forms} == pytest.approx(printed, rel=1e-8, abs=0)


def test_a_fair_coin_on_the_wire_uses_equation_39():
    result = analyze(coin(0.8, 0.2, (0, 0.375)), WALD)
    forms = {form.equation: form.value for form in result.formulas["efc"]["h1"]}
    assert forms == pytest.approx({39: 25, 47: 0.5})


def test_asymptotic_forms_need_no_symmetry():
    result = analyze(coin(0.85, 0.35, (0.02, 0.15), 1e-80))
    for name, centre in result.centres.items():
        for truth, forms in result.formulas[name].items():
            exact = getattr(centre, truth).samples.value
            assert [form.value for form in forms] == pytest.approx([exact, exact], rel=0.01)


@pytest.mark.parametrize(
    ("p", "q", "flip"), [(0.8, 0.4, (0, 0.1)), (0.4, 0, (0, 0.2)), (1, 0, (0.1, 0)), (1, 0, (0, 0))]
)
def test_simulation_agrees(p, q, flip):
    scenario = coin(p, q, flip, 0.02, trials=40_000)
    exact, run = analyze(scenario), netsim.run(scenario)
    json.dumps(exact.to_dict(), allow_nan=False)
    for name, centre in run.centres.items():
        for truth in ("h0", "h1"):
            for figure in ("samples", "error"):
                seen = getattr(getattr(centre, truth), figure)
                value = getattr(getattr(exact.centres[name], truth), figure).value
                assert abs(value - seen.value) <= seen.high - seen.low + 1e-9


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            {"sensors": [{"source": {"kind": "gaussian", "shift": s}} for s in (1, 2)]},
            "unlike.*netsim run",
        ),
        ({"centres.efc.link.loss": 1}, "every packet is lost on the way to efc"),
        ({"race.cover": 4}, "race"),
        ({"centres.efc.kind": "learning"}, "as it learns"),
        ({"centres.efc.rule": "fixed", "centres.efc.samples": 9}, "not an SPRT"),
        ({"sensors.0.faults": [{"kind": "stuck", "sensors": [0]}]}, "stuck"),
        ({"sensors.0.source": {"kind": "correlated", "rho_y": 0.8}}, "side information"),
        ({"sensors.0.quantizer.public_at": 99}, "efc believes"),
    ],
)
def test_refusals(keys, cause):
    with pytest.raises(netsim.InputError, match=f"paper/plain: .*{cause}"):
        analyze("paper/plain", keys)


def test_command_line(cli):
    done = cli("analyze", "paper/plain", "--set", "sensors.0.flip=[0, 0.1]", "--json")
    outcome = json.loads(done.stdout)["centres"]["efc"]["h0"]
    assert outcome == {
        "samples": {"value": pytest.approx(62.973307)},
        "error": {"value": pytest.approx(5.92034939e-07)},
    }
    assert "62.973 (36)" in str(analyze("paper/optimal"))


def test_there_is_no_gap_without_a_legitimate_centre():
    spies = {"centres": {"naive": {"kind": "mismatched"}, "insider": {"kind": "informed"}}}
    for answer in (analyze("paper/optimal", spies), netsim.run("paper/optimal", spies, trials=50)):
        assert [centre.gap for centre in answer.centres.values()] == [None, None]
