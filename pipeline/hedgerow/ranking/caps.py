"""`max_per`: going down a user's ranking, a row is skipped if any of its values has had its share.

Walking down just a part of a user's rows does not show which to drop. With two columns, a row may be skipped for one
that is itself skipped once the other parts are seen, and so come back. What does hold is this. Take rows that obey the
caps among themselves. In the true list each is either listed, or skipped because of listed rows, and a listed row can
stand in the way of just one of them for each column. So if there are more than `columns * (k - 1)` of them, the list is
full by the time that it has passed them, and every worse row can go.

The same goes for the rows that share their values in some columns, counting only the other columns: either those values
have had their share, or the list is full. Together these leave a number of rows that depends on k alone.

All this needs every row of a repeated pair to have the same values. See `fixed_caps.py`.
"""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.kernels.capping import UNCAPPED, best_of_each_value, capped_floors, capped_ranks
from hedgerow.kernels.selection import contenders
from hedgerow.ranking.result import SCORE, ResultSpec
from hedgerow.tables.keys import as_key
from hedgerow.values.arrays import from_numpy, is_missing, to_numpy, whole
from hedgerow.values.indexed import Indexed

# Gives `value_numbers` for the rows at some positions, which are in order; or for all rows.
ValuesAt = Callable[[np.ndarray | None], np.ndarray]

FEW_NUMBERS = 1 << 16
LOOK_AHEAD = 3  # times as many of the best rows are walked down as would do if none were skipped


def value_numbers(columns: Sequence[pa.Array | Indexed]) -> np.ndarray:
    """Numbers each column's values from 0, with shape (columns, rows). A null or NaN is `UNCAPPED`."""
    numbers = [_numbered(column) for column in columns]
    return numbers[0][np.newaxis] if len(numbers) == 1 else np.stack(numbers)


def _numbered(column: pa.Array | Indexed) -> np.ndarray:
    if isinstance(column, Indexed):
        if len(column.values) >= len(column.rows):
            return _numbered(column.copied())
        return to_numpy(Indexed(from_numpy(_numbered(column.values)), column.rows).copied())
    values = as_key("", column, column.type, may_be_null=True)
    return np.where(is_missing(values), UNCAPPED, to_numpy(pc.dictionary_encode(values).indices))


def values_of(rows: pa.Table, result: ResultSpec) -> np.ndarray:
    """The `value_numbers` of scored rows."""
    return value_numbers([whole(rows[name]) for name in result.capped])


def ranks_under_caps(rows: pa.Table, users: np.ndarray, result: ResultSpec) -> np.ndarray:
    """Each row's rank, or 0 if it is skipped. The rows are by user and then from the best down, and no pair repeats."""
    return capped_ranks(users, values_of(rows, result), _shares(result))


def rows_within_caps(
    users: np.ndarray, items: pa.Array, scores: np.ndarray, values_at: ValuesAt, result: ResultSpec
) -> np.ndarray:
    """The positions of rows that include all that could be listed, whatever other rows their users have elsewhere."""
    pruning = _Pruning(items, scores, result)
    # For most users the best few rows fill the list. Only the others' rows are looked at one by one.
    of_full_lists, is_full = pruning.best_of_full_lists(users, values_at)
    if is_full.all():
        return of_full_lists
    if len(result.max_per) == 1:
        (values,) = values_at(None)
        share = min(result.max_per[0][1], result.limits[SCORE])
        rows = best_of_each_value(users, ~is_full, _item_numbers(items), scores, values, share)
        values = values[np.newaxis, rows]
    else:
        rows = np.flatnonzero(~is_full[users])
        values = values_at(rows)
    for shared in _column_sets(values):
        kept = pruning.among_alike(rows, users[rows], values, shared)
        if len(kept) < len(rows):
            rows = rows[kept]
            values = values.take(kept, axis=1)
    return np.sort(np.concatenate([of_full_lists, rows]))


