"""Rewrites rows in order of their user, so that the files' statistics show each user to be in just one.

A sample of the keys gives boundaries. Each boundary has a slot to itself, and so has each gap between two. A user with
very many rows is sure to be a boundary, so only gaps are sorted in memory, and those are small.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.cluster import exchange
from hedgerow.cluster.combining import with_spills
from hedgerow.cluster.exchange import Bucket
from hedgerow.cluster.runner import Outcome, Runner
from hedgerow.errors import DataError
from hedgerow.publishing.staging import Stage
from hedgerow.tables.batches import read_batches
from hedgerow.tables.keys import as_key, in_common_type
from hedgerow.tables.partitions import Partition
from hedgerow.values.arrays import from_numpy, plain_type, to_numpy, whole
from hedgerow.values.widths import fixed_bytes, row_bytes

SAMPLES_A_BUCKET = 64
READ_BYTES = 16 << 20


@dataclass(frozen=True)
class Regrouping:
    """What every task shares."""

    group: str
    schema: pa.Schema
    stage: Stage
    boundaries: pa.Array | None = None


def regroup(work: Regrouping, partitions: Sequence[Partition], runner: Runner) -> list[str]:
    """Write the rows to staging in order of their user, and give the names of the parts."""
    sample = pa.concat_arrays(runner.gather("sampling", _sample, work, partitions)).sort()
    picks = np.arange(0, len(sample), SAMPLES_A_BUCKET)[1:]
    boundaries = pc.unique(sample.take(from_numpy(picks)))
    work = replace(work, boundaries=boundaries)
    spills = runner.run("reading", _spill, work, partitions, Outcome()).spills
    # Each bucket is a gap, and the boundary above it.
    buckets = [Bucket(number, 2 * number, 2 * number + 1) for number in range(len(boundaries) + 1)]
    return runner.run("writing", _write, work, with_spills(buckets, spills, runner), Outcome()).parts


def _tables(work: Regrouping, partition: Partition, names: Sequence[str]) -> Iterator[pa.Table]:
    """These columns of the partition, in the types of the output."""
    for piece in partition.pieces:
        for batch in read_batches(piece, names, (), {}, READ_BYTES):
            columns = {}
            for name in names:
                convert = as_key if name == work.group else in_common_type
                try:
                    columns[name] = convert(name, batch[name], work.schema.field(name).type)
                except DataError as error:
                    raise DataError(f"{piece.file.path}: {error}") from None
            yield pa.table(columns)


def _sample(work: Regrouping, partition: Partition) -> pa.Array:
    """Keys drawn in proportion to their rows' bytes, so that as many are drawn from any bucket's worth of rows."""
    rng = np.random.default_rng(partition.number)
    widths = {column.name: fixed_bytes(column.type) for column in work.schema}
    to_read = [name for name, width in widths.items() if width is None or name == work.group]
    unread_bytes = sum(width or 0 for name, width in widths.items() if name not in to_read)
    keys = [pa.nulls(0, plain_type(work.schema.field(work.group).type))]
    for rows in _tables(work, partition, to_read):
        sizes = row_bytes(rows.columns, len(rows)) + unread_bytes
        draws = rng.poisson(sizes * (SAMPLES_A_BUCKET / exchange.BUCKET_BYTES))
        keys.append(whole(rows[work.group]).take(from_numpy(np.repeat(np.arange(len(rows)), draws))))
    return pa.concat_arrays(keys)


def _spill(work: Regrouping, partition: Partition) -> Outcome:
    boundaries = _searchable(work.boundaries)

    def slots_of(rows: pa.Table) -> np.ndarray:
        keys = _searchable(whole(rows[work.group]))
        return np.asarray(sum(to_numpy(pc.search_sorted(boundaries, keys, side=side)) for side in ("left", "right")))

    tables = _tables(work, partition, work.schema.names)
    return Outcome(spills=exchange.spill_all(tables, slots_of, work.stage, f"{partition.number:09}"))


def _searchable(keys: pa.Array) -> pa.Array:
    """Arrow cannot search decimals or UUIDs, so these become plain bytes that have the same order."""
    if pa.types.is_decimal(keys.type):
        width = keys.type.byte_width
        stored = np.frombuffer(keys.buffers()[1] or b"", np.uint8, len(keys) * width, keys.offset * width)
        highest_first = stored.reshape(-1, width)[:, ::-1].copy()
        highest_first[:, 0] ^= 0x80  # the sign
        keys = pa.Array.from_buffers(pa.binary(width), len(keys), [None, pa.py_buffer(highest_first)])
    return keys.cast(pa.large_binary()) if pa.types.is_fixed_size_binary(keys.type) else keys


def _write(work: Regrouping, bucket: Bucket) -> Outcome:
    gap = bucket._replace(last_slot=bucket.first_slot)
    boundary = bucket._replace(first_slot=bucket.last_slot)

    def in_order() -> Iterator[pa.Table]:
        if parts := list(exchange.read_bucket(gap, work.stage)):
            rows = pa.concat_tables(parts)
            yield rows.take(pc.sort_indices(rows[work.group]))
        yield from exchange.read_bucket(boundary, work.stage)

    return Outcome(parts=[work.stage.write_part(bucket.number, work.schema, exchange.in_loads(in_order()))])
