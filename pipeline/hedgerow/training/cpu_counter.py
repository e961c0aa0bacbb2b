"""Counts histograms on the CPU: this shares the work among threads, and `block_sums` does each one's adding.

Threads share the work in two ways. The columns are cut into *sheets*, and the nodes' rows, laid end to end, into equal
*spans*. A span that starts within a node counts its part into a spare histogram, which is added at the end.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.kernels.jit import aligned_zeros, inline, kernel
from hedgerow.training.block_sums import add_rows
from hedgerow.training.blocks import BLOCK, SHEET_COLUMNS
from hedgerow.training.histograms import BINS, Rows, Scales, add_histogram, clear_histogram, fixed_point
from hedgerow.training.pages import bin_at
from hedgerow.training.threads import threaded

CLEARING_ROWS = 256  # clearing a node's histograms takes about as long as counting so many rows
FETCHING_FEATURES = 6  # fetching a row takes about as long as adding it to so many features
FEWEST_SPAN_ADDITIONS = 1 << 16
LONG_SPAN_ROWS = 16_384
MOST_TASKS_A_THREAD = 3
MOST_SPARE_CELLS = 2 << 20
NO_SLOT = -1


class _Spares(NamedTuple):
    """The spare histograms. There is one for each span but the first, which starts with a node."""

    cells: np.ndarray  # (spans - 1, features, bins, channels)
    slots: np.ndarray  # that each must be added to, if it was used


class CpuCounter:
    """A `histograms.Counter` that runs on the trainer's threads. `homes` is as in a `Dataset`."""

    def __init__(self, bins: np.ndarray, threads: int, homes: np.ndarray) -> None:
        self._bins = bins
        self._homes = homes
        self._threads = threads
        self._blocks = aligned_zeros(threads, BLOCK)
        self._spare_cells = np.zeros(0, np.int64)

    def start_tree(self, gradients: np.ndarray, scales: Scales) -> None:
        self._rows = Rows(self._bins, gradients, scales)

    def count(self, nodes: np.ndarray, order: np.ndarray, features: np.ndarray, pool: np.ndarray) -> None:
        homes = self._homes.take(features)
        work, sheets = _size_of_work(nodes, homes)
        slot_size = len(features) * BINS * pool.shape[3]
        additions = work * (min(len(features), SHEET_COLUMNS) + FETCHING_FEATURES)
        most_spans = 1 + min(additions // FEWEST_SPAN_ADDITIONS, MOST_SPARE_CELLS // slot_size)
        spans = min(-(-self._tasks_wanted(work) // sheets), most_spans)
        if len(self._spare_cells) < (spans - 1) * slot_size:
            self._spare_cells = aligned_zeros((spans - 1) * slot_size, np.int64)
        spare_cells = self._spare_cells[: (spans - 1) * slot_size].reshape(spans - 1, len(features), *pool.shape[2:])
        spares = _Spares(spare_cells, np.array([NO_SLOT] * (spans - 1), np.int64))
        _count(spans * sheets, sheets, -(-work // spans), nodes, order, homes, self._rows, self._blocks, spares, pool)
        if spans > 1:
            _add_spares(len(features), homes, spares, pool)

    def _tasks_wanted(self, rows: int) -> int:
        """Several tasks for each thread even out their speeds, but every further span has a spare to clear and add."""
        if self._threads == 1:
            return 1
        return self._threads * min(MOST_TASKS_A_THREAD, 1 + rows // (self._threads * LONG_SPAN_ROWS))


@kernel
def _size_of_work(nodes: np.ndarray, homes: np.ndarray) -> tuple[int, int]:
    """Gives how many rows' worth there is to count, and the number of sheets from the first feature to the last."""
    work = 0
    for node in nodes:
        work += node.last - node.first + CLEARING_ROWS
    return work, homes[-1].column // SHEET_COLUMNS - homes[0].column // SHEET_COLUMNS + 1


@inline
def _features_before(homes: np.ndarray, sheet: int) -> int:
    count = 0
    while count < len(homes) and homes[count].column < sheet * SHEET_COLUMNS:
        count += 1
    return count


@inline
def _add_classes(rows: Rows, listed: np.ndarray, homes: np.ndarray, sums: np.ndarray) -> None:
    """Adds the listed rows to a Gini tree's `(features, bins, channels)` sums."""
    for row in listed:
        label = np.uint64(rows.gradients[row, 0])
        _, last_channel = fixed_point(rows.gradients, row, rows.scales)
        for position in range(len(homes)):
            home = homes[position]
            bin_number = bin_at(rows.bins, row, home.column, home.page, home.mask)
            sums[position, bin_number, label] += last_channel >> rows.scales.count_bits
            sums[position, bin_number, -1] += last_channel


@threaded
def _count(
    task: int,
    thread: int,
    sheets: int,
    span_rows: int,
    nodes: np.ndarray,
    order: np.ndarray,
    all_homes: np.ndarray,
    rows: Rows,
    blocks: np.ndarray,
    spares: _Spares,
    pool: np.ndarray,
) -> None:
    """Counts one span of one sheet."""
    span, sheet = divmod(task, sheets)
    sheet += all_homes[0].column // SHEET_COLUMNS
    first_feature = _features_before(all_homes, sheet)
    homes = all_homes[first_feature : _features_before(all_homes, sheet + 1)]
    if len(homes) == 0:
        return
    node_end = -span * span_rows  # measured from the start of this span
    for node in nodes:
        node_start = node_end
        node_end += node.last - node.first + CLEARING_ROWS
        if node_end <= 0 or node_start >= span_rows:
            continue
        if node_start >= 0:
            sums = pool[node.slot, first_feature:]
        else:
            sums = spares.cells[span - 1, first_feature:]
            spares.slots[span - 1] = node.slot
        for position in range(len(homes)):
            clear_histogram(sums[position], homes[position].bins)
        rows_before = max(0, -node_start)  # that earlier spans count
        listed = order[node.first : node.last][rows_before : span_rows - node_start]
        if pool.shape[3] == 2:
            onwards = order[node.first + rows_before :]  # the next node's rows follow this one's
            add_rows(rows, onwards, len(listed), homes, sums, blocks[thread])
        else:
            _add_classes(rows, listed, homes, sums)


@threaded
def _add_spares(position: int, thread: int, homes: np.ndarray, spares: _Spares, pool: np.ndarray) -> None:
    """Adds the spare histograms of one feature to their nodes'."""
    for spare, slot in enumerate(spares.slots):
        if slot != NO_SLOT:
            add_histogram(pool[slot, position], 1, spares.cells[spare, position], homes[position].bins)
