"""Counts repeated (user, item) pairs in the whole input, by a pass over just those two columns."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from hedgerow.cluster import exchange
from hedgerow.cluster.combining import hashed_buckets
from hedgerow.cluster.exchange import Bucket
from hedgerow.cluster.runner import Outcome, Runner
from hedgerow.job.scoring import processed
from hedgerow.job.slots import pair_slots
from hedgerow.job.work import CountedOutcome, Work
from hedgerow.ranking.contenders import is_first_of_pair
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.tally import Tally
from hedgerow.tables.keys import as_key, group_numbers
from hedgerow.tables.partitions import Partition, Span
from hedgerow.values.arrays import whole


def count_repeated_pairs(work: Work, partitions: Sequence[Partition], runner: Runner) -> int:
    """The rows whose user and item an earlier row has too. The exchange brings equal pairs to one bucket."""
    spills = runner.run("reading pairs", _spill_pairs, work, partitions, Outcome()).spills
    counted = runner.run("counting pairs", _count, work, hashed_buckets(spills, runner), CountedOutcome())
    return counted.tally.repeated_pairs


def _pairs(work: Work, partition: Partition) -> Iterator[pa.Table]:
    names = work.result.keys
    types = work.pipeline.types
    pairing = Pipeline((), work.pipeline.engine, catalogue=work.pipeline.catalogue)
    needed = [*names, *pairing.selecting_columns]
    stored = [name for name in work.pipeline.needed_columns if name in needed]

    def pairs_in(rows: pa.RecordBatch, tally: Tally, items: Span | None) -> Iterator[pa.Table]:
        for batch in pairing.batches(rows, tally, items):
            keys = {name: as_key(name, batch.column(name), types[name], may_be_null=True) for name in names}
            yield pa.table(keys).drop_null()

    return processed(work, partition, stored, (), pairs_in, Tally())


def _spill_pairs(work: Work, partition: Partition) -> Outcome:
    slots_of = partial(pair_slots, work.result)
    return Outcome(spills=exchange.spill_all(_pairs(work, partition), slots_of, work.stage, f"pairs{partition.number}"))


def _count(work: Work, bucket: Bucket) -> CountedOutcome:
    outcome = CountedOutcome()
    if parts := list(exchange.read_bucket(bucket, work.stage)):
        users, items = map(whole, pa.concat_tables(parts).columns)
        user_numbers, _ = group_numbers(users)
        outcome.tally.repeated_pairs = int(np.count_nonzero(~is_first_of_pair(user_numbers, items)))
    return outcome
