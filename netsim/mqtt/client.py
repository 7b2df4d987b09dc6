"""The one module that owns an MQTT client.

Invariants:
- There is no network thread. Nothing happens outside `poll` and `publish`, so an error reaches
  the caller, and a slow caller pushes back on the broker instead of filling a queue.
- Delivery is not MQTT's job here: reports and acknowledgements go at QoS 0, and sequence numbers
  do the rest. Only a `session` uses QoS 1, for devices that know nothing of those numbers.
- A lost connection is tried again for ever, with back-off, and subscribes afresh.
"""

import logging
import random
import secrets
import select
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from netsim.errors import InputError
from netsim.mqtt.broker import Broker
from netsim.mqtt.wire import MAX_PAYLOAD

log = logging.getLogger(__name__)
Message = MQTTMessage

_KEEPALIVE = 30
_HANDSHAKE_SECONDS = 5.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_MESSAGES_AT_ONCE, _BYTES_AT_ONCE = 1000, 1 << 20
_SESSION_SECONDS, _SESSION_WINDOW = 3600, 30_000
_UNANSWERED = "it does not answer in MQTT, and may expect TLS or a client certificate"
_CHUNK = 1 << 16
_LONGEST_PACKET = MAX_PAYLOAD + 4 * _CHUNK
"""With room for a topic and properties, so that a payload cut to this is still oversized."""


class _BoundedClient(Client):
    """Keeps only the start of a huge message. paho has no public way, and MQTT allows 256 MB."""

    def _sock_recv(self, bufsize: int) -> bytes:
        if bufsize > 1:
            del self._in_packet["packet"][_LONGEST_PACKET:]
        return super()._sock_recv(min(bufsize, _CHUNK))


