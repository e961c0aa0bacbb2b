"""At every level, each row is in the node that the tree's splits send it to."""

import numpy as np
import pytest

from hedgerow.bins.search import MISSING
from hedgerow.training.draws import RowDraw
from hedgerow.training.growing_tree import GrowingTree
from hedgerow.training.pages import HOME, ONE_BYTE, TWO_BYTES
from hedgerow.training.row_order import FEWEST_CHUNK_ROWS, MOST_CHUNK_ROWS, RowOrder
from hedgerow.training.threads import training_threads

LEVELS = 7
HOMES = np.array([(0, 0, ONE_BYTE, 255), (1, 0, ONE_BYTE, 255), (6, 0, TWO_BYTES, 255), (6, 1, TWO_BYTES, 255)], HOME)


def draw_splits(rng, tree, first, last):
    """Splits most of a level's nodes, some with all their bins on one side. Gives the tree's new size."""
    size = last
    for number in range(first, last):
        if number < 3 or rng.random() < 0.85:
            goes_right = rng.random(256) < (0.5 if number < 3 else rng.choice([0, 0.02, 0.5, 0.5, 0.5, 1]))
            words = np.packbits(goes_right, bitorder="little").view(np.uint64)
            tree.splits[number] = words, rng.integers(len(HOMES)), size, 0
            size += 2
    tree.splits["left"][last:size] = np.arange(last, size)
    return size


@pytest.mark.parametrize(
    ("rows", "depth", "width"),
    [(1, LEVELS, 8), (65, LEVELS, 8), (2 * FEWEST_CHUNK_ROWS, LEVELS, 72), (MOST_CHUNK_ROWS + 3, 64, 8)],
)
def test_rows_are_listed_and_scored_by_their_nodes(rows, depth, width):
    rng = np.random.default_rng(rows)
    bins = rng.integers(0, 256, (rows, width), np.uint8)
    bins[:, 7] = rng.choice([0, 1, MISSING], rows)
    pages = [np.where(bins[:, 7] == page, bins[:, 6], MISSING) for page in (0, 1)]
    feature_bins = np.column_stack([bins[:, :2], *pages])
    tree = GrowingTree.empty(2 ** (LEVELS + 1), channels=2)
    reached = np.zeros(rows, np.int64)
    first = 0
    last = 1
    with training_threads(2) as threads:
        row_order = RowOrder(bins, HOMES, depth, threads)
        for _ in range(LEVELS):
            tree.is_counted[:] = 0
            tree.is_counted[first:last] = rng.random(last - first) < 0.6
            counts = np.bincount(reached, minlength=last) * tree.is_counted[:last]
            tree.nodes["first"][:last] = tree.nodes["last"][:last] = np.cumsum(counts) - counts
            row_order.descend(tree, last, RowDraw(share=1.0, key=0))
            for number in np.flatnonzero(tree.is_counted):
                listed = row_order.order[tree.nodes["first"][number] : tree.nodes["last"][number]]
                np.testing.assert_array_equal(np.sort(listed), np.flatnonzero(reached == number))
            scores = np.full(rows, 0.5)
            row_order.add_values(np.arange(float(last)), scores)
            np.testing.assert_array_equal(scores, reached + 0.5)

            first, last = last, draw_splits(rng, tree, first, last)
            splits = tree.splits[reached]
            goes_right = np.unpackbits(tree.splits["goes_right"].view(np.uint8), axis=1, bitorder="little")
            reached = splits["left"] + goes_right[reached, feature_bins[np.arange(rows), splits["feature"]]]
