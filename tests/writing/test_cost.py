"""What --out and --trace cost must not grow with the fleet or the trace."""

import duckdb
import pytest

import netsim
from benchmarks.harness import command
from netsim.engines.importance import prepare
from netsim.engines.simpy import replay
from netsim.reports.pictures import sample_paths

SLOW = {"sensors.0.count": 400, "sensors.0.period": 1000}


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("lossy-star", SLOW),
        ("lossy-star", SLOW | {"sensors.0.arrivals": "poisson", "monitor.duration": 300}),
        ("paper/optimal", SLOW | {"network.mac": "aloha", "network.airtime": 0.5}),
        ("network/lifetime", {"monitor.duration": 8}),
    ],
)
def test_paths_are_the_same_without_the_sensors_that_never_report(monkeypatch, scenario, overrides):
    plan = prepare(scenario, overrides)
    whole = sample_paths(plan, 0)
    monkeypatch.setattr(replay, "LARGE_FLEET", 1)
    assert 0 < len(replay.first_trial(plan, 0, None)[1]) < plan.fleet.first[-1]
    for name, path in sample_paths(plan, 0).items():
        assert len(path.levels) > 1
        assert (path.seconds, path.levels) == (whole[name].seconds, whole[name].levels)


def test_a_long_trace_is_whole_in_order_and_in_flat_memory(tmp_path):
    def megabytes(seconds):
        keys = ["sensors.0.count=20", "sensors.0.period=1", f"monitor.duration={seconds}"]
        keys += ["network.mac='aloha'", "network.airtime=0.001", "trials=1"]
        settings = [word for key in keys for word in ("--set", key)]
        return command("run", "paper/optimal", *settings, "--trace", "--out", str(tmp_path))[1]

    short, long = megabytes(20_000), megabytes(80_000)
    assert long < short + 40  # The further rows alone would take 77.
    rows = duckdb.read_parquet(str(tmp_path / "packets.parquet"))
    times = rows.select("time").fetchnumpy()["time"]
    assert (times[1:] >= times[:-1]).all()
    assert len(times) == netsim.run(tmp_path / "scenario.toml").network.transmissions
    assert rows.aggregate("count(DISTINCT (origin, counter))").fetchall() == [(len(times),)]


@pytest.mark.parametrize(("centres", "threads"), [(3, 2), (9, 1)])
def test_a_trace_lists_who_heard_each_frame(tmp_path, centres, threads):
    scenario = netsim.Scenario(
        sensors=[{"count": 3}],
        centres={f"c{n}": {"link": {"loss": n / 10}} for n in range(centres)},
        network={"mac": "aloha", "airtime": 1e-6},
        monitor={"duration": 100},
    )
    netsim.run(scenario, out=tmp_path, trace=True, threads=threads)
    frames, nodes = (duckdb.read_parquet(f"{tmp_path}/{t}.parquet") for t in ("packets", "nodes"))
    for name in scenario.centres:
        listed = frames.filter(f"list_contains(heard_by, '{name}')").count("*").fetchall()
        assert listed == nodes.sum(f"heard_by_{name}").fetchall() > [(0,)]


@pytest.mark.parametrize("own_first", [True, False])
def test_tables_name_sensors_by_their_ids(tmp_path, own_first):
    source = netsim.Gaussian()
    own = netsim.SensorGroup(name="own", source=source, ids=["kitchen", "1EMH0041"])
    groups = [own, netsim.SensorGroup(name="many", source=source, count=2500)]
    ids = [["kitchen", "1EMH0041"], [f"many-{n}" for n in range(2500)]]
    step = 1 if own_first else -1
    keys = {"network.mac": "aloha", "network.airtime": 1e-6, "monitor.duration": 1.5, "trials": 1}
    netsim.run(netsim.Scenario(sensors=groups[::step]), keys, out=tmp_path, trace=True)
    expected = [each for group in ids[::step] for each in group]
    nodes = duckdb.read_parquet(str(tmp_path / "nodes.parquet")).select("sensor, parent")
    assert nodes.fetchall() == [(each, "lfc") for each in expected]
    senders = duckdb.read_parquet(str(tmp_path / "packets.parquet")).select("sender").fetchall()
    assert {sender for (sender,) in senders} == set(expected)
