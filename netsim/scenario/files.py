"""Reading and writing scenarios as TOML."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from netsim.errors import InputError
from netsim.scenario.messages import explain
from netsim.scenario.overrides import overridden
from netsim.scenario.schema import Scenario
from netsim.scenario.shipped import locate

MAX_FILE_BYTES = 10_000_000


ScenarioLike = Scenario | str | Path
"""A scenario, the path of its file, or the name of a shipped one."""


def load(scenario: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """A checked scenario, with `overrides` such as {"network.loss": 0.1} applied."""
    table, folder = read_table(scenario)
    with naming(scenario):
        return validated(overridden(table, overrides or {}), folder)


def read_table(scenario: ScenarioLike) -> tuple[dict[str, Any], Path]:
    """The scenario as unchecked data, and the folder that its paths are relative to."""
    if isinstance(scenario, Scenario):
        return as_table(scenario), Path()
    path = locate(scenario)
    return _read(path), path.parent


def validated(table: dict[str, Any], folder: Path) -> Scenario:
    """The scenario of a table whose paths are relative to `folder`."""
    try:
        return Scenario.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        raise InputError(explain(error, table)) from None


@contextmanager
def naming(scenario: ScenarioLike) -> Iterator[None]:
    """Put the scenario's name in front of any InputError."""
    try:
        yield
    except InputError as error:
        label = "scenario" if isinstance(scenario, Scenario) else scenario
        raise InputError(f"{label}: {error}") from None


def as_table(scenario: Scenario) -> dict[str, Any]:
    """The scenario as plain data, with every default written out."""
    unused = {"sensors", "test"} if scenario.meters else set()
    return scenario.model_dump(mode="json", exclude_none=True, exclude=unused)


def as_toml(scenario: Scenario) -> str:
    return tomli_w.dumps(as_table(scenario))


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a scenario file may hold at most {MAX_FILE_BYTES:,} bytes")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text, which TOML requires; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: its lists or tables are nested too deeply") from None
