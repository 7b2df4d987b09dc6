"""What a node's radio spends, and when its battery or its luck runs out.

A living node draws its idle power, except while it sends or receives. An activity is charged when
it begins, and a node that cannot afford one dies instead. So no node spends more than it has.
"""

import math

from agents._jit import inner
from agents.arrays import Records, unsigned
from netsim.clock import DEATH, NEVER, SECOND
from netsim.network.hints import out_of_line, seldom
from netsim.network.state import Net, schedule


@inner
def joules(net: Net, node: Records, time: int) -> float:
    """What a node has spent by this time."""
    idle_watts = net.groups[unsigned(node.group)].idle_watts
    uptime = min(time, node.dead_at) - node.downtime
    return float(idle_watts * uptime / SECOND + _beyond_idle(net, node, 0, 0))


@inner
def charge(net: Net, sensor: int, time: int, tx_time: int, rx_time: int) -> bool:
    """Pay for an activity. False if the node is dead, or dies of it."""
    node = net.nodes[unsigned(sensor)]
    if node.dead_at != NEVER:
        return False
    if net.settings[0].batteries:
        seldom()
        if not _afford(net, sensor, time, tx_time, rx_time):
            return False
    node.tx_time += tx_time
    node.rx_time += rx_time
    return True


@inner
def _afford(net: Net, sensor: int, time: int, tx_time: int, rx_time: int) -> bool:
    out_of_line()
    node = net.nodes[unsigned(sensor)]
    empty_at = _empty_at(net, node, tx_time, rx_time)
    if empty_at < time + tx_time + rx_time:
        schedule(net, time, DEATH, sensor, 0, 0)
        return False
    if empty_at <= node.next_report:
        schedule(net, empty_at, DEATH, sensor, 0, 0)
    return True


@inner
def watch_for_death(net: Net, sensor: int, time: int) -> None:
    """Queue a node's death if it comes by its next report, so that far deaths cost nothing."""
    node = net.nodes[unsigned(sensor)]
    doom = node.fails_at
    if net.settings[0].batteries:
        seldom()
        doom = min(doom, _empty_at(net, node, 0, 0))
    if doom <= node.next_report:
        seldom()
        schedule(net, max(doom, time), DEATH, sensor, 0, 0)


@inner
def _empty_at(net: Net, node: Records, tx_time: int, rx_time: int) -> int:
    """When the battery empties, if the node idles after this activity."""
    out_of_line()
    group = net.groups[unsigned(node.group)]
    if group.battery == math.inf:
        return NEVER
    left = group.battery - _beyond_idle(net, node, tx_time, rx_time)
    return int(min(max(left / max(group.idle_watts, 1e-30) * SECOND, -1.0) + node.downtime, 9e18))


@inner
def _beyond_idle(net: Net, node: Records, tx_time: int, rx_time: int) -> float:
    group = net.groups[unsigned(node.group)]
    sending = (group.tx_watts - group.idle_watts) * (node.tx_time + tx_time)
    return float(sending + (group.rx_watts - group.idle_watts) * (node.rx_time + rx_time)) / SECOND
