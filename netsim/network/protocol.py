"""The network's transitions: from its state and one event to the next events.

A driver calls `begin_trial`, then `step` for each event in order of (time, rank), or `take_turn`
and `submit` for a REPORT, and last `end_trial`. After each call it queues the rows of the outbox.
If it has started the shortlist, most events go there instead. It has no rules of its own.

Invariants:
- A node has at most one packet in hand, and one SENSE, START or FRAME_END to come for it. Such an
  event with an item is a stage in the wait for an acknowledgement.
- A packet is handed to the next hop once. If the acknowledgement is lost, the sender repeats it,
  which eavesdroppers can hear, but the next hop does not take it again.
- Each call takes at most one new packet, one frame of a radio's log and one row of the trace.
"""

from agents._jit import inner, kernel, rule
from agents.arrays import Ints, unsigned
from agents.rng import TIMING, draw, exponential, high_half, uniform
from netsim import clock
from netsim.clock import ARRIVAL, COUNTER_BITS, KIND_SHIFT, NEVER, SENSOR_MASK
from netsim.network import energy, mac, packets, phy, state
from netsim.network.hints import out_of_line, prefetch, seldom
from netsim.network.links import gap_before
from netsim.network.routing import grow_tree
from netsim.network.state import (
    NOBODY,
    NODE_DEAD,
    PENDING,
    RECEIVED,
    SINK,
    Net,
    frame_length,
    node_key,
    schedule,
    sounding,
)

_CENTRE_BITS = 6
_ALL_IN_CACHE = 512
_NODE_BYTES, _PATH_BYTES = state.NODE.itemsize, state.PATH.itemsize


@kernel
def begin_trial(net: Net, key: int, quiet_at: int) -> None:
    """Empty the network, for the trial with this key. No sensor reports from `quiet_at` on."""
    progress = net.progress[0]
    progress.key, progress.free, progress.quiet_at = key, NOBODY, quiet_at
    progress.sent = progress.emitted = progress.used = progress.cramped = 0
    net.counts[:] = 0
    phy.reset(net)
    for centre in range(len(net.receivers)):
        net.receivers[centre].repeats = 0
    for sensor in range(len(net.nodes)):
        net.nodes[sensor] = net.fresh_nodes[sensor]


@rule
def wake(net: Net, sensor: int) -> int:
    """Draw a node's clock error and its life, and return the time of its first report."""
    node = net.nodes[unsigned(sensor)]
    group, body = net.groups[unsigned(node.group)], node_key(net, sensor, state.BODY)
    error = group.drift * (2 * uniform(high_half(draw(body, 0))) - 1)
    node.period = group.period + int(error * group.period)
    if group.mean_life:
        life = min(exponential(high_half(draw(body, 1))) * group.mean_life, 9e18)
        node.fails_at = min(node.fails_at, int(life))
    node.next_report = gap_before(0, node_key(net, sensor, TIMING), node.period, group.poisson != 0)
    energy.watch_for_death(net, sensor, 0)
    return int(node.next_report)


