"""The radios that a scenario can name, with the figures of their standards and data sheets."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from netsim.scenario.base import Label, Number, Table, Whole

Watts = Annotated[Number, Field(ge=0, le=100)]
Dbm = Annotated[Number, Field(ge=-200, le=60)]
_Bytes = Annotated[Whole, Field(ge=0)]
_Factor = Annotated[Whole, Field(ge=7, le=12)] | Literal["auto"]
_CodingRate = Literal["4/5", "4/6", "4/7", "4/8"]
_WakeSeconds = Annotated[Number, Field(ge=0, le=10)]
_Six = Field(min_length=6, max_length=6)
_Decibels = Annotated[Number, Field(ge=-200, le=200)]

FACTORS = range(7, 13)
_ADDRESS_BYTES = 4
"""Names the report's sensor and number, ahead of its symbols."""
_AMPLIFIER_EFFICIENCY = 0.25


class Sender(Table):
    """Replaces settings of the network's radio for one group."""

    payload_bytes: Annotated[_Bytes | None, Label("payload", "bytes")] = None
    tx_dbm: Annotated[Dbm | None, Label("transmit power", "dBm")] = None
    tx_watts: Annotated[Watts | None, Label("power drawn to send", "W")] = None
    rx_watts: Annotated[Watts | None, Label("power drawn to listen", "W")] = None
    sleep_watts: Annotated[Watts | None, Label("power drawn asleep", "W")] = None
    wake_seconds: Annotated[_WakeSeconds | None, Label("time to wake", "s")] = None
    spreading_factor: Annotated[_Factor | None, Label("spreading factor", "SF")] = None
    coding_rate: _CodingRate | None = None
    confirmed: Annotated[bool | None, Label("confirmed uplinks")] = None


