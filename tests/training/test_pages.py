"""Pages that share two bytes are counted as if each had a byte of its own."""

import numpy as np
import pytest

from hedgerow.bins.search import MISSING
from hedgerow.training.cpu_counter import CpuCounter
from hedgerow.training.histograms import BINS, NODE, Scales
from hedgerow.training.pages import HOME, ONE_BYTE, TWO_BYTES, plain_homes
from hedgerow.training.threads import training_threads

ROWS = 3000
PAGES = [(2, 0), (2, 1), (2, 2), (2, 3), (4, 0), (4, 1)]
HOMES = np.array([(0, 0, ONE_BYTE, 255), (1, 0, ONE_BYTE, 255), *[(*page, TWO_BYTES, 255) for page in PAGES]], HOME)


@pytest.mark.parametrize("threads", [1, 7])
@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("features", [list(range(8)), [1], [3, 4], [1, 2, 5, 6]], ids=len)
def test_sums_are_those_of_a_byte_for_each_page(features, classes, threads):
    rng = np.random.default_rng(0)
    bins = rng.integers(0, BINS, (ROWS, 8), np.uint8)
    bins[:, 3] = rng.choice([0, 1, 2, 3, MISSING], ROWS)
    bins[:, 5] = rng.choice([0, 1, MISSING], ROWS)
    bins[:, 2::2] %= MISSING  # a page has a bin for each of 255 categories
    spelt_out = bins.copy()
    for feature, (column, page) in enumerate(PAGES, 2):
        spelt_out[:, feature] = np.where(bins[:, column + 1] == page, bins[:, column], MISSING)
    gradients = rng.exponential(size=(ROWS, 2)).astype(np.float32)
    gradients[:, 0] = rng.integers(0, classes, ROWS) if classes else rng.normal(size=ROWS)
    order = rng.permutation(ROWS).astype(np.uint32)
    nodes = np.zeros(3, NODE)
    nodes["first"] = [0, 9, 9]
    nodes["last"] = [1, 9, ROWS]
    nodes["slot"] = [3, 0, 1]

    def counted_by(counter):
        pool = np.full((4, len(features), BINS, (classes or 1) + 1), -1)
        with training_threads(1):
            counter.start_tree(gradients, Scales.of(np.abs(gradients).sum(axis=0), ROWS))
            counter.count(nodes, order, np.array(features), pool)
        return pool

    paged = counted_by(CpuCounter(bins, threads, HOMES))
    np.testing.assert_array_equal(paged, counted_by(CpuCounter(spelt_out, threads, plain_homes([255] * 8))))
