"""Medium access control. Each module here that a scenario can name has one `MAC`."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, get_args

from numba import typeof, types
from numba.extending import intrinsic

from netsim.network.mac.access import Mac
from netsim.network.state import Net
from netsim.scenario.network import MacName

NAMES = (*get_args(MacName), "external")
"""A network's settings hold its MAC's place in this list."""
MACS: list[Mac] = [import_module(f"{__name__}.{name}").MAC for name in NAMES]


def _switch(rules: Sequence[Callable[[Net, int, int], Any]]) -> Callable[[int, Net, int, int], Any]:
    """A compiled choice among rules by number."""

    def switch(typing: Any, number: Any, net: Any, sensor: Any, time: Any) -> Any:
        arguments = net, types.int64, types.int64
        calls = {rule: typeof(rule).get_call_type(typing, arguments, {}) for rule in rules}

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            after, cases, results = builder.append_basic_block(), {}, []
            start = builder.block
            for rule, call in calls.items():
                cases[rule] = builder.append_basic_block()
                builder.position_at_end(cases[rule])
                result = context.get_function(typeof(rule), call)(builder, values[1:])
                results.append((result, builder.branch(after).parent))
            builder.position_at_end(start)
            choice = builder.switch(values[0], cases[rules[-1]])
            for index, rule in enumerate(rules[:-1]):
                choice.add_case(index, cases[rule])
            builder.position_at_end(after)
            merged = builder.phi(results[0][0].type)
            for result, block in results:
                merged.add_incoming(result, block)
            return merged

        return types.unliteral(calls[rules[0]].return_type)(types.int64, *arguments), generate

    return intrinsic(switch)  # type: ignore[no-any-return]


attempt = _switch([mac.attempt for mac in MACS])
assess = _switch([mac.assess for mac in MACS])
