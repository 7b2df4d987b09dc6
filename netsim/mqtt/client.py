"""A connection to a broker, for the programs that do not use asyncio.

Invariants:
- There is no network thread. Nothing happens outside `poll` and `publish`, so an error reaches
  the caller, and a slow caller pushes back on the broker instead of filling a queue.
- Delivery is not MQTT's job here: reports and acknowledgements go at QoS 0, and sequence numbers
  do the rest. QoS 1 serves a `session`, for devices that know nothing of those numbers, and the
  few messages that ask for a receipt.
- A lost connection is tried again for ever, with back-off, and subscribes afresh.
"""

import logging
import math
import random
import secrets
import selectors
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from paho.mqtt.client import Client, ConnectFlags, MQTTv5, MQTTv311, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from netsim.errors import InputError
from netsim.mqtt.broker import UNANSWERED, Broker, untrusted
from netsim.mqtt.framing import CHUNK, BulkClient, publish_packet
from netsim.mqtt.framing import Message as Message
from netsim.mqtt.limits import PayloadLimit
from netsim.mqtt.receipts import Receipts
from netsim.mqtt.reconnection import FIRST_PAUSE, Evictions, OptionalTopics, next_pause
from netsim.mqtt.wire import MAX_PAYLOAD

log = logging.getLogger(__name__)

