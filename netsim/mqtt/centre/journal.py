"""The centre's record of what it accepted and decided.

Invariants:
- `batches`, in the order of their ids, and the facts are the record. Everything else follows from
  them, and is written in the same transaction.
- Pruning makes it version 2. Then each centre's row of `origins` stands for the runs up to the fact
  "cut". Unlike a checkpoint it cannot be rebuilt, so every later release must read its state.
- Doubts are only counted. `replay` finds each decision's again.
- A run's `sides` are its centres' side readings end to end, in the order of the fact "centres".
- It holds no quantizer, seed, address, password or key. It does hold its own centres' beliefs, side
  readings and decisions, so only its owner may read it.
"""

import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from agents.centre import Verdict
from agents.packet import SymbolBatch
from agents.trust.model_check import CAUSES
from netsim.engines.centres import Decision
from netsim.errors import InputError
from netsim.io.sqlite import Ledger
from netsim.mqtt.centre.claims import REFUSALS
from netsim.mqtt.centre.unsealing import REJECTIONS
from netsim.scenario.registry import Group, SensorRegistry

DROPS = ("malformed", "oversized", "out_of_range", "unknown_sensor", "retained")
_SYMBOLS_AT_ONCE, _RUNS_AT_ONCE = 1 << 18, 5000


class Cut(NamedTuple):
    """The last run that was pruned."""

    run: int = 0
    readings: int = 0
    """How many symbols had come, with its own."""
    time: float = 0.0
    doubts: Sequence[tuple[int, str]] = ()
    """Until then: after which reading each doubt held. "" is none."""


class Origin(NamedTuple):
    """Where a centre starts in a pruned journal. Its decisions up to there cannot be made again."""

    reading: int
    time: float
    state: bytes | None
    """None for one that starts afresh there, after a decision."""


