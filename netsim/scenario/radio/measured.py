"""Links as they were measured: a list, a matrix, or a K7 trace."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from agents.arrays import Floats, Ints
from netsim.errors import InputError, suggestion
from netsim.scenario.base import InputFile, Label, Table, Whole

if TYPE_CHECKING:
    from netsim.io.tables.table import TableFile

_NAMES = {
    "sender": ("src", "source", "sender", "from", "tx"),
    "receiver": ("dst", "destination", "dest", "receiver", "to", "rx", "target"),
    "delivery": ("pdr", "prr", "delivery", "quality", "probability", "pdr (%)", "prr (%)"),
    "dbm": ("mean_rssi", "rssi", "rssi_dbm", "dbm", "rss", "rssi (dbm)"),
    "time": ("datetime", "time", "timestamp", "seconds"),
    "channel": ("channel",),
}
_FORMS = "a square matrix, or a list with the columns src, dst, and pdr or rssi"


class MeasuredLinks(Table):
    """A matrix or a list of delivery ratios or powers in dBm, or a K7 trace."""

    path: InputFile
    channel: Annotated[Whole | None, Label("channel of the trace")] = None
    """The only channel of a trace to use. By default the mean of all, as under hopping."""
    symmetric: bool | None = None
    """Whether a link that is listed one way also works back. By default, if none is listed both
    ways."""

    def read(self) -> LinkFile:
        """Its links."""
        return _read(self, self.path.stat().st_mtime_ns)


@dataclass(frozen=True)
class LinkFile:
    """A row for each link, and another whenever it changes. NaN is for what was not measured."""

    path: Path
    nodes: list[str]
    senders: Ints
    receivers: Ints
    seconds: Floats
    dbm: Floats
    delivery: Floats
    length: float = 0
    """The seconds that a trace covers; 0 if nothing changes."""

    def __str__(self) -> str:
        links = len(np.unique(self.senders * len(self.nodes) + self.receivers))
        parts = [f"{self.path.name} gives {links:,} one-way links among {len(self.nodes):,} nodes"]
        for values, what in ((self.delivery, "deliveries"), (self.dbm, "dBm")):
            if not np.isnan(values).all():
                parts.append(f"{what} from {np.nanmin(values):.3g} to {np.nanmax(values):.3g}")
        return ", ".join(parts) + f", over {self.length:,.0f} s" * bool(self.length)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.nodes)}

    def node(self, name: str, key: str) -> int:
        """A node's number. `key` is where the scenario named it."""
        if name not in self._numbers:
            hint = suggestion(name, self.nodes[:50])
            raise InputError(f"{self.path} has no node {name!r}, so set {key}; {hint}")
        return self._numbers[name]


@lru_cache(maxsize=2)
def _read(links: MeasuredLinks, _: int) -> LinkFile:
    from netsim.io.tables.table import open_table  # noqa: PLC0415

    with open_table(links.path) as table:
        columns = {
            role: found[0]
            for role, names in _NAMES.items()
            if (found := [column for name in names for column in table.called(name)])
        }
        if not table.has_header and len(table.names) == 3 != len(table.sample):
            columns = {"sender": 0, "receiver": 1, "delivery": 2}
        listed = {"sender", "receiver"} <= columns.keys()
        file = _from_list(table, columns, links) if listed else _from_matrix(table)
    size = len(file.nodes)
    one_way = ~np.isin(file.senders * size + file.receivers, file.receivers * size + file.senders)
    if links.symmetric or (
        links.symmetric is None and one_way[file.senders != file.receivers].all()
    ):
        swapped = {"senders": file.receivers, "receivers": file.senders}
        fields = ("senders", "receivers", "seconds", "dbm", "delivery")
        more: dict[str, Any] = {
            key: np.append(getattr(file, key), swapped.get(key, getattr(file, key))[one_way])
            for key in fields
        }
        file = replace(file, **more)
    return file


