"""Applies a `Ranker`'s checks to a whole Dask DataFrame, lazily.

A first pass reads just the columns that the checks need, and no part of the result appears before it has passed. Were
the counts taken while scoring, Dask would have to hold every partition until the last was done.
"""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask
import pyarrow as pa

from hedgerow.errors import Problems
from hedgerow.features import inputs
from hedgerow.frames.in_memory import FrameRanker
from hedgerow.ranking.gates import check_matches, knows_its_values, limit_for
from hedgerow.ranking.pipeline import Scoring
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.tally import Tally


def with_checks(result: Any, frame: Any, ranker: FrameRanker, layout: ResultSpec) -> Any:
    """`result` as it is, but raising when it is computed if `frame` fails a check."""
    no_rows, scoring = ranker.bound(frame._meta, layout)
    keys = [lookup.shape.key for lookup in scoring.lookups]
    categories = _checked_categories(ranker, scoring)
    if not categories and all(limit_for(ranker.checks, "max_absent_share", key) == 1 for key in keys):
        return result
    names = [*categories, *keys, *(scoring.filter.names if scoring.filter else ())]
    partitions = frame[inputs.wanted_labels(frame, set(map(inputs.roughly, names)))].to_delayed()
    counter = dask.delayed(_without_trees(ranker), name=f"checks-{uuid.uuid4().hex}", traverse=False)
    tallies = [dask.delayed(_count)(partition, counter, layout, no_rows.schema) for partition in partitions]
    # Delayed, not a frame: Dask would no longer see that `result` lines up with `frame`, and would shuffle both.
    verdict = dask.delayed(_judge)(tallies, counter, layout, no_rows)
    return result.map_partitions(_after, verdict, meta=result._meta, enforce_metadata=False)


def _without_trees(ranker: FrameRanker) -> FrameRanker:
    """Counting needs only the models' columns, and the trees should go to each worker just once."""
    members = [replace(member, forest=member.forest.just_columns()) for member in ranker.recipe.members]
    return FrameRanker(replace(ranker.recipe, members=members), ranker.checks, sees_whole_frames=False)


def _checked_categories(ranker: FrameRanker, scoring: Scoring) -> list[str]:
    names = [column.name for column in scoring.predictor.features.columns if knows_its_values(column)]
    return [name for name in names if limit_for(ranker.checks, "max_unseen_share", name) != 1]


def _count(partition: Any, ranker: FrameRanker, layout: ResultSpec, schema: pa.Schema) -> Tally:
    table = ranker.as_table(partition, layout)
    # Binding needs every column. Those that were not read share one array of nulls for each type.
    nulls = {kind: pa.nulls(len(table), kind) for kind in set(schema.types)}
    columns = {field.name: nulls[field.type] for field in schema}
    columns |= dict(zip(table.column_names, table.columns, strict=True))
    table, scoring = ranker.bound(pa.table(columns), layout)
    tally = Tally()
    for batch in inputs.batches_of(table, scoring.predictor.features.batch_rows, threads=1):
        candidates = scoring.select(batch, tally)
        scoring.predictor.features.count_categories(
            candidates.data, tally.categories, _checked_categories(ranker, scoring)
        )
    return tally


def _judge(tallies: Sequence[Tally], ranker: FrameRanker, layout: ResultSpec, no_rows: pa.Table) -> None:
    total = Tally()
    for tally in tallies:
        total.add(tally)
    problems = Problems()
    check_matches(ranker.checks, total, ranker.bound(no_rows, layout)[1], problems)
    problems.raise_any()


def _after(partition: Any, verdict: None) -> Any:
    return partition
