"""Plays the centre to one device: soundly at first, then with each trial in turn.

It has no socket and no clock. Its driver tells it what happens, and does what `tick` returns.
"""

import math
import secrets
from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal

from netsim.mqtt.bench.judge import Judge
from netsim.mqtt.bench.transcript import Heard, Link, Report, Said
from netsim.mqtt.sealing import MICROSECOND
from netsim.mqtt.wire import ack_payload, pack_ack

OUTAGE_SECONDS = 1.0
_REST_SECONDS, _LONGEST_REST, _LATE_ANSWERS, _BOOTS_KEPT = 0.3, 2.0, 8, 16

_Steps = Iterator[None]


class Examiner:
    """Writes the bench's half of the transcript, and gives all of it to the judge."""

    def __init__(self, judge: Judge, can_cut: Callable[[], bool] = lambda: False) -> None:
        """`can_cut` says whether the device is on a link that the driver can cut."""
        self.judge, self._can_cut, self._now = judge, can_cut, 0.0
        self._next: dict[str, int] = {}
        self._answering, self._away = True, False
        self._held = deque[Said](maxlen=_LATE_ANSWERS)
        self._given = deque[Said](maxlen=2)
        self._unanswered: Report | None = None
        self._largest, self._caught_up = 0, math.inf
        self._actions: list[Said | Link] = []
        self._script = self._trials()

    def hear(self, heard: Heard) -> None:
        """Take a message on the device's topic."""
        if not (report := self.judge.take(heard)):
            return
        following = before = self._next.pop(report.boot, 0)
        start = max(following, report.first or 0)
        if report.timely:
            following = max(start, report.end) if report.seq <= start else start
        self._next[report.boot] = following
        if len(self._next) > _BOOTS_KEPT:
            del self._next[next(iter(self._next))]
        payload = self._payload(report, report.boot, following)
        answer = Said(heard.time, report.boot, following, payloads=(payload,))
        if not (self._answering or self._unanswered) and report.end > max(before, report.seq):
            self._unanswered = report
        self._largest = max(self._largest, size := report.end - report.seq)
        if following > before:  # A full report may have a backlog behind it.
            self._caught_up = min(
                math.inf if size == self._largest > 1 else self._caught_up, heard.time
            )
        if self._unanswered:
            self._held.append(answer)
        else:
            self._say(answer)

    def connected(self, now: float, subscribed: bool) -> None:
        """Note that the bench has lost its subscription, or has it again."""
        self._away = not subscribed
        self.judge.take(Link(now, "back" if subscribed else "left"))

    def tick(self, now: float) -> list[Said | Link]:
        """What to send, and which connection to drop for OUTAGE_SECONDS."""
        self._now = now
        self.judge.tick(now)
        next(self._script, None)
        actions, self._actions = self._actions, []
        return actions

    def _payload(self, report: Report, boot: str, following: int) -> bytes:
        if not report.key:
            return ack_payload(boot, following)
        content = pack_ack(int(report.time / MICROSECOND), boot, following, None)
        return report.key.seal(f"acks/{self.judge.subject.meter}", report.seq, content)

    def _say(self, said: Said) -> None:
        if said.kind == "true":
            self._given.append(said)
        self._do(said)

    def _do(self, action: Said | Link) -> None:
        self.judge.take(action)
        self._actions.append(action)

    def _open(self, rule: str) -> bool:
        return self.judge.conduct()[rule].status == "undecided"

    def _passed(self, *rules: str) -> bool:
        verdicts = self.judge.conduct()
        return all(verdicts[rule].status == "passed" for rule in rules)

    def _trials(self) -> _Steps:
        """Each trial comes round again while its rule is undecided."""
        judge = self.judge
        while not judge.reports:
            yield
        yield from self._rest()
        if not judge.subject.send_only:
            yield from self._withhold()
        yield from self._leave()
        while True:
            while self._open("heeds_acks"):  # Only a stretch of prompt answers can settle it.
                yield from self._rest()
            for kind in ("foreign", "repeated"):
                if self._passed("resends", "heeds_acks") and self._open(f"{kind}_acks"):
                    yield from self._tempt(kind)
            if not judge.subject.send_only and (
                self._open("resends") or judge.conduct()["drawn_once"].can_end
            ):
                yield from self._withhold()
            if self._can_cut() and self._trials_done():
                self._do(Link(self._now, "cut"))
                return
            yield from self._rest()

    def _trials_done(self) -> bool:
        """A device may never recover from a cut, so that comes last."""
        verdicts = self.judge.conduct()
        trials = (verdicts[r] for r in ("resends", "foreign_acks", "repeated_acks", "drawn_once"))
        return not any(each.can_end for each in trials)

    def _rest(self) -> _Steps:
        """Answer at once until the device has caught up, so that it has room for a silence."""
        start, self._caught_up = self._now, math.inf
        while self._now < min(self._caught_up + _REST_SECONDS, start + _LONGEST_REST):
            yield

    def _leave(self) -> _Steps:
        """Drop the bench's connection. Its new subscription brings anything that is retained."""
        self._away = True
        self._do(Link(self._now, "left"))
        while self._away:
            yield
        yield from self._rest()

    def _fall_silent(self) -> _Steps:
        """Stop answering at the next report that brings something new."""
        self._answering = False
        while not self._unanswered:
            yield

    def _resume(self) -> _Steps:
        self._answering, self._unanswered = True, None
        for answer in self._held:
            self._say(answer._replace(time=self._now))
        self._held.clear()
        yield from self._rest()

    def _withhold(self) -> _Steps:
        """Give no answer until it has resent twice, and then only the last."""
        delivery = self.judge.delivery
        yield from self._fall_silent()
        resends, overflows, end = delivery.resends + 2, delivery.overflows, self._now + 1
        limit = self._now + 3 * delivery.patience + 1
        while self._now < end or (
            delivery.resends < resends
            and delivery.overflows == overflows
            and not delivery.gave_up
            and self._now < limit
        ):
            yield
        while len(self._held) > 1:
            self._held.popleft()
        yield from self._resume()

    def _tempt(self, kind: Literal["foreign", "repeated"]) -> _Steps:
        """Answer a report with decoys, and give the true answers late."""
        yield from self._fall_silent()
        report = self._unanswered
        assert report
        if kind == "repeated":
            payloads = [said.payloads[0] for said in reversed(self._given)]
        else:
            payloads = [self._payload(report, secrets.token_hex(8), report.end)]
            if report.key:
                true = self._payload(report, report.boot, report.end)
                forged = true[:20] + bytes([true[20] ^ 1]) + true[21:]  # A bit of the tag.
                payloads += [forged, ack_payload(report.boot, report.end)]
        self._say(Said(self._now, report.boot, report.end, kind, tuple(payloads)))
        end = self._now + 2 * self.judge.delivery.patience
        while self.judge.delivery.tempted and self._now < end:
            yield
        yield from self._resume()
