"""What real brokers do: limits, access rules, client ids, WebSockets and versions."""

import asyncio
import json
import os
import resource
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from netsim import InputError, mqtt
from netsim.mqtt import client, reconnection
from netsim.mqtt.client import Connection
from netsim.mqtt.limits import PayloadLimit
from netsim.mqtt.wire import MAX_PAYLOAD
from tests.mqtt.rig import eventually, free_port, listening
from tests.mqtt.test_access import needs_openssl, run

OPEN = "allow_anonymous true\n"
PLUGIN = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None)


def connected(rig, *topics, broker=None, **options):
    connection = Connection(broker or mqtt.Broker(rig.url), *topics, **options)
    return rig.enter_context(connection).establish()


def echo(connection, topic, payload=b"1"):
    """Publish on a topic that it reads. Earlier messages have had their answers by then."""
    connection.publish([(topic, payload)])
    return eventually(lambda: connection.poll(0.05), 20)[-1].payload


def deliver(rig, broker, symbols):
    rig.job(mqtt.fuse, rig.journal, broker=broker)
    traffic = mqtt.Traffic(["meter-0"], symbols=symbols)
    return mqtt.meters(rig.scenario, broker, traffic, speed=float("inf"), linger=20)["delivered"]


@pytest.fixture
def version3(monkeypatch):
    """Make Mosquitto a broker that gives no reasons, by never asking it for MQTT 5."""
    original = Connection._connect

    def connect(self):
        self._protocol = client.MQTTv311
        original(self)

    monkeypatch.setattr(Connection, "_connect", connect)


@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
@pytest.mark.parametrize("version", [5, 3])
def test_batches_shrink_to_the_limit(own_mosquitto, request, limit, version):
    if version == 3:
        request.getfixturevalue("version3")
    own_mosquitto.broker(settings=f"{OPEN}{limit} 10000")
    assert deliver(own_mosquitto, own_mosquitto.url, 20_000) == 20_000


def test_a_stated_limit_is_known_without_a_lost_connection(own_mosquitto):
    rig = own_mosquitto
    rig.broker(settings=f"{OPEN}max_packet_size 4000\nmessage_size_limit 1000")
    connection = connected(rig, "t")
    assert 3800 < connection.max_payload < 4000
    connection.publish([("t", bytes(5000)), ("t", bytes(1500))])
    assert echo(connection, "t") == b"1"
    assert (connection.max_payload, connection.count, connection.refusal) == (750, 1, None)


def test_a_limit_that_was_only_an_absent_centre_is_forgotten():
    limit = PayloadLimit()
    for _ in range(30):
        limit.note([("t", bytes(min(limit.value, 30_000)))])
    assert limit.value == 512
    for seq in range(1, 30):
        limit.note([("t", bytes([seq]) * limit.value)])
    assert limit.value == MAX_PAYLOAD


def test_a_denied_message_is_named_once_until_it_is_allowed(own_mosquitto, caplog):
    rig, rules = own_mosquitto, own_mosquitto.folder / "acl"
    rules.write_text("topic t\ntopic write reports/a\n")
    broker = rig.broker(settings=f"{OPEN}acl_file acl")
    connection = connected(rig, "t", optional=["presence"])
    connection.publish([("presence", b"1"), ("reports/a", b"1")])
    echo(connection, "t")
    assert connection.refusal is None
    connection.publish([("reports/a", b"1")] * 50 + [("reports/b", b"1"), ("reports/c", b"1")])
    echo(connection, "t")
    assert "refused a message on reports/c; in its access rules, allow write" in connection.refusal
    assert [each.getMessage().count("reports/b") for each in caplog.records] == [1]
    rules.write_text("topic #\n")
    broker.child.send_signal(1)

    def allowed():
        connection.publish([("reports/c", b"1")])
        connection.poll(0.1)
        return connection.refusal is None

    eventually(allowed)


def test_a_fleet_says_that_its_reports_are_denied(own_mosquitto, caplog):
    rig = own_mosquitto
    (rig.folder / "acl").write_text("topic read netsim/acks/+\n")
    rig.broker(settings=f"{OPEN}acl_file acl")
    mqtt.meters(rig.scenario, rig.url, mqtt.Traffic(symbols=1), speed=float("inf"), linger=1)
    assert caplog.text.count("refused a message on netsim/reports/meter-") == 1


def test_no_refusal_is_claimed_where_none_can_be_seen(own_mosquitto, version3):
    rig = own_mosquitto
    (rig.folder / "acl").write_text("topic t\n")
    rig.broker(settings=f"{OPEN}acl_file acl")
    connection = connected(rig, "t", "denied")
    connection.publish([("denied", b"1")])
    echo(connection, "t")
    assert connection.refusal is None


def test_a_broker_without_qos_1_is_not_asked_for_receipts(own_mosquitto):
    own_mosquitto.broker(settings=f"{OPEN}max_qos 0")
    assert echo(connected(own_mosquitto, "t"), "t") == b"1"


