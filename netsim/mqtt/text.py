"""Summaries as plain text."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from netsim.engines.centres import Decision

_METERS_LISTED = 20


def counted(counts: Mapping[str, int]) -> str:
    """
    >>> counted({"no_value": 1200, "retained": 0})
    '1,200 no value'
    """
    parts = [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return ", ".join(parts) or "none"


def clock(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "milliseconds")


def verdict_line(verdict: Mapping[str, Any]) -> str:
    outcome = "no alarm" if "alarm" in verdict else "too few symbols"
    if verdict.get("alarm"):
        outcome = f"ALARM ({', '.join(verdict['tests'])})"
    return f"{verdict['meter']} in the window from {verdict['start'][:10]}: {outcome}"


def decision_line(decision: Decision) -> str:
    if decision.verdict:
        return f"{clock(decision.time)} {verdict_line(decision.verdict.to_dict())}"
    return (
        f"{clock(decision.time)} {decision.centre} decides h{decision.hypothesis} after "
        f"{decision.samples:,} samples, at reading {decision.reading:,}"
    )


def traffic_line(summary: Mapping[str, Any]) -> str:
    return (
        f"{summary['readings']:,} readings; {summary['gaps']:,} missed in gaps; "
        f"{summary['repeats']:,} repeats ignored; {summary['early']:,} reports too early; "
        f"dropped: {counted(summary['dropped'])}"
    )


def centres_text(summary: Mapping[str, Any]) -> str:
    lines = [traffic_line(summary)]
    verdicts = {True: "; the same as journalled", False: "; NOT the same as journalled", None: ""}
    for name, centre in summary["centres"].items():
        decisions, mean = centre["decisions"], centre["mean_samples"]
        cost = "" if mean is None else f", after {mean:,.1f} samples on average"
        counts = f"{decisions['h0']:,} for h0 and {decisions['h1']:,} for h1"
        if "windows" in summary:
            counts, cost = f"{decisions['h1']:,} alarms in {sum(decisions.values()):,} windows", ""
        lines.append(f"{name}: {counts}{cost}{verdicts[centre.get('matches')]}")
    return "\n".join(lines + (_verdict_lines(summary) if "windows" in summary else []))


def _verdict_lines(summary: Mapping[str, Any]) -> list[str]:
    return [
        *(f"  {verdict_line(each)}" for each in summary["windows"] if each["alarm"]),
        f"{len(summary['unchecked']):,} more windows had too few symbols, and "
        f"{len(summary['open']):,} are still open; symbols ignored: {counted(summary['ignored'])}",
        *(f"  so far, {verdict_line(each)}" for each in summary["open"] if each.get("alarm")),
    ]


def status_text(summary: Mapping[str, Any]) -> str:
    meters = sorted(summary["meters"].items(), key=lambda item: item[1]["heard"])
    heading = f"{len(meters):,} of {summary['sensors']:,} meters heard, the longest silent first"
    lines = [
        f"  {name}: {each['readings']:,} readings, {each['gaps']:,} missed, "
        f"boots: {each['boots']:,}, last at {clock(each['heard'])}"
        for name, each in meters[:_METERS_LISTED]
    ]
    rest = ["  ... --json lists them all"] * (len(meters) > _METERS_LISTED)
    return "\n".join([centres_text(summary), heading, *lines, *rest])


def fleet_line(summary: Mapping[str, Any]) -> str:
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
    if summary["unacknowledged"] and summary["timeouts"] and not summary["delivered"]:
        line += "; no centre answers: start `netsim mqtt fuse`, or use --no-acks"
    return line


def gateway_line(summary: Mapping[str, Any]) -> str:
    return (
        f"{summary['readings']:,} readings, {summary['symbols']:,} symbols, "
        f"{summary['unacknowledged']:,} unacknowledged; skipped: {counted(summary['skipped'])}"
    )
