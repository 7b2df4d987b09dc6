import os
import resource
import subprocess
import sys
from functools import partial

import pytest

from tests import forking
from tests.writing import namespaces


def _available(*call):
    try:
        subprocess.run([*call, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this needs Linux's user namespaces")
    return list(call)


@pytest.fixture(scope="session")
def as_user():
    """Prepares a fork to which files' modes apply, as they do not to root."""
    if os.geteuid() == 0:
        _available("unshare", "--user")
    return namespaces.obey_modes


@pytest.fixture(scope="session")
def own_mounts():
    """The start of a call whose mounts no other process sees."""
    return _available("unshare", "--map-root-user", "--mount")


@pytest.fixture
def command(tmp_path, fork_server):
    """Runs `netsim LINE` in the test's folder, where no file may pass `most_bytes`."""

    def run(line, before=(), most_bytes=None, **options):
        if most_bytes is not None:
            limit = resource.RLIMIT_FSIZE, (most_bytes, most_bytes)
            options["prepare"] = partial(resource.setrlimit, *limit)
        if not before:
            return forking.run(["-m", "netsim", *line.split()], tmp_path, **options)
        call = [*before, sys.executable, "-B", "-m", "netsim", *line.split()]
        return subprocess.run(
            call, cwd=tmp_path, capture_output=True, text=True, timeout=300, **options
        )

    return run
