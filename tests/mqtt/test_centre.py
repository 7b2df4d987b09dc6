"""`fuse`, spoken to by a plain client."""

import json
import os
import pty
import random
import shutil
import sys

import pytest

from netsim import InputError, mqtt
from tests.mqtt.rig import LEADS, by_hand, decided, eventually, journalled
from tests.mqtt.soak import soak

JUNK = {
    "malformed": [
        b"",
        b"\xff\xfe",
        b"[1]",
        b"[" * 100_000,
        b'{"boot": "b", "seq": 0}',
        b'{"boot": 1, "seq": 0, "symbols": [1]}',
        b'{"boot": "\\ud800", "seq": 0, "symbols": [1]}',
        b'{"boot": "%s", "seq": 0, "symbols": [1]}' % (b"b" * 257),
        b'{"boot": "b", "seq": "0", "symbols": [1]}',
        b'{"boot": "b", "seq": NaN, "symbols": [1]}',
        b'{"boot": "b", "seq": 0, "symbols": [true]}',
        b'{"boot": "b", "seq": 0, "symbols": [0.5]}',
        b'{"boot": "b", "seq": 0, "symbols": "1"}',
    ],
    "out_of_range": [
        b'{"boot": "b", "seq": 0, "symbols": [1, 2]}',
        b'{"boot": "b", "seq": 0, "symbols": [-1]}',
        b'{"boot": "b", "seq": -1, "symbols": [1]}',
        b'{"boot": "b", "seq": 99999999999999999999999, "symbols": [1]}',
        b'{"boot": "b", "seq": 0, "first": 1, "symbols": [1]}',
    ],
    "oversized": [b'{"boot": "b", "seq": 0, "symbols": [1]}'.ljust(256 * 1024 + 1)],
}
STRANGERS = ["meter-4", "meter-01", "meter--1", "meter-\u0661", "meter", "x'; DROP TABLE runs"]
ONE = {"boot": "b", "seq": 0, "symbols": [1]}


def test_each_number_is_taken_once_and_in_order(either):
    either.job(mqtt.fuse, either.journal)
    meter = either.peer()
    assert meter.report("meter-0", 0, [1, 0]) == 2
    assert meter.report("meter-0", 0, [1, 0]) == 2
    assert meter.report("meter-0", 5, [1]) == 2
    assert meter.report("meter-0", 1, [0, 1, 1]) == 4
    assert meter.report("meter-0", 0, [0], boot="new") == 1
    assert meter.report("meter-0", 4, [1]) == 5
    assert meter.report("meter-0", 0, []) == 5
    assert meter.report("meter-1", 100, [1, 1], first=100) == 102
    assert meter.report("meter-1", 110, [1], first=105) == 105
    status = mqtt.status(either.journal)
    assert [status[key] for key in ("readings", "gaps", "repeats", "early")] == [8, 103, 3, 2]
    assert journalled(either.journal)[0] == [1, 0, 1, 1, 0, 1, 1, 1]
    assert decided(either.journal, "lfc") == [(1, 7)]


def test_kills_lose_nothing_and_repeat_nothing(rig, kind):
    figures = soak(rig, kind, kills=6, seed=1)
    assert min(figures[key] for key in ("repeats", "early", "decisions")) > 0


def test_kills_rotations_and_replays_lose_nothing_under_keys(own_mosquitto):
    figures = soak(own_mosquitto, "mosquitto", kills=4, seed=1, keyed=True)
    assert min(figures["decisions"], figures["rotations"], figures["dropped"]["replayed"]) > 0


