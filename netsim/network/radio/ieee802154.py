"""What follows a frame in IEEE 802.15.4-2006 (7.5.1.3 and 7.5.6.4). Times are nanoseconds."""

from agents._jit import inner
from agents.arrays import unsigned
from netsim.clock import FRAME_END
from netsim.network import energy
from netsim.network.radio import frames
from netsim.network.radio.air import RX1, profile_of
from netsim.network.state import NOBODY, PENDING, RECEIVED, UNACKNOWLEDGED, Net, schedule

SYMBOL = 16_000
TURNAROUND = 12 * SYMBOL
"""aTurnaroundTime, between receiving and sending."""
ACK_AIRTIME = 22 * SYMBOL
ACK_WAIT = 54 * SYMBOL
"""macAckWaitDuration"""
_ACK_END = 1


def interframe_spacing(payload_bytes: int) -> int:
    """macSIFSPeriod after a frame of at most aMaxSIFSFrameSize, and otherwise macLIFSPeriod."""
    return (12 if 11 + payload_bytes <= 18 else 40) * SYMBOL


@inner
def answer(net: Net, sensor: int, time: int, outcome: int) -> int:
    """The receiver acknowledges a turnaround later, without assessing the channel."""
    node, profile = net.nodes[unsigned(sensor)], profile_of(net.air, sensor)
    node.free_at = time + max(profile.rest, profile.spacing)
    if not profile.acknowledged:
        return outcome
    station = frames.answerer(net, sensor, time, RX1) if outcome == RECEIVED else NOBODY
    end = frames.acknowledge(net, sensor, station, time, profile, 0)
    energy.charge(net, sensor, time, 0, ACK_WAIT if end == NOBODY else end - time)
    if end == NOBODY:
        node.free_at = max(node.free_at, time + ACK_WAIT)
        return UNACKNOWLEDGED if outcome == RECEIVED else outcome
    schedule(net, end, FRAME_END, sensor, 0, _ACK_END)
    return PENDING


@inner
def await_ack(net: Net, sensor: int, time: int, stage: int) -> int:
    """The spacing follows an acknowledgement. Without one, the sender waits out its time."""
    node, outcome = net.nodes[unsigned(sensor)], frames.hear_ack(net, sensor)
    wait = profile_of(net.air, sensor).spacing
    if outcome != RECEIVED:
        wait = ACK_WAIT - TURNAROUND - ACK_AIRTIME
        energy.charge(net, sensor, time, 0, wait)
    node.free_at = max(node.free_at, time + wait)
    return outcome
