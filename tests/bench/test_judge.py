"""The examiner and the judge, in made-up time."""

import json
import random
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from netsim.errors import InputError
from netsim.io.keyring import Keyring
from netsim.mqtt.bench.judge import Judge
from netsim.mqtt.bench.statistics import judge_symbols
from netsim.mqtt.bench.subject import Law, subject_of
from netsim.mqtt.bench.transcript import Heard, Link
from netsim.mqtt.bench.verdicts import RULES, as_junit, as_text
from netsim.scenario.model import load_model
from tests.bench import firmwares as f
from tests.bench.firmwares import DEFECTS, MORE_DEFECTS, Desk, made, with_status
from tests.mqtt.rig import ROOT


@pytest.mark.parametrize("defect", DEFECTS | MORE_DEFECTS)
def test_a_defect_fails_its_own_rules_and_no_other(scenario, defect):
    firmware, rules = (DEFECTS | MORE_DEFECTS)[defect]
    result = Desk(scenario).run(partial(made, firmware), seconds=30)
    assert (result["status"], with_status(result, "failed")) == ("failed", rules)


@pytest.mark.parametrize("firmware", [f.Meter, f.Pipelines, f.Ring])
@pytest.mark.parametrize(
    ("desk", "run"),
    [
        ({}, {}),
        ({"lag": 4}, {}),
        ({"loss": 0.1}, {"seconds": 60}),
        ({"reading": 800, "step": 0.01}, {"rate": 1000}),
        ({"reading": 800, "step": 0.01}, {"rate": 1700}),
        ({"reading": 800, "step": 0.25}, {"rate": 0.5, "seconds": 3000}),
    ],
)
def test_sound_firmware_passes(scenario, firmware, desk, run):
    result = Desk(scenario, **desk).run(partial(made, firmware), **run)
    assert (result["failure"], with_status(result, "skipped")) == (None, {"clock"})


def test_a_deaf_meter_cannot_hide_by_overflowing(scenario):
    result = Desk(scenario).run(partial(made, f.Overflowing), rate=1000)
    assert "heeds_acks" in with_status(result, "failed")


def test_running_out_of_room_is_no_failure(scenario):
    result = Desk(scenario).run(lambda: f.Meter("meter-0", 400, (0.1, 0.1), capacity=35))
    assert result["status"] == "undecided", result["failure"]
    assert "ran out of room" in result["rules"]["resends"]["evidence"]


def test_send_only_excuses_delivery_alone(scenario):
    sound = Desk(scenario, send_only=True).run(partial(made, f.SendOnly))
    assert sound["failure"] is None
    assert {"resends", "heeds_acks"} <= with_status(sound, "skipped")
    unflipped = Desk(scenario, send_only=True).run(partial(made, f.SendOnly, flip=(0, 0)))
    assert with_status(unflipped, "failed") == {"flips", "flip_rate"}


class NoClock(f.MANUAL["KeyedMeter"]):
    def encode(self, batch):
        self.time = 0
        return super().encode(batch)


class TakesPlainAnswers(f.MANUAL["KeyedMeter"]):
    def decode(self, payload):
        return json.loads(payload) if payload[:1] == b"{" else super().decode(payload)


def test_keyed_firmware(keyed_scenario):
    keyring = Keyring.generate(["meter-0"])
    key = bytes.fromhex(keyring.keys["meter-0"][0])

    def failed(firmware, key=key):
        desk = Desk(keyed_scenario, step=0.1, keyring=keyring)
        result = desk.run(partial(made, firmware, key=key), seconds=20)
        return result["failure"] and with_status(result, "failed")

    assert failed(f.MANUAL["KeyedMeter"]) is None
    assert failed(NoClock) == {"clock"}
    assert failed(TakesPlainAnswers) == {"foreign_acks"}
    assert failed(f.MANUAL["KeyedMeter"], bytes(32)) == failed(f.Meter, None) == {"format"}


def law_of(scenario, reading=None):
    return subject_of(f.model_of(scenario), "meter-0", "h1", reading).law


def statuses(law, symbols):
    verdicts = judge_symbols(law, symbols.astype(int), np.arange(len(symbols)))
    return {rule: verdict.status for rule, verdict in verdicts.items()}


def drawn(rng, steady, flips):
    return ((rng.normal(800, 300, len(flips)) >= 400) | steady) ^ flips


