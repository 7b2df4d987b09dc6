from pathlib import Path

import numpy as np
import pytest

import netsim
from netsim.scenario.shipped import shipped_files

LOGNORMAL = {"law": "lognorm", "s": 1}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"network.loss": 1.5}, "network.loss: should be less than or equal to 1, not 1.5"),
        ({"network.los": 0.1}, "network: unknown key 'los'; did you mean 'loss'"),
        ({"sensors.0.source.shift": float("nan")}, "sensors.0.source.shift: should be a finite"),
        ({"sensors.0.source.kind": "gausian"}, "did you mean 'gaussian'"),
        ({"sensors.0.flip": [0.3, 0.7]}, "flips that sum to 1"),
        ({"sensors.meter.source.shift": 0}, "cannot be told apart"),
        ({"sensors.0.quantizer.at": 40}, "cannot be told apart"),
        ({"sensors": []}, "no sensors"),
        ({"sensors.0.count": 0}, "sensors.0.count"),
        ({"sensors.0.count": True}, "expected a number, not true"),
        ({"sensors.0.count": 10**8}, "less than or equal to 10000000"),
        ({"sensors.0.name": "a/#"}, "not a usable name"),
        ({"sensors.3.count": 1}, "the list has no '3'"),
        ({"centres.efx.thresholds": "wald"}, "no centre 'efx'; did you mean 'efc'"),
        ({"seed.x": 1}, "cannot set seed.x"),
        ({"centres.lfc.thresholds": [3, 4]}, "lower < 0 < upper"),
        ({"monitor": {"duration": 5, "change_at": 6}}, "change_at must come before"),
        ({"monitor.duration": 1e9, "sensors.0.count": 10**6}, "reports in one trial"),
        ({"network.delay": 1e7}, "packets in flight"),
        ({"sensors.0.source.shift": 1e-6, "sensors.0.flip": [0, 0]}, "reports for one decision"),
        ({"version": 2}, "reads format version 1, not 2"),
        ({"sensors.0.source": {"kind": "recorded", "h0": "a.csv", "h1": "b"}}, "no such file"),
        *(
            ({"sensors.0.source": {"kind": "scipy", "h0": LOGNORMAL, "h1": law}}, message)
            for law, message in [
                ({"law": "lognormal"}, "did you mean 'lognorm'"),
                ({"law": "poisson", "mu": 1}, "no continuous law"),
                ({"law": "lognorm"}, "needs a value for s"),
                (LOGNORMAL | {"scael": 2}, "did you mean 'scale'"),
                (LOGNORMAL | {"scale": -2}, "not defined for"),
            ]
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(overrides, message):
    with pytest.raises(netsim.InputError, match=r"^paper/optimal: ") as refusal:
        netsim.run("paper/optimal", overrides)
    assert message in str(refusal.value)


def test_only_a_source_is_required(tmp_path):
    file = tmp_path / "least.toml"
    file.write_text('[[sensors]]\nsource = { kind = "gaussian" }\n' * 2, "utf-8-sig")
    scenario = netsim.load(file, {"centres.efc.thresholds": "wald", "sensors.1.flip.1": 0.2})
    assert [(g.name, g.flip) for g in scenario.sensors] == [
        ("sensor", (0, 0)),
        ("sensor2", (0, 0.2)),
    ]
    assert {n: c.kind for n, c in scenario.centres.items()} == {
        "lfc": "matched",
        "efc": "mismatched",
    }
    assert netsim.load(file, {"monitor.duration": 5}).trials == 1


def test_recordings_are_found_beside_the_scenario(tmp_path):
    (tmp_path / "off.csv").write_text("time,watts\n1,10\n2,20\n3,500\n4,10\n")
    (tmp_path / "on.csv").write_text("time,watts\n1,700\n2,20\n3,500\n4,900\n")
    file = tmp_path / "home.toml"
    file.write_text(
        '[[sensors]]\nsource = {kind = "recorded", h0 = "off.csv", h1 = "on.csv", column = "watts"}'
        "\nquantizer = { at = 500 }"
    )
    coin = {
        "sensors.0.source": {"kind": "bernoulli", "p": 0.75, "q": 0.25},
        "sensors.0.quantizer": {},
    }
    shuffled = netsim.run(file, {"sensors.0.source.order": "shuffled"})
    assert (
        shuffled.fingerprint == netsim.run(file, coin).fingerprint != netsim.run(file).fingerprint
    )
    with pytest.raises(netsim.InputError, match=r"off\.csv.*did you mean 'watts'"):
        netsim.run(file, {"sensors.0.source.column": "wats"})


def test_fitted_laws_are_a_source(tmp_path):
    rng = np.random.default_rng(1)
    for name, mean in (("h0", 0), ("h1", 1)):
        fits = netsim.meters.fit(rng.lognormal(mean, 1, 50_000), law="log-normal")
        fits.best.save(tmp_path / name)
    source = netsim.Fitted(h0=tmp_path / "h0", h1=tmp_path / "h1")
    fitted = netsim.analyze(
        "paper/optimal", {"sensors.0.source": source, "sensors.0.quantizer.at": np.exp(0.5)}
    )
    assert fitted.centres["lfc"].h0.samples.value == pytest.approx(56.69, rel=0.05)


@pytest.mark.parametrize("name", shipped_files())
def test_a_shipped_scenario_survives_being_written_out(name, tmp_path):
    scenario = netsim.load(name)
    (tmp_path / "copy.toml").write_text(netsim.as_toml(scenario))
    assert netsim.load(tmp_path / "copy.toml").model_dump() == scenario.model_dump()


def test_a_stored_scenario_of_version_1_still_runs():
    stored = Path(__file__).parent / "stored/scenario-v1.toml"
    assert netsim.run(stored).network.delivery_ratio.value > 0.95
    # A radio now follows its standard, so the release's model is the textbook medium.
    textbook = {"network.radio": None, "network.airtime": 704e-6, "network.backoff": 320e-6}
    assert netsim.run(stored, textbook).fingerprint == "ac228df2fa764a51"


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        ('["007", "1EMH0042"]', ""),
        ('"ids.txt"', "\ufeffid\r\n007\r\n\r\n1EMH0042 \r\n"),
        ('{ file = "ids.txt", column = "Serial" }', "room;serial\nhall;007\n;\nattic;1EMH0042\n"),
    ],
)
def test_sensors_have_their_own_ids(tmp_path, ids, text):
    (tmp_path / "ids.txt").write_text(text)
    file = tmp_path / "own.toml"
    file.write_text(f'[[sensors]]\nids = {ids}\nsource = {{ kind = "gaussian" }}')
    assert [sensor.id for sensor in netsim.build_world(file).sensors] == ["007", "1EMH0042"]
    assert netsim.load(netsim.load(file)).sensors[0].count == 2
    for wrong, cause in [(["a", "a"], "twice"), (["a/b"], "level of a topic")]:
        with pytest.raises(netsim.InputError, match=cause):
            netsim.load(file, {"sensors.0.ids": wrong})
