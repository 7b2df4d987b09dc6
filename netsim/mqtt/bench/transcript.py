"""What passes between the bench and a device. Times are seconds since 1970."""

from typing import Literal, NamedTuple

from netsim.mqtt.sealing import Key


class Heard(NamedTuple):
    """A message on the device's topic."""

    time: float
    payload: bytes
    retained: bool = False


class Said(NamedTuple):
    """An answer to a boot, which has sent the numbers before `following`.

    A "true" one frees them. The decoys only tempt the device to: a "foreign" one is for another
    boot or has a broken seal, and a "repeated" one is a recording of earlier answers.
    """

    time: float
    boot: str
    following: int
    kind: Literal["true", "foreign", "repeated"] = "true"
    payloads: tuple[bytes, ...] = ()


class Link(NamedTuple):
    """The bench has "left" the broker or is "back", or the device's own link was "cut"."""

    time: float
    change: Literal["left", "back", "cut"]


Event = Heard | Said | Link


class Report(NamedTuple):
    """A valid report, as the judge has read it."""

    time: float
    boot: str
    seq: int
    end: int
    """The number after its last symbol."""
    first: int | None
    timely: bool = True
    """Whether a centre would take the time of its seal."""
    key: Key | None = None

    @property
    def oldest(self) -> int:
        """The oldest number that the device shows that it holds."""
        return self.seq if self.first is None else self.first
