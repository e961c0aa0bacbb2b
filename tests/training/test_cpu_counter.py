"""The histograms are the plain sums of the rows' integers, however the work is shared."""

import numpy as np
import pytest

from hedgerow.bins.search import MISSING
from hedgerow.training.blocks import BLOCK_ROWS
from hedgerow.training.cpu_counter import CpuCounter
from hedgerow.training.histograms import BINS, NODE, Scales, row_integers
from hedgerow.training.packed_sums import COUNT_BITS, CURVATURE_BITS, GRADIENT_BITS
from hedgerow.training.pages import plain_homes
from hedgerow.training.threads import training_threads

ROWS = 5 * BLOCK_ROWS + 3
COLUMNS = [[0], [5, 6, 31], list(range(33)), [1, 2, 3, 9, 30, 64, 65, 66, 67, 71]]


def full_homes(bins):
    return plain_homes([MISSING] * bins.shape[1])


def plain_sums(bins, gradients, scales):
    expected = np.zeros((bins.shape[1], BINS, 2), np.int64)
    for sums, column_bins in zip(expected, bins.T, strict=True):
        np.add.at(sums, column_bins, row_integers(gradients, scales))
    return expected


def counted_sums(bins, gradients, scales, columns):
    """Counts all the rows as one node."""
    pool = np.full((1, len(columns), BINS, 2), -1)
    nodes = np.zeros(1, NODE)
    nodes["last"] = len(bins)
    counter = CpuCounter(bins, 1, full_homes(bins))
    counter.start_tree(gradients, scales)
    counter.count(nodes, np.arange(len(bins), dtype=np.uint32), np.array(columns), pool)
    return pool[0]


@pytest.mark.parametrize("threads", [2, 7])
@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("columns", COLUMNS, ids=len)
def test_sums_of_listed_rows(columns, classes, threads):
    rng = np.random.default_rng(0)
    bins = rng.integers(0, BINS, (ROWS, 72), np.uint8)
    gradients = rng.exponential(size=(ROWS, 2)).astype(np.float32)
    gradients[:, 0] = rng.integers(0, classes, ROWS) if classes else rng.normal(size=ROWS)
    scales = Scales.of(np.abs(gradients).sum(axis=0), ROWS)
    order = rng.permutation(ROWS).astype(np.uint32)
    nodes = np.zeros(4, NODE)
    nodes["first"] = [0, 9, 9, ROWS - BLOCK_ROWS]
    nodes["last"] = [1, 9, ROWS - BLOCK_ROWS - 70, ROWS]
    nodes["slot"] = [4, 0, 3, 1]
    pool = np.full((5, len(columns), BINS, (classes or 1) + 1), -1)

    expected = pool.copy()
    integers = row_integers(gradients, scales)
    for node in nodes:
        rows = order[node["first"] : node["last"]]
        gradient, curvature = integers[rows].T
        expected[node["slot"]] = 0
        for sums, column_bins in zip(expected[node["slot"]], bins[rows][:, columns].T, strict=True):
            np.add.at(sums[:, -1], column_bins, curvature)
            if classes:
                np.add.at(sums, (column_bins, gradients[rows, 0].astype(int)), curvature >> scales.count_bits)
            else:
                np.add.at(sums[:, 0], column_bins, gradient)

    with training_threads(1):
        counter = CpuCounter(bins, threads, full_homes(bins))
        counter.start_tree(gradients, scales)
        counter.count(nodes, order, np.array(columns), pool)
    np.testing.assert_array_equal(pool, expected)


@pytest.mark.parametrize("threads", [1, 7])
@pytest.mark.parametrize("columns", range(1, 8))
def test_columns_of_few_values_have_their_sums_whatever_the_pool_held(columns, threads):
    rng = np.random.default_rng(columns)
    rows = 10 * ROWS  # enough to be shared among threads
    bin_counts = [1, 2, 3, 9, 40, 2, 254, 1]
    bins = rng.integers(0, bin_counts, (rows, 8)).astype(np.uint8)
    bins[rng.random(bins.shape) < 0.1] = MISSING
    gradients = rng.exponential(size=(rows, 2)).astype(np.float32)
    scales = Scales.of(gradients.sum(axis=0), rows)
    pool = np.full((1, columns, BINS, 2), -1)
    nodes = np.zeros(1, NODE)
    nodes["last"] = rows
    expected = plain_sums(bins, gradients, scales)

    counter = CpuCounter(bins, threads, plain_homes(bin_counts))
    counter.start_tree(gradients, scales)
    for _ in range(2):  # the second time, the spare histograms are not empty either
        counter.count(nodes, np.arange(rows, dtype=np.uint32), np.arange(columns), pool)
        for column in range(columns):
            used = [*range(bin_counts[column]), MISSING]
            np.testing.assert_array_equal(pool[0, column, used], expected[column, used])


