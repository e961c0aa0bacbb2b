"""Boosting: its steps, its weights and when it stops."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import hedgerow
from tests.support.trainer import CLICKS, FRAME, LABELS, OBJECTIVES, POLICIES, booster_of
from tests.support.training import classes, mixed_task


def test_boosting_is_lightgbms_where_the_bins_are_exact(space):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(1, 20, (4000, 4))).add_prefix("f")
    signal = np.sin(rows.f0) + rows.f1 * rows.f2 / 100 + rng.normal(size=len(rows))
    tasks = {"regression": signal, "binary": classes(signal - 1), "multiclass": classes(signal, 3)}
    for objective, labels in tasks.items():
        options = {"objective": objective, "num_class": 3 if objective == "multiclass" else 1, "verbose": -1}
        options |= {"max_depth": 2, "lambda_l2": 1, "min_data_in_leaf": 1}
        theirs = lightgbm.train(options, lightgbm.Dataset(rows, labels), 12).predict(rows, raw_score=True)
        ours = booster_of(space.train(rows.assign(y=labels), objective, depth=2, min_rows=1))
        np.testing.assert_allclose(ours.predict(rows, raw_score=True), theirs, rtol=0, atol=1e-6)


def test_weight_counts_as_so_many_rows(space):
    frame = FRAME[["flag"]].assign(x=FRAME.x.round(1), y=LABELS["binary"], w=np.arange(len(FRAME)) % 3)
    weighted = booster_of(space.train(frame, "binary", input={"weight": "w"}, min_rows=1, depth=2))
    repeated = booster_of(
        space.train(frame.loc[frame.index.repeat(frame.w)].drop(columns="w"), "binary", min_rows=1, depth=2)
    )
    rows = frame[frame.w > 0][["flag", "x"]].astype({"flag": "category"})
    np.testing.assert_allclose(weighted.predict(rows), repeated.predict(rows), rtol=1e-6)


@OBJECTIVES
def test_perfect_fit_stays_finite(objective, space):
    frame = pd.DataFrame({"x": [0, 1] * 5, "y": [0, 1] * 5})
    trained = space.train(frame, objective, trees=900, learning_rate=1, l2=0, min_rows=1)
    predicted = hedgerow.load_model(trained.output).predict(frame).reshape(10, -1)[:, -1]
    np.testing.assert_allclose(predicted, frame.y, rtol=0, atol=1e-12)


@POLICIES
def test_nothing_to_learn_gives_the_mean(grow, space):
    trained = space.train(pd.DataFrame({"x": [1.0], "y": [2.5]}), "regression", grow=grow)
    assert hedgerow.load_model(trained.output).predict(np.zeros((1, 1))) == booster_of(trained).predict([[0]]) == [2.5]


def test_validation_stops_early_and_keeps_the_best_rounds(space):
    held_out, signal = mixed_task(1000, seed=1)
    held_out.assign(y=classes(signal)).to_parquet(space.folder / "held.parquet")
    keys = {"trees": 500, "learning_rate": 0.5, "validation": {"path": space.folder / "held.parquet", "patience": 7}}
    trained = space.train(FRAME.assign(y=LABELS["binary"]), "binary", **keys)
    assert booster_of(trained).num_trees() == np.argmin(trained.validation_loss) + 1 == len(trained.loss) - 7
    loss = log_loss(classes(signal), hedgerow.load_model(trained.output).predict(held_out))
    assert loss == pytest.approx(min(trained.validation_loss), rel=1e-9)


def test_validation_with_a_class_that_the_input_lacks(space):
    CLICKS.assign(y=5).to_parquet(space.folder / "held.parquet")
    with pytest.raises(hedgerow.DataError, match="class 5"):
        space.train(CLICKS, "multiclass", validation=space.folder / "held.parquet")
