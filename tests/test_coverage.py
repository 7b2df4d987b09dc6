"""Printed 95% intervals cover the truth, over seeds, where outcomes are skewed or dependent."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import netsim
from netsim import meters, quantizers
from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine
from netsim.estimates import Sums, share
from netsim.meters.shares import clustered_share
from netsim.results import replicates
from netsim.results.summary import summarise
from netsim.results.tally import Tally

GAUSSIAN = {"kind": "gaussian"}


def results(scenario, seeds, trials=1):
    """`netsim.run` for each seed, with one calibration for all."""
    prepared = prepare(scenario)
    for seed in seeds:
        plan, tally = replace(prepared, config=prepared.config._replace(seed=seed)), Tally()
        for hypothesis in plan.hypotheses:
            tally.add(Tally.of(plan, choose_engine(plan).simulate(plan, hypothesis, range(trials))))
        yield summarise(plan, tally, "compiled")


def stream(network, duration, **group):
    return netsim.Scenario(
        sensors=[{"source": GAUSSIAN, **group}],
        centres={"lfc": {}},
        test={"alpha": 0.2, "beta": 0.2},
        network=network,
        monitor={"duration": duration},
    )


def assert_covers(estimates, truth, least=0.9, widest=3):
    """And is no wider than so many times the estimates' own spread asks."""
    assert np.mean([each.low <= truth <= each.high for each in estimates]) >= least
    width = np.median([each.high - each.low for each in estimates])
    assert width <= widest * 3.92 * np.std([each.value for each in estimates])


@pytest.mark.parametrize("budget", [1e6, 1e4], ids=["whole replicates", "shortened"])
def test_one_stream_of_periodic_sensors_covers_the_mean_over_phases(monkeypatch, budget):
    monkeypatch.setattr(replicates, "_BUDGET", budget)
    scenario = stream({"mac": "aloha", "airtime": 0.012}, 100, count=30)
    runs = list(results(scenario, range(50)))
    assert_covers([run.network.delivery_ratio for run in runs], (1 - 2 * 0.012) ** 29)
    spacings = [run.centres["lfc"].false_alarms.mean_time for run in runs]
    assert_covers(spacings, stats.hmean([each.value for each in spacings]))


def test_a_clash_of_phases_that_no_stream_showed_is_allowed_for():
    runs = results(stream({"mac": "aloha", "airtime": 0.01}, 20, count=3), range(50), trials=20)
    assert_covers([run.network.delivery_ratio for run in runs], 0.98**2)


@pytest.mark.parametrize("budget", [1e6, 2e4], ids=["whole replicates", "shortened"])
def test_one_stream_with_bursty_loss(monkeypatch, budget):
    monkeypatch.setattr(replicates, "_BUDGET", budget)
    runs = results(stream({"loss": 0.3, "burst": 20}, 4000), range(50))
    assert_covers([run.network.delivery_ratio for run in runs], 0.7, widest=1.6)


def test_latency_in_one_stream_under_csma():
    scenario = stream({"mac": "csma", "airtime": 0.02, "retries": 2}, 30, count=20)
    truth = netsim.run(scenario, trials=500, seed=999).network.latency
    runs = list(results(scenario, range(50)))
    for name, quantile in truth.items():
        assert_covers([run.network.latency[name] for run in runs], quantile.value, widest=4)


def test_a_stream_that_cannot_be_replicated_has_no_interval_and_says_so(monkeypatch):
    monkeypatch.setattr(replicates, "_BUDGET", 1e4)
    monkeypatch.setattr(replicates, "_SLIGHT", 1e3)
    result = netsim.run(stream({"mac": "aloha", "airtime": 0.01}, 200, count=9, mean_life=500))
    assert result.network.delivery_ratio.low is result.network.latency["p50"].low is None
    assert "have no interval" in str(result)


@pytest.mark.parametrize("count", [3, 10, 30])
def test_means_of_few_waiting_times(count):
    draws = np.random.default_rng(count).exponential(1e6, (2000, count)).astype(np.int64)
    assert_covers([Sums.of(each).mean(1e6) for each in draws], 1, least=0.94, widest=4)


def test_samples_that_are_nearly_always_the_same():
    source = {"kind": "bernoulli", "p": 0.98, "q": 0.02}
    scenario = netsim.Scenario(sensors=[{"source": source}], centres={"lfc": {}})
    samples = [run.centres["lfc"].h0.samples for run in results(scenario, range(200), trials=30)]
    assert_covers(samples, 2 / (0.98**2 + 0.02**2))  # the gambler's ruin, two steps each way


@pytest.mark.parametrize(("homes", "shape"), [(12, (0.5, 0.2)), (40, (0.1, 1.9)), (40, (5, 95))])
def test_shares_of_windows_whose_homes_differ(homes, shape):
    random, labels = np.random.default_rng(homes), np.repeat(np.arange(homes), 26)
    rates = random.beta(*shape, (500, homes))[:, labels]
    shares = [clustered_share(hits, labels) for hits in random.random(rates.shape) < rates]
    assert_covers(shares, shape[0] / sum(shape), least=0.93)


def test_an_audit_counts_homes_where_no_fault_was_missed(tmp_path):
    meters.generate(tmp_path / "homes.parquet", homes=12, days=84)
    audit = meters.audit(tmp_path / "homes.parquet")
    caught = audit.detectors["netsim"].faults["zeroed"].caught
    assert caught.value == 1
    assert caught.low <= share(audit.monitored, audit.monitored).low


def test_a_quantizers_figures_from_few_rows():
    grid, covered = np.linspace(-6, 6, 601), []
    weights = stats.norm.pdf(grid) / stats.norm.pdf(grid).sum()
    given_y = stats.norm.pdf(grid, 0.8 * grid[:, None], 0.6)
    given_y /= given_y.sum(axis=1, keepdims=True)
    for seed in range(60):
        x, noise = np.random.default_rng(seed).standard_normal((2, 2000))
        fitted = quantizers.fit(x, 0.8 * x + 0.6 * noise, goal="recover-x", levels=4)
        pmf = fitted.probabilities(grid)
        leakage = weights @ stats.entropy(given_y @ pmf, weights @ pmf, base=2, axis=1)
        low, high = fitted.report.intervals["leakage"]
        covered.append(low <= leakage <= high)
    assert np.mean(covered) >= 0.9
