import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import netsim
from agents.meters import fits
from netsim import meters
from netsim.errors import InputError

SAMPLES = Path(__file__).parent / "samples"
LAWS = {
    "normal": stats.norm(5, 2),
    "log-normal": stats.lognorm(0.8, scale=300),
    "weibull": stats.weibull_min(3, scale=0.2),
    "logistic": stats.logistic(-1e4, 2e3),
    "log-logistic": stats.fisk(2.5, scale=40),
    "gamma": stats.gamma(2, scale=1e-3),
    "t": stats.t(3, 100, 10),
}


@pytest.mark.parametrize("name", LAWS)
def test_each_law_is_recovered_with_scipys_statistic(name):
    readings = LAWS[name].rvs(4000, random_state=1)
    found = meters.fit(readings, law=name).best
    assert found.ks == pytest.approx(stats.kstest(readings, found.law().below).statistic)
    quartiles = np.array([0.25, 0.5, 0.75])
    assert LAWS[name].cdf(found.law().reading(quartiles)) == pytest.approx(quartiles, abs=0.02)


def test_zeros_count_against_a_positive_law():
    readings = np.append(np.zeros(500), LAWS["log-normal"].rvs(2000, random_state=0))
    found = meters.fit(readings, law="log-normal")
    assert (found.not_positive, found.best.ks) == (500, pytest.approx(0.2, abs=0.005))


def test_the_joint_statistic_is_the_distance_between_known_laws():
    same = np.repeat(np.random.default_rng(0).random((20_000, 1)), 2, axis=1)
    apart = np.random.default_rng(1).random((20_000, 2))
    assert fits.joint_ks_statistic(same, apart) == pytest.approx(0.25, abs=0.015)  # u - u^2


def test_the_multivariate_log_normal_is_recovered():
    covariance = [[0.5, 0.3], [0.3, 0.8]]
    vectors = np.exp(np.random.default_rng(0).multivariate_normal([1, -2], covariance, 5000))
    found = meters.fit(vectors, law="log-normal").best
    assert np.cov(np.log(found.sample(20_000)).T) == pytest.approx(np.array(covariance), abs=0.04)
    assert found.law(1).below(np.exp([-2.0])) == pytest.approx([0.5], abs=0.02)
    assert found.ks < 0.02


def test_the_t_copula_is_recovered_whatever_its_margins():
    points = stats.multivariate_t(shape=[[1, 0.6], [0.6, 1]], df=4).rvs(4000, random_state=0)
    vectors = np.column_stack([np.arctan(points[:, 0]), points[:, 1] ** 3])
    found = meters.fit(vectors, law="t-copula").best
    assert found.model.correlation[0][1] == pytest.approx(0.6, abs=0.03)
    assert found.model.freedom == pytest.approx(4, abs=1)
    drawn = found.sample(4000)
    assert stats.kendalltau(*drawn.T).statistic == pytest.approx(
        2 / np.pi * np.arcsin(0.6), abs=0.03
    )
    assert stats.ks_2samp(drawn[:, 1], vectors[:, 1]).statistic < 0.03


def test_the_printed_source_runs_in_a_scenario(saved):
    readings = LAWS["log-normal"].rvs(1500, random_state=0)
    found = meters.fit(saved("watts\n" + "\n".join(map(str, readings))))
    assert found.best.name == "log-normal"
    line = str(found).splitlines()[-1]
    assert tomllib.loads(line)["source"]["h1"]["scale"] == pytest.approx(150, rel=0.06)
    h0, _ = netsim.load(saved(f"[[sensors]]\n{line}", "s.toml")).sensors[0].source.distributions()
    assert h0.below(readings) == pytest.approx(found.best.law().below(readings), abs=1e-5)


def test_vectors_come_from_neighbours_and_successive_readings(street):
    table = meters.read(street).values.reshape(12, -1)
    found = meters.fit(street, home="synthetic-01", with_mean=True, successive=2, law="normal")
    expected = [rows[lag::2].mean() for lag in (0, 1) for rows in (table[0], table.mean(axis=0))]
    assert found.best.model.mean == pytest.approx(expected)
    with pytest.raises(InputError, match="choose one with --home"):
        meters.fit(street)
    with pytest.raises(InputError, match="readings that vary"):
        meters.fit(np.ones(100))


@pytest.mark.parametrize("name", ["single", "log-normal", "t-copula"])
def test_stored_fits_of_version_1_open(name, tmp_path):
    found = meters.load_fit(SAMPLES / f"fit-{name}-v1.json")
    median = found.law().reading(np.array([0.5]))[0]
    assert median == pytest.approx(np.exp(1), rel=0.15)
    assert np.median(found.sample(2000)[:, 0]) == pytest.approx(median, rel=0.1)
    found.save(tmp_path / "again.json")
    assert meters.load_fit(tmp_path / "again.json") == found
