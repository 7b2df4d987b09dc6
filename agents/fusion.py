"""The built-in fusion centre: a sequential test, and what it keeps about each sender.

With independent readings and no screening it keeps nothing, and is the paper's test. Otherwise a
packet's step depends on its sender's recent symbols, and on that sender's health.
"""

import base64
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agents._jit import compiled, kernel, rule, specialised
from agents.arrays import Floats, Ints, Records, unsigned
from agents.centre import CentreSpec, Found
from agents.memory.contexts import CONTEXTS, PAST, bits_of, clear, recall
from agents.packet import Packet, SymbolBatch
from agents.sequential import (
    FINAL_STATISTIC,
    LLRS,
    MODE,
    RETUNING,
    SAMPLES,
    STATISTIC,
    UNDECIDED,
    UNIT,
    advance,
    array_for,
    llr_table,
    observe,
    observe_plain,
)
from agents.side_information import CELLS, cells_of
from agents.trust.health import FLEET, METER, Screens, admits, named_problems, new_screens, restart
from agents.trust.model_check import CAUSES, FITS, MUTED, NAMED, Tolerance, new_check, run_check

_REMEMBERS, _SCREENS = 1, 2
_BLANK_METER, _BLANK_FLEET = np.zeros(1, METER), np.zeros(1, FLEET)


class Senders(NamedTuple):
    """What some centres keep about each sensor. The first axis is the centre's."""

    uses: Ints
    llrs: Ints
    """[centre, group, context, observation]"""
    bits: Ints
    """[centre, group, observation]: what each counts as."""
    pasts: Ints
    screens: Screens
    blanks: tuple[Records, Records]


def _bits(spec: CentreSpec) -> Ints:
    return spec.memory.bits if spec.memory else np.array([bits_of(pmf) for pmf in spec.belief])


def _pmf(spec: CentreSpec) -> Floats:
    """[group, context, hypothesis, observation]"""
    return spec.memory.pmf.swapaxes(1, 2) if spec.memory else spec.belief[:, None]


def ones_of(spec: CentreSpec) -> Floats:
    """The probability that a symbol counts as 1: [group, context, hypothesis]."""
    return np.asarray((_pmf(spec) * _bits(spec)[:, None, None]).sum(axis=-1))


def new_senders(specs: Sequence[CentreSpec], sensors: int) -> Senders:
    """For centres that have heard nothing from so many sensors."""
    remembering, screening = any(s.memory for s in specs), any(s.leniency for s in specs)
    groups, width = specs[0].llrs.shape
    shape = groups, CONTEXTS if remembering else 1
    ones = np.array([np.broadcast_to(ones_of(spec), (*shape, 2)) for spec in specs])
    return Senders(
        np.array([_REMEMBERS * bool(s.memory) | _SCREENS * bool(s.leniency) for s in specs]),
        np.array([np.broadcast_to(llr_table(_pmf(spec)), (*shape, width)) for spec in specs]),
        np.array([_bits(spec) for spec in specs]),
        np.zeros((len(specs), sensors * remembering, PAST), np.int64),
        new_screens(ones, np.array([spec.leniency or 1 for spec in specs]), sensors * screening),
        (_BLANK_METER, _BLANK_FLEET),
    )


@rule
def forget(senders: Senders, centre: int) -> None:
    """Start a centre's trial."""
    for sensor in range(senders.pasts.shape[1]):
        clear(senders.pasts[centre, sensor])
    if senders.uses[centre] & _SCREENS:
        restart(senders.screens, centre, senders.blanks[0], senders.blanks[1])


@rule
def hear(
    senders: Senders, centre: int, test: Ints, sensor: int, group: int, seq: int, code: int
) -> tuple[int, int]:
    """Take one packet into a test. Returns its verdict, and the symbol's context or MUTED."""
    symbol, uses = code - group * senders.bits.shape[2], senders.uses[unsigned(centre)]
    bit = senders.bits[unsigned(centre), unsigned(group), unsigned(symbol)]
    step, context = test[unsigned(LLRS + code)], 0
    if uses & _REMEMBERS:
        past, llrs = (
            senders.pasts[unsigned(centre), unsigned(sensor)],
            senders.llrs[unsigned(centre), unsigned(group)],
        )
        step, context = recall(past, llrs, seq, symbol, bit)
    who = sensor, group, seq
    if uses & _SCREENS and not admits(senders.screens, centre, who, symbol, bit, context):
        step, context = 0, MUTED
    return advance(test, code, step), context


def statistic_of(test: Ints) -> float:
    """A test's log-likelihood ratio: that of its latest decision, until it takes another sample."""
    return float(test[STATISTIC if test[SAMPLES] else FINAL_STATISTIC] / UNIT)


def code_of(packet: Packet, spec: CentreSpec) -> int:
    """What a centre observes of a packet, with the cell of any side reading."""
    code = packet.symbol * (CELLS if spec.directions else 1)
    if spec.directions and packet.side:
        code += int(_cells(spec, packet.group, [packet.symbol], np.array(packet.side))[0])
    return int(code + packet.group * spec.llrs.shape[1])


