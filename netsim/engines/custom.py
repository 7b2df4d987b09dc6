"""`netsim.Custom`: a user's own parts, and the checks on what they give back."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from agents.centre import FusionCentre
from agents.packet import SYMBOL_MASK
from agents.sensor import Encoder
from netsim.errors import InputError, suggestion
from netsim.scenario.model import Model
from netsim.scenario.registry import Group

if TYPE_CHECKING:
    import simpy

    from netsim.engines.simpy.sensor import Sensor
    from netsim.engines.simpy.world import World


@dataclass(frozen=True)
class Custom:
    """A user's own parts. Each driver takes those that it has a place for.

    `netsim.run` takes them all, on the SimPy engine. `fuse` and `replay` take the detectors, and a
    gateway takes its group's encoder.
    """

    sources: Mapping[str, "Callable[[Sensor, int, float], float]"] = field(default_factory=dict)
    """By group name: a function from (sensor, hypothesis, uniform number) to a reading."""
    detectors: Mapping[str, Callable[[], FusionCentre]] = field(default_factory=dict)
    """By centre name: makes a centre, for each trial and afresh after each decision."""
    processes: Sequence["Callable[[World], object]"] = ()
    """Functions of the `World`, called as each trial starts. A generator becomes a process."""
    encoders: Mapping[str, Callable[[Encoder], Encoder]] = field(default_factory=dict)
    """By group name, or "meters": makes one sensor's encoder from the scenario's own."""
    mac: "Callable[[Sensor], object] | None" = None
    """A process of a `Sensor` that runs before each try. It ends to send; False gives up."""
    environment: "Callable[[], simpy.Environment] | None" = None
    """Makes each trial's SimPy environment."""

    def check(self, model: Model) -> None:
        """Refuse parts that have no place in this model."""
        if model.homes and self.sources:
            raise InputError("homes play meters.readings, so they take no source; use an encoder")
        names = dict.fromkeys(group.name for group in model.groups)
        _check_named("sources", self.sources, names, "sensor", "hypothesis", "uniform")
        _check_named("encoders", self.encoders, names, "usual_encoder")
        if isinstance(self.processes, Mapping) or not isinstance(self.processes, Collection):
            raise InputError(f"processes is a list of functions, not {self.processes!r:.60}")
        for process in self.processes:
            _check_part("each of processes", process, "world")
        if self.mac is not None:
            _check_part("mac", self.mac, "sensor")
        if self.environment is not None:
            _check_part("environment", self.environment)
        self.check_centres(model.scenario.centres)

    def check_centres(self, names: Iterable[str]) -> None:
        """Refuse detectors for other centres than these."""
        _check_named("detectors", self.detectors, names)


def as_custom(given: object) -> Custom:
    """What a user gave as `custom=`, if it is a `Custom` or nothing."""
    if given and not isinstance(given, Custom):
        raise InputError(
            'custom is a netsim.Custom, as in netsim.Custom(detectors={"lfc": YourClass}), '
            f"not {given!r:.60}"
        )
    return given if isinstance(given, Custom) else Custom()


def _check_named(key: str, parts: object, known: Iterable[str], *arguments: str) -> None:
    what = "centre" if key == "detectors" else "sensor group"
    if not isinstance(parts, Mapping):
        raise InputError(f"{key} is a dict by the name of a {what}, not {parts!r:.60}")
    for name, part in parts.items():
        if name not in known:
            raise InputError(f"there is no {what} {name!r}; {suggestion(name, known)}")
        _check_part(f"{key}[{name!r}]", part, *arguments)


def _check_part(label: str, part: object, *arguments: str) -> None:
    if not callable(part):
        raise InputError(f"for {label}, give a class or a function, not an instance: {part!r:.60}")
    try:
        with suppress(ValueError):  # Compiled functions may show no signature.
            inspect.signature(part, follow_wrapped=False).bind(*arguments)
    except TypeError as error:
        call = f"{getattr(part, '__name__', 'part')}({', '.join(arguments)})"
        raise InputError(f"{label} is called as {call}: {error}") from None


def checked_symbols(symbols: Any, group: Group) -> Sequence[int]:
    """What a user's encoder returned, if it is a list of the group's symbols or None."""
    mask = SYMBOL_MASK if group.home else -1
    listed = list(symbols) if isinstance(symbols, Iterable) else [] if symbols is None else [None]
    listed = [s.item() if isinstance(s, np.generic) else s for s in listed]
    if not all(isinstance(s, int) and s >= 0 and s & mask < group.levels for s in listed):
        raise InputError(
            f"an encoder returned {symbols!r:.60}, not a list of symbols below {group.levels}"
        )
    if group.home and any(s <= SYMBOL_MASK for s in listed):  # type: ignore[operator]
        raise InputError(
            f"an encoder returned {symbols!r:.60}, but a home's symbol carries its slot; "
            "return what the usual encoder gave"
        )
    return list(map(int, listed))  # type: ignore[arg-type]
