"""`load_model` and `Model`: one model on data in memory."""

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
from dask.system import CPU_COUNT

from hedgerow.config.engine_choice import engine_choice
from hedgerow.config.job_file import EngineName, ModelOptions, Run
from hedgerow.config.loader import location_of, validated
from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError
from hedgerow.features import inputs
from hedgerow.features.labels import wanted_labels
from hedgerow.features.sparse_matrices import as_vectors, is_sparse
from hedgerow.frames.in_memory import Extent, FrameRunner, checks_from
from hedgerow.frames.lazy_polars import needed_of
from hedgerow.frames.polars_queries import is_lazy_polars
from hedgerow.predict.descriptions import describe_model
from hedgerow.predict.leaves import leaf_numbering
from hedgerow.predict.loader import fetch_forest, with_keys
from hedgerow.predict.models import LoadedModel
from hedgerow.ranking.batching import Data
from hedgerow.ranking.binding import PipelineSpec
from hedgerow.ranking.pipeline import Pipeline

RECENT_SETTINGS = 8


def load_model(source: Any, **keys: Any) -> "Model":
    """Read a LightGBM, XGBoost, CatBoost, scikit-learn or Spark model, to score with.

    Args:
        source: The path or URL of a saved model, whose format is detected; or a fitted booster or estimator.
        **keys: The keys that a model takes in a job file:
            raw: Give the score before the link.
            output: Which of several outputs to give, from 0.
            features: The column for each feature, in training order, for a model trained without names; or the
                name of one column of lists that holds them all.
            rename: Maps the model's name for a feature to the column's name.
            categories: Maps a column to its category values in the order of their codes, or to "codes".
            fill: Maps a column to the value that stands in for its nulls.
            missing: A number that means missing, such as -999.
            rounds: Use only the first so many rounds, or "all".
            trust_pickle: Allow a pickle or joblib file, which can run any code.

    Raises:
        ConfigError: The model is damaged or cannot be scored exactly, or a key does not fit it.

    Example:
        model = hedgerow.load_model("click.txt", rename={"ctry": "country"})
    """
    options = validated(ModelOptions, "models", keys)
    name = type(source).__name__
    if isinstance(source, str | os.PathLike):
        source = location_of(source, "load_model")
        name = source.name
    return Model(with_keys(name, fetch_forest(source, options.trust_pickle), options))


