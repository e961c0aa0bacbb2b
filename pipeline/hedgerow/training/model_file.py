"""Puts the model in place in one step, and never over anything but an earlier model."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hedgerow.errors import ConfigError, PlatformError
from hedgerow.publishing.destination import refuse_inside_table
from hedgerow.publishing.single_files import folder_fault, may_replace
from hedgerow.publishing.staging import drafting, sync, writing
from hedgerow.tables.retries import with_retries
from hedgerow.tables.stored import StoredTable
from hedgerow.tables.urls import Location

MODEL_STARTS = b"tree\n", b"tree\r"  # how a LightGBM model's file begins


def check_output(path: Location, tables: Sequence[StoredTable]) -> None:
    """Raises unless a model can be saved at `path` without harm to what is there, or to the tables that are read."""
    path = path.resolve()
    for table in tables:
        for source in table.sources:
            root = source.root.resolve().parts
            is_inside = path.parts[: len(root)] == root
            if is_inside and (not source.pattern or source.takes(path.parts[len(root) :])):
                raise ConfigError(f"the output {path} would become part of the input {source}; choose another place")
    try:
        if not may_replace(path, MODEL_STARTS):
            raise ConfigError(
                f"the output {path} is not a LightGBM model, so it is left as it is; name the model's file"
            )
        refuse_inside_table(path)
        if isinstance(path, Path) and (fault := folder_fault(path)):
            raise ConfigError(f"output.path: {fault}")
    except OSError as error:
        # A remote store's failure may pass, unless it is a refusal.
        kind = ConfigError if isinstance(path, Path) or isinstance(error, PermissionError) else PlatformError
        raise kind(f"cannot use the output {path}: {error.strerror}") from None


def save(path: Location, content: bytes) -> None:
    """Replaces the file at `path` in one step. A local file keeps its permissions."""
    if isinstance(path, Path):
        with_retries(lambda: _save_locally(path, content))
    else:
        with_retries(lambda: _upload(path, content))


def _upload(path: Location, content: bytes) -> None:
    with drafting(path) as draft:
        draft.write_bytes(content)


def _save_locally(path: Path, content: bytes) -> None:
    with writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        with drafting(path) as draft:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            draft.write_bytes(content)
        sync(path.parent)
