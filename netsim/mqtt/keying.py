"""`keygen` and `keys`, and where a live program gets its keys: a keyring, or a fault model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netsim.errors import InputError
from netsim.io.files import File, OtherKind, check_free, locked, together, user_path
from netsim.io.keyring import CENTRE, Keyring
from netsim.mqtt.sealing import Keys, KeyTable
from netsim.scenario.files import ScenarioLike, load
from netsim.scenario.registry import SensorRegistry, home_id

if TYPE_CHECKING:
    from netsim.meters.model import FaultModel
    from netsim.scenario.model import Model

KeyringLike = Keyring | File

_UNKEYED = (
    'nothing in this scenario is keyed, so all would be sent plain; set cipher = "keyed" in a '
    "sensor group, or train the fault model again"
)


def keygen(
    scenario: ScenarioLike, out: File, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Write a keyring with a new key for each keyed meter. It never replaces a file."""
    if (path := user_path(out)).is_file():
        raise InputError(
            f"{path} already exists, and meters may hold its keys; name another file, or change "
            "it with `netsim mqtt keys`"
        )
    loaded = load(scenario, overrides)
    if loaded.meters:
        from netsim.meters.model import FaultModel  # noqa: PLC0415

        trained = FaultModel.load(loaded.meters.model)
        meters = trained.meters if trained.cipher else []
    else:
        keyed = [group.members for group in loaded.sensors if group.cipher == "keyed"]
        meters = list(SensorRegistry(keyed).choose([]))
    if not meters:
        raise InputError(_UNKEYED)
    (keyring := Keyring.generate(meters)).save(path)
    return _summary(keyring, path)


def keys(
    file: File,
    *,
    add: Sequence[str] = (),
    rotate: Sequence[str] = (),
    retire: Sequence[str] = (),
    revoke: Sequence[str] = (),
    meters: Sequence[str] = (),
    out: File | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Change the keys of a keyring or a fault model in place, and count them.

    The changes are made in the order of the arguments, which take ids or globs. Then the keys of
    `meters` alone are written to `out`. Running programs follow their file.
    """
    if bool(meters) != (out is not None):
        raise InputError("--meter and --out go together: whose keys to write, and where")
    path = user_path(file).resolve()
    if out is not None and user_path(out).resolve() == path:
        raise InputError(f"{out} would lose its other keys; name another file for --out")
    check_free(out, force=force)
    with locked(path.parent), together():
        before, trained = _stored(path)
        keyring = before.added(add).rotated(rotate).retired(retire).revoked(revoke)
        if keyring != before and trained:
            trained.with_keys(keyring).save(path, force=True, keep_keys=False)
        elif keyring != before:
            keyring.save(path, force=True)
        if out is not None:
            keyring.part(meters).save(out, force)
    return _summary(keyring, path) | ({} if out is None else {"out": str(out)})


def _summary(keyring: Keyring, path: Path) -> dict[str, Any]:
    counts = {name: len(own) for name, own in keyring.keys.items()}
    return {
        "file": str(path),
        "meters": sum(count > 0 for name, count in counts.items() if name != CENTRE),
        "rotating": [name for name, count in counts.items() if count > 1],
        "revoked": [name for name, count in counts.items() if not count],
    }


def _stored(path: Path) -> "tuple[Keyring, FaultModel | None]":
    """A keyring, and the fault model if it is inside one."""
    with suppress(OtherKind):
        return Keyring.load(path), None
    from netsim.meters.model import FaultModel  # noqa: PLC0415

    with suppress(OtherKind):
        if (trained := FaultModel.load(path)).keyring:
            return trained.keyring, trained
    raise InputError(f"{path}: neither a keyring nor a keyed model; see `netsim mqtt keygen`")


def keyed_groups(model: "Model") -> set[int]:
    """The groups whose messages are sealed. It refuses a cipher that cannot run live."""
    for group in model.groups:
        if group.cipher == "channel":
            raise InputError(
                f'{group.name} has cipher = "channel", which needs a radio\'s fading gain and is '
                'for simulation only; over MQTT, set cipher = "keyed"'
            )
    return {number for number, group in enumerate(model.groups) if group.cipher}


def keys_for(
    model: "Model", keyring: KeyringLike | None, needed: bool = True, insider: bool = True
) -> Keys:
    """Those of `keyring`, or else for an `insider` those that a fault model carries.

    Without either, there are none, which is refused if they are `needed`.
    """
    if not (keyed := keyed_groups(model)):
        if keyring is not None:
            raise InputError(f"--keyring: {_UNKEYED}")
        return Keys()
    if keyring is not None:
        return open_keys(keyring, bool(model.homes))
    if (homes := model.homes) and homes.model.keyring and insider:
        return open_keys(homes.table.model, True, homes.model)
    if needed:
        raise InputError(
            f'{model.groups[min(keyed)].name} has cipher = "keyed", and nothing of it is sent '
            "plain; give --keyring FILE, which `netsim mqtt keygen SCENARIO --out FILE` makes"
        )
    return Keys()


def open_keys(
    keyring: KeyringLike, homes: bool = False, running: "FaultModel | None" = None
) -> Keys:
    """A keyring's keys. Those of a model that is trained anew are not for the `running` one."""

    def read() -> KeyTable:
        found, trained = (keyring, None) if isinstance(keyring, Keyring) else _stored(path)
        if running and trained and trained.model_dump() != running.model_dump():
            raise InputError(f"{path} is now another model, which needs a restart")
        return {home_id(n) if homes and n != CENTRE else n: own for n, own in found.keys.items()}

    if isinstance(keyring, Keyring):
        return Keys(read)
    return Keys(read, path := user_path(keyring))
