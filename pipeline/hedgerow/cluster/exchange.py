"""Brings together rows that belong together, from any number of partitions.

A task spills rows to one file, sorted by a *slot*: usually a hash of the key. A bucket is a range of slots, so the
number of buckets can wait until the spilled bytes are known, and each reads just its own chunks of every file.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.publishing.staging import Stage, drafting
from hedgerow.values.arrays import from_numpy, to_numpy, whole
from hedgerow.values.widths import working_bytes

BUCKET_BYTES = 32 << 20
HELD_BYTES = 40 << 20  # of rows that a task gathers before it spills; sorting them takes three times as much
CHUNK_BYTES = 128 << 10
CHUNKS_A_WRITE = 32
_FIRST_SLOTS = b"first slots"


class Spill(NamedTuple):
    """A file of rows in staging, sorted by slot."""

    name: str
    nbytes: int  # as `working_bytes` counts them
    widest_row: int = 0  # in bytes; only a staged lookup's files give it


class Bucket(NamedTuple):
    """A range of slots, whose rows one task reads from every spill."""

    number: int
    first_slot: int
    last_slot: int


def spill(rows: pa.Table, slots: np.ndarray, stage: Stage, name: str, in_chunks: bool = True) -> Spill:
    """Write rows to staging in order of their `slots`. In chunks, a bucket can read its own without the rest."""
    order, slots = in_order(slots)
    size = rows.nbytes
    rows = rows.combine_chunks()  # or each `take` would do so again
    chunk_rows = max(1, CHUNK_BYTES * len(rows) // max(1, size) if in_chunks else len(rows))
    schema = rows.schema.append(pa.field("slot", pa.uint32()))
    schema = schema.with_metadata({_FIRST_SLOTS: slots[::chunk_rows].tobytes()})
    with (
        drafting(stage.folder / f"{name}.spill") as draft,
        pa.OSFile(str(draft), "wb") as file,
        pa.ipc.new_file(file, schema) as out,
    ):
        # A few chunks at a time, so that there is never a whole sorted copy of the rows.
        step = chunk_rows * CHUNKS_A_WRITE
        for first in range(0, len(rows), step):
            part = rows.take(from_numpy(order[first : first + step]))
            out.write_table(part.append_column("slot", from_numpy(slots[first : first + step])), chunk_rows)
    return Spill(f"{name}.spill", working_bytes(rows))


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


def in_loads(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, in tables of about as many bytes as a task may hold."""
    held: list[pa.Table] = []

    def hand_over() -> pa.Table:
        load = pa.concat_tables(held).combine_chunks()
        held.clear()
        return load

    size = 0
    for table in tables:
        held.append(table)
        size += working_bytes(table)
        if size > HELD_BYTES:
            yield hand_over()
            size = 0
    if held:
        yield hand_over()


def plan_buckets(spills: Sequence[Spill], first_number: int = 0) -> list[Bucket]:
    """Equal ranges of 32-bit hashes, enough of them that each holds about `BUCKET_BYTES` of these spills."""
    count = -(-sum(spill.nbytes for spill in spills) // BUCKET_BYTES)
    return [
        Bucket(first_number + number, (number << 32) // count, ((number + 1) << 32) // count - 1)
        for number in range(count)
    ]


def rows_and_slots(spilled: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Part what was read from a spill into the rows as they were given, and their slots."""
    rows = spilled.remove_column(spilled.num_columns - 1).replace_schema_metadata()
    return rows, to_numpy(whole(spilled.columns[-1]))


def read_bucket(bucket: Bucket, spills: Sequence[Spill], stage: Stage) -> Iterator[pa.Table]:
    """The bucket's rows from each spill that has any."""

    def range_within(sorted_slots: np.ndarray) -> tuple[int, int]:
        first = sorted_slots.searchsorted(np.uint32(bucket.first_slot))
        last = sorted_slots.searchsorted(np.uint32(bucket.last_slot), "right")
        return int(first), int(last)

    for spilled in spills:
        with stage.opened(spilled.name) as file:
            reader = pa.ipc.open_file(file)
            first, last = range_within(np.frombuffer(reader.schema.metadata[_FIRST_SLOTS], np.uint32))
            # The chunk before the first that starts within the bucket may end within it.
            chunks = [reader.get_batch(number) for number in range(max(0, first - 1), last)]
        rows, slots = rows_and_slots(pa.Table.from_batches(chunks, reader.schema))
        first, last = range_within(slots)
        if last > first:
            # A copy: a slice would keep the chunks at both ends, or the mapped pages, of every file.
            yield pa.Table.from_batches([pa.concat_batches(rows.slice(first, last - first).to_batches())])
