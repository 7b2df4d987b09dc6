"""Unslotted CSMA-CA, as in 7.5.1.4 of IEEE 802.15.4-2006."""

import math

from agents._jit import inner
from agents.arrays import Records, unsigned
from agents.rng import high_half
from netsim.clock import SENSE, START
from netsim.network import energy, phy
from netsim.network.mac.access import Mac, when_awake
from netsim.network.state import Net, access_word, schedule
from netsim.scenario.network import Network

_UNIT_BACKOFF_PERIOD = 320e-6


@inner
def _attempt(net: Net, sensor: int, time: int) -> None:
    net.nodes[unsigned(sensor)].backoffs = 0
    _back_off(net, sensor, when_awake(net, sensor, time))


@inner
def _back_off(net: Net, sensor: int, time: int) -> None:
    """Wait a random number of back-off periods, and then assess the channel."""
    settings = net.settings[0]
    exponent = min(settings.min_be + net.nodes[unsigned(sensor)].backoffs, settings.max_be)
    periods = high_half(access_word(net, sensor)) & (1 << exponent) - 1
    schedule(net, time + periods * settings.backoff + settings.cca, SENSE, sensor, 0, 0)


@inner
def _assess(net: Net, sensor: int, time: int) -> bool:
    settings, node = net.settings[0], net.nodes[unsigned(sensor)]
    if not energy.charge(net, sensor, time, 0, settings.cca):
        return True  # It dies, which settles its packet.
    if not phy.assess(net, sensor, time):
        schedule(
            net,
            time + max(settings.backoff - settings.cca - settings.turnaround, 0),
            START,
            sensor,
            0,
            0,
        )
    elif node.backoffs < settings.max_backoffs:
        node.backoffs += 1
        _back_off(net, sensor, time)
    else:
        return False
    return True


def _backoff_period(network: Network, airtime: float) -> float:
    standard = network.radio and network.radio.kind == "802.15.4"
    return _UNIT_BACKOFF_PERIOD if standard else airtime / 4


def _success(settings: Records, load: float) -> float:
    """Only frames that start within a turnaround of each other clash."""
    return math.exp(-load * (3 * settings["backoff"] / settings["airtime"])) / (1 + load)


MAC = Mac(_attempt, _assess, senses=True, backoff_unit=_backoff_period, success=_success)
