"""Which code made a result."""

import hashlib
import platform
from functools import cache
from importlib import metadata
from pathlib import Path

import agents
import netsim

_LIBRARIES = ("secure-netsim", "numpy", "scipy", "numba", "simpy")


@cache
def code_version() -> str:
    """A digest of netsim's source, which unlike a release number follows every edit."""
    digest = hashlib.sha256()
    for package in (agents, netsim):
        root = Path(str(package.__file__)).parent
        for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
            digest.update(f"{name}\0{(root / name).read_text('utf-8')}\0".encode())
    return digest.hexdigest()[:16]


@cache
def versions() -> dict[str, str]:
    found = {
        name: dist.version for name in _LIBRARIES for dist in metadata.distributions(name=name)
    }
    return {**found, "netsim source": code_version(), "Python": platform.python_version()}