KEEPALIVE = 30
BUSY = ("Server unavailable", "Server busy")
"""The reasons in a CONNACK that pass by themselves."""
HANDSHAKE_SECONDS = 5.0
_MESSAGES_AT_ONCE = 1000
_SESSION_SECONDS, _SESSION_WINDOW = 3600, 30_000
_FAILURE, _NOT_AUTHORIZED, _TAKEN_OVER, _TOO_LARGE = 0x80, 0x87, 0x8E, 0x95
_TOPIC_ROOM, _SMALLEST_REPORT = 128, 128
# select() fails on a file number over 1,023, but Windows has nothing else, and no such limit.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Connection:
    """A connection that is subscribed to some topic filters, in MQTT 5 or else in 3.1.1.

    With a `session` name, an MQTT 5 broker keeps messages while the process or the link is down,
    and each must be confirmed. A broker that comes back from a stale snapshot may repeat what was
    confirmed, and not say so.

    The `optional` topics are subscribed to as well, but the broker may deny them, to read or write.
    """

    def __init__(
        self,
        broker: Broker,
        *topics: str,
        session: str | None = None,
        optional: Sequence[str] = (),
    ) -> None:
        self.broker, self._session, self._optional = broker, session, OptionalTopics(optional)
        self._topics = tuple(dict.fromkeys([*topics, *optional]))
        topics = tuple(topic for topic in topics if topic not in optional)
        self.refusal: str | None = None
        """What the broker's access rules refuse, with the remedy, where the protocol shows it."""
        self.topic = " and ".join(topics)
        self.subscribed = self.resumed = False
        self.count = 0
        """How many times it has been subscribed."""
        self.logins = 0
        """How many times it has been let in. A session's messages come before the subscription."""
        self.drained = self._read_all = True
        """Whether the latest poll left nothing unread."""
        self.trouble = UNANSWERED
        self._login, self._tls = broker.login(), broker.tls()
        self._name = broker.session_id(session) if session else broker.claim_id(self)
        self._protocol, self._speaks_5, self._answered = MQTTv5, False, False
        self._client: BulkClient | None = None
        self._inbox: list[Message] = []
        self._started = self._due = self._connected_at = time.monotonic()
        self._pause = FIRST_PAUSE
        self._limit, self._longest_packet = PayloadLimit(), math.inf
        self._receipts, self._evictions = Receipts(), Evictions(broker, self._name or "")
        self._refused_topic: str | None = None
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Leave in good order: a socket closed on unread data may lose what it last wrote."""
        if self._client and self.subscribed and (sock := self._socket):
            with suppress(OSError), socket.fromfd(sock.fileno(), sock.family, sock.type) as spare:
                self._client.disconnect()
                deadline = time.monotonic() + 1
                spare.settimeout(0.2)
                while time.monotonic() < deadline and spare.recv(CHUNK):
                    pass
        self._close()
        self.broker.release_id(self)

    @property
    def max_payload(self) -> int:
        """The most bytes that a payload should have. It follows the broker's limit."""
        return self._limit.value

    @property
    def overdue(self) -> bool:
        """Whether it has never connected, for longer than the broker's patience."""
        late = time.monotonic() - self._started > self.broker.patience
        return late and not self.count and self._client is None and self._due > time.monotonic()

    @property
    def congested(self) -> bool:
        """Whether earlier messages still wait to be written."""
        return self._client is not None and self._client.want_write()

    def establish(self) -> Self:
        """Wait for the first subscription. What arrives meanwhile is kept for `poll`."""
        while not self.subscribed:
            wait([self], 0.05)
            self._read()
            if self.overdue:
                raise self.broker.unreachable(self.trouble)
        return self

    def poll(self, seconds: float = 0.0) -> list[Message]:
        """What has arrived, up to a bounded amount, after waiting at most `seconds` for any."""
        if seconds > 0:
            wait([self], seconds)
        if not self._inbox:
            self._read()
        messages, self._inbox = self._inbox[:_MESSAGES_AT_ONCE], self._inbox[_MESSAGES_AT_ONCE:]
        self.drained = self._read_all and not self._inbox
        return messages

    def publish(self, messages: Sequence[tuple[str, bytes]]) -> None:
        """Send (topic, payload) pairs, or drop them if there is no connection."""
        if not (self._client and self.subscribed and messages):
            return
        self._limit.note(messages)
        self._receipts.start_batch()
        version5, packet_id, packets = self._protocol == MQTTv5, self._receipts.packet_id, []
        for topic, payload in messages:
            if topic in self._optional.topics and not self._optional.may_send(topic):
                continue
            mid = packet_id(topic, len(payload))
            if len(packet := publish_packet(topic, payload, version5, mid)) <= self._longest_packet:
                packets.append(packet)
            else:  # The broker would hang up, and lose the others too.
                self._receipts.awaited.pop(mid, None)
                self._too_large(topic, len(payload))
        if packets:
            self._client.write(b"".join(packets))

    def confirm(self, messages: Sequence[Message]) -> None:
        """Tell the broker that it may forget these messages of a session."""
        if self._client:
            for message in messages:
                self._client.ack(message.mid, message.qos)

    @property
    def _socket(self) -> Any:
        return self._client.raw_socket() if self._client else None

    @property
    def _probing(self) -> bool:
        """Some MQTT 3 brokers hang on a session's properties, so first ask without any."""
        return bool(self._session) and self._protocol == MQTTv5 and not self._speaks_5

    def _read(self) -> None:
        if self._client is None and time.monotonic() >= self._due:
            self._connect()
        if (client := self._client) is None:
            return
        self._read_all = client.read(self._inbox, _MESSAGES_AT_ONCE)
        self._optional.hear(self._inbox)
        # A broker without TCP_NODELAY holds its next message until this one is acknowledged.
        self._tune("TCP_QUICKACK", 1)
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        if client.socket() is None or (not self.subscribed and time.monotonic() > self._due):
            self._retry_later(client.farewell)

    def _connect(self) -> None:
        name = self._name
        if self._probing or not name:
            name = f"{self.broker.client_id or 'netsim'}{secrets.token_hex(8)}"
        path = self.broker.websocket_path
        client = BulkClient(
            CallbackAPIVersion.VERSION2,
            name,
            protocol=self._protocol,
            transport="websockets" if path else "tcp",
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.username_pw_set(*self._login)  # type: ignore[arg-type]
        if path:
            client.ws_set_options(path)
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_puback = self._on_puback
        self._client, self.trouble, self._answered = client, UNANSWERED, False
        try:
            client.connect(*self.broker.endpoint, KEEPALIVE, **self._session_options())
        except ssl.SSLCertVerificationError as error:
            self.trouble = untrusted(error)
            self._refused(self.trouble)
        except WebsocketConnectionError:
            self.trouble = f"it takes no WebSocket at the path {path}"
        except OSError as error:
            self.trouble = error.strerror or str(error)
        self._tune("TCP_NODELAY", 1)
        self._due = time.monotonic() + HANDSHAKE_SECONDS

    def _session_options(self) -> dict[str, Any]:
        if not self._session or self._probing or self._protocol != MQTTv5:
            return {}
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = _SESSION_SECONDS
        properties.ReceiveMaximum = _SESSION_WINDOW
        return {"clean_start": False, "properties": properties}

    def _on_connect(
        self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, properties: Any
    ) -> None:
        if reason == "Unsupported protocol version":
            self._speaks_5 = False
            return
        self._answered = True
        if str(reason) in BUSY:
            self.trouble = str(reason).lower()
        elif reason.is_failure:
            self._refused(self.broker.login_refused(str(reason)))
        elif self._probing:
            self._speaks_5, self._pause = True, 0.0
            client.disconnect()
        else:
            self.resumed, self._speaks_5 = flags.session_present, self._protocol == MQTTv5
            self.logins += 1
            self._take_limits(properties)
            qos = int(bool(self._session) and self._speaks_5)
            client.subscribe([(topic, qos) for topic in self._topics])

    def _take_limits(self, properties: Any) -> None:
        asks = getattr(properties, "MaximumQoS", 1) > 0 and self._speaks_5
        self._receipts = Receipts(getattr(properties, "ReceiveMaximum", 65_535) if asks else 0)
        self._longest_packet = longest = getattr(properties, "MaximumPacketSize", math.inf)
        room = len(self.broker.prefix.encode()) + _TOPIC_ROOM
        self._limit.stated = int(min(MAX_PAYLOAD, max(longest - room, longest / 2)))

    def _on_subscribe(self, _: Client, __: Any, ___: int, reasons: list[Any], ____: Any) -> None:
        refused = [t for t, reason in zip(self._topics, reasons, strict=False) if reason.is_failure]
        if needed := [topic for topic in refused if topic not in self._optional.topics]:
            self.refusal = self.broker.access_refused("read", needed[0])
            if not self.count:
                raise InputError(self.refusal)
            self._note_refusal(needed[0], self.refusal)
            return
        if self._refused_topic in self._topics:
            self.refusal = self._refused_topic = None
        if self.count:
            log.info("connected again to %s", self.broker)
        self.subscribed, self.count, self._pause = True, self.count + 1, FIRST_PAUSE
        self._connected_at = time.monotonic()

    def _on_puback(self, mid: int, reason: int) -> None:
        if mid not in self._receipts.awaited:
            return
        topic, size = self._receipts.awaited.pop(mid)
        if reason == _TOO_LARGE:
            self._too_large(topic, size)
            return
        self._receipts.carried(size)
        if reason == _NOT_AUTHORIZED:
            self._note_refusal(topic, self.broker.access_refused("write", topic))
        elif reason >= _FAILURE:
            cause = f"refused a message on {topic} with reason code {reason:#x}; see its log"
            self._say_once("other", f"the broker at {self.broker} {cause}")
        elif topic == self._refused_topic:
            self.refusal = self._refused_topic = None

    def _too_large(self, topic: str, size: int) -> None:
        cause = f"the broker at {self.broker} takes no message of {size:,} bytes on {topic}"
        if size <= _SMALLEST_REPORT:
            self._note_refusal(topic, f"{cause}; raise its limit")
        else:
            self._say_once("size", f"{cause}; reports will be smaller")
        self._limit.stated = min(self._limit.stated, max(size // 2, _SMALLEST_REPORT))

    def _note_refusal(self, topic: str, cause: str) -> None:
        if topic not in self._optional.topics:
            self.refusal, self._refused_topic = cause, topic
            self._say_once(topic.rpartition("/")[0], cause)  # Not for each meter of a fleet.

    def _say_once(self, kind: str, text: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            log.warning("%s", text)

    def _refused(self, cause: str) -> None:
        """At the start this is a mistake to report. Later the broker may yet be put right."""
        if not self.count:
            raise self.broker.refused(cause)
        log.warning("%s", self.broker.refused(cause))

    def _retry_later(self, farewell: int) -> None:
        now = time.monotonic()
        if self.subscribed:
            log.warning("lost the broker at %s; trying again", self.broker)
        if farewell == _NOT_AUTHORIZED and self._receipts.awaited:
            topic, _ = next(iter(self._receipts.awaited.values()))
            self._note_refusal(topic, self.broker.access_refused("write", topic))
        evicted = self.subscribed and farewell in (0, _TAKEN_OVER)
        lasted = now - self._connected_at if evicted else None
        self._optional.hung_up()
        self._close()
        if self._name:
            # MQTT 3 hangs up in the same way for many other causes.
            may_stop = self._speaks_5 and bool(self.broker.client_id)
            self._evictions.note(lasted, farewell == _TAKEN_OVER, may_stop)
        if not (self._answered or self._speaks_5):
            # A broker without MQTT 5 may refuse it, hang up or say nothing.
            falls_back = self._protocol == MQTTv5 and self.trouble == UNANSWERED
            self._protocol = MQTTv311 if falls_back else MQTTv5
            if falls_back:
                self._due = now
                return
        self._due = now + self._pause * random.uniform(0.5, 1)
        self._pause = next_pause(self._pause, self.count > 0)

    def _close(self) -> None:
        if sock := self._socket:
            sock.close()
        self._client, self.subscribed, self._read_all = None, False, True
        self._receipts = Receipts()

    def _tune(self, option: str, value: int) -> None:
        """Set a TCP option where the system has it."""
        if (sock := self._socket) and hasattr(socket, option):
            with suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


def wait(connections: Sequence[Connection], seconds: float) -> None:
    """Sleep until any of the connections has something to do, or for `seconds`."""
    with _Selector() as selector:
        for connection in connections:
            sock = connection._socket
            if connection._inbox or (isinstance(sock, ssl.SSLSocket) and sock.pending()):
                return
            if sock is None:
                seconds = min(seconds, max(0.0, connection._due - time.monotonic()))
            else:
                writes = selectors.EVENT_WRITE * connection.congested
                selector.register(sock, selectors.EVENT_READ | writes)
        if selector.get_map():
            selector.select(seconds)
        else:
            time.sleep(seconds)
