"""The compiled schedule for independent links: one trial at a time, a window of time at once.

Nothing that a sensor does depends on another, so all reports of a window are made together, and
each centre's arrivals are sorted and read. Packets still in flight wait for the next window.
"""

import math
from typing import NamedTuple

import numpy as np

from agents._jit import inner, kernel, side_by_side
from agents._references import by_reference
from agents.arrays import Ints, unsigned
from agents.packet import MISSING
from agents.rng import READING, TIMING, draw_reading, stream_key, trial_key
from agents.sensor import Cdf, as_bit_cdf, emit, hypothesis_at
from agents.sequential import FINAL_SAMPLES, UNDECIDED
from netsim.clock import COUNTER_BITS, COUNTER_MASK, NEVER, SECOND
from netsim.engines.batch import (
    CLOCK,
    DECISION,
    DELIVERED,
    END,
    SENT,
    STOP,
    TIME,
    Batch,
    record_decision,
)
from netsim.engines.compiled.inbox import CODE, TAG, WHEN, count_before, keep_later, sort_due
from netsim.engines.plan import (
    EVERYONE,
    Fleet,
    Learners,
    ObservationModel,
    Plan,
    Stateful,
    TrialConfig,
)
from netsim.engines.trial import (
    end_test,
    listens,
    observed,
    sense,
    start_state,
    start_test,
    take,
    trial_number,
)
from netsim.network.links import gap_before, phase, transit

_SENSORS_AT_ONCE = 32
_CACHED_REPORTS = 2048
"""A window of this many reports stays in the processor's nearest caches."""


@by_reference
class _Work(NamedTuple):
    spans: tuple[int, int, int]
    """Of a trial's first window and its second; later ones double, up to the third."""
    one_order: bool
    """Whether every centre gets the same packets at the same times."""
    due: Ints
    """Each sensor's next report time."""
    counters: Ints
    reports: Ints
    """This window's reports, laid out as an inbox, group after group."""
    group_starts: Ints
    inboxes: Ints
    sizes: Ints
    scratch: Ints
    tests: Ints


def simulate(plan: Plan, batch: Batch) -> None:
    """Fill in a batch."""
    sensors, centres = int(plan.fleet.first[-1]), len(plan.tests)
    in_flight = plan.rate * max(link.delay + link.jitter for link in plan.links) / SECOND
    # Each window visits every sensor and every packet in flight, so it must outweigh them.
    widest = max(_CACHED_REPORTS, sensors / 4, in_flight)
    # A report with memory costs more, so fewer are made on the chance that they are needed.
    reports, parts = (plan.reports / 2, 3) if plan.keeps_state else (plan.reports + 8, 4)
    first = min(max(_CACHED_REPORTS, sensors / 32), max(reports, 8))
    later = max(first / parts, min(widest, sensors / 64))
    first_span, later_span, widest_span = (
        max(1, min(int(reports / plan.rate * SECOND), plan.config.horizon))
        for reports in (first, later, widest)
    )
    room, inbox_room = _with_margin(widest), _with_margin(widest + in_flight)
    work = _Work(
        (first_span, later_span, widest_span),
        one_order={link[1:] for link in plan.links} == {(0, plan.links[0].delay, 0)},
        due=np.empty(sensors, np.int64),
        counters=np.empty(sensors, np.int64),
        reports=np.empty((3, room), np.int64),
        group_starts=np.zeros_like(plan.fleet.first),
        inboxes=np.empty((centres, 3, inbox_room), np.int64),
        sizes=np.zeros(centres, np.int64),
        scratch=np.empty((4, inbox_room + 2), np.int64),
        tests=plan.tests.copy(),
    )
    state, fleet, observation = plan.new_state(), plan.fleet, plan.observation
    plain = fleet.flip_cdf.shape[1] == 2 and not (
        fleet.poisson.any() or observation.view_span or observation.learners or state
    )
    if not _run(
        plan.fleet,
        plan.config,
        np.array(plan.links),
        plan.observation,
        plan.tests,
        work,
        state,
        None if plain else True,
        *batch.for_kernel(),
    ):
        raise RuntimeError("a window held over twelve standard deviations more than its mean")
    batch.add_health(plan, state)


def _with_margin(mean: float) -> int:
    return int(mean + 12 * math.sqrt(mean)) + 64


