"""An ordinary device: where it publishes, and how its messages become a meter's symbols.

A `Device` is a frozen description, which many meters may share. An `Adapter` is one meter's state:

    adapter = Adapter(device, encoder, custom)  # `custom`, if any, wraps the scenario's `encoder`
    adapter.state = stored                      # {} or any of `Adapter.FACTS`
    try:
        symbols = adapter.take(payload, arrival)  # Unix seconds; none, one or several symbols
    except Dropped as dropped:
        reason = dropped.args[0]                  # to count under `skipped`
        hint = adapter.explain(reason, payload)   # slower: for the first of each kind
    stored = adapter.state                      # JSON; a skipped message may change it too
    adapter.forget()                            # when messages may have been missed

Retained and redelivered messages are the caller's to skip, and a custom encoder's symbols are the
caller's to check.
"""

import base64
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from agents.meters.encoding import HomeEncoder
from agents.registers import Register, Step
from agents.sensor import Encoder
from netsim.errors import InputError, check_positive, suggestion
from netsim.io.tables.times import SECOND_MS, as_datetime
from netsim.mqtt.broker import Broker, check_topic
from netsim.mqtt.meter import payloads
from netsim.mqtt.meter.clocks import DeviceClock, Pace, Time, parse_time
from netsim.mqtt.meter.presets import PRESETS, Preset
from netsim.mqtt.meter.slots import SlotMeans
from netsim.mqtt.wire import Dropped, Payload

log = logging.getLogger(__name__)

_COPIES_REMEMBERED = 8
_SHORTEST_SILENCE = 5 * SECOND_MS
_REMEDIES = {
    "not_json": "the payload is not JSON; read a bare number with no --pointer, and any other "
    "format with a decoder",
    "ambiguous_metric": "several numbers have that name; say under which --pointer to look",
    "decoder_failed": "the decoder raised an exception, or the uplink's frame is not base64",
    "no_time": "--time-pointer must find Unix, ISO 8601 or DSMR time from a clock that is set; "
    "set the device's clock, or drop the option to use the time of arrival",
    "copy": "its time and its number are those of an earlier message",
    "clock_jump": "its time does not follow the last; it is used if the next messages agree",
    "slot_passed": "the bit of its slot is already made",
    "register_start": "a first total, or a total of 0, ends no known use",
    "register_fell": "the total fell; later messages will tell a dip from a reset",
    "register_stale": "the total has stopped; later messages will tell a rest from a stale value",
    "register_jump": "the rise is unlike any so far; it is used if the next messages bear it out",
    "register_gap": "the rise spans a silence; if the device is just slow, give --hold",
}


@dataclass(frozen=True)
class Device:
    """Where a device publishes, and how its number becomes a reading."""

    topic: str
    pointer: str = ""
    """A JSON Pointer (RFC 6901). Empty if the whole payload is the number."""
    scale: float = 1.0
    register: bool = False
    """Whether the number is a running total, whose increases are the readings."""
    broker: Broker | str | None = None
    """By default, the one that the reports go to."""
    time_pointer: str | None = None
    """Where a message says when it was measured. By default that is when it arrives."""
    _: KW_ONLY
    preset: str | None = None
    """A kind of device, such as "tasmota". It finds watts, or with `register` kWh."""
    metric: str | None = None
    """The name of the number, wherever under `pointer` it is."""
    add: Sequence[str] = ()
    """Further numbers to add, such as the other phases: pointers, or names as for `metric`."""
    hold: float | None = None
    """For a device that reports on change: the most seconds for which a value stands."""
    decoder: Callable[[bytes], Any] | None = None
    """Turns a payload, or a LoRaWAN uplink's frame, into a number or a dict. None skips it."""

    def __post_init__(self) -> None:
        check_topic(self.topic, "the device's topic")
        object.__setattr__(self, "add", (self.add,) if isinstance(self.add, str) else (*self.add,))
        added = (each for each in self.add if each.startswith("/"))
        for pointer in (self.pointer, self.time_pointer or "", *added):
            payloads.check_pointer(pointer)
        if not math.isfinite(self.scale) or self.scale == 0:
            raise InputError(f"scale must be a finite number other than 0, not {self.scale}")
        check_positive(hold=self.hold)
        if self.preset is not None and self.preset not in PRESETS:
            raise InputError(f"no preset {self.preset!r}; {suggestion(self.preset, PRESETS)}")
        if self._preset.frame and not (self.pointer or self.metric or self.decoder):
            raise InputError(f"under {self.preset}, say which number to read with --metric NAME")

    def number_in(self, payload: Payload) -> float:
        """The number, not yet scaled.

        >>> Device("dsmr/json", "/power").number_in(b'{"power": "0.487"}')
        0.487
        """
        return float(self._number(self._documents(payload)[1]))

    def time_in(self, payload: Payload) -> Time | None:
        """When the message says that it was measured, or None if it is not asked to say."""
        return self._time(*self._documents(payload))

    @cached_property
    def _preset(self) -> Preset:
        return PRESETS[self.preset] if self.preset else Preset()

    def _documents(self, payload: Payload) -> tuple[Any, Any]:
        """The message, and what the decoder makes of it."""
        payloads.check_size(payload)
        if self.decoder is None:
            return (message := payloads.parse(payload)), message
        frame = self._preset.frame
        message = payloads.parse(payload) if frame else None
        text = payloads.value_at(message, frame) if frame else None
        try:
            decoded = self.decoder(base64.b64decode(text or "") if frame else bytes(payload))
        except Exception as error:  # One odd frame must not stop a gateway of many devices.
            raise Dropped("decoder_failed") from error
        if decoded is None:
            raise Dropped("no_value")
        return message, decoded

    def _number(self, document: Any) -> Decimal:
        preset = self._preset
        root = "" if self.decoder else preset.metrics
        if self.metric is not None:
            root = self.pointer or root

        def named(name: str) -> Decimal:
            return payloads.number(payloads.metric(payloads.value_at(document, root), name))

        if self.metric is not None:
            total = named(self.metric)
        elif self.pointer or self.decoder or not self.preset:
            total = payloads.number(payloads.value_at(document, self.pointer))
        else:
            total = (preset.energy if self.register else preset.power).read(document)
        for each in self.add:
            pointed = each.startswith("/")
            total += payloads.number(payloads.value_at(document, each)) if pointed else named(each)
        return total

    def _time(self, message: Any, decoded: Any) -> Time | None:
        pointer = self._preset.time if self.time_pointer is None else self.time_pointer
        if pointer is None:
            return None
        for document in (decoded, message):
            try:
                return parse_time(payloads.value_at(document, pointer))
            except Dropped:
                continue
        if self.time_pointer is None:
            return None
        raise Dropped("no_time")


