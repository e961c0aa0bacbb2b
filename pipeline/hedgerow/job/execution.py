"""The phases of a job's run on its cluster, up to the staged result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from hedgerow.cluster.combining import with_spills
from hedgerow.cluster.exchange import plan_buckets, working_bytes_in
from hedgerow.cluster.interface import Cluster
from hedgerow.cluster.progress import Progress, log
from hedgerow.cluster.runner import Runner
from hedgerow.cluster.startup import open_cluster
from hedgerow.config.job_file import JobSpec, Placement
from hedgerow.engines.engine import WorkerNeeds
from hedgerow.engines.evaluator import Device
from hedgerow.errors import PlatformError, some_of
from hedgerow.job.fallback_users import bytes_of_lists, spill_fallback_users
from hedgerow.job.plan import Plan
from hedgerow.job.repeated_pairs import count_repeated_pairs
from hedgerow.job.tasks import gather_partition, rank_bucket, rank_partition, score_partition, thin_bucket
from hedgerow.job.work import CountedOutcome, Work
from hedgerow.joins.staged import stage_large_lookups
from hedgerow.publishing.staging import Stage
from hedgerow.ranking.leads import leading_columns
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.tally import Tally
from hedgerow.tables.partitions import Partition


@contextmanager
def running(
    placement: Placement,
    stage: Stage,
    partitions: Sequence[Partition],
    progress: Progress | None,
    needs: WorkerNeeds | None = None,
) -> Iterator[Runner]:
    """Open the cluster, and log the start of the run."""
    with open_cluster(placement.cluster, placement.workers, stage, needs) as cluster:
        rows = sum(partition.rows for partition in partitions)
        log.info("run %s: %s rows in %d partitions, on %s", stage.run_id, f"{rows:,}", len(partitions), cluster)
        yield Runner(cluster, stage, progress)


def execute(job: JobSpec, plan: Plan, runner: Runner) -> CountedOutcome:
    """Score and rank into staging."""
    device = plan.pipeline.engine.device
    required = device.needs if device and device.needs.is_required else None
    if device and required:
        _check_devices(runner.cluster, device, plan.pipeline)
    work = Work(plan.pipeline, plan.result, job.input.types, runner.stage)
    unread_rows = sum(footer.rows for footer in plan.ruled_out)
    total = CountedOutcome(tally=Tally(rows_in=unread_rows, filtered=unread_rows))

    if job.checks.max_repeated_pairs is not None:
        total.tally.repeated_pairs = count_repeated_pairs(work, plan.partitions, runner)

    lookup_count = len(plan.pipeline.lookups)
    tables = [*plan.pipeline.lookups, *plan.pipeline.exclusions]
    tables, staging_seconds = stage_large_lookups(tables, leading_columns(plan.pipeline, plan.input.rows), runner)
    if staging_seconds:
        total.tally.seconds["join"] += staging_seconds
        pipeline = replace(plan.pipeline, lookups=tables[:lookup_count], exclusions=tables[lookup_count:])
        work = replace(work, pipeline=pipeline)

    user_spills = spill_fallback_users(plan, runner)
    if plan.fallback:
        fallback = replace(plan.fallback, lookups=work.pipeline.lookups, exclusions=work.pipeline.exclusions)
        work = replace(work, fallback=fallback, has_spilled_users=bool(user_spills))

    if not plan.result.k:
        task = score_partition
    elif plan.result.can_drop_early:
        task = rank_partition
    else:
        task = gather_partition
    runner.run("scoring", task, work, plan.partitions, total, required)
    task_count = len(plan.partitions)  # by which the files of later tasks get names of their own

    if not plan.result.can_drop_early:
        buckets = with_spills(plan_buckets(working_bytes_in(total.spills), task_count), total.spills, runner)
        total.spills = []
        runner.run("thinning", thin_bucket, work, buckets, total)
        task_count += len(buckets)

    # Users who may have rows in several partitions were spilled, and are finished a bucket at a time.
    buckets = plan_buckets(working_bytes_in(total.spills) + bytes_of_lists(user_spills, plan.result), task_count)
    of_rows = with_spills(buckets, total.spills, runner)
    of_users = with_spills(buckets, user_spills, runner)
    runner.run("merging", rank_bucket, work, list(zip(of_rows, of_users, strict=True)), total)
    if not total.parts:
        total.parts.append(runner.stage.write_part(0, plan.output_schema, []))
    return total


def _check_devices(cluster: Cluster, device: Device, pipeline: Pipeline) -> None:
    """Open the device on every worker that claims one, before any work starts."""
    resource, noun, _ = device.needs
    answers = cluster.ask_each(device.needs, partial(_probe, device))
    if not answers:
        raise PlatformError(f"no worker of {cluster} has a {noun}; start those that do with `--resources {resource}=1`")
    if faults := [f"{where}: {answer}" for where, answer in answers.items() if isinstance(answer, str)]:
        raise PlatformError(f"the engine '{pipeline.engine.engine}' has no usable {noun} in {some_of(faults, 10)}")
    for probed in set(answers.values()):
        device.check_fit({model.name: model.forest for model in pipeline.models}, probed)


def _probe(device: Device) -> object:
    """The device's description, or as text why it cannot be used."""
    try:
        return device.probe()
    except PlatformError as error:
        return str(error)
