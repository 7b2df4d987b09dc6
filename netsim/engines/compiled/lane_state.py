"""A block of trials side by side: each array has a column for each lane.

With one period, the sensors take turns in the order of their phases. So every trial makes its n-th
report in the same step, and no queue is needed.
"""

from typing import NamedTuple

import numpy as np

from agents._jit import inner, kernel
from agents.arrays import Ints, unsigned
from agents.rng import TIMING, skip, stream_key, trial_key
from agents.sequential import UNDECIDED
from netsim.clock import NEVER
from netsim.engines.batch import DECISION, DELIVERED, END, SAMPLES, SENT, TIME
from netsim.engines.plan import Fleet, TrialConfig
from netsim.network.links import phase, transit

LANES = 512
PITCH = LANES + 8
"""Rows a power of two apart would compete for the same few cache lines."""
STRIDE = 8
"""Reports made at once. A lane's word holds a byte for each."""
SENSOR_BITS = 9
SENSOR_MASK = (1 << SENSOR_BITS) - 1

STATISTIC, REPORTS, RECEIVED, ARRIVED = range(4)
"""A centre's sums, up to its decision. The last two are kept only where reports can be lost."""

_VECTOR = 16


class LaneInputs(NamedTuple):
    """What stays the same for every block of a batch."""

    fleet: Fleet
    config: TrialConfig
    tests: Ints
    purposes: Ints
    """Of the readings' stream and, if reports can be lost, of each centre's link."""
    loss_thresholds: Ints
    delay: int
    group_of: Ints


class Lanes(NamedTuple):
    """The working arrays of one block of trials."""

    turns: Ints
    """[turn, trial of the block]: the sensor's phase, shifted, plus its number."""
    keys: Ints
    """[stream, turn, lane], with a stride more of turns. Lanes move left as trials end."""
    groups: Ints
    sums: Ints
    """[centre, sum, lane]"""
    lost: Ints
    """[centre, lane]"""
    codes: Ints
    """[step of the stride, lane], as is `llrs`."""
    llrs: Ints
    trials: Ints
    used: Ints
    running: Ints
    ended: Ints


