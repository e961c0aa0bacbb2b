"""Reads a partition's rows as examples: joined and derived by a job's own pipeline, and marked if they are held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.config.training_file import TrainSpec
from hedgerow.errors import DataError
from hedgerow.expressions.expression import Expression
from hedgerow.expressions.truths import TRUE
from hedgerow.joins.index import hashes_of
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.tally import Tally
from hedgerow.tables.batches import read_batches
from hedgerow.tables.keys import as_key
from hedgerow.tables.partitions import Partition
from hedgerow.training.objectives import check_labels, check_weights
from hedgerow.values.arrays import from_numpy
from hedgerow.values.numbers import as_floats

BATCH_BYTES = 8 << 20  # small, since the binned rows need the memory


class ExampleBatch(NamedTuple):
    """Some consecutive rows. Each array has a value for every one of them."""

    features: pa.RecordBatch
    labels: np.ndarray
    weights: np.ndarray | None
    users: np.ndarray | None  # a 64-bit hash of the group, if there is one
    is_held_out: np.ndarray


@dataclass(frozen=True)
class Reader:
    """What a worker needs in order to read a partition's columns as the training file declares them."""

    spec: TrainSpec
    is_category: dict[str, bool]  # for each feature, in order
    pipeline: Pipeline  # which only joins and derives
    group_type: pa.DataType | None
    held_out_where: Expression | None

    def batches(self, partition: Partition, tally: Tally) -> Iterator[ExampleBatch]:
        """Yields the partition's rows in order. The tally counts the keys that the lookups lack."""
        categories = [name for name, is_category in self.is_category.items() if is_category]
        columns = self.pipeline.needed_columns
        rng = np.random.default_rng([self.spec.seed, partition.number, 1])  # apart from that of the bins' sample
        for piece in partition.pieces:
            for stored in read_batches([piece], columns, categories, self.spec.input.types, BATCH_BYTES):
                try:
                    yield from self.pipeline.run(
                        stored, lambda batch: self._examples(batch, rng), tally, is_large=False
                    )
                except DataError as error:
                    raise DataError(f"in {piece.file.path}, {error}") from None
                del stored  # or two batches would be held while the next is read

    def _examples(self, batch: Batch, rng: np.random.Generator) -> ExampleBatch:
        source = self.spec.input
        labels = as_floats(batch.column(source.label))
        if fault := check_labels(labels, self.spec.objective):
            raise DataError(f"the label '{source.label}' {fault}")
        weights = as_floats(batch.column(source.weight)) if source.weight else None
        if weights is not None and (fault := check_weights(weights)):
            raise DataError(f"the weight '{source.weight}' {fault}")
        users = None
        if source.group:
            users = hashes_of([as_key(source.group, batch.column(source.group), self.group_type)])
        features = _columns_of(batch, list(self.is_category))
        return ExampleBatch(features, labels, weights, users, self._held_out(batch, users, rng))

    def _held_out(self, batch: Batch, users: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """Says which rows `validation.where` or `validation.share` picks."""
        if self.held_out_where:
            operands = {name: batch.indexed(name) for name in self.held_out_where.names}
            return self.held_out_where.truths(operands, len(batch)) == TRUE
        if not self.spec.validation or not self.spec.validation.share:
            return np.zeros(len(batch), bool)
        lots = rng.random(len(batch)) if users is None else _lots_of(users, self.spec.seed)
        return lots < self.spec.validation.share


def _columns_of(batch: Batch, names: Sequence[str]) -> pa.RecordBatch:
    return pa.record_batch([batch.column(name) for name in names], names)


def _lots_of(users: np.ndarray, seed: int) -> np.ndarray:
    """Gives each user a number from 0 to 1, which is the same wherever their rows lie."""
    salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    return hashes_of([from_numpy(users ^ salt)]) / 2.0**64
