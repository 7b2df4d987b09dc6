"""How large a payload a broker carries: what it says, and what resent reports suggest."""

import time
from collections.abc import Sequence

from netsim.mqtt.sealing import HEADER_SIZE, SEALED
from netsim.mqtt.wire import MAX_PAYLOAD

_SMALLEST_GUESS = 512
_HEAD = 64
"""A report's first bytes hold its boot and its number, so they are the same when it is resent."""
_TRIES, _HOLD_SECONDS, _MOST_TOPICS = 3, 30.0, 10_000


class PayloadLimit:
    """The most bytes that a payload should have.

    A broker may drop a large message, or hang up, without a reason. So the limit halves when one
    is sent a third time. An absent centre looks the same, so it doubles again as reports pass.
    """

    def __init__(self) -> None:
        self.stated = MAX_PAYLOAD
        """What the broker has announced or shown."""
        self._guess, self._growing, self._hold_until = MAX_PAYLOAD, False, 0.0
        self._latest: dict[str, tuple[bytes, int, int]] = {}
        """A topic's last head, how often it was sent, and under which guess."""

    @property
    def value(self) -> int:
        """The limit, in bytes."""
        return min(self.stated, self._guess)

    def note(self, messages: Sequence[tuple[str, bytes]]) -> None:
        """Learn from the topics and payloads that are being sent."""
        latest, guess = self._latest, self._guess
        for topic, payload in messages:
            if len(payload) <= _SMALLEST_GUESS and topic not in latest:
                continue
            head, tries, under = latest.get(topic, (b"", 0, 0))
            if head != (own := payload[: HEADER_SIZE if payload[:1] == SEALED else _HEAD]):
                tries = 0
                if under == self._guess < MAX_PAYLOAD and time.monotonic() >= self._hold_until:
                    self._guess = min(2 * self._guess, MAX_PAYLOAD)
                    self._growing = self._guess < MAX_PAYLOAD
            elif tries + 1 >= _TRIES and len(payload) > _SMALLEST_GUESS:
                self._shrink(len(payload))
                tries = 0
            latest[topic] = own, tries + 1, guess
        if len(latest) > _MOST_TOPICS:
            latest.clear()

    def _shrink(self, size: int) -> None:
        if self._growing:  # Smaller ones passed just now, so this limit is real.
            self._hold_until = time.monotonic() + _HOLD_SECONDS
        self._guess, self._growing = min(self._guess, max(size // 2, _SMALLEST_GUESS)), False
