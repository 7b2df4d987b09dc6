"""What `netsim meters check --out` writes: the work list as a table, and as a report."""

from datetime import timedelta
from typing import Any

import numpy as np

from agents.arrays import Floats
from agents.meters.evidence import median_home
from agents.meters.profile import LEVEL, ORDER, REACH, STEPS, TIMING
from agents.meters.tallies import ALL_ONES, FIELDS, SYMBOLS, tally
from netsim.io.duck import write_csv
from netsim.io.files import (
    File,
    check_free,
    make_folder,
    together,
    user_path,
    versioned_json,
    write_text,
    writing,
)
from netsim.meters.checking import Checked, Seen
from netsim.meters.worklist import Job
from netsim.reports.page import filled_page, labelled_columns

FILES = ("work-list.csv", "work-list.json", "report.html")
_MOST_PICTURED, _MOST_DAYS, _MOST_NOTES = 200, 400, 20
_NEIGHBOURS = 200
_PICTURED = [LEVEL, TIMING, STEPS, ORDER]


def check_folder(folder: File, force: bool = False) -> None:
    """Refuse a folder that holds a work list, unless `force` may replace it."""
    if user_path(folder).exists():
        check_free(*(user_path(folder) / name for name in FILES), force=force)


def save_work_list(checked: Checked, folder: File, force: bool = False) -> None:
    """Write work-list.csv, work-list.json and report.html, readable by their owner alone."""
    check_folder(folder, force)
    table, data, page = (user_path(folder) / name for name in FILES)
    make_folder(table.parent)
    jobs = [job.to_dict() for job in checked.work_list]
    with together():
        with writing(table, force) as draft:
            write_csv(checked.columns(), draft)
        write_text(data, versioned_json("work list", 1, {"work_list": jobs}), force)
        write_text(page, _report(checked), force)


def _report(checked: Checked) -> str:
    jobs, (totals, *notes) = checked.work_list, checked.summary()
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"--json names {len(notes) - _MOST_NOTES:,} more homes."]
    if not checked.seen:
        notes.append("This model finds no incidents and has no pictures; train it again for both.")
    elif len(jobs) > _MOST_PICTURED:
        notes.append(f"The first {_MOST_PICTURED} homes have pictures.")
    lead = (
        f"Look first at {jobs[0].meter}, which {jobs[0].fault}." if jobs else "No home is listed."
    )
    columns = labelled_columns(checked.columns())
    homes = _pictures(checked.seen, jobs[:_MOST_PICTURED]) if checked.seen and jobs else []
    data = {"columns": columns, "homes": homes}
    return filled_page("Meters to look at", f"{lead} {totals}", notes, data, "homes.js")


def _pictures(seen: Seen, jobs: list[Job]) -> list[dict[str, Any]]:
    """Each home's scores over the window up to each day, and its symbols."""
    model, counts = seen.model, seen.counts
    scheme, habits, places = model.scheme, model.habits, {m: n for n, m in enumerate(model.meters)}
    day, span = scheme.calendar.slots_a_day, scheme.calendar.days_a_window
    listed = [places[job.meter] for job in jobs]
    street = np.arange(0, len(counts), -(-len(counts) // _NEIGHBOURS))
    chosen, around = np.r_[listed, street], np.s_[len(listed) :]
    padded = np.concatenate(
        [np.zeros((len(chosen), span - 1, FIELDS), np.int16), counts[chosen]], 1
    )
    tallies = tally(padded, scheme, sliding=True)
    changes = (tallies.shares - habits.shares[chosen, None])[..., _PICTURED]
    known, sent = (tallies.coverage >= 0.4) & ~tallies.flat, counts[chosen, :, SYMBOLS] / day
    theirs = median_home(changes[around], known[around], 3)
    theirs[known[around].sum(axis=0) < 3] = changes[~known] = np.nan
    ones = counts[chosen, :, ALL_ONES] / day
    daily = [(each, np.median(each[around], axis=0)) for each in (sent, ones)]
    shown, first = np.s_[:: -(-counts.shape[1] // _MOST_DAYS)], model.time_of(seen.first_slot)
    dates = [f"{first + timedelta(n):%Y-%m-%d}" for n in range(counts.shape[1])][shown]
    pictures = []
    for row, job in enumerate(jobs):
        pairs = np.stack([changes[row, shown], theirs[shown]])
        pictures.append(
            {
                "name": f"{job.rank}. {job.meter}",
                "fault": f"{job.meter} {job.fault}, since {job.start:%Y-%m-%d}.",
                "dates": dates,
                "start": max((job.start - first).days, 0) / shown.step,
                "level": list(map(_plain, 2 ** (2 * REACH * pairs[..., 0]))),
                "likeness": list(map(_plain, pairs[..., 1:3].mean(axis=-1))),
                "order": list(map(_plain, pairs[..., 3])),
                **{
                    key: [_plain(own[row, shown]), _plain(usual[shown])]
                    for key, (own, usual) in zip(("sent", "ones"), daily, strict=True)
                },
            }
        )
    return pictures


def _plain(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.round(2).tolist()]
