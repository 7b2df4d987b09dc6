"""The meter's side of the protocol, for any number of meters on one connection.

Invariants:
- A symbol keeps its number and its value until it is acknowledged.
- A meter has one report in flight. So it sends at once when idle, and otherwise whatever has
  gathered by the time of the answer: batches grow with the load by themselves.
- All meters together have at most WINDOW messages in flight, well under a broker's queue.
"""

import secrets
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any, Protocol

from agents.packet import MISSING
from netsim.mqtt.broker import Broker
from netsim.mqtt.client import Connection
from netsim.mqtt.wire import ReportFormat, read_ack

LOST = -2
WINDOW = 400
_FIRST_TIMEOUT, _LONGEST_TIMEOUT = 0.5, 2.0


class Transport(Protocol):
    """What a sender needs of a connection that is subscribed to its `ack_topic`."""

    @property
    def subscribed(self) -> bool:
        """Whether acknowledgements can arrive."""

    @property
    def congested(self) -> bool:
        """Whether earlier messages are still waiting to be written."""

    @property
    def count(self) -> int:
        """How many times it has connected."""

    def poll(self, seconds: float, /) -> Sequence[Any]:
        """The messages that have arrived, each with a `topic`, a `payload` and `retain`."""

    def publish(self, messages: list[tuple[str, bytes]], /) -> None:
        """Send topics and payloads."""


def ack_topic(broker: Broker, meters: Sequence[str]) -> str:
    """The one subscription that brings these meters' acknowledgements."""
    return broker.topic("acks", meters[0] if len(meters) == 1 else "+")


@dataclass(slots=True, eq=False)
class Stream:
    """One boot of one meter."""

    sensor: str
    boot: str
    report_format: ReportFormat
    first: int = 0
    """The number of the oldest symbol that is held."""
    held: list[Any] = field(default_factory=list)
    sent: int = 0
    """The number after the last one in flight."""
    since: float = 0.0
    """When the oldest held symbol was made, or a little before."""
    following_since: float = 0.0
    """The same for the oldest one that is not in flight."""
    has_holes: bool = False
    """Whether `held` may have LOST for a number that is skipped, or MISSING for a new boot."""

    def pass_holes(self) -> int:
        """Drop the holes that come first, and count them."""
        count = next((n for n, symbol in enumerate(self.held) if symbol >= 0), len(self.held))
        if MISSING in self.held[:count]:
            self.boot, self.first, self.sent = secrets.token_hex(8), 0, 0
        else:
            self.first += count
        del self.held[:count]
        return count

    def batch(self) -> list[Any]:
        """The symbols of the next report."""
        held, most = self.held, self.report_format.most
        return list(takewhile((0).__le__, islice(held, most))) if self.has_holes else held[:most]


class Sender:
    """Sends meters' symbols, and resends them until they are acknowledged."""

    def __init__(
        self,
        broker: Broker,
        streams: Iterable[Stream],
        acks: bool = True,
        connection: Transport | None = None,
    ) -> None:
        """Without `acks`, a symbol is sent once and forgotten. By default it makes a Connection."""
        self._streams = {stream.sensor: stream for stream in streams}
        self.connection: Any = connection or Connection(broker, ack_topic(broker, [*self._streams]))
        self._broker, self._acks = broker, acks
        self._window = WINDOW // max(
            stream.report_format.messages for stream in self._streams.values()
        )
        self._ready = deque(stream for stream in self._streams.values() if stream.held)
        self._flying: dict[Stream, float] = {}
        self._timeout, self._connections = _FIRST_TIMEOUT, 0
        self.held = sum(len(stream.held) for stream in self._ready)
        self.delivered = self.messages = self.timeouts = 0
        self.longest_wait = 0.0
        """The most seconds from the making of a symbol to its acknowledgement."""
        for stream in self._ready:
            stream.since = stream.following_since = time.monotonic()

    def add(self, stream: Stream, symbols: list[Any], now: float) -> None:
        """Give a meter new symbols to hold."""
        if not stream.held:
            self._ready.append(stream)
            stream.since = now
        elif stream.sent == stream.first + len(stream.held):
            stream.following_since = now
        stream.held += symbols
        self.held += len(symbols)

    def receive(self, seconds: float = 0.0) -> None:
        """Take acknowledgements, waiting at most `seconds` for the first."""
        messages, now = self.connection.poll(seconds), time.monotonic()
        for message in messages:
            stream = self._streams.get(message.topic.rpartition("/")[2])
            if stream is None or message.retain or not (ack := read_ack(message.payload)):
                continue
            if ack["boot"] == stream.boot and 0 < ack["next"] - stream.first <= len(stream.held):
                self._release(stream, ack["next"], now)
                self._timeout = _FIRST_TIMEOUT

    def send(self) -> None:
        """Send what is new or overdue, as far as the window allows."""
        if not self.connection.subscribed or self.connection.congested:
            return
        now, messages = time.monotonic(), []
        self._recall(now)
        for _ in range(min(len(self._ready), self._window - len(self._flying))):
            stream = self._ready.popleft()
            if stream.has_holes and stream not in self._flying:
                self.held -= stream.pass_holes()
            if not stream.held or stream in self._flying:
                continue  # A late answer emptied it while it queued.
            report_format, batch = stream.report_format, stream.batch()
            messages += report_format.compose(
                self._broker, stream.sensor, stream.boot, stream.first, batch
            )
            stream.sent, self._flying[stream] = stream.first + len(batch), now
            if not self._acks:
                self._release(stream, stream.sent, now)
        self.messages += len(messages)
        self.connection.publish(messages)

    @property
    def can_send(self) -> bool:
        """Whether a report is ready, and the window has room for it."""
        free = self.connection.subscribed and not self.connection.congested
        return free and bool(self._ready) and len(self._flying) < self._window

    def waiting_for(self) -> float:
        """How many seconds the oldest unacknowledged symbol has waited."""
        now = time.monotonic()
        return now - min((s.since for s in (*self._flying, *self._ready) if s.held), default=now)

    def _release(self, stream: Stream, following: int, now: float) -> None:
        count = following - stream.first
        del stream.held[:count]
        stream.first = following
        self.held, self.delivered = self.held - count, self.delivered + count
        self.longest_wait = max(self.longest_wait, now - stream.since)
        if following >= stream.sent:
            stream.since = max(stream.since, stream.following_since)
            if self._flying.pop(stream, None) is not None and stream.held:
                self._ready.append(stream)

    def _recall(self, now: float) -> None:
        """Queue again what was not answered in time, or was sent over an earlier connection."""
        reconnected, self._connections = (
            self._connections != self.connection.count,
            self.connection.count,
        )
        overdue = []
        for stream, sent_at in self._flying.items():
            if not reconnected and now - sent_at < self._timeout:
                break
            overdue.append(stream)
        for stream in overdue:
            del self._flying[stream]
        self._ready += overdue
        if overdue and not reconnected:
            self.timeouts += len(overdue)
            self._timeout = min(1.5 * self._timeout, _LONGEST_TIMEOUT)
