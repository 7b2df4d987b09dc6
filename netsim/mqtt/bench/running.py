"""A centre, a fleet or a bench in a thread, for a test to start, wait for and stop."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event
from typing import Any


class Running:
    """A function of `netsim.mqtt` that takes `watch` and `stop`. It is ready once this is made."""

    def __init__(self, function: Callable[..., dict[str, Any]], *given: Any, **named: Any) -> None:
        self._stop, self._ready, pool = Event(), Event(), ThreadPoolExecutor(1)
        self._told = False
        self.latest: Any = None
        """What it last gave to `watch`."""
        self._future = pool.submit(function, *given, watch=self._watch, stop=self._stop, **named)
        self._future.add_done_callback(lambda _: self._ready.set())
        pool.shutdown(wait=False)
        try:
            self._ready.wait()
        except BaseException:
            self._stop.set()
            raise
        if self._future.done():
            self.stop()

    def _watch(self, state: Any) -> None:
        self.latest = state
        self._ready.set()

    def result(self, timeout: float | None = 600.0) -> dict[str, Any]:
        """Wait for it to end by itself, and return its summary."""
        if not wait([self._future], timeout).done:
            self.stop()
            raise TimeoutError(f"it was still running after {timeout:g} s, and was stopped")
        return self.stop()

    def stop(self) -> dict[str, Any]:
        """End it, and return its summary."""
        self._stop.set()
        self._told = True
        return self._future.result()

    def close(self) -> None:
        """End it, and raise any error that nobody has seen."""
        if not (self._told and self._future.done()):
            self.stop()
