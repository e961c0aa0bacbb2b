"""Exchanges two folders in one step, which Python's own library cannot do."""

import ctypes
import errno
import os
from pathlib import Path

_AT_FDCWD = -100  # paths start from the working folder
_EXCHANGE = 2  # the flag has the same value on Linux and macOS


def swap(first: Path, second: Path) -> bool:
    """Exchange two folders. Return False, with nothing changed, where the system or the file system cannot."""
    libc = ctypes.CDLL(None, use_errno=True)
    if hasattr(libc, "renameat2"):
        failed = libc.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _EXCHANGE)
    elif hasattr(libc, "renamex_np"):
        failed = libc.renamex_np(bytes(first), bytes(second), _EXCHANGE)
    else:
        return False
    code = ctypes.get_errno()
    if failed and code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), str(second))
    return not failed
