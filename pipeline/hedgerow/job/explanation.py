"""Follows one user's candidates through a job, for `hedgerow explain`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import ConfigError, DataError
from hedgerow.job.plan import Plan
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.caps import ranks_under_caps
from hedgerow.ranking.contenders import is_first_of_pair
from hedgerow.ranking.fallback import Fallback
from hedgerow.ranking.fallback_binding import read_users
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import ALL, RANK, SCORE, ResultSpec
from hedgerow.ranking.steps.best import KeepBest
from hedgerow.ranking.steps.derive import Derive
from hedgerow.ranking.steps.join import JoinLookups
from hedgerow.ranking.steps.min_score import MinScore
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import only_user, sorted_order, survivors
from hedgerow.tables.batches import read_batches
from hedgerow.tables.footers import KeyRange
from hedgerow.tables.keys import as_key
from hedgerow.tables.partitions import pieces_within
from hedgerow.values.arrays import from_numpy, from_texts, plain_type, rows_where, to_numpy, whole
from hedgerow.values.conversion import convert
from hedgerow.values.uuids import is_uuid, spellings_in_bytes

KEPT = "kept"
FILLED = "filled from the fallback"
MOST_UNGROUPED_ROWS = 1_000_000  # they are all held in memory


def explain(plan: Plan, declared_types: Mapping[str, str], user: str | None) -> pa.Table:
    """Every candidate of the user, or of a job without users, with its scores and its fate, best first."""
    key = user_key(user, plan)
    pipeline = without_cuts(plan)
    return fates_of(batches_of_user(key, plan, pipeline, declared_types), user, key, plan, pipeline)


def fates_of(batches: Iterable[Batch], user: str | None, key: pa.Array, plan: Plan, pipeline: Pipeline) -> pa.Table:
    """Score the batches from `batches_of_user`, and give what `explain` does. `user` is the text of the `key`."""
    result = plan.result
    fate = "fate"
    while fate in result.scored_columns:
        fate += "_"

    scored = []
    dropped = []
    for batch in batches:
        for step in scoring_steps(pipeline):
            if fates := step.fates(batch):
                dropped.append(_dropped_rows(batch, fates, pipeline, result).rename_columns({"": fate}))
            step.apply(batch, Tally())
        scored.append(pipeline.scored_rows(batch))
    blocks = read_users(plan.fallback_users, result, pipeline.types) if plan.fallback_users else ()
    must_get_list = result.group is None or any(pc.any(pc.is_in(block, key)).as_py() for block in blocks)
    if not scored and not (plan.fallback and must_get_list):
        raise DataError(f"no candidate has the {result.group} {user}" if result.group else "there are no candidates")

    tables = [_with_fates(pa.concat_tables(scored), result, fate)] if scored else []
    if plan.fallback:
        tables = _with_filled_rows(tables, plan.fallback, key if must_get_list else None, fate)
    rows = pa.concat_tables([*tables, *dropped], promote_options="default")
    rows = rows.select([name for name in rows.column_names if name != result.group])
    uuids = {name: kind for name, kind in pipeline.types.items() if is_uuid(kind)}
    return rows.cast(pa.schema([field.with_type(uuids.get(field.name, field.type)) for field in rows.schema]))


def without_cuts(plan: Plan) -> Pipeline:
    """The job's steps, but with no row cut for its score: the user is in a cascade's sample, and has no top k."""
    result = plan.result
    cascade = replace(result.cascade, sampled_share=1) if result.cascade else None
    return replace(plan.pipeline, result=replace(result, k=ALL if result.k else None, cascade=cascade))


def scoring_steps(pipeline: Pipeline) -> list[Step]:
    """The steps that take a batch from `batches_of_user` to its scores."""
    return [step for step in pipeline.steps if not isinstance(step, JoinLookups | Derive | KeepBest | MinScore)]


def user_key(user: str | None, plan: Plan) -> pa.Array:
    """The key that the text of `--group` stands for."""
    group = plan.result.group
    if group is None:
        if user is not None:
            raise ConfigError("--group needs input.group, to find the user by; leave it out to see all the candidates")
        if plan.candidate_count > MOST_UNGROUPED_ROWS:
            limit = f"at most {MOST_UNGROUPED_ROWS:,} candidates, and this job has {plan.candidate_count:,}"
            raise ConfigError(f"without input.group, explain takes {limit}; give it a part of the input")
        return only_user()
    if user is None:
        raise ConfigError(f"explain needs --group: the {group} whose candidates to show")
    return key_from_text("--group", user, group, plan.pipeline)


def key_from_text(option: str, text: str, name: str, pipeline: Pipeline) -> pa.Array:
    """One value of the key column of this name, from the text that a command's option gave."""
    kind = pipeline.types[name]
    is_bytes = plain_type(kind) in (pa.binary(), pa.large_binary())
    try:
        return convert(spellings_in_bytes(text) if is_bytes else from_texts([text]), kind)
    except ValueError:
        raise ConfigError(f"{option}: '{text}' is not a value of {name}, which is {kind}") from None


