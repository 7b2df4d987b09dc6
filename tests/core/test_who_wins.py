"""The lead, who is first, and censored means, against the trials themselves."""

import json
import re

import duckdb
import numpy as np
import pytest
from scipy import stats

import netsim
from netsim.results.findings import answer
from netsim.results.frames import FlatTable

DEAF = {"centres.efc.link.loss": 1, "test.max_time": 30}


def trials_of(folder, column):
    table = duckdb.read_parquet(str(folder / "trials.parquet")).df()
    index = [name for name in ("hypothesis", "trial") if name in table]
    return table.astype({"centre": str}).pivot(index=index, columns="centre", values=column)


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("lossy-star", {"test.prior_h1": 0.2, "test.alpha": 0.1, "test.beta": 0.1}),
        ("paper/optimal", {"test.max_time": 5}),
        ("network/eavesdropper", {}),
    ],
)
def test_lead_and_first_are_those_of_the_trials(tmp_path, scenario, overrides):
    result = netsim.run(scenario, overrides, trials=1000, out=tmp_path)
    times, decisions = trials_of(tmp_path, "time"), trials_of(tmp_path, "decision")
    efc, prior = result.centres["efc"], result.scenario.test.prior_h1
    leads = times.efc - times.lfc
    first = decisions.efc.notna() & (decisions.lfc.isna() | (leads < 0))
    assert efc.lead.value == pytest.approx((1 - prior) * leads.h0.mean() + prior * leads.h1.mean())
    error = np.hypot((1 - prior) * stats.sem(leads.h0), prior * stats.sem(leads.h1))
    assert efc.lead.high - efc.lead.value == pytest.approx(1.96 * error, rel=0.01)
    for truth in ("h0", "h1"):
        outcome, wrong = getattr(efc, truth), decisions.efc[truth] != truth
        assert outcome.first.value == first[truth].mean()
        assert outcome.first_wrong.value == (first[truth] & wrong).mean()
    assert {"lead", "summary"}.isdisjoint(result.to_dict()["centres"]["lfc"])


def test_a_delay_on_one_link_is_the_lead_though_the_gap_is_nothing():
    for link, lead, first in (("efc", 3, 0), ("lfc", -3, 1)):
        efc = netsim.run("paper/plain", {f"centres.{link}.link.delay": 3}, trials=50).centres["efc"]
        assert (efc.gap.value, efc.lead.value, efc.h0.first.value) == (0, lead, first)


def test_the_figures_do_not_depend_on_the_engine_or_the_threads():
    ways = ({"threads": 1}, {"threads": 3}, {"engine": "simpy"})
    one, *others = (netsim.run("lossy-star", trials=20, **way).centres for way in ways)
    assert others == [one, one]


@pytest.mark.parametrize(
    ("overrides", "bound", "sentence"),
    [
        ({}, None, r"lfc decides 0\.\d+ ± 0\.\d+ s before efc on average; efc is first in \d"),
        ({"centres.efc.kind": "informed"}, None, "at the same moment; efc is never first"),
        (
            {"centres.efc.thresholds": [-0.5, 0.5]},
            None,
            r"efc decides 5\..* before lfc .* first in 100% of trials \(but wrong in 3\d",
        ),
        (DEAF, "lower", r"lfc decides at least 24\..* efc never decides before the cap\.$"),
        (
            {"centres.efc.link.loss": 1, "race": {}},
            "lower",
            "never decides before the silence and then gets 50% of its guesses wrong",
        ),
        (
            {"centres.lfc.link.loss": 1, "test.max_time": 60},
            "upper",
            "lfc never decides before the cap; efc is first in 100% of trials",
        ),
        ({"test.max_time": 5}, "neither", "The cap hides whether .* undecided at the cap in"),
        ({"test.max_time": 0.1}, "neither", "Neither lfc nor efc decides before the cap"),
    ],
)
def test_the_outcome_is_said_and_a_cut_off_lead_is_a_bound(overrides, bound, sentence):
    result = netsim.run("paper/optimal", overrides, trials=400)
    efc, table = result.centres["efc"], FlatTable()
    assert efc.lead.bound == bound
    assert re.search(sentence, efc.summary)
    table.add({}, result.to_dict())
    assert efc.summary in answer(table)
    assert efc.summary in " ".join(str(result).split())


