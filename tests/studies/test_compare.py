"""Five schemes against three eavesdroppers."""

import json
from pathlib import Path

import pytest
from matplotlib.image import imread

import netsim

QUICK = {"test.alpha": 0.01, "test.beta": 0.01}
UNLIKE = [
    {"source": {"kind": "gaussian", "shift": shift}, "count": 5, "flip": [0, 0.1]}
    for shift in (1, 2)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("compared") / "out"


@pytest.fixture(scope="module")
def raced(folder):
    shadowed = {"network.path_loss.shadowing_db": 6, "sensors.0.cipher": "keyed"}
    return netsim.compare("network/eavesdropper", QUICK | shadowed, trials=400, out=folder)


def test_each_row_is_a_run_at_the_scenarios_own_place(raced):
    own = {"network.path_loss.shadowing_db": 6, "sensors.0.flip": [0, 0]}
    for label, kind in (("naive", "mismatched"), ("learning", "learning")):
        run = netsim.run(
            "network/eavesdropper", QUICK | own | {"centres.efc.kind": kind}, trials=400
        )
        row, efc = raced.schemes["none"].eavesdroppers[label], run.centres["efc"]
        assert row.lead == efc.lead
        assert row.first.value == pytest.approx((efc.h0.first.value + efc.h1.first.value) / 2)
    assert raced.schemes["none"].legitimate.energy == run.network.energy_per_decision


def test_the_folder_is_private_and_its_scenarios_give_the_same_figures(raced, folder):
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}
    stored = json.loads((folder / "comparison.json").read_text())
    assert stored == {"format": "netsim comparison", "version": 1, **raced.to_dict()}
    for name, scheme in raced.schemes.items():
        again = netsim.run(folder / f"{name}.toml").centres["efc"]
        assert again.lead == scheme.eavesdroppers["naive"].lead
    assert imread(folder / "comparison.png").std() > 0.05
    with pytest.raises(netsim.InputError, match="--force"):
        netsim.compare("paper/plain", out=folder)


def test_a_stored_comparison_opens():
    stored = json.loads((Path(__file__).parent / "stored/comparison-v1.json").read_text())
    opened = netsim.Comparison(**stored, scenario=netsim.load("paper/plain"))
    assert {"format": "netsim comparison", "version": 1, **opened.to_dict()} == stored


def test_the_ciphers_leave_a_guess_and_cost_energy(raced):
    plain = raced.schemes["none"]
    for name in ("channel", "keyed"):
        scheme = raced.schemes[name]
        assert scheme.legitimate.energy.low > plain.legitimate.energy.high
        assert scheme.legitimate.right.value > 0.98
        for each in scheme.eavesdroppers.values():
            assert each.right.value == pytest.approx(0.5, abs=0.06)
    assert all(plain.eavesdroppers[name].right.value > 0.9 for name in ("naive", "informed"))
    assert plain.eavesdroppers["learning"].right.low > 0.6  # it starts with no belief


def test_a_delay_is_the_networks_lead_and_the_exact_gap_is_the_schemes():
    efc = {"kind": "learning", "history": 0, "link": {"delay": 2}}
    comparison = netsim.compare("paper/optimal", QUICK | {"centres.efc": efc})
    paper = comparison.schemes["paper"]
    seconds = netsim.analyze(paper.scenario).centres["efc"].gap.value / 10  # reports a second
    naive, informed = paper.eavesdroppers["naive"], paper.eavesdroppers["informed"]
    assert naive.network_lead.value == pytest.approx(2)
    assert naive.scheme_lead.low < seconds < naive.scheme_lead.high
    assert (informed.lead.value, informed.scheme_lead.value) == pytest.approx((2, 0))
    assert comparison.schemes["keyed"].eavesdroppers["informed"].scheme_lead.bound == "lower"
    assert comparison.trials == 2000


def test_the_channel_cipher_keeps_the_scenarios_reciprocity_and_correlation():
    near = {"sensors.0.reciprocity": 0.99, "centres.efc.link.correlation": 1, "race": {}}
    schemes = netsim.compare("paper/optimal", QUICK | near, trials=100).schemes
    assert schemes["channel"].legitimate.samples.value > schemes["keyed"].legitimate.samples.value
    assert schemes["channel"].eavesdroppers["informed"].right.value > 0.9


def test_a_scheme_that_does_not_apply_says_why(cli, tmp_path):
    scenario = netsim.Scenario(sensors=UNLIKE, centres={"hub": {}}, monitor={"duration": 9})
    (tmp_path / "unlike.toml").write_text(netsim.as_toml(scenario))
    options = "--trials", 10, "--set", "test.alpha=0.01"
    done = cli("compare", "unlike.toml", *options, "--json", "--out", "out")
    printed = json.loads(done.stdout)
    reasons = {name: scheme.get("reason") for name, scheme in printed["schemes"].items()}
    assert [name for name in reasons if reasons[name]] == ["paper", "joint"]
    assert "unlike sensors" in reasons["joint"]
    assert (printed["trials"], len(printed["schemes"]["keyed"]["eavesdroppers"])) == (10, 3)
    comparison = netsim.Comparison(**printed, scenario=scenario)
    assert f"joint: does not apply: {reasons['joint']}" in " ".join(str(comparison).split())
    frame = comparison.to_frame()
    assert frame.groupby("scheme", sort=False).size().tolist() == [4, 1, 1, 4, 4]
    assert frame.reason.notna().sum() == frame.time.isna().sum() == 2


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        ("paper/plain", {"overrides": {"centres.lfc.kind": "informed"}}, "a legitimate centre"),
        ("paper/plain", {"max_slowdown": (-1, 0)}, "--max-slowdown"),
        ("paper/plain", {"trials": 0}, "trials"),
        ("network/lorasim", {}, "lorasim: a comparison needs a source"),
    ],
)
def test_bad_requests_are_refused(scenario, options, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.compare(scenario, **options)
