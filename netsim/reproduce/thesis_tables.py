"""The thesis's tables, printed beside computed. Y's correlation is 0.8 throughout."""

import textwrap
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from agents.quantization.kmeans import best_scores, kmeans, nearest_scores
from agents.quantization.threads import one_thread
from netsim import quantizers
from netsim.engines.runner import thread_count
from netsim.io.text import text_table
from netsim.quantizers.models import design
from netsim.quantizers.quantizer import Quantizer
from netsim.quantizers.request import decibels

RHO = 0.8

_TABLE_3_1 = [  # levels, leakage (None: the critical one), vectors, thresholds, coefficient
    (2, 0.25, 1, "±1.73", 0.980),
    (2, 0.5, 1, "±1.22", 0.958),
    (2, 0.75, 1, "±0.79", 0.937),
    (2, None, 1, "0", 0.916),
    (4, 1.489, 1, "-0.89 0.45 3.34", 0.888),
    (4, None, 1, "-0.89 0 0.89", 0.871),
    (2, 0.25, 2, "±1.73", 0.960),
    (2, 0.25, 10, "±1.73", 0.816),
]
_CRITICAL = {2: 1, 4: 1.935}
_TABLE_3_2 = {  # rho_z: least and critical leakage, then (leakage, threshold, coefficient)
    0.3: (0.068, 1.025, [(0.25, 1.89, 0.9848), (0.5, 1.31, 0.9626), (1, 0.24, 0.9181)]),
    0.6: (0.322, 1.13, [(0.5, 1.79, 0.9818), (0.75, 1.16, 0.9554), (1, 0.61, 0.9293)]),
    0.9: (1.198, 1.648, [(1.25, 2.09, 0.9897), (1.5, 0.9, 0.9425)]),
}
_TABLE_3_3 = {2: 0.3603, 4: 0.3230, 8: 0.2859}
_TABLES_4 = {  # (rate, dim): decibels of X, and of Y
    (1, 1): (4.3441, 2.2805),
    (1, 2): (4.4313, 2.2324),
    (1, 3): (4.4861, 2.3085),
    (1, 4): (4.7496, 2.4365),
    (1, 5): (4.8392, 2.4364),
    (1, 6): (4.9890, 2.4988),
    (1, 8): (5.4295, 2.6164),
    (1, 10): (6.2376, 2.8307),
    (2, 1): (9.3180, 3.5558),
    (2, 2): (9.6905, 3.6680),
    (2, 3): (10.1266, 3.7776),
    (2, 4): (10.6654, 3.8190),
    (2, 5): (11.6294, 3.9164),
    (3, 1): (14.6554, 4.1403),
    (3, 2): (15.3717, 4.2951),
    (3, 3): (16.3239, 4.3355),
    (4, 1): (20.2535, 4.4074),
    (4, 2): (20.6972, 4.3622),
    (5, 1): (25.2260, 4.4260),
    (5, 2): (26.0711, 4.4766),
}
_SMALL_SAMPLE = 10_000
_NOISE_IN_DECIBELS = 0.1
"""About how far a figure from that many vectors strays by chance."""


@cache
def designed(goal: str, levels: int, rho_y: float = RHO, **options: Any) -> Quantizer:
    """The thesis's kind of quantizer, unless the options say otherwise."""
    options = {"deterministic": True} | options
    return design(goal=goal, levels=levels, rho_y=rho_y, **options)


@cache
def tested(quantizer: Quantizer, vectors: int) -> "quantizers.NeymanPearson":
    """A quantizer's Neyman-Pearson test at 1% false alarms."""
    return quantizers.neyman_pearson(quantizer, rho_y=RHO, vectors=vectors, alpha=0.01)


def wrapped(text: str) -> str:
    """Text wrapped for a terminal."""
    return textwrap.fill(text, 100)


def _section(title: str, headings: str, rows: Iterable[Iterable[Any]], remarks: str) -> str:
    table = text_table(headings.split("|"), (map(str, row) for row in rows))
    return f"{title}\n{table.strip(chr(10))}\n{wrapped(remarks)}"


def _thresholds(quantizer: Quantizer) -> str:
    assert quantizer.intervals
    cuts = quantizer.intervals[0].round(4) + 0
    if len(cuts) == 1 and cuts[0]:
        return f"±{abs(cuts[0]):.4f}"
    return " ".join(f"{cut:.4g}" for cut in cuts)


def _table_3_1() -> str:
    rows = []
    for levels, budget, vectors, thresholds, printed in _TABLE_3_1:
        ours = designed("detect", levels, leakage=budget)
        random = designed("detect", levels, leakage=budget, deterministic=False)
        coefficients = [(one.report.bhattacharyya or 0) ** vectors for one in (ours, random)]
        rows.append(
            [
                *(levels, vectors, budget or _CRITICAL[levels], f"{ours.report.leakage:.4g}"),
                *(thresholds, _thresholds(ours), f"{printed:.3f}"),
                *(f"{each:.5f}" for each in coefficients),
            ]
        )
    return _section(
        "Table 3.1: scalar detection with no side information (exact)",
        "cells|τ|leakage\nprinted|\ncomputed|thresholds\nprinted|\ncomputed|coefficient\nprinted"
        "|\ncomputed|\nrandomised",
        rows,
        "Two entries disagree. The critical leakage of four cells is the entropy of the printed "
        "thresholds, which is not the printed 1.935. At leakage 1.489 the printed thresholds are "
        "a local optimum of Algorithm 1, and three cells do better. Elsewhere a threshold differs "
        "only in its last digit, where the printed one overspends the budget a little. The last "
        "column allows a secret random encoder, which the thesis does not consider.",
    )


