"""Training against CatBoost, LightGBM and XGBoost: a million rows, then smaller and odder tasks; and peak memory."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost
import yaml
from sklearn.metrics import log_loss, roc_auc_score

import hedgerow
from benchmarks.cases import as_table
from benchmarks.measure import print_header, print_row, ratio, run_command

FEATURES = 28
FILE_ROWS = 250_000
TREES = 100
DEPTH = 8
THREADS = 2
TOLERANCE = 0.005  # by which our held-out result may fall short
CATEGORY_COUNTS = 2, 3, 5, 8, 12, 20, 30, 50, 70, 100, 130, 160, 200, 250
MANY_CATEGORY_COUNTS = *CATEGORY_COUNTS[:10], 500, 1000, 3000, 10_000
NARROW_CATEGORY_COUNTS = 500, 3000
FEW_VALUE_COUNTS = 2, 2, 3, 5, 8, 15, 50


class Result(NamedTuple):
    """A trainer's quickest turn."""

    seconds: float
    cpu_seconds: float
    quality: float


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


def training_keys(paths, output, **keys):
    usual = {"objective": "binary", "trees": TREES, "depth": DEPTH, "run": {"workers": THREADS}}
    return {"input": {"path": paths, "label": "label"}, "output": str(output)} | usual | keys


def with_hedgerow(paths, output, **keys):
    """Trains a model, and returns its `predict`, as the three functions below do."""
    hedgerow.train(**training_keys(paths, output, **keys))
    return lambda rows: hedgerow.load_model(output).predict(rows)


def with_catboost(rows, labels, policy):
    """Trains without CatBoost's default sampling and further Newton steps, which the others do not do."""
    plain = {"bootstrap_type": "No", "leaf_estimation_iterations": 1, "random_strength": 0, "score_function": "L2"}
    options = {"depth": DEPTH, "learning_rate": 0.1, "l2_leaf_reg": 1, "border_count": 254, "grow_policy": policy}
    model = catboost.CatBoostClassifier(TREES, **options, **plain, thread_count=THREADS, allow_writing_files=False)
    return partial(model.fit(rows, labels, verbose=0).predict, prediction_type="RawFormulaVal")


def with_lightgbm(rows, labels, trees=TREES, **options):
    usual = {"objective": "binary", "max_depth": DEPTH, "num_leaves": 2**DEPTH, "lambda_l2": 1, "verbose": -1}
    return lightgbm.train(usual | options | {"num_threads": THREADS}, lightgbm.Dataset(rows, labels), trees).predict


def with_xgboost(rows, labels):
    options = {"objective": "binary:logistic", "max_depth": DEPTH, "eta": 0.1, "nthread": THREADS}
    return xgboost.train(options, xgboost.QuantileDMatrix(rows, labels, nthread=THREADS), TREES).inplace_predict


def race(trainers, judge, turns):
    """Returns each trainer's `Result`. `judge` takes a `predict`, and gives its held-out quality."""
    results = {name: [] for name in trainers}
    for _ in range(turns):
        for name, train in trainers.items():
            started = time.perf_counter()
            cpu_started = time.process_time()
            predict = train()
            seconds = time.perf_counter() - started
            cpu_seconds = time.process_time() - cpu_started
            results[name].append(Result(seconds, cpu_seconds, judge(predict)))
    return {name: min(tries) for name, tries in results.items()}


def million_rows(folder, scratch):
    paths = files(folder, 4)
    parts = [examples(seed) for seed in range(1, 5)]  # the same rows as in the files
    rows = np.concatenate([part_rows for part_rows, _ in parts])
    labels = np.concatenate([part_labels for _, part_labels in parts])
    held_out, truth = examples(seed=1000)

    def judge(predict):
        return roc_auc_score(truth, predict(held_out))

    ours = partial(with_hedgerow, paths, scratch / "model.txt")
    ours(trees=1)  # loads the kernels
    close = {
        "hedgerow depthwise": ours,
        "LightGBM": partial(with_lightgbm, rows, labels),
        "XGBoost": partial(with_xgboost, rows, labels),
        "hedgerow symmetric": partial(ours, grow="symmetric"),
        "CatBoost SymmetricTree": partial(with_catboost, rows, labels, "SymmetricTree"),
    }
    slow = {
        "CatBoost Depthwise": partial(with_catboost, rows, labels, "Depthwise"),
        "hedgerow depthwise, one thread": partial(ours, run={"workers": 1}),
        "hedgerow symmetric, one thread": partial(ours, grow="symmetric", run={"workers": 1}),
    }
    results = race(close, judge, turns=2) | race(slow, judge, turns=1)
    print_header(f"1 M rows, {TREES} trees of depth {DEPTH}", "Seconds", "CPU seconds", "Held-out AUC")
    for name, result in results.items():
        print_row(name, f"{result.seconds:.1f}", f"{result.cpu_seconds:.1f}", f"{result.quality:.4f}")

    print_header("Times as fast", "As the fastest other", "With the second thread")
    peers = {"depthwise": ["LightGBM", "XGBoost", "CatBoost Depthwise"], "symmetric": ["CatBoost SymmetricTree"]}
    for grow, names in peers.items():
        result = results[f"hedgerow {grow}"]
        alone = results[f"hedgerow {grow}, one thread"]
        fastest = min(results[name].seconds for name in names)
        print_row(grow, ratio(fastest, result.seconds), ratio(alone.seconds, result.seconds))
        assert result.quality == alone.quality
        assert result.quality >= (1 - TOLERANCE) * max(results[name].quality for name in names)


