"""The centre's record of what it accepted and decided.

Invariants:
- `runs`, in the order of their ids, and the facts are the record. Everything else follows from
  them, and is written in the same transaction.
- A run's `sides` are its centres' side readings end to end, in the order of the fact "centres".
- It holds no quantizer, seed, address or password. It does hold its own centres' beliefs, side
  readings and decisions, so only its owner may read it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from netsim.io.sqlite import Ledger
from netsim.mqtt.records import Decision, Run
from netsim.mqtt.roster import Group, Roster

DROPS = ("malformed", "oversized", "out_of_range", "unknown_sensor", "retained")
_SYMBOLS_AT_ONCE, _RUNS_AT_ONCE = 1 << 18, 5000


class Journal(Ledger):
    KIND, APPLICATION_ID, VERSION = "journal", int.from_bytes(b"nsjr"), 1
    TABLES = (
        *Ledger.TABLES,
        "CREATE TABLE streams (id INTEGER PRIMARY KEY, sensor TEXT NOT NULL, boot TEXT NOT NULL, "
        "next INTEGER NOT NULL, readings INTEGER NOT NULL, heard REAL NOT NULL, "
        "UNIQUE (sensor, boot))",
        "CREATE TABLE runs (id INTEGER PRIMARY KEY, stream INTEGER NOT NULL REFERENCES streams, "
        "seq INTEGER NOT NULL, gap INTEGER NOT NULL, time REAL NOT NULL, symbols BLOB NOT NULL, "
        "slots BLOB NOT NULL, sides BLOB)",
        "CREATE TABLE decisions (centre TEXT NOT NULL, hypothesis INTEGER, "
        "reading INTEGER NOT NULL, sensor TEXT NOT NULL, time REAL NOT NULL, "
        "samples INTEGER NOT NULL, statistic REAL NOT NULL, verdict TEXT)",
        "CREATE TABLE checkpoints (centre TEXT PRIMARY KEY, run INTEGER NOT NULL, "
        "state BLOB NOT NULL)",
    )

    @cached_property
    def roster(self) -> Roster:
        return Roster(Group(*group) for group in self.fact("groups"))

    @cached_property
    def records(self) -> dict[str, Any]:
        """What defines each centre."""
        return dict(self.fact("centres"))

    def next_of(self, sensor: str, boot: str) -> int:
        query = "SELECT next FROM streams WHERE sensor = ? AND boot = ?"
        row = self.db.execute(query, (sensor, boot)).fetchone()
        return int(row[0]) if row else 0

    def append(
        self, runs: Sequence[Run], decisions: Sequence[Decision], counts: Mapping[str, int]
    ) -> None:
        """Call inside a transaction."""
        self.db.executemany(
            "INSERT INTO streams VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (sensor, boot) DO UPDATE "
            "SET next = excluded.next, readings = readings + excluded.readings, "
            "heard = excluded.heard",
            [(r.sensor, r.boot, r.seq + len(r.symbols), len(r.symbols), r.time) for r in runs],
        )
        self.db.executemany(
            "INSERT INTO runs SELECT NULL, id, ?, ?, ?, ?, ?, ? FROM streams "
            "WHERE sensor = ? AND boot = ?",
            [
                (
                    r.seq,
                    r.gap,
                    r.time,
                    r.symbols,
                    r.slots,
                    r.sides and self._joined(r.sides),
                    r.sensor,
                    r.boot,
                )
                for r in runs
            ],
        )
        self.db.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", decisions)
        self.add_counts(counts)

    def save_checkpoint(self, centre: str, state: bytes) -> None:
        """Keep a centre's state as of the last run."""
        self.db.execute(
            "REPLACE INTO checkpoints SELECT ?, coalesce(max(id), 0), ? FROM runs", (centre, state)
        )

    def checkpoint(self, centre: str) -> tuple[int, bytes]:
        query = "SELECT run, state FROM checkpoints WHERE centre = ?"
        return self.db.execute(query, (centre,)).fetchone() or (0, b"")

    def blocks(self, after: int = 0) -> Iterator[list[Run]]:
        """The runs whose ids are above `after`, in order, a bounded number at a time."""
        groups = {"": 0}  # A tick has no sensor.
        block: list[Run] = []
        size = 0
        for sensor, boot, seq, gap, time, symbols, slots, sides in self.db.execute(
            "SELECT sensor, boot, seq, gap, time, symbols, slots, sides FROM runs "
            "CROSS JOIN streams ON streams.id = stream WHERE runs.id > ? ORDER BY runs.id",
            (after,),
        ):
            if sensor not in groups:
                groups[sensor] = self.roster.require(sensor)
            own = self._parted(sides) if sides else None
            block.append(Run(sensor, boot, groups[sensor], seq, gap, time, symbols, slots, own))
            size += len(symbols) + len(sides or b"") // 8
            if size >= _SYMBOLS_AT_ONCE or len(block) >= _RUNS_AT_ONCE:
                yield block
                block, size = [], 0
        if block:
            yield block

    def decisions(self, centre: str) -> Iterator[Decision]:
        query = "SELECT * FROM decisions WHERE centre = ? ORDER BY rowid"
        return map(Decision._make, self.db.execute(query, (centre,)))

    def verdicts(self, centre: str) -> list[Decision]:
        query = "SELECT * FROM decisions WHERE centre = ? AND verdict NOT NULL ORDER BY rowid"
        return list(map(Decision._make, self.db.execute(query, (centre,))))

    def _joined(self, sides: Mapping[str, bytes]) -> bytes:
        return b"".join(sides[centre] for centre in self.records)

    def _parted(self, sides: bytes) -> dict[str, bytes]:
        size = len(sides) // len(self.records)
        return {name: sides[n * size : (n + 1) * size] for n, name in enumerate(self.records)}


def tally(decisions: Sequence[Decision]) -> Counter[str]:
    """Decisions as entries for the table of counts."""
    counts: Counter[str] = Counter()
    for decision in (each for each in decisions if each.hypothesis is not None):
        counts[f"{decision.centre}.h{decision.hypothesis}"] += 1
        counts[f"{decision.centre}.samples"] += decision.samples
    return counts


def summarise(counts: Counter[str], records: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that `fuse`, `status` and `replay` all print."""
    centres = {}
    for name, record in records.items():
        decisions = {key: counts[f"{name}.{key}"] for key in ("h0", "h1")}
        made = sum(decisions.values())
        centres[name] = {
            "decisions": decisions,
            "mean_samples": counts[f"{name}.samples"] / made if made else None,
            "thresholds": record.get("thresholds"),
        }
    return {
        **{key: counts[key] for key in ("readings", "gaps", "repeats", "early")},
        "dropped": {reason: counts[reason] for reason in DROPS},
        "centres": centres,
    }


def status(journal: Path | str) -> dict[str, Any]:
    """What a journal holds, without recomputing any decision. Its centre may be running."""
    with Journal(journal) as stored:
        rows = stored.db.execute(
            "SELECT sensor, sum(readings), total(next - readings), count(*), max(heard) "
            "FROM streams WHERE sensor != '' GROUP BY sensor ORDER BY length(sensor), sensor"
        )
        meters = {
            sensor: {"readings": readings, "gaps": int(gaps), "boots": boots, "heard": heard}
            for sensor, readings, gaps, boots, heard in rows
        }
        summary = summarise(stored.counts(), stored.records)
        if stored.roster.groups[0].home:
            from netsim.mqtt.station import Station

            summary |= Station(stored).findings()
        return summary | {"sensors": len(stored.roster), "meters": meters}
