"""Training a ranker against the ranking objectives of CatBoost, LightGBM and XGBoost."""

import tempfile
from functools import partial
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost

import hedgerow
from benchmarks.cases import as_table
from benchmarks.measure import print_header, print_row, ratio
from benchmarks.training import DEPTH, FEATURES, FILE_ROWS, THREADS, TOLERANCE, TREES, race, with_hedgerow

FILES = 4
K = 10
LEADERS = 16  # the rows of each user that hedgerow pairs with the rest. The others are set to do no more.
GRADES = 5


def examples(seed):
    """Returns one file's rows, their grades, and their users, who have 10 to 190 rows each."""
    rng = np.random.default_rng(seed)
    effects = np.random.default_rng(0)  # the same for every file
    sizes = rng.integers(10, 191, FILE_ROWS // 10)
    users = np.repeat(np.arange(len(sizes)), sizes)[:FILE_ROWS]
    rows = rng.normal(size=(FILE_ROWS, FEATURES)).astype("f4")
    rows[:, -4:] = rows[users, -4:]  # these describe the user
    liking = rows @ effects.normal(size=FEATURES) * 0.15 + rng.logistic(size=FILE_ROWS)
    for a, b in effects.integers(0, FEATURES, (60, 2)):
        liking += effects.normal() * 0.4 * np.tanh(rows[:, a]) * (rows[:, b] > effects.normal() * 0.7)
    rows[:, ::2] = np.exp(rows[:, ::2])
    return rows, np.digitize(liking, np.arange(1, GRADES) * 1.25), users + seed * FILE_ROWS


def write_files(folder, parts):
    """Returns the paths of the parts' files, and writes those that are not there yet."""
    (folder / "training_rankers").mkdir(exist_ok=True)
    paths = [folder / f"training_rankers/part-{number}.parquet" for number in range(len(parts))]
    for path, (rows, grades, users) in zip(paths, parts, strict=True):
        if not path.exists():
            table = as_table(rows).append_column("label", pa.array(grades)).append_column("user", pa.array(users))
            pq.write_table(table, path)
    return list(map(str, paths))


def with_lightgbm(rows, grades, users, objective):
    """Trains a model, and returns its `predict`, as the two functions below do."""
    options = {"objective": objective, "label_gain": list(range(GRADES)), "lambdarank_truncation_level": LEADERS}
    options |= {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "lambda_l2": 1, "num_threads": THREADS, "verbose": -1}
    sizes = np.unique(users, return_counts=True)[1]
    return lightgbm.train(options, lightgbm.Dataset(rows, grades, group=sizes), TREES).predict


def with_xgboost(rows, grades, users, method, pairs):
    options = {"objective": "rank:ndcg", "lambdarank_pair_method": method, "lambdarank_num_pair_per_sample": pairs}
    options |= {"ndcg_exp_gain": False, "max_depth": DEPTH, "eta": 0.1, "nthread": THREADS}
    data = xgboost.QuantileDMatrix(rows, grades, qid=users, nthread=THREADS)
    return xgboost.train(options, data, TREES).inplace_predict


def with_catboost(rows, grades, users, loss):
    """Grows symmetric trees. Its default loss, YetiRank, takes minutes here, and is left out."""
    plain = {"bootstrap_type": "No", "leaf_estimation_iterations": 1, "random_strength": 0, "score_function": "L2"}
    options = {"loss_function": loss, "depth": DEPTH, "learning_rate": 0.1, "l2_leaf_reg": 1, "border_count": 254}
    model = catboost.CatBoostRanker(TREES, **options, **plain, thread_count=THREADS, allow_writing_files=False)
    return model.fit(rows, grades, group_id=users, verbose=0).predict


def ndcg_on(rows, grades, users, predict):
    """Returns the NDCG of the lists that a model's scores give, as `hedgerow evaluate` measures it."""
    pairs = {"user": users, "item": np.arange(len(users))}
    result = pa.table(pairs | {"score": predict(rows)})
    return hedgerow.evaluate(result, labels=pa.table(pairs | {"grade": grades}), relevance="grade", k=K).ndcg


def speed(folder, scratch):
    parts = [examples(seed) for seed in range(1, FILES + 1)]
    paths = write_files(folder, parts)
    data = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    source = {"path": paths, "label": "label", "group": "user"}
    ours = partial(with_hedgerow, paths, scratch / "model.txt", input=source, objective="ranking")
    ours(trees=1)  # loads the kernels
    policies = {"hedgerow depthwise": ours, "hedgerow symmetric": partial(ours, grow="symmetric")}
    peers = {
        "LightGBM lambdarank": partial(with_lightgbm, *data, "lambdarank"),
        "LightGBM rank_xendcg": partial(with_lightgbm, *data, "rank_xendcg"),
        "XGBoost rank:ndcg, top pairs": partial(with_xgboost, *data, "topk", LEADERS),
        "XGBoost rank:ndcg, a random pair a row": partial(with_xgboost, *data, "mean", 1),
        "CatBoost QueryRMSE": partial(with_catboost, *data, "QueryRMSE"),
    }
    judge = partial(ndcg_on, *examples(seed=1000))
    nearest = {"LightGBM rank_xendcg": peers["LightGBM rank_xendcg"]}
    slower = {name: train for name, train in peers.items() if name not in nearest}
    results = race(policies | nearest, judge, turns=3) | race(slower, judge, turns=1)

    fastest = min(results[name].seconds for name in peers)
    title = f"1 M rows, {TREES} trees of depth {DEPTH}"
    print_header(title, "Seconds", "CPU seconds", f"Held-out NDCG@{K}", "Times as fast as the fastest other")
    for name, result in results.items():
        times = f"{result.seconds:.1f}", f"{result.cpu_seconds:.1f}"
        print_row(name, *times, f"{result.quality:.4f}", ratio(fastest, result.seconds) if name in policies else "")
    for name in peers:  # each is held to the same kind of tree
        grow = "symmetric" if name.startswith("CatBoost") else "depthwise"
        assert results[f"hedgerow {grow}"].quality >= (1 - TOLERANCE) * results[name].quality


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        speed(folder, Path(scratch))
