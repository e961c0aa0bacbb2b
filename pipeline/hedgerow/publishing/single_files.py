"""Whether a single file, such as a report or a model, may be written at a path without harm to anything else."""

import os
from collections.abc import Sequence
from pathlib import Path

from hedgerow.tables.result_names import SUCCESS
from hedgerow.tables.urls import Location


def may_replace(path: Location, starts: Sequence[bytes]) -> bool:
    """If nothing is there, or a file that is empty or begins with one of `starts`, which are all of one length."""
    size = len(starts[0])
    if not isinstance(path, Path):
        files = path.files()
        return not files or (list(files) == [path] and (not files[path][0] or path.read_bytes(0, size) in starts))
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.read(size) in (*starts, b"")


def folder_fault(path: Path) -> str | None:
    """Why the file cannot go in its folder, which need not exist yet."""
    above = next(folder for folder in path.parents if folder.exists())
    if not above.is_dir() or not os.access(above, os.W_OK):
        return f"cannot write in {above}"
    return f"{above} holds a finished table; choose another place" if (above / SUCCESS).exists() else None
