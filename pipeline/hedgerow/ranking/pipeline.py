"""Turns a batch of candidates into result rows, not yet ranked: join, filter, predict, score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.expressions.expression import Expression
from hedgerow.joins.lookups import Join, Lookup
from hedgerow.ranking.cascade import rows_to_finish
from hedgerow.ranking.predictor import Predictor
from hedgerow.ranking.result import EARLY, RANK, SCORE, ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.tables.keys import as_key, in_common_type
from hedgerow.values.arrays import from_numpy, rows_where, to_numpy
from hedgerow.values.conversion import value_text

VERIFIED_ROWS = 16


class Candidates(NamedTuple):
    """The rows of a batch that pass the filter."""

    data: pa.RecordBatch
    joins: list[Join]
    passed: np.ndarray  # for each row of the batch


@dataclass(frozen=True)
class Scoring:
    predictor: Predictor
    score: Expression | None  # without one, the only model's result is the score
    filter: Expression | None
    lookups: Sequence[Lookup]
    layout: ResultSpec
    types: Mapping[str, pa.DataType]  # of the copied columns, whatever each batch has
    counts_nulls: bool = False

    @cached_property
    def _score_columns(self) -> list[str]:
        return [name for name in self.score.names if name not in self.layout.models] if self.score else []

    @cached_property
    def _row_by_row(self) -> list[str]:
        """The columns that each candidate needs its own copy of. A lookup's plain features are not among them."""
        converted = sorted(self.predictor.features.converted_columns)
        return [*self.layout.copied, *self._score_columns, *(self.filter.names if self.filter else []), *converted]

    @cached_property
    def needed_columns(self) -> list[str]:
        """Of the candidates' own."""
        features = [column.name for column in self.predictor.features.columns]
        wanted = dict.fromkeys([*self._row_by_row, *features, *(lookup.shape.key for lookup in self.lookups)])
        return [name for name in wanted if not any(name in lookup.shape.columns for lookup in self.lookups)]

    @cached_property
    def schema(self) -> pa.Schema:
        """Of the output."""
        models = {own.name: pa.from_numpy_dtype(own.forest.start.dtype) for own in self.predictor.members}
        types = {RANK: pa.int64(), **self.types, SCORE: pa.float64(), **models}
        return pa.schema([(name, types[name]) for name in self.layout.output_columns])

    def joined_bytes(self, batch: pa.RecordBatch) -> np.ndarray:
        """For each row, the memory that `select` will take to join the lookups to it."""
        sizes = np.zeros(len(batch), np.int64)
        for lookup in self.lookups:
            shape = lookup.shape
            keys = as_key(shape.key, batch[shape.key], shape.key_type, may_be_null=True)
            sizes += lookup.bytes_for(keys, shape.columns.keys() & self._row_by_row)
        return sizes

    def join(self, batch: pa.RecordBatch, tally: Tally) -> Candidates:
        joins = []
        for number, lookup in enumerate(self.lookups):
            with tally.timing("join"):
                keys = as_key(lookup.shape.key, batch[lookup.shape.key], lookup.shape.key_type, may_be_null=True)
                rows = lookup.rows_for(keys)
                joins.append(Join(rows, row_of := rows.find(keys)))
                for name in lookup.shape.columns.keys() & self._row_by_row:
                    batch = batch.append_column(name, rows.take(name, row_of))
            tally.lookups.unseen[number] += (absent := int(np.count_nonzero(row_of == rows.absent)))
            tally.lookups.matched[number] += len(batch) - absent
        return Candidates(batch, joins, np.ones(len(batch), bool))

    def select(self, batch: pa.RecordBatch, tally: Tally) -> Candidates:
        joined = self.join(batch, tally)
        if not self.filter:
            return joined
        with tally.timing("filter"):
            truths = self.filter.evaluate(joined.data, len(batch))
            passed = np.abs(truths) > 0
            tally.filtered += len(batch) - int(np.count_nonzero(passed))
            tally.filtered_by_null += int(np.count_nonzero(np.isnan(truths)))
            joins = [Join(rows, row_of[passed]) for rows, row_of in joined.joins]
            return Candidates(rows_where(joined.data, passed), joins, passed)

    def rows(self, candidates: Candidates, tally: Tally, calibrate: bool, verify: bool = False) -> pa.Table:
        """With a cascade, only the rows that may be among their user's best by the early score."""
        data, layout = candidates.data, self.layout
        with tally.timing("score"):
            columns = {name: as_key(name, data[name], self.types[name]) for name in layout.keys}
            columns |= {name: in_common_type(name, data[name], self.types[name]) for name in layout.keep}
            inputs = {name: data[name] for name in self._score_columns}
            vectors = self.predictor.features.vectors(data, tally.categories, candidates.joins)
            if calibrate:
                with tally.timing("calibrate"):
                    self.predictor.calibrate(vectors)
            if self.counts_nulls:
                self._count_nulls(candidates, tally)
            checked, so_far = VERIFIED_ROWS * verify, dict[str, np.ndarray]()
            if layout.cascade:
                results, so_far = self.predictor.predict_early(vectors, checked)
                columns[EARLY] = early = self._scores(results, inputs, columns)[SCORE]
                users, items = (columns[name] for name in layout.keys)
                chosen = rows_to_finish(users, items, to_numpy(early), layout.cascade)
                vectors, so_far = vectors.take(chosen), {name: sums.take(chosen, 1) for name, sums in so_far.items()}
                columns, inputs = _take(columns, chosen), _take(inputs, chosen)
            tally.verified += min(checked, vectors.rows)
            columns |= self._scores(self.predictor.predict(vectors, checked, so_far), inputs, columns)
            return pa.table({name: columns[name] for name in layout.scored_columns})

    def _count_nulls(self, candidates: Candidates, tally: Tally) -> None:
        joins = {
            name: join for own, join in zip(self.lookups, candidates.joins, strict=True) for name in own.shape.columns
        }
        for name in {column.name for column in self.predictor.features.columns}:
            column = joins[name].rows.take(name, joins[name].row_of) if name in joins else candidates.data[name]
            tally.nulls[name] += int(np.count_nonzero(to_numpy(column.is_null(nan_is_null=True))))

    def _scores(
        self, results: list[np.ndarray], inputs: Mapping[str, pa.Array], copied: Mapping[str, pa.Array]
    ) -> dict[str, pa.Array]:
        models = dict(zip(self.layout.models, map(from_numpy, results), strict=True))
        score = self.score.evaluate(models | dict(inputs), len(results[0])) if self.score else results[0]
        if not (is_usable := score < np.inf).all():  # false for NaN too
            row = int(is_usable.argmin())
            shown = {name: copied[name] for name in self.layout.keys} | models | dict(inputs)
            facts = ", ".join(f"{name} is {value_text(column, row)}" for name, column in shown.items())
            fault, remedy = ("NaN", "coalesce()") if np.isnan(score[row]) else ("infinite", "clip()")
            raise DataError(f"the score is {fault} where {facts}; use {remedy}, or filter such rows out")
        return models | {SCORE: from_numpy(score.astype(np.float64, copy=False))}


def _take(columns: Mapping[str, pa.Array], rows: np.ndarray) -> dict[str, pa.Array]:
    return {name: column.take(from_numpy(rows)) for name, column in columns.items()}
