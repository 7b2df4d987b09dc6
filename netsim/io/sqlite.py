"""A private SQLite file with a format, a version and one writer."""

import json
import os
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from netsim.errors import InputError
from netsim.io.files import check_version, keep_private, user_path

_INDEX_BYTES = 1 << 16


class Store:
    """A database that each write leaves whole, however the process ends."""

    KIND: ClassVar[str]
    APPLICATION_ID: ClassVar[int]
    VERSION: ClassVar[int]
    LATER: ClassVar[tuple[int, ...]] = ()
    """The versions that a file takes on only when it needs them, which are read and written too."""
    TABLES: ClassVar[tuple[str, ...]]
    MIGRATIONS: ClassVar[Mapping[int, tuple[str, ...]]] = {}
    """For each earlier version, the statements with which a writer brings it to the next."""
    EXCLUSIVE: ClassVar[bool] = False
    """Whether it admits no readers and syncs seldom. Then it works on network drives too."""

    def __init__(self, path: Path | str, writing: bool = False) -> None:
        """A writer makes the file if it is not there."""
        self.path = user_path(path)
        self._file = self.path.resolve()
        with ExitStack() as stack, self._explaining():
            if writing:
                self._create_private(self._file)
            elif not self._file.is_file():
                raise InputError(f"{self.path}: no such {self.KIND}")
            timeout = 0.5 if self.EXCLUSIVE else 5
            access = "mode=rw" if writing else self._reading_access()
            self.db = stack.enter_context(closing(self._connect(self._file, timeout, access)))
            if self.EXCLUSIVE or "vfs" in access:
                self.db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._check_format(writing)
            if not writing:
                self.db.execute("PRAGMA query_only = ON")
                self.db.execute("BEGIN")  # One snapshot, while a writer goes on.
            else:
                if not self.EXCLUSIVE:
                    stack.enter_context(self._sole_writer())
                self._prepare()
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._resources.close()
        if isinstance(error, sqlite3.Error):
            raise self._explained(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is on the disk when this ends, or none of it."""
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def _reading_access(self) -> str:
        """A reader usually makes FILE-wal and its index, FILE-shm. Here it may be unable to."""
        file, folder = self._file, self._file.parent
        writable = os.access(file, os.W_OK) and os.access(folder, os.W_OK)
        if writable and shutil.disk_usage(folder).free >= _INDEX_BYTES:
            return "mode=rw"
        if not Path(f"{file}-wal").exists():  # so no writer has it open, and the file is whole
            return "mode=ro&immutable=1"
        # With no locks and exclusive locking, SQLite keeps the index in memory.
        return "mode=ro" if Path(f"{file}-shm").exists() else "mode=ro&vfs=unix-none"

    @staticmethod
    def _connect(file: Path, timeout: float, access: str = "mode=rw") -> sqlite3.Connection:
        return sqlite3.connect(f"{file.as_uri()}?{access}", timeout, isolation_level=None, uri=True)

    def _create_private(self, file: Path) -> None:
        # An existing file is not opened: closing it would drop this process's locks on it.
        try:
            if not file.exists():
                os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
                keep_private(file)
        except OSError as error:
            cause = f"cannot create the {self.KIND}: {error.strerror}"
            raise InputError(f"{self.path}: {cause}") from None
        if not file.is_file():
            raise InputError(f"{self.path}: not an ordinary file; name a file for the {self.KIND}")

    def _check_format(self, writing: bool) -> None:
        if writing and self._is_empty():
            return
        if self._pragma("application_id") != self.APPLICATION_ID:
            raise InputError(f"{self.path}: not a netsim {self.KIND}; name another file")
        version = self._pragma("user_version")
        if version not in (self.VERSION, *(self.MIGRATIONS if writing else ()), *self.LATER):
            check_version(self.path, self.KIND, max((self.VERSION, *self.LATER)), version)

    def _is_empty(self) -> bool:
        # SQLite takes a file of one byte for an empty database.
        return self._pragma("schema_version") == 0 and self._file.stat().st_size != 1

    def _pragma(self, name: str) -> int:
        return int(self.db.execute(f"PRAGMA {name}").fetchone()[0])

    @contextmanager
    def _sole_writer(self) -> Iterator[None]:
        """SQLite's own lock on a file beside this one: portable, and freed by a crash."""
        file = self._file.with_name(f"{self._file.name}-lock")
        self._create_private(file)
        with closing(self._connect(file, timeout=0.5)) as lock:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
            yield

    def _prepare(self) -> None:
        # No one else may read an exclusive store, which the first release left open to all.
        if (new := self._is_empty()) or self.EXCLUSIVE:
            keep_private(self._file)  # SQLite gives its side files the same mode.
        syncing = (
            ["synchronous = NORMAL"] if self.EXCLUSIVE else ["synchronous = FULL", "fullfsync = ON"]
        )
        for pragma in ("journal_mode = WAL", *syncing):
            self.db.execute(f"PRAGMA {pragma}")
        with self.transaction():  # which also takes an exclusive store's lock
            if new:
                self.db.execute(f"PRAGMA application_id = {self.APPLICATION_ID}")
                self.db.execute(f"PRAGMA user_version = {self.VERSION}")
                for statement in self.TABLES:
                    self.db.execute(statement)
                self._fill()
            for version in range(self._pragma("user_version"), self.VERSION):
                for statement in self.MIGRATIONS[version]:
                    self.db.execute(statement)
                self.db.execute(f"PRAGMA user_version = {version + 1}")

    def _fill(self) -> None:
        """Write what a new file starts with."""

    def _explained(self, error: sqlite3.Error) -> InputError:
        full = (
            f"cannot write the {self.KIND} ({error}): the disk is full or failing. All that was "
            "acknowledged is stored; free some space and start again"
        )
        causes = {
            sqlite3.SQLITE_BUSY: f"another process is using this {self.KIND}, and has locked it; "
            "stop that one, or name another file",
            sqlite3.SQLITE_NOTADB: f"not a netsim {self.KIND}; name another file",
            sqlite3.SQLITE_CORRUPT: f"the {self.KIND} is damaged ({error}); restore a copy",
            sqlite3.SQLITE_FULL: full,
            sqlite3.SQLITE_IOERR: full,
        }
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return InputError(
            f"{self.path}: {causes.get(code, f'cannot use the {self.KIND}: {error}')}"
        )


class Ledger(Store):
    """A store that also keeps named facts as JSON, and named counts."""

    TABLES: ClassVar[tuple[str, ...]] = (
        "CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
        "CREATE TABLE counts (name TEXT PRIMARY KEY, count INTEGER NOT NULL)",
    )

    def __init__(self, path: Path | str, facts: Mapping[str, Any] | None = None) -> None:
        """Opens for reading or, given the `facts` that a new file starts with, for writing."""
        self._first_facts = facts or {}
        super().__init__(path, writing=facts is not None)

    def fact(self, name: str) -> Any:
        """A fact's value, or None."""
        row = self.db.execute("SELECT json FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else None

    def set_fact(self, name: str, value: Any) -> None:
        """Add or replace a fact."""
        self.db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def counts(self) -> Counter[str]:
        """All the counts."""
        return Counter(dict(self.db.execute("SELECT name, count FROM counts")))

    def add_counts(self, counts: Mapping[str, int]) -> None:
        """Add to some counts."""
        self.db.executemany(
            "INSERT INTO counts VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET count = count + excluded.count",
            counts.items(),
        )

    def _fill(self) -> None:
        for name, value in self._first_facts.items():
            self.set_fact(name, value)
