"""Learns what is in each input file from its footer."""

import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hedgerow.arrays import is_text
from hedgerow.errors import DataError, PlatformError, Problems
from hedgerow.storage.declared import convert, hive_value
from hedgerow.storage.listing import InputFile

Key = int | bytes


class DamagedError(DataError):
    """A file that is not whole Parquet."""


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


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in any failure to read it."""
    try:
        yield
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        code = getattr(error, "errno", None)
        if code in (errno.ENOENT, errno.EACCES):
            raise DataError(f"cannot read the input {path}: {error}") from None
        if code:
            raise PlatformError(f"cannot read the input {path}: {error}") from None
        raise DamagedError(f"the input {path} is damaged or is not Parquet: {str(error).strip()}") from None


def open_parquet(path: Path, **options: Any) -> pq.ParquetFile:
    # Spark's INT96 timestamps are microseconds; as nanoseconds, a date such as 9999-12-31 would overflow.
    return pq.ParquetFile(path, coerce_int96_timestamp_unit="us", **options)


def read_footers(
    files: Sequence[InputFile], group: str | None, types: Mapping[str, str], skip_damaged: bool, problems: Problems
) -> list[Footer]:
    footers, schemas = [], dict[bytes, pa.Schema]()
    for file in files:
        with problems.gather(), suppress(*[DamagedError] * skip_damaged):
            with reading(file.path), open_parquet(file.path) as parquet:
                stored, row_groups = parquet.schema_arrow, _row_groups(parquet, None if group in types else group)
            schema = _as_read(stored, file, types)
            footers.append(Footer(file, schemas.setdefault(schema.serialize().to_pybytes(), schema), row_groups))
    return footers


def _as_read(stored: pa.Schema, file: InputFile, types: Mapping[str, str]) -> pa.Schema:
    """With the hive keys that the file does not hold itself, and in the declared types."""
    keys = {name: hive_value(value) for name, value in file.hive_keys.items() if name not in stored.names}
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
