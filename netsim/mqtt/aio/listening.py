"""A listener inside an asyncio program. It publishes nothing, so meters never rely on it."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from agents.packet import Packet, SymbolBatch
from netsim.engines.centres import Decision
from netsim.engines.custom import Custom, as_custom
from netsim.errors import InputError
from netsim.mqtt.aio.link import Link
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.centre.claims import Claims
from netsim.mqtt.centre.intake import Intake
from netsim.mqtt.centre.records import LiveCentre, chosen, decisions_of, records_of
from netsim.mqtt.centre.status import silences_of
from netsim.mqtt.centre.unsealing import Unsealer
from netsim.mqtt.keying import KeyringLike, keyed_groups, keys_for
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import Model, load_model

_TICK, _BOOTS_KEPT = 0.5, 8


class Listener:
    """The live stream, as `listener` gives it. Iterate over its packets or its decisions."""

    def __init__(
        self, link: Link, model: Model, centres: list[LiveCentre], sided: bool, unsealer: Unsealer
    ) -> None:
        self._unsealer = unsealer
        self._link, self._centres, self._sided = link, centres, sided
        self._numbers: dict[str, dict[str, int]] = {}
        """The next number of each sensor's latest boots."""
        self._intake = Intake(
            model.registry,
            lambda sensor, boot: self._numbers.get(sensor, {}).get(boot, 0),
            accept_gaps=True,
            centres=[centre.name for centre in centres if sided],
            claims=Claims(
                [*map(model.public_digest, range(len(model.groups)))], silences_of(model)
            ),
            unsealer=unsealer,
        )
        self._packets: deque[Packet] = deque()
        self._decisions: deque[Decision] = deque()
        self._gives: str | None = None

    async def packets(self) -> AsyncIterator[Packet]:
        """Each symbol once, in order of arrival. A gap in a sensor's `seq` is a loss."""
        if self._sided and len(self._centres) > 1:
            raise InputError("a packet holds one centre's side reading; give centre=")
        self._choose("packets")
        while True:
            while self._packets:
                yield self._packets.popleft()
            for batch in await self._batches():
                self._packets.extend(batch.packets())

    async def decisions(self) -> AsyncIterator[Decision]:
        """The centres' decisions. Each test starts afresh after its decision."""
        self._choose("decisions")
        while True:
            while self._decisions:
                yield self._decisions.popleft()
            batches, now = await self._batches(), time.time()
            deadlines = (centre.deadline for centre in self._centres)
            if self._link.subscribed and any(d is not None and d <= now for d in deadlines):
                batches.append(SymbolBatch("", "", 0, 0, 0, now, b""))
            self._decisions.extend(decisions_of(self._centres, batches))

    def _choose(self, kind: str) -> None:
        if self._gives not in (None, kind):
            raise InputError(f"this listener gives {self._gives}; open another for {kind}")
        self._gives = kind

    async def _batches(self) -> list[SymbolBatch]:
        await self._link.wait(_TICK)
        self._unsealer.keys.refresh()
        intake, now, reported = self._intake, time.time(), self._link.broker.topic("reports")[:-1]
        for message in self._link.poll():
            kind, _, sensor = message.topic.rpartition("/")
            if kind == reported:
                intake.receive(sensor, message.payload, message.retain, now)
            else:
                centre = kind.rpartition("/")[2]
                intake.receive_side(centre, sensor, message.payload, message.retain, now)
        for batch in (batches := intake.batches):
            boots = self._numbers.setdefault(batch.sensor, {})
            boots[batch.boot] = batch.seq + len(batch.symbols)
            if len(boots) > _BOOTS_KEPT:
                del boots[next(iter(boots))]
        intake.stored()
        return batches


@asynccontextmanager
async def listener(
    scenario: ScenarioLike,
    broker: Broker | str,
    overrides: Mapping[str, Any] | None = None,
    *,
    centre: str | None = None,
    keyring: KeyringLike | None = None,
    custom: Custom | None = None,
) -> AsyncIterator[Listener]:
    """Subscribe to a scenario's reports, for all of its centres or the one that is named.

    It never acknowledges, and accepts gaps. The detectors of `custom` replace centres. Without
    their keys it gets nothing of keyed meters.
    """
    broker, model = as_broker(broker), await asyncio.to_thread(load_model, scenario, overrides)
    centres = await asyncio.to_thread(_centres, model, centre, custom)
    insider = any(each.legitimate for each in centres)
    keys = await asyncio.to_thread(keys_for, model, keyring, False, insider)
    unsealer = Unsealer(keys, keyed_groups(model))
    sided = any(group.side for group in model.registry.groups)
    sides = [broker.topic(f"side/{each.name}", "+") for each in centres if sided]
    async with Link(broker, broker.topic("reports", "+"), *sides) as link:
        yield Listener(link, model, centres, sided, unsealer)


def _centres(model: Model, name: str | None, custom: Custom | None) -> list[LiveCentre]:
    if custom:
        as_custom(custom).check(model)
    records = chosen(records_of(model), name, custom)
    return [LiveCentre(each, records[each], model.registry, [*records], custom) for each in records]
