"""A block of trials side by side: each working array has a column for each lane."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from agents._references import by_reference
from agents.arrays import Ints
from agents.rng import HALF_RANGE
from netsim.engines.plan import Fleet, Plan

_LEAST_LANES, _MOST_LANES, _MOST_WIDE_LANES = 256, 2048, 512
_CACHED_KEYS = 20_480
"""So many stay in the processor's second cache."""
_SPARE = 32
"""Rows a power of two apart would compete for the same few cache lines."""
PITCH = _MOST_LANES + _SPARE
"""The length of a row that belongs to a step of the stride."""
VECTOR = 32
"""Loops run over a multiple of this many lanes, so that none has a scalar remainder."""
STRIDE = 8
"""Reports that a centre takes at once."""

LAST_HALF = HALF_RANGE // 2 - 1
"""The largest of `reading_halves`."""

STATISTIC, REPORTS, RECEIVED, ARRIVED = range(4)
"""A centre's sums, up to its decision. The last two are kept only where reports can be lost."""


@by_reference
class Lanes(NamedTuple):
    """What holds for a batch, and then the working arrays of one block of its trials."""

    block: int
    """How many lanes there are."""
    seed: int
    hypothesis: int
    period: int
    delay: int
    horizon: int
    reference: int
    sensor_mask: int
    near: int
    """Entries of `turns` that are further apart than this are surely in order of time."""
    tests: Ints
    links: Ints
    """Each centre's purpose and loss threshold; no rows if nothing can be lost."""
    reading_cdf: Ints
    flip_cdf: Ints
    bit_cdf: Ints
    """See `narrow_cdf`."""
    names: Ints
    """Of each sensor's streams."""
    group_of: Ints
    comparators: Ints

    roots: Ints
    """Each trial's key. Here and in the next two, a lane is a trial of the block."""
    turns: Ints
    """[turn, lane], 32 bits: the top of a sensor's phase, and under `sensor_mask` its number."""
    finals: Ints
    """The `sums` of the trials that have ended."""
    trials: Ints
    """Each lane's trial. From here on, the last lanes move into the places of those that end."""
    senders: Ints
    """[field, lane], 32 bits: each turn's reading key in two halves, and its group if several."""
    link_keys: Ints
    """[centre and turn, lane]"""
    sums: Ints
    """[centre, sum, lane]"""
    listening: Ints
    """[centre, lane]"""
    codes: Ints
    """[step of the stride, lane], as is `wide`."""
    wide: Ints
    heard: Ints
    """[centre, step of the stride, lane]"""
    running: Ints
    kept: Ints
    ended: Ints


def new_lanes(plan: Plan, hypothesis: int, integer: type[np.integer[Any]], turns: int) -> Lanes:
    """Lanes whose codes and sums have this type, for so many of each trial's sensors."""
    fleet, config, centres = plan.fleet, plan.config, len(plan.tests)
    group_of = np.repeat(np.arange(len(fleet.periods)), np.diff(fleet.first))
    sensors, period = len(group_of), int(fleet.periods[0])
    lossy = centres * any(link.loss_threshold for link in plan.links)
    mask, sums = (1 << (sensors - 1).bit_length()) - 1, (centres, 4 if lossy else 2)
    most = _MOST_LANES if integer is np.int16 else _MOST_WIDE_LANES
    block = min(max(_CACHED_KEYS // turns // VECTOR * VECTOR, _LEAST_LANES), most)
    row = block + _SPARE
    return Lanes(
        block,
        *(config.seed, hypothesis, period, plan.links[0].delay, config.horizon, config.reference),
        sensor_mask=mask,
        near=2 * (mask + 1) + (1 << 32) // period,
        tests=plan.tests,
        links=np.array([link[:2] for link in plan.links])[:lossy],
        reading_cdf=fleet.reading_cdf[:, hypothesis].copy(),
        flip_cdf=fleet.flip_cdf,
        bit_cdf=narrow_cdf(fleet, hypothesis),
        names=fleet.name_offsets[group_of] + np.arange(sensors),
        group_of=group_of,
        comparators=merge_exchange(turns),
        **_in_one_piece(
            roots=(np.int64, row),
            turns=(np.uint32, turns, row),
            finals=(integer, *sums, row),
            trials=(np.uint32, row),
            senders=(np.uint32, turns * (2 + (len(fleet.periods) > 1)), row),
            link_keys=(np.int64, lossy * turns, row),
            sums=(integer, *sums, row),
            listening=(integer, centres, row),
            codes=(integer, STRIDE, PITCH),
            wide=(np.int64, STRIDE, PITCH),
            heard=(np.int64, lossy, STRIDE, PITCH),
            running=(integer, row),
            kept=(np.int64, row),
            ended=(np.int64, row),
        ),
    )


def narrow_cdf(fleet: Fleet, hypothesis: int) -> Ints:
    """The reading's threshold and both flips', for `reading_halves` and one kind of bit sensor.

    LAST_HALF stands for a flip's threshold that is never reached, and so cannot stand for itself.
    The array is empty for any other sensors.
    """
    if fleet.flip_cdf.shape == (1, 2, 1):
        cdf = np.append(fleet.reading_cdf[0, hypothesis], fleet.flip_cdf) - HALF_RANGE // 2
        if cdf[0] <= LAST_HALF and LAST_HALF not in cdf[1:]:
            return np.minimum(cdf, LAST_HALF).astype(np.int32)  # type: ignore[no-any-return]
    return np.empty(0, np.int32)


def _in_one_piece(**layouts: tuple[Any, ...]) -> dict[str, Any]:
    """Arrays of these (type, *shape), on whole cache lines."""
    sizes = [np.dtype(kind).itemsize * math.prod(shape) for kind, *shape in layouts.values()]
    memory = np.empty(sum(sizes) + 64, np.uint8)
    arrays, offset = {}, -memory.ctypes.data % 64
    for (name, (kind, *shape)), size in zip(layouts.items(), sizes, strict=True):
        arrays[name] = np.ndarray(shape, kind, memory, offset)
        offset += size
    return arrays


@cache
def merge_exchange(count: int) -> Ints:
    """Batcher's sorting network (Knuth's Algorithm 5.2.2M): the pairs to put in order.

    >>> merge_exchange(3).tolist()
    [[0, 2], [0, 1], [1, 2]]
    """
    pairs = []
    top = bit = 1 << (count - 1).bit_length() >> 1
    while bit:
        limit, wanted, distance = top, 0, bit
        while distance:
            pairs += [(n, n + distance) for n in range(count - distance) if n & bit == wanted]
            limit, wanted, distance = limit // 2, bit, limit - bit
        bit //= 2
    return np.array(pairs, np.int64).reshape(-1, 2)
