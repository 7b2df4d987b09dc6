"""The state of the air under a radio, as arrays of records.

A station is a sensor or, numbered after all of them, a gateway. A power is a multiple of the
network radio's sensitivity. Recent frames stay in a log, in order of their starts, and each
receiver's view is worked out from it only when it matters. So a frame costs nothing at the
stations that ignore it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from agents._inlining import Chosen
from agents._jit import inner
from agents._references import Reference, by_reference
from agents.arrays import Floats, Ints, Records, record_type, unsigned

RADIO = record_type(
    i8="sensors channels demodulators memory cca_window layout_key rule forgiven "
    "trace_length trace_start next oldest jam_changed",
    f8="noise cca_threshold capture per_squared_metre negligible",
)
"""One row. The log holds frames from number `oldest` to before `next`, and at least those that
ended within `memory`."""
PROFILE = record_type(
    i8="airtime pilot ack_airtime rest spacing window factor acknowledged ack_rest",
    f8="boost floor",
)
"""How some sensors send. `boost` is their power over a gateway's, and `floor` the least power at
which a receiver tries such a frame."""
STATION = record_type(
    i8="deaf_until frame key answerers name link_name", f4="x y", i4="profile first_lock"
)
"""`frame` is the one that a sensor sent or awaits, `key` names that frame's random numbers, and
`answerers` has a bit for each of its hearers in the sink that received it."""
LOCK = record_type(i8="frame until earlier")
"""A frame is logged a turnaround ahead, when the `earlier` one may not yet have ended."""
FRAME = record_type(
    i8="start end key previous outlasted_by next_rival",
    f8="boost floor power",
    i4="sender channel factor",
)
"""`previous` is the one before it on its channel, and `outlasted_by` the latest of those that
ends later. `power` and `next_rival` are scratch, for the receiver in hand."""
LINK = record_type(i8="receiver since", f8="gain delivery")
RX1, RX2, UPLINK_END = range(3)
"""The columns of `Air.times`: when a station may next use each band, and its last frame's end."""
NOW, BEFORE = range(2)
"""The columns of `Air.jamming`: the power since the latest change, and before it."""


@by_reference
class Air(NamedTuple):
    """What a radio adds to a running network."""

    radio: Records
    profiles: Records
    """The last is that of LoRaWAN's second receive window."""
    stations: Records
    times: Ints
    jamming: Floats
    locks: Records
    """Each demodulator's frame. A sensor has one."""
    frames: Records
    """A ring, whose length is a power of two."""
    latest: Ints
    """The last frame on each channel."""
    gains: NDArray[np.float32]
    """[station, gateway]"""
    pairs: Floats
    """[sender, station]: in a small network, each mean gain once it has been needed, or else 0.
    Drivers may share it, since all write the same values."""
    hearer_starts: NDArray[np.int32]
    """For each station and centre, where its part of `hearers` starts."""
    hearers: NDArray[np.int32]
    """The gateways that may hear a station, the strongest first."""
    decay: Floats
    """The gain between sensors, by the leading bits of their squared distance."""
    shadows: Floats
    """The quantiles of shadowing, as factors. Empty if there is none."""
    link_starts: Ints
    links: Records
    """Measured links, in order of sender, receiver and time. Empty under path loss."""
    curve: Floats
    """The standard's table of what a frame survives."""


class Wpan(Air):
    """The air under IEEE 802.15.4."""


class Lorawan(Air):
    """The air under LoRaWAN."""


def by_medium(textbook: Any, wpan: Any, lorawan: Any = None) -> Callable[..., Any]:
    """One of these rules, chosen at compile time by the `air` of its first argument."""

    rules = {None: textbook, Wpan: wpan, Lorawan: lorawan or wpan}
    return Chosen(wpan, lambda net: rules[_class_of(net.target.types[-1])])


@intrinsic  # type: ignore[untyped-decorator]
def is_lora(_: Any, net: Any) -> Any:
    """A constant in compiled code. 802.15.4 has one channel, and one demodulator to a station."""
    answer = _class_of(net.target.types[-1]) is Lorawan
    return types.boolean(net), lambda context, *_: context.get_constant(types.boolean, answer)


def _class_of(air: Any) -> Any:
    return air.target.instance_class if isinstance(air, Reference) else None


@inner
def frame_at(air: Air, number: int) -> Records:
    """A frame that is still in the log."""
    return air.frames[unsigned(number & len(air.frames) - 1)]


@inner
def profile_of(air: Air, sensor: int) -> Records:
    """How a sensor sends."""
    return air.profiles[unsigned(air.stations[unsigned(sensor)].profile)]


@inner
def overlapping(air: Air, number: int, since: int) -> int:
    """This frame or the latest before it on its channel that ends after `since`; or else -1."""
    while number >= air.radio[0].oldest:
        frame = frame_at(air, number)
        if frame.end > since:
            return number
        number = frame.outlasted_by
    return -1


def with_longer_log(air: Air) -> Air:
    """The same frames, in a ring of twice the length."""
    return air._replace(frames=np.tile(air.frames, 2))