# At scales of 1. Each but the first fills one field of a packed word to just its limit, in two blocks or in sixteen.
FULL_ROWS = {
    "small": (-3, 2),
    "count": (0, 0),
    "gradient": (2**GRADIENT_BITS / (2 * BLOCK_ROWS), 1),
    "negative gradient": (-(2**GRADIENT_BITS) / (2 * BLOCK_ROWS) - 1, 1),
    "curvature": (1, 2**CURVATURE_BITS / (2 * BLOCK_ROWS)),
}


@pytest.mark.parametrize("row", FULL_ROWS.values(), ids=FULL_ROWS)
@pytest.mark.parametrize("columns", [list(range(40)), [1, 2, 4, 5, 6, 7, 33, 34, 39], [37, 38, 39]], ids=len)
def test_small_integers_are_packed_and_never_overflow(columns, row):
    """Even columns have every row in one bin. Near the end, one row is too large to be packed."""
    rows = 2 * 2**COUNT_BITS + 3 * BLOCK_ROWS + 5
    rng = np.random.default_rng(0)
    bins = rng.integers(0, BINS, (rows, 40), np.uint8)
    bins[:, ::2] = 7
    gradients = np.full((rows, 2), row, np.float32)
    gradients[-2 * BLOCK_ROWS] = 2.0**40, 2.0**30
    scales = Scales(1.0, 1.0, rows.bit_length())
    expected = plain_sums(bins[:, columns], gradients, scales)
    np.testing.assert_array_equal(counted_sums(bins, gradients, scales, columns), expected)


@pytest.mark.parametrize("longest_run", [3, 20, 3 * BLOCK_ROWS])
def test_runs_of_rows_with_the_same_bins_are_summed_as_any_others(longest_run):
    """Columns 2 to 11 are a user's, and the last of those sometimes changes within a user's rows."""
    rng = np.random.default_rng(longest_run)
    users = np.arange(ROWS).repeat(rng.integers(1, longest_run + 1, ROWS))[:ROWS]
    bins = rng.integers(0, BINS, (ROWS, 16), np.uint8)
    bins[:, 2:12] = bins[users, 2:12]
    bins[rng.random(ROWS) < 0.02, 11] = 0
    gradients = rng.integers([-99, 0], 100, (ROWS, 2)).astype(np.float32)
    scales = Scales(1.0, 1.0, ROWS.bit_length())
    expected = plain_sums(bins, gradients, scales)
    np.testing.assert_array_equal(counted_sums(bins, gradients, scales, range(16)), expected)


@pytest.mark.parametrize("scale", [2.0**-100, 1.0, 2.0**130])
def test_packed_rows_are_rounded_as_any_others(scale):
    """The values are the floats around where rounding changes, and each row has a bin to itself."""
    edges = np.concatenate([2.0 ** np.arange(12), 2.0 ** np.arange(12) - 0.5, [0]]) / scale
    edges = edges.astype(np.float32)
    curvatures = np.concatenate([edges, np.nextafter(edges, np.float32(0)), np.nextafter(edges, np.float32(np.inf))])
    gradients = np.zeros((BLOCK_ROWS, 2), np.float32)
    gradients[: len(curvatures)] = curvatures[:, None] * np.float32([-1, 1])
    bins = np.arange(BLOCK_ROWS).clip(max=BINS - 1).astype(np.uint8).repeat(8).reshape(-1, 8)
    scales = Scales(scale, scale, BLOCK_ROWS.bit_length())
    sums = counted_sums(bins, gradients, scales, range(8))
    np.testing.assert_array_equal(sums[0, :-1], row_integers(gradients, scales)[: BINS - 1])
