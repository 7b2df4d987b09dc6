"""Which symbols of a report a centre accepts. No socket and no file.

Invariants:
- Within one boot of one sensor, each number is accepted at most once, and in rising order.
- A number is skipped only if its meter says that it no longer holds it, or gaps are accepted.
- A symbol is passed on only with every running centre's side reading for its boot and number.
  What waits for those is unacknowledged, so its senders still hold it, and it may be forgotten.
- Memory grows with the scenario's sensors, never with the messages or the boots.
"""

import logging
from array import array
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

from agents.packet import SymbolBatch
from netsim.mqtt.centre.claims import REFUSALS, Claims
from netsim.mqtt.centre.unsealing import Unsealer
from netsim.mqtt.sealing import Keys
from netsim.mqtt.wire import (
    MAX_PAYLOAD,
    Dropped,
    Payload,
    ReportMessage,
    SideMessage,
    ack_payload,
    read_report,
    read_side,
)
from netsim.scenario.registry import SensorRegistry

MAX_WAITING = 2_000_000


@dataclass(slots=True)
class _Stretch:
    """One sender's values for the successive numbers from `seq`, `width` for each."""

    boot: str
    seq: int
    first: int
    width: int
    values: list[Any]

    @property
    def end(self) -> int:
        return self.seq + len(self.values) // self.width

    def take(self, start: int, end: int) -> list[Any]:
        """Those of these numbers. Earlier ones go too."""
        low, high = (start - self.seq) * self.width, (end - self.seq) * self.width
        taken, self.values, self.seq = self.values[low:high], self.values[high:], end
        return taken


class _Pairing:
    def __init__(self, centres: Sequence[str]) -> None:
        self._centres = centres
        self._stretches: dict[tuple[str, str | None], _Stretch] = {}
        self._waiting = 0

    def add_report(self, sensor: str, report: ReportMessage) -> bool:
        """Returns whether an earlier report still waits."""
        held = self._stretches.get((sensor, None))
        waits = bool(held and held.values)
        self._add((sensor, None), report, 1, report["symbols"])
        return waits

    def add_side(self, sensor: str, centre: str, side: SideMessage, dim: int) -> None:
        self._add((sensor, centre), side, dim, side["readings"])

    def pair(self, sensor: str) -> tuple[ReportMessage, dict[str, bytes]] | None:
        """The numbers that all have sent: as a report, and as each centre's readings."""
        keys = [(sensor, centre) for centre in (None, *self._centres)]
        parts = [self._stretches[key] for key in keys if key in self._stretches]
        if len(parts) < len(keys) or len({part.boot for part in parts}) > 1:
            return None
        start, end = max(part.seq for part in parts), min(part.end for part in parts)
        if start >= end:
            return None
        first = min(start, max(part.first for part in parts))
        self._waiting -= sum((end - part.seq) * part.width for part in parts)
        symbols, *sides = (part.take(start, end) for part in parts)
        report: ReportMessage = {
            "boot": parts[0].boot,
            "seq": start,
            "first": first,
            "symbols": symbols,
        }
        return report, dict(
            zip(self._centres, (array("d", s).tobytes() for s in sides), strict=True)
        )

    def _add(
        self,
        key: tuple[str, str | None],
        message: ReportMessage | SideMessage,
        width: int,
        values: list[Any],
    ) -> None:
        if not values:
            return
        if self._waiting > MAX_WAITING:
            self._stretches, self._waiting = {}, 0
        boot, seq, held = message["boot"], message["seq"], self._stretches.get(key)
        self._waiting -= len(held.values) if held else 0
        if held and held.boot == boot and held.seq <= seq <= held.end:
            held.values += values[(held.end - seq) * width :]
        else:
            held = self._stretches[key] = _Stretch(boot, seq, 0, width, list(values))
        held.first = message.get("first") or 0
        self._waiting += len(held.values)


log = logging.getLogger(__name__)

