"""`conform`: the examiner, on a broker and the clock."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

from netsim.errors import InputError, check_positive
from netsim.io.files import File, check_free, keeping, write_text
from netsim.io.keyring import CENTRE
from netsim.mqtt.bench.examiner import OUTAGE_SECONDS, Examiner
from netsim.mqtt.bench.judge import Judge
from netsim.mqtt.bench.link import FaultyLink
from netsim.mqtt.bench.subject import subject_of
from netsim.mqtt.bench.transcript import Heard, Said
from netsim.mqtt.bench.verdicts import as_junit
from netsim.mqtt.broker import Broker, as_broker
from netsim.mqtt.centre.presence import Presence, presence_topic
from netsim.mqtt.client import Connection, wait
from netsim.mqtt.keying import KeyringLike, keyed_groups
from netsim.mqtt.sealing import SEALED, Keys
from netsim.scenario.files import ScenarioLike
from netsim.scenario.model import load_model

log = logging.getLogger(__name__)

_LISTENING_SECONDS = 1.2
"""Longer than the pause between a centre's calls, in case it cannot read the bench's."""
_TICK, _SECONDS_BETWEEN_LOOKS, _ECHOES_KEPT = 0.05, 1.0, 20_000


def conform(
    scenario: ScenarioLike,
    broker: Broker | str,
    meter: str,
    hypothesis: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    duration: float,
    reading: float | None = None,
    send_only: bool = False,
    until_decided: bool = False,
    link: FaultyLink | None = None,
    keyring: KeyringLike | None = None,
    junit: File | None = None,
    force: bool = False,
    watch: Callable[[dict[str, Any]], None] | None = None,
    stop: Event | None = None,
) -> dict[str, Any]:
    """Play the centre to one device, and judge its firmware by each rule.

    Its readings are all `reading`, or else are drawn under `hypothesis`. If it connects through
    `link`, that is cut once. The result's "failure" names the rules that are failed or undecided,
    or is None. `watch` gets the result so far, first when the bench is ready.
    """
    check_positive(duration=duration)
    check_free(junit, force=force)
    broker, model, stop = as_broker(broker), load_model(scenario, overrides), stop or Event()
    subject = subject_of(model, meter, hypothesis, reading, keyring, send_only)
    keys = subject.keys
    sealed_calls = len(keyed_groups(model)) == len(model.groups) and keys and CENTRE in keys
    with ExitStack() as stack:
        guard = _Guard(broker, subject.meter, keys if sealed_calls else None)
        stack.enter_context(guard.connection)
        guard.listen_first()
        session = _Session(broker, Judge(subject, time.time(), link is not None), guard, link)
        stack.callback(session.leave)
        judge, look = session.examiner.judge, 0.0
        log.info("ready: judging %s at %s", broker.topic("reports", subject.meter), broker)
        while session.seconds < duration and not stop.is_set():
            if (watch or until_decided) and session.seconds >= look:
                look, so_far = session.seconds + _SECONDS_BETWEEN_LOOKS, judge.result()
                if watch:
                    watch(so_far)
                if stop.is_set() or (until_decided and judge.is_settled(so_far)):
                    break
            session.turn()
    result = judge.result()
    if junit is not None:
        with keeping(result):
            write_text(junit, as_junit(result), force)
    return result


class _Guard:
    """Raises `InputError` when another centre calls, or answers the device."""

    def __init__(self, broker: Broker, meter: str, keys: Keys | None) -> None:
        self.acks, self._keys = broker.topic("acks", meter), keys
        self.connection = Connection(broker, optional=[presence_topic(broker), self.acks])
        self._presence = Presence(self.connection, Path("`netsim mqtt conform`"), keys)
        self._echoes = Counter[bytes]()

    def listen_first(self) -> None:
        self.connection.establish()
        end = time.monotonic() + _LISTENING_SECONDS
        while time.monotonic() < end:
            self.check(_TICK)
        self._presence.begin()

    def expect(self, payloads: list[bytes]) -> None:
        """Note the bench's own answers."""
        self._echoes.update(payloads)
        while len(self._echoes) > _ECHOES_KEPT:  # The broker may not let it read them.
            del self._echoes[next(iter(self._echoes))]

    def check(self, seconds: float = 0.0) -> None:
        self._presence.keep_calling()
        for message in self.connection.poll(seconds):
            if message.retain:
                continue
            if message.topic == self.acks:
                if (left := self._echoes.pop(message.payload, 0) - 1) < 0:
                    raise self._rival(f"something else answers on {self.acks}")
                if left:
                    self._echoes[message.payload] = left
            elif message.payload[:1] == SEALED and not self._keys:
                raise self._rival("a keyed centre is calling")
            else:
                try:
                    self._presence.hear(message)
                except InputError as error:
                    raise self._rival(str(error).partition(": ")[2].rpartition(". ")[0]) from None

    def _rival(self, sign: str) -> InputError:
        return InputError(
            f"another centre is acknowledging at {self.connection.broker}: {sign}. The bench must "
            "be the device's only centre, so stop it, or move the device to another --prefix"
        )


class _Session:
    """Carries messages between the examiner and the broker."""

    def __init__(
        self, broker: Broker, judge: Judge, guard: _Guard, link: FaultyLink | None
    ) -> None:
        self._broker, self._guard, self._link = broker, guard, link
        self._topic = broker.topic("reports", judge.subject.meter)
        self.examiner = Examiner(judge, lambda: bool(link and link.connections))
        self._connection: Connection | None = Connection(broker, self._topic).establish()
        self._subscribed, self._return_at = True, math.inf
        self._start, self._began = time.monotonic(), time.time()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def leave(self) -> None:
        if self._connection:
            self._connection.__exit__()
        self._connection = None

    def turn(self) -> None:
        if self.seconds >= self._return_at:
            self._connection, self._return_at = Connection(self._broker, self._topic), math.inf
        connection, examiner, guard = self._connection, self.examiner, self._guard
        wait([guard.connection, *filter(None, [connection])], _TICK)
        guard.check()
        now = self._began + self.seconds
        messages = connection.poll() if connection else []
        subscribed = connection is not None and connection.subscribed
        if subscribed != self._subscribed:  # The broker's own outages are no fault of the device.
            examiner.connected(now, subscribed)
            self._subscribed = subscribed
        for message in messages:
            examiner.hear(Heard(self._began + self.seconds, message.payload, message.retain))
        for action in examiner.tick(now):
            if isinstance(action, Said):
                guard.expect([*action.payloads])
                if self._connection:
                    self._connection.publish([(guard.acks, each) for each in action.payloads])
            elif action.change == "left":
                self.leave()
                self._return_at = self.seconds + OUTAGE_SECONDS
            elif self._link:
                self._link.cut(OUTAGE_SECONDS)
