"""How each home stands under a fault model: its latest window, and its open incidents."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from netsim.engines.centres import Decision
from netsim.scenario.registry import home_id


class Home(NamedTuple):
    """Verdicts as `Verdict.to_dict` gives them."""

    window: dict[str, Any] | None = None
    incidents: tuple[dict[str, Any], ...] = ()

    @property
    def alarm(self) -> bool | None:
        """None if it has no incident, and its latest window could not be judged."""
        return True if self.incidents else (self.window or {}).get("alarm")

    @property
    def tests(self) -> list[str]:
        """Those that raise its alarm."""
        verdicts = (*self.incidents, self.window or {})
        return list(dict.fromkeys(test for each in verdicts for test in each.get("tests", ())))


def note_verdicts(homes: dict[str, Home], decisions: Iterable[Decision]) -> list[str]:
    """Bring the homes, by their ids, up to date. Returns those that were judged."""
    judged = []
    for verdict in (each.verdict.to_dict() for each in decisions if each.verdict):
        judged.append(sensor := home_id(verdict["meter"]))
        home = homes.get(sensor, Home())
        if "raised" in verdict:
            key = verdict["raised"], verdict["tests"]
            others = [each for each in home.incidents if (each["raised"], each["tests"]) != key]
            homes[sensor] = home._replace(incidents=(*others, *[verdict] * verdict["alarm"]))
        else:
            homes[sensor] = home._replace(window=verdict)
    return judged