@pytest.mark.skipif(not PLUGIN, reason="Mosquitto's dynamic security plugin is not installed")
def test_a_refused_subscription_is_named_unless_it_is_optional(own_mosquitto):
    rig = own_mosquitto
    rules = {
        "defaultACLAccess": {"publishClientSend": True, "publishClientReceive": True},
        "roles": [
            {
                "rolename": "r",
                "acls": [{"acltype": "subscribeLiteral", "topic": "t", "allow": True}],
            }
        ],
        "groups": [{"groupname": "g", "roles": [{"rolename": "r"}]}],
        "anonymousGroup": "g",
    }
    (rig.folder / "rules.json").write_text(json.dumps(rules))
    rig.broker(settings=f"{OPEN}plugin {PLUGIN}\nplugin_opt_config_file rules.json")
    with pytest.raises(InputError, match=r"refused a subscription to secret; .* allow read"):
        connected(rig, "t", "secret")
    connection = connected(rig, "t", optional=["secret"])
    assert (echo(connection, "t"), connection.refusal) == (b"1", None)


def test_one_process_shares_a_client_id_among_its_connections(own_mosquitto):
    rig = own_mosquitto
    mosquitto, broker = rig.broker(), mqtt.Broker(rig.url, client_id="lab")
    sessions = None, None, "netsim0123456789abcdef"
    connections = [
        connected(rig, f"t{n}", broker=broker, session=s) for n, s in enumerate(sessions)
    ]
    for number, connection in enumerate(connections):
        assert (echo(connection, f"t{number}"), connection.count) == (b"1", 1)
    assert all(f" as {name} (" in mosquitto.stderr for name in ("lab", "lab-2", "lab-89abcdef"))
    with pytest.raises(InputError, match="client id"):
        mqtt.Broker(rig.url, client_id="")


def test_a_second_process_with_one_client_id_gives_way(own_mosquitto, monkeypatch, caplog):
    rig = own_mosquitto
    rig.broker()
    monkeypatch.setattr(reconnection, "_BRIEF_SECONDS", 1.0)
    elder = connected(rig, "t", broker=mqtt.Broker(rig.url, client_id="lab"))
    time.sleep(1)
    centre = rig.command("fuse", "--journal", rig.journal, "--client-id", "lab")
    eventually(lambda: elder.poll(0.05) or centre.child.poll() is not None)
    told = "another process uses the client id 'lab'"
    assert (centre.wait(), told in centre.stderr, told in caplog.text) == (2, True, True)
    assert echo(elder.establish(), "t") == b"1"


@pytest.mark.parametrize("denied", [True, False])
def test_an_optional_topic_is_given_up_if_it_brings_hang_ups(own_mosquitto, denied):
    rig = own_mosquitto
    (rig.folder / "acl").write_text("topic t\n" if denied else "topic #\n")
    rig.broker(settings=f"{OPEN}acl_file acl")
    connection = connected(rig, "t", optional=["presence"])
    for _ in range(2):
        connection.publish([("presence", b"1"), ("t", b"1")])
        eventually(lambda: "t" in [each.topic for each in connection.poll(0.05)])
        connection._socket.shutdown(socket.SHUT_RDWR)  # Mosquitto would not hang up itself.
        eventually(lambda: connection.poll() or not connection.subscribed)
        connection.establish()
    connection._client.write = (written := []).append
    connection.publish([("presence", b"1"), ("t", b"1")])
    assert (b"presence" in written[0]) != denied


def test_fuse_works_without_its_presence_topic(own_mosquitto, caplog):
    rig = own_mosquitto
    (rig.folder / "acl").write_text("topic netsim/reports/+\ntopic netsim/acks/+\n")
    rig.broker(settings=f"{OPEN}acl_file acl")
    assert deliver(rig, rig.url, 100) == 100
    assert "refused" not in caplog.text


