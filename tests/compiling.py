"""Makes processes take turns at a kernel, so that one compiles it and the rest load it."""

import fcntl
import zlib
from pathlib import Path

import numba
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from platformdirs import user_cache_path


def take_turns():
    folder = Path(numba.config.CACHE_DIR or user_cache_path("netsim"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        locks = (folder / "tests.lock").open("w")
    except OSError:  # Then no machine code can be shared either.
        return
    compile_alone = Dispatcher.compile

    def compile_in_turn(self, signature):
        if type(self._cache) is caching.NullCache or signature in self.overloads:
            return compile_alone(self, signature)
        byte = zlib.crc32(f"{self.__module__}.{self.__name__}{signature}".encode())
        # Callers are locked before what they call, so no two processes can wait for each other.
        with global_compiler_lock:
            fcntl.lockf(locks, fcntl.LOCK_EX, 1, byte)
            try:
                return compile_alone(self, signature)
            finally:
                fcntl.lockf(locks, fcntl.LOCK_UN, 1, byte)

    Dispatcher.compile = compile_in_turn
