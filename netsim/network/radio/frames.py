"""Frames on a radio's air: what IEEE 802.15.4 and LoRaWAN do alike."""

from agents._jit import inner
from agents.arrays import Floats, Records, unsigned
from agents.rng import draw, high_half, name_key, stream_key
from netsim.network import energy
from netsim.network.hints import out_of_line, prefetch, seldom
from netsim.network.radio import receiver
from netsim.network.radio.air import (
    BEFORE,
    NOW,
    STATION,
    frame_at,
    is_lora,
    overlapping,
    profile_of,
)
from netsim.network.state import (
    ACKNOWLEDGEMENTS,
    CHANNEL_BUSY,
    FADING,
    NOBODY,
    RECEIVED,
    SINK,
    UNACKNOWLEDGED,
    WEAK_SIGNAL,
    Net,
    ack_is_lost,
    frame_length,
    node_key,
)

_TRACE = name_key("trace")
_STATION_BYTES = STATION.itemsize
_MOST_ANSWERERS = 62


@inner
def reset(net: Net) -> None:
    """Empty the air. Of several trials, each takes up a measured trace somewhere else."""
    air, radio = net.air, net.air.radio[0]
    radio.next = radio.oldest = 0
    radio.jam_changed, air.latest[:], air.times[:], air.jamming[:] = -1, NOBODY, 0, 0.0
    if radio.trace_start:
        word = draw(stream_key(net.progress[0].key, 0, _TRACE), 0)
        radio.trace_start = 1 + (word & (1 << 62) - 1) % radio.trace_length
    for station in range(len(air.stations)):
        air.stations[station].deaf_until = 0
    for row in range(radio.sensors, len(air.locks)):
        lock = air.locks[row]
        lock.frame, lock.earlier, lock.until = NOBODY, NOBODY, 0


@inner
def expect(net: Net, sensor: int) -> None:
    """Fetch what its next frame will need."""
    prefetch(net.air.stations, sensor, _STATION_BYTES)
    prefetch(net.air.gains, sensor, 80)
    prefetch(net.air.hearers, net.air.hearer_starts[unsigned(sensor * len(net.receivers))], 8)


@inner
def sending_until(net: Net, sensor: int) -> int:
    """When a node can turn to a frame of its own."""
    return int(net.air.stations[unsigned(sensor)].deaf_until) if net.settings[0].collides else 0


@inner
def get_ready(net: Net, sensor: int, time: int) -> None:
    """A node wakes ahead of each try, and listens until its relay has woken too."""
    node = net.nodes[unsigned(sensor)]
    energy.charge(net, sensor, time, 0, net.groups[unsigned(node.group)].waking + node.waited)
    node.waited = 0


@inner
def may_retry(net: Net, sensor: int, outcome: int) -> bool:
    """Only for want of an acknowledgement. A channel-access failure drops the frame."""
    return bool(profile_of(net.air, sensor).acknowledged) and outcome != CHANNEL_BUSY


@inner
def _next_key(net: Net, sensor: int) -> int:
    node = net.nodes[unsigned(sensor)]
    if not node.fading_key:
        seldom()
        node.fading_key = node_key(net, sensor, FADING)
    return draw(node.fading_key, node.sends)


@inner
def channel_of(net: Net, key: int) -> int:
    """The uplink channel of the frame with this key."""
    return int(high_half(key) * net.air.radio[0].channels >> 32) if is_lora(net) else 0


@inner
def channel_busy(net: Net, sensor: int, time: int) -> bool:
    """On the channel of its next frame."""
    channel = channel_of(net, _next_key(net, sensor))
    return receiver.busy(net, sensor, channel, time)


@inner
def begin_frame(net: Net, sensor: int, time: int) -> None:
    """Send the packet in hand."""
    station, profile = net.air.stations[unsigned(sensor)], profile_of(net.air, sensor)
    station.key = key = _next_key(net, sensor)
    length = frame_length(net.nodes[unsigned(sensor)])
    station.frame = _transmit(net, sensor, time, length, profile, channel_of(net, key), key)


@inner
def end_frame(net: Net, sensor: int, time: int) -> None:
    """A frame ends of itself, unless its sender was switched off."""
    frame = frame_at(net.air, net.air.stations[unsigned(sensor)].frame)
    if time < frame.end:
        seldom()
        frame.boost = 0.0


