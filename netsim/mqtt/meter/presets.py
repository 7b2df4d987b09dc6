"""Where common devices put their power, their energy and their time."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from netsim.mqtt.meter import payloads
from netsim.mqtt.wire import Dropped

_HOUR = 3600


class Quantity:
    """A number at the first of several places that a message has, times `unit`.

    Pointers joined by `+` are added, and so are the phases in a list.
    """

    def __init__(self, *places: str, unit: str = "1") -> None:
        self._places, self._unit = [place.split("+") for place in places or ("",)], Decimal(unit)

    def read(self, document: Any) -> Decimal:
        """It raises `Dropped` if the message has none of the places."""
        for pointers in self._places:
            try:
                values = [payloads.value_at(document, pointer) for pointer in pointers]
            except Dropped as dropped:
                if dropped.args[0] != "no_value":
                    raise
                continue
            parts = (p for v in values for p in (v if isinstance(v, list) and v else [v]))
            return self._unit * sum(map(payloads.number, parts))
        raise Dropped("no_value")


@dataclass(frozen=True)
class Preset:
    """A kind of device. By default, the payload is the number."""

    power: Quantity = Quantity()  # noqa: RUF009
    """In watts."""
    energy: Quantity = Quantity()  # noqa: RUF009
    """A running total in kWh."""
    time: str | None = None
    """A pointer to the time, which a message may lack."""
    hold: float | None = None
    """If it reports on change, the seconds for which a value stands."""
    metrics: str = ""
    """A pointer to where a metric's name is looked for."""
    frame: str | None = None
    """A pointer to a LoRaWAN uplink's own bytes, in base64."""


def _shelly(*fields: tuple[str, str], unit: str = "1") -> Quantity:
    """A component's field, in a notification or on the component's own status topic."""
    notified = (f"/params/{component}/{field}" for component, field in fields)
    return Quantity(*notified, *(f"/{field}" for _, field in fields), unit=unit)


PRESETS = {
    # Its /Time is left out: it has no offset, and is in the zone that the device was last told.
    "tasmota": Preset(Quantity("/ENERGY/Power"), Quantity("/ENERGY/Total")),
    "shelly-gen1": Preset(energy=Quantity(unit="0.001")),
    "shelly": Preset(
        _shelly(
            ("em:0", "total_act_power"),
            ("em1:0", "act_power"),
            ("pm1:0", "apower"),
            ("switch:0", "apower"),
        ),
        _shelly(
            ("emdata:0", "total_act"),
            ("em1data:0", "total_act_energy"),
            ("pm1:0", "aenergy/total"),
            ("switch:0", "aenergy/total"),
            unit="0.001",
        ),
        time="/params/ts",
        hold=6 * _HOUR,
    ),
    "zigbee2mqtt": Preset(Quantity("/power"), Quantity("/energy"), "/last_seen", 2 * _HOUR),
    "esphome": Preset(),
    "home-assistant": Preset(hold=6 * _HOUR),
    "dsmr-reader": Preset(
        Quantity("/electricity_currently_delivered", unit="1000"),
        Quantity("/electricity_delivered_1+/electricity_delivered_2"),
        "/timestamp",
    ),
    "things-stack": Preset(
        time="/received_at",
        metrics="/uplink_message/decoded_payload",
        frame="/uplink_message/frm_payload",
    ),
    "chirpstack": Preset(time="/time", metrics="/object", frame="/data"),
}
