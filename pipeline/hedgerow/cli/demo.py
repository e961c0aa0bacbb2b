"""Writes a small made-up recommendation task: candidates, two models in LightGBM's format, a job, and past clicks."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import ConfigError
from hedgerow.values.arrays import from_numpy, from_texts

USERS, CANDIDATES, FILES = 2000, 200, 4
TREES, DEPTH = 100, 4
TOPICS = ["food", "games", "music", "news", "sport", "travel"]
FEATURES = ["user_activity", "affinity", "popularity", "age_hours", "topic"]

JOB = """\
# Written by `hedgerow demo`. Paths are relative to this file.
params:
  date: 2026-01-01
input:
  path: candidates/date=${date}
  group: user_id
  item: item_id
models:
  click: models/click.txt
  like: models/like.txt
score: click + 2 * like
top_k: 10
output:
  path: recs/date=${date}
  keep: [topic]
"""


def write_demo(folder: Path) -> Path:
    """The job's path. An earlier demo in the folder is left as it is, with any edits."""
    job = folder / "job.yaml"
    try:
        if job.is_file() and job.read_bytes().startswith(JOB.splitlines()[0].encode()):
            return job
        if folder.exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty; give the demo a new folder")
        rng = np.random.default_rng(0)
        _write_candidates(folder / "candidates" / "date=2026-01-01", rng)
        _write_models(folder / "models", rng)
        _write_clicks(folder / "clicks", rng)
        job.write_text(JOB)
    except OSError as error:
        raise ConfigError(f"cannot write the demo in {folder}: {error.strerror}") from None
    return job


def _features(users: int, rng: np.random.Generator) -> np.ndarray:
    rows = users * CANDIDATES
    activity = np.repeat(rng.random(users), CANDIDATES)
    columns = (
        activity,
        rng.normal(size=rows),
        rng.random(rows),
        rng.exponential(24, rows),
        rng.choice(len(TOPICS), rows),
    )
    return np.array(columns, np.float32)


def _margins(rows: np.ndarray) -> dict[str, np.ndarray]:
    activity, affinity, popularity, age, topic = rows
    return {
        "click": affinity + 2 * popularity * activity - age / 48 - 2,
        "like": 1.5 * affinity + np.isin(topic, [0, 2]) - 3,
    }


def _write_table(path: Path, rows: np.ndarray, **others: np.ndarray) -> None:
    values = others | dict(zip(FEATURES, rows, strict=True))
    arrays = {name: from_numpy(own) for name, own in values.items()}
    arrays["topic"] = from_texts(TOPICS).take(from_numpy(values["topic"].astype(int)))
    pq.write_table(pa.table(arrays), path)


def _write_candidates(folder: Path, rng: np.random.Generator) -> None:
    folder.mkdir(parents=True)
    for part, users in enumerate(np.split(np.arange(USERS), FILES)):
        items = np.concatenate([rng.choice(100_000, CANDIDATES, replace=False) for _ in users])
        keys = {"user_id": np.repeat(users, CANDIDATES), "item_id": items}
        _write_table(folder / f"part-{part}.parquet", _features(len(users), rng), **keys)


def _write_clicks(folder: Path, rng: np.random.Generator) -> None:
    folder.mkdir()
    for name, users in ("earlier", 400), ("latest", 100):
        rows = _features(users, rng)
        clicked = _margins(rows)["click"] > rng.logistic(size=rows.shape[1])
        _write_table(folder / f"{name}.parquet", rows, clicked=clicked.astype(np.int8))


def _write_models(folder: Path, rng: np.random.Generator) -> None:
    folder.mkdir()
    rows = _features(25, rng)
    header = [
        *("tree", "version=v4", "num_class=1", "num_tree_per_iteration=1", "label_index=0"),
        *(f"max_feature_idx={len(FEATURES) - 1}", "objective=binary sigmoid:1", f"feature_names={' '.join(FEATURES)}"),
        "feature_infos=" + " ".join(f"[{own.min()}:{own.max()}]" for own in rows[:-1]) + " 0:1:2:3:4:5",
    ]
    for name, residual in _margins(rows).items():
        trees = [f"\nTree={number}\n{_fit_tree(rows, residual, rng)}\n" for number in range(TREES)]
        ending = ["", "end of trees", "", f"pandas_categorical:{json.dumps([TOPICS])}", ""]
        (folder / f"{name}.txt").write_text("\n".join([*header, *trees, *ending]))


def _fit_tree(rows: np.ndarray, residual: np.ndarray, rng: np.random.Generator) -> str:
    """A full tree of random splits whose leaves take a share of the residual, which shrinks by as much."""
    nodes, count = 2**DEPTH - 1, rows.shape[1]
    feature = rng.integers(len(FEATURES), size=nodes)
    is_set, sets = feature == FEATURES.index("topic"), rng.integers(1, 2 ** len(TOPICS) - 1, nodes)
    threshold = np.where(is_set, np.arange(nodes), rows[feature, rng.integers(count, size=nodes)])
    at = np.zeros(count, int)
    for _ in range(DEPTH):
        x = rows[feature[at], np.arange(count)]
        in_set = sets[at] >> rows[-1].astype(int) & 1
        at = 2 * at + 2 - np.where(is_set[at], in_set, x <= threshold[at])
    leaf = at - nodes
    values = 0.3 * np.bincount(leaf, residual, nodes + 1) / (np.bincount(leaf, minlength=nodes + 1) + 10)
    residual -= values[leaf]
    child = np.arange(1, 2 * nodes + 1)
    child = np.where(child < nodes, child, ~(child - nodes))
    arrays: dict[str, Any] = {
        **{"num_leaves": [nodes + 1], "num_cat": [nodes], "split_feature": feature, "threshold": threshold},
        **{"decision_type": is_set.astype(int), "left_child": child[::2], "right_child": child[1::2]},
        **{"leaf_value": values, "cat_boundaries": range(nodes + 1), "cat_threshold": sets},
    }
    return "\n".join(f"{key}={' '.join(map(str, own))}" for key, own in arrays.items())
