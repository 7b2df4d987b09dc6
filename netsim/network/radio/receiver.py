"""The one receiver of gateways, relays and carrier sense.

It locks on to a frame at its start, if a demodulator is free and the station is not sending, and
keeps that demodulator to the frame's end. Every other frame on the channel interferes, however
weak. A gateway locks as frames begin. A sensor's lock is found from the log when it is needed.
"""

from agents._jit import inner
from agents.arrays import Records, unsigned
from agents.rng import draw, low_half, uniform
from netsim.network.hints import out_of_line, seldom
from netsim.network.radio import curves
from netsim.network.radio.air import BEFORE, NOW, by_medium, frame_at, is_lora, overlapping
from netsim.network.radio.propagation import measured, power_at
from netsim.network.state import (
    COLLISION,
    LINK_LOSS,
    NOBODY,
    RECEIVED,
    RECEIVER_BUSY,
    WEAK_SIGNAL,
    Net,
)


@inner
def _synchronises(net: Net, number: int, station: int, power: float, held: int) -> bool:
    """Whether 802.15.4 finds this preamble; with `capture_db`, even in another frame's midst."""
    air, radio = net.air, net.air.radio[0]
    frame, needed = frame_at(air, number), curves.LOCK_RATIO
    if held != NOBODY:
        rival = frame_at(air, held)
        if rival.start < frame.start:
            needed = max(radio.capture, needed)
        elif (power, frame.key) < (power_at(net, rival, station), rival.key):
            return False  # Of frames that start together, it takes the strongest.
    room = power / needed - radio.noise - air.jamming[unsigned(station), NOW]
    number = frame.previous
    while room > 0:
        number = overlapping(air, number, frame.start)
        if number == NOBODY:
            return True
        rival = frame_at(air, number)
        room, number = room - power_at(net, rival, station), rival.previous
    return False


@inner
def _has_demodulator(net: Net, number: int, station: int, power: float, held: int) -> bool:
    """LoRa needs no more than that."""
    return held == NOBODY


_acquires = by_medium(None, _synchronises, _has_demodulator)
_decode = by_medium(None, curves.decode_oqpsk, curves.decode_chirps)


@inner
def _demodulators(net: Net, station: int) -> tuple[int, int]:
    """Its first row in `locks`, and the one after its last."""
    radio, first = net.air.radio[0], net.air.stations[unsigned(station)].first_lock
    return first, first + (radio.demodulators if is_lora(net) and station >= radio.sensors else 1)


@inner
def try_to_lock(net: Net, number: int, station: int) -> None:
    """Offer a station the start of a frame."""
    air = net.air
    frame = frame_at(air, number)
    if frame.start < air.stations[unsigned(station)].deaf_until:
        return
    power = power_at(net, frame, station)
    if power < frame.floor:
        return
    first, last = _demodulators(net, station)
    while first + 1 < last and air.locks[unsigned(first)].until > frame.start:
        first += 1
    lock = air.locks[unsigned(first)]
    held = lock.frame if lock.until > frame.start else NOBODY
    if _acquires(net, number, station, power, held):
        lock.earlier = lock.frame if held == NOBODY else lock.earlier
        lock.frame, lock.until = number, frame.end


@inner
def deafen(net: Net, station: int, until: int) -> None:
    """A station that sends loses what it was receiving."""
    net.air.stations[unsigned(station)].deaf_until = until
    if station >= net.air.radio[0].sensors:
        first, last = _demodulators(net, station)
        for row in range(first, last):
            net.air.locks[unsigned(row)].until = 0


@inner
def _holds(net: Net, station: int, number: int) -> bool:
    first, last = _demodulators(net, station)
    while first < last:
        lock, first = net.air.locks[unsigned(first)], first + 1
        if number in (lock.frame, lock.earlier):
            return True
    return False


@inner
def _recall(net: Net, sensor: int, channel: int, time: int) -> Records:
    """A sensor's lock at this time, had it been free two frames' lengths before."""
    out_of_line()
    air, radio = net.air, net.air.radio[0]
    station = air.stations[unsigned(sensor)]
    lock, first = air.locks[unsigned(station.first_lock)], radio.next
    lock.frame, lock.until, since = NOBODY, 0, max(time - radio.memory, station.deaf_until)
    while first > radio.oldest and frame_at(air, first - 1).start >= since:
        first -= 1
    for number in range(first, radio.next):
        frame = frame_at(air, number)
        if frame.channel == channel and frame.start < time:
            try_to_lock(net, number, sensor)
    return lock


@inner
def receive(net: Net, number: int, station: int) -> int:
    """At a frame's end: RECEIVED at this station, or why not."""
    out_of_line()
    air, radio = net.air, net.air.radio[0]
    frame, own = frame_at(air, number), air.stations[unsigned(station)]
    frame.power = power_at(net, frame, station)
    if frame.power < frame.floor:
        return WEAK_SIGNAL
    rivals, jamming = NOBODY, 0.0
    if net.settings[0].collides:
        if own.deaf_until > frame.start:
            return RECEIVER_BUSY
        if station >= radio.sensors and not _holds(net, station, number):
            return RECEIVER_BUSY if is_lora(net) else COLLISION
        other, contested = overlapping(air, air.latest[unsigned(frame.channel)], frame.start), False
        while other != NOBODY:
            rival = frame_at(air, other)
            if other != number and rival.start < frame.end:
                rival.power, rival.next_rival, rivals = power_at(net, rival, station), rivals, other
                contested |= rival.power >= rival.floor and rival.start >= own.deaf_until
            other = overlapping(air, rival.previous, frame.start)
        if contested and station < radio.sensors:  # noqa: SIM102
            if _recall(net, station, frame.channel, frame.end).frame != number:
                return COLLISION
        if radio.jam_changed >= 0:
            seldom()
            before = air.jamming[unsigned(station), BEFORE] * (radio.jam_changed > frame.start)
            jamming = max(air.jamming[unsigned(station), NOW], before)
    outcome: int = _decode(net, frame, rivals, jamming, own.name)
    if len(air.links) and outcome == RECEIVED:
        seldom()
        chance = uniform(low_half(draw(frame.key, own.name)))
        return RECEIVED if chance < measured(air, frame, station).delivery else LINK_LOSS
    return outcome


@inner
def busy(net: Net, sensor: int, channel: int, time: int) -> bool:
    """A clear channel assessment: energy above the threshold, or a frame being received."""
    air, radio = net.air, net.air.radio[0]
    since, audible = time - radio.cca_window, False
    if air.stations[unsigned(sensor)].deaf_until > time:
        return True
    total, number = 0.0, air.latest[unsigned(channel)]
    if radio.jam_changed >= 0:
        seldom()
        total = air.jamming[unsigned(sensor), NOW]
        if total >= radio.cca_threshold:
            return True
    while number >= radio.oldest:
        frame = frame_at(air, number)
        if frame.end <= since:
            number = frame.outlasted_by
            continue
        if frame.start < time:
            power = power_at(net, frame, sensor)
            total += power
            if total >= radio.cca_threshold:
                return True
            audible |= power >= frame.floor
        number = frame.previous
    return audible and bool(_recall(net, sensor, channel, time).until > since)
