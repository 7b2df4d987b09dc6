"""The compiled schedule for a network whose nodes interact: a queue of events.

Each sensor's next report waits in a timing wheel, and moves to the queue only just before it is
due. So the queue holds little more than the frames in progress, however many sensors there are.
Those are mostly few enough for a short sorted list, which is quicker than the heap behind it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agents._jit import inner, kernel
from agents._references import by_reference
from agents.arrays import Ints, Records, record_type, unsigned
from agents.meters.encoding import Symbols
from agents.packet import MISSING
from agents.rng import READING, draw_reading, trial_key
from agents.sensor import emit
from agents.sequential import FINAL_SAMPLES, UNDECIDED
from netsim.clock import ARRIVAL, COUNTER_BITS, KIND_SHIFT, NEVER, REPORT, SECOND, SENSOR_MASK
from netsim.engines import batch as fields
from netsim.engines.batch import (
    CLOCK,
    DECISION,
    STOP,
    Accounts,
    Batch,
    record_decision,
)
from netsim.engines.compiled.playback import Detectors
from netsim.engines.plan import (
    COVER,
    EVERYONE,
    Fleet,
    ObservationModel,
    Plan,
    Silence,
    Stateful,
    TrialConfig,
)
from netsim.engines.trial import (
    end_test,
    listens,
    observed,
    regime_at,
    sense,
    silence_after,
    start_state,
    start_test,
    take,
    trial_number,
)
from netsim.network import protocol, state
from netsim.network.heap import ROW, drop_first, fill, precedes, push
from netsim.network.layout import doubled, with_room
from netsim.network.state import NOBODY, Net, node_key, prefetch

_REPORTS_IN_A_SLOT = 1
_SLOTS_AHEAD = 4
_SOON = 64
_BETWEEN_LOOKS = 1024
_ARRIVALS_AT_ONCE, _LARGEST_PACKET = 1 << 18, 256
_DRIVER = record_type(
    i8="trial begun size soon waiting slot loaded_until horizon listening cover_from delivered end",
    i4="logged",
)


@by_reference
class _Queue(NamedTuple):
    driver: Records
    """Where the run stands, so that it can go on after its arrays have been enlarged."""
    soon: Records
    """The next few events, the first last. They all precede those of the heap."""
    heap: Records
    slots: Ints
    """The first sensor in each slot of the wheel."""
    waiting: Ints
    """[sensor, (time, next sensor in its slot)]"""
    slot_bits: int
    """A slot lasts 2**slot_bits nanoseconds."""


@by_reference
class _Setting(NamedTuple):
    fleet: Fleet
    config: TrialConfig
    observation: ObservationModel
    silence: Silence
    racing: bool
    fresh_tests: Ints
    tests: Ints
    counts: Ints
    by_node: Ints
    recording: Symbols
    arrivals: Ints
    """Under [meters], rows of (centre, home, turn, symbol) that wait for the fault detectors."""


def simulate(plan: Plan, batch: Batch, trace: Callable[[Ints], None] | None = None) -> None:
    """Fill in a batch. `trace` is given every transmission, some rows at a time."""
    assert plan.network
    net = plan.network.new_net(bool(trace))
    sensors, accounts = len(net.nodes), Accounts(net, batch)
    queue = _Queue(
        driver=np.zeros(1, _DRIVER),
        soon=np.empty(_SOON, ROW),
        heap=np.empty(3 * sensors + 1024, ROW),
        slots=np.empty(4 << sensors.bit_length(), np.int64),
        waiting=np.empty((sensors, 2), np.int64),
        slot_bits=int(_REPORTS_IN_A_SLOT * SECOND / plan.rate).bit_length(),
    )
    racing, detectors = bool(plan.model.scenario.race), plan.model.homes and Detectors(plan)
    arrivals = np.empty((_ARRIVALS_AT_ONCE if detectors else 0, 4), np.int64)
    config = plan.fleet, plan.config, plan.observation, plan.silence, racing
    arrays = plan.tests, plan.tests.copy(), accounts.counts, accounts.by_node, plan.recording
    setting, driver, done = _Setting(*config, *arrays, arrivals), queue.driver[0], False
    kept = plan.new_state()
    while not done:
        net = with_room(net)
        if driver["size"] + sensors + _SOON + len(net.outbox) >= len(queue.heap):
            queue = queue._replace(heap=doubled(queue.heap))
        done = _run(setting, net, queue, kept, *batch.for_kernel())
        if trace:
            trace(net.trace[: net.progress[0]["traced"]])
            net.progress[0]["traced"] = 0
        if detectors:
            logged, driver["logged"] = arrivals[: driver["logged"]], 0
            for centre in range(len(plan.links)):
                detectors.take(centre, *logged[logged[:, 0] == centre, 1:].T)
    accounts.close(net)
    batch.add_health(plan, kept)
    if detectors:
        detectors.close(batch)


@inner
def _events_that_fit(setting: _Setting, net: Net, queue: _Queue) -> int:
    """How many can surely run before an array is full, or the controls are next looked at."""
    driver, progress = queue.driver[0], net.progress[0]
    spare_rows = len(queue.heap) - driver.size - len(net.nodes) - _SOON
    fitting = min(_BETWEEN_LOOKS, len(net.packets) - progress.used, spare_rows // len(net.outbox))
    if len(net.trace):
        fitting = min(fitting, len(net.trace) - progress.traced)
    if len(setting.arrivals):
        fitting = min(fitting, (len(setting.arrivals) - driver.logged) // _LARGEST_PACKET)
    return 0 if progress.cramped else max(fitting, 0)


@kernel
def _run(
    setting: _Setting,
    net: Net,
    queue: _Queue,
    kept: Stateful | None,
    hypothesis: int,
    first: int,
    records: Ints,
    traffic: Ints,
    controls: Ints,
) -> bool:
    """Fill in a batch. False if it must first be given more room."""
    driver, progress = queue.driver[0], net.progress[0]
    learners = setting.observation.learners
    while driver.trial < traffic.shape[1] and not controls[STOP]:
        trial = driver.trial
        if not driver.begun:
            number = trial_number(learners, first, trial)
            _begin(setting, net, queue, trial_key(setting.config.seed, number, hypothesis))
            for centre in range(len(records)):
                start_state(kept, centre)
        fitting = 0
        while _load(net, queue):
            event = queue.soon[unsigned(driver.soon - 1)]
            time, rank, item = event.key, event.tie, event.item
            if not fitting or progress.cramped:
                fitting, controls[CLOCK] = _events_that_fit(setting, net, queue), time
                if controls[STOP]:
                    break
                if not fitting:
                    return False
            fitting, driver.soon = fitting - 1, driver.soon - 1
            if rank >> KIND_SHIFT == REPORT:
                sensor = rank >> COUNTER_BITS & SENSOR_MASK
                _report(setting, net, queue, kept, sensor, hypothesis, time)
            else:
                if rank >> KIND_SHIFT == ARRIVAL:
                    _receive(
                        setting, net, driver, kept, hypothesis, time, item, records[:, :, trial]
                    )
                protocol.step(net, time, rank, item)
            _take_outbox(net, queue)
        end = driver.horizon if driver.listening else driver.end
        end = controls[CLOCK] if controls[STOP] else end
        protocol.end_trial(net, end, setting.by_node)
        for count in range(len(net.counts)):
            setting.counts[count, trial] = net.counts[count]
        for centre in range(len(records)):
            test, record = setting.tests[centre], records[centre, :, trial]
            until = min(end, progress.quiet_at)
            end_test(learners, trial, centre, test, record, until, setting.config.change_at)
        traffic[fields.SENT, trial], traffic[fields.DELIVERED, trial] = (
            progress.sent,
            driver.delivered,
        )
        traffic[fields.END, trial], driver.trial, driver.begun = end, trial + 1, 0
    return True


@inner
def _begin(setting: _Setting, net: Net, queue: _Queue, key: int) -> None:
    driver, centres = queue.driver[0], len(setting.tests)
    driver.size = driver.soon = driver.waiting = driver.slot = driver.loaded_until = (
        driver.delivered
    ) = 0
    driver.begun, driver.horizon, driver.cover_from = 1, setting.config.horizon, NEVER
    driver.listening = centres if setting.config.focus == EVERYONE else 1
    queue.slots[:] = NOBODY
    for centre in range(centres):
        fresh, test = setting.fresh_tests[centre], setting.tests[centre]
        start_test(setting.observation.learners, driver.trial, centre, fresh, test)
    protocol.begin_trial(net, key, setting.config.quiet_at)
    for sensor in range(len(net.nodes)):
        _await_report(queue, sensor, protocol.wake(net, sensor))
        _take_outbox(net, queue)


@inner
def _enqueue(queue: _Queue, time: int, rank: int, item: int) -> None:
    driver, soon = queue.driver[0], queue.soon
    if driver.soon == _SOON:
        for row in soon:
            driver.size = push(queue.heap, driver.size, row.key, row.tie, row.item)
        driver.soon = 0
    if driver.size and not precedes(time, rank, queue.heap[0]):
        driver.size = push(queue.heap, driver.size, time, rank, item)
        return
    hole, driver.soon = driver.soon, driver.soon + 1
    while hole:
        row = soon[unsigned(hole - 1)]
        if precedes(time, rank, row):
            break
        fill(soon[unsigned(hole)], row.key, row.tie, row.item)
        hole -= 1
    fill(soon[unsigned(hole)], time, rank, item)


@inner
def _next_time(queue: _Queue) -> int:
    """That of the first event, which it brings into `soon`; or NEVER."""
    driver = queue.driver[0]
    if not driver.soon:
        driver.soon = min(driver.size, _SOON // 2)
        for place in range(driver.soon - 1, -1, -1):
            fill(queue.soon[place], queue.heap[0].key, queue.heap[0].tie, queue.heap[0].item)
            driver.size = drop_first(queue.heap, driver.size)
    return int(queue.soon[unsigned(driver.soon - 1)].key) if driver.soon else NEVER


@inner
def _take_outbox(net: Net, queue: _Queue) -> None:
    progress, outbox = net.progress[0], net.outbox
    for row in range(progress.emitted):
        _enqueue(queue, outbox[row, 0], outbox[row, 1], outbox[row, 2])
    progress.emitted = 0


@inner
def _await_report(queue: _Queue, sensor: int, time: int) -> None:
    driver = queue.driver[0]
    if time < driver.loaded_until:
        rank = REPORT << KIND_SHIFT | sensor << COUNTER_BITS
        _enqueue(queue, time, rank, 0)
    elif time < driver.horizon:
        slot, row = unsigned(time >> queue.slot_bits & len(queue.slots) - 1), unsigned(sensor)
        queue.waiting[row, 0], queue.waiting[row, 1] = time, queue.slots[slot]
        queue.slots[slot] = sensor
        driver.waiting += 1


@inner
def _load(net: Net, queue: _Queue) -> bool:
    """Turn the wheel until the queue's first event is the next. False if none is left in time."""
    driver = queue.driver[0]
    while (
        _next_time(queue) >= driver.loaded_until
        and driver.waiting
        and driver.loaded_until < driver.horizon
    ):
        slot = unsigned(driver.slot & len(queue.slots) - 1)
        sensor, queue.slots[slot] = queue.slots[slot], NOBODY
        driver.slot += 1
        coming = queue.slots[unsigned(driver.slot + _SLOTS_AHEAD & len(queue.slots) - 1)]
        prefetch(queue.waiting, coming, 1)
        protocol.expect(net, coming)
        driver.loaded_until = driver.slot << queue.slot_bits
        while sensor != NOBODY:
            time, following = queue.waiting[unsigned(sensor), 0], queue.waiting[unsigned(sensor), 1]
            driver.waiting -= 1
            protocol.expect(net, following)
            _await_report(queue, sensor, time)
            sensor = following
    return bool(_next_time(queue) < driver.horizon)


