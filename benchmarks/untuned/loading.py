"""Loading a model and making its first call, with the kernels already compiled, against the model's trainer."""

import catboost
import lightgbm
import numpy as np
import xgboost

import hedgerow
from benchmarks.cases import REFERENCE, shuffled_rows
from benchmarks.measure import race, timer
from benchmarks.untuned.categories import CTR_CATEGORIES, as_plain_text, ctr_model, draw_rows
from benchmarks.untuned.comparison import Comparison

FIRST_CALL_ROWS = 100, 1000
NANOSECONDS_A_MILLISECOND = 1e6


def load_in_hedgerow(path):
    """Each of these loads a model, and returns a function that gives its raw scores on one thread."""
    model = hedgerow.load_model(path)
    return lambda rows: model.predict(rows, raw=True, threads=1)


def load_in_lightgbm(path):
    booster = lightgbm.Booster(model_file=path)
    return lambda rows: booster.predict(rows, raw_score=True, num_threads=1)


def load_in_xgboost(path):
    booster = xgboost.Booster({"nthread": 1}, model_file=path)
    return lambda rows: booster.inplace_predict(rows, predict_type="margin")


def load_in_catboost(path):
    model = catboost.CatBoost().load_model(str(path))
    return lambda rows: model.predict(rows, "RawFormulaVal", thread_count=1)


TRAINERS = {
    ".txt": ("LightGBM", load_in_lightgbm),
    ".json": ("XGBoost", load_in_xgboost),
    ".cbm": ("CatBoost", load_in_catboost),
}


def compare(name, path, all_rows):
    trainer, load_in_trainer = TRAINERS[path.suffix]
    tasks = {f"Loading {name}": lambda load: load(path)}
    for count in FIRST_CALL_ROWS:
        rows = all_rows[:count]
        np.testing.assert_array_equal(load_in_hedgerow(path)(rows), load_in_trainer(path)(rows))
        tasks[f"Loading {name}, and a first call on {count:,} rows"] = lambda load, rows=rows: load(path)(rows)
    for case, task in tasks.items():
        ours = timer(lambda task=task: task(load_in_hedgerow), NANOSECONDS_A_MILLISECOND)
        theirs = timer(lambda task=task: task(load_in_trainer), NANOSECONDS_A_MILLISECOND)
        times = race({"ours": ours, "theirs": theirs})
        yield Comparison(case, trainer, times["ours"], times["theirs"], "ms")


def comparisons(folder):
    rows = shuffled_rows(folder)[: max(FIRST_CALL_ROWS)]
    for name, file in REFERENCE.items():
        yield from compare(name, folder / file, rows)
    # Strings, since CatBoost takes ten times as long over a frame of categories.
    frame = as_plain_text(draw_rows(CTR_CATEGORIES, max(FIRST_CALL_ROWS), seed=2)).to_pandas()
    yield from compare("CatBoost with CTRs", ctr_model(folder), frame)
