"""Walks down ranked rows, and skips each that has a value whose share is used up."""

import numpy as np

from hedgerow.kernels.jit import kernel

UNCAPPED = -1  # as the number of a value


def capped_ranks(groups: np.ndarray, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each row's place, from 1, among those of its group that are not skipped; or 0 if it is skipped.

    A group's rows must be together, best first. `values`, of shape (columns, rows), numbers each column's values from
    0, and `shares` says for each column how many of a group's rows may have one value.
    """
    ranks = np.empty(len(groups), np.int64)
    counts = np.zeros((len(values), values.max(initial=0) + 1), np.int64)
    _walk(groups.astype(np.int64), np.array(values, np.int64, order="C"), shares.astype(np.int64), counts, ranks)
    return ranks


@kernel
def _walk(groups: np.ndarray, values: np.ndarray, shares: np.ndarray, counts: np.ndarray, ranks: np.ndarray) -> None:
    """Fill `ranks`. `counts` is zeroed work space, for each column and value."""
    first = 0
    taken = 0
    for row in range(len(groups)):
        if groups[row] != groups[first]:
            for column in range(len(shares)):
                for earlier in range(first, row):
                    counts[column, max(0, values[column, earlier])] = 0
            first = row
            taken = 0
        has_room = True
        for column in range(len(shares)):
            value = values[column, row]
            if value != UNCAPPED and counts[column, value] >= shares[column]:
                has_room = False
        if not has_room:
            ranks[row] = 0
            continue
        for column in range(len(shares)):
            if values[column, row] != UNCAPPED:
                counts[column, values[column, row]] += 1
        taken += 1
        ranks[row] = taken
