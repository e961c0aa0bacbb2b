"""The path that every batch of candidates takes. Jobs, `Ranker` and `Model.predict` all come through here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from hedgerow.engines.evaluator import EngineChoice
from hedgerow.expressions.expression import Expression
from hedgerow.features.extractor import FeatureExtractor
from hedgerow.features.inputs import batches_of
from hedgerow.joins.lookups import Lookup
from hedgerow.predict.models import LoadedModel
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.result import ALL, RANK, SCORE, ResultSpec
from hedgerow.ranking.steps.best import KeepBest
from hedgerow.ranking.steps.cascade import CutEarly, split_rounds
from hedgerow.ranking.steps.features import ExtractFeatures
from hedgerow.ranking.steps.filter import Filter
from hedgerow.ranking.steps.join import JoinLookups
from hedgerow.ranking.steps.keys import ReadKeys
from hedgerow.ranking.steps.nulls import CountNulls
from hedgerow.ranking.steps.predict import Predict
from hedgerow.ranking.steps.score import Score
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.tables.keys import in_common_type
from hedgerow.values.arrays import from_numpy
from hedgerow.values.widths import slices_within

JOINED_BYTES = 16 << 20  # what a batch may fetch from its lookups

Taken = TypeVar("Taken")


@dataclass
class Pipeline:
    """Models and expressions that are bound to some data's columns, and the steps that apply them to its rows.

    It travels to a worker as its fields alone, and its steps are made again there, for that CPU.
    """

    models: Sequence[LoadedModel]
    engine: EngineChoice
    result: ResultSpec | None = None  # without one, it stops at the models' predictions
    types: Mapping[str, pa.DataType] = field(default_factory=dict)  # of the columns that the result copies
    lookups: Sequence[Lookup] = ()
    filter: Expression | None = None
    score: Expression | None = None
    counts_nulls: bool = False

    def __post_init__(self) -> None:
        self.steps = list(self._make_steps())

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, tuple(getattr(self, argument.name) for argument in fields(self))

    def _make_steps(self) -> Iterator[Step]:
        """The steps, in order. Those that the job has no use for are left out."""
        result = self.result
        cascade = result.cascade if result else None
        early_models, models = self._share_features(cascade.trees if cascade else None)
        if self.lookups:
            yield JoinLookups(self.lookups)
        if self.filter:
            yield Filter(self.filter)
        if result:
            yield ReadKeys({name: self.types[name] for name in result.keys})
        if self.counts_nulls:
            yield CountNulls({column.name for column in self.extractor.columns})
        yield ExtractFeatures(self.extractor)
        if cascade:
            unfinished = [model.name for model in self.models if len(model.forest.round_ends) > cascade.trees]
            yield CutEarly(cascade, early_models, unfinished, Score(self.score), self.engine)
        yield Predict(models, self.engine)
        if result:
            yield Score(self.score)
        if result and result.k not in (None, ALL):
            yield KeepBest(result)

    def _share_features(self, early_rounds: int | None) -> tuple[list[LoadedModel], list[LoadedModel]]:
        """Make one extractor for all the models. Gives their early parts, if any, and the rest, numbered for it."""
        early_models, models = split_rounds(self.models, early_rounds) if early_rounds else ([], self.models)
        parts = [*models, *early_models]
        self.extractor = FeatureExtractor([part.forest for part in parts])
        parts = [replace(part, forest=forest) for part, forest in zip(parts, self.extractor.forests, strict=True)]
        return parts[len(models) :], parts[: len(models)]

    def run(
        self,
        data: pa.Table | pa.RecordBatch | np.ndarray,
        take: Callable[[Batch], Taken],
        tally: Tally,
        is_large: bool,
        threads: int = 1,
    ) -> Iterator[Taken]:
        """Cut the data into batches, put each through the steps, and yield what `take` makes of it, in order.

        `is_large` says that the whole input, of which this may be a part, repays calibrating the engines.
        """

        def finish(part: pa.RecordBatch | np.ndarray, part_tally: Tally) -> Taken:
            return take(_through(self.steps, Batch(part, is_large), part_tally))

        parts = self._cut(data, tally, threads)
        if threads == 1 or len(parts) == 1:
            for part in parts:
                yield finish(part, tally)
        else:
            tallies = [Tally() for _ in parts]
            with ThreadPoolExecutor(threads) as pool:
                yield from pool.map(finish, parts, tallies)
            for part_tally in tallies:
                tally.add(part_tally)

    def select(self, data: pa.Table | pa.RecordBatch, tally: Tally) -> Iterator[Batch]:
        """As `run`, but only as far as choosing the rows to score."""
        steps = list(takewhile(lambda step: not isinstance(step, ReadKeys), self.steps))
        for part in self._cut(data, tally, threads=1):
            yield _through(steps, Batch(part, is_from_large_input=False), tally)

    def _cut(self, data: pa.Table | pa.RecordBatch | np.ndarray, tally: Tally, threads: int) -> list[Any]:
        parts = batches_of(data, self.extractor.batch_rows, threads)
        if not self.lookups:
            return parts
        with tally.timing("join"):
            return [piece for part in parts for piece in self._small_once_joined(part)]

    def scored_rows(self, batch: Batch) -> pa.Table:
        """A finished batch as rows of the result, but for their rank."""
        assert self.result
        columns = dict(batch.keys)
        columns |= {name: from_numpy(values) for name, values in (batch.predictions | batch.scores).items()}
        columns |= {name: in_common_type(name, batch.column(name), self.types[name]) for name in self.result.keep}
        return pa.table({name: columns[name] for name in self.result.scored_columns})

    @cached_property
    def output_schema(self) -> pa.Schema:
        assert self.result
        score_types = {model.name: pa.from_numpy_dtype(model.forest.start.dtype) for model in self.models}
        types = {RANK: pa.int64(), **self.types, SCORE: pa.float64(), **score_types}
        return pa.schema([(name, types[name]) for name in self.result.output_columns])

    @cached_property
    def needed_columns(self) -> list[str]:
        """The columns to read from the candidates, leaving out those that a lookup supplies."""
        features = [column.name for column in self.extractor.columns]
        lookup_keys = [lookup.shape.key for lookup in self.lookups]
        supplied = {name for lookup in self.lookups for name in lookup.shape.columns}
        wanted = dict.fromkeys([*self._copied_to_each_row, *features, *lookup_keys])
        return [name for name in wanted if name not in supplied]

    @cached_property
    def _copied_to_each_row(self) -> list[str]:
        """The columns of which each candidate needs a copy of its own. Plain numeric features are not among them."""
        model_names = [model.name for model in self.models]
        in_score = [name for name in self.score.names if name not in model_names] if self.score else []
        in_filter = self.filter.names if self.filter else []
        return [*self.types, *in_score, *in_filter, *sorted(self.extractor.converted_columns)]

    def _small_once_joined(self, data: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Cuts a batch in parts if its lookups' long text or lists would make it too large."""
        sizes = np.zeros(len(data), np.int64)
        for lookup in self.lookups:
            shape = lookup.shape
            sizes += lookup.bytes_for(shape.as_keys(data[shape.key]), shape.columns.keys() & self._copied_to_each_row)
        return slices_within(data, sizes, JOINED_BYTES)


def _through(steps: Sequence[Step], batch: Batch, tally: Tally) -> Batch:
    tally.rows_in += len(batch)
    for step in steps:
        with tally.timing(step.stage):
            step.apply(batch, tally)
    return batch
