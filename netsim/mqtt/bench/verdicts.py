"""What the bench finds, as values, as text and as JUnit XML."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal
from xml.etree import ElementTree

RULES = {
    "format": "Every report is well formed",
    "design": "Any design is the scenario's",
    "first": "Every report has `first`",
    "no_readings": "No other key can hold a reading",
    "not_retained": "Reports are not retained",
    "same_boot": "The boot lasts as long as the count",
    "one_boot": "Boots do not take turns",
    "clock": "Sealed reports keep the centre's time",
    "resends": "It resends what is not acknowledged",
    "heeds_acks": "It goes on from `next`",
    "foreign_acks": "It ignores answers that are not its own",
    "repeated_acks": "A repeated answer frees nothing",
    "drawn_once": "A symbol is resent unchanged",
    "reconnects": "It connects and subscribes again",
    "not_stuck": "The symbol is not stuck",
    "flips": "Symbols are flipped",
    "flip_rate": "Symbols come at the scenario's rates",
    "no_pattern": "Flips follow no pattern",
}
_LONGEST_EVIDENCE = 400
_JUNIT_TAGS = {"failed": "failure", "undecided": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class Verdict:
    """The finding on one rule."""

    status: Literal["passed", "failed", "undecided", "skipped"]
    evidence: str
    symbols: float = math.inf
    seconds: float = math.inf
    """How many more of each an undecided rule needs; infinity if unknown, or if none will do."""

    @property
    def can_end(self) -> bool:
        """Whether it is undecided, and more time would settle it."""
        return min(self.symbols, self.seconds) < math.inf

    def to_dict(self) -> dict[str, Any]:
        """For JSON. The evidence may quote a device, so it becomes one short printable line."""
        line = "".join(c if c.isprintable() else "?" for c in self.evidence[:_LONGEST_EVIDENCE])
        needs = {"needs_symbols": self.symbols, "needs_seconds": self.seconds}
        whole = {key: math.ceil(n) if n < math.inf else None for key, n in needs.items()}
        return {"status": self.status, "evidence": line, **whole}


def found(fault: str | None, otherwise: str) -> Verdict:
    """Failed if there is a fault, and otherwise passed."""
    return Verdict("failed", fault) if fault else Verdict("passed", otherwise)


def summed_up(verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
    """The outcome of a run. Its "failure" is None only if no rule is failed or undecided."""
    rules = {name: verdicts[name].to_dict() for name in RULES}
    for status in ("failed", "undecided"):
        if names := [name for name, rule in rules.items() if rule["status"] == status]:
            failure = f"{status}: {', '.join(names)}. {names[0]}: {_finding(rules[names[0]])}"
            return {"status": status, "failure": failure, "rules": rules}
    return {"status": "passed", "failure": None, "rules": rules}


def _finding(rule: Mapping[str, Any]) -> str:
    units = {"symbols": rule["needs_symbols"], "s": rule["needs_seconds"]}
    needs = " or ".join(f"{count:,} {unit}" for unit, count in units.items() if count is not None)
    return f"{rule['evidence']}" + f"; needs about {needs} more" * bool(needs)


def as_text(result: Mapping[str, Any]) -> str:
    """A line for each rule, and one for the run."""
    lines = [
        f"{rule['status'].upper() if rule['status'] == 'failed' else rule['status']:<10}"
        f"{name:<15}{_finding(rule)}"
        for name, rule in result["rules"].items()
    ]
    heard = f"{result['symbols']:,} symbols in {result['reports']:,} reports"
    total = f"{result['meter']}: {result['status']}, on {heard} and {result['seconds']:.0f} s"
    return "\n".join([*lines, total])


def as_junit(result: Mapping[str, Any]) -> str:
    """A test case for each rule. An undecided one is an error, so that no server shows it green."""
    counts, name = Counter(r["status"] for r in result["rules"].values()), result["meter"]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=f"netsim conform {name}",
        tests=str(counts.total()),
        failures=str(counts["failed"]),
        errors=str(counts["undecided"]),
        skipped=str(counts["skipped"]),
        time=f"{result['seconds']:.3f}",
    )
    for key, rule in result["rules"].items():
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=key)
        if tag := _JUNIT_TAGS.get(rule["status"]):
            ElementTree.SubElement(case, tag, message=_finding(rule), type=rule["status"])
        ElementTree.SubElement(case, "system-out").text = f"{RULES[key]}: {_finding(rule)}"
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"
