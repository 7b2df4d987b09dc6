"""/metrics. A label is a centre's name or one of a few fixed words, and never a meter's id."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agents.trust.health import PROBLEMS
from agents.trust.model_check import CAUSES
from netsim.mqtt.centre.claims import REFUSALS
from netsim.mqtt.centre.journal import DROPS
from netsim.mqtt.centre.page.board import Board
from netsim.mqtt.centre.unsealing import REJECTIONS

_TOTALS = {
    "readings": ("readings", "Symbols accepted"),
    "gaps": ("gaps", "Numbers skipped"),
    "repeats": ("repeats", "Symbols that came again"),
    "early": ("early_reports", "Reports that started after the next number"),
}


def registry_of(board: Board) -> CollectorRegistry:
    """The series of a centre and of its process."""
    registry = CollectorRegistry()
    registry.register(_Centre(board))
    ProcessCollector(registry=registry)
    return registry


def _family(name: str, about: str, labels: str, values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"netsim_{name}", about, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family


class _Centre(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        board = self._board
        if not (snapshot := board.snapshot):
            return
        summary, centres = snapshot.summary, snapshot.summary["centres"].items()
        plain = {f"{name}_total": (about, summary[key]) for key, (name, about) in _TOTALS.items()}
        plain |= {
            "broker_connected": ("1 while it is subscribed", snapshot.connected),
            "lag_seconds": ("How long a report lately waited to be stored", snapshot.lag),
            "snapshot_age_seconds": ("The age of these figures", time.monotonic() - board.shown),
            "meters": ("Meters in the scenario", len(board.registry)),
            "silent_meters": ("Meters that are overdue by the clock", snapshot.silent),
        }
        if board.homes is not None:
            alarms = sum(bool(each.alarm) for each in board.homes.copy().values())
            plain["alarmed_homes"] = (
                "Homes with an incident, or an alarm in the last window",
                alarms,
            )
        for name, (about, value) in plain.items():
            yield _family(name, about, "", {(): value})
        drops = {(c,): summary["dropped"].get(c, 0) for c in (*DROPS, *REFUSALS, *REJECTIONS)}
        yield _family("dropped_messages_total", "Messages that were not taken", "cause", drops)
        made = {(name, h): n for name, each in centres for h, n in each["decisions"].items()}
        yield _family("decisions_total", "Decisions, doubtful or not", "centre hypothesis", made)
        doubts = {(name, c): each["doubts"].get(c, 0) for name, each in centres for c in CAUSES}
        yield _family("doubtful_decisions_total", "Doubtful decisions", "centre cause", doubts)
        doubt = {(cause,): cause == summary["doubt"] for cause in CAUSES}
        yield _family("doubt", "1 while the traffic does not fit the model", "cause", doubt)
        counts = Counter(problem for its in summary["health"].values() for problem in its)
        problems = *PROBLEMS, *(each.replace("_", " ") for each in REFUSALS)
        named = {(each,): counts[each] for each in problems}
        yield _family("named_meters", "Meters that misbehave or are refused", "problem", named)
        means = {(name,): mean for name, each in centres if (mean := each["mean_samples"])}
        yield _family("mean_samples", "Symbols for a decision", "centre", means)
        tests = {name: each for name, each in snapshot.standings.items() if each}
        statistics = {(name,): each.statistic for name, each in tests.items()}
        yield _family("statistic", "The running log-likelihood ratio", "centre", statistics)
        bounds = {(n, s): getattr(each, s) for n, each in tests.items() for s in ("lower", "upper")}
        yield _family("threshold", "Where the statistic decides", "centre side", bounds)
