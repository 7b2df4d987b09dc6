"""Time-division multiple access: each frame has one slot for every node, in order."""

from agents._jit import inner
from netsim.clock import START
from netsim.network.mac.access import Mac
from netsim.network.state import Net, schedule


@inner
def _attempt(net: Net, sensor: int, time: int) -> None:
    slot = net.settings[0].slot
    wait = (sensor * slot - time) % (len(net.nodes) * slot)
    schedule(net, time + wait, START, sensor, 0, 0)


MAC = Mac(_attempt, cycle=lambda nodes: nodes)
