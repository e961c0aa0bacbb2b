"""The steps of a job."""

from collections.abc import Sequence
from dataclasses import replace

from hedgerow.cluster.exchange import plan_buckets
from hedgerow.cluster.steps import Steps
from hedgerow.job.tasks import Work, rank_bucket, rank_partition, score_partition
from hedgerow.joins.fetching import Scanned, stage_lookup
from hedgerow.tables.partitions import Partition


def execute(work: Work, partitions: Sequence[Partition], steps: Steps, on_card: bool) -> None:
    lookups = [
        stage_lookup(own, number, work.stage, steps) if isinstance(own, Scanned) else own
        for number, own in enumerate(work.scoring.lookups)
    ]
    work = replace(work, scoring=replace(work.scoring, lookups=lookups))
    task = rank_partition if work.scoring.layout.k else score_partition
    spills = steps.spills("scoring", task, work, partitions, on_card)
    steps.results("merging", rank_bucket, replace(work, spills=spills), plan_buckets(spills, len(partitions)))
