"""Centres and their journal, kept in step: a crash at any moment loses only what was unanswered."""

import json
import logging
import math
import time
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import astuple
from itertools import islice
from pathlib import Path
from typing import Any

from agents.memory.processes import Recording
from agents.packet import SymbolBatch
from netsim.engines.centres import Decision
from netsim.engines.custom import Custom
from netsim.errors import InputError
from netsim.mqtt.centre.journal import Journal, summarise, tally
from netsim.mqtt.centre.records import (
    CentreRecord,
    LiveCentre,
    decisions_of,
    difference,
    is_legitimate,
)
from netsim.scenario.model import Model
from netsim.scenario.registry import SensorRegistry

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKPOINTS, _CHECKPOINT_SHARE = 1.0, 0.02
_NAMED_AT_ONCE = 10
_SILENT_PERIODS, _LEAST_SILENCE = {"periodic": 3, "poisson": 15}, 5.0
_MOST_COUNTED, _MOST_LISTED = 2**63 - 1, 100_000


def silences_of(model: Model) -> list[float]:
    """For each group, the seconds after which a meter that has not been heard is silent."""
    return [max(_SILENT_PERIODS[g.arrivals] * g.period, _LEAST_SILENCE) for g in model.groups]


def journal_facts(model: Model, records: Mapping[str, CentreRecord]) -> dict[str, Any]:
    """What a new journal of these centres starts with."""
    digest = model.traffic_digest(range(len(model.groups)))
    facts = {"groups": model.registry.groups, "traffic": digest, "centres": records}
    return facts | {"silences": silences_of(model), "sources": _sources(model)}


def _sources(model: Model) -> list[str]:
    """The memory of each source that is a model, which its symbols' shares do not show."""
    models = (
        s.process for s in model.sensors if s.process and not isinstance(s.process, Recording)
    )
    return [json.dumps(astuple(process)) for process in models]


def check_journal(journal: Journal, facts: Mapping[str, Any]) -> None:
    """Refuse a journal that was not begun with such facts. Its groups' members may change."""
    registry = SensorRegistry(facts["groups"])
    if cause := next(_differences(journal, registry, facts), None):
        raise InputError(f"{journal.path}: this journal is {cause}, or name a new file")
    if registry.groups != journal.registry.groups:
        journal.take_members(registry)


def _differences(
    journal: Journal, registry: SensorRegistry, facts: Mapping[str, Any]
) -> Iterator[str]:
    stored, records, remedy = journal.records, facts["centres"], "use the scenario that made it"
    shared = [name for name in records if name in stored]
    if cause := journal.registry.difference(registry):
        yield f"from another scenario: {cause}; {remedy}"
    if any("memory" in records[name] and "memory" not in stored[name] for name in shared):
        yield 'for independent readings; for a recorded source, set order = "shuffled"'
    if (journal.fact("traffic"), journal.fact("sources") or []) != (
        facts["traffic"],
        facts["sources"],
    ):
        shares = "".join(
            _other_shares(registry, stored[name], records[name]) for name in shared[:1]
        )
        yield f"from another scenario, with other sources, quantizers or flips{shares}; {remedy}"
    if set(stored) != set(records):
        yield f"for the centres {', '.join(stored)}, not {', '.join(records)}; match its --centre"
    for name in shared:
        if stored[name].get("class") != records[name].get("class"):
            was = stored[name].get("class", "the built-in centre")
            yield f"from a run where {name} was {was}; give the same `custom` as then"
        if cause := difference(records[name], stored[name]):
            yield f"from another scenario, where {name} {cause}; {remedy}"


def _other_shares(registry: SensorRegistry, stored: CentreRecord, record: CentreRecord) -> str:
    for group, old, new in zip(
        registry.groups, stored.get("belief", ()), record.get("belief", ()), strict=False
    ):
        was, now = (" and ".join(f"{pmf[1]:.4g}" for pmf in each) for each in (old, new))
        if was != now:
            return f" (a 1 of {group.name} had the probabilities {was}, and now has {now})"
    return ""


def _resumed(journal: Journal, name: str, custom: Custom | None = None) -> LiveCentre:
    """A centre as it stood after the journal's last symbol."""
    centre = LiveCentre.at_start(journal, name, custom)
    centre.take([])  # Compile now, not on the first report.
    batch, state = journal.checkpoint(name)
    if not centre.persistent:
        centre.decided_at = journal.last_decided(name)
    for block in journal.blocks(after=batch if centre.restore(state) else 0):
        centre.take(block)
    return centre


def _lead(records: Mapping[str, CentreRecord]) -> str:
    return min(records, key=lambda name: not is_legitimate(records[name]))