@inner
def _report(
    setting: _Setting,
    net: Net,
    queue: _Queue,
    kept: Stateful | None,
    sensor: int,
    first: int,
    time: int,
) -> None:
    node, fleet = net.nodes[unsigned(sensor)], setting.fleet
    turn, group = node.counter, unsigned(node.group)
    following = protocol.take_turn(net, sensor, time, False)
    if following == NEVER:
        return
    if len(setting.recording):
        symbol = int(setting.recording[unsigned(sensor), unsigned(turn)])
    else:
        regime = regime_at(time, first, setting.config.change_at, queue.driver[0].cover_from)
        regime = protocol.as_told(net, sensor, time, regime)
        if kept is None:
            word = draw_reading(node_key(net, sensor, READING), turn)
            symbol = emit(word, fleet.reading_cdf[group, unsigned(regime)], fleet.flip_cdf[group])
        else:
            when = net.progress[0].key, turn, regime
            symbol = sense(fleet, kept.processes, kept.states, sensor, node.group + 0, when)
    if symbol != MISSING:
        protocol.submit(net, sensor, time, symbol, (time, turn, sensor))
    _await_report(queue, sensor, following)


@inner
def _receive(
    setting: _Setting,
    net: Net,
    driver: Records,
    kept: Stateful | None,
    hypothesis: int,
    time: int,
    item: int,
    records: Ints,
) -> None:
    config, observation = setting.config, setting.observation
    index, centre = protocol.packet_and_centre(item)
    packet, record, test = net.packets[unsigned(index)], records[centre], setting.tests[centre]
    driver.delivered += packet.size if centre == config.reference else 0
    for place in range(packet.size if listens(centre, config.focus) else 0):
        if record[DECISION] != UNDECIDED and not config.monitoring:
            return
        report = net.reports[unsigned(index), place]
        code, counter = report[state.CODE], report[state.COUNTER]
        if observation.view_span:
            regime = regime_at(
                report[state.MADE_AT], hypothesis, config.change_at, driver.cover_from
            )
            cdf = observation.view_cdf[centre, regime % COVER]
            key = node_key(net, packet.origin, observation.view_purposes[centre])
            code = observed(cdf, observation.view_span, key, counter, code)
        if len(setting.arrivals):
            row, driver.logged = setting.arrivals[driver.logged], driver.logged + 1
            row[0], row[1], row[2], row[3] = centre, packet.origin, counter, code & 1
            continue
        heard, repeats = (packet.origin + 0, counter, code, time), net.receivers[centre].repeats
        decision = take(kept, observation.learners, centre, test, heard, repeats)
        if decision != UNDECIDED:
            record_decision(record, decision, test[FINAL_SAMPLES], time, config.change_at)
            if not config.monitoring:
                _stop_listening(setting, net, driver, centre, time)


@inner
def _stop_listening(setting: _Setting, net: Net, driver: Records, centre: int, time: int) -> None:
    if centre == setting.config.reference:
        protocol.note_decision(net, time)
        if setting.racing:
            quiet_at, horizon = silence_after(time, setting.silence, net.progress[0].key)
            driver.cover_from, net.progress[0].quiet_at = time + 1, quiet_at
            driver.horizon = min(driver.horizon, horizon)
    driver.listening -= 1
    if not driver.listening:
        driver.end, driver.horizon = time, time + 1
