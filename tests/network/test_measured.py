"""Networks from files: positions, and links as they were measured."""

import gzip
import json

import duckdb
import pytest

import netsim
from netsim.engines.importance import prepare
from netsim.scenario.placement import Coordinates
from netsim.scenario.radio.measured import MeasuredLinks

LIST = "src,dst,pdr\n1,0,0.9\n2,0,0.2\n2,1,0.8\n"
SAME_LINKS = {
    "list": LIST,
    "spreadsheet": "Measured in May\n\nFrom;To;PRR\n1;0;90\n2;0;20\n2;1;80\n",
    "with a unit": "src,dst,PDR (%)\n1,0,90\n2,0,20\n2,1,80\n",
    "bare list": "1 0 0.9\n2 0 0.2\n2 1 0.8\n0 0 1\n",
    "matrix": ",0,1,2\n0,,0.9,0.2\n1,0.9,,0.8\n2,0.2,0.8,\n",
    "reordered matrix": ",0,2,1\n0,,0.2,0.9\n1,0.9,0.8,\n2,0.2,,0.8\n",
    "named matrix": "node,0,1,2\n2,0.2,0.8,0\n0,0,0.9,0.2\n1,0.9,0,0.8\n",
    "bare matrix": "1 0.9 0.2\n0.9 1 0.8\n0.2 0.8 1\n",
}


def measured(folder, text, duration=2e4, centres=None, group=None, links=None, **network):
    file = folder / "links.csv"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return netsim.Scenario(
        sensors=[group or {"arrivals": "poisson"}],
        centres=centres or {"lfc": {"nodes": 0}},
        network={"radio": "802.15.4", "links": {"path": file, **(links or {})}, **network},
        monitor={"duration": duration},
    )


def shares(scenario, folder, centre="lfc"):
    netsim.run(scenario, out=folder / "out")
    nodes = duckdb.read_parquet(str(folder / "out/nodes.parquet"))
    return dict(nodes.select(f"sensor, heard_by_{centre} / reports").fetchall())


@pytest.mark.parametrize("form", SAME_LINKS)
def test_each_link_delivers_what_was_measured(form, tmp_path):
    found = shares(measured(tmp_path, SAME_LINKS[form]), tmp_path)
    assert found == pytest.approx({"1": 0.9, "2": 0.2}, abs=0.01)


def test_routes_take_the_fewest_expected_transmissions(tmp_path):
    found = shares(measured(tmp_path, LIST, routing="tree"), tmp_path)
    assert found == pytest.approx({"1": 0.9, "2": 0.8 * 0.9}, abs=0.015)


def test_an_acknowledgement_takes_the_link_back(tmp_path):
    result = netsim.run(measured(tmp_path, "src,dst,pdr\n1,0,1\n0,1,0.5\n", retries=30))
    assert result.network.transmissions / result.packets.sent == pytest.approx(2, rel=0.02)


def test_powers_go_through_the_radios_own_curve(tmp_path):
    radio = {"kind": "802.15.4", "payload_bytes": 3}
    text = "src,dst,rssi\na,0,-95\nb,0,-60\nc,0,-110\n"
    found = shares(measured(tmp_path, text, 2e6, group={"period": 100}, radio=radio), tmp_path)
    assert found == pytest.approx({"a": 0.99, "b": 1, "c": 0}, abs=0.003)


def test_sensors_with_no_link_between_them_are_hidden(tmp_path):
    def ratio(text):
        scenario = measured(tmp_path, text, 100, group={"period": 0.01, "arrivals": "poisson"})
        return netsim.run(scenario).network.delivery_ratio.value

    hidden = "src,dst,pdr\n1,0,1\n2,0,1\n"
    assert ratio(hidden) < ratio(hidden + "1,2,1\n") - 0.03


def test_an_eavesdropper_may_stand_at_any_nodes(tmp_path):
    centres = {"lfc": {"nodes": 0}, "efc": {"nodes": ["1"]}}
    scenario = measured(tmp_path, LIST, centres=centres, group={"ids": ["2", "1"], "period": 1.01})
    assert shares(scenario, tmp_path, "efc") == pytest.approx({"1": 1, "2": 0.8}, abs=0.01)


def k7():
    rows = [
        json.dumps({"location": "a hall", "channels": [11, 12], "node_count": 2}),
        "datetime,src,dst,channel,mean_rssi,pdr,tx_count",
        "2024-01-01 00:00:00,1,0,11,-70.5,1.0,100",
        "2024-01-01 00:00:00,1,0,12,-75.0,0.6,100",
        "2024-01-01 01:00:00,1,0,11,-90.0,0.2,100",
        "2024-01-01 01:00:00,1,0,12,,0.0,100",
    ]
    return "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    ("hours", "links", "share"),
    [(1, {}, 0.8), (2, {}, 0.45), (3, {}, 1.7 / 3), (1, {"channel": 12}, 0.6)],
)
def test_a_k7_trace_plays_in_time_and_repeats(hours, links, share, tmp_path):
    scenario = measured(
        tmp_path, gzip.compress(k7().encode()), 3600 * hours, group={"period": 0.1}, links=links
    )
    assert netsim.run(scenario).network.delivery_ratio.value == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("short", [1, 3, 4])
