"""Scores and ranks one frame in memory, which may be one partition of a Dask DataFrame."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from hedgerow.config.job_file import Checks
from hedgerow.errors import ConfigError, Problems
from hedgerow.expressions.expression import Expression
from hedgerow.features import inputs
from hedgerow.frames.model import CALIBRATE_ROWS
from hedgerow.ranking.binding import Recipe
from hedgerow.ranking.gates import check_matches, check_names
from hedgerow.ranking.pipeline import Scoring
from hedgerow.ranking.result import ResultSpec
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import TopK, ranked
from hedgerow.tables.columns import TableColumns

RECENT_SCORINGS = 8

Result = TypeVar("Result")


class FrameRanker:
    """Travels to a worker as its recipe. There it binds to each schema that it meets, once."""

    def __init__(self, recipe: Recipe, checks: Checks, sees_whole_frames: bool = True) -> None:
        """The `checks` apply only to whole frames: that nothing in one partition matches proves nothing."""
        self.recipe = recipe
        self.checks = checks
        self._sees_whole_frames = sees_whole_frames
        self._recent: list[tuple[object, Scoring]] = []
        self._binding = threading.Lock()
        expressions = [Expression("", text) for text in (recipe.score, recipe.filter) if text]
        self._wanted = [
            *(column.name for member in recipe.members for column in member.forest.columns),
            *(name for expression in expressions for name in expression.names),
            *(lookup.key for lookup in recipe.lookups),
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return FrameRanker, (self.recipe, self.checks, self._sees_whole_frames)

    def as_table(self, frame: Any, layout: ResultSpec) -> pa.Table:
        table = inputs.as_table(frame, set(map(inputs.roughly, [*self._wanted, *layout.copied])))
        if table is None:
            raise ConfigError(f"give a pandas, Arrow, Polars or Dask frame, not a {type(frame).__name__}")
        return table

    def bound(self, frame: Any, layout: ResultSpec) -> tuple[pa.Table, Scoring]:
        table = self.as_table(frame, layout)
        key = table.schema, layout
        with self._binding:
            scoring = next((scoring for known, scoring in self._recent if known == key), None)
            if scoring is None:
                problems = Problems()
                scoring = self.recipe.bind(layout, TableColumns([(table.schema, ["the frame"])]), problems)
                check_names(self.checks, scoring, problems)
                problems.raise_any()
                self._recent = [(key, scoring), *self._recent[: RECENT_SCORINGS - 1]]
        return table.select(scoring.needed_columns), scoring

    def score(self, frame: Any, layout: ResultSpec, threads: int) -> tuple[pa.Table, np.ndarray]:
        """The scores of the rows that pass the filter, and which those are."""
        parts = self._each_batch(frame, layout, threads, lambda rows, passed: (rows, passed))[0]
        return pa.concat_tables(rows for rows, _ in parts), np.concatenate([passed for _, passed in parts])

    def best(self, frame: Any, layout: ResultSpec, threads: int) -> tuple[pa.Table, Scoring]:
        """The rows that could be in the result, were these users' other rows elsewhere."""
        parts, scoring = self._each_batch(frame, layout, threads, lambda rows, _: best_of([rows], layout))
        return (parts[0] if len(parts) == 1 else best_of(parts, layout)), scoring

    def _each_batch(
        self, frame: Any, layout: ResultSpec, threads: int, use: Callable[[pa.Table, np.ndarray], Result]
    ) -> tuple[list[Result], Scoring]:
        table, scoring = self.bound(frame, layout)
        calibrate = len(table) >= (CALIBRATE_ROWS if self._sees_whole_frames else inputs.FEWEST_BATCH_ROWS)

        def run(batch: pa.RecordBatch) -> tuple[Result, Tally]:
            candidates = scoring.select(batch, tally := Tally())
            return use(scoring.rows(candidates, tally, calibrate), candidates.passed), tally

        empty = [pa.nulls(0, kind) for kind in table.schema.types] if not len(table) else None
        batches = (
            inputs.batches_of(table, scoring.predictor.features.batch_rows, threads)
            if empty is None
            else [pa.record_batch(empty, table.column_names)]
        )
        with ThreadPoolExecutor(threads) as pool:
            results = list(pool.map(run, batches) if threads > 1 else map(run, batches))
        if self._sees_whole_frames:
            total, problems = Tally(), Problems()
            for _, tally in results:
                total.add(tally)
            check_matches(self.checks, total, scoring, problems)
            problems.raise_any()
        return [result for result, _ in results], scoring


def best_of(parts: list[pa.Table], layout: ResultSpec) -> pa.Table:
    top = TopK(layout)
    for rows in parts:
        top.add(rows)
    return top.take()


def finished(best: pa.Table, layout: ResultSpec) -> pa.Table:
    return ranked(best, layout, Tally())
