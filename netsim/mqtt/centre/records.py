"""Centres as a journal defines them: each one's record, and the running centre made from it."""

import hashlib
import json
import math
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from agents._jit import source_digest
from agents.calibration.thresholds import alike
from agents.centre import RULES, CentreSpec, FusionCentre, Learning, Memory
from agents.fusion import SequentialTest
from agents.packet import SymbolBatch
from agents.sequential import UNIT
from netsim.engines.centres import Decision, RunningCentre
from netsim.engines.custom import Custom
from netsim.errors import InputError, suggestion
from netsim.mqtt.centre.journal import Journal
from netsim.mqtt.keying import keyed_groups
from netsim.scenario.beliefs.centres import CentreModel
from netsim.scenario.centres import Centre
from netsim.scenario.model import Model
from netsim.scenario.registry import SensorRegistry

CentreRecord = dict[str, Any]
"""All that defines a centre, as JSON that later releases read. Its "type" says how to read it."""

GRACE = 15.0
"""After an outage, the first homes to deliver their backlog must not close windows on the rest."""
_OPEN_BYTES, _FEWEST_OPEN, _MOST_OPEN = 1 << 27, 8, 2000


class Standing(NamedTuple):
    """Where a centre's statistic stands between its thresholds."""

    statistic: float
    lower: float
    upper: float
    samples: int


