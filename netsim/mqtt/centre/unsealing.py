"""Opens keyed meters' messages, tells them from recordings of earlier ones, and seals the answers.

Invariants:
- Numbers keep a symbol from counting twice in one journal. Time keeps it out of any later one: a
  message counts only if it was sealed after the journal began, and not before its sender's last.
- A true report is always answered, with this centre's time. So a meter needs no clock of its own.
"""

import time
from collections.abc import Container
from typing import Any

from netsim.mqtt.sealing import CLOCK_TOLERANCE, MICROSECOND, Dropped, Key, Keys, Payload
from netsim.mqtt.wire import pack_ack, unpack_report

REJECTIONS = ("unsealed", "wrong_key", "revoked", "forged", "replayed", "stale")

Sealing = tuple[str, Key, float]
"""A message's place, its key, and when it was sealed."""


class Unsealer:
    """A centre's side of `cipher = "keyed"`."""

    def __init__(self, keys: Keys, groups: Container[int], began: float | None = None) -> None:
        """`began` is when the journal first took keyed reports. By default, now."""
        self.keys, self.groups, self._started = keys, groups, time.time()
        self._began = self._started if began is None else began
        self._latest: dict[str, float] = {}
        self._asking: dict[tuple[str, str], tuple[Key, int]] = {}
        """The key and the number of each sensor and boot's message, since the last `forget`."""

    def open(
        self, kind: str, sensor: str, payload: Payload, now: float, homes: bool = False
    ) -> tuple[Any, Sealing]:
        """A report or side message, and what `objection` needs. It raises `Dropped`."""
        key, seq, content = self.keys.open(sensor, place := f"{kind}/{sensor}", payload)
        message, microseconds = unpack_report(seq, content, homes, kind != "reports")
        if (sealed := microseconds * MICROSECOND) < now and "age" in message:
            message["age"] += now - sealed  # It may have been held back on the way.
        return message, (place, key, sealed)

    def objection(
        self, sensor: str, message: Any, sealing: Sealing, now: float, new: bool
    ) -> Dropped | None:
        """Why a true message must not count. `new` says that it has numbers that are not stored."""
        (place, key, sealed), stream = sealing, (sensor, message["boot"])
        latest = self._latest.get(place)
        # This clock may have been set back since the journal began.
        began = self._began if self._began <= now else now - CLOCK_TOLERANCE
        if not began <= sealed <= now + CLOCK_TOLERANCE:
            found = Dropped(
                "stale", "it is from before this journal, or its sender's clock is not yet set"
            )
        elif (
            (latest is not None and sealed < latest <= now)
            if new
            else sealed <= (latest or self._started)
        ):
            found = Dropped("replayed")
        else:
            self._latest[place], self._asking[stream] = min(sealed, now), (key, message["seq"])
            return None
        self._asking.setdefault(stream, (key, message["seq"]))
        return found

    def answer(self, sensor: str, boot: str, following: int, refused: str | None) -> bytes | None:
        """One sealed answer to all of a boot's messages of this turn, and after that None."""
        if (asking := self._asking.pop((sensor, boot), None)) is None:
            return None
        content = pack_ack(self.keys.now(), boot, following, refused)
        return asking[0].seal(f"acks/{sensor}", asking[1], content)

    def forget(self) -> None:
        """End a turn."""
        self._asking.clear()
