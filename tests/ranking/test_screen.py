"""Screening by rough sums drops most rows, and never changes a result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.features import extractor
from hedgerow.forests.forest import Finish, Link
from hedgerow.frames import in_memory
from hedgerow.frames.model import Model
from hedgerow.predict.models import LoadedModel
from hedgerow.predict.rough import rough_models
from hedgerow.ranking.steps import screen
from tests.support.jobs import assert_same_rows, plain_top_k
from tests.support.random_trees import FEATURES, forest_of, random_tree, staircase

NAMES = [f"x{column}" for column in range(FEATURES)]


@pytest.fixture
def remaining(monkeypatch):
    """Screens every batch, and lists the share of its rows that each kept."""
    shares = []
    apply = screen.Screen.apply

    def counted(step, batch, tally):
        rows = len(batch)
        apply(step, batch, tally)
        shares.append(len(batch) / max(rows, 1))

    monkeypatch.setattr(screen.Screen, "apply", counted)
    monkeypatch.setattr(screen.Screen, "_would_pay", lambda step, batch: True)
    monkeypatch.setattr(screen, "FEWEST_ROWS", 0)
    monkeypatch.setattr(in_memory, "LARGE_FRAME_ROWS", 0)
    return shares


def random_tree_with(rng, scale, mean=0.0):
    """A tree whose leaves are spread that widely about the mean."""
    tree = random_tree(rng, rng.integers(1, 20), rng.normal(size=50))
    return replace(tree, leaves=mean + scale * rng.normal(size=tree.leaves.shape))


def forest_with(rng, scales, mean=0.0, **fields):
    return replace(forest_of([random_tree_with(rng, scale, mean) for scale in scales]), **fields)


def draw_rows(rng, sizes, item_count=10**9):
    rows = pd.DataFrame(rng.normal(size=(sum(sizes), FEATURES)), columns=NAMES)
    return rows.assign(user=np.repeat(np.arange(len(sizes)), sizes), item=rng.integers(item_count, size=len(rows)))


def assert_ranks_exactly(forest, rows, k, ranked_rows=None, **tables):
    model = Model(LoadedModel("m", forest))
    scores = model.predict(rows[NAMES], engine="flat")
    ranker = hedgerow.Ranker({"m": model}, **tables)
    ours = ranker.top_k(rows if ranked_rows is None else ranked_rows, k, "user", "item").astype({"item": int})
    assert_same_rows(ours, plain_top_k(rows[["user", "item"]].assign(score=scores, m=scores), k))


ORDINARY = [0.3] * 40
FORESTS = {
    "ordinary": {"scales": ORDINARY, "link": Link("sigmoid")},
    "a large mean": {"scales": ORDINARY, "mean": 1e5},
    "scaled and shifted": {"scales": ORDINARY, "finish": Finish(2.5, 40, np.array([-3.0])), "link": Link("exp")},
}
HARD_FORESTS = {
    "differences that rounding loses": {"scales": [1] + [1e-8] * 30},
    "differences about as large as its errors": {"scales": [1, 1] + [1e-3] * 30},
    "a link that flattens out at 1": {"scales": [30] * 10, "link": Link("sigmoid")},
    "a link that flattens out at 0": {"scales": [1] * 10, "mean": -76, "link": Link("exp")},
    "a floor": {"scales": ORDINARY, "link": Link(floor=4)},
    "a step": {"scales": ORDINARY, "link": Link("step")},
    "a falling link": {"scales": ORDINARY, "link": Link("sigmoid", slope=-1)},
    "a bias that swamps the sum": {"scales": ORDINARY, "finish": Finish(bias=np.array([1e16]))},
    "differences that the exact sum loses": {"scales": ORDINARY, "mean": 1e13},
    "tiny leaves": {"scales": [1e-45] * 10},
    "leaves too small to have a unit": {"scales": [1e-320] * 10},
    "huge leaves": {"scales": [1e39] * 10},
    "leaves whose sum may overflow": {"scales": [1e306] * 10},
    "equal leaves": {"scales": [0] * 3, "mean": 1},
}


@pytest.mark.parametrize("name", FORESTS)
def test_few_rows_remain(name, remaining):
    rng = np.random.default_rng(0)
    assert_ranks_exactly(forest_with(rng, **FORESTS[name]), draw_rows(rng, [2000, 3, 1000]), k=10)
    assert remaining[-1] < 0.02


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", [*FORESTS, *HARD_FORESTS])
def test_no_result_changes(name, seed, remaining):
    rng = np.random.default_rng(seed)
    forest = forest_with(rng, **(FORESTS | HARD_FORESTS)[name])
    rows = draw_rows(rng, rng.integers(1, 900, 12), item_count=[10**9, 300, 12][seed])
    assert_ranks_exactly(forest, rows.sample(frac=1, random_state=seed) if seed else rows, k=int(rng.integers(1, 30)))
    assert remaining


def test_an_outlying_leaf_brings_in_the_finer_model(remaining, monkeypatch):
    monkeypatch.setattr(extractor, "MOST_BATCH_ROWS", 2000)
    rng = np.random.default_rng(0)
    stump = staircase(1, lambda nodes: nodes < 0)
    outlier = replace(stump, threshold=np.array([9.0]), leaves=np.array([[0], [5000.0]]))
    forest = forest_of([*(random_tree_with(rng, 0.3) for _ in ORDINARY), outlier])
    assert_ranks_exactly(forest, draw_rows(rng, [2000] * 4), k=10)
    assert max(remaining) > screen.MOST_CLOSE_ROWS
    assert min(remaining) < 0.02


def test_a_catalogue_is_screened(remaining):
    rng = np.random.default_rng(0)
    users = draw_rows(rng, [1] * 9)[["user", *NAMES[:2]]]
    items = draw_rows(rng, [3000])[["item", *NAMES[2:]]]
    pairs = users.merge(items, how="cross")
    assert_ranks_exactly(forest_with(rng, ORDINARY), pairs, 5, ranked_rows=users, catalogue=items)
    assert max(remaining) < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_the_rough_sum_is_within_its_bound(seed):
    rng = np.random.default_rng(seed)
    exact = LoadedModel("m", forest_with(rng, 10.0 ** rng.integers(-3, 3, 200), mean=rng.choice([0, 50])))
    rows = draw_rows(rng, [2000])[NAMES]
    coarse, fine = rough_models(exact)
    for rough in coarse, fine:
        errors = Model(rough.model).predict(rows).astype(float) + rough.offset - Model(exact).predict(rows) / rough.unit
        assert rough.error / 100 < np.abs(errors).max() <= rough.error