def _column_sets(values: np.ndarray) -> list[list[int]]:
    """Every set of columns, from the largest down. Before them is the column with fewest values, which cuts most."""
    columns = range(len(values))
    sets = [list(shared) for count in reversed(range(len(values) + 1)) for shared in combinations(columns, count)]
    return sets if len(values) == 1 else [[int(values.max(axis=1, initial=0).argmin())], *sets]


class _Pruning:
    """Finds, for groups of rows, a *floor*: a score below which none of the group's rows can be listed."""

    def __init__(self, items: pa.Array, scores: np.ndarray, result: ResultSpec) -> None:
        self._items = items
        self._scores = scores
        self._shares = _shares(result)
        self._k = result.limits[SCORE]

    def best_of_full_lists(self, users: np.ndarray, values_at: ValuesAt) -> tuple[np.ndarray, np.ndarray]:
        """The rows to keep of the users whose best few are sure to fill their list; and which users those are."""
        enough = self._enough(len(self._shares))
        user_count = users.max(initial=-1) + 1
        if enough > len(users):
            return np.empty(0, np.int64), np.zeros(user_count, bool)
        best = contenders(users, self._scores, LOOK_AHEAD * enough)
        user_of_best = users[best]
        floors = self._floors(best, user_of_best, values_at(best), self._shares, np.full(user_count, enough))
        is_full = floors > -np.inf
        return best[is_full[user_of_best] & (self._scores[best] >= floors[user_of_best])], is_full

    def among_alike(self, rows: np.ndarray, users: np.ndarray, values: np.ndarray, shared: list[int]) -> np.ndarray:
        """Which of these rows to keep, judging each among those with its user and its values in the shared columns."""
        groups = users
        for column in shared:
            groups = _subgroups(groups, values[column])
        others = [column for column in range(len(values)) if column not in shared]
        sizes = np.bincount(groups)
        enough = np.full(len(sizes), min(self._enough(len(others)), len(rows)))
        if not others:  # rows that are alike in every column are listed in order, until the least share is used up
            for column, share in enumerate(self._shares):
                capped = groups[values[column] != UNCAPPED]
                enough[capped] = np.minimum(enough[capped], share)
        is_crowded = sizes > enough
        if not is_crowded.any():
            return np.arange(len(rows))
        scores = self._scores[rows]
        best = contenders(groups, scores, LOOK_AHEAD * enough)
        best = best[is_crowded[groups[best]]]
        floors = self._floors(rows[best], groups[best], values[others].take(best, axis=1), self._shares[others], enough)
        return np.flatnonzero(scores >= floors[groups])

    def _enough(self, columns: int) -> int:
        """How many rows that obey the caps on so many columns are sure to fill a list."""
        return max(1, columns) * (self._k - 1) + 1

    def _floors(
        self, rows: np.ndarray, groups: np.ndarray, values: np.ndarray, shares: np.ndarray, enough: np.ndarray
    ) -> np.ndarray:
        items = _item_numbers(self._items.take(from_numpy(rows)))
        return capped_floors(groups, items, self._scores[rows], values, shares, enough)


def _item_numbers(items: pa.Array) -> np.ndarray:
    """Small numbers from 0 that are equal just where the items are. A catalogue's items already are such."""
    if pa.types.is_integer(items.type):
        numbers = to_numpy(items)
        if numbers.min(initial=0) >= 0 and numbers.max(initial=0) < max(len(numbers), FEW_NUMBERS):
            return numbers.astype(np.int32, copy=False)
    return to_numpy(pc.dictionary_encode(items).indices)


def _subgroups(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A number for each group and value. There are no more numbers than rows."""
    value_count = int(values.max(initial=0)) - UNCAPPED + 1
    numbers = groups.astype(np.int64) * value_count + (values - UNCAPPED)
    if numbers.max(initial=0) < len(numbers):
        return numbers.astype(np.int32)
    return to_numpy(pc.dictionary_encode(from_numpy(numbers)).indices)


def _shares(result: ResultSpec) -> np.ndarray:
    return np.array([share for _, share in result.max_per])
