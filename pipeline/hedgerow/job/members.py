"""Applies a model's keys to its forest."""

from collections.abc import Iterator
from contextlib import contextmanager

from hedgerow.errors import ConfigError, Problems
from hedgerow.features.names import with_categories, with_feature_list, with_renames
from hedgerow.forests.forest import Forest
from hedgerow.job.schema import ModelOptions
from hedgerow.ranking.predictor import Member


def make_member(forest: Forest, options: ModelOptions) -> Member:
    if options.features is not None:
        forest = with_feature_list(forest, options.features)
    forest = with_categories(with_renames(forest, options.rename), options.categories)
    if options.output is not None and options.output >= forest.outputs:
        raise ConfigError(f"`output` is {options.output}, but its outputs are numbered 0 to {forest.outputs - 1}")
    return Member(forest, options.raw, options.output)


@contextmanager
def about_model(name: str) -> Iterator[None]:
    """Says which model each error is about."""
    found, named = Problems(), Problems()
    with found.gather():
        yield
    for error in found.errors:
        named.add(type(error)(f"model {name}: {error}"))
    named.raise_any()
