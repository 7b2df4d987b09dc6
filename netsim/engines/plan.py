"""A model as the plain numbers that the engines run on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agents.arrays import Floats, Ints
from agents.calibration.exponents import rough_samples
from agents.fusion import Senders, new_senders
from agents.learning import new_learner, row_width
from agents.memory.processes import Processes, stacked
from agents.meters.encoding import Symbols
from agents.rng import (
    HALF_RANGE,
    name_key,
    threshold_of,
)
from agents.sensor import cdf_of
from agents.sequential import LLRS, array_for
from netsim.clock import ARRIVAL, COUNTER_BITS, KIND_SHIFT, MAX_SECONDS, NEVER, nanoseconds
from netsim.errors import InputError
from netsim.network.links import LinkSpec
from netsim.scenario.beliefs import ciphers
from netsim.scenario.beliefs.centres import CentreModel
from netsim.scenario.model import Model
from netsim.scenario.network import Network

if TYPE_CHECKING:
    from netsim.network.layout import Layout

COVER = 2
"""In place of a hypothesis: cover symbols follow the even mixture of the two."""
EVERYONE = -1

MAX_REPORT_RATE = 1e9
MAX_IN_FLIGHT = 2e7
MAX_REPORTS_IN_A_TRIAL = 5e10
MAX_REPORTS_FOR_A_DECISION = 1e9
MAX_HISTORY_COUNTS = 1e7

_CAP_IN_MEAN_LENGTHS = 40
_CAP_WITHOUT_DRIFT = 100_000
_LEAST_CAP = 1000
_LONGEST_JITTER = 23
"""In means: the largest exponential variate that half a word gives."""


class Fleet(NamedTuple):
    """The sensors, numbered from 0 in the scenario's order. Each array has a row for each group."""

    first: Ints
    """The number of the group's first sensor, and last of all the number of sensors."""
    name_offsets: Ints
    """Added to a sensor's number, this gives the name of its random streams."""
    periods: Ints
    poisson: Ints
    reading_cdf: Ints
    """[group, hypothesis or COVER, threshold]"""
    flip_cdf: Ints
    """[group, symbol, threshold]. It may list no symbols, if none is ever flipped."""


class TrialConfig(NamedTuple):
    """What holds for every trial. Times are nanoseconds."""

    seed: int
    horizon: int
    """Only what happens before this time happens."""
    monitoring: bool
    change_at: int
    """Under [monitor], reports made from this time on follow H1."""
    reference: int
    """The centre whose deliveries are counted."""
    focus: int = EVERYONE
    """The only centre that listens."""
    quiet_at: int = NEVER
    """When the sensors stop reporting, at the end of their recording."""


class Learners(NamedTuple):
    """One batch's trials, where a centre learns: `netsim.engines.history` makes it."""

    numbers: Ints
    """Each trial's number."""
    tests: Ints
    """[trial, centre, field]: each test as the trial starts and, once it has run, as it ended."""
    racing: bool


class ObservationModel(NamedTuple):
    """What the centres observe, beyond the symbols that are sent."""

    view_span: int
    """How many codes share one set of outcomes; 0 if centres observe just what is sent."""
    view_cdf: Ints
    """[centre, hypothesis, code, threshold]"""
    view_purposes: Ints
    histories: Ints
    learners: Learners | None = None
    """With None, a schedule is compiled without any learning."""


class Stateful(NamedTuple):
    """What a compiled trial keeps about each sensor, where readings have memory or are screened."""

    processes: Processes
    states: Floats
    groups: Ints
    senders: Senders


class Silence(NamedTuple):
    """A race's timing, in nanoseconds."""

    cover: int
    """The mean time that cover symbols take."""
    drain: int
    """How long after the sensors fall silent the trial ends."""


