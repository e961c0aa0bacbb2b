"""How every kernel is compiled.

Kernels are serial and release the GIL. None uses `fastmath`, which would reorder sums.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.kernels.demand import compiled_on_demand
from hedgerow.kernels.dispatch import Kernel, Subkernel

CACHE_LINE = 64  # bytes

# Kernels allocate nothing, so they do without numba's reference counts, which cost an atomic operation an argument.
OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    return Kernel(function, OPTIONS)


def subkernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return Subkernel(function, OPTIONS)


def on_demand(function: Callable[..., None]) -> Any:
    """Compile a function that only kernels call, and that returns nothing, when one first does; and keep it on disk.

    It is for large branches that many jobs never take, and for large parts that several kernels share. Every argument
    is passed in full, so keep it out of the innermost loops.
    """
    return compiled_on_demand(function, OPTIONS)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function into its callers, so that vectors stay in registers."""
    return Subkernel(function, OPTIONS | {"forceinline": True})


def aligned_zeros(count: int, dtype: type | np.dtype) -> np.ndarray:
    """Return an array that starts on a cache line, so that no vector load straddles two."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype)


def aligned(values: np.ndarray) -> np.ndarray:
    """Return a flat copy that starts on a cache line."""
    copy = aligned_zeros(values.size, values.dtype)
    copy[:] = values.ravel()
    return copy


def record(*names: str) -> np.dtype:
    """Return the dtype of a table of integers whose fields kernels read by name."""
    return np.dtype([(name, np.int64) for name in names])
