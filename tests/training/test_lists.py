"""NDCG and LambdaRank's gradients, against the same worked out pair by pair."""

from itertools import pairwise, permutations
from types import SimpleNamespace

import numpy as np
import pytest

from hedgerow.training import lists
from hedgerow.training.dataset import Dataset
from hedgerow.training.lists import Lists
from hedgerow.training.threads import training_threads
from tests.support.rankings import ndcg_of_each

SIZES = [1, 2, 7, 8, 9, 15, 16, 17, 3, 31, 32, 33, 100, 5, 300]
STARTS = np.cumsum([0, *SIZES])
USERS = np.repeat(np.arange(len(SIZES)), SIZES)


def lists_of(labels, starts=STARTS, weights=None, k=10):
    spec = SimpleNamespace(top_k=k, input=None)
    return Lists(spec, Dataset(None, np.array(labels, np.float32), weights, np.asarray(starts)), "the input")


def measured(ranked, scores):
    gradients = np.full((len(scores), 2), np.nan, np.float32)
    with training_threads(2) as threads:
        loss, sizes = ranked.measure(np.array(scores, float), gradients, threads)
        assert ranked.measure(np.array(scores, float), None, threads)[0] == loss
    np.testing.assert_allclose(sizes, np.abs(gradients).sum(axis=0, dtype=float))
    return 1 - loss, gradients


def plain_gradients(labels, scores, k, leaders):
    discounts = 1 / np.log2(np.arange(len(labels)) + 2)
    ideal = np.sort(labels)[::-1][:k] @ discounts[:k]
    discounts[leaders:] = 0
    discount = discounts[np.argsort(np.argsort(-scores))]
    gap = scores[:, None] - scores
    stake = np.maximum(labels[:, None] - labels, 0) * np.abs(discount[:, None] - discount) / (np.abs(gap) + 0.01)
    wrong = 1 / (1 + np.exp(gap))
    push = stake * wrong / (ideal or 1)
    bend = push * (1 - wrong)
    size = 2 * push.sum()
    factor = np.log2(1 + size) / size if size else 0
    return np.column_stack([push.sum(axis=1) - push.sum(axis=0), bend.sum(axis=1) + bend.sum(axis=0)]) * factor


@pytest.mark.parametrize(("k", "leaders"), [(1, 16), (10, 16), (40, 48), (1000, 300)])
def test_gradients_are_the_sums_over_pairs(k, leaders, monkeypatch):
    monkeypatch.setattr(lists, "CHUNK_ROWS", 50)
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 0, 0, 1, 2.5], len(USERS)) * (USERS != 3)
    scores = rng.normal(size=len(USERS))
    weights = rng.integers(0, 4, len(SIZES)).astype(np.float32)
    ndcg, gradients = measured(lists_of(labels, weights=weights[USERS], k=k), scores)
    expected = [plain_gradients(labels[a:b], scores[a:b], k, leaders) for a, b in pairwise(STARTS)]
    np.testing.assert_allclose(gradients, np.vstack(expected) * weights[USERS, None], rtol=1e-3, atol=1e-6)
    each = ndcg_of_each(USERS, labels, scores, k)
    assert ndcg == pytest.approx(np.average(each, weights=weights[each.index]), rel=1e-12)


@pytest.mark.parametrize("k", [3, 10, 26])
@pytest.mark.parametrize("values", [[0.0], [-0.0, 0.0, -1], [-2, 0.5, 3, 4, 5, 6, 7], [-1e20, 0, 1e20]], ids=str)
def test_tied_rows_count_as_their_mean_even_with_the_best_first(values, k):
    rng = np.random.default_rng(0)
    labels = np.concatenate([np.sort(rng.integers(0, 3, size))[::-1] for size in SIZES])
    scores = rng.choice(values, len(USERS))
    ndcg, gradients = measured(lists_of(labels, k=k), scores)
    assert ndcg == pytest.approx(ndcg_of_each(USERS, labels, scores, k).mean(), rel=1e-12)
    assert np.isfinite(gradients).all()


def test_chance_is_the_mean_and_spread_over_every_order():
    ranked = lists_of([2, 0, 1, 0, 1, 3, 0, 0], starts=[0, 4, 6, 8], k=3)
    every = [measured(ranked, [*a, *b, 0, 1])[0] for a in permutations(range(4)) for b in permutations(range(2))]
    assert ranked.ndcg_by_chance() == pytest.approx((np.mean(every), np.std(every)))


def test_one_user_may_have_a_million_rows():
    """All their pairs would take many minutes."""
    labels = np.arange(1_000_000) % 3
    ndcg, gradients = measured(lists_of(labels, starts=[0, len(labels)]), labels)
    assert ndcg == pytest.approx(1)
    assert (gradients[labels < 2, 0] < 0).all()
