"""Checks the config, the models, every footer and the output before any row is scored, and makes the plan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from hedgerow.config.engine_choice import engine_choice
from hedgerow.config.job_file import CatalogueSpec, JobSpec, JoinedPath
from hedgerow.errors import Problems
from hedgerow.job.blocks import blocks_of, count_pairs
from hedgerow.job.evaluating import EvaluationPlan, open_held_out
from hedgerow.job.fingerprints import fingerprints_of
from hedgerow.job.output import check_output, destination_of
from hedgerow.job.plan import Plan
from hedgerow.job.ruling_out import part_by_filter
from hedgerow.joins.tables import JoinedTable, check_declared_names, open_joined_table
from hedgerow.predict.loader import fetch_with_digest, with_keys
from hedgerow.ranking.binding import PipelineSpec
from hedgerow.ranking.fallback_binding import bind_fallback
from hedgerow.ranking.fixed_caps import decides, with_caps_judged
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import ALL, Cascade, ResultSpec, sampled_share
from hedgerow.ranking.shapes import shaped_schema
from hedgerow.tables.batches import read_batches
from hedgerow.tables.partitions import Partition, cut, pieces_within
from hedgerow.tables.stored import StoredTable, open_table


def preflight(job: JobSpec, problems: Problems) -> Plan:
    """The job's plan. It raises one error with everything that is wrong, the given problems included."""
    candidates = open_table(job.input.path, job.input.group, job.input.types, problems, job.input.skip_damaged)
    joined: list[StoredTable] = []

    def open_joined(spec: JoinedPath, may_be_empty: bool = False) -> JoinedTable:
        table, stored = open_joined_table(spec, job.input.types, problems, may_be_empty)
        joined.append(stored)
        return table

    catalogue = open_joined(job.catalogue) if job.catalogue else None
    lookups = [open_joined(lookup) for lookup in job.lookups]
    exclusions = [open_joined(exclusion, may_be_empty=True) for exclusion in job.exclude]
    spare_items = spare_users = None
    if job.fallback:
        spare_items = open_joined(CatalogueSpec.model_construct(path=job.fallback.items))
    if job.fallback and job.fallback.users:
        spare_users = open_joined(CatalogueSpec.model_construct(path=job.fallback.users), may_be_empty=True)
    tables = [candidates, *joined]
    prefixes = [table.prefix for table in (job.catalogue, *job.lookups) if table]
    held_out = open_held_out(job, problems)
    check_declared_names(job.input.types, [*tables, *held_out.tables], prefixes, problems)

    models = []
    for name, keys in job.models.items():
        with problems.gather():
            models.append(with_keys(name, fetch_with_digest(keys.path, keys.trust_pickle), keys))

    with problems.gather():
        check_output(job.output, [*tables, *held_out.tables])

    spec = PipelineSpec(
        models=models,
        engine=engine_choice(job.run),
        checks=job.checks,
        catalogue=catalogue,
        lookups=lookups,
        derive=job.derive,
        exclude=exclusions,
        filter=job.filter,
        score=job.score,
        input_row_count=candidates.rows,
    )
    pipeline = spec.bind(_result_of(job), candidates.columns, problems)

    to_read, ruled_out = part_by_filter(job, pipeline, candidates.footers)
    partitions: Sequence[Partition]
    if pipeline.catalogue:
        rows = count_pairs(candidates, pipeline.catalogue, job.input.types)
        partitions = blocks_of(candidates, joined[0], rows)
        pipeline = with_caps_judged(pipeline, partial(_input_decides, candidates, job.input.types, pipeline))
    else:
        rows = candidates.rows
        partitions = cut(to_read)
    result = pipeline.result
    assert result
    if result.cascade:
        result = replace(result, cascade=replace(result.cascade, sampled_share=sampled_share(rows)))
        pipeline = replace(pipeline, result=result)
    evaluation = EvaluationPlan.of(job, held_out, result, shaped_schema(pipeline.output_schema, result))
    return Plan(
        input=candidates,
        joined=joined,
        candidate_count=rows,
        partitions=partitions,
        ruled_out=ruled_out,
        pipeline=pipeline,
        result=result,
        fallback=bind_fallback(spare_items, spare_users, pipeline) if spare_items else None,
        fallback_users=spare_users,
        output=job.output.path.resolve(),
        fingerprints=fingerprints_of(job, tables, models),
        evaluation=evaluation,
        evaluation_facts=evaluation.check(destination_of(job.output)) if evaluation else [],
    )


def _input_decides(
    table: StoredTable, declared_types: Mapping[str, str], pipeline: Pipeline, key: str, names: Sequence[str]
) -> bool:
    """Whether the input's rows that have one key agree in these columns."""

    def read() -> Iterator[pa.RecordBatch]:
        return read_batches(pieces_within(table.footers, None), [key, *names], (), declared_types)

    return decides(key, pipeline.types[key], names, read, table.rows)


def _result_of(job: JobSpec) -> ResultSpec:
    return ResultSpec(
        group=job.input.group,
        item=job.input.item,
        models=tuple(job.models),
        keep=tuple(job.output.keep),
        k=ALL if job.top_k == "all" else job.top_k,
        cascade=Cascade(job.cascade.trees, job.cascade.keep) if job.cascade else None,
        min_score=job.min_score,
        max_per=tuple(job.max_per.items()),
        as_lists=job.output.shape == "lists",
        reasons=job.output.reasons,
    )
