"""The folder that `--out` names: every trial, the resolved scenario, the result and a report."""

import itertools
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from agents.arrays import Ints
from netsim.engines import batch as fields
from netsim.engines.batch import STOP, Batch, new_controls
from netsim.engines.custom import Custom
from netsim.engines.history import with_history
from netsim.engines.plan import Plan
from netsim.errors import InputError
from netsim.io.duck import Database, connect, literal, write_parquet
from netsim.io.files import (
    check_folder_free,
    draft_folder,
    explaining,
    locked,
    make_folder,
    together,
    versioned_json,
    write_text,
    writing,
)
from netsim.io.signals import uninterrupted
from netsim.network.state import CAUSES, SINK, TRACE_COLUMNS
from netsim.reports.maps import map_svg
from netsim.reports.page import incident_columns, run_report
from netsim.reports.pictures import draw_paths, pictures_of
from netsim.reports.spool import Spool
from netsim.results.result import Result
from netsim.results.tally import Histograms, Tally
from netsim.scenario.files import as_toml

_KIND, _VERSION = "run", 2
_FILES = ["result.json", "scenario.toml", "trials.parquet", "statistics.png", "report.html"]
_FILES += ["nodes.parquet", "packets.parquet", "verdicts.parquet", "incidents.parquet", "map.svg"]
_IDS_IN_A_LIST = 2000
_LISTED_SUBSETS = 8
"""Of up to so many centres, every subset is made once, and looked up for each row."""
_HYPOTHESIS = "(['h0', 'h1']::ENUM('h0', 'h1')[])[hypothesis + 1] AS hypothesis"
_PARTS = "read_parquet($parts, hive_partitioning = false)"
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
        with locked(folder):
            _check_free(folder)
        self._folder, self._plan = folder, plan
        self._columns = _STREAM_COLUMNS if plan.config.monitoring else _TRIAL_COLUMNS
        self._histograms = Histograms()
        self._failure: InputError | None = None
        self._trace: Future[list[str]] | None = None
        self._trace_controls = new_controls()

    def __enter__(self) -> Self:
        make_folder(self._folder)
        with ExitStack() as stack, explaining(self._folder):
            self._spill = stack.enter_context(draft_folder(self._folder))
            self._database = stack.enter_context(connect(spill_to=self._spill))
            # With more threads, rows that must keep their order pile up in memory.
            self._database.execute("SET threads = 1; SET enable_external_file_cache = false")
            self._trials = {h: Spool(self._database, self._spill / f"h{h}") for h in (0, 1)}
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def add(self, batch: Batch) -> None:
        """Take a batch's trials. If the disk fails, the run goes on, and `finish` says so."""
        if self._failure:
            return
        self._histograms.add(Histograms.of(self._plan, batch))
        centres = len(batch.records)
        columns = {
            "trial": np.repeat(batch.first + np.arange(len(batch)), centres),
            "hypothesis": np.full(centres * len(batch), batch.hypothesis),
            "centre": np.tile(np.arange(centres), len(batch)),
            **{name: batch.records[:, row].T.ravel() for name, (row, _) in self._columns.items()},
        }
        try:
            with explaining(self._folder / "trials.parquet"):
                self._trials[batch.hypothesis].add(columns)
        except InputError as error:
            self._failure = error
            self._trace_controls[STOP] = 1
            _remove(self._spill, "*.parquet")

    def start_trace(self) -> Future[list[str]]:
        """Begin to replay the first trial on a thread of its own, unless that is under way."""
        if not self._trace:
            pool = self._resources.enter_context(ThreadPoolExecutor(1))
            self._resources.callback(self._trace_controls.put, STOP, 1)
            arguments = self._database.cursor(), self._plan, self._spill, self._trace_controls
            self._trace = pool.submit(_spool_trace, *arguments)
        return self._trace

    def finish(
        self, result: Result, tally: Tally, custom: Custom | None, *, rare: bool, trace: bool
    ) -> None:
        """Write every file. Of two runs that end at once, one waits for the other."""
        plan = self._plan
        with ExitStack() as stack:
            # The data go first, so that nothing which befalls a picture can lose them.
            with uninterrupted():
                stack.enter_context(locked(self._folder))
                self._write_data(result, tally)
            pictures = pictures_of(plan, tally, custom)
            page = run_report(
                plan, result, tally, self._histograms, custom=custom, rare=rare, pictures=pictures
            )
            self._write("report.html", page)
            if pictures["paths"] and not plan.model.homes:
                draw_paths(plan, pictures, self._folder / "statistics.png")
            if pictures["map"]:
                self._write("map.svg", map_svg(plan, tally))
            # A stream's trace would replay all that the user has just cut short.
            if trace and not (result.interrupted and plan.config.monitoring):
                with self._writing("packets.parquet") as file:
                    _write_trace(self._database, plan, self.start_trace().result(), file)

    def _write_data(self, result: Result, tally: Tally) -> None:
        texts = {
            "result.json": versioned_json(_KIND, _VERSION, result.to_dict()),
            "scenario.toml": as_toml(result.scenario),
        }
        with together():
            for name, text in texts.items():
                self._write(name, text)
            with explaining(self._folder):
                self._set_earlier_run_aside(texts)
        if self._failure:
            raise self._failure
        if not result.scenario.network_alone:
            with self._writing("trials.parquet") as file:
                self._write_trials(list(result.centres), file)
        if self._plan.network:
            with self._writing("nodes.parquet") as file:
                _write_nodes(self._database, self._plan, tally, file)
        if self._plan.model.homes:
            with self._writing("verdicts.parquet") as file:
                _write_verdicts(list(result.centres), tally, file)
            with self._writing("incidents.parquet") as file:
                columns = incident_columns(result.incidents or ())
                numbers = ("factor", "evidence")
                write_parquet(columns, file, **{k: float if k in numbers else str for k in columns})

    def _write_trials(self, centres: list[str], file: Path) -> None:
        columns = [f"{sql} AS {name}" for name, (_, sql) in self._columns.items()]
        if not self._plan.config.monitoring:
            columns.insert(0, _HYPOTHESIS)
        parts = [part for spool in self._trials.values() for part in spool.parts()]
        self._database.execute(
            f"COPY (SELECT trial, {_names(centres)}[centre + 1] AS centre, {', '.join(columns)} "
            f"FROM {_PARTS}) TO $file (FORMAT parquet)",
            {"parts": parts, "file": str(file)},
        )

    def _writing(self, name: str) -> AbstractContextManager[Path]:
        return writing(self._folder / name, force=True)

    def _write(self, name: str, text: str) -> None:
        write_text(self._folder / name, text, force=True)

    def _set_earlier_run_aside(self, texts: dict[str, str]) -> None:
        """Unless it is this very run, it moves to earlier-1, earlier-2 and so on."""
        earlier = [self._folder / name for name in _FILES if (self._folder / name).exists()]
        stored = {file.name: file.read_bytes() for file in earlier if file.name in texts}
        if earlier and stored != {name: text.encode() for name, text in texts.items()}:
            names = (self._folder / f"earlier-{number}" for number in itertools.count(1))
            make_folder(aside := next(name for name in names if not name.exists()))
            for file in reversed(earlier):  # The result goes last: it marks the rest as a run's.
                file.replace(aside / file.name)


