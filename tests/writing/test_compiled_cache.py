import os
import pickle
import resource
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import agents
from tests import forking

HEADER = "from agents._jit import rule\n"
PROGRAM = (
    "from agents.outer import inner, outer; inner(); print(outer(1), len(outer.stats.cache_hits))"
)
IN_A_FORK = """
import pathlib, sys, numba, agents._jit
sys.dont_write_bytecode = True
numba.config.reload_config()
agents._jit._ROOT = pathlib.Path.cwd()
agents.__path__.append("agents")
"""


class Project:
    """A copy of the decorators, with a function that inlines one from another file."""

    def __init__(self, folder):
        self.folder, self.package, self.cache = folder, folder / "agents", folder / "cache"
        self.package.mkdir()
        for name in ("_jit.py", "_compiler.py", "_inlining.py", "_references.py"):
            shutil.copy(Path(agents.__file__).with_name(name), self.package)
        (self.package / "__init__.py").touch()
        (self.package / "outer.py").write_text(
            f"{HEADER}from agents.inner import inner\n@rule\ndef outer(n): return n * inner()"
        )
        self.edit(7)

    def edit(self, value):
        (self.package / "inner.py").write_text(f"{HEADER}@rule\ndef inner(): return {value}")

    def start(self, env=()):
        env = os.environ | {"NUMBA_CACHE_DIR": str(self.cache)} | dict(env)
        call = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.Popen(call, cwd=self.folder, env=env, stdout=subprocess.PIPE)

    def answer_and_hits(self, child=None, **options):
        return list(map(int, (child or self.start(**options)).communicate()[0].split()))

    def forked(self, **options):
        """The same from a fork, which has imported numba and the decorators already."""
        env = os.environ | {"NUMBA_CACHE_DIR": str(self.cache)}
        done = forking.run(["-c", IN_A_FORK + PROGRAM], self.folder, env=env, **options)
        return list(map(int, done.stdout.split()))

    def files(self, name="*"):
        return sorted(self.cache.glob(f"*/{name}-*"))


@pytest.fixture
def project(tmp_path, fork_server):
    return Project(tmp_path)


def test_an_edit_to_an_inlined_function_is_never_served_stale(project):
    assert project.forked() == [7, 0]
    assert project.answer_and_hits() == [7, 1]
    project.edit(2)
    assert project.answer_and_hits() == [2, 0]
    assert not list(project.package.rglob("__pycache__"))


def test_a_damaged_file_is_never_run_and_is_mended(project):
    project.forked()
    [outer], [inner] = project.files("outer"), project.files("inner")
    sound = outer.read_bytes()
    code = sound.index(b"\x7fELF") + 80 if sys.platform == "linux" else len(sound) // 2
    garbled = sound[:code] + b"\xcc" * 64 + sound[code + 64 :]
    another = inner.read_bytes()
    for damaged in (b"", sound[: len(sound) // 2], garbled, another, pickle.dumps(None)):
        outer.write_bytes(damaged)
        assert project.forked() == [7, 0]
    assert project.forked() == [7, 1]


def test_a_full_cache_costs_only_time(project):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    assert project.forked(prepare=limit) == [7, 0]
    assert not project.files()


def test_a_cache_that_cannot_be_written_is_still_read(project, as_user):
    project.forked()
    for folder in (project.cache, *project.cache.iterdir()):
        folder.chmod(0o500)
    assert project.forked(prepare=as_user) == [7, 1]
    project.edit(2)
    assert project.forked(prepare=as_user) == [2, 0]


def test_unlike_processors_that_compile_at_once_each_keep_their_own(project):
    plain = {"NUMBA_CPU_NAME": "generic"}
    children = [project.start(env=env) for env in ({}, {}, plain)]
    assert [project.answer_and_hits(child)[0] for child in children] == [7, 7, 7]
    assert project.forked() == project.answer_and_hits(env=plain) == [7, 1]
    first, second = project.files("outer")
    swapped = second.read_bytes(), first.read_bytes()
    for file, code in zip((first, second), swapped, strict=True):
        file.write_bytes(code)
    assert project.forked() == project.answer_and_hits(env=plain) == [7, 0]


def test_a_users_own_numba_can_call_a_rule_and_is_left_as_it_was():
    import numba
    from numba.core import base, ir

    from agents._jit import rule
    from agents.rng import draw, draw_reading

    def methods():
        measure = base.BaseContext.get_abi_sizeof
        return numba.types.Function.get_call_type, ir.Inst._rec_list_vars, measure

    assert rule(lambda key: draw(key, 0))(0) % 2**64 == 0xE220A8397B1DCDAF  # SplitMix64's first
    assert all(method.__module__.startswith("numba.") for method in methods())
    assert numba.njit(lambda key: draw_reading(key, 3))(5) == draw_reading(5, 3)
