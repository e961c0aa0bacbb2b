"""Reads the features that are held in one column of lists, all at once.

The column may also hold *vectors* as Spark writes them: structs of `type`, `size`, `indices` and `values`. A dense one
has only its `values`. A sparse one lists the `indices` that those values are at, and every other element is zero.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import DataError
from hedgerow.features.structs import field_values
from hedgerow.forests.forest import Column
from hedgerow.values.arrays import filled, is_list, plain, plain_type, to_numpy
from hedgerow.values.indexed import Indexed
from hedgerow.values.numbers import as_floats, is_number

SPARSE = 0  # a vector's `type`
DENSE = 1


def element_type(kind: pa.DataType) -> pa.DataType | None:
    """Returns the type of the numbers in a column of lists or vectors, or None if it is no such column."""
    kind = plain_type(kind)
    if _is_vector(kind):
        kind = plain_type(kind.field("values").type)
    if pa.types.is_null(kind):
        return kind
    return plain_type(kind.value_type) if is_list(kind) and is_number(kind.value_type) else None


def _is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and sorted(kind.names) == ["indices", "size", "type", "values"]


def list_fault(kind: pa.DataType, width: int) -> str | None:
    """Says why data of this type cannot be lists of so many numbers, or returns None if it can."""
    if element_type(kind) is None:
        return f"is {kind}, but the model needs lists of {width:,} numbers"
    kind = plain_type(kind)
    if pa.types.is_fixed_size_list(kind) and kind.list_size != width:
        return f"holds lists of {kind.list_size:,} numbers, but the model needs {width:,}"
    return None


class ListReader:
    """Reads some elements of one column's lists. `columns` are a model's, and differ in which element they are."""

    def __init__(self, columns: Iterable[Column]) -> None:
        columns = list(columns)
        first = columns[0]
        assert first.element
        self.name = first.name
        self.width = first.element.width
        self._path = first.path
        self._dotted_name = first.dotted_name
        self._absent = np.nan if first.element.absent_is_missing else 0.0
        self.wanted = np.unique([column.element.position for column in columns if column.element])
        self._place_among_wanted = np.full(self.width, -1)
        self._place_among_wanted[self.wanted] = np.arange(len(self.wanted))

    def read(self, stored: pa.Array, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Returns floats with a row for each list, and which of their columns has each position in a list.

        Only the wanted positions are sure to have one. A null list gives NaN throughout. So does a row whose weight is
        zero, since it stands for no candidate, and may hold anything.
        """
        lists = plain(field_values(stored, self._path))
        is_read = to_numpy(lists.is_valid())
        if weights is not None:
            is_read = is_read & (weights > 0)
        if not _is_vector(lists.type):
            return self._of_rows(is_read, self._whole_lists(_where(lists, is_read)))

        kinds = as_floats(field_values(lists, ["type"]))
        is_dense = is_read & (kinds == DENSE)
        is_sparse = is_read & (kinds == SPARSE)
        if (is_read & ~is_dense & ~is_sparse).any():
            raise self._error("a vector whose `type` is neither 0, for sparse, nor 1, for dense")
        dense = self._whole_lists(_where(field_values(lists, ["values"]), is_dense))
        if not is_sparse.any():
            return self._of_rows(is_dense, dense)
        sparse = self._wanted_of_sparse(_where(lists, is_sparse))
        if is_sparse.all():
            return sparse, self._place_among_wanted
        floats = np.full((len(lists), len(self.wanted)), np.nan, np.result_type(dense, sparse))
        floats[is_dense] = dense[:, self.wanted]
        floats[is_sparse] = sparse
        return floats, self._place_among_wanted

    def _whole_lists(self, lists: pa.Array) -> np.ndarray:
        """Returns floats of shape (rows, width). Arrow's own are not copied, unless one is null."""
        self._check_lengths(_lengths(lists))
        return as_floats(_elements(lists)).reshape(len(lists), self.width)

    def _of_rows(self, is_read: np.ndarray, whole_lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns what `read` does, given the lists of just the rows that are read."""
        if is_read.all():
            return whole_lists, np.arange(self.width)
        floats = np.full((len(is_read), len(self.wanted)), np.nan, whole_lists.dtype)
        floats[is_read] = whole_lists.take(self.wanted, axis=1)
        return floats, self._place_among_wanted

    def _wanted_of_sparse(self, vectors: pa.Array) -> np.ndarray:
        """Returns floats of shape (rows, wanted)."""
        self._check_lengths(np.nan_to_num(as_floats(field_values(vectors, ["size"]))))
        index_lists = field_values(vectors, ["indices"])
        value_lists = field_values(vectors, ["values"])
        counts = _lengths(index_lists)
        if not np.array_equal(counts, _lengths(value_lists)):
            raise self._error("a sparse vector that does not have one value for each of its `indices`")
        values = as_floats(_elements(value_lists))
        floats = np.full((len(vectors), len(self.wanted)), self._absent, values.dtype)
        if not len(values):
            return floats

        indices = _elements(index_lists)
        if not pa.types.is_integer(indices.type) or indices.null_count:
            raise self._error("a sparse vector whose `indices` are not all integers")
        indices = to_numpy(indices)
        if indices.min() < 0 or indices.max() >= self.width:
            raise self._error(f"a sparse vector with an index outside 0 to {self.width - 1:,}")
        rows = np.repeat(np.arange(len(vectors), dtype=np.int32), counts)
        if ((indices[1:] <= indices[:-1]) & (rows[1:] == rows[:-1])).any():
            raise self._error("a sparse vector whose `indices` do not rise")
        places = self._place_among_wanted[indices]
        is_wanted = places >= 0
        floats[rows[is_wanted], places[is_wanted]] = values[is_wanted]
        return floats

    def _check_lengths(self, lengths: np.ndarray) -> None:
        wrong = lengths[lengths != self.width]
        if len(wrong):
            raise self._error(f"a list of {int(wrong[0]):,} numbers, but the model needs {self.width:,}")

    def _error(self, fault: str) -> DataError:
        return DataError(f"column '{self._dotted_name}' holds {fault}")


def _where(values: pa.Array, is_chosen: np.ndarray) -> pa.Array:
    return values if is_chosen.all() else Indexed(values, np.flatnonzero(is_chosen)).copied()


def _lengths(lists: pa.Array) -> np.ndarray:
    """A null list has no elements."""
    if not is_list(lists.type):
        return np.zeros(len(lists), np.int32)
    return filled(pc.list_value_length(lists), 0)


def _elements(lists: pa.Array) -> pa.Array:
    """Those of all the lists, end to end."""
    return lists.flatten() if is_list(lists.type) else pa.nulls(0)
