"""The path that every batch of candidates takes. Jobs, `Ranker` and `Model.predict` all come through here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeVar

import pyarrow as pa

from hedgerow.engines.evaluator import EngineChoice
from hedgerow.expressions.expression import Expression
from hedgerow.joins.catalogue import Catalogue
from hedgerow.joins.lookups import Lookup
from hedgerow.predict.models import LoadedModel
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.batching import Batcher, Data
from hedgerow.ranking.explainers import Explainers
from hedgerow.ranking.reasons import REASON, Reasons
from hedgerow.ranking.result import ALL, FEATURES, RANK, REASONS, SCORE, ResultSpec
from hedgerow.ranking.shared_features import share_features
from hedgerow.ranking.steps.best import KeepBest
from hedgerow.ranking.steps.cascade import CutEarly
from hedgerow.ranking.steps.derive import Derive
from hedgerow.ranking.steps.exclude import Exclude
from hedgerow.ranking.steps.features import ExtractFeatures
from hedgerow.ranking.steps.filter import Filter
from hedgerow.ranking.steps.join import JoinLookups
from hedgerow.ranking.steps.keys import ReadKeys
from hedgerow.ranking.steps.min_score import MinScore
from hedgerow.ranking.steps.nulls import CountNulls
from hedgerow.ranking.steps.predict import Predict
from hedgerow.ranking.steps.score import Score
from hedgerow.ranking.steps.screen import Screen
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.tables.keys import as_key, in_common_type
from hedgerow.tables.partitions import Span
from hedgerow.values.arrays import from_numpy

Taken = TypeVar("Taken")


@dataclass
class Pipeline:
    """Models and expressions that are bound to some data's columns, and the steps that apply them to its rows.

    It travels to a worker as its fields alone, and its steps are made again there, for that CPU.
    """

    models: Sequence[LoadedModel]
    engine: EngineChoice
    result: ResultSpec | None = None  # without one, it stops at the models' predictions
    needed_columns: Sequence[str] = ()  # of the input itself
    types: Mapping[str, pa.DataType] = field(default_factory=dict)  # of the columns that the result copies
    catalogue: Catalogue | None = None
    lookups: Sequence[Lookup] = ()
    derived: Mapping[str, Expression] = field(default_factory=dict)
    exclusions: Sequence[Lookup] = ()
    filter: Expression | None = None
    score: Expression | None = None
    counts_nulls: bool = False
    input_row_count: int = 0  # 0 where it is not known beforehand

    def __post_init__(self) -> None:
        self._shared = share_features(self.models, self.result.cascade if self.result else None)
        self.extractor = self._shared.extractor
        self.explainers = Explainers(self._shared.whole_models)
        self.steps = list(self._make_steps())
        self._batcher = Batcher(
            steps=self.steps,
            most_rows=self.extractor.batch_rows,
            catalogue=self.catalogue,
            lookups=self.lookups,
            copied_names=list(self.types),
            exclusions=self.exclusions,
            packed_bytes=self.reasons.packed_type.byte_width if self.reasons else 0,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = {argument.name: getattr(self, argument.name) for argument in fields(self)}
        arguments["models"] = models_for_workers(self.models, self.result)
        return Pipeline, tuple(arguments.values())

    def _make_steps(self) -> Iterator[Step]:
        """The steps, in order. Those that the job has no use for are left out."""
        result = self.result
        score = Score(self.score, result.keys if result else [])
        if self.lookups:
            yield JoinLookups(self.lookups)
        if self.derived:
            yield Derive(self.derived)
        if self.exclusions:
            yield Exclude(self.exclusions)
        if self.filter:
            yield Filter(self.filter)
        if result:
            yield ReadKeys(result, self.types)
        if self.counts_nulls:
            yield CountNulls(self.extractor.columns)
        if self.models:
            yield ExtractFeatures(self.extractor)
        if result and result.cascade:
            yield CutEarly(result.cascade, self._shared, score, self.engine)
        if result and result.is_plain_top_k and len(self.models) == 1 and not self.score:
            yield Screen(self._shared.models[0], result.limits[SCORE], self.engine, self.input_row_count)
        if self.models:
            yield Predict(self._shared.models, self.engine)
        if result and (self.models or self.score):
            yield score
        if result and result.can_drop_early and (result.max_per or result.k not in (None, ALL)):
            yield KeepBest(result)
        # A low row still takes its place among a cascade's survivors, so there it is dropped only once they are known.
        if result and result.min_score is not None and not result.cascade:
            yield MinScore(result.min_score)

    def run(
        self,
        data: Data,
        take: Callable[[Batch], Taken],
        tally: Tally,
        is_large: bool,
        threads: int = 1,
        items: Span | None = None,
    ) -> Iterator[Taken]:
        """Cut the data into batches, put each through the steps, and yield what `take` makes of it, in order.

        `is_large` says that the whole input, of which this may be a part, repays calibrating the engines and
        verifying some sums. With a catalogue the data is users, and `items` may limit them to a span of it.
        """

        def finish(share: Batch, share_tally: Tally) -> Iterator[Taken]:
            for batch in self._batcher.batches(share, share_tally, items):
                batch.is_from_large_input = is_large
                yield from map(take, self._batcher.small_once_copied(_through(self.steps, batch, share_tally)))
                batch.vectors = None  # the batch may be a share, and those are all kept to the end

        shares = self._batcher.shares(data, threads)
        if threads == 1 or len(shares) == 1:
            for share in shares:
                yield from finish(share, tally)
        else:
            tallies = [Tally() for _ in shares]
            with ThreadPoolExecutor(threads) as pool:
                for taken in pool.map(lambda share, share_tally: list(finish(share, share_tally)), shares, tallies):
                    yield from taken
            for share_tally in tallies:
                tally.add(share_tally)

    def batches(self, data: Data, tally: Tally, items: Span | None = None) -> Iterator[Batch]:
        """The batches that `run` would start from."""
        for share in self._batcher.shares(data, threads=1):
            yield from self._batcher.batches(share, tally, items)

    def run_until(self, stop: type[Step], data: Data, tally: Tally) -> Iterator[Batch]:
        """Put each batch through the steps that come before `stop`. Its `vectors` last until the next is asked for."""
        steps = list(takewhile(lambda step: not isinstance(step, stop), self.steps))
        for batch in self.batches(data, tally):
            yield _through(steps, batch, tally)
            batch.vectors = None  # as in `run`

    def scored_rows(self, batch: Batch) -> pa.Table:
        """A finished batch as rows of the result, but for their rank."""
        assert self.result
        columns = {name: as_key(name, batch.column(name), self.types[name]) for name in self.result.keys}
        columns |= {name: from_numpy(values) for name, values in (batch.predictions | batch.scores).items()}
        others = [*self.result.keep, *self.result.carried]
        columns |= {name: in_common_type(name, batch.column(name), self.types[name]) for name in others}
        if self.reasons:
            assert batch.vectors is not None
            columns[FEATURES] = self.reasons.packed(batch.vectors)
        return pa.table({name: columns[name] for name in self.result.scored_columns})

    @cached_property
    def reasons(self) -> Reasons | None:
        if not (self.result and self.result.reasons):
            return None
        return Reasons(self.explainers, self.result.reasons)

    @cached_property
    def output_schema(self) -> pa.Schema:
        assert self.result
        score_types = {model.name: pa.from_numpy_dtype(model.dtype) for model in self.models}
        types = {RANK: pa.int64(), REASONS: pa.list_(REASON), **self.types, SCORE: pa.float64(), **score_types}
        return pa.schema([(name, types[name]) for name in self.result.output_columns])

    @property
    def selecting_columns(self) -> set[str]:
        """The columns that choose the rows to score, in the steps before `ReadKeys`."""
        shapes = [table.shape for table in (self.catalogue, *self.lookups, *self.exclusions) if table]
        expressions = [*self.derived.values(), *([self.filter] if self.filter else [])]
        return {name for shape in shapes for name in shape.key.ours}.union(*(each.names for each in expressions))


def models_for_workers(models: Sequence[LoadedModel], result: ResultSpec | None) -> list[LoadedModel]:
    """What explaining needs is large, so it travels only if the result has reasons."""
    if result and result.reasons:
        return list(models)
    return [model.only_to_score() for model in models]


def _through(steps: Sequence[Step], batch: Batch, tally: Tally) -> Batch:
    tally.rows_in += len(batch)
    for step in steps:
        with tally.timing(step.stage):
            step.apply(batch, tally)
    return batch
