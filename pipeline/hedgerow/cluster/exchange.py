"""Brings together rows that belong together, from any number of partitions.

A task spills rows to one file, sorted by a *slot*: usually a hash of the key. A bucket is a range of slots, so the
number of buckets can wait until the spilled bytes are known.

A spill is an Arrow stream of small *chunks*. Its index goes back to the driver with the task's outcome, and on to the
tasks that read it. So a bucket fetches its *piece* of a spill, the chunks that may hold its slots, in one request.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import PlainSerializer, PlainValidator

from hedgerow.publishing.staging import Stage, drafting
from hedgerow.tables.urls import Url, map_requests
from hedgerow.values.arrays import from_numpy, reordered, to_numpy, whole
from hedgerow.values.widths import cuts_within, working_bytes

BUCKET_BYTES = 32 << 20
HELD_BYTES = 40 << 20  # of rows that a task gathers before it spills; sorting them takes three times as much
CHUNK_BYTES = 128 << 10
LEAST_CHUNK_COLUMN_BYTES = 4 << 10  # each column of a chunk has a cost of its own, so a wide table's are larger
CHUNKS_A_WRITE = 32
MOST_KEPT_HEADER_BYTES = 16 << 10
FETCHED_BYTES = 8 << 20  # of pieces, that are requested side by side from object storage
LEAST_KEPT_SHARE = 0.875  # of a piece's rows. Fewer are copied out, since a slice keeps the whole piece in memory.
SLOTS = 1 << 32

_CHUNK = np.dtype([("first_slot", np.uint32), ("start", np.int64)])

# Bytes that are hexadecimal in a marker's JSON.
_Binary = Annotated[
    bytes, PlainValidator(lambda text: bytes.fromhex(str(text))), PlainSerializer(bytes.hex, return_type=str)
]


@dataclass(frozen=True)
class Spill:
    """A file of rows in staging, sorted by slot. It has at least one."""

    name: str
    working_bytes: int  # what its rows count for while they are ranked, which copies long values many times
    file_bytes: int
    first_slot: int
    last_slot: int
    index: _Binary = field(repr=False)  # a `_CHUNK` for each chunk
    header: _Binary = field(repr=False)  # a copy of what comes before the chunks; empty if that is long

    @property
    def first_slots(self) -> np.ndarray:
        """The slot of each chunk's first row."""
        return np.frombuffer(self.index, _CHUNK)["first_slot"]

    @property
    def bounds(self) -> np.ndarray:
        """Where each chunk starts in the file, and then where the last one ends."""
        return np.append(np.frombuffer(self.index, _CHUNK)["start"], self.file_bytes)


class Bucket(NamedTuple):
    """A range of slots that one task reads, and the spills that may have rows in it."""

    number: int
    first_slot: int
    last_slot: int
    spills: Sequence[Spill] = ()


