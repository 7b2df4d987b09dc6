"""Who runs a study's jobs: this machine's cores, or dask.distributed."""

import asyncio
import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from netsim.engines.runner import thread_count
from netsim.errors import InputError
from netsim.reports.page import code_version
from netsim.studies.jobs import Evidence, Job, check_code
from netsim.studies.spec import Input


class Promise(Protocol):
    """A job's future answer."""

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None:
        """Call back once it has one."""

    def result(self) -> Evidence | str:
        """The answer, or the job's exception."""


class Workers(Protocol):
    """Whatever runs jobs."""

    def room(self) -> int:
        """How many jobs to keep under way. Raises InputError if no more can ever finish."""

    def submit(self, job: Job, inputs: tuple[Input, ...]) -> Promise:
        """Start a job, which needs these files."""


@dataclass
class _Threads:
    pool: ThreadPoolExecutor
    count: int
    stopping: bool = False

    def room(self) -> int:
        return 2 * self.count

    def submit(self, job: Job, inputs: tuple[Input, ...]) -> Promise:
        return self.pool.submit(job.run, {each.name: each for each in inputs}, self._watch)

    def _watch(self, _: float) -> None:
        if self.stopping:
            raise CancelledError


@contextmanager
def local_workers(threads: int | None) -> Iterator[Workers]:
    """Threads, which share compiled code and die with the process. The engine frees the GIL."""
    count = thread_count(threads)
    workers = _Threads(ThreadPoolExecutor(count), count)
    try:
        yield workers
    finally:
        workers.stopping = True
        workers.pool.shutdown(cancel_futures=True)


CONNECT_SECONDS = 3
_PATIENCE_SECONDS = 10
_SECONDS_BETWEEN_COUNTS = 1
_JOBS_FOR_EACH_THREAD = 8


class _Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._contents: dict[str, Any] = {}
        self._threads, self._counted = -1, -math.inf

    def check(self) -> None:
        """The scheduler too must have netsim, since it unpickles every job."""
        for who, run in (("a worker", self._client.run), ("it", self._client.run_on_scheduler)):
            try:
                run(check_code, code_version())
            except Exception as error:
                raise InputError(
                    f"scheduler {self._address}: {who} cannot run this sweep: {error}"
                ) from None

    def room(self) -> int:
        if self._client.status != "running":
            raise self._lost()
        if time.monotonic() > self._counted + _SECONDS_BETWEEN_COUNTS:
            try:
                threads = sum(self._client.nthreads().values())
            except (OSError, RuntimeError):
                raise self._lost() from None
            if self._threads and not threads:
                logging.getLogger("netsim").warning("Waiting for workers at %s.", self._address)
            self._threads, self._counted = threads, time.monotonic()
        return _JOBS_FOR_EACH_THREAD * max(self._threads, 1)

    def submit(self, job: Job, inputs: tuple[Input, ...]) -> Promise:
        contents = {each.name: self._sent(each) for each in inputs}
        promise: Promise = self._client.submit(partial(Job.run, job), contents, pure=False)
        return promise

    def _sent(self, file: Input) -> Any:
        """A file's contents as a task. Scattered data would die with the worker that held it."""
        if file.name not in self._contents:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._contents[file.name] = self._client.submit(bytes, file.read(), pure=False)
        return self._contents[file.name]

    def _lost(self) -> InputError:
        return InputError(
            f"lost the scheduler at {self._address}; run the same sweep again to do what is missing"
        )


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    """The workers of a Dask scheduler. Input files travel through the scheduler."""
    try:
        from distributed import Client  # noqa: PLC0415
    except ImportError:
        raise InputError(
            'a scheduler needs Dask: in netsim\'s folder, run pip install ".[cluster]"'
        ) from None
    try:
        with ThreadPoolExecutor(1) as pool:  # a notebook's own thread already runs an event loop
            pool.submit(asyncio.run, _shake_hands(address)).result()
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except Exception as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address}: {str(error) or 'it does not answer'}. "
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786"
        ) from None
    try:
        cluster = _Cluster(client, address)
        cluster.check()
        yield cluster
    finally:
        client.close()


async def _shake_hands(address: str) -> None:
    """Dask's own timeout leaves out the handshake, so a silent port would hold it for ever."""
    from distributed import Security, connect  # noqa: PLC0415

    connecting = connect(address, **Security().get_connection_args("client"))
    await (await asyncio.wait_for(connecting, CONNECT_SECONDS)).close()
