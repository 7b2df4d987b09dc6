"""The compiled schedule for reports that keep their order: many trials at once, in vector lanes.

Each hot loop runs over lanes without a branch.
"""

import numpy as np

from agents._jit import inner, kernel
from agents.arrays import Ints, unsigned
from agents.rng import READING, draw
from agents.sensor import as_bit_cdf, emit
from agents.sequential import CODES, LLRS, LOWER, MODE, SPRT, UPPER, between, verdict
from netsim.clock import NEVER
from netsim.engines import batch as fields
from netsim.engines.batch import DECISION, STOP, TIME, Batch
from netsim.engines.compiled.lane_state import (
    ARRIVED,
    LANES,
    PITCH,
    RECEIVED,
    REPORTS,
    SENSOR_BITS,
    STATISTIC,
    STRIDE,
    LaneInputs,
    Lanes,
    close_ranks,
    new_lanes,
    record_times,
    settle_ends,
    start_block,
    width_for,
)
from netsim.engines.plan import EVERYONE, Fleet, Plan
from netsim.network.links import transit

_MOST_SENSORS = 400
_EACH_BYTE = 0x0101010101010101


def suits(plan: Plan) -> bool:
    """Whether a plan's reports keep their order, and all its centres are SPRTs."""
    fleet = plan.fleet
    return bool(
        not (plan.config.monitoring or plan.network or plan.observation.view_span)
        and not plan.keeps_state
        and not any(link.jitter or link.delay != plan.links[0].delay for link in plan.links)
        and not fleet.poisson.any()
        and (fleet.periods == fleet.periods[0]).all()
        and fleet.periods[0] < 1 << (62 - SENSOR_BITS)
        and fleet.first[-1] <= _MOST_SENSORS
        and (plan.tests[:, MODE] == SPRT).all()
        and plan.config.focus == EVERYONE
    )


def simulate(plan: Plan, batch: Batch) -> None:
    """Fill in a batch."""
    loss_thresholds = np.array([link.loss_threshold for link in plan.links])
    purposes = np.array([READING, *(link.purpose for link in plan.links if loss_thresholds.any())])
    group_of = np.repeat(np.arange(len(plan.fleet.periods)), np.diff(plan.fleet.first))
    delay = plan.links[0].delay
    setting = LaneInputs(
        plan.fleet, plan.config, plan.tests, purposes, loss_thresholds, delay, group_of
    )
    lanes = new_lanes(len(group_of), len(plan.tests), len(purposes))
    _run(setting, lanes, *batch.for_kernel())


@kernel
def _run(
    setting: LaneInputs,
    lanes: Lanes,
    hypothesis: int,
    first: int,
    records: Ints,
    traffic: Ints,
    controls: Ints,
) -> None:
    fleet, config, sensors = setting.fleet, setting.config, len(lanes.turns)
    for start in range(0, traffic.shape[1], LANES):
        live = min(LANES, traffic.shape[1] - start)
        start_block(setting, lanes, hypothesis, first + start)
        turn = counter = 0
        while live:
            if controls[STOP]:
                return
            width = width_for(live)
            if setting.tests[0, CODES] == 2:
                _report_bits(
                    fleet, lanes.keys[0, turn], hypothesis, counter, lanes.codes[0][:width]
                )
            else:
                _report_codes(fleet, lanes, hypothesis, turn, counter, width)
            for centre in range(len(lanes.keys) - 1):
                keys, lost = lanes.keys[1 + centre, turn], lanes.lost[centre][:width]
                _transmit(keys, counter, setting.loss_thresholds[centre], lost)
            for centre in range(len(setting.tests)):
                _fuse(setting.tests[centre], lanes, centre, config.reference, width)
            counter, turn = counter + (turn + STRIDE) // sensors, (turn + STRIDE) % sensors
            capped = counter * fleet.periods[0] >= config.horizon
            running = _mark_running(setting.tests, lanes, live, capped)
            if not running or (2 * running <= live and width_for(running) < width):
                _retire(setting.tests, lanes, live, start, records, traffic)
                close_ranks(lanes, running, len(fleet.periods) > 1)
                live = running
        if not record_times(setting, lanes, start, records, traffic):
            settle_ends(setting, lanes, hypothesis, first, start, records, traffic)


@inner
def _report_bits(fleet: Fleet, keys: Ints, hypothesis: int, counter: int, bits: Ints) -> None:
    """For one kind of sensor with one bit: a lane's stride in one word."""
    reading_cdf, flip_cdf = as_bit_cdf(fleet.reading_cdf[0, hypothesis], fleet.flip_cdf[0])
    for lane in range(len(bits)):
        word = 0
        for step in range(STRIDE):
            # `keys` is one row, and the index runs on into the next ones: fixed offsets vectorise.
            word |= (
                emit(draw(keys[step * PITCH + lane], counter), reading_cdf, flip_cdf) << 8 * step
            )
        bits[lane] = word


@inner
def _report_codes(
    fleet: Fleet, lanes: Lanes, hypothesis: int, turn: int, counter: int, width: int
) -> None:
    """For any others: a row of codes for each step. Only the hashing is vectorised."""
    levels = fleet.reading_cdf.shape[2] + 1
    for step in range(STRIDE):
        keys, groups, codes = (
            lanes.keys[0, turn + step],
            lanes.groups[turn + step],
            lanes.codes[step],
        )
        for lane in range(width):
            codes[lane] = draw(keys[lane], counter)
        for lane in range(width):
            group = unsigned(groups[lane])
            cdf = fleet.reading_cdf[group, unsigned(hypothesis)], fleet.flip_cdf[group]
            if levels == 2:
                bit_cdf = as_bit_cdf(cdf[0], cdf[1])
                codes[lane] = 2 * groups[lane] + emit(codes[lane], bit_cdf[0], bit_cdf[1])
            else:
                codes[lane] = levels * groups[lane] + emit(codes[lane], cdf[0], cdf[1])


