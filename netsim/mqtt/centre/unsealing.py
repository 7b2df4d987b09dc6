"""Opens keyed meters' reports, tells them from recordings of earlier ones, and seals the answers.

Invariants:
- Numbers keep a symbol from counting twice in one journal. Time keeps it out of any later one: a
  report counts only if it was sealed after the journal began, and not before its sender's last.
- A true report is always answered, with this centre's time. So a meter needs no clock of its own.
"""

import time
from collections.abc import Container

from netsim.mqtt.sealing import CLOCK_TOLERANCE, MICROSECOND, Dropped, Key, Keys, Payload
from netsim.mqtt.wire import SlotMessage, pack_ack, unpack_report

REJECTIONS = ("unsealed", "wrong_key", "revoked", "forged", "replayed", "stale")

Sealing = tuple[Key, float]
"""A report's key, and when it was sealed."""


class Unsealer:
    """A centre's side of `cipher = "keyed"`."""

    def __init__(self, keys: Keys, groups: Container[int], began: float | None = None) -> None:
        """`began` is when the journal first took keyed reports. By default, now."""
        self.keys, self.groups, self._started = keys, groups, time.time()
        self._began = self._started if began is None else began
        self._now = 0
        """The time in this turn's answers."""
        self._latest: dict[str, float] = {}
        self._asking: dict[tuple[str, str], tuple[Key, int]] = {}
        """The key and the number of each sensor and boot's report, since the last `forget`."""

    def open(
        self, sensor: str, payload: Payload, now: float, levels: int, stamped: bool
    ) -> tuple[SlotMessage, Sealing]:
        """A report, and what `objection` needs. It raises `Dropped` for anything else."""
        key, seq, content = self.keys.open(sensor, f"reports/{sensor}", payload)
        report, microseconds = unpack_report(seq, content, levels, stamped)
        if (sealed := microseconds * MICROSECOND) < now and "age" in report:
            report["age"] += now - sealed  # It may have been held back on the way.
        return report, (key, sealed)

    def objection(
        self, sensor: str, report: SlotMessage, sealing: Sealing, now: float, new: bool
    ) -> Dropped | None:
        """Why a true report must not count. `new` says that it has numbers that are not stored."""
        (key, sealed), stream = sealing, (sensor, report["boot"])
        latest = self._latest.get(sensor)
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
            self._latest[sensor], self._asking[stream] = (
                sealed if sealed < now else now,
                (key, report["seq"]),
            )
            return None
        self._asking.setdefault(stream, (key, report["seq"]))
        return found

    def answer(self, sensor: str, boot: str, following: int, refused: str | None) -> bytes | None:
        """One sealed answer to all of a boot's reports of this turn, and after that None."""
        if (asking := self._asking.pop((sensor, boot), None)) is None:
            return None
        self._now = self._now or self.keys.now()
        content = pack_ack(self._now, boot, following, refused)
        return asking[0].seal(f"acks/{sensor}", asking[1], content)

    def forget(self) -> None:
        """End a turn."""
        self._asking, self._now = {}, 0
