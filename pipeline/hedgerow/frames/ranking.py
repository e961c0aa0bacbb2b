"""What `Ranker` does with one frame in memory, be it a whole one or a partition."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.frames.in_memory import FrameRunner
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import TopK, ranked


def scores_of(frame: Any, runner: FrameRunner, result: ResultSpec, threads: int) -> tuple[pa.Table, np.ndarray]:
    """The scores of the rows that pass the filter, and for each row of the frame whether it does."""
    table = runner.as_table(frame, result)
    pipeline = runner.bind(table, result)

    def take(batch: Batch) -> tuple[pa.Table, np.ndarray]:
        return pipeline.scored_rows(batch), batch.remains()

    scores, passed = zip(*runner.run(pipeline, table, take, threads), strict=True)
    return pa.concat_tables(scores), np.concatenate(passed)


def best_of(
    frame: Any, runner: FrameRunner, result: ResultSpec, threads: int
) -> tuple[pa.Table, Mapping[str, pa.DataType]]:
    """The rows that could be in the result, were these users' other rows elsewhere; and the copied columns' types."""
    table = runner.as_table(frame, result)
    pipeline = runner.bind(table, result)
    return settled(runner.run(pipeline, table, pipeline.scored_rows, threads), result), pipeline.types


def settled(parts: Iterable[pa.Table], result: ResultSpec) -> pa.Table:
    top = TopK(result)
    for rows in parts:
        top.add(rows)
    return top.take()


def with_ranks(best: pa.Table, result: ResultSpec) -> pa.Table:
    return ranked(best, result, Tally())