@inner
def _transmit(keys: Ints, counter: int, loss_threshold: int, lost: Ints) -> None:
    for lane in range(len(lost)):
        word = 0
        for step in range(STRIDE):
            fate = transit(keys[step * PITCH + lane], counter, loss_threshold, 0, 0)
            word |= (fate == NEVER) << 8 * step
        lost[lane] = word


@inner
def _fuse(test: Ints, lanes: Lanes, centre: int, reference: int, width: int) -> None:
    """Take a stride of reports into one centre."""
    table, lossy = test[LLRS:], len(lanes.keys) > 1
    sums, lost, used = lanes.sums[centre], lanes.lost[centre], lanes.used[:width]
    if test[CODES] > 2:
        for row in range(STRIDE):
            codes, llrs = lanes.codes[row], lanes.llrs[row]
            for lane in range(width):
                llrs[lane] = table[unsigned(codes[lane])]
        _advance(test, lanes.llrs[0], lost, sums[STATISTIC], used, False, True)
    elif lossy:
        _advance(test, lanes.codes[0], lost, sums[STATISTIC], used, True, True)
    else:
        _advance(test, lanes.codes[0], lost, sums[STATISTIC], used, True, False)
    reports = sums[REPORTS]
    for lane in range(width):
        reports[lane] += used[lane]
    if lossy:
        _count_heard(sums[RECEIVED], used, lost)
        _count_heard(sums[ARRIVED], used, lanes.lost[reference])


@inner
def _advance(
    test: Ints, reports: Ints, lost: Ints, statistics: Ints, used: Ints, as_bits: bool, lossy: bool
) -> None:
    """Reports are words of bits, or rows of steps. Inlining removes the tests of both flags."""
    lower, upper, zero, one = test[LOWER], test[UPPER], test[LLRS], test[LLRS + 1]
    for lane in range(len(used)):
        # A centre that has decided keeps its level, which stands for its decision. The sum runs
        # on beside it, and may wrap, so that no addition waits for a comparison.
        statistic, taken, listening = statistics[lane], 0, True
        total = statistic
        for row in range(STRIDE):
            if as_bits:
                step = one if reports[lane] & 1 << 8 * row else zero
            else:
                step = reports[row * PITCH + lane]
            step = 0 if lossy and lost[lane] & 1 << 8 * row else step
            listening &= between(total, lower, upper)
            total = np.int64(unsigned(total) + unsigned(step))
            statistic = total if listening else statistic
            taken = row + 1 if listening else taken
        statistics[lane], used[lane] = statistic, taken


@inner
def _count_heard(counts: Ints, used: Ints, lost: Ints) -> None:
    for lane in range(len(used)):
        among_used = lost[lane] << 4 * (STRIDE - used[lane]) << 4 * (STRIDE - used[lane])
        counts[lane] += used[lane] - np.int64(
            unsigned(among_used) * unsigned(_EACH_BYTE) >> unsigned(56)
        )


@inner
def _mark_running(tests: Ints, lanes: Lanes, live: int, capped: bool) -> int:
    running = lanes.running[:live]
    running[:] = 0
    for centre in range(0 if capped else len(tests)):
        statistics, lower, upper = (
            lanes.sums[centre, STATISTIC],
            tests[centre, LOWER],
            tests[centre, UPPER],
        )
        for lane in range(live):
            running[lane] |= between(statistics[lane], lower, upper)
    count = 0
    for lane in range(live):
        count += running[lane]
    return count


@inner
def _retire(tests: Ints, lanes: Lanes, live: int, start: int, records: Ints, traffic: Ints) -> None:
    """Record the trials that have ended, and turn `running` into a list of the other lanes.

    Until `record_times`, a record's TIME holds the number of reports up to its decision.
    """
    running, ended, lossy = lanes.running, lanes.ended, len(lanes.keys) > 1
    kept = gone = 0
    for lane in range(live):
        runs = running[lane]
        running[unsigned(kept)] = ended[unsigned(gone)] = lane
        kept, gone = kept + runs, gone + 1 - runs
    arrived = traffic[fields.DELIVERED][start:]
    for centre in range(len(tests)):
        record, sums = records[centre], lanes.sums[centre]
        decisions, samples, times = (
            record[DECISION][start:],
            record[fields.SAMPLES][start:],
            record[TIME][start:],
        )
        statistics, lower, upper = sums[STATISTIC], tests[centre, LOWER], tests[centre, UPPER]
        reports = sums[REPORTS]
        for index in range(gone):
            lane = unsigned(ended[index])
            trial = unsigned(lanes.trials[lane])
            decisions[trial], times[trial] = verdict(statistics[lane], lower, upper), reports[lane]
        for index in range(gone if lossy else 0):
            lane = unsigned(ended[index])
            trial = unsigned(lanes.trials[lane])
            samples[trial] = sums[RECEIVED, lane]
            arrived[trial] = max(arrived[trial], sums[ARRIVED, lane])
