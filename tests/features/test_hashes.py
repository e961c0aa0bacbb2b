"""A category's hash is the one that CatBoost gives it."""

import json

import catboost
import numpy as np
import pyarrow as pa
import pytest
from clickhouse_cityhash.cityhash import CityHash64

from hedgerow.features.hashes import hash_values

LENGTHS = [*range(260), 1023, 1024, 1025]  # each of the hash's recipes, and each remainder of several chunks


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary()])
def test_any_bytes_against_cityhash(kind):
    rng = np.random.default_rng(0)
    texts = [rng.bytes(length) for length in LENGTHS * 8]
    expected = np.array(list(map(CityHash64, texts)), np.uint64).astype(np.int32)
    np.testing.assert_array_equal(hash_values(pa.array(texts, kind)), expected)
    np.testing.assert_array_equal(hash_values(pa.array(texts, kind)[5:90]), expected[5:90])


def test_texts_against_catboost(tmp_path):
    rng = np.random.default_rng(0)
    texts = ["日本é", *(rng.integers(32, 127, length, np.uint8).tobytes().decode() for length in LENGTHS)]
    pool = catboost.Pool([[text] for text in texts], rng.normal(size=len(texts)), cat_features=[0])
    model = catboost.CatBoostRegressor(iterations=1, thread_count=1, verbose=0, allow_writing_files=False).fit(pool)
    model.save_model(tmp_path / "model.json", format="json", pool=pool)
    saved = json.loads((tmp_path / "model.json").read_bytes())["features_info"]["cat_features_hash"]
    expected = {entry["value"]: entry["hash"] for entry in saved}
    assert hash_values(pa.array(texts)).astype(np.uint32).tolist() == [expected[text] for text in texts]
