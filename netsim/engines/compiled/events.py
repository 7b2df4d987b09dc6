"""The compiled schedule for a network whose nodes interact: one event after another."""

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
from netsim.clock import ARRIVAL, COUNTER_BITS, KIND_SHIFT, NEVER, REPORT, SENSOR_MASK
from netsim.engines import batch as fields
from netsim.engines.batch import (
    CLOCK,
    DECISION,
    STOP,
    Accounts,
    Batch,
    record_decision,
)
from netsim.engines.compiled import agenda as queue
from netsim.engines.compiled.agenda import Agenda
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
from netsim.network.hints import out_of_line, seldom
from netsim.network.layout import doubled, with_room
from netsim.network.shortlist import reporter
from netsim.network.state import Net, node_key

_BETWEEN_LOOKS = 1024
_ARRIVALS_AT_ONCE, _LARGEST_PACKET = 1 << 18, 256
_DRIVER = record_type(i8="trial begun now listening cover_from delivered end", i4="logged")


@by_reference
class _Setting(NamedTuple):
    driver: Records
    """Where the run stands, so that it can go on after its arrays have been enlarged."""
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
    agenda = queue.new_agenda(sensors, plan.rate)
    racing, detectors = bool(plan.model.scenario.race), plan.model.homes and Detectors(plan)
    arrivals = np.empty((_ARRIVALS_AT_ONCE if detectors else 0, 4), np.int64)
    config = plan.fleet, plan.config, plan.observation, plan.silence, racing
    arrays = plan.tests, plan.tests.copy(), accounts.counts, accounts.by_node, plan.recording
    setting = _Setting(np.zeros(1, _DRIVER), *config, *arrays, arrivals)
    kept, driver, done = plan.new_state(), setting.driver[0], False
    while not done:
        net = with_room(net)
        if agenda.marks[0]["size"] + sensors + len(net.outbox) >= len(agenda.heap):
            agenda = agenda._replace(heap=doubled(agenda.heap))
        done = _run(setting, net, agenda, kept, *batch.for_kernel())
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
def _events_that_fit(setting: _Setting, net: Net, agenda: Agenda) -> int:
    """How many can surely run before an array is full, or the controls are next looked at."""
    out_of_line()
    driver, progress = setting.driver[0], net.progress[0]
    spare_rows = len(agenda.heap) - agenda.marks[0].size - len(net.nodes)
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
    agenda: Agenda,
    kept: Stateful | None,
    hypothesis: int,
    first: int,
    records: Ints,
    traffic: Ints,
    controls: Ints,
) -> bool:
    """Fill in a batch. False if it must first be given more room."""
    out_of_line()
    driver, progress = setting.driver[0], net.progress[0]
    learners = setting.observation.learners
    while driver.trial < traffic.shape[1] and not controls[STOP]:
        trial = driver.trial
        if not driver.begun:
            number = trial_number(learners, first, trial)
            _begin(setting, net, agenda, trial_key(setting.config.seed, number, hypothesis))
            for centre in range(len(records)):
                start_state(kept, centre)
        if not _advance(setting, net, agenda, kept, hypothesis, records[:, :, trial], controls):
            return False
        end = agenda.marks[0].horizon if driver.listening else driver.end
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
def _advance(
    setting: _Setting,
    net: Net,
    agenda: Agenda,
    kept: Stateful | None,
    hypothesis: int,
    records: Ints,
    controls: Ints,
) -> bool:
    """Run a trial's events to its end or a STOP. False if it must first be given more room."""
    out_of_line()
    fitting, time = 0, setting.driver[0].now
    while True:
        if not fitting or net.progress[0].cramped:
            seldom()
            fitting, setting.driver[0].now = _events_that_fit(setting, net, agenda), time
            if time >= 0:
                controls[CLOCK] = time
                if controls[STOP]:
                    setting.driver[0].end, setting.driver[0].listening = time, 0
                    return True
            if not fitting:
                return False
        fitting -= 1
        time, rank, item = queue.next_event(agenda, net)
        if time == NEVER:
            return True
        if rank >> KIND_SHIFT == REPORT:
            sensor = rank >> COUNTER_BITS & SENSOR_MASK
            _report(setting, net, agenda, kept, sensor, hypothesis, time)
        else:
            if rank >> KIND_SHIFT == ARRIVAL:
                _receive(setting, net, agenda, kept, hypothesis, time, item, records)
            protocol.step(net, time, rank, item)


