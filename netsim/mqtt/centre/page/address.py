"""Where the page listens, and whom it answers."""

import base64
import hmac
import ipaddress
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from netsim.errors import InputError
from netsim.io.files import user_path

TOKEN_VARIABLE = "NETSIM_HTTP_TOKEN"
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Http:
    """Where to serve the live page and /metrics. Port 0 takes a free one.

    Any `host` but loopback needs a token, from `token_file` or else NETSIM_HTTP_TOKEN. `names` are
    further host names by which it is reached.
    """

    port: int
    host: str = "127.0.0.1"
    token_file: Path | str | None = None
    names: Sequence[str] = ()

    def __post_init__(self) -> None:
        if type(self.port) is not int or not 0 <= self.port <= 65_535:
            raise InputError(f"--http: a port is a number up to 65535, not {self.port!r}")

    @classmethod
    def of(cls, address: Self | int | str) -> Self:
        """From a port, or from text such as 8080 or 0.0.0.0:8080."""
        if not isinstance(address, str):
            return cls(address) if isinstance(address, int) else address
        host, _, port = address.rpartition(":")
        if not (port.isdecimal() and len(port) < 9):
            raise InputError(f"--http takes PORT or HOST:PORT, not {address!r:.80}")
        return cls(int(port), host.strip("[]") or cls.host)


class Gate:
    """Which requests may see the decisions."""

    def __init__(self, http: Http) -> None:
        self._token, self._local = _token(http), http.host in _LOOPBACK
        if not (self._token or self._local):
            raise InputError(
                f"--http on {http.host} would show the decisions to others, so it needs a token: "
                f"put one in {TOKEN_VARIABLE} or in --http-token-file"
            )
        if http.names and not self._token:
            raise InputError(f"--http-name is for other machines, so set {TOKEN_VARIABLE} too")
        machine = socket.gethostname()
        own = () if self._local else (http.host, machine, f"{machine}.local")
        named = [http.names] if isinstance(http.names, str) else http.names
        self._names = {name.lower() for name in (*_LOOPBACK, *own, *named)}

    def knows(self, host: str) -> bool:
        """Whether a Host header names this server. Another site may point its own name here."""
        if (name := host.lower().strip("[]")) in self._names:
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return not self._local

    def admits(self, authorization: str) -> bool:
        """Whether that header has the token: as a bearer's, or as any user's password."""
        scheme, _, credentials = authorization.partition(" ")
        given = credentials.strip().encode()
        if scheme.lower() == "basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                given = b""
        return not self._token or hmac.compare_digest(given, self._token)


def _token(http: Http) -> bytes:
    source = http.token_file or TOKEN_VARIABLE
    try:
        text = (
            user_path(source).read_text("utf-8-sig")
            if http.token_file
            else os.getenv(TOKEN_VARIABLE)
        )
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "not UTF-8 text")
        raise InputError(f"{source}: cannot read the token: {cause}") from None
    token = (text or "").strip()
    sound = len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()
    if (token or http.token_file) and not sound:
        raise InputError(
            f"{source}: a token is one line of at least {_SHORTEST_TOKEN} ASCII characters, as "
            "from `openssl rand -hex 16`"
        )
    return token.encode()
