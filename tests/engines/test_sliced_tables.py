"""The layouts and orders of leaf tables on AVX-512, checked on any machine with loads in place of its permutes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numba
import numpy as np
import pytest

from hedgerow.kernels import cpu, permutes, table_lookup
from hedgerow.kernels.lanes import I32, constant, load, pointer, store
from hedgerow.kernels.table_lookup import from_sliced_order, lookup_sliced_as, sliced, store_sliced

NARROWEST = constant(16)


def permute_by_loads(builder, table, size, keys):
    keys = builder.and_(keys, keys.type([size - 1] * keys.type.count))
    lanes = [builder.extract_element(keys, I32(lane)) for lane in range(keys.type.count)]
    return permutes.load_each(builder, table, lanes)


@numba.njit
def write_and_look_up(dtype, width, values, table, indexes, found):
    start = pointer(table.ctypes.data, dtype)
    for first in range(0, len(width), 16):
        store_sliced(start, width, first, load(values, first, 16))
    store(found, 0, from_sliced_order(lookup_sliced_as(start, width, indexes, 0, NARROWEST), NARROWEST))


def check_as_avx512(byte_permutes, sizes):
    cpu.AVX512 = True
    cpu.BYTE_PERMUTES = byte_permutes
    permutes.REGISTER_BITS = 512
    permutes.look_up = permute_by_loads
    table_lookup.REGISTER_BYTES = 64
    rng = np.random.default_rng(0)
    for size, dtype in product(sizes, [np.float32, np.float64]):
        values = rng.normal(size=size).astype(dtype)
        indexes = rng.integers(size, size=64).astype(np.uint8)
        table = np.zeros(values.nbytes, np.uint8)
        found = np.zeros(64, dtype)
        write_and_look_up(dtype, constant(size), values, table, indexes, found)
        np.testing.assert_array_equal(table, sliced(values[None]))
        np.testing.assert_array_equal(found, values[indexes])


@pytest.mark.parametrize(("byte_permutes", "sizes"), [(True, [16, 32, 64, 256]), (False, [256])])
def test_tables_of_any_size_give_values_in_one_order(byte_permutes, sizes):
    # numba remembers what each intrinsic emits, so the pretence must not outlive a process of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(check_as_avx512, byte_permutes, sizes).result()
