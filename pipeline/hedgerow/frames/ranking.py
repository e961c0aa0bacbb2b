"""What `Ranker` does with one frame in memory, be it a whole one or a partition."""

from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.frames.in_memory import FrameRunner
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import TopK, best_of_whole_pairs, output_rows, ranked
from hedgerow.tables.keys import in_common_type
from hedgerow.values.arrays import from_numpy


def added_to(frame: Any, runner: FrameRunner, result: ResultSpec, threads: int) -> tuple[pa.Table, np.ndarray]:
    """The columns that the pipeline adds, for each row or pair that passes it, and that one's row of the frame."""
    table = runner.as_table(frame, result)
    pipeline = runner.bind(table, result)
    assert pipeline.result
    kept = pipeline.result.keep

    def take(batch: Batch) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        columns = {name: in_common_type(name, batch.column(name), pipeline.types[name]) for name in kept}
        columns |= {name: from_numpy(values) for name, values in (batch.predictions | batch.scores).items()}
        if batch.sides:
            frame_rows, item_rows = (np.asarray(side.input_rows)[batch.rows_on(side)] for side in batch.sides)
        else:
            frame_rows = item_rows = (
                np.flatnonzero(batch.remains()) + batch.input_rows[0] if len(batch) else np.empty(0)
            )
        return pa.table(columns), frame_rows.astype(np.int64), item_rows

    tables, frame_rows, item_rows = zip(*runner.run(pipeline, table, take, threads), strict=True)
    added = pa.concat_tables(tables)
    added = added.cast(
        pa.schema([field.with_type(pipeline.types.get(field.name, field.type)) for field in added.schema])
    )
    rows = np.concatenate(frame_rows)
    if not pipeline.catalogue:
        return added, rows
    order = np.lexsort([np.concatenate(item_rows), rows])
    return added.take(from_numpy(order)), rows[order]


def best_of(frame: Any, runner: FrameRunner, result: ResultSpec, threads: int) -> tuple[pa.Table, Pipeline]:
    """The rows that could be in the result, were these users' other rows elsewhere; and the pipeline that gave them."""
    table = runner.as_table(frame, result)
    pipeline = runner.bind(table, result)
    assert pipeline.result
    parts = runner.run(pipeline, table, pipeline.scored_rows, threads)
    if not pipeline.result.can_drop_early:
        return pa.concat_tables(parts), pipeline
    top = TopK(pipeline.result)
    for rows in parts:
        top.add(rows)
    return top.take(), pipeline


def lists_of(best: pa.Table, result: ResultSpec) -> pa.Table:
    """The output rows, from what `best_of` left of a whole frame. `result` is that of its pipeline."""
    if not result.can_drop_early:
        best = best_of_whole_pairs(best, result)
    return output_rows(ranked(best, result, Tally()), result)
