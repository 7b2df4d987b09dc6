"""Which meters a topic feeds, and the subscriptions that bring each message once."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from netsim.errors import InputError
from netsim.mqtt.meter.device import Device

ID = "{id}"
"""Stands for the meter's id in a topic pattern."""

Route = tuple[str | None, Device]
"""A meter's name and its device. With no name, the device's topic is a pattern."""


class Router:
    """Finds the meters of a topic. One that a route names is never also fed by a pattern."""

    def __init__(self, routes: Iterable[Route]) -> None:
        self.named: dict[str, Device] = {}
        self.patterns: list[tuple[re.Pattern[str], Device]] = []
        self._exact: dict[str, list[tuple[str, Device]]] = {}
        self._wild: list[tuple[re.Pattern[str], str, Device]] = []
        for meter, device in routes:
            _check(meter, device.topic)
            if meter is None:
                self.patterns.append((_expression(device.topic), device))
                continue
            if meter in self.named:
                raise InputError(
                    f"{self.named[meter].topic} and {device.topic} would both report as {meter}; "
                    "give each device a meter of its own"
                )
            self.named[meter] = device
            if is_wild(device.topic):
                self._wild.append((_expression(device.topic), meter, device))
            else:
                self._exact.setdefault(_unshared(device.topic), []).append((meter, device))
        self.devices = [*self.named.values(), *(device for _, device in self.patterns)]
        if not self.devices:
            raise InputError("a gateway needs at least one device")
        self.subscriptions = _subscriptions(_filter(device.topic) for device in self.devices)

    def find(self, topic: str) -> list[tuple[str, Device]]:
        """The names of the meters that a topic feeds, with their devices."""
        wild = [(meter, device) for form, meter, device in self._wild if form.fullmatch(topic)]
        if named := self._exact.get(topic, []) + wild:
            return named
        for form, device in self.patterns:
            if (found := form.fullmatch(topic)) and found[1] not in self.named:
                return [(found[1], device)]
        return []


def is_wild(topic: str) -> bool:
    """Whether a filter has a wildcard, and so may match several devices."""
    return "+" in topic or "#" in topic


def _check(meter: str | None, topic: str) -> None:
    if topic.count(ID) > 1:
        raise InputError(f"the topic {topic!r} may hold {ID} only once; write + for the others")
    if meter is None and ID not in topic:
        raise InputError(
            f"which meter does {topic!r} report as? Name the meter, or put {ID} where the topic "
            "holds its id"
        )
    if meter is not None and ID in topic:
        raise InputError(f"the topic {topic!r} gives each meter's id; do not also name {meter}")


def _filter(topic: str) -> str:
    """
    >>> _filter("shellies/em-{id}/power")
    'shellies/+/power'
    """
    return "/".join("+" if ID in level else level for level in topic.split("/"))


def _unshared(topic: str) -> str:
    """Messages of a shared subscription come without its first two levels."""
    return re.sub(r"^\$share/[^/]+/", "", topic)


def _expression(topic: str) -> re.Pattern[str]:
    text = re.escape(_unshared(topic))
    for old, new in ((ID, "([^/]+)"), ("/#", "(?:/.*)?"), ("#", ".*")):
        text = text.replace(re.escape(old), new)
    return re.compile(text.replace(r"\+", "[^/]*"), re.DOTALL)


def _subscriptions(filters: Iterable[str]) -> list[str]:
    """A broker may send a message once for each filter that matches, so none may overlap.

    >>> _subscriptions(["a/1/x", "a/+/x", "b", "a/2/+"])
    ['a/+/+', 'b']
    """
    unique = list(dict.fromkeys(filters))
    wide: list[str] = []
    pending = list(filter(is_wild, unique))
    while pending:
        one = pending.pop()
        other = next((each for each in wide if _cover(one, each)), None)
        if other is None:
            wide.append(one)
        else:
            wide.remove(other)
            pending.append(_cover(one, other))
    exact = [one for one in unique if not (is_wild(one) or any(_cover(one, w) for w in wide))]
    return sorted(wide + exact)


def _cover(one: str, other: str) -> str:
    """The narrowest filter that covers two that overlap. Empty if they do not."""
    levels: list[str] = []
    for pair in zip_longest(one.split("/"), other.split("/")):
        if "#" in pair:
            return "/".join([*levels, "#"])
        if None in pair or (pair[0] != pair[1] and "+" not in pair):
            return ""
        levels.append("+" if "+" in pair else pair[0])
    return "/".join(levels)
