"""A broker for trying things out: amqtt, for MQTT 3.1.1 on loopback, with no accounts or disk."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker

from netsim.errors import InputError

_HOST = "127.0.0.1"
_PLUGINS = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
_CONNECT, _MQTT_311, _UNACCEPTABLE_VERSION = b"\x10", b"\0\4MQTT\4", b"\x20\2\0\1"
_GREETING_SECONDS = 5.0


class _Rewound(StreamReaderAdapter):  # type: ignore[misc]
    """A stream whose first bytes are read again."""

    def __init__(self, head: bytes, reader: asyncio.StreamReader) -> None:
        super().__init__(reader)
        self._head = head

    async def read(self, n: int = -1) -> bytes:
        if not self._head:
            return bytes(await super().read(n))
        data, self._head = self._head[:n], self._head[n:]
        return data + bytes(await super().read(n - len(data)))


class _Broker(Broker):  # type: ignore[misc]
    """Checks the version first. amqtt reads any CONNECT as 3.1.1, and may wait for ever."""

    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        head = b""
        with suppress(OSError, EOFError):
            head = await asyncio.wait_for(_greeting(reader), _GREETING_SECONDS)
        if head.endswith(_MQTT_311):
            streams = _Rewound(head, reader), StreamWriterAdapter(writer)
            await self.external_connected(*streams, listener_name)
        elif head:
            writer.write(_UNACCEPTABLE_VERSION)
        writer.close()


async def _greeting(reader: asyncio.StreamReader) -> bytes:
    """A CONNECT packet as far as its version, or nothing for another protocol."""
    if (head := await reader.readexactly(1)) != _CONNECT:
        return b""
    for _ in range(4):
        head += await reader.readexactly(1)
        if head[-1] < 128:
            break
    return head + await reader.readexactly(len(_MQTT_311))


@contextmanager
def embedded_broker(port: int = 0) -> Iterator[str]:
    """Run a broker in a thread, by default on a free port, and give its URL.

    It takes MQTT 3.1.1, and refuses 3.1 and 5 at once.
    """
    try:
        with socket.create_server((_HOST, port)) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError):
        raise InputError(f"port {port} is taken or not allowed; choose another") from None
    # amqtt logs a traceback for every client that hangs up.
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    started: Future[None] = Future()
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(asyncio.run, _serve(port, started, stop))
        try:
            for done in wait([started, serving], return_when="FIRST_COMPLETED").done:
                done.result()
            yield f"mqtt://{_HOST}:{port}"
        finally:
            stop.set()


def _ignore_hang_ups(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if not isinstance(context.get("exception"), OSError):
        loop.default_exception_handler(context)


async def _serve(port: int, started: Future[None], stop: Event) -> None:
    asyncio.get_running_loop().set_exception_handler(_ignore_hang_ups)
    listeners = {"default": {"type": "tcp", "bind": f"{_HOST}:{port}"}}
    broker = _Broker({"listeners": listeners, "plugins": _PLUGINS})
    await broker.start()
    started.set_result(None)
    await asyncio.to_thread(stop.wait)
    await asyncio.wait_for(broker.shutdown(), timeout=2)
