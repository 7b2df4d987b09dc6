"""The radios against ns-3's and LoRaSim's results."""

import pytest

import netsim.reproduce
from netsim.reproduce.networks import measure, studies


@pytest.mark.parametrize("study", studies(), ids=lambda study: study["name"])
def test_every_row_is_within_its_tolerance(study):
    for row in study["rows"]:
        ours = measure(study, row["set"] | study.get("rule", {}))
        assert ours.delivered == pytest.approx(row["delivered"], abs=study["tolerance"]), row
        if "transmissions" in row:
            assert ours.transmissions == pytest.approx(row["transmissions"], rel=0.05), row
            assert ours.latency_ms == pytest.approx(row["latency_ms"], rel=0.2), row


def test_the_default_ring_stands_in_for_path_loss():
    study = studies()[0]
    bare = {"network.path_loss": None, "network.radio.sensitivity_dbm": -95}
    for row in study["rows"][6::4]:
        ours = measure(study, row["set"] | bare)
        assert ours.delivered == pytest.approx(row["delivered"], abs=0.02)


def test_reproduce_draws_every_row(tmp_path, monkeypatch):
    few = [study | {"rows": study["rows"][:2], "deployments": 1} for study in studies()]
    monkeypatch.setattr("netsim.reproduce.networks.studies", lambda: few)
    assert "Hidden terminals" in netsim.reproduce.reproduce("networks", tmp_path)
    assert len((tmp_path / "networks.csv").read_text().splitlines()) == 1 + 2 * len(few)
    assert (tmp_path / "networks.png").stat().st_size > 20_000
