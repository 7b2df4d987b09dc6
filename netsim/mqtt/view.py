"""A running centre on a terminal, or as log lines where there is none."""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Self, TextIO, TypeVar

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from netsim.engines.centres import Decision
from netsim.mqtt.centres import Standing
from netsim.mqtt.gauge import Snapshot
from netsim.mqtt.text import decision_line, traffic_line

log = logging.getLogger(__name__)
State = TypeVar("State")

_SECONDS_BETWEEN_LINES, _DECISIONS_BETWEEN_LINES = 5.0, 100
_TRACK, _RECENT = 21, 6


def logged(describe: Callable[[State], str]) -> Callable[[State], None]:
    """A watcher that logs a line every few seconds."""
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def watch(state: State) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            log.info("%s", describe(state))

    return watch


class View:
    def __init__(self, decisions_to: TextIO) -> None:
        console = Console(stderr=True)
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._on_terminal = sys.stderr.isatty() and not console.is_dumb_terminal
        self._output, self._next_line = decisions_to, time.monotonic() + _SECONDS_BETWEEN_LINES
        # A terminal shows the latest decisions in the view; a file or a pipe gets lines.
        self._prints = not (self._on_terminal and decisions_to.isatty())
        self._recent: deque[Decision] = deque(maxlen=_RECENT)
        self._decisions = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live.is_started:
            self._live.stop()

    def on_decision(self, decision: Decision) -> None:
        self._recent.append(decision)
        self._decisions += 1
        if self._prints and self._decisions <= _DECISIONS_BETWEEN_LINES:
            self._output.write(f"{decision_line(decision)}\n")
            self._output.flush()

    def watch(self, snapshot: Snapshot) -> None:
        if self._on_terminal:
            self._live.start()
            self._live.update(self._picture(snapshot), refresh=True)
        if time.monotonic() >= self._next_line:
            if not self._on_terminal:
                log.info("%s", self._log_line(snapshot))
            self._next_line, self._decisions = time.monotonic() + _SECONDS_BETWEEN_LINES, 0

    def _log_line(self, snapshot: Snapshot) -> str:
        unlisted = self._decisions - _DECISIONS_BETWEEN_LINES
        centres = [
            f"{name} {f'at {now.statistic:.2f} ' if (now := snapshot.standings[name]) else ''}"
            f"(h0 {each['decisions']['h0']:,}, h1 {each['decisions']['h1']:,})"
            for name, each in snapshot.summary["centres"].items()
        ]
        rest = [f"{unlisted:,} more decisions are only in the journal"] * (unlisted > 0)
        return "; ".join([_health(snapshot), *centres, traffic_line(snapshot.summary), *rest])

    def _picture(self, snapshot: Snapshot) -> Group:
        table = Table(
            "centre", "h0 <- statistic -> h1".center(_TRACK + 14), box=None, pad_edge=False
        )
        for heading in ("now", "h0", "h1", "mean samples"):
            table.add_column(heading, justify="right")
        for name, centre in snapshot.summary["centres"].items():
            standing, mean = snapshot.standings[name], centre["mean_samples"]
            counts = (f"{count:,}" for count in centre["decisions"].values())
            now = (_track(standing), f"{standing.statistic:6.2f}") if standing else ("", "-")
            table.add_row(Text(name), *now, *counts, f"{mean:,.1f}" if mean else "-")
        lines = ["", _health(snapshot), traffic_line(snapshot.summary), ""]
        recent = [Text(decision_line(each), no_wrap=True) for each in list(self._recent)]
        return Group(table, *map(Text, lines), *recent)


def _health(snapshot: Snapshot) -> str:
    names = ", ".join(snapshot.some_silent) + ", ..." * (
        snapshot.silent > len(snapshot.some_silent)
    )
    return (
        f"{'' if snapshot.connected else 'NO BROKER; '}{snapshot.rate:,.1f} readings/s; "
        f"lag {1000 * snapshot.lag:,.1f} ms; "
        f"silent meters: {snapshot.silent:,}{f' ({names})' if snapshot.silent else ''}"
    )


def _track(standing: Standing) -> Text:
    width = standing.upper - standing.lower  # Zero for a test with one threshold.
    above = standing.statistic - standing.lower
    share = above / width if width else 0.5 + above / 20
    place = round(min(max(share, 0), 1) * (_TRACK - 1))
    left, right = f"{standing.lower:6.1f} {'-' * place}", "-" * (_TRACK - 1 - place)
    return Text.assemble(
        (left, "dim"), ("O", "bold cyan"), (f"{right} {standing.upper:.1f}", "dim")
    )
