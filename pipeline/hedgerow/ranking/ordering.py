"""Puts scored rows in the order of the result: by user, and then from the best down."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.ranking.result import ResultSpec
from hedgerow.values.arrays import from_numpy, to_numpy, whole
from hedgerow.values.numbers import rising_with


def best_first(rows: pa.Table, users: np.ndarray, result: ResultSpec, by: str) -> np.ndarray:
    """The rows' positions in the order that `ResultSpec.order` gives. `users` numbers their users in order of key.

    Arrow is slow to sort by several columns. So the rows are sorted by one integer, made of the user and the rounded
    score, and Arrow sorts only those that tie in it.
    """
    rough_keys = users.astype(np.uint64)
    rough_keys <<= np.uint64(32)
    rough_keys |= ~rising_with(to_numpy(whole(rows[by])))
    order = np.argsort(rough_keys)

    sorted_keys = rough_keys[order]
    equals_next = sorted_keys[1:] == sorted_keys[:-1]
    if equals_next.any():
        is_tied = np.append(equals_next, False) | np.append(False, equals_next)
        tied = np.sort(order[is_tied])
        order[is_tied] = tied[_exact_order(rows.take(from_numpy(tied)), users[tied], result, by)]
    return order


def _exact_order(rows: pa.Table, users: np.ndarray, result: ResultSpec, by: str) -> np.ndarray:
    if result.group is not None:  # numbers compare faster than most keys do
        rows = rows.set_column(rows.schema.get_field_index(result.group), result.group, from_numpy(users))
    # As fields, since Arrow would take a name that starts with a dot for a path.
    sort_keys = [(pc.field(name), direction) for name, direction in result.order(by)]
    return to_numpy(pc.sort_indices(rows, sort_keys))
