"""Kill the centre, the gateway and the broker at random, then check every symbol and decision.

On the way the outbox is restored from backups, second centres start, and the device's clock errs.
With keys, they are also rotated, and old reports and answers are played again.

python -m tests.mqtt.soak --kills 200 [--broker embedded] [--seed 2] [--keyed]
"""

import argparse
import json
import math
import random
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from netsim import mqtt
from tests.mqtt import sealed
from tests.mqtt.rig import LEADS, SCENARIO, Rig, by_hand, decided, eventually, journalled, listening

# The gateway forgets what is acknowledged, so the soak has SQLite keep a copy of all that it made.
AUDIT = """
CREATE TABLE audit (boot, seq, symbol);
CREATE TRIGGER copy AFTER INSERT ON symbols
BEGIN INSERT INTO audit SELECT boot, new.seq, new.symbol FROM streams WHERE id = new.stream; END;
"""


class UnrulyMeters:
    """Three meters that repeat, overlap and reorder their batches, and reboot."""

    def __init__(self, peer, random, keyring=None):
        self.peer, self.random, self.keyring, self.recorded = peer, random, keyring, []
        self.keys, self.known = {}, []
        self.boots = {f"meter-{index}": 0 for index in (1, 2, 3)}
        self.made, self.acknowledged = {}, Counter()

    def step(self, making):
        messages = self.peer.drain()
        if self.keyring:
            self.keys = sealed.keys_in(self.keyring)
            self.known += [
                key for own in self.keys.values() for key in own if key not in self.known
            ]
            self.play_again([(each.topic, each.payload) for each in messages])
        for message in messages:
            sensor, payload = message.topic.rpartition("/")[2], message.payload
            ack = (
                sealed.answer(self.known, sensor, payload) if self.keyring else json.loads(payload)
            )
            key = sensor, ack["boot"]
            self.acknowledged[key] = max(self.acknowledged[key], ack["next"])
        for sensor in self.boots:
            if making and self.random.random() < 0.01:
                self.boots[sensor] += 1
            made = self.made.setdefault((sensor, f"boot {self.boots[sensor]}"), [])
            if making:
                made += self.random.choices((0, 1), k=self.random.randrange(20))
        # An old boot's last reports arrive among the new one's, as a slow path would deliver them.
        unfinished = self.unfinished()
        for key in self.random.sample(unfinished, min(3, len(unfinished))):
            self.send(key)

    def play_again(self, messages):
        self.recorded += messages[:1]
        if self.recorded and self.random.random() < 0.2:
            self.peer.send(*self.random.choice(self.recorded))

    def unfinished(self):
        return [key for key, made in self.made.items() if self.acknowledged[key] < len(made)]

    def send(self, key):
        made, first, draw = self.made[key], self.acknowledged[key], self.random.randrange
        starts = [max(0, first - draw(10)), first + draw(30), first]
        self.random.shuffle(starts)
        for seq in starts:
            report = {"boot": key[1], "seq": seq, "symbols": made[seq : seq + 1 + draw(400)]}
            report["first"], topic = min(first, seq), f"netsim/reports/{key[0]}"
            if self.keyring:
                report = sealed.report(self.keys[key[0]][-1], key[0], **report)
                self.play_again([(topic, report)])
            self.peer.send(topic, report)


class Pace:
    """Keeps a sender within a few turns of its broker, which a busy machine slows the most."""

    def __init__(self, sender, echoes):
        self.sender, self.echoes, self.sent, self.echoed, self.last = sender, echoes, 0, 0, 0

    def allows_a_turn(self):
        self.echoed = max([self.echoed, *(int(each.payload) for each in self.echoes.drain())])
        # Echoes die with their broker, so a turn is also allowed now and then without one.
        if self.sent - self.echoed >= 5 and time.monotonic() < self.last + 0.2:
            return False
        self.sent, self.last = self.sent + 1, time.monotonic()
        self.sender.send("pace", self.sent)
        return True


class AuditedOutbox:
    """All that the gateway ever made, though its file goes back in time."""

    def __init__(self, path):
        self.path, self.backup = path, path.with_suffix(".backup")
        self.made, self.overwritten = {}, set()
        with closing(sqlite3.connect(path)) as database:
            database.executescript(AUDIT)
        self.copy(self.path, self.backup)

    @staticmethod
    def copy(source, target):
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)

    def query(self, query):
        with closing(sqlite3.connect(self.path)) as database:
            return database.execute(query).fetchall()

    def collect(self):
        for boot, seq, symbol in self.query("SELECT * FROM audit"):
            assert self.made.setdefault((boot, seq), symbol) == symbol, "a number was used twice"

    def restore(self):
        """What the file held undelivered is destroyed with it; nothing else may be lost."""
        self.collect()
        self.overwritten |= set(
            self.query("SELECT boot, seq FROM symbols JOIN streams ON id = stream")
        )
        self.copy(self.backup, self.path)


