"""Learns what is in each input file from its footer."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hedgerow.errors import DataError, Problems
from hedgerow.tables.declared_types import convert, hive_value
from hedgerow.tables.listing import DamagedError, InputFile, reading
from hedgerow.tables.opening import ParsedFooter, open_afresh, open_reader
from hedgerow.tables.range_index import RangeIndex
from hedgerow.tables.retries import with_retries
from hedgerow.tables.urls import map_requests
from hedgerow.values.arrays import is_text, plain

Key = int | bytes


class KeyRange(NamedTuple):
    """The least and the greatest of some keys, as a footer's statistics give them."""

    low: Key
    high: Key

    @classmethod
    def of(cls, keys: pa.Array) -> "KeyRange | None":
        """The range of these keys. It is None for a type whose statistics are not used, and where there is no key."""
        if not _has_key_ranges(keys.type) or keys.null_count == len(keys):
            return None
        ends = pc.min_max(plain(keys))
        return cls(as_statistic(ends["min"]), as_statistic(ends["max"]))


def _has_key_ranges(kind: pa.DataType) -> bool:
    """Only integers and text are sure to have the same values, in the same order, in Arrow and in any footer."""
    if pa.types.is_dictionary(kind):
        return _has_key_ranges(kind.value_type)
    return not isinstance(kind, pa.BaseExtensionType) and (is_text(kind) or pa.types.is_integer(kind))


def as_statistic(value: pa.Scalar) -> Any:
    """A key as a `KeyRange` would hold it. Only a column of integers or text ever has a range to compare it with."""
    return value.as_buffer().to_pybytes() if is_text(value.type) else value.as_py()


class RowGroup(NamedTuple):
    """One of a file's row groups: its number there, its count of rows, and the range of its users."""

    number: int
    rows: int
    keys: KeyRange | None  # of the group column, where statistics give it


@dataclass(frozen=True)
class Footer:
    """What one file holds: its columns as they will be read, and its row groups."""

    file: InputFile
    schema: pa.Schema  # one object for all files that agree
    row_groups: list[RowGroup]  # those with rows
    index_name: str | None = None  # of a column that is a `RangeIndex`
    constant_columns: frozenset[str] = frozenset()  # those whose one value is in a folder's name or a table's log

    @property
    def rows(self) -> int:
        return sum(row_group.rows for row_group in self.row_groups)


def read_footers(
    files: Sequence[InputFile], group: str | None, types: Mapping[str, str], skip_damaged: bool, problems: Problems
) -> list[Footer]:
    """Read each file's footer, with the range of the `group` column in each row group, and the declared `types`.

    A file that cannot be read is left out, and is noted in `problems` unless it is damaged and `skip_damaged` is set.
    """
    reader = _FooterReader(group, types)

    def footer_or_fault(file: InputFile) -> Footer | DataError:
        try:
            return with_retries(partial(reader.read, file))
        except DataError as error:
            return error

    footers = []
    for result in map_requests(footer_or_fault, files, places=[file.path for file in files]):
        if isinstance(result, Footer):
            footers.append(result)
        elif not (skip_damaged and isinstance(result, DamagedError)):
            problems.add(result)
    return _with_comparable_ranges(footers, group)


def pandas_categories(file: InputFile) -> set[str]:
    """The columns that pandas wrote as categories. Parquet gives any but strings back as plain values."""
    with reading(file.path), closing(open_reader(file)) as reader:
        columns = (reader.schema_arrow.pandas_metadata or {}).get("columns", [])
    return {column.get("field_name") for column in columns if column.get("pandas_type") == "categorical"}


class _StoredSchema(NamedTuple):
    """A file's schema, its `_identity`, and the leaf whose statistics give the range of the users, if any does."""

    schema: pa.Schema
    identity: bytes
    group_leaf: int | None


