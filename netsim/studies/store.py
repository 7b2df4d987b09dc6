"""A study's folder, and the database in it that keeps every finished point.

SQLite makes each write whole or absent, however the process ends. The stored text is JSON and
never a pickle, so opening someone else's folder runs none of their code.
"""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from agents.centre import Verdict
from netsim.engines.importance import prepare
from netsim.errors import InputError
from netsim.io.duck import write_csv, write_parquet
from netsim.io.files import check_folder_free, file_digest, make_folder, writing
from netsim.io.sqlite import Store
from netsim.reports.page import ReportPage
from netsim.reports.pictures import pictures_of
from netsim.studies.spec import Point
from netsim.studies.study import Study

FILE = "study.sqlite"
Kind = Literal["result", "checkpoint", "pictures", "written", "study"]


class SweepStore(Store):
    """Text by kind and key."""

    KIND, APPLICATION_ID, VERSION, EXCLUSIVE = "sweep store", int.from_bytes(b"nsim"), 1, True
    TABLES = ("CREATE TABLE entries (kind TEXT, key TEXT, text TEXT, PRIMARY KEY (kind, key))",)

    def keys(self, kind: Kind) -> set[str]:
        """All the keys of one kind."""
        rows = self.db.execute("SELECT key FROM entries WHERE kind = ?", (kind,))
        return {key for (key,) in rows}

    def get(self, kind: Kind, key: str) -> str | None:
        """An entry, or None."""
        query = "SELECT text FROM entries WHERE kind = ? AND key = ?"
        row = self.db.execute(query, (kind, key)).fetchone()
        return row[0] if row else None

    def put(self, kind: Kind, key: str, text: str) -> None:
        """Add or replace an entry."""
        self.db.execute("REPLACE INTO entries VALUES (?, ?, ?)", (kind, key, text))

    def remove(self, kind: Kind, key: str) -> None:
        """Remove an entry, if it is there."""
        self.db.execute("DELETE FROM entries WHERE kind = ? AND key = ?", (kind, key))


def holds_study(folder: Path) -> bool:
    """False if the folder is free for one; an error if it holds something else."""
    if (folder / FILE).exists():
        return True
    if other := min((path.name for path in folder.glob("[!.]*")), default=None):
        raise InputError(f"{folder} holds {other}, and no sweep; name a new or empty folder")
    check_folder_free(folder, ())
    return False


@contextmanager
def open_store(folder: Path | None) -> Iterator[SweepStore]:
    """The folder's store, locked against other sweeps. With no folder it is a temporary one."""
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(TemporaryDirectory(prefix="netsim-")))
        make_folder(folder)
        yield stack.enter_context(SweepStore(folder / FILE, writing=True))


MOST_POINTS_WITH_HISTOGRAMS = 250
MOST_POINTS_WITH_PATHS = 12
_WORK_FOR_PICTURES = 300_000
"""In reports replayed by SimPy: about a second."""


def write_outputs(study: Study, store: SweepStore, folder: Path) -> None:
    """Write a study's tables and its report."""
    columns = study.table.columns()
    _publish(folder / "results.csv", store, partial(write_csv, columns))
    _publish(folder / "results.parquet", store, partial(write_parquet, columns, hypothesis=str))
    page = _report(study, store).html()
    _publish(folder / "report.html", store, lambda file: file.write_text(page, "utf-8"))


def _publish(file: Path, store: SweepStore, write: Callable[[Path], object]) -> None:
    """Put a whole file in place at once. One that no sweep wrote is set aside, not lost."""
    with writing(file, force=True) as draft:
        write(draft)
        store.put("written", file_digest(draft), file.name)
        if file.exists() and not store.get("written", file_digest(file)):
            names = (file.with_stem(f"{file.stem}-edited-{number}") for number in count(1))
            kept = file.rename(next(name for name in names if not name.exists()))
            logging.getLogger("netsim").warning(
                "%s had been edited, and is kept as %s.", file, kept
            )


def _report(study: Study, store: SweepStore) -> ReportPage:
    spec = study.spec
    finished = [number for number, point in enumerate(study.points) if not point.failure]
    named = study.finding.chart.get("through")
    some = _spread(finished, MOST_POINTS_WITH_HISTOGRAMS, named)
    return ReportPage(
        title=spec.title or "A netsim sweep",
        table=study.table,
        found=study.finding,
        histograms={number: study.points[number].record["histograms"] for number in some},
        pictures=_pictures(spec.points, finished, named, store),
        incidents={
            number: [Verdict.from_dict(each) for each in found]
            for number in some
            if (found := study.points[number].record["result"].get("incidents"))
        },
        notes=study.notes,
        scenario=spec.table,
        inputs={each.path: each.digest for point in spec.points for each in point.inputs},
        command="netsim sweep scenario.toml --out reproduced",
        versions=study.versions,
    )


def _spread(numbers: list[int], most: int, wanted: int | None = None) -> list[int]:
    """Evenly from the first to the last, but with `wanted` in place of its nearest."""
    places = np.linspace(0, len(numbers) - 1, min(most, len(numbers))).round().astype(int)
    if wanted in numbers and len(places):
        place = numbers.index(wanted)
        places[abs(places - place).argmin()] = place
    return [numbers[place] for place in places]


def _pictures(
    points: list[Point], finished: list[int], named: int | None, store: SweepStore
) -> dict[int, dict[str, Any]]:
    """Of as many points as the cost of the grid's two ends allows, `named` among them.

    If either end alone is over the budget, only those two.
    """
    ends = {number: _pictures_at(points[number], store) for number in _spread(finished, 2)}
    dearest = max((each["work"] for each in ends.values()), default=1)
    if dearest > _WORK_FOR_PICTURES:
        return ends
    most = min(MOST_POINTS_WITH_PATHS, max(_WORK_FOR_PICTURES // dearest, 3))
    chosen = _spread(finished, most, named)
    return {number: ends.get(number) or _pictures_at(points[number], store) for number in chosen}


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
