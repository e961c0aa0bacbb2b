"""Reads the metadata of an Iceberg table, through `pyiceberg`, with no catalog."""

import io
import re
from collections import defaultdict
from typing import Any, NoReturn

import pyarrow as pa
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import ValidationError
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.schema import Schema, index_name_by_id
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import FileScanTask, StaticTable
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField

from hedgerow.tables.hive import hive_keys, with_plus_as_space
from hedgerow.tables.snapshots import RENAMED_FIELDS, LiveFile, Snapshot, SnapshotColumn
from hedgerow.tables.urls import Location, location_beside

METADATA_NAME = re.compile(r"v?(\d+)(-.+)?(\.gz)?\.metadata\.json(\.gz)?")
DELETED_ROWS = "a delete file or deletion vector hides some of its rows; apply those first, with rewrite_data_files"
DEFAULT_VALUE = "it has a default value for older rows"


class _Storage(FileIO):
    """Has `pyiceberg` reach storage as the rest of hedgerow does, and not by settings in a table's properties."""

    def __init__(self, root: Location) -> None:
        super().__init__()
        self._root = root

    def new_input(self, location: str) -> InputFile:
        return _File(location_beside(self._root, location))

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError("an input is never written to")

    def delete(self, location: Any) -> NoReturn:
        raise PermissionError("an input is never written to")


class _File(InputFile):
    def __init__(self, path: Location) -> None:
        super().__init__(str(path))
        self._path = path

    def __len__(self) -> int:
        return len(self._path.read_bytes())

    def exists(self) -> bool:
        return self._path.exists()

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(self._path.read_bytes())


def read_log(root: Location, metadata_name: str | None = None) -> tuple[Snapshot, list[LiveFile]]:
    """The current snapshot of a metadata file, by default the newest. One that cannot be used raises `ValueError`."""
    if metadata_name and not METADATA_NAME.fullmatch(metadata_name):
        raise ValueError(f"{metadata_name} is not one of its .metadata.json files")
    try:
        metadata = _metadata(root, metadata_name) if metadata_name else _newest_metadata(root)
        if location_beside(root, metadata.location).resolve() != root:
            raise ValueError(f"it is a copy, whose metadata still names the files under {metadata.location}")
        table = StaticTable(("table",), metadata, "", _Storage(root), NoopCatalog("none"))
        files = [_live_file(root, task, metadata) for task in table.scan().plan_files()]
    except ValidationError as error:
        raise ValueError(f"its metadata is damaged: {error}") from None
    columns = [_column(field, metadata) for field in metadata.schema().fields]
    version = f"Iceberg snapshot {metadata.current_snapshot_id}, schema {metadata.current_schema_id}"
    return Snapshot(root, version, columns), files


def _metadata(root: Location, name: str) -> TableMetadata:
    return FromInputFile.table_metadata(_File(root / "metadata" / name))


def _newest_metadata(root: Location) -> TableMetadata:
    """Only a catalog knows which of two writers won, or which of two tables that have had this folder is alive."""
    names_by_number = defaultdict(list)
    for file in (root / "metadata").iterdir():
        if match := METADATA_NAME.fullmatch(file.name):
            names_by_number[int(match[1])].append(file.name)
    newest, *rivals = sorted(names_by_number[max(names_by_number)])
    metadata = _metadata(root, newest)
    oldest = names_by_number[min(names_by_number)]
    rivals += [name for name in oldest if _metadata(root, name).table_uuid != metadata.table_uuid]
    if rivals:
        raise ValueError(
            f"its metadata files {newest} and {rivals[0]} are not of one history; "
            "give the path of the one that its catalog names"
        )
    return metadata


def _column(field: NestedField, metadata: TableMetadata) -> SnapshotColumn:
    mapping = metadata.name_mapping() or ()
    stored_names = [name for mapped in mapping if mapped.field_id == field.field_id for name in mapped.names]
    fault = ""
    if field.initial_default is not None:
        fault = DEFAULT_VALUE
    elif not field.field_type.is_primitive and _has_renamed_fields(field, metadata):
        fault = RENAMED_FIELDS
    return SnapshotColumn(field.name, field.field_id, stored_names, fault)


def _has_renamed_fields(field: NestedField, metadata: TableMetadata) -> bool:
    """Whether a field within the column has ever had another name, or its name another field."""
    named_ids = set()
    for schema in metadata.schemas:
        for earlier in schema.fields:
            if earlier.field_id == field.field_id:
                named_ids |= set(index_name_by_id(Schema(earlier.model_copy(update={"name": field.name}))).items())
    ids, names = zip(*named_ids, strict=True)
    return len(set(ids)) < len(ids) or len(set(names)) < len(names)


def _live_file(root: Location, task: FileScanTask, metadata: TableMetadata) -> LiveFile:
    file = task.file
    schema = metadata.schema()
    spec = metadata.specs()[file.spec_id]
    columns = {field.field_id: field for field in schema.fields}
    constants = {}
    for position, part in enumerate(spec.fields):
        if isinstance(part.transform, IdentityTransform) and (column := columns.get(part.source_id)):
            constants[column.name] = pa.scalar(file.partition[position], schema_to_pyarrow(column.field_type))
    folders = hive_keys(with_plus_as_space(spec.partition_to_path(file.partition, schema).split("/")))
    fault = DELETED_ROWS if task.delete_files else ""
    if file.file_format != FileFormat.PARQUET:
        fault = f"it is {file.file_format.name}, not Parquet"
    return LiveFile(location_beside(root, file.file_path), folders, constants, fault)
