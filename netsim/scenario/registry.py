"""Which sensors a scenario has, by id. It costs the same for ten sensors or ten million."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple
from urllib.parse import quote

from netsim.errors import InputError

MAX_CHOSEN = 1_000_000


class Group(NamedTuple):
    """A group as the wire sees it. Journals store these fields in this order."""

    name: str
    size: int
    levels: int = 2
    side: int = 0
    """How many side readings each centre has for one symbol."""
    home: bool = False
    """Whether it is one home, whose id is its name and whose reports carry time slots."""
    ids: Sequence[str] = ()
    """Its sensors' own ids, in place of NAME-0, NAME-1 and so on."""


def home_id(meter: str) -> str:
    """A meter's name as an id, which must be one level of a topic.

    >>> home_id("Flat 3/B #1")
    'Flat 3%2FB %231'
    """
    return re.sub(r"[%/+#\x00-\x1f\x7f-\x9f]", lambda found: quote(found[0], safe=""), meter)


class SensorRegistry:
    """The sensors' ids, their groups, and their numbers from 0 in the scenario's order."""

    def __init__(self, groups: Iterable[Group]) -> None:
        self.groups = list(groups)
        self.firsts = [0, *accumulate(group.size for group in self.groups)]
        """The number of each group's first sensor, and last of all the number of sensors."""
        self._by_name = {group.name: number for number, group in enumerate(self.groups)}
        self._places = {
            sensor: (number, index)
            for number, group in enumerate(self.groups)
            for index, sensor in enumerate([group.name] if group.home else group.ids)
        }

    def __len__(self) -> int:
        return self.firsts[-1]

    def __str__(self) -> str:
        spans = [
            ", ".join([*group.ids[:4], *["..."] * (group.size > 4)])
            if group.ids
            else self.id_of(first) + f" to {self.id_of(first + group.size - 1)}" * (group.size > 1)
            for first, group in zip(self.firsts, self.groups[:5], strict=False)
        ]
        return ", ".join(spans) + ", ..." * (len(self.groups) > 5)

    def difference(self, other: "SensorRegistry") -> str | None:
        """How its groups differ from another's, in more than their members."""
        own, others = ([group.name for group in each.groups] for each in (self, other))
        if own != others:
            odd = next(
                pair for pair in zip_longest(own, others, fillvalue="none") if pair[0] != pair[1]
            )
            return f"it has the group {odd[0]} where the scenario has {odd[1]}"
        for group, new in zip(self.groups, other.groups, strict=True):
            if group[2:5] != new[2:5]:
                return (
                    f"{group.name} has {group.levels} symbols and {group.side} side readings, "
                    f"not {new.levels} and {new.side}"
                )
        return None

    def _numbered(self, sensor: str) -> tuple[int, int] | None:
        """The group and index of NAME-INDEX. An id has one spelling: meter-07 is unknown."""
        name, _, digits = sensor.rpartition("-")
        number = self._by_name.get(name)
        if number is None or len(digits) > 8 or not digits.isdecimal():
            return None
        index, group = int(digits), self.groups[number]
        known = str(index) == digits and index < group.size and not (group.ids or group.home)
        return (number, index) if known else None

    def group_of(self, sensor: str) -> int | None:
        """The number of a sensor's group; None if there is no such sensor."""
        place = self._places.get(sensor) or self._numbered(sensor)
        return place[0] if place else None

    def ambiguous_id(self) -> str | None:
        """An id that also names another sensor or a group, if there is one."""
        for number, group in enumerate(self.groups):
            for sensor in group.ids:
                its_group = self._by_name.get(sensor, number) == number and group.size == 1
                other_group = sensor in self._by_name and not its_group
                if self._places[sensor][0] != number or self._numbered(sensor) or other_group:
                    return sensor
        return None

    def require(self, sensor: str) -> int:
        """The same, for an id that must be known."""
        if (group := self.group_of(sensor)) is None:
            raise InputError(f"the scenario has no sensor {sensor!r}; its sensors are {self}")
        return group

    def ids(self, group: int) -> Iterator[str]:
        """The ids of one group's sensors."""
        name, size, *_, home, own = self.groups[group]
        return iter(own) if own else (name if home else f"{name}-{index}" for index in range(size))

    def id_of(self, number: int) -> str:
        """The id of the sensor with this number."""
        group = self.groups[place := bisect_right(self.firsts, number) - 1]
        index = number - self.firsts[place]
        return (
            group.ids[index] if group.ids else group.name if group.home else f"{group.name}-{index}"
        )

    def numbers(self, name: str) -> slice:
        """The numbers of a group's sensors, or of the one with this id."""
        if (group := self._by_name.get(name)) is not None:
            return slice(self.firsts[group], self.firsts[group + 1])
        if not (place := self._places.get(name) or self._numbered(name)):
            raise InputError(f"there is no sensor or group {name!r}; the sensors are {self}")
        return slice(first := self.firsts[place[0]] + place[1], first + 1)

    def choose(self, names: Sequence[str]) -> dict[str, int]:
        """The group of each sensor that is named, by its id or its group's name. None means all."""
        names = names or list(self._by_name)
        size = sum(self.groups[self._by_name[n]].size for n in set(names) & set(self._by_name))
        if size > MAX_CHOSEN:
            raise InputError(
                f"{size:,} sensors in one process are over the limit of {MAX_CHOSEN:,}"
            )
        chosen: dict[str, int] = {}
        for name in names:
            if (group := self._by_name.get(name)) is None:
                chosen[name] = self.require(name)
            else:
                chosen |= dict.fromkeys(self.ids(group), group)
        return chosen
