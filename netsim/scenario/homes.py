"""The keys of `[meters]`: real homes' readings, a trained fault model, and faults to inject."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from agents.meters.faults import fault_named
from netsim.scenario.base import InputFile, Label, Table
from netsim.scenario.sensors import Hardware


def _iso_text(value: Any) -> str:
    """TOML has dates of its own, so the quotes may be left out."""
    text = value.isoformat() if isinstance(value, date) else value
    try:
        datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise ValueError(f"expected a date such as 2024-07-01, not {value!r:.60}") from None
    return str(text)


def _beside_the_scenario(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


def _known_fault(kind: str) -> str:
    fault_named(kind)
    return kind


Moment = Annotated[str, BeforeValidator(_iso_text)]


class MeterFault(Table):
    """One of the audit's faults, which lasts from a set time to the end."""

    home: Annotated[str, Field(coerce_numbers_to_str=True), Label("home of {}")]
    """The meter's id."""
    kind: Annotated[str, AfterValidator(_known_fault)]
    """shuffled, stuck, zeroed, halved, doubled, swapped, reversed, dead, intermittent, dropouts,
    or a scaling such as "20% low" or "50% high"."""
    at: Annotated[Moment | None, Label("start of {}")] = None
    """A date or a time on the home's clock. By default, the start."""


class MeterColumns(Table):
    """Settles an ambiguous meter file, as the options of `netsim meters inspect` do."""

    value: str | None = None
    time: str | None = None
    meter: str | None = None
    where: tuple[str, ...] | None = None
    wide: bool | None = None
    running_total: bool | None = None
    """As `--register`."""
    dates: str | None = None
    decimal: str | None = None
    timezone: str | None = None
    sheet: str | None = None


class Meters(Hardware):
    """Homes that each send one bit a slot to a centre, which looks for faulty meters."""

    model: Annotated[InputFile, Label("fault model")]
    """A file that `netsim meters train` wrote."""
    readings: Annotated[Path, AfterValidator(_beside_the_scenario)] | None = None
    """A meter file. Only `netsim run` and `netsim mqtt meters` need it, or open it."""
    start: Moment | None = None
    """Earlier readings are left out, and windows count from this day."""
    end: Moment | None = None
    """Readings from this date or time on are left out."""
    faults: Annotated[tuple[MeterFault, ...], Field(max_length=10_000), Label("fault")] = ()
    read: MeterColumns = Field(default_factory=MeterColumns)
