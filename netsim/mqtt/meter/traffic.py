"""When emulated meters report, and what. Its clock is the scenario's, in nanoseconds.

An emulated meter stands on a real wire, so its random numbers come from the operating system:
whoever knew the scenario's seed would otherwise know its readings and its flips.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agents._jit import compiled, kernel
from agents.arrays import Floats, Ints
from agents.distributions import Normal
from agents.entropy import secret_uniforms, secret_words
from agents.memory.processes import Processes, stacked
from agents.packet import MISSING, SLOT_SHIFT
from agents.rng import threshold_of
from agents.sensor import SensorEncoder, cdf_of, emit, flip, hypothesis_at
from netsim.clock import MAX_SECONDS, NEVER, nanoseconds
from netsim.engines.plan import Fleet, fleet_of
from netsim.engines.trial import sense
from netsim.errors import InputError, check_positive, hypothesis_number
from netsim.mqtt.meter.sender import LOST
from netsim.network.links import DelayLine, gap_before, transit
from netsim.scenario.model import Model
from netsim.scenario.sources import Correlated

_DUE, _COUNTER, _QUOTA, _KEY, _PERIOD, _POISSON = range(6)
_TIME, _METER, _SYMBOL, _SIDES = range(4)
"""Rows of reports. From _SIDES on they hold the bits of side readings, [centre, dimension]."""


@dataclass(frozen=True)
class Traffic:
    """What an emulated fleet sends. Times are the scenario's seconds, whatever the speed."""

    meters: Sequence[str] = ()
    """Ids or group names. By default, all."""
    hypothesis: str | None = None
    """"h0" or "h1". By default h0, with any change that the scenario's [monitor] sets."""
    change_at: float | None = None
    """When the other hypothesis takes over."""
    duration: float | None = None
    """By default that of [monitor], or else no end."""
    symbols: int | None = None
    """How many each meter makes before it stops."""
    recording: Path | str | None = None
    """A file to play once in place of the sources, cut into a consecutive part for each meter."""
    column: str | None = None
    network: bool = False
    """Whether the scenario's loss, delay and jitter apply before a symbol is numbered."""

    def __post_init__(self) -> None:
        check_positive(duration=self.duration, symbols=self.symbols)
        if self.hypothesis is not None:
            hypothesis_number(self.hypothesis, "hypothesis")
        if self.change_at is not None and not 0 <= self.change_at <= MAX_SECONDS:
            raise InputError(f"change_at must be from 0 to {MAX_SECONDS:g}, not {self.change_at}")
        if self.recording and (self.hypothesis or self.change_at is not None):
            raise InputError("a recording is played as it is; drop --hypothesis and --change-at")
        if self.column and not self.recording:
            raise InputError("a column belongs to a recording; add --replay FILE")


@kernel
def _step(meter: Ints) -> None:
    meter[_COUNTER] += 1
    gap = gap_before(meter[_COUNTER], meter[_KEY], meter[_PERIOD], meter[_POISSON] > 0)
    meter[_DUE] = meter[_DUE] + gap if meter[_COUNTER] < meter[_QUOTA] else NEVER


@compiled
def _reports_before(until: int, meters: Ints) -> Ints:
    """Move each meter on to `until`. Columns of (time, meter, counter), in order of meter."""
    count, trial = 0, np.empty(meters.shape[1], np.int64)
    for number in range(len(meters)):
        if meters[number, _DUE] < until:
            for column in range(len(trial)):
                trial[column] = meters[number, column]
            while trial[_DUE] < until:
                _step(trial)
                count += 1
    reports, count = np.empty((3, count), np.int64), 0
    for number in range(len(meters)):
        meter = meters[number]
        while meter[_DUE] < until:
            reports[_TIME, count], reports[_METER, count] = meter[_DUE], number
            reports[2, count] = meter[_COUNTER]
            _step(meter)
            count += 1
    return reports


@kernel
def _emit_all(words: Ints, hypotheses: Ints, reading_cdf: Ints, flip_cdf: Ints, out: Ints) -> None:
    for index in range(len(words)):
        out[index] = emit(words[index], reading_cdf[hypotheses[index]], flip_cdf)


@kernel
def _arrive(times: Ints, key: int, loss_threshold: int, delay: int, jitter: int) -> None:
    for index in range(len(times)):
        flight = transit(key, index, loss_threshold, delay, jitter)
        times[index] = NEVER if flight == NEVER else times[index] + flight


