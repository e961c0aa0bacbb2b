"""Tries what was read from a live model against the model itself.

A library may gain a feature that its reader here does not know of, and a subclass may score in its own way.
Scoring a few rows with both finds that out before any result depends on it.
"""

import copy
import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.engines.evaluator import EngineChoice
from hedgerow.features.columns import MatchCounts
from hedgerow.features.extractor import FeatureExtractor
from hedgerow.features.names import by_position
from hedgerow.forests.forest import Column, Forest, Number
from hedgerow.kernels import cpu
from hedgerow.predict.models import LoadedModel

MOST_ROWS = 128
MOST_VALUES = 1 << 20  # so a very wide model gets fewer rows
MISSING_SHARE = 0.1
LINK_ULPS = 32  # the trainers call the platform's `exp`, and we our own
CALIBRATION_ULPS = 1 << 40  # about 1e-4, as XGBoost calibrates in float32; another rule is out by far more

# Raw scores, and any predictions that the model can give.
Scores = tuple[np.ndarray, list[np.ndarray]]


def crosscheck(model: Any, forest: Forest) -> None:
    """Raises `ValueError` unless the forest gives the model's own scores. The model is left as it was."""
    if forest.link.members:
        from hedgerow.predict.calibration_trial import calibrated_both_ways  # which imports scikit-learn

        ours, theirs = calibrated_both_ways(model, forest)
        _compare("probabilities", ours, theirs, ulps=CALIBRATION_ULPS)
        return
    if forest.best_rounds:
        forest = forest.first_rounds(forest.best_rounds)
    rows = _probing_rows(forest, allows_missing=_allows_missing(model, forest))
    try:
        with warnings.catch_warnings(action="ignore"):  # such as that the rows have no column names
            their_raw, their_predictions = _SCORERS[forest.library](model, rows)
    except Exception as error:  # the library's own, or a subclass's
        raise ValueError(
            f"its scores cannot be confirmed, since it fails on an array of rows ({type(error).__name__}: {error}); "
            f"give a plain {forest.library} model, with the release that trained it"
        ) from None

    is_fused = trainer_fuses(forest)
    _compare("raw scores", _our_scores(forest, rows, raw=True), their_raw, ulps=0, is_fused=is_fused)
    if not forest.link_doubt:
        for theirs in their_predictions:
            _compare("predictions", _our_scores(forest, rows, raw=False), theirs, LINK_ULPS, is_fused)


def trainer_fuses(forest: Forest) -> bool:
    """Says whether the trainer's build for this CPU may give other last digits than its build for x86-64.

    On Arm, it multiplies and adds in one step, without rounding between. hedgerow rounds on every CPU.
    """
    multiplies = forest.trees.linear is not None or forest.has_tree_weights or forest.finish.scale != 1
    return cpu.NEON and multiplies


def _our_scores(forest: Forest, rows: np.ndarray, raw: bool) -> np.ndarray:
    extractor = FeatureExtractor([by_position(forest)])
    evaluator = EngineChoice("flat").evaluator({forest.library: extractor.forests[0]})
    (sums,) = evaluator.sums(extractor.vectors(rows, MatchCounts()))
    return LoadedModel(forest.library, forest, raw).predictions(sums)


def _compare(what: str, ours: np.ndarray, theirs: np.ndarray, ulps: int, is_fused: bool = False) -> None:
    ours = ours.reshape(len(ours), -1)
    theirs = np.reshape(theirs, (len(ours), -1))
    if ours.shape[1] == 1 and theirs.shape[1] == 2:  # of two classes, we show only the second
        theirs = theirs[:, 1:]
    if ours.shape != theirs.shape:
        raise ValueError(f"it gives {theirs.shape[1]} {what} a row, but hedgerow would give {ours.shape[1]}")

    # Outputs may be sums of one another, so the last digits that count are those of a row's largest.
    limits = np.finfo(ours.dtype)
    largest = np.abs(np.nan_to_num(ours, posinf=0, neginf=0)).max(axis=1, keepdims=True)
    tolerance = ulps * (largest * limits.eps + limits.tiny)
    if is_fused:
        # Half of the digits must agree. Where a score's terms cancel, those are the digits of a typical score.
        tolerance = np.maximum(largest, np.median(largest)) * np.sqrt(limits.eps)
    agrees = (ours == theirs) | (np.abs(ours - theirs) <= tolerance) | (np.isnan(ours) & np.isnan(theirs))
    if not agrees.all():
        raise ValueError(
            f"hedgerow's {what} differ from its own on {(~agrees).any(axis=1).sum()} of {len(ours)} trial rows "
            f"({ours[~agrees][0]} against {theirs[~agrees][0]}); it scores in a way that hedgerow does not know, "
            "as a subclass or a newer release of its library may"
        )