def soak(rig, kind, kills, seed, keyed=False):
    chance, outbox = random.Random(seed), rig.folder / "outbox.db"
    # The meters' symbols are arbitrary, and `by_hand` gives each its full weight.
    rig.scenario.write_text(SCENARIO.replace("[centres.lfc]", "[centres.lfc]\nscreening = false"))
    keyring, keys, leads = None, (), LEADS
    if keyed:
        rig.scenario.write_text(sealed.keyed(rig.scenario.read_text()))
        mqtt.keygen(rig.scenario, keyring := rig.folder / "keys.json")
        keys, leads = ("--keyring", keyring), LEADS | {"efc": math.inf}
    # Frequent snapshots make Mosquitto come back from stale ones.
    settings = "allow_anonymous true\npersistence true\nautosave_interval 1"
    broker = rig.broker(kind, settings)
    centre = rig.command("fuse", "--journal", rig.journal, "--patience", 120, *keys)
    device = "--meter", "meter-0", "--from-topic", "home/power", "--outbox", outbox
    device += "--pointer", "/watts", "--time-pointer", "/time"
    gateway = rig.command("gateway", *device, "--patience", 120, *keys).ready()
    centre.ready()
    audited, faults, clock_error = AuditedOutbox(outbox), Counter(), 0
    meters, published = UnrulyMeters(rig.peer(), random.Random(seed), keyring), 0
    pace = Pace(meters.peer, rig.peer("pace"))
    alive = {"centre": centre, "gateway": gateway, "broker": broker}

    def traffic():
        nonlocal published
        eventually(pace.allows_a_turn)
        meters.step(making=True)
        if meters.peer.client.is_connected():
            published += 1
            # Not through paho's QoS 1 queue across a reconnection, which would repeat readings.
            reading = {"watts": published % 2, "time": time.time() + clock_error}
            meters.peer.send("home/power", reading, qos=0)
        time.sleep(0.01)

    def answered(name):
        """Whether the victim is at work again, so that most kills hit a busy process."""
        process = alive[name]
        assert process.child.poll() is None, process.stderr
        traffic()
        return listening(rig.port) if name == "broker" else "ready" in process.stderr

    def settle():
        """Until a new reading has gone all the way."""
        for name in alive:
            eventually(lambda name=name: answered(name), 120)
        query = "SELECT boot, seq FROM audit ORDER BY rowid DESC LIMIT 1"
        before = audited.query(query)
        ((boot, seq),) = eventually(
            lambda: traffic() or ((now := audited.query(query)) != before and now)
        )
        eventually(lambda: traffic() or meters.acknowledged["meter-0", boot] > seq)

    def second_centre():
        settle()
        second = rig.command("fuse", "--journal", rig.folder / "second.db", *keys)
        eventually(lambda: traffic() or second.child.poll() is not None, 120)
        assert (second.wait(), "another centre" in second.stderr) == (2, True), second.stderr

    def wrong_clock():
        nonlocal clock_error
        clock_error = chance.choice([3 * 3600, 365 * 86400, -3600, 10 - time.time()])
        for _ in range(chance.choice([1, 5])):
            traffic()
        clock_error = 0
        settle()

    victims = [name for _ in range(kills) for name in chance.sample(sorted(alive), 3)][:kills]
    for number, name in enumerate(victims, 1):
        if number % 25 == 5 or number % 50 == 6:
            (fault := wrong_clock if number % 25 == 5 else second_centre)()
            faults[fault.__name__] += 1
        if keyed and number % 5 == 2:  # The old keys go at once, whatever is queued or in flight.
            mqtt.keys(keyring, rotate=["*"], retire=["*"])
            faults["rotations"] += 1
        for _ in range(chance.randrange(10, 50)):
            traffic()
        assert alive[name].child.poll() is None, alive[name].stderr
        alive[name].kill()
        if name == "gateway" and chance.random() < 0.3:
            audited.restore()
            faults["restored_outbox"] += 1
        elif chance.random() < 0.1:
            audited.copy(outbox, audited.backup)
        alive[name].start()
        if chance.random() < 0.8:
            eventually(lambda name=name: answered(name), 120)
    settle()

    def finished():
        eventually(pace.allows_a_turn)
        meters.step(making=False)
        return not meters.unfinished()

    eventually(finished, 120)
    eventually(lambda: not audited.query("SELECT 1 FROM symbols"))
    assert gateway.stop() == centre.stop() == 0
    audited.collect()
    assert 0 < len(audited.made) <= published
    return check(rig.journal, meters.made, audited, leads) | Counter(victims) | faults


def check(journal, made, audited, leads):
    ordered, streams = journalled(journal)
    gateways = {
        (boot, seq): symbol
        for (sensor, boot), symbols in streams.items()
        for seq, symbol in enumerate(symbols if sensor == "meter-0" else ())
    }
    assert gateways.items() <= audited.made.items()
    assert audited.made.keys() - gateways.keys() <= audited.overwritten
    unruly = {key: each for key, each in streams.items() if key[0] != "meter-0"}
    assert unruly == {key: each for key, each in made.items() if each}
    replayed = mqtt.replay(journal)
    for centre, lead in leads.items():
        assert decided(journal, centre) == by_hand(ordered, lead)
        assert replayed["centres"][centre]["matches"]
    assert (replayed["readings"], replayed["gaps"]) == (len(ordered), 0)
    return {key: replayed[key] for key in ("readings", "repeats", "early")} | {
        "from the gateway": len(gateways),
        "boots": len(streams),
        "dropped": {cause: count for cause, count in replayed["dropped"].items() if count},
        "decisions": sum(len(decided(journal, centre)) for centre in LEADS),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--broker", choices=["mosquitto", "embedded"], default="mosquitto")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keyed", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        print("exact:", soak(rig, options.broker, options.kills, options.seed, options.keyed))