def new_lanes(sensors: int, centres: int, streams: int) -> Lanes:
    """Working arrays in one piece of memory."""
    turns, sums = sensors + STRIDE, 4 if streams > 1 else 2
    shapes: list[tuple[int, ...]] = [
        (sensors,),
        (streams, turns),
        (turns,),
        (centres, sums),
        (centres,),
    ]
    shapes += [(STRIDE,), (STRIDE,), (), (), (), ()]
    ends = np.cumsum([np.prod(shape, dtype=int) * PITCH for shape in shapes])
    memory = np.zeros(ends[-1] + 8, np.int64)
    parts = np.split(memory[-memory.ctypes.data % 64 // 8 :], ends)  # on whole cache lines
    return Lanes(*(part.reshape(*shape, PITCH) for part, shape in zip(parts, shapes, strict=False)))


@inner
def width_for(live: int) -> int:
    """How many lanes to loop over, so that no loop has a scalar remainder."""
    return (live + _VECTOR - 1) // _VECTOR * _VECTOR


@kernel
def start_block(setting: LaneInputs, lanes: Lanes, hypothesis: int, first: int) -> None:
    """Draw each trial's phases, put its sensors in turn, and key their streams."""
    fleet, purposes, seed = setting.fleet, setting.purposes, setting.config.seed
    roots, period, grouped = lanes.running, fleet.periods[0], len(fleet.periods) > 1
    for lane in range(LANES):
        roots[lane], lanes.trials[lane] = trial_key(seed, first + lane, hypothesis), lane
    for centre in range(len(lanes.sums)):
        for row in range(lanes.sums.shape[1]):
            lanes.sums[centre, row][:] = 0
    for group in range(len(fleet.periods)):
        for sensor in range(fleet.first[group], fleet.first[group + 1]):
            turns, name = lanes.turns[sensor], fleet.name_offsets[group] + sensor
            for lane in range(LANES):
                start = phase(stream_key(roots[lane], name, TIMING), period)
                turns[lane] = start << SENSOR_BITS | sensor
    _sort_columns(lanes.turns)
    for turn in range(len(lanes.turns)):
        turns, groups, offsets = lanes.turns[turn], lanes.groups[turn], lanes.used
        if grouped:
            for lane in range(LANES):
                groups[lane] = setting.group_of[unsigned(turns[lane] & SENSOR_MASK)]
                offsets[lane] = fleet.name_offsets[unsigned(groups[lane])]
        elif not turn:
            offsets[:] = fleet.name_offsets[0]
        for stream in range(len(purposes)):
            keys, purpose = lanes.keys[stream, turn], purposes[stream]
            for lane in range(LANES):
                name = offsets[lane] + (turns[lane] & SENSOR_MASK)
                keys[lane] = stream_key(roots[lane], name, purpose)
    _wrap_around(lanes, LANES, grouped)


@inner
def close_ranks(lanes: Lanes, live: int, grouped: bool) -> None:
    """Keep only the lanes that `running` lists."""
    kept = lanes.running[:live]
    _gather(lanes.trials, kept)
    for centre in range(len(lanes.sums)):
        for row in range(lanes.sums.shape[1]):
            _gather(lanes.sums[centre, row], kept)
    for turn in range(len(lanes.turns)):
        for stream in range(len(lanes.keys)):
            _gather(lanes.keys[stream, turn], kept)
        if grouped:
            _gather(lanes.groups[turn], kept)
    _wrap_around(lanes, width_for(live), grouped)


@inner
def _gather(row: Ints, kept: Ints) -> None:
    for lane in range(len(kept)):
        row[lane] = row[unsigned(kept[lane])]


@inner
def _wrap_around(lanes: Lanes, live: int, grouped: bool) -> None:
    """Continue the turns into the next period, so that any stride reads adjacent rows."""
    sensors = len(lanes.turns)
    for turn in range(STRIDE - 1):
        for stream in range(len(lanes.keys)):
            keys, later_keys = lanes.keys[stream, turn], lanes.keys[stream, turn + sensors]
            for lane in range(live):
                later_keys[lane] = skip(keys[lane], 1)
        groups, later_groups = lanes.groups[turn], lanes.groups[turn + sensors]
        for lane in range(live if grouped else 0):
            later_groups[lane] = groups[lane]


@kernel
def _sort_columns(rows: Ints) -> None:
    """Batcher's merge exchange, whose comparisons do not depend on the data."""
    top = 1
    while 2 * top < len(rows):
        top *= 2
    for start in range(0, LANES, 64):  # few enough lanes to stay in the nearest cache
        bit = top
        while bit:
            limit, wanted, distance = top, 0, bit
            while distance:
                for row in range(len(rows) - distance):
                    if row & bit == wanted:
                        _order_pairs(rows[row][start : start + 64], rows[row + distance][start:])
                limit, wanted, distance = limit // 2, bit, limit - bit
            bit //= 2


@inner
def _order_pairs(low: Ints, high: Ints) -> None:
    for lane in range(len(low)):
        one, other = low[lane], high[lane]
        low[lane], high[lane] = min(one, other), max(one, other)


@inner
def record_times(
    setting: LaneInputs, lanes: Lanes, start: int, records: Ints, traffic: Ints
) -> bool:
    """Record each decision's time. True if that is all: nothing is capped, tied or in flight."""
    count, turns = min(LANES, traffic.shape[1] - start), lanes.turns
    sent, ends, periods, places = (
        traffic[SENT][start:],
        traffic[END][start:],
        lanes.used,
        lanes.codes[0],
    )
    period, delay, horizon = setting.fleet.periods[0], setting.delay, setting.config.horizon
    lossless, irregular = len(setting.purposes) == 1, delay
    for centre in range(len(records)):
        decisions, times = records[centre, DECISION][start:], records[centre, TIME][start:]
        taken = lanes.sums[centre, REPORTS]
        if lossless:
            _copy(times[:count], records[centre, SAMPLES][start:])
        for lane in range(count):
            sent[lane], taken[lane] = max(sent[lane], times[lane]), times[lane]
            periods[lane], places[lane] = _period_and_turn(times[lane] - 1, len(turns))
        for lane in range(count):
            places[lane] = turns[unsigned(places[lane]), lane]
        for lane in range(count):
            time = periods[lane] * period + (places[lane] >> SENSOR_BITS) + delay
            times[lane], ends[lane] = time, max(ends[lane], time)
            irregular |= (time >= horizon) | (decisions[lane] == UNDECIDED)
    if lossless:
        _copy(sent[:count], traffic[DELIVERED][start:])
    for turn in range(1, len(turns)):
        earlier, later = turns[turn - 1], turns[turn]
        for lane in range(count):
            irregular |= earlier[lane] >> SENSOR_BITS == later[lane] >> SENSOR_BITS
    return not irregular


@kernel
def settle_ends(
    setting: LaneInputs,
    lanes: Lanes,
    hypothesis: int,
    first: int,
    start: int,
    records: Ints,
    traffic: Ints,
) -> None:
    """Take back what came after the cap, and count the traffic up to each trial's last instant."""
    turns, config, period, delay = (
        lanes.turns,
        setting.config,
        setting.fleet.periods[0],
        setting.delay,
    )
    for lane in range(min(LANES, traffic.shape[1] - start)):
        trial, horizon = start + lane, config.horizon
        root, reports = trial_key(config.seed, first + trial, hypothesis), traffic[SENT, trial]
        for centre in range(len(records)):
            record = records[centre, :, trial]
            if record[DECISION] == UNDECIDED or record[TIME] >= horizon:
                report = lanes.sums[centre, REPORTS, lane] - 1
                while report >= 0 and _time_of(report, turns, lane, period) + delay >= horizon:
                    record[SAMPLES] -= _heard(setting, turns, root, lane, centre, report)
                    report -= 1
                record[DECISION], record[TIME], traffic[END, trial] = UNDECIDED, horizon, horizon
        last, reference = min(traffic[END, trial], horizon - 1), config.reference
        while reports and _time_of(reports - 1, turns, lane, period) + delay > last:
            reports -= 1
            traffic[DELIVERED, trial] -= _heard(setting, turns, root, lane, reference, reports)
        while _time_of(reports, turns, lane, period) + delay <= last:
            traffic[DELIVERED, trial] += _heard(setting, turns, root, lane, reference, reports)
            reports += 1
        reports += max(0, delay // period - 1) * len(turns) if delay <= last else 0
        while _time_of(reports, turns, lane, period) <= last:
            reports += 1
        traffic[SENT, trial] = reports


@inner
def _copy(source: Ints, target: Ints) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inner
def _period_and_turn(report: int, sensors: int) -> tuple[int, int]:
    whole = int((report + 0.5) * (1 / sensors))  # exact, and far quicker than a division
    return whole, report - whole * sensors


@inner
def _time_of(report: int, turns: Ints, lane: int, period: int) -> int:
    """When a trial makes its report with this number, counting from 0."""
    whole, turn = _period_and_turn(report, len(turns))
    return int(whole * period + (turns[unsigned(turn), lane] >> SENSOR_BITS))


@inner
def _heard(
    setting: LaneInputs, turns: Ints, root: int, lane: int, centre: int, report: int
) -> bool:
    if len(setting.purposes) == 1:
        return True
    counter, turn = _period_and_turn(report, len(turns))
    sensor = turns[turn, lane] & SENSOR_MASK
    name = setting.fleet.name_offsets[setting.group_of[sensor]] + sensor
    key = stream_key(root, name, setting.purposes[1 + centre])
    return transit(key, counter, setting.loss_thresholds[centre], 0, 0) != NEVER
