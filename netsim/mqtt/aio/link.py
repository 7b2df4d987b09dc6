"""An aiomqtt client that connects again when it is lost, with the face of a `Connection`."""

import asyncio
import logging
import random
import secrets
import socket
import ssl
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import Any, Self

import aiomqtt
from aiomqtt.exceptions import MqttConnectError

from netsim.errors import InputError
from netsim.mqtt.broker import UNANSWERED, Broker, untrusted
from netsim.mqtt.client import BUSY, HANDSHAKE_SECONDS, KEEPALIVE
from netsim.mqtt.framing import Message
from netsim.mqtt.limits import PayloadLimit
from netsim.mqtt.reconnection import Evictions, next_pause

log = logging.getLogger(__name__)

_MOST_UNREAD = 10_000


class Link:
    """A connection in MQTT 3.1.1 that is subscribed to some topic filters, inside `async with`."""

    def __init__(self, broker: Broker, *topics: str) -> None:
        self.broker, self._topics = broker, topics
        self.subscribed, self.count = False, 0
        self._login, self._tls, self._limit = broker.login(), broker.tls(), PayloadLimit()
        self._inbox: list[Message] = []
        self._outbox: asyncio.Queue[Sequence[tuple[str, bytes]]] = asyncio.Queue()
        self._news, self._unwritten, self._overflowed = asyncio.Event(), 0, False

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._stay_connected())
        self._task.add_done_callback(lambda _: self.wake())
        try:
            while not self.count:
                await self.wait(HANDSHAKE_SECONDS)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await end(self._task)
        self.broker.release_id(self)

    @property
    def congested(self) -> bool:
        """Whether earlier messages still wait to be written."""
        return self._unwritten > 0

    @property
    def max_payload(self) -> int:
        """The most bytes that a payload should have. It follows the broker's limit."""
        return self._limit.value

    def poll(self, seconds: float = 0.0) -> list[Message]:
        """What has arrived. It never blocks: await `wait` for that."""
        messages, self._inbox = self._inbox, []
        return messages

    def publish(self, messages: Sequence[tuple[str, bytes]]) -> None:
        """Send (topic, payload) pairs, or drop them if there is no connection."""
        if self.subscribed and messages:
            self._limit.note(messages)
            self._unwritten += 1
            self._outbox.put_nowait(messages)

    def wake(self) -> None:
        """End a `wait`."""
        self._news.set()

    async def wait(self, seconds: float) -> None:
        """Sleep until something happens, or for `seconds`. Raises what ended the link."""
        if not self._task.done():
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._news.wait()
            self._news.clear()
        if self._task.done():
            if self._task.cancelled():
                raise InputError("this connection is closed; use it inside its `async with`")
            self._task.result()

    async def _stay_connected(self) -> None:
        name = self.broker.claim_id(self)
        evictions = Evictions(self.broker, name or "")
        started, pause = time.monotonic(), 0.0
        while True:
            tried, trouble = time.monotonic(), UNANSWERED
            try:
                async with self._client(name) as client:
                    await self._subscribe(client)
                    await _first_of(self._read(client), self._write(client))
            except (aiomqtt.MqttError, InputError) as error:
                trouble = self._trouble(error)
            finally:
                lost, self.subscribed = self.subscribed, False
                self._outbox, self._unwritten = asyncio.Queue(), 0
            if not self.count and time.monotonic() - started > self.broker.patience:
                raise self.broker.unreachable(trouble)
            if lost:
                log.warning("lost the broker at %s; trying again", self.broker)
            if name:
                evictions.note(time.monotonic() - tried if lost else None)
            pause = next_pause(0.0 if lost else pause, self.count > 0)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    def _client(self, name: str | None) -> aiomqtt.Client:
        path = self.broker.websocket_path
        return aiomqtt.Client(
            *self.broker.endpoint,
            username=self._login[0],
            password=self._login[1],  # type: ignore[arg-type]  # paho takes bytes too.
            identifier=name or f"netsim{secrets.token_hex(8)}",
            transport="websockets" if path else "tcp",
            websocket_path=path,
            tls_context=self._tls,
            timeout=HANDSHAKE_SECONDS,
            keepalive=KEEPALIVE,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )

    def _trouble(self, error: Exception) -> str:
        """Why an attempt failed. A refusal is raised at the start, and logged later."""
        if isinstance(error.__context__, ssl.SSLCertVerificationError):
            error = self.broker.refused(untrusted(error.__context__))
        elif isinstance(error, MqttConnectError) and str(error.rc) not in BUSY:
            error = self.broker.refused(self.broker.login_refused(str(error.rc)))
        if not isinstance(error, InputError):
            return UNANSWERED if isinstance(error.__context__, TimeoutError) else str(error)
        if not self.count:
            raise error from None
        log.warning("%s", error)
        return str(error)

    async def _subscribe(self, client: aiomqtt.Client) -> None:
        reasons: Sequence[Any] = await client.subscribe([(topic, 0) for topic in self._topics])
        for topic, reason in zip(self._topics, reasons, strict=False):
            if reason.is_failure:
                raise InputError(self.broker.access_refused("read", topic))
        self.subscribed, self.count = True, self.count + 1
        self.wake()

    async def _read(self, client: aiomqtt.Client) -> None:
        async for each in client.messages:
            if len(self._inbox) < _MOST_UNREAD:
                self._inbox.append(Message(each.topic.value, bytes(each.payload), each.retain))
            elif not self._overflowed:
                self._overflowed = True
                log.warning("messages are dropped while %d are unread; read faster", _MOST_UNREAD)
            self.wake()

    async def _write(self, client: aiomqtt.Client) -> None:
        while True:
            for topic, payload in await self._outbox.get():
                await client.publish(topic, payload)
            self._unwritten -= 1
            self.wake()


async def end(*tasks: "asyncio.Future[None]") -> None:
    """Cancel tasks, and wait until they are over."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()  # Again if need be: aiomqtt may turn a cancellation into its own error.
        await asyncio.wait(running, timeout=1)
    for task in tasks:
        if not task.cancelled():
            task.exception()


async def _first_of(*jobs: Awaitable[None]) -> None:
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        await end(*tasks)
