"""Random numbers that are functions of their names.

A word of 64 random bits is ``draw(stream_key(trial_key(seed, trial, hypothesis), sensor,
purpose), counter)``, with `draw_reading` for a sensor's readings. Nothing has state, so the order
in which words are drawn, and what else is drawn, change nothing.

Words and keys are signed 64-bit integers, as Python hands them to numba.
"""

import hashlib
import math
from typing import Any

import numpy as np

from agents._jit import inner, rule

HALF_RANGE = 1 << 32
"""How many values half a word takes. Probabilities are simulated to the nearest 1 / HALF_RANGE."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIERS = np.uint32(0xED5AD4BB), np.uint32(0xAC4C1B51), np.uint32(0x31848BAB)
"""Those of Wellons's hash triple32."""
_SIGN_BITS = -(1 << 63) | 1 << 31
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LN2 = math.log(2)


def name_key(name: str) -> int:
    """A name as a number, the same on every machine, with room to add an index to it."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 2


READING = name_key("reading")
TIMING = name_key("timing")


@rule
def mix(word: int) -> int:
    """SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    bits = np.uint64(word)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@rule
def skip(key: int, count: int) -> int:
    """The key of the stream that starts `count` words later."""
    return np.int64(np.uint64(key) + np.uint64(count) * _GOLDEN)  # type: ignore[return-value]


@rule
def draw(key: int, counter: int) -> int:
    """Output number `counter`, from 0, of the SplitMix64 generator seeded with `key`."""
    return mix(skip(key, counter + 1))


@inner
def _feistel_round(source: Any, target: Any, multiplier: Any) -> tuple[Any, Any]:
    product = np.uint32(source * multiplier)
    return product, np.uint32(target + (product ^ (product >> np.uint32(16))))


@inner
def reading_halves(high: Any, low: Any, counter: int) -> tuple[Any, Any]:
    """`draw_reading` from a key's unsigned halves: the word's halves, less HALF_RANGE / 2.

    They are signed because AVX2 compares only signed numbers.
    """
    offset = skip(0, counter + 1)
    high, low = np.uint32(high ^ np.uint32(offset >> 32)), np.uint32(low ^ np.uint32(offset))
    low, high = _feistel_round(low, high, _MULTIPLIERS[0])
    high, low = _feistel_round(high, low, _MULTIPLIERS[1])
    low, high = _feistel_round(low, high, _MULTIPLIERS[2])
    return np.int32(high), np.int32(low)


@inner
def word_of(high: Any, low: Any) -> int:
    """The word that such halves make."""
    return np.int64(np.uint64(high) << np.uint64(32) | np.uint32(low)) ^ _SIGN_BITS  # type: ignore[return-value]


@rule
def draw_reading(key: int, counter: int) -> int:
    """Word number `counter` of a READING stream, whose key must come from `stream_key`.

    Most words are readings, and neither AVX2 nor NEON multiplies 64-bit numbers. So this is a
    permutation of 64 bits made of 32-bit products: three rounds of a Feistel network, on the key
    XOR a Weyl sequence.
    """
    high, low = reading_halves(np.uint32(key >> 32), np.uint32(key), counter)
    return word_of(high, low)


@rule
def trial_key(seed: int, trial: int, hypothesis: int) -> int:
    """The key from which all of one trial's streams follow."""
    return draw(draw(seed, hypothesis), trial)


@rule
def stream_key(trial: int, sensor: int, purpose: int) -> int:
    """The key of one stream. `sensor` is the `name_key` of its group plus its index there."""
    return mix(np.int64(np.uint64(trial) + np.uint64(sensor) + np.uint64(purpose)))  # type: ignore[arg-type]


@rule
def high_half(word: int) -> int:
    """A word's upper 32 bits."""
    return (word >> 32) & (HALF_RANGE - 1)


@rule
def low_half(word: int) -> int:
    """A word's lower 32 bits."""
    return word & (HALF_RANGE - 1)


@rule
def uniform(half: int) -> float:
    """Half a word as a number strictly between 0 and 1."""
    return (half + 0.5) / HALF_RANGE


@rule
def exponential(half: int) -> float:
    """Half a word as an exponential variate of mean 1: -ln(uniform(half)), to 1e-11.

    The series vectorises, and unlike the system's logarithm it gives the same bits everywhere.
    """
    bits = np.float64(uniform(half)).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    tail = 1 / 7 + square * (1 / 9 + square * (1 / 11 + square * (1 / 13)))
    atanh = ratio * (1 + square * (1 / 3 + square * (1 / 5 + square * tail)))
    return float(-exponent * _LN2 - 2 * atanh)


def threshold_of(chance: float) -> int:
    """The number that half a word falls below with this chance."""
    return round(chance * HALF_RANGE)
