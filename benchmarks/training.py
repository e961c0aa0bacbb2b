"""Training against CatBoost, LightGBM and XGBoost; what subtraction and a second thread gain; and peak memory."""

import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import catboost
import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost
import yaml
from sklearn.metrics import roc_auc_score

import hedgerow
from benchmarks.cases import as_table
from benchmarks.measure import print_header, print_row, race, ratio, run_command
from hedgerow.training.grower import Grower

FEATURES = 28
FILE_ROWS = 250_000
TREES = 100
DEPTH = 8
THREADS = 2
POLICIES = {"depthwise": "Depthwise", "symmetric": "SymmetricTree"}


def examples(seed):
    """Returns one file's rows and noisy labels. The features are continuous, half are skewed, and they interact."""
    rng = np.random.default_rng(seed)
    effects = np.random.default_rng(0)  # the same for every file
    rows = rng.normal(size=(FILE_ROWS, FEATURES)).astype("f4")
    margin = rows @ effects.normal(size=FEATURES) * 0.15
    for a, b in effects.integers(0, FEATURES, (60, 2)):
        margin += effects.normal() * 0.4 * np.tanh(rows[:, a]) * (rows[:, b] > effects.normal() * 0.7)
    rows[:, ::2] = np.exp(rows[:, ::2])
    return rows, rng.random(FILE_ROWS) < 1 / (1 + np.exp(-margin))


def files(folder, count):
    """Returns the paths of so many files of examples, and writes those that are not there yet."""
    (folder / "training").mkdir(exist_ok=True)
    paths = [folder / f"training/part-{number:02}.parquet" for number in range(count)]
    for seed, path in enumerate(paths, 1):
        if not path.exists():
            rows, labels = examples(seed)
            pq.write_table(as_table(rows).append_column("label", pa.array(labels)), path)
    return list(map(str, paths))


def training_keys(paths, output, grow, threads=THREADS):
    settings = {"objective": "binary", "grow": grow, "trees": TREES, "depth": DEPTH, "run": {"workers": threads}}
    return {"input": {"path": paths, "label": "label"}, "output": str(output), **settings}


def with_hedgerow(paths, output, grow, *, threads=THREADS, subtracts=True):
    """Trains a model, and returns its `predict`, as the three functions below do."""
    with patch.object(Grower, "subtracts", subtracts):
        hedgerow.train(**training_keys(paths, output, grow, threads=threads))
    return lambda rows: hedgerow.load_model(output).predict(rows)


def with_catboost(rows, labels, policy):
    """Trains without CatBoost's default sampling and further Newton steps, which the others do not do."""
    plain = {"bootstrap_type": "No", "leaf_estimation_iterations": 1, "random_strength": 0, "score_function": "L2"}
    options = {"depth": DEPTH, "learning_rate": 0.1, "l2_leaf_reg": 1, "border_count": 254, "grow_policy": policy}
    model = catboost.CatBoostClassifier(TREES, **options, **plain, thread_count=THREADS, allow_writing_files=False)
    return partial(model.fit(rows, labels, verbose=0).predict, prediction_type="RawFormulaVal")


def with_lightgbm(rows, labels):
    options = {"objective": "binary", "max_depth": DEPTH, "num_leaves": 2**DEPTH, "lambda_l2": 1, "verbose": -1}
    return lightgbm.train(options | {"num_threads": THREADS}, lightgbm.Dataset(rows, labels), TREES).predict


def with_xgboost(rows, labels):
    options = {"objective": "binary:logistic", "max_depth": DEPTH, "eta": 0.1, "nthread": THREADS}
    return xgboost.train(options, xgboost.QuantileDMatrix(rows, labels, nthread=THREADS), TREES).inplace_predict


def speed(folder, scratch):
    paths = files(folder, 4)
    parts = [examples(seed) for seed in range(1, 5)]  # the same rows as in the files
    rows = np.concatenate([part_rows for part_rows, _ in parts])
    labels = np.concatenate([part_labels for _, part_labels in parts])
    held_out, truth = examples(seed=1000)
    auc = {}
    trainers = {
        "LightGBM": partial(with_lightgbm, rows, labels),
        "XGBoost": partial(with_xgboost, rows, labels),
    }
    for grow, policy in POLICIES.items():
        ours = partial(with_hedgerow, paths, scratch / "model.txt", grow)
        trainers[f"CatBoost {grow}"] = partial(with_catboost, rows, labels, policy)
        trainers[grow] = ours
        trainers[f"{grow}, no subtraction"] = partial(ours, subtracts=False)
        trainers[f"{grow}, one thread"] = partial(ours, threads=1)

    def seconds(name):
        started = time.perf_counter()
        predict = trainers[name]()
        taken = time.perf_counter() - started
        auc[name] = roc_auc_score(truth, predict(held_out))
        return taken

    times = race({name: partial(seconds, name) for name in trainers}, rounds=3)
    print_header(f"1 M rows, {TREES} trees of depth {DEPTH}", "Seconds", "Held-out AUC")
    for name in trainers:
        if name.endswith(("no subtraction", "one thread")):
            continue  # the next table has these
        label = f"hedgerow {name}" if name in POLICIES else name
        print_row(label, f"{times[name]:.1f}", f"{auc[name]:.4f}")
    print_header("Times as fast", "As CatBoost", "With subtraction", "With the second thread")
    for grow in POLICIES:
        assert auc[grow] == auc[f"{grow}, no subtraction"] == auc[f"{grow}, one thread"]
        others = f"CatBoost {grow}", f"{grow}, no subtraction", f"{grow}, one thread"
        print_row(grow, *[ratio(times[other], times[grow]) for other in others])


def memory(folder, scratch):
    print_header("Peak memory of `hedgerow train`", "MB")
    for count in 4, 40:
        config = scratch / "train.yaml"
        config.write_text(yaml.safe_dump(training_keys(files(folder, count), scratch / "model.txt", "depthwise")))
        peak = run_command("-m", "hedgerow", "train", config).peak_megabytes
        print_row(f"{count * FILE_ROWS:,} rows", peak)


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        speed(folder, Path(scratch))
        memory(folder, Path(scratch))
