"""What a centre hands to the page. Its thread never waits, and never hears of a browser.

The centre's thread only replaces or appends, and the server's reads copies, so there is no lock.
"""

import math
import time
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from netsim.engines.centres import Decision
from netsim.mqtt.centre.alarms import Home, note_verdicts
from netsim.mqtt.centre.journal import decision_row
from netsim.mqtt.centre.metrics import Snapshot
from netsim.scenario.model import Model

_RECENT, _POINTS, _SECONDS_OF_INTEREST, _LONG_ABSENCE = 30, 150, 1.0, 5.0


class Board:
    """The latest snapshot, the latest decisions, and each statistic's path while it was watched."""

    def __init__(self, model: Model, journal: Path | str, lead: str) -> None:
        """The homes are shown as the centre `lead` judges them."""
        self.title, self.registry, self.journal = model.scenario.title, model.registry, journal
        kinds = {name: centre.kind for name, centre in model.scenario.centres.items()}
        self._kinds, self._lead = kinds, lead
        self.homes: dict[str, Home] | None = {} if model.homes else None
        self.snapshot: Snapshot | None = None
        self.shown = self.looked = -math.inf
        """When it last had a snapshot, and a request."""
        self._recent: deque[Decision] = deque(maxlen=_RECENT)
        self._paths: dict[str, deque[tuple[float, float]]] = {
            name: deque(maxlen=_POINTS) for name in kinds
        }

    def wants(self) -> bool:
        """Whether anyone is looking."""
        return time.monotonic() - self.looked < _SECONDS_OF_INTEREST

    def decided(self, decisions: Iterable[Decision]) -> None:
        """Take decisions that are stored. Of a fault model's, only the alarms are listed."""
        if self.homes is not None:
            own = [each for each in decisions if each.centre == self._lead]
            note_verdicts(self.homes, own)
            decisions = (each for each in own if each.verdict and each.verdict.tests)
        self._recent.extend(decisions)

    def show(self, snapshot: Snapshot) -> None:
        """Take a snapshot, if anyone is looking."""
        if not self.wants():
            return
        before, now = self.snapshot, time.time()
        fresh = snapshot.summary["readings"] - (before.summary["readings"] if before else 0)
        missed = time.monotonic() - self.shown > _LONG_ABSENCE and fresh > _POINTS
        latest = {each.centre: each for each in self._recent.copy()}
        for name, standing in snapshot.standings.items():
            path, last = self._paths[name], latest.get(name)
            if missed:
                path.clear()
            if path and before and last and _made(before, name) != _made(snapshot, name):
                when = min(max(last.time, path[-1][0]), now)
                path += [(when, last.statistic), (when, 0.0)]
            if standing and (not path or path[-1][1] != standing.statistic):
                path.append((now, standing.statistic))
        self.snapshot, self.shown = snapshot, time.monotonic()

    def state(self, snapshot: Snapshot) -> dict[str, Any]:
        """All that the page shows, except for the meters."""
        now, summary = time.time(), snapshot.summary
        centres = [
            {"name": name, "kind": self._kinds[name], **totals}
            | {"standing": standing._asdict() if (standing := snapshot.standings[name]) else None}
            | {"path": _rounded(list(self._paths[name].copy()), now)}
            for name, totals in summary["centres"].items()
        ]
        return {key: summary[key] for key in summary if key != "health"} | {
            "title": self.title,
            "homes": self.homes is not None,
            "age": time.monotonic() - self.shown,
            "connected": snapshot.connected,
            "rate": snapshot.rate,
            "lag": snapshot.lag,
            "centres": centres,
            "recent": [decision_row(each) for each in reversed(self._recent.copy())],
        }


def _made(snapshot: Snapshot, centre: str) -> int:
    return int(sum(snapshot.summary["centres"][centre]["decisions"].values()))


def _rounded(path: Sequence[tuple[float, float]], now: float) -> list[tuple[float, float]]:
    return [(round(when - now, 3), round(statistic, 3)) for when, statistic in path]
