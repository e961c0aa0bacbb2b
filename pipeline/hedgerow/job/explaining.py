"""Follows one user's candidates through a job, for `hedgerow explain`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import from_numpy, from_texts, plain_type, rows_where, to_numpy
from hedgerow.errors import ConfigError, DataError
from hedgerow.features.keys import as_key
from hedgerow.job.preflight import Plan
from hedgerow.ranking.layout import ALL, RANK
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import survivors
from hedgerow.storage.footers import KeyRange
from hedgerow.storage.partitions import pieces_within
from hedgerow.storage.reading import read_batches

FATE = "fate"


def explain(plan: Plan, types: Mapping[str, str], user: str) -> pa.Table:
    """Every candidate with its scores and its fate, best first. Rows that a cascade cuts are finished here too."""
    scoring, layout = plan.scoring, plan.scoring.layout
    if layout.group is None:
        raise ConfigError("explain needs input.group, to find the user by")
    group, kind = layout.group, scoring.types[layout.group]
    try:
        key = from_texts([user]).cast(plain_type(kind))
    except pa.ArrowException:
        raise ConfigError(f"--group: '{user}' is not a value of {group}, which is {kind}") from None
    if layout.cascade:
        scoring = replace(scoring, layout=replace(layout, cascade=replace(layout.cascade, sampled_share=1)))

    scored, dropped = [], []
    for piece in pieces_within(plan.input.footers, KeyRange.of(key)):
        for batch in read_batches(piece, scoring.needed_columns, (), types):
            if batch := rows_where(batch, to_numpy(pc.is_in(as_key(group, batch[group], kind, may_be_null=True), key))):
                candidates = scoring.select(batch, Tally())
                scored.append(scoring.rows(candidates, Tally(), calibrate=False))
                out = rows_where(batch, ~candidates.passed)
                own = {
                    name: as_key(name, out[name], scoring.types[name], True)
                    for name in layout.keys
                    if name in out.schema.names
                }
                dropped.append(pa.table(own).append_column(FATE, from_texts(["filtered out"] * len(out))))
    if not scored:
        raise DataError(f"no candidate has the {group} {user}")

    rows = pa.concat_tables(scored).sort_by(layout.order())
    survived = survivors(rows, layout)
    ranks = np.cumsum(survived)
    fates = np.select([~survived, ranks > (layout.k or ALL)], ["cut by the cascade", "below the top k"], "kept")
    rank = pc.if_else(from_numpy(survived), from_numpy(ranks), pa.nulls(len(rows), pa.int64()))
    rows = rows.add_column(len(layout.keys), RANK, rank) if layout.k else rows
    rows = rows.append_column(FATE, from_texts(fates.tolist()))
    return pa.concat_tables([rows, *dropped], promote_options="default").drop_columns(group)
