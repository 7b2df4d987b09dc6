"""A MAC written in Python. The SimPy engine runs it at each SENSE, which stands if it gives up."""

from agents._jit import inner
from netsim.clock import SENSE
from netsim.network.mac.access import Mac, when_awake
from netsim.network.state import Net, schedule


@inner
def _attempt(net: Net, sensor: int, time: int) -> None:
    schedule(net, when_awake(net, sensor, time), SENSE, sensor, 0, 0)


MAC = Mac(_attempt, senses=True)
