"""The envelope of a keyed message, and the keys of a running program.

The cipher is AES-SIV (RFC 5297). It takes no nonce, so no reboot, resend, regrouped batch or
restored outbox can use one twice. It shows only whether two messages are the same throughout, and
each holds the time of its sealing.
"""

import hashlib
import logging
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from netsim.errors import InputError
from netsim.io.files import file_stamp

log = logging.getLogger(__name__)

SEALED = b"\x01"
"""The first byte of a sealed message. It cannot begin JSON."""
_HEADER = struct.Struct(">c4sQ")
"""That byte, the key's id, and a number. It is authenticated but not hidden."""
HEADER_SIZE, _MARK = _HEADER.size, SEALED[0]
MICROSECOND = 1e-6
CLOCK_TOLERANCE = 60.0
"""The seconds by which a sender's clock may be ahead."""

_SECONDS_BETWEEN_LOOKS = 0.2
_CIPHERS_KEPT = 16_384
"""Each takes kilobytes, and a fleet may have a million keys."""

Payload = bytes | bytearray
KeyTable = Mapping[str, Sequence[str]]


class Dropped(Exception):
    """A message that cannot be used. Its first argument is the reason that it is counted under."""


@lru_cache(_CIPHERS_KEPT)
def _cipher(secret: bytes) -> AESSIV:
    return AESSIV(secret)


class Key:
    """One key. A message's `place` is its topic without the prefix."""

    __slots__ = ("id", "secret")

    def __init__(self, digits: str) -> None:
        self.secret = bytes.fromhex(digits)
        self.id = hashlib.sha256(self.secret).digest()[:4]

    def seal(self, place: str, number: int, content: bytes) -> bytes:
        """The payload that carries `content`."""
        header = _HEADER.pack(SEALED, self.id, number)
        return header + _cipher(self.secret).encrypt(content, [header + place.encode()])


class Keys:
    """The keys that a program holds, by id on the wire. They follow their file while it runs."""

    def __init__(self, read: Callable[[], KeyTable] = dict, path: Path | None = None) -> None:
        self.path, self._read, self._looked = path, read, time.monotonic()
        self._stamp, self._table = self._file_stamp(), read()
        self._made: dict[str, dict[bytes, Key]] = {}
        self._newest: dict[str, Key] = {}
        self._offset: float | None = None

    def __contains__(self, holder: str) -> bool:
        return bool(self._table.get(holder))

    def refresh(self) -> None:
        """Read the file again if it has changed. Call it often. A bad file changes nothing."""
        if (now := time.monotonic()) - self._looked < _SECONDS_BETWEEN_LOOKS:
            return
        self._looked = now
        if (stamp := self._file_stamp()) == self._stamp:
            return
        self._stamp = stamp
        try:
            self._table, self._made = self._read(), {}
        except InputError as error:
            log.warning("%s; the keys stay as they were", error)
        else:
            log.info("took the keys in %s again", self.path)

    def newest(self, holder: str) -> Key:
        """The key to seal with. A sender that is revoked goes on with its last, and is dropped."""
        if keys := self._of(holder):
            self._newest[holder] = next(reversed(keys.values()))
        return self._newest[holder]

    def require(self, holder: str, name: str | None = None) -> None:
        """Refuse to start a sender that has no key."""
        if holder not in self:
            state = "is revoked" if holder in self._table else "has no key"
            raise InputError(
                f"{self.path or 'the keyring'}: {name or holder} {state} here; give --keyring its "
                "own part, or make it a key with `netsim mqtt keys FILE --add ID`"
            )
        self.newest(holder)

    def open(self, holder: str, place: str, payload: Payload) -> tuple[Key, int, bytes]:
        """The key, number and content of a holder's message. It raises `Dropped` for any other."""
        header = bytes(payload[:HEADER_SIZE])
        if len(header) < HEADER_SIZE or header[0] != _MARK:
            raise Dropped("unsealed", "the scenario is keyed; give its sender the same, and a key")
        _, key_id, number = _HEADER.unpack(header)
        if (key := (self._made.get(holder) or self._of(holder)).get(key_id)) is None:
            if holder in self._table and holder not in self:
                raise Dropped("revoked")
            raise Dropped("wrong_key", "its key is not here; give both sides the same keyring")
        try:
            content = _cipher(key.secret).decrypt(payload[HEADER_SIZE:], [header + place.encode()])
        except InvalidTag:
            raise Dropped("forged", "it was altered, or sealed for another topic") from None
        return key, number, content

    def now(self) -> int:
        """Microseconds since 1970: by the centre's clock once it has answered."""
        seconds = time.time() if self._offset is None else time.monotonic() + self._offset
        return max(0, int(seconds / MICROSECOND))

    def set_clock(self, microseconds: int) -> None:
        """Take the centre's time."""
        self._offset = microseconds * MICROSECOND - time.monotonic()

    def _of(self, holder: str) -> dict[bytes, Key]:
        if (keys := self._made.get(holder)) is None:
            keys = self._made[holder] = {k.id: k for k in map(Key, self._table.get(holder, ()))}
        return keys

    def _file_stamp(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            return file_stamp(self.path) if self.path else None
        return None