class Journal(Ledger):
    """The SQLite file of a centre's symbols and decisions."""

    KIND, APPLICATION_ID, VERSION = "journal", int.from_bytes(b"nsjr"), 1
    LATER = (2,)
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
    def registry(self) -> SensorRegistry:
        """Its present sensors."""
        return SensorRegistry(
            Group(*group[:5])._replace(ids=tuple(*group[5:])) for group in self.fact("groups")
        )

    @cached_property
    def records(self) -> dict[str, Any]:
        """What defines each centre."""
        return dict(self.fact("centres"))

    @cached_property
    def retired(self) -> dict[str, int]:
        """The group of each sensor that it has symbols of, and that has since been removed."""
        return dict(self.fact("retired") or {})

    @cached_property
    def cut(self) -> Cut:
        """What has been pruned."""
        return Cut(*self.fact("cut") or ())

    def origin(self, centre: str) -> Origin | None:
        """None if nothing has been pruned, or it is not a centre of this journal."""
        query = "SELECT reading, time, state FROM origins WHERE centre = ?"
        row = self.db.execute(query, (centre,)).fetchone() if self.cut.run else None
        return Origin(*row) if row else None

    def remove_until(self, cut: Cut, origins: Mapping[str, Origin]) -> None:
        """Put the origins in the place of the runs up to a cut, and give back their space."""
        execute = self.db.execute
        with self.transaction():
            execute("PRAGMA user_version = 2")
            execute(
                "CREATE TABLE IF NOT EXISTS origins (centre TEXT PRIMARY KEY, "
                "reading INTEGER NOT NULL, time REAL NOT NULL, state BLOB)"
            )
            for centre, origin in origins.items():
                execute("REPLACE INTO origins VALUES (?, ?, ?, ?)", (centre, *origin))
            self.set_fact("cut", cut)
            execute("DELETE FROM checkpoints WHERE run < ?", (cut.run,))
            execute("DELETE FROM runs WHERE id < ?", (cut.run,))
            # The last stays, empty, or SQLite could give its id to another.
            execute(
                "UPDATE runs SET symbols = x'', slots = x'', sides = NULL WHERE id = ?", cut[:1]
            )
        self.cut = cut
        execute("VACUUM")
        execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def group_of(self, sensor: str) -> int:
        """The group of a present or a retired sensor."""
        return self.retired[sensor] if sensor in self.retired else self.registry.require(sensor)

    def take_members(self, registry: SensorRegistry) -> None:
        """Let the same groups have other sensors from now on."""
        heard = self.db.execute("SELECT DISTINCT sensor FROM streams WHERE sensor != ''")
        groups = {sensor: self.group_of(sensor) for (sensor,) in heard}
        now = {sensor: registry.group_of(sensor) for sensor in groups}
        if moved := [sensor for sensor in groups if now[sensor] not in (None, groups[sensor])]:
            raise InputError(
                f"{self.path}: this journal has symbols of {moved[0]} in another group, "
                f"{registry.groups[groups[moved[0]]].name}; give it a new id, or name a new file"
            )
        self.retired = {sensor: group for sensor, group in groups.items() if now[sensor] is None}
        self.registry = registry
        with self.transaction():
            self.set_fact("groups", registry.groups)
            self.set_fact("retired", self.retired)

    def keyed_since(self) -> float:
        """When it was first opened for keyed reports. None that is older belongs in it."""
        if self.fact("keyed since") is None:
            with self.transaction():
                self.set_fact("keyed since", time.time())
        return float(self.fact("keyed since"))

    def next_of(self, sensor: str, boot: str) -> int:
        """The number after the last that is stored of a sensor's boot."""
        query = "SELECT next FROM streams WHERE sensor = ? AND boot = ?"
        row = self.db.execute(query, (sensor, boot)).fetchone()
        return int(row[0]) if row else 0

    def append(
        self,
        batches: Sequence[SymbolBatch],
        decisions: Sequence[Decision],
        counts: Mapping[str, int],
    ) -> None:
        """Call inside a transaction."""
        self.db.executemany(
            "INSERT INTO streams VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (sensor, boot) DO UPDATE "
            "SET next = excluded.next, readings = readings + excluded.readings, "
            "heard = excluded.heard",
            [(r.sensor, r.boot, r.seq + len(r.symbols), len(r.symbols), r.time) for r in batches],
        )
        self.db.executemany(
            "INSERT INTO runs SELECT NULL, id, ?, ?, ?, ?, ?, ? FROM streams "
            "WHERE sensor = ? AND boot = ?",
            [(*batch[3:8], batch.sides or None, batch.sensor, batch.boot) for batch in batches],
        )
        rows = ((*d[:7], d.verdict and json.dumps(d.verdict.to_dict())) for d in decisions)
        self.db.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self.add_counts(counts)

    def save_checkpoint(self, centre: str, state: bytes) -> None:
        """Keep a centre's state as of the last run."""
        self.db.execute(
            "REPLACE INTO checkpoints SELECT ?, coalesce(max(id), 0), ? FROM runs", (centre, state)
        )

    def checkpoint(self, centre: str) -> tuple[int, bytes]:
        """A centre's latest state, and the id of the last batch that it covers."""
        query = "SELECT run, state FROM checkpoints WHERE centre = ?"
        return self.db.execute(query, (centre,)).fetchone() or (0, b"")

    def blocks(self, after: int = 0, until: float = math.inf) -> Iterator[list[SymbolBatch]]:
        """The runs with ids above `after` and up to `until`, in order, some at a time."""
        groups = {"": 0}  # A tick has no sensor.
        block: list[SymbolBatch] = []
        size = 0
        for sensor, boot, seq, gap, when, symbols, slots, sides in self.db.execute(
            "SELECT sensor, boot, seq, gap, time, symbols, slots, sides FROM runs "
            "CROSS JOIN streams ON streams.id = stream WHERE runs.id > ? AND runs.id <= ? "
            "ORDER BY runs.id",
            (max(after, self.cut.run), until),
        ):
            if sensor not in groups:
                groups[sensor] = self.group_of(sensor)
            group = groups[sensor]
            block.append(
                SymbolBatch(sensor, boot, group, seq, gap, when, symbols, slots, sides or b"")
            )
            size += len(symbols) + len(sides or b"") // 8
            if size >= _SYMBOLS_AT_ONCE or len(block) >= _RUNS_AT_ONCE:
                yield block
                block, size = [], 0
        if block:
            yield block

    def decisions(
        self, centre: str | None = None, only_verdicts: bool = False
    ) -> Iterator[Decision]:
        """One centre's decisions, or all, in order."""
        query = "SELECT * FROM decisions WHERE centre = coalesce(?, centre) "
        query += "AND (verdict NOT NULL OR NOT ?)"
        for row in self.db.execute(f"{query} ORDER BY rowid", (centre, only_verdicts)):
            decision = Decision(*row)
            yield (
                decision._replace(verdict=Verdict.from_dict(json.loads(row[-1])))
                if row[-1]
                else decision
            )

    def latest_decisions(self, count: int) -> list[Decision]:
        """So many of centres that have no verdicts, in order."""
        rows = self.db.execute("SELECT * FROM decisions ORDER BY rowid DESC LIMIT ?", (count,))
        return [Decision(*row) for row in rows][::-1]

    def last_heard(self) -> dict[str, float]:
        """When each meter last reported, even one that has been removed."""
        query = "SELECT sensor, max(heard) FROM streams WHERE sensor != '' GROUP BY sensor"
        return dict(self.db.execute(query))

    def oldest_time(self) -> float:
        """That of the first symbol which it still holds, or else infinity."""
        row = self.db.execute("SELECT time FROM runs ORDER BY id LIMIT 1").fetchone()
        return float(row[0] if row else "inf")

    def last_decided(self, centre: str) -> int:
        """How many symbols had come at a centre's latest decision."""
        query = "SELECT coalesce(max(reading), 0) FROM decisions WHERE centre = ?"
        return int(self.db.execute(query, (centre,)).fetchone()[0])

    def next_decision(self, centre: str, reading: int) -> tuple[int, float]:
        """The reading and the time of a centre's first decision from a reading on."""
        query = "SELECT reading, time FROM decisions WHERE centre = ? AND reading >= ?"
        row = self.db.execute(f"{query} ORDER BY rowid LIMIT 1", (centre, reading)).fetchone()
        return row[0], row[1]


