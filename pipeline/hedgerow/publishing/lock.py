"""A lock that the system releases when its process dies, so that no crash leaves an output locked."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from hedgerow.errors import LockedError


def describe_holder(run_id: str) -> str:
    """The words in which a lock or a lease tells other runs who holds it."""
    return f"run {run_id}, process {os.getpid()} on {socket.gethostname()}"


@contextmanager
def locked(path: Path, run_id: str, output: Path) -> Iterator[None]:
    """Hold the lock file, or raise `LockedError` at once. The file and its folder, if empty, go afterwards."""
    with _acquire(path, output) as file:
        try:
            file.truncate(0)
            file.write(describe_holder(run_id))
            file.flush()
            yield
        finally:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()


def _acquire(path: Path, output: Path) -> TextIO:
    # A finishing run may remove the folder or the file under us; then what we locked is no longer the lock.
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            file = path.open("a+")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                with file:
                    file.seek(0)
                    raise LockedError(f"the output {output} is held by {file.read() or 'another run'}") from None
            if _is_still_at(path, file):
                return file
            file.close()


def _is_still_at(path: Path, file: TextIO) -> bool:
    """A count of links would not tell: NFS renames an open file in place of deleting it."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