def as_codes(numbers, count):
    """Cuts the numbers into so many ranges, and gives the range of each."""
    return ((np.tanh(numbers) + 1) / 2 * count).astype(int).clip(0, count - 1)


def few_rows(seed):
    """Returns a frame and its labels, as the next five functions do."""
    rows, labels = examples(seed)
    return as_table(rows).to_pandas(), labels


def few_values(seed):
    """Seven of the columns, as small whole numbers."""
    frame, labels = few_rows(seed)
    names = frame.columns[1::4]
    columns = {name: as_codes(frame[name], count) for name, count in zip(names, FEW_VALUE_COUNTS, strict=True)}
    return pd.DataFrame(columns), labels


def category_columns(seed, counts=CATEGORY_COUNTS):
    """Half the columns are cut into categories of text, whose names say nothing of their order."""
    frame, labels = few_rows(seed)
    for name, count in zip(frame.columns[1::2], counts, strict=True):
        words = np.array([f"word {number}" for number in np.random.default_rng(count).permutation(count)])
        frame[name] = pd.Categorical(words[as_codes(frame[name], count)], sorted(words))
    return frame, labels


def many_categories(seed):
    return category_columns(seed, MANY_CATEGORY_COUNTS)


def narrow_table(seed):
    """Two numbers, and two columns of many categories. Each category has an effect, and a slope for one number."""
    rng = np.random.default_rng(seed)
    effects = np.random.default_rng(0)
    frame = pd.DataFrame()
    margin = np.zeros(FILE_ROWS)
    for count in NARROW_CATEGORY_COUNTS:
        numbers = rng.normal(size=FILE_ROWS).astype("f4")
        codes = (count * rng.random(FILE_ROWS) ** 2).astype(int)  # some are far commoner than others
        offsets, slopes = effects.normal(size=(2, count))
        margin += 0.7 * np.tanh(numbers) + 0.6 * offsets[codes] + 0.4 * slopes[codes] * numbers
        words = np.array([f"word {number}" for number in range(count)])
        frame[f"number_{count}"] = numbers
        frame[f"category_{count}"] = pd.Categorical(words[codes], sorted(words))
    return frame, rng.random(FILE_ROWS) < 1 / (1 + np.exp(-margin))


def ten_classes(seed):
    frame, _ = few_rows(seed)
    effects = np.random.default_rng(0).normal(size=(FEATURES, 10))
    noise = np.random.default_rng(seed).gumbel(size=(len(frame), 10))
    return frame, (np.tanh(frame.to_numpy() - 0.5) @ effects + noise).argmax(axis=1)


def other_tasks(scratch):
    tasks = {
        "10,000 rows": (few_rows, 10_000, TREES),
        "10,000 rows of seven columns, with 2 to 50 values": (few_values, 10_000, TREES),
        "250,000 rows, 14 category columns": (category_columns, FILE_ROWS, TREES),
        "The same, with 500 to 10,000 categories in four": (many_categories, FILE_ROWS, TREES),
        "250,000 rows of four columns, two with 500 and 3,000 categories": (narrow_table, FILE_ROWS, TREES),
        "The first 20,000 of those": (narrow_table, 20_000, TREES),
        "100,000 rows, ten classes, 20 rounds": (ten_classes, 100_000, 20),
    }
    print_header(f"Depth {DEPTH}", "Seconds", "LightGBM's", "Times as fast", "Held-out log loss", "LightGBM's")
    for name, (make, rows, rounds) in tasks.items():
        frame, labels = (part[:rows] for part in make(seed=1))
        held_out, truth = (part[:50_000] for part in make(seed=1000))
        path = scratch / "rows.parquet"
        frame.assign(label=labels).to_parquet(path)
        keys = {"trees": rounds, "objective": "multiclass" if make is ten_classes else "binary"}
        trainers = {
            "ours": partial(with_hedgerow, path, scratch / "model.txt", **keys),
            "theirs": partial(with_lightgbm, frame, labels, **keys, num_class=10 if make is ten_classes else 1),
        }
        ours, theirs = race(trainers, partial(loss_on, held_out, truth), turns=3).values()
        times = f"{ours.seconds:.2f}", f"{theirs.seconds:.2f}", ratio(theirs.seconds, ours.seconds)
        print_row(name, *times, f"{ours.quality:.4f}", f"{theirs.quality:.4f}")
        assert ours.quality <= (1 + TOLERANCE) * theirs.quality


def loss_on(rows, truth, predict):
    return log_loss(truth, predict(rows))


def memory(folder, scratch):
    print_header("Peak memory of `hedgerow train`, 10 trees", "MB")
    for count in 4, 40:
        config = scratch / "train.yaml"
        config.write_text(yaml.safe_dump(training_keys(files(folder, count), scratch / "model.txt", trees=10)))
        peak = run_command("-m", "hedgerow", "train", config).peak_megabytes
        print_row(f"{count * FILE_ROWS:,} rows", peak)


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        million_rows(folder, Path(scratch))
        other_tasks(Path(scratch))
        memory(folder, Path(scratch))
