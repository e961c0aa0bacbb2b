"""The sample of scores is fair, however the rows come in parts."""

import numpy as np
import pytest

from hedgerow.ranking.tally import SAMPLED_SCORES, Tally


@pytest.fixture(autouse=True)
def seeded_lots(monkeypatch):
    random = np.random.default_rng(0)
    monkeypatch.setattr(np.random, "default_rng", lambda: random)


def sample_of(*parts):
    total = Tally()
    for scores in parts:
        tally = Tally()
        tally.sample_scores(scores)
        total.add(tally)
    return total.sample[:, 1]


def test_few_scores_are_all_sampled():
    scores = np.arange(50.0)
    assert sorted(sample_of(scores[:20], scores[:0], scores[20:])) == scores.tolist()


def test_parts_of_any_size_are_sampled_in_proportion():
    scores = np.arange(100_000.0)
    sample = sample_of(*np.split(scores, [*range(500, 25_001, 500), 30_000]))
    assert len(set(sample)) == SAMPLED_SCORES
    counts, _ = np.histogram(sample, bins=4, range=(0, len(scores)))
    assert counts == pytest.approx([SAMPLED_SCORES / 4] * 4, rel=0.12)
