"""The scenarios that are installed with the package."""

import tomllib
from functools import cache
from pathlib import Path

import scenarios
from netsim.errors import InputError, suggestion
from netsim.io.files import user_path, write_text


@cache
def shipped_files() -> dict[str, Path]:
    """Each shipped scenario's file, by name."""
    root = Path(scenarios.__file__).parent
    paths = sorted(root.rglob("*.toml"))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}


def shipped_titles() -> dict[str, str]:
    """Each shipped scenario's title, by name."""
    files = shipped_files()
    return {name: tomllib.loads(path.read_text("utf-8"))["title"] for name, path in files.items()}


def locate(scenario: str | Path) -> Path:
    """The file that a path or a shipped name stands for. A user's own file wins."""
    if Path(scenario).is_file():
        return Path(scenario)
    files, name = shipped_files(), Path(scenario).as_posix()
    if name not in files:
        neighbours = [path.as_posix() for path in Path(scenario).parent.glob("*.toml")]
        hint = suggestion(name, [*neighbours, *files])
        raise InputError(f"{scenario}: no such file or shipped scenario; {hint}")
    return files[name]


def copy_shipped(name: str, destination: Path | None = None, force: bool = False) -> Path:
    """Copy a shipped scenario, comments and all, to a file or into a folder."""
    files = shipped_files()
    if name not in files:
        raise InputError(f"no shipped scenario is named {name!r}; {suggestion(name, files)}")
    destination = user_path(destination or "")
    if destination.is_dir():
        destination /= files[name].name
    write_text(destination, files[name].read_text("utf-8"), force)
    return destination