class LiveCentre(RunningCentre):
    """A centre on a journal's symbols."""

    def __init__(
        self,
        name: str,
        record: CentreRecord,
        registry: SensorRegistry,
        sharers: Sequence[str],
        custom: Custom | None = None,
    ) -> None:
        """A journal's batches hold the side readings of all `sharers` in turn."""
        self.record, self.legitimate = record, is_legitimate(record)
        sided = any(group.side for group in registry.groups)
        self._share = (sharers.index(name), len(sharers)) if sided else None
        taps, groups = set(record.get("settings", {}).get("taps", ())), registry.groups
        own = custom.detectors.get(name) if custom and record["type"] == "custom" else None
        self._custom, sealed = bool(own), set(record.get("sealed", ()))

        def hears(batch: SymbolBatch) -> bool:
            tapped = not taps or batch.sensor in taps or groups[batch.group].name in taps
            return tapped and batch.group not in sealed

        make = own or partial(_built_in, name, record)
        super().__init__(name, make, hears if taps or sealed else None)
        source = source_digest(type(self.agent).__module__)
        self._layout = (
            b""
            if own or not hasattr(self.agent, "state")
            else hashlib.sha256(source.encode()).digest()
        )

    @classmethod
    def at_start(
        cls,
        journal: Journal,
        name: str,
        custom: Custom | None = None,
        record: CentreRecord | None = None,
    ) -> Self:
        """As it stood before a journal's oldest symbol. With another `record` it starts afresh."""
        record = record or journal.records[name]
        centre = cls(name, record, journal.registry, list(journal.records), custom)
        centre.readings = journal.cut.readings
        if record == journal.records.get(name) and (origin := journal.origin(name)):
            if origin.state is None:
                centre.decided_at = origin.reading
            else:
                try:
                    centre._set_state(origin.state)
                except (ValueError, TypeError, zlib.error):
                    raise InputError(
                        f"{journal.path}: the stored state of {name} is damaged; restore a copy"
                    ) from None
        return centre

    def take(self, batches: Sequence[SymbolBatch]) -> list[Decision]:
        """The decisions that batches bring, of whose side readings it sees only its own."""
        if self._share:
            place, count = self._share
            sizes = [len(batch.sides) // count for batch in batches]
            batches = [
                batch._replace(sides=batch.sides[place * size : (place + 1) * size])
                for batch, size in zip(batches, sizes, strict=True)
            ]
        return super().take(batches)

    @property
    def checks(self) -> bool:
        """Whether it checks its model, and screens its meters unless told not to."""
        return self.legitimate and isinstance(self.agent, SequentialTest) and not self._custom

    @property
    def health(self) -> dict[str, list[str]]:
        """The problems of each meter that it has named."""
        return dict(self.agent.health) if self.checks else {}

    def standing(self) -> Standing | None:
        """None for a centre that has no thresholds."""
        if "thresholds" not in self.record:
            return None
        lower, upper = self.record["thresholds"]
        return Standing(self.statistic if self.samples else 0.0, lower, upper, self.samples)

    def findings(self, decisions: Iterable[Decision]) -> dict[str, Any]:
        """For a fault model: the keys of `netsim meters check`, and how the open windows stand."""
        if self.record["type"] != "faults":
            return {}
        from netsim.meters.checking import Checked  # noqa: PLC0415

        model, closed = self.agent.model, [each.verdict for each in decisions if each.verdict]
        return Checked.of(closed, model.unmonitored).to_dict() | {
            "open": [each.to_dict() for each in deepcopy(self.agent, {id(model): model}).close()],
            "ignored": {
                cause: self.agent.ignored[cause] for cause in ("late", "repeated", "early")
            },
        }

    @property
    def has_state(self) -> bool:
        """Whether its memory can be stored. A user's class may change, so its own is not."""
        return bool(self._layout)

    def state(self) -> bytes:
        """Its memory."""
        state = [self.readings, self.samples, self.agent.state] if self.has_state else None
        return zlib.compress(json.dumps(state).encode(), 1)

    def _set_state(self, state: bytes) -> None:
        self.readings, self.samples, self.agent.state = json.loads(zlib.decompress(state))

    def checkpoint(self) -> bytes:
        """Its state for this release alone, which only spares a pass through the journal."""
        return self._layout + self.state()

    def restore(self, checkpoint: bytes) -> bool:
        """Take up a checkpoint. If it is of another release, change nothing and return False."""
        if usable := self.has_state and checkpoint.startswith(self._layout):
            self._set_state(checkpoint[len(self._layout) :])
        return usable


def decisions_of(centres: Sequence[LiveCentre], batches: Sequence[SymbolBatch]) -> list[Decision]:
    """All the centres' decisions in order, each with any doubt about the traffic that it rests on.

    The first centre that checks its model speaks for all.
    """
    before = centres[0].readings
    decisions = sorted((d for each in centres for d in each.take(batches)), key=lambda d: d.reading)
    doubts = _latest_doubts(centres, before)
    if not any(cause for _, cause in doubts):
        return decisions
    starts = [start for start, _ in doubts]
    return [
        Decision(*each[:-1], doubts[max(bisect_left(starts, each.reading) - 1, 0)][1])
        for each in decisions
    ]


def _latest_doubts(centres: Sequence[LiveCentre], before: int) -> list[tuple[int, str]]:
    doubts: list[tuple[int, str]] = next((each.agent.doubts for each in centres if each.checks), [])
    return [(before + place, cause) for place, cause in doubts]


def doubts_until(
    journal: Journal, centres: Sequence[LiveCentre], run: float = math.inf
) -> list[tuple[int, str]]:
    """Take centres from their start through a run, and say after which reading each doubt held."""
    doubts = [(start, cause) for start, cause in journal.cut.doubts]
    for block in journal.blocks(until=run) if centres else ():
        before = centres[0].readings
        for centre in centres:
            centre.take(block)
        for start, cause in _latest_doubts(centres, before):
            if cause != (doubts[-1][1] if doubts else ""):
                doubts.append((start, cause))
    return doubts


def is_legitimate(record: CentreRecord) -> bool:
    """Whether it is a matched centre."""
    return bool(record.get("settings", {}).get("kind", "matched") == "matched")


def records_of(model: Model) -> dict[str, CentreRecord]:
    """The record of each of a model's centres.

    An eavesdropper has no keys, even beside a centre that does: keyed groups are "sealed" to it.
    """
    sealed = {"sealed": keyed} if (keyed := sorted(keyed_groups(model))) else {}
    return {
        name: record if is_legitimate(record) else record | sealed
        for name, record in _plain_records(model).items()
    }


def _plain_records(model: Model) -> dict[str, CentreRecord]:
    if not model.homes:
        return {centre.name: _sequential_record(centre) for centre in _calibrated(model)}
    trained = model.homes.model.for_centre()
    record = {"type": "faults", "start": model.homes.table.start, "grace": GRACE, "model": trained}
    return {
        name: record | ({} if centre.kind == "matched" else {"settings": _settings(centre)})
        for name, centre in model.scenario.centres.items()
    }


def chosen(
    records: dict[str, CentreRecord], name: str | None, custom: Custom | None
) -> dict[str, CentreRecord]:
    """The record of that name, or all of them, with a user's detectors in their places."""
    if name is not None and name not in records:
        raise InputError(f"there is no centre {name!r}; {suggestion(name, records)}")
    kept = {each: record for each, record in records.items() if name in (None, each)}
    for each, make in custom.detectors.items() if custom else ():
        if each in kept:
            settings = {
                k: v for k, v in kept[each].get("settings", {}).items() if k in ("kind", "taps")
            }
            title = type(RunningCentre(each, make).agent).__name__
            sealed = {key: value for key, value in kept[each].items() if key == "sealed"}
            kept[each] = {"type": "custom", "class": title, "settings": settings} | sealed
    return kept


def difference(record: CentreRecord, stored: CentreRecord) -> str | None:
    """How a stored record, perhaps of an earlier release, was made from other settings.

    A release may calibrate better or wait longer, and then the stored thresholds and grace hold.
    """
    if record.get("sealed") != stored.get("sealed"):
        return "hears other groups, since a cipher has changed"
    if record["type"] != "sequential" or stored["type"] != "sequential":
        keys = [k for k in record | stored if k != "grace" and record.get(k) != stored.get(k)]
        return f"has another {' and '.join(keys)}" if keys else None
    old, new = (Centre.model_validate(each["settings"]).model_dump() for each in (stored, record))
    old["alpha and beta"], new["alpha and beta"] = stored["bounds"], record["bounds"]
    if changed := [
        f"{key} = {old[key]!r}, not {new[key]!r}" for key in old if old[key] != new[key]
    ]:
        return f"has {', and '.join(changed)}"
    along = stored.get("directions", {})
    same = (
        ("memory" in stored) == ("memory" in record)
        and np.shape(stored["steps"]) == np.shape(record["steps"])
        and np.allclose(stored["steps"], record["steps"], rtol=1e-9, atol=1e-9 * UNIT)
        and all(np.allclose(along[g], own) for g, own in record.get("directions", {}).items())
    )
    return None if same else "has other beliefs"


def _settings(centre: Centre) -> dict[str, Any]:
    settings = centre.model_dump(mode="json", exclude_defaults=True, exclude={"refit"})
    return {"kind": centre.kind, **settings}


def _sequential_record(centre: CentreModel) -> CentreRecord:
    along = {str(group): each.tolist() for group, each in centre.directions.items()}
    spec = centre.live_spec
    memory = spec.memory and {key: each.tolist() for key, each in spec.memory._asdict().items()}
    parts = {
        "directions": along,
        "memory": memory,
        "learning": spec.learning and spec.learning._asdict(),
        "leniency": spec.leniency,
        "tolerance": spec.tolerance and list(spec.tolerance),
    }
    return {key: part for key, part in parts.items() if part} | {
        "notes": list(centre.notes()) if centre.traffic else [],
        "type": "sequential",
        "settings": _settings(centre.settings),
        "bounds": list(centre.bounds),
        "belief": centre.belief.tolist(),
        "steps": centre.llrs.tolist(),
        "thresholds": list(centre.spec.thresholds),
    }


def _built_in(name: str, record: CentreRecord) -> FusionCentre:
    settings = record.get("settings", {})
    if record["type"] == "faults":
        from netsim.meters import live, model  # noqa: PLC0415

        trained, start = model.FaultModel.model_validate(record["model"]), record["start"]
        size = len(trained.homes) * trained.scheme.calendar.slots_a_window
        horizon = min(max(_OPEN_BYTES // size, _FEWEST_OPEN), _MOST_OPEN)
        return live.Centre(
            trained, start and datetime.fromisoformat(start), horizon, record["grace"]
        )
    if record["type"] == "custom":
        raise InputError(
            f"centre {name!r} is your own class {record['class']}; from Python, give "
            f"custom=netsim.Custom(detectors={{{name!r}: {record['class']}}}), or else replay "
            "another with --centre or --scenario"
        )
    if record["type"] != "sequential" or (rule := settings.get("rule", "sprt")) not in RULES:
        raise InputError(f"centre {name!r} is of a type that this netsim does not know; upgrade it")
    memory = record.get("memory")
    tolerance = record.get("tolerance", (0.0, 0.0) if is_legitimate(record) else None)
    spec = CentreSpec(
        rule,
        *(np.array(record["belief"]), np.array(record["steps"], np.int64)),
        *(tuple(record["thresholds"]), tuple(record["bounds"])),
        learning=Learning(**record["learning"]) if "learning" in record else None,
        retuning=settings["kind"] == "learning" and "learning" not in record,
        samples=settings.get("samples"),
        directions={int(g): np.array(each) for g, each in record.get("directions", {}).items()},
        memory=memory and Memory(np.array(memory["pmf"]), np.array(memory["bits"], np.int64)),
        leniency=record.get("leniency"),
        tolerance=tuple(tolerance) if tolerance else None,
    )
    return spec.new_centre()


def _calibrated(model: Model) -> list[CentreModel]:
    """With the thresholds of `netsim run`, wherever those do not rest on the order of arrival."""
    centres = list(model.centres)
    loose = [
        index
        for index, centre in enumerate(centres)
        if centre.calibration.method in ("safe", "unproven")
        and alike(centre.llrs, centre.truth)
        and not centre.traffic
    ]
    if loose:
        from netsim.engines import importance, plan  # noqa: PLC0415

        with suppress(InputError):  # A fleet past the simulator's limits keeps the safe ones.
            tuned = importance.calibrated_by_simulation(plan.make_plan(model)).model.centres
            centres = [tuned[n] if n in loose else each for n, each in enumerate(centres)]
    return centres
