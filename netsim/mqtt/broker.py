"""Where a broker is, and how to log in to it."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from netsim.errors import InputError

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MAX_TOPIC = 1000


@dataclass(frozen=True)
class Broker:
    """A broker's address and credentials. It holds the place of a password, never the password."""

    url: str
    """mqtt://[user@]host[:port], or mqtts:// for TLS, which is always verified."""
    username: str | None = field(default=None, kw_only=True)
    password_file: Path | str | None = field(default=None, kw_only=True)
    password_variable: str = field(default="NETSIM_MQTT_PASSWORD", kw_only=True)
    """The environment variable that is read if there is a user name and no file."""
    ca: Path | str | None = field(default=None, kw_only=True)
    """Certificates to trust in place of the system's."""
    cert: Path | str | None = field(default=None, kw_only=True)
    key: Path | str | None = field(default=None, kw_only=True)
    prefix: str = field(default="netsim", kw_only=True)
    patience: float = field(default=5.0, kw_only=True)
    """Seconds to keep trying for the first connection. Later ones are tried for ever."""

    def __post_init__(self) -> None:
        # No message quotes the URL, which may hold a password.
        if ":" in self.url.rpartition("@")[0].split("://")[-1]:
            raise InputError(
                "a password in the broker's URL is visible to every user of this machine; "
                f"put it in {self.password_variable} or in a password file"
            )
        try:
            parts = urlsplit(self.url)
            extra = parts.path.strip("/") or parts.query or parts.fragment or parts.port == 0
            usable = parts.scheme in _PORTS and (parts.hostname or "").encode("idna") and not extra
        except ValueError:
            usable = False
        if not usable:
            raise InputError("a broker's URL must be mqtt://host:port or mqtts://host:port")
        if (self.ca or self.cert or self.key) and parts.scheme != "mqtts":
            raise InputError(f"{self}: certificates are only used with TLS; write mqtts://")
        if self.key and not self.cert:
            raise InputError(f"{self}: a key needs its certificate; add --cert")
        if not self.patience >= 0:
            raise InputError(f"patience must be 0 or more seconds, not {self.patience}")
        check_topic(self.prefix, "the topic prefix")
        if set(self.prefix) & set("+#$") or self.prefix.endswith("/"):
            raise InputError(f"the prefix {self.prefix!r} may not hold +, # or $, or end in /")

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    @property
    def endpoint(self) -> tuple[str, int]:
        """The host and the port."""
        parts = urlsplit(self.url)
        return str(parts.hostname), parts.port or _PORTS[parts.scheme]

    def topic(self, kind: str, name: str = "") -> str:
        """PREFIX/KIND/NAME."""
        return f"{self.prefix}/{kind}/{name}"

    def login(self) -> tuple[str | None, bytes | None]:
        """The user name and the password."""
        name = unquote(urlsplit(self.url).username or "") or self.username
        if not name:
            if self.password_file:
                raise InputError(f"{self}: a password needs a user name; write user@ in the URL")
            return None, None
        if not self.password_file:
            return name, os.fsencode(os.environ.get(self.password_variable, "")) or None
        try:
            return name, Path(self.password_file).read_text("utf-8-sig").rstrip("\n").encode()
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "not UTF-8 text")
            raise InputError(f"{self.password_file}: cannot read the password: {cause}") from None

    def tls(self) -> ssl.SSLContext | None:
        """A context that verifies the broker, or None without TLS."""
        if urlsplit(self.url).scheme != "mqtts":
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            files = ", ".join(str(path) for path in (self.ca, self.cert, self.key) if path)
            raise InputError(f"{files}: expected PEM files with no passphrase: {error}") from None
        return context


def as_broker(broker: Broker | str) -> Broker:
    """The broker of a URL, or the one that is given."""
    return Broker(broker) if isinstance(broker, str) else broker


def check_topic(topic: str, what: str) -> None:
    """Refuse what MQTT does not allow as a topic filter."""
    if not (0 < len(topic) <= _MAX_TOPIC and topic.isprintable()):
        raise InputError(f"{what} must be 1 to {_MAX_TOPIC} printable characters")
    levels = topic.split("/")
    if "#" in levels[:-1] or any(len(level) > 1 and set(level) & set("+#") for level in levels):
        raise InputError(f"{what} {topic!r}: + and # must fill a level, and # must come last")
