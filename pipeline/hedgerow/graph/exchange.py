"""Brings together rows that belong together, from any number of partitions.

A task spills rows to one file, sorted by a *slot*: usually a hash of the key. A bucket is a range of slots, so the
number of buckets can wait until the spilled bytes are known, and each reads just its own chunks of every file.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.arrays import from_numpy, to_numpy, whole
from hedgerow.storage.writing import Stage, drafting

BUCKET_BYTES, HELD_BYTES, CHUNK_BYTES = 32 << 20, 64 << 20, 128 << 10
_FIRST_SLOTS = b"first slots"


class Spill(NamedTuple):
    name: str
    nbytes: int


class Bucket(NamedTuple):
    number: int
    first_slot: int
    last_slot: int


def spill(rows: pa.Table, slots: np.ndarray, stage: Stage, name: str, in_chunks: bool = True) -> Spill:
    order = np.argsort(slots, kind="stable")
    slots, size = slots[order].astype(np.uint32), rows.nbytes
    rows = rows.take(from_numpy(order)).append_column("slot", from_numpy(slots)).combine_chunks()
    chunk_rows = max(1, CHUNK_BYTES * len(rows) // max(1, size) if in_chunks else len(rows))
    schema = rows.schema.with_metadata({_FIRST_SLOTS: slots[::chunk_rows].tobytes()})
    with (
        drafting(stage.folder / f"{name}.spill") as draft,
        pa.OSFile(str(draft), "wb") as file,
        pa.ipc.new_file(file, schema) as out,
    ):
        out.write_table(rows, chunk_rows)
    return Spill(f"{name}.spill", size)


def in_loads(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, in tables of about as many bytes as a task may hold."""
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        held.append(table)
        if (size := size + table.nbytes) > HELD_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def plan_buckets(spills: Sequence[Spill], first_number: int = 0) -> list[Bucket]:
    """Equal ranges of hashes."""
    count = -(-sum(own.nbytes for own in spills) // BUCKET_BYTES)
    return [Bucket(first_number + at, (at << 32) // count, ((at + 1) << 32) // count - 1) for at in range(count)]


def rows_and_slots(spilled: pa.Table) -> tuple[pa.Table, np.ndarray]:
    return spilled.remove_column(spilled.num_columns - 1).replace_schema_metadata(), to_numpy(
        whole(spilled.columns[-1])
    )


def read_bucket(bucket: Bucket, spills: Sequence[Spill], stage: Stage) -> Iterator[pa.Table]:
    def within(slots: np.ndarray) -> tuple[int, int]:
        return int(slots.searchsorted(np.uint32(bucket.first_slot))), int(
            slots.searchsorted(np.uint32(bucket.last_slot), "right")
        )

    for own in spills:
        with stage.opened(own.name) as file:
            reader = pa.ipc.open_file(file)
            first, last = within(np.frombuffer(reader.schema.metadata[_FIRST_SLOTS], np.uint32))
            chunks = [reader.get_batch(at) for at in range(max(0, first - 1), last)]
        rows, slots = rows_and_slots(pa.Table.from_batches(chunks, reader.schema))
        first, last = within(slots)
        if last > first:
            yield rows.slice(first, last - first)
