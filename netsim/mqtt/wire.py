"""The messages, as bytes and as values. docs/firmware.md is their specification."""

import math
import struct
from collections.abc import Sequence
from typing import Annotated, Any, NotRequired

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from agents.packet import SLOT_SHIFT, SYMBOL_MASK
from netsim.mqtt.broker import Broker
from netsim.mqtt.sealing import SEALED, Keys
from netsim.mqtt.sealing import Dropped as Dropped
from netsim.mqtt.sealing import Payload as Payload

MAX_PAYLOAD = 256 * 1024
MAX_BOOT = 256
MAX_SLOT = 70_000_000
"""Past the year 2100, even in slots of a minute."""

FRESH = 0.25
"""A report whose first symbol is younger than this many seconds need not give its age."""

UNKNOWN_AGE = 1e9
"""The age of a symbol that may have been made at any time."""

MAX_SEQ = 2**53
"""The largest whole number that every JSON library holds exactly."""

_Boot = Annotated[str, Field(max_length=MAX_BOOT)]
_Count = Annotated[int, Field(ge=0, le=MAX_SEQ)]


class ReportMessage(TypedDict):
    """A meter's successive symbols, from number `seq`."""

    boot: _Boot
    seq: _Count
    symbols: Annotated[list[_Count], Field(fail_fast=True)]
    first: NotRequired[_Count | None]
    design: NotRequired[Any]
    """The `public_digest` of the meter's scenario."""
    age: NotRequired[Any]
    """The seconds since its first symbol was made. It may be left out below FRESH."""


class SlotMessage(ReportMessage):
    """A home's report, with a slot for each symbol."""

    slots: NotRequired[
        Annotated[list[Annotated[int, Field(ge=0, le=MAX_SLOT)]], Field(fail_fast=True)]
    ]


class SideMessage(TypedDict):
    """A centre's own readings for a meter's successive symbols."""

    boot: _Boot
    seq: _Count
    readings: Annotated[list[Annotated[float, Field(ge=-1e100, le=1e100)]], Field(fail_fast=True)]
    first: NotRequired[_Count | None]


class Ack(TypedDict):
    """A centre's answer: it holds all of a boot's symbols before number `next`."""

    boot: _Boot
    next: _Count
    refused: NotRequired[Any]
    """A sentence on why the centre takes nothing from this boot. Then `next` frees nothing."""


_REPORT, _ACK = TypeAdapter(ReportMessage).validator, TypeAdapter(Ack).validator
_STAMPED, _SIDE = TypeAdapter(SlotMessage).validator, TypeAdapter(SideMessage).validator
_RANGE_ERRORS = ("greater_than_equal", "less_than_equal")
_LONGEST_REFUSAL = 400
_REPORT_HEAD, _ACK_HEAD = struct.Struct(">QQf8sB"), struct.Struct(">QQB")
"""Inside a seal: the time, `first`, `age` and `design`, or the time and `next`; a boot's length."""
_BOOT_AT, _NO_DESIGN, _SYMBOLS = _REPORT_HEAD.size, bytes(8), bytes(range(256))


def read_report(payload: Payload, levels: int, stamped: bool = False) -> SlotMessage:
    """The report of a sensor that has `levels` symbols. Keys that it does not know are ignored."""
    report: SlotMessage = _read(_STAMPED if stamped else _REPORT, payload)
    if max(report["symbols"], default=0) >= levels:
        raise Dropped("out_of_range", f"its symbols are 0 to {levels - 1}")
    if stamped and len(report.get("slots", ())) != len(report["symbols"]):
        raise Dropped("malformed", "a home's report needs `slots`, one for each symbol")
    return report


def read_side(payload: Payload, dim: int) -> SideMessage:
    """Side readings, `dim` for each symbol. It raises `Dropped` for anything else."""
    side: SideMessage = _read(_SIDE, payload)
    if len(side["readings"]) % dim:
        raise Dropped("malformed", f"each symbol needs {dim} side readings")
    return side


def _read(validator: Any, payload: Payload) -> Any:
    try:
        message = validator.validate_json(payload, strict=True)
    except ValidationError as error:
        if payload[:1] == SEALED:
            raise Dropped("malformed", "it is sealed, but has no cipher in this scenario") from None
        faults = error.errors(include_input=False)
        in_form = all(each["type"] in _RANGE_ERRORS for each in faults)
        cause = ": ".join([*map(str, faults[0]["loc"][:1]), faults[0]["msg"]])
        raise Dropped("out_of_range" if in_form else "malformed", cause) from None
    if (message.get("first") or 0) > message["seq"]:
        raise Dropped("out_of_range", "`first` is above `seq`")
    return message


def unpack_report(seq: int, content: bytes, levels: int, stamped: bool) -> tuple[SlotMessage, int]:
    """As `read_report`, for what a seal holds. It also gives the time of the sealing."""
    try:
        sealed, first, age, design, length = _REPORT_HEAD.unpack_from(content)
        if (start := _BOOT_AT + length) > len(content):
            raise ValueError
        boot, body = content[_BOOT_AT:start].decode(), content[start:]
        report: Any = {"boot": boot, "seq": seq, "first": first, "symbols": body}
        if stamped:
            count = len(body) // 5
            report["slots"] = struct.unpack(f">{count}I", body[count:])
            report["symbols"] = body = body[:count]
        if age >= 0:
            report["age"] = age
        if design != _NO_DESIGN:
            report["design"] = design.decode()
    except (struct.error, ValueError):
        raise Dropped("malformed", "what its seal holds is not laid out as a report") from None
    if not first <= seq <= MAX_SEQ or (stamped and max(report["slots"], default=0) > MAX_SLOT):
        raise Dropped("out_of_range", "`first` is above `seq`, or a number is too large")
    if body.lstrip(_SYMBOLS[:levels]):
        raise Dropped("out_of_range", f"its symbols are 0 to {levels - 1}")
    return report, sealed