@pytest.mark.parametrize("reading", [None, 800])
def test_five_thousand_symbols_tell_the_flip_rate_from_its_half(scenario, reading):
    law, rng = law_of(scenario, reading), np.random.default_rng(1)
    sound, half = (
        [statuses(law, drawn(rng, bool(reading), rng.random(5000) < rate)) for _ in range(100)]
        for rate in (0.1, 0.05)
    )
    assert sum({*each.values()} == {"passed"} for each in sound) >= 99
    assert sum(each["flip_rate"] == "failed" for each in half) >= 99
    assert {each["no_pattern"] for each in half} == {"passed"}


def test_other_patterns(scenario):
    law, rng = law_of(scenario), np.random.default_rng(2)
    bursts = np.repeat(rng.random(1000) < 0.1, 5)
    short_cycle = np.tile(rng.random(257) < 0.1, 20)
    for flips in (bursts, short_cycle):
        assert statuses(law, drawn(rng, False, flips))["no_pattern"] == "failed"
    bits = rng.random(5000) < 0.9
    every_tenth_one = bits & (bits.cumsum() % 10 > 0)
    assert statuses(law, every_tenth_one)["no_pattern"] == "failed"


@pytest.mark.parametrize("size", [10, 100])
def test_flips_dealt_from_a_shuffled_block(scenario, size):
    block = np.tile(np.arange(size) >= size // 10, (2000 // size, 1))
    symbols = np.random.default_rng(5).permuted(block, axis=1).ravel()
    verdict = judge_symbols(law_of(scenario, 800), symbols.astype(int), np.arange(2000))
    assert verdict["no_pattern"].status == "failed"
    assert f"block of {size}" in verdict["no_pattern"].evidence


def test_sticking_late_is_caught(scenario):
    rng = np.random.default_rng(3)
    symbols = np.append(drawn(rng, False, rng.random(20_000) < 0.1), np.ones(200))
    assert statuses(law_of(scenario), symbols)["not_stuck"] == "failed"


def test_an_undecided_rule_says_how_much_longer_and_that_is_enough(scenario):
    short = Desk(scenario).run(partial(made, f.Meter), seconds=2, rate=100)
    assert short["status"] == "undecided"
    assert all(short["rules"][r]["needs_seconds"] for r in with_status(short, "undecided"))
    more = short["rules"]["flip_rate"]
    assert more["needs_seconds"] == pytest.approx(more["needs_symbols"] / 100, rel=0.6)
    seconds = 2 + max(rule["needs_seconds"] or 0 for rule in short["rules"].values())
    assert Desk(scenario).run(partial(made, f.Meter), seconds, rate=100)["failure"] is None


@pytest.mark.parametrize(
    ("overrides", "reading", "remedy"),
    [
        ({"sensors.0.flip": [0, 0.1]}, 1, "on a side that is flipped"),
        ({"sensors.0.source.autocorrelation": 0.9}, None, "--reading"),
    ],
)
def test_a_state_that_shows_nothing_never_passes(scenario, overrides, reading, remedy):
    judge = Judge(subject_of(load_model(scenario, overrides), "meter-0", "h1", reading), 0)
    judge.take(Heard(1, json.dumps({"boot": "b", "seq": 0, "symbols": [0] * 9000}).encode()))
    rule = judge.result()["rules"]["flip_rate"]
    assert (rule["status"], rule["needs_seconds"]) == ("undecided", None)
    assert remedy in rule["evidence"]


def report(boot, seq, **more):
    return json.dumps({"boot": boot, "seq": seq, "first": seq, "symbols": [1], **more}).encode()


def judged(scenario, *events):
    judge = Judge(subject_of(f.model_of(scenario), "meter-0", "h1"), 0)
    for event in events:
        judge.take(Heard(1, event) if isinstance(event, bytes) else event)
    judge.tick(3)
    return judge.result()


def test_boots(scenario):
    def failed(*events):
        return with_status(judged(scenario, *events), "failed")

    assert failed(*(report(boot, n) for n in range(4) for boot in "ab")) == {"one_boot"}
    assert failed(report("a", 0), report("a", 1), report("a", 0)) == {"same_boot"}
    assert failed(*(report(boot, 0, age=1e9) for boot in "abcdefgh")) == set()


@pytest.mark.parametrize(
    ("label", "reading", "status"),
    [
        ("W=800", 800, "failed"),
        ("load 797.5 W", 800, "failed"),
        ("P=-800", -800, "failed"),
        ("v1.2", 800, "passed"),
        ("v1.2", 1.2, "passed"),
        ("on", 800, "passed"),
    ],
)
def test_a_steady_reading_cannot_hide_in_a_label(scenario, label, reading, status):
    judge = Judge(subject_of(f.model_of(scenario), "meter-0", None, reading), 0)
    judge.take(Heard(1, report("a", 0, note=label)))
    rule = judge.result()["rules"]["no_readings"]
    assert rule["status"] == status
    assert label in rule["evidence"]


def test_an_old_retained_message_is_not_the_devices(scenario):
    old, again = Heard(0, b"junk", True), [Link(1, "left"), Link(2, "back")]
    assert "not_retained" in with_status(
        judged(scenario, old, report("a", 0), *again, old), "passed"
    )
    same = Heard(0, report("a", 0), True)
    assert "not_retained" in with_status(
        judged(scenario, same, report("b", 0), *again, old), "failed"
    )


def test_a_homes_slots_must_not_change_either(scenario):
    judge = Judge(replace(subject_of(f.model_of(scenario), "meter-0", "h1"), stamped=True), 0)
    for slot in (7, 8):
        judge.take(Heard(1, report("a", 0, slots=[slot])))
    assert with_status(judge.result(), "failed") == {"drawn_once"}
    assert with_status(judged(scenario, report("a", 0, slots=[7])), "failed") == {"no_readings"}


def test_without_flips_the_readings_law_is_judged(scenario):
    unflipped = scenario.with_name("unflipped.toml")
    unflipped.write_text(f.SCENARIO.replace("flip = [0.1, 0.1]", ""))
    assert Desk(unflipped).run(partial(made, f.NoFlips))["failure"] is None
    assert with_status(Desk(unflipped).run(partial(made, f.Meter)), "failed") == {"flip_rate"}


def test_more_than_two_symbols():
    raw, rng = np.array([0.7, 0.2, 0.1, 0]), np.random.default_rng(4)
    law = Law(raw, 0.8 * np.eye(4) + 0.05, raw[::-1])
    sound, half = (rng.choice(4, 5000, p=(1 - share) * raw + share / 4) for share in (0.2, 0.1))
    assert {*statuses(law, sound).values()} == {"passed"}
    assert statuses(law, half)["flip_rate"] == "failed"


def test_silence_passes_nothing(scenario):
    judge = Judge(subject_of(f.model_of(scenario), "meter-0", "h1"), 0)
    judge.take(Heard(1, report("a", 0)))
    judge.tick(61)
    assert "silent for 60 s" in judge.result()["rules"]["flip_rate"]["evidence"]
    result = judged(scenario)
    assert (result["status"], with_status(result, "passed")) == ("undecided", set())


def test_a_devices_text_stays_text(scenario):
    text = "]]></failure><x>&\x1b[2J\x00\n\ufffe\u202e[bold]"
    junk = random.Random(0).randbytes(300)
    result = judged(scenario, junk, report(text, 0, design=text, **{text: 1}), b"[" * 100_000)
    assert with_status(result, "failed") == {"format", "design", "no_readings"}
    assert all(line.isprintable() for line in as_text(result).split("\n"))
    assert len(as_text(result).split("\n")) == len(RULES) + 1
    suite = ElementTree.fromstring(as_junit(result))[0]
    assert [case.get("name") for case in suite] == [*RULES]
    assert len(suite.findall("*/failure")) == int(suite.get("failures")) == 3
    assert len(suite.findall("*/error")) == len(with_status(result, "undecided")) > 0
    assert "]]></failure><x>&" in suite.find("*[@name='design']/failure").get("message")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("meter-9", "h1"), "meter-9"),
        (("meter-0", None), "--reading"),
        (("meter-0", "h2"), "h0 or h1"),
        (("meter-0", None, float("nan")), "finite"),
    ],
)
def test_bad_input(scenario, arguments, cause):
    with pytest.raises(InputError, match=cause):
        subject_of(f.model_of(scenario), *arguments)


def test_the_manual_names_every_rule():
    page = (ROOT / "docs/firmware.md").read_text()
    assert [rule for rule in RULES if f"`{rule}`" not in page] == []
