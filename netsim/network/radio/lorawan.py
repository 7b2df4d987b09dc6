"""What follows an uplink in LoRaWAN 1.0 class A, with the defaults of EU868.

Two receive windows open, one and two seconds later. The first has the uplink's channel and factor,
and the second has SF12 on a channel of its own. Downlinks have inverted chirps, so they disturb
only each other; but a gateway hears nothing while it sends.
"""

from agents._jit import inner
from agents.arrays import Records, unsigned
from agents.rng import high_half, uniform
from netsim.clock import FRAME_END, SECOND, START
from netsim.network import energy
from netsim.network.radio import frames
from netsim.network.radio.air import RX1, RX2, UPLINK_END, profile_of
from netsim.network.state import (
    NOBODY,
    PENDING,
    RECEIVED,
    UNACKNOWLEDGED,
    Net,
    access_word,
    schedule,
)

DUTY_CYCLE, RX2_DUTY_CYCLE = 0.01, 0.1
"""Of the band of the default channels, and of 869.525 MHz."""
WINDOW_SYMBOLS = 8
"""A window in which nothing comes stays open for a preamble's length."""
QUEUE = 8
_OPENS, _ENDS = 1, 3
"""Added to RX1 or RX2, the stage of an event."""


@inner
def _window(net: Net, sensor: int, band: int) -> Records:
    return profile_of(net.air, sensor) if band == RX1 else net.air.profiles[-1]


@inner
def answer(net: Net, sensor: int, time: int, outcome: int) -> int:
    """A confirmed uplink that arrived waits for its windows. In any other's, nothing comes."""
    node, profile = net.nodes[unsigned(sensor)], profile_of(net.air, sensor)
    node.free_at = time + profile.rest
    if profile.acknowledged and outcome == RECEIVED:
        net.air.times[unsigned(sensor), UPLINK_END] = time
        schedule(net, time + SECOND, START, sensor, 0, _OPENS + RX1)
        return PENDING
    if profile.window:
        _close_windows(net, sensor, time, time, RX1)
    return outcome


@inner
def await_ack(net: Net, sensor: int, time: int, stage: int) -> int:
    """The network answers in the first window that a gateway's duty cycle allows."""
    air, band = net.air, (stage - _OPENS) % 2
    unopened = band + 1
    if stage >= _ENDS:
        if frames.hear_ack(net, sensor) == RECEIVED:
            return RECEIVED
    else:
        window, station = _window(net, sensor, band), frames.answerer(net, sensor, time, band)
        channels, uplink = air.radio[0].channels, air.stations[unsigned(sensor)].key
        channel = channels + (frames.channel_of(net, uplink) if band == RX1 else channels)
        end = frames.acknowledge(net, sensor, station, time, window, channel)
        waking = net.groups[unsigned(net.nodes[unsigned(sensor)].group)].waking
        energy.charge(
            net, sensor, time, 0, waking + (window.window if end == NOBODY else end - time)
        )
        if end != NOBODY:
            air.times[unsigned(station), band] = end + window.ack_rest
            air.stations[unsigned(sensor)].deaf_until = time
            schedule(net, end, FRAME_END, sensor, 0, _ENDS + band)
            return PENDING
        if band == RX1:
            schedule(net, time + SECOND, START, sensor, 0, _OPENS + RX2)
            return PENDING
    _close_windows(net, sensor, time, air.times[unsigned(sensor), UPLINK_END], unopened)
    return UNACKNOWLEDGED


@inner
def _close_windows(net: Net, sensor: int, time: int, uplink_end: int, first: int) -> None:
    """Listen in vain from this window on. A confirmed uplink then waits ACK_TIMEOUT: 1 to 3 s."""
    node = net.nodes[unsigned(sensor)]
    waking = net.groups[unsigned(node.group)].waking
    length = (first <= RX1) * (waking + _window(net, sensor, RX1).window)
    length += (first <= RX2) * (waking + _window(net, sensor, RX2).window)
    energy.charge(net, sensor, time, 0, length)
    closed = uplink_end + 2 * SECOND
    node.free_at = max(node.free_at, closed + net.air.profiles[-1].window)
    if profile_of(net.air, sensor).acknowledged:
        # Drawn after the duty cycle's rest, or two that collided would do so again.
        spread = int(uniform(high_half(access_word(net, sensor))) * 2 * SECOND)
        node.free_at = max(node.free_at, closed + SECOND) + spread
