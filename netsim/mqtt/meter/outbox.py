"""A gateway's symbols, kept from their making until their acknowledgement.

It holds symbols after the flips, which the wire shows anyway. The only raw readings in it are the
encoder's state, an unfinished vector or a home's past day, so only its owner may read it.
"""

import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from netsim.errors import InputError
from netsim.io.sqlite import Ledger
from netsim.mqtt.meter.sender import Stream
from netsim.mqtt.wire import ReportFormat

_REMEMBERED_PACKETS = 4096


class Outbox(Ledger):
    """The SQLite file of one meter's unacknowledged symbols."""

    KIND, APPLICATION_ID, VERSION = "outbox", int.from_bytes(b"nsob"), 1
    TABLES = (
        *Ledger.TABLES,
        "CREATE TABLE symbols (seq INTEGER PRIMARY KEY, symbol INTEGER NOT NULL)",
        "CREATE TABLE packets (id INTEGER PRIMARY KEY, packet INTEGER NOT NULL)",
    )

    def __init__(self, path: Path | str, meter: str, traffic: str) -> None:
        names = {"boot": secrets.token_hex(8), "session": secrets.token_hex(16)}
        super().__init__(path, {"meter": meter, "traffic": traffic, "next": 0, **names})
        self._meter, self._traffic = meter, traffic

    def stream(self, report_format: ReportFormat) -> Stream:
        """What is still to be delivered, if the outbox is this meter's."""
        if (owner := self.fact("meter")) != self._meter:
            raise InputError(f"{self.path}: this is the outbox of {owner}; name another file")
        held = [symbol for (symbol,) in self.db.execute("SELECT symbol FROM symbols ORDER BY seq")]
        if self.fact("traffic") != self._traffic:
            if held:
                raise InputError(
                    f"{self.path}: it holds {len(held):,} undelivered symbols of another scenario; "
                    "deliver them with that scenario, or name another file"
                )
            with self.transaction():
                self.set_fact("traffic", self._traffic)
                self.db.execute("DELETE FROM facts WHERE name LIKE '%encoder'")
        return Stream(
            self._meter, self.fact("boot"), report_format, self.fact("next") - len(held), held
        )

    def recent_packets(self) -> set[int]:
        """The broker's numbers for the device's latest messages, by which a repeat is known."""
        return {packet for (packet,) in self.db.execute("SELECT packet FROM packets")}

    def forget_packets(self) -> None:
        """Forget the broker's numbers, which a new session uses again."""
        self.db.execute("DELETE FROM packets")

    def add(
        self,
        symbols: Sequence[int],
        states: Mapping[str, Any],
        packets: Sequence[int],
        counts: Mapping[str, int],
    ) -> None:
        """Store new symbols with the encoders' states and the messages that made them."""
        with self.transaction():
            following = self.fact("next")
            self.db.executemany("INSERT INTO symbols VALUES (?, ?)", enumerate(symbols, following))
            self.set_fact("next", following + len(symbols))
            for name, state in states.items():
                self.set_fact(name, state)
            self.db.executemany("INSERT INTO packets VALUES (NULL, ?)", zip(packets))
            self.db.execute(
                "DELETE FROM packets WHERE id <= (SELECT max(id) FROM packets) - ?",
                (_REMEMBERED_PACKETS,),
            )
            self.add_counts(counts)

    def release(self, first: int) -> None:
        """Forget the symbols before number `first`."""
        self.db.execute("DELETE FROM symbols WHERE seq < ?", (first,))
