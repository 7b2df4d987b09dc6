"""The manual's meter, defects of it, and a desk on which they meet the examiner in made-up time."""

import json
import random
import re
import time
from collections import deque
from functools import cache
from types import SimpleNamespace

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from netsim.mqtt.bench.examiner import OUTAGE_SECONDS, Examiner
from netsim.mqtt.bench.judge import Judge
from netsim.mqtt.bench.subject import subject_of
from netsim.mqtt.bench.transcript import Heard, Said
from netsim.scenario.model import load_model
from tests.bench.ring_meter import RingMeter
from tests.mqtt.rig import ROOT

SCENARIO = """
[[sensors]]
name = "meter"
count = 4
source = { kind = "gaussian", shift = 800, sigma = 300 }
quantizer = { kind = "threshold", at = 400 }
flip = [0.1, 0.1]
[centres.lfc]
thresholds = [-9, 9]
"""
_BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/firmware.md").read_text(), re.DOTALL)
MANUAL = {}
exec("".join(_BLOCKS[:2]), MANUAL)
Meter = MANUAL["Meter"]
model_of = cache(load_model)


class NoFlips(Meter):
    def measure(self, reading):
        self.flip = (0, 0)
        super().measure(reading)


class HalfRate(Meter):
    def __init__(self, name, at, flip):
        super().__init__(name, at, [each / 2 for each in flip])


class EveryTenth(Meter):
    def measure(self, reading):
        self.flip = (1, 1) if (self.first + len(self.held)) % 10 == 3 else (0, 0)
        super().measure(reading)


class Stuck(Meter):
    def measure(self, reading):
        super().measure(reading)
        self.held[-1] = 1


class Redraws(Meter):
    def encode(self, batch):
        return super().encode([each ^ (MANUAL["os"].urandom(1)[0] < 26) for each in batch])

    def measure(self, reading):
        self.flip = (0, 0)
        super().measure(reading)


def altered(change):
    class Altered(Meter):
        def encode(self, batch):
            report = json.loads(super().encode(batch)) | change(batch)
            return json.dumps({k: v for k, v in report.items() if v is not None}).encode()

    return Altered


class Retains(Meter):
    retain = True


class SendOnly(Meter):
    def on_message(self, topic, payload):
        pass

    def poll(self, seconds):
        if self.held:
            self.client.publish(self.reports, self.encode(self.held))
            self.forget(len(self.held))


class NewBoots(Meter):
    def on_message(self, topic, payload):
        first = self.first
        super().on_message(topic, payload)
        if self.first > first:
            self.boot, self.first, self.sent = MANUAL["os"].urandom(8).hex(), 0, 0


class WaitsForEver(Meter):
    def poll(self, seconds):
        super().poll(0)


class Overflowing(Meter):
    def on_message(self, topic, payload):
        pass


class Deaf(Overflowing):
    def forget(self, count):
        pass


class SendsLatest(Overflowing):
    def poll(self, seconds):
        self.capacity, self.sent = 200, 0
        super().poll(seconds)


class AnyBoot(Meter):
    def decode(self, payload):
        return super().decode(payload) | {"boot": self.boot}


class AnyAnswer(Meter):
    def decode(self, payload):
        return super().decode(payload) | {"next": self.sent}


class SubscribesOnce(Meter):
    def attach(self, client):
        if hasattr(self, "client"):
            self.client = client
            client.set_callback(self.on_message)
        else:
            super().attach(client)


class Pipelines(Meter):
    """Sound, and unlike the manual's: it sends each symbol at once, and goes back on a timeout."""

    timeout = 1.5

    def on_message(self, topic, payload):
        first = self.first
        super().on_message(topic, payload)
        if self.first > first:
            self.sent_at = None

    def poll(self, seconds):
        self.client.check_msg()
        if not self.sent_at or not self.held:
            self.sent_at = seconds
        if seconds - self.sent_at > self.timeout:
            self.sent, self.sent_at = self.first, seconds
        seq = max(self.sent, self.first)
        if batch := self.held[seq - self.first :]:
            report = {"boot": self.boot, "seq": seq, "first": self.first, "symbols": batch}
            self.client.publish(self.reports, json.dumps(report | {"firmware": "v1.2"}).encode())
            self.sent = seq + len(batch)


class NeverGoesBack(Pipelines):
    timeout = 1e12


class Ring:
    """Wires `RingMeter`, which shares nothing with the manual's, to the desk."""

    def __init__(self, name, at, flip):
        self.now, rng = 0.0, random.Random(MANUAL["os"].urandom(8))
        self.meter = RingMeter(None, name, at, flip, rng, lambda: self.now)
        self.measure, self.began = self.meter.sample, None

    def attach(self, client):
        self.meter.client = SimpleNamespace(
            subscribe=client.subscribe,
            publish=lambda topic, text: client.publish(topic, text.encode()),
        )
        self.check_msg = client.check_msg
        client.set_callback(lambda topic, payload: self.meter.on_ack(payload))
        self.meter.on_connect()

    def poll(self, seconds):
        self.began = self.began or seconds
        self.now = seconds - self.began
        self.check_msg()
        self.meter.tick()


