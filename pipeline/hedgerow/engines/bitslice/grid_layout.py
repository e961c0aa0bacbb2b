"""Decides how to take a grid: which axis lies along the masks, and whether folding pays at all.

Here a *row* is an item and an *owner* is a user, unless the users are the more numerous, when they swap roles. Trees
are folded for each owner, and run over tiles of rows.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.engines.bitslice.masks import BLOCK_ROWS
from hedgerow.kernels.grid import ITEM, PAIR, USER, Grid
from hedgerow.kernels.jit import kernel

# Rough costs, where 1 is that of a cell scored as an ordinary row.
FOLDING_COST = 300  # for each owner
MASKING_COST = 0.3  # for each row
CELL_COST = 0.4  # for each cell, wanted or not, if no feature is a pair's

NEARLY_ALL = 0.9  # of an axis: it is then cheaper to score the rest too than to gather the values of these

UNWANTED = -1


class Layout(NamedTuple):
    """The users and items of a grid to score, which include all that have a wanted cell."""

    users: np.ndarray
    items: np.ndarray
    owner_axis: int

    @property
    def row_axis(self) -> int:
        return ITEM if self.owner_axis == USER else USER


def layout_of(grid: Grid) -> Layout | None:
    """Return how to fold for this grid, or None if its wanted cells are cheaper to score as ordinary rows."""
    if grid.rows <= FOLDING_COST:
        return None
    has_user = np.full(grid.users.rows, grid.cells is None)
    has_item = np.full(grid.items.rows, grid.cells is None)
    if grid.cells is not None:
        _mark_wanted(np.ascontiguousarray(grid.cells, np.int64), has_user, has_item)
    users = _worth_scoring(has_user)
    items = _worth_scoring(has_item)

    owners, rows = sorted([len(users), len(items)])
    pair_share = np.count_nonzero(grid.axes == PAIR) / max(len(grid.axes), 1)
    cell_cost = CELL_COST + (1 - CELL_COST) * pair_share
    cost = owners * (FOLDING_COST + max(rows, BLOCK_ROWS) * cell_cost) + rows * MASKING_COST
    if cost >= grid.rows:
        return None
    return Layout(users, items, USER if len(users) <= len(items) else ITEM)


def _worth_scoring(is_wanted: np.ndarray) -> np.ndarray:
    wanted = np.flatnonzero(is_wanted)
    return np.arange(len(is_wanted)) if len(wanted) >= NEARLY_ALL * len(is_wanted) else wanted


def cells_of(grid: Grid, layout: Layout) -> np.ndarray:
    """Return the number of each cell in the layout, as `(owners, rows)`."""
    user_starts = layout.users * grid.items.rows
    if layout.owner_axis == USER:
        return np.add.outer(user_starts, layout.items, dtype=np.int32)
    return np.add.outer(layout.items, user_starts, dtype=np.int32)


def places_of(grid: Grid, layout: Layout) -> np.ndarray:
    """Return each cell's position among the wanted ones, or `UNWANTED`, as `(owners, rows)`."""
    if grid.cells is None:
        return cells_of(grid, layout)
    user_rank = np.zeros(grid.users.rows, np.int64)
    user_rank[layout.users] = np.arange(len(layout.users))
    item_rank = np.zeros(grid.items.rows, np.int64)
    item_rank[layout.items] = np.arange(len(layout.items))
    places = np.full((len(layout.users), len(layout.items)), UNWANTED, np.int32)
    _place_wanted(np.ascontiguousarray(grid.cells, np.int64), user_rank, item_rank, places)
    return places if layout.owner_axis == USER else np.ascontiguousarray(places.T)


@kernel
def _mark_wanted(cells: np.ndarray, has_user: np.ndarray, has_item: np.ndarray) -> None:
    item_count = len(has_item)
    user_start = -item_count
    for cell in cells:
        if cell >= user_start + item_count:  # cells ascend, so only a user's first needs a division
            user_start = cell - cell % item_count
            has_user[cell // item_count] = True
        has_item[np.uint64(cell - user_start)] = True


@kernel
def _place_wanted(cells: np.ndarray, user_rank: np.ndarray, item_rank: np.ndarray, places: np.ndarray) -> None:
    item_count = len(item_rank)
    user_start = -item_count
    user_places = places[0]
    for place, cell in enumerate(cells):
        if cell >= user_start + item_count:
            user_start = cell - cell % item_count
            user_places = places[user_rank[cell // item_count]]
        user_places[np.uint64(item_rank[np.uint64(cell - user_start)])] = place
