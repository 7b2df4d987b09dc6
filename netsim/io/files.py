"""Writing a file whole or not at all, and JSON files that carry their format and version."""

import errno
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from netsim.errors import InputError, NotSaved
from netsim.io.signals import uninterrupted

File = str | os.PathLike[str]

_MOST_JSON_BYTES = 1 << 30

_group: ContextVar[tuple[ExitStack, list[tuple[Path, Path, bool]]] | None] = ContextVar(
    "group", default=None
)
"""Inside `together`: what removes the drafts, and each draft with its place and its `force`."""


def user_path(path: File) -> Path:
    """With a leading ~ as the home folder, which no shell makes of `--out=~/x`."""
    return Path(os.path.expanduser(path))


def check_free(*paths: File | None, force: bool = False) -> None:
    """Refuse a name that is taken or unwritable. Call it before long work, lest that be lost."""
    for path in map(user_path, filter(None, paths)):
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a device or a pipe; name an ordinary file")
        if os.path.lexists(path) and not force:
            raise InputError(f"{path} already exists; name another file, or give --force")
        check_folder_free(path.parent, ())


def check_folder_free(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that holds any of these files, or in which nothing can be written."""
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file; name a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest.absolute()} is read-only; name a place in another folder")
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}; name another folder, or delete it")


def keep_private(path: Path) -> None:
    """Give a file or a folder to its owner alone, whatever the umask."""
    with suppress(PermissionError):  # FAT and some network drives have no modes
        path.chmod(0o700 if path.is_dir() else 0o600)


def make_folder(folder: Path, private: bool = True) -> None:
    """Make a folder and those above it. Any that is there already keeps its mode."""
    with explaining(folder):
        for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            each.mkdir(0o700 if private else 0o777, exist_ok=True)
            if private:
                keep_private(each)


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turn a failure of the disk into a message that names this file and the cause."""
    try:
        yield
    except Exception as error:
        duckdb = sys.modules.get("duckdb")
        if isinstance(error, OSError):
            cause = error.strerror or str(error)
        elif duckdb and isinstance(error, duckdb.IOException):
            cause = str(error).rpartition(": ")[2]
        elif isinstance(error.__cause__, KeyboardInterrupt):  # as DuckDB reports it
            raise KeyboardInterrupt from None
        else:
            raise
        full = cause in map(os.strerror, (errno.ENOSPC, errno.EDQUOT))
        remedy = "free some space, or " * full + "name another place"
        raise InputError(f"{path}: cannot write it: {cause}; {remedy}") from None


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden and private folder for unfinished files, which goes when the block ends."""
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=parent.absolute()) as name:
        keep_private(folder := Path(name))
        yield folder


@contextmanager
def writing(path: File, force: bool = False, private: bool = True) -> Iterator[Path]:
    """A draft of the same name, which takes the file's place once the block has ended well.

    Only its owner can read a `private` file, or enter a folder that is made for it.
    """
    check_free(path := user_path(path), force=force)
    with together() as (cleanup, drafts), explaining(path):
        make_folder(path.parent, private)
        yield (draft := cleanup.enter_context(draft_folder(path.parent)) / path.name)
        if private:
            keep_private(draft)
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        drafts.append((draft, path, force))


@contextmanager
def together() -> Iterator[tuple[ExitStack, list[tuple[Path, Path, bool]]]]:
    """The block's files appear only if all were written, so that none blocks another try."""
    if outer := _group.get():
        yield outer
        return
    drafts: list[tuple[Path, Path, bool]] = []
    with ExitStack() as cleanup:
        cleanup.callback(_group.reset, _group.set((cleanup, drafts)))
        yield cleanup, drafts
        with uninterrupted():
            for draft, path, force in drafts:
                with explaining(path):
                    _put_in_place(draft, path, force)


def _put_in_place(draft: Path, path: Path, force: bool) -> None:
    if not force:
        with suppress(OSError):  # The name is taken, or the disk has no links.
            os.link(draft, path)  # Unlike a renaming, it spares what another process has just made.
            return
        check_free(path)
    draft.replace(path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Take turns with other processes at a folder, where it can be locked. A crash frees it."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl  # noqa: PLC0415

            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


@contextmanager
def keeping(result: object) -> Iterator[None]:
    """Whatever stops this block from saving a result, a failure or Ctrl-C, carries the `result`."""
    try:
        yield
    except (InputError, OSError) as error:
        raise NotSaved(str(error), result) from None
    except KeyboardInterrupt as interruption:
        interruption.result = result  # type: ignore[attr-defined]
        raise


def write_text(path: File, text: str, force: bool = False, private: bool = True) -> None:
    """Write UTF-8 text as `writing` does."""
    with writing(path, force, private) as draft:
        draft.write_bytes(text.encode())


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as contents:
        return hashlib.file_digest(contents, "sha256").hexdigest()


def file_stamp(path: Path) -> tuple[int, ...]:
    """Numbers that change whenever the file does, and cost no reading."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def versioned_json(kind: str, version: int, content: Mapping[str, Any]) -> str:
    """JSON that starts with its format and version, with each top-level key on a line."""
    whole = {"format": f"netsim {kind}", "version": version, **content}
    lines = (f'  "{key}": {json.dumps(value, allow_nan=False)}' for key, value in whole.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


class OtherKind(InputError):
    """A file is not of the kind that was asked for."""


class Record(BaseModel):
    """Part of a stored file. Keys that a later release adds within a version are ignored."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Stored(Record):
    """A versioned JSON file. Each kind holds secret thresholds or describes a home."""

    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 1
    ALSO_READS: ClassVar[tuple[int, ...]] = ()

    def save(self, path: File, force: bool = False) -> None:
        """Write it, readable by its owner alone. Only `force` replaces a file."""
        text = versioned_json(self.KIND, self.VERSION, self.model_dump(mode="json"))
        write_text(path, text, force)

    @classmethod
    def load(cls, path: File) -> Self:
        """Read a file that `save` wrote."""
        path = user_path(path)
        try:
            small = path.stat().st_size <= _MOST_JSON_BYTES
            content = json.loads(path.read_bytes()) if small else None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or content.get("format") != f"netsim {cls.KIND}":
            raise OtherKind(f"{path}: not a {cls.KIND} file of netsim")
        if content.get("version") not in cls.ALSO_READS:
            check_version(path, cls.KIND, cls.VERSION, content.get("version"))
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            key, fault = (
                ".".join(map(str, first["loc"])),
                first["msg"].removeprefix("Value error, "),
            )
            cause = ": ".join(filter(None, [key, fault]))
            raise InputError(f"{path}: a damaged {cls.KIND} file: {cause}") from None


def check_version(path: File, kind: str, known: int, found: object) -> None:
    """Refuse a stored file of another version than this release reads."""
    if found != known:
        raise InputError(
            f"{path}: this netsim reads {kind} version {known}, not {found!r}; upgrade netsim"
        )
