"""The rules of delivery: how a device takes silence, answers, decoys and a cut link.

A device may run out of room, lose an answer, or have reports on the way. So no single report fails
it, and one that moves `first` past all that was acknowledged is taken to have overflowed.
"""

import math
from collections import deque
from dataclasses import dataclass

from netsim.mqtt.bench.subject import Subject
from netsim.mqtt.bench.transcript import Link, Report, Said
from netsim.mqtt.bench.verdicts import Verdict

RESEND_SECONDS, RECONNECT_SECONDS = 5.0, 30.0
_RESENDS, _FOLLOWED, _MISSES, _MISS_SECONDS, _REACTION = 2, 3, 4, 4.0, 0.5
_PROBE_SECONDS, _PAUSE, _ANSWERS_KEPT = 3.0, 0.9, 4096
_DECOYS = {
    "foreign": "an answer for another boot, or with a broken seal",
    "repeated": "a repeat of earlier answers",
}
OVERFLOW = "it ran out of room before it resent anything; let it measure more slowly"


class Streak:
    """Counts misses in a row. Too many, for too long, are no accident."""

    def __init__(self) -> None:
        self._misses, self._since = 0, 0.0

    def note(self, missed: bool, time: float) -> bool:
        """Returns whether they are now too many."""
        self._since = self._since if self._misses else time
        self._misses = self._misses + 1 if missed else 0
        return self._misses >= _MISSES and time - self._since >= _MISS_SECONDS


@dataclass
class _Silence:
    """The time since a report that has had no answer."""

    since: float
    """Of that report, or of its latest resending."""
    seq: int
    resends: int = 0
    others: int = 0


@dataclass
class _Trials:
    """Of one kind of decoy."""

    ignored: int = 0
    obeyed: int = 0


