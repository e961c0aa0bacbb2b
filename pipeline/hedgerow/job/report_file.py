"""Writes what a run did, or why it failed, as JSON, for `--report`."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.job.schema import JobSpec
from hedgerow.storage.writing import writing


class ReportFile:
    def __init__(self, path: Path | None) -> None:
        self._path = path and path.resolve()

    def check(self, spec: JobSpec) -> None:
        """Before the run. A file in the output or the input would break their readers, and the next run."""
        path, self._path = self._path, None
        if path is None:
            return
        lookups = [own for lookup in spec.lookups for own in lookup.path]
        for own in spec.output.path, *spec.input.path, *lookups, *(model.path for model in spec.models.values()):
            if isinstance(own, Path) and path.is_relative_to(own.resolve()):
                raise ConfigError(f"--report: {path} would be written into {own}; choose another place")
        above = next(folder for folder in path.parents if folder.exists())
        if path.is_dir() or not above.is_dir() or not os.access(above, os.W_OK):
            raise ConfigError(f"--report: cannot write {path}")
        self._path = path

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
