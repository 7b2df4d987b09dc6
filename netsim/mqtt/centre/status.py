"""Centres and their journal, kept in step: a crash at any moment loses only what was unanswered."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agents.packet import SymbolBatch
from netsim.engines.centres import Decision
from netsim.engines.custom import Custom
from netsim.errors import InputError
from netsim.mqtt.centre.journal import Journal, summarise, tally
from netsim.mqtt.centre.records import CentreRecord, LiveCentre, agree, is_legitimate
from netsim.scenario.model import Model

_SECONDS_BETWEEN_CHECKPOINTS = 1.0
_MOST_COUNTED = 2**63 - 1


def journal_facts(model: Model, records: Mapping[str, CentreRecord]) -> dict[str, Any]:
    """What a new journal of these centres starts with."""
    digest = model.traffic_digest(range(len(model.groups)))
    return {"groups": model.registry.groups, "traffic": digest, "centres": records}


def check_journal(journal: Journal, facts: Mapping[str, Any]) -> None:
    """Refuse a journal that was not begun with such facts."""
    stored, records = journal.records, facts["centres"]
    if journal.registry.groups != facts["groups"]:
        cause = f"from another scenario, whose sensors are {journal.registry}"
    elif journal.fact("traffic") != facts["traffic"]:
        cause = "from another scenario, with other sources, quantizers or flips"
    elif set(stored) != set(records):
        cause = f"for the centres {', '.join(stored)}, not {', '.join(records)}"
    elif name := next((name for name in records if not agree(records[name], stored[name])), None):
        cause = f"from another scenario, where {name} has other beliefs, bounds or thresholds"
        if stored[name].get("class") != records[name].get("class"):
            cause = (
                f"from a run where {name} was {stored[name].get('class', 'the built-in centre')}"
            )
    else:
        return
    raise InputError(
        f"{journal.path}: this journal is {cause}; use the scenario and the --centre that made "
        "it, or name a new file"
    )


def _resumed(journal: Journal, name: str, custom: Custom | None = None) -> LiveCentre:
    """A centre as it stood after the journal's last symbol."""
    centre = LiveCentre(
        name, journal.records[name], journal.registry, list(journal.records), custom
    )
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
        self._decisions: list[Decision] = []

    def decide(self, batches: Sequence[SymbolBatch]) -> list[Decision]:
        """Show the centres those of the unstored batches that they have not seen."""
        fresh, self._taken = batches[self._taken :], len(batches)
        decisions = [found for each in self.centres for found in each.take(fresh)] if fresh else []
        decisions.sort(key=lambda decision: decision.reading)
        self._decisions += decisions
        return decisions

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
            if time.monotonic() - self._saved > _SECONDS_BETWEEN_CHECKPOINTS:
                self._saved = time.monotonic()
                for centre in self.centres:
                    self._journal.save_checkpoint(centre.name, centre.checkpoint())
        self.totals.update(added)
        return decisions

    def summary(self) -> dict[str, Any]:
        """The journal's totals."""
        return summarise(self.totals, self._records)

    def findings(self) -> dict[str, Any]:
        """What a fault model adds to them."""
        return self.lead.findings(self._journal.decisions(self.lead.name, only_verdicts=True))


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
        if stored.records[lead := _lead(stored.records)]["type"] == "faults":
            summary |= _resumed(stored, lead).findings(stored.decisions(lead))
        return summary | {"sensors": len(stored.registry), "meters": meters}
