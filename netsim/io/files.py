"""Writing a file whole or not at all, and JSON files that carry their format and version."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from netsim.errors import InputError

File = str | os.PathLike[str]

_MOST_JSON_BYTES = 1 << 30


def check_free(*paths: File | None, force: bool = False) -> None:
    """Refuse a name that is taken. Call it before long work, so that none of that is lost."""
    for path in map(Path, filter(None, paths)):
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        if path.exists() and not force:
            raise InputError(f"{path} already exists; name another file, or give --force")


def check_folder_free(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that holds any of these files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}; name another folder, or delete it")


@contextmanager
def writing(path: File, force: bool = False, private: bool = False) -> Iterator[Path]:
    """A draft of the same name, which takes the file's place once the block has ended well.

    Only its owner can read a `private` file.
    """
    check_free(path := Path(path), force=force)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        yield (draft := Path(folder).absolute() / path.name)
        if private:
            draft.chmod(0o600)
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(path)


def write_text(path: File, text: str, force: bool = False, private: bool = False) -> None:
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


class Record(BaseModel):
    """Part of a stored file. Keys that a later release adds within a version are ignored."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Stored(Record):
    """A versioned JSON file. Each kind holds secret thresholds or describes a home."""

    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 1

    def save(self, path: File, force: bool = False) -> None:
        """Write it, readable by its owner alone. Only `force` replaces a file."""
        text = versioned_json(self.KIND, self.VERSION, self.model_dump(mode="json"))
        write_text(path, text, force, private=True)

    @classmethod
    def load(cls, path: File) -> Self:
        """Read a file that `save` wrote."""
        try:
            small = Path(path).stat().st_size <= _MOST_JSON_BYTES
            content = json.loads(Path(path).read_bytes()) if small else None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or content.get("format") != f"netsim {cls.KIND}":
            raise InputError(f"{path}: not a {cls.KIND} file of netsim")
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
