"""Learning homes' habits from a history that may itself hold faults."""

from dataclasses import dataclass

import numpy as np

from agents.arrays import Floats, Ints
from agents.meters.encoding import Scheme, rungs_of
from agents.meters.evidence import (
    CERTAIN,
    DISORDERED,
    FLAT,
    TENTH,
    Evidence,
    Habits,
    Limits,
    Tail,
    likeness,
    median_home,
    order_limit,
    weigh,
)
from agents.meters.incidents import longest_stillness
from agents.meters.tallies import Flags, Tallies, count_days, tally, unit

FEWEST_WINDOWS = 3

_FOLDS, _PRIOR_WINDOWS, _RIVALS = 3, 4, 12
_LEAST_SPREADS = np.array([0.08, 0.08, 0.08, 0.05])
_UNKNOWN_RIVAL = 0.4
"""The mean and the spread of another home's likeness, which a small street shows too little of."""
_STRANGE, _LASTING_DAYS, _ROUNDS, _MOST_WIDENING = 3.3, 5, 3, 1.5
"""A run of the history is left out for this much evidence. Odd single days are habits too."""
_NORMAL_MEDIAN_SQUARE = 0.455


@dataclass(frozen=True)
class Training:
    """What was learnt of the homes that can be monitored."""

    homes: Ints
    rungs: Floats
    habits: Habits
    stillness: Ints
    """For each home, the run of still bits that is not yet a fault."""
    tail: Tail
    held_out: list[tuple[Evidence, Flags]]
    """Each third of the history, by the habits of the rest, with the windows of it that count."""
    left_out: Flags
    """[home, window, test]: why a window of the history was not learnt from."""
    refusals: dict[int, str]


def learn(
    readings: Floats, first_slot: int, scheme: Scheme, random: np.random.Generator
) -> Training | dict[int, str]:
    """From readings [home, slot]. Only the refusals come back if no home can be monitored."""
    day = scheme.calendar.slots_a_day
    rungs = np.array([rungs_of(home, day) for home in readings])
    symbols = scheme.symbols(readings, rungs, first_slot, random.random)
    tallies = tally(count_days(symbols, first_slot, day), scheme)
    refusals = _refusals(tallies)
    homes = np.setdiff1d(np.arange(len(readings)), list(refusals))
    if not len(homes):
        return refusals
    tallies = tallies[homes]
    left_out = _strange(tallies, scheme.calendar.days_a_window)
    used = tallies.lively & ~left_out.any(axis=-1)
    held_out = _cross_validate(tallies, used)
    evidence = np.concatenate([fold.total[counted] for fold, counted in held_out])
    order = np.concatenate([fold.order[counted] for fold, counted in held_out])
    tenth = float(np.quantile(evidence, 1 - TENTH)), float(np.quantile(order, TENTH))
    tail = Tail(*tenth, len(homes), float(used.sum(axis=1).mean()))
    runs = longest_stillness(symbols[homes], first_slot, scheme.calendar.slots_a_window)
    # Only what recurs is a habit. Flips make runs of their own, which the watch allows for.
    stillness = 2 * np.sort(runs * used, axis=1)[:, -2] * (not scheme.flip)
    habits = _habits(tallies, used)
    return Training(homes, rungs[homes], habits, stillness, tail, held_out, left_out, refusals)


def _refusals(tallies: Tallies) -> dict[int, str]:
    windows = tallies.covered.sum(axis=1)
    flat = windows - tallies.lively.sum(axis=1)
    recurs = _recurs(_runs(tallies.covered & ~tallies.lively))
    least_order = order_limit(0.01)
    disordered = (tallies.lively & (tallies.order < least_order)).sum(axis=1)
    refusals = {}
    for home, count in enumerate(windows):
        if count < FEWEST_WINDOWS:
            refusals[home] = f"its history fills {count} windows, and {FEWEST_WINDOWS} are needed"
        elif count - flat[home] < max(FEWEST_WINDOWS, count * (0.75 if recurs[home] else 0.5)):
            refusals[home] = f"its readings hardly vary in {flat[home]} of {count} windows"
    erratic = [int(n) for n in np.flatnonzero(2 * disordered > windows) if n not in refusals]
    # If many homes look so, the window is short or the flips many, and the limit gives way instead.
    if len(erratic) <= max((len(windows) - len(refusals)) / 10, len(windows) >= FEWEST_WINDOWS):
        for n in erratic:
            refusals[n] = f"its readings show no pattern in {disordered[n]} of {windows[n]} windows"
    return refusals


