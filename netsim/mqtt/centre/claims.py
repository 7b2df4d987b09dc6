"""Whether a report may speak for its meter: it has the centre's design, and the id to itself.

What is refused is not acknowledged, so its sender keeps it.
"""

from collections.abc import Sequence
from typing import Any

OTHER_DESIGN, SHARED_ID = "other_design", "shared_id"
REFUSALS = {
    OTHER_DESIGN: "its scenario has another quantizer or other slots than the centre's; give both "
    "the same file, and a gateway that holds such symbols a new outbox",
    SHARED_ID: "another device is reporting under this id; give each device an id of its own",
}

_RETURNS, _SECONDS, _QUICK_RETURNS, _BOOTS_KEPT = 5, 1.0, 15, 4
"""A boot's last reports may mix with the next one's. Two devices keep on taking turns."""


class Claims:
    """What a centre knows of who speaks for each meter."""

    def __init__(self, designs: Sequence[str], silences: Sequence[float]) -> None:
        """Each group has its public digest, and the seconds after which a meter is silent."""
        self._designs, self._silences = designs, silences
        self._latest: dict[str, str] = {}
        self._returns: dict[str, dict[str, tuple[int, float]]] = {}
        """How often each recent boot came back after another, and when it was first heard."""
        self._holders: dict[str, tuple[str, float]] = {}
        self._paces: dict[str, float] = {}
        self.refused: dict[str, tuple[str, float]] = {}
        """Why and when each meter was last refused."""

    def refusal(self, sensor: str, group: int, boot: str, design: Any, now: float) -> str | None:
        """The key in REFUSALS of a report that brings new symbols; None if it may be taken."""
        cause = None
        if design is not None and design != self._designs[group]:
            cause = OTHER_DESIGN
        elif self._latest.setdefault(sensor, boot) != boot or sensor in self._holders:
            cause = None if self._may_speak(sensor, group, boot, now) else SHARED_ID
        if cause:
            self.refused[sensor] = cause, now
        elif (last := self.refused.get(sensor)) and now - last[1] > self._patience(sensor, group):
            del self.refused[sensor]
        return cause

    def _patience(self, sensor: str, group: int) -> float:
        """A real device may report far less often than the scenario's period."""
        return max(self._silences[group], 3 * self._paces.get(sensor, 0))

    def _may_speak(self, sensor: str, group: int, boot: str, now: float) -> bool:
        """Of two boots that take turns, the elder keeps the id until it falls silent."""
        if held := self._holders.get(sensor):
            if boot == held[0]:
                self._latest[sensor], self._holders[sensor] = boot, (boot, now)
                return True
            if now - held[1] <= self._patience(sensor, group):
                return False
            self._latest[sensor] = boot
            del self._holders[sensor]  # Its turns are still counted, should it come back.
            return True
        latest = self._latest[sensor]
        returns = self._returns.setdefault(sensor, {latest: (0, now)})
        own, since = returns.get(boot, (-1, now))
        others, other_since = returns.get(latest, (0, now))
        returns[boot], seconds = (own + 1, since), now - max(since, other_since)
        if (turns := min(own + 1, others)) >= (_RETURNS if seconds >= _SECONDS else _QUICK_RETURNS):
            elder = next(each for each in returns if each in (boot, latest))
            self._holders[sensor] = elder, now
            self._paces.setdefault(sensor, seconds / turns)
            return boot == elder
        if len(returns) > _BOOTS_KEPT:
            del returns[next(each for each in returns if each != boot)]
        self._latest[sensor] = boot
        return True
