"""Learns what is in each input file from its footer."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import DataError, PlatformError, Problems
from hedgerow.storage.listing import InputFile

Key = int | bytes


class KeyRange(NamedTuple):
    low: Key
    high: Key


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
        raise DataError(f"the input {path} is damaged or is not Parquet: {str(error).strip()}") from None


def read_footers(files: Sequence[InputFile], group: str | None, problems: Problems) -> list[Footer]:
    footers, schemas = [], dict[bytes, pa.Schema]()
    for file in files:
        with problems.gather(), reading(file.path), pq.ParquetFile(file.path) as parquet:
            schema = parquet.schema_arrow.remove_metadata()
            schema = schemas.setdefault(schema.serialize().to_pybytes(), schema)
            footers.append(Footer(file, schema, _row_groups(parquet, group)))
    return footers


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
