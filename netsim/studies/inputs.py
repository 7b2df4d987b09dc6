"""A scenario's input files, known by their contents and not by where they lie."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from netsim.errors import InputError
from netsim.io.files import file_digest, file_stamp
from netsim.scenario.schema import Scenario


@dataclass(frozen=True)
class Input:
    path: Path
    stamp: tuple[int, ...]
    digest: str

    @classmethod
    def of(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"no such file: {path} (a path in a scenario file is relative to it)")
        return cls(path, file_stamp(path), file_digest(path))

    @property
    def name(self) -> str:
        """Its digest, with the suffixes that say how to read it."""
        return self.digest + "".join(self.path.suffixes[-2:])

    def check_unchanged(self) -> None:
        """Call this after reading: new contents must never be filed under the old name."""
        if file_stamp(self.path) != self.stamp and file_digest(self.path) != self.digest:
            raise InputError(f"{self.path} changed while the sweep was running; run it again")

    def read(self) -> bytes:
        contents = self.path.read_bytes()
        self.check_unchanged()
        return contents


def portable(scenario: Scenario, name_of: Callable[[Path], str]) -> dict[str, Any]:
    """What decides a scenario's results, with {"input": NAME} in place of every path."""

    def convert(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: convert(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [convert(item) for item in node]
        return {"input": name_of(node)} if isinstance(node, Path) else node

    return dict(convert(scenario.model_dump(exclude_none=True, exclude={"title", "sweep"})))


def restored(table: dict[str, Any], paths: Mapping[str, Path]) -> Scenario:
    """The scenario of a portable table, given where its inputs lie on this machine."""

    def convert(node: Any) -> Any:
        if isinstance(node, dict):
            if isinstance(node.get("input"), str) and node["input"] in paths:
                return paths[node["input"]]
            return {key: convert(value) for key, value in node.items()}
        return [convert(item) for item in node] if isinstance(node, list) else node

    return Scenario.model_validate(convert(table))