def _write_verdicts(centres: list[str], tally: Tally, file: Path) -> None:
    rows = [(centres[centre], v) for centre, verdicts in tally.verdicts.items() for v in verdicts]
    rows = [(centre, v) for centre, v in rows if not v.raised]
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
    columns["in_flight"] = tally.arrays["in_flight"]
    columns["joules"] = tally.arrays["energy"] / plan.network.units_in_joule / runs
    heard = {
        f"heard{index}": counts.copy() for index, counts in enumerate(tally.arrays["received"].T)
    }
    names = [f'heard{i} AS "heard_by_{name}"' for i, name in enumerate(plan.model.scenario.centres)]
    if (factors := plan.network.spreading_factors) is not None:
        columns["spreading_factor"], names = factors, [*names, "spreading_factor"]
    database.register("nodes", columns | heard)
    database.execute(
        f"COPY (SELECT {_ids(plan, sensor='number')}, x, y, {_ids(plan, parent='parent')}, "
        f"reports, joules, {', '.join(names)}, in_flight FROM nodes) "
        "TO $file (FORMAT parquet)",
        {"file": str(file)},
    )


def _spool_trace(database: Database, plan: Plan, spill: Path, controls: Ints) -> list[str]:
    """Replay the first trial, and return the files that hold its transmissions."""
    from netsim.engines.compiled import events  # noqa: PLC0415

    spool = Spool(database, spill / "trace")

    def take(hypothesis: int, rows: Ints) -> None:
        columns = dict(zip(TRACE_COLUMNS, rows.T.copy(), strict=True))
        spool.add(columns | {"hypothesis": np.full(len(rows), hypothesis)})

    try:
        for hypothesis in plan.hypotheses:
            batch = Batch.blank(plan, hypothesis, range(1), controls)
            taught = with_history(plan, events.simulate, hypothesis, range(1), controls)
            events.simulate(taught, batch, partial(take, hypothesis))
        return spool.parts()
    except Exception:
        _remove(spill, "trace-*")
        raise


