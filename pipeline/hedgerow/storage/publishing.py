"""Stages a result and puts it in place whole. Until that moment, the last result is untouched."""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hedgerow.errors import PlatformError
from hedgerow.storage.destination import SUCCESS, check_contents, staging_folder
from hedgerow.storage.locking import locked
from hedgerow.storage.swapping import swap
from hedgerow.storage.writing import Stage, sync, writing

SET_ASIDE = "previous"


@contextmanager
def staged(output: Path, run_id: str) -> Iterator[Stage]:
    """Lock the output and give the run empty folders, which go when it ends."""
    staging = staging_folder(output)
    name = hashlib.sha256(bytes(output.relative_to(staging.parent))).hexdigest()[:16]
    own = staging / name
    stage = Stage(own / run_id, run_id)
    with ExitStack() as stack:
        with writing(staging):
            stack.enter_context(locked(own.with_suffix(".lock"), run_id, output))
            _clear(own, output)
            stack.callback(_clear_if_possible, own, output)
            own.mkdir(mode=0o700, exist_ok=True)  # the table may be closed to people who can read the folder beside it
            stage.result.mkdir(parents=True)
            stage.scratch.mkdir()
            _copy_access(output, stage.result)
        yield stage


def publish(stage: Stage, output: Path, parts: Collection[str]) -> None:
    """Replace the output with the staged result, which must be just these files."""
    with writing(output.parent):
        if {entry.name for entry in stage.result.iterdir()} != set(parts):
            raise PlatformError(f"{stage.result} does not hold the files that the workers wrote; do they share a disk?")
        (stage.result / SUCCESS).touch()
        sync(stage.result)
        check_contents(output)  # someone may have saved a file there during the run
        output.parent.mkdir(parents=True, exist_ok=True)
        if not output.exists():
            stage.result.rename(output)
        elif not swap(stage.result, output):
            output.rename(stage.folder.parent / SET_ASIDE)
            stage.result.rename(output)
        sync(output.parent)


def _clear(own: Path, output: Path) -> None:
    """Remove an output's staging, after putting back a result that a run set aside and failed to replace."""
    if (own / SET_ASIDE).exists() and not output.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        (own / SET_ASIDE).rename(output)
    shutil.rmtree(own, ignore_errors=True)


def _clear_if_possible(own: Path, output: Path) -> None:
    with suppress(OSError):  # the next run tries again
        _clear(own, output)


def _copy_access(output: Path, result: Path) -> None:
    """Whoever could or could not read the last result keeps that right to the next."""
    if output.exists():
        with suppress(PermissionError):
            os.chown(result, -1, output.stat().st_gid)
        shutil.copystat(output, result)
