"""What an audit found."""

from typing import Any

from netsim.estimates import Estimate, Figures
from netsim.io.text import text_table
from netsim.meters.model import unmonitored_as_json, unmonitored_as_lines

BLIND_SPOTS = (
    "a fault that was there in training",
    "a change of level that most neighbours share",
    "a fault much shorter than a window",
    "a change that takes no reading across a threshold, such as clipped peaks",
)


class Detection(Figures):
    caught: Estimate
    """The share of wholly faulty windows with an alarm."""
    delay_days: float | None
    """The median wait for an alarm when the fault stays; None if most are never caught."""
    ever_caught: Estimate
    """The share of such lasting faults with an alarm before the data ends."""
    roc: list[float]
    """The share caught at each of the detector's own `roc` false-alarm rates."""


class Performance(Figures):
    windows: int
    false_alarms: Estimate
    roc: list[float]
    faults: dict[str, Detection]


class Audit(Figures):
    alpha: float
    window_days: int
    monitored: int
    unmonitored: dict[str, str]
    detectors: dict[str, Performance]

    @property
    def mostly_missed(self) -> list[str]:
        faults = self.detectors["netsim"].faults
        return [name for name, found in faults.items() if found.caught.value < 0.5]

    def to_dict(self) -> dict[str, Any]:
        limits = {"mostly_missed": self.mostly_missed, "blind_spots": list(BLIND_SPOTS)}
        return self.model_dump() | unmonitored_as_json(self.unmonitored) | limits

    def __str__(self) -> str:
        both = list(self.detectors.values())
        rows = [
            ["", *(cell for name in self.detectors for cell in (f"{name}: alarms", "delay"))],
            ["no fault", *(cell for d in both for cell in (_percent(d.false_alarms), ""))],
            *(
                [name, *(c for d in both for c in _cells(d.faults[name]))]
                for name in both[0].faults
            ),
        ]
        lines = [
            f"{self.monitored} of {self.monitored + len(self.unmonitored)} homes monitored; "
            f"{both[0].windows:,} held-out windows of {self.window_days}d; alpha {self.alpha:g}",
            text_table(rows[0], rows[1:]),
            "Intervals are 95%, and take windows as independent. The delay is the median wait",
            "for any alarm, false ones included, after a lasting fault starts.",
            *[f"Missed more often than not: {', '.join(self.mostly_missed)}."]
            * bool(self.mostly_missed),
            "It cannot see:",
            *(f"  {spot}" for spot in BLIND_SPOTS),
        ]
        return "\n".join(lines + unmonitored_as_lines(self.unmonitored))


def _percent(rate: Estimate) -> str:
    return f"{rate.value:.1%} ({rate.low:.1%}-{rate.high:.1%})"


def _cells(found: Detection) -> tuple[str, str]:
    return _percent(
        found.caught
    ), "none" if found.delay_days is None else f"{found.delay_days:.1f}d"
