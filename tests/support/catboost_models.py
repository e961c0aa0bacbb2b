"""Small CatBoost models of every kind, each trained once on `FRAME`."""

from functools import cache

import catboost
import numpy as np

from tests.support.training import WORDS, classes, mixed_task

FRAME, SIGNAL = mixed_task(words=[*WORDS, "日本é"])
CATEGORIES = ["word", "shop", "flag"]
OTHER_CTRS = ["Buckets:TargetBorderCount=3", "BinarizedTargetMeanValue:TargetBorderCount=4", "Counter:Prior=0.5"]
TWO_BORDERS = ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=4"]
TRAININGS = {
    "combinations": ({"loss_function": "Logloss", "iterations": 220, "depth": 5}, classes(SIGNAL)),
    "one-hot": ({"one_hot_max_size": 20}, SIGNAL),
    "NaN as largest": ({"nan_mode": "Max", "iterations": 220}, SIGNAL),
    "depthwise": ({"grow_policy": "Depthwise", "depth": 7, "min_data_in_leaf": 30}, SIGNAL),
    "lossguide": ({"grow_policy": "Lossguide", "loss_function": "MultiClass"}, classes(SIGNAL, 3)),
    "deep": ({"depth": 10, "border_count": 600}, SIGNAL),
    "stumps": ({"depth": 1}, SIGNAL),
    "other CTRs": ({"simple_ctr": OTHER_CTRS, "combinations_ctr": OTHER_CTRS, "iterations": 220}, SIGNAL),
    "two target borders": ({"simple_ctr": TWO_BORDERS, "iterations": 60}, SIGNAL),
    "multiclass": ({"loss_function": "MultiClass"}, np.array(["b", "c", "a"])[classes(SIGNAL, 3)]),
    "absent class": ({"loss_function": "MultiClass", "classes_count": 5}, 2 * classes(SIGNAL, 3)),
    "named classes": ({"loss_function": "MultiClass", "class_names": [2, 7, 0, 1]}, classes(SIGNAL, 3)),
    "one versus all": ({"loss_function": "MultiClassOneVsAll"}, classes(SIGNAL, 3)),
    "two labels": ({"loss_function": "MultiLogloss"}, np.c_[SIGNAL > 0, SIGNAL > 1].astype(int)),
    "two targets": ({"loss_function": "MultiRMSE"}, np.c_[SIGNAL, SIGNAL**2]),
    "poisson": ({"loss_function": "Poisson"}, np.exp(SIGNAL / 3)),
    "tweedie": ({"loss_function": "Tweedie:variance_power=1.5"}, np.exp(SIGNAL / 3)),
    "uncertainty": ({"loss_function": "RMSEWithUncertainty"}, SIGNAL),
}


@cache
def trained(name):
    """Returns the model of this name in `TRAININGS`. It is shared, so copy it before changing it."""
    options, labels = TRAININGS[name]
    loss = options.get("loss_function", "")
    is_classifier = "Class" in loss or "Logloss" in loss
    kind = catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor
    options = {"iterations": 15, "depth": 4, "thread_count": 1, "verbose": 0, "allow_writing_files": False, **options}
    return kind(cat_features=CATEGORIES, **options).fit(FRAME, labels)