def _by_meter(meters: Ints, symbols: list[Any]) -> list[tuple[int, list[Any]]]:
    """Cut symbols that are in order of meter into each meter's own."""
    edges = [0, *(np.flatnonzero(meters[1:] != meters[:-1]) + 1).tolist(), len(meters)]
    numbers = meters[edges[:-1]].tolist() if len(meters) else []
    return [(number, symbols[edges[i] : edges[i + 1]]) for i, number in enumerate(numbers)]


def _secret_normals(*shape: int) -> Floats:
    return Normal(0, 1).reading(secret_uniforms(math.prod(shape))).reshape(shape)


class _CorrelatedGroup:
    """Forms real readings, encodes them, and forms each centre's own beside them."""

    def __init__(self, model: Model, group: int, source: Correlated) -> None:
        sensor, kinds = model.sensors[group], [centre.settings.kind for centre in model.centres]
        self._encoder, self.dim = SensorEncoder(sensor), sensor.quantizer.dim
        self._rhos = np.array([source.rho_y if k == "matched" else source.rho_z for k in kinds])
        self.draw(np.ones(1, np.int64))  # Compile now.

    def draw(self, hypotheses: Ints) -> tuple[Ints, Floats]:
        """The symbols, and the side readings [report, centre, dimension]."""
        readings = _secret_normals(len(hypotheses), 1, self.dim)
        noise = _secret_normals(len(hypotheses), len(self._rhos), self.dim)
        rhos = np.outer(hypotheses, self._rhos)[..., None]
        sides = rhos * readings + np.sqrt(1 - rhos**2) * noise
        return self._encoder.encode_many(readings.ravel()), sides


class _Remembering:
    """Sources with memory. The meters of one process share its noise, and nobody else knows it."""

    def __init__(self, model: Model, sensors: Iterable[int]) -> None:
        numbers, fleet = np.array([*sensors]), fleet_of(model)
        groups = np.searchsorted(fleet.first, numbers, side="right") - 1
        processes = stacked([(sensor.process, sensor.quantizer) for sensor in model.sensors])
        unflipped = fleet._replace(flip_cdf=fleet.flip_cdf[:, :0].copy())
        self._source = unflipped, processes, np.zeros(fleet.first[-1]), np.stack([numbers, groups])
        self._flip_cdf, self._key = fleet.flip_cdf, int(secret_words(1)[0])

    def draw(self, reports: Ints, hypotheses: Ints) -> None:
        """Turn the reports' counters into symbols, or MISSING."""
        words = secret_words(len(hypotheses))
        _sense_all(*self._source, self._key, self._flip_cdf, words, hypotheses, reports)


@kernel
def _sense_all(
    fleet: Fleet,
    processes: Processes,
    states: Floats,
    meters: Ints,
    key: int,
    flip_cdf: Ints,
    words: Ints,
    hypotheses: Ints,
    reports: Ints,
) -> None:
    for index in range(len(words)):
        sensor, group = meters[0, reports[_METER, index]], meters[1, reports[_METER, index]]
        when = key, reports[_SYMBOL, index], hypotheses[index]
        symbol = sense(fleet, processes, states, sensor, group, when)
        sent = MISSING if symbol == MISSING else flip(symbol, words[index], flip_cdf[group])
        reports[_SYMBOL, index] = sent


