"""The project's decorators for numba, with a disk cache that is never stale and never trusted.

numba watches only the file that defines a function, so an edit to a function or constant that
it inlined from another file would go unnoticed. Here each module's machine code is kept in a
folder named after its source and that of every project module that it imports.

numba's own files also have no checksum, and are numbered through an index that nothing locks, so
two processes can leave one processor's code under another's entry. Here there is no index: a file
is named after all that its code depends on, and is checked before any of it is read.
"""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite  # type: ignore[import-untyped]
import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from platformdirs import user_cache_path

from agents._compiler import Assembling
from agents._inlining import Inlined
from agents._references import Reference

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
_PACKAGES = ("agents", "netsim")
_TOOLS = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "USING_SVML", "DEBUG_NRT")
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*|.*)", re.MULTILINE)
"""Parsing every module instead would add a third of a second to each command."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def compiled(function: Function) -> Function:
    """Compile a function that releases the GIL and may allocate arrays."""
    return _jit(function)


def kernel(function: Function) -> Function:
    """Compile a function that neither allocates nor returns arrays.

    It counts no references, so passing and slicing arrays in a hot loop is free.
    """
    return _jit(function, _nrt=False)


def rule(function: Function) -> Function:
    """Compile a small kernel that is always inlined, so that loops over it can be vectorised."""
    return _jit(function, _nrt=False, forceinline=True)


def inner(function: Function) -> Function:
    """A rule that only compiled code may call, which makes it much quicker to compile."""
    return cast(Function, Inlined(function, _nrt=False, forceinline=True, no_cfunc_wrapper=True))


def _ctpop(typing_context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


count_ones: Callable[[int], int] = intrinsic(_ctpop)
"""How many bits of a word are set, in compiled code."""


def _side_by_side(typing_context: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, *_: Any) -> Any:
        def branch_back(target: Any) -> Any:
            del builder.branch
            module, branch = builder.module, builder.branch(target)
            width = ["llvm.loop.vectorize.width", ir.IntType(32)(count.literal_value)]
            hints = width, ["llvm.loop.interleave.count", ir.IntType(32)(1)]
            nodes = [module.add_metadata(hint) for hint in (*hints, ["llvm.loop.unroll.disable"])]
            loop = ir.MDValue(module, nodes, name=str(len(module.metadata)))
            loop.operands = loop, *nodes  # LLVM knows a loop's hints by this cycle
            branch.set_metadata("llvm.loop", loop)
            return branch

        builder.branch = branch_back
        return context.get_dummy_value()

    return (numba.none(count), lower) if isinstance(count, numba.types.IntegerLiteral) else None


side_by_side: Callable[[int], None] = intrinsic(prefer_literal=True)(_side_by_side)
"""As the last line of a compiled loop, a hint to run this many iterations at once, and not unroll.

LLVM gives a long chain of operations only one vector, and the processor then mostly waits.
"""


def specialised(function: Function, *examples: object) -> Function:
    """The machine code for arguments of just these types, which it does not check.

    Working out the types of many arrays takes far longer than a small call.
    """
    dispatcher: Any = function
    return cast(Function, dispatcher.compile(tuple(map(numba.typeof, examples))))


def _jit(function: Function, **options: bool) -> Function:
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(error_model="numpy", pipeline_class=Assembling, **options)(function)
    # A closure's cache would never be hit. Its callers' machine code holds it instead.
    if not function.__closure__ and _source(function.__module__):
        dispatcher._cache = _MachineCode(function, options)
    if "_nrt" in options:
        Inlined(function, **options).stand_in_for(dispatcher)
    return cast(Function, dispatcher)


class _MachineCode(caching.NullCache):  # type: ignore[misc]
    """One function's cache. Whatever is wrong with it costs a compilation, and nothing else."""

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        root = Path(numba.config.CACHE_DIR or user_cache_path("netsim"))
        # The source is read now, since it may be edited before the first call.
        self._folder = root / f"{function.__module__}-{source_digest(function.__module__)}"
        self._name = function.__name__
        self._identity = self._folder.name, function.__code__.co_firstlineno, options

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Not `context.refresh()`, whose imports take longer than a short run: only compiling
        # needs them. Machine code needs just the symbols of numba's runtime.
        rtsys.initialize(context)
        file = self._file(signature, context.codegen())
        with suppress(OSError, ImportError, AttributeError):  # a class that it names may be gone
            stored = file.read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(file, code):
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        file, code = self._file(signature, result.codegen), serialize.dumps(result._reduce())
        draft = file.with_suffix(f".{os.urandom(8).hex()}")
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(file, code) + code)
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)

    def _file(self, signature: Any, codegen: Any) -> Path:
        settings = [getattr(numba.config, name, None) for name in _SETTINGS]
        processor = codegen.magic_tuple()
        key = self._identity, list(map(_layout, signature)), processor, _TOOLS, settings
        return self._folder / f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"


def _layout(kind: Any) -> object:
    """A type's name, with what that leaves out: the names of a tuple's fields."""
    if isinstance(kind, Reference):
        return _layout(kind.target)
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class, kind.fields, list(map(_layout, kind.types))
    return str(kind)


def _checksum(file: Path, code: bytes) -> bytes:
    """It covers the name too, so that sound code under another's name is refused."""
    return hashlib.sha256(file.name.encode() + code).digest()


@cache
def source_digest(module: str) -> str:
    """A digest of a module's source and of all the project's source that it imports on loading."""
    found, waiting = set(), {module}
    while waiting:
        found |= waiting
        waiting = {name for importer in waiting for name in _imports(importer)} - found
    return hashlib.sha256(b"".join(map(_source, sorted(found)))).hexdigest()[:16]


@cache
def _source(module: str) -> bytes:
    stem = _ROOT.joinpath(*module.split("."))
    paths = (stem.with_suffix(".py"), stem / "__init__.py")
    return b"".join(path.read_bytes() for path in paths if path.is_file())


@cache
def _imports(module: str) -> set[str]:
    names: set[str] = set()
    for package, listed in _IMPORT.findall(_source(module).decode()):
        found = set(re.findall(r"[\w.]+", listed))
        names |= {package, *(f"{package}.{name}" for name in found)} if package else found
    if b"import_module(" in _source(module):  # it loads the modules of its own package by name
        names |= {
            f"{module}.{path.stem}" for path in _ROOT.joinpath(*module.split(".")).glob("*.py")
        }
    return {name for name in names if name.partition(".")[0] in _PACKAGES and _source(name)}
