"""When to connect again, and what a broker's repeated hang-ups mean."""

import logging
from collections.abc import Iterable

from netsim.mqtt.broker import Broker
from netsim.mqtt.framing import Message

log = logging.getLogger(__name__)

FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_BRIEF_SECONDS, _EVICTIONS, _STRIKES = 10.0, 3, 2


def next_pause(pause: float, ever_connected: bool) -> float:
    """The seconds to wait after one more failure to connect."""
    return min(max(2 * pause, FIRST_PAUSE), _LONGEST_PAUSE if ever_connected else 1.0)


class Evictions:
    """Notices another process under one's client id. The broker lets each evict the other."""

    def __init__(self, broker: Broker, name: str) -> None:
        self._broker, self._name = broker, name
        self._in_a_row, self._settled, self._told = 0, False, False

    def note(self, lasted: float | None, certain: bool = False, may_stop: bool = False) -> None:
        """Note a hang-up after some seconds, or with None a failure of another kind.

        With `may_stop`, a process that has never kept a connection gives way, by `InputError`.
        """
        if lasted is None:
            self._in_a_row = 0
            return
        self._settled |= lasted >= _BRIEF_SECONDS
        self._in_a_row = self._in_a_row + 1 if lasted < _BRIEF_SECONDS else 1
        if self._told or not (certain or self._in_a_row >= _EVICTIONS):
            return
        error = self._broker.refused(
            f"it hangs up, {'because' if certain else 'as it does when'} another process uses "
            f"the client id {self._name!r}; give each its own --client-id"
        )
        if may_stop and not self._settled:
            raise error
        self._told = True
        log.warning("%s", error)


class OptionalTopics:
    """Topics that are both read and written. Some brokers deny a message by hanging up."""

    def __init__(self, topics: Iterable[str]) -> None:
        self.topics = frozenset(topics)
        self._strikes = dict.fromkeys(self.topics, 0)
        """For each that has never been heard, the hang-ups after a message on it."""
        self._tried: set[str] = set()

    def may_send(self, topic: str) -> bool:
        """Whether to send on one of them. If so, it is taken to be sent."""
        if topic in self._strikes:
            self._tried.add(topic)
        return self._strikes.get(topic, 0) < _STRIKES

    def hear(self, messages: list[Message]) -> None:
        """Note what has arrived."""
        for topic in self._tried and self._tried & {message.topic for message in messages}:
            self._tried.remove(topic)
            del self._strikes[topic]

    def hung_up(self) -> None:
        """Note a lost connection."""
        while self._tried:
            self._strikes[self._tried.pop()] += 1
