"""Algorithm 1: the best flips for the asymptotic problem (78), and a search where it fails."""

from typing import NamedTuple

import numpy as np

from agents.arrays import Floats
from agents.encryption.problem import Problem, Verdicts, flipped, furthest

_DECIMALS = 10
_RAYS, _RINGS = 128, 48
_ZOOMS = 7
_NUDGE = 1e-6


class Solution(NamedTuple):
    """Algorithm 1's flips, the two axis points, and whether Theorem 3's conditions hold."""

    flip: Floats
    corners: Floats
    """The two points of equation 88, one on each axis."""
    c1: bool
    c2: bool


def solve(problem: Problem) -> Solution:
    """The better corner if conditions C1 and C2 hold, and else the best of the whole region."""
    if min(problem.budget) == 0:
        return Solution(np.zeros(2), np.zeros((2, 2)), True, True)  # every flip costs something
    corners = _edge(problem, np.array([0.0, 1.0]), margin=False)
    c1 = bool(problem.keeps_margin(flipped(problem.public, corners)).all())
    region = _fan(problem, np.linspace(0, 1, _RAYS), np.linspace(0, 1, _RINGS)[1:])
    c2 = bool(slopes_point_to_corners(problem, region).all())
    best = corners[np.argmax(objective(problem, corners))] if c1 and c2 else _search(problem)
    return Solution(np.floor(best * 10**_DECIMALS) / 10**_DECIMALS, corners, c1, c2)


def objective(problem: Problem, flips: Floats) -> Floats:
    """Equation 78a."""
    return problem.gap(problem.leading(flipped(problem.public, flips)))


def slopes_point_to_corners(problem: Problem, flips: Floats) -> Verdicts:
    """Condition C2 at each point: both gaps rise with the larger flip and fall with the smaller."""
    nudges = _NUDGE * np.eye(2)
    after, before = (
        problem.leading(flipped(problem.public, flips[..., None, :] + way * nudges))
        for way in (1, -1)
    )
    rises = after.eavesdropper - after.legitimate - (before.eavesdropper - before.legitimate)
    expected = np.sign(flips - flips[..., ::-1])[..., None]
    rounding = 1e-11 * after.legitimate
    return np.asarray((rises * expected > -rounding).all(axis=(-1, -2)))


def _edge(problem: Problem, leans: Floats, margin: bool = True) -> Floats:
    """Where each ray from the origin leaves the feasible region; psi1's share is its lean.

    Slowdowns rise along every ray (Lemma 1) and the margins are straight, so it leaves only once.
    """
    rays = np.stack([1 - leans, leans], axis=-1)

    def feasible(lengths: Floats) -> Verdicts:
        wire = flipped(problem.public, lengths[:, None] * rays)
        affordable = (problem.leading_slowdown(wire) <= problem.budget).all(axis=-1)
        return np.asarray(affordable & problem.keeps_margin(wire) if margin else affordable)

    lengths = furthest(feasible, np.zeros(len(rays)), np.ones(len(rays)))
    return np.asarray(lengths[:, None] * rays)


def _fan(problem: Problem, leans: Floats, shares: Floats) -> Floats:
    """Flips [lean, share of the way to the edge]."""
    return _edge(problem, leans)[:, None] * shares[:, None]


def _search(problem: Problem) -> Floats:
    """A grid over the whole region, then finer ones round its best point. It is smooth."""
    leans, shares = np.linspace(0, 1, 4 * _RAYS), np.linspace(0, 1, _RINGS)
    for _ in range(_ZOOMS):
        flips = _fan(problem, leans, shares)
        ray, ring = np.unravel_index(np.nanargmax(objective(problem, flips)), flips.shape[:2])
        leans, shares = _around(leans, int(ray)), _around(shares, int(ring))
    return np.asarray(flips[ray, ring])


def _around(grid: Floats, index: int) -> Floats:
    return np.linspace(grid[max(index - 1, 0)], grid[min(index + 1, len(grid) - 1)], 21)
