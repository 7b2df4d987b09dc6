"""How what a meter holds becomes messages."""

from collections.abc import Sequence
from typing import Any

from agents.packet import SLOT_SHIFT, SYMBOL_MASK
from netsim.mqtt.address import Broker
from netsim.mqtt.wire import MAX_PAYLOAD, report_payload, side_payload

_LONGEST_READING = 30


class Form:
    """Bare symbols."""

    most = 16_384
    """Symbols in one report."""
    messages = 1
    """Messages for one report."""

    def compose(
        self, broker: Broker, sensor: str, boot: str, first: int, batch: list[Any]
    ) -> list[tuple[str, bytes]]:
        return [(broker.topic("reports", sensor), report_payload(boot, first, batch))]


class Stamped(Form):
    """Symbols with their time slots."""

    def compose(
        self, broker: Broker, sensor: str, boot: str, first: int, batch: list[Any]
    ) -> list[tuple[str, bytes]]:
        symbols = [each & SYMBOL_MASK for each in batch]
        slots = [each >> SLOT_SHIFT for each in batch]
        return [
            (broker.topic("reports", sensor), report_payload(boot, first, symbols, slots=slots))
        ]


class Sided(Form):
    """Pairs of a symbol and its side readings, [centre][dimension], which only an emulation has."""

    def __init__(self, centres: Sequence[str], dim: int) -> None:
        self._centres, self.messages = centres, 1 + len(centres)
        self.most = max(1, MAX_PAYLOAD // (_LONGEST_READING * dim))

    def compose(
        self, broker: Broker, sensor: str, boot: str, first: int, batch: list[Any]
    ) -> list[tuple[str, bytes]]:
        sides = [
            (
                broker.topic(f"side/{centre}", sensor),
                side_payload(boot, first, [value for _, own in batch for value in own[number]]),
            )
            for number, centre in enumerate(self._centres)
        ]
        return sides + super().compose(broker, sensor, boot, first, [each[0] for each in batch])
