"""What the fork server does once, so that no fork has to. It must leave no thread running."""

import gc
import pkgutil
from importlib import import_module

from tests import compiling

gc.disable()
compiling.take_turns()

for package in ("agents", "netsim"):
    for found in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        if found.name not in ("netsim.__main__", "netsim.pytest_plugin"):
            import_module(found.name)
for name in ("scipy.stats", "matplotlib.backends.backend_agg", "matplotlib.backends.backend_svg"):
    import_module(name)
import_module("numba.core.registry").cpu_target.target_context.refresh()
import_module("netsim").load("paper/optimal")  # builds the schema

gc.freeze()  # A collection in a fork would copy every page.
gc.enable()
