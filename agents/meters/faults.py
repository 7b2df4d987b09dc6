"""Faults to inject into good readings."""

import re
from collections.abc import Callable

import numpy as np

from agents.arrays import Floats, Ints

Fault = Callable[[Floats, np.random.Generator, int], Floats]
"""From readings [home, slot] and the slots in a day, to what each meter would then report."""

_SPELLS_A_DAY = 8


def _shuffled(readings: Floats, random: np.random.Generator, _: int) -> Floats:
    faulty = readings.copy()
    for home in faulty:
        home[~np.isnan(home)] = random.permutation(home[~np.isnan(home)])
    return faulty


def _stuck(readings: Floats, *_: object) -> Floats:
    first = readings[np.arange(len(readings)), np.isnan(readings).argmin(axis=1)]
    return np.asarray(0 * readings + first[:, None])


def swap_partners(readings: Floats, random: np.random.Generator) -> Ints:
    """For each home, another that reported in this period, or -1."""
    partners = np.full(len(readings), -1)
    homes = random.permutation(np.flatnonzero(np.isnan(readings).mean(axis=1) < 0.5))
    if len(homes) > 1:
        partners[homes] = np.roll(homes, 1)
    return partners


def _swapped(readings: Floats, random: np.random.Generator, _: int) -> Floats:
    partners = swap_partners(readings, random)
    return np.where(partners[:, None] < 0, np.nan, readings[partners])


def _scaled(factor: float) -> Fault:
    return lambda readings, *_: readings * factor


def _in_spells(value: float, share: float) -> Fault:
    """That share of all three-hour spells, at random, hold this value in place of readings."""

    def fault(readings: Floats, random: np.random.Generator, slots_a_day: int) -> Floats:
        spells = np.arange(readings.shape[1]) * _SPELLS_A_DAY // slots_a_day
        hit = random.random((len(readings), spells[-1] + 1)) < share
        return np.where(hit[:, spells], readings * value, readings)

    return fault


FAULTS: dict[str, Fault] = {
    "shuffled": _shuffled,
    "stuck": _stuck,
    "zeroed": _scaled(0),
    "halved": _scaled(0.5),
    "10% low": _scaled(0.9),
    "swapped": _swapped,
    "doubled": _scaled(2),
    "20% low": _scaled(0.8),
    "reversed": _scaled(-1),
    "dead": _scaled(np.nan),
    "intermittent": _in_spells(np.nan, 0.5),
    "dropouts": _in_spells(0, 0.25),
}


def fault_named(name: str) -> Fault:
    """One of `FAULTS`, or any scaling, such as "35% low" or "150% high"."""
    if name in FAULTS:
        return FAULTS[name]
    if scaling := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?% (low|high)", name):
        factor = 1 + float(scaling[1]) / (100 if scaling[2] == "high" else -100)
        if factor >= 0 and factor != 1:
            return _scaled(factor)
    named = ", ".join(each for each in FAULTS if "%" not in each)
    raise ValueError(
        f"no fault {name!r:.60}; choose from {named}, or a scaling such as '20% low' or '50% high'"
    )