def test_over_1024_open_files(live):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < hard < 2000:
        pytest.skip("the system allows too few open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2000), hard))
    live.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    for _ in range(1100):
        live.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    with Connection(mqtt.Broker(live.url), "t") as connection:
        assert echo(connection.establish(), "t") == b"1"
        assert connection._socket.fileno() > 1024


def test_messages_of_any_size_keep_their_bounds(live):
    connection, sizes, heard = connected(live, "t"), [0, 122, 123, 124, 70_000, 2_000_000, 5], []
    peer = live.peer()
    for size in sizes:
        peer.send("t", b"x" * size)
    eventually(lambda: heard.extend(connection.poll(0.05)) or len(heard) == len(sizes))
    assert MAX_PAYLOAD < len(heard.pop(-2).payload) < 3 * MAX_PAYLOAD
    assert [each.payload for each in heard] == [b"x" * n for n in sizes if n < MAX_PAYLOAD]


def certify(rig):
    """The commands of mosquitto-tls(7), and the settings that use their files."""
    for line in (
        "req -new -x509 -days 2 -extensions v3_ca -keyout ca.key -out ca.crt -nodes -subj /CN=ca",
        "genrsa -out server.key 2048",
        "req -out server.csr -key server.key -new -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 2",
    ):
        run(rig.folder, f"openssl {line}")
    return "certfile server.crt\nkeyfile server.key\n"


@needs_openssl
def test_mosquittos_own_certificates_pass_a_strict_python(own_mosquitto, monkeypatch):
    rig, default = own_mosquitto, ssl.create_default_context
    rig.broker(settings=OPEN + certify(rig))
    url, ca = f"mqtts://localhost:{rig.port}", rig.folder / "ca.crt"

    def strict(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    assert echo(connected(rig, "t", broker=mqtt.Broker(url, ca=ca)), "t") == b"1"
    with pytest.raises(InputError, match="authority with --ca"):
        connected(rig, "t", broker=mqtt.Broker(url))
    with pytest.raises(InputError, match=r"mismatch.*subjectAltName"):
        connected(rig, "t", broker=mqtt.Broker(url.replace("localhost", "127.0.0.1"), ca=ca))
    with pytest.raises(InputError, match="authority with --ca"):
        asyncio.run(mqtt.aio.listener(rig.scenario, url).__aenter__())


@pytest.mark.parametrize("scheme", ["ws", pytest.param("wss", marks=needs_openssl)])
def test_websockets(own_mosquitto, scheme):
    rig, port, secure = own_mosquitto, free_port(), scheme == "wss"
    files = certify(rig) if secure else ""
    settings = f"{OPEN}listener {port} 127.0.0.1\nsocket_domain ipv4\nprotocol websockets\n{files}"
    rig.broker(settings=settings)
    eventually(lambda: listening(port))
    ca = rig.folder / "ca.crt" if secure else None
    broker = mqtt.Broker(f"{scheme}://localhost:{port}/some/path", ca=ca)
    assert deliver(rig, broker, 50_000) == 50_000

    # More than the socket takes at once, so that a frame is written in parts.
    connection, heard = connected(rig, "t", broker=broker), []
    connection._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65_536)
    payloads = [bytes([number]) * 200_000 for number in range(3)]
    for payload in payloads:
        connection.publish([("t", payload)])
    peer = rig.peer()

    def all_heard():
        peer.send("other", "")  # An idle Mosquitto serves its WebSockets only ten times a second.
        heard.extend(connection.poll(0.005))
        return len(heard) == 3

    eventually(all_heard, 30)
    assert [each.payload for each in heard] == payloads

    async def report():
        async with mqtt.aio.meter(rig.scenario, broker, "meter-1", linger=20) as meter:
            await meter.send(1)

    asyncio.run(report())
    with pytest.raises(InputError, match="no WebSocket at the path /mqtt"):
        connected(rig, "t", broker=mqtt.Broker(f"ws://127.0.0.1:{rig.port}", patience=0))


def test_a_websocket_asks_for_its_path():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        broker = mqtt.Broker(f"ws://127.0.0.1:{server.getsockname()[1]}/a/b")
        pool.submit(Connection(broker, "t").poll)
        with server.accept()[0] as peer:
            assert peer.recv(1000).startswith(b"GET /a/b HTTP")


@pytest.mark.parametrize(
    ("greeting", "answer"),
    [
        (b"\x10\x13\0\4MQTT\5\2\0\x3c\5\x11\0\0\x0e\x10\0\1a", b"\x20\2\0\1"),
        (b"\x10\x0f\0\6MQIsdp\3\2\0\x3c\0\1a", b"\x20\2\0\1"),
        (b"\x10\x0d\0\4MQTT\4\2\0\x3c\0\1a", b"\x20\2\0\0"),
        (b"\x16", b""),
    ],
    ids=["5", "3.1", "3.1.1", "TLS"],
)
def test_the_embedded_broker_answers_every_version(rig, greeting, answer):
    rig.enter_context(mqtt.embedded_broker(rig.port))
    with socket.create_connection(("127.0.0.1", rig.port), 4) as peer:
        peer.sendall(greeting)
        assert peer.recv(4, socket.MSG_WAITALL) == answer


def test_a_broker_that_hangs_on_mqtt_5_is_asked_in_3(rig, monkeypatch):
    from amqtt.broker import Broker

    from netsim.mqtt import embedded

    monkeypatch.setattr(embedded, "_Broker", Broker)
    monkeypatch.setattr(client, "HANDSHAKE_SECONDS", 1.0)
    rig.enter_context(mqtt.embedded_broker(rig.port))
    broker = mqtt.Broker(rig.url, username="me", patience=0)
    with Connection(broker, "t") as connection:
        assert echo(connection.establish(), "t") == b"1"
