"""A paho client that reads and writes PUBLISH packets in bulk.

paho makes three system calls and a lock for each message that it reads, and has no public way to
bound one, though MQTT allows 256 MB. It keeps the handshakes, subscriptions and keep-alive.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt.client import DISCONNECT, PUBACK, PUBLISH, Client, MQTTv5

from netsim.mqtt.wire import MAX_PAYLOAD

CHUNK = 1 << 16
_LONGEST_PACKET = MAX_PAYLOAD + 4 * CHUNK
"""With room for a topic and properties, so that a payload cut to this is still oversized."""
_BYTES_AT_ONCE = 1 << 20


class Message(NamedTuple):
    """A message from the broker."""

    topic: str
    payload: bytes
    retain: bool = False
    qos: int = 0
    mid: int = 0
    """The packet id, at QoS 1."""
    dup: bool = False


def _read_length(data: bytes, at: int) -> tuple[int, int]:
    """A variable byte integer, and the place after it. IndexError if it is cut short."""
    value = 0
    for shift in (0, 7, 14, 21):
        byte, at = data[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise ConnectionError("not MQTT")


def _length(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _length(value >> 7)


def publish_packet(topic: str, payload: bytes, version5: bool, mid: int = 0) -> bytes:
    r"""A PUBLISH packet: at QoS 1 if it has a packet id, and otherwise at QoS 0.

    >>> publish_packet("a", b"hi", False)
    b'0\x05\x00\x01ahi'
    """
    name = topic.encode()
    more = (mid.to_bytes(2) if mid else b"") + (b"\0" if version5 else b"")
    length = _length(2 + len(name) + len(more) + len(payload))
    return b"".join((b"2" if mid else b"0", length, len(name).to_bytes(2), name, more, payload))


class BulkClient(Client):
    """Use `read` in place of `loop_read`, and `write` in place of `publish`."""

    on_puback: Callable[[int, int], None]
    """Called with a packet id and its reason code."""
    farewell = 0
    """The reason code with which an MQTT 5 broker disconnected."""
    _unread = _for_paho = b""
    _to_skip, _ended = 0, False

    def read(self, inbox: list[Message], most: int) -> bool:
        """Add about `most` messages to `inbox`, at most. Returns whether nothing is left unread."""
        size = 0
        while len(inbox) < most and size < _BYTES_AT_ONCE:
            try:
                if not (data := super()._sock_recv(CHUNK)):
                    raise ConnectionError
                size += len(data)
                self._split(data, inbox)
            except BlockingIOError:
                return True
            except OSError:
                self._ended = True
                self.loop_read()
                return True
        return False

    def write(self, packets: bytes) -> None:
        """Send whole packets. What the socket does not take waits for `loop_write`."""
        self._packet_queue(PUBLISH, packets, 0, 1)  # At QoS 0 paho would look for a receipt.

    def raw_socket(self) -> Any:
        """The TCP or TLS socket, even under a WebSocket, or None."""
        return getattr(self.socket(), "_socket", self.socket())

    def _split(self, data: bytes, inbox: list[Message]) -> None:
        skipped = min(self._to_skip, len(data))
        self._to_skip -= skipped
        data, at = self._unread + data[skipped:], 0
        size, version5 = len(data), self._protocol == MQTTv5
        while at < size:
            try:
                length, start = _read_length(data, at + 1)
            except IndexError:
                break
            if (end := start + min(length, _LONGEST_PACKET)) > size:
                break
            if (kind := data[at] & 0xF0) == PUBLISH:
                inbox.append(_message(data[at], data[start:end], version5))
            elif kind == PUBACK:
                reason = data[start + 2] if length > 2 else 0
                self.on_puback(int.from_bytes(data[start : start + 2]), reason)
            elif kind == DISCONNECT:
                self.farewell = data[start] if length else 0
                raise ConnectionError
            else:
                self._for_paho = data[at:end]
                self.loop_read()
            at = start + length
        self._unread, self._to_skip = data[at:], self._to_skip + max(at - size, 0)

    def _sock_recv(self, bufsize: int) -> bytes:
        data, self._for_paho = self._for_paho[:bufsize], self._for_paho[bufsize:]
        if not (data or self._ended):
            raise BlockingIOError
        return data

    def _sock_send(self, buf: bytes | bytearray) -> int:
        # For half a WebSocket frame paho's socket returns 0, on which paho drops the packet.
        if not (count := super()._sock_send(buf)):
            raise BlockingIOError
        return count


def _message(flags: int, body: bytes, version5: bool) -> Message:
    try:
        at = 2 + (body[0] << 8 | body[1])
        topic, mid = body[2:at].decode(errors="replace"), 0
        if qos := flags >> 1 & 3:
            mid, at = body[at] << 8 | body[at + 1], at + 2
        if version5:
            at = sum(_read_length(body, at)) if body[at] else at + 1
    except IndexError:
        raise ConnectionError("not MQTT") from None
    return Message(topic, body[at:], flags & 1 == 1, qos, mid, flags & 8 == 8)