class Connection:
    """A connection that is subscribed to some topic filters.

    With a `session` name, an MQTT 5 broker keeps messages while the process is down, and each must
    be confirmed. The session is resumed only once: a broker that went away may come back from a
    stale snapshot, and repeat what was confirmed.

    The `optional` topics are subscribed to as well, but the broker may deny them, to read or write.
    """

    def __init__(
        self,
        broker: Broker,
        *topics: str,
        session: str | None = None,
        optional: Sequence[str] = (),
    ) -> None:
        self.broker, self._session, self._optional = broker, session, frozenset(optional)
        self._topics = tuple(dict.fromkeys([*topics, *optional]))
        topics = tuple(topic for topic in topics if topic not in optional)
        self.max_payload = MAX_PAYLOAD
        """The most bytes that a payload should have. It follows the broker's limit."""
        self.refusal: str | None = None
        """What the broker's access rules refuse, with the remedy, where the protocol shows it."""
        self.topic = " and ".join(topics)
        self.subscribed = self.resumed = False
        self.count = 0
        """How many times it has been subscribed."""
        self.drained = True
        """Whether the latest poll left nothing unread."""
        self.trouble = _UNANSWERED
        self._login, self._tls = broker.login(), broker.tls()
        self._protocol = MQTTv5 if session else MQTTv311
        # Some MQTT 3 brokers hang on the properties of MQTT 5, so first ask without any.
        self._probing = session is not None
        self._client: Client | None = None
        self._inbox: list[Message] = []
        self._started = self._due = time.monotonic()
        self._pause = _FIRST_PAUSE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Leave in good order: a socket closed on unread data may lose what it last wrote."""
        if self._client and self.subscribed and (sock := self._socket):
            with suppress(OSError), socket.fromfd(sock.fileno(), sock.family, sock.type) as spare:
                self._client.disconnect()
                deadline = time.monotonic() + 1
                while time.monotonic() < deadline and select.select([spare], [], [], 0.2)[0]:
                    if not spare.recv(_CHUNK):
                        break
        self._close()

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
                raise InputError(
                    f"cannot reach the broker at {self.broker}: {self.trouble}; "
                    "check that it runs, and its host, port and scheme"
                )
        return self

    def poll(self, seconds: float = 0.0) -> list[Message]:
        """What has arrived, up to a bounded amount, after waiting at most `seconds` for any."""
        if seconds > 0:
            wait([self], seconds)
        if not self._inbox:
            self._read()
        messages, self._inbox = self._inbox[:_MESSAGES_AT_ONCE], self._inbox[_MESSAGES_AT_ONCE:]
        return messages

    def publish(self, messages: Sequence[tuple[str, bytes]]) -> None:
        """Send (topic, payload) pairs, or drop them if there is no connection."""
        if self._client and self.subscribed and messages:
            self._tune("TCP_CORK", 1)  # One segment for many messages spares both ends' kernels.
            for topic, payload in messages:
                self._client.publish(topic, payload)
            self._tune("TCP_CORK", 0)

    def confirm(self, messages: Sequence[Message]) -> None:
        """Tell the broker that it may forget these messages of a session."""
        if self._client:
            for message in messages:
                self._client.ack(message.mid, message.qos)

    @property
    def _socket(self) -> Any:
        return self._client.socket() if self._client else None

    def _read(self) -> None:
        if self._client is None and time.monotonic() >= self._due:
            self._connect()
        if (client := self._client) is None:
            return
        inbox, size, self.drained = self._inbox, 0, False
        for _ in range(_MESSAGES_AT_ONCE):
            before = len(inbox)
            client.loop_read()
            if len(inbox) == before:
                self.drained = True
                break
            if (size := size + len(inbox[-1].payload)) >= _BYTES_AT_ONCE:
                break
        # A broker without TCP_NODELAY holds its next message until this one is acknowledged.
        self._tune("TCP_QUICKACK", 1)
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        if client.socket() is None or (not self.subscribed and time.monotonic() > self._due):
            if self._probing and self.trouble == _UNANSWERED:
                self._settle_on(MQTTv311)  # Others hang up.
            self._retry_later()

    def _connect(self) -> None:
        name = (not self._probing and self._session) or f"netsim{secrets.token_hex(8)}"
        client = _BoundedClient(
            CallbackAPIVersion.VERSION2,
            name,
            protocol=self._protocol,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.username_pw_set(*self._login)  # type: ignore[arg-type]
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = lambda _client, _data, message: self._inbox.append(message)
        self._client, self.trouble = client, _UNANSWERED
        try:
            client.connect(*self.broker.endpoint, _KEEPALIVE, **self._session_options())
        except ssl.SSLCertVerificationError as error:
            cause = f"its certificate is not trusted ({error.verify_message})"
            self._refused(f"{cause}; use the host name in it, and give its authority with --ca")
        except OSError as error:
            self.trouble = error.strerror or str(error)
        self._tune("TCP_NODELAY", 1)
        self._due = time.monotonic() + _HANDSHAKE_SECONDS

    def _session_options(self) -> dict[str, Any]:
        if self._probing or self._protocol != MQTTv5:
            return {}
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = _SESSION_SECONDS
        properties.ReceiveMaximum = _SESSION_WINDOW
        return {"clean_start": self.count > 0, "properties": properties}

    def _on_connect(
        self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, __: Any
    ) -> None:
        if reason == "Unsupported protocol version" and self._probing:
            self._settle_on(MQTTv311)
        elif reason in ("Server unavailable", "Server busy"):
            self.trouble = str(reason).lower()
        elif reason.is_failure:
            who = f"as {self._login[0]!r}" if self._login[0] else "without a user name"
            self._refused(
                f"it refused the login {who} ({reason}); check the user name, and the password "
                f"in {self.broker.password_variable} or the password file"
            )
        elif self._probing:
            self._settle_on(MQTTv5)
            client.disconnect()
        else:
            self.resumed = flags.session_present
            client.subscribe([(topic, int(self._protocol == MQTTv5)) for topic in self._topics])

    def _settle_on(self, protocol: MQTTProtocolVersion) -> None:
        self._protocol, self._probing = protocol, False
        self._pause = 0.0

    def _on_subscribe(self, _: Client, __: Any, ___: int, reasons: list[Any], ____: Any) -> None:
        refused = {t for t, reason in zip(self._topics, reasons, strict=False) if reason.is_failure}
        if refused - self._optional:
            self._refused(f"it refused a subscription to {self.topic}; check its access rules")
            return
        if self.count:
            log.info("connected again to %s", self.broker)
        self.subscribed, self.count, self._pause = True, self.count + 1, _FIRST_PAUSE

    def _refused(self, cause: str) -> None:
        """At the start this is a mistake to report. Later the broker may yet be put right."""
        if not self.count:
            raise InputError(f"the broker at {self.broker}: {cause}")
        log.warning("the broker at %s: %s", self.broker, cause)

    def _retry_later(self) -> None:
        if self.subscribed:
            log.warning("lost the broker at %s; trying again", self.broker)
        self._close()
        self._due = time.monotonic() + self._pause * random.uniform(0.5, 1)
        longest = _LONGEST_PAUSE if self.count else 1.0
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), longest)

    def _close(self) -> None:
        if sock := self._socket:
            sock.close()
        self._client, self.subscribed, self.drained = None, False, True

    def _tune(self, option: str, value: int) -> None:
        """Set a TCP option where the system has it."""
        if (sock := self._socket) and hasattr(socket, option):
            with suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


def wait(connections: Sequence[Connection], seconds: float) -> None:
    """Sleep until any of the connections has something to do, or for `seconds`."""
    readers, writers = [], []
    for connection in connections:
        sock = connection._socket
        if connection._inbox or (isinstance(sock, ssl.SSLSocket) and sock.pending()):
            return
        if sock is None:
            seconds = min(seconds, max(0.0, connection._due - time.monotonic()))
        else:
            readers.append(sock)
            writers += [sock] * connection.congested
    if readers:
        select.select(readers, writers, [], seconds)
    else:
        time.sleep(seconds)
