"""What every table of a scenario has in common: its strictness and its kinds of value."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from netsim.errors import suggestion

_ELSEWHERE = {
    "duty_cycle": "in a group of sensors, airtime_share limits sending, and listen_share is the "
    "time spent listening"
}


_PURE_NUMBERS = ("probability", "correlation", "reading's unit", "SF", "share of")


@dataclass(frozen=True)
class Label:
    """What a quantity is called, and its unit. As a key's annotation, {} is its table's name."""

    name: str
    unit: str = ""
    proper: bool = False
    """Whether the name starts with a user's own word, whose case must stay."""

    @property
    def title(self) -> str:
        """The name, as it starts a line."""
        return self.name if self.proper else self.name[:1].upper() + self.name[1:]

    @property
    def heading(self) -> str:
        """For an axis or a column.

        >>> Label("airtime", "s").heading, Label("number of sensors", "sensors").heading
        ('Airtime (s)', 'Number of sensors')
        """
        said = not self.unit or self.unit in self.name.split()
        return self.title if said else f"{self.title} ({self.unit})"

    @property
    def suffix(self) -> str:
        """The unit as it follows a number; nothing for a pure number."""
        return "" if not self.unit or self.unit.startswith(_PURE_NUMBERS) else f" {self.unit}"

    def amount(self, number: str) -> str:
        """A number with its unit, if that is one that follows numbers.

        >>> Label("limit", "retries").amount("1"), Label("loss", "probability").amount("0.1")
        ('1 retry', '0.1')
        """
        one = re.sub(r"(?<=\w\w)s$", "", re.sub("ies$", "y", self.suffix))
        return number + (one if number == "1" else self.suffix)


class Table(BaseModel):
    """An immutable table that refuses NaN, infinity and keys that it does not know."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config["extra"] == "forbid":
            for key in table:
                if key not in cls.model_fields:
                    hint = _ELSEWHERE.get(key) or suggestion(str(key), cls.model_fields)
                    raise ValueError(f"unknown key {key!r}; {hint}")
        return table


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _check_name(name: str) -> str:
    # Names become MQTT topic levels and parts of dotted keys.
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w([\w -]{0,62}\w)?", name):
        raise ValueError(
            f"{name!r} is not a usable name: use up to 64 letters, digits and '_', "
            "with '-' or spaces between them"
        )
    return name


def _existing_file(path: Path, info: ValidationInfo) -> Path:
    found: Path = (info.context or {}).get("folder", Path()) / path.expanduser()
    if not found.is_file():
        raise ValueError(f"no such file: {found} (a path in a scenario file is relative to it)")
    return found.resolve()


Number = Annotated[float, BeforeValidator(_refuse_booleans)]
Whole = Annotated[int, BeforeValidator(_refuse_booleans)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Seconds = Annotated[Number, Field(ge=0, le=1e7)]
Name = Annotated[str, AfterValidator(_check_name)]
InputFile = Annotated[Path, AfterValidator(_existing_file)]
