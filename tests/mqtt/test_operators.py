"""Mistakes at the centre's end, each of which must be harmless or stop with its cause."""

import random
import time
from datetime import datetime, timedelta

import pytest

from netsim import InputError, meters, mqtt
from netsim.mqtt.centre.claims import Claims
from netsim.mqtt.centre.expectation import Freshness
from netsim.scenario.model import load_model
from tests.mqtt.rig import Job, eventually, journalled

H0, H1 = [0, 0, 1, 0, 0, 0, 1, 0] * 3, [1, 1, 0, 1, 1, 1, 0, 1] * 3


def test_a_second_centre_stops_and_names_the_first(live):
    first = live.command("fuse", "--journal", live.journal).ready()
    second = live.command("fuse", "--journal", "other.db")
    peer, sent = live.peer(), 0
    while second.child.poll() is None:
        sent = peer.report("meter-0", sent, [random.getrandbits(1)])
    assert second.wait() == 2
    assert f"process {first.child.pid} on" in second.stderr
    assert "journal.db" in second.stderr
    assert mqtt.status(live.folder / "other.db")["readings"] == 0
    live.job(mqtt.fuse, live.folder / "listener.db", listen=True).stop()
    first.kill()
    assert mqtt.status(live.journal)["readings"] == sent
    live.job(mqtt.fuse, live.folder / "other.db")
    assert peer.report("meter-1", 0, [1]) == 1


def test_of_two_centres_that_meet_later_the_younger_stops(live):
    fuse = Job(mqtt.fuse, live.scenario, live.url, live.journal)
    peer = live.peer("netsim/centre/presence")
    peer.send("netsim/centre/presence", {"token": "a", "name": "younger", "seconds": 0})
    assert live.peer().report("meter-0", 0, [1]) == 1
    peer.send("netsim/centre/presence", {"token": "b", "name": "elder", "seconds": 1e6})
    with pytest.raises(InputError, match=r"another centre .* 'elder'"):
        fuse.result()


def answer(peer, sensor, boot, seq, symbols, **more):
    peer.send(f"netsim/reports/{sensor}", {"boot": boot, "seq": seq, "symbols": symbols, **more})
    return peer.next()


def test_two_devices_under_one_id_are_not_fused(live, monkeypatch):
    monkeypatch.setattr("netsim.mqtt.centre.status._LEAST_SILENCE", 0)
    live.scenario.write_text(live.scenario.read_text().replace("count = 4", "period = 0.3"))
    fuse, peer, numbers = live.job(mqtt.fuse, live.journal), live.peer(), {"a": 0, "b": 0}
    for _ in range(40):
        for boot, seq in numbers.items():
            said = answer(peer, "meter-0", boot, seq, [seq % 2])
            numbers[boot] = said["next"]
    assert numbers["a"] == 40 > 16 > numbers["b"] >= 5
    assert "another device" in said["refused"]
    assert mqtt.status(live.journal)["meters"]["meter-0"]["health"] == ["shared id"]
    time.sleep(1)
    assert answer(peer, "meter-0", "b", numbers["b"], [1])["next"] == numbers["b"] + 1
    summary = fuse.stop()
    assert (summary["dropped"]["shared_id"], summary["health"]) == (40 - numbers["b"], {})


def test_slow_devices_under_one_id_do_not_take_it_in_turns():
    claims, taken = Claims(["design"], [5.0]), []
    for second in range(600):
        sending = ["a"] * (second % 10 == 0) + ["b"] * (second % 10 == 7 or second > 70)
        taken += [boot for boot in sending if not claims.refusal("plug", 0, boot, None, second)]
    assert (taken.count("a"), taken.count("b")) == (60, 5)
    assert claims.refused["plug"][0] == "shared_id"


def test_a_slowly_sent_backlog_is_not_fresh():
    freshness = Freshness(lambda _: 1.0)
    reports = [{"boot": "b", "seq": 0, "symbols": [1] * size} for size in (200, 200, 200, 30, 1)]
    assert not freshness.holds("plug", reports[0], time.time())
    freshness.begin()
    found = [freshness.holds("plug", each, time.time() + n) for n, each in enumerate(reports)]
    assert found == [False, False, False, False, True]


@pytest.mark.parametrize(
    ("sent", "fresh"),
    [
        ([(5, 200), (5.1, 200), (5.2, 9), (6.2, 1)], [False, False, False, True]),
        ([(60, 60), (120, 60)], [True, True]),
        ([(5, 60), (65, 60)], [False, True]),
    ],
    ids=["a backlog", "a minute's readings at a time", "the same, begun earlier"],
)
def test_a_late_meter_without_an_age_must_have_had_time_to_make_its_symbols(sent, fresh):
    freshness, seq, found = Freshness(lambda _: 1.0), 0, []
    freshness.begin()
    for seconds, count in sent:
        report, seq = {"boot": "b", "seq": seq, "symbols": [1] * count}, seq + count
        found.append(freshness.holds("plug", report, time.time() + seconds))
    assert found == fresh


