"""Turns a batch of candidates into result rows, not yet ranked."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow.arrays import from_numpy, plain, plain_type, to_numpy
from hedgerow.errors import DataError
from hedgerow.features.columns import Counts
from hedgerow.features.numbers import as_floats
from hedgerow.ranking.expression import Expression
from hedgerow.ranking.layout import SCORE, Layout
from hedgerow.ranking.predictor import Predictor


@dataclass(frozen=True)
class Scoring:
    predictor: Predictor
    score: Expression | None  # without one, the only model's result is the score
    layout: Layout
    types: Mapping[str, pa.DataType]  # of the copied columns, whatever each batch has

    @property
    def score_columns(self) -> list[str]:
        return [name for name in self.score.names if name not in self.layout.models] if self.score else []

    @property
    def needed_columns(self) -> list[str]:
        features = [column.name for column in self.predictor.features.columns]
        return list(dict.fromkeys([*self.layout.copied, *self.score_columns, *features]))

    def rows(self, data: pa.RecordBatch, counts: Counts) -> pa.Table:
        columns = {name: self._copied(name, data[name]) for name in self.layout.copied}
        results = self.predictor.predict(data, counts, calibrate=True)
        values = dict(zip(self.layout.models, results, strict=True))
        columns |= {name: from_numpy(result) for name, result in values.items()}
        values |= {name: as_floats(data[name]) for name in self.score_columns}
        score = self.score.evaluate(values, len(data)) if self.score else results[0].astype(np.float64)
        if np.isnan(score).any():
            raise DataError(self._explain_nan(int(np.isnan(score).argmax()), columns, values))
        columns[SCORE] = from_numpy(score)
        return pa.table({name: columns[name] for name in self.layout.columns(ranked=False)})

    def _copied(self, name: str, column: pa.Array) -> pa.Array:
        try:
            column = plain(column).cast(plain_type(self.types[name]))
        except pa.ArrowInvalid as error:
            raise DataError(f"column '{name}' does not fit {self.types[name]}, its type elsewhere: {error}") from None
        if name in self.layout.keys:
            if to_numpy(column.is_null(nan_is_null=True)).any():
                raise DataError(f"the key column '{name}' holds a null; every candidate needs its keys")
            if pa.types.is_floating(column.type):
                return from_numpy(to_numpy(column) + 0)  # -0.0 and 0.0 are one key
        return column

    def _explain_nan(self, row: int, columns: Mapping[str, pa.Array], values: Mapping[str, np.ndarray]) -> str:
        keys = [f"{name} is {columns[name][row]}" for name in self.layout.keys]
        parts = [f"{name} is {'null or NaN' if np.isnan(own[row]) else own[row]}" for name, own in values.items()]
        return f"the score is NaN where {', '.join(keys + parts)}; a NaN cannot be ranked"
