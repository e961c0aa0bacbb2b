"""Scores a grid in turns, each of which folds the trees for some owners and runs them over all the rows."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.engines.bitslice.fold import MOST_OWNERS, OPEN, Folded, fold, make_foldable, most_table_bytes
from hedgerow.engines.bitslice.grid_layout import Layout, cells_of, places_of
from hedgerow.engines.bitslice.lower_conditions import Conditions, conditions_on
from hedgerow.engines.bitslice.lower_trees import WHOLE_LEAF_BYTES, Routes
from hedgerow.engines.bitslice.run_grid import Axis, Turn, mask_owners, score_owners, score_teams
from hedgerow.engines.bitslice.run_symmetric import TEAM, fold_teams
from hedgerow.engines.bitslice.workspace import Workspace
from hedgerow.engines.engine import Blocks
from hedgerow.forests.trees import Trees
from hedgerow.kernels.grid import ITEM, PAIR, USER, Grid
from hedgerow.kernels.jit import aligned_zeros
from hedgerow.kernels.vectors import Vectors, addresses_of

FOLDED_BYTES = 32 << 20  # a thread's room for folded trees, of which it touches only what folding leaves


class _Split(NamedTuple):
    """The conditions, split among the axes of some grids. Each list is indexed by axis."""

    conditions: list[Conditions]
    searches: list[np.ndarray]  # their numbers among all searches
    slots: list[np.ndarray]  # of the masks that nodes test


class GridEngine:
    """The part of `Bitslice` that scores grids. It shares that engine's conditions and slots."""

    def __init__(
        self,
        models: Sequence[Trees],
        conditions: Conditions,
        condition_slots: Sequence[np.ndarray],
        first_fence: int,
        unfolded: Routes,
    ) -> None:
        self._conditions = conditions
        self._unfolded = unfolded
        self._foldable, self._leaves = make_foldable(models, condition_slots, first_fence)
        self._slots, first_splits = np.unique(np.concatenate(condition_slots), return_index=True)
        self._feature_of_slot = np.concatenate([trees.splits.feature for trees in models])[first_splits]
        self._most_leaves = max(int(trees.leaf_count.max()) for trees in models)
        owner_bytes = unfolded.steps.nbytes + most_table_bytes(unfolded) + 3 * unfolded.windows.nbytes
        self._most_owners = int(np.clip(FOLDED_BYTES // owner_bytes, 1, MOST_OWNERS))
        is_symmetric = (self._foldable.trees["levels"] > 0) | (self._foldable.trees["leaves"] == 1)
        are_floats = (self._foldable.chains["itemsize"] != WHOLE_LEAF_BYTES).all()
        self._suits_teams = is_symmetric.all() and are_floats and self._most_owners >= TEAM
        self._splits: dict[bytes, _Split] = {}
        self._thread = threading.local()

    def add(
        self,
        grid: Grid,
        layout: Layout,
        sums: Sequence[np.ndarray],
        blocks: Blocks,
        space: Workspace,
        bin_lookups: Callable[[Vectors, Workspace], np.ndarray],
    ) -> None:
        """Add each model's trees to its sums for the wanted cells. `bin_lookups` gives the `binned` of some vectors."""
        split = self._split(grid.axes)
        vectors = _vectors_of(grid, layout)
        axes = [
            Axis(conditions, features.table, bin_lookups(features, space)[searches])
            for features, conditions, searches in zip(vectors, split.conditions, split.searches, strict=True)
        ]
        places = places_of(grid, layout)
        totals = addresses_of(sums)[self._foldable.chains["model"]]
        answers = np.full(self._foldable.first_fence, OPEN, np.uint8)
        tile_sums = aligned_zeros(max(TEAM, self._foldable.chains["outputs"].max()) * blocks.tile_rows, np.float64)
        folded = self._room()

        # Even a team that is half empty is quicker than its owners one by one.
        in_teams = self._suits_teams and not len(split.slots[PAIR]) and len(places) >= TEAM // 2
        fold_owners = fold_teams if in_teams else fold
        score = score_teams if in_teams else score_owners
        unit = TEAM if in_teams else 1
        turns = math.ceil(len(places) / (self._most_owners // unit * unit))
        step = math.ceil(len(places) / turns / unit) * unit
        for first in range(0, len(places), step):
            owners = min(step, len(places) - first)
            mask_owners(axes[layout.owner_axis], first, owners, space)
            fold_owners(self._foldable, space.masks, owners, split.slots[layout.owner_axis], answers, folded)
            turn = Turn(axes[layout.row_axis], axes[PAIR], places[first : first + owners], first, totals, tile_sums)
            score(self._foldable, folded, turn, blocks, space)

    def _split(self, axes: np.ndarray) -> _Split:
        key = axes.astype(np.int8).tobytes()
        if key not in self._splits:
            split = _Split([], [], [])
            for axis in USER, ITEM, PAIR:
                conditions, searches = conditions_on(self._conditions, axes == axis)
                split.conditions.append(conditions)
                split.searches.append(searches)
                split.slots.append(self._slots[axes[self._feature_of_slot] == axis].astype(np.uint32))
            self._splits[key] = split
        return self._splits[key]

    def _room(self) -> Folded:
        if not hasattr(self._thread, "folded"):
            self._thread.folded = Folded.of(self._foldable, self._unfolded, self._most_leaves, self._most_owners)
        return self._thread.folded


def _vectors_of(grid: Grid, layout: Layout) -> list[Vectors]:
    """Return, by axis, the vectors of the layout's users, of its items, and of its cells owner by owner."""
    users = grid.on_axis(USER)
    items = grid.on_axis(ITEM)
    pairs = grid.on_axis(PAIR)
    has_all_users = len(layout.users) == users.rows
    has_all_items = len(layout.items) == items.rows
    is_in_order = has_all_users and has_all_items and layout.owner_axis == USER
    if PAIR in grid.axes and not is_in_order:
        pairs = pairs.take(cells_of(grid, layout).ravel())
    return [
        users if has_all_users else users.take(layout.users),
        items if has_all_items else items.take(layout.items),
        pairs,
    ]
