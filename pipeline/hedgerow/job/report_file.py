"""Writes what a run did, or why it failed, as JSON, for `--report`."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.job.schema import JobSpec
from hedgerow.storage.writing import SUCCESS, writing

START = b'{\n  "status":'


class ReportFile:
    """It replaces only an earlier report, and never lands among data, where it would break readers and the next run."""

    def __init__(self, path: Path | None) -> None:
        self._path = path and path.resolve()
        if not self._path:
            return
        try:
            if self._path.exists() and not (self._path.is_file() and _is_report(self._path)):
                raise ConfigError(f"--report: {path} is not an earlier report, so it is left as it is")
            above = next(folder for folder in self._path.parents if folder.exists())
            if not above.is_dir() or not os.access(above, os.W_OK):
                raise ConfigError(f"--report: cannot write in {above}")
            if (above / SUCCESS).exists():
                raise ConfigError(f"--report: {above} holds a finished table; choose another place")
        except OSError as error:
            raise ConfigError(f"--report: cannot use {path}: {error.strerror}") from None

    def check(self, spec: JobSpec) -> None:
        lookups = [own for lookup in spec.lookups for own in lookup.path]
        for own in spec.output.path, *spec.input.path, *lookups:
            if self._path and isinstance(own, Path) and self._path.is_relative_to(own.resolve()):
                path, self._path = self._path, None
                raise ConfigError(f"--report: {path} would be written into {own}; choose another place")

    def write(self, content: dict[str, object]) -> None:
        if self._path:
            draft = self._path.with_name(f".{uuid.uuid4().hex}.draft")
            with writing(self._path.parent):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_text(json.dumps(content, indent=2, default=str) + "\n")
                draft.replace(self._path)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """So that last night's report is not taken for tonight's."""
        try:
            yield
        except BaseException as error:
            code = error.exit_code if isinstance(error, HedgerowError) else getattr(error, "code", 1)
            with suppress(HedgerowError):
                self.write({"status": "failed", "exit_code": code, "error": str(error) or type(error).__name__})
            raise


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(START)) in (START, b"")
