"""A gateway's symbols, kept from their making until their acknowledgement.

It holds symbols after the flips and before any seal, so a new key serves what is queued. It holds
no key. The encoders' states hold raw readings, and the latest messages' checksums give theirs away,
so only its owner may read it.

Invariant: nothing is added to a boot that was loaded. The file may be an old copy, whose next
numbers the centre already has.
"""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from agents.packet import SYMBOL_MASK
from netsim.errors import InputError
from netsim.io.sqlite import Ledger
from netsim.mqtt.meter.sender import Stream
from netsim.mqtt.wire import UNKNOWN_AGE, ReportFormat, SlotFormat

_REMEMBERED_PACKETS, _REMEMBERED_SECONDS = 4096, 60
"""A broker has had the confirmation of anything older, or the connection would have ended."""

_TABLES = (
    "CREATE TABLE meters (meter TEXT PRIMARY KEY, traffic TEXT NOT NULL, design TEXT, "
    "state TEXT NOT NULL, saved REAL, filter TEXT, topic TEXT)",
    "CREATE TABLE streams "
    "(id INTEGER PRIMARY KEY, meter TEXT NOT NULL, boot TEXT NOT NULL, slots INTEGER NOT NULL)",
    "CREATE TABLE symbols (stream INTEGER, seq INTEGER, symbol INTEGER NOT NULL, "
    "PRIMARY KEY (stream, seq)) WITHOUT ROWID",
    "CREATE TABLE packets "
    "(id INTEGER PRIMARY KEY, packet INTEGER NOT NULL, checksum INTEGER, time REAL NOT NULL)",
)
_FACT = "(SELECT json_extract(json, '$') FROM facts WHERE name = '{}')".format
_FROM_VERSION_1 = (
    "ALTER TABLE symbols RENAME TO old_symbols",
    "ALTER TABLE packets RENAME TO old_packets",
    *_TABLES,
    f"INSERT INTO meters (meter, traffic, state) SELECT {_FACT('meter')}, {_FACT('traffic')}, "
    # As text, since SQLite's own JSON functions need not keep every digit.
    "'{' || coalesce(group_concat(json_quote(name) || ':' || json), '') || '}' "
    "FROM facts WHERE name LIKE '%encoder'",
    f"INSERT INTO streams SELECT 1, {_FACT('meter')}, {_FACT('boot')}, "
    f"coalesce(max(symbol) > {SYMBOL_MASK}, 0) FROM old_symbols",
    "INSERT INTO symbols SELECT 1, seq, symbol FROM old_symbols",
    "INSERT INTO packets SELECT id, packet, NULL, 0 FROM old_packets",
    f"INSERT INTO counts VALUES ('symbols', {_FACT('next')})",
    "DELETE FROM facts WHERE name != 'session'",
    "DROP TABLE old_symbols",
    "DROP TABLE old_packets",
)

Receipt = tuple[int, int | None]
"""The broker's packet id for a message, and its checksum, which version 1 did not keep."""


class MeterState(NamedTuple):
    """What a meter needs after a restart."""

    state: Mapping[str, Any]
    saved: float | None = None
    """When, in Unix seconds."""
    filter: str | None = None
    """Its device's topic filter."""
    topic: str | None = None
    """The one topic under that filter from which it has had readings."""


