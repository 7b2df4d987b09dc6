"""What `unshare` does before it starts a program, for a fork to do to itself."""

import ctypes
import os
import subprocess
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000


def _unshare(flags):
    if ctypes.CDLL(None, use_errno=True).unshare(flags):
        raise OSError(ctypes.get_errno(), "cannot unshare")


def obey_modes(umask=None):
    """Make files' modes apply to this process, as they do not to root."""
    if os.geteuid() == 0:
        _unshare(CLONE_NEWUSER)
    if umask is not None:
        os.umask(umask)


def mount_read_only(folder):
    """No other process sees it."""
    maps = {"setgroups": "deny", "uid_map": f"0 {os.geteuid()} 1", "gid_map": f"0 {os.getegid()} 1"}
    _unshare(CLONE_NEWUSER | CLONE_NEWNS)
    for name, text in maps.items():
        Path("/proc/self", name).write_text(text)
    subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=True)