def _cells(spec: CentreSpec, group: int, symbols: ArrayLike, readings: Floats) -> Ints:
    known = spec.directions.get(group)
    along = np.ones((len(readings), 1)) if known is None else known[np.asarray(symbols)]
    return cells_of(readings.reshape(along.shape), along)


class SequentialTest:
    """The `FusionCentre` of every rule here: Wald's SPRT, Page's CUSUM, and the fixed test.

    >>> belief = np.array([[[0.8, 0.2], [0.2, 0.8]]])
    >>> test = SequentialTest(CentreSpec("sprt", belief, llr_table(belief), (-2, 2), (0.1, 0.1)))
    >>> [test.update(Packet("meter-0", 0, seq, 0.0, 1)) for seq in range(2)]
    [None, 1]
    """

    persistent = True

    def __init__(self, spec: CentreSpec, array: Ints | None = None) -> None:
        self.array = array_for(spec) if array is None else array
        """The running test, which the compiled engines update by the same kernel."""
        self._width, self._directions = spec.llrs.shape[1], spec.directions
        self._spec, self._observe = spec, _observe_unchecked(spec.retuning)
        self._senders = new_senders([spec], 0) if spec.watches_senders else None
        self._check = spec.tolerance and new_check(ones_of(spec), Tolerance(*spec.tolerance), 0)
        self._sized = bool(spec.memory), bool(spec.leniency)
        self._rows: dict[str, int] = {}
        self._boots: dict[str, str] = {}
        self._room = 0
        self.doubts: list[tuple[int, str]] = []
        """After `update_many`: from which of its symbols on each doubt held. "" is none."""

    @property
    def statistic(self) -> float:
        """The log-likelihood ratio after the latest packet."""
        return statistic_of(self.array)

    @property
    def doubt(self) -> str:
        """Why the traffic does not fit the model now; empty if it does."""
        cause = self._check.state["cause"][0] if self._check else FITS
        return "" if cause == FITS else CAUSES[cause]

    @property
    def health(self) -> dict[str, list[str]]:
        """The problems of each meter that has any."""
        if not (self._senders and self._sized[1]):
            return {}
        problems, ids = self._senders.screens.meters["problems"][0], list(self._rows)
        return {ids[row]: named_problems(problems[row]) for row in np.flatnonzero(problems)}

    @property
    def health_changes(self) -> int:
        """A number that rises whenever `health` changes."""
        return int(self._senders.screens.fleet["changes"][0]) if self._senders else 0

    @property
    def state(self) -> list[Any]:
        """All that packets change."""
        test = self.array[: None if self.array[MODE] == RETUNING else LLRS].tolist()
        arrays = [base64.b64encode(each.tobytes()).decode() for each in self._arrays()]
        return [test, list(self._rows), dict(self._boots), self._room, arrays]

    @state.setter
    def state(self, state: list[Any]) -> None:
        test, ids, boots, room, arrays = state
        self.array[: len(test)], self._boots = test, dict(boots)
        self._rows = {sensor: row for row, sensor in enumerate(ids)}
        self._make_room(room)
        for array, text in zip(self._arrays(), arrays, strict=True):
            array.reshape(-1)[:] = np.frombuffer(base64.b64decode(text), array.dtype)

    def update(self, packet: Packet) -> int | None:
        """Add one packet's log-likelihood ratio, and decide if that reaches a threshold."""
        if self._directions:
            code = code_of(packet, self._spec)
        else:
            code = packet.group * self._width + packet.symbol
        if self._senders is None:
            decision = self._observe(self.array, code)
        else:
            who = self._row(packet.sensor), packet.group, packet.seq
            decision = _hear_unchecked()(self._senders, self.array, *who, code)
        return None if decision == UNDECIDED else decision

    def update_many(self, batches: Sequence[SymbolBatch]) -> list[Found]:
        """The same for many symbols, in one compiled loop. It also checks the model."""
        groups = np.array([batch.group for batch in batches], np.int64)
        lengths = np.array([len(batch.symbols) for batch in batches], np.int64)
        symbols = np.frombuffer(b"".join([batch.symbols for batch in batches]), np.uint8)
        codes = symbols.astype(np.int64) * (CELLS if self._directions else 1)
        for group in self._directions:
            if sides := b"".join([batch.sides for batch in batches if batch.group == group]):
                theirs = np.repeat(groups == group, lengths)
                codes[theirs] += _cells(self._spec, group, symbols[theirs], np.frombuffer(sides))
        if self._senders is None:
            found = _observe_all(self.array, codes, groups * self._width, lengths)
        else:
            found = self._hear_all(batches, codes, groups, lengths)
        return [
            (batch, taken, decision, statistic / UNIT)
            for batch, taken, decision, statistic in found.tolist()
        ]

    def _hear_all(
        self, batches: Sequence[SymbolBatch], codes: Ints, groups: Ints, lengths: Ints
    ) -> Ints:
        boots, known = self._boots, self._rows
        rows = np.array(
            [known[b.sensor] if boots.get(b.sensor) == b.boot else self._begin(b) for b in batches],
            np.int64,
        )
        assert self._senders
        seqs = np.array([batch.seq for batch in batches], np.int64)
        found, heard = _hear_all(self._senders, self.array, codes, rows, groups, seqs, lengths)
        if self._check:
            self.doubts = [(0, self.doubt)]
            changes = run_check(self._check, *heard).tolist()
            self.doubts += [(at, "" if cause == FITS else CAUSES[cause]) for at, cause in changes]
        return found

    def _begin(self, batch: SymbolBatch) -> int:
        """The row of a batch that starts a boot, inverted to say that its numbers start again."""
        if not batch.symbols:
            return 0
        self._boots[batch.sensor] = batch.boot
        return ~self._row(batch.sensor)

    def _row(self, sensor: str) -> int:
        row = self._rows.setdefault(sensor, len(self._rows))
        if row == self._room:
            self._make_room(2 * row + 16)
        return row

    def _make_room(self, room: int) -> None:
        def enlarged(rows: Records, used: bool) -> Records:
            larger = np.zeros((1, room * used, *rows.shape[2:]), rows.dtype)
            larger[:, : rows.shape[1]] = rows[:, :room]
            return larger

        self._room = room
        if senders := self._senders:
            meters = enlarged(senders.screens.meters, self._sized[1])
            self._senders = senders._replace(
                pasts=enlarged(senders.pasts, self._sized[0]),
                screens=senders.screens._replace(meters=meters),
            )
        if check := self._check:
            self._check = check._replace(senders=enlarged(check.senders[None], True)[0])

    def _arrays(self) -> list[Records]:
        senders, check = self._senders, self._check
        return [
            *((senders.pasts, senders.screens.meters, senders.screens.fleet) if senders else ()),
            *((check.state, check.cells, check.senders) if check else ()),
        ]


