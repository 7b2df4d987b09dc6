"""What a worker does, on this machine or another: a range of one point's trials."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from netsim.engines.batch import Batch
from netsim.engines.importance import prepare
from netsim.engines.plan import Plan
from netsim.engines.runner import choose_engine, run_trials
from netsim.errors import InputError
from netsim.estimates import Sums
from netsim.reports.page import code_version, exact_values, versions
from netsim.results.summary import summarise, with_rare_errors
from netsim.results.tally import Histogram, Histograms, Tally
from netsim.scenario.schema import Scenario
from netsim.studies.spec import Input, Task, portable, restored


@dataclass
class Evidence:
    """What some of a point's trials have shown, in a form that adds up and can be stored."""

    tally: Tally = field(default_factory=Tally)
    histograms: Histograms = field(default_factory=Histograms)

    @classmethod
    def of(cls, plan: Plan, batch: Batch) -> Self:
        """That of one batch."""
        return cls(Tally.of(plan, batch), Histograms.of(plan, batch))

    def add(self, other: "Evidence") -> None:
        """Take in that of other trials."""
        self.tally.add(other.tally)
        self.histograms.add(other.histograms)

    def to_json(self) -> str:
        """Only the same version of the code ever reads it back."""
        parts = {"tally": vars(self.tally), "histograms": vars(self.histograms)}
        return json.dumps(_tagged(parts))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """The inverse of `to_json`."""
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


Inputs = Mapping[str, Input | bytes]
"""By name: a file of this machine, or the contents of another machine's."""


@dataclass(frozen=True)
class Job:
    """A range of one point's trials."""

    task: Task
    trials: range
    before: Evidence | None = None
    """If given, it covers all earlier trials, and the job ends with a look at the result."""

    def run(self, inputs: Inputs, watch: Callable[[float], None] | None = None) -> Evidence | str:
        """The evidence, or the point's record if it is finished. `watch` may raise to stop it."""
        check_code(self.task.code)
        plan, table = self._prepared(inputs)
        engine, evidence = choose_engine(plan), Evidence()
        if self.trials:
            run_trials(
                plan, engine, self.trials, 1, partial(Evidence.of, plan), evidence.add, watch
            )
        if self.before is None:
            return evidence
        evidence.add(self.before)
        result, precision = summarise(plan, evidence.tally, engine.name), self.task.precision
        precise = precision.met_by(result.to_dict())
        if not precise and result.trials < precision.looks(table["trials"])[-1]:
            if not plan.model.has_memory:
                return evidence
            narrow = summarise(plan, evidence.tally, engine.name, widened=False)
            if not precision.exhausted_by(result.to_dict(), narrow.to_dict()):
                return evidence
        figures = (with_rare_errors(plan, result) if self.task.rare else result).to_dict()
        record = {
            "scenario": table | {"trials": result.trials},
            "result": figures,
            "exact": exact_values(plan.model, result),
            "precise": precise and not precision.missing_from(figures) if precision.goals else None,
            "histograms": evidence.histograms.bars(plan, result.trials),
            "versions": versions(),
        }
        return json.dumps(record, separators=(",", ":"))

    def _prepared(self, inputs: Inputs) -> tuple[Plan, dict[str, Any]]:
        """The plan, and the portable scenario with every default resolved."""
        kept = _shelf(self.task.table)
        if not kept:
            with _scenario(self.task, inputs) as (scenario, names):
                plan = prepare(scenario)
            kept.append((plan, portable(plan.model.scenario, names.__getitem__)))
        return kept[0]


def check_code(wanted: str) -> None:
    """Refuse to run for a sweep that has other source code."""
    if code_version() != wanted:
        raise InputError(
            f"it runs netsim source {code_version()}, and the sweep runs {wanted}; "
            "install the same netsim on every machine"
        )


@lru_cache(maxsize=32)
def _shelf(table: str) -> list[tuple[Plan, dict[str, Any]]]:
    """A place for a point's plan, so that a process calibrates once for all its ranges."""
    return []


@contextmanager
def _scenario(task: Task, inputs: Inputs) -> Iterator[tuple[Scenario, dict[Path, str]]]:
    """The task's scenario while its files can be read, and the name of each file."""
    with ExitStack() as stack:
        paths = {}
        for name, source in inputs.items():
            if isinstance(source, Input):
                paths[name] = source.path
                stack.callback(source.check_unchanged)
            else:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="netsim-"))
                paths[name] = Path(folder).resolve() / name
                paths[name].write_bytes(source)
        yield restored(json.loads(task.table), paths), {path: name for name, path in paths.items()}
