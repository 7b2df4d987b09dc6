"""Ctrl-C, and SIGTERM as another Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ECHO_SECONDS = 1.0
"""`timeout` and service managers signal a process and then its group, which is one request."""

_actions: list[Callable[[], None]] = []


@contextmanager
def terminating_gently() -> Iterator[None]:
    """For a whole program: SIGTERM does what Ctrl-C does, and exit code 130 becomes 143."""
    heard = -math.inf

    def handle(*_: object) -> None:
        nonlocal heard
        if time.monotonic() > heard + _ECHO_SECONDS:
            heard = time.monotonic()
            if not _actions:
                raise KeyboardInterrupt
            _actions[-1]()

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    except (SystemExit, KeyboardInterrupt) as ending:
        if getattr(ending, "code", 130) != 130:
            raise
        raise SystemExit(128 + (signal.SIGTERM if heard > -math.inf else signal.SIGINT)) from None


@contextmanager
def on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Turn Ctrl-C into a call, unless the program has its own plans for that signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if usual := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: _actions[-1]() if _actions else action())
    _actions.append(action)
    try:
        yield
    finally:
        _actions.pop()
        if usual:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put Ctrl-C off until the block has ended."""
    heard = threading.Event()
    with on_interrupt(heard.set):
        yield
    if heard.is_set():
        raise KeyboardInterrupt