def _from_matrix(table: TableFile) -> LinkFile:
    """A row for each sender. The labels of its rows, of its columns, or both may be absent."""
    width, labels = len(table.names), table.texts(0)
    names, first_row, first_column = table.names, 0, int(len(labels) == width - 1)
    if not table.has_header:
        top = table.sample[0][1:]
        # Numbers for names leave a header that looks like data.
        headed = not labels[0] and {*top} == {*labels[1:]} and all(map(str.isdigit, top))
        headed &= len({*top}) == len(top)
        names = top if headed else labels if first_column else [str(n) for n in range(width)]
        names = [""] * (width - len(names)) + names
        first_row, first_column = int(headed), first_column or int(headed)
    if len(labels) - first_row != width - first_column:
        raise InputError(f"expected {_FORMS}; this has {len(labels):,} rows and {width:,} columns")
    cells = _numbers(table, range(first_column, width))[first_row:]
    senders, receivers = labels[first_row:] if first_column else names, names[first_column:]
    np.fill_diagonal(cells, np.nan if senders == receivers else cells.diagonal())
    nodes, numbers = _numbered([*senders, *receivers])
    rows, columns = np.nonzero(~np.isnan(cells))
    ends = numbers[rows], numbers[len(senders) + columns]
    return LinkFile(
        table.path, nodes, *ends, np.zeros(len(rows)), *_as_qualities(cells[rows, columns])
    )


def _from_list(table: TableFile, columns: dict[str, int], links: MeasuredLinks) -> LinkFile:
    senders, receivers = (table.texts(columns[end]) for end in ("sender", "receiver"))
    if not (
        roles := [role for role in ("dbm", "delivery", "channel") if role in columns]
    ) or roles == ["channel"]:
        raise InputError(f"expected {_FORMS}; this has {table.listed(range(len(table.names)))}")
    found = dict(zip(roles, _numbers(table, [columns[role] for role in roles]).T, strict=True))
    dbm, delivery, channels = (
        found.get(role, np.full(len(senders), np.nan)) for role in ("dbm", "delivery", "channel")
    )
    in_dbm, delivery = _as_qualities(delivery)
    # As in a matrix, a power of 0 is how people write that nothing was heard.
    delivery = np.where((dbm == 0) & np.isnan(delivery), 0, delivery)
    dbm = np.where(np.isnan(dbm) | (dbm == 0), in_dbm, dbm)
    if np.nanmax(dbm, initial=-1) > 30:
        raise InputError(f"a received power of {np.nanmax(dbm):g} is not in dBm, such as -85")
    seconds = _seconds(table, columns["time"]) if "time" in columns else np.zeros(len(dbm))
    kept = (np.array(senders) != "") & (np.array(receivers) != "")
    kept &= ~(np.isnan(dbm) & np.isnan(delivery))
    table.tell_dropped({"missing value": int(np.sum(~kept))})
    if links.channel is not None:
        kept &= (channels == links.channel) | np.isnan(channels)
    if not kept.any():
        raise InputError("it holds no links" + f" on channel {links.channel}" * bool(links.channel))
    nodes, numbers = _numbered(np.array([senders, receivers])[:, kept].ravel().tolist())
    ones, others = numbers.reshape(2, -1)
    file = LinkFile(table.path, nodes, ones, others, seconds[kept], dbm[kept], delivery[kept])
    return _over_channels(file, channels[kept])


