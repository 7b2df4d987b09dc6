"""What a running centre shows of itself: its rate, its lag and its silent meters."""

import math
import time
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from netsim.mqtt.centre.intake import Intake
from netsim.mqtt.centre.records import Standing
from netsim.mqtt.centre.status import JournalledCentres, silences_of
from netsim.mqtt.client import Connection
from netsim.scenario.model import Model

if TYPE_CHECKING:
    from netsim.mqtt.centre.page.board import Board

_SECONDS_BETWEEN_PAGES = 0.25
_SECONDS_BETWEEN_VIEWS, _SECONDS_BETWEEN_ROLL_CALLS, _SMOOTHING = 0.1, 2.0, 2.0
_ROLL_CALL_SHARE = 0.02
"""A huge fleet is called less often, so that calling takes no more than this share of the time."""

_NAMED = 3


class Snapshot(NamedTuple):
    """What a running `fuse` shows of itself."""

    summary: dict[str, Any]
    standings: dict[str, Standing | None]
    connected: bool
    rate: float
    """Readings a second, smoothed over about two seconds."""
    lag: float
    """The most seconds that a report may lately have waited here before it was stored."""
    silent: int
    some_silent: list[str]
    page: str | None = None
    """The address of the live page."""


class Metrics:
    """Gives a watcher a `Snapshot` ten times a second, or a page four while it is looked at."""

    def __init__(
        self,
        model: Model,
        connection: Connection,
        intake: Intake,
        journalled: JournalledCentres,
        watch: Callable[[Snapshot], None] | None,
        board: "Board | None" = None,
        page: str | None = None,
    ) -> None:
        self._board, self._page = board, page
        self._pause = _SECONDS_BETWEEN_VIEWS if watch else _SECONDS_BETWEEN_PAGES
        self._connection, self._intake, self._journalled = connection, intake, journalled
        self._watch, self._registry = watch, model.registry
        self._silences = silences_of(model)
        self._started = self._shown = self._called = self._waiting_since = time.monotonic()
        self._readings, self._rate, self._lag = journalled.totals["readings"], 0.0, 0.0
        self._silent: tuple[int, list[str]] = 0, []
        self._caught_up = True

    def turn_began(self) -> None:
        """Note that messages have been read."""
        if self._caught_up:
            self._waiting_since = time.monotonic()
        self._caught_up = self._connection.drained

    def turn_ended(self) -> None:
        """Note that they are stored."""
        now = time.monotonic()
        self._lag = max(self._lag, now - self._waiting_since)
        if now - self._shown >= self._pause:
            self.show()

    def show(self) -> None:
        """Call the watcher now."""
        if not (self._watch or (self._board and self._board.wants())):
            return
        now, journalled = time.monotonic(), self._journalled
        seconds, readings = max(now - self._shown, 1e-9), journalled.totals["readings"]
        weight = max(1 - math.exp(-seconds / _SMOOTHING), seconds / (now - self._started + 1e-9))
        self._rate += weight * ((readings - self._readings) / seconds - self._rate)
        if now - self._called >= _SECONDS_BETWEEN_ROLL_CALLS:
            self._silent = self._roll_call(now - self._started)
            self._called = now + (time.monotonic() - now) / _ROLL_CALL_SHARE
        standings = {centre.name: centre.standing() for centre in journalled.centres}
        state = self._connection.subscribed, self._rate, self._lag, *self._silent
        snapshot = Snapshot(journalled.summary(), standings, *state, self._page)
        if self._board:
            self._board.show(snapshot)
        if self._watch:
            self._watch(snapshot)
        self._shown, self._readings = now, readings
        self._lag *= math.exp(-seconds / _SMOOTHING)

    def _roll_call(self, running_for: float) -> tuple[int, list[str]]:
        """Count without listing the registry, which may be far larger than those who ever spoke."""
        now, registry, silences = time.time(), self._registry, self._silences
        due = {group for group, silence in enumerate(silences) if running_for >= silence}
        lively = {
            sensor
            for sensor, heard in self._intake.heard.items()
            if (group := registry.require(sensor)) in due and now - heard < silences[group]
        }
        count = sum(registry.groups[group].size for group in due) - len(lively)
        silent = (
            each for group in sorted(due) for each in registry.ids(group) if each not in lively
        )
        return count, list(islice(silent, min(count, _NAMED)))
