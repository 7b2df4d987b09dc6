"""Only one centre may acknowledge, since a meter forgets what any of them has stored.

A centre asks before it starts, and any other answers. Nothing is retained, so one that was killed
leaves nothing behind. Each also announces itself every second, which parts two that could not hear
each other at first: the younger one stops.

Where all meters are keyed, calls are sealed, and one counts only if it names the centre that hears
it. So neither a stranger nor a recording can stop a centre.
"""

import logging
import os
import secrets
import socket
import time
from collections import deque
from pathlib import Path

from pydantic import BaseModel, ValidationError

from netsim.errors import InputError
from netsim.io.keyring import CENTRE
from netsim.mqtt.broker import Broker
from netsim.mqtt.client import Connection, Message
from netsim.mqtt.sealing import Dropped, Keys

log = logging.getLogger(__name__)

ASKING_SECONDS = 0.6
_SECONDS_BETWEEN_CALLS, _LONGEST_NAME, _MOST_HEARD = 1.0, 200, 16
_PLACE = "centre/presence"


class _Call(BaseModel):
    token: str
    name: str
    seconds: float | None
    """How long it has been acknowledging; None while it asks."""
    heard: list[str] = []
    """The tokens of the latest calls that it has had."""


def presence_topic(broker: Broker) -> str:
    """Where centres announce themselves."""
    return broker.topic("centre", "presence")


class Presence:
    """One acknowledging centre's calls."""

    def __init__(self, connection: Connection, journal: Path, keys: Keys | None = None) -> None:
        self._keys, self._heard = keys, deque[str](maxlen=_MOST_HEARD)
        self._connection, self.topic = connection, presence_topic(connection.broker)
        self._token = secrets.token_hex(8)
        self._name = f"process {os.getpid()} on {socket.gethostname()}, with {journal.name}"
        self._since: float | None = None
        self._called, self._echoed = -_SECONDS_BETWEEN_CALLS, False

    def begin(self) -> None:
        """Note that nobody answered."""
        self._since = time.monotonic()
        self._call()
        if not self._echoed:
            log.warning(
                "a second centre could not be noticed: let this one read and write %s", self.topic
            )

    def keep_calling(self) -> None:
        """Call again when that is due."""
        pause = _SECONDS_BETWEEN_CALLS if self._since else ASKING_SECONDS / 4
        if time.monotonic() - self._called >= pause:
            self._call()

    def hear(self, message: Message) -> None:
        """Take a call. It raises `InputError` if the other centre has the better claim."""
        try:
            keys, payload = self._keys, message.payload
            other = _Call.model_validate_json(
                keys.open(CENTRE, _PLACE, payload)[2] if keys else payload
            )
        except (ValidationError, Dropped):
            return
        if other.token == self._token or message.retain:
            self._echoed |= not message.retain
            return
        if keys and other.token not in self._heard:
            self._heard.append(other.token)
        if _rank(other) > _rank(self._own()) and (not keys or self._token in other.heard):
            raise InputError(
                f"another centre is acknowledging at {self._connection.broker}: "
                f"{other.name[:_LONGEST_NAME]!r}. Each would take readings from the other, so stop "
                "it, or give this one --listen or another --prefix"
            )
        if self._since and time.monotonic() - self._called > ASKING_SECONDS / 8:
            self._call()

    def _own(self) -> _Call:
        seconds = self._since and time.monotonic() - self._since
        return _Call(token=self._token, name=self._name, seconds=seconds, heard=list(self._heard))

    def _call(self) -> None:
        self._called = time.monotonic()
        payload = self._own().model_dump_json().encode()
        if self._keys:
            payload = self._keys.newest(CENTRE).seal(_PLACE, 0, payload)
        self._connection.publish([(self.topic, payload)])


def _rank(call: _Call) -> tuple[float, str]:
    return -1 if call.seconds is None else call.seconds, call.token
