"""The power of a frame at a station: by a table, by distance, or as it was measured."""

import numpy as np

from agents._jit import inner
from agents.arrays import Floats, Records, unsigned
from agents.rng import draw, exponential, high_half
from netsim.network.hints import out_of_line, seldom
from netsim.network.radio.air import Air
from netsim.network.state import SHADOW, Net, lasting_half

_OCTAVE_BITS, _OCTAVES = 6, 80
_FRACTION_BITS = 52 - _OCTAVE_BITS
SHADOW_BITS = 14


def squared_distances() -> Floats:
    """Those of `Air.decay`, in reference distances: 64 even steps to each octave."""
    octave, part = np.divmod(np.arange((_OCTAVES << _OCTAVE_BITS) + 1), 1 << _OCTAVE_BITS)
    return np.asarray(np.ldexp(1 + part / (1 << _OCTAVE_BITS), octave))


@inner
def power_at(net: Net, frame: Records, station: int) -> float:
    """An acknowledgement has its frame's key, and so meets the same fade on the way back."""
    air = net.air
    sensors, sender = air.radio[0].sensors, frame.sender
    if not net.settings[0].fading:
        if len(air.pairs):
            gain = air.pairs[unsigned(sender), unsigned(station)]
            if gain:
                return float(gain * frame.boost)
        elif station >= sensors > sender and not len(air.links):
            return float(air.gains[unsigned(sender), unsigned(station - sensors)] * frame.boost)
    seldom()
    return _work_out(net, frame, station)


@inner
def _work_out(net: Net, frame: Records, station: int) -> float:
    out_of_line()
    air = net.air
    sensors, sender = air.radio[0].sensors, frame.sender
    if len(air.links):
        gain = measured(air, frame, station).gain
    elif max(station, sender) >= sensors:
        gain = air.gains[unsigned(min(station, sender)), unsigned(max(station, sender) - sensors)]
    else:
        gain = _between(air, air.stations[unsigned(sender)], air.stations[unsigned(station)])
    if len(air.pairs):
        air.pairs[unsigned(sender), unsigned(station)] = gain
    gain *= frame.boost
    if net.settings[0].fading and gain > air.radio[0].negligible:
        pair = air.stations[unsigned(sender)].name + air.stations[unsigned(station)].name
        gain *= exponential(high_half(draw(frame.key, pair)))
    return float(gain)


@inner
def _between(air: Air, one: Records, other: Records) -> float:
    """Interpolated to a part in a thousand, since a power function would take most of the time."""
    radio = air.radio[0]
    east, north = one.x - other.x, one.y - other.y
    squared = np.float64(east * east + north * north) * radio.per_squared_metre
    bits = int(np.float64(max(squared, 1.0)).view(np.int64))
    row = unsigned((bits >> _FRACTION_BITS) - (1023 << _OCTAVE_BITS))
    part = (bits & (1 << _FRACTION_BITS) - 1) / (1 << _FRACTION_BITS)
    gain = air.decay[row] + part * (air.decay[row + unsigned(1)] - air.decay[row])
    if len(air.shadows) and gain > radio.negligible:
        half = lasting_half(radio.layout_key, one.link_name + other.link_name, SHADOW)
        gain *= air.shadows[unsigned(half >> 32 - SHADOW_BITS)]
    return float(gain)


@inner
def measured(air: Air, frame: Records, station: int) -> Records:
    """The link as it stood at the frame's start. The last row stands for no link."""
    out_of_line()
    radio = air.radio[0]
    time = (frame.start + radio.trace_start) % radio.trace_length
    first = low = air.link_starts[unsigned(frame.sender)]
    high = air.link_starts[unsigned(frame.sender + 1)]
    while low < high:
        middle = (low + high) >> 1
        link = air.links[unsigned(middle)]
        if link.receiver < station + (link.since <= time):
            low = middle + 1
        else:
            high = middle
    found = low > first and air.links[unsigned(low - 1)].receiver == station
    return air.links[unsigned(low - 1 if found else len(air.links) - 1)]
