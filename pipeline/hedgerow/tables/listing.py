"""Finds the files that an input path means."""

import errno
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from itertools import takewhile
from json import JSONDecodeError
from pathlib import Path

import pyarrow as pa

from hedgerow.errors import DataError, PlatformError, Problems, some_of
from hedgerow.tables.declared_types import hive_value
from hedgerow.tables.hive import hive_keys
from hedgerow.tables.lakes import Lakes
from hedgerow.tables.live_files import Survey, Table, refuse_dead_files
from hedgerow.tables.retries import with_retries
from hedgerow.tables.snapshots import Snapshot
from hedgerow.tables.urls import Location, Url, lies_within, map_requests

_GLOB = re.compile(r"[*?\[]")
_NUMBER = re.compile(r"(\d+)")
_LASTING_ERRORS = errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG  # no retry mends them


class DamagedError(DataError):
    """A file that is not whole Parquet."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Names the input in any failure to read it."""
    try:
        yield
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeDecodeError, JSONDecodeError) as error:
        if not isinstance(error, OSError) or not error.errno:
            raise DamagedError(f"the input {path} is damaged or is not Parquet: {str(error).strip()}") from None
        kind = DataError if error.errno in _LASTING_ERRORS else PlatformError
        raise kind(f"cannot read the input {error.filename or path}: {error.strerror}") from None


@dataclass(frozen=True)
class InputFile:
    """A file as it was when it was listed. If a later look does not equal this one, the file has changed."""

    path: Location
    size: int
    version: str  # its time, or its ETag
    # When the system last changed it, which `cp -p` cannot set back. It may differ between machines, so only the
    # fingerprint goes by it.
    changed_at: int = field(default=0, compare=False)
    # Where the listing found that links lead, if there are any on the way to the file.
    link_target: Path | None = field(default=None, compare=False, repr=False)
    # For a file of a Delta or Iceberg table: the version that lists it, and the columns whose one value is in the log.
    snapshot: Snapshot | None = field(default=None, compare=False, repr=False)
    constants: Mapping[str, pa.Scalar] = field(default_factory=dict, compare=False, repr=False)
    # All the bytes of a small remote file, while a task reads it.
    content: bytes | None = field(default=None, compare=False, repr=False)

    @classmethod
    def at(cls, path: Location, link_target: Path | None = None) -> "InputFile":
        """Look at the file that is at this path now."""
        if isinstance(path, Url):
            return cls(path, *path.identity())
        status = path.stat()
        return cls(path, status.st_size, str(status.st_mtime_ns), status.st_ctime_ns, link_target)

    def check_unchanged(self) -> None:
        """Raise `DataError` unless reading the file would give what was listed. Fetched content cannot change."""
        if self.content is None and InputFile.at(self.path) != self:
            raise DataError(f"the input {self.path} changed during the run; run again once it is complete")

    @property
    def needs_requests(self) -> bool:
        """Whether its bytes are yet to be fetched from object storage."""
        return isinstance(self.path, Url) and self.content is None

    @property
    def real_path(self) -> Location:
        """The absolute path of a listed file, without links."""
        return self.link_target or self.path

    @property
    def hive_keys(self) -> Mapping[str, str | None]:
        """The keys and values of the `key=value` folders above the file. Within a table, its log speaks for them."""
        if not self.snapshot:
            return hive_keys(self.path.parts[:-1])
        columns = {column.name for column in self.snapshot.columns}
        above = {name: value for name, value in hive_keys(self.snapshot.root.parts).items() if name not in columns}
        return above | {name: value.cast(pa.string()).as_py() for name, value in self.constants.items()}

    def value_of(self, name: str) -> pa.Array:
        """The one value of a column that the file does not store: that in the log or in a folder's name, or a null."""
        if name in self.constants:
            return pa.repeat(self.constants[name], 1)
        if name in self.hive_keys:
            return hive_value(self.hive_keys[name])
        return pa.nulls(1)


