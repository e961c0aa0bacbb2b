"""Sums symmetric trees for a *team* of owners at once, with a lane for each owner rather than for each row.

Folding leaves a symmetric tree the same open levels for every owner, so a row has one leaf number for them all. A
table has the team's values side by side for each such number, and a plain load takes the place of a lookup.
"""

from typing import Any

import numpy as np

from hedgerow.engines.bitslice.fold import Foldable, Folded, fold_symmetric, read_answers
from hedgerow.engines.bitslice.grid_layout import UNWANTED
from hedgerow.engines.bitslice.masks import planes_to_bytes
from hedgerow.engines.bitslice.workspace import Workspace
from hedgerow.kernels.jit import CACHE_LINE, kernel, on_demand, subkernel
from hedgerow.kernels.lanes import add_lanes, load, pointer, store

TEAM = 8
# A team's leaf tables are larger than one owner's, and this many trees' about fill the nearest cache.
MOST_RANGE_TREES = 32


@subkernel
def _write_lane(dtype: Any, chain: Any, live_leaves: np.ndarray, window: Any, tables: int, lane: int) -> None:
    leaves = pointer(chain.leaves, dtype)
    for output in range(chain.outputs):
        table = pointer(tables + window.table + output * window.table_bytes, dtype)
        for number, leaf in enumerate(live_leaves):
            table[number * TEAM + lane] = leaves[leaf * chain.outputs + output]


@kernel
def fold_teams(
    foldable: Foldable, masks: np.ndarray, owners: int, decided: np.ndarray, answers: np.ndarray, folded: Folded
) -> None:
    """As `fold`, but with a window for each team and tree. The last owner fills any spare lanes."""
    tables = folded.leaf_tables.ctypes.data
    table_end = 0
    for first_owner in range(0, owners, TEAM):
        team_start = table_end
        first_window = first_owner // TEAM * len(foldable.trees)
        for lane in range(TEAM):
            read_answers(masks, min(first_owner + lane, owners - 1), decided, answers)
            table_end = team_start
            for chain in foldable.chains:
                for number in range(chain.first_tree, chain.last_tree):
                    tree = foldable.trees[number]
                    planes = folded.planes[first_window + number]
                    leaf_count = fold_symmetric(tree, foldable.planes[number], answers, folded.live_leaves, planes)
                    window = folded.windows[first_window + number]
                    window.table = table_end
                    window.table_bytes = max(leaf_count * TEAM * chain.itemsize, CACHE_LINE)
                    if chain.itemsize == 4:
                        _write_lane(np.float32, chain, folded.live_leaves[:leaf_count], window, tables, lane)
                    else:
                        _write_lane(np.float64, chain, folded.live_leaves[:leaf_count], window, tables, lane)
                    table_end += chain.outputs * window.table_bytes


@subkernel
def _add(
    dtype: Any, windows: np.ndarray, tables: int, output: int, reached: Any, size: int, sums: Any, rows: int
) -> None:
    """Take four rows at a time, so that an addition seldom waits for the one before it."""
    for row in range(0, rows, 4):
        a = load(sums, row * TEAM, TEAM)
        b = load(sums, (row + 1) * TEAM, TEAM)
        c = load(sums, (row + 2) * TEAM, TEAM)
        d = load(sums, (row + 3) * TEAM, TEAM)
        at = row
        for window in windows:
            table = pointer(tables + window.table + output * window.table_bytes, dtype)
            a = add_lanes(a, load(table, reached[at] * TEAM, TEAM))
            b = add_lanes(b, load(table, reached[at + 1] * TEAM, TEAM))
            c = add_lanes(c, load(table, reached[at + 2] * TEAM, TEAM))
            d = add_lanes(d, load(table, reached[at + 3] * TEAM, TEAM))
            at += size
        store(sums, row * TEAM, a)
        store(sums, (row + 1) * TEAM, b)
        store(sums, (row + 2) * TEAM, c)
        store(sums, (row + 3) * TEAM, d)


@on_demand
def add_for_team(
    dtype: Any,
    folded: Folded,
    windows: tuple[int, int],
    output: int,
    places: np.ndarray,
    address: int,
    words: int,
    range_trees: int,
    space: Workspace,
    tile_sums: np.ndarray,
) -> None:
    """Add one output of a team's windows to the sums at `address`. `places` is `(owners, rows)`, for one tile."""
    owners, rows = places.shape
    total = pointer(address, dtype)
    sums = pointer(tile_sums.ctypes.data, dtype)
    reached = pointer(space.reached.ctypes.data, np.uint8)
    tables = folded.leaf_tables.ctypes.data
    size = 64 * words
    for lane in range(owners):
        for row in range(rows):
            sums[row * TEAM + lane] = total[max(places[lane, row], 0)]
    step = min(range_trees, MOST_RANGE_TREES)
    for first in range(windows[0], windows[1], step):
        last = min(first + step, windows[1])
        for number in range(first, last):
            planes_to_bytes(space.masks, words, folded.planes[number], space.reached, (number - first) * size)
        _add(dtype, folded.windows[first:last], tables, output, reached, size, sums, rows)
    for lane in range(owners):
        for row in range(rows):
            if places[lane, row] != UNWANTED:
                total[places[lane, row]] = sums[row * TEAM + lane]
