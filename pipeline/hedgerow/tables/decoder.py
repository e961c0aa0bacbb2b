"""Decodes some columns of a Parquet file's row groups, in batches of a bounded size.

A footer says how large a column of numbers will be, so those are read many rows at a time. It does not say so for text
or lists: a dictionary or a shared prefix can store gigabytes of them in kilobytes. Those *varying* columns have a
reader of their own, which takes a few rows at a time and ends the batch once it has enough bytes.

Columns are always chosen by number. Given a name, Arrow would take any dot in it for a path into a struct.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import DataError
from hedgerow.tables.listing import InputFile
from hedgerow.tables.opening import open_reader
from hedgerow.tables.prefetch import Windows, joined
from hedgerow.values.arrays import is_text
from hedgerow.values.widths import fixed_bytes

FEWEST_BATCH_ROWS = 2048
MOST_BATCH_ROWS = 1 << 18
WIDEST_FIXED_BYTES = 32  # a wider type is read as if it varied

# Varying columns are read in steps, each of which aims at a share of the batch's bytes.
MOST_STEP_ROWS = 1024
STEPS_A_BATCH = 8
MOST_STEP_GROWTH = 8  # a step has at most this many times the rows of the one before

# One call to Arrow decodes whole columns that hold about this many values between them.
VALUES_A_CALL = 1 << 20
FEWEST_FETCHED_COLUMNS = 10  # of a call that Arrow makes the requests for

CODE_BYTES = 4  # of a row's code into a dictionary
DICTIONARY_BYTES = 2 << 20  # writers give up on a dictionary at about 1 MB
RUN_BYTES = 32 << 20  # of dictionaries and fetched bytes, held while a run is read
BUFFER_BYTES = 64 << 10  # for each column; without a buffer, Arrow holds a column's whole row group
LARGEST_WINDOW_BYTES = 8 << 20  # fetched at once, for one column of a remote file
ALL_WINDOWS_BYTES = 64 << 20  # for all of its columns together

_DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}


@dataclass
class _Run:
    """Neighbouring row groups that are read together."""

    row_groups: list[int] = field(default_factory=list)
    rows: int = 0
    held_bytes: int = 0


class Layout:
    """Where some wanted columns lie in the files of one schema, and how wide they are.

    Parquet's own columns are the *leaves* of the schema: a struct has one for each of its fields.
    """

    def __init__(self, reader: pq.ParquetReader, columns: Collection[str], categories: Collection[str]) -> None:
        self.schema = reader.schema_arrow
        leaves_of = defaultdict(list)
        for leaf, path in enumerate(reader.column_paths):
            leaves_of[path[0]].append(leaf)

        self.fixed: list[int] = []
        self.coded: list[int] = []  # those of `fixed` that are codes into a dictionary
        self.varying: list[int] = []
        self.categories: list[int] = []  # text that is coded or varying, as each file's encodings allow
        self.fixed_row_bytes = 0
        wanted = set(columns)
        self.has_every_column = wanted.issubset(self.schema.names)
        for column in self.schema:
            if column.name not in wanted:
                continue
            leaves = leaves_of[column.name]
            width = fixed_bytes(column.type)
            if pa.types.is_dictionary(column.type):
                self.coded += leaves
                width = CODE_BYTES
            if width is None and column.name in categories and is_text(column.type):
                self.categories += leaves
            elif width is None or width > WIDEST_FIXED_BYTES:
                self.varying += leaves
            else:
                self.fixed += leaves
                self.fixed_row_bytes += max(4, width)  # a narrower value becomes a float32 to be scored


class Decoder:
    """Reads a layout's columns from an open file. Categories stay in their dictionaries where they can."""

    def __init__(self, file: InputFile, reader: pq.ParquetReader, row_groups: Sequence[int], layout: Layout) -> None:
        self._file = file
        self._reader = reader
        self._metadata = reader.metadata
        self._row_groups = row_groups
        self._is_remote = file.needs_requests
        coded_categories = [leaf for leaf in layout.categories if self._has_small_dictionaries(leaf)]
        self._fixed = layout.fixed + coded_categories
        self._coded = layout.coded + coded_categories
        self._varying = layout.varying + [leaf for leaf in layout.categories if leaf not in coded_categories]
        self._fixed_row_bytes = layout.fixed_row_bytes + CODE_BYTES * len(coded_categories)

    @property
    def gives_dictionaries(self) -> bool:
        return bool(self._coded)

    def batches(self, most_fixed_bytes: int, most_varying_bytes: int) -> Iterator[pa.RecordBatch]:
        """Yield the rows in order, in batches that keep to about these many bytes of fixed and of varying columns."""
        most_rows = max(FEWEST_BATCH_ROWS, most_fixed_bytes // max(1, self._fixed_row_bytes))
        most_rows = min(most_rows, MOST_BATCH_ROWS)
        rows_read = 0
        for run in self._runs(most_rows):
            rows_after_run = rows_read + run.rows
            for batch in self._batches_of(run, most_rows, most_varying_bytes):
                rows_read += len(batch)
                if rows_read > rows_after_run:
                    break
                yield batch
                del batch  # or two would be held while the next is read
            if rows_read != rows_after_run:
                raise _wrong_row_count(self._file)

    def _has_small_dictionaries(self, leaf: int) -> bool:
        """Whether to ask Arrow for a dictionary. It would collect all other text in one too, or fail on DELTA."""
        return all(
            chunk.has_dictionary_page
            and _DELTA_ENCODINGS.isdisjoint(chunk.encodings)
            and chunk.total_uncompressed_size <= DICTIONARY_BYTES + CODE_BYTES * chunk.num_values
            for chunk in self._chunks(self._row_groups, [leaf])
        )

    def _chunks(self, row_groups: Iterable[int], leaves: Sequence[int]) -> Iterator[pq.ColumnChunkMetaData]:
        for number in row_groups:
            yield from map(self._metadata.row_group(number).column, leaves)

    def _runs(self, most_rows: int) -> Iterator[_Run]:
        """Group the row groups into runs within `most_rows` and `RUN_BYTES`. A larger row group is a run by itself."""
        run = _Run()
        for number in self._row_groups:
            rows = self._metadata.row_group(number).num_rows
            held_bytes = 0
            if self._coded:
                held_bytes += sum(chunk.total_uncompressed_size for chunk in self._chunks([number], self._coded))
            if self._is_remote:
                chunks = self._chunks([number], self._fixed + self._varying)
                held_bytes += sum(chunk.total_compressed_size for chunk in chunks)
            if run.row_groups and (run.rows + rows > most_rows or run.held_bytes + held_bytes > RUN_BYTES):
                yield run
                run = _Run()
            run.row_groups.append(number)
            run.rows += rows
            run.held_bytes += held_bytes
        yield run

    def _windows(self, run: _Run, leaves: list[int]) -> Windows | None:
        """How to fetch these columns of a remote file: all at once if the run is small, or else a window of each."""
        if not self._is_remote:
            return None
        places = map(_place_in_file, self._chunks(run.row_groups, leaves))
        if run.held_bytes <= RUN_BYTES:
            return Windows(joined(places), RUN_BYTES)
        shared_bytes = ALL_WINDOWS_BYTES // max(1, len(leaves))
        return Windows(places, min(LARGEST_WINDOW_BYTES, max(BUFFER_BYTES, shared_bytes)))

    def _batches_of(self, run: _Run, most_rows: int, most_varying_bytes: int) -> Iterator[pa.RecordBatch]:
        """Read a run's fixed columns, and join to them the varying ones, which may cut a batch shorter."""
        # Read whole, columns are decoded one after another, which is quicker. A stream holds buffers for all.
        is_whole = run.rows <= most_rows
        # A few whole columns at a time, which Arrow fetches together, take fewer requests than windows would.
        pre_buffer = is_whole and self._is_remote and run.held_bytes > RUN_BYTES
        windows = self._windows(run, self._varying if pre_buffer else self._fixed + self._varying)
        with ExitStack() as stack:

            def opened(*, pre_buffer: bool = False) -> pq.ParquetReader:
                reader = open_reader(self._file, self._metadata, windows, self._coded, pre_buffer, BUFFER_BYTES)
                return stack.enter_context(closing(reader))

            if is_whole:
                # Plain numbers on a disk need no options, and are read a tenth faster without a buffer.
                reader = opened(pre_buffer=pre_buffer) if self._is_remote or self._coded else self._reader
                fewest_columns = FEWEST_FETCHED_COLUMNS if pre_buffer else 1
                batches = iter(_read_whole(reader, run, self._fixed, fewest_columns).to_batches())
            else:
                batches = opened().iter_batches(max(1, most_rows // 4), run.row_groups, self._fixed, use_threads=False)
            if not self._varying:
                yield from batches
                return
            varying = _VaryingReader(opened(), run.row_groups, self._varying, most_varying_bytes)
            for batch in batches:
                while len(batch):
                    steps = varying.read(len(batch))
                    if not steps:
                        raise _wrong_row_count(self._file)
                    rows = sum(map(len, steps))
                    whole_rows = _side_by_side(batch.slice(0, rows), pa.concat_batches(steps))
                    del steps
                    yield whole_rows
                    del whole_rows
                    batch = batch.slice(rows)
                del batch


class _VaryingReader:
    """Reads columns of text or lists, a few rows at a time.

    The first step is one row, and each later one is sized by the bytes that the one before turned out to have.
    """

    def __init__(self, reader: pq.ParquetReader, row_groups: list[int], leaves: list[int], most_bytes: int) -> None:
        self._reader = reader
        self._most_bytes = most_bytes
        self._step_rows = 1
        self._steps = reader.iter_batches(self._step_rows, row_groups, leaves, use_threads=False)

    def read(self, most_rows: int) -> list[pa.RecordBatch]:
        """The steps that hold the next `most_rows` rows, or fewer if those would be too many bytes."""
        steps = []
        rows = 0
        held_bytes = 0
        while rows < most_rows and held_bytes < self._most_bytes:
            # Arrow looks at the batch size anew for every batch.
            self._reader.set_batch_size(min(self._step_rows, most_rows - rows))
            step = next(self._steps, None)
            if step is None:
                break
            steps.append(step)
            step_bytes = max(1, step.get_total_buffer_size())
            rows += len(step)
            held_bytes += step_bytes
            fitting_rows = len(step) * self._most_bytes // (STEPS_A_BATCH * step_bytes)
            self._step_rows = max(1, min(fitting_rows, MOST_STEP_GROWTH * self._step_rows, MOST_STEP_ROWS))
        return steps


def _read_whole(reader: pq.ParquetReader, run: _Run, leaves: list[int], fewest_columns: int) -> pa.Table:
    """Read all of a run's rows, a few columns at a time: Arrow keeps every column's buffers until a call ends."""
    per_call = max(fewest_columns, VALUES_A_CALL // max(1, run.rows))
    calls = [leaves[first : first + per_call] for first in range(0, len(leaves), per_call)]
    if not calls:
        calls = [[]]  # a table of no columns still has its number of rows
    parts = [reader.read_row_groups(run.row_groups, call_leaves, use_threads=False) for call_leaves in calls]
    return parts[0] if len(parts) == 1 else _side_by_side(*parts)


def _side_by_side(*parts: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    """Join the columns of parts that have the same rows."""
    schema = pa.schema([column for part in parts for column in part.schema])
    return type(parts[0]).from_arrays([column for part in parts for column in part.columns], schema=schema)


def _place_in_file(chunk: pq.ColumnChunkMetaData) -> range:
    """The bytes of the file that hold a column chunk, with its dictionary."""
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    return range(start, start + chunk.total_compressed_size)


def _wrong_row_count(file: InputFile) -> DataError:
    return DataError(f"the input {file.path} is damaged: it does not hold the rows that its footer counts")
