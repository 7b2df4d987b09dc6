"""Tests that start anywhere in a recording, with no contexts, as trials and a new centre's do.

They can err far more often than tests that follow one another. Those are mostly short ones in quiet
stretches, while a random start falls in a misleading stretch in proportion to its length.
"""

import math
from typing import NamedTuple

import numpy as np

from agents._jit import kernel
from agents.arrays import Floats, Ints, Tape
from agents.memory.contexts import context_of
from agents.packet import MISSING

_PILOT, _FEWEST, _OVERLAP = 64, 256, 8
_EXTRA_TURNS = 1 << 12
"""A test that has gone once round the tape and this much further is left undecided."""


class Started(NamedTuple):
    """Tests in the order of their starts."""

    peaks: Floats
    """The furthest that each strayed upward or, at a fixed length, where it ended."""
    lengths: Ints


class Playback(NamedTuple):
    """A tape that is played round and round, and the step of each of its symbols."""

    tape: Tape
    bits: Ints
    llrs: Floats
    """[part, context * levels + symbol]"""
    parts: Ints
    """The part that each turn belongs to."""
    sensors: int
    """With one column, so many play it, each from its own start."""

    def enough(self, depth: float, height: float, samples: int | None) -> int:
        """So many tests that more would only overlap them."""
        length = max(self.tests(_PILOT, depth, height, samples).lengths.mean(), _OVERLAP)
        return max(_FEWEST, int(_OVERLAP * self.tape.size / length))

    def tests(self, count: int, depth: float, height: float, samples: int | None) -> Started:
        """Each ends on falling to -depth or reaching height, or else has a fixed length."""
        turns, columns = self.tape.shape
        random = np.random.default_rng(0)
        places = random.integers(turns, size=(count, max(self.sensors, columns)))
        spaced = (np.arange(count) + random.random(count)) * turns / count
        places[:, :columns] = spaced[:, None]
        found = Started(np.zeros(count), np.zeros(count, np.int64))
        ends = (math.inf, math.inf, samples) if samples else (float(depth), float(height), 0)
        _play(*self[:4], places, np.empty((2, places.shape[1]), np.int64), *ends, *found)
        return found


@kernel
def _play(
    tape: Tape,
    bits: Ints,
    llrs: Floats,
    parts: Ints,
    places: Ints,
    past: Ints,
    depth: float,
    height: float,
    samples: int,
    peaks: Floats,
    lengths: Ints,
) -> None:
    sensors = places.shape[1]
    for test in range(len(places)):
        statistic, peak, length, sensor, turn = 0.0, 0.0, 0, 0, 0
        while -depth < statistic < height and turn < len(tape) + _EXTRA_TURNS + samples:
            row = places[test, sensor]
            symbol = tape[row, sensor if tape.shape[1] > 1 else 0]
            ones, known = (past[0, sensor], past[1, sensor]) if turn else (0, 0)
            came = symbol != MISSING
            if came:
                statistic += llrs[parts[row], context_of(ones, known) * len(bits) + symbol]
                peak, length = max(peak, statistic), length + 1
                if length == samples:
                    break
            past[0, sensor], past[1, sensor] = ones << 1 | bits[symbol] & came, known << 1 | came
            places[test, sensor] = row + 1 if row + 1 < len(tape) else 0
            sensor, turn = (sensor + 1, turn) if sensor + 1 < sensors else (0, turn + 1)
        peaks[test], lengths[test] = statistic if samples else peak, length
