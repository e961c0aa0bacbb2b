"""Arrays on their way between Arrow and NumPy, and out of their dictionaries."""

import numpy as np
import pyarrow as pa
import pytest

from hedgerow.values.arrays import from_numpy, is_missing, plain, to_numpy


def test_booleans_keep_their_places_in_any_slice():
    truths = np.random.default_rng(0).random(40) < 0.5
    for first in range(18):
        for last in range(first, 40):
            assert to_numpy(pa.array(truths)[first:last]).tolist() == truths[first:last].tolist()
            assert from_numpy(truths[first:last:2]).to_pylist() == truths[first:last:2].tolist()


@pytest.mark.parametrize("kind", [pa.float16(), pa.float32(), pa.float64()])
def test_nulls_and_nans_are_missing(kind):
    column = pa.array([np.nan, 1, None, np.nan, np.inf]).cast(kind)[1:]
    assert is_missing(column).tolist() == [False, True, True, False]


@pytest.mark.parametrize("codes", [[], [3, None, 1], [2, 0, 0, 3, None, 1]])
def test_a_dictionary_of_views_gives_its_texts(codes):
    texts = ["short", None, "too long to lie within its view", "日本" * 9]
    views = pa.array(["left out", *texts], pa.string_view())[1:]
    column = pa.DictionaryArray.from_arrays(pa.array(codes, pa.uint32()), views)
    assert plain(column).to_pylist() == [None if code is None else texts[code] for code in codes]