@kernel
def _hear_one(senders: Senders, test: Ints, sensor: int, group: int, seq: int, code: int) -> int:
    return hear(senders, 0, test, sensor, group, seq, code)[0]


@cache
def _hear_unchecked() -> Callable[..., int]:
    belief = np.full((1, 2, 2), 0.5)
    senders = new_senders([CentreSpec("sprt", belief, llr_table(belief), (0, 0), (0, 0))], 0)
    return specialised(_hear_one, senders, np.empty(0, np.int64), 0, 0, 0, 0)


@compiled
def _hear_all(
    senders: Senders, test: Ints, codes: Ints, rows: Ints, groups: Ints, seqs: Ints, lengths: Ints
) -> tuple[Ints, Ints]:
    """The decisions, as from `_observe_all`, and each symbol's sender, group, context and bit."""
    found, heard = np.empty((len(codes), 4), np.int64), np.empty((4, len(codes)), np.int64)
    count, index, fleet = 0, 0, senders.screens.fleet[0]
    for batch in range(len(lengths)):
        sensor, group = max(rows[batch], ~rows[batch]), groups[batch]
        if rows[batch] < 0:
            if senders.uses[0] & _REMEMBERS:
                clear(senders.pasts[0, sensor])
            if senders.uses[0] & _SCREENS:
                senders.screens.meters[0, sensor].next = seqs[batch]
        for place in range(lengths[batch]):
            code, namings = group * senders.bits.shape[2] + codes[index], fleet.namings
            decision, context = hear(senders, 0, test, sensor, group, seqs[batch] + place, code)
            named = fleet.namings != namings and 2 * fleet.named < fleet.active
            heard[0, index], heard[1, index] = sensor, group
            heard[2, index] = NAMED if named else context
            heard[3, index], index = senders.bits[0, group, codes[index]], index + 1
            if decision != UNDECIDED:
                row = found[count]
                row[0], row[1], row[2], row[3] = batch, place + 1, decision, test[FINAL_STATISTIC]
                count += 1
    return found[:count], heard


@cache
def _observe_unchecked(retuning: bool) -> Callable[[Ints, int], int]:
    return specialised(observe if retuning else observe_plain, np.empty(0, np.int64), 0)


@compiled
def _observe_all(test: Ints, codes: Ints, bases: Ints, lengths: Ints) -> Ints:
    """A row of (batch, its symbols taken, hypothesis, statistic) for each decision."""
    found, count, first = np.empty((len(codes), 4), np.int64), 0, 0
    for batch in range(len(lengths)):
        for place in range(lengths[batch]):
            decision = observe(test, bases[batch] + codes[first + place])
            if decision != UNDECIDED:
                row = found[count]
                row[0], row[1], row[2], row[3] = batch, place + 1, decision, test[FINAL_STATISTIC]
                count += 1
        first += lengths[batch]
    return found[:count]
