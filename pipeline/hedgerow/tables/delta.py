"""Reads the log of a Delta table, through `deltalake`."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from hedgerow.tables.hive import hive_keys
from hedgerow.tables.snapshots import RENAMED_FIELDS, LiveFile, Snapshot, SnapshotColumn
from hedgerow.tables.urls import Location, Url, location_beside, map_requests

LOG = "_delta_log"
PHYSICAL_NAME = "delta.columnMapping.physicalName"
# Any other feature may change what a file's rows mean.
KNOWN_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
DELETED_ROWS = "a deletion vector hides some of its rows; apply those first, with REORG TABLE ... APPLY (PURGE)"


def read_log(root: Location) -> tuple[Snapshot, list[LiveFile]]:
    """The newest version, and its files. A log that cannot be used raises `ValueError`."""
    try:
        with _with_local_log(root) as folder:
            table = DeltaTable(folder)
            if unknown := sorted(set(table.protocol().reader_features or ()) - KNOWN_FEATURES):
                raise ValueError(f"it needs the reader feature {unknown[0]}, which hedgerow lacks")
            actions = pa.table(table.get_add_actions(flatten=True))
            mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
            columns = [_column(field, mapping) for field in json.loads(table.schema().to_json())["fields"]]
            snapshot = Snapshot(root, f"Delta version {table.version()}", columns, ignores_case=True)
            return snapshot, list(_files(root, actions, table.metadata().partition_columns))
    except DeltaError as error:
        raise ValueError(str(error)) from None


@contextmanager
def _with_local_log(root: Location) -> Iterator[Path]:
    """A local folder with the table's log, since `deltalake` would not reach storage by fsspec's settings."""
    if not isinstance(root, Url):
        yield root
        return
    files = (root / LOG).files()
    note = root / LOG / "_last_checkpoint"
    first_needed = f"{json.loads(note.read_bytes())['version']:020}" if note in files else ""
    # Names start with their version, and those of the note and of a checkpoint's sidecars sort after them all.
    needed = [file for file in files if file.parts[len(root.parts) + 1] >= first_needed and ".." not in file.parts]
    with tempfile.TemporaryDirectory() as folder:
        map_requests(lambda file: file.download(Path(folder, *file.parts[len(root.parts) :])), needed, places=[root])
        yield Path(folder)


def _column(field: dict[str, Any], mapping: str) -> SnapshotColumn:
    if mapping == "none":
        return SnapshotColumn(field["name"], None, [field["name"]])
    notes = field["metadata"]
    field_id = notes["delta.columnMapping.id"] if mapping == "id" else None
    fault = RENAMED_FIELDS if _has_renamed_fields(field["type"]) else ""
    return SnapshotColumn(field["name"], field_id, [notes[PHYSICAL_NAME]], fault)


def _has_renamed_fields(kind: str | dict[str, Any]) -> bool:
    if isinstance(kind, str):
        return False
    fields = kind.get("fields", [])
    if any(field["metadata"].get(PHYSICAL_NAME) != field["name"] for field in fields):
        return True
    parts = [kind[key] for key in ("elementType", "keyType", "valueType") if key in kind]
    return any(map(_has_renamed_fields, [*parts, *(field["type"] for field in fields)]))


def _files(root: Location, actions: pa.Table, partition_columns: list[str]) -> Iterator[LiveFile]:
    paths = actions["path"].to_pylist()
    deletions = "deletion_vector.storageType"
    for row, path in enumerate(map(unquote, paths)):
        constants = {name: actions[f"partition.{name}"][row] for name in partition_columns}
        # Writers spell some values in their own ways, so a folder's own name is used where there is one.
        folders = {name: value.cast(pa.string()).as_py() for name, value in constants.items()}
        folders |= {name: text for name, text in hive_keys(tuple(path.split("/")[:-1])).items() if name in folders}
        has_deletions = deletions in actions.column_names and actions[deletions][row].is_valid
        yield LiveFile(location_beside(root, path), folders, constants, DELETED_ROWS if has_deletions else "")
