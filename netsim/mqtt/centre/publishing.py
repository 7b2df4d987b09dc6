"""Decisions on the broker: `fuse --publish-decisions`, and `decisions`, which reads sealed ones.

Under a cipher, neither a message's length nor its time may depend on what was decided. A fault
model's verdicts come when a window closes, whatever they say, and bring the home's latest incident
with them. Only a dead meter's goes at once, since any listener can see that silence. A sequential
test is quicker under one hypothesis than under the other, so its decisions are summed up once a
second.
"""

import json
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from threading import Event
from typing import Any

from pydantic_core import to_json

from netsim.engines.centres import Decision
from netsim.errors import check_positive
from netsim.io.keyring import CENTRE
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.client import Connection
from netsim.mqtt.keying import KeyringLike, open_keys
from netsim.mqtt.sealing import CLOCK_TOLERANCE, MICROSECOND, Dropped, Keys

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_BULLETINS, _PADDED, _TICK = 1.0, 480, 0.1


class Publisher:
    """Turns the legitimate centres' decisions into messages, which are sealed if it has `keys`."""

    def __init__(
        self, broker: Broker, centres: Iterable[str], keys: Keys | None, homes: bool
    ) -> None:
        self._broker, self._keys, self._summed = broker, keys, bool(keys) and not homes
        self._bulletins: dict[str, dict[str, Any]] = {
            name: {"decision": None, "h0": 0, "h1": 0} for name in centres
        }
        self._held: dict[tuple[str, str], dict[str, Any]] = {}
        self._due, self._number = time.monotonic(), 0

    def messages(
        self, decisions: Sequence[Decision], last: bool = False
    ) -> list[tuple[str, bytes]]:
        """What to publish now. Call it on every turn, and once more when the run ends."""
        sound = [each for each in decisions if each.centre in self._bulletins and not each.doubt]
        if not self._summed:
            contents = ((each.centre, self._on_time(each)) for each in sound)
            return [self._message(centre, content) for centre, content in contents if content]
        for each in sound:
            self._bulletins[each.centre] |= _content(each)
            self._bulletins[each.centre][f"h{each.hypothesis}"] += 1
        if (late := time.monotonic() - self._due) < 0 and not last:
            return []
        self._due += _SECONDS_BETWEEN_BULLETINS * (1 + late // _SECONDS_BETWEEN_BULLETINS)
        return [self._message(*each) for each in self._bulletins.items()]

    def _on_time(self, decision: Decision) -> dict[str, Any] | None:
        content, verdict = _content(decision), decision.verdict
        if not (self._keys and verdict) or (verdict.raised and verdict.tests == ("dead",)):
            return content
        if verdict.raised:
            self._held[decision.centre, verdict.meter] = {
                k: content[k] for k in content if k != "meter"
            }
            return None
        held = self._held.pop((decision.centre, verdict.meter), None)
        return content | {"incident": held} if held else content

    def _message(self, centre: str, content: dict[str, Any]) -> tuple[str, bytes]:
        payload = to_json(content)
        if self._keys:
            self._number = max(self._number + 1, self._keys.now())
            padded = payload.ljust(_PADDED + len(to_json(content.get("meter", ""))))
            payload = self._keys.newest(CENTRE).seal(f"decisions/{centre}", self._number, padded)
        return self._broker.topic("decisions", centre), payload


def _content(decision: Decision) -> dict[str, Any]:
    if decision.verdict:
        return decision.verdict.to_dict()
    return {
        "decision": f"h{decision.hypothesis}",
        "reading": decision.reading,
        "samples": decision.samples,
        "time": decision.time,
    }


def decisions(
    keyring: KeyringLike,
    broker: Broker | str,
    on_decision: Callable[[dict[str, Any]], None],
    *,
    duration: float | None = None,
    watch: Callable[[dict[str, Any]], None] | None = None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Open what a keyed `fuse` publishes, and pass on each message that is news, with its `centre`.

    It returns how many it passed on, and how many it dropped for each cause.
    """
    check_positive(duration=duration)
    broker, keys, stop = as_broker(broker), open_keys(keyring), stop or Event()
    keys.require(CENTRE)
    oldest = keys.now() - CLOCK_TOLERANCE / MICROSECOND
    latest: dict[str, tuple[float, bytes]] = {}
    summary: dict[str, Any] = {"decisions": 0, "dropped": Counter()}
    with Connection(broker, topic := broker.topic("decisions", "+")) as connection:
        connection.establish()
        log.info("ready: reading %s at %s", topic, broker)
        end = time.monotonic() + (duration or math.inf)
        while not stop.is_set() and time.monotonic() < end:
            if watch:
                watch(summary)
            keys.refresh()
            for message in connection.poll(_TICK):
                centre = message.topic.rpartition("/")[2]
                last, known = latest.get(centre, (oldest, b""))
                try:
                    _, number, content = keys.open(CENTRE, f"decisions/{centre}", message.payload)
                    if number <= last:
                        raise Dropped("replayed")
                except Dropped as dropped:
                    summary["dropped"][dropped.args[0]] += 1
                    continue
                latest[centre], found = (number, content), json.loads(content)
                if content != known and found.get("decision", True):
                    summary["decisions"] += 1
                    on_decision({"centre": centre, **found})
    return summary
