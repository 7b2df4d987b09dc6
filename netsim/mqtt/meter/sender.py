"""The meter's side of the protocol, for any number of meters on one connection.

Invariants:
- A symbol keeps its number and its value until it is acknowledged.
- A meter has one report in flight. So it sends at once when idle, and otherwise whatever has
  gathered by the time of the answer: batches grow with the load by themselves.
- A meter sends one boot at a time, the oldest first, and never returns to one.
- All meters together have at most WINDOW messages in flight, well under a broker's queue.
"""

import logging
import secrets
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any, Protocol

from agents.packet import MISSING
from netsim.mqtt.broker import Broker
from netsim.mqtt.client import Connection
from netsim.mqtt.sealing import Keys
from netsim.mqtt.wire import Dropped, ReportFormat, refusal_in

log = logging.getLogger(__name__)

LOST = -2
WINDOW = 400
_FIRST_TIMEOUT, _LONGEST_TIMEOUT = 0.5, 2.0
_REFUSALS_LOGGED = 20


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

    @property
    def max_payload(self) -> int:
        """The most bytes that one message may carry."""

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
    later: int = 0
    later_since: float = 0.0
    """The same for the symbols from number `later`."""
    has_holes: bool = False
    """Whether `held` may have LOST for a number that is skipped, or MISSING for a new boot."""
    ended: bool = False
    """Whether it gets no more symbols. The centre may know more of it than an old outbox does."""
    successor: "Stream | None" = None
    """The same meter's next boot, which waits for this one to be delivered."""

    def pass_holes(self) -> int:
        """Drop the holes that come first, and count them."""
        count = next((n for n, symbol in enumerate(self.held) if symbol >= 0), len(self.held))
        if MISSING in self.held[:count]:
            self.boot, self.first, self.sent, self.later = secrets.token_hex(8), 0, 0, 0
        else:
            self.first += count
        del self.held[:count]
        return count

    def batch(self, most: int) -> list[Any]:
        """The symbols of the next report."""
        held, most = self.held, min(most, self.report_format.most)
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
        """Without `acks`, a symbol is sent once and forgotten. By default it makes a Connection.

        A meter's streams come oldest first.
        """
        self._broker, self._acks, self._window = broker, acks, WINDOW
        self._streams: dict[str, Stream] = {}
        self._ready: deque[Stream] = deque()
        self._flying: dict[Stream, float] = {}
        self._timeout, self._connections = _FIRST_TIMEOUT, 0
        self._logged: set[str] = set()
        self.held = self.delivered = self.messages = self.timeouts = 0
        self.longest_wait = 0.0
        """The most seconds from the making of a symbol to its acknowledgement."""
        self.refusals: dict[str, str] = {}
        """Why the centre refuses each meter that it has not acknowledged since."""
        self.dropped: Counter[str] = Counter()
        """How many answers to keyed meters were not the centre's, by cause."""
        self._keys: Keys | None = None
        for stream in streams:
            self.register(stream)
        self.connection: Any = connection or Connection(broker, ack_topic(broker, [*self._streams]))

    def register(self, stream: Stream) -> None:
        """Take on a meter, or a meter's next boot. The connection must bring its answers."""
        self._window = min(self._window, WINDOW // stream.report_format.messages)
        self._keys = self._keys or stream.report_format.keys
        if stream.held:
            self.held, stream.since = self.held + len(stream.held), stream.since or time.monotonic()
        last = self._streams.get(stream.sensor)
        if last is None or not last.held:
            self._begin(stream)
        else:
            while last.successor:
                last = last.successor
            last.ended, last.successor = True, stream

    def add(self, stream: Stream, symbols: list[Any], now: float) -> None:
        """Give a meter new symbols to hold, which were made no earlier than `now`."""
        following = stream.first + len(stream.held)
        if not stream.held:
            stream.since = stream.later_since = now
            if self._streams[stream.sensor] is stream:
                self._ready.append(stream)
        elif stream.sent == following or stream.later <= stream.first:
            stream.later, stream.later_since = following, now
        stream.held += symbols
        self.held += len(symbols)

    def receive(self, seconds: float = 0.0) -> list[Stream]:
        """Take answers, waiting at most `seconds` for one. Returns the streams that they freed."""
        messages, now, freed = self.connection.poll(seconds), time.monotonic(), []
        for message in messages:
            stream = self._streams.get(message.topic.rpartition("/")[2])
            if stream is None or message.retain:
                continue
            try:
                ack = stream.report_format.answer(
                    stream.sensor, stream.boot, stream.first, message.payload
                )
            except Dropped as dropped:
                self.dropped[dropped.args[0]] += 1
                continue
            if ack is None:
                continue
            if "refused" in ack and (refusal := refusal_in(ack)):
                self._refused(stream.sensor, refusal)
                continue
            end = stream.first + len(stream.held)
            following = min(ack["next"], end) if stream.ended else ack["next"]
            if stream.first < following <= end:
                self._release(stream, following, now)
                self._timeout = _FIRST_TIMEOUT
                self.refusals.pop(stream.sensor, None)
                freed.append(stream)
        return freed

    def send(self) -> None:
        """Send what is new or overdue, as far as the window allows."""
        if self._keys:
            self._keys.refresh()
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
            count, report = self._report(stream, now)
            messages += report
            stream.sent, self._flying[stream] = stream.first + count, now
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

    @property
    def refusal(self) -> str | None:
        """Why the centre refuses a meter, if it does."""
        for sensor, sentence in self.refusals.items():
            others = len(self.refusals) - 1
            return (
                f"the centre refuses {sensor}{f' and {others:,} more' * bool(others)}: {sentence}"
            )
        return None

    @property
    def remedy(self) -> str:
        """What to do about silence. A broker need not say that its access rules drop a message."""
        if not self.connection.subscribed:
            return f"the broker at {self._broker} is away"
        reports, acks = (self._broker.topic(kind, "ID") for kind in ("reports", "acks"))
        return getattr(self.connection, "refusal", None) or (
            "start `netsim mqtt fuse` on a scenario with the same sensors"
            f"{' and a keyring that has this key' * bool(self._keys)}, and check that the "
            f"broker's access rules let this login write {reports} and read {acks}"
        )

    def _begin(self, stream: Stream) -> None:
        self._streams[stream.sensor] = stream
        if stream.held:
            self._ready.append(stream)

    def _report(self, stream: Stream, now: float) -> tuple[int, list[tuple[str, bytes]]]:
        """How many symbols fit the broker's limit, and their messages."""
        limit = self.connection.max_payload
        batch = stream.batch(max(1, limit // 2))  # No symbol takes less than two bytes.
        while True:
            messages = stream.report_format.compose(
                self._broker, stream.sensor, stream.boot, stream.first, batch, now - stream.since
            )
            longest = max([len(payload) for _, payload in messages])
            if longest <= limit or len(batch) == 1:
                return len(batch), messages
            batch = batch[: max(1, int(0.9 * len(batch) * limit / longest))]

    def _refused(self, sensor: str, sentence: str) -> None:
        self.refusals[sensor] = sentence
        if sentence not in self._logged and len(self._logged) < _REFUSALS_LOGGED:
            self._logged.add(sentence)
            log.warning("the centre refuses %s, whose symbols are kept: %s", sensor, sentence)

    def _release(self, stream: Stream, following: int, now: float) -> None:
        count = following - stream.first
        del stream.held[:count]
        stream.first = following
        self.held, self.delivered = self.held - count, self.delivered + count
        self.longest_wait = max(self.longest_wait, now - stream.since)
        if 0 < stream.later <= following:
            stream.since = stream.later_since
        landed = following >= stream.sent and self._flying.pop(stream, None) is not None
        if landed and stream.held:
            self._ready.append(stream)
        if stream.successor and not stream.held:
            self._begin(stream.successor)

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
