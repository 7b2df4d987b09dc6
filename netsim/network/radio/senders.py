"""How each sensor sends: its group's settings of the radio, at the factor that it chooses."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from agents.arrays import Floats, Ints, Records, records_of
from netsim.clock import nanoseconds
from netsim.errors import InputError
from netsim.network.overheads import frame_of, rest_after
from netsim.network.radio import curves, ieee802154, lorawan
from netsim.network.radio.air import PROFILE
from netsim.network.topology import Geometry
from netsim.scenario.radio.kinds import FACTORS, Ieee802154, Lora
from netsim.scenario.sensors import NodeGroup


@dataclass(frozen=True)
class Senders:
    """A radio's profiles, and each sensor's among them."""

    profiles: Records
    """The last is that of a gateway."""
    chosen: Ints
    margins: Floats
    """For each sensor, what turns a gain into its own power over its own sensitivity."""

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        """Refuses a payload that does not fit."""
        model, radio = geometry.model, geometry.radio
        best = geometry.gains[:, geometry.owners == model.reference].max(axis=1)
        parts = np.split(best, [] if model.homes else model.registry.firsts[1:-1])
        rows: list[dict[str, Any]] = []
        chosen, margins = [], []
        for table, gains in zip(model.groups[: len(parts)], parts, strict=True):
            choices = _choices(radio.used_by(table.radio))
            own = np.array([_margin(each, radio) for each in choices])
            reached = gains[:, None] * own >= 1
            safe = gains[:, None] * own >= 10 ** (getattr(radio, "margin_db", 0) / 10)
            choice = np.where(safe.any(axis=1), safe.argmax(axis=1), len(choices) - 1)
            needed = choice[reached.any(axis=1)] if len(choices) > 1 else choice
            for index in np.unique(needed).tolist():
                _check_payload(choices[index], table, geometry, int((needed == index).sum()))
            chosen.append(len(rows) + choice)
            margins.append(own[choice])
            rows += [_profile(each, table, geometry) for each in choices]
        rows.append(_gateway(geometry))
        return cls(records_of(PROFILE, rows), np.concatenate(chosen), np.concatenate(margins))

    def each(self, field: str) -> Any:
        """One field of each sensor's profile."""
        return self.profiles[field][self.chosen]


def _choices(radio: Ieee802154 | Lora) -> list[Ieee802154 | Lora]:
    if isinstance(radio, Lora) and radio.spreading_factor == "auto":
        return [radio.at(factor) for factor in FACTORS]
    return [radio]


def _margin(own: Ieee802154 | Lora, radio: Ieee802154 | Lora) -> float:
    return float(10 ** ((own.tx_dbm - radio.tx_dbm - own.sensitivity + radio.sensitivity) / 10))


def _check_payload(
    radio: Ieee802154 | Lora, group: NodeGroup, geometry: Geometry, users: int
) -> None:
    payload, most = frame_of(geometry.model, group, radio).payload_bytes, radio.most_payload_bytes
    if payload > most and geometry.scenario.network.airtime is None:
        limit = f"{radio.kind} carries at most {most}"
        if isinstance(radio, Lora) and radio.region != "none":
            limit = f"{radio.region} allows {most} at SF{radio.factor}, which {users:,} sensors use"
        raise InputError(f"network.radio: a payload of {payload} bytes does not fit; {limit}")


def _profile(own: Ieee802154 | Lora, table: NodeGroup, geometry: Geometry) -> dict[str, Any]:
    network, radio = geometry.scenario.network, geometry.radio
    frame, boost = frame_of(geometry.model, table, own), 10 ** ((own.tx_dbm - radio.tx_dbm) / 10)
    row: dict[str, Any] = {"airtime": frame.airtime, "pilot": frame.pilot, "boost": boost}
    share = table.airtime_share
    if isinstance(own, Lora):
        confirmed = bool(network.retries) if own.confirmed is None else own.confirmed
        duty_cycle = lorawan.DUTY_CYCLE if own.region == "EU868" else 1
        row |= _downlink(own, radio, duty_cycle) | {"acknowledged": confirmed}
        row["window"] *= confirmed or own.receive_windows
        share = share or duty_cycle
    else:
        row |= {
            "acknowledged": bool(network.retries),
            "ack_airtime": ieee802154.ACK_AIRTIME,
            "spacing": ieee802154.interframe_spacing(frame.payload_bytes),
            "floor": curves.LOCK_RATIO * curves.NOISE,
        }
    return row | {"rest": rest_after(frame.airtime + frame.pilot, share)}


def _downlink(own: Lora, radio: Ieee802154 | Lora, duty_cycle: float) -> dict[str, Any]:
    length = nanoseconds(own.model_copy(update={"coding_rate": "4/5"}).ack_airtime)
    return {
        "factor": own.factor - FACTORS[0],
        "floor": 10 ** ((own.sensitivity - radio.sensitivity) / 10),
        "window": nanoseconds(lorawan.WINDOW_SYMBOLS * own.symbol_seconds),
        "ack_airtime": length,
        "ack_rest": rest_after(length, duty_cycle),
    }


def _gateway(geometry: Geometry) -> dict[str, Any]:
    if not isinstance(radio := geometry.radio, Lora):
        return {"boost": 1}
    second = radio.model_copy(update={"spreading_factor": FACTORS[-1], "bandwidth_khz": 125})
    duty_cycle = lorawan.RX2_DUTY_CYCLE if radio.region == "EU868" else 1
    return _downlink(second, radio, duty_cycle) | {"boost": 1}