class RadioTable(Table):
    """What every kind of radio has."""

    megahertz: ClassVar[float]
    volts: ClassVar[float]
    milliamps_by_dbm: ClassVar[dict[int, float]]
    default_mac: ClassVar[str]

    payload_bytes: Annotated[_Bytes | None, Label("payload", "bytes")] = None
    """By default, four bytes and the packet's symbols."""
    tx_dbm: Annotated[Dbm, Label("transmit power", "dBm")] = 0.0
    tx_watts: Annotated[Watts | None, Label("power drawn to send", "W")] = None
    """The power that it draws while sending. By default, the data sheet's at `tx_dbm`."""

    def payload_for(self, bits: int) -> int:
        """The bytes of payload that carry so many bits of symbols."""
        return _ADDRESS_BYTES + -(-bits // 8) if self.payload_bytes is None else self.payload_bytes

    def used_by(self, sender: Sender | None) -> Self:
        """These settings with a group's own in their place."""
        return self.model_copy(update=sender.model_dump(exclude_none=True)) if sender else self

    @property
    def wavelength(self) -> float:
        """In metres."""
        return 299.792458 / self.megahertz

    @property
    def free_space_db(self) -> float:
        """The loss over one metre."""
        return 20 * math.log10(4 * math.pi * self.megahertz / 299.792458)

    @property
    def sending_watts(self) -> float:
        """Between the data sheet's points it is linear; above them an amplifier is added.

        >>> Ieee802154().sending_watts, Lora(tx_dbm=20).sending_watts
        (0.0522, 0.396)
        """
        if self.tx_watts is not None:
            return self.tx_watts
        dbm, milliamps = zip(*self.milliamps_by_dbm.items(), strict=True)
        beyond = max(10 ** (self.tx_dbm / 10) - 10 ** (dbm[-1] / 10), 0) / _AMPLIFIER_EFFICIENCY
        return round((self.volts * float(np.interp(self.tx_dbm, dbm, milliamps)) + beyond) / 1e3, 9)


class Ieee802154(RadioTable):
    """IEEE 802.15.4 at 2.4 GHz and 250 kb/s, with the currents of a CC2420 at 3 V."""

    megahertz, volts, default_mac = 2450, 3.0, "csma"
    milliamps_by_dbm = {  # noqa: RUF012
        -25: 8.5, -15: 9.9, -10: 11.2, -7: 12.5, -5: 13.9, -3: 15.2, -1: 16.5, 0: 17.4,
    }  # fmt: skip

    kind: Literal["802.15.4"] = "802.15.4"
    sensitivity_dbm: Annotated[Dbm, Label("sensitivity", "dBm")] = -95.0
    """The power at which 1% of frames of 20 bytes are lost to noise, as the standard defines it."""
    cca_threshold_dbm: Annotated[Dbm | None, Label("CCA threshold", "dBm")] = None
    """The energy that makes the channel busy. By default, 10 dB above the sensitivity."""
    cca: Annotated[Literal["end", "window"], Label("CCA rule")] = "end"
    """Whether a frame that ends during an assessment's 8 symbols leaves the channel clear."""
    interference: Annotated[Literal["all", "ns-3"], Label("interference rule")] = "all"
    """With "ns-3", an interferer that ends in mid-frame does no harm after the latest one began."""
    rx_watts: Annotated[Watts, Label("power drawn to listen", "W")] = 0.0564
    sleep_watts: Annotated[Watts, Label("power drawn asleep", "W")] = 60e-6
    wake_seconds: Annotated[_WakeSeconds, Label("time to wake", "s")] = 1.2e-3
    """From sleep to readiness, at `rx_watts`."""

    def airtime(self, payload_bytes: int) -> float:
        """32 µs a byte, with 6 bytes of PHY header and 11 of MAC header and checksum."""
        return 32e-6 * (6 + 11 + payload_bytes)

    @property
    def most_payload_bytes(self) -> int:
        """What aMaxPHYPacketSize leaves."""
        return 127 - 11

    @property
    def detection_seconds(self) -> float:
        """The least listening that can notice a frame: one assessment of the channel."""
        return 128e-6

    @property
    def pilot_seconds(self) -> float:
        """A frame with nothing but its PHY header."""
        return 32e-6 * 6

    @property
    def sensitivity(self) -> float:
        """In dBm."""
        return self.sensitivity_dbm


class Lora(RadioTable):
    """LoRaWAN class A at 868 MHz, with the currents of an SX1276 at 3.3 V."""

    megahertz, volts, default_mac = 868, 3.3, "aloha"
    milliamps_by_dbm = {7: 20, 13: 29, 17: 87, 20: 120}  # noqa: RUF012

    kind: Literal["lora"] = "lora"
    spreading_factor: Annotated[_Factor, Label("spreading factor", "SF")] = 7
    """7 to 12, or "auto": the least that a sensor's mean power at its best gateway allows."""
    margin_db: Annotated[Number, Field(ge=0, le=60), Label("fading margin", "dB")] = 0.0
    """What "auto" keeps in hand against fading."""
    bandwidth_khz: Annotated[Literal[125, 250, 500], Label("bandwidth", "kHz")] = 125
    coding_rate: _CodingRate = "4/5"
    tx_dbm: Annotated[Dbm, Label("transmit power", "dBm")] = 13.0
    sensitivity_dbm: Annotated[
        Dbm | Annotated[tuple[Dbm, ...], _Six] | None, Label("sensitivity", "dBm")
    ] = None
    """One value, or six for SF7 to SF12. By default the data sheet's, for the bandwidth."""
    channels: Annotated[Whole, Field(ge=1, le=96), Label("number of channels", "channels")] = 3
    """Each frame takes one at random."""
    demodulators: Annotated[
        Whole, Field(ge=1, le=256), Label("number of demodulators", "demodulators")
    ] = 8
    """How many frames a gateway can receive at once."""
    isolation_db: Annotated[
        Annotated[tuple[Annotated[tuple[_Decibels, ...], _Six], ...], _Six] | None,
        Label("isolation between factors", "dB"),
    ] = None
    """The margin that a frame of the row's factor needs over each column's. By default, Goursaud
    and Gorce's."""
    interference: Annotated[Literal["energy", "power", "overlap"], Label("interference rule")] = (
        "energy"
    )
    """What that margin is over: the sum of the energy that overlaps the frame; or each rival's
    power, as in LoRaSim. With "overlap" there is no capture within a factor."""
    confirmed: Annotated[bool | None, Label("confirmed uplinks")] = None
    """Whether uplinks ask for an acknowledgement. By default, if there are `retries`."""
    receive_windows: bool = True
    """With false, an unconfirmed uplink is not followed by class A's two windows."""
    region: Literal["EU868", "none"] = "EU868"
    """Whose duty cycles and payload limits hold."""
    rx_watts: Annotated[Watts, Label("power drawn to listen", "W")] = 0.03564
    sleep_watts: Annotated[Watts, Label("power drawn asleep", "W")] = 0.66e-6
    wake_seconds: Annotated[_WakeSeconds, Label("time to wake", "s")] = 0.4e-3
    """From sleep to readiness, at `rx_watts`."""

    @field_validator("spreading_factor", "sensitivity_dbm", mode="wrap")
    @classmethod
    def _explain(cls, value: Any, validate: ValidatorFunctionWrapHandler, info: Any) -> Any:
        try:
            return validate(value)
        except ValidationError:
            factor = info.field_name == "spreading_factor"
            expected = '7 to 12, or "auto"' if factor else "a power in dBm, or six for SF7 to SF12"
            raise ValueError(f"expected {expected}, not {value!r:.80}") from None

    def checked(self) -> Self:
        """Itself, unless it is to choose a factor with nothing to go by."""
        if self.spreading_factor == "auto" and isinstance(self.sensitivity_dbm, float):
            raise ValueError('spreading_factor = "auto" needs six values for sensitivity_dbm')
        return self

    def at(self, spreading_factor: int) -> Self:
        """The same radio with this factor."""
        return self.model_copy(update={"spreading_factor": spreading_factor})

    @property
    def factor(self) -> int:
        """Its spreading factor; the greatest, if each sensor chooses."""
        return FACTORS[-1] if self.spreading_factor == "auto" else self.spreading_factor

    @property
    def symbol_seconds(self) -> float:
        """The length of one chirp."""
        return float(2**self.factor / (1000 * self.bandwidth_khz))

    def airtime(self, payload_bytes: int) -> float:
        """An uplink, with 13 bytes of LoRaWAN and a CRC.

        >>> round(Lora(spreading_factor=12).airtime(51), 6)
        2.793472
        """
        return self._seconds(8 * (13 + payload_bytes) + 16)

    @property
    def ack_airtime(self) -> float:
        """An empty downlink: 12 bytes, and no CRC."""
        return self._seconds(8 * 12)

    def _seconds(self, bits: int) -> float:
        """Semtech's formula, for 8 symbols of preamble and an explicit header."""
        bits_in_block = 4 * (self.factor - 2 * (self.symbol_seconds > 0.016))
        blocks = -(-(bits - 4 * self.factor + 28) // bits_in_block)
        return self.symbol_seconds * (12.25 + 8 + blocks * int(self.coding_rate[-1]))

    @property
    def most_payload_bytes(self) -> int:
        """The region's limit at this factor."""
        return (242, 242, 115, 51, 51, 51)[self.factor - 7] if self.region == "EU868" else 242

    @property
    def detection_seconds(self) -> float:
        """The least listening that can notice a frame: a channel-activity detection."""
        return 2 * self.symbol_seconds

    @property
    def pilot_seconds(self) -> float:
        """A preamble alone."""
        return 12.25 * self.symbol_seconds

    @property
    def sensitivity(self) -> float:
        """The least power that it receives, in dBm."""
        if isinstance(given := self.sensitivity_dbm, tuple):
            return given[self.factor - 7]
        at_125_khz = (-123, -126, -129, -132, -133, -136)[self.factor - 7]
        return at_125_khz + 3 * math.log2(self.bandwidth_khz / 125) if given is None else given


Radio = Annotated[Ieee802154 | Lora, Field(discriminator="kind")]
