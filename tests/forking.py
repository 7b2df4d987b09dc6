"""Python processes that start at once, being forks of a server that has already imported netsim.

Each is a real process, with its own id, folder, environment, signals and exit code. A test of what
a command imports, of its memory or of how the interpreter ends needs `subprocess` instead.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from ast import literal_eval
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path

ROOT = Path(__file__).parent.parent
_SHARED = "NETSIM_TEST_FORK_SERVER"


def start_server():
    """Or use the one that a parent shares, for which `multiprocessing` has no public way."""
    if shared := os.environ.get(_SHARED):
        vars(forkserver._forkserver).update(
            literal_eval(shared),
            _forkserver_alive_fd=os.open(os.devnull, os.O_WRONLY),  # The parent keeps it alive.
            ensure_running=lambda: None,
        )
        return
    forkserver.set_forkserver_preload(["tests.preloaded"])
    with chdir(ROOT):
        forkserver.ensure_running()


def share_server():
    """Start one server for all the processes that this one starts later."""
    start_server()
    known = vars(forkserver._forkserver)
    names = known.keys() & {"_forkserver_address", "_forkserver_authkey"}
    os.environ[_SHARED] = repr({name: known[name] for name in names})


class Fork:
    """`python -m MODULE ...` or `python -c CODE ...`, with the methods of `subprocess.Popen`.

    Each output goes to the named file, or else to a pipe. `prepare` is called first in the new
    process, and must be picklable.
    """

    def __init__(self, arguments, cwd, stdout=None, stderr=None, env=None, prepare=None):
        self.args = [*map(str, arguments)]
        (self.stdout, out), (self.stderr, err) = _ends(stdout), _ends(stderr)
        settings = self.args, cwd, out, err, dict(env or os.environ), prepare
        context = multiprocessing.get_context("forkserver")
        self._process = context.Process(target=_become, args=settings)
        with out, err:
            self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()
        for pipe in filter(None, (self.stdout, self.stderr)):
            pipe.close()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def communicate(self, timeout=None):
        with ThreadPoolExecutor(2) as pool:
            readers = [pool.submit(pipe.read) for pipe in (self.stdout, self.stderr)]
            try:
                self.wait(timeout)
            finally:
                self.kill()
        return [reader.result() for reader in readers]

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(arguments, cwd, **options):
    """Like `subprocess.run` of `python ARGUMENTS`, with its output captured as text."""
    with Fork(arguments, cwd, **options) as child:
        printed = child.communicate(300)
    return subprocess.CompletedProcess(child.args, child.returncode, *printed)


def _ends(file):
    """What reads an output here, and its other end as something that can be handed to a fork."""
    if file:
        return None, Connection(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666))
    reading, writing = os.pipe()
    return os.fdopen(reading), Connection(writing)


def _become(arguments, cwd, stdout, stderr, env, prepare):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, os.getcwd())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    # These still describe the server's outputs, which could be sought, or were a terminal.
    sys.stdout, sys.stderr = os.fdopen(1, "w"), os.fdopen(2, "w", 1, errors="backslashreplace")
    if prepare:
        sys.dont_write_bytecode = True  # Under a limit on files, Python leaves it cut short.
        prepare()
    how, what, *rest = arguments
    sys.argv = [how, *rest]
    if how == "-m":
        runpy.run_module(what, run_name="__main__", alter_sys=True)
    else:
        exec(what, {"__name__": "__main__"})