@inner
def _begin(setting: _Setting, net: Net, agenda: Agenda, key: int) -> None:
    driver, centres = setting.driver[0], len(setting.tests)
    driver.begun, driver.now, driver.delivered, driver.cover_from = 1, -1, 0, NEVER
    driver.listening = centres if setting.config.focus == EVERYONE else 1
    queue.clear(agenda, net, setting.config.horizon)
    for centre in range(centres):
        fresh, test = setting.fresh_tests[centre], setting.tests[centre]
        start_test(setting.observation.learners, driver.trial, centre, fresh, test)
    protocol.begin_trial(net, key, setting.config.quiet_at)
    for sensor in range(len(net.nodes)):
        queue.await_report(agenda, net, sensor, protocol.wake(net, sensor))
        queue.take_outbox(agenda, net)


@inner
def _report(
    setting: _Setting,
    net: Net,
    agenda: Agenda,
    kept: Stateful | None,
    sensor: int,
    first: int,
    time: int,
) -> None:
    protocol.expect(net, reporter(net.shortlist, 1))
    node, fleet = net.nodes[unsigned(sensor)], setting.fleet
    turn, group = node.counter, unsigned(node.group)
    following = protocol.take_turn(net, sensor, time, False)
    if following == NEVER:
        return
    if len(setting.recording):
        symbol = int(setting.recording[unsigned(sensor), unsigned(turn)])
    else:
        regime = regime_at(time, first, setting.config.change_at, setting.driver[0].cover_from)
        regime = protocol.as_told(net, sensor, time, regime)
        if kept is None:
            word = draw_reading(node_key(net, sensor, READING), turn)
            symbol = emit(word, fleet.reading_cdf[group, unsigned(regime)], fleet.flip_cdf[group])
        else:
            when = net.progress[0].key, turn, regime
            symbol = sense(fleet, kept.processes, kept.states, sensor, node.group + 0, when)
    if symbol != MISSING:
        protocol.submit(net, sensor, time, symbol, (time, turn, sensor))
    queue.await_report(agenda, net, sensor, following)


@inner
def _receive(
    setting: _Setting,
    net: Net,
    agenda: Agenda,
    kept: Stateful | None,
    hypothesis: int,
    time: int,
    item: int,
    records: Ints,
) -> None:
    config, observation, driver = setting.config, setting.observation, setting.driver[0]
    index, centre = protocol.packet_and_centre(item)
    packet, test = net.packets[unsigned(index)], setting.tests[unsigned(centre)]
    driver.delivered += packet.size if centre == config.reference else 0
    for place in range(packet.size if listens(centre, config.focus) else 0):
        if not config.monitoring and records[centre, DECISION] != UNDECIDED:
            return
        report = net.reports[unsigned(index), place]
        code, counter = report[state.CODE], report[state.COUNTER]
        if observation.view_span:
            seldom()
            code = _as_observed(setting, net, hypothesis, centre, packet.origin, index, place)
        if len(setting.arrivals):
            seldom()
            _log(setting, centre, packet.origin, counter, code & 1)
            continue
        heard, repeats = (packet.origin + 0, counter, code, time), net.receivers[centre].repeats
        decision = take(kept, observation.learners, centre, test, heard, repeats)
        if decision != UNDECIDED:
            seldom()
            _decide(setting, net, agenda, records, centre, decision, time)


@inner
def _as_observed(
    setting: _Setting, net: Net, hypothesis: int, centre: int, origin: int, index: int, place: int
) -> int:
    out_of_line()
    observation, report = setting.observation, net.reports[unsigned(index), unsigned(place)]
    change_at, cover_from = setting.config.change_at, setting.driver[0].cover_from
    regime = regime_at(report[state.MADE_AT], hypothesis, change_at, cover_from)
    cdf = observation.view_cdf[centre, regime % COVER]
    key = node_key(net, origin, observation.view_purposes[centre])
    return observed(cdf, observation.view_span, key, report[state.COUNTER], report[state.CODE])


@inner
def _log(setting: _Setting, centre: int, home: int, turn: int, symbol: int) -> None:
    out_of_line()
    driver = setting.driver[0]
    row, driver.logged = setting.arrivals[driver.logged], driver.logged + 1
    row[0], row[1], row[2], row[3] = centre, home, turn, symbol


@inner
def _decide(
    setting: _Setting,
    net: Net,
    agenda: Agenda,
    records: Ints,
    centre: int,
    decision: int,
    time: int,
) -> None:
    """Record a centre's decision, after which it listens only to a monitored stream."""
    out_of_line()
    driver, config = setting.driver[0], setting.config
    samples = setting.tests[centre, FINAL_SAMPLES]
    record_decision(records[centre], decision, samples, time, config.change_at)
    if config.monitoring:
        return
    if centre == setting.config.reference:
        protocol.note_decision(net, time)
        if setting.racing:
            quiet_at, horizon = silence_after(time, setting.silence, net.progress[0].key)
            driver.cover_from, net.progress[0].quiet_at = time + 1, quiet_at
            queue.end_by(agenda, horizon)
    driver.listening -= 1
    if not driver.listening:
        driver.end = time
        queue.end_by(agenda, time + 1)