DEFECTS = {
    "no flips": (NoFlips, {"flips", "flip_rate"}),
    "half the rate": (HalfRate, {"flip_rate"}),
    "a pattern": (EveryTenth, {"no_pattern"}),
    "stuck": (Stuck, {"not_stuck", "flip_rate"}),
    "redrawn": (Redraws, {"drawn_once"}),
    "readings": (altered(lambda batch: {"<watts>\x1b[2J": [812.5] * len(batch)}), {"no_readings"}),
    "retained": (Retains, {"not_retained"}),
    "new boots": (NewBoots, {"same_boot"}),
    "malformed": (altered(lambda batch: {"symbols": [*map(bool, batch)]}), {"format"}),
    "never resends": (SendOnly, {"resends", "heeds_acks"}),
    "ignores answers": (Deaf, {"heeds_acks"}),
}
MORE_DEFECTS = {
    "waits for ever": (WaitsForEver, {"resends"}),
    "never goes back": (NeverGoesBack, {"resends"}),
    "sends its latest": (SendsLatest, {"heeds_acks"}),
    "takes any boot": (AnyBoot, {"foreign_acks"}),
    "takes any answer": (AnyAnswer, {"repeated_acks"}),
    "subscribes once": (SubscribesOnce, {"reconnects"}),
    "no first": (altered(lambda batch: {"first": None}), {"first"}),
    "another design": (altered(lambda batch: {"design": "0123abcd"}), {"design"}),
    "a reading as text": (altered(lambda batch: {"note": f"w{len(batch)}"}), {"no_readings"}),
    "an age as text": (altered(lambda batch: {"age": "3"}), {"format"}),
}


def made(firmware, flip=(0.1, 0.1), key=None, name="meter-0"):
    if key is None:
        return firmware(name, 400, flip)
    return firmware(
        key, lambda k: Cipher(algorithms.AES(k), modes.ECB()).encryptor().update, name, 400, flip
    )


def with_status(result, status):
    return {name for name, rule in result["rules"].items() if rule["status"] == status}


class Desk:
    """A broker and a clock for one device. A message takes `lag` steps, and may be lost."""

    def __init__(self, scenario, seed=0, step=0.05, lag=1, loss=0.0, link=True, **state):
        self.random, self.step, self.lag, self.loss = random.Random(seed), step, lag, loss
        self.subject = subject_of(model_of(scenario), "meter-0", "h1", **state)
        self.reading, self.now = state.get("reading"), time.time()
        self.judge = Judge(self.subject, self.now, link)
        self.examiner = Examiner(self.judge, lambda: link)
        self.up, self.down, self.retained = deque(), deque(), None
        self.back = self.mended = None

    def _connect(self, device):
        self.subscribed, callbacks = False, []

        def publish(topic, payload):
            if not self.mended and self.random.random() >= self.loss:
                self.up.append((self.now + self.lag * self.step, payload))
                self.retained = payload if hasattr(device, "retain") else self.retained

        def check_msg():
            for payload in self._due(self.down):
                if self.subscribed and not self.mended and self.random.random() >= self.loss:
                    callbacks[-1](b"", payload)

        device.attach(
            SimpleNamespace(
                set_callback=callbacks.append,
                subscribe=lambda topic: setattr(self, "subscribed", True),
                publish=publish,
                check_msg=check_msg,
            )
        )

    def _due(self, line):
        while line and line[0][0] <= self.now + 1e-3:
            yield line.popleft()[1]

    def run(self, make, seconds=25, rate=200):
        real, MANUAL["os"] = MANUAL["os"], SimpleNamespace(urandom=self.random.randbytes)
        try:
            self._connect(device := make())
            for turn in range(round(seconds / self.step)):
                for _ in range(int((turn + 1) * rate * self.step) - int(turn * rate * self.step)):
                    device.measure(self.reading or self.random.gauss(800, 300))
                device.poll(self.now)
                self.now += self.step
                self._exchange(device)
        finally:
            MANUAL["os"] = real
        return self.judge.result()

    def _exchange(self, device):
        if self.back and self.now >= self.back:
            self.back = None
            self.examiner.connected(self.now, True)
            if self.retained:
                self.examiner.hear(Heard(self.now, self.retained, True))
        if self.mended and self.now >= self.mended:
            self.mended = None
            self._connect(device)
        for payload in self._due(self.up):
            if not self.back:
                self.examiner.hear(Heard(self.now, payload))
        for action in self.examiner.tick(self.now):
            if isinstance(action, Said):
                self.down += [(self.now + (self.lag - 1) * self.step, p) for p in action.payloads]
            elif action.change == "left":
                self.back = self.now + OUTAGE_SECONDS
            else:
                self.mended = self.now + OUTAGE_SECONDS
