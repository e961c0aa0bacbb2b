"""`load_model` and `Model.predict`: one model on data in memory."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from dask.system import CPU_COUNT

from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError, DataError, Problems, suggestion
from hedgerow.features import frames
from hedgerow.features.columns import Counts, type_fault
from hedgerow.features.names import bind, by_position
from hedgerow.forests.forest import Forest
from hedgerow.job.choosing import engine_choice
from hedgerow.job.describing import describe_model
from hedgerow.job.loading import location_of, validated
from hedgerow.job.members import about_model, load_member
from hedgerow.job.schema import EngineName, ModelOptions, Run
from hedgerow.ranking.predictor import Member, Predictor

CALIBRATE_ROWS = 2_000_000  # below this, calibrating costs more than it can save
RECENT_PREDICTORS = 8


def load_model(source: Any, **keys: Any) -> "Model":
    """Read a model from a path, or take a fitted booster or estimator. The keywords are a model's keys in a job."""
    options = validated(ModelOptions, "models", keys)
    if isinstance(source, str | os.PathLike):
        location = location_of(source, "load_model")
        return Model(load_member(location.name, location, options))
    return Model(load_member(type(source).__name__, source, options))


class Model(Shown):
    """A trained model. Any number of threads may predict with it at once."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self._rough_names = set(map(frames.roughly, self.features))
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
    ) -> np.ndarray:
        """Predictions for the rows of `X`: `(rows,)` for one output, and otherwise `(rows, outputs)`.

        A pandas, Arrow or Polars frame binds by name. A NumPy array binds by position.
        `raw` gives the scores before the link; left out, it is as the model was loaded. `threads` defaults to all.
        """
        if engine not in get_args(EngineName):
            raise ConfigError(f"engine must be one of {', '.join(get_args(EngineName))}, not {engine!r}")
        if threads is not None and threads < 1:
            raise ConfigError(f"threads must be at least 1, not {threads}")
        raw = self.member.raw if raw is None else raw
        data = frames.as_table(X, self._rough_names)
        data = frames.as_matrix(X, len(self.member.forest.columns)) if data is None else data
        predictor = self._predictor(None if isinstance(data, np.ndarray) else data.schema, raw, engine, alveo)
        if not len(data):
            start = self.member.forest.start
            return predictor.members[0].result(np.empty((len(start), 0), start.dtype))

        def predict_batch(batch: pa.RecordBatch | np.ndarray) -> np.ndarray:
            vectors = predictor.features.vectors(batch, Counts())
            if len(data) >= CALIBRATE_ROWS:
                predictor.calibrate(vectors)
            return predictor.predict(vectors)[0]

        batches = frames.batches_of(data, predictor.features.batch_rows, threads or CPU_COUNT)
        if len(batches) == 1:
            return np.ascontiguousarray(predict_batch(batches[0]))
        if threads == 1:
            return np.concatenate([predict_batch(batch) for batch in batches])
        with ThreadPoolExecutor(threads or CPU_COUNT) as pool:
            return np.concatenate(list(pool.map(predict_batch, batches)))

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


def _check_columns(forest: Forest, schema: pa.Schema) -> None:
    problems = Problems()
    for column in (forest.columns[at] for at in forest.used_columns):
        found = schema.get_all_field_indices(column.name)
        if not found:
            problems.add(DataError(f"column '{column.name}' is missing{suggestion(column.name, schema.names)}"))
        elif fault := "appears twice" if len(found) > 1 else type_fault(column, schema.field(found[0]).type):
            problems.add(DataError(f"column '{column.name}' {fault}"))
    problems.raise_any()