def table_3_2() -> str:
    """One bit, with side information at the eavesdropper."""
    rows = []
    for rho_z, (least, critical, cells) in _TABLE_3_2.items():
        free = designed("detect", 2, rho_z=rho_z).report
        spans = [f"{least} to {critical}", f"{free.least_leakage:.4f} to {free.leakage:.4f}"]
        for budget, threshold, printed in cells:
            ours = designed("detect", 2, rho_z=rho_z, leakage=budget)
            figures = [f"±{threshold}", _thresholds(ours), printed]
            rows.append([rho_z, *spans, budget, *figures, f"{ours.report.bhattacharyya:.5f}"])
            spans = ["", ""]
    return _section(
        "Table 3.2: one bit, with side information at the eavesdropper (exact)",
        "rho_z|useful leakage\nprinted|\ncomputed|budget|threshold\nprinted|\ncomputed"
        "|coefficient\nprinted|\ncomputed",
        rows,
        "The thresholds were printed to two decimals, which accounts for the last digit of each "
        "coefficient.",
    )


def _table_3_3() -> str:
    rows = []
    for dim, printed in _TABLE_3_3.items():
        test = tested(designed("detect", 2 ** (dim // 2), dim=dim), 16 // dim)
        low, high = test.intervals["beta"]
        figures = [f"{test.beta:.4f} ({low:.4f} to {high:.4f})", f"{test.alpha:.4f}"]
        rows.append([dim, 16 // dim, f"{printed:.4f}", *figures])
    return _section(
        "Table 3.3: misses at 1% false alarms, 16 readings at half a bit each (95% intervals)",
        "n|τ|printed|computed|false alarms",
        rows,
        "A threshold set on 10,000 training vectors moves a miss rate by 0.01 to 0.02 by chance, "
        "which is more than any difference here. Ours is set on one fresh sample and measured on "
        "another; the intervals are for that threshold, which has a little error of its own.",
    )


class Distortions(NamedTuple):
    """Of X. With no budget the same cells are best for Y, whose distortion follows from X's."""

    held_out: float
    in_sample: float
    limit: float


def of_y(distortion: float, rho: float = RHO) -> float:
    """The distortion of Y that follows from one of X."""
    return 1 - rho**2 * (1 - distortion)


@cache
def distortion(rate: int, dim: int) -> float:
    """Of X on fresh vectors. It is designed for a Y that all but equals X, at less cost."""
    rho = 0.999 if dim > 1 else RHO
    report = designed("recover-y", 2 ** (rate * dim), rho, dim=dim).report
    return 1 - (1 - (report.distortion or 0)) / rho**2


@cache
def _distortions(rate: int, dim: int) -> Distortions:
    rng = np.random.default_rng([rate, dim])
    points = rng.standard_normal((_SMALL_SAMPLE, dim))
    words = kmeans(points, 2 ** (rate * dim), rng, 2)
    misses = points - words[best_scores(points, nearest_scores(words))]
    return Distortions(distortion(rate, dim), float((misses**2).mean()), 4.0**-rate)


def _verdict(printed: float, held_out: float, limit: float) -> str:
    if printed > limit:
        return "above the limit"
    if abs(printed - held_out) <= _NOISE_IN_DECIBELS:
        return "agrees"
    return "in-sample" if printed > held_out else "unconverged"


def _table_4(column: int, title: str, remarks: str) -> str:
    # Three designs of 1,024 cells are most of the work. Each takes hundreds of megabytes.
    largest_first = sorted(_TABLES_4, key=lambda case: -case[0] * case[1])
    with one_thread(), ThreadPoolExecutor(min(thread_count(None), 3)) as pool:
        list(pool.map(lambda case: _distortions(*case), largest_first))
    rows = []
    for (rate, dim), both in _TABLES_4.items():
        figures = [decibels(1, of_y(d) if column else d) or 0 for d in _distortions(rate, dim)]
        verdict = _verdict(both[column], figures[0], figures[2])
        rows.append([rate, dim, *(f"{each:.3f}" for each in (both[column], *figures)), verdict])
    headings = "rate|n|printed|held-out|in-sample|Shannon's limit|the printed figure"
    return _section(title, headings, rows, remarks)


def _table_4_1() -> str:
    return _table_4(
        0,
        "Table 4.1: signal-to-distortion ratio of X in dB (exact for n = 1, else within 0.02)",
        f"The in-sample column scores k-means on its own {_SMALL_SAMPLE:,} training vectors. It "
        "follows the printed figures where cells are many, even past Shannon's limit, so they "
        "appear to have been measured that way; only the held-out figure holds for new readings. "
        "Those marked unconverged lie below what the same number of cells achieves, as when "
        "Lloyd's iteration stops early from a poor start. Differences up to "
        f"{_NOISE_IN_DECIBELS} dB are within the noise of so small a sample.",
    )


def _table_4_2() -> str:
    return _table_4(
        1,
        "Table 4.2: signal-to-distortion ratio of Y in dB",
        "The cells are those of Table 4.1, and Y's distortion is 0.36 + 0.64 times X's. The "
        "printed figures are in-sample as there. Where the rate is high, the limit is so near "
        "that sampling noise alone carries a figure past it; no rate at all can exceed "
        f"{decibels(1, of_y(0)):.3f} dB.",
    )


TABLES = (_table_3_1, table_3_2, _table_3_3, _table_4_1, _table_4_2)
