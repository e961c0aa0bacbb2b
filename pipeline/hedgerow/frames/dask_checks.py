"""Applies a `Ranker`'s gates to a whole Dask DataFrame, lazily.

A first pass reads just the columns that the gates need, and no part of the result appears before it has passed. Were
the counts taken while scoring, Dask would have to hold every partition until the last was done.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import pyarrow as pa

from hedgerow.errors import Problems
from hedgerow.features.columns import knows_its_values
from hedgerow.features.labels import wanted_labels
from hedgerow.frames.in_memory import Extent, FrameRunner
from hedgerow.ranking.binding import PipelineSpec
from hedgerow.ranking.gates import check_input_rows, limit_for
from hedgerow.ranking.pipeline import Pipeline, models_for_workers
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.steps.keys import ReadKeys
from hedgerow.ranking.tally import Tally


@dataclass(frozen=True)
class _Census:
    """Counts the unseen categories and absent keys in each partition, and then judges them all together."""

    runner: FrameRunner
    result: ResultSpec
    no_rows: pa.Table  # with every column that scoring reads
    categories: Sequence[str]

    def count(self, partition: Any) -> Tally:
        table = self.runner.as_table(partition, self.result)
        # Binding needs every column. Those that were not read share one array of nulls for each type.
        nulls = {kind: pa.nulls(len(table), kind) for kind in set(self.no_rows.schema.types)}
        columns = {field.name: nulls[field.type] for field in self.no_rows.schema}
        table = pa.table(columns | dict(zip(table.column_names, table.columns, strict=True)))
        pipeline = self.runner.bind(table, self.result)
        tally = Tally()
        for batch in pipeline.run_until(ReadKeys, table, tally):
            pipeline.extractor.count_categories(
                {name: batch.column(name) for name in self.categories}, tally.categories
            )
        return tally

    def judge(self, tallies: Sequence[Tally]) -> None:
        total = Tally()
        for tally in tallies:
            total.add(tally)
        problems = Problems()
        check_input_rows(self.runner.spec.checks, total, self.runner.bind(self.no_rows, self.result), problems)
        problems.raise_any()


def with_checks(mapped: Any, frame: Any, spec: PipelineSpec, pipeline: Pipeline, no_rows: pa.Table) -> Any:
    """`mapped` as it is, but raising when it is computed if `frame` fails a gate. `pipeline` is bound to `no_rows`."""
    assert pipeline.result
    known = [column for column in pipeline.extractor.columns if knows_its_values(column)]
    categories = [column.name for column in known if limit_for(spec.checks, "max_unseen_share", column.label) != 1]
    keys = [name for lookup in pipeline.lookups for name in lookup.shape.key.ours]
    if not categories and all(limit_for(spec.checks, "max_absent_share", key) == 1 for key in keys):
        return mapped
    names = [*categories, *pipeline.selecting_columns]
    partitions = frame[wanted_labels(frame, names)].to_delayed()

    # Counting needs only the models' columns, and the trees should go to each worker just once.
    result = replace(pipeline.result, reasons=None)
    models = models_for_workers(spec.models, result)
    stand_ins = [replace(model, forest=model.forest.just_columns()) for model in models]
    runner = FrameRunner(replace(spec, models=stand_ins), Extent.PARTITION)
    census = _Census(runner, result, no_rows, categories)
    shared = dask.delayed(census, name=f"checks-{uuid.uuid4().hex}", traverse=False)
    # Delayed, not a frame: Dask would no longer see that `mapped` lines up with `frame`, and would shuffle both.
    verdict = shared.judge([dask.delayed(_Census.count)(shared, partition) for partition in partitions])
    return mapped.map_partitions(_after, verdict, meta=mapped._meta, enforce_metadata=False)


def _after(partition: Any, verdict: None) -> Any:
    return partition
