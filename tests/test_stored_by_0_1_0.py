"""What users stored with release 0.1.0 still opens.

That release wrote the files in data/release-0.1.0, so they must never be made again with a later one. It trained
model.txt on rows.parquet, with `shop` listed as categorical, and ranked the same rows with it into result/.
"""

import hashlib
import json
import shutil
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import hedgerow
from tests.support.jobs import assert_same_rows, plain_top_k

STORED = Path(__file__).parent / "data/release-0.1.0"
MODEL = STORED / "model.txt"
ROWS = pd.read_parquet(STORED / "rows.parquet")
FEATURES = ["country", "shop", "age", "visits"]


def lightgbm_scores(rows):
    features = rows[FEATURES].astype({"country": "category", "shop": "category"})
    return lightgbm.Booster(model_file=MODEL).predict(features, num_threads=1)


def expected_result(k):
    scores = lightgbm_scores(ROWS)
    return plain_top_k(ROWS[["user", "item"]].assign(score=scores, clicks=scores, country=ROWS.country), k)


@pytest.fixture
def old_result(space):
    return shutil.copytree(STORED / "result", space.output)


def test_rows_and_footer_read_back():
    (part,) = (STORED / "result").glob("*.parquet")
    assert_same_rows(pq.read_table(part, page_checksum_verification=True).to_pandas(), expected_result(3))
    assert json.loads(pq.read_metadata(part).metadata[b"hedgerow"]) == {
        "format": 1,
        "version": "0.1.0.dev0",
        "run_id": "20270101T060714Z-d8e4eab8",
        "fingerprint": "650eec7a499e9ff338f568cd009f447f",
        "models": {"clicks": hashlib.sha256(MODEL.read_bytes()).hexdigest()},
    }


def test_result_is_a_job_input(space):
    space.run(
        input={"path": str(STORED / "result"), "group": "user", "item": "item"},
        lookups=[{"path": str(space.write(ROWS[["item", "shop", "age", "visits"]])), "key": "item"}],
        models={"again": str(MODEL)},
        top_k=2,
        output={"path": "recs", "keep": ["clicks", "country"]},
    )
    result = space.result()
    assert_same_rows(result.drop(columns="again"), expected_result(2))


def test_result_is_replaced_only_by_a_run_that_succeeds(space, old_result):
    job = {
        "input": {"path": str(STORED / "rows.parquet"), "group": "user", "item": "item"},
        "models": {"clicks": str(MODEL)},
        "output": {"path": "recs", "keep": ["country"]},
    }
    before = space.snapshot()
    with pytest.raises(hedgerow.DataError, match="min_users"):
        space.run(force=False, checks={"min_users": 99}, **job)
    assert space.snapshot() == before

    assert space.run(force=False, top_k=5, **job).status == "published"
    assert space.snapshot().keys() & before.keys() == {"_SUCCESS"}
    assert_same_rows(space.result(), expected_result(5))


def test_model_gives_the_scores_of_lightgbm():
    unseen = pd.DataFrame({"country": ["NO", None], "shop": [2, 40], "age": [99, 0], "visits": [-1, 50]})
    rows = pd.concat([ROWS[FEATURES], unseen], ignore_index=True)
    np.testing.assert_array_equal(hedgerow.load_model(MODEL).predict(rows), lightgbm_scores(rows))