class Delivery:
    """Follows the boot that the device is sending."""

    def __init__(self, subject: Subject, link: bool) -> None:
        """`link` says whether the bench can cut the device's own connection."""
        self._subject, self._link = subject, link
        self.patience = max(RESEND_SECONDS, 2.5 * subject.period)
        self.last: Report | None = None
        self._top = self._acked = self._full = self._followed = 0
        self._told, self._answered = deque[int](maxlen=_ANSWERS_KEPT), False
        self._told_at, self._after_pause = 0.0, math.inf
        self._silence: _Silence | None = None
        self._decoy: Said | None = None
        self._unheeded, self._untimely = Streak(), Streak()
        self._cut: float | None = None
        self._faults: dict[str, str] = {}
        self._passes: dict[str, str] = {}
        self.trials = {kind: _Trials() for kind in _DECOYS}
        self.resends = self.overflows = 0

    @property
    def tempted(self) -> bool:
        """Whether the device has yet to show what it made of a decoy."""
        return self._decoy is not None

    @property
    def gave_up(self) -> bool:
        """Whether it has failed to resend."""
        return "resends" in self._faults

    def hear(self, report: Report) -> None:
        """Take a valid report."""
        if (last := self.last) is None or last.boot != report.boot:
            self._top = self._acked = 0
            self._after_pause = 0 if self._after_pause < math.inf else math.inf
            self._silence = self._decoy = None
            self._told.clear()
            self._unheeded = Streak()
        else:
            self._after_silence(report)
            self._after_decoy(report, last)
            self._after_answer(report, last)
        if report.end > max(self._acked, report.seq):
            self._silence = self._silence or _Silence(report.time, report.seq)
            if report.key:
                self._check_clock(report)
        if self._cut and self._subject.send_only and report.time - self._cut > _REACTION:
            self._passes["reconnects"] = "it reported again after its link was cut"
        self.last, self._top, self._answered = report, max(self._top, report.end), False

    def said(self, said: Said) -> None:
        """Take an answer of the bench's."""
        if not self.last or said.boot != self.last.boot:
            return
        if said.kind != "true":
            self._decoy = said
            return
        self._answered, self._decoy = True, None
        if self._silence and said.following > self._silence.seq:
            self._silence = None
        if said.following > self._acked:
            if self._told_at and said.time - self._told_at > _PAUSE:
                self._after_pause = min(self._after_pause, said.following)
            self._acked, self._told_at = said.following, said.time
            self._told.append(said.following)

    def link(self, event: Link) -> None:
        """Take a change of a connection."""
        self._silence = self._decoy = None
        if event.change == "cut":
            self._cut, self._followed = event.time, 0
            self._told.clear()

    def tick(self, now: float) -> None:
        """Note that all that came before `now` has been heard."""
        if silence := self._silence:
            waited = now - silence.since
            limit = RESEND_SECONDS if silence.others >= _MISSES else self.patience
            if waited >= limit * (1 + silence.resends) and silence.resends < _RESENDS:
                unsent = f"number {silence.seq} was not answered, nor resent in {waited:.0f} s"
                self._faults.setdefault("resends", unsent)
                if self.last and self.last.oldest > silence.seq:
                    hint = "if it runs out of room within a second, let it measure more slowly"
                    moved = f"it gives up its symbols whether answered or not; {hint}"
                    self._faults.setdefault("heeds_acks", moved)
        away = self._cut and self.last and self.last.time < self._cut + _REACTION
        if self._cut and away and now - self._cut > RECONNECT_SECONDS + self.patience:
            self._faults.setdefault("reconnects", f"silent {now - self._cut:.0f} s after a cut")

    def _after_silence(self, report: Report) -> None:
        if not (silence := self._silence) or report.end == report.seq:
            return
        if report.seq < self._top and report.seq <= max(report.oldest, self._acked):
            silence.since, silence.resends = report.time, silence.resends + 1
            self.resends += 1
            if self.resends >= _RESENDS:
                self._passes["resends"] = "it resent from its oldest symbol while it had no answer"
        elif self._overflowed(report, silence):
            self.overflows, self._silence = self.overflows + 1, None
        else:
            silence.others += 1

    def _overflowed(self, report: Report, silence: _Silence) -> bool:
        if self.resends:
            return report.oldest > max(silence.seq, self._acked)
        # In a steady stream of new reports, a gap is only a lost one.
        return report.oldest > self._top and silence.others < _MISSES

    def _after_decoy(self, report: Report, last: Report) -> None:
        if not (decoy := self._decoy):
            return
        trials = self.trials[decoy.kind]
        if report.oldest == decoy.following or report.oldest < last.oldest:
            trials.obeyed += 1
        elif report.oldest < decoy.following:
            if report.time - decoy.time < _REACTION:
                return
            trials.ignored += 1
        self._decoy = None

    def _check_clock(self, report: Report) -> None:
        if report.timely:
            self._passes["clock"] = "a centre takes the time in its seals"
        if (self._answered or report.timely) and self._untimely.note(
            not report.timely, report.time
        ):
            self._faults.setdefault(
                "clock", "its seals' times are too old, too far ahead or falling, though answered"
            )

    def _after_answer(self, report: Report, last: Report) -> None:
        size, behind = report.end - report.seq, report.seq < self._acked
        moved, told = report.oldest > last.oldest, report.oldest in self._told
        if moved and not told:
            self._full = size
        # A device that always sends its latest so many symbols also passes through each `next`.
        # It shows itself where answers paused, so only what follows a pause counts for a pass.
        if moved and told and not (behind and size == self._full):
            self._unheeded.note(False, report.time)
            self._followed += report.oldest >= self._after_pause
            if self._followed >= _FOLLOWED:
                self._passes["heeds_acks"] = "it went on from each `next`"
                if self._cut:
                    self._passes["reconnects"] = "it heeded answers again after its link was cut"
        elif self._answered and size and report.timely and not self._subject.send_only:
            idled = report.oldest > self._acked and report.time - last.time > _REACTION
            if (behind or idled) and self._unheeded.note(True, report.time):
                rule = "reconnects" if self._cut and "heeds_acks" in self._passes else "heeds_acks"
                self._faults.setdefault(
                    rule,
                    f"told that next is {self._acked}, it sent from {report.seq}, and so for "
                    f"{_MISS_SECONDS:g} s; subscribe to its answers after every connection",
                )

    def verdicts(self) -> dict[str, Verdict]:
        """On the rules of delivery."""
        period = self._subject.period
        waits = {
            "resends": _PROBE_SECONDS + self.patience,
            "heeds_acks": _MISS_SECONDS + _FOLLOWED * period,
            "reconnects": 4 * _PROBE_SECONDS + _FOLLOWED * period,
            "clock": _PROBE_SECONDS + period,
        }
        verdicts = {rule: self._verdict(rule, seconds) for rule, seconds in waits.items()}
        if verdicts["resends"].status == "undecided" and self.overflows:
            verdicts["resends"] = Verdict("undecided", OVERFLOW)
        for kind, trials in self.trials.items():
            if trials.obeyed > max(1, trials.ignored):
                verdict = Verdict("failed", f"it moved `first` on {_DECOYS[kind]}")
            elif trials.ignored > trials.obeyed:
                verdict = Verdict("passed", f"it kept its symbols on {_DECOYS[kind]}")
            else:
                verdict = self.needing_resends("not yet tried", 3 * _PROBE_SECONDS + period)
            verdicts[f"{kind}_acks"] = verdict
        if self._subject.send_only:
            excused = ("resends", "heeds_acks", "foreign_acks", "repeated_acks")
            verdicts |= dict.fromkeys(excused, Verdict("skipped", "it is declared send-only"))
        if not self._subject.keys:
            verdicts["clock"] = Verdict("skipped", "it is not keyed")
        if not self._link:
            verdicts["reconnects"] = Verdict("skipped", "only --link can cut its own connection")
        return verdicts

    def needing_resends(self, evidence: str, seconds: float) -> Verdict:
        """An undecided rule that can only be tried on a device that resends."""
        if self.gave_up:
            return Verdict("undecided", "it must resend first")
        if self.overflows and not self.resends:
            return Verdict("undecided", OVERFLOW)
        return Verdict("undecided", evidence, seconds=seconds)

    def _verdict(self, rule: str, seconds: float) -> Verdict:
        if rule in self._faults:
            return Verdict("failed", self._faults[rule])
        if rule in self._passes:
            return Verdict("passed", self._passes[rule])
        if rule == "reconnects" and not self._cut:
            return Verdict("undecided", "not yet cut; connect it through --link", seconds=seconds)
        return Verdict("undecided", "too few reports so far", seconds=seconds)
