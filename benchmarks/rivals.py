"""The other engines, on one thread. Each is a function of a case that gives a `Rival`, or raises `Unsupported`."""

import os
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import catboost
import daal4py
import lightgbm
import lignum
import numpy as np
import xgboost
import ydf

from benchmarks.measure import timer
from benchmarks.remote import Remote
from hedgerow.forests.formats import read_forest

ROWS = 51_200
MOST_COMPILED_NODES = 40_000  # beyond this, the compiling peers take a quarter of an hour


class Unsupported(Exception):
    """The engine cannot take this case's model."""


class Rival(NamedTuple):
    """An engine's scores, and a function that times it in nanoseconds a row."""

    scores: np.ndarray  # for the first `ROWS` rows, raw or through the link
    measure: Callable[[], float]


def _through_python(case, predict, convert=lambda rows: rows, rows=ROWS):
    """Makes a rival of a `predict` function. `convert` prepares each batch for it, and is not timed."""
    matrix = case.matrix[:rows]
    batches = [convert(matrix[first : first + case.call_rows]) for first in range(0, rows, case.call_rows)]

    def predict_all():
        return [predict(batch) for batch in batches]

    return Rival(np.concatenate(predict_all()), timer(predict_all, rows))


def _can_compile(case):
    return len(read_forest(case.model).trees.feature) <= MOST_COMPILED_NODES


def _booster(case):
    if case.model.suffix == ".cbm":
        return catboost.CatBoostClassifier().load_model(case.model)
    if case.model.suffix == ".json":
        return xgboost.Booster({"nthread": 1}, model_file=case.model)
    return lightgbm.Booster(model_file=case.model)


def trainer(case):
    booster = _booster(case)
    if isinstance(booster, xgboost.Booster):
        return _through_python(case, lambda rows: booster.inplace_predict(rows, predict_type="margin"))
    if isinstance(booster, lightgbm.Booster):
        return _through_python(case, lambda rows: booster.predict(rows, raw_score=True, num_threads=1), rows=10_000)
    column_major = np.asfortranarray if isinstance(case.matrix, np.ndarray) else lambda frame: frame
    return _through_python(case, lambda rows: booster.predict(rows, "RawFormulaVal", thread_count=1), column_major)


def onedal(case):
    daal4py.daalinit(1)
    try:
        model = daal4py.mb.convert_model(_booster(case))
    except (NotImplementedError, TypeError, ValueError) as error:  # it has no category sets
        raise Unsupported from error
    if model._is_regression:
        return _through_python(case, model.predict)
    return _through_python(case, lambda rows: model.predict_proba(rows)[:, 1])


def pylignum(case, *, compiled=False):
    if case.model.suffix == ".cbm":
        with tempfile.NamedTemporaryFile(suffix=".json") as copy:
            _booster(case).save_model(copy.name, format="json")
            model = lignum.load(copy.name)
    else:
        model = lignum.load(str(case.model))
    if compiled:
        if not _can_compile(case):
            raise Unsupported
        outcome = model.compile(fallback=True, work_dir="build/pylignum")
        if not outcome["compiled"]:
            raise Unsupported
    return _through_python(
        case, lambda rows: model.predict(rows, raw_score=True, n_jobs=1), lambda rows: rows.astype(float)
    )


def lleaves(case):
    """It needs an older llvmlite than numba does, so `make bench` installs it apart, and it runs in its own process."""
    place = os.environ.get("LLEAVES_PATH")
    if not place or case.model.suffix != ".txt" or not _can_compile(case):
        raise Unsupported
    remote = Remote("lleaves", case.model, case.matrix[:ROWS], case.call_rows, {"PYTHONPATH": place})
    return Rival(remote.scores, remote.measure)


def yggdrasil(case):
    """YDF reads no other library's model, so the same trees are added to an empty one. It sums in float32."""
    forest = read_forest(case.model)
    trees = forest.trees
    names = [f"x{position}" for position in range(len(forest.columns))]
    column_of = np.array([feature.columns[0] for feature in forest.features])[trees.feature]
    categorical = set(column_of[np.isnan(trees.threshold)].tolist())

    def columns(rows):
        named = {}
        for position, values in enumerate(rows.T):
            named[names[position]] = values.astype(int).astype("S") if position in categorical else values.copy()
        return named

    rows = case.matrix[:ROWS]
    options = {"num_trees": 1, "apply_link_function": False, "min_vocab_frequency": 1, "validation_ratio": 0.0}
    learner = ydf.GradientBoostedTreesLearner(label="y", task=ydf.Task.REGRESSION, **options)
    # YDF sends a missing value where it would send the training mean. LightGBM's goes where zero does.
    centred = columns(rows)
    for position, name in enumerate(names):
        if position not in categorical:
            centred[name] = np.resize([-1.0, 1.0], ROWS)
    model = learner.train({**centred, "y": np.arange(ROWS, dtype=float)}, verbose=0)
    specs = {spec.name: (position, spec.categorical.items) for position, spec in enumerate(model.data_spec().columns)}

    def build(child):
        if child < 0:
            return ydf.tree.Leaf(ydf.tree.RegressionValue(1, float(trees.leaves[~child, 0])))
        attribute, items = specs[names[column_of[child]]]
        missing = bool(trees.missing_right[child])
        if np.isnan(trees.threshold[child]):
            mask = [items[str(int(code))].index for code in trees.set_of(child)]
            condition = ydf.tree.CategoricalIsInCondition(missing, 0, attribute, mask)
        else:
            # YDF asks x >= cut, so the cut is the first float32 above the threshold.
            cut = np.float32(trees.threshold[child])
            if cut <= trees.threshold[child]:
                cut = np.nextafter(cut, np.float32(np.inf))
            condition = ydf.tree.NumericalHigherThanCondition(missing, 0, attribute, float(cut))
        return ydf.tree.NonLeaf(None, condition, build(trees.right[child]), build(trees.left[child]))

    model.remove_tree(0)
    for root in trees.root:
        model.add_tree(ydf.tree.Tree(build(root)))
    model.set_initial_predictions([float(forest.start[0] + np.sum(forest.finish.bias or 0))])
    rival = _through_python(case, lambda batch: model.predict(batch, num_threads=1), columns)
    if case.python_api:
        return rival
    data = columns(rows[:10_000])
    timing = {"benchmark_duration": 0.15, "warmup_duration": 0.01, "num_threads": 1}
    return rival._replace(measure=lambda: model.benchmark(data, **timing).duration_per_example * 1e9)


RIVALS = {
    "trainer": trainer,
    "oneDAL": onedal,
    "pylignum": pylignum,
    "pylignum compiled": lambda case: pylignum(case, compiled=True),
    "lleaves": lleaves,
    "YDF": yggdrasil,
}
