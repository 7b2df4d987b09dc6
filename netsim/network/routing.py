"""The least-cost tree to the sink. A link costs its expected number of transmissions."""

import numpy as np

from agents._jit import kernel, rule
from agents.arrays import Floats, Ints, Records
from netsim.clock import NEVER
from netsim.network.heap import drop_first, push
from netsim.network.state import NOBODY, SINK, Routes

_COST_UNIT = 1 << 20


def link_costs(gains: Floats, fading: bool, deliveries: Floats | float = 1.0) -> Ints:
    """Links below the sensitivity are not used. Among equal hops, the stronger wins."""
    usable = (gains >= 1) & (np.asarray(deliveries) > 1e-6)
    weakness = 1 / np.maximum(gains, 1)
    tries = (np.exp(weakness) if fading else 1 + 1e-3 * weakness) / np.maximum(deliveries, 1e-6)
    return np.where(usable, (_COST_UNIT * tries).astype(np.int64), NEVER)


@kernel
def grow_tree(nodes: Records, routes: Routes, lost: int) -> None:
    """Find routes for the nodes that relied on node `lost`; for all, if that is NOBODY."""
    size = 0
    for index in range(_cut_off(nodes, routes, lost)):
        sensor = routes.orphans[index]
        node = nodes[sensor]
        if node.dead_at == NEVER:
            _offer(node, SINK, 0, routes.sink_costs[sensor], routes.sink_gains[sensor])
            for link in range(routes.starts[sensor], routes.starts[sensor + 1]):
                other = routes.neighbours[link]
                _offer(node, other, nodes[other].cost, routes.costs[link], routes.gains[link])
            if node.cost != NEVER:
                size = push(routes.heap, size, node.cost, sensor, 0)
    while size:
        cost, sensor = routes.heap[0].key, routes.heap[0].tie
        size = drop_first(routes.heap, size)
        if cost == nodes[sensor].cost:
            for link in range(routes.starts[sensor], routes.starts[sensor + 1]):
                other = routes.neighbours[link]
                node = nodes[other]
                if node.dead_at == NEVER and _offer(
                    node, sensor, cost, routes.costs[link], routes.gains[link]
                ):
                    size = push(routes.heap, size, node.cost, other, 0)


@rule
def _cut_off(nodes: Records, routes: Routes, lost: int) -> int:
    """List the lost node and all below it as orphans, with no route, and count them."""
    orphans, count = routes.orphans, len(nodes) if lost == NOBODY else 1
    for index in range(count):
        orphans[index] = index if lost == NOBODY else lost
    done = 0
    while done < count:
        sensor = orphans[done]
        nodes[sensor].parent, nodes[sensor].cost, done = NOBODY, NEVER, done + 1
        for link in range(routes.starts[sensor], routes.starts[sensor + 1]):
            if lost != NOBODY and nodes[routes.neighbours[link]].parent == sensor:
                orphans[count], count = routes.neighbours[link], count + 1
    return count


@rule
def _offer(node: Records, parent: int, parents_cost: int, link_cost: int, gain: float) -> bool:
    """Take this parent if it is cheaper."""
    if NEVER in (parents_cost, link_cost) or parents_cost + link_cost >= node.cost:
        return False
    node.parent, node.cost, node.uplink = parent, parents_cost + link_cost, gain
    return True
