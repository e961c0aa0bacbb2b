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
from hedgerow.frames.in_memory import FrameRanker, best_of, finished
from hedgerow.frames.results import like
from hedgerow.ranking.result import SCORE, ResultSpec
from hedgerow.values.arrays import plain, to_numpy, whole

GATHERED = 4  # partitions into one, since the rows that are left are narrow, and mostly few


def lazy_score(ranker: FrameRanker, frame: Any, layout: ResultSpec) -> Any:
    # The scores are worked out apart and then assigned, so that Dask reads only the columns that are used later.
    scores = _map_needed(_score_partition, ranker, frame, layout)
    result = frame.assign(**{name: scores[name] for name in (*layout.models, SCORE)})
    return result[scores[SCORE].notnull()] if ranker.recipe.filter else result


def lazy_top_k(ranker: FrameRanker, frame: Any, layout: ResultSpec) -> Any:
    best = _map_needed(_best_of_partition, ranker, without_copies(frame), layout).clear_divisions()
    count = -(-best.npartitions // GATHERED)
    if count > 1:
        gathered = best.shuffle(layout.group, ignore_index=True, npartitions=count)
    else:
        gathered = best.repartition(npartitions=1)
    return gathered.map_partitions(_finish_partition, layout, meta=_finish_partition(best._meta, layout))


def _map_needed(function: Callable[..., Any], whole_ranker: FrameRanker, frame: Any, layout: ResultSpec) -> Any:
    ranker = FrameRanker(whole_ranker.recipe, whole_ranker.checks, sees_whole_frames=False)
    scoring = ranker.bound(frame._meta, layout)[1]
    frame = frame[inputs.wanted_labels(frame, set(map(inputs.roughly, scoring.needed_columns)))]
    # As one node it goes to each worker once. Its name is fresh, so no worker can hold a stale one.
    shared = dask.delayed(ranker, name=f"ranker-{uuid.uuid4().hex}", traverse=False)
    result = frame.map_partitions(function, shared, layout, meta=function(frame._meta, ranker, layout))
    return with_checks(result, frame, ranker, layout)


def _score_partition(frame: Any, ranker: FrameRanker, layout: ResultSpec) -> Any:
    """A row that the filter drops gets NaN, which no score can be."""
    scores, passed = ranker.score(frame, layout, threads=1)
    columns = {}
    for name in scores.column_names:
        values = to_numpy(whole(scores[name]))
        columns[name] = np.full(len(frame), np.nan, values.dtype)
        columns[name][passed] = values
    return type(frame)(columns, index=frame.index)


def _best_of_partition(frame: Any, ranker: FrameRanker, layout: ResultSpec) -> Any:
    best, scoring = ranker.best(frame, layout, threads=1)
    return like(frame, best, scoring.types)


def _finish_partition(frame: Any, layout: ResultSpec) -> Any:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    rows = pa.table([plain(whole(column)) for column in table.columns], table.column_names)
    copied = {name: table.schema.field(name).type for name in layout.copied}
    return like(frame, finished(best_of([rows], layout), layout), copied)
