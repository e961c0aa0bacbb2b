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
    name: str
    model: Path
    target: float
    matrix: np.ndarray | pd.DataFrame  # what the peers take: category codes, in a row-major array
    data: pa.Table | np.ndarray  # what hedgerow takes
    python_api: bool = False  # the peers' time includes converting their input
    call_rows: int = ROWS
    avx2_target: float | None = None
    right_peers_only: bool = False


def as_table(matrix, names=None):
    return pa.table(list(np.ascontiguousarray(matrix.T)), names or [f"f{at}" for at in range(matrix.shape[1])])


def shuffled_rows(folder):
    return np.random.default_rng(0).permutation(np.load(folder / "rows.npy"))


def reference_cases(folder):
    rows = shuffled_rows(folder)
    cases = [
        Case(name, folder / file, target, rows, as_table(rows), avx2_target=avx2)
        for (name, file), target, avx2 in zip(REFERENCE.items(), [10, 12, 20, 8, 5], [3.5] * 4 + [1.5], strict=True)
    ]
    plain = replace(cases[0], target=5, python_api=True, avx2_target=None)
    gappy = np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)
    return [
        *cases,
        replace(plain, name="256 x 32, 10% NaN", matrix=gappy, data=as_table(gappy)),
        replace(plain, name="256 x 32, float64", matrix=rows.astype(float), data=as_table(rows.astype(float))),
        replace(plain, name="256 x 32, row-major", data=rows),
        replace(plain, name="256 x 32, 1,000 rows a call", call_rows=1000),
    ]


def corpus_cases():
    if not (corpus := os.environ.get("HEDGEROW_CORPUS")):
        print("\nHEDGEROW_CORPUS is not set, so the third-party models are left out.")
        return []
    names = {"mtpl2": "mtpl2", "NYC taxi": "NYC_taxi", "airline": "airline"}
    cases = [_on_thresholds(name, Path(corpus, f"lleaves/{file}.txt")) for name, file in names.items()]
    model = Path(corpus, "catboost-tutorials/adult.cbm")
    columns = [column.name for column in read_forest(model).columns]
    frame = pd.read_csv(Path(corpus, "adult/adult.data")).iloc[:, :14].set_axis(columns, axis=1)
    frame = frame.sample(ROWS, replace=True, random_state=0, ignore_index=True)
    return [*cases, Case("adult, against CatBoost", model, 3, frame, pa.table(frame).combine_chunks(), python_api=True)]


def _on_thresholds(name, model):
    """Each value is the float32 just below or just above one of its column's thresholds, or one of its categories."""
    forest, rng = read_forest(model), np.random.default_rng(0)
    trees, matrix = forest.trees, np.zeros((ROWS, len(forest.columns)), np.float32)
    for at, feature in enumerate(forest.features):
        own = trees.feature == at
        cuts = np.unique(trees.threshold[own & np.isfinite(trees.threshold)]).astype(np.float32)
        near = [np.nextafter(cuts, np.float32(way)) for way in (-np.inf, np.inf)]
        members = trees.members[np.repeat(own, np.diff(trees.set_start))]
        matrix[:, feature.columns[0]] = rng.choice(np.concatenate([*near, np.unique(members)]), ROWS)
    table = as_table(matrix, [column.name for column in forest.columns])
    for loose in forest.loose_categories:
        values = pa.DictionaryArray.from_arrays(matrix[:, loose.likely].astype(np.int32), list(loose.values))
        table = table.set_column(loose.likely, table.column_names[loose.likely], values)
    return Case(name, model, 15, matrix, table, right_peers_only=True)
