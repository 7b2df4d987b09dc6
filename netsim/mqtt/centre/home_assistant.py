"""Decisions and alarms as binary sensors of Home Assistant, by its MQTT discovery.

Nothing is retained, so no decision outlives its centre on the broker. The sensors are announced
again at Home Assistant's birth message, and their states are repeated before they expire.
"""

import hashlib
import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any
from urllib.parse import unquote

from pydantic_core import to_json

from netsim.engines.centres import Decision
from netsim.errors import InputError
from netsim.mqtt.centre.alarms import Home, note_verdicts
from netsim.mqtt.centre.journal import decision_row
from netsim.mqtt.client import Connection, Message

_SECONDS_BETWEEN_TURNS, _MESSAGES_A_TURN = 0.25, 250
_SECONDS_BETWEEN_REPEATS, _REPEATS_TO_EXPIRE = 60.0, 3
_SECONDS_TO_SUBSCRIBE = 3.0
"""Home Assistant misses a state that comes straight after its sensor's announcement."""
_STATES = {True: "ON", False: "OFF", None: "None"}
_Entity = tuple[str, str]
"""A centre and, under a fault model, a home."""


@dataclass(frozen=True)
class HomeAssistant:
    """How to announce. Home Assistant has no keys, so a keyed scenario needs `in_clear`."""

    prefix: str = "homeassistant"
    in_clear: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", self.prefix):
            raise InputError(f"{self.prefix!r} cannot be Home Assistant's discovery prefix")

    @property
    def birth_topic(self) -> str:
        """Where Home Assistant says that it has started."""
        return f"{self.prefix}/status"


class Announcer:
    """A sensor for each legitimate centre, which is on under H1, or one for each home's alarm."""

    def __init__(
        self,
        settings: HomeAssistant,
        connection: Connection,
        centres: Sequence[str],
        homes: Sequence[str],
        verdicts: Iterable[Decision],
    ) -> None:
        """`verdicts` are the first centre's so far."""
        self.topic, self._prefix, self._connection = (
            settings.birth_topic,
            settings.prefix,
            connection,
        )
        entities = [(centres[0], home) for home in homes] or [(name, "") for name in centres]
        self._names = {each: self._name(*each) for each in entities}
        self._lead, self._homes = centres[0], dict[str, Home]()
        note_verdicts(self._homes, verdicts)
        self._latest: dict[str, Decision] = {}
        self._made: Counter[tuple[str, int | None]] = Counter()
        self._unannounced: dict[_Entity, None] = {}
        self._changed: dict[_Entity, None] = {}
        self._pause = max(
            _SECONDS_BETWEEN_REPEATS, 4 * len(entities) * _SECONDS_BETWEEN_TURNS / _MESSAGES_A_TURN
        )
        self._connections, self._turn_due, self._repeat_due = 0, 0.0, math.inf
        self._announced = -math.inf

    def hear(self, message: Message) -> None:
        """Take a message of the birth topic."""
        if message.payload == b"online" and not self._unannounced:
            self._unannounced = dict.fromkeys(self._names)

    def take(self, decisions: Sequence[Decision], last: bool = False) -> None:
        """Publish a bounded part of what is due. Call it on every turn, and when the run ends."""
        own = (each for each in decisions if each.centre == self._lead)
        self._changed |= {(self._lead, home): None for home in note_verdicts(self._homes, own)}
        for each in (each for each in decisions if (each.centre, "") in self._names):
            self._latest[each.centre], self._changed[each.centre, ""] = each, None
            self._made[each.centre, each.hypothesis] += not each.doubt
        connection, now = self._connection, time.monotonic()
        if not connection.subscribed or (
            (now < self._turn_due or connection.congested) and not last
        ):
            return
        self._turn_due = now + _SECONDS_BETWEEN_TURNS
        # A broker that denies a topic by hanging up must not be provoked at each connection.
        if connection.count != self._connections and now - self._announced > self._pause:
            self._connections, self._announced = connection.count, now
            self._unannounced = dict.fromkeys(self._names)
        if self._unannounced:
            connection.publish([self._announcement(each) for each in _some(self._unannounced)])
            self._repeat_due = now + _SECONDS_TO_SUBSCRIBE
        elif now >= self._repeat_due:
            self._changed |= dict.fromkeys(self._names)
            self._repeat_due = now + self._pause
        connection.publish([self._state(each) for each in _some(self._changed)])

    def _name(self, *parts: str) -> str:
        """In the characters that discovery allows, and the same at every start."""
        parts = self._connection.broker.prefix, *filter(None, parts)
        plain = re.sub(r"[^a-zA-Z0-9]+", "_", " ".join(parts))[:60]
        return f"{plain}_{hashlib.sha256(to_json(parts)).hexdigest()[:10]}"

    def _state_topic(self, entity: _Entity) -> str:
        return self._connection.broker.topic(f"decisions/{entity[0]}", self._names[entity])

    def _announcement(self, entity: _Entity) -> tuple[str, bytes]:
        (centre, home), name, topic = entity, self._names[entity], self._state_topic(entity)
        config = {
            "name": unquote(home) or f"{centre} decides H1",
            "unique_id": name,
            "state_topic": topic,
            "value_template": "{{ value_json.state }}",
            "json_attributes_topic": topic,
            "expire_after": round(_REPEATS_TO_EXPIRE * self._pause),
            "device": {"identifiers": [self._name()], "name": self._connection.broker.prefix},
        }
        kind = {"device_class": "problem"} if home else {}
        return f"{self._prefix}/binary_sensor/{name}/config", to_json(config | kind)

    def _state(self, entity: _Entity) -> tuple[str, bytes]:
        centre, sensor = entity
        about: dict[str, Any] = {f"h{n}": self._made[centre, n] for n in (0, 1)}
        on = None
        if sensor:
            home = self._homes.get(sensor, Home())
            on, about = home.alarm, {"tests": home.tests, **home._asdict()}
        elif latest := self._latest.get(centre):
            on = None if latest.doubt else bool(latest.hypothesis)
            about |= {"doubt": latest.doubt} if latest.doubt else decision_row(latest)
        return self._state_topic(entity), to_json({"state": _STATES[on], **about})


def _some(waiting: dict[_Entity, None]) -> list[_Entity]:
    taken = list(islice(waiting, _MESSAGES_A_TURN))
    for each in taken:
        del waiting[each]
    return taken
