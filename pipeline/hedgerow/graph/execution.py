"""Takes a run's tasks through the cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hedgerow.graph.cluster import Cluster
from hedgerow.graph.exchange import plan_buckets
from hedgerow.graph.tasks import Outcome, Work, rank_bucket, rank_partition, score_partition
from hedgerow.storage.partitions import Partition


def execute(
    work: Work, partitions: Sequence[Partition], cluster: Cluster, watch: Callable[[str, int, int, Outcome], None]
) -> Outcome:
    """After each task, `watch` gets the step's name, its tasks done and in all, and the run's outcome so far."""
    total = Outcome()

    def run_step(name: str, function: Callable[..., Outcome], shared: Work, items: Sequence[Any]) -> None:
        finished = 0

        def done(outcome: Outcome) -> None:
            nonlocal finished
            finished += 1
            total.add(outcome)
            watch(name, finished, len(items), total)

        if items:
            watch(name, 0, len(items), total)
            cluster.run(function, shared, items, done)

    run_step("scoring", rank_partition if work.k else score_partition, work, partitions)
    run_step("merging", rank_bucket, replace(work, spills=total.spills), plan_buckets(total.spills, len(partitions)))
    return total
