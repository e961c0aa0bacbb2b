"""Opens Parquet files.

A large footer is not parsed again for each task that reads a part of its file, and files of one schema share one
`pa.Schema`, since converting it costs a tenth as much as reading a small file.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.tables.listing import InputFile
from hedgerow.tables.prefetch import WindowReader, Windows
from hedgerow.tables.urls import RangeReader, Url

LARGE_FOOTER_BYTES = 64 << 10  # as stored; this much takes about a millisecond to parse


@dataclass(frozen=True, eq=False)
class ParsedFooter:
    """A file, and Arrow's form of its footer."""

    file: InputFile
    metadata: pq.FileMetaData
    schema: pa.Schema

    @cached_property
    def first_rows(self) -> list[int]:
        """The number of each row group's first row, followed by the number of rows."""
        sizes = (self.metadata.row_group(number).num_rows for number in range(self.metadata.num_row_groups))
        return list(accumulate(sizes, initial=0))


# Just one is kept: it may take ten times its stored size, and the tasks that share a file run one after another.
_last_large_footer: ParsedFooter | None = None
_last_footer: ParsedFooter | None = None  # whose schema the next file probably has too


def open_afresh(file: InputFile) -> tuple[pq.ParquetReader, ParsedFooter]:
    """Open a file, and parse its footer. The caller closes the reader."""
    global _last_footer, _last_large_footer
    reader = open_reader(file)
    last = _last_footer
    schema = last.schema if last and _have_one_schema(last.metadata, reader.metadata) else reader.schema_arrow
    footer = ParsedFooter(file, reader.metadata, schema)
    _last_footer = footer
    if footer.metadata.serialized_size > LARGE_FOOTER_BYTES:
        _last_large_footer = footer
    return reader, footer


def _have_one_schema(first: pq.FileMetaData, second: pq.FileMetaData) -> bool:
    """Arrow makes its schema from Parquet's, and from what the writer noted in the footer."""
    # Not `first.schema`, which makes a cycle of references, and so would keep the footer until a garbage collection.
    return pq.ParquetSchema(first).equals(pq.ParquetSchema(second)) and first.metadata == second.metadata


def open_again(file: InputFile) -> tuple[pq.ParquetReader, ParsedFooter]:
    """As `open_afresh`, for a file that is known to be as it was listed. So its footer may be a remembered one."""
    footer = _last_large_footer
    if footer and footer.file == file and footer.file.changed_at == file.changed_at:
        return open_reader(file, footer.metadata), footer
    return open_afresh(file)


def open_reader(
    file: InputFile,
    metadata: pq.FileMetaData | None = None,
    windows: Windows | None = None,
    coded_leaves: Sequence[int] = (),
    pre_buffer: bool = False,
    buffer_bytes: int = 0,
) -> pq.ParquetReader:
    """Open a local or remote file, whose footer is parsed unless its `metadata` is given. The caller closes it.

    A remote file is read through `windows`, if given. Text in `coded_leaves` is left in its dictionaries.
    With `pre_buffer`, Arrow fetches all the columns of a call together. Without `buffer_bytes` for each column, it
    holds the column's whole row group.
    """
    source: object = file.path
    if file.content is not None:
        source = pa.py_buffer(file.content)
    elif isinstance(file.path, Url):
        remote = RangeReader(file.path, file.size)
        source = WindowReader(remote, windows) if windows else remote
    reader = pq.ParquetReader()
    reader.open(
        source,
        metadata=metadata,
        read_dictionary=coded_leaves,
        pre_buffer=pre_buffer,
        buffer_size=buffer_bytes,
        page_checksum_verification=True,
        arrow_extensions_enabled=True,
        # Spark's INT96 timestamps are microseconds; as nanoseconds, a date such as 9999-12-31 would overflow.
        coerce_int96_timestamp_unit="us",
    )
    return reader
