"""Opens skops files, which hold scikit-learn objects as a pickle does, but can make only the types that are trusted."""

from typing import Any

from hedgerow.forests.file_kinds import zip_members

# skops trusts plain data and scikit-learn's public estimators. These are the other parts of the models that we read.
TRUSTED = {
    "collections.OrderedDict",
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "functools.partial",  # HistGradientBoosting keeps one of `check_array`
    "sklearn.utils.validation.check_array",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._search_successive_halving.HalvingGridSearchCV",
    "sklearn.model_selection._search_successive_halving.HalvingRandomSearchCV",
    "lightgbm.basic.Booster",
    *(f"lightgbm.sklearn.LGBM{task}" for task in ("Model", "Classifier", "Regressor", "Ranker")),
    "xgboost.core.Booster",
    *(f"xgboost.sklearn.XGB{task}" for task in ("Model", "Classifier", "Regressor", "Ranker")),
    *(f"xgboost.sklearn.XGBRF{task}" for task in ("Classifier", "Regressor")),
    *(f"catboost.core.CatBoost{task}" for task in ("", "Classifier", "Regressor", "Ranker")),
}


def is_skops(content: bytes) -> bool:
    return "schema.json" in zip_members(content)


def load(content: bytes) -> Any:
    """Returns the object in a skops file. A type that is not trusted raises `ValueError` before anything is made."""
    try:
        import skops.io
    except ModuleNotFoundError as error:
        needed = f"{error.name}, which hedgerow's `skops` extra installs"
        raise ValueError(f"it is a skops file, and needs {needed}") from None

    try:
        found = skops.io.get_untrusted_types(data=content)
        refused = sorted(set(found) - TRUSTED - _parts_of_searches())
        if not refused:
            return skops.io.loads(content, trusted=found)
    except Exception as error:  # skops's own, or that of a library whose object it makes
        raise ValueError(f"skops cannot load it: {type(error).__name__}: {error}") from None
    raise ValueError(
        f"it holds {', '.join(refused)}, which hedgerow does not trust in a skops file; "
        "save the model without that, or as a pickle and set `trust_pickle: true`"
    )


def _parts_of_searches() -> set[str]:
    """Returns the names of scikit-learn's own metrics and splitters, which a fitted search or calibration keeps."""
    from sklearn import metrics, model_selection

    scoring = [metrics.get_scorer(name)._score_func for name in metrics.get_scorer_names()]
    splitters = [kind for kind in vars(model_selection).values() if hasattr(kind, "get_n_splits")]
    return {f"{part.__module__}.{part.__name__}" for part in [*scoring, *splitters]}