_SPARE_STREAMS = 1000


class Intake:
    """Turns messages into batches of new symbols, and counts the rest."""

    def __init__(
        self,
        registry: SensorRegistry,
        stored_next: Callable[[str, str], int],
        accept_gaps: bool,
        reserved: Container[str] = (),
        centres: Sequence[str] = (),
        claims: Claims | None = None,
        unsealer: Unsealer | None = None,
    ) -> None:
        """`reserved` sensors are simulated, so nobody on the wire may speak for them.

        Under a correlated source, a symbol waits for the side readings of all of `centres`.
        """
        self._pairing, self._known = _Pairing(centres), str(registry)
        self._registry, self._stored_next = registry, stored_next
        self._accept_gaps, self._reserved = accept_gaps, reserved
        self._claims, self._unsealer = claims, unsealer or Unsealer(Keys(), ())
        self.refusals: dict[tuple[str, str], str] = {}
        """Why each sensor and boot was refused, since the last `stored`."""
        self.is_fresh: Callable[[str, ReportMessage, float], bool] | None = None
        self.stale: set[tuple[str, str, int]] = set()
        """The sensor, boot and number of each batch that `is_fresh` turned down."""
        self._old: set[str] = set()
        self._next: dict[tuple[str, str], int] = {}
        self._groups: dict[str, int] = {}
        self._explained: set[str] = set()
        self.batches: list[SymbolBatch] = []
        self.counts: Counter[str] = Counter()
        self.heard: dict[str, float] = {}
        """When each sensor last sent a valid report."""

    def receive(self, sensor: str, payload: Payload, retained: bool, now: float) -> str | None:
        """Take a message from the wire. If it is a valid report, return its boot."""
        try:
            group, sealing = self._sender_of(sensor, payload, retained), None
            _, _, levels, side, home, _ = self._registry.groups[group]
            if group in self._unsealer.groups:
                report, sealing = self._unsealer.open(sensor, payload, now, levels, home)
            else:
                report = read_report(payload, levels, home)
        except Dropped as dropped:
            self._drop(sensor, dropped)
            return None
        boot = report["boot"]
        claims, end = self._claims, report["seq"] + len(report["symbols"])
        new = end > self.next_of(sensor, boot)
        if sealing and (objection := self._unsealer.objection(sensor, report, sealing, now, new)):
            self._drop(sensor, objection)
            return boot
        if (
            claims
            and new
            and (cause := claims.refusal(sensor, group, boot, report.get("design"), now))
        ):
            self.refusals[sensor, boot] = REFUSALS[cause]
            self._count(cause, "refused a report of %s: %s", sensor, REFUSALS[cause])
            return boot
        if self.is_fresh:
            (self._old.discard if self.is_fresh(sensor, report, now) else self._old.add)(sensor)
        if not side:
            slots = array("q", report.get("slots", ())).tobytes() if home else b""
            self.admit(sensor, group, report, now, slots)
            return report["boot"]
        self.heard[sensor] = now
        waited = self._pairing.add_report(sensor, report)
        if not self._admit_paired(sensor, group, now) and waited:
            hint = "each running centre needs its own on PREFIX/side/CENTRE/ID"
            self._say_once("unpaired", "symbols of %s wait for side readings; %s", sensor, hint)
        return report["boot"]

    def receive_side(
        self, centre: str, sensor: str, payload: Payload, retained: bool, now: float
    ) -> str | None:
        """Take a centre's side readings. If they complete a report, return its boot."""
        try:
            group = self._sender_of(sensor, payload, retained)
            if not (dim := self._registry.groups[group].side):
                raise Dropped("unknown_sensor", "its source has no side readings")
            side = read_side(payload, dim)
        except Dropped as dropped:
            self._drop(sensor, dropped)
            return None
        self._pairing.add_side(sensor, centre, side, dim)
        return side["boot"] if self._admit_paired(sensor, group, now) else None

    def admit(
        self,
        sensor: str,
        group: int,
        report: ReportMessage,
        now: float,
        slots: bytes = b"",
        sides: dict[str, bytes] | None = None,
    ) -> None:
        """Accept what is new in a valid report."""
        boot, seq, symbols = report["boot"], report["seq"], bytes(report["symbols"])
        self.heard[sensor] = now
        expected = self.next_of(sensor, boot)
        start = max(expected, seq if self._accept_gaps else report.get("first") or 0)
        if seq > start:
            hint = "a meter that cannot resend needs `first`, or --accept-gaps"
            self._count("early", "%s sent number %d before %d; %s", sensor, seq, start, hint)
            symbols, slots, sides = b"", b"", None
        elif seq < start:
            self.counts["repeats"] += (old := min(start - seq, len(symbols)))
            symbols, slots = symbols[old:], slots[8 * old :]
            old_bytes = 8 * old * self._registry.groups[group].side
            sides = sides and {centre: own[old_bytes:] for centre, own in sides.items()}
        if symbols or start > expected:
            gap = start - expected
            self.batches.append(
                SymbolBatch(
                    sensor,
                    boot,
                    group,
                    start,
                    gap,
                    now,
                    symbols,
                    slots,
                    b"".join(sides.values()) if sides else b"",
                )
            )
            self._next[sensor, boot] = start + len(symbols)
            if sensor in self._old:
                self.stale.add((sensor, boot, start))

    def next_of(self, sensor: str, boot: str) -> int:
        """The number that a sensor's boot should send next."""
        if (known := self._next.get((sensor, boot))) is None:
            known = self._next[sensor, boot] = self._stored_next(sensor, boot)
        return known

    def answers(self, reports: Sequence[tuple[str, str]]) -> list[tuple[str, bytes]]:
        """Each sensor's answer to its boot, which may be sent once `batches` are on the disk."""
        answers, groups, keyed = [], self._groups, self._unsealer.groups
        for sensor, boot in reports:
            content = boot, self.next_of(sensor, boot), self.refusals.get((sensor, boot))
            if groups[sensor] not in keyed:
                answers.append((sensor, ack_payload(*content)))
            elif sealed := self._unsealer.answer(sensor, *content):
                answers.append((sensor, sealed))
        return answers

    def stored(self) -> None:
        """Note that `batches` and `counts` are in the journal."""
        self._unsealer.forget()
        self.batches, self.counts, self.refusals = [], Counter(), {}
        if len(self._next) > 2 * len(self.heard) + _SPARE_STREAMS:
            self._next.clear()

    def _admit_paired(self, sensor: str, group: int, now: float) -> bool:
        if paired := self._pairing.pair(sensor):
            self.admit(sensor, group, paired[0], now, sides=paired[1])
        return bool(paired)

    def _sender_of(self, sensor: str, payload: Payload, retained: bool) -> int:
        """The group of a message's sensor."""
        if retained:
            raise Dropped("retained")
        if (group := self._groups.get(sensor)) is None:
            if sensor in self._reserved:
                raise Dropped("unknown_sensor", "it is simulated here")
            if (group := self._registry.group_of(sensor)) is None:
                raise Dropped("unknown_sensor", f"the sensors are {self._known}")
            self._groups[sensor] = group
        if len(payload) > MAX_PAYLOAD:
            raise Dropped("oversized")
        return group

    def _drop(self, sensor: str, dropped: Dropped) -> None:
        cause = "; ".join(dropped.args)
        self._count(dropped.args[0], "dropped a message of %.80r: %s", sensor, cause)

    def _count(self, reason: str, message: str, *details: object) -> None:
        self.counts[reason] += 1
        self._say_once(reason, f"{message} (more of this kind are only counted)", *details)

    def _say_once(self, reason: str, message: str, *details: object) -> None:
        if reason not in self._explained:
            self._explained.add(reason)
            log.warning(message, *details)
