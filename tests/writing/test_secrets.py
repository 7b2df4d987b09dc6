"""Who may read each output, where ~ puts it, and what a shared report leaves out."""

import inspect
import os
from functools import partial
from pathlib import Path

import pytest
from platformdirs import user_cache_path
from typer.testing import CliRunner

import netsim
from netsim.cli import app, common
from netsim.mqtt.meter.outbox import Outbox
from netsim.reports.page import read_page
from tests.mqtt.test_journal import unpack

WRITERS = [
    "scenarios lossy-star ~/s/copy.toml",
    "run ~/s/copy.toml --trials 3 --out=~/deep/run",
    "run network/eavesdropper --trials 2 --trace --out=~/deep/run",
    "sweep paper/optimal --set trials=5 --out=~/sweep",
    "design paper/plain --max-slowdown 0.2 0.2 --method paper --out=~/d/best.toml",
    "quantizer design --goal detect --levels 2 --rho-y 0.8 --out=~/q.json --cells=~/cells.png",
    "quantizer test ~/q.json --rho-y 0.8 --roc=~/roc.svg",
    "meters generate --homes 6 --days 42 --out=~/open.csv",
    "meters inspect ~/open.csv --plot=~/homes.png",
    "meters fit ~/open.csv --law log-normal --home synthetic-1 --out=~/fit.json",
    "meters train ~/open.csv --out=~/model.json",
    "mqtt replay ~/open.db --truth h0 --refit=~/refit.json",
    "share ~/sweep --out=~/open.html",
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("home", "here"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("XDG_CACHE_HOME", str(user_cache_path()))  # or all is compiled afresh
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    assert not list((tmp_path / "here").iterdir())


def test_every_output_is_at_home_and_private_under_an_open_umask(home):
    unpack("journal-1.sql", home / "open.db")
    usual = os.umask(0)
    try:
        for line in WRITERS:
            done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
            assert done.exit_code == 0, (line, done.output)
        with Outbox("~/outbox"):
            paths = [p for p in home.rglob("*") if not p.relative_to(home).parts[0].startswith(".")]
            modes = {path: (path.is_dir(), path.stat().st_mode & 0o777) for path in paths}
    finally:
        os.umask(usual)
    assert {home / "deep/run/earlier-1/result.json", home / "outbox-wal"} < set(modes)
    assert modes[home / "open.html"] == modes[home / "open.csv"] == (False, 0o666)
    secret = {mode for path, mode in modes.items() if path.stem != "open"}
    assert secret == {(True, 0o700), (False, 0o600)}


@pytest.mark.parametrize("verb", ["run", "sweep"])
def test_a_tight_umask_does_not_shut_the_owner_out(command, as_user, tmp_path, verb):
    done = command(f"{verb} lossy-star --set trials=3 --out a/b", prepare=partial(as_user, 0o277))
    assert done.returncode == 0, done.stderr
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("a/b/*")} == {0o600}


def test_an_open_sweep_store_is_shut_at_the_next_sweep(tmp_path):
    netsim.sweep("paper/optimal", {"trials": 5}, out=tmp_path)
    (tmp_path / "study.sqlite").chmod(0o644)
    netsim.sweep("paper/optimal", {"trials": 5}, out=tmp_path)
    assert (tmp_path / "study.sqlite").stat().st_mode & 0o777 == 0o600


def test_python_knows_the_home_folder_too(home):
    netsim.run("lossy-star", trials=2, out="~/run")
    netsim.sweep("lossy-star", {"trials": 2}, out="~/sweep")
    assert netsim.share("~/run", "~/page.html") == home / "page.html"


def commands_of(group):
    yield from (each.callback for each in group.registered_commands)
    for each in group.registered_groups:
        yield from commands_of(each.typer_instance)


def test_every_path_of_every_command_is_expanded(home):
    checked = 0
    for command in commands_of(app):
        assert command.__wrapped__
        for name, parameter in inspect.signature(command).parameters.items():
            about = getattr(parameter.annotation, "__metadata__", [None])[0]
            kinds = set((getattr(about, "metavar", None) or "").split("|"))
            is_path = "Path" in str(getattr(parameter.annotation, "__origin__", ""))
            if is_path or kinds & {"FILE", "DIR", "SCENARIO", "PICTURE"}:
                seen = {}
                common._expanding(seen.update)(**{name: Path("~/x") if is_path else "~/x"})
                assert Path(seen[name]) == home / "x", (command.__name__, name)
                checked += 1
    assert checked > 60


SECRETS = {
    "title": "Flips of 0.0317 and 0.1429",
    "seed": 918273645,
    "trials": 200,
    "sensors.0.flip": [0.0317, 0.1429],
    "sensors.0.quantizer": {"at": 0.61803},
}


def check_shared(folder, result, more=()):
    full = (folder / "report.html").read_text()
    page = netsim.share(folder, folder / "shared.html").read_text()
    upper = f"{result.centres['lfc'].thresholds[1]:.8g}"
    for secret in ("0317", "1429", "61803", "918273645", upper, result.fingerprint, *more):
        assert secret in full
        assert secret not in page
    data, _ = read_page(page)
    assert data["pictures"] == data["histograms"] == {}
    columns = {each["name"]: each["cells"] for each in data["columns"]}
    assert not [name for name in columns if "exact" in name or "thresholds" in name]
    samples = result.centres["lfc"].h0.samples
    assert columns["samples"][0] == float(f"{samples.value:.3g}")
    assert columns["samples_low"][0] <= samples.low < samples.high <= columns["samples_high"][0]
    return columns


def test_a_shared_run_holds_no_secret(tmp_path):
    check_shared(tmp_path, netsim.run("paper/optimal", SECRETS, out=tmp_path))


def test_a_shared_sweep_numbers_its_secret_settings(tmp_path):
    grid = {
        "sensors.0.flip.1": [0.1429, 0.2718],
        "seed": [918273645, 564738291],
        "network.loss": [0, 0.25],
    }
    settings = {key: value for key, value in SECRETS.items() if key != "seed"}
    study = netsim.sweep("paper/optimal", settings, grid=grid, out=tmp_path)
    columns = check_shared(tmp_path, study.points[0].result, ["2718", "564738291"])
    assert set(columns["sensors.0.flip.1"]) == set(columns["seed"]) == {"#1", "#2"}
    assert set(columns["network.loss"]) == {0, 0.25}


def test_a_note_that_quotes_a_setting_is_withheld(tmp_path):
    grid = {"sensors.0.flip.1": [0.01, 0.4321]}
    study = netsim.sweep(
        "paper/optimal", {"trials": 20, "test.max_time": 400}, grid=grid, out=tmp_path
    )
    assert any("4321" in note for note in study.notes)
    page = netsim.share(tmp_path, tmp_path / "shared.html").read_text()
    assert "4321" not in page
    assert "only the full report has" in page


def test_sharing_refuses_what_is_no_report(tmp_path):
    with pytest.raises(netsim.InputError, match="holds no report"):
        netsim.share(tmp_path, tmp_path / "a.html")
    (tmp_path / "report.html").write_text("<p>My own")
    with pytest.raises(netsim.InputError, match="not a report as netsim wrote it"):
        netsim.share(tmp_path, tmp_path / "a.html")
    with pytest.raises(netsim.InputError, match="is the full report"):
        netsim.share(tmp_path, tmp_path / "report.html", force=True)