def test_a_meter_with_another_quantizer_is_refused_and_no_secret_shows(live):
    def digest(**changes):
        group = {"sensors.0.quantizer": changes, "sensors.0.flip": [random.random() / 3, 0]}
        return load_model(live.scenario, group).public_digest(0)

    assert digest() == digest(at=0.7, public_at=0.5) != digest(at=0.7)
    fuse, peer = live.job(mqtt.fuse, live.journal, expect="h1"), live.peer()
    assert answer(peer, "meter-0", "b", 0, [1], design=digest()) == {"boot": "b", "next": 1}
    assert answer(peer, "meter-1", "b", 0, H1, design=digest(at=0.7))["next"] == 0
    assert "meter-1 was refused: its scenario has another quantizer" in fuse.result()["failure"]
    assert journalled(live.journal)[0] == [1]


@pytest.mark.parametrize("backlog", [{"age": 3600}, {"first": 500}], ids=["with an age", "without"])
def test_expect_judges_only_fresh_readings(live, backlog):
    peer, seq = live.peer(), backlog.get("first", 0)
    for name, fresh, failure in (("a", [], "72 readings from before"), ("b", H1, None)):
        fuse = live.job(mqtt.fuse, live.folder / name, expect="h1", until=2)
        for part in range(3):
            peer.report("meter-0", seq + 24 * part, H0 if fresh else H1, **backlog)
        time.sleep(0.3)
        if fresh:
            peer.report("meter-0", seq + 72, fresh)
        summary = fuse.result() if fresh else fuse.stop()
        assert failure in summary["failure"] if failure else summary["failure"] is None


@pytest.mark.parametrize(
    ("symbols", "options", "failure"),
    [
        (H1, {}, None),
        (H0, {}, "the symbols of meter-0 differed"),
        ([1], {}, "meter-0 sent too few symbols"),
        ([], {}, "no live meter was heard"),
        (H1, {"require": ["meter-1"]}, "meter-1 was not heard"),
    ],
)
def test_expect_needs_the_live_meters_own_word(live, monkeypatch, symbols, options, failure):
    monkeypatch.setattr("netsim.mqtt.centre.status._LEAST_SILENCE", 1)
    monkeypatch.setattr("netsim.mqtt.centre.fuse._LEAST_PATIENCE", 2)
    monkeypatch.setattr("netsim.mqtt.centre.fuse.LISTENING_SECONDS", 0.1)
    text = live.scenario.read_text().replace("count = 4", "count = 4\nperiod = 0.01")
    live.scenario.write_text(text.replace("[-3, 3]", "[-5.5, 12]").replace("[-5, 5]", "[-20, 20]"))
    simulation = mqtt.Simulation(["meter-2", "meter-3"], "h1")
    fuse = live.job(mqtt.fuse, live.journal, expect="h1", until=1, simulation=simulation, **options)
    eventually(lambda: fuse.latest.summary["centres"]["lfc"]["decisions"]["h1"])
    if symbols:
        live.peer().report("meter-0", 0, symbols * (1 + 2 * (symbols is H0)), age=0)
    found = fuse.result()["failure"]
    assert failure in found if failure else found is None


def test_meters_come_and_go_in_one_journal(live):
    peer = live.peer()
    for ids, speakers in ((["A", "B"], "AB"), (["C", "B", "D"], "BCD"), (["A", "D"], "A")):
        overrides = {"sensors.0.ids": ids, "sensors.0.count": len(ids)}
        fuse = live.job(mqtt.fuse, live.journal, overrides)
        peer.send(
            "netsim/reports/" + min({*"ABC"} - {*ids}), {"boot": "x", "seq": 0, "symbols": [1]}
        )
        for meter in speakers:
            assert peer.report(meter, 0, H1, boot="".join(ids)) == 24
        fuse.stop()
    status = mqtt.status(live.journal)
    assert {m: each["readings"] for m, each in status["meters"].items()} == {
        "A": 48,
        "B": 48,
        "C": 24,
        "D": 24,
    }
    assert (status["sensors"], status["dropped"]["unknown_sensor"]) == (2, 3)
    assert mqtt.replay(live.journal, truth="h1")["centres"]["lfc"]["matches"]


@pytest.mark.parametrize("homes", [1, 5])
@pytest.mark.parametrize(
    "error", [timedelta(days=365), timedelta(days=-19_000), timedelta(hours=30)]
)
@pytest.mark.parametrize("at", [0, 100])
def test_one_wrong_clock_changes_no_verdict(street, homes, error, at):
    model, symbols = street(homes)

    def verdicts(wrong):
        centre, found = meters.Centre(model), []
        for number, (meter, moment, symbol) in enumerate(symbols):
            if wrong and number == at:
                found += centre.receive(meter, moment + error, symbol)
            found += centre.receive(meter, moment, symbol)
        return [(v.meter, v.start, v.coverage) for v in found if v.alarm is not None]

    assert verdicts(True) == verdicts(False) != []


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    file = tmp_path_factory.mktemp("street") / "homes.csv"
    meters.generate(file, homes=5, days=35, step="1h")
    whole = meters.train(file, window="2d")

    def of(homes):
        model = whole.model_copy(update={"homes": dict([*whole.homes.items()][:homes])})
        model = type(whole).model_validate(model.model_dump())
        hours = (datetime(2024, 3, 1) + timedelta(hours=hour) for hour in range(240))
        chance = random.Random(0)
        return model, [(m, hour, chance.getrandbits(1)) for hour in hours for m in model.meters]

    return of
