"""How well faults are found in weeks that training did not see."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from agents.arrays import Floats
from agents.meters import baseline
from agents.meters.detector import Scheme, Training, limits_for, limits_in
from agents.meters.faults import FAULTS, inject
from agents.meters.tallies import Tallies
from agents.sequential import UNDECIDED
from netsim.errors import InputError
from netsim.estimates import Estimate, Figures, share
from netsim.io.files import File
from netsim.io.tables.columns import Options
from netsim.io.tables.readings import Readings
from netsim.io.text import text_table
from netsim.meters.grid import SlotGrid, lay_out
from netsim.meters.model import unmonitored_as_json, unmonitored_as_lines
from netsim.meters.monitoring import Settings, generator, homes_in, learn_from
from netsim.meters.shares import clustered_share

BLIND_SPOTS = (
    "a fault that was there in training",
    "a change of level that most neighbours share",
    "a fault much shorter than a window",
    "a change that takes no reading across a threshold, such as clipped peaks",
)


class Detection(Figures):
    """How well one kind of fault is found."""

    caught: Estimate
    """The share of wholly faulty windows with an alarm."""
    delay_days: float | None
    """The median wait for an alarm when the fault stays; None if most are never caught."""
    ever_caught: Estimate
    """The share of such lasting faults with an alarm before the data ends."""
    roc: list[float]
    """The share caught at each of the detector's own `roc` false-alarm rates."""


class DetectorScore(Figures):
    """One detector's false alarms, and its detection of each fault."""

    windows: int
    false_alarms: Estimate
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


Flags = NDArray[np.bool_]

_CURVE = np.geomspace(0.001, 0.49, 24)


