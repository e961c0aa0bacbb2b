"""Binned rows in memory, and how they are parted for validation and grouped by user."""

from typing import NamedTuple

import numpy as np

from hedgerow.errors import DataError
from hedgerow.tables.keys import group_numbers
from hedgerow.training.pages import HOME
from hedgerow.values.arrays import from_numpy


class Dataset(NamedTuple):
    """Binned rows in memory, with a label and perhaps a weight for each."""

    bins: np.ndarray  # (rows, columns of bytes, padded to a multiple of 8)
    labels: np.ndarray
    weights: np.ndarray | None
    # For ranking, each user's rows are together. This has the first row of each, and then the number of rows.
    user_starts: np.ndarray | None = None
    homes: np.ndarray = np.empty(0, HOME)  # one for each feature, once its categories are settled


class BinnedRows(NamedTuple):
    """Binned rows, before they are parted and grouped. An array that the training has no use for is None."""

    bins: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    users: np.ndarray | None
    is_held_out: np.ndarray | None


def parted(rows: BinnedRows, key: str) -> list[BinnedRows]:
    """Moves the held-out rows to the end, and gives the two parts. `key` names what picked them."""
    assert rows.is_held_out is not None
    count = len(rows.labels)
    first_held_out = count - np.count_nonzero(rows.is_held_out)
    if first_held_out == count:
        raise DataError(f"{key} holds out none of the input's {count:,} rows")
    if first_held_out == 0:
        raise DataError(f"{key} holds out all of the input's {count:,} rows, which leaves none to train on")
    _sort(rows, by=rows.is_held_out)
    spans = slice(first_held_out), slice(first_held_out, count)
    return [BinnedRows._make(None if values is None else values[span] for values in rows) for span in spans]


def as_dataset(rows: BinnedRows) -> Dataset:
    """For ranking, this brings each user's rows together, with the users in the order in which they first appear."""
    if rows.users is None:
        return Dataset(rows.bins, rows.labels, rows.weights)
    user_numbers, _ = group_numbers(from_numpy(rows.users))
    _sort(rows, by=user_numbers)
    user_starts = np.append(0, np.cumsum(np.bincount(user_numbers)))
    return Dataset(rows.bins, rows.labels, rows.weights, user_starts)


def _sort(rows: BinnedRows, by: np.ndarray) -> None:
    """Sorts the rows in place, and stably. It moves eight features at a time, so as not to hold the bins twice."""
    if (by[:-1] <= by[1:]).all():
        return
    order = np.argsort(by, kind="stable")
    for values in *rows.bins.view(np.uint64).T, *rows[1:]:
        if values is not None:
            values[:] = values[order]
