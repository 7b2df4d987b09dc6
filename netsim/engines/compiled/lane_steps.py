"""One step of every lane: a report is made, sent and taken into a test.

Each loop runs over lanes without a branch, on the narrowest integers that will do. numba widens
every result to 64 bits, and a cast back lets the compiler see that fewer were needed.
"""

from typing import Any

import numpy as np

from agents._jit import inner, side_by_side
from agents.arrays import Ints, unsigned
from agents.rng import high_half, reading_halves, word_of
from agents.sensor import as_bit_cdf, cell, emit
from agents.sequential import CODES, LLRS, LOWER, UPPER, between
from netsim.clock import NEVER
from netsim.engines.compiled.lane_state import (
    ARRIVED,
    LAST_HALF,
    PITCH,
    RECEIVED,
    REPORTS,
    STATISTIC,
    STRIDE,
    VECTOR,
    Lanes,
)
from netsim.network.links import transit

_FEW_GROUPS, _FEW_LEVELS = 6, 24


@inner
def report_bits(lanes: Lanes, turn: int, counter: int, bits: Ints, width: int) -> None:
    """`emit` in 32 bits, for sensors that have a `bit_cdf`."""
    highs, lows = lanes.senders[2 * turn], lanes.senders[2 * turn + 1]
    reading_cdf, after_zero, after_one = (lanes.bit_cdf[0],), lanes.bit_cdf[1], lanes.bit_cdf[2]
    for lane in range(width):
        high, low = reading_halves(highs[lane], lows[lane], counter)
        flip_cdf = (after_one if cell(high, reading_cdf) else after_zero,)
        bits[lane] = cell(min(low, np.int32(LAST_HALF - 1)), flip_cdf)  # type: ignore[arg-type]
        side_by_side(VECTOR)


@inner
def report_codes(lanes: Lanes, turn: int, counter: int, codes: Ints, width: int) -> None:
    """For any sensors. A vector pass for each of a few groups or thresholds beats a search."""
    highs, lows, words = lanes.senders[2 * turn], lanes.senders[2 * turn + 1], lanes.kept
    reading_cdf, flip_cdf, levels = lanes.reading_cdf, lanes.flip_cdf, lanes.flip_cdf.shape[2] + 1
    for lane in range(width):
        high, low = reading_halves(highs[lane], lows[lane], counter)
        words[lane], codes[lane] = word_of(high, low), 0
        side_by_side(16)
    kinds = len(reading_cdf)
    groups = lanes.senders[2 * len(lanes.turns) * (kinds > 1) + turn]
    if flip_cdf.shape[1] == 2 and 1 < kinds <= _FEW_GROUPS:
        for group in range(kinds):
            bit_cdf = as_bit_cdf(reading_cdf[group], flip_cdf[group])
            for lane in range(width):
                code = 2 * group + emit(words[lane], bit_cdf[0], bit_cdf[1])
                codes[lane] += code if groups[lane] == group else 0
                side_by_side(8)
    elif not flip_cdf.shape[1] and kinds == 1 and levels <= _FEW_LEVELS:
        for level in range(levels - 1):
            threshold = (reading_cdf[0, level],)
            for lane in range(width):
                codes[lane] += cell(high_half(words[lane]), threshold)
                side_by_side(16)
    else:
        for lane in range(width):
            own: Any = np.int64(groups[lane]) * (kinds > 1)
            cdf = reading_cdf[unsigned(own)], flip_cdf[unsigned(own)]
            if levels == 2 and len(cdf[1]):
                bit_cdf = as_bit_cdf(cdf[0], cdf[1])
                codes[lane] = 2 * own + emit(words[lane], bit_cdf[0], bit_cdf[1])
            else:
                codes[lane] = levels * own + emit(words[lane], cdf[0], cdf[1])
            side_by_side(1)


@inner
def transmit(keys: Ints, counter: int, loss_threshold: int, heard: Ints, width: int) -> None:
    """Give each report that arrives a mask of ones."""
    for lane in range(width):
        heard[lane] = 0 if transit(keys[lane], counter, loss_threshold, 0, 0) == NEVER else -1
        side_by_side(16)


@inner
def count_ones(lanes: Lanes, centre: int, bands: Ints, made: int, width: int) -> None:
    """Take a stride of bits into a centre whose STATISTIC counts ones, after so many reports."""
    bits, listening = lanes.codes[0], lanes.listening[centre]
    counts, reports = lanes.sums[centre, STATISTIC], lanes.sums[centre, REPORTS]
    least, spans = _stride_of(bands[centre, 0], made), _stride_of(bands[centre, 1], made)
    for lane in range(width):
        ones, taken, listens = counts[lane], reports[lane], listening[lane]
        for step in range(STRIDE):
            # `bits` is one row, and the index runs on into the next ones: fixed offsets vectorise.
            ones = np.int16(ones + (bits[step * PITCH + lane] & listens))
            taken = np.int16(taken + listens)
            listens = listens if np.int16(ones - least[step]) < spans[step] else np.int16(0)
        counts[lane], reports[lane], listening[lane] = ones, taken, listens
        side_by_side(VECTOR)


@inner
def _stride_of(row: Ints, start: int) -> tuple[int, ...]:
    """As a tuple, which a loop keeps in registers."""
    at = row[start:]
    return at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]


@inner
def add_llrs(lanes: Lanes, centre: int, width: int) -> None:
    """Take a stride of any codes into a centre."""
    test, lossy = lanes.tests[centre], len(lanes.links) > 0
    table, zero, one = test[LLRS:], test[LLRS], test[LLRS + 1]
    codes, llrs = lanes.codes[0], lanes.wide[0]
    for row in range(0, STRIDE * PITCH, PITCH):
        start = unsigned(row)
        if test[CODES] == 2:
            for lane in range(unsigned(width)):
                llrs[start + lane] = one if codes[start + lane] else zero
                side_by_side(8)
        else:
            for lane in range(unsigned(width)):
                llrs[start + lane] = table[unsigned(codes[start + lane])]
                side_by_side(1)
        if lossy:
            heard = lanes.heard[centre, 0]
            for lane in range(unsigned(width)):
                llrs[start + lane] &= heard[start + lane]
                side_by_side(8)
    statistics, reports = lanes.sums[centre, STATISTIC], lanes.sums[centre, REPORTS]
    lower, upper, used, listening = test[LOWER], test[UPPER], lanes.kept, lanes.listening[centre]
    for lane in range(width):
        # A centre that has decided keeps its statistic, which stands for its decision.
        statistic, taken = statistics[lane], 0
        for step in range(STRIDE):
            listens: Any = -np.int64(between(statistic, lower, upper))
            statistic, taken = statistic + (llrs[step * PITCH + lane] & listens), taken - listens
        statistics[lane], used[lane] = statistic, taken
        side_by_side(8)
    for lane in range(width):
        reports[lane] += used[lane]
        listening[lane] = between(statistics[lane], lower, upper)
        side_by_side(8)
    for field in range(RECEIVED, ARRIVED + 1 if lossy else 0):
        heard = lanes.heard[centre if field == RECEIVED else lanes.reference, 0]
        counts = lanes.sums[centre, field]
        for lane in range(width):
            count = counts[lane]
            for step in range(STRIDE):
                count -= heard[step * PITCH + lane] & -np.int64(step < used[lane])
            counts[lane] = count
            side_by_side(8)
