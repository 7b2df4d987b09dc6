"""Sources with memory against their theory, and the centre that knows of it."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import netsim
from agents.memory.contexts import CONTEXTS, PAST, REACH, codes_of, recall
from agents.memory.processes import normal
from tests.memory.homes import scenario

MARKOV = {"kind": "markov", "h0": [0.05, 0.2], "h1": [0.2, 0.05]}
ROUGH = {"loss": 0.3, "jitter": 2.0}


def gaussian(auto=0.0, cross=0.0):
    return {"kind": "gaussian", "autocorrelation": auto, "cross_correlation": cross}


def readings_of(source, sensors, turns, hypothesis="h0", **group):
    seen = []

    class Spy:
        def __init__(self, usual):
            self.usual = usual
            seen.append(self.__dict__.setdefault("own", []))

        def encode(self, time, reading):
            self.own.append(reading)
            return []

    given = scenario(source, sensors, group=group, centres={"lfc": {"thresholds": "wald"}})
    custom = netsim.Custom(encoders={"m": Spy})
    overrides = {"test.max_time": turns}
    netsim.build_world(given, overrides, hypothesis=hypothesis, custom=custom).run()
    return np.array(seen)


def test_normal_variates_are_the_quantiles():
    halves = np.array([0, 1, 77, 2**20, 2**30, 2**31 - 1, 2**31, 3 * 2**30, 2**32 - 2**12])
    found = [normal(half) for half in halves.tolist()]
    assert found[3:] == pytest.approx(stats.norm.ppf((halves[3:] + 0.5) / 2**32), abs=1e-4)
    assert found == sorted(found)


def test_gaussian_readings_have_the_correlations_that_are_asked_for():
    source = gaussian(0.6, 0.3) | {"shift": 5, "sigma": 2}
    first, second = readings = readings_of(source, 2, 8000, "h1")
    assert (readings.mean(), readings.std()) == pytest.approx((5, 2), abs=0.12)
    lags = [np.corrcoef(first[:-lag], first[lag:])[0, 1] for lag in (1, 2)]
    assert lags == pytest.approx([0.6, 0.36], abs=0.04)
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(0.3, abs=0.05)


def test_a_chain_changes_as_often_as_is_asked():
    (bits,) = readings_of(MARKOV, 1, 10_000)
    changes = [np.mean(bits[1:][bits[:-1] == before] != before) for before in (0, 1)]
    assert changes == pytest.approx([0.05, 0.2], rel=0.15)


@pytest.mark.parametrize("levels", [2, 3])
@given(st.lists(st.tuples(st.integers(-1, 2), st.floats(0, REACH - 1)), min_size=1, max_size=90))
def test_the_statistic_does_not_depend_on_the_order_of_arrival(levels, turns):
    llrs = np.random.default_rng(1).integers(-999, 999, (CONTEXTS, levels))
    bits, turns = np.array([0, 1, 1][:levels]), [(min(s, levels - 1), d) for s, d in turns]
    tape = np.array([[symbol] for symbol, _ in turns], np.int16)
    codes = codes_of(tape, bits, len(tape))
    arrivals = sorted((seq + delay, seq, s) for seq, (s, delay) in enumerate(turns) if s >= 0)
    past = np.zeros(PAST, np.int64)
    total = sum(recall(past, llrs, seq, symbol, bits[symbol])[0] for _, seq, symbol in arrivals)
    assert total == llrs.ravel()[codes[codes >= 0]].sum()


@pytest.mark.parametrize("network", [{}, ROUGH], ids=["ideal", "rough"])
@pytest.mark.parametrize(("auto", "cross"), [(0.5, 0), (0.9, 0), (0, 0.3)])
def test_errors_keep_their_bounds_on_half_the_samples_of_skipping(auto, cross, network):
    # A rough network parts the readings that vary together, so the thresholds have more to spare.
    least, trials = (0.001, 60_000) if cross and network else (0.002, 8000)
    result = netsim.run(scenario(gaussian(auto, cross), 10, network=network), trials=trials)
    for centre in result.centres.values():
        assert centre.calibration == "simulated"
        assert least < max(centre.h0.error.value, centre.h1.error.value) <= 0.01
    assert result.centres["efc"].gap.low > 0
    if auto:
        independent = netsim.analyze(scenario(gaussian())).centres["lfc"]
        skip, kept = math.ceil(math.log(0.01) / math.log(auto)), 1 - network.get("loss", 0)
        for key in ("h0", "h1"):
            skipping = getattr(independent, key).samples.value * (1 + (skip - 1) * kept)
            assert getattr(result.centres["lfc"], key).samples.value < skipping / 2


def test_the_paper_s_test_fails_where_the_one_with_memory_holds():
    naive = {"memory": False, "thresholds": "wald"}
    result = netsim.run(scenario(gaussian(0.9), centres={"lfc": {}, "naive": naive}), trials=3000)
    assert result.centres["naive"].h0.error.low > 0.1 > 0.01 > result.centres["lfc"].h0.error.value


def test_a_chain_is_told_by_its_changes_alone_nearly_as_fast_as_theory_allows():
    source = {"kind": "markov", "h0": [0.1, 0.1], "h1": [0.3, 0.3]}
    centre = netsim.run(scenario(source, group={"flip": [0, 0]})).centres["lfc"]
    least = 0.98 * math.log(99) / stats.entropy([0.1, 0.9], [0.3, 0.7])
    assert least < centre.h0.samples.value < 1.3 * least
    assert centre.h0.error.value <= 0.01


@pytest.mark.parametrize("rule", [{"rule": "fixed", "samples": 150}, {"rule": "cusum"}])
def test_other_rules_keep_their_false_alarms(rule):
    duration = 1e7 if "samples" in rule else 1e6  # long enough for dozens of alarms
    stream = {"monitor": {"duration": duration}, "centres": {"lfc": rule}}
    centre = netsim.run(scenario(gaussian(0.8), bound=0.002, **stream)).centres["lfc"]
    chances = duration / rule.get("samples", 1)
    assert 0.0002 < centre.false_alarms.count / chances <= 0.0025


@pytest.mark.parametrize(
    "changes",
    [
        {"network": ROUGH | {"bit_error": 0.02}},
        {"network": ROUGH, "monitor": {"duration": 300, "change_at": 150}},
        {"network": {"mac": "aloha", "airtime": 0.05, "retries": 2, "symbols_per_packet": 3}},
        {"race": {}, "centres": {"lfc": {}, "efc": {"kind": "learning"}}},
    ],
    ids=["links", "stream", "aloha", "race"],
)
@pytest.mark.parametrize("source", [gaussian(0.5, 0.3), MARKOV], ids=["gaussian", "markov"])
def test_the_engines_agree(source, changes):
    given = scenario(source, 3, **changes)
    compiled, simpy = (netsim.run(given, trials=6, engine=each) for each in ("compiled", "simpy"))
    assert compiled.to_dict() | {"engine": "simpy"} == simpy.to_dict()


def test_groups_with_and_without_memory_keep_the_bounds_together():
    groups = [{"source": gaussian(0.9), "count": 2}, {"source": gaussian(), "period": 5}]
    given = netsim.Scenario.model_validate({"sensors": groups, "test": {"alpha": 0.01}})
    result = netsim.run(given, trials=4000)
    assert result.centres["lfc"].h0.error.value <= 0.01
    assert (
        len({netsim.run(given, trials=5, engine=e).fingerprint for e in ("compiled", "simpy")}) == 1
    )


def test_nothing_exact_is_claimed():
    given = scenario(gaussian(0.5))
    with pytest.raises(netsim.InputError, match="no exact analysis, because its readings have mem"):
        netsim.analyze(given)
    with pytest.raises(netsim.InputError, match="a source with memory"):
        netsim.run(given, rare=True)
    design = netsim.design(given, (0.3, 0.3), method="paper")
    measured = netsim.run(design.scenario).centres
    assert not design.exact
    assert design.samples["lfc"][0] == measured["lfc"].h0.samples.value
    assert design.gap == pytest.approx(measured["efc"].gap.value)
