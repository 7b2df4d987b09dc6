"""Parquet files about a network: its nodes, and the transmissions of its first trial."""

from pathlib import Path
from typing import Any

import numpy as np

from netsim.engines import events
from netsim.engines.batch import Batch, new_controls
from netsim.engines.plan import Plan
from netsim.io.duck import Database
from netsim.network.state import CAUSES, SINK, TRACE_COLUMNS
from netsim.results.tally import Tally


def write_nodes(database: Database, plan: Plan, tally: Tally, file: Path) -> None:
    assert plan.network
    nodes, runs = plan.network.nodes, tally.trials * len(plan.hypotheses)
    columns = {name: nodes[name].copy() for name in ("x", "y", "parent")}
    columns |= {"number": np.arange(len(nodes)), "reports": tally.arrays["made"]}
    columns["joules"] = tally.arrays["energy"] / plan.network.units_in_joule / runs
    heard = {f"heard{index}": counts.copy() for index, counts in enumerate(tally.arrays["heard"].T)}
    names = [f'heard{i} AS "heard_by_{name}"' for i, name in enumerate(plan.model.scenario.centres)]
    _copy(
        database,
        plan,
        columns | heard,
        f"{_id('number')} AS sensor, x, y, {_id('parent')} AS parent, reports, joules, "
        f"{', '.join(names)}",
        file,
    )


def write_trace(database: Database, plan: Plan, file: Path) -> None:
    traces = []
    for hypothesis in plan.hypotheses:
        batch = Batch.blank(plan, hypothesis, range(1), new_controls())
        events.simulate(plan, batch, tracing=True)
        traces.append(batch.totals["trace"])
    columns = dict(zip(TRACE_COLUMNS, np.concatenate(traces).T.copy(), strict=True))
    columns["hypothesis"] = np.repeat(plan.hypotheses, list(map(len, traces)))
    selection = (
        f"'h' || hypothesis AS hypothesis, time / 1e9 AS time, {_id('sender')} AS sender, "
        f"{_id('receiver')} AS receiver, {_id('origin')} AS origin, counter, attempt, "
        f"{[*CAUSES, 'received']}[outcome + 1] AS outcome, "
        "list_filter($centres, lambda name, place: (heard_by >> (place - 1)) & 1 = 1) AS heard_by"
    )
    _copy(database, plan, columns, selection, file)


def _id(number: str) -> str:
    """SQL for the id of the sensor with this number, or the name of the legitimate centre."""
    group = f"len(list_filter($firsts, lambda first: first <= {number}))"
    sensor = f"($groups)[{group}] || '-' || ({number} - ($firsts)[{group}])"
    sensor = (
        f"if(len($homes::VARCHAR[]) > 0, ($homes::VARCHAR[])[nullif({number} + 1, 0)], {sensor})"
    )
    return f"CASE {number} WHEN {SINK} THEN ($centres)[$sink] ELSE {sensor} END"


def _copy(
    database: Database,
    plan: Plan,
    columns: dict[str, Any],
    selection: str,
    file: Path,
) -> None:
    scenario = plan.model.scenario
    database.register("listed", columns)
    database.execute(
        f"COPY (SELECT {selection} FROM listed) TO $file (FORMAT parquet)",
        {
            "firsts": plan.fleet.first[: len(scenario.hardware)].tolist(),
            "groups": [group.name for group in scenario.sensors] or [""],
            "homes": [group.name for group in plan.model.registry.groups if group.home],
            "centres": list(scenario.centres),
            "sink": plan.rules.reference + 1,
            "file": str(file),
        },
    )
