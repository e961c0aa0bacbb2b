"""Finds out whether a folder could be renamed, without renaming it.

Each trial is a rename that cannot succeed. The error that it gets says whether a real one would.
"""

import errno
import os
import stat
import tempfile
import uuid
from pathlib import Path

MOUNTS = Path("/proc/self/mountinfo")


def on_same_mount(first: Path, second: Path) -> bool:
    """Whether a rename can lead from one folder into the other. Two mounts of one device do not allow it."""
    absent = f".{uuid.uuid4().hex}"
    crosses_mounts = _rename_error(first / absent, second / absent) == errno.EXDEV
    return not crosses_mounts and first.stat().st_dev == second.stat().st_dev


def why_immovable(folder: Path, scratch: Path) -> str | None:
    """Why the folder cannot be renamed, if so. `scratch` is a writable folder outside it."""
    if not on_same_mount(folder.parent, folder):
        return "it is a mount point"
    parent = folder.parent.stat()
    is_sticky = parent.st_mode & stat.S_ISVTX  # then only root and the two folders' owners may rename it
    if is_sticky and os.geteuid() not in (0, parent.st_uid, folder.stat().st_uid):
        return f"it is another user's, and {folder.parent} has the sticky bit"
    if _is_on_overlay(folder) and on_same_mount(folder, scratch):
        # No folder can replace one that is not empty. An overlay says so only if it could have moved the first.
        with tempfile.TemporaryDirectory(prefix=".hedgerow-", dir=scratch) as occupied:
            Path(occupied, "occupant").mkdir()
            if _rename_error(folder, Path(occupied)) == errno.EXDEV:
                return "it is built into the container's image"
    return None


def _rename_error(source: Path, target: Path) -> int | None:
    try:
        source.rename(target)
    except OSError as error:
        return error.errno
    return None


def _is_on_overlay(folder: Path) -> bool:
    if not MOUNTS.exists():
        return False
    device = folder.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    # Each line is a mount. Its third field is the device, and the file system's type follows a lone dash.
    return any(line.split()[2] == number and b" - overlay " in line for line in MOUNTS.read_bytes().splitlines())
