"""The folder that `--out` names: every trial, the resolved scenario, the result and a report."""

import itertools
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np

from netsim.engines import batch as fields
from netsim.engines.batch import Batch, new_controls
from netsim.engines.compiled import events
from netsim.engines.custom import Custom
from netsim.engines.plan import Plan
from netsim.io.duck import Database, connect, write_parquet
from netsim.io.files import check_folder_free, versioned_json, write_text, writing
from netsim.network.state import CAUSES, SINK, TRACE_COLUMNS
from netsim.reports.page import run_report
from netsim.reports.pictures import draw_paths, map_svg
from netsim.results.result import Result
from netsim.results.tally import Histograms, Tally
from netsim.scenario.files import as_toml

_KIND, _VERSION = "run", 1
_FILES = ["result.json", "scenario.toml", "trials.parquet", "statistics.png", "report.html"]
_FILES += ["nodes.parquet", "packets.parquet", "verdicts.parquet", "map.svg"]
_ROWS_AT_ONCE = 200_000
_TRIAL_COLUMNS = {
    "decision": (fields.DECISION, "CASE decision WHEN 0 THEN 'h0' WHEN 1 THEN 'h1' END"),
    "samples": (fields.SAMPLES, "samples"),
    "time": (fields.TIME, "time / 1e9"),
}
_STREAM_COLUMNS = {
    "decisions_h0": (fields.DECIDED_H0, "decisions_h0"),
    "decisions_h1": (fields.DECIDED_H1, "decisions_h1"),
    "samples": (fields.SAMPLES, "samples"),
    "false_alarms": (fields.FALSE_ALARMS, "false_alarms"),
    "delay": (fields.DELAY, f"nullif(delay, {fields.NOT_DETECTED}) / 1e9"),
}


class RunFolder:
    """Gathers batches, spilling to disk. Each file appears only once it is whole."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        _check_free(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._plan = folder, plan
        self._columns = _STREAM_COLUMNS if plan.config.monitoring else _TRIAL_COLUMNS
        self._waiting: list[dict[str, Any]] = []
        self._rows, self._histograms = 0, Histograms()

    def __enter__(self) -> Self:
        self._spill = tempfile.TemporaryDirectory(prefix=".draft-", dir=self._folder)
        self._database = connect(spill_to=Path(self._spill.name))
        names = ["trial", "hypothesis", "centre", *self._columns]
        self._database.execute(f"CREATE TABLE trials ({', '.join(f'{n} BIGINT' for n in names)})")
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
        self._spill.cleanup()

    def add(self, batch: Batch) -> None:
        """Take a batch's trials."""
        self._histograms.add(Histograms.of(self._plan, batch))
        centres = len(batch.records)
        self._waiting.append(
            {
                "trial": np.repeat(batch.first + np.arange(len(batch)), centres),
                "hypothesis": np.full(centres * len(batch), batch.hypothesis),
                "centre": np.tile(np.arange(centres), len(batch)),
                **{
                    name: batch.records[:, row].T.ravel()
                    for name, (row, _) in self._columns.items()
                },
            }
        )
        self._rows += centres * len(batch)
        if self._rows >= _ROWS_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            names = self._waiting[0]
            rows = {name: np.concatenate([part[name] for part in self._waiting]) for name in names}
            self._database.register("waiting", rows)
            self._database.execute("INSERT INTO trials SELECT * FROM waiting")
        self._waiting, self._rows = [], 0

    def finish(
        self, result: Result, tally: Tally, custom: Custom | None, *, rare: bool, trace: bool
    ) -> None:
        """Write every file."""
        self._flush()
        columns = [f"{sql} AS {name}" for name, (_, sql) in self._columns.items()]
        if not self._plan.config.monitoring:
            columns.insert(0, "'h' || hypothesis AS hypothesis")
        texts = {
            "result.json": versioned_json(_KIND, _VERSION, result.to_dict()),
            "scenario.toml": as_toml(result.scenario),
        }
        self._set_earlier_run_aside(texts)
        # The data go first, so that nothing which befalls a picture can lose them.
        for name, text in texts.items():
            self._write(name, text)
        with self._writing("trials.parquet") as file:
            self._database.execute(
                f"COPY (SELECT trial, ($names)[centre + 1] AS centre, {', '.join(columns)} "
                "FROM trials ORDER BY trials.hypothesis, trial, trials.centre) "
                "TO $file (FORMAT parquet)",
                {"names": list(result.centres), "file": str(file)},
            )
        plan = self._plan
        if plan.network:
            with self._writing("nodes.parquet") as file:
                _write_nodes(self._database, plan, tally, file)
        if trace:
            with self._writing("packets.parquet") as file:
                _write_trace(self._database, plan, file)
        if plan.model.homes:
            with self._writing("verdicts.parquet") as file:
                _write_verdicts(list(result.centres), tally, file)
        else:
            with self._writing("statistics.png") as file:
                draw_paths(plan, file, custom)
        page = run_report(plan, result, tally, self._histograms, custom=custom, rare=rare)
        self._write("report.html", page)
        if picture := map_svg(plan, tally):
            self._write("map.svg", picture)

    def _writing(self, name: str) -> AbstractContextManager[Path]:
        return writing(self._folder / name, force=True, private=True)

    def _write(self, name: str, text: str) -> None:
        write_text(self._folder / name, text, force=True, private=True)

    def _set_earlier_run_aside(self, texts: dict[str, str]) -> None:
        """Unless it is this very run, it moves to earlier-1, earlier-2 and so on."""
        earlier = [self._folder / name for name in _FILES if (self._folder / name).exists()]
        stored = {file.name: file.read_bytes() for file in earlier if file.name in texts}
        if earlier and stored != {name: text.encode() for name, text in texts.items()}:
            names = (self._folder / f"earlier-{number}" for number in itertools.count(1))
            aside = next(name for name in names if not name.exists())
            aside.mkdir()
            for file in earlier:
                file.replace(aside / file.name)


