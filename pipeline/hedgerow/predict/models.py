"""Reads a model and applies its keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hedgerow.config.job_file import ModelOptions
from hedgerow.errors import ConfigError, Problems
from hedgerow.forests.forest import Forest
from hedgerow.forests.formats import read_forest
from hedgerow.predict import model_keys as apply
from hedgerow.predict.crosscheck import crosscheck
from hedgerow.predict.download import local_copy
from hedgerow.ranking.predictor import LoadedModel
from hedgerow.tables.urls import Url


def fetch_forest(source: Any, trust_pickle: bool) -> Forest:
    """From a path, a URL or a live object."""
    if not isinstance(source, Url):
        return read_forest(source, trust_pickle, check=crosscheck)
    with local_copy(source) as copy:
        return read_forest(copy, trust_pickle, shown_as=source, check=crosscheck)


def load_member(name: str, source: Any, options: ModelOptions) -> LoadedModel:
    forest = fetch_forest(source, options.trust_pickle)
    with about_model(name):
        forest = apply.with_rounds(forest, options.rounds)
        if options.features is not None:
            forest = apply.with_feature_list(forest, options.features)
        forest = apply.with_categories(apply.with_renames(forest, options.rename), options.categories)
        forest = apply.with_marker(apply.with_fills(forest, options.fill), options.missing)
        if options.output is not None and options.output >= forest.outputs:
            raise ConfigError(f"`output` is {options.output}, but its outputs are numbered 0 to {forest.outputs - 1}")
    return LoadedModel(name, forest, options.raw, options.output)


@contextmanager
def about_model(name: str) -> Iterator[None]:
    """Says which model each error is about."""
    found, named = Problems(), Problems()
    with found.gather():
        yield
    for error in found.errors:
        named.add(type(error)(f"model {name}: {error}"))
    named.raise_any()