@rule
def take_turn(net: Net, sensor: int, time: int, off: bool) -> int:
    """Note a sensor's turn to report, and return the time of its next; NEVER if it has none.

    A node that is only switched `off` keeps its turns.
    """
    node = net.nodes[unsigned(sensor)]
    if node.dead_at != NEVER and not off:
        return NEVER
    silent = time >= net.progress[0].quiet_at
    node.counter += not silent
    timing, poisson = node_key(net, sensor, TIMING), net.groups[unsigned(node.group)].poisson != 0
    period = node.period if time < node.hurry_at else max(1, node.period // node.haste)
    gap = gap_before(node.counter, timing, period, poisson)
    node.next_report = NEVER - 1 if silent else time + gap  # A silent node can still die.
    energy.watch_for_death(net, sensor, time)
    return NEVER if silent else int(node.next_report)


@rule
def as_told(net: Net, sensor: int, time: int, regime: int) -> int:
    """The hypothesis that a sensor reports under, which for a liar is the other one."""
    node = net.nodes[unsigned(sensor)]
    return regime ^ (time >= node.fault_at and node.fault_symbol == state.LYING and regime < 2)


@rule
def submit(net: Net, sensor: int, time: int, symbol: int, made: tuple[int, int, int]) -> None:
    """Give a node a symbol to send, with the time, the counter and the sensor of its making."""
    node, settings, (made_at, counter, origin) = net.nodes[unsigned(sensor)], net.settings[0], made
    if node.dead_at != NEVER:
        return
    if origin != sensor and net.counts[state.AGGREGATED]:
        net.counts[state.AGGREGATED] -= 1
    else:
        net.progress[0].sent += 1
    if time >= node.fault_at and origin == sensor and node.fault_symbol != state.LYING:
        seldom()
        highest = net.groups[unsigned(node.group)].levels - 1
        symbol = highest - symbol if node.fault_symbol == state.INVERTED else node.fault_symbol
    if node.filling == NOBODY:
        node.filling = packets.new_packet(net, origin, counter)
    packet = net.packets[unsigned(node.filling)]
    report = net.reports[unsigned(node.filling), unsigned(packet.size)]
    report[state.CODE] = net.nodes[unsigned(origin)].group * settings.levels + symbol
    report[state.MADE_AT], report[state.COUNTER], report[state.ORIGIN] = made_at, counter, origin
    packet.size += 1
    if packet.size == settings.symbols:
        full, node.filling = node.filling, NOBODY
        _accept(net, sensor, full, time)


@rule
def step(net: Net, time: int, rank: int, item: int) -> None:
    """Any event but a REPORT. Read an ARRIVAL's or a HANDOVER's packet first: this may free it."""
    kind, sensor = rank >> KIND_SHIFT, rank >> COUNTER_BITS & SENSOR_MASK
    outcome = PENDING
    if kind == ARRIVAL:
        index, centre = packet_and_centre(item)
        packets.arrive(net, index, centre, time)
    elif kind == clock.HANDOVER:
        seldom()
        packets.drop(net, item, state.AGGREGATED)
    elif kind == clock.FRAME_END and not item:
        outcome = _end_frame(net, sensor, time)
    elif net.nodes[unsigned(sensor)].dead_at != NEVER:
        return
    elif kind == clock.SENSE:
        outcome = (
            PENDING if mac.assess(net.settings[0].mac, net, sensor, time) else state.CHANNEL_BUSY
        )
    elif item:
        outcome = phy.await_ack(net, sensor, time, item)
    elif kind == clock.START:
        outcome = _start_frame(net, sensor, time)
    else:
        seldom()
        if not net.counts[state.DEATHS]:
            net.counts[state.FIRST_DEATH] = time
        net.counts[state.DEATHS] += 1
        shut_down(net, sensor, time)
    if outcome != PENDING:
        _conclude_attempt(net, sensor, time, outcome)


@rule
def packet_and_centre(item: int) -> tuple[int, int]:
    """What an ARRIVAL is about."""
    return item >> _CENTRE_BITS, item & (1 << _CENTRE_BITS) - 1


@kernel
def note_decision(net: Net, time: int) -> None:
    """Note the energy spent by the legitimate centre's decision."""
    total = 0.0
    for sensor in range(len(net.nodes)):
        total += energy.joules(net, net.nodes[sensor], time)
    net.counts[state.ENERGY_TO_DECISION] = int(total * net.settings[0].units_in_joule)


@kernel
def end_trial(net: Net, time: int, by_node: Ints) -> None:
    """Finish the counts. Add to `by_node` each node's reports, energy and reports in flight."""
    net.counts[state.IN_FLIGHT] = packets.reports_in_flight(net, by_node[2])
    total = 0.0
    for sensor in range(len(net.nodes)):
        spent = energy.joules(net, net.nodes[sensor], time) * net.settings[0].units_in_joule
        by_node[0, sensor] += net.nodes[sensor].counter
        by_node[1, sensor] += int(spent)
        total += spent
    net.counts[state.ENERGY] = int(total)


@inner
def _accept(net: Net, sensor: int, index: int, time: int) -> None:
    node = net.nodes[unsigned(sensor)]
    if node.current == NOBODY:
        node.current, node.attempts, node.handed = index, 0, 0
        _attempt(net, sensor, time)
    elif node.queued < net.settings[0].queue:
        packets.enqueue(net, node, index)
    else:
        packets.drop(net, index, state.QUEUE_FULL)


@inner
def _attempt(net: Net, sensor: int, time: int) -> None:
    out_of_line()
    mac.attempt(net.settings[0].mac, net, sensor, max(time, net.nodes[unsigned(sensor)].free_at))
    phy.get_ready(net, sensor, time)


@inner
def _start_frame(net: Net, sensor: int, time: int) -> int:
    node = net.nodes[unsigned(sensor)]
    if node.parent == NOBODY:
        return state.NO_ROUTE
    if phy.sending_until(net, sensor) > time:
        schedule(net, phy.sending_until(net, sensor), clock.START, sensor, 0, 0)
    elif energy.charge(net, sensor, time, node.airtime + sounding(node), sounding(node)):
        node.receiver = node.parent
        if node.receiver != SINK:
            expect(net, net.nodes[unsigned(node.receiver)].parent)
        net.counts[state.TRANSMISSIONS] += 1
        phy.begin_frame(net, sensor, time)
        end = time + net.settings[0].turnaround + frame_length(node)
        schedule(net, end, clock.FRAME_END, sensor, 0, 0)
    return PENDING


@inner
def expect(net: Net, sensor: int) -> None:
    """Say that this node, if it is one, will soon act."""
    if len(net.nodes) > _ALL_IN_CACHE and 0 <= sensor < len(net.nodes):
        prefetch(net.nodes, sensor, _NODE_BYTES)
        prefetch(net.paths, sensor, _PATH_BYTES)
        phy.expect(net, sensor)


@inner
def _end_frame(net: Net, sensor: int, time: int) -> int:
    node, settings = net.nodes[unsigned(sensor)], net.settings[0]
    alive, outcome, heard_by = node.dead_at == NEVER, NODE_DEAD, 0
    for centre in range(len(net.receivers) if alive else 0):
        result, flight = phy.fate(net, sensor, centre, time)
        wanted = centre == settings.reference
        outcome = result if wanted else outcome
        if result == RECEIVED and (node.receiver == SINK or not wanted):
            heard_by |= 1 << centre
            _deliver(net, node.current, centre, time + flight)
    phy.end_frame(net, sensor, time)
    node.sends += 1
    if not alive:
        return PENDING
    net.counts[state.COLLISIONS] += outcome == state.COLLISION
    relayed = node.receiver != SINK
    if relayed and not energy.charge(net, node.receiver, time, 0, node.airtime):
        outcome = NODE_DEAD
    if len(net.trace):
        seldom()
        _trace(net, sensor, time, outcome, heard_by)
    known: int = phy.answer(net, sensor, time, outcome)
    if outcome == RECEIVED and not node.handed:
        node.handed = 1
        if relayed:
            net.packets[unsigned(node.current)].holders += 1
            if net.nodes[unsigned(node.receiver)].hands_over:
                schedule(net, time, clock.HANDOVER, node.receiver, 0, node.current)
            else:
                _accept(net, node.receiver, node.current, time)
    return known


@inner
def _deliver(net: Net, index: int, centre: int, time: int) -> None:
    packet = net.packets[unsigned(index)]
    if not packet.seen >> centre & 1:
        packet.seen |= 1 << centre
        packet.holders += 1
        schedule(net, time, ARRIVAL, packet.origin, packet.counter, index << _CENTRE_BITS | centre)
    else:
        net.receivers[unsigned(centre)].repeats += 1


@inner
def _conclude_attempt(net: Net, sensor: int, time: int, outcome: int) -> None:
    """Try the packet again, or be done with it and turn to the next."""
    node = net.nodes[unsigned(sensor)]
    failed = outcome not in (RECEIVED, state.NO_ROUTE)
    if failed and node.attempts < net.settings[0].retries and phy.may_retry(net, sensor, outcome):
        node.attempts += 1
    else:
        _let_go(net, sensor, outcome)
        if not node.queued:
            return
        node.current, node.attempts, node.handed = packets.dequeue(net, node), 0, 0
    node.follows = net.settings[0].stays_awake  # A relay stays awake until its sender is done.
    _attempt(net, sensor, time)
    node.follows = 0


@inner
def _let_go(net: Net, sensor: int, cause: int) -> None:
    node = net.nodes[unsigned(sensor)]
    if node.handed:
        packets.release(net, node.current)
    else:
        packets.drop(net, node.current, cause)
    node.current = NOBODY


@kernel
def shut_down(net: Net, sensor: int, time: int) -> None:
    """Stop a node, drop what it holds, and route round it."""
    out_of_line()
    node = net.nodes[sensor]
    node.dead_at = time
    if node.current != NOBODY:
        _let_go(net, sensor, NODE_DEAD)
    if node.filling != NOBODY:
        packets.drop(net, node.filling, NODE_DEAD)
    while node.queued:
        packets.drop(net, packets.dequeue(net, node), NODE_DEAD)
    node.filling = NOBODY
    reroute(net, sensor)


@kernel
def restart(net: Net, sensor: int, time: int) -> None:
    """Bring back a node that was shut down. The driver has discarded its earlier events."""
    node = net.nodes[sensor]
    node.downtime, node.dead_at = node.downtime + time - node.dead_at, NEVER
    energy.watch_for_death(net, sensor, time)
    reroute(net, NOBODY)


@kernel
def reroute(net: Net, lost: int) -> None:
    """Find routes for the nodes that relied on node `lost`; for all, if that is NOBODY."""
    if net.settings[0].tree:
        grow_tree(net.nodes, net.routes, lost)


@inner
def _trace(net: Net, sensor: int, time: int, outcome: int, heard_by: int) -> None:
    out_of_line()
    node, row = net.nodes[sensor], net.trace[net.progress[0].traced]
    packet = net.packets[node.current]
    row[0], row[1], row[2] = time - frame_length(node), sensor, node.receiver
    row[3], row[4], row[5] = packet.origin, packet.counter, node.attempts
    row[6], row[7] = outcome, heard_by
    net.progress[0].traced += 1
