"""The order in which each trial's sensors report, and so the time of its n-th report.

With one period, the sensors take turns in the order of their phases. So every trial makes its n-th
report in the same step, and no queue is needed.
"""

import numpy as np

from agents._jit import inner, kernel, side_by_side
from agents.arrays import Ints, unsigned
from agents.rng import TIMING, stream_key, trial_key
from agents.sequential import UNDECIDED
from netsim.clock import NEVER
from netsim.engines.batch import DECISION, DELIVERED, END, SAMPLES, SENT, TIME
from netsim.engines.compiled.lane_state import REPORTS, Lanes
from netsim.network.links import PHASE_BITS, phase, phase_fraction, transit

_SORTED_AT_ONCE = 128
"""Few enough lanes to stay in the nearest cache."""


@inner
def turn_entry(root: int, name: int, sensor: int, mask: int) -> int:
    """What stands for a sensor in `turns`."""
    return (phase_fraction(stream_key(root, name, TIMING)) >> PHASE_BITS - 32) & ~mask | sensor


@inner
def list_everyone(lanes: Lanes, first: int, width: int) -> None:
    """Fill in `roots` and `turns` for successive trials."""
    roots, mask, seed, hypothesis = lanes.roots, lanes.sensor_mask, lanes.seed, lanes.hypothesis
    for lane in range(width):
        roots[lane] = trial_key(seed, first + lane, hypothesis)
        side_by_side(16)
    for sensor in range(len(lanes.turns)):
        turns, name = lanes.turns[sensor], lanes.names[sensor]
        for lane in range(width):
            turns[lane] = turn_entry(roots[lane], name, sensor, mask)
            side_by_side(16)


@inner
def put_in_turn(lanes: Lanes, width: int) -> bool:
    """Sort `turns`. True if two sensors of some trial may report at one instant."""
    for start in range(0, width, _SORTED_AT_ONCE):
        count = min(_SORTED_AT_ONCE, width - start)
        for pair in range(len(lanes.comparators)):
            low, high = lanes.comparators[pair, 0], lanes.comparators[pair, 1]
            _order_pairs(lanes.turns[low], lanes.turns[high], unsigned(start), unsigned(count))
    # An exact step moves sensors' numbers, which could make a difference of entries negative.
    tied, rough = False, np.uint32(~lanes.sensor_mask)
    for turn in range(1, len(lanes.turns)):
        earlier, later, least = lanes.turns[turn - 1], lanes.turns[turn], np.uint32(0xFFFFFFFF)
        for lane in range(width):
            least = min(least, np.uint32(later[lane] - (earlier[lane] & rough)))
        for lane in range(width if least <= lanes.near else 0):
            if np.uint32(later[lane] - (earlier[lane] & rough)) <= lanes.near:
                tied |= _order_exactly(lanes, lane, turn)
    return tied


@inner
def _order_pairs(low: Ints, high: Ints, start: int, count: int) -> None:
    for index in range(count):
        one, other = low[start + index], high[start + index]
        low[start + index], high[start + index] = min(one, other), max(one, other)
        side_by_side(32)


@inner
def _order_exactly(lanes: Lanes, lane: int, turn: int) -> bool:
    """A step of an insertion sort by (phase, sensor). True if it met two equal phases.

    Only the sensors' numbers move, so the rough phases stay sorted.
    """
    turns, mask, tied = lanes.turns, lanes.sensor_mask, False
    while turn:
        earlier, later = turns[turn - 1, lane] & mask, turns[turn, lane] & mask
        gap = _phase_of(lanes, lane, later) - _phase_of(lanes, lane, earlier)
        tied |= gap == 0
        if gap > 0 or (gap == 0 and earlier < later):
            break
        turns[turn - 1, lane] ^= earlier ^ later
        turns[turn, lane] ^= earlier ^ later
        turn -= 1
    return tied


