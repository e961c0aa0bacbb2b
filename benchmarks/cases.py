"""The models and rows on which hedgerow meets its peers."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hedgerow.forests.formats import read_forest

REFERENCE = {
    "LightGBM 256 x 32": "lgb_256x32.txt",
    "LightGBM 512 x 64": "lgb_512x64.txt",
    "LightGBM 200 x 255": "lgb_200x255.txt",
    "XGBoost 256, depth 6": "xgb_256xd6.json",
    "CatBoost 1,000, depth 6": "cat_1000xd6.cbm",
}
ROWS = 200_000


@dataclass(frozen=True)
class Case:
    """One row of the table of peers: a model, the rows to score, and how they are passed."""

    name: str
    model: Path
    matrix: np.ndarray | pd.DataFrame  # what the peers take: category codes, in a row-major array
    data: pa.Table | np.ndarray  # what hedgerow takes
    python_api: bool = False  # the peers' time includes converting their input
    call_rows: int = ROWS
    also_on_avx2: bool = False
    right_peers_only: bool = False  # a peer that gets some rows wrong is not timed


def as_table(matrix, names=None):
    """Turns a (rows, features) array into Arrow columns, named f0, f1 and so on by default."""
    if names is None:
        names = [f"f{position}" for position in range(matrix.shape[1])]
    return pa.table(list(np.ascontiguousarray(matrix.T)), names)


def shuffled_rows(folder):
    """Returns the workload's (rows, features) sample, in an order that keeps no user's rows together."""
    return np.random.default_rng(0).permutation(np.load(folder / "rows.npy"))


def reference_cases(folder):
    """Returns the five reference models, and four variants of the first one's input."""
    rows = shuffled_rows(folder)
    cases = [Case(name, folder / file, rows, as_table(rows), also_on_avx2=True) for name, file in REFERENCE.items()]
    plain = replace(cases[0], python_api=True, also_on_avx2=False)
    with_nans = np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)
    doubles = rows.astype(float)
    return [
        *cases,
        replace(plain, name="256 x 32, 10% NaN", matrix=with_nans, data=as_table(with_nans)),
        replace(plain, name="256 x 32, float64", matrix=doubles, data=as_table(doubles)),
        replace(plain, name="256 x 32, row-major", data=rows),
        replace(plain, name="256 x 32, 1,000 rows a call", call_rows=1000),
    ]


def corpus_cases():
    """Returns the third-party models in $HEDGEROW_CORPUS."""
    corpus = os.environ.get("HEDGEROW_CORPUS")
    if not corpus:
        print("\nHEDGEROW_CORPUS is not set, so the third-party models are left out.")
        return []
    names = {"mtpl2": "mtpl2", "NYC taxi": "NYC_taxi", "airline": "airline"}
    cases = [on_thresholds(name, Path(corpus, f"lleaves/{file}.txt")) for name, file in names.items()]
    model = Path(corpus, "catboost-tutorials/adult.cbm")
    columns = [column.name for column in read_forest(model).columns]
    frame = pd.read_csv(Path(corpus, "adult/adult.data")).iloc[:, :14].set_axis(columns, axis=1)
    frame = frame.sample(ROWS, replace=True, random_state=0, ignore_index=True)
    return [*cases, Case("adult, against CatBoost", model, frame, pa.table(frame).combine_chunks(), python_api=True)]


def on_thresholds(name, model):
    """Makes a case for a model that comes without data.

    Each value is the float32 just below or just above one of its column's thresholds, or one of its categories.
    """
    forest = read_forest(model)
    rng = np.random.default_rng(0)
    trees = forest.trees
    matrix = np.zeros((ROWS, len(forest.columns)), np.float32)
    for position, feature in enumerate(forest.features):
        on_feature = trees.feature == position
        cuts = np.unique(trees.threshold[on_feature & np.isfinite(trees.threshold)]).astype(np.float32)
        near = [np.nextafter(cuts, np.float32(way)) for way in (-np.inf, np.inf)]
        members = trees.members[np.repeat(on_feature, np.diff(trees.set_start))]
        matrix[:, feature.columns[0]] = rng.choice(np.concatenate([*near, np.unique(members)]), ROWS)
    table = as_table(matrix, [column.name for column in forest.columns])
    for loose in forest.loose_categories:
        values = pa.DictionaryArray.from_arrays(matrix[:, loose.likely].astype(np.int32), list(loose.values))
        table = table.set_column(loose.likely, table.column_names[loose.likely], values)
    return Case(name, model, matrix, table, right_peers_only=True)
