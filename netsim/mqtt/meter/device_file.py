"""A gateway's devices, from a TOML file."""

import tomllib
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from netsim.errors import InputError, suggestion
from netsim.io.files import user_path
from netsim.mqtt.meter.device import Device
from netsim.mqtt.meter.routing import Route, Router

_NOT_IN_FILES = {
    "broker": "all devices share one broker, which --from-broker names",
    "decoder": "a decoder is a Python function, so pass it to mqtt.read_devices",
}


def read_devices(path: Path | str, **defaults: Any) -> list[Route]:
    """The meter and the `Device` of each [[devices]] table, as `gateway` takes them.

    A key at the top of the file applies to every device without its own, and `defaults` to every
    device for which the file says nothing.
    """
    try:
        shared, routes = tomllib.loads(user_path(path).read_text("utf-8-sig")), []
    except OSError as error:
        raise InputError(f"{path}: cannot read the devices: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8: {error}") from None
    tables = shared.pop("devices", None)
    where = ""
    try:
        if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
            raise InputError("expected a [[devices]] table for each device, with topic and meter")
        _check(shared)
        for number, own in enumerate(tables):
            where = f"devices.{number}: "
            _check(own)
            settings = defaults | shared | own
            if "topic" not in settings:
                raise InputError("it needs a topic")
            routes.append((settings.pop("meter", None), Device(**settings)))
            Router(routes[-1:])
        where = ""
        Router(routes)
    except InputError as error:
        raise InputError(f"{path}: {where}{error}") from None
    return routes


@cache
def _types() -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(Device)
    names = [field.name for field in fields(Device) if field.init]
    types = {name: TypeAdapter(hints[name]) for name in names if name not in _NOT_IN_FILES}
    return types | {"meter": TypeAdapter(str)}


def _check(table: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in _types():
            remedy = _NOT_IN_FILES.get(key) or suggestion(key, _types())
            raise InputError(f"{key}: unknown key; {remedy}")
        try:
            _types()[key].validate_python(value, strict=True)
        except ValidationError as error:
            raise InputError(f"{key}: {error.errors()[0]['msg']}, not {value!r:.80}") from None
