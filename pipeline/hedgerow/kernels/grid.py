"""The features of every pair of some users and some items, without a copy of them for each pair."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow.kernels.vectors import VECTOR, TableFeatures, Vectors

USER, ITEM, PAIR = 0, 1, 2
ITEMS_A_CELL = 8  # binning every item pays even for fewer cells than items, since later grids share the work


@dataclass(frozen=True)
class Grid:
    """Cell `u * items.rows + i` is user u with item i.

    Each of the three `Vectors` has an entry for every feature, which is valid only where `axes` says so.
    """

    axes: np.ndarray  # for each feature, which of the three holds it
    users: Vectors  # one row a user
    items: Vectors  # one row an item
    pairs: Vectors  # one row a cell, wanted or not
    prepared: dict[object, Any]  # work done on the items: pass the same one for as long as they are the same
    cells: np.ndarray | None = None  # the wanted cells, ascending, or None for all

    @property
    def rows(self) -> int:
        """How many cells are wanted."""
        return self.users.rows * self.items.rows if self.cells is None else len(self.cells)

    def take(self, rows: np.ndarray) -> "Grid":
        """Return a grid that wants only these of the wanted cells. Their positions must ascend."""
        return replace(self, cells=rows if self.cells is None else self.cells[rows])

    def corner(self, users: int, items: int) -> "Grid":
        """Return every cell, wanted or not, of at most so many of the first users and items."""
        first_users = self.users.between(0, users)
        first_items = self.items.between(0, items)
        cells = np.add.outer(np.arange(first_users.rows) * self.items.rows, np.arange(first_items.rows))
        return Grid(self.axes, first_users, first_items, self.on_axis(PAIR).take(cells.ravel()), {})

    def vectors(self) -> Vectors:
        """Return the wanted cells as ordinary rows, without copying their values."""
        return self.between(0, self.rows)

    def between(self, first: int, last: int) -> Vectors:
        """Return wanted cells `first` to `last - 1`, or to the end, as ordinary rows, without copying their values."""
        cells = np.arange(first, min(last, self.rows)) if self.cells is None else self.cells[first:last]
        user_of_cell = cells // max(self.items.rows, 1)
        item_of_cell = cells - user_of_cell * self.items.rows

        users = self.on_axis(USER).take(user_of_cell)
        if len(cells) > self.users.rows:  # otherwise it is cheaper to bin each cell than each user
            users = users.joined(self._as_lookup(USER), user_of_cell)
        items = self.on_axis(ITEM).take(item_of_cell)
        if len(cells) * ITEMS_A_CELL > self.items.rows:
            if ITEM not in self.prepared:
                self.prepared.setdefault(ITEM, self._as_lookup(ITEM))
            items = items.joined(self.prepared[ITEM], item_of_cell)
        pairs = self.on_axis(PAIR)
        pairs = pairs.between(first, last) if self.cells is None else pairs.take(cells)

        parts = users, items, pairs
        table = np.zeros(len(self.axes), VECTOR)
        for axis, part in enumerate(parts):
            table[self.axes == axis] = part.table[self.axes == axis]
        return Vectors(table, len(cells), parts, users.lookups + items.lookups + pairs.lookups)

    def on_axis(self, axis: int) -> Vectors:
        """Return the vectors of one axis, with zeros in the entries that are not valid."""
        vectors = (self.users, self.items, self.pairs)[axis]
        is_valid = self.axes == axis
        table = np.zeros(len(self.axes), VECTOR)
        table[is_valid] = vectors.table[is_valid]
        lookups = tuple((lookup, index) for lookup, index in vectors.lookups if is_valid[lookup.features].all())
        return replace(vectors, table=table, lookups=lookups)

    def _as_lookup(self, axis: int) -> TableFeatures:
        """Present an axis as a lookup table, so that engines bin each of its rows once. Indexed vectors stay out."""
        vectors = self.on_axis(axis)
        features = np.flatnonzero((self.axes == axis) & (vectors.table["index"] == 0))
        return TableFeatures(features, Vectors(vectors.table[features], vectors.rows, vectors))
