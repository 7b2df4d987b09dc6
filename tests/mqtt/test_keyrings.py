"""Keyring files, and fault models that carry their keys."""

import json
import math
import pickle
import stat

import pytest

from netsim import InputError, meters, mqtt
from netsim.io.keyring import Keyring
from netsim.scenario.model import load_model
from tests.mqtt import capture, sealed
from tests.mqtt.rig import ROOT, SCENARIO, eventually
from tests.mqtt.test_keyed import SAMPLE

START = "2024-02-12"


def test_a_version_1_keyring_opens_and_never_shows_its_keys(tmp_path):
    keyring = Keyring.load(SAMPLE)
    assert [len(own) for own in keyring.keys.values()] == [1, 2, 0, 1]
    assert "1111" not in f"{keyring} {keyring!r}"
    (tmp_path / "bad.json").write_text(SAMPLE.read_text().replace('"2222', '"22'))
    with pytest.raises(InputError, match=r"keys\.meter-1\.1") as error:
        Keyring.load(tmp_path / "bad.json")
    assert "222222" not in str(error.value)


@pytest.mark.parametrize(("meter", "cause"), [("meter-2", "is revoked"), ("meter-3", "has no key")])
def test_a_meter_without_a_key_does_not_start(rig, meter, cause):
    rig.scenario.write_text(sealed.keyed(SCENARIO))
    with pytest.raises(InputError, match=f"{meter} {cause}"):
        mqtt.meters(rig.scenario, rig.url, mqtt.Traffic([meter]), keyring=SAMPLE)


def test_the_commands_make_change_and_share_keys(rig, cli):
    rig.scenario.write_text(sealed.keyed(SCENARIO))
    file, part = rig.folder / "keys.json", rig.folder / "part.json"
    assert cli("mqtt", "keygen", rig.scenario, "--out", file).returncode == 0
    before = sealed.keys_in(file)
    assert len({own[0] for own in before.values()}) == 5
    changes = "--rotate", "meter-[01]", "--revoke", "meter-2", "--meter", "meter-1", "--out", part
    summary = json.loads(cli("mqtt", "keys", file, *changes, "--json").stdout)
    assert (summary["rotating"], summary["revoked"]) == (["meter-0", "meter-1"], ["meter-2"])
    after = sealed.keys_in(file)
    assert sealed.keys_in(part) == {"meter-1": [*before["meter-1"], after["meter-1"][1]]}
    assert {stat.S_IMODE(each.stat().st_mode) for each in (file, part)} == {0o600}
    for mistake, cause in (
        ({"revoke": ["meter-0", "metre-1"]}, "no meter 'metre-1'"),
        ({"rotate": ["meter-2"]}, "is revoked"),
        ({"add": ["meter-0"]}, "has a key already"),
        ({"rotate": ["*"], "meters": ["meter-0"], "out": part}, "already exists"),
        ({"meters": ["meter-0"], "out": file, "force": True}, "would lose"),
    ):
        with pytest.raises(InputError, match=cause):
            mqtt.keys(file, **mistake)
    with pytest.raises(InputError, match="already exists"):
        mqtt.keygen(rig.scenario, file)
    assert sealed.keys_in(file) == after


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    file = tmp_path_factory.mktemp("street") / "street.csv"
    meters.generate(file, homes=6, days=56, faults=["2=stuck"])
    file.write_text(file.read_text().replace("synthetic-1", "3/b #1"))
    return file, meters.train(file, end=START)


def test_a_new_model_is_keyed_and_a_released_one_is_not(street, tmp_path):
    model, file = street[1], tmp_path / "model.json"
    model.save(file)
    key = sealed.keys_in(file)["synthetic-2"][0].hex()
    assert meters.FaultModel.load(file).keyring == model.keyring
    shown = f"{model} {model!r} {model.to_dict()} {model.model_dump()}"
    assert key not in f"{shown} {pickle.dumps(meters.Centre(model))}"
    for path, cipher in ((file, "keyed"), (ROOT / "tests/meters/samples/model-v1.json", None)):
        (tmp_path / "s.toml").write_text(f"[meters]\nmodel='{path}'")
        assert {group.cipher for group in load_model(tmp_path / "s.toml").groups} == {cipher}
        assert json.loads(path.read_text())["version"] == (2 if cipher else 1)


def test_a_version_2_model_opens_with_its_key():
    model = meters.FaultModel.load(ROOT / "tests/meters/samples/model-v2.json")
    assert (model.cipher, model.keyring.keys) == ("keyed", {"synthetic-1": ("ab" * 32,)})


