"""A node sends at once, and nothing collides."""

from agents._jit import inner
from netsim.clock import START
from netsim.network.mac.access import Mac, when_awake
from netsim.network.state import Net, schedule


@inner
def _attempt(net: Net, sensor: int, time: int) -> None:
    schedule(net, when_awake(net, sensor, time), START, sensor, 0, 0)


MAC = Mac(_attempt)
