"""A meter written from the prose of docs/firmware.md alone: a ring buffer and a sliding window."""

import hashlib
import json
import random
import time


class RingMeter:
    """Sends each symbol as soon as a frame is due, and goes back to the oldest after a silence."""

    SIZE, FRAME, GAP, TIMEOUT = 8192, 200, 0.1, 1.2

    def __init__(self, client, name, at, flip, rng=None, clock=time.monotonic):
        self.client, self.name, self.at, self.flip = client, name, at, flip
        self.rng, self.clock = rng or random.SystemRandom(), clock
        self.boot = f"{self.rng.getrandbits(64):016x}"
        self.design = hashlib.sha256(f"at {at:.6g}".encode()).hexdigest()[:8]
        self.ring = [(0, 0.0)] * self.SIZE
        self.tail = self.cursor = self.head = 0  # oldest held, next to send, next to draw
        self.deadline, self.due = None, 0.0

    def on_connect(self):
        self.client.subscribe(f"netsim/acks/{self.name}")

    def on_ack(self, payload):
        try:
            ack = json.loads(payload)
            boot, upto = ack["boot"], ack["next"]
        except (ValueError, KeyError, TypeError):
            return
        if boot == self.boot and type(upto) is int and upto > self.tail:
            self.tail = min(upto, self.head)
            self.cursor = max(self.cursor, self.tail)
            self.deadline = self.clock() + self.TIMEOUT if self.tail < self.cursor else None

    def draw(self, reading):
        bit = int(reading >= self.at)
        return bit ^ (self.rng.random() < self.flip[bit])

    def sample(self, reading):
        self.ring[self.head % self.SIZE] = self.draw(reading), self.clock()
        self.head += 1
        self.tail = max(self.tail, self.head - self.SIZE)
        self.cursor = max(self.cursor, self.tail)

    def frame(self, start, end):
        return {
            "boot": self.boot,
            "seq": start,
            "first": self.tail,
            "symbols": [self.ring[n % self.SIZE][0] for n in range(start, end)],
            "design": self.design,
            "age": round(self.clock() - self.ring[start % self.SIZE][1] + 0.001, 3),
            "firmware": "ring-1.0",
        }

    def send(self, frame):
        self.client.publish(f"netsim/reports/{self.name}", json.dumps(frame))

    def tick(self):
        now = self.clock()
        if self.deadline is not None and now >= self.deadline:
            self.cursor, self.deadline = self.tail, None
        if self.cursor < self.head and now >= self.due:
            end = min(self.head, self.cursor + self.FRAME)
            self.send(self.frame(self.cursor, end))
            self.cursor, self.due = end, now + self.GAP
            if self.deadline is None:
                self.deadline = now + self.TIMEOUT