class Adapter:
    """One device's messages as one meter's symbols.

    A home's encoder is given one reading for each whole slot, and any other each reading.
    """

    FACTS = ("encoder", "custom encoder", "device")
    """The keys of `state`. An outbox of version 1 has the first two as facts."""

    def __init__(self, device: Device, encoder: Encoder, custom: Encoder | None = None) -> None:
        self.device, self.custom, self._outer = device, custom, custom or encoder
        self._encoders: dict[str, Any] = {"encoder": encoder}
        if custom:
            self._encoders["custom encoder"] = custom
        hold = device.hold or device._preset.hold
        self._hold = None if hold is None else round(hold * SECOND_MS)
        self._scale, self._warned = Decimal(str(device.scale)), False
        self._register, self._pace, self._clock = Register(), Pace(), DeviceClock()
        self._recent: list[list[float]] = []
        self._parts: dict[str, Any] = {"register": self._register} if device.register else {}
        self._home = encoder if isinstance(encoder, HomeEncoder) else None
        if self._home:
            self._means = SlotMeans(self._home.slots, self._hold)
            self._parts |= {"clock": self._clock, "means": self._means}
        # What was gathered from another number, or for other slots, must not be mixed with this.
        number = device.pointer, device.metric, device.add, device.preset, device.scale
        self._source = repr((*number, device.register, self._home and self._home.slots.step))

    @property
    def state(self) -> dict[str, Any]:
        """What a restart needs, as JSON. It holds raw readings."""
        own = {name: part.state for name, part in self._parts.items()}
        if own or self._recent:
            own |= {"source": self._source, "recent": self._recent}
        states = {name: getattr(each, "state", None) for name, each in self._encoders.items()}
        return states | {"device": own or None}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        for name, encoder in self._encoders.items():
            if state.get(name) is not None:
                encoder.state = state[name]
        if (own := state.get("device")) and own["source"] == self._source:
            self._recent = own["recent"]
            for name, part in self._parts.items():
                part.state = own[name]
            self.forget()
        elif self._home and (open_slot := (state.get("encoder") or [])[1:]) and open_slot[1]:
            slot, count, total, time = open_slot  # as an outbox of version 1 keeps it
            summed = self.device.register
            self._means.reopen(slot, time, total if summed else total / count, summed)
            self.forget()

    def take(self, payload: Payload, arrival: float) -> list[int]:
        """The symbols that a message completes. It raises `Dropped` if the message is skipped."""
        message, decoded = self.device._documents(payload)
        number = _finite(self.device._number(decoded))
        stamp = self.device._time(message, decoded)
        if stamp is not None:
            if (measurement := [_seconds(stamp), number]) in self._recent:
                raise Dropped("copy")
            self._recent = [*self._recent[1 - _COPIES_REMEMBERED :], measurement]
        if self._home:
            readings = self._slot_readings(self._home, number, stamp, arrival)
        else:
            readings = self._readings(number, arrival if stamp is None else stamp)
        symbols: list[Any] = []
        for time, reading in readings:
            made: Any = self._outer.encode(time, reading)
            if made is not None:  # A custom encoder's mistakes are for the caller's check to name.
                symbols.extend(made if isinstance(made, Iterable) else [None])
        return symbols

    def forget(self) -> None:
        """Messages may have been missed, as when the connection was lost."""
        if self._home:
            self._means.interrupt()
        else:
            self._register.forget()

    def explain(self, reason: str, payload: Payload) -> str:
        """A reason for skipping this message, with any remedy. It holds no reading."""
        remedy = _REMEDIES.get(reason)
        if reason in ("no_value", "not_a_number"):
            try:
                remedy = payloads.hint(self.device._documents(payload)[1])
            except Dropped:
                remedy = None
        return f"{reason}; {remedy}" if remedy else reason

    def _readings(self, number: float, time: Time) -> list[tuple[Time, float]]:
        """One reading for each message, or for each period of a register."""
        if not self.device.register:
            return [(time, self._scaled(number))]
        readings: list[tuple[Time, float]] = []
        for step in self._steps(round(_seconds(time) * SECOND_MS), number):
            period, usual = (step.end - step.start) // step.messages, self._pace.usual
            longest = self._hold or (
                max(2.5 * usual, _SHORTEST_SILENCE) if usual is not None else math.inf
            )
            self._pace.add(max(period, 0))
            if period <= longest:
                use = self._scaled(step.after, step.before) / step.messages
                readings.append((step.end / SECOND_MS, use))
        if not readings:
            raise Dropped("register_gap")
        return readings

    def _slot_readings(
        self, home: HomeEncoder, number: float, stamp: Time | None, arrival: float
    ) -> list[tuple[Time, float]]:
        """One reading for each slot that the message makes whole."""
        now = home.clock(arrival)
        time = now if stamp is None else self._placed(home, stamp, arrival)
        whole: list[tuple[int, float]] = []
        skipped = None
        for at, value, jumped in self._clock.take(time, now, number):
            if jumped:
                self._means.interrupt()
            try:
                whole += self._gathered(at, value)
                skipped = "slot_passed" if home.slots.of(at) < home.next_slot else None
            except Dropped as dropped:
                skipped = dropped.args[0]
        if skipped and not any(slot >= home.next_slot for slot, _ in whole):
            raise Dropped(skipped)
        step = home.slots.step
        return [(as_datetime(slot * step), mean) for slot, mean in whole if slot >= home.next_slot]

    def _placed(self, home: HomeEncoder, stamp: Time, arrival: float) -> int:
        """A message's time on the home's clock: its arrival, where its own cannot be right."""
        now, seconds = home.clock(arrival), _seconds(stamp)
        comparable = home.zoned or not isinstance(stamp, datetime)
        if DeviceClock.is_set(seconds):
            time = home.clock(stamp)
            if self._clock.is_credible(time, now, comparable):
                return time
        elif seconds < arrival and self.device.time_pointer is not None:
            raise Dropped("no_time")
        if not comparable and self.device.time_pointer is not None:
            raise Dropped("no_time")
        if not self._warned:
            self._warned = True
            log.warning("the clock of %s is wrong, so times of arrival are used", self.device.topic)
        return now

    def _gathered(self, time: int, number: float) -> list[tuple[int, float]]:
        if not self.device.register:
            return self._means.sample(time, self._scaled(number))
        results = [
            self._means.use(
                step.start, step.end, self._scaled(step.after, step.before), step.messages
            )
            for step in self._steps(time, number)
        ]
        if all(each is None for each in results):
            raise Dropped("register_gap")
        return [slot for each in results for slot in each or ()]

    def _steps(self, time: int, total: float) -> list[Step]:
        trusted = self._register.trusted
        if steps := self._register.take(time, total):
            return steps
        if not trusted:
            raise Dropped("register_start")
        if total == trusted:
            raise Dropped("register_stale")
        raise Dropped("register_fell" if total < trusted else "register_jump")

    def _scaled(self, number: float, less: float = 0) -> float:
        """In decimal, as the device printed: 812.507 - 812.407 must reach a threshold of 0.1."""
        return _finite((Decimal(str(number)) - Decimal(str(less))) * self._scale)


def _seconds(time: Time) -> float:
    if isinstance(time, datetime):
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return time


def _finite(number: Decimal) -> float:
    if not math.isfinite(result := float(number)):
        raise Dropped("not_a_number")
    return result