@dataclass(frozen=True)
class Plan:
    """All that an engine needs to run any of a scenario's trials."""

    model: Model
    fleet: Fleet
    links: tuple[LinkSpec, ...]
    tests: Ints
    """A fresh test for each centre."""
    config: TrialConfig
    rate: float
    """Reports a second, from all sensors."""
    reports: float
    """Roughly how many reports one trial makes."""
    observation: ObservationModel
    network: "Layout | None"
    """None if links are independent and have no memory."""
    silence: Silence
    recording: Symbols
    """Under [meters], each home's symbol at each turn, or MISSING. Otherwise it is empty."""
    only: Ints | None = None
    """The sensors that SimPy makes, in order, if not all."""

    @cached_property
    def sensors(self) -> dict[str, tuple[int, int, int, int]]:
        """By id: a sensor's number, its group, its streams' name, and its first arrival's rank."""
        registry, offsets = self.model.registry, self.fleet.name_offsets.tolist()

        def named(group: int) -> Iterable[tuple[int, str]]:
            if self.only is None:
                return enumerate(registry.ids(group), registry.firsts[group])
            start, end = np.searchsorted(self.only, self.fleet.first[group : group + 2])
            return ((number, registry.id_of(number)) for number in self.only[start:end].tolist())

        return {
            sensor: (number, group, offset + number, ARRIVAL << KIND_SHIFT | number << COUNTER_BITS)
            for group, offset in enumerate(offsets)
            for number, sensor in named(group)
        }

    @cached_property
    def processes(self) -> Processes:
        """Each group's source of readings with memory."""
        return stacked([(sensor.process, sensor.quantizer) for sensor in self.model.sensors])

    @property
    def keeps_state(self) -> bool:
        """Whether a source or a centre keeps anything about each sensor."""
        watching = any(centre.spec.watches_senders for centre in self.model.centres)
        return (self.model.has_memory or watching) and self.config.focus == EVERYONE

    def new_state(self) -> Stateful | None:
        """With None, a schedule is compiled without any of that."""
        if not self.keeps_state:
            return None
        sensors, specs = int(self.fleet.first[-1]), [centre.spec for centre in self.model.centres]
        groups = np.repeat(np.arange(len(self.fleet.periods)), np.diff(self.fleet.first))
        return Stateful(self.processes, np.zeros(sensors), groups, new_senders(specs, sensors))

    @property
    def shares(self) -> Floats:
        """Each group's share of the reports."""
        return _shares(self.model)

    @property
    def hypotheses(self) -> tuple[int, ...]:
        """What each trial runs under. A monitored stream starts under H0."""
        return (0,) if self.config.monitoring else (0, 1)


def make_plan(model: Model) -> Plan:
    """The plan of a model. It refuses one that is past a limit, or cannot work."""
    scenario, fleet = model.scenario, fleet_of(model)
    rate = model.report_rate
    _check("reports a second", rate, MAX_REPORT_RATE, "lengthen the period")
    seen = [scenario.network.seen_by(centre.link) for centre in scenario.centres.values()]
    links = tuple(
        LinkSpec(
            name_key(f"link {name}"),
            threshold_of(own.loss),
            *map(nanoseconds, (own.delay, own.jitter)),
        )
        for name, own in zip(scenario.centres, seen, strict=True)
    )
    latency = max(own.delay + own.jitter for own in seen)
    in_flight = rate * latency * len(links)
    _check("packets in flight at once", in_flight, MAX_IN_FLIGHT, "shorten network.delay or jitter")

    network = None
    deliveries: Floats = np.outer([1 - own.loss for own in seen], _shares(model))
    if scenario.interacts:
        from netsim.network.forecast import forecast  # noqa: PLC0415
        from netsim.network.layout import lay_out  # noqa: PLC0415

        network = lay_out(model, fleet.name_offsets, links)
        deliveries, queueing = forecast(network)
        latency += queueing
    recording, quiet_at = np.empty((0, 0), np.int8), NEVER
    if model.homes:
        recording = model.homes.symbols(np.random.default_rng(scenario.seed).random)
        typical: float = recording.shape[1] * model.groups[0].period
        seconds, quiet_at = typical + _LONGEST_JITTER * latency, nanoseconds(typical)
    else:
        seconds, typical = _length(model, rate, deliveries, latency)
    if network:
        network.size_energy_for(seconds)
    change_at = scenario.monitor.change_at if scenario.monitor else None
    config = TrialConfig(
        seed=scenario.seed,
        horizon=nanoseconds(seconds),
        monitoring=bool(scenario.monitor or model.homes),
        change_at=NEVER if change_at is None else nanoseconds(change_at),
        reference=model.reference,
        quiet_at=quiet_at,
    )
    cover = min(scenario.race.cover / rate, 1e8) if scenario.race else 0
    silence = Silence(nanoseconds(cover), nanoseconds(min(_LONGEST_JITTER * latency, 1e9)))
    blank = [np.zeros(LLRS, np.int64)] * len(links)
    tests = stacked_tests([_fresh_test(centre, config) for centre in model.centres] or blank)
    rest = _observation_model(model, seen), network, silence, recording
    return Plan(model, fleet, links, tests, config, rate, typical * rate, *rest)


def _fresh_test(centre: CentreModel, config: TrialConfig) -> Ints:
    if not centre.learning:
        return array_for(centre.spec)
    counts = centre.history * row_width(centre.llrs.size)
    _check(f"counts in {centre.name}'s history", counts, MAX_HISTORY_COUNTS, "shorten its history")
    if centre.outcomes > centre.history:
        raise InputError(
            f"centres.{centre.name}.outcomes is more than its history of {centre.history} "
            "decisions; lower it, or raise history"
        )
    return new_learner(centre.spec, config.monitoring, centre.history)


def stacked_tests(tests: list[Ints]) -> Ints:
    """Tests as the rows of one array."""
    width = max(map(len, tests))
    return np.array([np.append(test, np.zeros(width - len(test), np.int64)) for test in tests])


