"""Finds the leaf that a row reaches in each tree, by scoring a model whose leaves hold their own numbers."""

from dataclasses import replace

import numpy as np

from hedgerow.engines.linear import leaf_finder
from hedgerow.errors import ConfigError
from hedgerow.forests.forest import Finish, Link
from hedgerow.predict.models import LoadedModel
from hedgerow.ragged import counting_within

LARGEST_IN_FLOAT32 = 1 << 24


def leaf_numbering(model: LoadedModel) -> LoadedModel:
    """Returns a model with an output for each tree, whose raw score is the trainer's number for the row's leaf."""
    assert model.as_loaded, "the model was kept only to score"
    forest = model.as_loaded
    trees = forest.trees
    if len(forest.link.members) > 1:
        raise ConfigError(f"model {model.name}: it is the mean of several calibrated models; take each one's leaves")
    if forest.leaf_records and forest.leaf_records.numbers is not None:
        numbers = forest.leaf_records.numbers[: len(trees.leaves)]
    else:
        numbers = counting_within(trees.leaf_count)
    dtype = np.float32 if numbers.max() <= LARGEST_IN_FLOAT32 else np.float64
    numbering = replace(
        forest,
        trees=replace(leaf_finder(trees), leaves=numbers.astype(dtype)[:, None]),
        start=np.zeros(len(trees), dtype),
        finish=Finish(),
        link=Link(),
        positive_class=None,
    )
    return LoadedModel(model.name, numbering, raw=True)
