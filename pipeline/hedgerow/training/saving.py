"""Puts the model in place in one step, and never over anything but an earlier model."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hedgerow.errors import ConfigError, PlatformError
from hedgerow.job.tables import StoredTable
from hedgerow.storage.retrying import with_retries
from hedgerow.storage.urls import Location
from hedgerow.storage.writing import SUCCESS, drafting, sync, writing

STARTS = b"tree\n", b"tree\r"


def check_output(path: Location, tables: Sequence[StoredTable]) -> None:
    path = path.resolve()
    for source in (source for table in tables for source in table.sources):
        root = source.root.resolve().parts
        if path.parts[: len(root)] == root and (not source.pattern or source.takes(path.parts[len(root) :])):
            raise ConfigError(f"the output {path} would become part of the input {source}; choose another place")
    try:
        if not _may_replace(path):
            raise ConfigError(
                f"the output {path} is not a LightGBM model, so it is left as it is; name the model's file"
            )
        if isinstance(path, Path):
            above = next(folder for folder in path.parents if folder.exists())
            if not above.is_dir() or not os.access(above, os.W_OK):
                raise ConfigError(f"cannot write the output in {above}")
            if (above / SUCCESS).exists():
                raise ConfigError(f"{above} holds a finished table; choose another place for the model")
    except OSError as error:
        kind = ConfigError if isinstance(path, Path) or isinstance(error, PermissionError) else PlatformError
        raise kind(f"cannot use the output {path}: {error.strerror}") from None


def _may_replace(path: Location) -> bool:
    if not isinstance(path, Path):
        files = path.files()
        return not files or (list(files) == [path] and (not files[path][0] or path.read_bytes(0, 5) in STARTS))
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.read(5) in (*STARTS, b"")


def save(path: Location, content: bytes) -> None:
    def attempt() -> None:
        with writing(path.parent):
            if isinstance(path, Path):
                path.parent.mkdir(parents=True, exist_ok=True)
            with drafting(path) as draft:
                if isinstance(path, Path):
                    with suppress(FileNotFoundError):
                        shutil.copymode(path, draft)
                draft.write_bytes(content)
            if isinstance(path, Path):
                sync(path.parent)

    with_retries(attempt)
