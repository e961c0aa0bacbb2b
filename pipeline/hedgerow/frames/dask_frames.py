"""Builds the graphs for a Dask DataFrame. Nothing here computes."""

import uuid
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
import pyarrow as pa

from hedgerow.features import inputs
from hedgerow.frames.dask_checks import with_checks
from hedgerow.frames.dask_parquet import without_copies
from hedgerow.frames.in_memory import Extent, FrameRunner
from hedgerow.frames.ranking import added_to, best_of
from hedgerow.frames.results import like, output_like, with_columns
from hedgerow.ranking.binding import PipelineSpec
from hedgerow.ranking.result import SCORE, ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import best_of_whole_pairs, output_rows, ranked
from hedgerow.values.arrays import plain, to_numpy, whole

GATHERED = 4  # partitions into one, since the rows that are left are narrow, and mostly few


def lazy_score(spec: PipelineSpec, frame: Any, result: ResultSpec) -> Any:
    if spec.catalogue:
        return lazy_columns(spec, frame, result)
    # The scores are worked out apart and then assigned, so that Dask reads only the columns that are used later.
    scores = _map_partitions(_score_partition, spec, frame, result)
    scored = frame.assign(**{name: scores[name] for name in (*result.models, SCORE)})
    return scored[scores[SCORE].notnull()] if spec.filter or spec.exclude else scored


def lazy_columns(spec: PipelineSpec, frame: Any, result: ResultSpec) -> Any:
    """All the frame's columns and those that the pipeline adds, for each row or pair that passes it."""
    return _map_partitions(_partition_with_columns, spec, frame, result, needs_all_columns=True)


def lazy_top_k(spec: PipelineSpec, frame: Any, result: ResultSpec) -> Any:
    """Each partition's best rows, shuffled by user, and then the best of those."""
    best = _map_partitions(_best_of_partition, spec, without_copies(frame), result).clear_divisions()
    partition_count = -(-best.npartitions // GATHERED)
    if partition_count > 1 and result.group is not None:
        gathered = best.shuffle(result.group, ignore_index=True, npartitions=partition_count)
    else:
        gathered = best.repartition(npartitions=1)
    return gathered.map_partitions(_finish_partition, result, meta=_finish_partition(best._meta, result))


def _map_partitions(
    function: Callable[..., Any], spec: PipelineSpec, frame: Any, result: ResultSpec, needs_all_columns: bool = False
) -> Any:
    """Apply `function(partition, runner, result)` to just the columns that are needed, behind the gates."""
    runner = FrameRunner(spec, Extent.PARTITION)
    no_rows = runner.as_table(frame._meta, result)
    pipeline = runner.bind(no_rows, result)
    if not needs_all_columns:
        frame = frame[inputs.wanted_labels(frame, set(map(inputs.roughly, pipeline.needed_columns)))]
    # As one node it goes to each worker once. Its name is fresh, so no worker can hold a stale one.
    shared = dask.delayed(runner, name=f"ranker-{uuid.uuid4().hex}", traverse=False)
    mapped = frame.map_partitions(function, shared, result, meta=function(frame._meta, runner, result))
    return with_checks(mapped, frame, spec, pipeline, no_rows)


def _score_partition(frame: Any, runner: FrameRunner, result: ResultSpec) -> Any:
    """A row that the filter drops gets NaN, which no score can be."""
    scores, passed = added_to(frame, runner, result, threads=1)
    columns = {}
    for name in scores.column_names:
        values = to_numpy(whole(scores[name]))
        columns[name] = np.full(len(frame), np.nan, values.dtype)
        columns[name][passed] = values
    return type(frame)(columns, index=frame.index)


def _partition_with_columns(frame: Any, runner: FrameRunner, result: ResultSpec) -> Any:
    added, rows = added_to(frame, runner, result, threads=1)
    return with_columns(frame, rows, added)


def _best_of_partition(frame: Any, runner: FrameRunner, result: ResultSpec) -> Any:
    best, pipeline = best_of(frame, runner, result, threads=1)
    return like(frame, best, pipeline.types)


def _finish_partition(frame: Any, result: ResultSpec) -> Any:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    rows = pa.table([plain(whole(column)) for column in table.columns], table.column_names)
    copied_types = {name: table.schema.field(name).type for name in result.copied}
    lists = ranked(best_of_whole_pairs(rows, result), result, Tally())
    return output_like(frame, output_rows(lists, result), copied_types, result)
