"""Finds the files that an input path means."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from hedgerow.errors import DataError, Problems

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class InputFile:
    path: Path
    size: int
    modified: int

    @classmethod
    def at(cls, path: Path) -> "InputFile":
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns)

    @property
    def hive_keys(self) -> dict[str, str | None]:
        """From the `key=value` folders above it."""
        pairs = [name.split("=", 1) for name in Path(os.path.normpath(self.path)).parent.parts if "=" in name]
        return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}


@dataclass(frozen=True)
class Source:
    """A file or folder, or the matches of a glob pattern under a folder."""

    root: Path
    pattern: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: Path) -> "Source":
        """A path that exists is taken literally, even with glob characters in it."""
        for root in (path, *path.parents):
            if os.path.exists(root):  # noqa: PTH110 - unlike Path.exists, this never raises
                pattern = path.relative_to(root).parts
                return cls(root, pattern) if re.search(r"[*?\[]", "".join(pattern)) else cls(path)
        return cls(path)

    def __str__(self) -> str:
        return str(self.root.joinpath(*self.pattern))

    def matches(self) -> list[Path]:
        if not self.pattern:
            return [self.root]
        found = [Path(name) for name in glob.glob("/".join(self.pattern), root_dir=self.root, recursive=True)]  # noqa: PTH207
        return [self.root / path for path in found if not any(map(self._hides, path.parts))]

    def _hides(self, name: str) -> bool:
        return is_hidden(name) and name not in self.pattern


def is_hidden(name: str) -> bool:
    """Markers, checksums and other writers' unfinished work, by Hadoop's convention."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("_$folder$")


def list_files(sources: Sequence[Source], problems: Problems) -> list[InputFile]:
    """Source by source, in natural order: part-2 before part-10. A file that is reached twice is listed once."""
    files: dict[tuple[object, ...], InputFile] = {}
    for source in sources:
        with problems.gather():
            try:
                paths = [path for match in source.matches() for path in _files_under(match, frozenset())]
                for path in sorted(paths, key=_natural_order):
                    file = InputFile.at(path)
                    files.setdefault((path.resolve(), *file.hive_keys.items()), file)
            except OSError as error:
                raise DataError(f"cannot read the input {error.filename}: {error.strerror}") from None
            if not paths:
                raise DataError(f"the input {source} has no data files")
    return list(files.values())


def _files_under(path: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise DataError(f"the input {path} is not a regular file")
        yield path
    elif path.resolve() not in ancestors:
        if (path / "_delta_log").exists():
            raise DataError(f"the input {path} is a Delta table, whose files include deleted rows; export it first")
        for entry in path.iterdir():
            if not is_hidden(entry.name):
                yield from _files_under(entry, ancestors | {path.resolve()})


def _natural_order(path: Path) -> list[list[str | int]]:
    return [[int(run) if at % 2 else run for at, run in enumerate(re.split(r"(\d+)", part))] for part in path.parts]
