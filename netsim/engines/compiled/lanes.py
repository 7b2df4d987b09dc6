"""The compiled schedule for reports that keep their order: many trials at once, in vector lanes.

Where every report is a bit of one kind, and none is lost, a statistic follows from the count of
ones. Then the lanes count in 16 bits, and nothing else is compiled.
"""

from functools import lru_cache, partial

import numpy as np

from agents._jit import inner, kernel, side_by_side
from agents.arrays import Ints, unsigned
from agents.rng import READING, stream_key
from agents.sequential import LLRS, LOWER, MODE, SPRT, UNDECIDED, UPPER, verdict
from netsim.engines import batch as fields
from netsim.engines.batch import DECISION, DELIVERED, END, SENT, STOP, TIME, Batch
from netsim.engines.compiled.lane_order import find_times, list_everyone, put_in_turn, settle_ends
from netsim.engines.compiled.lane_shortlist import (
    GROWTH,
    cut_off,
    first_length,
    in_whole_vectors,
    shortlist,
)
from netsim.engines.compiled.lane_state import (
    ARRIVED,
    RECEIVED,
    REPORTS,
    STATISTIC,
    STRIDE,
    VECTOR,
    Lanes,
    narrow_cdf,
    new_lanes,
)
from netsim.engines.compiled.lane_steps import (
    add_llrs,
    count_ones,
    report_bits,
    report_codes,
    transmit,
)
from netsim.engines.plan import EVERYONE, Plan

_MOST_TURNS, _MOST_SENSORS = 640, 1 << 14
_LISTED = -1
"""In place of the first trial's number: there is one block, and `shortlist` has filled it in."""
_LONGEST_PERIOD = 1 << 53
_MOST_COUNTED, _LARGEST_COUNTED_LLR = (1 << 15) - 1, 1 << 46


def suits(plan: Plan) -> bool:
    """Whether a plan's reports keep their order, and all its centres are SPRTs."""
    fleet = plan.fleet
    return bool(
        not (plan.config.monitoring or plan.network or plan.observation.view_span)
        and not plan.keeps_state
        and not any(link.jitter or link.delay != plan.links[0].delay for link in plan.links)
        and not fleet.poisson.any()
        and (fleet.periods == fleet.periods[0]).all()
        and fleet.periods[0] < _LONGEST_PERIOD
        and fleet.first[-1] <= _MOST_SENSORS
        and first_length(plan) <= _MOST_TURNS
        and (plan.tests[:, MODE] == SPRT).all()
        and plan.config.focus == EVERYONE
    )


def simulate(plan: Plan, batch: Batch) -> None:
    """Fill in a batch."""
    one_bit = len(narrow_cdf(plan.fleet, batch.hypothesis)) > 0
    bands = _bands(plan) if one_bit else None
    with_turns = partial(new_lanes, plan, batch.hypothesis, np.int64 if bands is None else np.int16)
    run = partial(_run_and_settle, bands, one_bit if bands is None else None, batch.controls)
    sensors, length = int(plan.fleet.first[-1]), first_length(plan)
    if length == sensors:
        run(with_turns(sensors), batch.first, batch.records, batch.traffic)
        return
    left, entries = np.arange(len(batch)), np.empty((2, sensors), np.uint32)
    while len(left):
        (limit, until), horizon = cut_off(plan, length), plan.config.horizon
        lanes, again = with_turns(length)._replace(horizon=min(until, horizon)), []
        for trials in np.split(left, range(lanes.block, len(left), lanes.block)):
            records = np.empty((*batch.records.shape[:2], len(trials)), np.int64)
            traffic, fitted = np.empty((3, len(trials)), np.int64), np.empty(lanes.block, bool)
            shortlist(lanes, in_whole_vectors(batch.first + trials), limit, entries, fitted)
            run(lanes, _LISTED, records, traffic)
            if batch.controls[STOP]:
                return
            batch.records[..., trials], batch.traffic[:, trials] = records, traffic
            in_time = (traffic[END] < until) | (horizon <= until)
            again.append(trials[~(fitted[: len(trials)] & in_time)])
        left, length = np.concatenate(again), min(GROWTH * length, sensors)


def _run_and_settle(
    bands: Ints | None,
    one_bit: bool | None,
    controls: Ints,
    lanes: Lanes,
    first: int,
    records: Ints,
    traffic: Ints,
) -> None:
    start, trials = 0, traffic.shape[1]
    while (start := _run(lanes, bands, one_bit, start, first, records, traffic, controls)) < trials:
        settle_ends(lanes, start, min(lanes.block, trials - start), records, traffic)
        start += lanes.block