def _probing_rows(forest: Forest, allows_missing: bool) -> np.ndarray:
    """An array for the model's `predict`, whose values lie on its thresholds and in its sets, or are missing."""
    rng = np.random.default_rng(0)
    count = int(np.clip(MOST_VALUES // len(forest.columns), 2, MOST_ROWS))
    rows = _numbers_on_splits(forest, count, rng)
    is_missing = rng.random(rows.shape) < (MISSING_SHARE if allows_missing else 0)
    rows[is_missing] = np.nan

    holding_values = [
        position
        for position, column in enumerate(forest.columns)
        if column.hashed or (column.categories and forest.arrays_hold_values)
    ]
    if holding_values:
        rows = rows.astype(object)
    for position in holding_values:
        rows[:, position] = rng.choice(_category_values(forest.columns[position]), count)
    return rows


def _numbers_on_splits(forest: Forest, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each value comes from a random split on its column: the last number to go left, or one that goes right."""
    splits = forest.trees.splits
    rows = rng.normal(size=(count, len(forest.columns)))
    column_of_feature = [feature.columns[0] if isinstance(feature.rule, Number) else -1 for feature in forest.features]
    column_of_split = np.array(column_of_feature, int)[splits.feature]
    by_column = np.argsort(column_of_split)
    columns, starts, sizes = np.unique(column_of_split[by_column], return_index=True, return_counts=True)
    drawn = by_column[starts + rng.integers(sizes, size=(count, len(columns)))]

    values = splits.threshold[drawn].clip(-1e30, 1e30)  # most trainers refuse infinities
    values = np.where(rng.random(drawn.shape) < 0.5, values, np.nextafter(values, np.inf))
    set_sizes = np.diff(splits.set_start)[drawn]
    has_set = set_sizes > 0
    values[has_set] = splits.members[splits.set_start[drawn[has_set]] + rng.integers(set_sizes[has_set])]
    rows[:, columns[columns >= 0]] = np.nan_to_num(values[:, columns >= 0])
    return rows


def _category_values(column: Column) -> np.ndarray:
    if column.categories is None:  # CatBoost keeps only hashes, so these are just values that it may have met
        return np.array([str(number) for number in range(10)], object)
    return np.array([*column.categories, np.nan if column.null_code is None else None], object)


def _allows_missing(model: Any, forest: Forest) -> bool:
    if forest.library != "scikit-learn":
        return True
    if any(column.needs_value for column in forest.columns):
        return False
    # For plain trees, it depends on the release, the criterion and any constraints.
    tree = getattr(model, "estimators_", [model])[0]
    return not hasattr(tree, "tree_") or tree._support_missing_values(np.zeros((1, 1)))


def _predict(model: Any, rows: np.ndarray) -> np.ndarray:
    return model.predict_proba(rows) if hasattr(model, "predict_proba") else model.predict(rows)


def _subclass_predictions(model: Any, rows: np.ndarray, library: str) -> list[np.ndarray]:
    """Its predictions, if they come from code outside the library, and otherwise nothing."""
    method = getattr(model, "predict_proba", model.predict)
    return [] if method.__module__.partition(".")[0] == library else [_predict(model, rows)]


def _lightgbm_scores(model: Any, rows: np.ndarray) -> Scores:
    booster = getattr(model, "booster_", model)  # the estimator would print its settings' warnings again
    predictions = [booster.predict(rows), *_subclass_predictions(model, rows, "lightgbm")]
    return booster.predict(rows, raw_score=True), predictions


def _xgboost_scores(model: Any, rows: np.ndarray) -> Scores:
    import xgboost

    is_wrapper = hasattr(model, "get_booster")
    stops_early = is_wrapper and hasattr(model, "best_iteration")
    options: dict[str, Any] = {"iteration_range": (0, model.best_iteration + 1 if stops_early else 0)}
    with xgboost.config_context(verbosity=0):
        booster = (model.get_booster() if is_wrapper else model).copy()
        booster.set_param({"device": "cpu", "nthread": 1})  # a GPU adds in another order
        matrix = xgboost.DMatrix(rows, missing=model.missing if is_wrapper else np.nan, nthread=1)
        raw = booster.predict(matrix, output_margin=True, validate_features=False, **options)
        gives_labels = json.loads(booster.save_config())["learner"]["objective"]["name"] == "multi:softmax"
        predictions = [] if gives_labels else [booster.predict(matrix, validate_features=False, **options)]
        return raw, [*predictions, *_subclass_predictions(model, rows, "xgboost")]


def _catboost_scores(model: Any, rows: np.ndarray) -> Scores:
    import catboost

    # Only these two apply a link.
    has_link = isinstance(model, catboost.CatBoostClassifier | catboost.CatBoostRegressor)
    predictions = [_predict(model, rows)] if has_link else _subclass_predictions(model, rows, "catboost")
    return catboost.CatBoost.predict(model, rows, "RawFormulaVal", thread_count=1), predictions


def _sklearn_scores(model: Any, rows: np.ndarray) -> Scores:
    model = copy.copy(model)
    model.n_jobs = 1  # a forest's threads add its trees in any order
    model.verbose = 0
    predictions = _predict(model, rows)
    if hasattr(model, "init_"):  # GradientBoosting, which rounds its input before it gets this far
        return model._raw_predict(rows.astype(np.float32)), [predictions]
    if hasattr(model, "_raw_predict"):
        return model._raw_predict(rows), [predictions]
    return predictions, []


_SCORERS: dict[str, Callable[[Any, np.ndarray], Scores]] = {
    "LightGBM": _lightgbm_scores,
    "XGBoost": _xgboost_scores,
    "CatBoost": _catboost_scores,
    "scikit-learn": _sklearn_scores,
}