def audit(
    source: File | Readings,
    *,
    alpha: float = 0.05,
    window: str = "7d",
    leakage: float | None = None,
    step: str | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Audit:
    """Train on the first half of the windows, and inject each kind of fault into the rest."""
    settings = Settings(alpha, window, leakage, step)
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
    training = learn_from(readings, past, scheme, alpha, seed)
    later = np.full((len(training.homes), windows * length - cut), np.nan)
    held_out = grid.values[training.homes, cut : windows * length]
    later[:, : held_out.shape[1]] = held_out
    trial = _Trial(training, scheme, SlotGrid(later, grid.first_slot + cut), alpha, seed)
    if not trial.clean.covered.any():
        raise InputError(f"{readings.source}: no monitored home has readings in the second half")
    ours, thesis = trial.run(baseline.Baseline.fit(past.values[training.homes]))
    return Audit(
        alpha=alpha,
        window_days=length // scheme.calendar.slots_a_day,
        monitored=len(training.homes),
        unmonitored={readings.meters[n]: why for n, why in training.refusals.items()},
        detectors={"netsim": ours, "thesis": thesis},
    )


class _Trial:
    """Each home is judged as if it alone were faulty, beside its neighbours' true readings."""

    def __init__(
        self, training: Training, scheme: Scheme, later: SlotGrid, alpha: float, seed: int
    ):
        self.detector, self.scheme, self.later, self.alpha = training.detector, scheme, later, alpha
        self.random = generator(seed + 1)
        self.day, self.length = scheme.calendar
        self.clean = self.tallies(later.values)
        self.log_mean = baseline.neighbourhood_mean(later.values)
        limits = (limits_for(training.held_out, a) for a in (alpha, *_CURVE))
        self.limits = [limits_in(each, self.clean) for each in limits]

    def tallies(self, values: Floats) -> Tallies:
        return self.scheme.tallies(
            values, self.detector.thresholds, self.later.first_slot, self.random
        )

    def run(self, thesis: baseline.Baseline) -> tuple[DetectorScore, DetectorScore]:
        false_alarms, their_false_alarms, their_sums, sound = self.alarms(self.later.values, thesis)
        cuts = np.quantile(their_sums, 1 - np.geomspace(0.001, 1, len(_CURVE)))
        ours, theirs = {}, {}
        for name, faulty in self.faults():
            alarms, their_alarms, sums, judged = self.alarms(faulty, thesis)
            if not len(sums):
                continue
            delays, their_delays = self.delays(faulty, thesis)
            ours[name] = _detection(_rate(alarms[0], judged), delays, alarms[1:].mean(axis=1))
            theirs[name] = _detection(
                _rate(their_alarms, judged), their_delays, (sums > cuts[:, None]).mean(axis=1)
            )
        return (
            _performance(false_alarms[0], sound, false_alarms[1:].mean(axis=1), ours),
            _performance(
                their_false_alarms, sound, (their_sums > cuts[:, None]).mean(axis=1), theirs
            ),
        )

    def faults(self) -> Iterator[tuple[str, Floats]]:
        for name, fault in FAULTS.items():
            yield name, inject(fault, self.later.values, self.length, self.random)

    def alarms(
        self, faulty: Floats, thesis: baseline.Baseline
    ) -> tuple[Flags, Flags, Floats, Flags]:
        """For each judged window: our alarm at each alpha, the thesis's, and its summed evidence.

        Last comes which were judged, as [home, window].
        Odd and even windows take the fault in turn, so that each follows a good one.
        """
        window = np.arange(faulty.shape[1]) // self.length
        alarms = np.zeros((len(self.limits), *self.clean.life.shape), bool)
        judged = self.clean.covered
        for parity in (0, 1):
            tallies = self.tallies(np.where(window % 2 == parity, faulty, self.later.values))
            scores = self.detector.scores(tallies, self.clean)
            for flags, limits in zip(alarms, self.limits, strict=True):
                flags[:, parity::2] = (scores > limits)[:, parity::2].any(axis=-1)
            judged[:, parity::2] &= tallies.covered[:, parity::2]
        llrs = thesis.llrs(faulty, self.log_mean).reshape(*judged.shape, -1)[judged]
        decided = baseline.decisions(llrs, self.alpha)
        first = decided[np.arange(len(decided)), (decided != UNDECIDED).argmax(axis=1)]
        return alarms[:, judged], first == 1, llrs.sum(axis=1), judged

    def delays(self, faulty: Floats, thesis: baseline.Baseline) -> tuple[Floats, Floats]:
        """Days to the first alarm, for a fault that starts within the first window and stays."""
        onsets = self.random.integers(self.length, size=(len(faulty), 1))
        since = np.arange(faulty.shape[1]) - onsets
        values = np.where(since >= 0, faulty, self.later.values)
        tallies = self.tallies(values)
        failed = self.detector.scores(tallies, self.clean) > self.limits[0]
        ours = np.zeros(values.shape, bool)
        ours[:, self.length - 1 :: self.length] = failed.any(axis=-1) & tallies.covered
        theirs = baseline.decisions(thesis.llrs(values, self.log_mean), self.alpha) == 1
        waits = [
            np.where(flags & (since >= 0), since + 1, np.inf).min(axis=1) / self.day
            for flags in (ours, theirs)
        ]
        judged = tallies.covered.any(axis=1)
        return waits[0][judged], waits[1][judged]


def _rate(alarms: Flags, judged: Flags) -> Estimate:
    """One home's alarms recur, and one window's weather is everyone's."""
    return clustered_share(alarms, *np.nonzero(judged))


def _detection(caught: Estimate, delays: Floats, curve: Any) -> Detection:
    median = float(np.quantile(delays, 0.5, method="lower"))
    return Detection(
        caught=caught,
        delay_days=median if np.isfinite(median) else None,
        ever_caught=share(int(np.isfinite(delays).sum()), len(delays)),
        roc=curve.tolist(),
    )


def _performance(
    alarms: Flags, judged: Flags, curve: Any, faults: dict[str, Detection]
) -> DetectorScore:
    return DetectorScore(
        windows=len(alarms), false_alarms=_rate(alarms, judged), roc=curve.tolist(), faults=faults
    )
