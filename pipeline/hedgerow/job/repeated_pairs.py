"""Counts repeated (user, item) pairs in the whole input, by a pass over just those two columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.cluster import exchange
from hedgerow.cluster.exchange import Bucket
from hedgerow.cluster.outcome import Outcome
from hedgerow.cluster.steps import Steps
from hedgerow.job.tasks import Work
from hedgerow.tables.batches import read_batches
from hedgerow.tables.keys import as_key, short_hashes
from hedgerow.tables.partitions import Partition
from hedgerow.values.arrays import to_numpy, whole


def count_repeated_pairs(work: Work, partitions: Sequence[Partition], steps: Steps) -> None:
    spills = steps.spills("reading pairs", _spill_pairs, work, partitions)
    steps.results("counting pairs", _count, replace(work, spills=spills), exchange.plan_buckets(spills))


def _spill_pairs(work: Work, partition: Partition) -> Outcome:
    outcome, names = Outcome(), work.scoring.layout.keys

    def pairs() -> Iterator[pa.Table]:
        for batch in (own for piece in partition.pieces for own in read_batches(piece, names, (), work.types)):
            yield pa.table(
                {name: as_key(name, batch[name], work.scoring.types[name], True) for name in names}
            ).drop_null()

    for at, rows in enumerate(exchange.in_loads(pairs())):
        users, items = (short_hashes(whole(column)) for column in rows.columns)
        outcome.spills.append(
            exchange.spill(rows, users * np.uint32(31) + items, work.stage, f"pairs{partition.number}-{at}")
        )
    return outcome


def _count(work: Work, bucket: Bucket) -> Outcome:
    if not (parts := list(exchange.read_bucket(bucket, work.spills, work.stage))):
        return Outcome()
    rows = pa.concat_tables(parts).sort_by([(name, "ascending") for name in work.scoring.layout.keys])
    users, items = (to_numpy(whole(pc.equal(column[1:], column[:-1]))) for column in rows.columns)
    return Outcome(repeated_pairs=int(np.count_nonzero(users & items)))