def pack_ack(now: int, boot: str, following: int, refused: str | None) -> bytes:
    """What the seal of an answer holds."""
    name = boot.encode()
    content = _ACK_HEAD.pack(now, following, len(name)) + name
    return content + refused.encode() if refused else content


def read_ack(payload: Payload) -> Ack | None:
    """An acknowledgement, or None for anything else."""
    try:
        return _ACK.validate_json(payload, strict=True) if len(payload) <= MAX_PAYLOAD else None
    except ValidationError:
        return None


def refusal_in(ack: Ack) -> str | None:
    """An answer's refusal, as one short line that is safe to print.

    >>> refusal_in({"boot": "a41f", "next": 0, "refused": "not\\nnow"})
    'not now'
    """
    if not (refused := ack.get("refused")):
        return None
    return "".join(c if c.isprintable() else " " for c in str(refused)[:_LONGEST_REFUSAL])


def report_payload(boot: str, first: int, symbols: list[int], **more: Any) -> bytes:
    """A report that starts at the oldest symbol that its meter holds.

    >>> report_payload("a41f", 128, [1, 0, 1])
    b'{"boot":"a41f","seq":128,"first":128,"symbols":[1,0,1]}'
    """
    return to_json({"boot": boot, "seq": first, "first": first, "symbols": symbols, **more})


def _side_payload(boot: str, first: int, readings: list[float]) -> bytes:
    return to_json({"boot": boot, "seq": first, "first": first, "readings": readings})


def ack_payload(boot: str, following: int, refused: str | None = None) -> bytes:
    """The acknowledgement of a boot's symbols before number `following`, with any refusal."""
    return to_json({"boot": boot, "next": following} | ({"refused": refused} if refused else {}))


_LONGEST_READING = 30


class ReportFormat:
    """Bare symbols."""

    most = 16_384
    """Symbols in one report."""
    messages = 1
    """Messages for one report."""

    def __init__(self, design: str | None = None, keys: Keys | None = None) -> None:
        """`design` is the `public_digest` that every report carries. With `keys` all is sealed."""
        self.design, self.keys = design, keys

    def compose(
        self, broker: Broker, sensor: str, boot: str, first: int, batch: list[Any], age: float = 0.0
    ) -> list[tuple[str, bytes]]:
        """The topics and payloads that carry a batch, whose first symbol has number `first`."""
        fields, topic = self._contents(batch), broker.topic("reports", sensor)
        if keys := self.keys:  # All is of fixed width: the length shows only how many there are.
            name, slots, design = (
                boot.encode(),
                fields.get("slots", ()),
                (self.design or "").encode(),
            )
            head = _REPORT_HEAD.pack(keys.now(), first, min(age, UNKNOWN_AGE), design, len(name))
            content = (
                head + name + bytes(fields["symbols"]) + struct.pack(f">{len(slots)}I", *slots)
            )
            return [(topic, keys.newest(sensor).seal(f"reports/{sensor}", first, content))]
        if self.design:
            fields["design"] = self.design
        if age >= FRESH:
            fields["age"] = math.ceil(min(age, UNKNOWN_AGE) * 100) / 100
        return [(topic, report_payload(boot, first, **fields))]

    def answer(self, sensor: str, boot: str, first: int, payload: Payload) -> Ack | None:
        """An answer to a boot that holds the numbers from `first`, or None.

        Under a cipher it raises `Dropped` for one that the centre did not seal. A recording of an
        answer to an earlier report can neither refuse nor set the clock.
        """
        if not self.keys:
            ack = read_ack(payload)
            return ack if ack and ack["boot"] == boot else None
        _, seq, content = self.keys.open(sensor, f"acks/{sensor}", payload)
        try:
            now, following, length = _ACK_HEAD.unpack_from(content)
        except struct.error:
            raise Dropped("malformed") from None
        answered, refused = content[_ACK_HEAD.size :][:length], content[_ACK_HEAD.size + length :]
        if answered != boot.encode() or (refused and seq != first):
            return None
        if seq == first:
            self.keys.set_clock(now)
        return {"boot": boot, "next": following, "refused": refused.decode(errors="replace")}

    def _contents(self, batch: list[Any]) -> dict[str, Any]:
        return {"symbols": batch}


class SlotFormat(ReportFormat):
    """Symbols with their time slots."""

    def _contents(self, batch: list[Any]) -> dict[str, Any]:
        return {
            "symbols": [each & SYMBOL_MASK for each in batch],
            "slots": [each >> SLOT_SHIFT for each in batch],
        }


class SideFormat(ReportFormat):
    """Pairs of a symbol and its side readings, [centre][dimension], which only an emulation has."""

    def __init__(self, centres: Sequence[str], dim: int, design: str | None = None) -> None:
        super().__init__(design)
        self._centres, self.messages = centres, 1 + len(centres)
        self.most = max(1, MAX_PAYLOAD // (_LONGEST_READING * dim))

    def compose(
        self, broker: Broker, sensor: str, boot: str, first: int, batch: list[Any], age: float = 0.0
    ) -> list[tuple[str, bytes]]:
        """The topics and payloads that carry a batch, whose first symbol has number `first`."""
        sides = [
            (
                broker.topic(f"side/{centre}", sensor),
                _side_payload(boot, first, [value for _, own in batch for value in own[number]]),
            )
            for number, centre in enumerate(self._centres)
        ]
        return sides + super().compose(broker, sensor, boot, first, batch, age)

    def _contents(self, batch: list[Any]) -> dict[str, Any]:
        return {"symbols": [each[0] for each in batch]}
