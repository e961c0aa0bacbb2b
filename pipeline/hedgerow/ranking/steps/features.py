"""Turns the candidates' columns into the feature vectors that the trees test."""

from dataclasses import dataclass

import pyarrow as pa

from hedgerow.features.extractor import FeatureExtractor
from hedgerow.features.inputs import only_columns
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.steps.step import Step
from hedgerow.ranking.tally import Tally
from hedgerow.values.arrays import rows_where


@dataclass(frozen=True)
class ExtractFeatures(Step):
    """A lookup's plain numbers are not copied to each candidate. The engines reach them through the join."""

    extractor: FeatureExtractor
    stage = "score"

    def apply(self, batch: Batch, tally: Tally) -> None:
        is_as_it_came = batch.positions is None and not batch.joins
        vectors = self.extractor.vectors(batch.data if is_as_it_came else self._columns(batch), tally.categories)
        for join in batch.joins:
            vectors = vectors.joined(join.table.features_for(self.extractor.as_stored), join.row_of)
        batch.vectors = vectors

    def _columns(self, batch: Batch) -> pa.RecordBatch:
        """For the rows that remain: the candidates' own feature columns, and those of lookups that need converting."""
        assert isinstance(batch.data, pa.RecordBatch)
        joined = {name for join in batch.joins for name in join.table.names}
        names = dict.fromkeys(column.name for column in self.extractor.columns if column.name not in joined)
        columns = only_columns(batch.data, names)
        if batch.positions is not None:
            columns = rows_where(columns, batch.remains())
        for name in sorted(self.extractor.converted_columns & joined):
            columns = columns.append_column(name, batch.column(name))
        return columns