class TrafficSource:
    """The traffic of emulated meters."""

    def __init__(self, model: Model, meters: Mapping[str, int], traffic: Traffic) -> None:
        """`meters` has the group of each emulated meter's id."""
        groups, numbers = [*meters.values()], (model.registry.numbers(m).start for m in meters)
        scenario, monitor = model.scenario, model.scenario.monitor
        self._groups = np.array(groups)
        self._cdfs = [(cdf_of(each.raw_pmf), cdf_of(each.flips)) for each in model.sensors]
        link = list(scenario.centres.values())[model.reference].link
        self._network = scenario.network.seen_by(link) if traffic.network else None
        self._hypothesis = hypothesis_number(traffic.hypothesis or "h0", "hypothesis")
        change_at, duration = traffic.change_at, traffic.duration
        if monitor and not traffic.recording:
            if change_at is None and traffic.hypothesis is None:
                change_at = monitor.change_at
            if duration is None and traffic.symbols is None:
                duration = monitor.duration
        self._change_at = NEVER if change_at is None else nanoseconds(change_at)
        self._end = nanoseconds(min(duration or MAX_SECONDS, MAX_SECONDS))
        self._remembering = _Remembering(model, numbers) if model.has_memory else None
        self._meters = _start(model, self._groups, traffic.symbols or NEVER)
        self._left = self._meters[:, _QUOTA].copy()
        if self._remembering:  # A gap in a recording takes turns, and makes no symbol.
            self._meters[:, _QUOTA] = NEVER
        self._recorded = self._load(model, traffic) if traffic.recording or model.homes else None
        self._first_slot = model.homes and model.homes.first_slot
        self._correlated = {
            number: _CorrelatedGroup(model, number, group.source)
            for number, group in enumerate(scenario.sensors)
            if isinstance(group.source, Correlated) and not traffic.recording
        }
        self._sides = len(model.centres), max((g.dim for g in self._correlated.values()), default=0)
        self._line = DelayLine(_SIDES + math.prod(self._sides))
        self.rate = float(np.sum(1e9 / self._meters[:, _PERIOD]))
        self.made = self._lost_in_place = 0
        self.advance(0)  # Compile now, not against the clock.

    @property
    def lost(self) -> int:
        """How many symbols the emulated network has lost."""
        return self._line.lost + self._lost_in_place

    @property
    def next_time(self) -> int:
        """When there is next something to send; NEVER at the end."""
        due = int(self._meters[:, _DUE].min())
        return min(self._line.next_time, due if due < self._end else NEVER)

    def advance(self, until: int) -> list[tuple[int, list[Any]]]:
        """Each meter's number and what it is to hold, of all that is to be sent before `until`."""
        reports = _reports_before(min(until, self._end), self._meters)
        if self._correlated:
            reports = np.pad(reports, [(0, math.prod(self._sides)), (0, 0)])
        if self._recorded:
            symbols, starts = self._recorded
            played = symbols[starts[reports[_METER]] + reports[_SYMBOL]]
            slots = 0 if self._first_slot is None else self._first_slot + reports[_SYMBOL]
            reports[_SYMBOL] = slots << SLOT_SHIFT | played.astype(np.int64)
            if not self._remembering:
                reports = np.ascontiguousarray(reports[:, played != MISSING])
        else:
            self._draw(reports)
        if self._remembering:
            reports = self._within_quota(reports)
        self.made += int(np.count_nonzero(reports[_SYMBOL] != MISSING))
        arrived = self._cross_network(reports, until)
        held = arrived[_SYMBOL].tolist()
        for group, correlated in self._correlated.items():
            theirs = np.flatnonzero(self._groups[arrived[_METER]] == group)
            sides = self._sides_in(arrived)[theirs, :, : correlated.dim].tolist()
            for index, own in zip(theirs.tolist(), sides, strict=True):
                held[index] = held[index], own
        return _by_meter(arrived[_METER], held)

    def _within_quota(self, reports: Ints) -> Ints:
        meters, made = reports[_METER], reports[_SYMBOL] != MISSING
        before = made.cumsum() - made
        kept = before - before[np.searchsorted(meters, meters)] < self._left[meters]
        self._left -= np.bincount(meters[kept & made], minlength=len(self._left))
        self._meters[self._left == 0, _DUE] = NEVER
        return np.ascontiguousarray(reports[:, kept])

    def _sides_in(self, reports: Ints) -> Floats:
        """A view, [report, centre, dimension]."""
        rows = reports[_SIDES:].view(np.float64)
        return np.moveaxis(rows.reshape(*self._sides, reports.shape[1]), 2, 0)

    def _draw(self, reports: Ints) -> None:
        hypotheses = hypothesis_at.py_func(reports[_TIME], self._hypothesis, self._change_at)  # type: ignore[attr-defined]
        if self._remembering:
            self._remembering.draw(reports, hypotheses)
            return
        groups = self._groups[reports[_METER]]
        for group in np.flatnonzero(np.bincount(groups, minlength=1)).tolist() or [0]:
            theirs = np.flatnonzero(groups == group)
            if len(theirs) and (correlated := self._correlated.get(group)):
                reports[_SYMBOL, theirs], sides = correlated.draw(hypotheses[theirs])
                self._sides_in(reports)[..., : correlated.dim][theirs] = sides
                continue
            symbols = np.empty(len(theirs), np.int64)
            _emit_all(secret_words(len(theirs)), hypotheses[theirs], *self._cdfs[group], symbols)
            reports[_SYMBOL, theirs] = symbols

    def _cross_network(self, reports: Ints, until: int) -> Ints:
        if (network := self._network) is None:
            return reports
        link = threshold_of(network.loss), nanoseconds(network.delay), nanoseconds(network.jitter)
        if self._remembering:
            # A centre must see which numbers are lost, and takes a meter's only in their order.
            lost = (secret_uniforms(reports.shape[1]) < network.loss) & (
                reports[_SYMBOL] != MISSING
            )
            reports[_SYMBOL, lost], link = LOST, (0, link[1] + link[2], 0)
            self._lost_in_place += int(lost.sum())
        _arrive(reports[_TIME], int(secret_words(1)[0]), *link)
        arrived = self._line.exchange(reports, until)
        return arrived[:, np.argsort(arrived[_METER], kind="stable")]

    def _load(self, model: Model, traffic: Traffic) -> tuple[Ints, Ints]:
        """All meters' symbols end to end, and where each meter's start."""
        played: list[Any]
        if model.homes:
            if traffic.hypothesis or traffic.change_at is not None or traffic.recording:
                raise InputError(
                    "homes play meters.readings, with any meters.faults; "
                    "drop --hypothesis, --change-at and --replay"
                )
            played = list(model.homes.symbols(secret_uniforms)[self._groups])
            for row in played if traffic.symbols else ():
                row[np.flatnonzero(row != MISSING)[traffic.symbols :]] = MISSING
            ends = [np.flatnonzero(row != MISSING).max(initial=-1) + 1 for row in played]
            self._meters[:, _DUE], self._meters[:, _QUOTA] = np.where(ends, 0, NEVER), ends
        else:
            parts = _parts(traffic, len(self._groups), model.has_memory)
            played = [
                _with_gaps(
                    SensorEncoder(sensor := model.sensors[group]), part, sensor.quantizer.dim
                )
                for group, part in zip(self._groups.tolist(), parts, strict=True)
            ]
        lengths = np.array([len(symbols) for symbols in played])
        self._meters[:, _QUOTA] = np.minimum(self._meters[:, _QUOTA], lengths)
        self._meters[lengths == 0, _DUE] = NEVER
        return np.concatenate(played), np.cumsum(lengths) - lengths


