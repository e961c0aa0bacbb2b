"""Rows for hedgerow's trainer, and ways to look at the models that it writes."""

from pathlib import Path

import lightgbm
import numpy as np
import pytest

from tests.support.jobs import candidates
from tests.support.training import WORDS, classes, mixed_task

FRAME, SIGNAL = mixed_task(3000, words=[*WORDS, "日本", 'a"b'])
LABELS = {"regression": SIGNAL, "binary": classes(SIGNAL), "multiclass": classes(SIGNAL, 3)}
POLICIES = pytest.mark.parametrize("grow", ["depthwise", "symmetric", "tree"])
OBJECTIVES = pytest.mark.parametrize("objective", LABELS)
CLICKS = candidates([30] * 20).assign(y=lambda rows: (rows.a > 1) ^ (rows.country == "FR"))


def booster_of(trained):
    """Loads a training's model with LightGBM."""
    return lightgbm.Booster(model_file=trained.output)


def splits_of(trained):
    """Gives a frame with a row for each split of a training's model."""
    nodes = booster_of(trained).trees_to_dataframe()
    return nodes[nodes.split_feature.notna()]


def text_of(space, objective="binary", **keys):
    """Trains deep trees on weighted rows, and gives the model's text."""
    frame = FRAME.assign(y=LABELS[objective], w=np.random.default_rng(0).exponential(size=len(FRAME)))
    return Path(space.train(frame, objective, input={"weight": "w"}, depth=7, min_rows=3, **keys).output).read_text()
