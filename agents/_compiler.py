"""numba's compiler, without the work that this project's kernels have no use for.

Nothing here changes what a kernel computes, or how numba compiles anyone else's functions.
"""

import gc
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from numba import types
from numba.core import base, codegen, compiler, ir, typed_passes, untyped_passes

_ONLY_FOR_ALLOCATING = (
    untyped_passes.InlineClosureLikes,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
)
"""They inline closures and comprehensions, fuse array expressions, and mark where to free."""
_ARITHMETIC = {*map(vars(operator).get, operator.__all__), abs, bool, float, int, len, max, min}
_resolve, _measure = types.Function.get_call_type, base.BaseContext.get_abi_sizeof
_list_variables = ir.Inst._rec_list_vars
_resolved: dict[Any, Any] = {}
_sizes: dict[tuple[str, str], int] = {}


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """As numba does, but without building a pipeline for each mere declaration."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _Unassembled(_Library):
    """A function's LLVM code, which only its callers optimise and assemble."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        self._shared_module = self._final_module  # numba would copy it, to keep one to assemble
        for function in self._shared_module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"

    @property
    def codegen(self) -> Any:
        """It has no memory in which to note its Python environment, and needs none."""
        generator = copy(self._codegen)
        generator.set_env = lambda *_: None
        return generator


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        if not self.state.flags.nrt:
            pipeline.passes = [p for p in pipeline.passes if p[0] not in _ONLY_FOR_ALLOCATING]
        return [pipeline]


class Assembling(_Compiler):
    """For a function that Python calls."""

    def compile_extra(self, function: Any) -> Any:
        """Compile it to machine code."""
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _hurried():
            return super().compile_extra(function)


class NotAssembling(_Compiler):
    """For a function that only compiled code calls."""

    def compile_extra(self, function: Any) -> Any:
        """Compile it to LLVM code."""
        self.state.library = _Unassembled(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


@contextmanager
def _hurried() -> Iterator[None]:
    """Swap in quicker equals of three slow methods, and stop collecting garbage.

    numba holds its global lock meanwhile, so no other thread is compiling.
    """
    quicker = {
        (types.Function, "get_call_type"): _resolve_once,
        (ir.Inst, "_rec_list_vars"): _variables_in,
        (base.BaseContext, "get_abi_sizeof"): _measure_once,
    }
    collecting, usual = gc.isenabled(), {place: getattr(*place) for place in quicker}
    gc.disable()
    try:
        for place, method in quicker.items():
            setattr(*place, method)
        yield
    finally:
        for place, method in usual.items():
            setattr(*place, method)
        if collecting:
            gc.enable()


def _variables_in(instruction: Any, value: Any) -> Any:
    if type(value) is not dict:
        return _list_variables(instruction, value)
    found = []
    for field in value.values():
        if type(field) is ir.Var:
            found.append(field)
        elif type(field) not in (ir.Loc, str):
            found += _list_variables(instruction, field)
    return found


def _measure_once(context: Any, kind: Any) -> int:
    key = str(context.target_data), str(kind)
    if key not in _sizes:
        _sizes[key] = _measure(context, kind)
    return _sizes[key]


def _resolve_once(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    plain = types.Number, types.Boolean, types.Array
    if (
        keywords
        or function.typing_key not in _ARITHMETIC
        or not all(isinstance(kind, plain) for kind in arguments)
    ):
        return _resolve(function, context, arguments, keywords)
    key = function, tuple(arguments)
    if key not in _resolved:
        _resolved[key] = _resolve(function, context, arguments, keywords)
    return _resolved[key]
