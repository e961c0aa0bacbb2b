"""Reads a model from a path, a URL or a live object, and applies its keys."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hedgerow.config.job_file import ModelOptions
from hedgerow.errors import ConfigError
from hedgerow.forests.forest import Forest
from hedgerow.forests.formats import read_forest, read_with_digest
from hedgerow.predict import model_keys
from hedgerow.predict.crosscheck import crosscheck
from hedgerow.predict.download import local_copy
from hedgerow.predict.models import LoadedModel, about_model
from hedgerow.tables.urls import Location, Url


def fetch_forest(source: Any, trust_pickle: bool) -> Forest:
    """The forest just as it was saved. A live or unpickled model is first tried against it."""
    return _fetch(read_forest, source, trust_pickle)


def fetch_with_digest(location: Location, trust_pickle: bool) -> Forest:
    """As `fetch_forest`, with the `sha256` by which a job knows the model."""
    return _fetch(read_with_digest, location, trust_pickle)


def _fetch(read: Callable[..., Forest], source: Any, trust_pickle: bool) -> Forest:
    if not isinstance(source, Url):
        return read(source, trust_pickle, check=crosscheck)
    with local_copy(source) as copy:
        return read(copy, trust_pickle, shown_as=source, check=crosscheck)


def with_keys(name: str, forest: Forest, keys: ModelOptions) -> LoadedModel:
    with about_model(name):
        forest = model_keys.with_rounds(forest, keys.rounds)
        if keys.features is not None:
            forest = model_keys.with_feature_list(forest, keys.features)
        forest = model_keys.with_renames(forest, keys.rename)
        forest = model_keys.with_categories(forest, keys.categories)
        forest = model_keys.with_fills(forest, keys.fill)
        forest = model_keys.with_marker(forest, keys.missing)
        if keys.output is not None and keys.output >= forest.outputs:
            raise ConfigError(f"`output` is {keys.output}, but its outputs are numbered 0 to {forest.outputs - 1}")
    return LoadedModel(name, replace(forest, leaf_records=None), keys.raw, keys.output, as_loaded=forest)