class Model(Shown):
    """A trained model, as `load_model` gives it. Its raw scores equal its trainer's, bit for bit.

    It can be pickled, and any number of threads may predict with it at once.
    """

    def __init__(self, loaded: LoadedModel) -> None:
        self.loaded = loaded
        # `as_frame` is the quicker, but may make a null float NaN.
        self._as_frame = inputs.as_table if loaded.forest.tells_nan_from_null else inputs.as_frame
        self._recent: list[tuple[object, FrameRunner]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.loaded,)

    def facts(self) -> Facts:
        """The labelled lines that describe it: its library, trees, link and features."""
        return [("model", self.loaded.name), *describe_model(self.loaded.forest, most_features=20)]

    @property
    def features(self) -> list[str]:
        """The names of its columns, in the order that a NumPy array must have them."""
        return [column.label for column in self.loaded.forest.columns]

    def predict(
        self,
        X: Any,
        raw: bool | None = None,
        threads: int | None = None,
        engine: EngineName = "auto",
        alveo: Mapping[str, Any] | None = None,
        checks: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """Score the rows of `X`. A classifier gives probabilities, never labels.

        Args:
            X: A pandas, Arrow, Polars or Dask frame, whose columns are found by name; or a 2-D NumPy array or SciPy
                sparse matrix, whose columns are in the order of `features`. What a sparse matrix leaves out is missing
                to an XGBoost model, and zero to any other.
            raw: Give the scores before the link. Left out, it is as the model was loaded.
            threads: How many to use; all cores by default.
            engine: As `run.engine` in a job. It never changes a score.
            alveo: As `run.alveo` in a job.
            checks: May set `max_unseen_share`, as in a job.

        Returns:
            An array of shape `(rows,)` for one output, a binary classifier's positive class included, and otherwise
            `(rows, outputs)`.

        Raises:
            DataError: A column is missing or of the wrong type, or hardly any of a category column's values are
                known to the model.
            ConfigError: An argument is wrong, or the model needs a key to be bound to these columns.
        """
        threads = _thread_count(threads)
        runner = self._runner("predict", self.loaded.raw if raw is None else raw, engine, alveo, checks)
        pipeline, data = self._bound(runner, X)
        name = self.loaded.name
        return _joined(runner.run(pipeline, data, lambda batch: batch.predictions[name], threads))

    def contributions(self, X: Any, threads: int | None = None, checks: Mapping[str, Any] | None = None) -> np.ndarray:
        """Say how much each column adds to each row's raw score: its exact, path-dependent SHAP value.

        Args:
            X: As for `predict`, as are `threads` and `checks`.

        Returns:
            A float64 array of shape `(rows, features + 1)` for one output, and otherwise
            `(rows, outputs, features + 1)`. It has a value for each of `features`, and then the bias, which is the mean
            raw score in training. They add up to the row's raw score.

        Raises:
            ConfigError: The model cannot be explained exactly, as one with linear leaves cannot; or as for `predict`.
            DataError: As for `predict`.
        """
        threads = _thread_count(threads)
        runner = self._runner("contributions", self.loaded.raw, checks=checks)
        pipeline, data = self._bound(runner, X)
        explainer = pipeline.explainers.of(self.loaded.name)
        result = np.zeros((len(data), explainer.outputs, len(explainer.columns) + 1))
        for batch in runner.features(pipeline, data):
            assert batch.vectors is not None
            first = batch.input_rows[0] if len(batch) else 0
            # A row takes so long that the threads share each batch.
            explainer.contributions(batch.vectors, threads, out=result[first : first + len(batch)])
        return result[:, 0] if explainer.outputs == 1 else result

    def leaves(self, X: Any, threads: int | None = None, checks: Mapping[str, Any] | None = None) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Args:
            X: As for `predict`, as are `threads` and `checks`.

        Returns:
            An int32 array of shape `(rows, trees)`, with the trees and their leaves numbered as by the trainer.
        """
        threads = _thread_count(threads)
        runner = self._runner("leaves", raw=True, checks=checks)
        pipeline, data = self._bound(runner, X)
        name = self.loaded.name
        parts = runner.run(pipeline, data, lambda batch: batch.predictions[name].astype(np.int32, order="C"), threads)
        return _joined(parts).reshape(len(data), len(self.loaded.forest.trees))

    def _bound(self, runner: FrameRunner, X: Any) -> tuple[Pipeline, Data]:
        """The pipeline for the user's data, and that data in a form that the pipeline reads."""
        rough_names = runner.rough_names(None)
        if hasattr(type(X), "__dask_graph__") and hasattr(X, "columns"):
            X = X[wanted_labels(X, rough_names)].compute()
        if is_lazy_polars(X):
            pipeline, needed = needed_of(X, runner, None)
            return pipeline, pa.table(X.select(needed).collect())
        if (frame := self._as_frame(X, rough_names)) is not None:
            return runner.bind(frame, None), frame
        if isinstance(runner.spec.checks.max_unseen_share, Mapping):
            raise ConfigError("an array's columns have no names, so give checks.max_unseen_share as one share")
        width = len(self.loaded.forest.columns)
        data = as_vectors(X, width) if is_sparse(X) else inputs.as_matrix(X, width)
        return runner.bind(data, None, is_sparse(X)), data

    def _runner(
        self,
        method: Literal["predict", "contributions", "leaves"],
        raw: bool,
        engine: str = "auto",
        alveo: Mapping[str, Any] | None = None,
        checks: Mapping[str, Any] | None = None,
    ) -> FrameRunner:
        """Kept for the next call with these settings, since it holds the prepared engines."""
        settings = method, raw, engine, alveo, checks
        for known, runner in self._recent:
            if known == settings:
                return runner
        if engine not in get_args(EngineName):
            raise ConfigError(f"engine must be one of {', '.join(get_args(EngineName))}, not {engine!r}")
        spec = PipelineSpec(
            models=[leaf_numbering(self.loaded) if method == "leaves" else replace(self.loaded, raw=raw)],
            engine=engine_choice(validated(Run, "run", {"engine": engine, "alveo": alveo})),
            checks=checks_from(checks, method, ["max_unseen_share"]),
        )
        runner = FrameRunner(spec, Extent.SOME_ROWS)
        self._recent = [(deepcopy(settings), runner), *self._recent[: RECENT_SETTINGS - 1]]
        return runner


def _thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise ConfigError(f"threads must be at least 1, not {threads}")
    return threads or CPU_COUNT


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)