def _over_channels(file: LinkFile, channels: Floats) -> LinkFile:
    """Each link's mean over the channels, with each at its latest measurement, or else its first.

    A row with no channel is for all. A channel on which a link was never heard delivers nothing.
    """
    known = np.unique(channels[~np.isnan(channels)])
    count = max(len(known), 1)
    copies = np.where(np.isnan(channels), count, 1)
    rows = np.repeat(np.arange(len(channels)), copies)
    each = np.arange(len(rows)) - np.searchsorted(rows, rows)
    link = (file.senders * len(file.nodes) + file.receivers)[rows]
    series = link * count + np.where(
        np.isnan(channels[rows]), each, known.searchsorted(channels[rows])
    )
    order = np.lexsort((file.seconds[rows], series))
    rows, link, later = rows[order], link[order], np.diff(series[order], prepend=-1) == 0
    seconds = file.seconds[rows] - file.seconds.min()
    gaps = np.diff(seconds, prepend=0)[later]
    if not gaps.all():
        one, other = (file.nodes[n] for n in divmod(link[later][gaps.argmin()], len(file.nodes)))
        raise InputError(f"the link from {one!r} to {other!r} is there twice; keep one row of it")
    length = seconds.max() + np.median(gaps) if len(gaps) else 0
    delivery, dbm = np.nan_to_num(file.delivery[rows], nan=1.0), file.dbm[rows]
    weights = np.where(np.isnan(dbm), 0, np.maximum(delivery, 1e-3))
    terms = np.array([delivery / count, weights, weights * np.nan_to_num(dbm)])
    changes, seconds = terms - np.roll(terms, 1, axis=1) * later, seconds * later
    order = np.lexsort((seconds, link))
    link, seconds, changes = link[order], seconds[order], changes[:, order]
    sums = changes.cumsum(axis=1)
    sums -= (sums - changes)[:, np.searchsorted(link, link)]
    last = (np.diff(link, append=-1) != 0) | (np.diff(seconds, append=-1) != 0)
    delivery, weights, weighted = sums[:, last]
    dbm = weighted / np.where(weights > 1e-4, weights, np.nan)
    delivery = delivery.round(6).clip(0, 1)
    if np.isnan(file.delivery).all():
        delivery = np.where(delivery == 1, np.nan, delivery)
    ones, others = np.divmod(link[last], len(file.nodes))
    return LinkFile(
        file.path, file.nodes, ones, others, seconds[last], dbm, delivery, float(length)
    )


def _numbers(table: TableFile, columns: Any) -> Floats:
    values = table.numbers(list(columns))
    if np.isinf(values).any():
        raise InputError(table.bad_cell(list(columns)))
    return values


def _as_qualities(values: Floats) -> tuple[Floats, Floats]:
    """As (dBm, delivery): powers if any is negative, and otherwise shares or percentages."""
    least, most, unknown = (
        np.nanmin(values, initial=0),
        np.nanmax(values, initial=0),
        np.nan * values,
    )
    # A ratio just over 1, as repeated frames give, would make percentages of all the rest.
    if (least < 0 < most) or 1 < most < 10 or most > 100:
        raise InputError(
            f"qualities run from {least:g} to {most:g}; give delivery ratios from 0 to 1, "
            "percentages, or powers in dBm"
        )
    if least < 0:  # Among powers, 0 is how people write that there is no link.
        return np.where(values == 0, np.nan, values), np.where(values == 0, 0, unknown)
    return unknown, values / (100 if most > 1 else 1)


def _seconds(table: TableFile, column: int) -> Floats:
    from netsim.io.tables.text import DATA  # noqa: PLC0415

    text = table.text(column)
    cell = f"coalesce(TRY_CAST({text} AS DOUBLE), epoch(TRY_CAST({text} AS TIMESTAMP)), 'nan')"
    seconds = table.arrays(f"SELECT {cell} AS seconds FROM rows WHERE role = {DATA}")["seconds"]
    if not np.isfinite(seconds).all():
        where, found = table.first(f"role = {DATA} AND NOT isfinite({cell})", text)
        raise InputError(f"{where}: {found!r:.80} is not seconds, nor like 2024-01-31 12:00:00")
    return np.asarray(seconds)


def _numbered(names: list[str]) -> tuple[list[str], Ints]:
    """The distinct names, with 2 before 10, and each one's place among them."""
    nodes = sorted(set(names), key=lambda name: (len(name), name))
    spellings: dict[str, str] = {}
    for name in nodes:
        other = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        if other != name:
            raise InputError(f"{other!r} and {name!r} look like one node; spell it in one way")
    numbers = {name: number for number, name in enumerate(nodes)}
    return nodes, np.array([numbers[name] for name in names], np.int64)
