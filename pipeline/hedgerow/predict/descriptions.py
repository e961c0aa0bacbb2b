"""Describes a model to its user, in full or in one line."""

import numpy as np

from hedgerow.display import Facts
from hedgerow.engines.registry import Costs
from hedgerow.errors import some_of
from hedgerow.features.columns import knows_its_values
from hedgerow.forests.forest import Column, Forest
from hedgerow.predict.models import LoadedModel

JOB_BATCH_ROWS = 65536


def describe_model(forest: Forest, most_features: int | None = None) -> Facts:
    """Returns labelled facts about a model, and then a line for each column, or for just the first `most_features`."""
    features = f"{len(forest.columns):,}, of which the trees test {len(forest.used_columns):,}"
    if not forest.named:
        features += "; unnamed, so a job must list them as `features`"
    return [
        ("library", forest.library),
        ("trees", _describe_trees(forest)),
        ("outputs", f"{forest.outputs}, summed in {forest.start.dtype}"),
        ("link", _describe_link(forest)),
        ("engine", f"{Costs.of(forest.trees).likely_engine(JOB_BATCH_ROWS)}, by estimate; a job measures"),
        ("features", features),
        *_describe_columns(forest, most_features),
    ]


def one_line_description(member: LoadedModel) -> str:
    """Describes a loaded model in one line."""
    forest = member.forest
    gives = "raw score" if member.raw else f"{_link_name(forest)} link"
    return f"{forest.library}, {len(forest.trees):,} trees on {len(forest.used_columns):,} columns, {gives}"


def _describe_trees(forest: Forest) -> str:
    trees = forest.trees
    size = f"{len(trees):,} in {len(forest.round_ends):,} rounds"
    if forest.best_rounds:
        size += f", of which it uses the best {forest.best_rounds:,}"
    leaves = "linear leaves" if trees.linear else "leaves"
    return f"{size}; up to {trees.leaf_count.max():,} {leaves} and depth {trees.depth()}"


def _describe_link(forest: Forest) -> str:
    if forest.link_doubt:
        return f"not known, since {forest.link_doubt}; it needs `raw: true`"
    return _link_name(forest).replace("_", " ")


def _link_name(forest: Forest) -> str:
    return "calibrated" if forest.link.members else forest.link.function


def _describe_columns(forest: Forest, most: int | None) -> Facts:
    used = set(forest.used_columns)
    splits = forest.trees.splits
    features_with_sets = np.unique(splits.feature[np.isnan(splits.threshold)])
    columns_with_sets = {forest.features[feature].columns[0] for feature in features_with_sets}
    readings: dict[int, Column] = {}
    for source, reading in forest.inputs:  # of the ways in which a pipeline reads a column, one with a list says most
        if source not in readings or knows_its_values(reading):
            readings[source] = reading
    likely_lists = {loose.likely: loose.values for loose in forest.loose_categories}
    facts = []
    for position, column in enumerate(forest.columns[:most]):
        if position in used:
            as_read = readings.get(position, column)
            categories = as_read.categories or likely_lists.get(position)
            has_sets = position in columns_with_sets and not forest.inputs
            description = _describe_column(as_read, categories, has_sets=has_sets)
        else:
            description = "not tested"
        facts.append((f"  {column.label}", description))
    if left_out := len(forest.columns) - len(facts):
        facts.append(("  ...", f"{left_out:,} more"))
    return facts


def _describe_column(column: Column, categories: tuple[object, ...] | None, *, has_sets: bool) -> str:
    if column.list_is_lost:
        kind = "category; its list is damaged, so give `categories`"
    elif column.list_is_unknown:
        kind = "category; it has no list, so `categories` must give one, or say `codes`"
    elif categories:
        kind = f"category: {some_of(map(repr, categories))}"
    elif column.hashed:
        kind = "category, by hash"
    elif has_sets:
        kind = "category code"
    else:
        kind = "number"
    return f"{kind}; a null needs `fill`" if column.needs_value else kind
