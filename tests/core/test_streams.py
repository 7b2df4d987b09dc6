import numpy as np
import pytest
from scipy import stats

from agents import rng as streams
from agents._jit import compiled
from agents.distributions import Continuous, Discrete, Normal
from agents.quantizer import Thresholds, most_telling_threshold
from agents.rng import (
    draw,
    draw_reading,
    exponential,
    high_half,
    low_half,
    stream_key,
    trial_key,
    uniform,
)
from agents.sensor import SensorDesign, bit_flips, cdf_of, emit, flip


def test_splitmix64_known_answers():
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    assert [draw(1234567, counter) % 2**64 for counter in range(4)] == expected
    assert draw(0, 0) % 2**64 == 0xE220A8397B1DCDAF


def word(seed=1, trial=0, hypothesis=0, sensor=7, purpose=streams.READING, counter=0):
    generator = draw_reading if purpose == streams.READING else draw
    return generator(stream_key(trial_key(seed, trial, hypothesis), sensor, purpose), counter)


@pytest.mark.parametrize("counter", [0, 1, 2**32, 5 * 10**10])
@pytest.mark.parametrize("key", [0, -1, 2**63 - 1, 0x1234567_89ABCDEF])
def test_a_reading_word_can_be_undone_so_two_keys_never_share_one(key, counter):
    low, high = (half ^ 2**31 for half in divmod(draw_reading(key, counter) % 2**64, 2**32)[::-1])
    for multiplier in (0x31848BAB, 0xAC4C1B51, 0xED5AD4BB):
        high, low = low * pow(multiplier, -1, 2**32) % 2**32, (high - (low ^ low >> 16)) % 2**32
    assert (low << 32 | high) ^ (counter + 1) * 0x9E3779B97F4A7C15 % 2**64 == key % 2**64


@compiled
def reading_words(trials, counters):
    words = np.empty((trials, len(counters)), np.int64)
    for trial in range(trials):
        key = stream_key(trial_key(1, trial, 0), 7, streams.READING)
        for place in range(len(counters)):
            words[trial, place] = draw_reading(key, counters[place])
    return words


@pytest.mark.parametrize("bit", [31, 28, 16])
def test_no_two_halves_in_a_reading_stream_are_correlated(bit):
    counters = np.array([*range(24), *(2**power for power in (5, 8, 16, 24, 31, 32, 33, 35))])
    halves = reading_words(2**17, counters).view(np.uint32)
    signs = (halves >> bit & 1).astype(np.float32) * 2 - 1
    products = (signs.T @ signs)[np.triu_indices(halves.shape[1], 1)]
    scores = np.append(products, signs.sum(axis=0)) / np.sqrt(len(signs))
    assert abs(scores).max() < 5
    assert stats.kstest(scores, "norm").pvalue > 1e-3


def test_the_count_of_ones_in_a_reading_stream_is_binomial_far_into_its_tails():
    ones = (reading_words(2**18, np.arange(32)).view(np.uint32) < 0.3 * 2**32).sum(axis=1)
    pmf = np.diff([0, *stats.binom.cdf(range(6, 34), 64, 0.3), 1])
    assert stats.chisquare(np.bincount(ones.clip(6, 34) - 6), len(ones) * pmf).pvalue > 1e-3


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
