"""The page's server: Tornado, in one thread of its own.

It only answers requests, one at a time on each of a bounded number of connections. So nothing
queues up for a browser that has stalled.
"""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from socket import socket
from threading import Thread
from typing import Any

from prometheus_client.exposition import choose_encoder
from pydantic_core import to_json
from tornado.httpserver import HTTPServer
from tornado.iostream import IOStream
from tornado.netutil import bind_sockets
from tornado.web import Application, Finish, RequestHandler

from netsim.errors import InputError
from netsim.mqtt.centre.metrics import Snapshot
from netsim.mqtt.centre.page.address import Gate, Http
from netsim.mqtt.centre.page.board import Board
from netsim.mqtt.centre.page.prometheus import registry_of
from netsim.mqtt.centre.page.roster import Roster

MOST_CONNECTIONS = 100
_FRESH_SECONDS, _PATIENCE, _IDLE_SECONDS, _LONGEST_REQUEST = 0.4, 2.0, 20.0, 1 << 16
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_SHARED, _OWN = files("netsim.reports") / "assets", files(__package__) / "assets"
_FILES = {
    "": ("text/html", [_OWN / "live.html"]),
    "live.css": ("text/css", [_SHARED / "style.css", _OWN / "live.css"]),
    "live.js": (
        "text/javascript",
        [*(_SHARED / name for name in ("dom.js", "scales.js", "chart.js")), _OWN / "live.js"],
    ),
}


@cache
def _file(name: str) -> tuple[str, bytes]:
    kind, parts = _FILES[name]
    return f"{kind}; charset=utf-8", b"".join(each.read_bytes() for each in parts)


class _Handler(RequestHandler):
    SUPPORTED_METHODS = ("GET",)

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        """Nothing is cached."""

    def log_exception(self, kind: Any, *details: Any) -> None:
        if kind.__module__.partition(".")[0] != "tornado":  # A bad request is its sender's affair.
            super().log_exception(kind, *details)

    def prepare(self) -> None:
        gate: Gate = self.settings["gate"]
        if not gate.knows(self.request.host_name):
            raise self._refusal(403, "this is not a name of this server; see --http-name")
        if not gate.admits(self.request.headers.get("Authorization", "")):
            self.set_header("WWW-Authenticate", 'Basic realm="netsim"')
            raise self._refusal(401, "give the token, as a bearer token or as any user's password")

    async def get(self, path: str) -> None:
        if path in _FILES:
            self._send(*_file(path))
        elif path == "state":
            self._send_json(self.settings["board"].state(await self._snapshot()))
        elif path == "metrics":
            await self._snapshot()
            encode, kind = choose_encoder(self.request.headers.get("Accept", ""))
            self._send(kind, encode(self.settings["metrics"]))
        elif path == "meters":
            await self._meters(self.get_argument("find", ""), self.get_argument("page", "0"))
        else:
            raise self._refusal(404, "the page is at / and the metrics are at /metrics")

    async def _snapshot(self) -> Snapshot:
        """A fresh one or, from a centre that is too busy, the last."""
        board: Board = self.settings["board"]
        end = time.monotonic() + _PATIENCE
        while (now := time.monotonic()) < end:
            board.looked = now
            if now - board.shown < _FRESH_SECONDS:
                break
            await asyncio.sleep(0.03)
        if not board.snapshot:
            raise self._refusal(503, "the centre is starting")
        return board.snapshot

    async def _meters(self, text: str, page: str) -> None:
        if not (page.isdecimal() and len(page) < 10):
            raise self._refusal(400, "a page is a number from 0")
        await self._snapshot()  # Until then the journal may not be there.
        try:
            found = await asyncio.get_running_loop().run_in_executor(
                None, self.settings["roster"].find, text, int(page)
            )
        except InputError as error:
            raise self._refusal(503, str(error)) from None
        self._send_json(found)

    def _send(self, kind: str, content: bytes) -> None:
        self.set_header("Content-Type", kind)
        self.write(content)

    def _send_json(self, content: dict[str, Any]) -> None:
        self._send("application/json", to_json(content, inf_nan_mode="null"))

    def _refusal(self, status: int, cause: str) -> Finish:
        self.set_status(status)
        self._send("text/plain; charset=utf-8", f"{cause}\n".encode())
        return Finish()


class _Server(HTTPServer):
    """Past its limit the oldest connection goes, so stalled ones keep nobody out."""

    streams: list[IOStream]

    def handle_stream(self, stream: IOStream, address: Any) -> None:
        self.streams = [*(each for each in self.streams if not each.closed()), stream]
        if len(self.streams) > MOST_CONNECTIONS:
            self.streams[0].close()
        super().handle_stream(stream, address)


@contextmanager
def serving(http: Http, board: Board) -> Iterator[str]:
    """Serve a board for the length of the block, and give the page's address."""
    gate = Gate(http)
    try:
        sockets = bind_sockets(http.port, http.host)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "not a host name"
        raise InputError(
            f"--http: cannot listen on port {http.port} of {http.host}: {cause}; choose another"
        ) from None
    application = Application(
        [(r"/(.*)", _Handler)],
        log_function=lambda _: None,
        gate=gate,
        board=board,
        roster=Roster(board),
        metrics=registry_of(board),
    )
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http.host, http.host)
    address = f"http://{f'[{host}]' if ':' in host else host}:{sockets[0].getsockname()[1]}/"
    stop: Future[None] = Future()
    thread = Thread(target=asyncio.run, args=[_serve(application, sockets, stop)], daemon=True)
    thread.start()
    try:
        yield address
    finally:
        stop.set_result(None)
        thread.join()


async def _serve(application: Application, sockets: list[socket], stop: Future[None]) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    server = _Server(
        application,
        idle_connection_timeout=_IDLE_SECONDS,
        body_timeout=_IDLE_SECONDS,
        max_body_size=_LONGEST_REQUEST,
        max_buffer_size=2 * _LONGEST_REQUEST,
    )
    server.streams = []
    server.add_sockets(sockets)
    await asyncio.wrap_future(stop)
    server.stop()
    await server.close_all_connections()
    # Tornado logs a traceback for each request that is cancelled, so let those that wait give up.
    application.settings["board"].shown = time.monotonic() + _PATIENCE
    if waiting := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(waiting, timeout=_PATIENCE)
