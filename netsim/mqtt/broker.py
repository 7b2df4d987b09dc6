"""Where a broker is, and how to log in to it."""

import os
import ssl
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from threading import Lock
from urllib.parse import unquote, urlsplit
from weakref import WeakKeyDictionary

from netsim.errors import InputError

UNANSWERED = "it does not answer in MQTT, and may expect TLS, WebSockets or a client certificate"
_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_SECURE, _WEBSOCKETS = ("mqtts", "wss"), ("ws", "wss")
_MAX_TOPIC, _MAX_CLIENT_ID = 1000, 200
_OUT_OF_DATE, _SELF_SIGNED, _OTHER_HOST = (9, 10), 18, (62, 64)
"""OpenSSL's X509_V_ERR codes."""

_claims: WeakKeyDictionary[object, tuple[tuple[str, int], str]] = WeakKeyDictionary()
_claiming = Lock()


@dataclass(frozen=True)
class Broker:
    """A broker's address and credentials. It holds the place of a password, never the password."""

    url: str
    """mqtt://[user@]host[:port], or ws:// with a path. mqtts:// and wss:// add verified TLS."""
    username: str | None = field(default=None, kw_only=True)
    password_file: Path | str | None = field(default=None, kw_only=True)
    password_variable: str = field(default="NETSIM_MQTT_PASSWORD", kw_only=True)
    """The environment variable that is read if there is a user name and no file."""
    ca: Path | str | None = field(default=None, kw_only=True)
    """Certificates to trust in place of the system's."""
    cert: Path | str | None = field(default=None, kw_only=True)
    key: Path | str | None = field(default=None, kw_only=True)
    client_id: str | None = field(default=None, kw_only=True)
    """By default a random one. Further connections of one process add a suffix."""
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
            path = parts.path.strip("/")
            if parts.scheme in _WEBSOCKETS and all("!" <= letter <= "~" for letter in path):
                path = ""
            extra = path or parts.query or parts.fragment or parts.port == 0
            usable = parts.scheme in _PORTS and (parts.hostname or "").encode("idna") and not extra
        except ValueError:
            usable = False
        if not usable:
            raise InputError(
                "a broker's URL must be mqtt://host:port or ws://host:port/path, "
                "or mqtts:// or wss:// for TLS"
            )
        if (self.ca or self.cert or self.key) and parts.scheme not in _SECURE:
            raise InputError(
                f"{self}: certificates are only used with TLS; write {parts.scheme}s://"
            )
        name = self.client_id
        if name is not None and not (0 < len(name) <= _MAX_CLIENT_ID and name.isprintable()):
            raise InputError(f"a client id must be 1 to {_MAX_CLIENT_ID} printable characters")
        if self.key and not self.cert:
            raise InputError(f"{self}: a key needs its certificate; add --cert")
        if not self.patience >= 0:
            raise InputError(f"patience must be 0 or more seconds, not {self.patience}")
        check_topic(self.prefix, "the topic prefix")
        if set(self.prefix) & set("+#$") or self.prefix.endswith("/"):
            raise InputError(f"the prefix {self.prefix!r} may not hold +, # or $, or end in /")

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"

    @property
    def endpoint(self) -> tuple[str, int]:
        """The host and the port."""
        parts = urlsplit(self.url)
        return str(parts.hostname), parts.port or _PORTS[parts.scheme]

    @property
    def websocket_path(self) -> str | None:
        """The URL's path, by default /mqtt, or None without WebSockets."""
        parts = urlsplit(self.url)
        return (parts.path or "/mqtt") if parts.scheme in _WEBSOCKETS else None

    def claim_id(self, owner: object) -> str | None:
        """`client_id`, with -2, -3 and so on if this process already uses it at this broker."""
        if self.client_id is None:
            return None
        with _claiming:
            taken = {name for place, name in _claims.values() if place == self.endpoint}
            names = (f"{self.client_id}-{n}" if n > 1 else self.client_id for n in count(1))
            name = next(name for name in names if name not in taken)
            _claims[owner] = self.endpoint, name
        return name

    def release_id(self, owner: object) -> None:
        """Free the id that `claim_id` gave."""
        with _claiming:
            _claims.pop(owner, None)

    def session_id(self, session: str) -> str:
        """The client id of a lasting session, which is the same in every run."""
        return f"{self.client_id}-{session[-8:]}" if self.client_id else session

    def unreachable(self, trouble: str) -> InputError:
        """The error for a first connection that failed."""
        return InputError(
            f"cannot reach the broker at {self}: {trouble}; "
            "check that it runs, and its host, port and scheme"
        )

    def refused(self, cause: str) -> InputError:
        """The error for a login or a certificate that failed."""
        return InputError(f"the broker at {self}: {cause}")

    def login_refused(self, reason: str) -> str:
        """The cause and the remedy, for the reason in a CONNACK."""
        if reason == "Client identifier not valid":
            return "it refused the client id; give one that it allows with --client-id"
        return (
            f"it refused the login {self._who} ({reason}); check the user name, the password "
            f"in {self.password_variable} or the password file, and any rule for --client-id"
        )

    def access_refused(self, access: str, topic: str) -> str:
        """The cause and the remedy, for a refusal to "read" or to "write"."""
        what = "a subscription to" if access == "read" else "a message on"
        return (
            f"the broker at {self} refused {what} {topic}; "
            f"in its access rules, allow {access} access to that topic {self._who}"
        )

    @property
    def _user(self) -> str | None:
        return unquote(urlsplit(self.url).username or "") or self.username

    @property
    def _who(self) -> str:
        return f"as {self._user!r}" if self._user else "without a user name"

    def topic(self, kind: str, name: str = "") -> str:
        """PREFIX/KIND/NAME."""
        return f"{self.prefix}/{kind}/{name}"

    def login(self) -> tuple[str | None, bytes | None]:
        """The user name and the password."""
        if not (name := self._user):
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
        if urlsplit(self.url).scheme not in _SECURE:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.ca:
                # Python 3.13 demands extensions that mosquitto-tls(7) does not give certificates.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            files = ", ".join(str(path) for path in (self.ca, self.cert, self.key) if path)
            raise InputError(
                f"{files}: expected PEM files with no passphrase, which `openssl pkey` removes "
                f"from a key: {error}"
            ) from None
        return context


def untrusted(error: ssl.SSLCertVerificationError) -> str:
    """The cause and the remedy, for a broker's certificate that failed verification."""
    remedy = "give the certificate of its authority with --ca"
    if error.verify_code in _OTHER_HOST:
        remedy = "use the host name in it, or issue one with this host in its subjectAltName"
    elif error.verify_code in _OUT_OF_DATE:
        remedy = "check this machine's clock, or renew the certificate"
    elif error.verify_code == _SELF_SIGNED:
        remedy = "give it with --ca or, if an authority signed it, give the two different subjects"
    return f"its certificate is not trusted ({error.verify_message}); {remedy}"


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