def _shares(model: Model) -> Floats:
    rates = np.array([group.count / group.period for group in model.groups])
    return np.asarray(rates / rates.sum())


def _length(model: Model, rate: float, deliveries: Floats, latency: float) -> tuple[float, float]:
    """The seconds that a trial may take, and roughly those that it will."""
    scenario = model.scenario
    if scenario.monitor:
        seconds = typical = scenario.monitor.duration
    else:
        pairs = zip(model.centres, deliveries, strict=True)
        needs = [_need(centre, by_group) for centre, by_group in pairs]
        mean, cap = np.max(needs, axis=0).tolist()
        seconds = scenario.test.max_time or min(cap / rate + 4 * latency, MAX_SECONDS)
        if not scenario.test.max_time:
            remedy = "the signal is too weak or the loss too high; set test.max_time to run anyway"
            _check("reports for one decision", mean, MAX_REPORTS_FOR_A_DECISION, remedy)
        typical = min(mean / rate + latency, seconds)
    remedy = "shorten monitor.duration" if scenario.monitor else "shorten test.max_time"
    _check("reports in one trial", seconds * rate, MAX_REPORTS_IN_A_TRIAL, remedy)
    return seconds, typical


def _check(what: str, size: float, limit: float, remedy: str) -> None:
    if size > limit:
        raise InputError(f"about {size:.3g} {what} are more than the limit of {limit:g}: {remedy}")


def _need(centre: CentreModel, deliveries: Floats) -> tuple[float, float]:
    """Roughly how many reports a centre needs, and after how many to give up on it."""
    mean, cap, delivery = 1.0, float(_LEAST_CAP), float(deliveries.sum())
    if threshold_of(delivery) == 0:
        return cap, cap
    llrs, truth = centre.steps
    for hypothesis in (0, 1):
        pmf = truth[:, hypothesis] * deliveries[:, None] / delivery
        samples, drifts = rough_samples(
            llrs, pmf, centre.calibration.lower, centre.calibration.upper
        )
        if centre.settings.samples:
            samples, drifts = centre.settings.samples, True
        if samples == math.inf:
            mean = max(mean, _LEAST_CAP)
            continue
        enough = _CAP_IN_MEAN_LENGTHS * samples
        if not drifts:
            enough = min(enough, _CAP_WITHOUT_DRIFT)
        mean, cap = max(mean, min(samples, enough) / delivery), max(cap, enough / delivery)
    return mean, cap


def fleet_of(model: Model) -> Fleet:
    """A model's sensors as plain numbers."""
    groups, levels, first = model.groups, model.levels, np.array(model.registry.firsts)
    names = model.homes.model.meters if model.homes else [f"sensor {g.name}" for g in groups]
    reading_cdf = np.full((len(groups), 3, levels - 1), HALF_RANGE)
    flip_cdf = np.full((len(groups), levels, levels - 1), HALF_RANGE)
    for group, sensor in enumerate(model.sensors):
        distributions = np.vstack([sensor.raw_pmf, sensor.raw_pmf.mean(axis=0)])
        reading_cdf[group, :, : sensor.levels - 1] = cdf_of(distributions)
        flip_cdf[group, : sensor.levels, : sensor.levels - 1] = cdf_of(sensor.flips)
    if levels > 2 and all(sensor.flips.trace() == sensor.levels for sensor in model.sensors):
        flip_cdf = flip_cdf[:, :0].copy()
    return Fleet(
        first,
        np.array(list(map(name_key, names))) - first[:-1],
        np.array([nanoseconds(group.period) for group in groups]),
        np.array([group.arrivals == "poisson" for group in groups], np.int64),
        reading_cdf,
        flip_cdf,
    )


def _observation_model(model: Model, networks: list[Network]) -> ObservationModel:
    centres, shares, count = model.centres, _shares(model), len(networks)
    views = [centre.view for centre in centres if centre.view is not None]
    if model.homes and (model.groups[0].cipher or any(n.bit_error for n in networks)):
        matrices = (
            ciphers.reception(model.scenario, model.groups[0], centre, 2)
            for centre in model.scenario.centres.values()
        )
        views = [np.tile(matrix, (len(shares), 2, 1, 1)) for matrix in matrices]
    if all(
        view.shape[-1] == model.levels and (view == np.eye(model.levels)).all() for view in views
    ):
        views = []
    view_cdf = [cdf_of(view.swapaxes(0, 1).reshape(2, -1, view.shape[-1])) for view in views]
    return ObservationModel(
        view_span=views[0].shape[-1] // model.side_cells if views else 0,
        view_cdf=np.array(view_cdf) if views else np.zeros((count, 2, 0, 0), np.int64),
        view_purposes=np.array([name_key(f"view {name}") for name in model.scenario.centres]),
        histories=np.array([centre.history for centre in centres] or [0] * count),
    )
