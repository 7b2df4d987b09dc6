"""The Compose file's broker and commands, as plain processes. No Docker engine is used."""

import getpass
import json
import shlex
import shutil
import stat
import subprocess

import pytest
import yaml

from netsim import InputError, mqtt
from netsim.io.keyring import Keyring
from tests.mqtt.rig import ROOT, eventually, listening

SERVICES = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]


@pytest.fixture
def folder(tmp_path):
    copy = tmp_path / "docker"
    shutil.copytree(ROOT / "docker", copy, ignore=shutil.ignore_patterns("secrets"))
    subprocess.run([copy / "make-logins.sh", "home-0", "home-1"], check=True, capture_output=True)
    return copy


@pytest.fixture
def stack(own_mosquitto, folder):
    """The shipped broker, changed only to listen on a free loopback port as this user."""
    rig, config = own_mosquitto, folder / "mosquitto" / "mosquitto.conf"
    here = f"user {getpass.getuser()}\nlistener {rig.port} 127.0.0.1"
    assert "listener 1883\n" in config.read_text()
    config.write_text(config.read_text().replace("listener 1883", here))
    places = {
        "/config/start.sh": config.with_name("start.sh"),
        "/logins": folder / "secrets/logins",
    }
    call = [places.get(word, word) for word in SERVICES["broker"]["entrypoint"]]
    rig.spawn(*call, env={"TMPDIR": str(rig.folder)})
    eventually(lambda: listening(rig.port))
    return rig


def test_the_services_commands_work_together(stack, folder):
    places = {
        "/scenario.toml": folder / "scenario.toml",
        "--keyring /run/secrets": f"--keyring {folder / 'secrets' / 'keyrings'}",
        "/run/secrets": folder / "secrets" / "logins",
        "/data": stack.folder,
        "broker:1883": f"127.0.0.1:{stack.port}",
        "${NETSIM_HYPOTHESIS:-h0}": "h1 --speed 20",
    }
    started = []
    for name in ("centre", "eavesdropper", "fleet"):
        line = SERVICES[name]["command"].removeprefix("mqtt ")
        for inside, here in places.items():
            line = line.replace(inside, str(here))
        started.append(stack.netsim(*shlex.split(line)))
    for process in started:
        process.ready()
    centre, eavesdropper = stack.folder / "centre.db", stack.folder / "eavesdropper.db"
    eventually(lambda: mqtt.status(centre)["centres"]["lfc"]["decisions"]["h1"])
    eventually(lambda: mqtt.status(eavesdropper)["dropped"].get("wrong_key"))
    assert mqtt.status(eavesdropper)["readings"] == 0
    assert started[2].stop() == 0
    assert " 0 unacknowledged" in started[2].stdout


def test_each_service_and_meter_has_only_its_own_keys(folder):
    def keyrings():
        return {f.stem: Keyring.load(f).keys for f in (folder / "secrets/keyrings").iterdir()}

    before = keyrings()
    assert list(before["fleet"]) == [f"meter-{n}" for n in range(10)]
    parts = before["fleet"] | before["home-0"] | before["home-1"]
    assert before["centre"] == parts | {"/centre": before["centre"]["/centre"]}
    assert (len(before), len(before["home-0"]), len(set(before["centre"].values()))) == (4, 1, 13)
    assert SERVICES["eavesdropper"]["secrets"] == ["eavesdropper"]
    (folder / "secrets/keys/home-0").write_text("")
    with (folder / "secrets/keys/home-1").open("a") as keys:
        keys.write("ab" * 32 + "\n")
    subprocess.run([folder / "make-logins.sh"], check=True)
    changed = {"home-0": (), "home-1": (*parts["home-1"], "ab" * 32)}
    assert keyrings()["centre"] == before["centre"] | changed


def test_each_login_has_only_its_own_rights(stack, folder):
    with pytest.raises(InputError, match="refused the login"):
        mqtt.meters(stack.scenario, stack.url)
    logins = {file.name: file.read_text() for file in (folder / "secrets" / "logins").iterdir()}
    peers = {name: stack.peer("#", (name, password)) for name, password in logins.items()}
    ids = [*logins, "meter-0"]
    topics = [f"netsim/{kind}/{name}" for kind in ("reports", "acks", "decisions") for name in ids]
    for name, peer in peers.items():
        for sent in [peer.send(topic, name, qos=1) for topic in topics]:
            sent.wait_for_publish(30)
    seen = {}
    for name, peer in peers.items():
        peer.send("flush", "", qos=1).wait_for_publish(30)  # Its answer follows all deliveries.
        seen[name] = {(m.payload.decode(), m.topic.removeprefix("netsim/")) for m in peer.drain()}
    reports = {("home-0", "reports/home-0"), ("home-1", "reports/home-1")}
    assert seen["eavesdropper"] == reports | {("fleet", "reports/meter-0")}
    assert seen["centre"] == seen["eavesdropper"] | {("centre", "acks/centre")}
    assert seen["home-0"] == {("centre", "acks/home-0")}
    assert seen["fleet"] == {("centre", "acks/meter-0"), ("centre", "acks/fleet")}


def test_passwords_are_random_private_and_kept(folder):
    def passwords():
        return {file.read_text() for file in (folder / "secrets" / "logins").iterdir()}

    before = passwords()
    subprocess.run([folder / "make-logins.sh"], check=True)
    assert passwords() == before
    assert [len(password) for password in before] == [48] * 5
    assert stat.S_IMODE((folder / "secrets").stat().st_mode) == 0o700


def test_compose_accepts_the_file(folder):
    calls = [call for call in (["docker-compose"], ["docker", "compose"]) if shutil.which(call[0])]
    calls = [
        c for c in calls if not subprocess.run([*c, "version"], capture_output=True).returncode
    ]
    if not calls:
        pytest.skip("Docker Compose is not installed")
    printed = subprocess.check_output([*calls[0], "config", "--format", "json"], cwd=folder)
    services = json.loads(printed)["services"].values()
    assert [port["host_ip"] for each in services for port in each.get("ports", [])] == ["127.0.0.1"]
