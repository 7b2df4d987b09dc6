"""Logins, TLS, and the brokers that are not there."""

import shutil
import subprocess

import pytest

from netsim import InputError, mqtt
from tests.mqtt.rig import PATH

PASSWORD = "correct horse"
needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")


def run(folder, line):
    subprocess.run(
        line, shell=True, cwd=folder, check=True, capture_output=True, env={"PATH": PATH}
    )


def connect(rig, url, **options):
    broker = mqtt.Broker(url, patience=0.1, **options)
    return mqtt.fuse(rig.scenario, broker, rig.journal, duration=0.01)


def test_an_unreachable_broker_is_named(rig):
    centre = rig.command("fuse", "--journal", "j.db", "--patience", 0.2)
    assert centre.wait() == 2
    assert f"cannot reach the broker at {rig.url}: Connection refused" in centre.stderr
    assert "ready" not in centre.stderr
    broker = mqtt.Broker(rig.url, patience=0)
    with pytest.raises(InputError, match="cannot reach"):
        mqtt.meters(rig.scenario, broker)
    with pytest.raises(InputError, match="cannot reach"):
        mqtt.gateway(rig.scenario, broker, "meter-0", mqtt.Device("t"), rig.folder / "o.db")


@pytest.mark.parametrize(
    "url",
    [
        "mqtt://me:hunter2@127.0.0.1:1",
        "me:hunter2@127.0.0.1",
        "mqtt://me:hunter2/x@127.0.0.1",
        "http://127.0.0.1",
        "mqtt://",
        "mqtt://127.0.0.1:99999",
        "mqtt://127.0.0.1?password=hunter2",
    ],
)
def test_a_bad_url_is_refused_and_not_echoed(url):
    with pytest.raises(InputError) as caught:
        mqtt.Broker(url)
    assert "hunter2" not in str(caught.value)


def test_a_password_comes_from_the_environment_or_a_file(own_mosquitto, monkeypatch):
    rig = own_mosquitto
    run(rig.folder, f"mosquitto_passwd -c -b hashes me '{PASSWORD}'")
    rig.broker(settings="allow_anonymous false\npassword_file hashes")
    env = {"NETSIM_MQTT_USERNAME": "me", "NETSIM_MQTT_PASSWORD": PASSWORD}
    centre = rig.command("fuse", "--journal", rig.journal, env=env).ready()
    assert rig.peer(login=("me", PASSWORD)).report("meter-0", 0, [1]) == 1
    assert centre.stop() == 0
    assert PASSWORD.encode() not in b"".join(path.read_bytes() for path in rig.folder.iterdir())

    (rig.folder / "password").write_bytes(f"{PASSWORD}\r\n".encode())
    assert connect(rig, rig.url, username="me", password_file=rig.folder / "password")["readings"]
    monkeypatch.setenv("NETSIM_MQTT_PASSWORD", "wrong guess")
    with pytest.raises(InputError, match="refused the login as 'me'") as caught:
        connect(rig, rig.url.replace("//", "//me@"))
    assert "wrong guess" not in str(caught.value)
    with pytest.raises(InputError, match="refused the login without a user name"):
        mqtt.gateway(rig.scenario, rig.url, "meter-0", mqtt.Device("t"), rig.folder / "o.db")


@needs_openssl
def test_tls_verifies_both_ends(own_mosquitto):
    rig, folder = own_mosquitto, own_mosquitto.folder
    for name in ("broker", "client"):
        run(
            folder,
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 "
            f"-keyout {name}.key -out {name}.pem",
        )
    files = "certfile broker.pem\nkeyfile broker.key\ncafile client.pem"
    rig.broker(settings=f"{files}\nrequire_certificate true\nuse_identity_as_username true")
    url, ca = f"mqtts://127.0.0.1:{rig.port}", folder / "broker.pem"
    mine = {"cert": folder / "client.pem", "key": folder / "client.key"}
    with pytest.raises(InputError, match="not trusted"):
        connect(rig, url, **mine)
    with pytest.raises(InputError, match=r"not trusted.*mismatch"):
        connect(rig, url.replace("127.0.0.1", "localhost"), ca=ca, **mine)
    with pytest.raises(InputError, match="certificate"):
        connect(rig, url, ca=ca)
    with pytest.raises(InputError, match="may expect TLS"):
        connect(rig, rig.url)
    with pytest.raises(InputError, match="write mqtts://"):
        connect(rig, rig.url, ca=ca)
    broker = mqtt.Broker(url, ca=ca, **mine)
    rig.job(mqtt.fuse, rig.journal, broker=broker)
    traffic = mqtt.Traffic(symbols=50_000)
    assert mqtt.meters(rig.scenario, broker, traffic, speed=float("inf"))["delivered"] == 200_000
