"""A network whose nodes affect one another, as arrays of records that compiled rules can share.

Times are nanoseconds. A gain is a received power as a multiple of the radio's sensitivity.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from agents._jit import inner
from agents._references import by_reference
from agents.arrays import Floats, Ints, Records, record_type, unsigned
from agents.rng import draw, high_half, low_half, mix, name_key, skip, stream_key
from netsim.clock import ARRIVAL, COUNTER_BITS, COUNTER_MASK, DEATH, KIND_SHIFT
from netsim.network.hints import seldom
from netsim.network.shortlist import offer

NOBODY, SINK = -1, -2
"""In place of a node or a packet. The sink is the legitimate centre."""

INVERTED, LYING = -1, -2
"""In place of the symbol that a faulty sensor is stuck at."""

CAUSES = ["collision", "link_loss", "weak_signal", "channel_busy", "queue_full", "node_dead"]
CAUSES += ["no_route", "receiver_busy"]
COLLISION, LINK_LOSS, WEAK_SIGNAL, CHANNEL_BUSY, QUEUE_FULL, NODE_DEAD, NO_ROUTE = range(7)
RECEIVER_BUSY = 7
"""A radio was sending, or a gateway had no demodulator free."""
RECEIVED = len(CAUSES)
UNACKNOWLEDGED, PENDING = RECEIVED + 1, RECEIVED + 2
"""Further outcomes of a try: received, but its sender does not know; and not yet over."""
COUNTS = [*CAUSES, "in_flight", "aggregated", "transmissions", "collisions"]
COUNTS += ["energy", "energy_to_decision", "deaths", "first_death", "acknowledgements"]
"""What is counted in each trial. Drops count reports; energy is in `units_in_joule`."""
IN_FLIGHT, AGGREGATED, TRANSMISSIONS, COLLISIONS = range(8, 12)
ENERGY, ENERGY_TO_DECISION, DEATHS, FIRST_DEATH, ACKNOWLEDGEMENTS = range(12, 17)

BEYOND_ANY_FADE = 1 / 23
"""No fade lifts a gain below this to 1."""

BINS_IN_OCTAVE = 64
LATENCY_BINS = 64 * BINS_IN_OCTAVE

ACCESS, BODY, FADING = name_key("access"), name_key("body"), name_key("fading")
"""Purposes of random streams. BODY is for what is drawn once about a node in each trial."""
SHADOW = name_key("shadow")
"""The purpose of the shadowing between two sensors, whose name is the sum of theirs."""


SETTINGS = record_type(
    i8="mac airtime slot turnaround backoff cca retries ack_loss_threshold queue symbols levels "
    "reference wake_interval tree fading grid_columns collides senses "
    "stays_awake min_be max_be max_backoffs batteries",
    f8="capture capture_squared_distances squared_range units_in_joule",
)
GROUP = record_type(
    i8="name_offset period poisson mean_life awake waking rest levels",
    f8="drift battery idle_watts tx_watts rx_watts",
)
NODE = record_type(
    i8="period counter next_report fails_at dead_at fault_at hurry_at sends free_at "
    "last_lost tx_time rx_time cost downtime waited airtime pilot access_key fading_key",
    f8="x y uplink",
    f4="jamming",
    i4="group parent receiver cell earlier later head tail queued filling current",
    i2="fault_symbol haste attempts",
    i1="handed backoffs damaged hands_over follows",
)
RECEIVER = record_type(
    i8="purpose loss_threshold loss_after_loss loss_after_success delay jitter on_air clear "
    "repeats",
    f8="power",
)
PATH = record_type(f8="gain power", i8="received")
PACKET = record_type(i8="counter seen", i4="origin size next holders pending")
PROGRESS = record_type(i8="key sent emitted free used traced quiet_at cramped")

TRACE_COLUMNS = [
    "time",
    "sender",
    "receiver",
    "origin",
    "counter",
    "attempt",
    "outcome",
    "heard_by",
]
CODE, MADE_AT, COUNTER, ORIGIN = range(4)
"""The fields of a report within a packet."""


@cache
def latency_edges() -> Floats:
    """The least latency of each bin in nanoseconds, and the end of the last."""
    octave, part = np.divmod(np.arange(LATENCY_BINS + 1), BINS_IN_OCTAVE)
    return np.asarray(np.ldexp(1 + part / BINS_IN_OCTAVE, octave) - 1)


@by_reference
class Routes(NamedTuple):
    """Each node's neighbours within range, and room to search them."""

    starts: Ints
    neighbours: Ints
    gains: Floats
    costs: Ints
    """Of each link; NEVER if it is not to be used."""
    sink_gains: Floats
    sink_costs: Ints
    orphans: Ints
    heap: Records


@by_reference
class Net(NamedTuple):
    """A running network, which every transition is given."""

    settings: Records
    groups: Records
    fresh_nodes: Records
    nodes: Records
    receivers: Records
    """One for each centre: its link, and what is on the air there."""
    paths: Records
    """[node, centre]"""
    cells: Ints
    """For each square of a grid, the first of a list of the nodes that are sending in it."""
    packets: Records
    reports: Ints
    """[packet, place, field]"""
    progress: Records
    outbox: Records
    """The events that the latest transition asks for: heap rows of (time, rank, item)."""
    shortlist: Ints
    """Takes most events in place of the outbox, if the driver starts it."""
    counts: Ints
    latencies: Ints
    """A histogram over all trials."""
    trace: Ints
    routes: Routes
    air: Any
    """The `Air` of a radio, or None on a textbook medium."""


@inner
def schedule(net: Net, time: int, kind: int, sensor: int, counter: int, item: int) -> None:
    """Ask the driver for an event."""
    rank = kind << KIND_SHIFT | sensor << COUNTER_BITS | counter & COUNTER_MASK
    if kind < ARRIVAL and kind != DEATH and not counter:
        time, rank, item = offer(net.shortlist, time, kind, sensor, item)
    if rank:
        progress = net.progress[0]
        row = net.outbox[unsigned(progress.emitted)]
        row.key, row.tie, row.item = time, rank, item
        progress.emitted += 1


@inner
def node_key(net: Net, sensor: int, purpose: int) -> int:
    """The key of one of a node's random streams in this trial."""
    name = net.groups[unsigned(net.nodes[unsigned(sensor)].group)].name_offset + sensor
    return stream_key(net.progress[0].key, name, purpose)


@inner
def lasting_half(layout_key: int, name: int, purpose: int) -> int:
    """Half a random word that is the same in every trial, for a place or a link's shadowing."""
    return high_half(draw(stream_key(layout_key, name, purpose), 0))


@inner
def access_word(net: Net, sensor: int) -> int:
    """A node's next random word for back-offs, rendezvous and acknowledgements."""
    node = net.nodes[unsigned(sensor)]
    if not node.access_key:
        seldom()
        node.access_key = skip(node_key(net, sensor, ACCESS), 1)
    node.access_key = skip(node.access_key, 1)
    return mix(node.access_key)


@inner
def ack_is_lost(net: Net, sensor: int) -> bool:
    """Whether `ack_loss` takes this node's acknowledgement."""
    threshold = net.settings[0].ack_loss_threshold
    if not threshold:
        return False
    seldom()
    return bool(low_half(access_word(net, sensor)) < threshold)


@inner
def sounding(node: Records) -> int:
    """The time of its probes in this try. Under the channel cipher, the first try has them."""
    return int(node.pilot * (node.attempts == 0))


@inner
def frame_length(node: Records) -> int:
    """How long this try holds the air."""
    return int(node.airtime + 2 * sounding(node))
