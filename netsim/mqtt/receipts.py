"""Which messages go at QoS 1, so that an MQTT 5 broker says whether it takes them.

At QoS 0 a broker drops what it refuses in silence, and a receipt for every message is slow.
"""

import time

_IN_FLIGHT, _SECONDS_BETWEEN_ROUNDS = 4, 5.0


class Receipts:
    """Asks for one on each topic every few seconds, and for a payload that is the largest yet."""

    def __init__(self, most: int = 0) -> None:
        """`most` is how many unanswered QoS 1 messages the broker allows."""
        self._most, self._mid, self._largest = min(most, _IN_FLIGHT), 0, 0
        self._asked: set[str] = set()
        self._round = time.monotonic()
        self.awaited: dict[int, tuple[str, int]] = {}
        """The topic and the payload's size, by packet id, oldest first."""

    def start_batch(self) -> None:
        """Call before the messages that are sent together."""
        if (now := time.monotonic()) - self._round >= _SECONDS_BETWEEN_ROUNDS:
            self._asked, self._round = set(), now

    def packet_id(self, topic: str, size: int) -> int:
        """The id for this message, or 0 if it goes at QoS 0."""
        if len(self.awaited) >= self._most or (size <= self._largest and topic in self._asked):
            return 0
        self._asked.add(topic)
        self._mid = self._mid % 65_535 + 1
        self.awaited[self._mid] = topic, size
        return self._mid

    def carried(self, size: int) -> None:
        """Note that a payload of this size was not too large."""
        self._largest = max(self._largest, size)
