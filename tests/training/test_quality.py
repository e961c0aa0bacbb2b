"""On public data, held-out results are within 1% of LightGBM's and CatBoost's at equal settings."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import hedgerow

TREES = 100
DEPTH = 6


def higgs(corpus):
    files = [corpus / "lightgbm" / name for name in ("binary.train", "binary.test")]
    rows = pd.concat([pd.read_csv(file, sep="\t", header=None) for file in files], ignore_index=True)
    return rows.iloc[:, 1:].add_prefix("f"), rows[0], "binary"


def adult(corpus):
    rows = pd.read_csv(corpus / "adult/adult.data", skipinitialspace=True)
    return rows.iloc[:, :14], rows.iloc[:, 14] == rows.iloc[0, 14], "binary"


def flights(corpus):
    rows = pd.concat(map(pd.read_parquet, sorted((corpus / "nycflights13").glob("flights_*.parquet"))))
    rows = rows.dropna(subset="arr_delay")[::3].reset_index(drop=True)
    columns = ["month", "day", "sched_dep_time", "sched_arr_time", "distance", "carrier", "origin", "dest"]
    return rows[columns], rows.arr_delay, "regression"


def late_flights(corpus):
    rows, delay, _ = flights(corpus)
    return rows, delay > 15, "binary"


def with_lightgbm(rows, labels, objective, held_out):
    options = {"objective": objective, "max_depth": DEPTH, "num_leaves": 2**DEPTH, "lambda_l2": 1, "num_threads": 1}
    strings = dict.fromkeys(rows.select_dtypes("str"), "category")
    booster = lightgbm.train(options | {"verbose": -1}, lightgbm.Dataset(rows.astype(strings), labels), TREES)
    return booster.predict(held_out.astype(strings))


def with_catboost(rows, labels, objective, held_out, grow):
    options = {"loss_function": "Logloss" if objective == "binary" else "RMSE", "iterations": TREES, "depth": DEPTH}
    options |= {"learning_rate": 0.1, "l2_leaf_reg": 1, "thread_count": 1, "allow_writing_files": False, "verbose": 0}
    if grow == "depthwise":
        options |= {"grow_policy": "Depthwise", "min_data_in_leaf": 20}
    return (
        catboost.CatBoost(options)
        .fit(rows, labels.astype(int) if objective == "binary" else labels, list(rows.select_dtypes("str")))
        .predict(held_out)
    )


@pytest.mark.parametrize("task", [higgs, adult, flights, late_flights])
@pytest.mark.parametrize("grow", ["depthwise", "symmetric"])
def test_held_out_result(task, grow, corpus, space):
    """LightGBM grows no symmetric trees, so those have just CatBoost's to meet."""
    rows, labels, objective = task(corpus)
    is_held = np.random.default_rng(0).random(len(rows)) < 0.3
    held_out = rows[is_held]
    data = rows[~is_held], labels[~is_held], objective, held_out
    trained = space.train(rows[~is_held].assign(y=labels[~is_held]), objective, grow=grow, trees=TREES, depth=DEPTH)
    predicted = {
        "hedgerow": hedgerow.load_model(trained.output).predict(held_out),
        "CatBoost": with_catboost(*data, grow),
    }
    if grow == "depthwise":
        predicted["LightGBM"] = with_lightgbm(*data)
    measure = roc_auc_score if objective == "binary" else root_mean_squared_error
    results = {name: measure(labels[is_held], predictions) for name, predictions in predicted.items()}
    print(task.__name__, grow, {name: round(result, 4) for name, result in results.items()})
    ours = results.pop("hedgerow")
    if objective == "binary":
        assert ours >= 0.99 * max(results.values())
    else:
        assert ours <= 1.01 * min(results.values())
