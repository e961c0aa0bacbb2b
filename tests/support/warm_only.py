"""A pytest plugin, for a run on a warmed cache, that fails each test that compiles a kernel."""

import pytest

from hedgerow.kernels.dispatch import KERNELS


def compiled_so_far():
    return {(name, signature) for name, kernel in KERNELS.items() for signature in kernel.stats.cache_misses}


@pytest.fixture(autouse=True)
def compiles_nothing():
    before = compiled_so_far()
    yield
    assert not compiled_so_far() - before, "no exercise in warming/exercises.py calls these kernels with these types"
