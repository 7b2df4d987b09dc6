"""Meters' secret keys, as they are stored."""

import secrets
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import ConfigDict, Field

from netsim.errors import InputError, suggestion
from netsim.io.files import Stored

CENTRE = "/centre"
"""The name of the key for what centres publish. No sensor's id has a slash."""

_KEY_BYTES = 32
_Key = Annotated[str, Field(pattern=f"^[0-9a-fA-F]{{{2 * _KEY_BYTES}}}$")]


class Keyring(Stored):
    """Each meter's keys in hexadecimal, the newest last. A revoked meter has none."""

    KIND = "keyring"
    model_config = ConfigDict(hide_input_in_errors=True)

    keys: dict[str, tuple[_Key, ...]] = Field(repr=False)

    @classmethod
    def generate(cls, meters: Iterable[str]) -> Self:
        """A random key for each meter, and one for the centre."""
        return cls(keys={}).added([*meters, CENTRE])

    def named(self, patterns: Sequence[str]) -> list[str]:
        """The meters with these ids, or that match these globs."""
        found: list[str] = []
        for pattern in patterns:
            matches = (n for n in self.keys if n != CENTRE and fnmatchcase(n, pattern))
            if not (names := [pattern] if pattern in self.keys else list(matches)):
                raise InputError(f"there is no meter {pattern!r}; {suggestion(pattern, self.keys)}")
            found += names
        return list(dict.fromkeys(found))

    def added(self, meters: Sequence[str]) -> Self:
        """With a first key for each of these new or revoked meters."""
        if known := [name for name in meters if self.keys.get(name)]:
            raise InputError(f"{known[0]} has a key already; to give it another, use --rotate")
        return self._with({name: (secrets.token_hex(_KEY_BYTES),) for name in meters})

    def rotated(self, meters: Sequence[str]) -> Self:
        """With a new key for each of these. The old ones still count, and the revoked stay so."""
        names = [name for name in self.named(meters) if self.keys[name]]
        if revoked := [name for name in meters if self.keys.get(name) == ()]:
            raise InputError(f"{revoked[0]} is revoked; to give it a key again, use --add")
        return self._with({n: (*self.keys[n], secrets.token_hex(_KEY_BYTES)) for n in names})

    def retired(self, meters: Sequence[str]) -> Self:
        """With only the newest key of each of these."""
        return self._with({name: self.keys[name][-1:] for name in self.named(meters)})

    def revoked(self, meters: Sequence[str]) -> Self:
        """With no key for these."""
        if CENTRE in meters:
            raise InputError(f"the centre needs a key; use --rotate {CENTRE} --retire {CENTRE}")
        return self._with(dict.fromkeys(self.named(meters), ()))

    def part(self, meters: Sequence[str]) -> Self:
        """The keys of these alone."""
        return type(self)(keys={name: self.keys[name] for name in self.named(meters)})

    def _with(self, changes: dict[str, tuple[str, ...]]) -> Self:
        return self.model_copy(update={"keys": self.keys | changes})
