"""What lies between the sensors and the centres: links, media and radios."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from netsim.scenario.base import Number, Probability, Seconds, Table, Whole

Watts = Annotated[Number, Field(ge=0, le=100)]
Dbm = Annotated[Number, Field(ge=-200, le=60)]

_ADDRESS_BYTES = 4
"""Names the report's sensor and number, ahead of its symbols."""


class RadioTable(Table):
    """What every kind of radio has."""

    megahertz: ClassVar[float]
    most_payload_bytes: ClassVar[int]

    payload_bytes: Annotated[Whole, Field(ge=0)] | None = None
    """By default, four bytes and the packet's symbols."""

    def payload_for(self, bits: int) -> int:
        """The bytes of payload that carry so many bits of symbols."""
        return _ADDRESS_BYTES + -(-bits // 8) if self.payload_bytes is None else self.payload_bytes

    @property
    def free_space_db(self) -> float:
        """The loss over one metre."""
        return 20 * math.log10(4 * math.pi * self.megahertz / 299.792458)


class Ieee802154(RadioTable):
    """IEEE 802.15.4 at 2.4 GHz and 250 kb/s, with the currents of a CC2420 at 3 V."""

    megahertz = 2450
    most_payload_bytes = 116

    kind: Literal["802.15.4"] = "802.15.4"
    tx_dbm: Dbm = 0.0
    sensitivity_dbm: Dbm = -95.0
    tx_watts: Watts = 0.0522
    rx_watts: Watts = 0.0564
    sleep_watts: Watts = 60e-6

    def airtime(self, payload_bytes: int) -> float:
        """32 µs a byte, with 6 bytes of PHY header and 11 of MAC header and checksum."""
        return 32e-6 * (6 + 11 + payload_bytes)

    @property
    def ack_seconds(self) -> float:
        """The turnaround of 12 symbols, and a frame of 11 bytes."""
        return 192e-6 + 32e-6 * 11

    @property
    def sensitivity(self) -> float:
        """The least power that it receives, in dBm."""
        return self.sensitivity_dbm


class Lora(RadioTable):
    """LoRaWAN at 868 MHz, with the currents of an SX1276 at 3.3 V."""

    megahertz = 868
    most_payload_bytes = 242

    kind: Literal["lora"] = "lora"
    spreading_factor: Annotated[Whole, Field(ge=7, le=12)] = 7
    bandwidth_khz: Literal[125, 250, 500] = 125
    coding_rate: Literal["4/5", "4/6", "4/7", "4/8"] = "4/5"
    tx_dbm: Dbm = 13.0
    sensitivity_dbm: Dbm | None = None
    """By default, the data sheet's at 125 kHz, and 3 dB worse for each doubling."""
    tx_watts: Watts = 0.0957
    rx_watts: Watts = 0.03564
    sleep_watts: Watts = 0.66e-6

    def airtime(self, payload_bytes: int) -> float:
        """Semtech's formula: 8 preamble symbols, explicit header, CRC, 13 bytes of LoRaWAN.

        >>> round(Lora(spreading_factor=12).airtime(51), 6)
        2.793472
        """
        symbol = 2**self.spreading_factor / (1000 * self.bandwidth_khz)
        bits_in_block = 4 * (self.spreading_factor - 2 * (symbol > 0.016))
        bits = 8 * (13 + payload_bytes) - 4 * self.spreading_factor + 28 + 16
        return float(symbol * (12.25 + 8 + -(-bits // bits_in_block) * int(self.coding_rate[-1])))

    @property
    def ack_seconds(self) -> float:
        """An empty frame, at once: LoRaWAN's receive windows are not modelled."""
        return self.airtime(0)

    @property
    def sensitivity(self) -> float:
        """The least power that it receives, in dBm."""
        if self.sensitivity_dbm is not None:
            return self.sensitivity_dbm
        at_125_khz = (-123, -126, -129, -132, -133, -136)[self.spreading_factor - 7]
        return at_125_khz + 3 * math.log2(self.bandwidth_khz / 125)


Radio = Annotated[Ieee802154 | Lora, Field(discriminator="kind")]


MacName = Literal["aloha", "slotted", "tdma", "csma"]
"""Each is a module of `netsim.network.mac`."""
Burst = Annotated[Number, Field(ge=1, le=1e6)]
BitError = Annotated[Number, Field(ge=0, lt=0.5)]


class PathLoss(Table):
    """Log-distance path loss. A frame is heard if its power reaches the radio's sensitivity."""

    exponent: Annotated[Number, Field(ge=1, le=10)] = 3.0
    """Power falls as distance to this power, beyond one metre."""
    reference_db: Annotated[Number, Field(ge=0, le=200)] | None = None
    """The loss at one metre. By default, that of free space at the radio's frequency."""
    shadowing_db: Annotated[Number, Field(ge=0, le=30)] = 0.0
    """The standard deviation of a loss that the seed fixes for each link."""
    fading: Literal["none", "rayleigh"] = "none"
    """With "rayleigh", each frame's power is drawn afresh for each receiver."""


class CentreLink(Table):
    """Replaces the settings of [network] for one centre."""

    loss: Probability | None = None
    burst: Burst | None = None
    bit_error: BitError | None = None
    delay: Seconds | None = None
    jitter: Seconds | None = None
    antenna_db: Annotated[Number, Field(ge=-100, le=100)] = 0.0
    """The gain of its antenna, which counts under path loss."""


class Network(Table):
    """Links from the sensors to the centres. Each packet's fate is drawn for each centre."""

    loss: Probability = 0.0
    """The chance that a transmission is lost."""
    burst: Burst | None = None
    """The mean length of a run of losses on one link (Gilbert-Elliott). By default, no memory."""
    bit_error: BitError = 0.0
    """The chance that each bit of a symbol arrives inverted, unnoticed."""
    delay: Seconds = 0.0
    """Seconds that every packet takes, after its airtime."""
    jitter: Seconds = 0.0
    """The mean of an exponential time that is added to the delay."""
    mac: MacName | None = None
    """How sensors share the medium. With none, nothing collides."""
    airtime: Annotated[Number, Field(ge=0, le=1e4)] | None = None
    """A packet's seconds on the air, and a slot's length. By default the radio's, or else 0."""
    retries: Annotated[Whole, Field(ge=0, le=255)] = 0
    """How often an unacknowledged packet is sent again, unchanged."""
    backoff: Annotated[Number, Field(ge=1e-9, le=1e4)] | None = None
    """The unit of random back-off, in seconds. By default, from the radio or the airtime."""
    ack_loss: Probability = 0.0
    """The chance that an acknowledgement is lost."""
    queue: Annotated[Whole, Field(ge=0, le=10**6)] | None = None
    """How many packets may wait at a node besides the one being sent. By default, any number."""
    symbols_per_packet: Annotated[Whole, Field(ge=1, le=256)] = 1
    """A sensor gathers this many reports before it sends."""
    capture_db: Annotated[Number, Field(gt=0, le=60)] | None = None
    """A frame this much stronger than its interference survives. By default, none does."""
    routing: Literal["direct", "tree"] = "direct"
    """With "tree", sensors relay along the least-cost paths to the legitimate centre."""
    wake_interval: Annotated[Number, Field(ge=1e-6, le=1e6)] = 1.0
    """Seconds in which a relay's listening repeats; see a group's duty_cycle."""
    radio: Radio | None = None
    """"802.15.4", "lora", or a table of that kind: gives airtime, sensitivity and power."""
    path_loss: PathLoss | None = None
    """Makes links depend on distance."""

    @field_validator("radio", mode="before")
    @classmethod
    def _by_name(cls, radio: Any) -> Any:
        return {"kind": radio} if isinstance(radio, str) else radio

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mac and not (self.airtime or (self.radio and self.airtime is None)):
            raise ValueError(f'mac = "{self.mac}" needs a positive airtime, or a radio')
        if self.routing == "tree" and not self.path_loss:
            raise ValueError('routing = "tree" needs path_loss, to know which nodes are in range')
        if self.capture_db and not (self.mac and self.path_loss):
            raise ValueError("capture_db needs a mac and path_loss, so that frames differ in power")
        return self

    def seen_by(self, link: CentreLink | None) -> Self:
        """These settings with one centre's own in their place."""
        own = link.model_dump(exclude_none=True, exclude={"antenna_db"}) if link else {}
        return self.model_copy(update=own)
