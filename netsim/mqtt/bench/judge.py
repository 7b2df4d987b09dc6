"""Judges a transcript by the rules of docs/firmware.md. It has no socket and no clock."""

import math
import re
from array import array
from collections import deque
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any

import numpy as np
from pydantic_core import from_json

from agents.packet import SLOT_SHIFT, SYMBOL_MASK
from netsim.mqtt.bench.delivery import Delivery
from netsim.mqtt.bench.statistics import STATISTICAL, TO_PASS, judge_symbols
from netsim.mqtt.bench.subject import SteadyHome, Subject
from netsim.mqtt.bench.transcript import Event, Heard, Link, Report, Said
from netsim.mqtt.bench.verdicts import RULES, Verdict, found, summed_up
from netsim.mqtt.centre.unsealing import Unsealer
from netsim.mqtt.wire import MAX_PAYLOAD, Dropped, ReportMessage, SlotMessage, read_report

MOST_SYMBOLS = 1_000_000
"""The statistical rules take this many."""
SETTLING_SECONDS = 1.0
"""A retained message comes within this long of a subscription."""
_NUMBERS_KEPT, _BOOTS_KEPT, _LABELS_KEPT, _SHORT_BOOTS, _RETURNS = 200_000, 16, 16, 5, 3
_LEAST_SPELT = 10


@dataclass
class _Boot:
    values: dict[int, int] = field(default_factory=dict)
    """Each number's symbol and slot, as first sent."""
    top: int = 0
    compared: int = 0
    """The numbers below this have been sent twice."""
    acked: int = 0
    seq: int | None = None
    """Of its first report."""
    moved: bool = False
    """Whether a later report has started elsewhere."""
    backlog: bool = False