def test_the_rows_of_a_k7_trace_may_lack_their_last_field(short, tmp_path):
    title = json.dumps({"location": "a hall", "channels": list(range(11, 27)), "node_count": 2})
    rows = k7().replace(",100", "", short).partition("\n")[2]
    (tmp_path / "a.k7").write_text(f"{title}\n{rows}")
    links = MeasuredLinks(path=tmp_path / "a.k7", symmetric=False).read()
    assert (links.seconds.tolist(), links.delivery.tolist()) == ([0, 3600], [0.8, 0.1])


def test_a_listed_power_of_zero_is_no_link(tmp_path):
    (tmp_path / "a.csv").write_text("src,dst,RSSI (dBm)\n1,0,-60\n2,0,0\n")
    links = MeasuredLinks(path=tmp_path / "a.csv", symmetric=False).read()
    assert links.delivery.tolist() == [1, 0]
    assert links.dbm.tolist() == pytest.approx([-60, float("nan")], nan_ok=True)


def test_three_bare_coordinates_are_not_an_id_and_two(tmp_path):
    (tmp_path / "xyz.csv").write_text("0.5,1.5,2.5\n3.5,4.5,2.5\n")
    with pytest.raises(netsim.InputError, match="no header; name its columns"):
        Coordinates(path=tmp_path / "xyz.csv").read()
    named = Coordinates(path=tmp_path / "xyz.csv", x="column1", y="column2")
    assert named.read()[0].tolist() == [[0.5, 1.5], [3.5, 4.5]]


def test_a_study_with_no_duration_plays_the_whole_trace(tmp_path):
    table = measured(tmp_path, k7()).model_dump(exclude={"monitor"})
    result = netsim.run(netsim.Scenario(**table))
    assert result.network.delivery_ratio.value == pytest.approx(0.45, abs=0.03)


def test_short_trials_meet_the_whole_of_a_trace(tmp_path):
    table = measured(tmp_path, k7(), group={"source": {"kind": "gaussian"}}).model_dump()
    scenario = netsim.Scenario(**table | {"monitor": None, "trials": 2000, "test": {"max_time": 9}})
    assert netsim.run(scenario).network.delivery_ratio.value == pytest.approx(0.45, abs=0.03)
    compiled, simpy = (netsim.run(scenario, trials=20, engine=e) for e in ("compiled", "simpy"))
    assert compiled.network == simpy.network


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("src,dst,pdr\n1,5,0.9\n", "has no node '0', so set centres.lfc.nodes"),
        ("src,dst,pdr\n1,0,0.9\n1,0,0.5\n", "from '1' to '0' is there twice"),
        ("src,dst,pdr\n1,0,0.9\n2,0,good\n3,0,1\n", "line 3"),
        ("src,dst,pdr\n1,0,900\n", "delivery ratios from 0 to 1"),
        ("src,dst,pdr\n1,0,0.9\n2,0,1.02\n", "delivery ratios from 0 to 1"),
        ("NODE,A,B\na,,0.9\nb,0.9,\n", "'A' and 'a' look like one node"),
        ("src,dst,rssi\n1,0,85\n", "not in dBm"),
        ("src,dst,cost\n1,0,4\n", "pdr or rssi"),
        ("a,b,c,d\n1,0,4,5\n", "square matrix"),
    ],
)
def test_a_file_that_is_not_of_links_is_named(text, message, tmp_path):
    (tmp_path / "links.csv").write_text(text)
    network = {"radio": "802.15.4", "links": tmp_path / "links.csv"}
    settings = {"network": network, "sensors": [{}], "centres.lfc.nodes": "0"}
    with pytest.raises(netsim.InputError, match=message):
        prepare("network/lr-wpan", settings)


@pytest.mark.parametrize(
    "text",
    [
        "7 21.5 23\n12 24.5 20\n",
        "Node;X;Y\n7;21,5;23\n\n12;24,5;20\n",
        "y,id,x\n23,7,21.5\n20,12,24.5\n",
    ],
)
def test_a_positions_file_gives_its_own_count_and_ids(text, tmp_path):
    (tmp_path / "xy.txt").write_text(text)
    placement = {"kind": "file", "path": tmp_path / "xy.txt"}

    def placed(**group):
        plan = prepare("network/lr-wpan", {"sensors": [{"placement": placement, **group}]})
        return dict(
            zip(plan.model.registry.ids(0), plan.network.geometry.positions.tolist(), strict=True)
        )

    assert placed() == {"7": [21.5, 23], "12": [24.5, 20]}
    assert placed(ids=["12"]) == {"12": [24.5, 20]}
    assert placed(count=2) == {"sensor-0": [21.5, 23], "sensor-1": [24.5, 20]}
