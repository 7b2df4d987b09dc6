import numpy as np
import pytest
from scipy import stats

from agents import rng as streams
from agents.distributions import Continuous, Discrete, Normal
from agents.quantizer import Thresholds, most_telling_threshold
from agents.rng import draw, exponential, high_half, low_half, stream_key, trial_key, uniform
from agents.sensor import SensorDesign, bit_flips, cdf_of, emit, flip


def test_splitmix64_known_answers():
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    assert [draw(1234567, counter) % 2**64 for counter in range(4)] == expected
    assert draw(0, 0) % 2**64 == 0xE220A8397B1DCDAF


def word(seed=1, trial=0, hypothesis=0, sensor=7, purpose=streams.READING, counter=0):
    return draw(stream_key(trial_key(seed, trial, hypothesis), sensor, purpose), counter)


@pytest.mark.parametrize(
    "neighbour",
    [{"seed": 2}, {"trial": 1}, {"hypothesis": 1}, {"sensor": 8}, {"purpose": streams.TIMING}],
)
def test_neighbouring_streams_are_independent(neighbour):
    pairs = [(word(counter=n), word(counter=n, **neighbour)) for n in range(20_000)]
    cells = [8 * (high_half(one) >> 29) + (high_half(other) >> 29) for one, other in pairs]
    assert stats.chisquare(np.bincount(cells, minlength=64)).pvalue > 1e-3


@pytest.mark.parametrize("varied", ["seed", "trial", "sensor", "counter"])
def test_the_halves_of_a_word_are_uniform_and_independent(varied):
    words = [word(**{varied: n}) for n in range(20_000)]
    cells = [8 * (high_half(each) >> 29) + (low_half(each) >> 29) for each in words]
    assert stats.chisquare(np.bincount(cells, minlength=64)).pvalue > 1e-3


def test_exponential_is_minus_the_logarithm():
    halves = np.unique(np.geomspace(1, 2**32, 2000).astype(np.int64) - 1)
    expected = -np.log((halves + 0.5) / 2**32)
    assert [exponential(half) for half in halves] == pytest.approx(expected, rel=1e-11, abs=1e-15)


@pytest.mark.parametrize(
    "law", [Normal(1, 2), Continuous(stats.gamma(2)), Discrete(np.array([3, 0.5, 0.5, -1, 2]))]
)
def test_cuts_give_the_symbol_of_the_reading_that_is_never_formed(law):
    quantizer = Thresholds((0.5, 2.0))
    flips = np.array([[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0, 0, 1]])
    words = [word(counter=n) for n in range(3000)]
    symbols = quantizer.encode(law.reading(np.array([uniform(high_half(w)) for w in words])))
    slow = [flip(symbol, each, cdf_of(flips)) for symbol, each in zip(symbols, words, strict=True)]
    fast = [emit(each, cdf_of(quantizer.pmf(law)), cdf_of(flips)) for each in words]
    assert fast == slow
    assert stats.chisquare(np.bincount(fast), 3000 * quantizer.pmf(law) @ flips).pvalue > 1e-3


def test_equations_7_and_8():
    bit = Thresholds((0.5,))
    sensor = SensorDesign((Normal(0, 1), Normal(1, 1)), bit, bit, bit_flips(0.02, 0.1))
    expected = [0.88 * stats.norm.sf(0.5) + 0.02, 0.88 * stats.norm.sf(-0.5) + 0.02]
    assert sensor.wire_pmf[:, 1] == pytest.approx(expected, rel=1e-14)


def test_a_rare_symbol_keeps_its_digits():
    pmf = Thresholds((-9.0, 9.0)).pmf(Normal(0, 1))
    assert pmf[[0, 2]] == pytest.approx([stats.norm.sf(9)] * 2, rel=1e-12, abs=0)


def test_the_default_threshold_of_a_shift_is_its_midpoint():
    assert most_telling_threshold(Normal(0, 1), Normal(1, 1)) == pytest.approx(0.5, abs=0.02)
