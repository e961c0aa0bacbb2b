"""Rewrites rows in order of their user, so that the files' statistics show each user to be in just one.

A sample of the keys gives boundaries. Each boundary has a slot to itself, and so has each gap between two. A user with
very many rows is sure to be a boundary, so only gaps are sorted in memory, and those are small.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import from_numpy, plain_type, to_numpy, whole
from hedgerow.errors import DataError
from hedgerow.features.keys import as_key, in_common_type
from hedgerow.graph import exchange
from hedgerow.graph.exchange import Bucket, Spill
from hedgerow.graph.outcome import Outcome
from hedgerow.graph.steps import Steps
from hedgerow.storage.partitions import Partition
from hedgerow.storage.reading import read_batches
from hedgerow.storage.writing import Stage

SAMPLES_A_BUCKET = 64


@dataclass(frozen=True)
class Regrouping:
    group: str
    schema: pa.Schema
    stage: Stage
    every: int = 1  # one key in so many is sampled
    boundaries: pa.Array | None = None
    spills: Sequence[Spill] = ()


def regroup(work: Regrouping, partitions: Sequence[Partition], steps: Steps) -> None:
    first_rows = next(_tables(work, partitions[0], work.schema.names))
    bucket_rows = max(1, exchange.BUCKET_BYTES * len(first_rows) // max(1, first_rows.nbytes))
    work = replace(work, every=max(1, bucket_rows // SAMPLES_A_BUCKET))
    sample = pa.concat_arrays(steps.results("sampling", _sample, work, partitions)).sort()
    picks = np.arange(0, len(sample), bucket_rows // work.every)[1:]
    work = replace(work, boundaries=pc.unique(sample.take(from_numpy(picks))))
    spills = steps.spills("reading", _spill, work, partitions)
    buckets = [Bucket(at, 2 * at, 2 * at + 1) for at in range(len(work.boundaries or ()) + 1)]
    steps.results("writing", _write, replace(work, spills=spills), buckets)


def _tables(work: Regrouping, partition: Partition, names: Sequence[str]) -> Iterator[pa.Table]:
    for piece in partition.pieces:
        for batch in read_batches(piece, names, (), {}):
            try:
                convert = {name: as_key if name == work.group else in_common_type for name in names}
                yield pa.table(
                    {name: own(name, batch[name], work.schema.field(name).type) for name, own in convert.items()}
                )
            except DataError as error:
                raise DataError(f"{piece.file.path}: {error}") from None


def _sample(work: Regrouping, partition: Partition) -> pa.Array:
    rng, keys = np.random.default_rng(partition.number), [pa.nulls(0, plain_type(work.schema.field(work.group).type))]
    for rows in _tables(work, partition, [work.group]):
        keys.append(whole(rows[work.group]).filter(from_numpy(rng.integers(work.every, size=len(rows)) == 0)))
    return pa.concat_arrays(keys)


def _spill(work: Regrouping, partition: Partition) -> Outcome:
    outcome = Outcome(rows_in=partition.rows)
    for at, rows in enumerate(exchange.in_loads(_tables(work, partition, work.schema.names))):
        keys = whole(rows[work.group])
        slots = sum(to_numpy(pc.search_sorted(work.boundaries, keys, side=side)) for side in ("left", "right"))
        outcome.spills.append(exchange.spill(rows, np.asarray(slots), work.stage, f"{partition.number:09}-{at:06}"))
    return outcome


def _write(work: Regrouping, bucket: Bucket) -> Outcome:
    outcome = Outcome()

    def tables() -> Iterator[pa.Table]:
        if gap := list(exchange.read_bucket(bucket._replace(last_slot=bucket.first_slot), work.spills, work.stage)):
            rows = pa.concat_tables(gap)
            yield rows.take(pc.sort_indices(rows[work.group]))
        yield from exchange.read_bucket(bucket._replace(first_slot=bucket.last_slot), work.spills, work.stage)

    def counted() -> Iterator[pa.Table]:
        for rows in exchange.in_loads(tables()):
            outcome.rows_out += len(rows)
            yield rows

    outcome.parts.append(work.stage.write_part(bucket.number, work.schema, counted()))
    return outcome
