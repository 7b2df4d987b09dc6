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

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any

from pydantic_core import from_json

from agents.sensor import Encoder
from netsim.errors import InputError
from netsim.mqtt.broker import Broker, check_topic
from netsim.mqtt.wire import MAX_PAYLOAD, Dropped, Payload

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_INDEX = re.compile(r"0|[1-9]\d{0,8}", re.ASCII)
_MOST_AHEAD, _MILLISECONDS_FROM = 86_400, 1e11
_POINTERS_SHOWN = 12

Time = float | datetime
"""Unix seconds, or what a device's clock showed."""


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
    """A kind of device, such as "tasmota", whose pointers and unit are known."""
    metric: str | None = None
    """The name of the number, wherever in the message it is."""
    add: Sequence[str] = ()
    """Pointers to further numbers that are added to it, such as the other phases."""
    hold: float | None = None
    """The most seconds for which a value stands without another message."""
    decoder: Callable[[bytes], Any] | None = None
    """Turns a payload into a number, or into what the pointers look in. None skips it."""

    def __post_init__(self) -> None:
        check_topic(self.topic, "the device's topic")
        for pointer in (self.pointer, self.time_pointer or ""):
            if not re.fullmatch(r"(/([^/~]|~[01])*)*", pointer):
                raise InputError(
                    f"{pointer!r} is not a JSON Pointer: write it as in /ENERGY/Power, "
                    "with ~1 for a / in a key and ~0 for a ~"
                )
        if not math.isfinite(self.scale) or self.scale == 0:
            raise InputError(f"scale must be a finite number other than 0, not {self.scale}")

    def number_in(self, payload: Payload) -> float:
        """The number, not yet scaled.

        >>> Device("dsmr/json", "/power").number_in(b'{"power": "0.487"}')
        0.487
        """
        value = _value_at(self.pointer, payload, "no_value")
        if isinstance(value, dict | list) or not _NUMBER.fullmatch(text := str(value).strip()):
            raise Dropped("not_a_number")
        return _finite(float(text))

    def time_in(self, payload: Payload) -> Time:
        """Unix seconds or milliseconds, or ISO 8601. A time far ahead would silence a meter."""
        if self.time_pointer is None:
            return time.time()
        text = str(_value_at(self.time_pointer, payload, "no_time")).strip()
        found: Time
        if _NUMBER.fullmatch(text):
            found = seconds = float(text) / (1000 if float(text) > _MILLISECONDS_FROM else 1)
        else:
            try:
                found = datetime.fromisoformat(text)
            except ValueError:
                raise Dropped("no_time") from None
            seconds = found.replace(tzinfo=found.tzinfo or UTC).timestamp()
        if not _MOST_AHEAD < seconds < time.time() + _MOST_AHEAD:
            raise Dropped("no_time")
        return found


def pointers_in(payload: Payload) -> list[str]:
    """Where a message has numbers, as a hint to whoever gave another pointer.

    >>> pointers_in(b'{"Time": "noon", "ENERGY": {"Power": 5, "a/b": ["1"]}}')
    ['/ENERGY/Power', '/ENERGY/a~1b/0']
    """

    def walk(value: Any, pointer: str) -> Iterator[str]:
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(
                    inner, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"
                )
        elif pointer and _NUMBER.fullmatch(str(value).strip()):
            yield pointer

    return list(islice(walk(_value_at("", payload, ""), ""), _POINTERS_SHOWN))


@cache
def _keys(pointer: str) -> list[str]:
    return [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]


def _value_at(pointer: str, payload: Payload, absence: str) -> Any:
    if len(payload) > MAX_PAYLOAD:
        raise Dropped("oversized")
    value: Any = payload.decode("utf-8-sig", "replace")
    with suppress(ValueError):  # Plain text, such as "Online" or "+5.", stays as it is.
        value = from_json(value)
    for key in _keys(pointer):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and _INDEX.fullmatch(key) and int(key) < len(value):
            value = value[int(key)]
        else:
            raise Dropped(absence)
    return value


class Reader:
    """A device's messages as readings.

    It computes in decimal, as the device printed: 812.507 - 812.407 must reach a threshold of 0.1.
    """

    def __init__(self, device: Device) -> None:
        self._device, self._scale = device, Decimal(str(device.scale))
        self.forget()

    def forget(self) -> None:
        """After an outage, a register's increase spans many periods and is no reading."""
        self._last: Decimal | None = None
        self._before_fall: Decimal | None = None

    def reading_in(self, payload: Payload) -> float:
        """A message's reading. It raises `Dropped` if there is none."""
        number = Decimal(str(self._device.number_in(payload)))
        if self._device.register:
            number = self._increase(number)
        return _finite(float(number * self._scale))

    def _increase(self, total: Decimal) -> Decimal:
        last, self._last = self._last, total
        if last is None:
            raise Dropped("register_start")
        if total < last:
            self._before_fall = self._before_fall or last
            raise Dropped("register_fell")
        # A device that restarts may report 0 for a while, and then its true total.
        if self._before_fall is not None and total >= self._before_fall:
            last = self._before_fall
        if total:
            self._before_fall = None
        return total - last


class Adapter:
    """One device's messages as one meter's symbols."""

    FACTS = ("encoder", "custom encoder", "device")
    """The keys of `state`. An outbox of version 1 has the first two as facts."""

    def __init__(self, device: Device, encoder: Encoder, custom: Encoder | None = None) -> None:
        self.device, self.custom, self._reader = device, custom, Reader(device)
        self._usual, self._outer = encoder, custom or encoder
        self._encoders: dict[str, Any] = {"encoder": encoder}
        if custom:
            self._encoders["custom encoder"] = custom

    @property
    def state(self) -> dict[str, Any]:
        """What a restart needs, as JSON. It holds raw readings."""
        return {name: getattr(each, "state", None) for name, each in self._encoders.items()}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        for name, encoder in self._encoders.items():
            if state.get(name) is not None:
                encoder.state = state[name]

    def take(self, payload: Payload, arrival: float) -> list[int]:
        """The symbols that a message completes. It raises `Dropped` if the message is skipped."""
        time = arrival if self.device.time_pointer is None else self.device.time_in(payload)
        passed = getattr(self._usual, "passed", 0)
        symbols = self._outer.encode(time, self._reader.reading_in(payload))
        if getattr(self._usual, "passed", 0) != passed and not symbols:
            raise Dropped("slot_passed")
        return list(symbols)

    def forget(self) -> None:
        """Messages may have been missed, as when the connection was lost."""
        self._reader.forget()

    def explain(self, reason: str, payload: Payload) -> str:
        """A reason for skipping this message, with any remedy. It holds no reading."""
        if reason == "no_time":
            return f"{reason}; --time-pointer must find Unix or ISO 8601 time, at most a day ahead"
        if reason in ("no_value", "not_a_number") and (found := pointers_in(payload)):
            return f"{reason}; it has numbers at --pointer {', '.join(f'{p!r:.80}' for p in found)}"
        return reason


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise Dropped("not_a_number")
    return number