def test_the_manuals_commands_seal_a_street_and_a_gateway_needs_only_its_part(live, street, cli):
    (file, model), folder, home = street, live.folder, "3/b #1"
    model.save(folder / "model.json")
    live.scenario.write_text(f"[meters]\nmodel='model.json'\nreadings='{file}'\nstart={START}\n")
    done = cli("meters", "part", "model.json", "--home", home, "--out", "home/model.json")
    part = (folder / "home/model.json").read_text()
    assert (done.returncode, "synthetic" in part) == (0, False)
    assert list(sealed.keys_in(folder / "home/model.json")) == [home]
    tap, verdicts = live.peer("netsim/#"), []
    centre = live.job(mqtt.fuse, live.journal, publish_decisions=True)
    whole, live.scenario = live.scenario, folder / "model.json"
    live.job(mqtt.decisions, verdicts.append)
    live.scenario = folder / "home/street.toml"
    live.scenario.write_text(whole.read_text())
    with pytest.raises(InputError, match="a meter's part"):
        mqtt.fuse(live.scenario, live.url, folder / "other.db")
    device = mqtt.Device("power", "/kWh", time_pointer="/Time")
    live.job(mqtt.gateway, home, device, folder / "outbox.db")
    times, values = meters.read(file, many_homes=True, start=START).series(home)
    for time, value in zip(times.tolist(), values.tolist(), strict=True):
        tap.send("power", {"Time": time.isoformat(), "kWh": value}, qos=1)
    others = mqtt.Traffic([each for each in model.meters if each != home])
    mqtt.meters(whole, live.url, others, speed=math.inf)
    expected = meters.check(model, file, start=START).to_dict()["windows"]
    eventually(lambda: len(verdicts) == len(expected))
    assert [each.pop("incident")["tests"] for each in verdicts if "incident" in each] == [["flat"]]
    assert verdicts == [{"centre": "faults", **each} for each in expected]
    assert centre.stop()["windows"] == expected
    heard = tap.drain()
    assert {message.payload[0] for message in heard} == {1}
    sizes = [len(each.payload) for each in heard if "decisions" in each.topic]
    assert len({size - len(v["meter"]) for size, v in zip(sizes, expected, strict=True)}) == 1
    assert {each["alarm"] for each in expected} == {False, True}
    stored = b"".join(each.read_bytes() for each in folder.glob("*.db*"))
    assert not any(own[0].encode() in stored for own in model.keyring.keys.values())


def test_a_model_is_revoked_from_in_place_but_not_replaced_under_a_centre(live, street, caplog):
    (file, model), path = street, live.folder / "model.json"
    model.save(path)
    live.scenario.write_text("[meters]\nmodel='model.json'\n")
    keys, centre, peer = sealed.keys_in(path), live.job(mqtt.fuse, live.journal), live.peer()

    def summary_after(home):
        peer.send(f"netsim/reports/{home}", sealed.report(keys[home][0], home, 0, [1], slots=[9]))
        return centre.latest.summary

    mqtt.keys(path, revoke=["synthetic-2"])
    assert meters.FaultModel.load(path).homes == model.homes
    eventually(lambda: summary_after("synthetic-2")["dropped"].get("revoked"))
    meters.train(file, end=START, alpha=0.1).save(path, force=True)
    eventually(lambda: "another model" in caplog.text)
    readings = centre.latest.summary["readings"]
    eventually(lambda: summary_after("synthetic-3")["readings"] == readings + 1)


@pytest.mark.parametrize("cipher", [False, True])
def test_a_classifier_learns_the_hypothesis_only_from_plain_traffic(live, cipher):
    """The reach is five standard errors. benchmarks/bench_mqtt.py has the closer figure."""
    pytest.importorskip("sklearn")
    auc, examples = capture.hypothesis_auc(live, cipher, meters=400, seconds=1)
    reach = 5 / math.sqrt(3 * examples)
    assert abs(auc - 0.5) < reach if cipher else auc > 0.5 + reach


def test_retraining_keeps_the_keys_and_the_revocations(street, tmp_path):
    (_, model), path = street, tmp_path / "model.json"
    model.save(path)
    mqtt.keys(path, revoke=[model.meters[-1]])
    before = meters.FaultModel.load(path).keyring
    retrained = model.with_keys(type(before).generate(model.meters))
    retrained.save(path, force=True)
    assert meters.FaultModel.load(path).keyring == retrained.keyring == before
    mqtt.keys(path, rotate=["*"], retire=["*"])
    assert (
        meters.FaultModel.load(path).keyring.keys[model.meters[0]] != before.keys[model.meters[0]]
    )