@kernel
def _run(
    fleet: Fleet,
    config: TrialConfig,
    links: Ints,
    observation: ObservationModel,
    fresh_tests: Ints,
    work: _Work,
    state: Stateful | None,
    general: bool | None,
    hypothesis: int,
    first: int,
    records: Ints,
    traffic: Ints,
    controls: Ints,
) -> bool:
    """Fill in a batch. False if a buffer was too small.

    `general` is None for periodic bits that arrive as they were sent, and numba then drops the
    branches for all else.
    """
    learners = observation.learners
    for trial in range(traffic.shape[1]):
        if controls[STOP]:
            break
        root = trial_key(config.seed, trial_number(learners, first, trial), hypothesis)
        _start(fleet, work, general, root)
        for centre in range(len(links)):
            start_test(learners, trial, centre, fresh_tests[centre], work.tests[centre])
            start_state(state, centre)
        now, span, later_span = 0, work.spans[0], work.spans[1]
        listening = len(links) if config.focus == EVERYONE else 1
        while listening and now < config.horizon and not controls[STOP]:
            until = min(
                now + span, config.horizon, config.change_at if now < config.change_at else NEVER
            )
            made = _schedule(fleet, work, general, root, until)
            if made < 0:
                return False
            truth = hypothesis_at(now, hypothesis, config.change_at)
            _sense(fleet, work, state, general, root, truth)
            due = -1
            for centre in range(len(links)):
                record = records[centre, :, trial]
                attentive = listens(centre, config.focus) and (
                    config.monitoring or record[DECISION] == UNDECIDED
                )
                if attentive or centre == config.reference:
                    if work.sizes[centre] + made > work.inboxes.shape[2]:
                        return False
                    _transmit(fleet, links[centre], work, root, centre)
                if not attentive:
                    continue
                if general is not None and observation.view_span:
                    _view(fleet, observation, work, root, centre, truth)
                if due < 0 or not work.one_order:
                    due = sort_due(work.inboxes[centre], work.sizes[centre], until, work.scratch)
                if _receive(config, work, state, learners, centre, due, record):
                    listening -= 1
                    traffic[END, trial] = max(traffic[END, trial], record[TIME])
            if listening:
                traffic[END, trial] = until
            cutoff = until if listening else traffic[END, trial] + 1
            arrivals = work.inboxes[config.reference, WHEN, : work.sizes[config.reference]]
            traffic[SENT, trial] += count_before(work.reports[WHEN, :made], cutoff)
            traffic[DELIVERED, trial] += count_before(arrivals, cutoff)
            for centre in range(len(links) if listening else 0):
                work.sizes[centre] = keep_later(work.inboxes[centre], work.sizes[centre], until)
            controls[CLOCK] = now = until
            span, later_span = later_span, min(2 * later_span, work.spans[2])
        for centre in range(len(links)):
            test, record = work.tests[centre], records[centre, :, trial]
            end_test(learners, trial, centre, test, record, config.horizon, config.change_at)
    return True


@inner
def _start(fleet: Fleet, work: _Work, general: bool | None, root: int) -> None:
    for group in range(len(fleet.periods)):
        due = work.due[fleet.first[group] : fleet.first[group + 1]]
        name = fleet.name_offsets[group] + fleet.first[group]
        period = fleet.periods[group]
        if general is not None and fleet.poisson[group]:
            tags = work.counters[: len(due)]
            for index in range(len(due)):
                tags[index] = index << COUNTER_BITS
                side_by_side(4)
            _poisson_gaps(root, name, period, tags, 0, due)
        else:
            for index in range(len(due)):
                due[index] = phase(stream_key(root, name + index, TIMING), period)
                side_by_side(8)
    work.sizes[:] = 0
    work.counters[:] = 0


@kernel
def _poisson_gaps(root: int, offset: int, period: int, tags: Ints, later: int, gaps: Ints) -> None:
    """The wait for the report that comes so many `later` than each of these."""
    for index in range(len(tags)):
        tag = tags[index] + later
        key = stream_key(root, offset + (tag >> COUNTER_BITS), TIMING)
        gaps[index] = gap_before(tag & COUNTER_MASK, key, period, True)
        side_by_side(4)


@inner
def _schedule(fleet: Fleet, work: _Work, general: bool | None, root: int, until: int) -> int:
    """List the reports made before `until`, and count them; -1 if there is no room.

    Whether a report is due is a coin toss to the processor, so each is written regardless, and
    then counted or overwritten.
    """
    times, tags, made = work.reports[WHEN], work.reports[TAG], 0
    for group in range(len(fleet.periods)):
        done, end = made, fleet.first[group + 1]
        for lowest in range(fleet.first[group], end, _SENSORS_AT_ONCE):
            due = work.due[lowest : min(lowest + _SENSORS_AT_ONCE, end)]
            if made + len(due) > len(times):
                return -1
            for index in range(len(due) if count_before(due, until) else 0):
                sensor, place = lowest + index, unsigned(made)
                times[place] = due[index]
                tags[place] = sensor << COUNTER_BITS | work.counters[unsigned(sensor)]
                made += due[index] < until
                side_by_side(1)
        period, poisson = fleet.periods[group], fleet.poisson[group] != 0
        next_due, counters, gaps, drawn = work.due, work.counters, work.scratch[0], done
        while done < made:
            if made == len(times):
                return -1
            if general is not None and poisson and done == drawn:  # many at once vectorise
                offset, drawn = fleet.name_offsets[group], made
                _poisson_gaps(root, offset, period, tags[done:made], 1, gaps[done:])
            tag = tags[unsigned(done)] + 1
            sensor = unsigned(tag >> COUNTER_BITS)
            time = times[unsigned(done)] + (gaps[unsigned(done)] if poisson else period)
            next_due[sensor], counters[sensor] = time, tag & COUNTER_MASK
            times[unsigned(made)], tags[unsigned(made)] = time, tag
            done, made = done + 1, made + (time < until)
        work.group_starts[group + 1] = made
    return made