def test_junk_is_counted_and_dropped(either):
    meter = either.peer()
    meter.send("netsim/reports/meter-2", ONE, retain=True, qos=1).wait_for_publish(30)
    centre = either.job(mqtt.fuse, either.journal)
    for payload in (payload for payloads in JUNK.values() for payload in payloads):
        meter.send("netsim/reports/meter-0", payload)
    for sensor in STRANGERS:
        meter.send(f"netsim/reports/{sensor}", ONE)
    meter.send("netsim/reports/meter-0", json.dumps(ONE).ljust(256 * 1024))
    assert meter.next() == {"boot": "b", "next": 1}
    expected = {reason: len(payloads) for reason, payloads in JUNK.items()}
    summary = centre.stop()
    assert summary["dropped"] == expected | {"unknown_sensor": len(STRANGERS), "retained": 1}
    assert summary["readings"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_junk_does_not_grow_the_centre(own_mosquitto):
    own_mosquitto.broker()
    own_mosquitto.forks = False  # A fork's size says nothing of a user's process.
    centre = own_mosquitto.command("fuse", "--journal", "journal.db").ready()
    meter, sizes = own_mosquitto.peer("netsim/acks/meter-1"), []
    for turn in range(16):
        for index in range(250):
            name = f"{turn}-{index}".ljust(250, "x")
            meter.send(f"netsim/reports/{name * 20}", ONE)
            meter.send("netsim/reports/meter-0", {"boot": name, "seq": 9, "symbols": [1] * 500})
        meter.send("netsim/reports/meter-0", b"x" * (50_000_000 if turn == 10 else 500_000))
        assert meter.report("meter-1", turn, [1]) == turn + 1
        sizes.append(centre.megabytes("VmHWM"))
    assert sizes[-1] < sizes[3] + 5
    assert mqtt.status(own_mosquitto.journal)["dropped"]["oversized"] == 16


def test_an_eavesdropper_says_nothing_and_skips_gaps(either):
    eavesdropper = either.job(mqtt.fuse, either.journal, centre="efc")
    wire = either.peer("#")
    for seq in (7, 7, 20):
        wire.send("netsim/reports/meter-0", {"boot": "b", "seq": seq, "symbols": [1, 1]})
    eventually(lambda: eavesdropper.latest.summary["readings"] == 4)
    summary = eavesdropper.stop()
    assert (summary["gaps"], summary["centres"]["efc"]["decisions"]) == (18, {"h0": 0, "h1": 1})
    wire.send("end", 1)
    topics = iter(lambda: wire.inbox.get(timeout=30).topic, "end")
    assert set(topics) == {"netsim/reports/meter-0"}
    assert b"lfc" not in either.journal.read_bytes()
    with pytest.raises(InputError, match="only listens"):
        either.job(mqtt.fuse, either.journal, centre="efc", publish_decisions=True)


def test_gaps_are_accepted_on_request(live):
    centre, meter = live.job(mqtt.fuse, live.journal, accept_gaps=True), live.peer()
    assert [meter.report("meter-0", seq, [1]) for seq in (3, 9, 5)] == [4, 10, 10]
    summary = centre.stop()
    assert (summary["readings"], summary["gaps"]) == (2, 8)


@pytest.mark.parametrize("asked", [False, True])
def test_decisions_are_published_only_on_request(live, asked):
    broker = mqtt.Broker(live.url, prefix="lab/a")
    live.job(mqtt.fuse, live.journal, broker=broker, publish_decisions=asked)
    wire = live.peer("lab/a/#")
    wire.send("lab/a/reports/meter-0", ONE | {"symbols": [0] * 4})
    seen = [wire.inbox.get(timeout=30) for _ in range(2 + asked)]
    expected = ["reports/meter-0", *["decisions/lfc"] * asked, "acks/meter-0"]
    assert [message.topic.removeprefix("lab/a/") for message in seen] == expected
    if asked:
        assert json.loads(seen[1].payload)["decision"] == "h0"


def test_a_resumed_centre_goes_on_in_mid_test(live):
    symbols, meter = random.Random(1).choices((0, 1), k=300), live.peer()
    for start in range(0, 300, 100):
        centre = live.job(mqtt.fuse, live.journal)
        for seq in range(start, start + 100, 25):
            meter.report("meter-3", seq, symbols[seq : seq + 25])
        centre.stop()
    for name, lead in LEADS.items():
        assert decided(live.journal, name) == by_hand(symbols, lead)


def test_every_kind_of_centre_is_resumed_and_replayed(live):
    overrides = {
        "monitor.duration": 100,
        "centres.alarm": {"rule": "cusum", "thresholds": 3.0},
        "centres.five": {"rule": "fixed", "samples": 5, "thresholds": 0.0},
        "centres.pupil": {"kind": "learning", "thresholds": "wald"},
        "centres.spy": {"kind": "informed", "thresholds": [-3, 3], "taps": ["meter-1"]},
    }
    symbols, meter = random.Random(2).choices((0, 1), k=606), live.peer()
    symbols[:200] = [0] * 100 + [1] * 100  # The learner needs to hear both hypotheses.
    for index in range(2):
        centre = live.job(mqtt.fuse, live.journal, overrides)
        meter.report(f"meter-{index}", 0, symbols[303 * index : 303 * (index + 1)])
        centre.stop()
    majorities = [(int(sum(symbols[end - 5 : end]) > 2), end) for end in range(5, 606, 5)]
    assert decided(live.journal, "five") == majorities
    assert decided(live.journal, "spy") == [(h, 303 + n) for h, n in by_hand(symbols[303:], 3)]
    assert {hypothesis for hypothesis, _ in decided(live.journal, "alarm")} == {1}
    for centre in mqtt.replay(live.journal)["centres"].values():
        assert centre["matches"]
        assert centre["mean_samples"]


@pytest.mark.skipif(not shutil.which("mosquitto_pub"), reason="mosquitto_pub is not installed")
def test_a_shell_is_a_meter_in_a_scripted_test(either, kind):
    expect, code = ("h1", 0) if kind == "mosquitto" else ("h0", 1)
    centre = either.command("fuse", "--journal", "j.db", "--until", 2, "--expect", expect).ready()
    script = f"""for n in 0 1 2 3 4 5 6 7; do
        mosquitto_pub -h 127.0.0.1 -p {either.port} -q 1 -t netsim/reports/meter-0 \
            -m '{{"boot": "shell", "seq": '$n', "symbols": [1]}}'
    done"""
    assert either.spawn("sh", "-ec", script).wait() == 0
    assert centre.wait() == code
    assert centre.stdout.count("lfc decides h1 after 3 samples") == 2
    assert mqtt.status(either.folder / "j.db")["readings"] == 6


def test_old_decisions_do_not_pass_a_new_test(live):
    first = live.job(mqtt.fuse, live.journal, until=1, expect="h1")
    live.peer().report("meter-0", 0, [1, 1, 1, 0, 0, 0])
    assert first.result()["failure"] is None
    again = mqtt.fuse(live.scenario, live.url, live.journal, until=1, expect="h1", duration=0.05)
    assert "0 of the 1 decisions" in again["failure"]


def test_silent_meters_are_named(live, monkeypatch):
    monkeypatch.setattr("netsim.mqtt.centre.status._LEAST_SILENCE", 0.3)
    monkeypatch.setattr("netsim.mqtt.centre.metrics._SECONDS_BETWEEN_ROLL_CALLS", 0)
    centre, meter = live.job(mqtt.fuse, live.journal, {"sensors.0.period": 0.01}), live.peer()
    others = ["meter-0", "meter-2", "meter-3"]
    eventually(lambda: meter.report("meter-1", 0, [1]) and centre.latest.some_silent == others)
    eventually(lambda: centre.latest.silent == 4)


def test_the_demo_shows_the_race_on_a_terminal_and_ends(rig):
    screen, terminal = pty.openpty()
    line = f'exec "$0" -m netsim mqtt demo --seconds 1.5 --json 2>{os.ttyname(terminal)}'
    demo, shown = rig.spawn("sh", "-c", line, sys.executable, env={"TERM": "xterm"}), b""
    os.set_blocking(screen, False)

    def ended():
        nonlocal shown
        with os.fdopen(screen, "rb", buffering=0, closefd=False) as stream:
            shown += stream.read() or b""
        return demo.child.poll() is not None

    eventually(ended, 120)
    os.close(screen)
    os.close(terminal)
    assert demo.wait() == 0
    for word in (b"statistic", b"readings/s", b"lag", b"silent meters", b"efc decides h0"):
        assert word in shown
    summary = json.loads(demo.stdout)
    assert summary["readings"] == summary["fleet"]["made"] > 300
    assert summary["centres"]["lfc"]["decisions"]["h0"] > 1