def _parts(traffic: Traffic, meters: int, has_memory: bool) -> list[Floats]:
    """Each meter's readings: its own column, or else a consecutive part. NaN is a gap."""
    from netsim.io.tables import series  # noqa: PLC0415
    from netsim.io.tables.values import read_column  # noqa: PLC0415

    path, column = str(traffic.recording), traffic.column
    if not has_memory:
        return np.array_split(read_column(path, column), meters)
    values = series.read_series(path, [column] if column else [], None, meters, 1)
    if values.shape[1] == meters:
        return list(values.T)
    readings = np.pad(values, [(0, 1), (0, 0)], constant_values=np.nan).T.ravel()
    parts = np.array_split(np.flatnonzero(np.isfinite(readings)), meters)
    return [readings[part[0] : part[-1] + 1] if len(part) else readings[:0] for part in parts]


def _with_gaps(encoder: SensorEncoder, readings: Floats, dim: int) -> Ints:
    present = np.flatnonzero(np.isfinite(readings))
    gaps = (np.flatnonzero(np.diff(present) > 1) + 1) // dim
    return np.insert(encoder.encode_many(readings[present]), gaps, MISSING)


def _start(model: Model, groups: Ints, quota: int) -> Ints:
    """A row for each meter, at its first report."""
    tables = model.groups
    meters = np.zeros((len(groups), 6), np.int64)
    meters[:, _QUOTA], meters[:, _KEY] = quota, secret_words(len(groups))
    meters[:, _PERIOD] = np.array([nanoseconds(table.period) for table in tables])[groups]
    meters[:, _POISSON] = np.array([table.arrivals == "poisson" for table in tables])[groups]
    meters[:, _COUNTER] = -1
    for meter in meters:
        _step(meter)
    return meters
