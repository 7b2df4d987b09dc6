"""What the commands print: summaries, log lines, and a running centre on a terminal."""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Self, TextIO, TypeVar

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from agents.centre import Verdict
from netsim.engines.centres import Decision
from netsim.meters.worklist import incident_text
from netsim.mqtt.centre.metrics import Snapshot
from netsim.mqtt.centre.records import Standing
from netsim.results.scoring import Score
from netsim.results.text import named

_METERS_LISTED = 20


def counted(counts: Mapping[str, int]) -> str:
    """
    >>> counted({"no_value": 1200, "retained": 0})
    '1,200 no value'
    """
    parts = [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return ", ".join(parts) or "none"


def _clock(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "milliseconds")


def _verdict_line(verdict: Mapping[str, Any]) -> str:
    if "raised" in verdict:
        text = incident_text(Verdict.from_dict(dict(verdict)))
        return f"INCIDENT: {text}" if verdict["alarm"] else f"incident over: {text}"
    outcome = "no alarm" if "alarm" in verdict else "too few symbols"
    if verdict.get("alarm"):
        outcome = f"ALARM ({', '.join(verdict['tests'])})"
    return f"{verdict['meter']} in the window from {verdict['start'][:10]}: {outcome}"


def decision_line(decision: Decision) -> str:
    """One decision, with its time."""
    if decision.verdict:
        return f"{_clock(decision.time)} {_verdict_line(decision.verdict.to_dict())}"
    return (
        f"{_clock(decision.time)} {decision.centre} decides h{decision.hypothesis} after "
        f"{decision.samples:,} samples, at reading {decision.reading:,}"
        + f" (doubtful: {decision.doubt})"
        * bool(decision.doubt)
    )


def _traffic_line(summary: Mapping[str, Any]) -> str:
    return (
        f"{summary['readings']:,} readings; {summary['gaps']:,} missed in gaps; "
        f"{summary['repeats']:,} repeats ignored; {summary['early']:,} reports too early; "
        f"dropped: {counted(summary['dropped'])}"
    )


def centres_text(summary: Mapping[str, Any]) -> str:
    """The summary of `fuse` or `replay`."""
    lines = [_traffic_line(summary)]
    if summary.get("pruned"):
        lines.append(f"the journal's first {summary['pruned']:,} readings have been pruned")
    verdicts = {True: "; the same as journalled", False: "; NOT the same as journalled", None: ""}
    for name, centre in summary["centres"].items():
        decisions, mean = centre["decisions"], centre["mean_samples"]
        cost = "" if mean is None else f", after {mean:,.1f} samples on average"
        counts = f"{decisions['h0']:,} for h0 and {decisions['h1']:,} for h1"
        if "windows" in summary:
            counts, cost = f"{decisions['h1']:,} alarms in {sum(decisions.values()):,} windows", ""
        lines.append(f"{name}: {counts}{cost}{verdicts[centre.get('matches')]}")
        if centre["doubtful"]:
            lines.append(
                f"  {centre['doubtful']:,} are doubtful, as the traffic did not fit the model: "
                + counted(centre["doubts"])
            )
        if centre.get("score"):
            lines += [f"  {line}" for line in Score.model_validate(centre["score"]).lines()]
    if summary["health"]:
        lines.append(f"named: {named(summary['health'])}")
    if refit := summary.get("refit"):
        lines.append(
            f"{refit['file']} now has {counted(refit['symbols'])}; use it with refit = in a centre"
        )
    return "\n".join(lines + (_verdict_lines(summary) if "windows" in summary else []))


def _verdict_lines(summary: Mapping[str, Any]) -> list[str]:
    return [
        *(f"  {_verdict_line(each)}" for each in summary["windows"] if each["alarm"]),
        *(f"  {_verdict_line(each)}" for each in summary["incidents"]),
        f"{len(summary['unchecked']):,} more windows had too few symbols, and "
        f"{len(summary['open']):,} are still open; symbols ignored: {counted(summary['ignored'])}",
        *(f"  so far, {_verdict_line(each)}" for each in summary["open"] if each.get("alarm")),
    ]


def status_text(summary: Mapping[str, Any]) -> str:
    """The same, with the meters that a journal has heard."""
    meters = sorted(summary["meters"].items(), key=lambda item: item[1]["heard"])
    heading = f"{len(meters):,} of {summary['sensors']:,} meters heard, the longest silent first"
    lines = [
        f"  {name}: {each['readings']:,} readings, {each['gaps']:,} missed, "
        f"boots: {each['boots']:,}, last at {_clock(each['heard'])}"
        for name, each in meters[:_METERS_LISTED]
    ]
    rest = ["  ... --json lists them all"] * (len(meters) > _METERS_LISTED)
    if unheard := summary["unheard"]:
        more = f" and {unheard - _METERS_LISTED:,} more" * (unheard > _METERS_LISTED)
        rest.append(f"never heard: {', '.join(summary['never_heard'][:_METERS_LISTED])}{more}")
    return "\n".join([centres_text(summary), heading, *lines, *rest])


def export_text(summary: Mapping[str, Any]) -> str:
    """What `export` wrote."""
    return "\n".join(f"{its['file']}: {its['rows']:,} {table}" for table, its in summary.items())


def prune_line(summary: Mapping[str, Any]) -> str:
    """What `prune` did."""
    return (
        f"{summary['removed']:,} readings removed and {summary['kept']:,} kept; "
        f"the journal has {summary['bytes'] / 1e6:,.1f} MB"
    )


def fleet_line(summary: Mapping[str, Any]) -> str:
    """What an emulated fleet has achieved."""
    line = (
        f"{summary['made']:,} symbols made, {summary['lost']:,} lost on the emulated network, "
        f"{summary['delivered']:,} delivered in {summary['messages']:,} messages, "
        f"{summary['unacknowledged']:,} unacknowledged; {summary['rate']:,.1f} a second"
    )
    if summary["requested_rate"] is not None:
        rate = summary["requested_rate"]
        line += f" of {rate:{',.1f' if rate >= 1 else '.2g'}} requested"
    if summary["shortfall"]:
        line += f"; shortfall: up to {summary['behind']:,.1f} s behind"
    if summary["failure"]:
        line += f"; {summary['failure']}"
    return line


def gateway_line(summary: Mapping[str, Any]) -> str:
    """A gateway's totals."""
    meters = f"{summary['meters']:,} meters, " if summary["meters"] > 1 else ""
    return (
        f"{meters}{summary['readings']:,} readings, {summary['symbols']:,} symbols, "
        f"{summary['unacknowledged']:,} unacknowledged; skipped: {counted(summary['skipped'])}"
    )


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
    """A running centre on a terminal, or as log lines where there is none."""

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
        """Show a decision."""
        self._recent.append(decision)
        self._decisions += 1
        if self._prints and self._decisions <= _DECISIONS_BETWEEN_LINES:
            self._output.write(f"{decision_line(decision)}\n")
            self._output.flush()

    def watch(self, snapshot: Snapshot) -> None:
        """Show the centre's state."""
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
        return "; ".join([_health(snapshot), *centres, _traffic_line(snapshot.summary), *rest])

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
        page = [f"the live page is at {snapshot.page}"] * bool(snapshot.page)
        lines = ["", _health(snapshot), _traffic_line(snapshot.summary), *page, ""]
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
        + f"; named: {named(snapshot.summary['health'])}" * bool(snapshot.summary["health"])
        + f"; DOUBTFUL: {snapshot.summary['doubt']}" * bool(snapshot.summary["doubt"])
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
