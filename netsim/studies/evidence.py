"""What some of a point's trials have shown, in a form that adds up and can be stored."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from netsim.engines.batch import Batch
from netsim.engines.plan import Plan
from netsim.estimates import Sums
from netsim.results.histograms import Histogram, Histograms
from netsim.results.tally import Tally


@dataclass
class Evidence:
    tally: Tally = field(default_factory=Tally)
    histograms: Histograms = field(default_factory=Histograms)

    @classmethod
    def of(cls, plan: Plan, batch: Batch) -> Self:
        return cls(Tally.of(plan, batch), Histograms.of(plan, batch))

    def add(self, other: "Evidence") -> None:
        self.tally.add(other.tally)
        self.histograms.add(other.histograms)

    def to_json(self) -> str:
        """Only the same version of the code ever reads it back."""
        parts = {"tally": vars(self.tally), "histograms": vars(self.histograms)}
        return json.dumps(_tagged(parts))

    @classmethod
    def from_json(cls, text: str) -> Self:
        evidence = cls()
        for name, stored in json.loads(text, object_hook=_untagged).items():
            blank = vars(getattr(evidence, name))
            for key, value in stored.items():
                if isinstance(value, dict):
                    blank[key].update(value)  # which keeps its kind of dict
                else:
                    blank[key] = value
        return evidence


def _tagged(node: Any) -> Any:
    """What JSON lacks becomes {type: contents}."""
    if isinstance(node, dict):
        return {"dict": [[_tagged(key), _tagged(value)] for key, value in node.items()]}
    if isinstance(node, np.ndarray):
        return {"array": [node.dtype.str, node.tolist()]}
    if isinstance(node, Sums | Histogram):
        return {type(node).__name__: list(map(_tagged, vars(node).values()))}
    return {"tuple": node} if isinstance(node, tuple) else node


def _untagged(node: dict[str, Any]) -> Any:
    ((tag, contents),) = node.items()
    if tag == "array":
        return np.array(contents[1], contents[0])
    if tag in ("dict", "tuple"):
        return dict(contents) if tag == "dict" else tuple(contents)
    return {"Sums": Sums, "Histogram": Histogram}[tag](*contents)
