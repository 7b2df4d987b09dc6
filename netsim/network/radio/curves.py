"""What a frame survives: 802.15.4's bit-error curve, and LoRa's isolation between factors."""

import math

import numpy as np

from agents._jit import inner
from agents.arrays import Floats, Ints, Records, unsigned
from agents.rng import draw, exponential, high_half, uniform
from netsim.network.radio.air import frame_at
from netsim.network.state import COLLISION, NOBODY, RECEIVED, WEAK_SIGNAL, Net

LOCK_RATIO = 10 ** (-5 / 10)
"""Below this ratio to noise and interference, 802.15.4 finds no preamble: the BER passes 0.07."""
NOISE = 10 ** (-0.403 / 10)
"""Over the sensitivity, at which the curve loses 1% of frames of 20 bytes."""
BIT_NANOSECONDS = 4000
_STEPS, _HARMLESS = 256, 4
"""The table's steps to a unit of ratio, and the ratio above which the BER is under 1e-16."""
_SURELY = 1 - 1e-9
"""One, less any error of rounding."""

ISOLATION_DB = (
    (6, -16, -18, -19, -19, -20),
    (-24, 6, -20, -22, -22, -22),
    (-27, -27, 6, -23, -25, -25),
    (-30, -30, -30, 6, -26, -28),
    (-33, -33, -33, -33, 6, -29),
    (-36, -36, -36, -36, -36, 6),
)
"""Goursaud and Gorce (2015): the margin that the row's factor needs over the column's."""
RULES = ("energy", "power", "overlap")
_ENERGY, _POWER = range(2)
_SUMS = 36
"""After the matrix, LoRa's `curve` has room for each factor's interfering energy."""


def bit_error_rate(ratio: Floats | float) -> Floats:
    """O-QPSK at 2.4 GHz, by annex E.4.1.8 of IEEE 802.15.4-2006.

    >>> print(f"{bit_error_rate(1.0):.2e}")
    1.62e-04
    """
    terms = [(-1) ** k * math.comb(16, k) * np.exp(20 * ratio * (1 / k - 1)) for k in range(2, 17)]
    return np.asarray(sum(terms) / 30)


def hazards() -> Floats:
    """802.15.4's `curve`: minus the logarithm of the chance to survive a nanosecond."""
    ratios = np.arange(_STEPS * _HARMLESS + 1) / _STEPS
    return np.asarray(-np.log1p(-bit_error_rate(ratios)) / BIT_NANOSECONDS)


def survival(gains: Floats, airtimes: Ints) -> Floats:
    """The share of lone 802.15.4 frames that arrive."""
    table = hazards()
    hazard = np.interp(gains / NOISE * _STEPS, np.arange(len(table)), table)
    return np.asarray(np.exp(-hazard * airtimes) * (gains >= LOCK_RATIO * NOISE))


def margins(isolation_db: Floats) -> Floats:
    """LoRa's `curve`."""
    return np.append(10 ** (isolation_db / 10), np.zeros(6))


@inner
def _hazard(curve: Floats, ratio: float) -> float:
    if ratio >= _HARMLESS:
        return 0.0
    row = int(ratio * _STEPS)
    below, above = curve[unsigned(row)], curve[unsigned(row + 1)]
    return float(below + (ratio * _STEPS - row) * (above - below))


@inner
def decode_oqpsk(net: Net, frame: Records, rivals: int, jamming: float, name: int) -> int:
    """A frame endures a random amount of harm, which is exponential."""
    air, number = net.air, rivals
    total = air.radio[0].noise + jamming
    while number != NOBODY:
        rival = frame_at(air, number)
        total, number = total + rival.power, rival.next_rival
    if frame.power >= _HARMLESS * total:
        return RECEIVED
    # Most frames would survive all their rivals at once, and -ln(u) is more than 1 - u.
    half, length = high_half(draw(frame.key, name)), frame.end - frame.start
    if _hazard(air.curve, frame.power / total) * length < _SURELY - uniform(half):
        return RECEIVED
    return _endure(net, frame, rivals, jamming, exponential(half))


@inner
def _endure(net: Net, frame: Records, rivals: int, jamming: float, endurance: float) -> int:
    """Each stretch of the frame has the bit errors of its own ratio.

    By ns-3's rule a stretch ends only where a rival starts, so one that ended in it is forgotten.
    """
    air, noise = net.air, net.air.radio[0].noise
    time, exact, harm = frame.start, not air.radio[0].rule, 0.0
    while time < frame.end and harm <= endurance:
        total, change, number = noise + jamming, frame.end, rivals
        while number != NOBODY:
            rival = frame_at(air, number)
            change = min(change, rival.start) if rival.start > time else change
            change = min(change, rival.end) if rival.end > time and exact else change
            number = rival.next_rival
        number = rivals
        while number != NOBODY:
            rival = frame_at(air, number)
            total += rival.power * (rival.start < change <= rival.end)
            number = rival.next_rival
        harm += _hazard(air.curve, frame.power / total) * (change - time)
        time = change
    if _hazard(air.curve, frame.power / noise) * (frame.end - frame.start) > endurance:
        return WEAK_SIGNAL
    return RECEIVED if harm <= endurance else COLLISION


@inner
def decode_chirps(net: Net, frame: Records, rivals: int, jamming: float, name: int) -> int:
    """The frame needs its margin over each factor. A jammer counts as one of its own."""
    air, length = net.air, frame.end - frame.start
    if rivals == NOBODY and not jamming:
        return RECEIVED
    curve, rule, row = air.curve, air.radio[0].rule, 6 * frame.factor
    if frame.power < curve[unsigned(row + frame.factor)] * jamming:
        return COLLISION
    for factor in range(6):
        curve[_SUMS + factor] = 0
    curve[unsigned(_SUMS + frame.factor)] = jamming
    while rivals != NOBODY:
        rival = frame_at(air, rivals)
        rivals, against = rival.next_rival, rival.power
        if rule == _ENERGY:
            overlap = min(frame.end, rival.end) - max(frame.start, rival.start)
            curve[unsigned(_SUMS + rival.factor)] += rival.power * overlap / length
            against = curve[unsigned(_SUMS + rival.factor)]
        elif rule == _POWER:
            # Five of the preamble's eight symbols are enough to lock on to.
            spare = air.radio[0].forgiven << frame.factor
            against = 0.0 if rival.end <= frame.start + spare else against
        elif rival.factor == frame.factor and rival.power >= rival.floor:
            return COLLISION
        if frame.power < curve[unsigned(row + rival.factor)] * against:
            return COLLISION
    return RECEIVED
