"""Slotted ALOHA (Roberts, 1975): as ALOHA, but frames start only at the start of a slot."""

import math

from agents._jit import inner
from netsim.clock import START
from netsim.network.mac.access import Mac, after_backoff, when_awake
from netsim.network.state import Net, schedule


@inner
def _attempt(net: Net, sensor: int, time: int) -> None:
    time = when_awake(net, sensor, after_backoff(net, sensor, time))
    schedule(net, time + -time % net.settings[0].slot, START, sensor, 0, 0)


MAC = Mac(_attempt, success=lambda _, load: math.exp(-load))
