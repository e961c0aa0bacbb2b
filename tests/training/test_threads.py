"""How many threads train, on which layer, and that neither changes the model."""

import os
import subprocess
import sys
from importlib import metadata

import numba
import numpy as np
import pandas as pd
import pytest
import yaml

from hedgerow.training import threads
from hedgerow.training.histograms import FEWEST_COARSE_ROWS
from hedgerow.training.scores import CHUNK_ROWS
from tests.support.trainer import POLICIES, booster_of, text_of


def test_training_keeps_to_the_cpu_quota_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr(threads, "CPU_COUNT", 1)
    with threads.training_threads(None) as count:
        assert count == numba.get_num_threads() == 1
    with threads.training_threads(2) as count:
        assert count == min(2, numba.config.NUMBA_NUM_THREADS)


@POLICIES
def test_threads_and_their_layer_change_nothing(grow, space):
    rng = np.random.default_rng(0)
    rows = FEWEST_COARSE_ROWS + CHUNK_ROWS + 7  # enough to be packed, with a ragged last chunk
    frame = pd.DataFrame(rng.normal(size=(rows, 37))).add_prefix("f")
    frame["y"] = frame.f0 * frame.f36 + frame.f17 + rng.normal(size=len(frame))
    settings = {"grow": grow, "trees": 3, "row_share": 0.8, "feature_share": 0.9}
    trained = space.train(frame, "regression", **settings, run={"workers": 1})
    assert trained.loss[-1] == pytest.approx(
        np.mean((booster_of(trained).predict(frame.drop(columns="y")) - frame.y) ** 2)
    )
    alone = (space.folder / "model.txt").read_text()
    config = space.folder / "train.yaml"
    keys = {"input": {"path": "in", "label": "y"}, "objective": "regression", **settings}
    config.write_text(yaml.safe_dump(keys | {"output": "other.txt", "run": {"workers": 5}}))
    layer = {"NUMBA_NUM_THREADS": "5"}
    if grow == "symmetric":
        layer["NUMBA_THREADING_LAYER"] = "workqueue"
    subprocess.run([sys.executable, "-m", "hedgerow", "train", config], check=True, env=os.environ | layer)
    assert (space.folder / "other.txt").read_text() == alone


def test_tbb_is_used_where_it_is_installed(space):
    if not list(metadata.distributions(name="tbb")):
        pytest.skip("TBB has no wheel for this machine")
    text_of(space)
    assert numba.threading_layer() == "tbb"
