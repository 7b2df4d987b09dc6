"""Medium access control. Each module here that a scenario can name has one `MAC`."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, get_args

from agents._jit import inner
from netsim.network.mac.access import Mac
from netsim.network.state import Net
from netsim.scenario.network import MacName

NAMES = (*get_args(MacName), "external")
"""A network's settings hold its MAC's place in this list."""
MACS: list[Mac] = [import_module(f"{__name__}.{name}").MAC for name in NAMES]


def _switch(rules: Sequence[Callable[[Net, int, int], Any]]) -> Callable[[int, Net, int, int], Any]:
    """A compiled choice among rules by number, which becomes a plain chain of tests."""
    first = rules[0]
    if len(rules) == 1:
        return inner(lambda _, net, sensor, time: first(net, sensor, time))
    rest = _switch(rules[1:])
    return inner(
        lambda n, net, sensor, time: (
            rest(n - 1, net, sensor, time) if n else first(net, sensor, time)
        )
    )


attempt = _switch([mac.attempt for mac in MACS])
assess = _switch([mac.assess for mac in MACS])
