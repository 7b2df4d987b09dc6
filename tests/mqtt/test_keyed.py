"""`cipher = "keyed"` over a real broker, against the format as the manual gives it."""

import asyncio
import json
import re
import time
from functools import partial
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import netsim
from netsim import InputError, mqtt
from netsim.mqtt.keying import open_keys
from netsim.mqtt.meter.sender import Sender, Stream
from netsim.mqtt.wire import ReportFormat, SlotFormat
from tests.mqtt import sealed
from tests.mqtt.rig import ROOT, SCENARIO, by_hand, decided, eventually, journalled
from tests.mqtt.test_meters import as_umqtt

SAMPLE = ROOT / "tests" / "mqtt" / "samples" / "keyring-1.json"
PAGE = (ROOT / "docs" / "firmware.md").read_text()
KEY, BROKER = bytes(range(32)), mqtt.Broker("mqtt://127.0.0.1")
UNFLIPPED = {"sensors.0.flip": [0, 0]}


@pytest.fixture
def keyed(live):
    live.scenario.write_text(sealed.keyed(SCENARIO))
    live.keyring = live.folder / "keys.json"
    mqtt.keygen(live.scenario, live.keyring)
    live.keys = sealed.keys_in(live.keyring)
    live.centre = partial(live.job, mqtt.fuse, keyring=live.keyring)
    return live


def dropped(summary):
    return {cause: count for cause, count in summary["dropped"].items() if count}


def ask(rig, peer, sensor, payload):
    peer.send(f"netsim/reports/{sensor}", payload)
    return sealed.answer(rig.keys[sensor], sensor, peer.inbox.get(timeout=60).payload)


def test_the_manuals_vectors_are_what_netsim_writes_and_reads(monkeypatch):
    report, slotted, answer = map(bytes.fromhex, re.findall(r"^01\w{60,}$", PAGE, re.MULTILINE))
    keys = open_keys(SAMPLE)
    monkeypatch.setattr(keys, "now", lambda: 1_800_000_000_000_000)
    plain, homes = ReportFormat(None, keys), SlotFormat("0123abcd", keys)
    assert plain.compose(BROKER, "meter-0", "a41f", 128, [1, 0, 1], 0.5)[0][1] == report
    bits = [949728 << 8 | 1, 949731 << 8]
    assert homes.compose(BROKER, "meter-0", "a41f", 128, bits, -1)[0][1] == slotted
    assert plain.answer("meter-0", "a41f", 128, answer)["next"] == 131


def test_a_length_shows_only_how_many_symbols_there_are():
    keys = open_keys(SAMPLE)
    cases = [(0, [0, 0, 0], 0), (10**9, [255, 17, 1], 1e9), (7, [1 | 69_000_000 << 8, 256, 0], 3)]
    sizes = {
        len(SlotFormat("0123abcd", keys).compose(BROKER, "meter-0", "b", *case)[0][1])
        for case in cases
    }
    assert sizes == {13 + 16 + 29 + 1 + 3 * 5}


def test_only_true_new_reports_count(keyed):
    centre, peer, key = keyed.centre(keyed.journal), keyed.peer(), keyed.keys["meter-0"][0]
    first = sealed.report(key, "meter-0", 0, [1, 1, 1])
    assert ask(keyed, peer, "meter-0", first) == {"seq": 0, "next": 3, "boot": "b", "refused": ""}
    unsent = sealed.report(key, "meter-0", 0, [0] * 9, boot="withheld")
    true = sealed.report(key, "meter-0", 3, [0, 0, 0])
    flipped = [true[:n] + bytes([true[n] ^ 1]) + true[n + 1 :] for n in range(len(true))]
    false = [
        *flipped,
        true[:-1],
        true[:13],
        b"",
        json.dumps({"boot": "b", "seq": 3, "symbols": [1]}),
        sealed.report(keyed.keys["meter-1"][0], "meter-0", 3, [1]),
        sealed.ack(key, "meter-0", 3, 9, "b"),
        sealed.seal(key, "reports/meter-0", 3, b"short"),
        sealed.report(key, "meter-0", 3, [2]),
        sealed.report(key, "meter-0", 3, [1], first=4),
    ]
    for payload in false:
        peer.send("netsim/reports/meter-0", payload)
    peer.send("netsim/reports/meter-1", true)
    assert ask(keyed, peer, "meter-0", true)["next"] == 6
    assert [ask(keyed, peer, "meter-0", each)["next"] for each in (first, true, unsent)] == [
        6,
        6,
        0,
    ]
    other = sealed.report(key, "meter-0", 6, [1], design="00000000")
    assert "another quantizer" in ask(keyed, peer, "meter-0", other)["refused"]
    assert dropped(centre.stop()) == {
        "unsealed": 3,
        "wrong_key": 6,
        "forged": len(true) - 5 + 3,
        "malformed": 1,
        "out_of_range": 2,
        "replayed": 3,
        "other_design": 1,
    }
    assert decided(keyed.journal, "lfc") == [(1, 3), (0, 6)]