def _write_verdicts(centres: list[str], tally: Tally, file: Path) -> None:
    rows = [(centres[centre], v) for centre, verdicts in tally.verdicts.items() for v in verdicts]
    columns: dict[str, list[Any]] = {
        "centre": [centre for centre, _ in rows],
        "meter": [v.meter for _, v in rows],
        "start": [v.start.isoformat() for _, v in rows],
        "alarm": [v.alarm for _, v in rows],
        "tests": [" ".join(v.tests) for _, v in rows],
        "coverage": [v.coverage for _, v in rows],
    }
    write_parquet(columns, file, alarm=bool)


def _check_free(folder: Path) -> None:
    """Refuse a folder in which a run's files would replace someone else's."""
    result = folder / "result.json"
    ours = result.is_file() and f'"netsim {_KIND}"'.encode() in result.read_bytes()[:100]
    check_folder_free(folder, () if ours else _FILES)


def _write_nodes(database: Database, plan: Plan, tally: Tally, file: Path) -> None:
    assert plan.network
    nodes, runs = plan.network.nodes, tally.trials * len(plan.hypotheses)
    columns = {name: nodes[name].copy() for name in ("x", "y", "parent")}
    columns |= {"number": np.arange(len(nodes)), "reports": tally.arrays["made"]}
    columns["joules"] = tally.arrays["energy"] / plan.network.units_in_joule / runs
    heard = {
        f"heard{index}": counts.copy() for index, counts in enumerate(tally.arrays["received"].T)
    }
    names = [f'heard{i} AS "heard_by_{name}"' for i, name in enumerate(plan.model.scenario.centres)]
    _copy(
        database,
        plan,
        columns | heard,
        f"{_id('number')} AS sensor, x, y, {_id('parent')} AS parent, reports, joules, "
        f"{', '.join(names)}",
        file,
    )


def _write_trace(database: Database, plan: Plan, file: Path) -> None:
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
            "sink": plan.config.reference + 1,
            "file": str(file),
        },
    )
