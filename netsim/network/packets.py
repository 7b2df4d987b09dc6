"""Packets, nodes' queues, and the account of what became of each report.

Invariants:
- A packet is pending until it is delivered to the sink or dropped, and either happens once.
- Its row is reused only when nothing holds it: no queue, no sender, and no arrival to come.
- A centre is given a packet at most once, however often it hears it.
"""

import numpy as np

from agents._jit import inner
from agents.arrays import Ints, Records, unsigned
from netsim.network.state import BINS_IN_OCTAVE, MADE_AT, NOBODY, ORIGIN, Net


@inner
def new_packet(net: Net, origin: int, counter: int) -> int:
    """The row of an empty packet, which its sender holds."""
    progress = net.progress[0]
    if progress.free == NOBODY:
        index = progress.used
        progress.used += 1
    else:
        index = progress.free
        progress.free = net.packets[unsigned(index)].next
    packet = net.packets[unsigned(index)]
    packet.origin, packet.counter, packet.size, packet.seen = origin, counter, 0, 0
    packet.holders = packet.pending = 1
    return int(index)


@inner
def release(net: Net, index: int) -> None:
    """Let go of a packet. Its row is free once nothing holds it."""
    packet, progress = net.packets[unsigned(index)], net.progress[0]
    packet.holders -= 1
    if not packet.holders:
        packet.next, progress.free = progress.free, index


@inner
def drop(net: Net, index: int, cause: int) -> None:
    """Count a packet's reports under a cause, and let go of it."""
    packet = net.packets[unsigned(index)]
    net.counts[unsigned(cause)] += packet.size
    packet.pending = 0
    release(net, index)


@inner
def enqueue(net: Net, node: Records, index: int) -> None:
    """Put a packet at the end of a node's queue."""
    if node.queued:
        net.packets[unsigned(node.tail)].next = index
    else:
        node.head = index
    node.tail = index
    node.queued += 1


@inner
def dequeue(net: Net, node: Records) -> int:
    """Take the first packet of a node's queue."""
    index = node.head
    node.head = net.packets[unsigned(index)].next
    node.queued -= 1
    return int(index)


@inner
def arrive(net: Net, index: int, centre: int, time: int) -> None:
    """Account for a packet that has reached a centre."""
    packet = net.packets[unsigned(index)]
    for place in range(packet.size):
        report = net.reports[unsigned(index), place]
        net.paths[unsigned(report[ORIGIN]), unsigned(centre)].received += 1
        if centre == net.settings[0].reference:
            packet.pending = 0
            net.latencies[unsigned(_latency_bin(time - report[MADE_AT]))] += 1
    release(net, index)


@inner
def reports_in_flight(net: Net, by_origin: Ints) -> int:
    """Counted from the packets, so that the account can be checked, and added to `by_origin`."""
    total = 0
    for index in range(net.progress[0].used):
        packet = net.packets[index]
        for place in range(packet.size if packet.holders and packet.pending else 0):
            by_origin[net.reports[index, place, ORIGIN]] += 1
            total += 1
    return total


@inner
def _latency_bin(nanoseconds: int) -> int:
    """The exponent and first six fraction bits of the latency plus one."""
    return int(np.float64(nanoseconds + 1).view(np.int64) >> 46) - 1023 * BINS_IN_OCTAVE
