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
from benchmarks.measure import print_header, print_row, race, run_command, verdict
from hedgerow.training.grower import Grower

FEATURES, FILE_ROWS, TREES, DEPTH, THREADS = 28, 250_000, 100, 8, 2
POLICIES = {"depthwise": "Depthwise", "symmetric": "SymmetricTree"}


def examples(seed):
    """Continuous features, half of them skewed, whose effects on a noisy label interact."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0)
    rows = rng.normal(size=(FILE_ROWS, FEATURES)).astype("f4")
    margin = rows @ effects.normal(size=FEATURES) * 0.15
    for a, b in effects.integers(0, FEATURES, (60, 2)):
        margin += effects.normal() * 0.4 * np.tanh(rows[:, a]) * (rows[:, b] > effects.normal() * 0.7)
    rows[:, ::2] = np.exp(rows[:, ::2])
    return rows, rng.random(FILE_ROWS) < 1 / (1 + np.exp(-margin))


def files(folder, count):
    (folder / "training").mkdir(exist_ok=True)
    paths = [folder / f"training/part-{number:02}.parquet" for number in range(count)]
    for seed, path in enumerate(paths, 1):
        if not path.exists():
            rows, labels = examples(seed)
            pq.write_table(pa.table({f"f{at}": own for at, own in enumerate(rows.T)} | {"label": labels}), path)
    return list(map(str, paths))


def keys(paths, output, grow, trees=TREES, threads=THREADS):
    settings = {"objective": "binary", "grow": grow, "trees": trees, "depth": DEPTH, "run": {"workers": threads}}
    return {"input": {"path": paths, "label": "label"}, "output": str(output), **settings}


def ours(paths, output, grow, threads=THREADS, subtracts=True):
    with patch.object(Grower, "subtracts", subtracts):
        hedgerow.train(**keys(paths, output, grow, threads=threads))
    return lambda rows: hedgerow.load_model(output).predict(rows)


def with_catboost(rows, labels, policy):
    """Without the sampling and the further Newton steps of its defaults, which the others do not do."""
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
    paths, (held_out, truth), auc = files(folder, 4), examples(seed=1000), {}
    rows, labels = map(np.concatenate, zip(*map(examples, range(1, 5)), strict=True))
    trainers = {
        "LightGBM": partial(with_lightgbm, rows, labels),
        "XGBoost": partial(with_xgboost, rows, labels),
    }
    for grow, policy in POLICIES.items():
        own = partial(ours, paths, scratch / "model.txt", grow)
        trainers |= {f"CatBoost {grow}": partial(with_catboost, rows, labels, policy), grow: own}
        trainers |= {f"{grow}, counted": partial(own, subtracts=False), f"{grow}, alone": partial(own, threads=1)}

    def seconds(name):
        started = time.perf_counter()
        predict = trainers[name]()
        taken, auc[name] = time.perf_counter() - started, roc_auc_score(truth, predict(held_out))
        return taken

    times = race({name: partial(seconds, name) for name in trainers}, rounds=3)
    print_header(f"1 M rows, {TREES} trees of depth {DEPTH}", "Seconds", "Held-out AUC")
    for name in (name for name in trainers if "," not in name):
        print_row(f"hedgerow {name}" if name in POLICIES else name, f"{times[name]:.1f}", f"{auc[name]:.4f}")
    print_header("Times as fast", "As CatBoost", "Target", "With subtraction", "With the second thread")
    for grow in POLICIES:
        assert auc[grow] == auc[f"{grow}, counted"] == auc[f"{grow}, alone"]
        gains = (f"{times[f'{grow}, {how}'] / times[grow]:.2f}" for how in ("counted", "alone"))
        print_row(grow, *verdict(times[f"CatBoost {grow}"] / times[grow], at_least=1), *gains)


def memory(folder, scratch):
    print_header("Peak memory of `hedgerow train`", "MB", "Target")
    for count in 4, 40:
        rows, config = count * FILE_ROWS, scratch / "train.yaml"
        config.write_text(yaml.safe_dump(keys(files(folder, count), scratch / "model.txt", "depthwise")))
        peak = run_command("-m", "hedgerow", "train", config).peak_megabytes
        print_row(f"{rows:,} rows", *verdict(peak, at_most=2 * rows * FEATURES // 10**6 + 500))


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        speed(folder, Path(scratch))
        memory(folder, Path(scratch))
