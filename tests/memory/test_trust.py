"""The running check of the model, and the screening of meters."""

import numpy as np
import pytest

import netsim
from tests.memory.homes import Live, flipped, in_turn, scenario, wandering

ONES = (0.308538 * 0.9, 0.691462 * 0.9)
PAPER = {"kind": "gaussian"}


@pytest.fixture(scope="module")
def fleet():
    return Live(scenario(PAPER, 50, 1e-6))


def bits(seed, turns, meters, truth=0):
    chance = np.take(ONES, truth) if np.ndim(truth) or truth in (0, 1) else truth
    return np.random.default_rng(seed).random((turns, meters)) < np.reshape(chance, (-1, 1))


def outcomes(decisions):
    return [(each.hypothesis, each.reading) for each in decisions]


@pytest.mark.parametrize(("meters", "batch"), [(1, 500), (3, 1), (50, 1), (50, 20), (10, 3000)])
def test_traffic_that_fits_is_left_alone_whatever_its_changes_and_batches(fleet, meters, batch):
    turns = max(15_000 // meters, batch)
    for seed in range(8):
        truth = (np.arange(turns) + 7 * seed) * 3 // turns % 2
        reports = in_turn(bits(seed, turns, meters, truth), batch)
        decisions = fleet.reset().send(reports)
        assert fleet.centre.agent.health_changes == 0
        assert not any(each.doubt for each in decisions)
        assert outcomes(decisions) == outcomes(fleet.reset(leniency=None).send(reports))


def test_under_one_long_run_in_a_thousand_is_doubted(fleet):
    doubted = 0
    for seed in range(1500):
        truth = np.arange(4000) > seed * 4
        fleet.reset().send([(0, bits(seed, 4000, 1, truth * 1)[:, 0])])
        doubted += len(fleet.centre.agent.doubts) > 1
    assert doubted <= 1
    assert not any(each.doubt for each in fleet.reset().send([(0, bits(0, 5_000_000, 1)[:, 0])]))


@pytest.mark.parametrize(
    ("cause", "symbols"),
    [
        ("dependence", flipped(wandering(0, 20_000, 0.7) >= 0.5)[:, None]),
        ("drift", bits(1, 20_000, 1, 0.45)),
        ("drift", bits(1, 2000, 10, 0.12)),
        ("repeated values", np.repeat(bits(2, 4000, 1), 5, axis=0)),
        ("dependence between meters", np.repeat(bits(3, 2000, 1), 10, axis=1)),
    ],
)
def test_a_misfit_is_doubted_with_its_cause_until_it_ends(fleet, cause, symbols):
    decisions = fleet.reset().send(in_turn(symbols))
    assert np.mean([bool(each.doubt) for each in decisions]) > 0.85
    assert fleet.centre.agent.doubt == cause
    later = fleet.send(in_turn(bits(9, *symbols.shape)))
    assert not any(each.doubt for each in later[len(later) // 4 :])


def test_a_model_with_memory_accepts_its_own_traffic_and_no_other():
    live = Live(scenario({"kind": "gaussian", "autocorrelation": 0.5}))
    own = live.send([(0, flipped(wandering(0, 2_000_000, 0.5) >= 0.5))])
    other = live.reset().send([(0, flipped(wandering(0, 50_000, 0.95) >= 0.5))])
    assert not any(each.doubt for each in own)
    assert np.mean([bool(each.doubt) for each in other]) > 0.9


@pytest.mark.parametrize("bursts", [False, True])
@pytest.mark.parametrize("chatter", ["repeats", "ones", "fresh"])
def test_two_bad_meters_of_fifty_are_named_and_taken_back(fleet, chatter, bursts):
    symbols, reports = bits(0, 400, 50), []
    extra = {
        "repeats": np.repeat(symbols[:, 7:8], 30, 1),
        "ones": np.ones((400, 30)),
        "fresh": bits(1, 400, 30),
    }[chatter]
    symbols[:, 3] = 1
    for turn in range(400):
        for meter in range(50):
            reports += [(meter, symbols[turn : turn + 1, meter])] * (meter != 7)
            if bursts and meter == 7:
                reports.append((7, extra[turn]))
            elif not bursts and meter < 30:
                reports.append((7, extra[turn, meter : meter + 1]))
    plain = fleet.reset(leniency=None).send(reports)
    decisions = fleet.reset().send(reports)
    health = fleet.centre.health
    assert sorted(health) == ["m-3", "m-7"]
    assert "stuck" in health["m-3"]
    assert "chatty" in health["m-7"]
    assert sum(each.hypothesis for each in decisions) <= 3
    assert chatter == "fresh" or sum(each.hypothesis for each in plain) > 10
    assert len(decisions) > 300 > 30 * sum(bool(each.doubt) for each in decisions)
    fleet.send(in_turn(bits(5, 200, 50)))
    assert fleet.centre.health == {}


def test_a_silent_meter_is_named_and_its_backlog_is_not_chatter(fleet):
    symbols = bits(0, 300, 10)
    fleet.reset().send([(m, s) for n, (m, s) in enumerate(in_turn(symbols)) if m != 4 or n < 500])
    assert fleet.centre.health == {"m-4": ["silent"]}
    for part in np.split(symbols[50:, 4], 5):
        fleet.send([(4, part), *in_turn(bits(1, 1, 10))])
        assert fleet.centre.health == {}


def test_a_lone_meter_is_named_but_keeps_its_weight(fleet):
    reports = [(0, np.ones(2000))]
    decisions = fleet.reset().send(reports)
    assert fleet.centre.health == {"m-0": ["stuck"]}
    assert outcomes(decisions) == outcomes(fleet.reset(leniency=None).send(reports))


def test_the_keenest_sensor_is_not_blamed_for_seeing_a_change_first():
    groups = [
        {"name": "dim", "count": 8, "source": {"kind": "bernoulli", "p": 0.55, "q": 0.45}},
        {"name": "keen", "source": {"kind": "bernoulli", "p": 0.95, "q": 0.05}},
    ]
    live = Live(netsim.Scenario.model_validate({"sensors": groups}))
    chances = np.where(np.arange(3000)[:, None] < 1500, [0.45] * 8 + [0.05], [0.55] * 8 + [0.95])
    live.send(in_turn(np.random.default_rng(0).random(chances.shape) < chances))
    assert live.centre.agent.health_changes == 0


@pytest.mark.parametrize(
    "faults",
    [
        [{"kind": "lying", "sensors": range(9), "at": 50}],
        [
            {"kind": "stuck", "sensors": [0, 1], "symbol": 1},
            {"kind": "chatty", "sensors": [1], "at": 5},
        ],
    ],
    ids=["liars", "stuck and chatty"],
)
def test_the_same_centre_withstands_faults_in_simulation(faults):
    centres = {"lfc": {}, "plain": {"screening": False}}
    given = scenario(PAPER, 20, 1e-3, group={"faults": faults}, centres=centres)
    stream = {"monitor": {"duration": 6000, "change_at": 5000}, "trials": 1}
    screened, plain = netsim.run(given, stream).centres.values()
    assert screened.false_alarms.count < 15  # Those that come before the naming.
    assert plain.false_alarms.share.value > 0.1
    assert list(screened.health) == [f"m-{n}" for n in faults[0]["sensors"]]
    assert screened.change.delay.value < 10
    short = stream | {"monitor": {"duration": 200}}
    compiled, simpy = (netsim.run(given, short, engine=e) for e in ("compiled", "simpy"))
    assert (compiled.fingerprint, compiled.centres) == (simpy.fingerprint, simpy.centres)


@pytest.mark.parametrize("misfit", ["dependence", "drift"])
def test_a_fault_of_the_whole_fleet_stays_doubted_though_meters_are_named(fleet, misfit):
    symbols = np.column_stack(
        [flipped(wandering(meter, 2000) >= 0.5, meter) for meter in range(20)]
    )
    decisions = fleet.reset().send(
        in_turn(symbols if misfit == "dependence" else bits(0, 2000, 20, 0.9))
    )
    assert fleet.centre.agent.health_changes > 5
    assert all(each.doubt for each in decisions[len(decisions) // 4 :])


def test_one_slow_meter_makes_no_other_chatty(fleet):
    rng = np.random.default_rng(0)
    reports = [
        (meter, bits(4 * turn + meter, 1 if meter == 0 else rng.integers(1, 20), 1)[:, 0])
        for turn in range(3000)
        for meter in rng.permutation(4).tolist()
    ]
    fleet.reset().send(reports)
    assert fleet.centre.agent.health_changes == 0