@inner
def _sense(
    fleet: Fleet,
    work: _Work,
    state: Stateful | None,
    general: bool | None,
    root: int,
    hypothesis: int,
) -> None:
    levels = fleet.reading_cdf.shape[2] + 1
    for group in range(len(fleet.periods)):
        start, stop = work.group_starts[group], work.group_starts[group + 1]
        tags, codes = work.reports[TAG][start:stop], work.reports[CODE][start:stop]
        if state is not None:
            times = work.reports[WHEN][start:stop]
            for index in range(len(tags)):
                sensor, when = (
                    tags[index] >> COUNTER_BITS,
                    (root, tags[index] & COUNTER_MASK, hypothesis),
                )
                symbol = sense(fleet, state.processes, state.states, sensor, group, when)
                codes[index] = levels * group + max(symbol, 0)
                times[index] = NEVER if symbol == MISSING else times[index]
            continue
        cdf, offset = (
            (fleet.reading_cdf[group, hypothesis], fleet.flip_cdf[group]),
            fleet.name_offsets[group],
        )
        if general is None or fleet.flip_cdf.shape[1] == 2:
            _emit_all(root, offset, tags, as_bit_cdf(cdf[0], cdf[1]), 2 * group, codes)
        else:
            _emit_all(root, offset, tags, cdf, levels * group, codes)


@inner
def _emit_all(root: int, offset: int, tags: Ints, cdf: Cdf, base: int, codes: Ints) -> None:
    for index in range(len(tags)):
        key = stream_key(root, offset + (tags[index] >> COUNTER_BITS), READING)
        codes[index] = base + emit(draw_reading(key, tags[index] & COUNTER_MASK), cdf[0], cdf[1])


@inner
def _transmit(fleet: Fleet, link: Ints, work: _Work, root: int, centre: int) -> None:
    """Add this window's reports to a centre's inbox, each with its time of arrival."""
    purpose, loss_threshold, delay, jitter = link[0], link[1], link[2], link[3]
    inbox, size, made = work.inboxes[centre], work.sizes[centre], work.group_starts[-1]
    for field in range(3):
        source, target = work.reports[field], inbox[field][size:]
        for index in range(made):
            target[index] = source[index]
            side_by_side(8)
    work.sizes[centre] += made
    for group in range(len(fleet.periods) if loss_threshold or delay or jitter else 0):
        start, stop = work.group_starts[group], work.group_starts[group + 1]
        sent, tags = work.reports[WHEN][start:stop], work.reports[TAG][start:]
        times, offset = inbox[WHEN][size + start :], fleet.name_offsets[group]
        for index in range(len(sent)):
            key = stream_key(root, offset + (tags[index] >> COUNTER_BITS), purpose)
            flight = transit(key, tags[index] & COUNTER_MASK, loss_threshold, delay, jitter)
            times[index] = sent[index] + min(flight, NEVER - sent[index])
            side_by_side(8)


@inner
def _view(
    fleet: Fleet, observation: ObservationModel, work: _Work, root: int, centre: int, truth: int
) -> None:
    """Turn the codes that were just added to an inbox into what that centre observes."""
    cdf, purpose = observation.view_cdf[centre, truth], observation.view_purposes[centre]
    codes = work.inboxes[centre, CODE][work.sizes[centre] - work.group_starts[-1] :]
    for group in range(len(fleet.periods)):
        for index in range(work.group_starts[group], work.group_starts[group + 1]):
            tag = work.reports[TAG, index]
            key = stream_key(root, fleet.name_offsets[group] + (tag >> COUNTER_BITS), purpose)
            codes[index] = observed(
                cdf, observation.view_span, key, tag & COUNTER_MASK, codes[index]
            )


@inner
def _receive(
    config: TrialConfig,
    work: _Work,
    state: Stateful | None,
    learners: Learners | None,
    centre: int,
    due: int,
    record: Ints,
) -> bool:
    """Hand a centre its sorted arrivals. True once it has stopped listening."""
    inbox, test, order = work.inboxes[centre], work.tests[centre], work.scratch[0]
    for index in range(due):
        packet = unsigned(order[index])
        tag = inbox[TAG, packet]
        heard = tag >> COUNTER_BITS, tag & COUNTER_MASK, inbox[CODE, packet], inbox[WHEN, packet]
        decision = take(state, learners, centre, test, heard, 0)
        if decision != UNDECIDED:
            time = inbox[WHEN, packet]
            record_decision(record, decision, test[FINAL_SAMPLES], time, config.change_at)
            if not config.monitoring:
                return True
    return False
