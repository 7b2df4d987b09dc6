"""Traffic that a centre really received, with its truth, as a file for a centre to learn from."""

import base64
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from agents.arrays import Tape
from agents.calibration.traffic import GroupTraffic
from agents.memory.processes import Recording
from agents.packet import MISSING
from agents.quantizer import Thresholds
from agents.sensor import SensorDesign
from netsim.errors import InputError
from netsim.io.files import Record, Stored, file_digest
from netsim.scenario.schema import Scenario

LEAST_SYMBOLS = 12


class PackedTape(Record):
    """Symbols [turn, sensor]."""

    sensors: int
    symbols: str
    """Little-endian 16-bit numbers, with -1 for none, compressed by zlib and written in base 64."""

    @classmethod
    def of(cls, tape: Tape) -> Self:
        """A tape, packed."""
        packed = zlib.compress(tape.astype("<i2").tobytes())
        return cls(sensors=tape.shape[1], symbols=base64.b64encode(packed).decode())

    def unpacked(self) -> Tape:
        """The tape."""
        numbers = np.frombuffer(zlib.decompress(base64.b64decode(self.symbols)), "<i2")
        return numbers.reshape(-1, self.sensors)


class Refit(Stored):
    """The file of `netsim mqtt replay --refit`."""

    KIND = "refit"

    groups: dict[str, dict[str, PackedTape]]
    """By the group's name, and then by "h0" or "h1"."""


def load_refit(
    path: Path, scenario: Scenario, sensors: Sequence[SensorDesign]
) -> dict[str, GroupTraffic]:
    """The traffic of each group that the file holds, by name."""
    recordings, found = _recordings(path, file_digest(path)), {}
    known = {g.name: (g.count, s.levels) for g, s in zip(scenario.sensors, sensors, strict=True)}
    for name, recording in recordings.items():
        count, levels = known.get(name, (0, 0))
        if max(np.nanmax(each) for each in recording.readings) >= levels:
            raise InputError(f"{path}: the scenario has no group {name!r} with these symbols")
        as_received = Thresholds(tuple(np.arange(1, levels) - 0.5))
        found[name] = GroupTraffic.through(recording, as_received, np.eye(levels), count)
    return found


@lru_cache(maxsize=4)
def _recordings(path: Path, _: str) -> dict[str, Recording]:
    found = {}
    for name, tapes in Refit.load(path).groups.items():
        if lacking := [key for key in ("h0", "h1") if key not in tapes]:
            raise InputError(
                f"{path}: it has no symbols of {name} under {lacking[0]}; add a journal of them "
                f"with `netsim mqtt replay JOURNAL --truth {lacking[0]} --refit {path.name}`"
            )
        try:
            h0, h1 = (tapes[key].unpacked() for key in ("h0", "h1"))
        except (ValueError, zlib.error):
            raise InputError(f"{path}: a damaged refit file: groups.{name}") from None
        readings = np.where(h0 == MISSING, np.nan, h0), np.where(h1 == MISSING, np.nan, h1)
        found[name] = Recording(readings, side_by_side=max(h0.shape[1], h1.shape[1]) > 1)
    return found