def plan_buckets(nbytes: int, first_number: int = 0) -> list[Bucket]:
    """Equal ranges of hashes, enough that each holds about `BUCKET_BYTES` of so many. They have no spills yet."""
    count = -(-nbytes // BUCKET_BYTES)
    return [
        Bucket(first_number + number, number * SLOTS // count, (number + 1) * SLOTS // count - 1)
        for number in range(count)
    ]


def working_bytes_in(spills: Iterable[Spill]) -> int:
    return sum(spilled.working_bytes for spilled in spills)


class _Load:
    """Gathers rows, up to about as many bytes as a task may hold."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []
        self._nbytes = 0

    @property
    def has_rows(self) -> bool:
        return bool(self._tables)

    @property
    def is_full(self) -> bool:
        return self._nbytes > HELD_BYTES

    def add(self, rows: pa.Table) -> None:
        if rows:
            self._tables.append(rows)
            self._nbytes += rows.nbytes

    def take(self) -> pa.Table:
        """The rows as one table. The load is then empty."""
        rows = pa.concat_tables(self._tables).combine_chunks()
        self._tables = []
        self._nbytes = 0
        return rows


def in_loads(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, in tables of about as many bytes as a task may hold. None is empty."""
    load = _Load()
    for rows in tables:
        load.add(rows)
        if load.is_full:
            yield load.take()
    if load.has_rows:
        yield load.take()


# Writing


class Spiller:
    """Takes any number of rows, and spills them a load at a time."""

    def __init__(self, slots_of: Callable[[pa.Table], np.ndarray], stage: Stage, task_name: str) -> None:
        self._slots_of = slots_of
        self._stage = stage
        self._task_name = task_name
        self._load = _Load()
        self._spills: list[Spill] = []

    def add(self, rows: pa.Table) -> None:
        self._load.add(rows)
        if self._load.is_full:
            self._spill_load()

    def finish(self) -> list[Spill]:
        """Spill the rows that are left, and give all the spills."""
        if self._load.has_rows:
            self._spill_load()
        return self._spills

    def _spill_load(self) -> None:
        rows = self._load.take()
        name = f"{self._task_name}-{len(self._spills):06}"
        self._spills.append(spill(rows, self._slots_of(rows), self._stage, name))


def spill_all(
    tables: Iterable[pa.Table], slots_of: Callable[[pa.Table], np.ndarray], stage: Stage, task_name: str
) -> list[Spill]:
    spiller = Spiller(slots_of, stage, task_name)
    for rows in tables:
        spiller.add(rows)
    return spiller.finish()


def spill(rows: pa.Table, slots: np.ndarray, stage: Stage, name: str) -> Spill:
    """Write some rows to staging in order of their `slots`. Rows with the same slot stay in their order."""
    order, slots = in_order(slots)
    (batch,) = rows.combine_chunks().to_batches()
    chunk_bytes = max(CHUNK_BYTES, LEAST_CHUNK_COLUMN_BYTES * batch.num_columns)
    chunk_rows = max(1, chunk_bytes * len(batch) // max(1, batch.nbytes))

    def sorted_rows(first: int, last: int) -> pa.RecordBatch:
        return reordered(batch, order[first:last]).append_column("slot", from_numpy(slots[first:last]))

    no_rows = sorted_rows(0, 0)
    # A task that runs again may cut its rows into other loads. Those must not be read by this one's index.
    name = f"{name}-{hashlib.sha256(slots.data).hexdigest()[:12]}.spill"

    with drafting(stage.folder / name, stage.durable) as draft:
        with pa.output_stream(draft, compression=None, buffer_size=1 << 20) as file:
            writer = pa.ipc.new_stream(file, no_rows.schema)
            writer.write_batch(no_rows)  # so that the schema and any dictionaries come before the first chunk
            bounds = [file.tell()]
            # A few chunks at a time, so that there is never a whole sorted copy of the rows.
            step = chunk_rows * CHUNKS_A_WRITE
            for first in range(0, len(batch), step):
                part = sorted_rows(first, first + step)
                for start in range(0, len(part), chunk_rows):
                    writer.write_batch(part.slice(start, chunk_rows))
                    bounds.append(file.tell())
        with draft.open("rb") as written:
            header = written.read(bounds[0]) if bounds[0] <= MOST_KEPT_HEADER_BYTES else b""

    index = np.empty(len(bounds) - 1, _CHUNK)
    index["first_slot"] = slots[::chunk_rows]
    index["start"] = bounds[:-1]
    return Spill(name, working_bytes(rows), bounds[-1], int(slots[0]), int(slots[-1]), index.tobytes(), header)


def in_order(slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts 32-bit numbers, keeping that of equal ones; and the numbers so sorted, as uint32."""
    # Sorting each number with its position below it is several times as fast as a stable `argsort`.
    packed = slots.astype(np.uint64)
    packed <<= np.uint64(32)
    packed |= np.arange(len(slots), dtype=np.uint32)
    packed.sort()
    order = packed.astype(np.uint32)
    packed >>= np.uint64(32)
    return order, packed.astype(np.uint32)


# Reading


class _Piece(NamedTuple):
    """Some consecutive chunks of a spill, by their bytes in its file."""

    spill: Spill
    start: int
    end: int


def read_bucket(bucket: Bucket, stage: Stage) -> Iterator[pa.Table]:
    """The bucket's rows from each spill that has any, in the order of the spills."""
    for rows in read_with_slots(bucket, stage):
        yield without_slots(rows)


def read_with_slots(bucket: Bucket, stage: Stage) -> Iterator[pa.Table]:
    """As `read_bucket`, with each row's slot in a further column."""
    pieces = [piece for spilled in bucket.spills if (piece := _piece_of(spilled, bucket))]
    for chunks in _fetched(pieces, stage):
        first, last = range_within(slots_in(chunks), bucket)
        rows = chunks[first:last]
        if len(rows) >= LEAST_KEPT_SHARE * len(chunks):
            yield rows
        elif rows:
            yield pa.Table.from_batches([pa.concat_batches(rows.to_batches())])


def slots_in(rows: pa.Table) -> np.ndarray:
    """The slots of rows from `read_with_slots`."""
    return to_numpy(whole(rows.column(rows.num_columns - 1)))


def without_slots(rows: pa.Table) -> pa.Table:
    return rows.remove_column(rows.num_columns - 1)


def range_within(sorted_slots: np.ndarray, bucket: Bucket) -> tuple[int, int]:
    """Where the bucket's slots start among these, and where they stop."""
    first = sorted_slots.searchsorted(np.uint32(bucket.first_slot))
    last = sorted_slots.searchsorted(np.uint32(bucket.last_slot), "right")
    return int(first), int(last)


def _piece_of(spilled: Spill, bucket: Bucket) -> _Piece | None:
    if spilled.last_slot < bucket.first_slot or spilled.first_slot > bucket.last_slot:
        return None
    first, last = range_within(spilled.first_slots, bucket)
    first = max(0, first - 1)  # the chunk before the first that starts within the bucket may end within it
    bounds = spilled.bounds
    return _Piece(spilled, int(bounds[first]), int(bounds[last]))


def _fetched(pieces: list[_Piece], stage: Stage) -> Iterator[pa.Table]:
    fetch = partial(_fetch, stage)
    if not isinstance(stage.folder, Url):
        yield from map(fetch, pieces)
        return
    sizes = np.array([piece.end - piece.start for piece in pieces], np.int64)
    for first, last in pairwise(cuts_within(sizes, FETCHED_BYTES)):
        yield from map_requests(fetch, pieces[first:last], [stage.folder])


def _fetch(stage: Stage, piece: _Piece) -> pa.Table:
    """A spill's header, followed by any of its chunks, is itself a stream."""
    spilled = piece.spill
    header_bytes = int(spilled.bounds[0])
    stream = pa.allocate_buffer(header_bytes + piece.end - piece.start)
    content = memoryview(stream).cast("B")
    if spilled.header:
        content[:header_bytes] = spilled.header
    else:
        stage.read_into(content[:header_bytes], spilled.name, 0)
    stage.read_into(content[header_bytes:], spilled.name, piece.start)
    return pa.ipc.open_stream(stream).read_all()
