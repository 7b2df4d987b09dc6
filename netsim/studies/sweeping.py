"""`netsim.sweep`: from a scenario and its grid to a study."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from netsim.engines.plan import make_plan
from netsim.engines.runner import choose_engine
from netsim.errors import InputError
from netsim.io.files import keeping, user_path
from netsim.results.summary import check_measurable
from netsim.scenario.files import ScenarioLike, naming
from netsim.scenario.model import build_model
from netsim.studies.campaign import Campaign
from netsim.studies.spec import Point, StudySpec, naming_point, read_spec
from netsim.studies.store import SweepStore, holds_study, open_store, write_outputs
from netsim.studies.study import PointResult, Study
from netsim.studies.workers import Workers, cluster_workers, local_workers

_BATCHES_IN_A_JOB = 32


def sweep(
    scenario: ScenarioLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    grid: Mapping[str, Any] | None = None,
    precision: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Study:
    """Run every point of a scenario's `[sweep]`, on this machine's cores or on a Dask `scheduler`.

    `overrides` sets dotted keys at every point. `grid` adds to or replaces the entries of
    `[sweep]`, and `precision` those of `[sweep.precision]`. With `out`, points are stored there
    as they finish, only missing ones are run, and the tables and the report are written.
    Bad input raises `InputError` before any point runs. A point that fails later raises nothing:
    it is listed in `Study.failures`.
    """
    if scheduler is not None and threads is not None:
        raise InputError("threads applies only without a scheduler, whose workers set their own")
    changes = {**(grid or {}), **({"precision": precision} if precision else {})}
    spec = read_spec(scenario, overrides or {}, changes)
    folder = None if out is None else user_path(out)
    with ExitStack() as outermost, ExitStack() as stack:
        # A new folder is made only once nothing can be refused any more.
        store = stack.enter_context(open_store(folder)) if folder and holds_study(folder) else None
        stored = store.keys("result") if store else set()
        if store and not any(point.key in stored for point in spec.points):
            _check_same_study(spec, store, folder)
        missing = {point.key: point for point in spec.points if point.key not in stored}
        with _workers(scheduler, threads) as workers:
            with naming(scenario):
                pieces = [(point, _checked_job_size(point)) for point in missing.values()]
            store = store or stack.enter_context(open_store(folder))
            store.put("study", "identity", json.dumps(_identity(spec)))
            failures = Campaign(store, workers).run(pieces, progress)
        points = [
            PointResult(point, store.get("result", point.key), failures.get(point.key))
            for point in spec.points
        ]
        study = Study(spec, points, sum(point.key in stored for point in spec.points), folder)
        outermost.enter_context(keeping(study))  # The store explains its failures as it closes.
        if folder:
            write_outputs(study, store, folder)
    return study


def _workers(scheduler: str | None, threads: int | None) -> AbstractContextManager[Workers]:
    if scheduler is None:
        return local_workers(threads)

    return cluster_workers(scheduler)


def _checked_job_size(point: Point) -> int:
    """Make every check that a run would, and say how many trials make about a second's work."""
    with naming_point(point.settings):
        plan = make_plan(build_model(point.scenario()))
        if point.task.rare:
            check_measurable(plan, customised=False)
        return _BATCHES_IN_A_JOB * choose_engine(plan).batch_size(plan)


def _identity(spec: StudySpec) -> dict[str, Any]:
    return {"file": spec.name, "title": spec.title, "keys": sorted(spec.grid.values)}


def _check_same_study(spec: StudySpec, store: SweepStore, folder: Path | None) -> None:
    """With no point in common, only its names show that this is the folder's study, edited."""
    new = _identity(spec)
    old = json.loads(store.get("study", "identity") or "null") or new
    same_file = new["file"] and new["file"] == old["file"]
    if not same_file and (old["title"], old["keys"]) != (new["title"], new["keys"]):
        raise InputError(
            f"{folder} holds another study ({old['file'] or old['title']!r}, which sweeps "
            f"{', '.join(old['keys']) or 'nothing'}); name a new or empty folder"
        )