class JournalledCentres:
    """A journal with its centres running."""

    def __init__(self, journal: Journal, custom: Custom | None = None) -> None:
        self._journal, self._records = journal, journal.records
        self.centres = [_resumed(journal, name, custom) for name in self._records]
        self.lead = self.centres[list(self._records).index(_lead(self._records))]
        """The first legitimate centre, or else the first."""
        self.totals = journal.counts()
        self._taken, self._saved = 0, 0.0
        self._changes: object = None
        self.refused: Mapping[str, tuple[str, float]] = {}
        """Why and when each meter was last refused."""
        self._health = self.lead.health
        self._decisions: list[Decision] = []

    def decide(
        self, batches: Sequence[SymbolBatch]
    ) -> tuple[Sequence[SymbolBatch], list[Decision]]:
        """Show the centres the unstored batches that they have not seen. Gives both."""
        fresh, self._taken = batches[self._taken :], len(batches)
        decisions = decisions_of(self.centres, fresh) if fresh else []
        self._decisions += decisions
        return fresh, decisions

    def store(self, batches: Sequence[SymbolBatch], counts: Mapping[str, int]) -> list[Decision]:
        """Put the batches on the disk, and return the decisions that they brought."""
        self.decide(batches)
        decisions, self._decisions, self._taken = self._decisions, [], 0
        added: Counter[str] = tally(decisions)
        added.update(counts, readings=self.lead.readings - self.totals["readings"])
        added["gaps"] = min(
            sum(batch.gap for batch in batches), _MOST_COUNTED - self.totals["gaps"]
        )
        with self._journal.transaction():
            self._journal.append(batches, decisions, +added)
            self._store_health()
            if (now := time.monotonic()) - self._saved > _SECONDS_BETWEEN_CHECKPOINTS:
                for centre in self.centres:
                    self._journal.save_checkpoint(centre.name, centre.checkpoint())
                self._saved = now + (time.monotonic() - now) / _CHECKPOINT_SHARE
        self.totals.update(added)
        return decisions

    def _store_health(self) -> None:
        refused = {meter: cause.replace("_", " ") for meter, (cause, _) in self.refused.items()}
        changes = self.lead.agent.health_changes if self.lead.checks else 0, refused
        if changes != self._changes:
            before, named, self._changes = self._health, self.lead.health, changes
            self._health = {
                meter: [*named.get(meter, []), refused[meter]] if meter in refused else named[meter]
                for meter in named | refused
                if meter not in self._journal.retired
            }
            self._journal.set_fact("health", self._health)
            changed = [m for m in before | self._health if before.get(m) != self._health.get(m)]
            for meter in changed[:_NAMED_AT_ONCE]:
                log.warning("%s: %s", meter, " and ".join(self._health.get(meter, ["sound again"])))

    def summary(self) -> dict[str, Any]:
        """The journal's totals, and what is wrong now."""
        doubt = self.lead.agent.doubt if self.lead.checks else ""
        return summarise(self.totals, self._records) | {
            "health": self._health,
            "doubt": doubt or None,
        }

    def findings(self) -> dict[str, Any]:
        """What a fault model adds to them."""
        return self.lead.findings(self._journal.decisions(self.lead.name, only_verdicts=True))


def meters_of(journal: Journal, now: float | None = None) -> dict[str, dict[str, Any]]:
    """Each meter that has been heard. Silence counts up to `now`, or else to the latest report."""
    # As one row: beside a busy centre, a thread would wait for the interpreter after each.
    [(rows,)] = journal.db.execute(
        "SELECT json_group_array(json_array(sensor, readings, gaps, boots, heard)) FROM ("
        "SELECT sensor, sum(readings) AS readings, "
        "CAST(total(next - readings) AS INTEGER) AS gaps, "
        "count(*) AS boots, max(heard) AS heard FROM streams WHERE sensor != '' "
        "GROUP BY sensor ORDER BY length(sensor), sensor)"
    )
    meters = {
        sensor: {"readings": readings, "gaps": gaps, "boots": boots, "heard": heard}
        for sensor, readings, gaps, boots, heard in json.loads(rows)
    }
    health, silences = journal.fact("health") or {}, journal.fact("silences") or [math.inf]
    now, least = now or max((each["heard"] for each in meters.values()), default=0), min(silences)
    for sensor, each in meters.items():
        each["health"] = problems = health.get(sensor, [])
        overdue = (quiet := now - each["heard"]) > least and sensor not in journal.retired
        if overdue and quiet > silences[journal.group_of(sensor)] and "silent" not in problems:
            problems.append("silent")
    return meters


def never_heard(registry: SensorRegistry, heard: Container[str]) -> list[str]:
    """The first 100,000 of the others."""
    everyone = (each for group in range(len(registry.groups)) for each in registry.ids(group))
    return list(islice((each for each in everyone if each not in heard), _MOST_LISTED))


def status(journal: Path | str) -> dict[str, Any]:
    """What a journal holds, without recomputing any decision. Its centre may be running."""
    with Journal(journal) as stored:
        meters, health = meters_of(stored), stored.fact("health") or {}
        named = {sensor: each["health"] for sensor, each in meters.items() if each["health"]}
        summary = summarise(stored.counts(), stored.records) | {"health": health | named}
        if stored.records[lead := _lead(stored.records)]["type"] == "faults":
            summary |= _resumed(stored, lead).findings(stored.decisions(lead))
        return summary | {
            "pruned": stored.cut.readings,
            "sensors": len(stored.registry),
            "meters": meters,
            "unheard": len(stored.registry) - len(meters.keys() - stored.retired.keys()),
            "never_heard": never_heard(stored.registry, meters),
        }
