"""A streaming sensor-network emulator.

>>> import netsim
>>> result = netsim.run("paper/optimal", trials=1000)
>>> result.centres["lfc"].h0.samples.value < result.centres["efc"].h0.samples.value
True
"""

import lazy_loader

# Names load on first use, so that a command pays only for the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
