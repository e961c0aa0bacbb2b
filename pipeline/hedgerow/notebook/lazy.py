"""Builds the graphs for a Dask DataFrame. Nothing here computes."""

import uuid
from typing import Any

import dask
import numpy as np
import pyarrow as pa

from hedgerow.arrays import plain, to_numpy, whole
from hedgerow.job.recipe import Recipe
from hedgerow.notebook.ranking import FrameRanker, best_of, finished
from hedgerow.notebook.rereading import without_copies
from hedgerow.notebook.returning import like, to_pandas
from hedgerow.ranking.layout import SCORE, Layout

GATHERED = 4  # partitions into one, since the rows that are left are narrow, and mostly few


def lazy_score(recipe: Recipe, frame: Any, layout: Layout) -> Any:
    # The scores are worked out apart and then assigned, so that Dask reads only the columns that are used later.
    scores = _map_needed(_score_partition, recipe, frame, layout)
    result = frame.assign(**{name: scores[name] for name in (*layout.models, SCORE)})
    return result[scores[SCORE].notnull()] if recipe.filter else result


def lazy_top_k(recipe: Recipe, frame: Any, layout: Layout) -> Any:
    best = _map_needed(_best_of_partition, recipe, without_copies(frame), layout).clear_divisions()
    count = -(-best.npartitions // GATHERED)
    gathered = (
        best.shuffle(layout.group, ignore_index=True, npartitions=count)
        if count > 1
        else best.repartition(npartitions=1)
    )
    return gathered.map_partitions(_finish_partition, layout, meta=_finish_partition(best._meta, layout))


def _map_needed(function: Any, recipe: Recipe, frame: Any, layout: Layout) -> Any:
    ranker = FrameRanker(recipe, checks=None)
    needed = set(ranker.bound(frame._meta, layout)[1].needed_columns)
    frame = frame[[name for name in frame.columns if str(name) in needed]]
    # As one node it goes to each worker once. Its name is fresh, so no worker can hold a stale one.
    shared = dask.delayed(ranker, name=f"ranker-{uuid.uuid4().hex}", traverse=False)
    return frame.map_partitions(function, shared, layout, meta=function(frame._meta, ranker, layout))


def _score_partition(frame: Any, ranker: FrameRanker, layout: Layout) -> Any:
    """A row that the filter drops gets NaN, which no score can be."""
    scores, passed = ranker.score(frame, layout, threads=1)
    columns = {}
    for name in scores.column_names:
        values = to_numpy(whole(scores[name]))
        columns[name] = np.full(len(frame), np.nan, values.dtype)
        columns[name][passed] = values
    return type(frame)(columns, index=frame.index)


def _best_of_partition(frame: Any, ranker: FrameRanker, layout: Layout) -> Any:
    return like(frame, ranker.best(frame, layout, threads=1)[0])


def _finish_partition(frame: Any, layout: Layout) -> Any:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    rows = pa.table([plain(whole(column)) for column in table.columns], table.column_names)
    return to_pandas(finished(best_of([rows], layout), layout), dict(frame.dtypes))
