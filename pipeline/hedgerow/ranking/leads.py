"""Chooses the columns by which a staged exclusion's rows are kept together."""

from hedgerow.ranking.pipeline import Pipeline

# A user's rows are gone through for each block of items, and an item's for each block of users, which is smaller.
MOST_ITEMS_A_USER = 64


def leading_columns(pipeline: Pipeline, input_row_count: int) -> set[str]:
    """The group; or with a catalogue all the columns of one side, which is the users' unless they are very few."""
    catalogue = pipeline.catalogue
    if catalogue is None:
        return {pipeline.result.group} if pipeline.result and pipeline.result.group else set()
    has_few_users = catalogue.rows > MOST_ITEMS_A_USER * input_row_count
    names = set(catalogue.shape.columns if has_few_users else pipeline.needed_columns)
    for lookup in pipeline.lookups:
        if names.issuperset(lookup.shape.key.ours):
            names.update(lookup.shape.columns)
    for name, expression in pipeline.derived.items():
        if names.issuperset(expression.names):
            names.add(name)
    return names