@dataclass(frozen=True)
class Source:
    """A file or folder, or the matches of a glob pattern under a folder."""

    root: Location
    pattern: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: Location) -> "Source":
        """Split a path at its first glob. A local path that exists is taken literally, even with glob characters."""
        if isinstance(path, Url):
            bucket, *names = path.parts
            fixed = (bucket, *takewhile(lambda name: not _GLOB.search(name), names))
            return cls(Url(fixed), path.parts[len(fixed) :])
        for root in (path, *path.parents):
            if os.path.exists(root):  # noqa: PTH110 - unlike Path.exists, this never raises
                pattern = path.relative_to(root).parts
                return cls(root, pattern) if _GLOB.search("".join(pattern)) else cls(path)
        return cls(path)

    def __str__(self) -> str:
        return "/".join([str(self.root), *self.pattern])

    def takes(self, names: Sequence[str]) -> bool:
        """Whether a file would be read, given the names that lead from the root down to it."""
        if any(is_hidden(name) and name not in self.pattern for name in names):
            return False
        return _reaches(self.pattern, names)

    def files(self, survey: Survey | None = None) -> list[InputFile]:
        """List the files, in no set order. A listing of object storage is shared with `survey`, to save it requests."""
        with reading(self):
            if isinstance(self.root, Url):
                found = self.root.files()
                if survey:
                    survey.remember(self.root, found)
                depth = len(self.root.parts)
                return [InputFile(url, *identity) for url, identity in found.items() if self.takes(url.parts[depth:])]
            names = ["."]
            if self.pattern:
                names = glob.glob("/".join(self.pattern), root_dir=self.root, recursive=True)  # noqa: PTH207
            matches = [self.root / name for name in names if self.takes(Path(name).parts)]
            return [file for match in matches for file in _files_under(match, _link_target(match), frozenset())]

    def live_files(self, survey: Survey, lakes: Lakes) -> list[InputFile]:
        """List the files. If a log or a marker says that some may be dead, go by it or raise `DataError`."""
        with reading(self):
            # On object storage, one listing answers what would otherwise take many requests.
            listed = self.files(survey) if isinstance(self.root, Url) else []
            root = self.root.resolve()
            table = survey.table_among([root, *root.parents])
            if table and table.has_readable_log:
                return self._files_of_snapshot(table, listed, lakes)
            files = listed if isinstance(self.root, Url) else self.files()
            refuse_dead_files(str(self), self.root, [(file.path, file.real_path) for file in files], survey)
        return files

    def _files_of_snapshot(self, table: Table, listed: Sequence[InputFile], lakes: Lakes) -> list[InputFile]:
        names = self.root.resolve().parts[len(table.root.parts) :]
        snapshot, live = lakes.files_within(table, names, self.pattern)
        known = {file.path: file for file in listed}
        paths = [file.path for file in live]
        found = map_requests(lambda path: known.get(path) or InputFile.at(path), paths, places=[table.root])
        return [
            replace(file, snapshot=snapshot, constants=in_log.constants)
            for file, in_log in zip(found, live, strict=True)
        ]


def is_hidden(name: str) -> bool:
    """Whether Hadoop's convention hides this name, as it does markers, checksums and writers' unfinished work."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("_$folder$")


def _reaches(pattern: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a glob matches a path or a folder above it."""
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return _reaches(pattern[1:], names) or _reaches(pattern, names[1:])
    return fnmatchcase(names[0], pattern[0]) and _reaches(pattern[1:], names[1:])


def list_files(sources: Sequence[Source], problems: Problems) -> list[InputFile]:
    """List the sources' files, source by source and in natural order: part-2 before part-10.

    A file that is reached twice is listed once. A source that cannot be listed, or is empty, is noted in `problems`.
    """
    survey = Survey()
    lakes = Lakes()
    files = []
    for source in sources:
        with problems.gather():
            found = with_retries(partial(source.live_files, survey, lakes))
            if not found:
                raise DataError(f"the input {source} has no data files")
            files += sorted(found, key=_natural_order)
    return _each_once(files)


def confirm_unchanged(sources: Sequence[Source], files: Sequence[InputFile]) -> None:
    """Raise `DataError` unless the sources still mean just these files, as `list_files` found them.

    A snapshot stays whole while its table moves on, so later commits do not count.
    """
    tables = {file.snapshot.root for file in files if file.snapshot}
    listed = []
    for source in sources:
        if not any(lies_within(source.root.resolve(), root) for root in tables):
            listed += sorted(with_retries(source.files), key=_natural_order)
    before = {file.path: file for file in files if not file.snapshot}
    now = {file.path: file for file in _each_once(listed)}
    changes = [f"{path} was removed" for path in before if path not in now]
    changes += [f"{path} was added" for path in now if path not in before]
    changes += [f"{path} was rewritten" for path in before if path in now and now[path] != before[path]]
    if changes:
        raise DataError(f"the input changed during the run ({some_of(changes)}); run again once it is complete")


def _each_once(files: Sequence[InputFile]) -> list[InputFile]:
    """Drop the repeats of a file that links lead to, unless its hive keys differ by each way."""
    distinct: dict[tuple[object, ...], InputFile] = {}
    for file in files:
        distinct.setdefault((file.real_path, *file.hive_keys.items()), file)
    return list(distinct.values())


def _link_target(path: Path) -> Path | None:
    """The path resolved, or None if that is no different."""
    resolved = path.resolve()
    return None if resolved == path else resolved


def _files_under(path: Path, link_target: Path | None, ancestors: frozenset[Path]) -> Iterator[InputFile]:
    """The files at or below a path. `ancestors` are the folders on the way here, so that a loop of links ends."""
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise DataError(f"the input {path} is not a regular file")
        yield InputFile.at(path, link_target)
        return
    real_folder = link_target or path
    if real_folder in ancestors:
        return
    with os.scandir(path) as listing:
        entries = [entry for entry in listing if not is_hidden(entry.name)]
    for entry in entries:
        child = path / entry.name
        # Resolving a path looks at every folder above it, so only links are resolved.
        child_target = _link_target(child) if entry.is_symlink() else link_target and link_target / entry.name
        if entry.is_file(follow_symlinks=False):
            yield InputFile.at(child, child_target)
        else:
            yield from _files_under(child, child_target, ancestors | {real_folder})


def _natural_order(file: InputFile) -> list[tuple[str | int, ...]]:
    return [_text_and_numbers(name) for name in file.path.parts]


@lru_cache(maxsize=1024)  # a folder's name comes again for each of its files
def _text_and_numbers(name: str) -> tuple[str | int, ...]:
    """Split "part-10.parquet" into ("part-", 10, ".parquet"). The numbers are always at the odd positions."""
    return tuple(int(run) if position % 2 else run for position, run in enumerate(_NUMBER.split(name)))
