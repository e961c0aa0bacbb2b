"""Rewrites rows in order of their user, so that the files' statistics show each user to be in just one.

A sample of the keys gives boundaries, and a bucket has the users above one boundary and up to the next. Its rows are
sorted in memory. A user with very many rows is sure to be a boundary, and gets a second slot, which needs no sorting.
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
from hedgerow.tables.keys import as_key, in_common_type, ordered_numbers
from hedgerow.tables.partitions import Partition
from hedgerow.values.arrays import from_numpy, plain_type, reordered, to_numpy, whole
from hedgerow.values.widths import fixed_bytes, row_bytes

SAMPLES_A_BUCKET = 64
HEAVY_SAMPLES = 16  # a boundary is *heavy* if so many more samples have its key
READ_BYTES = 16 << 20


@dataclass(frozen=True)
class Regrouping:
    """What every task shares."""

    group: str
    schema: pa.Schema
    stage: Stage
    boundaries: pa.Array | None = None
    heavy_boundaries: pa.Array | None = None


def regroup(work: Regrouping, partitions: Sequence[Partition], runner: Runner) -> list[str]:
    """Write the rows to staging in order of their user, and give the names of the parts."""
    sample = pa.concat_arrays(runner.gather("sampling", _sample, work, partitions)).sort()
    picks = np.arange(0, len(sample), SAMPLES_A_BUCKET)[1:]
    boundaries = pc.unique(sample.take(from_numpy(picks)))
    heavy = _heavy_keys(sample, picks)
    work = replace(work, boundaries=boundaries, heavy_boundaries=heavy)
    spills = runner.run("reading", _spill, work, partitions, Outcome()).spills

    buckets = [Bucket(number, 2 * number, 2 * number) for number in range(len(boundaries) + 1)]
    for number in to_numpy(pc.index_in(heavy, boundaries)).tolist():
        buckets[number] = buckets[number]._replace(last_slot=2 * number + 1)
    return runner.run("writing", _write, work, with_spills(buckets, spills, runner), Outcome()).parts


def _heavy_keys(sorted_sample: pa.Array, picks: np.ndarray) -> pa.Array:
    picks = picks[picks + HEAVY_SAMPLES < len(sorted_sample)]
    keys = sorted_sample.take(from_numpy(picks))
    later_keys = sorted_sample.take(from_numpy(picks + HEAVY_SAMPLES))
    return pc.unique(keys.filter(pc.equal(keys, later_keys)))


def _tables(work: Regrouping, partition: Partition, names: Sequence[str]) -> Iterator[pa.Table]:
    """These columns of the partition, in the types of the output."""
    for piece in partition.pieces:
        for batch in read_batches([piece], names, (), {}, READ_BYTES):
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
        ends = np.cumsum(row_bytes(rows.columns, len(rows)) + unread_bytes)
        total_bytes = ends.max(initial=0)
        count = rng.poisson(total_bytes * (SAMPLES_A_BUCKET / exchange.BUCKET_BYTES))
        drawn_rows = ends.searchsorted(rng.integers(0, total_bytes, count), "right")
        keys.append(whole(rows[work.group]).take(from_numpy(drawn_rows)))
    return pa.concat_arrays(keys)


def _spill(work: Regrouping, partition: Partition) -> Outcome:
    boundaries = _searchable(work.boundaries)

    def slots_of(rows: pa.Table) -> np.ndarray:
        keys = whole(rows[work.group])
        slots = 2 * to_numpy(pc.search_sorted(boundaries, _searchable(keys)))
        if work.heavy_boundaries:
            slots += to_numpy(pc.is_in(keys, work.heavy_boundaries))
        return slots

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
    def in_order() -> Iterator[pa.Table]:
        if rows := _sorted_rows(work, bucket._replace(last_slot=bucket.first_slot)):
            yield rows
        del rows  # or they would be held while the heavy user's are read
        if bucket.last_slot > bucket.first_slot:
            yield from exchange.in_loads(exchange.read_bucket(bucket._replace(first_slot=bucket.last_slot), work.stage))

    return Outcome(parts=[work.stage.write_part(bucket.number, work.schema, in_order())])


def _sorted_rows(work: Regrouping, bucket: Bucket) -> pa.Table | None:
    """By user, and otherwise in the input's order."""
    parts = list(exchange.read_bucket(bucket, work.stage))
    if not parts:
        return None
    rows = pa.concat_tables(parts)
    order, _ = exchange.in_order(ordered_numbers(whole(rows[work.group])))
    return reordered(rows, order)
