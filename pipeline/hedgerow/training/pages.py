"""Finds and counts the bins of features that are *pages*: up to 255 categories each, of a column that has many.

A row is in only one of a column's pages, so they all share two bytes: the row's bin, and then the number of its page.
To every other page, the row is a missing value. So however many pages there are, a row is added to just one histogram.
"""

from typing import Any

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.kernels.jit import inline, record
from hedgerow.kernels.lanes import pointer, prefetch
from hedgerow.training.histograms import BINS, Counter, Rows, Scales, addends_of
from hedgerow.training.threads import threaded

# Where a feature's bins are: in this column of the rows' bytes. Of the two bytes from there on, a page reads both,
# and any other feature only the first, as if it were page 0.
HOME = record("column", "page", "mask")
ONE_BYTE = 0xFF
TWO_BYTES = 0xFFFF
# Some pages of one column, whose histograms follow each other in a slot from `position` on. For each page's number,
# `first_cells` has its first bin among them all. For other numbers it has `MISSING`, whose bits cover any bin's.
RUN = np.dtype([("column", np.int64), ("position", np.int64), ("pages", np.int64), ("first_cells", np.uint16, BINS)])
# A row that is being counted: its `histograms.addends_of`, and its bin's place in one run's histograms.
BLOCK_ROW = record("channel", "addend", "last_addend", "offset")
BLOCK_ROWS = 256
PREFETCH_ROWS = 24  # how far ahead


@inline
def bin_of(bins: np.ndarray, row: np.uint64, feature: np.uint32, homes: np.ndarray | None) -> np.uint64:
    """Gives a row's bin of one feature. Without `homes`, each feature is simply the column of its number."""
    if homes is None:
        return np.uint64(bins[row, feature])
    home = homes[feature]
    both_bytes = pointer(bins.ctypes.data + np.int64(row) * bins.shape[1] + home.column, np.uint16)[0]
    return min(np.uint64((both_bytes & home.mask) - home.page * BINS), np.uint64(MISSING))


class PageCounter:
    """A `histograms.Counter` that counts the pages itself, and leaves the features before them to another."""

    def __init__(self, other: Counter, bins: np.ndarray, homes: np.ndarray, threads: int) -> None:
        self._other = other
        self._bins = bins
        self._homes = homes
        self._threads = threads
        self._scratch = np.empty((threads, BLOCK_ROWS), BLOCK_ROW)
        self._first_page = np.count_nonzero(homes["mask"] == ONE_BYTE)

    def start_tree(self, gradients: np.ndarray, scales: Scales) -> None:
        self._other.start_tree(gradients, scales)
        self._rows = Rows(self._bins, gradients, scales)

    def count(self, nodes: np.ndarray, order: np.ndarray, features: np.ndarray, pool: np.ndarray) -> None:
        first_position = int(features.searchsorted(self._first_page))
        if first_position > 0:
            self._other.count(nodes, order, features[:first_position], pool)
        runs = _runs_of(self._homes[features[first_position:]], first_position)
        # Each part fetches the rows again, so the runs are only parted where there are too few nodes to share out.
        parts = min(len(runs), -(-self._threads // len(nodes)))
        _count_pages(len(nodes) * parts, parts, nodes, order, runs, self._rows, self._scratch, pool)


def _runs_of(pages: np.ndarray, first_position: int) -> np.ndarray:
    """Gives a `RUN` for each column among the `HOME`s of some pages, whose histograms start at this position."""
    columns, starts, run_of_page, lengths = np.unique_all(pages["column"])
    runs = np.empty(len(columns), RUN)
    runs["column"] = columns
    runs["position"] = first_position + starts
    runs["pages"] = lengths
    runs["first_cells"] = MISSING
    runs["first_cells"][run_of_page, pages["page"]] = (np.arange(len(pages)) - starts[run_of_page]) * BINS
    return runs


@inline
def _fetch(rows: Rows, onwards: np.ndarray, count: int, runs: np.ndarray, channels: int, block: np.ndarray) -> None:
    """Notes in the block what the first of the rows in `onwards` add, and brings their runs' bytes into the cache."""
    ahead = min(PREFETCH_ROWS, len(onwards) - count)
    first_byte = rows.bins.ctypes.data + runs[0].column
    last_byte = rows.bins.ctypes.data + runs[-1].column + 1
    for position in range(count):
        later = onwards[np.uint64(position + ahead)]
        prefetch(first_byte + later * rows.bins.shape[1])
        prefetch(last_byte + later * rows.bins.shape[1])
        prefetch(rows.gradients.ctypes.data + later * 8)
        entry = block[position]
        entry.channel, entry.addend, entry.last_addend = addends_of(rows, onwards[position], channels)


@inline
def _add_run(bins: np.ndarray, listed: np.ndarray, run: Any, sums: np.ndarray, block: np.ndarray) -> None:
    """Adds the block's rows to a run's `(pages, bins, channels)`. Those of other pages go to a missing bin."""
    channels = sums.shape[2]
    column = np.uint64(run.column)
    first_cells = run.first_cells
    for position, row in enumerate(listed):  # apart from the adding, whose stores would hold up these loads
        cell = first_cells[bins[row, column + np.uint64(1)]] | bins[row, column]
        block[np.uint64(position)].offset = np.int64(cell) * channels
    cells = pointer(sums.ctypes.data, np.int64)
    for entry in block[: len(listed)]:
        offset = entry.offset
        cells[offset + entry.channel] += entry.addend
        cells[offset + channels - 1] += entry.last_addend


@inline
def _fill_missing_bins(sums: np.ndarray) -> None:
    """Puts the other pages' rows in each page's missing bin. `sums` is `(pages, bins, channels)`."""
    pages, _, channels = sums.shape
    for channel in range(channels):
        total = 0
        for page in range(pages):
            present = 0
            for bin_number in range(MISSING):
                present += sums[page, bin_number, channel]
            total += present + sums[page, MISSING, channel]
            sums[page, MISSING, channel] = -present
        for page in range(pages):
            sums[page, MISSING, channel] += total


@threaded
def _count_pages(
    task: int,
    thread: int,
    parts: int,
    nodes: np.ndarray,
    order: np.ndarray,
    all_runs: np.ndarray,
    rows: Rows,
    scratch: np.ndarray,
    pool: np.ndarray,
) -> None:
    """Counts one part of the runs for one node."""
    node_number, part = divmod(task, parts)
    node = nodes[node_number]
    runs = all_runs[part * len(all_runs) // parts : (part + 1) * len(all_runs) // parts]
    sums = pool[node.slot]
    sums[runs[0].position : runs[-1].position + runs[-1].pages] = 0
    for first in range(node.first, node.last, BLOCK_ROWS):
        listed = order[first : min(first + BLOCK_ROWS, node.last)]
        _fetch(rows, order[first:], len(listed), runs, pool.shape[3], scratch[thread])
        for run in runs:
            _add_run(rows.bins, listed, run, sums[run.position :], scratch[thread])
    for run in runs:
        _fill_missing_bins(sums[run.position : run.position + run.pages])
