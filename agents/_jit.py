"""The project's decorators for numba, with a disk cache that cannot go stale.

numba watches only the file that defines a function, so an edit to a function or constant that
it inlined from another file would go unnoticed. Here each module's machine code is kept in a
folder named after its source and that of every project module that it imports.
"""

import ast
import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic
from platformdirs import user_cache_path

from agents._inlining import Inlined

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
_PACKAGES = ("agents", "netsim")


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


def specialised(function: Function, *examples: object) -> Function:
    """The machine code for arguments of just these types, which it does not check.

    Working out the types of many arrays takes far longer than a small call.
    """
    dispatcher: Any = function
    return cast(Function, dispatcher.compile(tuple(map(numba.typeof, examples))))


def _jit(function: Function, **options: bool) -> Function:
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    users_folder = numba.config.CACHE_DIR
    # A closure's cache would never be hit. Its callers' machine code holds it instead.
    folder = "" if function.__closure__ else _cache_folder(function.__module__, users_folder)
    numba.config.CACHE_DIR = folder  # numba reads this once, while it decorates
    try:
        decorate = numba.njit(cache=bool(folder), error_model="numpy", **options)
        dispatcher = decorate(function)
        if "_nrt" in options:
            twin = Inlined(function, **options)
            dispatcher.get_call_template, dispatcher.get_overload = (
                twin.get_call_template,
                twin.get_overload,
            )
        return cast(Function, dispatcher)
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _cache_folder(module: str, users_folder: str) -> str:
    """Where a module's machine code is kept; empty if it cannot be kept."""
    if not _source(module):
        return ""
    folder = Path(users_folder or user_cache_path("netsim")) / f"{module}-{source_digest(module)}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return ""
    return str(folder) if os.access(folder, os.W_OK) else ""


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
    names = set()
    for node in ast.parse(_source(module)).body:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)}
    if b"import_module(" in _source(module):  # it loads the modules of its own package by name
        names |= {
            f"{module}.{path.stem}" for path in _ROOT.joinpath(*module.split(".")).glob("*.py")
        }
    return {name for name in names if name.partition(".")[0] in _PACKAGES and _source(name)}