def decision_row(decision: Decision) -> dict[str, Any]:
    """A decision as `replay --list --json` gives it."""
    centre, hypothesis, reading, sensor, when, samples, statistic, verdict, doubt = decision
    row = {"centre": centre, "time": when, "reading": reading, "samples": samples}
    if verdict:
        return row | verdict.to_dict()
    found = {"decision": f"h{hypothesis}", "statistic": statistic}
    return row | found | {"sensor": sensor or None, "doubt": doubt or None}


def tally(decisions: Sequence[Decision]) -> Counter[str]:
    """Decisions as entries for the table of counts."""
    alike = defaultdict(list)
    for each in decisions:
        if each.hypothesis is not None:
            alike[each.centre, each.hypothesis, each.doubt].append(each.samples)
    counts: Counter[str] = Counter()
    for (centre, hypothesis, doubt), samples in alike.items():
        counts[f"{centre}.h{hypothesis}"] += len(samples)
        counts[f"{centre}.samples"] += sum(samples)
        if doubt:
            counts[f"{centre}.doubtful"] += len(samples)
            counts[f"{centre}.doubt.{doubt}"] += len(samples)
    return counts


def summarise(counts: Counter[str], records: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that `fuse`, `status` and `replay` all print."""
    centres = {}
    for name, record in records.items():
        decisions = {key: counts[f"{name}.{key}"] for key in ("h0", "h1")}
        made = sum(decisions.values())
        centres[name] = {
            "decisions": decisions,
            "doubtful": counts[f"{name}.doubtful"],
            "doubts": {c: n for c in CAUSES if (n := counts[f"{name}.doubt.{c}"])},
            "mean_samples": counts[f"{name}.samples"] / made if made else None,
            "thresholds": record.get("thresholds"),
        }
    return {
        **{key: counts[key] for key in ("readings", "gaps", "repeats", "early")},
        "dropped": {
            each: counts[each]
            for each in (*DROPS, *REFUSALS, *REJECTIONS)
            if each in DROPS or counts[each]
        },
        "centres": centres,
    }
