"""Adds a `Ranker`'s work to the query of a Polars LazyFrame. Nothing here collects.

Each function binds to the frame's schema at once, so that the query reads only the columns that are needed.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.features.polars_rows import polars_table
from hedgerow.frames.given_tables import FallbackTables
from hedgerow.frames.in_memory import FrameRunner
from hedgerow.frames.polars_queries import no_rows_of, selectors
from hedgerow.frames.ranking import added_to, top_k_of
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import ResultSpec
from hedgerow.values.arrays import from_numpy, whole

SCRATCH = "hedgerow's scratch column"  # it is gone by the end of the query


def needed_of(frame: Any, runner: FrameRunner, result: ResultSpec | None) -> tuple[Pipeline, list[Any]]:
    """The pipeline for a LazyFrame, and the expressions that select the columns that it needs."""
    pipeline = runner.bind(polars_table(no_rows_of(frame), runner.rough_names(result)), result)
    return pipeline, selectors(frame, pipeline.needed_columns)


def query_with_columns(frame: Any, runner: FrameRunner, result: ResultSpec, threads: int) -> Any:
    """All the frame's columns and those that the pipeline adds, for each row or pair that passes it.

    The columns are made within the query, and not joined to it later, since it may give its rows in another order
    each time that it runs.
    """
    import polars

    pipeline, needed = needed_of(frame, runner, result)

    def added_for_each_row(structs: Any) -> Any:
        """For each row, a list with a struct of the added columns for each row of the result that it makes."""
        added, index = added_to(structs.struct.unnest(), runner, result, threads, pipeline)
        rows = np.arange(len(structs))[index]
        starts = np.searchsorted(rows, np.arange(len(structs) + 1))
        columns = [from_numpy(rows), *map(whole, added.columns)]  # a struct needs a field, even if none is added
        made = pa.StructArray.from_arrays(columns, [SCRATCH, *added.column_names])
        return polars.Series(pa.LargeListArray.from_arrays(from_numpy(starts), made))

    no_structs = no_rows_of(frame).select(polars.struct(needed)).to_series()
    lists = polars.struct(needed).map_batches(added_for_each_row, return_dtype=added_for_each_row(no_structs).dtype)
    passed = frame.with_columns(lists.alias(SCRATCH)).filter(polars.col(SCRATCH).list.len() > 0)
    return passed.explode(SCRATCH).unnest(SCRATCH).drop(SCRATCH)


def query_top_k(frame: Any, runner: FrameRunner, result: ResultSpec, spare: FallbackTables | None, threads: int) -> Any:
    """The lists of a whole LazyFrame."""
    pipeline, needed = needed_of(frame, runner, result)

    def lists_of(collected: Any) -> Any:
        return top_k_of(collected, runner, result, spare, threads, pipeline)

    candidates = frame.select(needed)
    schema = lists_of(no_rows_of(candidates)).schema
    # Whatever the query does next, it must do to the lists, and not to the candidates.
    return candidates.map_batches(
        lists_of, schema=schema, predicate_pushdown=False, projection_pushdown=False, slice_pushdown=False
    )
