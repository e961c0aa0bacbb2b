"""Passes `fallback.users` through the exchange, so that each meets any rows that were scored for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow.cluster import exchange
from hedgerow.cluster.exchange import Spill
from hedgerow.cluster.runner import Outcome, Runner
from hedgerow.job.plan import Plan
from hedgerow.joins.index import short_hashes_of
from hedgerow.joins.shapes import TableFiles
from hedgerow.publishing.staging import Stage
from hedgerow.ranking.fallback_binding import keys_of
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.top_k import only_user
from hedgerow.tables.batches import read_batches
from hedgerow.tables.partitions import Partition, cut
from hedgerow.values.arrays import whole

MOST_WEIGHT = 64


@dataclass(frozen=True)
class _Users:
    table_name: str
    group: str
    kind: pa.DataType
    declared_types: dict[str, str]
    stage: Stage


def spill_fallback_users(plan: Plan, runner: Runner) -> list[Spill]:
    """Spills, with one column, of those who must get a list even if no row of theirs is left."""
    group = plan.result.group
    if plan.fallback and group is None:
        return exchange.spill_all([pa.table({"user": only_user()})], _slots, runner.stage, "users")
    if not plan.fallback_users or group is None:
        return []
    source = plan.fallback_users.source
    assert isinstance(source, TableFiles)
    users = _Users(plan.fallback_users.name, group, plan.pipeline.types[group], dict(source.types), runner.stage)
    return runner.run("reading users", _spill_partition, users, cut(source.footers), Outcome()).spills


def bytes_of_lists(spills: Sequence[Spill], result: ResultSpec) -> int:
    """What the users in these spills count for in a bucket. Each may become a whole list."""
    return exchange.working_bytes_in(spills) * min(result.k or 1, MOST_WEIGHT)


def _spill_partition(users: _Users, partition: Partition) -> Outcome:
    def tables() -> Iterator[pa.Table]:
        for batch in read_batches(partition.pieces, [users.group], (), users.declared_types):
            yield pa.table({"user": keys_of(users.table_name, users.group, batch[users.group], users.kind)})

    return Outcome(spills=exchange.spill_all(tables(), _slots, users.stage, f"users{partition.number}"))


def _slots(users: pa.Table) -> np.ndarray:
    """The same as `user_slots` gives their scored rows."""
    return short_hashes_of([whole(users["user"])])