def has_key(name: str, column: pa.Array, key: pa.Array, pipeline: Pipeline) -> np.ndarray:
    """Which values of the key column of this name are the one that `key_from_text` gave."""
    return to_numpy(pc.is_in(as_key(name, column, pipeline.types[name], may_be_null=True), key))


def batches_of_user(
    key: pa.Array, plan: Plan, pipeline: Pipeline, declared_types: Mapping[str, str]
) -> Iterator[Batch]:
    """The user's candidates, joined and derived, since the group may be a column of any table."""
    group = plan.result.group
    pieces = pieces_within(plan.input.footers, None if group is None else KeyRange.of(key))
    for rows in read_batches(pieces, pipeline.needed_columns, (), declared_types):
        if group is not None and group in rows.schema.names:
            rows = rows_where(rows, has_key(group, rows[group], key, pipeline))
        for batch in pipeline.batches(rows, Tally()) if len(rows) else ():
            for step in pipeline.steps:
                if isinstance(step, JoinLookups | Derive):
                    step.apply(batch, Tally())
            if group is not None:
                batch.keep(np.flatnonzero(has_key(group, batch.column(group), key, pipeline)))
            if len(batch):
                yield batch


def _dropped_rows(batch: Batch, fates: list[str | None], pipeline: Pipeline, result: ResultSpec) -> pa.Table:
    """The keys of the rows that have a fate, and that fate in a column with no name."""
    keys = {name: as_key(name, batch.column(name), pipeline.types[name], may_be_null=True) for name in result.keys}
    rows = rows_where(pa.table(keys), np.array([fate is not None for fate in fates]))
    return rows.append_column("", from_texts([fate for fate in fates if fate is not None]))


def _with_filled_rows(scored: list[pa.Table], fallback: Fallback, user: pa.Array | None, fate: str) -> list[pa.Table]:
    """Any rows that `_with_fates` gave, and then those from the fallback. A `user` gets a list even with none kept."""
    kept = fallback.no_lists()
    for rows in scored:
        kept = rows.filter(pc.is_in(rows[fate], from_texts([KEPT]))).select(kept.column_names)
    lists = pa.concat_tables([fallback.no_lists(), *fallback.filled(kept, user)])
    lists = lists.add_column(len(fallback.result.keys), RANK, from_numpy(np.arange(1, len(lists) + 1)))
    filled = lists.slice(len(kept))
    return [*scored, filled.append_column(fate, from_texts([FILLED] * len(filled)))]


def _with_fates(rows: pa.Table, result: ResultSpec, fate: str) -> pa.Table:
    """The scored rows, best first, with each one's rank and fate."""
    if result.k:
        rows = rows.take(from_numpy(sorted_order(rows, result)))
    else:
        rows = rows.take(pc.array_sort_indices(rows[SCORE], order="descending"))
    is_low = to_numpy(whole(rows[SCORE])) < (-np.inf if result.min_score is None else result.min_score)
    if not result.k:
        return rows.append_column(fate, from_texts(np.where(is_low, "below min_score", KEPT).tolist()))

    users = np.zeros(len(rows), int)
    items = whole(rows[result.item])
    contends = survivors(rows, result) if result.cascade else is_first_of_pair(users, items)
    is_repeat = ~contends & to_numpy(pc.is_in(items, items.filter(from_numpy(contends))))
    is_ranked = contends & ~is_low
    if result.max_per:
        is_ranked[is_ranked] = ranks_under_caps(rows_where(rows, is_ranked), users[is_ranked], result) > 0
    ranks = np.cumsum(is_ranked)
    fates = np.select(
        [is_repeat, ~contends, is_low, ~is_ranked, ranks > result.k],
        ["repeats its item", "cut by the cascade", "below min_score", "skipped by max_per", "below the top k"],
        KEPT,
    )
    rank = pc.if_else(from_numpy(is_ranked), from_numpy(ranks), pa.nulls(len(rows), pa.int64()))
    return rows.add_column(len(result.keys), RANK, rank).append_column(fate, from_texts(fates.tolist()))
