"""Finds the rows that could be among a user's best, counting a repeated (user, item) pair once."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.kernels.hashing import SPREAD
from hedgerow.kernels.selection import contenders
from hedgerow.ranking.distinct import words_for
from hedgerow.values.arrays import from_numpy, to_numpy


def rows_within_limits(
    users: np.ndarray, items: pa.Array, scores: Mapping[str, np.ndarray], limits: Mapping[str, int]
) -> np.ndarray:
    """The positions of the rows that contend by any of several scores, each with a limit of its own."""
    contending = [contending_rows(users, items, scores[name], limit) for name, limit in limits.items()]
    if len(contending) == 1:
        return contending[0]
    contends = np.zeros(len(users), bool)  # `np.union1d` would hash them, which is far slower
    contends[np.concatenate(contending)] = True
    return np.flatnonzero(contends)


def contending_rows(users: np.ndarray, items: pa.Array, scores: np.ndarray, limit: int | np.ndarray) -> np.ndarray:
    """The positions of rows that include every row of each user's best `limit` items, and any that tie with them.

    `users` numbers each row's user from 0, and `limit` may differ for each. Repeats are rare, so they are first looked
    for only among the best rows, which are few.
    """
    best_rows = contenders(users, scores, limit)
    if len(best_rows) == len(users) or not may_repeat(users[best_rows], items.take(from_numpy(best_rows))):
        return best_rows
    pairs, pair_count = _pair_numbers(users, items)
    user_of_pair = np.empty(pair_count, users.dtype)
    user_of_pair[pairs] = users
    score_of_pair = np.full(pair_count, -np.inf)
    np.maximum.at(score_of_pair, pairs, scores)
    contends = np.zeros(pair_count, bool)
    contends[contenders(user_of_pair, score_of_pair, limit)] = True
    return np.flatnonzero(contends[pairs])


def is_first_of_pair(users: np.ndarray, items: pa.Array) -> np.ndarray:
    """Which rows have a user and an item that no earlier row has."""
    if not may_repeat(users, items):
        return np.ones(len(users), bool)
    pairs, _ = _pair_numbers(users, items)
    return np.diff(np.maximum.accumulate(pairs), prepend=-1) > 0


def may_repeat(users: np.ndarray, items: pa.Array) -> bool:
    """Never false if a pair repeats, and hardly ever true otherwise."""
    hashes = users.astype(np.uint64) * SPREAD + words_for(items)
    hashes.sort()
    return bool((hashes[1:] == hashes[:-1]).any())


def _pair_numbers(users: np.ndarray, items: pa.Array) -> tuple[np.ndarray, int]:
    """Numbers the pairs in the order in which they first appear, and says how many there are."""
    item_numbers = to_numpy(pc.dictionary_encode(items).indices)
    pairs = pc.dictionary_encode(from_numpy(users.astype(np.int64) << 32 | item_numbers))
    return to_numpy(pairs.indices), len(pairs.dictionary)
