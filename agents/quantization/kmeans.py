"""Lloyd's algorithm, which is Algorithm 2 when run on E[Y|x].

Most iterations run on a small share of the points, which is enough to arrange the codewords, and
only the last few on all of them. Each step overshoots the centroid, so that fewer are needed.

The inner loop finds the best of many linear scores for each point. Points are turned on their side,
64 to a tile, so that each vector lane holds one. The scan is spelt out in LLVM's vector type, which
maps to any machine's registers, since the compiler does not vectorise a running best well.
"""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from agents._jit import compiled
from agents.arrays import Floats, Ints, unsigned

_LANES = 64
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)
_INDICES = ir.VectorType(ir.IntType(32), _LANES)


def _emit_scan(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    tile, scores, winners = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    levels, columns = cgutils.unpack_tuple(builder, scores.shape)
    width = builder.sub(columns, columns.type(1))
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_FLOATS, [_FLOATS] * 3), f"llvm.fmuladd.v{_LANES}f32"
    )

    def spread(value: Any, kind: Any) -> Any:
        first = builder.insert_element(kind(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    def entry(level: Any, column: Any) -> Any:
        place = builder.add(builder.mul(level, columns), column)
        return spread(builder.load(builder.gep(scores.data, [place])), _FLOATS)

    best = cgutils.alloca_once_value(builder, _FLOATS([-np.inf] * _LANES))
    winner = cgutils.alloca_once_value(builder, _INDICES(None))
    rows = builder.bitcast(tile.data, _FLOATS.as_pointer())
    with cgutils.for_range(builder, levels) as level:
        total = cgutils.alloca_once_value(builder, entry(level.index, width))
        with cgutils.for_range(builder, width) as column:
            row = builder.load(builder.gep(rows, [column.index]), align=4)
            terms = [row, entry(level.index, column.index), builder.load(total)]
            builder.store(builder.call(multiply_add, terms), total)
        better = builder.fcmp_ordered(">", builder.load(total), builder.load(best))
        index = spread(builder.trunc(level.index, ir.IntType(32)), _INDICES)
        for value, kept in ((builder.load(total), best), (index, winner)):
            builder.store(builder.select(better, value, builder.load(kept)), kept)
    output = builder.bitcast(winners.data, _INDICES.as_pointer())
    builder.store(builder.load(winner), output, align=4)
    return context.get_dummy_value()


def _type_scan(_: Any, tile: Any, scores: Any, winners: Any) -> Any:
    return types.void(tile, scores, winners), _emit_scan


_scan = intrinsic(_type_scan)


@compiled
def _best(points: Floats, scores: Any, centre: Floats, gain: Floats, symbols: Ints) -> None:
    count, width = points.shape
    room = np.zeros((width + 1) * _LANES, np.float32)
    tile = room[unsigned(-np.int64(room.ctypes.data) % 64 // 4) :]  # type: ignore[arg-type]
    winners = np.zeros(_LANES, np.int32)
    for start in range(0, count, _LANES):
        lanes = min(_LANES, count - start)
        for column in range(width):
            shift, factor = centre[column], gain[column]
            for lane in range(lanes):
                value = points[unsigned(start + lane), column]
                tile[unsigned(column * _LANES + lane)] = (value - shift) * factor
        _scan(tile, scores, winners)
        for lane in range(lanes):
            symbols[unsigned(start + lane)] = winners[lane]


def best_scores(
    points: Floats, scores: Floats, centre: Floats | None = None, scale: Floats | None = None
) -> Ints:
    """For each point, standardised, the row of `scores` (weights, then a bias) that is highest."""
    width = points.shape[1]
    symbols = np.empty(len(points), np.int64)
    _best(
        np.require(points, float, ["C", "W"]),
        np.ascontiguousarray(scores, np.float32),
        np.zeros(width) if centre is None else centre,
        np.ones(width) if scale is None else 1 / scale,
        symbols,
    )
    return symbols


@compiled
def cell_sums(points: Floats, symbols: Ints, levels: int) -> Floats:
    """For each cell, the sum of its points and then their number."""
    width = points.shape[1]
    sums = np.zeros((levels, width + 1))
    for row in range(len(points)):
        cell = unsigned(symbols[row])
        for column in range(width):
            sums[cell, column] += points[row, column]
        sums[cell, width] += 1
    return sums


_FIRST_POINTS_A_CELL = 100
_OVERSHOOT = 1.8
_FEW_CELLS = 32
"""So few have local optima that differ, which makes several starts worth their cost."""
_MOST_EVEN_DIM = 16
"""In more dimensions, the first few rows are too uneven to start from."""
_BATCH_POINTS_A_CELL = 16, 64


def nearest_scores(words: Floats) -> Floats:
    """Linear scores whose best is the nearest codeword."""
    return np.column_stack([words, -(words**2).sum(axis=1) / 2])


def kmeans(points: Floats, levels: int, rng: np.random.Generator, effort: int = 1) -> Floats:
    """Codewords for points of about unit size. `effort` multiplies the iterations."""
    size = max(_FIRST_POINTS_A_CELL * levels, 8000)
    some = _some(points, size, rng)
    tries = effort * (3 if levels <= _FEW_CELLS else 1)
    starts = [_lloyd(some, _seeds(some, levels, rng), 25) for _ in range(tries)]
    words = min(starts, key=lambda each: _loss(some, each))
    while (size := 4 * size) < len(points) / 1.5:
        words = _lloyd(_some(points, size, rng), words, 12 * effort)
    return _lloyd(points, words, (4 if len(points) > 30 * len(some) else 6) * effort)


def gaussian_kmeans(points: Floats, levels: int, rng: np.random.Generator) -> Floats:
    """Codewords for independent unit Gaussians, of which any run of rows is evenly spread.

    Many codewords start at the density that theory gives them, a Gaussian of variance
    (1 + 2/n)(1 - D) for Shannon's distortion D. Each step then takes a small, fresh batch, so they
    cannot settle on one sample's noise. The batches grow as the steps shrink.
    """
    if levels <= _FEW_CELLS or points.shape[1] > _MOST_EVEN_DIM:
        return kmeans(points, levels, rng, 4)
    dim, steps = points.shape[1], max(40, int(1280 / np.sqrt(levels)))
    words, start = points[:levels] * np.sqrt((1 + 2 / dim) * (1 - levels ** (-2 / dim))), 0
    for step, size in enumerate(levels * np.geomspace(*_BATCH_POINTS_A_CELL, steps).astype(int)):
        start = start if start + size <= len(points) else 0
        words = words + 2 * (1 - step / steps) * _moves(points[start : start + size], words)
        start += size
    return np.asarray(words)


def _some(points: Floats, size: int, rng: np.random.Generator) -> Floats:
    return points if size >= len(points) else points.take(rng.integers(len(points), size=size), 0)


def _loss(points: Floats, words: Floats) -> float:
    return float(((points - words[best_scores(points, nearest_scores(words))]) ** 2).sum())


def _lloyd(points: Floats, words: Floats, iterations: int) -> Floats:
    for left in reversed(range(iterations)):
        words = words + (_OVERSHOOT if left > 1 else 1) * _moves(points, words)
    return words


def _moves(points: Floats, words: Floats) -> Floats:
    """From each codeword to the centroid of its cell."""
    sums = cell_sums(points, best_scores(points, nearest_scores(words)), len(words))
    counts = sums[:, -1:]
    return np.asarray((sums[:, :-1] - counts * words) / np.maximum(counts, 1))


def _seeds(points: Floats, levels: int, rng: np.random.Generator) -> Floats:
    columns = np.ascontiguousarray(_some(points, max(30 * levels, 2000), rng).T)
    return _spread(columns, rng.random((levels, 3)))


@compiled
def _spread(columns: Floats, uniforms: Floats) -> Floats:
    """Greedy k-means++: of a few points drawn by squared distance, keep the most useful."""
    width, count = columns.shape
    words = np.empty((len(uniforms), width))
    nearest, best, trial = np.full(count, 1e30), np.empty(count), np.empty(count)
    total = 1e30 * count
    for word in range(len(uniforms)):
        least = np.inf
        for uniform in uniforms[word]:
            pick, left = 0, uniform * total - nearest[0]
            while left > 0 and pick < count - 1:
                pick += 1
                left -= nearest[pick]
            trial.fill(0)
            for axis in range(width):
                at = columns[axis, pick]
                for point in range(count):
                    trial[point] += (columns[axis, point] - at) ** 2
            remaining = 0.0
            for point in range(count):
                trial[point] = min(trial[point], nearest[point])
                remaining += trial[point]
            if remaining < least:
                least, best, trial = remaining, trial, best
                for axis in range(width):
                    words[word, axis] = columns[axis, pick]
        total, nearest, best = least, best, nearest
    return words
