"""Short trials of a large fleet, on only the sensors that report first.

A trial that ends before some time is the same on any fleet that has all the sensors which report
by then. So only those are sorted and keyed. The few trials that last longer are run again, on a
longer list.
"""

import math
from typing import Any

import numpy as np

from agents._jit import count_ones, kernel, side_by_side
from agents.arrays import Ints, unsigned
from agents.rng import HALF_RANGE, trial_key
from netsim.engines.compiled.lane_order import turn_entry
from netsim.engines.compiled.lane_state import VECTOR, Lanes
from netsim.engines.plan import Plan

GROWTH = 3
"""How much longer each list is than the one before."""


def first_length(plan: Plan) -> int:
    """How many sensors to list at first: all, unless most trials need far fewer.

    A second run draws every phase again, so a larger fleet is worth a longer list.
    """
    sensors = int(plan.fleet.first[-1])
    length = VECTOR * math.ceil((2 * plan.reports + sensors / 100) / VECTOR)
    return length if 3 * length <= 2 * sensors else sensors


def cut_off(plan: Plan, length: int) -> tuple[int, int]:
    """A limit that seldom more sensors' entries are under, and a time before the others report."""
    sensors, period = int(plan.fleet.first[-1]), int(plan.fleet.periods[0])
    if length == sensors:
        return HALF_RANGE, plan.config.horizon
    bits = (sensors - 1).bit_length()
    limit = int((length - 2.5 * math.sqrt(length)) / sensors * HALF_RANGE) >> bits << bits
    return limit, int(limit / HALF_RANGE * period)


@kernel
def shortlist(lanes: Lanes, numbers: Ints, limit: int, entries: Any, fitted: Ints) -> None:
    """Fill in `roots` and `turns` for these trials, and say whose early sensors all had room.

    Later sensors fill what is left. `entries` is two rows of scratch, as long as the fleet.
    """
    names, mask, length = lanes.names, lanes.sensor_mask, len(lanes.turns)
    drawn, listed, turns = entries[0], entries[1], lanes.turns
    for lane in range(len(numbers)):
        lanes.roots[lane] = root = trial_key(lanes.seed, numbers[lane], lanes.hypothesis)
        for sensor in range(len(names)):
            drawn[sensor] = turn_entry(root, names[sensor], sensor, mask)
            side_by_side(32)
        count = 0
        for lowest in range(0, len(names), 64):  # a vector pass marks the few to visit, as bits
            some, marks = drawn[lowest : lowest + 64], 0
            for index in range(len(some)):
                marks |= (some[index] < limit) << index
                side_by_side(8)
            while marks:
                listed[unsigned(count)] = some[unsigned(count_ones(~marks & marks - 1))]
                marks, count = marks & marks - 1, count + 1
        fitted[lane], sensor = count <= length, 0
        while count < length:
            listed[unsigned(count)] = entry = drawn[unsigned(sensor)]
            count, sensor = count + (entry >= limit), sensor + 1
        for turn in range(length):
            turns[turn, lane] = listed[turn]
            side_by_side(1)


def in_whole_vectors(numbers: Ints) -> Ints:
    """The trials, and then some of them again, since every lane of a vector is run."""
    return np.resize(numbers, len(numbers) + -len(numbers) % VECTOR)
