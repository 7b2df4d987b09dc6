"""What is particular to hiding an appliance: leakage over several periods, and runs of symbols."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from agents.arrays import Floats, Ints
from agents.quantization import estimates
from agents.quantization import scalar as direct
from agents.quantization.encoders import Intervals, RandomTable
from agents.quantization.estimates import Measured

Flags = NDArray[np.bool_]

_PERIODS = 6
_MOST_ON, _MOST_OFF = 10_000, 25_000


def table_for(total: Floats, on: Flags, plain: Intervals, share: float) -> RandomTable:
    """A randomised encoder that leaks `share` of what `plain` does, on average over periods."""
    return direct.hiding_table(total, on.astype(np.int64), _PERIODS, plain, share)


def with_floor(total: Floats, floor: float, levels: int) -> Intervals:
    """One symbol for everything under the floor, and Lloyd-Max for the rest.

    Noise averages out over a run of symbols, but what was never sent cannot be recovered.
    """
    above, cuts = total[total >= floor], np.array([floor])
    if levels > 2 and len(np.unique(above)) > 1:
        cuts = np.append(cuts, direct.lloyd_max(above, levels - 1).thresholds)
    return Intervals(cuts, np.arange(len(cuts) + 1), levels)


def leakage(pmf: Floats, on: Flags | None) -> Measured:
    """Bits in one symbol about whether the appliance is on or, for None, about the reading."""
    if on is None:
        return estimates.information(pmf, pmf)
    means = np.stack([~on, on]) / [[(~on).sum()], [on.sum()]] @ pmf
    return estimates.information(pmf, means[on.astype(np.int64)])


def run_starts(slots: Ints, on: Flags, length: int, random: np.random.Generator) -> Ints:
    """Rows that start a run with no gap: a sample of each state of its middle, in order."""
    count = max(len(slots) - length + 1, 0)
    whole = np.flatnonzero(slots[length - 1 :] - slots[:count] == length - 1)
    middle = on[whole + length // 2]
    states = ((whole[middle], _MOST_ON), (whole[~middle], _MOST_OFF))
    return np.sort(np.concatenate([random.permutation(rows)[:most] for rows, most in states]))


def run_features(values: Floats, starts: Ints, length: int) -> Floats:
    """Each run, with summaries that trees would be slow to find for themselves."""
    runs = sliding_window_view(values, length)[starts]
    ranks = np.linspace(0, length - 1, 5).round().astype(int)
    movement = np.abs(np.diff(runs, axis=1)).sum(axis=1)
    return np.column_stack([runs, np.sort(runs, axis=1)[:, ranks], runs.mean(axis=1), movement])


def area_under_curve(scores: Floats, on: Flags) -> Measured:
    """The chance that an on run outscores an off one. Its error allows for runs that overlap."""
    off = np.sort(scores[~on])
    beaten = np.searchsorted(off, scores[on]) + np.searchsorted(off, scores[on], side="right")
    return estimates.mean(beaten / (2 * len(off)))