def test_a_recording_counts_neither_after_a_restart_nor_in_a_new_journal(keyed):
    tap, peer, centre = keyed.peer("netsim/reports/+"), keyed.peer(), keyed.centre(keyed.journal)
    for _ in range(2):
        traffic = mqtt.Traffic(["meter-0"], symbols=40)
        mqtt.meters(keyed.scenario, keyed.url, traffic, speed=400, keyring=keyed.keyring)
    assert centre.stop()["readings"] == 80
    recording = tap.drain()
    for name, cause, readings, listen in (
        ("journal.db", "replayed", 80, False),
        ("new.db", "stale", 0, False),
        ("listener.db", "stale", 0, True),
    ):
        centre = keyed.centre(keyed.folder / name, listen=listen)
        for message in recording:
            peer.send(message.topic, message.payload)
        eventually(lambda c=centre, k=cause: dropped(c.latest.summary) == {k: len(recording)})
        assert centre.stop()["readings"] == readings


@pytest.mark.parametrize("error", [-3e8, 3e8])
def test_a_meter_with_a_wrong_clock_learns_the_time(keyed, error):
    centre, keys = keyed.centre(keyed.journal), open_keys(keyed.keyring)
    keys.set_clock(round((time.time() + error) * 1e6))
    stream = Stream("meter-0", "b", ReportFormat(None, keys), held=[1, 0])
    sender = Sender(mqtt.Broker(keyed.url), [stream])
    with sender.connection:
        eventually(lambda: (sender.receive(0.01), sender.send()) and not sender.held)
    assert "stale" in dropped(centre.stop())
    assert journalled(keyed.journal)[0] == [1, 0]


def test_only_the_centres_answer_to_this_report_frees_or_refuses():
    answers = []
    line = SimpleNamespace(poll=lambda _: answers)
    stream = Stream("meter-0", "b", ReportFormat(None, keys := open_keys(SAMPLE)), 5, [1] * 4)
    sender = Sender(BROKER, [stream], connection=line)

    def hear(*payloads):
        answers[:] = [SimpleNamespace(topic="a/meter-0", retain=False, payload=p) for p in payloads]
        sender.receive()

    hear(
        b'{"boot": "b", "next": 9, "refused": "no"}',
        sealed.ack(b"\x22" * 32, "meter-0", 5, 9, "b"),
        sealed.ack(KEY, "meter-1", 5, 9, "b"),
        sealed.report(KEY, "meter-0", 5, [1] * 4),
        sealed.ack(KEY, "meter-0", 5, 9, "another boot", when=1),
        sealed.ack(KEY, "meter-0", 0, 0, "b", "an old refusal", when=1),
    )
    assert (sender.held, sender.refusal, keys.now() > 1e15) == (4, None, True)
    assert sender.dropped == {"unsealed": 1, "wrong_key": 1, "forged": 2}
    hear(sealed.ack(KEY, "meter-0", 5, 5, "b", "not now"))
    assert "not now" in sender.refusal
    hear(sealed.ack(KEY, "meter-0", 5, 9, "b"))
    assert (sender.held, sender.refusal) == (0, None)