class Judge:
    """Takes a transcript's events in order, and gives its verdicts at any time."""

    def __init__(self, subject: Subject, began: float, link: bool = False) -> None:
        """`link` says whether the bench can cut the device's own connection."""
        self.subject, self.delivery, self._began = subject, Delivery(subject, link), began
        self._unsealer = subject.keys and Unsealer(subject.keys, (), began)
        self._faults: dict[str, str] = {}
        self._boots: dict[str, _Boot] = {}
        self._boot: str | None = None
        self._short = deque[bool](maxlen=_SHORT_BOOTS)
        self._labels: dict[str, str] = {}
        self._symbols, self._numbers = bytearray(), array("q")
        self._home = SteadyHome(subject.scheme) if subject.scheme else None
        self._leftover: bytes | None = None
        self._left, self._back, self._now = False, math.inf, began
        self._start: tuple[float, int] | None = None
        self._returns = self._compared = self._dropped = 0
        self.reports = self.symbols = 0

    def take(self, event: Event) -> Report | None:
        """Returns the report, if the event brings a valid one."""
        if isinstance(event, Heard):
            return self._hear(event)
        if isinstance(event, Said):
            self.delivery.said(event)
            if event.kind == "true" and (boot := self._boots.get(event.boot)):
                boot.acked = max(boot.acked, event.following)
        elif isinstance(event, Link):
            self.delivery.link(event)
            self._left = True
            if event.change == "back" and self.reports:
                self._back = min(self._back, event.time)
        return None

    def tick(self, now: float) -> None:
        """Note that all that came before `now` has been taken."""
        self._now = now
        self.delivery.tick(now)

    def _hear(self, heard: Heard) -> Report | None:
        # A broker shows the flag only to a new subscription, whose first may find an old message.
        if heard.retained and not self._left and not self.reports:
            self._leftover = heard.payload
        elif heard.retained != (heard.payload == self._leftover):
            self._fault(
                "not_retained", "the broker kept one of its reports; publish without retain"
            )
        if heard.retained:
            return None
        try:
            message, report = self._read(heard)
        except Dropped as dropped:
            self._dropped += 1
            self._fault("format", f"{'; '.join(dropped.args)}: {heard.payload[:80]!r}")
            return None
        self.reports += 1
        self._check_fields(message)
        self._note_symbols(self._boot_of(report, message.get("age")), report, message)
        self.delivery.hear(report)
        self._start = self._start or (heard.time, self.symbols)
        return report

    def _read(self, heard: Heard) -> tuple[SlotMessage, Report]:
        subject, (time, payload, _), timely, key = self.subject, heard, True, None
        levels = len(subject.law.pmf)
        if len(payload) > MAX_PAYLOAD:
            raise Dropped("oversized", f"a payload may have {MAX_PAYLOAD:,} bytes")
        if unsealer := self._unsealer:
            message, sealing = unsealer.open(subject.meter, payload, time, levels, subject.stamped)
            boot, key = self._boots.get(message["boot"]), sealing[0]
            if message["seq"] + len(message["symbols"]) > (boot.acked if boot else 0):
                timely = not unsealer.objection(subject.meter, message, sealing, time, True)
                unsealer.forget()
        else:
            message = read_report(payload, levels, subject.stamped)
            self._check_keys(from_json(payload))
        seq, end = message["seq"], message["seq"] + len(message["symbols"])
        return message, Report(time, message["boot"], seq, end, message.get("first"), timely, key)

    def _check_keys(self, content: dict[str, Any]) -> None:
        known = (SlotMessage if self.subject.stamped else ReportMessage).__annotations__
        for key in content.keys() - known.keys():
            value, room = content[key], len(self._labels) < _LABELS_KEPT
            if not (_is_label(value) and room and self._labels.setdefault(key, value) == value):
                cause = "holds a number or changes, so it may give a reading away; leave it out"
                self._fault("no_readings", f"the key {key[:60]!r} {cause}")
            elif _spells(value, self.subject.reading):
                self._fault(
                    "no_readings", f"the key {key[:60]!r} holds the reading: {value[:60]!r}"
                )

    def _check_fields(self, message: SlotMessage) -> None:
        age, design, first = message.get("age"), message.get("design"), message.get("first")
        if age is not None and (type(age) not in (int, float) or not age >= 0):
            self._fault("format", f"`age` is {age!r:.60}, not a number of seconds")
        if design is not None and design != self.subject.design:
            self._fault("design", f"it is {design!r:.60}, for {self.subject.design!r} expected")
        if first is None:
            self._fault("first", f"the report from number {message['seq']} has none")
        elif self.subject.send_only and first != message["seq"]:
            self._fault("first", f"it is {first}, but a send-only device must give its `seq`")

    def _boot_of(self, report: Report, age: Any) -> _Boot:
        if report.boot != self._boot:
            if (ended := self._boots.get(self._boot or "")) and not ended.backlog:
                self._short.append(not ended.moved)
            if sum(self._short) == _SHORT_BOOTS:
                self._fault("same_boot", f"{_SHORT_BOOTS} boots in a row ended after one report")
            self._returns += report.boot in self._boots
            if self._returns >= _RETURNS:
                turns = f"{report.boot[:40]!r} and {self._boot!r:.40} take turns"
                self._fault("one_boot", f"{turns}; is a second device using this id?")
        self._boot, boot = report.boot, self._boots.setdefault(report.boot, _Boot())
        if len(self._boots) > _BOOTS_KEPT:
            del self._boots[next(iter(self._boots))]
        if boot.seq is None:
            boot.seq = report.seq
            boot.backlog = isinstance(age, int | float) and age > report.time - self._began
        last = self.delivery.last
        if last and last.boot == report.boot and report.first == 0 < last.oldest:
            self._fault("same_boot", "it went back to number 0 under its old boot; make a new one")
        boot.moved |= report.seq > boot.seq
        return boot

    def _note_symbols(self, boot: _Boot, report: Report, message: SlotMessage) -> None:
        symbols = values = list(message["symbols"])
        if self.subject.stamped:
            values = [s | t << SLOT_SHIFT for s, t in zip(symbols, message["slots"], strict=True)]
        for number, value in zip(range(report.seq, boot.top), values, strict=False):
            if (earlier := boot.values.get(number)) is None:
                boot.values[number] = value
            elif earlier != value:
                change = f"as {earlier & SYMBOL_MASK} and then as {value & SYMBOL_MASK}"
                change = change if (earlier ^ value) & SYMBOL_MASK else "with two slots"
                self._fault("drawn_once", f"number {number} was sent {change}")
            elif number >= boot.compared:
                boot.compared, self._compared = number + 1, self._compared + 1
        new = range(max(boot.top, report.seq), report.end)
        boot.values.update(zip(new, values[new.start - report.seq :], strict=True))
        boot.top, self.symbols = max(boot.top, report.end), self.symbols + len(new)
        if len(self._symbols) < MOST_SYMBOLS:
            fresh, picked = slice(new.start - report.seq, None), [True] * len(new)
            if self._home:
                picked = [self._home.picks(report.boot, slot) for slot in message["slots"][fresh]]
            self._symbols.extend(compress(symbols[fresh], picked))
            self._numbers.extend(compress(new, picked))
        if len(boot.values) > _NUMBERS_KEPT:
            boot.values = dict(islice(boot.values.items(), _NUMBERS_KEPT // 2, None))

    def _fault(self, rule: str, evidence: str) -> None:
        self._faults.setdefault(rule, evidence)

    def conduct(self) -> dict[str, Verdict]:
        """The verdicts on all but the statistical rules. They are cheap."""
        every, period = f"in all {self.reports:,} reports", self.subject.period
        verdicts = {
            rule: found(self._faults.get(rule), every)
            for rule in ("format", "design", "first", "no_readings", "one_boot")
        }
        if self._labels and self.subject.law.steady:
            labels = ", ".join(f"{key:.40}={value:.40}" for key, value in self._labels.items())
            caution = f"a steady reading cannot show whether these follow it: {labels}"
            verdicts["no_readings"] = Verdict("passed", f"{every}, but {caution}")
        verdicts["same_boot"] = (
            Verdict("passed", "its numbers ran on under one boot")
            if any(boot.moved for boot in self._boots.values())
            else Verdict("undecided", "too few reports so far", seconds=_SHORT_BOOTS * period)
        )
        old = ", but the broker holds one from before this run" * (self._leftover is not None)
        verdicts["not_retained"] = (
            Verdict("passed", f"a new subscription brought none of them{old}")
            if self._now - self._back >= SETTLING_SECONDS
            else Verdict("undecided", "the bench has yet to subscribe again", seconds=10 + period)
        )
        verdicts |= self.delivery.verdicts() | {"drawn_once": self._drawn_once()}
        return verdicts | {rule: Verdict("failed", why) for rule, why in self._faults.items()}

    def _drawn_once(self) -> Verdict:
        law, same = self.subject.law, f"{self._compared:,} symbols came again unchanged"
        if self.subject.send_only and not self._compared:
            return Verdict("skipped", "it is declared send-only")
        if law.flip_rate and law.redraw_shows < 1e-9:
            return Verdict("undecided", "nothing is flipped in this state; choose another")
        needed = TO_PASS / -math.log1p(-law.redraw_shows) if law.flip_rate else 1
        if self._compared >= needed:
            return Verdict("passed", same)
        pace = self._compared / max(self._now - self._began, 1) or 1 / self.subject.period
        return self.delivery.needing_resends(f"only {same}", 3 + (needed - self._compared) / pace)

    def _chance(self) -> dict[str, Verdict]:
        subject = self.subject
        if subject.stamped and not subject.law.flip_rate:
            verdict = Verdict("skipped", "a home's bits have no known distribution, and no flips")
        elif subject.stamped and subject.memory:
            remedy = "take its load off, and give --reading 0"
            verdict = Verdict(
                "undecided", f"a home's flips show only on a steady reading; {remedy}"
            )
        elif subject.memory:
            remedy = "hold the reading steady, and give it with --reading"
            verdict = Verdict("undecided", f"this source's readings have memory; {remedy}")
        else:
            symbols = np.array(self._symbols, np.int64)
            verdicts = judge_symbols(subject.law, symbols, np.array(self._numbers, np.int64))
            if home := self._home:
                verdicts = {
                    r: replace(v, symbols=home.symbols_for(v.symbols)) for r, v in verdicts.items()
                }
            since, before = self._start or (self._now, 0)
            made = self.symbols - before
            pace = (self._now - since) / made if made and self._now > since else subject.period
            return {rule: replace(v, seconds=v.symbols * pace) for rule, v in verdicts.items()}
        return dict.fromkeys(STATISTICAL, verdict)

    def result(self) -> dict[str, Any]:
        """The verdict on each rule and on the whole, with what was heard."""
        verdicts = self.conduct() | self._chance()
        if (last := self.delivery.last) and self._now - last.time > self.delivery.patience:
            silent = f"; the device has been silent for {self._now - last.time:.0f} s"
            waiting = [(rule, each) for rule, each in verdicts.items() if each.can_end]
            verdicts |= {r: replace(each, evidence=each.evidence + silent) for r, each in waiting}
        if not self.reports:
            nothing = "no valid report was heard; check its id, the prefix and the access rules"
            unknown = [r for r in RULES if verdicts[r].status in ("passed", "undecided")]
            verdicts |= dict.fromkeys(unknown, Verdict("undecided", nothing))
        heard = {"reports": self.reports, "dropped": self._dropped, "symbols": self.symbols}
        run = {"meter": self.subject.meter, "seconds": self._now - self._began}
        return run | heard | summed_up(verdicts)

    @staticmethod
    def is_settled(result: dict[str, Any]) -> bool:
        """Whether a result has a failure, or no rule that more time would decide."""
        waiting = any(rule["needs_seconds"] is not None for rule in result["rules"].values())
        return result["status"] == "failed" or (bool(result["reports"]) and not waiting)


def _is_label(value: Any) -> bool:
    """Whether it is text such as "v1.2", and no number in quotes."""
    return isinstance(value, str) and value[:1].isalpha()


def _spells(label: str, reading: float | None) -> bool:
    """Whether a number in it is within 2% of the reading. One under 10 may as well be a version."""
    if reading is None or abs(reading) < _LEAST_SPELT:
        return False
    numbers = re.findall(r"\d+(?:\.\d+)?", label)
    return any(math.isclose(float(each), abs(reading), rel_tol=0.02) for each in numbers)
