"""The next few events, each packed into an integer, and sorted without a branch.

Most networks have few frames in progress, and a processor cannot guess where a new event belongs
among them. Vector instructions need not guess. An event packs as its time since an epoch, its kind,
its sensor and a small item, so that the order of the integers is that of (time, rank). They are
compared as the floats with the same bits, for which AVX2 has a minimum and a maximum.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

from agents._jit import inner
from agents.arrays import Ints, unsigned
from netsim.clock import COUNTER_BITS, KIND_SHIFT, NEVER, REPORT
from netsim.network.hints import seldom

_WIDTH = 16
_OTHERS, _REPORTS = range(2)
"""Two lists, at the start of the array."""
_FIRST, _EPOCH, ERA_END, _KIND_SHIFT, _TIME_SHIFT, _LENGTH = range(2 * _WIDTH, 2 * _WIDTH + 6)
"""Further fields. _FIRST precedes the _OTHERS, and can be had without waiting for their sorting."""
_ITEM_BITS = _KIND_BITS = 3
_LEAST, BLANK = 1 << 52, (0x7FF << 52) - 1
"""The bits of the least and the greatest normal float. BLANK fills a list up."""
_PLACES = [4 * (index % 4) + index // 4 for index in range(_WIDTH)]
"""Where each key is kept, and also which is kept in each place. They are dealt out over four
vectors, so that a move by one place mostly swaps whole vectors."""
_KEYS = ir.VectorType(ir.DoubleType(), _WIDTH)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _KEYS.as_pointer()), [arguments[1]])


def _picked(builder: Any, keys: Any, extra: Any, indexes: Iterable[int]) -> Any:
    """The list with these of its keys, and `extra` for an index beyond either end."""
    places = [_PLACES[index] if 0 <= index < _WIDTH else _WIDTH for index in indexes]
    order = ir.VectorType(ir.IntType(32), _WIDTH)([places[index] for index in _PLACES])
    extra = builder.bitcast(extra, _KEYS.element)
    other = builder.insert_element(_KEYS(ir.Undefined), extra, ir.IntType(32)(0))
    return builder.shuffle_vector(keys, other, order)


def _extreme(builder: Any, name: str, one: Any, other: Any) -> Any:
    kind = ir.FunctionType(_KEYS, [_KEYS, _KEYS])
    function = builder.module.declare_intrinsic(f"llvm.{name}num.v{_WIDTH}f64", (), kind)
    return builder.call(function, [one, other], fastmath=("nnan", "nsz"))


@intrinsic  # type: ignore[untyped-decorator]
def _sort_in(_: Any, array: Any, number: Any, key: Any) -> Any:
    """Put a key into the list of this number. The list loses its greatest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, key = _address(context, builder, signature, arguments), arguments[2]
        keys = builder.load(address, align=8)
        earlier = _picked(builder, keys, key, range(-1, _WIDTH - 1))
        moved = _extreme(builder, "max", earlier, _picked(builder, keys, key, [-1] * _WIDTH))
        builder.store(_extreme(builder, "min", keys, moved), address, align=8)

    return types.none(array, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _move_up(_: Any, array: Any, number: Any) -> Any:
    """Remove the first key of the list of this number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        keys, blank = builder.load(address, align=8), ir.IntType(64)(BLANK)
        builder.store(_picked(builder, keys, blank, range(1, _WIDTH + 1)), address, align=8)

    return types.none(array, types.int64), generate


def new_shortlist(sensors: int) -> Ints:
    """It takes nothing until `start_era`."""
    room = np.zeros(_LENGTH + 8, np.int64)
    keys = room[-room.ctypes.data // 8 % 8 :][:_LENGTH]  # on whole cache lines
    keys[_KIND_SHIFT] = sensors.bit_length() + _ITEM_BITS
    keys[_TIME_SHIFT] = keys[_KIND_SHIFT] + _KIND_BITS
    return keys


@inner
def start_era(keys: Ints, time: int) -> None:
    """Empty it. It then takes times from this one to before its ERA_END."""
    for place in range(_FIRST + 1):
        keys[place] = BLANK
    keys[_EPOCH] = time - (_LEAST >> keys[_TIME_SHIFT])
    keys[ERA_END] = time + min(BLANK - _LEAST >> keys[_TIME_SHIFT], NEVER - time)


@inner
def offer(keys: Ints, time: int, kind: int, sensor: int, item: int) -> tuple[int, int, int]:
    """Add an event with no counter. Gives back (time, rank, item) of any that it has no room for.

    Otherwise the rank is 0.
    """
    if time >= keys[ERA_END] or item >> _ITEM_BITS:
        seldom()
        return time, kind << KIND_SHIFT | sensor << COUNTER_BITS, item
    key = (time - keys[_EPOCH] << _KIND_BITS | kind) << keys[_KIND_SHIFT]
    key |= sensor << _ITEM_BITS | item
    if kind == REPORT:
        last = keys[2 * _WIDTH - 1]
        _sort_in(keys, _REPORTS, key)
    else:
        keys[_FIRST], key, last = min(keys[_FIRST], key), max(keys[_FIRST], key), keys[_WIDTH - 1]
        _sort_in(keys, _OTHERS, key)
    if last == BLANK:
        return 0, 0, 0
    seldom()
    return unpacked(keys, max(key, last))


@inner
def least(keys: Ints) -> int:
    """The first event, packed; or BLANK, whose time is at least ERA_END."""
    return int(min(keys[_FIRST], keys[_WIDTH]))


@inner
def reporter(keys: Ints, index: int) -> int:
    """The sensor of the next REPORT but 0, 1, 2 or 3; or else a number that no sensor has."""
    return int((keys[unsigned(_WIDTH + 4 * index)] & (1 << keys[_KIND_SHIFT]) - 1) >> _ITEM_BITS)


@inner
def remove(keys: Ints, key: int) -> None:
    """Take out the `least`."""
    if key == keys[_FIRST]:
        keys[_FIRST] = keys[0]
        _move_up(keys, _OTHERS)
    else:
        _move_up(keys, _REPORTS)


@inner
def unpacked(keys: Ints, key: int) -> tuple[int, int, int]:
    """(time, rank, item)"""
    kind = key >> keys[_KIND_SHIFT] & (1 << _KIND_BITS) - 1
    sensor = (key & (1 << keys[_KIND_SHIFT]) - 1) >> _ITEM_BITS
    time = keys[_EPOCH] + (key >> keys[_TIME_SHIFT])
    return time, kind << KIND_SHIFT | sensor << COUNTER_BITS, key & (1 << _ITEM_BITS) - 1
