"""Between a scenario and the design problem: what is asked, and how an answer is written back."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from agents.arrays import Floats
from agents.encryption.problem import Flip, Problem
from agents.encryption.region import AchievableRegion, distinct_thresholds, pmf_at
from netsim.analysis.analysing import check_one_walk
from netsim.errors import InputError
from netsim.scenario.beliefs.centres import CentreModel
from netsim.scenario.centres import DEFAULT_KINDS
from netsim.scenario.files import as_table, load
from netsim.scenario.model import Model, build_model
from netsim.scenario.schema import Scenario
from netsim.scenario.sensors import Threshold


@dataclass(frozen=True)
class DesignSpec:
    """What a design is asked for: the plain scenario, its two centres, a budget and a margin."""

    plain: Model
    """The scenario with its own flips and secret threshold taken out."""
    names: tuple[str, ...]
    """The legitimate centre and the eavesdropper."""
    budget: tuple[float, float]
    margin: float
    default_at: float | None = None
    """The default threshold, if it missed the margin and another took its place."""

    @classmethod
    def of(cls, scenario: Scenario, budget: tuple[float, float], margin: float) -> "DesignSpec":
        """The spec for a scenario, whose own encryption is taken out."""
        table = as_table(scenario)
        remove_design(table["sensors"])
        names = tuple(_centre_of(table["centres"], *pair) for pair in DEFAULT_KINDS.items())
        for name in names:
            table["centres"][name]["thresholds"] = "wald"  # only their beliefs are needed here
        spec = cls(build_model(Scenario.model_validate(table)), names, budget, margin)
        for centre in spec.centres:
            check_one_walk(centre)
        if spec._meets(spec.problem.public):
            return spec
        widest, quantizers = spec._widest(), [group["quantizer"] for group in table["sensors"]]
        if widest is None or any("at" in quantizer for quantizer in quantizers):
            raise spec._margin_error(widest)
        # The scenario left the threshold open, and its default took no account of the margin.
        for quantizer in quantizers:
            quantizer["at"] = widest
        moved = build_model(Scenario.model_validate(table))
        return cls(moved, names, budget, margin, default_at=spec.public_at)

    @property
    def centres(self) -> list[CentreModel]:
        """The legitimate centre and the eavesdropper."""
        by_name = {centre.name: centre for centre in self.plain.centres}
        return [by_name[name] for name in self.names]

    @cached_property
    def labels(self) -> slice:
        """Reorders symbols, or flips, between the scenario's labels and those of the problem."""
        q, p = self.plain.sensors[0].public_pmf[:, 1]
        return slice(None, None, 1 if p > q else -1)

    @cached_property
    def problem(self) -> Problem:
        """The same request as mathematics."""
        bounds, order = self.plain.scenario.test, self.labels
        public = self.plain.sensors[0].public_pmf[:, order]
        legitimate, eavesdropper = (_link(public, c.truth[0][:, order]) for c in self.centres)
        return Problem(
            public,
            self.centres[1].llrs[0][order],
            (legitimate, eavesdropper),
            (bounds.alpha, bounds.beta),
            bounds.prior_h1,
            self.budget,
            self.margin,
        )

    @property
    def public_at(self) -> float | None:
        """The public threshold; None for a designed quantizer."""
        quantizer = self.plain.scenario.sensors[0].quantizer
        return quantizer.at if isinstance(quantizer, Threshold) else None

    def secrets(self) -> Floats:
        """The other thresholds that all sensors could use."""
        groups = self.plain.scenario.sensors
        if self.public_at is None or len({(group.source, group.quantizer) for group in groups}) > 1:
            return np.empty(0)
        thresholds = distinct_thresholds(self.plain.sensors[0].distributions)
        raw = self.raw_at(thresholds)
        telling = raw[:, 1, 1] > raw[:, 0, 1]
        return np.asarray(thresholds[telling & (raw != self.problem.public).any(axis=(1, 2))])

    def raw_at(self, thresholds: Floats) -> Floats:
        """The pmf before any flips, for each threshold."""
        return pmf_at(self.plain.sensors[0].distributions, thresholds)[..., self.labels]

    def reach(self, secrets: Floats) -> AchievableRegion:
        """The achievable region with these secret thresholds beside the public one."""
        return AchievableRegion(np.concatenate([[self.problem.public], self.raw_at(secrets)]))

    def scenario(self, flip: Flip, secret: float | None, title: str) -> Scenario:
        """The scenario under a design, with both centres calibrated as the design assumes."""
        groups = as_table(self.plain.scenario)["sensors"]
        for group in groups:
            group["flip"] = flip
            if secret is not None:
                group["quantizer"].update(at=secret, public_at=self.public_at)
        calibrated = {f"centres.{name}.thresholds": "calibrated" for name in self.names}
        return load(self.plain.scenario, {"title": title, "sensors": groups, **calibrated})

    def _meets(self, pmf: Floats) -> bool:
        return bool(_margins(pmf) > max(self.margin - 1e-12, 0))

    def _widest(self) -> float | None:
        """The threshold with the widest margin, if it meets the one that is asked for."""
        secrets = self.secrets()
        raw = self.raw_at(secrets)
        best = int(np.argmax(_margins(raw))) if len(secrets) else None
        return float(secrets[best]) if best is not None and self._meets(raw[best]) else None

    def _margin_error(self, widest: float | None) -> InputError:
        kept = float(_margins(self.problem.public))
        remedies = [f"lower --margin to {math.floor(kept * 1e6) / 1e6:g}"] * (kept > 0)
        if widest is not None:
            remedies.append(f"move the public threshold to {widest:.10g} (quantizer.at)")
        q, p = self.plain.sensors[0].public_pmf[:, 1]
        return InputError(
            f"the source itself does not meet the margin of {self.margin:g} from one half: with no "
            f"encryption a 1 has probability {q:.6g} under H0 and {p:.6g} under H1; "
            + (", or ".join(remedies) or "a design needs one of them on each side of the margin")
        )


def remove_design(groups: list[dict[str, Any]]) -> None:
    """Take the flips and the secret threshold out of each group's table."""
    for group in groups:
        group.pop("flip", None)
        if "public_at" in group["quantizer"]:
            group["quantizer"]["at"] = group["quantizer"].pop("public_at")


def _margins(pmf: Floats) -> Floats:
    return np.asarray(np.minimum(pmf[..., 1, 1] - 0.5, 0.5 - pmf[..., 0, 1]))


def _centre_of(centres: dict[str, Any], usual_name: str, kind: str) -> str:
    """The first SPRT of a kind, which is added if there is none."""
    for name, centre in centres.items():
        if centre["kind"] == kind and centre["rule"] == "sprt":
            return name
    while usual_name in centres:
        usual_name += "2"
    centres[usual_name] = {"kind": kind}
    return usual_name


def _link(sent: Floats, received: Floats) -> Floats:
    """The channel between the wire and a centre, from what it does to both hypotheses."""
    perfect = np.array_equal(sent, received)
    return np.asarray(np.eye(2) if perfect else np.linalg.solve(sent, received))