@inner
def _phase_of(lanes: Lanes, lane: int, sensor: int) -> int:
    return phase(stream_key(lanes.roots[lane], lanes.names[unsigned(sensor)], TIMING), lanes.period)


@inner
def _periods_before(report: float, sensors: int) -> float:
    """Its whole part is exact, and far quicker than a division."""
    return (report + 0.5) * (1 / sensors)


@inner
def _period_and_turn(report: int, sensors: int) -> tuple[int, int]:
    whole = int(_periods_before(report, sensors))
    return whole, report - whole * sensors


@inner
def find_times(lanes: Lanes, reports: Ints, times: Ints, count: int) -> None:
    """When the last of so many reports arrives, in each trial."""
    turns, roots, names, period = lanes.turns, lanes.roots, lanes.names, lanes.period
    mask, delay, senders, sensors = lanes.sensor_mask, lanes.delay, lanes.kept, len(turns)
    narrow, wholes, places = reports.dtype.type, lanes.codes[0], lanes.codes[1]
    for lane in range(count):
        report = narrow(reports[lane] - 1)
        wholes[lane] = whole = narrow(_periods_before(report + 0.0, sensors))
        places[lane] = report - narrow(whole * narrow(sensors))
        side_by_side(16)
    for lane in range(count):
        senders[lane] = names[unsigned(turns[unsigned(places[lane]), lane] & mask)]
        side_by_side(1)
    for lane in range(count):
        start = phase(stream_key(roots[lane], senders[lane], TIMING), period)
        times[lane] = wholes[lane] * period + start + delay
        side_by_side(16)


@kernel
def settle_ends(lanes: Lanes, start: int, count: int, records: Ints, traffic: Ints) -> None:
    """Take back what came after the cap, and count the traffic up to each trial's last instant."""
    delay, horizon, reference = lanes.delay, lanes.horizon, lanes.reference
    for lane in range(count):
        trial = start + lane
        for centre in range(len(records)):
            record = records[centre, :, trial]
            if record[DECISION] == UNDECIDED or record[TIME] >= horizon:
                report = lanes.finals[centre, REPORTS, lane] - 1
                while report >= 0 and _time_of(lanes, lane, report) + delay >= horizon:
                    record[SAMPLES] -= _heard(lanes, lane, centre, report)
                    report -= 1
                record[DECISION], record[TIME], traffic[END, trial] = UNDECIDED, horizon, horizon
        last, reports = min(traffic[END, trial], horizon - 1), traffic[SENT, trial]
        capped = last < traffic[END, trial]
        while capped and reports and _time_of(lanes, lane, reports - 1) + delay > last:
            reports -= 1
            traffic[DELIVERED, trial] -= _heard(lanes, lane, reference, reports)
        time = _time_of(lanes, lane, reports)
        while time + delay <= last:
            traffic[DELIVERED, trial] += _heard(lanes, lane, reference, reports)
            reports += 1
            time = _time_of(lanes, lane, reports)
        periods = max(0, (last - time) // lanes.period)
        reports, time = reports + periods * len(lanes.turns), time + periods * lanes.period
        while time <= last:
            reports += 1
            time = _time_of(lanes, lane, reports)
        traffic[SENT, trial] = reports


@inner
def _time_of(lanes: Lanes, lane: int, report: int) -> int:
    """When a trial makes its report with this number, counting from 0."""
    whole, turn = _period_and_turn(report, len(lanes.turns))
    sensor = lanes.turns[unsigned(turn), lane] & lanes.sensor_mask
    return whole * lanes.period + _phase_of(lanes, lane, sensor)


@inner
def _heard(lanes: Lanes, lane: int, centre: int, report: int) -> bool:
    if not len(lanes.links):
        return True
    counter, turn = _period_and_turn(report, len(lanes.turns))
    name = lanes.names[lanes.turns[turn, lane] & lanes.sensor_mask]
    key = stream_key(lanes.roots[lane], name, lanes.links[centre, 0])
    return transit(key, counter, lanes.links[centre, 1], 0, 0) != NEVER
