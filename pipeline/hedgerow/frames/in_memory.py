"""Puts one frame or array in memory through a pipeline. It may be one partition of a Dask DataFrame."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.config.job_file import Checks
from hedgerow.config.loader import validated
from hedgerow.errors import ConfigError, Problems
from hedgerow.expressions.expression import Expression
from hedgerow.features import inputs
from hedgerow.features.labels import rough_spellings, roughly
from hedgerow.forests.forest import Column
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.batching import Data
from hedgerow.ranking.binding import PipelineSpec
from hedgerow.ranking.gates import check_input_rows, limit_for
from hedgerow.ranking.pipeline import Pipeline, models_for_workers
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.steps.predict import Predict
from hedgerow.ranking.tally import Tally
from hedgerow.tables.columns import TableColumns
from hedgerow.values.arrays import is_missing, plain

LARGE_FRAME_ROWS = 2_000_000  # below this, calibrating costs more than it can save
FEWEST_JUDGED_VALUES = 100
RECENT_PIPELINES = 8

Taken = TypeVar("Taken")


class Extent(Enum):
    """How much of the user's data one call sees, which decides what the gates can conclude from it."""

    WHOLE = auto()  # as a job does
    SOME_ROWS = auto()  # perhaps just a few, of which a new category proves nothing
    PARTITION = auto()  # of a large frame, whose gates are applied elsewhere


def checks_from(given: Mapping[str, object] | None, taker: str, known: Sequence[str]) -> Checks:
    """The `checks=` of a Python call, which takes only some of a job's."""
    checks = validated(Checks, "checks", given or {})
    if checks.model_fields_set.difference(known):
        raise ConfigError(f"of a job's checks, {taker} takes only {' and '.join(known)}")
    return checks


class FrameRunner:
    """Binds a `PipelineSpec` to each schema that it meets, once, and runs it. It travels to a worker as that spec."""

    def __init__(self, spec: PipelineSpec, extent: Extent) -> None:
        self.spec = spec
        self._extent = extent
        self._recent: list[tuple[object, Pipeline]] = []  # not a dict: schemas are quick to compare, but slow to hash
        self._binding = threading.Lock()
        self._partition_runners: dict[bool, FrameRunner] = {}  # by whether the result has reasons
        names = [column.name for model in spec.models for column in model.forest.columns]
        texts = [*spec.derive.values(), spec.filter, spec.score]
        names += [name for text in texts if text for name in Expression("", text).names]
        tables = [*spec.joined_tables, *spec.exclude]
        names += [name for table in tables for name in table.key]
        # A frame's column that a table supplies too must be seen, to be refused if it is used.
        names += [*spec.derive, *(name for table in spec.joined_tables for name in table.supplied_columns().types)]
        self._rough_names = rough_spellings(names)

    def __reduce__(self) -> tuple[Any, ...]:
        return FrameRunner, (self.spec, self._extent)

    def for_partitions(self, result: ResultSpec) -> "FrameRunner":
        """The runner for the partitions of a Dask frame. It is kept, so that the next frame finds its engines ready."""
        has_reasons = bool(result.reasons)
        if has_reasons not in self._partition_runners:
            spec = replace(self.spec, models=models_for_workers(self.spec.models, result))
            self._partition_runners[has_reasons] = FrameRunner(spec, Extent.PARTITION)
        return self._partition_runners[has_reasons]

    def rough_names(self, result: ResultSpec | None) -> frozenset[str]:
        """The columns that could be needed, as `roughly` spells them."""
        return self._rough_names.union(map(roughly, result.copied)) if result else self._rough_names

    def as_table(self, frame: Any, result: ResultSpec) -> pa.Table | pa.RecordBatch:
        table = inputs.as_table(frame, self.rough_names(result))
        if table is None:
            raise ConfigError(f"give a pandas, Arrow, Polars or Dask frame, not a {type(frame).__name__}")
        return table

    def bind(self, data: Data, result: ResultSpec | None, is_sparse: bool = False) -> Pipeline:
        """`is_sparse` says that the data is what `as_vectors` made of a sparse matrix."""
        schema = None if isinstance(data, np.ndarray) else data.schema
        is_float32 = isinstance(data, np.ndarray) and data.dtype == np.float32  # a pipeline's arithmetic follows it
        key = schema, is_float32, is_sparse, result
        with self._binding:
            for known, pipeline in self._recent:
                if known == key:
                    return pipeline
            if schema is None:
                pipeline = self.spec.bind_by_position(is_float32)
            elif is_sparse:
                pipeline = self.spec.bind_sparse(schema.field(0))
            else:
                pipeline = self.spec.bind(result, TableColumns([(schema, ["the frame"])]), Problems())
            self._recent = [(key, pipeline), *self._recent[: RECENT_PIPELINES - 1]]
            return pipeline

    def run(self, pipeline: Pipeline, data: Data, take: Callable[[Batch], Taken], threads: int) -> list[Taken]:
        """What `take` makes of each batch, in order, once the data has passed the gates."""
        is_partition = self._extent is Extent.PARTITION
        candidates = len(data) * (pipeline.catalogue.rows if pipeline.catalogue else 1)
        is_large = candidates >= (inputs.FEWEST_BATCH_ROWS if is_partition else LARGE_FRAME_ROWS)
        tally = Tally()
        taken = list(pipeline.run(_narrowed(data, pipeline), take, tally, is_large, threads))
        self._apply_gates(tally, pipeline, data)
        return taken

    def features(self, pipeline: Pipeline, data: Data) -> Iterator[Batch]:
        """Each batch with its `vectors`, but not scored. The gates are applied after the last."""
        tally = Tally()
        yield from pipeline.run_until(Predict, _narrowed(data, pipeline), tally)
        self._apply_gates(tally, pipeline, data)

    def _apply_gates(self, tally: Tally, pipeline: Pipeline, data: Data) -> None:
        if self._extent is Extent.SOME_ROWS:
            self._excuse_small_samples(tally, pipeline, data)
        if self._extent is not Extent.PARTITION:
            problems = Problems()
            check_input_rows(self.spec.checks, tally, pipeline, problems)
            problems.raise_any()

    def _excuse_small_samples(self, tally: Tally, pipeline: Pipeline, data: Data) -> None:
        """A few rows, or one new value, say little about a column. Unless a limit is set, they score as in training."""
        for position, unseen in list(tally.categories.unseen.items()):
            column = pipeline.extractor.columns[position]
            matched = tally.categories.matched[position]
            if limit_for(self.spec.checks, "max_unseen_share", column.label) is not None:
                continue
            if unseen + matched < FEWEST_JUDGED_VALUES or not (matched or _has_two_values(data, column)):
                del tally.categories.unseen[position]


def _narrowed(data: Data, pipeline: Pipeline) -> Data:
    """A long table without the columns that the pipeline does not read, since small chunks may be copied together."""
    if len(data) > inputs.FEWEST_BATCH_ROWS and isinstance(data, pa.Table):
        return inputs.only_columns(data, pipeline.needed_columns)
    return data


def _has_two_values(data: Data, column: Column) -> bool:
    values = inputs.stored_column(column, data)
    distinct = pc.unique(plain(values))
    return int(np.count_nonzero(~is_missing(distinct))) > 1
