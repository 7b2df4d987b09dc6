"""Pure ALOHA (Abramson, 1970): send at once, and back off before a retry."""

import math

from agents._jit import inner
from netsim.clock import START
from netsim.network.mac.access import Mac, after_backoff, when_awake
from netsim.network.state import Net, schedule
from netsim.scenario.network import Network


@inner
def _attempt(net: Net, sensor: int, time: int) -> None:
    schedule(net, when_awake(net, sensor, after_backoff(net, sensor, time)), START, sensor, 0, 0)


def _backoff_unit(network: Network, airtime: float) -> float:
    """LoRaWAN has its own wait before a retry."""
    return 0 if network.radio and network.radio.kind == "lora" else airtime


MAC = Mac(_attempt, backoff_unit=_backoff_unit, success=lambda _, load: math.exp(-2 * load))
