"""A study's folder, and the database in it that keeps every finished point.

SQLite makes each write whole or absent, however the process ends. The stored text is JSON and
never a pickle, so opening someone else's folder runs none of their code.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from netsim.errors import InputError
from netsim.io.files import check_folder_free
from netsim.io.sqlite import Store

FILE = "study.sqlite"
Kind = Literal["result", "checkpoint", "pictures", "written", "study"]


class SweepStore(Store):
    """Text by kind and key."""

    KIND, APPLICATION_ID, VERSION, EXCLUSIVE = "sweep store", int.from_bytes(b"nsim"), 1, True
    TABLES = ("CREATE TABLE entries (kind TEXT, key TEXT, text TEXT, PRIMARY KEY (kind, key))",)

    def keys(self, kind: Kind) -> set[str]:
        rows = self.db.execute("SELECT key FROM entries WHERE kind = ?", (kind,))
        return {key for (key,) in rows}

    def get(self, kind: Kind, key: str) -> str | None:
        query = "SELECT text FROM entries WHERE kind = ? AND key = ?"
        row = self.db.execute(query, (kind, key)).fetchone()
        return row[0] if row else None

    def put(self, kind: Kind, key: str, text: str) -> None:
        self.db.execute("REPLACE INTO entries VALUES (?, ?, ?)", (kind, key, text))

    def remove(self, kind: Kind, key: str) -> None:
        self.db.execute("DELETE FROM entries WHERE kind = ? AND key = ?", (kind, key))


def holds_study(folder: Path) -> bool:
    """False if the folder is free for one; an error if it holds something else."""
    if (folder / FILE).exists():
        return True
    if other := min((path.name for path in folder.glob("[!.]*")), default=None):
        raise InputError(f"{folder} holds {other}, and no sweep; name a new or empty folder")
    check_folder_free(folder, ())
    return False


@contextmanager
def open_store(folder: Path | None) -> Iterator[SweepStore]:
    """The folder's store, locked against other sweeps. With no folder it is a temporary one."""
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(TemporaryDirectory(prefix="netsim-")))
        folder.mkdir(parents=True, exist_ok=True)
        yield stack.enter_context(SweepStore(folder / FILE, writing=True))