def test_rotation_and_revocation_while_running_lose_no_symbol_and_show_no_key(keyed):
    part, outbox, device = keyed.folder / "part.json", keyed.folder / "out.db", keyed.peer("none")
    change = partial(mqtt.keys, keyed.keyring)
    hand_over = partial(change, meters=["meter-0"], out=part, force=True)
    hand_over()
    plain = "--set", "sensors.0.flip=[0,0]", "--json"
    centre = keyed.command("fuse", "--journal", keyed.journal, "--keyring", keyed.keyring, *plain)
    options = "--meter", "meter-0", "--from-topic", "power", "--outbox", outbox, "--keyring", part
    gateway, sent, secrets = keyed.command("gateway", *options, *plain).ready(), [], []
    centre.ready()

    def send(*readings):
        secrets.extend(key for own in sealed.keys_in(keyed.keyring).values() for key in own)
        for reading in readings:
            sent.append(reading)
            device.send("power", reading, qos=1)

    def reloaded(times):
        eventually(lambda: centre.stderr.count("took the keys") == times)

    def arrives():
        eventually(lambda: journalled(keyed.journal)[0] == sent)

    change(rotate=["meter-0"])
    reloaded(1)
    send(1, 0)
    arrives()
    for times, cause, step in ((2, "wrong_key", "retire"), (3, "revoked", "revoke")):
        change(**{step: ["meter-0"]})
        reloaded(times)
        send(1, 1, 0)
        eventually(lambda cause=cause: dropped(mqtt.status(keyed.journal)).get(cause))
        assert len(journalled(keyed.journal)[0]) == len(sent) - 3
        hand_over(add=["meter-0"] * (step == "revoke"))
        arrives()
    good = keyed.keyring.read_text()
    keyed.keyring.write_text(good.replace('"meter-1": ["', '"meter-1": ["x'))
    eventually(lambda: "stay as they were" in centre.stderr)
    keyed.keyring.write_text(good)
    send(0)
    arrives()
    assert gateway.stop() == centre.stop() == 0
    others = (each for each in keyed.folder.iterdir() if each not in (part, keyed.keyring))
    written = b"".join(each.read_bytes() for each in others)
    assert not any(key in written or key.hex()[8:24].encode() in written for key in secrets)


def test_an_outbox_never_sends_keyed_symbols_plain(keyed):
    outbox, tap = keyed.folder / "out.db", keyed.peer("netsim/reports/+")
    start = partial(keyed.job, mqtt.gateway, device=mqtt.Device("power"), outbox=outbox)
    gateway = start("meter-3", overrides=UNFLIPPED, keyring=keyed.keyring)
    tap.send("power", 1, qos=1)
    eventually(lambda: gateway.latest["unacknowledged"])
    assert "a keyring that has this key" in gateway.stop()["failure"]
    keyed.scenario.write_text(SCENARIO)
    with pytest.raises(InputError, match="would now be sent plain"):
        mqtt.gateway(keyed.scenario, keyed.url, "meter-3", mqtt.Device("power"), outbox, UNFLIPPED)
    assert start("meter-0", overrides={"sensors.0.count": 1}).stop()["unacknowledged"] == 0
    assert {message.payload[0] for message in tap.drain()} == {1}
    keyed.scenario.write_text(sealed.keyed(SCENARIO))
    keyed.centre(keyed.journal, UNFLIPPED)
    start("meter-0", overrides=UNFLIPPED, keyring=keyed.keyring)
    eventually(lambda: journalled(keyed.journal)[0] == [1])


def test_eavesdroppers_get_nothing_and_decisions_say_nothing(keyed):
    tap, read = keyed.peer("netsim/decisions/+"), []
    centre, began = keyed.centre(keyed.journal, publish_decisions=True), time.monotonic()
    outsiders = [
        keyed.job(mqtt.fuse, keyed.folder / "efc.db", centre="efc"),
        keyed.job(mqtt.fuse, keyed.folder / "listener.db", listen=True),
    ]
    keyed.scenario, scenario = keyed.keyring, keyed.scenario
    reader = keyed.job(mqtt.decisions, read.append)
    mqtt.meters(scenario, keyed.url, mqtt.Traffic(symbols=200), speed=200, keyring=keyed.keyring)
    expected = by_hand(journalled(keyed.journal)[0], 3)
    eventually(lambda: read and read[-1]["reading"] == expected[-1][1])
    assert [read[-1][f"h{h}"] for h in (0, 1)] == [
        [d[0] for d in expected].count(h) for h in (0, 1)
    ]
    assert centre.stop()["centres"]["efc"]["decisions"] == {"h0": 0, "h1": 0}
    assert all(each["matches"] for each in mqtt.replay(keyed.journal)["centres"].values())
    bulletins = tap.drain()
    assert len(bulletins) <= time.monotonic() - began + 3 < len(expected)
    assert len({len(each.payload) for each in bulletins}) == 1
    assert not any(b"decision" in each.payload for each in bulletins)
    tap.send(bulletins[0].topic, bulletins[0].payload)
    eventually(lambda: reader.latest["dropped"] == {"replayed": 1})
    for summary in (each.stop() for each in outsiders):
        assert (summary["readings"], list(dropped(summary))) == (0, ["wrong_key"])


