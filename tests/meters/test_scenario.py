"""A fault model in a scenario file, under `netsim run`."""

import json
from types import SimpleNamespace

import duckdb
import pytest

import netsim
from netsim import InputError, meters

START = "2024-03-04"


@pytest.fixture
def scenario(tmp_path, street, model):
    model.save(tmp_path / "model.json")
    path = tmp_path / "street.toml"
    path.write_text(f"[meters]\nmodel = 'model.json'\nreadings = '{street}'\nstart = {START}\n")
    return path


def test_an_ideal_channel_gives_what_check_gives(scenario, street, model, cli):
    printed = json.loads(cli("run", scenario, "--json").stdout)
    assert printed.pop("packets") == {"sent": 12 * 21 * 48, "delivered": 12 * 21 * 48, "late": 0}
    expected = {"seed": 0} | meters.check(model, street, start=START).to_dict()
    assert len(expected.pop("work_list")) >= len(expected["incidents"]) > 0
    assert {key: printed[key] for key in expected} == expected


def test_flips_and_a_long_silence_change_nothing_of_that(scenario, street, saved):
    private = meters.train(street, end=START, leakage=0.7, window="1d")
    private.save(scenario.with_name("private.json"))
    lines = street.read_text().splitlines(keepends=True)
    holed = saved("".join(line for line in lines if "2024-02-" not in line), "holed.csv")
    keys = {"model": "private.json", "readings": str(holed), "start": "2024-01-01"}
    played = netsim.run(scenario, {f"meters.{key}": value for key, value in keys.items()}, seed=5)
    assert played.windows == meters.check(private, holed, seed=5).windows
    assert played.windows != meters.check(private, holed, seed=6).windows


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "give meters.read.running_total = true .* = false"),
        ({"where": ["kwh"]}, "meters.read.where takes"),
        ({"time": "kwh"}, "no column holds numbers.*meters.read.value"),
    ],
)
def test_a_refused_file_names_the_scenarios_keys(scenario, saved, keys, message):
    file = saved("time,kwh" + "".join(f"\n2024-03-{n:02},{900 + n}" for n in range(4, 20)))
    with pytest.raises(InputError, match=message) as refusal:
        netsim.run(scenario, {"meters.readings": str(file), "meters.read": keys})
    assert " --" not in str(refusal.value)


def test_links_lose_and_delay_by_the_seed(scenario):
    lossy = netsim.run(scenario, {"network.loss": 0.1})
    assert lossy.packets.delivered / lossy.packets.sent == pytest.approx(0.9, abs=0.01)
    assert lossy == netsim.run(scenario, {"network.loss": 0.1})
    assert (
        lossy.packets.delivered
        != netsim.run(scenario, {"network.loss": 0.1}, seed=1).packets.delivered
    )
    assert not netsim.run(scenario, {"network.loss": 0.5}).windows
    ideal = netsim.run(scenario)
    assert netsim.run(scenario, {"network.delay": 1e6}).windows == ideal.windows
    shaken = netsim.run(scenario, {"network.jitter": 20_000})
    used = sum(verdict.coverage for verdict in shaken.windows) * 7 * 48
    assert 0 < shaken.packets.late == shaken.packets.sent - round(used)


@pytest.mark.parametrize("kind", ["shuffled", "stuck", "zeroed"])
def test_an_injected_fault_is_found_from_its_time_on(scenario, model, kind):
    home = model.meters[0]
    played = netsim.run(
        scenario, {"meters.faults": [{"home": home, "kind": kind, "at": "2024-03-11"}]}
    )
    assert [each.alarm for each in played.windows if each.meter == home] == [False, True, True]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"meters.modle": "x"}, "meters: unknown key 'modle'; did you mean 'model'"),
        ({"trials": 5}, "trials does not apply"),
        ({"test.alpha": 0.01}, "give --alpha to `netsim meters train`"),
        ({"centres.faults.rule": "cusum"}, "each centre runs the fault model"),
        ({"centres.spy": {"kind": "informed", "taps": ["x"]}}, "no sensor 'x'"),
        ({"sensors": [{"source": {"kind": "gaussian"}}]}, "not both"),
        ({"version": 2}, "version 1, not 2"),
        ({"meters.readings": "none.csv"}, "meters.readings: no such file"),
        ({"meters.start": "4 March"}, "expected a date"),
        ({"meters.start": "2023-12-01"}, "set it to 2024-01-01"),
        ({"meters.faults": [{"home": "x", "kind": "stuck"}]}, "faults.0.home: the model has no"),
    ],
)
def test_mistakes_are_named(scenario, overrides, cause):
    with pytest.raises(InputError, match=cause):
        netsim.run(scenario, overrides)


