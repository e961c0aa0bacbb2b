"""`load_model` and `Model.predict`: one model on data in memory."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.system import CPU_COUNT

from hedgerow.config.engine_choice import engine_choice
from hedgerow.config.job_file import Checks, EngineName, ModelOptions, Run
from hedgerow.config.loader import location_of, validated
from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError, DataError, Problems, suggestion
from hedgerow.features import inputs
from hedgerow.features.columns import MatchCounts, type_fault
from hedgerow.features.names import bind, by_position
from hedgerow.forests.forest import Column, Forest
from hedgerow.predict.descriptions import describe_model
from hedgerow.predict.models import about_model, load_member
from hedgerow.ranking.gates import check_column_names, check_unseen, limit_for, notebook_checks
from hedgerow.ranking.predictor import LoadedModel, Predictor
from hedgerow.values.arrays import plain, to_numpy, whole

CALIBRATE_ROWS = 2_000_000  # below this, calibrating costs more than it can save
RECENT_PREDICTORS = 8
FEWEST_JUDGED_ROWS = 100
NO_CHECKS = Checks.model_construct()


def load_model(source: Any, **keys: Any) -> "Model":
    """Read a model from a path, or take a fitted booster or estimator. The keywords are a model's keys in a job."""
    options = validated(ModelOptions, "models", keys)
    if isinstance(source, str | os.PathLike):
        location = location_of(source, "load_model")
        return Model(load_member(location.name, location, options))
    return Model(load_member(type(source).__name__, source, options))


class Model(Shown):
    """A trained model. Any number of threads may predict with it at once."""

    def __init__(self, member: LoadedModel) -> None:
        self.member = member
        self._rough_names = set(map(inputs.roughly, self.features))
        self._recent: list[tuple[object, Predictor]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.member,)

    def facts(self) -> Facts:
        return [("model", self.member.name), *describe_model(self.member.forest, most_features=20)]

    @property
    def features(self) -> list[str]:
        """The names of its columns, in the order that a NumPy array must have them."""
        return [column.name for column in self.member.forest.columns]

    def predict(
        self,
        X: Any,
        raw: bool | None = None,
        threads: int | None = None,
        engine: EngineName = "auto",
        alveo: Mapping[str, Any] | None = None,
        checks: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """Predictions for the rows of `X`: `(rows,)` for one output, and otherwise `(rows, outputs)`.

        A pandas, Arrow, Polars or Dask frame binds by name. A NumPy array binds by position.
        `raw` gives the scores before the link; left out, it is as the model was loaded. `threads` defaults to all.
        `checks` may set `max_unseen_share`, as in a job.
        """
        if engine not in get_args(EngineName):
            raise ConfigError(f"engine must be one of {', '.join(get_args(EngineName))}, not {engine!r}")
        if threads is not None and threads < 1:
            raise ConfigError(f"threads must be at least 1, not {threads}")
        raw = self.member.raw if raw is None else raw
        if hasattr(X, "dask") and hasattr(X, "columns"):
            X = X[inputs.wanted_labels(X, self._rough_names)].compute()
        data = inputs.as_table(X, self._rough_names)
        data = inputs.as_matrix(X, len(self.member.forest.columns)) if data is None else data
        predictor = self._predictor(None if isinstance(data, np.ndarray) else data.schema, raw, engine, alveo)
        limits = self._limits(checks, predictor, isinstance(data, np.ndarray)) if checks else NO_CHECKS
        if not len(data):
            start = self.member.forest.start
            return predictor.members[0].result(np.empty((len(start), 0), start.dtype))

        def predict_batch(batch: pa.RecordBatch | np.ndarray) -> tuple[np.ndarray, MatchCounts]:
            vectors = predictor.features.vectors(batch, counts := MatchCounts())
            if len(data) >= CALIBRATE_ROWS:
                predictor.calibrate(vectors)
            return predictor.predict(vectors)[0], counts

        batches = inputs.batches_of(data, predictor.features.batch_rows, threads or CPU_COUNT)
        if len(batches) == 1 or threads == 1:
            results = list(map(predict_batch, batches))
        else:
            with ThreadPoolExecutor(threads or CPU_COUNT) as pool:
                results = list(pool.map(predict_batch, batches))
        total = MatchCounts()
        for _, counts in results:
            total.add(counts)
        _check_categories(limits, predictor.features.columns, total, data)
        scores = [batch_scores for batch_scores, _ in results]
        return np.ascontiguousarray(scores[0]) if len(scores) == 1 else np.concatenate(scores)

    def _limits(self, given: Mapping[str, Any], predictor: Predictor, is_array: bool) -> Checks:
        checks = notebook_checks(given, "predict", ["max_unseen_share"])
        if is_array and isinstance(checks.max_unseen_share, Mapping):
            raise ConfigError("an array's columns have no names, so give checks.max_unseen_share as one share")
        problems = Problems()
        check_column_names(checks, predictor.features.columns, (), problems)
        problems.raise_any()
        return checks

    def _predictor(
        self, schema: pa.Schema | None, raw: bool, engine: str, alveo: Mapping[str, Any] | None
    ) -> Predictor:
        key = schema, raw, engine, copy(alveo)
        for known, predictor in self._recent:  # schemas are quick to compare, but slow to hash
            if known == key:
                return predictor
        if schema is None:
            forest = by_position(self.member.forest)
        else:
            with about_model(self.member.name):
                forest = bind(self.member.forest, dict(zip(schema.names, schema.types, strict=True)))
                _check_columns(forest, schema)
        choice = engine_choice(validated(Run, "run", {"engine": engine, "alveo": alveo}))
        predictor = Predictor([replace(self.member, forest=forest, raw=raw)], choice)
        self._recent = [(key, predictor), *self._recent[: RECENT_PREDICTORS - 1]]
        return predictor


def _check_categories(
    checks: Checks, columns: Sequence[Column], counts: MatchCounts, data: pa.Table | np.ndarray
) -> None:
    """As a job does. But a few rows, or one new value, say little about a column, and score as in the trainer."""
    problems = Problems()
    for position, unseen in counts.unseen.items():
        column = columns[position]
        if limit_for(checks, "max_unseen_share", column.name) is not None:
            check_unseen(checks, column, counts, position, problems)
        elif unseen + counts.matched[position] >= FEWEST_JUDGED_ROWS:
            found = Problems()
            check_unseen(checks, column, counts, position, found)
            if found.errors and (counts.matched[position] or _has_two_values(data, column)):
                problems.add(found.combined())
    problems.raise_any()


def _has_two_values(data: pa.Table | pa.RecordBatch | np.ndarray, column: Column) -> bool:
    values = inputs.matrix_column(column, data) if isinstance(data, np.ndarray) else data[column.name]
    distinct = pc.unique(plain(whole(values) if isinstance(values, pa.ChunkedArray) else values))
    return int(np.count_nonzero(~to_numpy(distinct.is_null(nan_is_null=True)))) > 1


def _check_columns(forest: Forest, schema: pa.Schema) -> None:
    problems = Problems()
    for column in (forest.columns[at] for at in forest.used_columns):
        found = schema.get_all_field_indices(column.name)
        if not found:
            problems.add(DataError(f"column '{column.name}' is missing{suggestion(column.name, schema.names)}"))
        elif fault := "appears twice" if len(found) > 1 else type_fault(column, schema.field(found[0]).type):
            problems.add(DataError(f"column '{column.name}' {fault}"))
    problems.raise_any()
