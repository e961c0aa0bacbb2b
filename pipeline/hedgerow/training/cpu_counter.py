"""Counts histograms on the CPU: this shares the work among threads, and `blocks` does each one's adding.

Threads share the work in two ways. The columns are cut into *sheets*, and the nodes' rows, laid end to end, into equal
*spans*. A span that starts within a node counts its part into a spare histogram, which is added at the end.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.kernels.jit import aligned_zeros, inline
from hedgerow.kernels.lanes import pointer
from hedgerow.training.blocks import SHEET_COLUMNS, Block, add_rows, block_of, blocks_for
from hedgerow.training.histograms import BINS, Rows, Scales, addends_of
from hedgerow.training.threads import threaded

CLEARING_ROWS = 256  # clearing a node's histograms takes about as long as counting so many rows
FEWEST_SPAN_ROWS = 2048
LONG_SPAN_ROWS = 16_384
MOST_TASKS_A_THREAD = 3
SPARE_BYTES = 16 << 20
NO_SLOT = -1


class _Plan(NamedTuple):
    """How the work is shared. There is a task for each span of each sheet."""

    sheet_starts: np.ndarray  # positions in the columns, and then their number
    span_rows: int
    spares: np.ndarray  # (spans - 1, columns, bins, channels), since the first span starts with a node
    spare_slots: np.ndarray  # the slot that each spare must be added to, if it was used


class CpuCounter:
    """A `histograms.Counter` that runs on the trainer's threads."""

    def __init__(self, bins: np.ndarray, threads: int) -> None:
        self._bins = bins
        self._threads = threads
        self._blocks = blocks_for(threads)
        self._spares = aligned_zeros(SPARE_BYTES // 8, np.int64)  # only the part that is used takes memory

    def start_tree(self, gradients: np.ndarray, scales: Scales) -> None:
        self._rows = Rows(self._bins, gradients, scales)

    def count(self, nodes: np.ndarray, order: np.ndarray, columns: np.ndarray, pool: np.ndarray) -> None:
        sheet_starts = columns.searchsorted(np.arange(0, columns[-1] + SHEET_COLUMNS + 1, SHEET_COLUMNS))
        sheets = len(sheet_starts) - 1
        work = int((nodes["last"] - nodes["first"]).sum()) + CLEARING_ROWS * len(nodes)
        slot_size = len(columns) * pool[0, 0].size
        most_spans = 1 + min(work // FEWEST_SPAN_ROWS, len(self._spares) // slot_size)
        spans = min(-(-self._tasks_wanted(work) // sheets), most_spans)
        spares = self._spares[: (spans - 1) * slot_size].reshape(spans - 1, len(columns), *pool.shape[2:])
        plan = _Plan(sheet_starts, -(-work // spans), spares, np.full(spans - 1, NO_SLOT))
        _count(spans * sheets, plan, nodes, order, columns, self._rows, self._blocks, pool)
        for spare, slot in enumerate(plan.spare_slots.tolist()):
            if slot != NO_SLOT:
                pool[slot, : len(columns)] += spares[spare]

    def _tasks_wanted(self, rows: int) -> int:
        """Several tasks for each thread even out their speeds, but every further span has a spare to clear and add."""
        if self._threads == 1:
            return 1
        return self._threads * min(MOST_TASKS_A_THREAD, 1 + rows // (self._threads * LONG_SPAN_ROWS))


@inline
def _add_classes(rows: Rows, listed: np.ndarray, columns: np.ndarray, sums: np.ndarray) -> None:
    """Adds the listed rows to a Gini tree's `(columns, bins, channels)` sums."""
    for row in listed:
        label, weight, curvature = addends_of(rows, row, sums.shape[2])
        for position, column in enumerate(columns):
            sums[position, rows.bins[row, column], label] += weight
            sums[position, rows.bins[row, column], -1] += curvature


@threaded
def _count(
    task: int,
    thread: int,
    plan: _Plan,
    nodes: np.ndarray,
    order: np.ndarray,
    columns: np.ndarray,
    rows: Rows,
    blocks: Block,
    pool: np.ndarray,
) -> None:
    """Counts one span of one sheet."""
    span, sheet = divmod(task, len(plan.sheet_starts) - 1)
    first_column = plan.sheet_starts[sheet]
    sheet_columns = columns[first_column : plan.sheet_starts[sheet + 1]]
    if len(sheet_columns) == 0:
        return
    node_end = -span * plan.span_rows  # measured from the start of this span
    for node in nodes:
        node_start = node_end
        node_end += node.last - node.first + CLEARING_ROWS
        if node_end <= 0 or node_start >= plan.span_rows:
            continue
        if node_start >= 0:
            sums = pool[node.slot, first_column:]
        else:
            sums = plan.spares[span - 1, first_column:]
            plan.spare_slots[span - 1] = node.slot
        cells = pointer(sums.ctypes.data, np.int64)
        for cell in range(len(sheet_columns) * BINS * pool.shape[3]):
            cells[cell] = 0
        rows_before = max(0, -node_start)  # that earlier spans count
        listed = order[node.first : node.last][rows_before : plan.span_rows - node_start]
        if pool.shape[3] == 2:
            onwards = order[node.first + rows_before :]  # the next node's rows follow this one's
            add_rows(rows, onwards, len(listed), sheet_columns, sums, block_of(blocks, thread))
        else:
            _add_classes(rows, listed, sheet_columns, sums)