class Outbox(Ledger):
    """The SQLite file of a gateway's unacknowledged symbols, for any number of meters."""

    KIND, APPLICATION_ID, VERSION = "outbox", int.from_bytes(b"nsob"), 2
    TABLES = (*Ledger.TABLES, *_TABLES)
    MIGRATIONS: ClassVar[Mapping[int, tuple[str, ...]]] = {1: _FROM_VERSION_1}

    def __init__(self, path: Path | str) -> None:
        super().__init__(path, {"session": secrets.token_hex(16)})
        self._ids: dict[Stream, int] = {}

    def meters(self) -> list[str]:
        """Every meter that it has served."""
        return [meter for (meter,) in self.db.execute("SELECT meter FROM meters")]

    def enrol(self, meter: str, traffic: str, design: str) -> MeterState:
        """A meter's state, which is new unless the meter was here with the same digests."""
        row = self.db.execute(
            "SELECT traffic, design, state, saved, filter, topic FROM meters WHERE meter = ?",
            (meter,),
        ).fetchone()
        if row and row[0] == traffic and row[1] in (design, None):
            if row[1] is None:
                self.db.execute("UPDATE meters SET design = ? WHERE meter = ?", (design, meter))
            return MeterState(json.loads(row[2]), *row[3:])
        if row and (held := self._held(meter)):
            raise InputError(
                f"{self.path}: for {meter}, it holds {held:,} undelivered symbols of another "
                "scenario; deliver them with that scenario, or name another file"
            )
        self.db.execute(
            "REPLACE INTO meters (meter, traffic, design, state) VALUES (?, ?, ?, '{}')",
            (meter, traffic, design),
        )
        return MeterState({})

    def is_keyed(self, meter: str) -> bool:
        """Whether a meter's symbols were made under a cipher, and so may only be sent sealed."""
        return bool(self.fact(f"keyed {meter}"))

    def set_keyed(self, meter: str, keyed: bool) -> None:
        """Note whether a meter has a cipher now. It cannot lose one while it holds symbols."""
        if keyed == self.is_keyed(meter):
            return
        if not keyed and (held := self._held(meter)):
            raise InputError(
                f"{self.path}: for {meter}, it holds {held:,} undelivered symbols that are keyed, "
                "and would now be sent plain; deliver them with the cipher, or name another file"
            )
        self.set_fact(f"keyed {meter}", keyed)

    def _held(self, meter: str) -> int:
        count = "SELECT count(*) FROM streams JOIN symbols ON stream = id WHERE meter = ?"
        return int(self.db.execute(count, (meter,)).fetchone()[0])

    def undelivered(self) -> list[Stream]:
        """The earlier boots that still hold symbols, oldest first."""
        self.db.execute(
            "DELETE FROM streams WHERE NOT EXISTS (SELECT 1 FROM symbols WHERE stream = id)"
        )
        for number, meter, boot, slots, design, first in self.db.execute(
            "SELECT id, meter, boot, slots, design, (SELECT min(seq) FROM symbols "
            "WHERE stream = id) FROM streams JOIN meters USING (meter) ORDER BY id"
        ):
            rows = self.db.execute(
                "SELECT symbol FROM symbols WHERE stream = ? ORDER BY seq", (number,)
            )
            report_format = (SlotFormat if slots else ReportFormat)(design)
            stream = Stream(meter, boot, report_format, first, [symbol for (symbol,) in rows])
            stream.since, stream.ended = time.monotonic() - UNKNOWN_AGE, True
            self._ids[stream] = number
        return list(self._ids)

    def session(self, topics: Sequence[str]) -> str:
        """The name of the session at the devices' broker.

        It is new when a topic is dropped, whose subscription would live on in the old one, and
        for a copy of the file, which would take turns with the original at throwing each other off.
        """
        last, place = self.fact("source"), str(self.path.resolve())
        if last and (last["place"] != place or not set(last["topics"]) <= set(topics)):
            name = secrets.token_hex(8)
        else:
            first = hashlib.sha256(f"{self.fact('session')}{''.join(topics)}".encode())
            name = last["name"] if last else first.hexdigest()[:16]
        self.set_fact("source", {"name": name, "place": place, "topics": topics})
        return f"netsim{name}"

    def receipts(self) -> set[Receipt]:
        """Those of the latest messages, by which a repeat is known."""
        return set(self.db.execute("SELECT packet, checksum FROM packets"))

    def add_receipts(self, receipts: Iterable[Receipt]) -> None:
        """Remember messages that are about to be confirmed, and forget old ones."""
        now = time.time()
        rows = ((*receipt, now) for receipt in receipts)
        self.db.executemany("INSERT INTO packets VALUES (NULL, ?, ?, ?)", rows)
        self.db.execute(
            "DELETE FROM packets WHERE id < max((SELECT max(id) FROM packets) - ?, "
            "(SELECT min(id) FROM packets WHERE time > ?))",
            (_REMEMBERED_PACKETS, now - _REMEMBERED_SECONDS),
        )

    def forget_receipts(self) -> None:
        """Forget them all, since a new session repeats nothing."""
        self.db.execute("DELETE FROM packets")

    def add(self, stream: Stream, symbols: Sequence[int]) -> None:
        """Store the symbols that follow those that a stream holds."""
        if (number := self._ids.get(stream)) is None:
            row = stream.sensor, stream.boot, isinstance(stream.report_format, SlotFormat)
            added = self.db.execute("INSERT INTO streams VALUES (NULL, ?, ?, ?)", row)
            number = self._ids[stream] = added.lastrowid or 0
        numbered = enumerate(symbols, stream.first + len(stream.held))
        self.db.executemany(f"INSERT INTO symbols VALUES ({number}, ?, ?)", numbered)

    def save(self, meter: str, saved: MeterState) -> None:
        """Replace a meter's state."""
        self.db.execute(
            "UPDATE meters SET state = ?, saved = ?, filter = ?, topic = ? WHERE meter = ?",
            (json.dumps(saved.state), *saved[1:], meter),
        )

    def release(self, streams: Iterable[Stream]) -> None:
        """Forget the symbols that these streams no longer hold."""
        self.db.executemany(
            "DELETE FROM symbols WHERE stream = ? AND seq < ?",
            ((self._ids[stream], stream.first) for stream in streams),
        )
