"""Opens the cluster that reads the rows, and indexes any large lookups for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hedgerow.cluster.interface import Cluster
from hedgerow.cluster.progress import Progress
from hedgerow.cluster.runner import Runner
from hedgerow.cluster.startup import open_cluster
from hedgerow.joins.loaded import Scanned
from hedgerow.joins.staged import stage_large_lookups
from hedgerow.publishing.destination import staged
from hedgerow.publishing.destination_choice import destination_at
from hedgerow.publishing.staging import new_run_id
from hedgerow.training.examples import Reader


@contextmanager
def ready_to_read(reader: Reader, progress: Progress) -> Iterator[tuple[Reader, Cluster]]:
    """Only a lookup that is too large to load needs staging, which lies beside the model as a job's does."""
    run = reader.spec.run
    if not any(isinstance(lookup, Scanned) for lookup in reader.pipeline.lookups):
        with open_cluster(run.cluster, run.workers) as cluster:
            yield reader, cluster
        return
    destination = destination_at(reader.spec.output.path)
    run_id = new_run_id()
    with (
        destination.held(run_id),
        staged(destination, run_id, run_id, footer={}) as stage,
        open_cluster(run.cluster, run.workers, stage) as cluster,
    ):
        lookups, _ = stage_large_lookups(reader.pipeline.lookups, (), Runner(cluster, stage, progress))
        yield replace(reader, pipeline=replace(reader.pipeline, lookups=lookups)), cluster
