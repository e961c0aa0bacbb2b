"""Follows one user's candidates through a job, for `hedgerow explain`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import ConfigError, DataError
from hedgerow.job.preflight import Plan
from hedgerow.ranking.contenders import is_first_of_pair
from hedgerow.ranking.pipeline import Scoring
from hedgerow.ranking.result import ALL, RANK, ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import sorted_order, survivors
from hedgerow.tables.batches import read_batches
from hedgerow.tables.footers import KeyRange
from hedgerow.tables.keys import as_key
from hedgerow.tables.partitions import pieces_within
from hedgerow.values.arrays import from_numpy, from_texts, plain_type, rows_where, to_numpy, whole
from hedgerow.values.conversion import convert
from hedgerow.values.uuids import is_uuid, spellings_in_bytes


def explain(plan: Plan, types: Mapping[str, str], user: str) -> pa.Table:
    """Every candidate with its scores and its fate, best first. Rows that a cascade cuts are finished here too."""
    scoring = plan.scoring
    layout = scoring.layout
    if layout.group is None:
        raise ConfigError("explain needs input.group, to find the user by")
    if layout.cascade:
        scoring = replace(scoring, layout=replace(layout, cascade=replace(layout.cascade, sampled_share=1)))
    fate = "fate"
    while fate in layout.scored_columns:
        fate += "_"

    scored, dropped = [], []
    for batch in _candidates_of(user, layout.group, plan, types):
        candidates = scoring.select(batch, Tally())
        scored.append(scoring.rows(candidates, Tally(), calibrate=False))
        dropped.append(_filtered_out(scoring, batch, fate))
    if not scored:
        raise DataError(f"no candidate has the {layout.group} {user}")

    rows = _with_fates(pa.concat_tables(scored), layout, fate)
    rows = pa.concat_tables([rows, *dropped], promote_options="default").drop_columns(layout.group)
    uuids = {name: kind for name, kind in scoring.types.items() if is_uuid(kind)}
    return rows.cast(pa.schema([field.with_type(uuids.get(field.name, field.type)) for field in rows.schema]))


def _candidates_of(user: str, group: str, plan: Plan, types: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
    scoring = plan.scoring
    kind = scoring.types[group]
    try:
        is_bytes = plain_type(kind) in (pa.binary(), pa.large_binary())
        key = convert(spellings_in_bytes(user) if is_bytes else from_texts([user]), kind)
    except ValueError:
        raise ConfigError(f"--group: '{user}' is not a value of {group}, which is {kind}") from None
    for piece in pieces_within(plan.input.footers, KeyRange.of(key)):
        for batch in read_batches(piece, scoring.needed_columns, (), types):
            with_group = batch if group in batch.schema.names else scoring.join(batch, Tally()).data
            users = as_key(group, with_group[group], kind, may_be_null=True)
            if batch := rows_where(batch, to_numpy(pc.is_in(users, key))):
                yield batch


def _filtered_out(scoring: Scoring, batch: pa.RecordBatch, fate: str) -> pa.Table:
    joined = scoring.join(batch, Tally()).data
    truths = scoring.filter.evaluate(joined, len(joined)) if scoring.filter else np.ones(len(joined))
    is_out = ~(np.abs(truths) > 0)
    rows = rows_where(joined, is_out)
    keys = {name: as_key(name, rows[name], scoring.types[name], may_be_null=True) for name in scoring.layout.keys}
    fates = np.where(np.isnan(truths[is_out]), "filtered out, by a null", "filtered out")
    return pa.table(keys).append_column(fate, from_texts(fates.tolist()))


def _with_fates(rows: pa.Table, layout: ResultSpec, fate: str) -> pa.Table:
    if not layout.k:  # only the scores are sure to have an order
        rows = rows.take(from_numpy(sorted_order(rows, replace(layout, item=None, keep=()))))
        return rows.append_column(fate, from_texts(["kept"] * len(rows)))
    rows = rows.take(from_numpy(sorted_order(rows, layout)))
    items = whole(rows[layout.item])
    is_ranked = survivors(rows, layout) if layout.cascade else is_first_of_pair(np.zeros(len(rows), int), items)
    is_repeat = ~is_ranked & to_numpy(pc.is_in(items, items.filter(from_numpy(is_ranked))))
    ranks = np.cumsum(is_ranked)
    fates = np.select(
        [is_repeat, ~is_ranked, ranks > (layout.k or ALL)],
        ["repeats its item", "cut by the cascade", "below the top k"],
        "kept",
    )
    rank = pc.if_else(from_numpy(is_ranked), from_numpy(ranks), pa.nulls(len(rows), pa.int64()))
    return rows.add_column(len(layout.keys), RANK, rank).append_column(fate, from_texts(fates.tolist()))
