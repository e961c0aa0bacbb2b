"""Spares a Dask frame that comes straight from local Parquet two copies of every column.

Dask buffers each file whole, and then has pandas gather like columns into blocks. `read_parquet` has a keyword to turn
off each, but only Dask's private expression API can set them on a frame that exists. That is worth it, since it saves a
tenth of `top_k`'s time. Only `top_k` may use the result: its columns are read-only.
"""

from collections import UserDict
from typing import Any


class _ToPandasOptions(UserDict):
    """Dask adds a closure to these options as it reads, after which it could not hash a plain dict of them again."""

    def __dask_tokenize__(self) -> str:
        return "split blocks"


def without_copies(frame: Any) -> Any:
    from dask.dataframe.dask_expr import new_collection

    read = frame.expr
    if type(read).__name__ != "ReadParquetFSSpec" or read.filesystem != "fsspec" or "://" in str(read.path):
        return frame
    options = {"read": {"pre_buffer": False}, "arrow_to_pandas": _ToPandasOptions(split_blocks=True)}
    # Dask lists the files again, so this is the same frame only if it finds the same ones.
    again = read.substitute_parameters({"kwargs": options | (read.kwargs or {}), "_dataset_info_cache": None})
    return new_collection(again) if again.checksum == read.checksum else frame
