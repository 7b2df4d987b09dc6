"""Privacy-preserving quantizers: design one, store it, and encode readings with it.

>>> from netsim import quantizers
>>> quantizer = quantizers.design(goal="recover-y", levels=4, leakage=0.5, rho_y=0.8)
>>> round(quantizer.report.distortion, 2), round(quantizer.report.limit.value, 2)
(0.68, 0.68)
"""

import lazy_loader

# Names load on first use, so that a command pays only for the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
