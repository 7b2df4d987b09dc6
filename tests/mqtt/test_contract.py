"""One suite for every fusion centre: built in, registered, or a user's own."""

from array import array
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import pytest

import netsim
from agents.centre import RULES
from agents.packet import SymbolBatch
from netsim import InputError, meters, mqtt
from netsim.mqtt.centre.records import LiveCentre, chosen, records_of
from netsim.scenario.model import load_model
from tests.mqtt.rig import eventually, journalled

SENSORS = """
test = { alpha = 0.05, beta = 0.05 }
monitor = { duration = 120, change_at = 60 }
network = { loss = 0.1, jitter = 1.5 }
[[sensors]]
name = "meter"
count = 4
source = { kind = "gaussian" }
flip = [0, 0.1]
[centres.it]
"""
HOMES = """
network = {{ loss = 0.05 }}
meters = {{ model = '{0}/model.json', readings = '{0}/homes.csv', start = 2024-01-29 }}
[centres.it]
"""


class Unanimous:
    """Decides once every sensor's latest symbol is the same."""

    def __init__(self):
        self.latest = {}

    def update(self, packet):
        self.latest[packet.sensor] = packet.symbol
        agreed = len(self.latest) >= 4 and len(set(self.latest.values())) == 1
        return packet.symbol if agreed else None


class Stubborn:
    """Remembers its decisions, and needs one more like symbol for each."""

    persistent = True
    statistic = needed = 1

    def update(self, packet):
        self.statistic += 2 * packet.symbol - 1
        if abs(self.statistic) > self.needed:
            self.needed += 1
            return self.statistic > 0
        return None


class Case(NamedTuple):
    scenario: str = SENSORS
    overrides: dict = {}  # noqa: RUF012
    detector: type | None = None


CORRELATED = {"sensors.0.source": {"kind": "correlated", "rho_y": 0.9}}
CASES = {
    "sprt": Case(),
    "memory": Case(overrides={"sensors.0.source.autocorrelation": 0.5, "network": {}}),
    "cusum": Case(overrides={"centres.it.rule": "cusum"}),
    "fixed": Case(overrides={"centres.it": {"rule": "fixed", "samples": 7}}),
    "learning": Case(
        overrides={
            "centres.it": {"kind": "learning", "history": 0},
            "sensors.0.source.shift": 2,
            "network": {},
        }
    ),
    "side information": Case(overrides=CORRELATED),
    "faults": Case(HOMES),
    "a user's": Case(detector=Unanimous),
    "a user's, persistent": Case(detector=Stubborn),
    "a user's, on homes": Case(HOMES, detector=Unanimous),
}
CASES |= {rule: Case(overrides={"centres.it.rule": rule}) for rule in RULES if rule not in CASES}


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    folder = tmp_path_factory.mktemp("street")
    meters.generate(folder / "homes.csv", homes=5, days=34, step="1h")
    model = meters.train(folder / "homes.csv", end="2024-01-29", window="2d", cipher=None)
    model.save(folder / "model.json")
    return folder


class Simulated:
    """A case's first trial in SimPy: the packets that its centre got, and what it decided."""

    def __init__(self, case, file):
        self.file, self.overrides, self.packets = file, case.overrides, []
        self.custom = netsim.Custom(detectors={"it": case.detector}) if case.detector else None
        world = netsim.build_world(file, case.overrides, custom=self.custom)
        self.out, world.links["it"].out = world.centres["it"], self
        world.run()
        self.decisions, self.model = list(self.out.decisions), load_model(file, case.overrides)
        assert len(self.decisions) > 3

    def put(self, packet):
        self.packets.append(packet._replace(time=self.out.world.seconds))
        self.out.put(packet)

    def centre(self):
        record = chosen(records_of(self.model), "it", self.custom)["it"]
        return LiveCentre("it", record, self.model.registry, ["it"], self.custom)

    def batches(self):
        return [
            SymbolBatch(
                *(p.sensor, "", p.group, p.seq, 0, p.time, bytes([p.symbol])),
                array("q", [] if p.slot is None else [p.slot]).tobytes(),
                array("d", p.side or ()).tobytes(),
            )
            for p in self.packets
        ]


@pytest.fixture(params=CASES)
def simulated(request, street, tmp_path, monkeypatch):
    monkeypatch.setattr("netsim.mqtt.centre.records.GRACE", 0)
    case, file = CASES[request.param], tmp_path / "case.toml"
    file.write_text(case.scenario.format(street) if case.scenario is HOMES else case.scenario)
    return Simulated(case, file)


def timeless(decisions):
    return [
        (*each[:4], each.samples, each.statistic, each.verdict and each.verdict.to_dict())
        for each in decisions
    ]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_batches_give_what_a_stream_gives(simulated, size):
    centre, batches = simulated.centre(), simulated.batches()
    parts = (batches[first : first + size] for first in range(0, len(batches), size))
    assert [found for part in parts for found in centre.take(part)] == simulated.decisions


def test_a_batch_is_its_packets(simulated):
    assert [p for batch in simulated.batches() for p in batch.packets()] == simulated.packets


def test_state_survives_a_round_trip(simulated):
    batches, decisions, centre = simulated.batches(), [], simulated.centre()
    for first in range(0, len(batches), 41):
        decisions += centre.take(batches[first : first + 41])
        stored, centre = centre.checkpoint(), simulated.centre()
        if not centre.restore(stored):
            assert simulated.custom or not hasattr(centre.agent, "state")
            centre.take(batches[: first + 41])
    assert decisions == simulated.decisions


