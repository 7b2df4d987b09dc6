"""Running to a precision.

A point is looked at after its scenario's trials, then after twice as many, and so on up to a cap.
Each look sees exactly the first n trials, so where it stops cannot depend on who ran them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel

from netsim.errors import InputError, suggestion
from netsim.estimates import Estimate
from netsim.results.frames import figure_rows
from netsim.results.result import CentreResult, Outcome, Result
from netsim.scenario.schema import MAX_TRIALS

FEWEST_TRIALS = 30
"""An interval from fewer can be narrow by luck."""
_DEFAULT_CAP_IN_FIRST_LOOKS = 1000


class Goal(NamedTuple):
    """How narrow one figure's interval must be."""

    figure: str
    margin: float
    relative: bool

    def met_by(self, row: dict[str, Any]) -> bool:
        """Whether a row's interval is that narrow."""
        return self._half_width(row) <= self._allowed(row)

    def beyond(self, row: dict[str, Any], narrow: dict[str, Any]) -> bool:
        """Whether the trials' own `narrow` interval meets it, and a recording's share cannot."""
        least = self._half_width(row) ** 2 - self._half_width(narrow) ** 2
        return self.met_by(narrow) and least > self._allowed(row) ** 2

    def _half_width(self, row: dict[str, Any]) -> float:
        low, high = row.get(f"{self.figure}_low"), row.get(f"{self.figure}_high")
        return math.inf if low is None or high is None else float(high - low) / 2

    def _allowed(self, row: dict[str, Any]) -> float:
        return self.margin * (abs(float(row[self.figure])) if self.relative else 1)


@dataclass(frozen=True)
class Precision:
    """A sweep's goals, and its cap on trials."""

    goals: tuple[Goal, ...] = ()
    max_trials: int | None = None

    def looks(self, trials: int) -> list[int]:
        """After how many trials to look, the last being the cap.

        >>> Precision((Goal("samples", 0.1, False),), 500).looks(100)
        [100, 200, 400, 500]
        """
        if not self.goals:
            return [trials]
        first = max(trials, FEWEST_TRIALS)
        cap = self.max_trials or min(first * _DEFAULT_CAP_IN_FIRST_LOOKS, MAX_TRIALS)
        return [first << n for n in range(cap.bit_length()) if first << n < cap] + [cap]

    def met_by(self, result: dict[str, Any]) -> bool:
        """Whether every interval that the result has is as narrow as asked."""
        rows = figure_rows(result)
        return all(goal.met_by(row) for goal in self.goals for row in rows if goal.figure in row)

    def exhausted_by(self, result: dict[str, Any], narrow: dict[str, Any]) -> bool:
        """Whether each goal is met, or needs a longer recording and not more trials."""
        return all(
            goal.met_by(row) or goal.beyond(row, own)
            for goal in self.goals
            for row, own in zip(figure_rows(result), figure_rows(narrow), strict=True)
            if goal.figure in row
        )

    def missing_from(self, result: dict[str, Any]) -> list[str]:
        """The figures with a goal that a result does not have."""
        rows = figure_rows(result)
        return [goal.figure for goal in self.goals if not any(goal.figure in row for row in rows)]


def read_precision(table: Any) -> Precision:
    """The checked `[sweep.precision]` table."""
    if not isinstance(table, dict):
        raise InputError('sweep.precision: expected a table, as in { samples = "1%" }')
    goals = tuple(_goal(name, table[name]) for name in sorted(table) if name != "max_trials")
    cap = table.get("max_trials")
    if cap is None:
        return Precision(goals)
    if not goals:
        raise InputError('sweep.precision: max_trials needs a goal, such as samples = "1%"')
    if type(cap) not in (int, float) or not FEWEST_TRIALS <= cap <= MAX_TRIALS or cap % 1:
        raise InputError(
            f"sweep.precision.max_trials: expected a whole number from {FEWEST_TRIALS} to "
            f"{MAX_TRIALS:,}, not {cap!r:.60}"
        )
    return Precision(goals, int(cap))


def _goal(figure: str, given: Any) -> Goal:
    known = [name for model in (Outcome, CentreResult, Result) for name in _estimates(model)]
    if not any(fnmatchcase(figure, name) for name in known):
        hint = suggestion(figure, [*known, "max_trials"])
        raise InputError(f"sweep.precision: no figure with an interval is {figure!r}; {hint}")
    text = str(given).strip()
    try:
        margin = float(text.removesuffix("%"))
    except ValueError:
        margin = math.nan
    if not 0 < margin < math.inf:
        raise InputError(
            f"sweep.precision.{figure}: expected half the interval's width, as a positive number "
            f'or as a share of the value such as "1%", not {given!r:.60}'
        )
    return Goal(figure, margin / 100, True) if text.endswith("%") else Goal(figure, margin, False)


def _estimates(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """The column of each estimate in a block of the result; a pattern for a table of them."""
    for name, field in model.model_fields.items():
        for kind in () if field.exclude else (field.annotation, *get_args(field.annotation)):
            if kind is Estimate:
                yield prefix + name + "_*" * (get_origin(field.annotation) is dict)
            elif kind in (Outcome, CentreResult):
                continue  # their figures have no prefix
            elif isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _estimates(kind, f"{prefix}{name}_")
