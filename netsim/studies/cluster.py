"""A study's jobs on dask.distributed. Input files travel through the scheduler."""

import asyncio
import logging
import math
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from netsim.errors import InputError
from netsim.reports.versions import code_version
from netsim.studies.inputs import Input
from netsim.studies.jobs import Job, check_code
from netsim.studies.workers import Promise, Workers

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
