"""LightGBM reads the trainer's models, and scores them to the same bits."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

import hedgerow
from hedgerow.training import tree_fields
from tests.support.exact import assert_same_bits, rows_on_splits
from tests.support.trainer import FRAME, LABELS, OBJECTIVES, POLICIES, booster_of, splits_of, text_of
from tests.support.training import WORDS, mixed_task

CATEGORIES = dict.fromkeys(["word", "shop", "flag"], "category")


@POLICIES
@OBJECTIVES
def test_lightgbm_loads_the_model_and_gives_our_bits(objective, grow, space):
    labels = LABELS[objective]
    trained = space.train(FRAME.assign(y=labels), objective, grow=grow, input={"categorical": "shop"})
    booster = booster_of(trained)
    model = hedgerow.load_model(trained.output)
    fresh = mixed_task(500, seed=1, words=[*WORDS, "日本", "new", None])[0].replace({"shop": {3: 4}})
    for data in FRAME, fresh, rows_on_splits(model.loaded.forest, 2000):
        theirs = booster.predict(data if isinstance(data, np.ndarray) else data.astype(CATEGORIES), raw_score=True)
        assert_same_bits(model.predict(data, raw=True), theirs)
    # The loss comes from the binned rows, so this also shows that the file sends each row where training did.
    predicted = booster.predict(FRAME.astype(CATEGORIES))
    loss = np.mean((predicted - labels) ** 2) if objective == "regression" else log_loss(labels, predicted)
    assert trained.loss[-1] == pytest.approx(loss, rel=1e-9)
    assert {"word", "shop", "x", "page_views"} <= set(splits_of(trained).split_feature)


def test_trees_written_together_are_as_those_written_alone(space, monkeypatch):
    together = text_of(space)
    monkeypatch.setattr(tree_fields, "NODES_AT_ONCE", 1)
    assert text_of(space) == together
