"""Learns what is in each input file from its footer."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hedgerow.arrays import is_text
from hedgerow.errors import DataError, Problems
from hedgerow.storage.declared import convert, hive_value
from hedgerow.storage.listing import DamagedError, InputFile, reading
from hedgerow.storage.retrying import with_retries
from hedgerow.storage.urls import RangeReader, Url

REMOTE_READS_AT_ONCE = 16

Key = int | bytes


class KeyRange(NamedTuple):
    low: Key
    high: Key

    @classmethod
    def of(cls, keys: pa.Array) -> "KeyRange | None":
        """None for a type whose statistics are not used."""
        if not (is_text(keys.type) or pa.types.is_integer(keys.type)):
            return None
        ends = pc.min_max(keys)
        return cls(as_statistic(ends["min"]), as_statistic(ends["max"]))


def as_statistic(value: pa.Scalar) -> Any:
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


def open_parquet(file: InputFile, **options: Any) -> pq.ParquetFile:
    source = RangeReader(file.path, file.size) if isinstance(file.path, Url) else file.path
    # Spark's INT96 timestamps are microseconds; as nanoseconds, a date such as 9999-12-31 would overflow.
    return pq.ParquetFile(source, coerce_int96_timestamp_unit="us", **options)


def read_footers(
    files: Sequence[InputFile], group: str | None, types: Mapping[str, str], skip_damaged: bool, problems: Problems
) -> list[Footer]:
    schemas: dict[bytes, pa.Schema] = {}

    def read(file: InputFile) -> Footer:
        with reading(file.path), open_parquet(file) as parquet:
            stored, row_groups = parquet.schema_arrow, _row_groups(parquet, None if group in types else group)
        schema = _as_read(stored, file, types)
        return Footer(file, schemas.setdefault(schema.serialize().to_pybytes(), schema), row_groups)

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
    return [result for result in results if isinstance(result, Footer)]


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


def _row_groups(parquet: pq.ParquetFile, group: str | None) -> list[RowGroup]:
    paths = parquet.reader.column_paths
    column = paths.index([group]) if [group] in paths else None
    parts = (parquet.metadata.row_group(number) for number in range(parquet.num_row_groups))
    return [
        RowGroup(number, part.num_rows, None if column is None else _key_range(part.column(column).statistics))
        for number, part in enumerate(parts)
        if part.num_rows
    ]


def _key_range(statistics: pq.Statistics | None) -> KeyRange | None:
    if statistics is None or not statistics.has_min_max:
        return None
    kind = statistics.logical_type.type
    if statistics.physical_type in ("INT32", "INT64") and kind in ("INT", "NONE"):
        return KeyRange(statistics.min, statistics.max)
    if statistics.physical_type == "BYTE_ARRAY" and kind in ("STRING", "NONE"):
        return KeyRange(statistics.min_raw, statistics.max_raw)  # as bytes: a shortened bound may not be UTF-8
    return None
