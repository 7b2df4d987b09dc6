"""`netsim reproduce networks`: the shipped radio studies, over ns-3's and LoRaSim's results."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netsim.engines.importance import prepare
from netsim.engines.runner import choose_engine, run_trials, thread_count
from netsim.io.duck import write_csv
from netsim.io.files import check_folder_free, keeping, together, writing
from netsim.io.pictures import new_figure, save_figure
from netsim.io.text import text_table
from netsim.results.network import network_figures
from netsim.results.tally import Tally

_PICTURE, _TABLE = "networks.png", "networks.csv"


class Measured(NamedTuple):
    """Means over a study's deployments."""

    delivered: float
    transmissions: float
    """For each report."""
    latency_ms: float


def studies() -> list[dict[str, Any]]:
    """Each names a scenario and its peer, and has rows of settings with the peer's figures.

    Where the peer has a rule of its own, `rule` is the setting that takes it.
    """
    return list(json.loads(Path(__file__).with_suffix(".json").read_text("utf-8")))


def measure(study: Mapping[str, Any], settings: Mapping[str, Any]) -> Measured:
    """Our figures for one row."""
    figures = []
    for seed in range(study["deployments"]):
        plan, tally = prepare(study["scenario"], {**settings, "seed": seed}), Tally()
        trials, digest = range(plan.model.scenario.trials), partial(Tally.of, plan)
        if not run_trials(plan, choose_engine(plan), trials, thread_count(None), digest, tally.add):
            raise KeyboardInterrupt
        # No interval is used, and their replicates would cost several times the run.
        network = network_figures(plan, tally, None)
        assert network
        assert network.delivery_ratio
        figures.append(
            (
                network.delivery_ratio.value,
                network.transmissions / tally.totals["sent"],
                1e3 * network.latency["p50"].value,
            )
        )
    return Measured(*np.mean(figures, axis=0).tolist())


def reproduce(out: Path, progress: Callable[[float], None] = lambda _: None) -> str:
    """Write the picture and its numbers, and return each study's largest difference."""
    check_folder_free(out, [_PICTURE, _TABLE])
    every, found = studies(), []
    for study in every:
        found.append([_compare(study, row) for row in study["rows"]])
        progress(len(found) / len(every))
    headings = ["study", "against", "largest gap in delivery", "by its own rule", "allowed"]
    lines = [
        [
            study["title"],
            study["peer"],
            _gap(rows, "netsim"),
            _gap(rows, "netsim_by_its_rule"),
            f"{study['tolerance']:g}",
        ]
        for study, rows in zip(every, found, strict=True)
    ]
    table, rows = text_table(headings, lines, labels=2), [row for each in found for row in each]
    with keeping(table), together():
        save_figure(_figure(every, found), out / _PICTURE, private=False)
        with writing(out / _TABLE, private=False) as draft:
            write_csv({name: [row[name] for row in rows] for name in rows[0]}, draft)
    return f"{table}\nWrote {_PICTURE} and {_TABLE} to {out}"


def _compare(study: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
    ours, rule = measure(study, row["set"]), study.get("rule")
    return {
        "study": study["name"],
        "line": row["line"],
        "x": float(row["x"]),
        "reference": row["delivered"],
        "netsim": ours.delivered,
        "netsim_by_its_rule": measure(study, row["set"] | rule).delivered if rule else None,
        "reference_transmissions": row.get("transmissions"),
        "transmissions": ours.transmissions,
        "reference_latency_ms": row.get("latency_ms"),
        "latency_ms": ours.latency_ms,
        "source": study["source"],
    }


def _gap(rows: list[dict[str, Any]], column: str) -> str:
    if rows[0][column] is None:
        return "-"
    return f"{max(abs(row[column] - row['reference']) for row in rows):.3f}"


def _figure(every: list[dict[str, Any]], found: list[list[dict[str, Any]]]) -> Any:
    title = "Lines: netsim by default. Dashes: netsim by the peer's own rule. Circles: the peer."
    figure = new_figure(14, 7, title)
    panels = figure.subplots(2, -(-len(every) // 2)).ravel()
    for axes, study, rows in zip(panels, every, found, strict=False):
        ordered = sorted(rows, key=lambda row: (row["line"], row["x"]))
        for name, members in groupby(ordered, lambda row: row["line"]):
            line = list(members)
            x, theirs, ours, ruled = (
                [row[key] for row in line]
                for key in ("x", "reference", "netsim", "netsim_by_its_rule")
            )
            colour = axes.plot(x, ours, ".-", label=name)[0].get_color()
            axes.plot(x, theirs, "o", color=colour, markerfacecolor="none", markersize=9)
            if "rule" in study:
                axes.plot(x, ruled, "--", color=colour)
        axes.set(
            title=f"{study['title']} ({study['peer']})",
            xlabel=study["x"],
            ylabel="share delivered",
            ylim=(0, 1.04),
        )
        axes.legend(frameon=False, fontsize="small")
    return figure