@inner
def _transmit(
    net: Net, sender: int, time: int, length: int, profile: Records, channel: int, key: int
) -> int:
    """Log a frame that starts after the turnaround, offer it to the gateways, and number it."""
    out_of_line()
    air, radio, turnaround = net.air, net.air.radio[0], net.settings[0].turnaround
    number = radio.next
    radio.next, radio.oldest = number + 1, max(radio.oldest, number + 1 - len(air.frames))
    frame = frame_at(air, number)
    frame.start, frame.end = time + turnaround, time + turnaround + length
    frame.key, frame.sender, frame.channel = key, sender, channel
    frame.factor, frame.floor = profile.factor, profile.floor
    frame.boost = profile_of(air, sender).boost
    frame.previous, air.latest[unsigned(channel)] = air.latest[unsigned(channel)], number
    frame.outlasted_by = overlapping(air, frame.previous, frame.end)
    if radio.next - radio.oldest == len(air.frames):
        net.progress[0].cramped = frame_at(air, radio.next).end + radio.memory >= time
    receiver.deafen(net, sender, frame.end + turnaround)
    if net.settings[0].collides and channel < radio.channels:
        row = unsigned(sender * len(net.receivers))
        for place in range(
            air.hearer_starts[row], air.hearer_starts[row + unsigned(len(net.receivers))]
        ):
            receiver.try_to_lock(net, number, air.hearers[unsigned(place)])
    return int(number)


@inner
def reception(net: Net, sensor: int, centre: int, time: int) -> int:
    """RECEIVED at the relay or at any of a centre's gateways; or else the strongest's cause."""
    air, station = net.air, net.air.stations[unsigned(sensor)]
    wanted, outcome = centre == net.settings[0].reference, WEAK_SIGNAL
    relay = net.nodes[unsigned(sensor)].receiver if wanted else SINK
    row, answerers = unsigned(sensor * len(net.receivers) + centre), 0
    first = air.hearer_starts[row]
    for place in range(air.hearer_starts[row + unsigned(1)] - first if relay == SINK else 1):
        hearer = air.hearers[unsigned(first + place)] if relay == SINK else relay
        result = receiver.receive(net, station.frame, hearer)
        outcome = result if result == RECEIVED or outcome == WEAK_SIGNAL else outcome
        if result == RECEIVED:
            answerers |= (place <= _MOST_ANSWERERS) << min(place, _MOST_ANSWERERS)
            if not (wanted and profile_of(air, sensor).acknowledged):
                break
    if wanted:
        station.answerers = answerers
    return outcome


@inner
def answerer(net: Net, sensor: int, time: int, band: int) -> int:
    """The strongest of those that received a node's frame and may send now, or NOBODY."""
    air, relay = net.air, net.nodes[unsigned(sensor)].receiver
    row = unsigned(sensor * len(net.receivers) + net.settings[0].reference)
    place, answerers = air.hearer_starts[row], air.stations[unsigned(sensor)].answerers
    while answerers and (relay != SINK or place < air.hearer_starts[row + unsigned(1)]):
        if answerers & 1:
            station = air.hearers[unsigned(place)] if relay == SINK else relay
            resting = is_lora(net) and air.times[unsigned(station), band] > time
            if sending_until(net, station) <= time and not resting:
                return int(station)
        answerers, place = answerers >> 1, place + 1
    return NOBODY


@inner
def acknowledge(
    net: Net, sensor: int, station: int, time: int, profile: Records, channel: int
) -> int:
    """Have a station acknowledge a node's frame. Returns when that ends, or NOBODY if it cannot."""
    air, length = net.air, profile.ack_airtime
    if station == NOBODY:
        return NOBODY
    end = time + net.settings[0].turnaround + length
    if station < air.radio[0].sensors:
        if not energy.charge(net, station, time, length, 0):
            return NOBODY
        relay = net.nodes[unsigned(station)]
        relay.free_at = max(relay.free_at, end + net.settings[0].turnaround)
    own = air.stations[unsigned(sensor)]
    own.frame = _transmit(net, station, time, length, profile, channel, own.key)
    net.counts[ACKNOWLEDGEMENTS] += 1
    return int(end)


@inner
def hear_ack(net: Net, sensor: int) -> int:
    """At its end: RECEIVED, or UNACKNOWLEDGED."""
    heard = receiver.receive(net, net.air.stations[unsigned(sensor)].frame, sensor) == RECEIVED
    return RECEIVED if heard and not ack_is_lost(net, sensor) else UNACKNOWLEDGED


@inner
def jam(net: Net, time: int, powers: Floats, starting: bool) -> None:
    """Take the nodes' `jamming`, and a change of this power at each gateway."""
    jamming, sensors = net.air.jamming, len(net.nodes)
    for station in range(len(jamming)):
        now = jamming[station, NOW]
        recent = time - net.air.radio[0].jam_changed < net.air.radio[0].memory // 2
        jamming[station, BEFORE] = max(now, jamming[station, BEFORE] * recent)
        if station < sensors:
            jamming[station, NOW] = net.nodes[station].jamming
        else:
            jamming[station, NOW] = max(now + powers[station - sensors] * (2 * starting - 1), 0.0)
    net.air.radio[0].jam_changed = time
