"""Brings together rows that belong together, from any number of partitions.

A task spills rows to one file, sorted by a *slot*: usually a hash of the key. A bucket is a range of slots, so the
number of buckets can wait until the spilled bytes are known, and each reads just its own slice of every file.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.arrays import from_numpy, to_numpy, whole
from hedgerow.storage.writing import Stage, writing

BUCKET_BYTES, HELD_BYTES = 32 << 20, 64 << 20


class Spill(NamedTuple):
    path: Path
    nbytes: int


class Bucket(NamedTuple):
    number: int
    first_slot: int
    last_slot: int


def spill(rows: pa.Table, slots: np.ndarray, stage: Stage, name: str) -> Spill:
    order = np.argsort(slots, kind="stable")
    rows = (
        rows.take(from_numpy(order)).append_column("slot", from_numpy(slots[order].astype(np.uint32))).combine_chunks()
    )
    path = stage.scratch / f"{name}.arrow"
    with stage.drafting(path) as draft, pa.OSFile(str(draft), "wb") as file, pa.ipc.new_file(file, rows.schema) as out:
        out.write_table(rows)
    return Spill(path, rows.nbytes)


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


@contextmanager
def opened(own: Spill) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """The rows and their slots, mapped into memory, so that only what is touched is read."""
    with writing(own.path.parent), pa.memory_map(str(own.path)) as file:
        rows = pa.ipc.open_file(file).read_all()
        yield rows.remove_column(rows.num_columns - 1), to_numpy(whole(rows.columns[-1]))


def read_bucket(bucket: Bucket, spills: Sequence[Spill]) -> Iterator[pa.Table]:
    for own in spills:
        with opened(own) as (rows, slots):
            first = int(slots.searchsorted(np.uint32(bucket.first_slot), "left"))
            last = int(slots.searchsorted(np.uint32(bucket.last_slot), "right"))
            if last > first:
                yield rows.slice(first, last - first)
