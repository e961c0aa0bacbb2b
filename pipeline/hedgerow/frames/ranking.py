"""What `Ranker` does with one frame in memory, be it a whole one or a partition."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.frames.given_tables import FallbackTables
from hedgerow.frames.in_memory import FrameRunner
from hedgerow.frames.results import in_types, output_like
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.fallback import Fallback
from hedgerow.ranking.fallback_binding import bind_fallback, read_users
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.reasons import with_reasons
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import TopK, best_of_whole_pairs, only_user, output_rows, ranked, user_keys
from hedgerow.tables.keys import in_common_type
from hedgerow.values.arrays import from_numpy

Table: TypeAlias = pa.Table | pa.RecordBatch


def added_to(
    frame: Any, runner: FrameRunner, result: ResultSpec, threads: int, bound: Pipeline | None = None
) -> tuple[pa.Table, np.ndarray]:
    """The columns that the pipeline adds, for each row or pair that passes it, and an index of the frame's rows.

    The index says whether each row passed, or with a catalogue it has each pair's row.
    If the frame has just the needed columns of a wider one, `bound` is the pipeline for that one.
    """
    table = runner.as_table(frame, result)
    pipeline = bound or runner.bind(table, result)
    gather = _added_to_pairs if pipeline.catalogue else _added_to_rows
    added, index = gather(table, runner, pipeline, threads)
    return in_types(added, pipeline.types), index


def _added_to_rows(table: Table, runner: FrameRunner, pipeline: Pipeline, threads: int) -> tuple[pa.Table, np.ndarray]:
    has_passed = np.zeros(len(table), bool)

    def take(batch: Batch) -> pa.Table:
        assert isinstance(batch.input_rows, range)
        has_passed[batch.input_rows.start : batch.input_rows.stop] |= batch.remains()
        return _added_columns(batch, pipeline)

    return pa.concat_tables(runner.run(pipeline, table, take, threads)), has_passed


def _added_to_pairs(table: Table, runner: FrameRunner, pipeline: Pipeline, threads: int) -> tuple[pa.Table, np.ndarray]:
    """The pairs are in the order of the frame's rows, and then of the catalogue's."""

    def take(batch: Batch) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        frame_rows, item_rows = (np.asarray(side.input_rows, np.int64)[batch.rows_on(side)] for side in batch.sides)
        return _added_columns(batch, pipeline), frame_rows, item_rows

    tables, frame_rows, item_rows = zip(*runner.run(pipeline, table, take, threads), strict=True)
    rows = np.concatenate(frame_rows)
    order = np.lexsort([np.concatenate(item_rows), rows])
    return pa.concat_tables(tables).take(from_numpy(order)), rows[order]


def _added_columns(batch: Batch, pipeline: Pipeline) -> pa.Table:
    assert pipeline.result
    columns = {name: in_common_type(name, batch.column(name), pipeline.types[name]) for name in pipeline.result.keep}
    return pa.table(columns | {name: from_numpy(values) for name, values in (batch.predictions | batch.scores).items()})


def best_of(table: Table, runner: FrameRunner, pipeline: Pipeline, threads: int) -> pa.Table:
    """The rows that could be in the result, were these users' other rows elsewhere."""
    assert pipeline.result
    parts = runner.run(pipeline, table, pipeline.scored_rows, threads)
    if not pipeline.result.can_drop_early:
        return pa.concat_tables(parts)
    top = TopK(pipeline.result)
    for rows in parts:
        top.add(rows)
    return top.take()


def top_k_of(
    frame: Any,
    runner: FrameRunner,
    result: ResultSpec,
    spare: FallbackTables | None,
    threads: int,
    bound: Pipeline | None = None,
) -> Any:
    """The lists of a whole frame, as its library holds them. `bound` is as in `added_to`."""
    table = runner.as_table(frame, result)
    pipeline = bound or runner.bind(table, result)
    assert pipeline.result
    fallback = bind_fallback(spare.items, spare.users, pipeline) if spare else None
    best = best_of(table, runner, pipeline, threads)
    if not pipeline.result.can_drop_early:
        best = best_of_whole_pairs(best, result)
    lists = ranked(best, result, Tally())
    if spare and fallback:
        lists = filled_in_order(lists, fallback, users_to_list(spare, pipeline))
    rows = with_reasons(output_rows(lists, result), pipeline.reasons, threads)
    return output_like(frame, rows, pipeline.types, result, is_filled=spare is not None)


def users_to_list(spare: FallbackTables, pipeline: Pipeline) -> pa.Array | None:
    """Those who must get a list, even if no row of theirs is left."""
    assert pipeline.result
    if pipeline.result.group is None:
        return only_user()
    blocks = list(read_users(spare.users, pipeline.result, pipeline.types)) if spare.users else []
    return pa.concat_arrays(blocks) if blocks else None


def filled_in_order(lists: pa.Table, fallback: Fallback, everyone: pa.Array | None) -> pa.Table:
    """What `Fallback.filled` gives, as one table in order of the users."""
    rows = pa.concat_tables([fallback.no_lists(), *fallback.filled(lists, everyone)])
    return rows.take(pc.sort_indices(user_keys(rows, fallback.result)))
