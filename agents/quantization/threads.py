"""Linear algebra on one thread.

The products here are many and narrow, so threads gain nothing. numpy and scipy each have a pool,
and those spin against each other and against any other program, at up to six times the cost.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (its pool must be loaded before the pools are listed)
from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    """A context, or a decorator, in which BLAS uses one thread."""
    with _pools().limit(limits=1, user_api="blas"):
        yield
