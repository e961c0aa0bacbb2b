"""Learns what is in each input file from its footer."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from hedgerow.tables.urls import RangeReader, Url
from hedgerow.values.arrays import is_text, plain

REMOTE_READS_AT_ONCE = 16

Key = int | bytes


class KeyRange(NamedTuple):
    """The least and the greatest of some keys, as a footer's statistics give them."""

    low: Key
    high: Key

    @classmethod
    def of(cls, keys: pa.Array) -> "KeyRange | None":
        """None for a type whose statistics are not used, and where there is no key."""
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
    number: int
    rows: int
    keys: KeyRange | None  # of the group column, where statistics give it


@dataclass(frozen=True)
class Footer:
    file: InputFile
    schema: pa.Schema  # one object for all files that agree
    row_groups: list[RowGroup]  # those with rows
    index_name: str | None = None  # of a column that is a `RangeIndex`


def open_parquet(file: InputFile, windows: Windows | None = None, **options: Any) -> pq.ParquetFile:
    """A remote file is read through `windows`, if they are given."""
    source: object = file.path
    if isinstance(file.path, Url):
        remote = RangeReader(file.path, file.size)
        source = WindowReader(remote, windows) if windows else remote
    # Spark's INT96 timestamps are microseconds; as nanoseconds, a date such as 9999-12-31 would overflow.
    return pq.ParquetFile(source, coerce_int96_timestamp_unit="us", **options)


def read_footers(
    files: Sequence[InputFile], group: str | None, types: Mapping[str, str], skip_damaged: bool, problems: Problems
) -> list[Footer]:
    schemas: dict[bytes, pa.Schema] = {}

    def read(file: InputFile) -> Footer:
        with reading(file.path), open_parquet(file) as parquet:
            stored = parquet.schema_arrow
            index = RangeIndex.of(stored, parquet.metadata)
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

    with ThreadPoolExecutor(REMOTE_READS_AT_ONCE) as pool:
        each = pool.map if any(isinstance(file.path, Url) for file in files) else map
        results = list(each(footer_or_fault, files))
    for result in results:
        if isinstance(result, DataError) and not (skip_damaged and isinstance(result, DamagedError)):
            problems.add(result)
    return _with_comparable_ranges([result for result in results if isinstance(result, Footer)], group)


def pandas_categories(file: InputFile) -> set[str]:
    """The columns that pandas wrote as categories. Parquet gives any but strings back as plain values."""
    with reading(file.path), open_parquet(file) as parquet:
        columns = (parquet.schema_arrow.pandas_metadata or {}).get("columns", [])
    return {own.get("field_name") for own in columns if own.get("pandas_type") == "categorical"}


def _as_read(stored: pa.Schema, file: InputFile, types: Mapping[str, str]) -> pa.Schema:
    """With the hive keys that the file does not hold itself, and in the declared types."""
    keys = {name: hive_value(value) for name, value in file.hive_keys.items() if name not in stored.names}
    if not keys and not types:
        return stored.remove_metadata()
    try:
        kinds = [
            (own.name, convert(own.name, pa.nulls(0, own.type), types).type if own.name in types else own.type)
            for own in stored
        ]
        kinds += [(name, convert(name, value, types).type) for name, value in keys.items()]
    except DataError as error:
        raise DataError(f"{file.path}: {error}") from None
    return pa.schema(kinds)


def _row_groups(parquet: pq.ParquetFile, group: str | None, index: RangeIndex | None) -> list[RowGroup]:
    leaf = _leaf_with_usable_statistics(parquet, group)
    row_groups = []
    for number, (first, last) in enumerate(pairwise(first_rows(parquet.metadata))):
        if first == last:
            continue
        keys = None
        if index and index.name == group:
            keys = KeyRange(*sorted([index.values[first], index.values[last - 1]]))
        elif leaf is not None:
            keys = _key_range(parquet.metadata.row_group(number).column(leaf).statistics)
        row_groups.append(RowGroup(number, last - first, keys))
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
    return [replace(footer, row_groups=[part._replace(keys=None) for part in footer.row_groups]) for footer in footers]
