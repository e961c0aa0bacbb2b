"""Whether a single file, such as a report or a model, may be written at a path without harm to anything else."""

import os
from collections.abc import Sequence
from pathlib import Path

from hedgerow.tables.result_names import SUCCESS
from hedgerow.tables.urls import Location


def may_replace(path: Location, starts: Sequence[bytes]) -> bool:
    """Whether the path is free, or is a file that is empty or begins with one of `starts`, which have one length."""
    start_bytes = len(starts[0])
    if not isinstance(path, Path):
        files = path.files()
        if not files:
            return True
        if list(files) != [path]:  # it is a prefix with objects under it
            return False
        size, _ = files[path]
        return size == 0 or path.read_bytes(0, start_bytes) in starts
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.read(start_bytes) in (*starts, b"")


def folder_fault(path: Path) -> str | None:
    """Say why the file cannot go in its folder, which need not exist yet. None means that it can."""
    above = nearest_existing_parent(path)
    if not above.is_dir() or not os.access(above, os.W_OK):
        return f"cannot write in {above}"
    if (above / SUCCESS).exists():
        return f"{above} holds a finished table; choose another place"
    return None


def nearest_existing_parent(path: Path) -> Path:
    """The closest thing above the path that exists. It may be a file."""
    return next(parent for parent in path.parents if parent.exists())
