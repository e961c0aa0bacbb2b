"""Pairs some users with a block of the catalogue's items, in batches of a size that suits the engines."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from hedgerow.joins.index import KeyIndex
from hedgerow.joins.shapes import JoinKey
from hedgerow.ranking.batch import Batch, Pairs

MOST_GRID_ITEMS = 1 << 14  # many, since each user's best are picked from each block of items
GRID_CELLS = 1 << 19
USERS_AT_ONCE = 8  # as symmetric trees take them
LISTED_PAIRS = 1 << 18
# Fewer users and items with one key are not worth a grid of their own.
FEWEST_GRID_ITEMS = 512
FEWEST_GRID_CELLS = 1 << 15


def pairs_of(users: Batch, items: Batch, key: JoinKey) -> Iterator[Pairs]:
    """Every user with every item, or with each item that has the same key."""
    return _matching(users, items, key) if key.ours else _grids(users, items)


def no_pairs(users: Batch, items: Batch) -> Pairs:
    no_rows = np.empty(0, np.int32)
    return Pairs(users, items, (no_rows, no_rows))


def _grids(users: Batch, items: Batch) -> Iterator[Pairs]:
    prepared: dict[object, object] = {}
    step = max(1, GRID_CELLS // max(1, len(items)))
    if step > USERS_AT_ONCE:
        step -= step % USERS_AT_ONCE
    for first in range(0, len(users), step):
        yield Pairs(users.part(slice(first, first + step)), items, prepared=prepared)


def _matching(users: Batch, items: Batch, key: JoinKey) -> Iterator[Pairs]:
    index = KeyIndex([items.column(name) for name in key.ours])
    key_of_user = index.find(key.of([users.column(name) for name in key.ours]))
    item_counts = np.bincount(index.number_of_row, minlength=index.absent + 1)
    item_counts[index.absent] = 0
    user_counts = np.bincount(key_of_user, minlength=index.absent + 1)

    has_grid = (item_counts >= FEWEST_GRID_ITEMS) & (item_counts * user_counts >= FEWEST_GRID_CELLS)
    for number in np.flatnonzero(has_grid):
        with_key = np.flatnonzero(key_of_user == number), np.flatnonzero(index.number_of_row == number)
        yield from _grids(users.part(with_key[0]), items.part(with_key[1]))

    items_by_key = np.argsort(index.number_of_row, kind="stable").astype(np.int32)
    first_item = np.cumsum(item_counts) - item_counts
    pair_counts = np.where(has_grid, 0, item_counts)[key_of_user]
    matched = np.flatnonzero(pair_counts)
    prepared: dict[object, object] = {}
    for some in _in_batches(matched, pair_counts[matched]):
        counts = pair_counts[some]
        user_rows = np.repeat(np.arange(len(some), dtype=np.int32), counts)
        # Each user's pairs take a run of `items_by_key`.
        shifts = first_item[key_of_user[some]] - (np.cumsum(counts) - counts)
        item_rows = items_by_key[np.arange(len(user_rows)) + shifts[user_rows]]
        yield Pairs(users.part(some), items, (user_rows, item_rows), prepared)


def _in_batches(users: np.ndarray, pair_counts: np.ndarray) -> Sequence[np.ndarray]:
    """The users, cut into runs that each have about `LISTED_PAIRS` pairs."""
    batch_of_user = (np.cumsum(pair_counts) - pair_counts) // LISTED_PAIRS
    starts = np.flatnonzero(np.diff(batch_of_user, prepend=-1))
    return [users[first:last] for first, last in pairwise([*starts, len(users)])]
