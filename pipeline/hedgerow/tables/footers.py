"""Learns what is in each input file from its footer."""

from collections.abc import Mapping, Sequence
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
from hedgerow.tables.prefetch import WindowReader, Windows
from hedgerow.tables.range_index import RangeIndex, first_rows
from hedgerow.tables.retries import with_retries
from hedgerow.tables.urls import RangeReader, Url, map_requests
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


def open_parquet(file: InputFile, windows: Windows | None = None, **options: Any) -> pq.ParquetFile:
    """Open a local or remote file, with Arrow's `options`. A remote one is read through `windows`, if given."""
    source: object = file.path
    if isinstance(file.path, Url):
        remote = RangeReader(file.path, file.size)
        source = WindowReader(remote, windows) if windows else remote
    # Spark's INT96 timestamps are microseconds; as nanoseconds, a date such as 9999-12-31 would overflow.
    return pq.ParquetFile(source, coerce_int96_timestamp_unit="us", **options)


def read_footers(
    files: Sequence[InputFile], group: str | None, types: Mapping[str, str], skip_damaged: bool, problems: Problems
) -> list[Footer]:
    """Read each file's footer, with the range of the `group` column in each row group, and the declared `types`.

    A file that cannot be read is left out, and is noted in `problems` unless it is damaged and `skip_damaged` is set.
    """
    schemas: dict[bytes, pa.Schema] = {}

    def read(file: InputFile) -> Footer:
        with reading(file.path), open_parquet(file) as parquet:
            stored = parquet.schema_arrow
            index = RangeIndex.of(stored, parquet.metadata)
            # A declared type changes the keys, so the statistics of the stored ones do not describe them.
            row_groups = _row_groups(parquet, None if group in types else group, index)
        if index:
            stored = stored.append(pa.field(index.name, pa.int64()))
        schema = _as_read(stored, file, types)
        schema = schemas.setdefault(schema.serialize().to_pybytes(), schema)
        return Footer(file, schema, row_groups, index.name if index else None)

    def footer_or_fault(file: InputFile) -> Footer | DataError:
        try:
            return with_retries(partial(read, file))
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
    with reading(file.path), open_parquet(file) as parquet:
        columns = (parquet.schema_arrow.pandas_metadata or {}).get("columns", [])
    return {column.get("field_name") for column in columns if column.get("pandas_type") == "categorical"}


def _as_read(stored: pa.Schema, file: InputFile, types: Mapping[str, str]) -> pa.Schema:
    """The file's schema in the declared types, with the hive keys that the file does not hold itself."""
    keys = {name: hive_value(value) for name, value in file.hive_keys.items() if name not in stored.names}
    if not keys and not types:
        return stored.remove_metadata()
    columns = []
    try:
        for column in stored:
            kind = column.type
            if column.name in types:
                kind = convert(column.name, pa.nulls(0, kind), types).type
            columns.append((column.name, kind))
        for name, value in keys.items():
            columns.append((name, convert(name, value, types).type))
    except DataError as error:
        raise DataError(f"{file.path}: {error}") from None
    return pa.schema(columns)


def _row_groups(parquet: pq.ParquetFile, group: str | None, index: RangeIndex | None) -> list[RowGroup]:
    leaf = _leaf_with_usable_statistics(parquet, group)
    row_groups = []
    for number, (start, stop) in enumerate(pairwise(first_rows(parquet.metadata))):
        if start == stop:
            continue
        keys = None
        if index and index.name == group:
            keys = KeyRange(*sorted([index.values[start], index.values[stop - 1]]))
        elif leaf is not None:
            keys = _key_range(parquet.metadata.row_group(number).column(leaf).statistics)
        row_groups.append(RowGroup(number, stop - start, keys))
    return row_groups


def _leaf_with_usable_statistics(parquet: pq.ParquetFile, name: str | None) -> int | None:
    """The column's number in the file. Its Arrow type decides, since Parquet stores a duration as a mere integer."""
    paths = parquet.reader.column_paths
    if paths.count([name]) != 1 or parquet.schema_arrow.names.count(name) != 1:
        return None
    return paths.index([name]) if _has_key_ranges(parquet.schema_arrow.field(name).type) else None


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
