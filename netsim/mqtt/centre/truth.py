"""The truth of a journal's symbols: for scoring its decisions, and for refitting its model."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Ints, Tape
from agents.memory.contexts import REACH
from agents.packet import MISSING
from netsim.errors import InputError
from netsim.mqtt.centre.journal import Journal
from netsim.results.scoring import UNKNOWN
from netsim.scenario.beliefs.refit import LEAST_SYMBOLS, PackedTape, Refit

_WORDING = {"value": "--truth-column", "otherwise": "give it one column of ISO times"}


@dataclass(frozen=True)
class Truth:
    """A column that says where H1 held: wherever it is over `above`.

    With a row for each of the journal's symbols it is read by row, cut into a consecutive part for
    each meter as `meters --replay` cuts a file. Otherwise each row holds from its time on.
    """

    file: Path | str
    column: str | None = None
    above: float = 0.0


class Labels(NamedTuple):
    """Each of a journal's symbols, in its order."""

    streams: NDArray[np.int32]
    """A number for its sensor and boot."""
    sensors: NDArray[np.int32]
    seqs: Ints
    symbols: NDArray[np.uint8]
    truth: NDArray[np.int8]


def label(journal: Journal, truth: Truth | str | Path) -> Labels:
    """The symbols with their truth, which is "h0", "h1" or a file's column."""
    registry, streams, rows, parts = journal.registry, dict[Any, int](), [], []
    if registry.groups[0].home:
        raise InputError("a column of truth is for two hypotheses; for homes, use `meters audit`")
    for block in journal.blocks():
        for batch in (each for each in block if each.symbols):
            stream = streams.setdefault((batch.sensor, batch.boot), len(streams))
            number = registry.numbers(
                registry.groups[batch.group].name
                if batch.sensor in journal.retired
                else batch.sensor
            )
            rows.append((stream, number.start, batch.seq, batch.time))
            parts.append(batch.symbols)
    if not rows:
        raise InputError(f"{journal.path}: it holds no symbols")
    lengths = np.array(list(map(len, parts)))
    numbers, firsts, seqs, times = map(np.array, zip(*rows, strict=True))
    stream_of, sensors = (each.astype(np.int32).repeat(lengths) for each in (numbers, firsts))
    seqs = (seqs - lengths.cumsum() + lengths).repeat(lengths) + np.arange(len(sensors))
    if truth in ("h0", "h1"):
        known = np.full(len(sensors), truth == "h1", np.int8)
    else:
        truth = truth if isinstance(truth, Truth) else Truth(truth)
        known = _read(truth, sensors, times.repeat(lengths)).astype(np.int8)
    return Labels(stream_of, sensors, seqs, np.frombuffer(b"".join(parts), np.uint8), known)


def _read(truth: Truth, sensors: NDArray[np.int32], times: Any) -> Ints:
    from netsim.io.tables import columns, readings, table  # noqa: PLC0415
    from netsim.io.tables.values import checked_numbers, column_of  # noqa: PLC0415

    expected = [truth.column] if truth.column else []
    with table.open_table(truth.file, expected=expected, wording=_WORDING) as file:
        file.keep()
        column = column_of(file, truth.column)
        values = checked_numbers(file, [column])[:, 0]
        by_row, events = len(values) == len(sensors), None
        try:
            roles = columns.choose(file, {"value": file.names[column]})
            events = readings.readings_of(file, roles, {"register": False})
        except InputError as error:
            if not (by_row or isinstance(error, columns.NoTimes)):
                raise
    if by_row:
        # Meters may have played its rows as they stand or by their times, so those must agree.
        given = values[np.isfinite(values)]
        if events and len(events.values) == len(given) and (events.values != given).any():
            raise InputError(
                f"{truth.file}: its rows are not in order of meter and time; sort them"
            )
        known = np.empty(len(sensors), np.int64)
        labels = np.where(np.isnan(values), UNKNOWN, values > truth.above)
        known[np.argsort(sensors, kind="stable")] = labels
        return known
    mismatch = f"{truth.file}: it has {len(values):,} rows for the journal's {len(times):,} symbols"
    if not events:
        raise InputError(f"{mismatch}; give it a row for each reading that was sent, or times")
    if len(events.meters) > 1:
        raise InputError(f"{mismatch}, and names several meters; the truth is one for all")
    hours, places = np.unique(times // 900 * 900, return_inverse=True)
    offsets = np.array([time.localtime(each).tm_gmtoff for each in hours.tolist()])
    as_written = times + ("UTC" not in events.understood["time"]) * offsets[places]
    rows = np.searchsorted(events.times, 1000 * as_written, side="right") - 1
    span = max(events.times[-1] - events.times[0], 1000 * (times[-1] - times[0]))
    if rows[-1] < 0 or 1000 * as_written[0] > events.times[-1] + span:
        raise InputError(f"{mismatch}, and its times are not theirs; drop rows with no reading")
    return np.where(rows < 0, UNKNOWN, events.values[rows] > truth.above)


def save_refit(journal: Journal, labels: Labels, path: Path) -> dict[str, Any]:
    """Put the symbols of each group and hypothesis in a file, which keeps those of any others."""
    registry, counts = journal.registry, {}
    if any(group.side for group in registry.groups):
        raise InputError("symbols with side readings cannot be refitted")
    groups = (
        {name: dict(its) for name, its in Refit.load(path).groups.items()} if path.exists() else {}
    )
    group_of = np.searchsorted(registry.firsts, labels.sensors, side="right") - 1
    for number in np.unique(group_of).tolist():
        for hypothesis in (0, 1):
            chosen = np.flatnonzero((group_of == number) & (labels.truth == hypothesis))
            if len(chosen) >= LEAST_SYMBOLS:
                name, key = registry.groups[number].name, f"h{hypothesis}"
                groups.setdefault(name, {})[key] = PackedTape.of(_tape(labels, chosen))
                counts[f"symbols of {name} under {key}"] = len(chosen)
    if not counts:
        raise InputError(f"{journal.path}: too few of its symbols have a known truth for a refit")
    Refit(groups=groups).save(path, force=True)
    return {"file": str(path), "symbols": counts}


def _tape(labels: Labels, chosen: Ints) -> Tape:
    """Meters that kept in step stay side by side, with what they share. Others go end to end."""
    from netsim.io.tables.series import with_short_gaps  # noqa: PLC0415

    chosen = chosen[np.argsort(labels.streams[chosen], kind="stable")]
    starts, seqs = np.diff(labels.streams[chosen], prepend=-1) != 0, labels.seqs[chosen]
    sensors, used = labels.sensors[chosen[starts]], np.sort(seqs)
    used = used[np.append(True, used[1:] != used[:-1])]
    if len(sensors) == len(np.unique(sensors)) and 2 * len(chosen) > len(used) * len(sensors):
        rows, columns = with_short_gaps(used, REACH)[used.searchsorted(seqs)], starts.cumsum() - 1
    else:
        steps = np.where(starts[1:], REACH + 1, np.diff(seqs))
        rows, columns = with_short_gaps(np.append(0, steps.cumsum()), REACH), np.zeros(1, np.int64)
    tape = np.full((rows.max() + 1, columns.max() + 1), MISSING, np.int16)
    tape[rows, columns] = labels.symbols[chosen]
    return tape
