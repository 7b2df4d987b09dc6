"""The start of trial 0 on SimPy, for a picture, at a cost that does not grow with the fleet."""

from dataclasses import replace
from typing import Any

import numpy as np

from agents._jit import compiled
from agents.arrays import Ints
from agents.rng import TIMING, stream_key, trial_key
from netsim.engines.batch import END
from netsim.engines.custom import Custom
from netsim.engines.history import with_history
from netsim.engines.plan import Fleet, Plan
from netsim.engines.runner import choose_engine
from netsim.engines.simpy.sensor import Sensor
from netsim.engines.simpy.world import World, lone_world
from netsim.network.links import gap_before

LARGE_FLEET = 5000


def first_trial(plan: Plan, hypothesis: int, custom: Custom | None) -> tuple[World, list[Sensor]]:
    """A world and the sensors to start in it: of a large fleet, those that report in the trial."""
    fleet = int(plan.fleet.first[-1])
    engine = choose_engine(plan, custom=custom)
    taught = with_history(plan, engine.fill, hypothesis, range(1))
    if fleet < LARGE_FLEET or engine.name == "simpy":
        world = lone_world(taught, hypothesis, 0, custom)
        return world, world.sensors
    batch = engine.simulate(plan, hypothesis, range(1))
    if plan.network:
        reports = batch.totals["made"] > 0
    else:
        key = trial_key(plan.config.seed, 0, hypothesis)
        reports = _first_reports(plan.fleet, key) <= batch.traffic[END, 0]
    world = lone_world(replace(taught, only=np.flatnonzero(reports)), hypothesis, 0, None)
    reporting = world.sensors
    by_number: list[Any] = [None] * fleet
    for sensor in reporting:
        by_number[sensor.number] = sensor
    world.sensors = by_number
    if world.medium and world.medium.net.settings["tree"][0]:
        for silent in np.flatnonzero(~reports).tolist():  # They still relay, and may die.
            world.medium.wake(silent)
    return world, reporting


@compiled
def _first_reports(fleet: Fleet, key: int) -> Ints:
    times = np.empty(fleet.first[-1], np.int64)
    for group in range(len(fleet.periods)):
        for sensor in range(fleet.first[group], fleet.first[group + 1]):
            timing = stream_key(key, fleet.name_offsets[group] + sensor, TIMING)
            times[sensor] = gap_before(0, timing, fleet.periods[group], fleet.poisson[group] != 0)
    return times
