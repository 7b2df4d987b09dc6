"""A home's total beside one appliance, and a listener who tries to tell when that is on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from agents.arrays import Floats, Ints
from agents.meters import hiding
from agents.meters.hiding import Flags
from agents.quantization.encoders import Encoder, draw
from agents.quantization.estimates import Figure
from netsim.errors import InputError
from netsim.io.files import File
from netsim.io.tables.columns import Options
from netsim.io.tables.readings import read
from netsim.io.tables.times import MINUTE, duration
from netsim.meters.grid import usual_step
from netsim.meters.vectors import one_home, side_by_side

_FEWEST_RUNS = 20


@dataclass(frozen=True)
class Period:
    slots: Ints
    total: Floats
    appliance: Floats
    on: Flags

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.slots[rows], self.total[rows], self.appliance[rows], self.on[rows])

    def halves(self) -> tuple[Self, Self]:
        return self[: len(self.slots) // 2], self[len(self.slots) // 2 :]


def read_household(
    path: File,
    appliance: File,
    plus: Sequence[File],
    home: str | None,
    step: str | None,
    options: Options,
) -> Floats:
    """[slot, (total, appliance)]. The appliance and each of `plus` is a column or a file."""
    series = [one_home(read(path, **options), home)]
    for other in (*plus, appliance):
        if Path(other).is_file():
            series.append(one_home(read(other, **(options | {"value": None})), home))
        else:
            series.append(one_home(read(path, **(options | {"value": str(other)})), home))
    length = duration(step) if step else max(MINUTE, *map(usual_step, series))
    table = side_by_side(series, length)
    return np.column_stack([table[:, :-1].sum(axis=1), table[:, -1]])


def usable(table: Floats, on_above: float | None) -> tuple[Period, float]:
    """Less gaps and outages, in which the total is 0. By default, on is above 1% of the peak."""
    slots = np.flatnonzero(np.isfinite(table).all(axis=1) & (table[:, 0] != 0))
    total, appliance = table[slots].T.copy()
    if not (appliance > 0).any():
        raise InputError("the appliance uses nothing at any time that has a total")
    if on_above is None:
        on_above = float(f"{np.quantile(appliance[appliance > 0], 0.999) / 100:.1g}")
    return Period(slots, total, appliance, appliance > on_above), on_above


class Listener:
    """Learns from one period's symbols and true states, and is examined on a later period."""

    def __init__(self, earlier: Period, later: Period, length: int, seed: int) -> None:
        self._periods, self._length, self._seed = (earlier, later), length, seed
        random = np.random.default_rng(seed)
        self._starts = [hiding.run_starts(p.slots, p.on, length, random) for p in self._periods]
        self._states = [
            period.on[starts + length // 2]
            for period, starts in zip(self._periods, self._starts, strict=True)
        ]
        for states in self._states:
            if min(states.sum(), (~states).sum()) < _FEWEST_RUNS:
                raise InputError(
                    f"the appliance is on in {states.sum():,} and off in {(~states).sum():,} "
                    f"unbroken runs of one period, and each needs {_FEWEST_RUNS}; give a longer "
                    "record, another --on, or a shorter --run"
                )

    def auc(self, encoder: Encoder) -> Figure:
        from sklearn.ensemble import HistGradientBoostingClassifier  # noqa: PLC0415

        random = np.random.default_rng([self._seed, 1])
        chances = [encoder.probabilities(period.total[:, None]) for period in self._periods]
        # A symbol stands for its mean total, so that trees and means see symbols in their order.
        meanings = self._periods[0].total @ chances[0] / (chances[0].sum(axis=0) + 1e-9)
        lessons, questions = (
            hiding.run_features(
                meanings[draw(each, random.random(len(each)))], starts, self._length
            )
            for each, starts in zip(chances, self._starts, strict=True)
        )
        trees = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
        trees.fit(lessons, self._states[0])
        return hiding.area_under_curve(trees.decision_function(questions), self._states[1])
