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
from contextlib import chdir, suppress
from multiprocessing import forkserver
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent


def start_server():
    forkserver.set_forkserver_preload(["tests.preloaded"])
    with chdir(ROOT):
        forkserver.ensure_running()


class Fork:
    """`python -m MODULE ...` or `python -c CODE ...`, with the methods of `subprocess.Popen`.

    Its output goes to the named files. `prepare` is called first, and must be picklable.
    """

    def __init__(self, arguments, cwd, stdout, stderr, env=None, prepare=None):
        for file in (stdout, stderr):
            Path(file).write_bytes(b"")
        self.args, self.stdout, self.stderr = [*map(str, arguments)], Path(stdout), Path(stderr)
        settings = self.args, cwd, stdout, stderr, dict(env or os.environ), prepare
        context = multiprocessing.get_context("forkserver")
        self._process = context.Process(target=_become, args=settings)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def communicate(self, timeout=None):
        self.wait(timeout)
        return self.stdout.read_text(), self.stderr.read_text()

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
    with TemporaryDirectory() as folder:
        child = Fork(arguments, cwd, Path(folder, "stdout"), Path(folder, "stderr"), **options)
        try:
            printed = child.communicate(300)
        finally:
            child.kill()
        return subprocess.CompletedProcess(child.args, child.poll(), *printed)


def _become(arguments, cwd, stdout, stderr, env, prepare):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, os.getcwd())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    for descriptor, file in enumerate((stdout, stderr), 1):
        with open(file, "a") as opened:
            os.dup2(opened.fileno(), descriptor)
    if prepare:
        prepare()
    how, what, *rest = arguments
    sys.argv = [how, *rest]
    if how == "-m":
        runpy.run_module(what, run_name="__main__", alter_sys=True)
    else:
        exec(what, {"__name__": "__main__"})