def _strange(tallies: Tallies, days: int) -> Flags:
    """The runs of suspect windows that last, and whose evidence adds up.

    They are first sought with medians, which a home's faulty windows move little while they are a
    minority, and then again with the habits of what is left.
    """
    lively = kept = tallies.lively
    for number in range(_ROUNDS):
        evidence = weigh(_habits(tallies, kept, robust=not number), tallies)
        order = float(np.quantile(evidence.order[kept], TENTH))
        failed = evidence.failed(Limits(0, order_limit(0.01, order)))
        certain = failed[..., FLAT] | failed[..., DISORDERED]
        runs = _runs(np.asarray(failed.any(axis=-1)))
        weights = np.where(certain, CERTAIN, evidence.total) * min(days / 7, 1)
        sums, lengths = (np.bincount(runs.ravel(), each) for each in (weights.ravel(), None))
        failed &= ((sums > _STRANGE) & (lengths * days >= _LASTING_DAYS))[runs, None]
        left = (lively & ~failed.any(axis=-1)).sum(axis=1)
        failed[left < np.maximum(lively.sum(axis=1) / 2, 2), :, DISORDERED:] = False
        kept = lively & ~failed.any(axis=-1)
    return failed


def _runs(flags: Flags) -> Ints:
    """Numbers the homes' runs of flagged windows from 1, and the other windows 0."""
    starts = np.diff(flags, axis=1, prepend=False) & flags
    return np.asarray(starts.cumsum().reshape(flags.shape) * flags)


def _recurs(runs: Ints) -> Flags:
    """Which homes have more than one run."""
    return np.asarray(((runs > 0) & (runs < runs.max(axis=1, keepdims=True))).any(axis=1))


def _cross_validate(tallies: Tallies, used: Flags) -> list[tuple[Evidence, Flags]]:
    filled, folds = np.flatnonzero(used.any(axis=0)), []
    for block in filter(len, np.array_split(filled, _FOLDS)):
        rest = used & ~np.isin(np.arange(used.shape[1]), block)
        if (known := rest.any(axis=1)).any():
            habits = _habits(tallies[known], rest[known])
            folds.append((weigh(habits, tallies[:, block][known]), used[:, block][known]))
    return folds


def _habits(tallies: Tallies, used: Flags, robust: bool = False) -> Habits:
    """A home's spread leans on the typical home's, because a few windows show little of it."""
    windows = used.sum(axis=1)[:, None]

    def middle(values: Floats) -> Floats:
        if not robust:
            return np.asarray((values * used[..., None]).sum(axis=1) / windows)
        ordered = np.sort(np.where(used[..., None], values, np.inf), axis=1)
        pair = np.stack([(windows - 1) // 2, windows // 2], axis=1)
        return np.asarray(np.take_along_axis(ordered, pair, axis=1).mean(axis=1))

    days = tallies.days * used[..., None]
    whole = days.sum(axis=1, keepdims=True)
    features = np.dstack([tallies.levels, likeness(days, unit(whole - days))])
    changes = features - middle(features)[:, None]
    changes[..., :-1] -= median_home(changes[..., :-1], used)
    usual = middle(features)
    squares = middle(changes**2) * windows / (_NORMAL_MEDIAN_SQUARE if robust else 1)
    typical = np.median(squares / np.maximum(windows - 1, 1), axis=0)
    if robust:  # A fault would widen its own home's spread enough to hide in it.
        squares = np.minimum(squares, typical * (windows - 1) * _MOST_WIDENING)
    variances = (squares + _PRIOR_WINDOWS * typical) / (windows - 1 + _PRIOR_WINDOWS)
    spreads = np.sqrt(variances * (1 + 1 / windows) + _LEAST_SPREADS**2)
    patterns = unit(whole[:, 0])
    own_and_others = usual[:, -1], spreads[:, -1], *_rivals(days, used, patterns)
    levels, spreads = (np.ascontiguousarray(each[:, :-1]) for each in (usual, spreads))
    fits = np.maximum(np.einsum("...h,...h", days, unit(whole - days)), 0)
    orders = middle((tallies.order + fits**2)[..., None])[:, 0]
    return Habits(levels, spreads, patterns, np.column_stack(own_and_others), orders)


def _rivals(days: Floats, used: Flags, patterns: Floats) -> tuple[Floats, Floats]:
    """The mean and the spread of the likeness of other homes' days to each pattern."""
    homes, windows = np.nonzero(used)
    chosen = np.unique(np.linspace(0, len(homes) - 1, _RIVALS * 20).astype(int))
    alike = likeness(days[homes[chosen], windows[chosen]], patterns[:, None])
    others = homes[chosen] != np.arange(len(patterns))[:, None]
    rivals = min(len(patterns) - 1, _RIVALS)
    weights = others * rivals / np.maximum(others.sum(axis=1, keepdims=True), 1)
    mean = ((weights * alike).sum(axis=1) + _UNKNOWN_RIVAL) / (rivals + 1)
    squares = (weights * (alike - mean[:, None]) ** 2).sum(axis=1)
    return mean, np.sqrt((squares + _UNKNOWN_RIVAL**2) / (rivals + 1))
