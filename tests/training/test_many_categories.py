"""Columns with more categories than a byte has values."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import hedgerow
from hedgerow.training import grower
from tests.support.exact import assert_same_bits, rows_on_splits
from tests.support.rankings import ndcg_of_each
from tests.support.trainer import booster_of, splits_of
from tests.support.training import classes

SHOPS = 600
EFFECTS, SLOPES = np.random.default_rng(0).normal(size=(2, SHOPS))


def sales(rows, seed, common_share=0.0, slope=2):
    """Gives a frame and a signal. Each shop moves the signal, and has its own slope for `x`. Some are null or rare.

    Twenty shops have `common_share` of the rows, besides their part of the rest.
    """
    rng = np.random.default_rng(seed)
    shops = rng.integers(0, SHOPS, rows)
    x = rng.normal(size=rows)
    rare_names = rng.integers(1000, 9999, rows).astype(str)
    noise = rng.normal(size=rows)
    shops = np.where(rng.random(rows) < common_share, rng.integers(10, 30, rows), shops)
    names = pd.Series(shops.astype(str)).where(shops > 5).where(shops != 6, rare_names)
    return pd.DataFrame({"shop": names, "x": x}), EFFECTS[shops] + slope * SLOPES[shops] * x + noise


ROWS, SIGNAL = sales(15_000, seed=1)
FRESH, FRESH_SIGNAL = sales(5000, seed=2)
AS_CATEGORY = {"shop": "category"}


@pytest.mark.parametrize(
    ("objective", "grow"),
    [("regression", "depthwise"), ("multiclass", "symmetric"), ("binary", "tree"), ("ranking", "depthwise")],
)
def test_file_sends_rows_where_training_did_in_both_libraries(objective, grow, space):
    labels = SIGNAL if objective == "regression" else classes(SIGNAL, 2 if objective == "binary" else 3)
    with_branches = ROWS.shop.where(ROWS.index % 3 > 0, ROWS.shop + " branch")  # most have too few rows for a page
    rows = ROWS.assign(shop=with_branches, y=labels, user=ROWS.index % 500)
    keys = {"grow": grow, "depth": 4, "validation": {"where": "user < 100"}, "trees": 30, "learning_rate": 0.3}
    trained = space.train(rows, objective, {"group": "user"}, **keys)
    assert trained.features == ["shop", "x"]
    splits = splits_of(trained)
    assert set(splits.decision_type[splits.split_feature == "shop"]) == {"<=", "=="}

    booster = booster_of(trained)
    model = hedgerow.load_model(trained.output)
    assert_same_bits(model.predict(FRESH, raw=True), booster.predict(FRESH.astype(AS_CATEGORY), raw_score=True))
    on_splits = rows_on_splits(model.loaded.forest, 500)
    assert_same_bits(model.predict(on_splits, raw=True), booster.predict(on_splits, raw_score=True))

    held_out = rows[rows.user < 100]
    predicted = model.predict(held_out)
    if objective == "ranking":
        loss = 1 - ndcg_of_each(held_out.user, held_out.y, predicted).mean()
    elif objective == "regression":
        loss = np.mean((predicted - held_out.y) ** 2)
    else:
        loss = log_loss(held_out.y, predicted.clip(1e-15, 1 - 1e-15))
    assert trained.validation_loss[trained.rounds - 1] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize(("common_share", "slope"), [(0, 2), (0.4, 1), (0, 0)])
def test_accuracy_is_lightgbms(common_share, slope, space):
    """Most shops have 15 to 25 rows, and no order by their mean label tells anything of their slopes."""
    rows, signal = sales(15_000, 1, common_share, slope)
    fresh, fresh_signal = sales(20_000, 2, common_share, slope)
    options = {"objective": "binary", "max_depth": 6, "num_leaves": 64, "lambda_l2": 1, "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(rows.astype(AS_CATEGORY), signal > 0), 60)
    theirs = roc_auc_score(fresh_signal > 0, booster.predict(fresh.astype(AS_CATEGORY)))
    model = hedgerow.load_model(space.train(rows.assign(y=signal > 0), "binary", trees=60).output)
    ours = roc_auc_score(fresh_signal > 0, model.predict(fresh))
    print(f"hedgerow {ours:.4f}, LightGBM {theirs:.4f}")
    assert ours > 0.995 * theirs


@pytest.mark.parametrize(("objective", "grow"), [("regression", "symmetric"), ("binary", "tree")])
def test_pages_give_the_same_trees_when_counted_one_at_a_time(objective, grow, space, monkeypatch):
    rows = ROWS.assign(other=np.roll(ROWS.shop, 1), y=SIGNAL > 0)

    def text():
        return Path(space.train(rows, objective, grow=grow, depth=4, trees=8, feature_share=0.7).output).read_text()

    together = text()
    monkeypatch.setattr(grower, "POOL_BYTES", 1)
    assert text() == together


def test_held_out_labels_do_not_order_the_categories(space):
    texts = []
    for scale in 1, 2:
        rows = ROWS.assign(y=np.where(ROWS.index < 3000, scale * SIGNAL, SIGNAL), row=ROWS.index)
        texts.append(
            Path(space.train(rows, "regression", trees=1, validation={"where": "row < 3000"}).output).read_text()
        )
    assert texts[0] == texts[1]


def test_categories_that_are_noise_are_seldom_split(space):
    rows = ROWS.assign(shop=(ROWS.index % 200).astype(str), y=np.sin(5 * ROWS.x) + SIGNAL)
    assert (splits_of(space.train(rows, "regression", depth=4)).split_feature == "shop").mean() < 0.2


@pytest.mark.parametrize("objective", ["regression", "ranking"])
def test_places_do_not_give_a_rows_own_label_away(objective, space):
    """The labels are noise. In the ranking, each category is one user's, whose rows have excesses that sum to 0."""
    ids = np.arange(6000) // 6
    rows = pd.DataFrame({"user": ids, "name": ids.astype(str), "y": np.random.default_rng(1).random(len(ids))})
    trained = space.train(rows, objective, {"group": "user"}, depth=3)
    assert trained.loss[-1] > 0.97 * trained.loss[0]


def test_pages_are_learnt_from_beside_the_end_of_a_sheet(space):
    """With 31 columns, the next two bytes would lie in different sheets."""
    rows = ROWS.assign(y=SIGNAL)
    narrow = space.train(rows, "regression", grow="tree").loss
    constants = {f"constant{number}": 0 for number in range(29)}
    assert space.train(rows.assign(**constants), "regression", grow="tree").loss == narrow
