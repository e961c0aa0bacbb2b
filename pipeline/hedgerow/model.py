"""`load_model` and `Model.predict`: one model on data in memory."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from dask.system import CPU_COUNT
from pydantic import ValidationError

from hedgerow.engines.scorer import EngineChoice
from hedgerow.errors import ConfigError, DataError, Problems, suggestion
from hedgerow.features import frames
from hedgerow.features.columns import Counts, type_fault
from hedgerow.features.names import bind, by_position
from hedgerow.forests.forest import Forest
from hedgerow.job.loading import describe
from hedgerow.job.members import about_model, load_member
from hedgerow.job.schema import EngineName, ModelOptions
from hedgerow.ranking.predictor import Member, Predictor

CALIBRATE_ROWS = 2_000_000  # below this, calibrating costs more than it can save


def load_model(source: Any, **keys: Any) -> "Model":
    """Read a model from a path, or take a fitted booster or estimator. The keywords are a model's keys in a job."""
    problems = Problems()
    try:
        options = ModelOptions(**keys)
    except ValidationError as error:
        for fault in error.errors():
            problems.add(ConfigError(f"{fault['loc'][0]}: {describe({**fault, 'loc': ('models', *fault['loc'])})}"))
    problems.raise_any()
    if isinstance(source, str | os.PathLike):
        return Model(load_member(Path(source).name, Path(source).expanduser(), options))
    return Model(load_member(type(source).__name__, source, options))


class Model:
    """A trained model. Any number of threads may predict with it at once."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self._predictor = lru_cache(8)(partial(_predictor, member))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._member,)

    def __repr__(self) -> str:
        name, forest = self._member.name, self._member.forest
        return f"<Model {name}: {forest.library}, {len(forest.trees)} trees, {len(forest.columns)} features>"

    @property
    def features(self) -> list[str]:
        """The names of its columns, in the order that a NumPy array must have them."""
        return [column.name for column in self._member.forest.columns]

    def predict(
        self, X: Any, raw: bool | None = None, threads: int | None = None, engine: EngineName = "auto"
    ) -> np.ndarray:
        """Predictions for the rows of `X`: `(rows,)` for one output, and otherwise `(rows, outputs)`.

        A pandas, Arrow or Polars frame binds by name. A NumPy array binds by position.
        `raw` gives the scores before the link; left out, it is as the model was loaded. `threads` defaults to all.
        """
        if engine not in get_args(EngineName):
            raise ConfigError(f"engine must be one of {', '.join(get_args(EngineName))}, not {engine!r}")
        if threads is not None and threads < 1:
            raise ConfigError(f"threads must be at least 1, not {threads}")
        raw = self._member.raw if raw is None else raw
        if frames.is_frame(X):
            table = frames.as_table(X, self.features)
            predictor = self._predictor(tuple(zip(table.column_names, table.schema.types, strict=True)), raw, engine)
            used = dict.fromkeys(column.name for column in predictor.features.columns)
            slices = list(frames.table_slices(table.select(list(used) or table.column_names[:1])))
        else:
            predictor = self._predictor(None, raw, engine)
            slices = list(frames.matrix_slices(X, len(self._member.forest.columns), predictor.features.columns))
        if not slices:
            forest = self._member.forest
            return predictor.members[0].result(np.empty((len(forest.start), 0), forest.start.dtype))
        calibrate = sum(rows for _, rows in slices) >= CALIBRATE_ROWS

        def predict_slice(part: frames.Slice) -> np.ndarray:
            return predictor.predict(*part, Counts(), calibrate)[0]

        if threads == 1 or len(slices) == 1:
            return np.concatenate([predict_slice(part) for part in slices])
        with ThreadPoolExecutor(threads or CPU_COUNT) as pool:
            return np.concatenate(list(pool.map(predict_slice, slices)))


def _predictor(member: Member, schema: tuple[tuple[str, pa.DataType], ...] | None, raw: bool, engine: str) -> Predictor:
    if schema is None:
        forest = by_position(member.forest)
    else:
        with about_model(member.name):
            forest = bind(member.forest, dict(schema))
            _check_columns(forest, dict(schema))
    return Predictor([replace(member, forest=forest, raw=raw)], EngineChoice(engine))


def _check_columns(forest: Forest, types: Mapping[str, pa.DataType]) -> None:
    problems = Problems()
    for column in (forest.columns[at] for at in forest.used_columns):
        if column.name not in types:
            problems.add(DataError(f"column '{column.name}' is missing{suggestion(column.name, types)}"))
        elif fault := type_fault(column, types[column.name]):
            problems.add(DataError(f"column '{column.name}' {fault}"))
    problems.raise_any()
