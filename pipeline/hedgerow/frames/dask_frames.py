"""Builds the graphs for a Dask DataFrame. Nothing here computes."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.features.labels import wanted_labels
from hedgerow.frames.dask_checks import with_checks
from hedgerow.frames.dask_parquet import without_copies
from hedgerow.frames.given_tables import FallbackTables
from hedgerow.frames.in_memory import FrameRunner
from hedgerow.frames.ranking import added_to, best_of, filled_in_order, users_to_list
from hedgerow.frames.results import like, output_like, with_columns
from hedgerow.ranking.fallback import Fallback
from hedgerow.ranking.fallback_binding import bind_fallback
from hedgerow.ranking.reasons import Reasons, with_reasons
from hedgerow.ranking.result import SCORE, ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import best_of_whole_pairs, output_rows, ranked
from hedgerow.values.arrays import plain, to_numpy, whole

GATHERED = 4  # partitions into one, since the rows that are left are narrow, and mostly few


def lazy_score(runner: FrameRunner, frame: Any, result: ResultSpec) -> Any:
    if runner.spec.catalogue:
        return lazy_columns(runner, frame, result)
    # The scores are worked out apart and then assigned, so that Dask reads only the columns that are used later.
    scores = _map_partitions(_score_partition, runner, frame, result)
    # Given a series to assign or select by, Dask checks that it lines up by hashing all data that is in memory. Given a
    # function, or asked to drop nulls, it does not.
    scored = frame.assign(**{name: lambda _, name=name: scores[name] for name in (*result.models, SCORE)})
    return scored.dropna(subset=[SCORE]) if runner.spec.filter or runner.spec.exclude else scored


def lazy_columns(runner: FrameRunner, frame: Any, result: ResultSpec) -> Any:
    """All the frame's columns and those that the pipeline adds, for each row or pair that passes it."""
    return _map_partitions(_partition_with_columns, runner, frame, result, needs_all_columns=True)


def lazy_top_k(runner: FrameRunner, frame: Any, result: ResultSpec, spare: FallbackTables | None) -> Any:
    """Each partition's best rows, shuffled by user, and then the best of those."""
    best = _map_partitions(_best_of_partition, runner, without_copies(frame), result).clear_divisions()
    partition_count = -(-best.npartitions // GATHERED)
    if partition_count > 1 and result.group is not None:
        gathered = best.shuffle(result.group, ignore_index=True, npartitions=partition_count)
    else:
        gathered = best.repartition(npartitions=1)
    pipeline = runner.bind(runner.as_table(frame._meta, result), result)
    if spare is None:
        meta = _finish_partition(best._meta, result, pipeline.reasons)
        reasons = _shared(pipeline.reasons) if pipeline.reasons else None
        return gathered.map_partitions(_finish_partition, result, reasons, meta=meta)

    filler = _Filler(bind_fallback(spare.items, spare.users, pipeline), pipeline.reasons, pipeline.types, best._meta)
    everyone = users_to_list(spare, pipeline)
    meta = _fill_partition(best._meta, filler, None)
    if gathered.npartitions == 1:
        return gathered.map_partitions(_fill_partition, _shared(filler), _shared(everyone), meta=meta)
    shared = _shared(filler)
    lists = gathered.map_partitions(_fill_partition, shared, None, meta=meta)
    if everyone is None:
        return lists
    # The users who are in no partition get one of their own.
    listed = lists.map_partitions(_distinct, result.group).repartition(npartitions=1)
    newcomers = listed.map_partitions(_lists_of_the_rest, shared, _shared(everyone), meta=meta)
    from dask.dataframe import concat  # not at the top, since it imports pandas

    return concat([lists, newcomers])


def _shared(value: object) -> Any:
    """As one node it goes to each worker once. Its name is fresh, so no worker can hold a stale one."""
    return dask.delayed(value, name=f"ranker-{uuid.uuid4().hex}", traverse=False)


def _map_partitions(
    function: Callable[..., Any], runner: FrameRunner, frame: Any, result: ResultSpec, needs_all_columns: bool = False
) -> Any:
    """Apply `function(partition, runner, result)` to just the columns that are needed, behind the gates."""
    no_rows = runner.as_table(frame._meta, result)
    pipeline = runner.bind(no_rows, result)
    if not needs_all_columns:
        # A pipeline's arithmetic may depend on the types of columns that its trees never test.
        pipelines = [model for model in runner.spec.models if model.forest.inputs]
        typed = [column.name for model in pipelines for column in model.forest.columns]
        frame = frame[wanted_labels(frame, [*pipeline.needed_columns, *typed])]
    mapped = frame.map_partitions(function, _shared(runner), result, meta=function(frame._meta, runner, result))
    return with_checks(mapped, frame, runner.spec, pipeline, no_rows)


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
    added, index = added_to(frame, runner, result, threads=1)
    return with_columns(frame, index, added)


def _best_of_partition(frame: Any, runner: FrameRunner, result: ResultSpec) -> Any:
    table = runner.as_table(frame, result)
    pipeline = runner.bind(table, result)
    return like(frame, best_of(table, runner, pipeline, threads=1), pipeline.types)


def _finish_partition(frame: Any, result: ResultSpec, reasons: Reasons | None) -> Any:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    copied_types = {name: table.schema.field(name).type for name in result.copied}
    rows = with_reasons(output_rows(_lists_in(table, result), result), reasons)
    return output_like(frame, rows, copied_types, result, is_filled=False)


def _lists_in(gathered: pa.Table, result: ResultSpec) -> pa.Table:
    rows = pa.table([plain(whole(column)) for column in gathered.columns], gathered.column_names)
    return ranked(best_of_whole_pairs(rows, result), result, Tally())


@dataclass(frozen=True)
class _Filler:
    """Finishes partitions with a fallback."""

    fallback: Fallback
    reasons: Reasons | None
    types: Mapping[str, pa.DataType]
    no_rows: Any  # a frame like those of the partitions

    def output(self, lists: pa.Table, everyone: pa.Array | None) -> Any:
        result = self.fallback.result
        rows = output_rows(filled_in_order(lists, self.fallback, everyone), result)
        return output_like(self.no_rows, with_reasons(rows, self.reasons), self.types, result, is_filled=True)


def _fill_partition(frame: Any, filler: _Filler, everyone: pa.Array | None) -> Any:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return filler.output(_lists_in(table, filler.fallback.result), everyone)


def _distinct(frame: Any, group: str) -> Any:
    return frame[[group]].drop_duplicates()


def _lists_of_the_rest(listed: Any, filler: _Filler, everyone: pa.Array) -> Any:
    """The lists of those of `everyone` who are not in the frame `listed`."""
    users = plain(whole(pa.Table.from_pandas(listed, preserve_index=False).column(0))).cast(everyone.type)
    return filler.output(filler.fallback.no_lists(), everyone.filter(pc.invert(pc.is_in(everyone, users))))
