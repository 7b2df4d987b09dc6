"""The files that a sweep leaves in its folder."""

import json
import logging
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from netsim.engines.tuning import prepare
from netsim.io.duck import write_csv, write_parquet
from netsim.io.files import file_digest, writing
from netsim.reports.page import Report
from netsim.reports.pictures import pictures_of
from netsim.studies.design import Point
from netsim.studies.store import SweepStore
from netsim.studies.study import Study

MOST_POINTS_WITH_HISTOGRAMS = 250
MOST_POINTS_WITH_PATHS = 12
_WORK_FOR_PICTURES = 300_000
"""In reports replayed by SimPy: about a second."""


def write_outputs(study: Study, store: SweepStore, folder: Path) -> None:
    columns = study.table.columns()
    _publish(folder / "results.csv", store, partial(write_csv, columns))
    _publish(folder / "results.parquet", store, partial(write_parquet, columns, hypothesis=str))
    page = _report(study, store).html()
    _publish(folder / "report.html", store, lambda file: file.write_text(page, "utf-8"))


def _publish(file: Path, store: SweepStore, write: Callable[[Path], object]) -> None:
    """Put a whole file in place at once. One that no sweep wrote is set aside, not lost."""
    with writing(file, force=True, private=True) as draft:
        write(draft)
        store.put("written", file_digest(draft), file.name)
        if file.exists() and not store.get("written", file_digest(file)):
            names = (file.with_stem(f"{file.stem}-edited-{number}") for number in count(1))
            kept = file.rename(next(name for name in names if not name.exists()))
            logging.getLogger("netsim").warning(
                "%s had been edited, and is kept as %s.", file, kept
            )


def _report(study: Study, store: SweepStore) -> Report:
    design = study.design
    finished = [number for number, point in enumerate(study.points) if not point.failure]
    return Report(
        title=design.title or "A netsim sweep",
        table=study.table,
        axes=design.grid.axes,
        shape=design.grid.shape,
        histograms={
            number: study.points[number].record["histograms"]
            for number in _spread(finished, MOST_POINTS_WITH_HISTOGRAMS)
        },
        pictures=_pictures(design.points, finished, store),
        notes=study.notes,
        scenario=design.table,
        inputs={each.path: each.digest for point in design.points for each in point.inputs},
        command="netsim sweep scenario.toml --out results",
        versions=study.versions,
    )


def _spread(numbers: list[int], most: int) -> list[int]:
    places = np.linspace(0, len(numbers) - 1, min(most, len(numbers))).round().astype(int)
    return [numbers[place] for place in places]


def _pictures(
    points: list[Point], finished: list[int], store: SweepStore
) -> dict[int, dict[str, Any]]:
    """Of points spread over the grid: as many as the cost of its two ends allows."""
    found: dict[int, dict[str, Any]] = {}
    for number in _spread(finished, 2):
        found[number] = _pictures_at(points[number], store)
    dearest = max((each["work"] for each in found.values()), default=1)
    for number in _spread(finished, min(MOST_POINTS_WITH_PATHS, _WORK_FOR_PICTURES // dearest)):
        found[number] = _pictures_at(points[number], store)
    return found


def _pictures_at(point: Point, store: SweepStore) -> dict[str, Any]:
    if not (text := store.get("pictures", point.key)):
        try:
            text = json.dumps(pictures_of(prepare(point.scenario())))
            for each in point.inputs:
                each.check_unchanged()
        except (ValueError, OSError) as error:  # an input file has changed since the point ran
            logging.getLogger("netsim").warning("The report lacks a sample path: %s", error)
            return {"paths": [], "work": _WORK_FOR_PICTURES}
        store.put("pictures", point.key, text)
    return dict(json.loads(text))
