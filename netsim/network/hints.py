"""Advice to the compiler and the processor. None of it changes what a rule computes.

The transitions are inlined into one loop with hundreds of branches. Without advice LLVM takes each
to be as likely as not, and spends its time and its registers on the rare ones.
"""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

_LINE_BYTES = 64


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, rows: Any, index: Any, size: Any) -> Any:
    """Ask for `size` bytes, a constant, from the start of a row. Any index is harmless."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
        start = builder.add(builder.ptrtoint(array.data, offset.type), offset)
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for within in (*range(0, size.literal_value, _LINE_BYTES), size.literal_value - 1):
            address = builder.inttoptr(builder.add(start, offset.type(within)), pointer)
            builder.call(hint, [address, flag(1), flag(3), flag(1)])  # for writing, keep, data

    return types.none(rows, types.intp, size), generate


@intrinsic  # type: ignore[untyped-decorator]
def seldom(_: Any) -> Any:
    """Say that few events of most networks take the branch in which this stands."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        mark = builder.module.declare_intrinsic(
            "llvm.sideeffect", (), ir.FunctionType(ir.VoidType(), [])
        )
        builder.call(mark, []).attributes = ir.values.FunctionAttributes(["cold"])

    return types.none(), generate


@intrinsic  # type: ignore[untyped-decorator]
def out_of_line(_: Any) -> Any:
    """Keep one copy of the function that calls this, and do not unroll its loops."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.discard("alwaysinline")
        builder.function.attributes.update(("noinline", "optsize"))

    return types.none(), generate
