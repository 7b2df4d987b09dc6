"""A bad network in front of a device: a TCP proxy to a broker, with loss, delay and cuts."""

import asyncio
import math
import random
import socket
import time
from contextlib import suppress
from threading import Thread
from typing import Self
from urllib.parse import urlsplit

from netsim.errors import InputError
from netsim.mqtt.broker import Broker, as_broker

_CHUNK, _CHUNKS_WAITING = 1 << 16, 1024
_PUBLISH_AT_QOS_0 = (0x30, 0x31)

_Line = asyncio.Queue[tuple[float, bytes]]


class FaultyLink:
    """Inside a `with` block, a device that connects to `url` reaches the broker through it.

    TCP loses nothing while it lasts, so `loss` is the share of whole QoS 0 messages that vanish,
    each way. `delay` is the seconds that each way takes. Both may be set at any time.
    """

    def __init__(
        self,
        broker: Broker | str,
        address: str | int = 0,
        *,
        loss: float = 0.0,
        delay: float = 0.0,
        seed: int | None = None,
    ) -> None:
        """`address` is PORT or HOST:PORT; by default a free port on loopback."""
        self._broker, self._address = as_broker(broker), _address(str(address))
        if not str(self._broker).startswith("mqtt://"):
            raise InputError(
                f"a faulty link reads MQTT's packets, so it needs mqtt://, not {broker}"
            )
        self.loss, self.delay, self._random = loss, delay, random.Random(seed)
        self._relays: set[asyncio.Task[None]] = set()
        self._down_until = 0.0
        self.lost = 0
        """How many messages it has dropped."""

    @property
    def loss(self) -> float:
        """The share of messages that vanish."""
        return self._loss

    @loss.setter
    def loss(self, share: float) -> None:
        if not 0 <= share <= 1:
            raise InputError(f"loss must be from 0 to 1, not {share}")
        self._loss = share

    @property
    def delay(self) -> float:
        """The seconds that each way takes."""
        return self._delay

    @delay.setter
    def delay(self, seconds: float) -> None:
        if not 0 <= seconds < math.inf:
            raise InputError(f"delay must be 0 or more seconds, not {seconds}")
        self._delay = seconds

    @property
    def url(self) -> str:
        """For the device, in place of the broker's."""
        return f"mqtt://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def connections(self) -> int:
        """How many are open."""
        return len(self._relays)

    def __enter__(self) -> Self:
        family = socket.AF_INET6 if ":" in self._address[0] else socket.AF_INET
        try:
            listener = socket.create_server(self._address, family=family)
        except OSError as error:
            place = ":".join(map(str, self._address))
            raise InputError(
                f"cannot listen on {place}: {error.strerror}; choose another"
            ) from None
        self.host, self.port = listener.getsockname()[:2]
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        serving = asyncio.start_server(self._accept, sock=listener)
        self._server = asyncio.run_coroutine_threadsafe(serving, self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self, seconds: float = math.inf) -> None:
        """Drop every connection now, and take none for this long, or until `restore`."""
        self._down_until = time.monotonic() + seconds
        asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()

    def restore(self) -> None:
        """End a cut."""
        self._down_until = 0.0

    async def _hang_up(self) -> None:
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if time.monotonic() < self._down_until:
            writer.transport.abort()
            return
        self._relays.add(relay := asyncio.create_task(self._relay(reader, writer)))
        relay.add_done_callback(self._relays.discard)
        relay.add_done_callback(lambda _: writer.transport.abort())

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            from_broker, to_broker = await asyncio.open_connection(*self._broker.endpoint)
        except OSError:
            return
        up, down = _Line(_CHUNKS_WAITING), _Line(_CHUNKS_WAITING)
        ends = [*map(asyncio.create_task, (_deliver(up, to_broker), _deliver(down, writer)))]
        reads = [*map(asyncio.create_task, (self._read(reader, up), self._read(from_broker, down)))]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            to_broker.transport.abort()
            for task in ends + reads:
                task.cancel()
            await asyncio.wait(ends + reads)

    async def _read(self, reader: asyncio.StreamReader, line: _Line) -> None:
        """Queue the packets that survive, in pieces, and then nothing for the end."""
        with suppress(OSError, EOFError):
            while True:
                piece, left = await reader.readexactly(1), 0
                lost = piece[0] in _PUBLISH_AT_QOS_0 and self._random.random() < self.loss
                self.lost += lost
                for shift in (0, 7, 14, 21):
                    piece += await reader.readexactly(1)
                    left |= (piece[-1] & 127) << shift
                    if piece[-1] < 128:
                        break
                while piece or left:
                    piece += await reader.readexactly(size := min(left, _CHUNK))
                    if not lost:
                        await line.put((time.monotonic() + self.delay, piece))
                    piece, left = b"", left - size
        await line.put((time.monotonic() + self.delay, b""))


async def _deliver(line: _Line, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while True:
            due, piece = await line.get()
            await asyncio.sleep(due - time.monotonic())
            if not piece:
                writer.close()
                return await writer.wait_closed()
            writer.write(piece)
            await writer.drain()


def _address(text: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{text}" if ":" in text else f"//:{text}")
        if parts.port is not None:
            return parts.hostname or "127.0.0.1", parts.port
    raise InputError(f"a link's address must be PORT or HOST:PORT, not {text!r}")
