"""What a user asks of a design, checked, and the parts of a report that all designs share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, get_args

from scipy.optimize import brentq

from agents.quantization import limits
from agents.quantization.joint import Goal
from agents.quantization.scalar import KINDS, Kind
from agents.quantization.threads import one_thread
from netsim.errors import InputError, suggestion
from netsim.quantizers.files import MOST_DIM, MOST_LEVELS
from netsim.quantizers.quantizer import Limit, Quantizer

MOST_AUDITED = 256
"""Beyond this many cells, what symbols say of another variable is too costly to estimate."""
_MOST_SCALAR_BUDGETED = 64
_MOST_CORRELATION = 0.999


@dataclass(frozen=True)
class Request:
    """What a design is asked for."""

    goal: Goal
    levels: int
    dim: int
    leakage: float | None
    kinds: tuple[Kind, ...]
    seed: int
    at_most: float | None

    def spare(self, floor: float) -> float:
        """The budget beyond the least possible leakage."""
        if self.leakage is None:
            return math.inf
        if self.leakage < floor:
            why = ", which the side information gives away by itself" if floor else ""
            raise InputError(
                f"a leakage of {self.leakage:g} is out of reach: the least possible is "
                f"{floor:.6g} bit{why}"
            )
        return self.leakage - floor

    def limit(
        self, figures: dict[str, Any], rho_y: float, rho_z: float, variance: float, binding: bool
    ) -> Limit | None:
        """The Gaussian limit beside a design's figures."""
        rate, leakage = math.log2(self.levels) / self.dim, figures["leakage"]
        if self.goal == "detect":
            value = limits.most_information(rate, leakage, rho_y, rho_z)
            gap = value - figures["information"]
            return Limit(figure="information", value=value, gap=gap, binding=binding)
        if self.goal == "recover-x":
            value = variance * limits.least_distortion_x(rate, leakage, rho_y)
        else:
            value = variance * limits.least_distortion_y(rate, leakage, rho_y, rho_z)
        gap = figures["distortion"] - value
        return Limit(figure="distortion", value=value, gap=gap, binding=binding)

    @one_thread()
    def solved(self, solve: Callable[[Self], Quantizer]) -> Quantizer:
        """Problem 1 as it stands; or Problem 2, as the least budget that reaches `at_most`."""
        free, goal = solve(self), self.at_most
        if goal is None:
            return free
        name = "bhattacharyya" if self.goal == "detect" else "distortion"
        if (least := getattr(free.report, name)) > goal:
            raise InputError(
                f"a {name} of {goal:g} is out of reach: the least with {self.levels} levels is "
                f"{least:.6g}"
            )
        reached, top = [free], free.report.leakage

        def shortfall(leakage: float) -> float:
            found = free if leakage == top else solve(replace(self, leakage=leakage))
            if (short := getattr(found.report, name) - goal) <= 0:
                reached.append(found)
            return float(short)

        if shortfall(free.report.least_leakage) > 0:
            brentq(shortfall, free.report.least_leakage, top, xtol=1e-4, maxiter=12, disp=False)
        return min(reached, key=lambda one: one.report.leakage)


def request(
    goal: str,
    levels: int,
    dim: int,
    leakage: float | None,
    deterministic: bool,
    encoder: str | None,
    seed: int,
    at_most: float | None,
) -> Request:
    """A checked request."""
    if goal not in get_args(Goal):
        raise InputError(f"no goal {goal!r}; {suggestion(str(goal), get_args(Goal))}")
    if encoder is not None and encoder not in KINDS:
        raise InputError(f"no encoder {encoder!r}; {suggestion(str(encoder), KINDS)}")
    if deterministic and encoder not in (None, "deterministic"):
        raise InputError(f"a {encoder} encoder is not deterministic; ask for one or the other")
    check_whole("dim", dim, 1, MOST_DIM)
    check_whole("seed", seed, 0, 2**63)
    budgeted = leakage is not None or at_most is not None
    if dim == 1:
        most, case = (_MOST_SCALAR_BUDGETED, "a budget") if budgeted else (MOST_AUDITED, "dim 1")
    else:
        most, case = MOST_AUDITED, "a budget or the goal detect"
        if not budgeted and goal != "detect":
            most, case = MOST_LEVELS, f"dim {dim}"
    check_whole(f"with {case}, levels", levels, 2, most)
    if encoder == "dither" and dim > 1:
        raise InputError("dither is for dim 1; vectors are randomised by the softmax encoder")
    if leakage is not None and at_most is not None:
        raise InputError("give a leakage budget or a utility to reach, not both")
    for name, value in (("leakage", leakage), ("at_most", at_most)):
        if value is not None and not math.isfinite(value):
            raise InputError(f"{name} must be a finite number, not {value}")
    wanted = "deterministic" if deterministic else encoder
    kinds = tuple(kind for kind in KINDS if wanted in (None, kind))
    return Request(goal, int(levels), int(dim), leakage, kinds, int(seed), at_most)  # type: ignore[arg-type]


def check_whole(name: str, value: object, least: int, most: int) -> None:
    """Refuse an argument that is not a whole number in this range."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")


def check_correlations(rho_y: float, rho_z: float) -> None:
    """Refuse correlations too near 1 in size."""
    for name, rho in (("rho_y", rho_y), ("rho_z", rho_z)):
        if not abs(rho) <= _MOST_CORRELATION:
            raise InputError(
                f"{name} is a correlation, from -{_MOST_CORRELATION} to {_MOST_CORRELATION}, "
                f"not {rho:g}"
            )


def decibels(variance: float, distortion: float) -> float | None:
    """A signal-to-distortion ratio; None if either is zero."""
    return 10 * math.log10(variance / distortion) if min(variance, distortion) > 0 else None
