"""Recognises folders in which a log or a marker, rather than the listing, says which files are live.

Such a folder also holds deleted rows, older versions or unfinished writes. Read as plain Parquet, it would give a wrong
result with no error, so it is refused, unless `lakes` can read its log. Every folder above a file is looked at, so it
does not matter how the path was written: as the table, a partition, a folder of tables, a glob, one file or a link.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from hedgerow.errors import DataError
from hedgerow.tables.result_names import LATEST, PART_NAME, RUN_ID, SUCCESS
from hedgerow.tables.urls import Location, Url, map_requests, normalized


class Log(NamedTuple):
    """The folder that a table format keeps at the root of each table."""

    kind: str
    folder: str
    entry: str | None = None  # where the folder's name is an everyday word: the pattern of a name in it


DELTA = Log("a Delta table", "_delta_log")
ICEBERG = Log("an Iceberg table", "metadata", r"(v\d+|\d+-.+)(\.gz)?\.metadata\.json(\.gz)?")
LOGS = (
    DELTA,
    Log("a Hudi table", ".hoodie"),
    Log("the output of a Spark stream", "_spark_metadata"),
    ICEBERG,
    Log("a Paimon table", "snapshot", r"snapshot-\d+"),
)

# These two keep their log in a database, so only their names give them away.
HIVE_ACID_FOLDER = re.compile(r"(base_\d{7}|(delete_)?delta_\d{7}_\d{7}(_\d{4})?)(_v\d+)?")
DUCKLAKE_FILE = re.compile(r"ducklake-[0-9a-f-]{36}(-delete)?\.parquet")

DATABRICKS_FILE = re.compile(r"part-\d+-tid-(\d+)-.*")  # the number is that of the write


class Table(NamedTuple):
    """A table whose log says which files are live: its format, in words, and its folder."""

    kind: str
    root: Location

    def __str__(self) -> str:
        return f"{self.kind}, {self.root}"

    @property
    def has_readable_log(self) -> bool:
        return self.kind in (DELTA.kind, ICEBERG.kind)


class Survey:
    """Looks into folders. On object storage, it asks nothing that an earlier listing or question has answered."""

    def __init__(self) -> None:
        self._listed: set[Location] = set()
        self._names: dict[Location, set[str]] = defaultdict(set)
        self._without_log: set[Location] = set()

    def remember(self, root: Url, files: Iterable[Url]) -> None:
        """Take note of a listing of everything under `root`."""
        self._listed.add(root)
        for path in files:
            while path != root and path.name not in self._names[path.parent]:
                self._names[path.parent].add(path.name)
                path = path.parent

    def _is_listed(self, folder: Location) -> bool:
        return isinstance(folder, Url) and not self._listed.isdisjoint([folder, *folder.parents])

    def names_in(self, folder: Location) -> set[str]:
        if self._is_listed(folder):
            return self._names.get(folder, set())
        return {entry.name for entry in folder.iterdir()}

    def _has_log(self, root: Location, log: Log) -> bool:
        folder = root / log.folder
        try:
            exists = folder in self._names if self._is_listed(root) else folder.is_dir()
            if not exists or not log.entry:
                return exists
            return any(re.fullmatch(log.entry, name) for name in self.names_in(folder))
        except PermissionError:  # access is often granted to one prefix, and not to those above it
            return False

    def table_among(self, folders: Iterable[Location]) -> Table | None:
        """The outermost of these folders that belongs to a table with a log."""
        unknown = sorted(set(folders) - self._without_log, key=lambda folder: folder.parts)
        questions = list(product(unknown, LOGS))
        answers = map_requests(lambda question: self._has_log(*question), questions, places=unknown)
        for (root, log), has_log in zip(questions, answers, strict=True):
            if has_log:
                return Table(log.kind, root)
        for folder in unknown:
            if HIVE_ACID_FOLDER.fullmatch(folder.name):
                return Table("a transactional Hive table", folder.parent)
        self._without_log.update(unknown)
        return None


def table_around(path: Location) -> Table | None:
    """The table with a log that something written at this path would become part of."""
    return Survey().table_among(path.parents)


def refuse_dead_files(source: str, root: Location, files: Iterable[tuple[Location, Location]], survey: Survey) -> None:
    """Raise `DataError` if any of an input's files may be dead.

    `root` is the input's path, up to any glob. Each file is given as its path, and that path without links.
    """
    names_by_folder: dict[Location, set[str]] = defaultdict(set)
    for written, real in files:
        for path in dict.fromkeys([normalized(written), real]):
            names_by_folder[path.parent].add(path.name)
    folders = list(names_by_folder)

    table = survey.table_among(above for folder in folders for above in (folder, *folder.parents))
    table = table or _ducklake_table(names_by_folder)
    if table:
        raise DataError(
            f"the input {source} reads from {table}, where a log decides which files and rows are live; "
            + ("name the table itself" if table.has_readable_log else "export the table to plain Parquet first")
        )

    def fault_in(folder: Location) -> str | None:
        names = names_by_folder[folder]
        return (
            _version_fault(folder, normalized(root), survey)
            or _result_fault(folder, names, survey)
            or _databricks_fault(folder, names, survey)
        )

    for fault in map_requests(fault_in, folders, places=folders):
        if fault:
            raise DataError(f"the input {source} reads from {fault}")


def _ducklake_table(names_by_folder: dict[Location, set[str]]) -> Table | None:
    for folder, names in names_by_folder.items():
        if any(map(DUCKLAKE_FILE.fullmatch, names)):
            return Table("a DuckLake table", folder)
    return None


def _version_fault(folder: Location, root: Location, survey: Survey) -> str | None:
    """One version of a versioned output may be read by naming it, but not by way of the folder above."""
    is_swept_up = RUN_ID.fullmatch(folder.name) and root in folder.parents
    if is_swept_up and LATEST in survey.names_in(folder.parent):
        return f"the versioned output {folder.parent}; name one version, such as the one in its {LATEST}"
    return None


def _result_fault(folder: Location, names: set[str], survey: Survey) -> str | None:
    """A result of hedgerow's own is live once all of its files and its marker are there."""
    if not any(map(PART_NAME.fullmatch, names)):
        return None
    present = survey.names_in(folder)
    parts_by_run = Counter(match.groups() for match in map(PART_NAME.fullmatch, present) if match)
    for (expected, _), found in parts_by_run.items():
        if found != int(expected):
            return f"an unfinished result, {folder}, which has {found:,} of its {int(expected):,} files"
    return None if SUCCESS in present else f"an unfinished result, {folder}, which has no {SUCCESS}"


def _databricks_fault(folder: Location, names: set[str], survey: Survey) -> str | None:
    """Databricks marks each write of plain Parquet, and leaves failed and overwritten files until a vacuum."""
    writes = {name: match[1] for name in names if (match := DATABRICKS_FILE.fullmatch(name))}
    if not writes:
        return None
    present = survey.names_in(folder)
    commits = {name: json.loads((folder / name).read_bytes()) for name in present if name.startswith("_committed_")}
    removed = {name for commit in commits.values() for name in commit.get("removed", ())}
    dead = removed & names
    for name, write in writes.items():
        if commit := commits.get(f"_committed_{write}"):
            is_live = name in commit.get("added", ())
        else:
            is_live = f"_started_{write}" not in present
        if not is_live:
            dead.add(name)
    if dead:
        return f"{folder}, where Databricks's markers say that {min(dead)} is not live; VACUUM the folder first"
    return None
