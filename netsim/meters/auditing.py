"""How well faults are found in weeks that training did not see."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from agents.arrays import Floats
from agents.meters import baseline
from agents.meters.faults import FAULTS, Fault
from agents.meters.tallies import Flags
from netsim.errors import InputError
from netsim.estimates import Estimate, Figures, share
from netsim.io.files import File
from netsim.io.tables.columns import Options
from netsim.io.tables.readings import Readings
from netsim.io.text import text_table
from netsim.meters.grid import SlotGrid, lay_out
from netsim.meters.model import unmonitored_as_json, unmonitored_as_lines
from netsim.meters.monitoring import Settings, homes_in, learn_from, named_fault
from netsim.meters.trial import CURVE, Trial

BLIND_SPOTS = (
    "a fault that fills most of the history",
    "a change of level that most neighbours share",
    "a fault much shorter than a window",
    "a change that keeps the distribution of the readings in each hour, and of their steps",
)


class Detection(Figures):
    """How well one kind of fault is found."""

    caught: Estimate
    """The share of wholly faulty windows with an alarm."""
    delay_days: float | None
    """The median wait for an alarm when the fault stays; None if most are never caught."""
    ever_caught: Estimate
    """The share of such lasting faults with an alarm before the data ends."""
    within_4_weeks: Estimate | None = None
    """The share of lasting faults with an incident by then; None if the data are too short."""
    within_12_weeks: Estimate | None = None
    roc: list[float]
    """The share caught at each of the detector's own `roc` false-alarm rates."""


class DetectorScore(Figures):
    """One detector's false alarms, and its detection of each fault."""

    windows: int
    false_alarms: Estimate
    false_incidents: Estimate | None = None
    """For each home and year."""
    roc: list[float]
    faults: dict[str, Detection]


class Audit(Figures):
    """The answer of `netsim meters audit`."""

    alpha: float
    window_days: int
    monitored: int
    unmonitored: dict[str, str]
    detectors: dict[str, DetectorScore]

    @property
    def mostly_missed(self) -> list[str]:
        """The faults that are caught less than half the time."""
        faults = self.detectors["netsim"].faults
        return [name for name, found in faults.items() if found.caught.value < 0.5]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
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
            "Intervals are 95%, and allow for alarms that recur in a home or a window. The delay",
            "is the median wait for any alarm, false ones included, after a lasting fault starts.",
            *_lasting_lines(both[0]),
            *[f"Missed more often than not: {', '.join(self.mostly_missed)}."]
            * bool(self.mostly_missed),
            "It cannot see:",
            *(f"  {spot}" for spot in BLIND_SPOTS),
        ]
        return "\n".join(lines + unmonitored_as_lines(self.unmonitored))


def _lasting_lines(score: DetectorScore) -> list[str]:
    rate = score.false_incidents
    rows = [
        [name, _percent(found.within_4_weeks), _percent(found.within_12_weeks)]
        for name, found in score.faults.items()
        if found.within_4_weeks
    ]
    lines = [text_table(["lasting", "an incident in 4 weeks", "in 12"], rows)] if rows else []
    if rate:
        lines.append(
            f"False incidents for each home and year: {rate.value:.2f} "
            f"({rate.low:.2f}-{rate.high:.2f})."
        )
    return lines


def _percent(rate: Estimate | None) -> str:
    if rate is None:
        return ""
    return f"{rate.value:.1%} ({rate.low:.1%}-{rate.high:.1%})"


def _cells(found: Detection) -> tuple[str, str]:
    return _percent(
        found.caught
    ), "none" if found.delay_days is None else f"{found.delay_days:.1f}d"


def audit(
    source: File | Readings,
    *,
    alpha: float = 0.05,
    window: str = "7d",
    leakage: float | None = None,
    step: str | None = None,
    false_incidents: float = 0.5,
    faults: Sequence[str] = (),
    seed: int = 0,
    **options: Unpack[Options],
) -> Audit:
    """Train on the first half of the windows, and inject faults into the rest: by default, all."""
    settings = Settings(alpha, window, leakage, step, false_incidents)
    chosen = {name: named_fault(name) for name in faults or FAULTS}
    readings = homes_in(source, **options)
    slots, scheme = settings.plan(readings)
    grid, length = lay_out(readings, slots), scheme.calendar.slots_a_window
    windows = int(grid.values.shape[1] / length + 0.25)
    if windows < 6:
        raise InputError(
            f"{readings.source}: an audit needs 6 windows, and it has {windows} of {window}; "
            "give a longer history or a shorter --window"
        )
    cut = windows // 2 * length
    past = SlotGrid(np.ascontiguousarray(grid.values[:, :cut]), grid.first_slot)
    training = learn_from(readings, past, scheme, seed)
    later = np.full((len(training.homes), windows * length - cut), np.nan)
    held_out = grid.values[training.homes, cut : windows * length]
    later[:, : held_out.shape[1]] = held_out
    thesis = baseline.Baseline.fit(past.values[training.homes])
    trial = Trial(training, thesis, scheme, SlotGrid(later, grid.first_slot + cut), settings, seed)
    if not trial.clean.covered.any():
        raise InputError(f"{readings.source}: no monitored home has readings in the second half")
    return Audit(
        alpha=alpha,
        window_days=length // scheme.calendar.slots_a_day,
        monitored=len(training.homes),
        unmonitored={readings.meters[n]: why for n, why in training.refusals.items()},
        detectors=_scores(trial, chosen),
    )


def _scores(trial: Trial, faults: dict[str, Fault]) -> dict[str, DetectorScore]:
    sound, ours, theirs = trial.alarms(trial.spoilt(None)), {}, {}
    cuts = np.quantile(sound.their_sums, 1 - np.geomspace(0.001, 1, len(CURVE)))[:, None]
    for name, fault in faults.items():
        found = trial.alarms(trial.spoilt(fault))
        if not len(found.theirs):
            continue
        waits = trial.waits(fault)
        ours[name] = _detection(found.rate(found.ours[0]), waits.ours, found.ours[1:], waits.within)
        theirs[name] = _detection(
            found.rate(found.theirs), waits.theirs, found.their_sums > cuts, {}
        )
    return {
        name: DetectorScore(
            windows=len(alarms),
            false_alarms=sound.rate(alarms),
            false_incidents=rate,
            roc=curve.mean(axis=1).tolist(),
            faults=found_by,
        )
        for name, alarms, rate, curve, found_by in (
            ("netsim", sound.ours[0], trial.false_incidents(), sound.ours[1:], ours),
            ("thesis", sound.theirs, None, sound.their_sums > cuts, theirs),
        )
    }


def _detection(
    caught: Estimate, delays: Floats, curve: Flags, within: dict[int, Estimate | None]
) -> Detection:
    delays = delays if len(delays) else np.array([np.inf])
    median = float(np.quantile(delays, 0.5, method="lower"))
    return Detection(
        caught=caught,
        delay_days=median if np.isfinite(median) else None,
        ever_caught=share(int(np.isfinite(delays).sum()), len(delays)),
        within_4_weeks=within.get(4),
        within_12_weeks=within.get(12),
        roc=curve.mean(axis=1).tolist(),
    )