def test_simpy_equals_live_equals_replay(simulated, live, monkeypatch):
    """The live centre is stopped and resumed twice on the way."""
    monkeypatch.setattr("netsim.mqtt.centre.fuse.ASKING_SECONDS", 0.05)  # There is no other.
    peer, seqs, found, packets = live.peer("unused"), {}, [], simulated.packets
    live.scenario = simulated.file
    options = {"custom": simulated.custom, "on_decision": found.append}
    for part in range(3):
        centre = live.job(mqtt.fuse, live.journal, simulated.overrides, **options)
        end = (part + 1) * len(packets) // 3
        for packet in packets[part * len(packets) // 3 : end]:
            seq = seqs[packet.sensor] = seqs.get(packet.sensor, -1) + 1
            report = {"boot": "b", "seq": seq, "symbols": [packet.symbol], "slots": [packet.slot]}
            if packet.side:
                peer.send(f"netsim/side/it/{packet.sensor}", report | {"readings": packet.side})
            peer.send(f"netsim/reports/{packet.sensor}", report)
        eventually(lambda centre=centre, end=end: centre.latest.summary["readings"] == end)
        centre.stop()
    assert timeless(found) == timeless(simulated.decisions)
    replayed = []
    summary = mqtt.replay(live.journal, custom=simulated.custom, on_decision=replayed.append)
    assert replayed == found
    assert summary["centres"]["it"]["matches"]


class Timeout:
    """Decides by the last symbol once the sensors have been silent for a while."""

    deadline = None

    def __init__(self, patience=0.2):
        self.patience = patience

    def update(self, packet):
        self.last, self.deadline = packet.symbol, packet.time + self.patience

    def tick(self, time):
        return self.last


def test_a_deadline_is_kept_in_every_driver(live):
    custom = netsim.Custom(detectors={"lfc": Timeout})
    world = netsim.build_world(
        live.scenario, {"sensors.0.count": 1, "monitor.duration": 5.2}, custom=custom
    )
    world.run()
    times = [each.time for each in world.centres["lfc"].decisions]
    assert [b - a for a, b in pairwise(times)] == pytest.approx([1] * 4)
    found, replayed = [], []
    centre = live.job(
        mqtt.fuse, live.journal, centre="lfc", custom=custom, on_decision=found.append
    )
    live.peer().report("meter-0", 0, [0, 0, 1])
    eventually(lambda: found)
    centre.stop()
    assert [(each.hypothesis, each.samples, each.sensor) for each in found] == [(1, 3, "")]
    mqtt.replay(live.journal, custom=custom, on_decision=replayed.append)
    assert replayed == found


def test_a_journal_knows_whose_centre_it_ran(live, cli):
    custom = netsim.Custom(detectors={"lfc": Unanimous})
    centre, peer = live.job(mqtt.fuse, live.journal, custom=custom), live.peer()
    for sensor in range(4):
        peer.report(f"meter-{sensor}", 0, [1])
    centre.stop()
    assert mqtt.status(live.journal)["centres"]["lfc"]["decisions"] == {"h0": 0, "h1": 1}
    with pytest.raises(InputError, match="where lfc was Unanimous"):
        mqtt.fuse(live.scenario, live.url, live.journal)
    assert "your own class Unanimous" in cli("mqtt", "replay", live.journal).stderr
    assert mqtt.replay(live.journal, centre="efc")["centres"]["efc"]["matches"]
    other = mqtt.replay(live.journal, custom=netsim.Custom(detectors={"lfc": Stubborn}))
    assert other["centres"]["lfc"]["matches"] is None


class Old:
    def update(self, symbol, group):
        return None


class Wordy:
    def update(self, packet):
        return "yes"


class Stuck(Timeout):
    def tick(self, time):
        return None


@pytest.mark.parametrize(
    ("detector", "cause"),
    [
        (Old, r"must have update\(self, packet\)"),
        (Wordy, "returned 'yes', not 0, 1 or None"),
        (object, "has no method update"),
        (Unanimous(), "give a class or a function, not an instance"),
        (partial(Stuck, 0.001), "must put off its deadline"),
    ],
)
def test_mistakes_in_a_centre_are_named(detector, cause):
    with pytest.raises(InputError, match=cause):
        netsim.run("paper/optimal", trials=1, custom=netsim.Custom(detectors={"lfc": detector}))


class OnChange:
    def __init__(self, usual):
        self.usual, self.state = usual, None

    def encode(self, time, reading):
        changed, self.state = reading != self.state, reading
        return self.usual.encode(time, reading) if changed else []


def test_a_gateway_runs_a_users_encoder_and_keeps_its_state(live):
    plain, custom = {"sensors.0.flip": [0, 0]}, netsim.Custom(encoders={"meter": OnChange})
    live.job(mqtt.fuse, live.journal, plain)
    device, taken = live.peer("unused"), 0
    for readings in ([0, 0, 1, 1], [1, 1, 0]):
        arguments = "meter-0", mqtt.Device("power"), live.folder / "outbox.db", plain
        gateway = live.job(mqtt.gateway, *arguments, custom=custom)
        for reading in readings:
            device.send("power", reading)
        taken += len(readings)
        eventually(
            lambda g=gateway, n=taken: (g.latest["readings"], g.latest["unacknowledged"]) == (n, 0)
        )
        gateway.stop()
    assert journalled(live.journal)[0] == [0, 1, 0]


def test_homes_can_be_simulated_beside_a_live_centre(live, street):
    live.scenario.write_text(HOMES.format(street))
    expected = netsim.run(live.scenario).to_dict()["windows"][:5]
    simulation = mqtt.Simulation([f"synthetic-{n}" for n in range(1, 6)], speed=1e6)
    summary = mqtt.fuse(live.scenario, live.url, live.journal, simulation=simulation, until=5)
    assert summary["windows"] == expected
