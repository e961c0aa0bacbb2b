"""Brings together the rows of users who span partitions.

A partition's task spills such rows to one file, sorted by a hash of the user. A bucket is a range of hashes, so the
number of buckets can wait until the spilled bytes are known, and each reads just its own slice of every file.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import from_numpy, is_text, to_numpy, whole
from hedgerow.engines.hashing import hash_strings
from hedgerow.storage.writing import Stage, writing

BUCKET_BYTES = 32 << 20


class Spill(NamedTuple):
    path: Path
    nbytes: int


class Bucket(NamedTuple):
    number: int
    first_hash: int
    last_hash: int


def spill(rows: pa.Table, group: str, stage: Stage, name: str) -> Spill:
    hashes = _hashes(whole(rows[group]))
    order = np.argsort(hashes, kind="stable")
    rows = rows.take(from_numpy(order)).append_column("hash", from_numpy(hashes[order])).combine_chunks()
    path = stage.scratch / f"{name}.arrow"
    with stage.drafting(path) as draft, pa.OSFile(str(draft), "wb") as file, pa.ipc.new_file(file, rows.schema) as out:
        out.write_table(rows)
    return Spill(path, rows.nbytes)


def plan_buckets(spills: Sequence[Spill], first_number: int) -> list[Bucket]:
    count = -(-sum(own.nbytes for own in spills) // BUCKET_BYTES)
    return [Bucket(first_number + at, (at << 32) // count, ((at + 1) << 32) // count - 1) for at in range(count)]


def read_bucket(bucket: Bucket, spills: Sequence[Spill]) -> Iterator[pa.Table]:
    for own in spills:
        with writing(own.path.parent), pa.memory_map(str(own.path)) as file:
            rows = pa.ipc.open_file(file).read_all()
            hashes = to_numpy(whole(rows.columns[-1]))
            first = int(hashes.searchsorted(np.uint32(bucket.first_hash), "left"))
            last = int(hashes.searchsorted(np.uint32(bucket.last_hash), "right"))
            if last > first:
                yield rows.remove_column(rows.num_columns - 1).slice(first, last - first)


def _hashes(keys: pa.Array) -> np.ndarray:
    """Keys have one type by now, so equal keys have equal bytes."""
    encoded = pc.dictionary_encode(keys)
    distinct = encoded.dictionary
    if not (is_text(keys.type) or pa.types.is_fixed_size_binary(keys.type)):
        distinct = distinct.cast(pa.large_string())
    _, offsets, data = distinct.cast(pa.large_binary()).buffers()
    hashes = hash_strings(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64, len(distinct) + 1))
    return hashes[to_numpy(encoded.indices)]
