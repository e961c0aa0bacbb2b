"""Writes what a run did, or why it failed, as JSON, for `--report`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.job.schema import JobSpec
from hedgerow.storage.replacing import folder_fault, may_replace
from hedgerow.storage.writing import drafting, writing

START = b'{\n  "status":'


class ReportFile:
    """It replaces only an earlier report, and never lands among data, where it would break readers and the next run."""

    def __init__(self, path: Path | None) -> None:
        self._path = path and path.resolve()
        if not self._path:
            return
        try:
            if not may_replace(self._path, [START]):
                raise ConfigError(f"--report: {path} is not an earlier report, so it is left as it is")
            if fault := folder_fault(self._path):
                raise ConfigError(f"--report: {fault}")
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
            with writing(self._path.parent):
                self._path.parent.mkdir(parents=True, exist_ok=True)
            with drafting(self._path) as draft:
                draft.write_text(json.dumps(content, indent=2, default=str) + "\n")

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
