"""Takes a SciPy sparse matrix as a column of sparse vectors, so that it is never spread out to its full width."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.features.list_columns import SPARSE
from hedgerow.values.arrays import from_numpy

VECTORS = "X"  # the column's name, which is that of the argument to `predict`


def is_sparse(data: Any) -> bool:
    """Says whether it is a SciPy sparse matrix or array."""
    scipy_sparse = sys.modules.get("scipy.sparse")  # which is never imported here
    return scipy_sparse is not None and scipy_sparse.issparse(data)


def as_vectors(matrix: Any, width: int) -> pa.RecordBatch:
    """Returns a batch with a vector for each row. It shares the entries of a matrix in the CSR format."""
    if matrix.ndim != 2 or matrix.shape[1] != width:
        raise DataError(f"the model takes a matrix of shape (rows, {width}), not {matrix.shape}")
    if matrix.dtype.kind not in "biuf" or matrix.dtype.itemsize > 8:
        raise DataError(f"the matrix holds {matrix.dtype}; give floats, integers or booleans of up to 64 bits")
    by_row = _with_rising_indices(matrix.tocsr())
    rows = by_row.shape[0]
    starts = from_numpy(by_row.indptr.astype(np.int64))
    fields = {
        "type": from_numpy(np.full(rows, SPARSE, np.int8)),
        "size": from_numpy(np.full(rows, width)),
        "indices": pa.LargeListArray.from_arrays(starts, from_numpy(by_row.indices)),
        "values": pa.LargeListArray.from_arrays(starts, from_numpy(by_row.data)),
    }
    return pa.record_batch({VECTORS: pa.StructArray.from_arrays(list(fields.values()), list(fields))})


def _with_rising_indices(by_row: Any) -> Any:
    if by_row.has_canonical_format:
        return by_row
    in_order = by_row.copy()
    in_order.sum_duplicates()
    if in_order.nnz < by_row.nnz:  # SciPy adds them up, but a trainer may take the last
        raise DataError("the matrix stores two entries for one row and column; call its `sum_duplicates` first")
    return in_order