class _FooterReader:
    """Most of a table's files have one schema, so what follows from a schema is worked out only once."""

    def __init__(self, group: str | None, types: Mapping[str, str]) -> None:
        # A declared type changes the keys, so the statistics of the stored ones do not describe them.
        self._group = None if group in types else group
        self._types = types
        self._last_stored: _StoredSchema | None = None
        self._schemas_as_read: dict[tuple[object, ...], pa.Schema] = {}  # by stored schema and added columns
        self._distinct_schemas: dict[bytes, pa.Schema] = {}

    def read(self, file: InputFile) -> Footer:
        with reading(file.path):
            reader, parsed = open_afresh(file)
            with closing(reader):
                stored = self._in_snapshot(file, reader) if file.snapshot else self._as_stored(parsed, reader)
            index = None if file.snapshot else RangeIndex.of(parsed)
            group_index = index if index and index.name == self._group else None
            row_groups = _row_groups(parsed, stored.group_leaf, group_index)
        index_name = index.name if index else None
        folder_keys = {
            name: value
            for name, value in file.hive_keys.items()
            if name != index_name and not stored.schema.get_all_field_indices(name)
        }
        try:
            schema = self._as_read(stored, index_name, folder_keys)
        except DataError as error:
            raise DataError(f"{file.path}: {error}") from None
        # A file may hold as float32 what the log now gives as float64, and the two compare differently.
        in_log = [name for name, value in file.constants.items() if not pa.types.is_floating(value.type)]
        return Footer(file, schema, row_groups, index_name, frozenset([*folder_keys, *in_log]))

    def _as_stored(self, parsed: ParsedFooter, reader: pq.ParquetReader) -> _StoredSchema:
        stored = self._last_stored
        if not (stored and stored.schema.equals(parsed.schema)):
            group_leaf = _leaf_with_usable_statistics(reader, self._group)
            stored = _StoredSchema(parsed.schema, _identity(parsed.schema), group_leaf)
            self._last_stored = stored
        return stored

    def _in_snapshot(self, file: InputFile, reader: pq.ParquetReader) -> _StoredSchema:
        """The file's columns are the table's, by the names that they have now."""
        assert file.snapshot
        stored = reader.schema_arrow
        try:
            stored_group = file.snapshot.stored_names(stored).get(self._group or "")
        except DataError as error:
            raise DataError(f"{file.path}: {error}") from None
        schema = file.snapshot.schema_of(stored, file.constants)
        return _StoredSchema(schema, _identity(schema), _leaf_with_usable_statistics(reader, stored_group))

    def _as_read(self, stored: _StoredSchema, index_name: str | None, keys: Mapping[str, str | None]) -> pa.Schema:
        """The schema in the declared types, with the pandas index, and with the keys that only its folders hold."""
        key_columns = [(name, convert(name, hive_value(value), self._types).type) for name, value in keys.items()]
        memo_key = stored.identity, index_name, *(name for name, _ in key_columns)
        if memo_key not in self._schemas_as_read:
            schema = stored.schema.remove_metadata()
            if index_name is not None:
                schema = schema.append(pa.field(index_name, pa.int64()))
            if key_columns or self._types:
                schema = pa.schema([*map(self._declared, schema), *key_columns])
            self._schemas_as_read[memo_key] = self._distinct_schemas.setdefault(_identity(schema), schema)
        return self._schemas_as_read[memo_key]

    def _declared(self, column: pa.Field) -> pa.Field:
        kind = column.type
        if column.name in self._types:
            kind = convert(column.name, pa.nulls(0, kind), self._types).type
        return column.with_type(kind).with_nullable(True)


def _identity(schema: pa.Schema) -> bytes:
    """Equal for schemas that have the same columns. It is far quicker to hash than the schema is."""
    return schema.remove_metadata().serialize().to_pybytes()


def _row_groups(footer: ParsedFooter, group_leaf: int | None, group_index: RangeIndex | None) -> list[RowGroup]:
    """The row groups that have rows. Their users are in a leaf with usable statistics, or are the index, or neither."""
    row_groups = []
    for number, (start, stop) in enumerate(pairwise(footer.first_rows)):
        if start == stop:
            continue
        keys = None
        if group_index:
            keys = KeyRange(*sorted([group_index.values[start], group_index.values[stop - 1]]))
        elif group_leaf is not None:
            keys = _key_range(footer.metadata.row_group(number).column(group_leaf).statistics)
        row_groups.append(RowGroup(number, stop - start, keys))
    return row_groups


def _leaf_with_usable_statistics(reader: pq.ParquetReader, name: str | None) -> int | None:
    """The column's number in the file. Its Arrow type decides, since Parquet stores a duration as a mere integer."""
    paths = reader.column_paths
    schema = reader.schema_arrow
    if paths.count([name]) != 1 or schema.names.count(name) != 1:
        return None
    return paths.index([name]) if _has_key_ranges(schema.field(name).type) else None


def _key_range(statistics: pq.Statistics | None) -> KeyRange | None:
    if statistics is None or not statistics.has_min_max:
        return None
    kind = statistics.logical_type.type
    if statistics.physical_type in ("INT32", "INT64") and kind in ("INT", "NONE"):
        keys = KeyRange(statistics.min, statistics.max)
    elif statistics.physical_type == "BYTE_ARRAY" and kind in ("STRING", "NONE"):
        keys = KeyRange(statistics.min_raw, statistics.max_raw)  # as bytes: a shortened bound may not be UTF-8
    else:
        return None
    # Bounds the wrong way round come from a writer that ordered unsigned values as signed ones.
    return keys if keys.low <= keys.high else None  # type: ignore[operator]


def _with_comparable_ranges(footers: list[Footer], group: str | None) -> list[Footer]:
    """Drops every range unless all files hold integers, or all text. Otherwise keys are converted as they are read."""
    schemas = {id(footer.schema): footer.schema for footer in footers if footer.row_groups}
    kinds = {column.type for schema in schemas.values() for column in schema if column.name == group}
    if all(map(_has_key_ranges, kinds)) and len(set(map(is_text, kinds))) <= 1:
        return footers
    return [_without_ranges(footer) for footer in footers]


def _without_ranges(footer: Footer) -> Footer:
    return replace(footer, row_groups=[row_group._replace(keys=None) for row_group in footer.row_groups])
