"""Describes a model."""

import numpy as np

from hedgerow.display import Facts
from hedgerow.engines.registry import Costs
from hedgerow.errors import some_of
from hedgerow.forests.forest import Column, Forest
from hedgerow.ranking.predictor import LoadedModel

JOB_BATCH_ROWS = 65536


def describe_model(forest: Forest, most_features: int | None = None) -> Facts:
    trees, rounds = forest.trees, len(forest.round_ends)
    best = f", of which it uses the best {forest.best_rounds:,}" if forest.best_rounds else ""
    shape = f"up to {trees.leaf_count.max():,} {'linear ' * bool(trees.linear)}leaves and depth {len(trees.levels())}"
    used = set(forest.used_columns)
    facts = {
        "library": forest.library,
        "trees": f"{len(trees):,} in {rounds:,} rounds{best}; {shape}",
        "outputs": f"{forest.outputs}, summed in {forest.start.dtype}",
        "link": f"not known, since {forest.link_doubt}; it needs `raw: true`"
        if forest.link_doubt
        else forest.link.function.replace("_", " "),
        "engine": f"{Costs.of(trees).likely_engine(JOB_BATCH_ROWS)}, by estimate; a job measures",
        "features": f"{len(forest.columns):,}, of which the trees test {len(used):,}"
        + ("" if forest.named else "; unnamed, so a job must list them as `features`"),
    }
    has_sets = {forest.features[at].columns[0] for at in np.unique(trees.feature[np.isnan(trees.threshold)])}
    likely = {loose.likely: loose.values for loose in forest.loose_categories}
    kinds = [
        (
            f"  {column.name}",
            _kind(column, column.categories or likely.get(at), at in has_sets) if at in used else "not tested",
        )
        for at, column in enumerate(forest.columns[:most_features])
    ]
    more = [("  ...", f"{len(forest.columns) - len(kinds):,} more")] if len(kinds) < len(forest.columns) else []
    return [*facts.items(), *kinds, *more]


def describe_member(member: LoadedModel) -> str:
    forest = member.forest
    gives = "raw score" if member.raw else f"{forest.link.function} link"
    return f"{forest.library}, {len(forest.trees):,} trees on {len(forest.used_columns):,} columns, {gives}"


def _kind(column: Column, categories: tuple[object, ...] | None, has_sets: bool) -> str:
    if column.list_is_lost:
        kind = "category; its list is damaged, so give `categories`"
    elif column.list_is_unknown:
        kind = "category; it has no list, so `categories` must give one, or say `codes`"
    elif categories:
        kind = f"category: {some_of(map(repr, categories))}"
    else:
        kind = "category, by hash" if column.hashed else "category code" if has_sets else "number"
    return kind + ("; a null needs `fill`" if column.needs_value else "")
