"""Turns the candidates' columns into the feature vectors that the trees test."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hedgerow.expressions.located import Located
from hedgerow.features.columns import MatchCounts
from hedgerow.features.extractor import FeatureExtractor
from hedgerow.kernels.grid import ITEM, PAIR, USER, Grid
from hedgerow.kernels.vectors import TableFeatures, Vectors
from hedgerow.ranking.batch import Batch, Pairs
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.values.arrays import rows_where
from hedgerow.values.indexed import Indexed
from hedgerow.values.numbers import FLOATS


@dataclass(frozen=True, eq=False)
class ExtractFeatures(Step):
    """A lookup's plain numbers are not copied to each candidate, nor a side's features to each pair."""

    extractor: FeatureExtractor
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        if isinstance(batch.data, Pairs):
            batch.vectors = self._of_pairs(batch, batch.data, tally.categories)
        elif batch.positions is None and not batch.joins and not batch.derived:
            batch.vectors = self.extractor.vectors(batch.data, tally.categories)
        else:
            batch.vectors = self._vectors(batch, self.extractor.column_names, tally.categories)

    def _vectors(
        self, batch: Batch, names: Collection[str], counts: MatchCounts, weights: np.ndarray | None = None
    ) -> Vectors:
        """The features that these columns give, for the rows that remain. `weights` are as the extractor takes them."""
        joined = {name for join in batch.joins.values() for name in join.table.names if name in names}
        nested = joined.intersection(self.extractor.nested_columns)
        joined -= self.extractor.converted_columns
        others = [name for name in names if name not in joined and name not in nested]
        vectors = self._of_columns(batch, others, counts, weights)
        in_lookups = tuple((number, name) for number, name in self.extractor.as_stored if name in joined)
        for table, row_of in batch.joins.values():
            rows = row_of if batch.positions is None else row_of[batch.positions]
            vectors = vectors.joined(table.features_for(in_lookups), rows)
            for name in sorted(nested & table.names):
                used = Located(table.column(name), rows).used()
                vectors = vectors.joined(self._of_nested(name, used, counts, weights), used.rows)
        return vectors

    def _of_columns(
        self, batch: Batch, names: Sequence[str], counts: MatchCounts, weights: np.ndarray | None
    ) -> Vectors:
        """Where rows have been dropped, plain floats are read where they lie, and other columns are copied."""
        if batch.positions is None or not isinstance(batch.data, pa.RecordBatch):
            return self.extractor.vectors(_columns(batch, names), counts, weights)
        floats = {field.name for field in batch.data.schema if field.type in FLOATS}
        floats -= self.extractor.converted_columns
        in_place = self.extractor.vectors(batch.data.select([name for name in names if name in floats]), counts)
        copied = _columns(batch, [name for name in names if name not in floats])
        return self.extractor.vectors(copied, counts, weights).with_blanks_from(in_place.take(batch.positions))

    def _of_nested(self, name: str, used: Indexed, counts: MatchCounts, weights: np.ndarray | None) -> TableFeatures:
        """The features in a lookup's lists or structs, made once for each of its rows that some candidate has."""
        candidates = np.bincount(used.rows, weights, minlength=len(used.values))
        made = self.extractor.vectors(pa.record_batch({name: used.values}), counts, candidates)
        features = self.extractor.nested_columns[name]
        return TableFeatures(features, Vectors(made.table[features], made.rows, made.owners))

    def _of_pairs(self, batch: Batch, pairs: Pairs, counts: MatchCounts) -> Vectors | Grid:
        """Each feature is made on one side if it can be, and is counted once for each remaining pair."""
        if self not in pairs.prepared:
            pairs.prepared[self] = self._axes(pairs)
        axes, names_on = pairs.prepared[self]

        def of_side(side: Batch, axis: int) -> Vectors:
            is_counted = not self.extractor.converted_columns.isdisjoint(names_on[axis])
            return self._vectors(side, names_on[axis], counts, batch.pairs_of(side) if is_counted else None)

        users = of_side(pairs.users, USER)
        items = of_side(pairs.items, ITEM)
        if pairs.listed is not None:
            if ITEM not in pairs.prepared:  # so that an engine bins the items once
                pairs.prepared[ITEM] = _as_table(items, axes == ITEM)
            vectors = self._vectors(batch, names_on[PAIR], counts)
            vectors = vectors.joined(_as_table(users, axes == USER), batch.rows_on(pairs.users))
            return vectors.joined(pairs.prepared[ITEM], batch.rows_on(pairs.items))
        every_pair = replace(batch, positions=None, _rows_on={})
        is_counted = batch.positions is not None and not self.extractor.converted_columns.isdisjoint(names_on[PAIR])
        of_both = self._vectors(every_pair, names_on[PAIR], counts, batch.remains() if is_counted else None)
        return Grid(axes, users, items, of_both, pairs.prepared.setdefault(Grid, {}), batch.positions)

    def _axes(self, pairs: Pairs) -> tuple[np.ndarray, dict[int, list[str]]]:
        """Each feature's axis, and the columns to read on each.

        Where a feature mixes axes, as a CatBoost combination may, all its columns are read for each pair.
        """
        axis_of = {
            name: USER if pairs.users.has(name) else ITEM if pairs.items.has(name) else PAIR
            for name in self.extractor.column_names
        }
        sources = self.extractor.columns_of_features
        while mixed := [names for names in sources if len({axis_of[name] for name in names}) > 1]:
            axis_of |= {name: PAIR for names in mixed for name in names}
        names_on = {axis: [name for name in axis_of if axis_of[name] == axis] for axis in (USER, ITEM, PAIR)}
        return np.array([axis_of[names[0]] for names in sources], np.int64), names_on


def _columns(batch: Batch, names: Sequence[str]) -> pa.RecordBatch:
    """These columns for the rows that remain."""
    stored = set(batch.data.schema.names) if isinstance(batch.data, pa.RecordBatch) else set()
    if in_data := [name for name in names if name in stored]:
        assert isinstance(batch.data, pa.RecordBatch)
        columns = batch.data.select(in_data)
        if batch.positions is not None:
            columns = rows_where(columns, batch.remains())
    else:
        columns = pa.record_batch({"": pa.nulls(len(batch))})
    for name in names:
        if name not in stored:
            columns = columns.append_column(name, batch.column(name))
    return columns


def _as_table(side: Vectors, is_on_side: np.ndarray) -> TableFeatures:
    """A plain copy of a side's features, into which listed pairs can point."""
    features = np.flatnonzero(is_on_side)
    values = Vectors(side.table[features], side.rows, side.owners).matrix()
    return TableFeatures(features, Vectors.of(list(np.ascontiguousarray(values.T)), side.rows))