def test_a_censored_mean_is_marked_everywhere():
    result = netsim.run("paper/optimal", DEAF, trials=50)
    lfc, efc = json.loads(json.dumps(result.to_dict()))["centres"].values()
    assert efc["h0"]["time"] == {"value": 30, "low": 30, "high": 30, "bound": "lower"}
    assert "bound" not in lfc["h0"]["time"]
    frame = result.to_frame()
    for column in ("samples_bound", "time_bound", "lead_bound"):
        assert frame[column].fillna("").tolist() == ["", "", "lower", "lower"]
    study = netsim.sweep("paper/optimal", DEAF | {"trials": 50}, grid={"seed": [1, 2]})
    assert re.search(r"lead over efc is (≥ 24|24.* s or more)", study.to_dict()["answer"])
    for text in (str(result), result._repr_html_(), str(study)):
        assert "≥ 30" in text
        assert not re.search(r"(?<!≥ )(?<!cap of )(?<![\d.,])30(?![\d.,])", " ".join(text.split()))


def test_energy_is_a_bound_if_the_legitimate_centre_was_cut_off():
    whole, cut = (netsim.run("network/retries", {"test.max_time": t}, trials=50) for t in (99, 4))
    assert [each.network.energy_per_decision.bound for each in (whole, cut)] == [None, "lower"]


def test_a_recording_under_a_cipher_has_a_lead(tmp_path):
    for name, mean in (("off", 0), ("on", 1)):
        readings = np.random.default_rng(mean).normal(mean, size=4000)
        np.savetxt(tmp_path / f"{name}.csv", readings, header="watts", comments="")
    source = {"kind": "recorded", "h0": tmp_path / "off.csv", "h1": tmp_path / "on.csv"}
    keys = {"sensors.0.source": source, "sensors.0.cipher": "keyed", "sensors.0.count": 1}
    keys |= {"test.alpha": 0.05, "test.beta": 0.05, "centres.efc.kind": "informed"}
    assert netsim.run("paper/optimal", keys, trials=20).centres["efc"].lead.bound == "lower"


def test_a_forced_guess_is_scored_among_the_guesses():
    deaf = netsim.run("paper/optimal", {"centres.efc.link.loss": 1, "race": {}}, trials=40)
    efc = deaf.centres["efc"]
    assert (efc.h0.forced_error.statistic.value, efc.h1.forced_error.statistic.value) == (0, 1)
    hasty = netsim.run("paper/optimal", {"centres.efc.thresholds": [-1, 1], "race": {}}, trials=40)
    assert hasty.centres["efc"].h1.error.value > 0
    assert hasty.centres["efc"].h1.forced_error is None


@pytest.mark.parametrize(("duration", "bound"), [(120, None), (64, "neither")])
def test_on_a_stream_the_race_is_to_notice_the_change(tmp_path, duration, bound):
    monitor = {"monitor": {"duration": duration, "change_at": 60}}
    efc = netsim.run("monitor", monitor, out=tmp_path).centres["efc"]
    delays = trials_of(tmp_path, "delay").fillna(duration - 60)
    assert efc.lead.value == pytest.approx((delays.efc - delays.lfc).mean())
    assert efc.change.first.value == (delays.efc < delays.lfc).mean()
    assert (efc.lead.bound, efc.change.delay.bound) == (bound, bound and "lower")


@pytest.mark.parametrize(
    "overrides", [{"monitor.duration": 20}, {"centres.lfc.kind": "informed"}], ids=str
)
def test_there_is_no_lead_without_a_change_or_a_legitimate_centre(overrides):
    assert netsim.run("paper/optimal", overrides, trials=5).centres["efc"].lead is None
