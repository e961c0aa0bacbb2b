"""Folds a result's rows into *runs* for the exchange, and joins a bucket's runs into each user's list.

A run is some neighbouring rows of one user whose ranks rise by one, as one row with a list of items. A result usually
keeps each list together, so the exchange hashes and sorts a row for each user, rather than one for each item.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.evaluation.rows import ITEM, USER
from hedgerow.joins.index import short_hashes_of
from hedgerow.ragged import starts_for
from hedgerow.ranking.result import RANK
from hedgerow.tables.keys import run_starts
from hedgerow.values.arrays import from_numpy, plain, to_numpy, whole
from hedgerow.values.conversion import value_text

FIRST_RANK = "first rank"


class UserItems(NamedTuple):
    """User `u` has the items `items[starts[u] : starts[u + 1]]`. Users and items are numbers, from 0."""

    starts: np.ndarray  # int64
    items: np.ndarray  # int32

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def places(self) -> np.ndarray:
        """Each item's place among its user's, from 1."""
        return np.arange(1, len(self.items) + 1) - np.repeat(self.starts[:-1], self.lengths)


def as_runs(rows: pa.Table) -> pa.Table:
    """Fold rows of `user`, `item` and `rank`. The users may be in a dictionary, from which the runs' are taken."""
    users = whole(rows[USER])
    ranks = to_numpy(whole(rows[RANK]))
    is_start = np.ones(len(rows), bool)
    np.not_equal(np.diff(ranks), 1, out=is_start[1:])
    is_start[run_starts(users.indices if pa.types.is_dictionary(users.type) else users)] = True
    starts = np.flatnonzero(is_start)
    offsets = from_numpy(np.append(starts, len(rows)).astype(np.int32))
    return pa.table(
        {
            USER: plain(users.take(from_numpy(starts))),
            FIRST_RANK: from_numpy(ranks[starts]),
            ITEM: pa.ListArray.from_arrays(offsets, whole(rows[ITEM])),
        }
    )


def user_slots(rows: pa.Table) -> np.ndarray:
    """Slots that bring a user's rows or runs, from every table, to one bucket."""
    return short_hashes_of([whole(rows[USER])])


def values_in(tables: Sequence[pa.Table], name: str) -> list[pa.Array]:
    """One column's values from a bucket's tables, in pieces. Those in lists come out of them."""
    chunks = [chunk for table in tables for chunk in table[name].chunks]
    return [chunk.flatten() if pa.types.is_list(chunk.type) else chunk for chunk in chunks]


def numbers_in(pieces: Sequence[pa.Array], dtype: type) -> np.ndarray:
    """The pieces end to end, as one array of this dtype."""
    return to_numpy(pa.concat_arrays(pieces)).astype(dtype, copy=False) if pieces else np.empty(0, dtype)


def whole_lists(runs: Sequence[pa.Table], users: np.ndarray, items: np.ndarray, count: int, name: str) -> UserItems:
    """Put a result's runs in order, given each run's user among `count`, and each of their items.

    A user's ranks must go 1, 2, 3 and so on. `name` is the result's, for the error if they do not.
    """
    lengths = numbers_in([whole(pc.list_value_length(table[ITEM])) for table in runs], np.int64)
    first_ranks = numbers_in(values_in(runs, FIRST_RANK), np.int64)
    starts = starts_for(np.bincount(users, lengths, count).astype(np.int64))
    # Where each run starts among the given items, and where its first rank puts it among the lists'.
    sources = starts_for(lengths)[:-1]
    targets = starts[users] + first_ranks - 1

    order = np.argsort(targets, kind="stable")
    is_misplaced = targets + lengths > starts[users + 1]
    if not is_misplaced.any():
        is_misplaced[order] = targets[order] != starts_for(lengths[order])[:-1]
    if is_misplaced.any():
        first_user = users[is_misplaced].min()
        user = value_text(pa.concat_arrays(values_in(runs, USER)), int(np.argmax(users == first_user)))
        raise DataError(
            f"in {name}, the ranks in the list of {user} repeat or skip; they must go 1, 2, 3 and so on, "
            "so give one result, not a folder of several"
        )
    positions = np.repeat((sources - targets)[order], lengths[order])
    positions += np.arange(len(items))
    return UserItems(starts, items[positions])