def _remove(spill: Path, pattern: str) -> None:
    """After the disk has failed, this leaves room for the result."""
    for part in spill.glob(pattern):
        part.unlink(missing_ok=True)


def _write_trace(database: Database, plan: Plan, parts: list[str], file: Path) -> None:
    database.execute(
        f"COPY (SELECT {_HYPOTHESIS}, time / 1e9 AS time, "
        f"{_ids(plan, sender='sender', receiver='receiver', origin='origin')}, counter, attempt, "
        f"{_names([*CAUSES, 'received'])}[outcome + 1] AS outcome, "
        f"{_subset(list(plan.model.scenario.centres), 'heard_by')} AS heard_by "
        f"FROM {_PARTS}) TO $file (FORMAT parquet)",
        {"parts": parts, "file": str(file)},
    )


def _subset(names: list[str], bits: str) -> str:
    """SQL for the list of those names whose bits are set."""
    looked_up = len(names) <= _LISTED_SUBSETS
    is_set = f"({'bits' if looked_up else bits} >> (place - 1)) & 1 = 1"
    chosen = f"list_filter({_names(names)}, lambda name, place: {is_set})"
    if not looked_up:
        return chosen
    return f"[{chosen} FOR bits IN range({1 << len(names)})][{bits} + 1]"


def _names(names: Sequence[str | None]) -> str:
    """SQL for a list of names. DuckDB writes an enum as text, and four times as fast."""
    listed = ["NULL" if name is None else literal(name) for name in names]
    distinct = dict.fromkeys(name for name in listed if name != "NULL")
    return f"([{', '.join(listed)}]::ENUM({', '.join(distinct)})[])"


def _ids(plan: Plan, **numbers: str) -> str:
    """SQL for columns of ids, each from one of sensors' numbers. The sink is a centre's name."""
    registry, (*firsts, fleet) = plan.model.registry, plan.fleet.first.tolist()
    # A long list is slow, so a large fleet's stops at the last id that cannot be computed.
    ends = zip([*firsts[1:], fleet], registry.groups, strict=False)
    count = max([min(fleet, _IDS_IN_A_LIST), *(end for end, g in ends if g.ids or g.home)])
    sink = list(plan.model.scenario.centres)[plan.config.reference]
    listed = _names([sink, None, *map(registry.id_of, range(count))])

    def id_of(number: str) -> str:
        found = f"{listed}[{number} + {1 - SINK}]"
        if count == fleet:
            return found
        groups = _names([group.name for group in registry.groups])
        group = f"len(list_filter({firsts}, lambda first: first <= {number}))"
        computed = f"{groups}[{group}] || '-' || ({number} - {firsts}[{group}])"
        return f"CASE WHEN {number} < {count} THEN {found}::VARCHAR ELSE {computed} END"

    return ", ".join(f"{id_of(number)} AS {name}" for name, number in numbers.items())
