"""Every meter's health for the page, read from the journal as `status` reads it."""

import math
import time
from collections import Counter
from typing import Any, NamedTuple
from urllib.parse import unquote

from netsim.mqtt.centre.alarms import Home
from netsim.mqtt.centre.journal import Journal
from netsim.mqtt.centre.page.board import Board
from netsim.mqtt.centre.status import meters_of, never_heard

ROWS = 50
_SECONDS_BETWEEN_READS, _READING_SHARE = 1.5, 0.02
"""A large fleet is read less often, so that reading takes no more than this share of the time."""
_NEVER_HEARD: dict[str, Any] = {"readings": 0, "gaps": 0, "boots": 0, "heard": None}


class _Meter(NamedTuple):
    name: str
    key: str
    """What a search looks in."""
    problems: list[str]
    counts: dict[str, Any]
    home: Home | None


class Roster:
    """The meters, those with alarms first and then those with other problems."""

    def __init__(self, board: Board) -> None:
        self._board, self._due = board, -math.inf
        self._meters: list[_Meter] = []
        self._totals: dict[str, Any] = {}

    def find(self, text: str, page: int) -> dict[str, Any]:
        """A page of those with this text in their id or problems, and the fleet's totals."""
        if time.monotonic() >= self._due:
            began = time.thread_time()
            self._read()
            pause = max(_SECONDS_BETWEEN_READS, (time.thread_time() - began) / _READING_SHARE)
            self._due = time.monotonic() + pause
        text = text.strip().casefold()
        found = [each for each in self._meters if text in each.key] if text else self._meters
        first = ROWS * max(0, min(page, (len(found) - 1) // ROWS))
        rows = [
            each.counts
            | {"id": each.name, "health": each.problems}
            | ({"home": each.home._asdict()} if each.home else {})
            for each in found[first : first + ROWS]
        ]
        return self._totals | {"found": len(found), "first": first, "size": ROWS, "rows": rows}

    def _read(self) -> None:
        registry, homes, now = self._board.registry, self._board.homes, time.time()
        with Journal(self._board.journal) as journal:
            journal.registry = registry  # It is the same, and a long list of ids is slow to read.
            heard, health = meters_of(journal, now), journal.fact("health") or {}
            heard = {each: its for each, its in heard.items() if each not in journal.retired}
        unheard = {
            each: _NEVER_HEARD | {"health": [*health.get(each, ()), "never heard"]}
            for each in never_heard(registry, heard)
        }
        meters, causes, alarms = [], Counter[str](), 0
        for sensor, counts in (heard | unheard).items():
            name, problems, home = sensor, counts["health"], None
            if homes is not None:
                name, home = unquote(sensor), homes.get(sensor, Home())
                alarms += bool(home.alarm)
                problems = [f"alarm: {test}" for test in home.tests] + problems
            key = "\n".join([name, *problems]).casefold()
            meters.append(_Meter(name, key, problems, counts, home))
            if problems:
                causes.update(problems)
        meters.sort(key=lambda each: (not (each.home and each.home.alarm), not each.problems))
        causes["never heard"] += (unlisted := len(registry) - len(meters))
        self._meters, self._totals = (
            meters,
            {
                "meters": len(registry),
                "sound": sum(not each.problems for each in meters),
                "alarms": alarms,
                "problems": dict(+causes),
                "unlisted": unlisted,
                "time": now,
            },
        )
