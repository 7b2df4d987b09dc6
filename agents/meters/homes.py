"""Synthetic homes: plausible in shape, and fitted to no real ones."""

import numpy as np
from scipy.signal import lfilter

from agents.arrays import Floats

_WASH_CYCLE = np.repeat([60.0, 2000, 180, 120, 450], [4, 16, 35, 15, 10])
_DISH_CYCLE = np.repeat([70.0, 2100, 70, 2100], [10, 12, 40, 14])
APPLIANCES = {"washer": (_WASH_CYCLE, 0.7), "dishwasher": (_DISH_CYCLE, 0.5)}
"""Watts for each minute of a cycle, and cycles a day."""

_KETTLE = np.full(3, 2400.0)
_MINUTES_A_DAY = 1440


def cold(days: int, first_day: int, random: np.random.Generator) -> Floats:
    """From 0 to about 1 for each day: a northern winter, and spells of weather."""
    season = 0.5 + 0.5 * np.cos(2 * np.pi * (first_day + np.arange(days) - 15) / 365.25)
    return np.asarray(np.maximum(season + 0.1 * _wander(days, 4, random), 0))


def home(weather: Floats, first_day: int, random: np.random.Generator) -> dict[str, Floats]:
    """Watts for each minute: the total, and each appliance. Days count from 1 January 1970."""
    days = len(weather)
    activity = _activity(days, first_day, random)
    loads = {
        name: _cycles(cycle, rate * random.uniform(0.6, 1.4), activity, random)
        for name, (cycle, rate) in APPLIANCES.items()
    }
    minutes = np.arange(days * _MINUTES_A_DAY)
    period = random.uniform(50, 110)
    fridge = random.uniform(50, 110) * (
        (minutes + 20 * _blocks(days, 180, 8, random)) % period < period / 3
    )
    base = random.lognormal(4.2, 0.5) * np.exp(0.05 * _blocks(days, 60, 24, random))
    living = random.lognormal(5.3, 0.5) * activity * np.exp(0.6 * _blocks(days, 10, 6, random))
    living *= np.repeat(1 + random.uniform(0.1, 0.9) * weather, _MINUTES_A_DAY)
    rest = base + fridge + living + _cycles(_KETTLE, random.uniform(1, 6), activity, random)
    return {"total": rest + sum(loads.values()), **loads}


def _activity(days: int, first_day: int, random: np.random.Generator) -> Floats:
    """A morning and an evening of the home's own, later at weekends, and nothing on holidays."""
    hours = np.arange(_MINUTES_A_DAY) / 60
    morning, evening, daytime = random.normal(7.5, 1), random.normal(19.5, 1.3), random.beta(1, 2)

    def bump(at: float, width: float) -> Floats:
        return np.asarray(np.exp(-0.5 * (((hours - at + 12) % 24 - 12) / width) ** 2))

    dinner = 0.03 + 1.6 * bump(evening, random.uniform(1.3, 2.4))
    weekday = dinner + random.uniform(0.4, 1.4) * bump(morning, 0.8) + daytime * bump(13, 2.5)
    weekend = dinner + bump(morning + 1.5, 1.1) + 0.7 * bump(13.5, 2.5)
    away = np.convolve(random.random(days) < 0.008, np.ones(5))[:days] > 0
    is_weekend = (first_day + np.arange(days) + 3) % 7 >= 5
    return np.asarray((np.where(is_weekend[:, None], weekend, weekday) * ~away[:, None]).ravel())


def _cycles(cycle: Floats, a_day: float, activity: Floats, random: np.random.Generator) -> Floats:
    watts = np.zeros(len(activity) + len(cycle))
    pmf = np.cumsum(activity)
    count = round(a_day * np.count_nonzero(activity) / _MINUTES_A_DAY)
    # One cycle in each equal share of the activity, as a household's washing mounts up evenly.
    for start in np.searchsorted(
        pmf, (np.arange(count) + random.random(count)) / max(count, 1) * pmf[-1]
    ):
        watts[start : start + len(cycle)] = cycle * random.uniform(0.93, 1.07)
    return watts[: len(activity)]


def _blocks(days: int, minutes: int, memory: float, random: np.random.Generator) -> Floats:
    return np.repeat(_wander(days * _MINUTES_A_DAY // minutes, memory, random), minutes)


def _wander(length: int, memory: float, random: np.random.Generator) -> Floats:
    """Unit-variance noise that forgets in about `memory` steps."""
    keep = np.exp(-1 / memory)
    return np.asarray(lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=length)))