def _bands(plan: Plan) -> Ints | None:
    """[centre, 2, report]: the counts of ones at which each test goes on, if counts will do."""
    periods = -(-plan.config.horizon // int(plan.fleet.periods[0]))
    most, llrs = periods * int(plan.fleet.first[-1]) + STRIDE, plan.tests[:, LLRS : LLRS + 2]
    if (
        any(link.loss_threshold or link.delay for link in plan.links)
        or most >= _MOST_COUNTED
        or abs(llrs).max() > _LARGEST_COUNTED_LLR
        or (llrs[:, 0] == llrs[:, 1]).any()
    ):
        return None
    tests = plan.tests[:, [LOWER, UPPER, LLRS, LLRS + 1]].tolist()
    return np.array([_band(*test, most) for test in tests])


@lru_cache(maxsize=64)
def _band(lower: int, upper: int, zero: int, one: int, most: int) -> Ints:
    """After each report, the least count of ones that is between the thresholds, and how many are.

    Both have 2**15 added, which makes a signed comparison of 16 bits an unsigned one.
    """
    if one < zero:
        lower, upper, zero, one = -upper, -lower, -zero, -one
    zeros = np.arange(1, most + 1) * zero
    least = np.clip((lower - zeros) // (one - zero) + 1, 0, _MOST_COUNTED)
    beyond = np.clip(-((zeros - upper) // (one - zero)), least, _MOST_COUNTED)
    return (np.array([least, beyond - least]) + (1 << 15)).astype(np.int16)


@kernel
def _run(
    lanes: Lanes,
    bands: Ints | None,
    one_bit: bool | None,
    resume: int,
    first: int,
    records: Ints,
    traffic: Ints,
    controls: Ints,
) -> int:
    """Run blocks from trial `resume` on, and return where one starts that needs `settle_ends`.

    Either `bands` or `one_bit` is None, and numba drops the branches that need it.
    """
    sensors, trials = len(lanes.turns), traffic.shape[1]
    for start in range(resume, trials, lanes.block):
        live = count = min(lanes.block, trials - start)
        if first != _LISTED:
            list_everyone(lanes, first + start, _width_for(count))
        tied = put_in_turn(lanes, _width_for(count))
        _start_block(lanes, one_bit, _width_for(count))
        turn = counter = 0
        while live:
            if controls[STOP]:
                return int(trials)
            width, made = _width_for(live), counter * sensors + turn
            for step in range(STRIDE):
                _report(lanes, one_bit, step, turn, counter, width)
                turn, counter = (turn + 1, counter) if turn + 1 < sensors else (0, counter + 1)
                side_by_side(1)
            for centre in range(len(records)):
                if bands is not None:
                    count_ones(lanes, centre, bands, made, width)
                if one_bit is not None:
                    add_llrs(lanes, centre, width)
            running = _mark_running(lanes, live, counter * lanes.period < lanes.horizon)
            if not running or (5 * running <= 3 * live and _width_for(running) < width):
                _retire(lanes, live, running)
                live = running
        if _record(lanes, bands, start, count, records, traffic) or tied or lanes.delay:
            if one_bit is None:
                return start  # which is rare, so that need not be compiled yet
            settle_ends(lanes, start, count, records, traffic)
    return int(trials)


@inner
def _width_for(live: int) -> int:
    return (live + VECTOR - 1) & -VECTOR


@inner
def _start_block(lanes: Lanes, one_bit: bool | None, width: int) -> None:
    """Clear the sums, and key each turn's streams."""
    roots, trials, mask, sensors = lanes.roots, lanes.trials, lanes.sensor_mask, len(lanes.turns)
    for lane in range(width):
        trials[lane] = lane
        side_by_side(8)
    for centre in range(len(lanes.sums)):
        lanes.listening[centre][:] = 1
        for field in range(lanes.sums.shape[1]):
            lanes.sums[centre, field][:] = 0
    for turn in range(sensors):
        turns, name = lanes.turns[turn], lanes.names[0]
        highs, lows = lanes.senders[2 * turn], lanes.senders[2 * turn + 1]
        if one_bit is not None:
            _key_any(lanes, turn, width)
            continue
        for lane in range(width):
            key = stream_key(roots[lane], name + (turns[lane] & mask), READING)
            highs[lane], lows[lane] = key >> 32, key
            side_by_side(16)


@inner
def _key_any(lanes: Lanes, turn: int, width: int) -> None:
    """The same for one turn, where there may be groups and loss."""
    roots, turns, mask, sensors = (
        lanes.roots,
        lanes.turns[turn],
        lanes.sensor_mask,
        len(lanes.turns),
    )
    names, by_sensor, group_of = lanes.kept, lanes.names, lanes.group_of
    highs, lows = lanes.senders[2 * turn], lanes.senders[2 * turn + 1]
    for lane in range(width):
        names[lane] = by_sensor[unsigned(turns[lane] & mask)]
        side_by_side(1)
    if len(lanes.reading_cdf) > 1:
        groups = lanes.senders[2 * sensors + turn]
        for lane in range(width):
            groups[lane] = group_of[unsigned(turns[lane] & mask)]
            side_by_side(1)
    for lane in range(width):
        key = stream_key(roots[lane], names[lane], READING)
        highs[lane], lows[lane] = key >> 32, key
        side_by_side(16)
    for centre in range(len(lanes.links)):
        keys, purpose = lanes.link_keys[centre * sensors + turn], lanes.links[centre, 0]
        for lane in range(width):
            keys[lane] = stream_key(roots[lane], names[lane], purpose)
            side_by_side(16)


@inner
def _report(
    lanes: Lanes, one_bit: bool | None, step: int, turn: int, counter: int, width: int
) -> None:
    if one_bit is None:
        report_bits(lanes, turn, counter, lanes.codes[step], width)
        return
    if one_bit:
        report_bits(lanes, turn, counter, lanes.codes[step], width)
    else:
        report_codes(lanes, turn, counter, lanes.codes[step], width)
    for centre in range(len(lanes.links)):
        keys = lanes.link_keys[centre * len(lanes.turns) + turn]
        transmit(keys, counter, lanes.links[centre, 1], lanes.heard[centre, step], width)


@inner
def _mark_running(lanes: Lanes, live: int, before_cap: bool) -> int:
    """Mark the lanes in which a centre still listens, and count them."""
    running = lanes.running
    for centre in range(len(lanes.listening)):
        listening, keep, allow = lanes.listening[centre], min(centre, 1), int(before_cap)
        for lane in range(_width_for(live)):
            running[lane] = running[lane] & keep | listening[lane] & allow
            side_by_side(VECTOR)
    return _count(running, live)


@inner
def _count(marks: Ints, lanes: int) -> int:
    count = np.int16(0)
    for lane in range(lanes):
        count = np.int16(count + marks[lane])
    return int(count)


@inner
def _retire(lanes: Lanes, live: int, left: int) -> None:
    """Keep the sums of the trials that have ended, and move the last of the rest to their lanes."""
    running, kept, ended, trials = lanes.running, lanes.kept, lanes.ended, lanes.trials
    stay = 0
    for lane in range(live):
        runs = running[lane]
        kept[unsigned(stay)] = ended[unsigned(lane - stay)] = lane
        stay += runs
        side_by_side(1)
    holes = left - _count(running, left)
    movers, unmoved = kept[left - holes : left], live == lanes.block
    for centre in range(len(lanes.sums)):
        sums, finals = lanes.sums[centre], lanes.finals[centre]
        for field in range(0, len(sums), 2):
            one, other, final_one, final_other = (
                sums[field],
                sums[field + 1],
                finals[field],
                finals[field + 1],
            )
            for index in range(live if unmoved else 0):  # quicker than picking out
                final_one[index], final_other[index] = one[index], other[index]
                side_by_side(VECTOR)
            for index in range(0 if unmoved else live - left):
                lane = unsigned(ended[index])
                trial = trials[lane]
                final_one[trial], final_other[trial] = one[lane], other[lane]
                side_by_side(1)
        _move(sums, movers, ended)
    for index in range(holes):
        trials[unsigned(ended[index])] = trials[unsigned(movers[index])]
        side_by_side(1)
    _move(lanes.listening, movers, ended)
    _move(lanes.senders, movers, ended)
    _move(lanes.link_keys, movers, ended)


@inner
def _move(rows: Ints, sources: Ints, targets: Ints) -> None:
    """Two rows at a time, which halves the reading of indexes."""
    for row in range(0, len(rows), 2):
        one, other = rows[unsigned(row)], rows[unsigned(min(row + 1, len(rows) - 1))]
        for index in range(len(sources)):
            source, target = unsigned(sources[index]), unsigned(targets[index])
            one[target], other[target] = one[source], other[source]
            side_by_side(1)


@inner
def _record(
    lanes: Lanes, bands: Ints | None, start: int, count: int, records: Ints, traffic: Ints
) -> bool:
    """Record a block's decisions, and its traffic up to them. True if a trial reached the cap."""
    lossy, horizon, capped = len(lanes.links) > 0, lanes.horizon, False
    for centre in range(len(records)):
        test, finals, record = lanes.tests[centre], lanes.finals[centre], records[centre]
        decisions, times = record[DECISION][start:], record[TIME][start:]
        statistics, reports = finals[STATISTIC], finals[REPORTS]
        lower, upper, zero, one = test[LOWER], test[UPPER], test[LLRS], test[LLRS + 1]
        find_times(lanes, reports, times, count)
        for lane in range(count):
            statistic = statistics[lane]
            if bands is not None:
                statistic = statistic * (one - zero) + reports[lane] * zero
            decisions[lane] = decision = verdict(statistic, lower, upper)
            capped |= (times[lane] >= horizon) | (decision == UNDECIDED)
            side_by_side(8)
        _raise(record[fields.SAMPLES][start:], finals[RECEIVED if lossy else REPORTS], count, 0)
        keep = -min(centre, 1)
        _raise(traffic[DELIVERED][start:], finals[ARRIVED if lossy else REPORTS], count, keep)
        _raise(traffic[SENT][start:], reports, count, keep)
        _raise(traffic[END][start:], times, count, keep)
    return capped


@inner
def _raise(values: Ints, floors: Ints, count: int, keep: int) -> None:
    """Raise the values to these floors, from zero unless `keep` is a mask of ones."""
    for lane in range(count):
        values[lane] = max(values[lane] & keep, floors[lane])
        side_by_side(8)