def test_what_needs_sensors_refuses_it(scenario):
    with pytest.raises(InputError, match=r"street.toml: an exact analysis needs \[\[sensors"):
        netsim.analyze(scenario)
    with pytest.raises(InputError, match=r"cannot be combined with \[meters\]"):
        netsim.run(scenario, rare=True)


ALOHA = {"mac": "aloha", "airtime": 20.0, "retries": 2}
TREE = {"radio": "802.15.4", "mac": "csma", "retries": 1, "routing": "tree", "path_loss": {}}
SPY = {"centres.spy": {"kind": "informed", "link": {"loss": 0.2, "bit_error": 0.05}}}


@pytest.mark.parametrize(
    ("overrides", "schedule"),
    [
        ({"network": {"loss": 0.1, "delay": 5, "jitter": 20_000}} | SPY, "playback"),
        ({"network": ALOHA | {"loss": 0.2, "symbols_per_packet": 3}} | SPY, "events"),
        ({"network": TREE, "meters.placement": {"kind": "grid", "spacing": 50}}, "events"),
    ],
)
def test_both_engines_play_homes_alike_on_any_network(scenario, overrides, schedule):
    overrides |= {"meters.end": "2024-03-12"}
    compiled = netsim.run(scenario, overrides)
    assert compiled.schedule == schedule
    assert len(compiled.windows) > 6
    simulated = netsim.run(scenario, overrides, engine="simpy")
    assert simulated.to_dict() == compiled.to_dict() | {"engine": "simpy"}


def test_retries_on_aloha_bring_back_the_verdicts_of_an_ideal_channel(scenario):
    once = netsim.run(scenario, {"network": ALOHA | {"retries": 0, "loss": 0.3}})
    assert once.network.dropped["link_loss"]
    assert once.centres["faults"].windows.judged.value < 0.2
    patient = netsim.run(scenario, {"network": ALOHA | {"retries": 30, "airtime": 1, "loss": 0.3}})
    assert patient.network.transmissions > 1.4 * patient.packets.sent
    assert patient.windows == netsim.run(scenario).windows


def test_injected_faults_are_scored_apart_from_other_windows(scenario, model):
    fault = {"home": model.meters[0], "kind": "zeroed", "at": "2024-03-08"}
    result = netsim.run(scenario, {"meters.faults": [fault]})
    others = [each.alarm for each in result.windows if each.meter != model.meters[0]]
    windows = result.centres["faults"].windows
    assert (windows.caught.value, windows.false_alarms.value) == (1, sum(others) / len(others))


def test_out_and_sweep_take_homes(scenario, model, tmp_path):
    # With the cipher's tag, these long frames would collide too often for a verdict on every home.
    plain = model.model_copy(update={"cipher": None, "keyring": None})
    plain.save(tmp_path / "model.json", force=True)
    overrides = {"network": ALOHA, "meters.placement": {"kind": "disc", "radius": 9}}
    result = netsim.run(scenario, overrides, out=tmp_path / "run", trace=True)
    assert netsim.run(tmp_path / "run/scenario.toml").to_dict() == result.to_dict()
    verdicts, nodes = (
        duckdb.read_parquet(str(tmp_path / f"run/{n}.parquet")) for n in ("verdicts", "nodes")
    )
    assert verdicts.sum("alarm::INT").fetchall() == [(result.centres["faults"].decisions.h1,)]
    assert nodes.select("sensor, parent").fetchall()[0] == ("synthetic-01", "faults")
    study = netsim.sweep(scenario, overrides, grid={"network.loss": [0, 0.9]}, out=tmp_path / "s")
    assert study.points[0].result.to_dict() == result.to_dict()
    assert "judges 0% to 100% of the homes" in (tmp_path / "s/report.html").read_text()


def test_an_encoder_that_passes_readings_on_changes_nothing(scenario):
    short = {"meters.end": "2024-03-12"}
    custom = netsim.Custom(encoders={"meters": lambda usual: usual})
    assert netsim.run(scenario, short, custom=custom).windows == netsim.run(scenario, short).windows


def test_an_encoder_that_returns_a_bare_bit_is_refused(scenario):
    bare = SimpleNamespace(encode=lambda time, reading: [1])
    with pytest.raises(InputError, match="carries its slot"):
        netsim.run(scenario, custom=netsim.Custom(encoders={"meters": lambda usual: bare}))