def test_a_second_centre_is_noticed_but_a_recording_of_one_is_not(keyed):
    tap, first = keyed.peer("netsim/centre/presence"), keyed.centre(keyed.journal)
    with pytest.raises(InputError, match="another centre"):
        mqtt.fuse(keyed.scenario, keyed.url, keyed.folder / "2.db", keyring=keyed.keyring)
    first.stop()
    recording, centre = tap.drain(), keyed.centre(keyed.journal)
    claim = json.dumps({"token": "x", "name": "x", "seconds": 1e9})
    for payload in (claim, *(message.payload for message in recording)):
        tap.send("netsim/centre/presence", payload, qos=1).wait_for_publish(30)
    report = sealed.report(keyed.keys["meter-0"][0], "meter-0", 0, [1])
    assert ask(keyed, keyed.peer(), "meter-0", report)["next"] == centre.stop()["readings"] == 1


def test_asyncio_with_and_without_keys(keyed):
    async def main():
        place, keys = (keyed.scenario, keyed.url), {"keyring": keyed.keyring}
        with pytest.raises(InputError, match="--keyring"):
            await mqtt.aio.meter(*place, "meter-0").__aenter__()
        async with (
            mqtt.aio.listener(*place, UNFLIPPED, **keys) as insider,
            mqtt.aio.listener(*place, UNFLIPPED) as outsider,
            mqtt.aio.meter(*place, "meter-0", UNFLIPPED, acks=False, **keys) as meter,
        ):
            await meter.send(1.0)
            assert (await asyncio.wait_for(anext(insider.packets()), 60)).symbol == 1
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(outsider.packets()), 0.6)

    asyncio.run(main())


def test_the_manuals_keyed_meter_needs_no_clock(keyed):
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)

    def block_function(key):
        return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update

    meter = names["KeyedMeter"](keyed.keys["meter-0"][0], block_function, "meter-0", 0.5, (0, 0))
    meter.attach(as_umqtt(keyed.peer("nothing")))
    centre, made = keyed.centre(keyed.journal), []
    for count in range(1, 19):  # Every length of a last block.
        for index in range(count):
            meter.measure(index % 2)
            made.append(index % 2)
        meter.on_message(b"", sealed.ack(KEY, "meter-0", meter.first, len(made), meter.boot))
        assert len(meter.held) == count
        eventually(lambda: meter.poll(time.time()) or not meter.held)
    assert "stale" in dropped(centre.stop())
    assert journalled(keyed.journal)[0] == made


def test_simulated_sensors_and_the_demo_need_no_keyring(keyed):
    simulation = mqtt.Simulation(["meter"], speed=1e4)
    summary = mqtt.fuse(keyed.scenario, keyed.url, keyed.journal, until=5, simulation=simulation)
    for centres in (summary["centres"], mqtt.demo(keyed.scenario, seconds=0.5)["centres"]):
        assert [any(centres[name]["decisions"].values()) for name in ("lfc", "efc")] == [
            True,
            False,
        ]


def test_a_users_eavesdropper_is_as_deaf(keyed):
    class Eager:
        def update(self, packet):
            return packet.symbol

    centre = keyed.centre(keyed.journal, custom=netsim.Custom(detectors={"efc": Eager}))
    ask(keyed, keyed.peer(), "meter-0", sealed.report(keyed.keys["meter-0"][0], "meter-0", 0, [1]))
    assert centre.stop()["centres"]["efc"]["decisions"] == {"h0": 0, "h1": 0}


@pytest.mark.parametrize(
    ("cipher", "keyring", "cause"),
    [
        ("keyed", None, "give --keyring FILE"),
        ("keyed", ROOT / "pyproject.toml", "neither a keyring nor a keyed model"),
        ("channel", None, "for simulation only"),
        (None, SAMPLE, "nothing in this scenario is keyed"),
    ],
)
def test_nothing_starts_without_the_protection_that_was_asked_for(rig, cipher, keyring, cause):
    overrides = {"sensors.0.cipher": cipher} if cipher else {}
    for start in (
        partial(mqtt.meters),
        partial(mqtt.fuse, journal=rig.journal),
        partial(mqtt.gateway, meter="meter-0", device=mqtt.Device("t"), outbox=rig.journal),
    ):
        with pytest.raises(InputError, match=cause):
            start(rig.scenario, rig.url, overrides=overrides, keyring=keyring)
    assert not rig.journal.exists()
