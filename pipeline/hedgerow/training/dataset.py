"""Reads the rows to train on.

Dask reads the partitions twice: for a sample to choose the bins from, and then to bin every row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.cluster.interface import Cluster
from hedgerow.cluster.progress import Progress
from hedgerow.config.training_file import TrainSpec
from hedgerow.errors import DataError
from hedgerow.kernels.jit import aligned_zeros
from hedgerow.tables.batches import read_batches
from hedgerow.tables.partitions import Partition, cut
from hedgerow.tables.retries import with_retries
from hedgerow.tables.stored import StoredTable
from hedgerow.training.feature_bins import Binner, FeatureBins, comparable, quantise
from hedgerow.training.objectives import check_labels, check_weights
from hedgerow.values.arrays import from_numpy, is_text
from hedgerow.values.numbers import as_floats
from hedgerow.values.widths import SHORT_BYTES, value_bytes

SAMPLE_VALUES = 1 << 23  # over all the features
FEWEST_SAMPLE_ROWS = 20_000
MOST_SAMPLE_ROWS = 200_000
SAMPLE_TEXT_BYTES = 32 << 20
BATCH_BYTES = 8 << 20  # small, since the binned rows need the memory


class Dataset(NamedTuple):
    """Binned rows in memory, with a label and perhaps a weight for each."""

    bins: np.ndarray  # (rows, features padded to a multiple of 8)
    labels: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class Reader:
    """What a worker needs in order to read a partition's columns as the training file declares them."""

    spec: TrainSpec
    is_category: dict[str, bool]  # for each feature, in order

    def batches(self, partition: Partition, columns: Sequence[str]) -> Iterator[tuple[object, pa.RecordBatch]]:
        """Yields each batch with its file's path, for errors to name."""
        categories = [name for name, is_category in self.is_category.items() if is_category]
        for piece in partition.pieces:
            for batch in read_batches([piece], columns, categories, self.spec.input.types, BATCH_BYTES):
                yield piece.file.path, batch


def choose_bins(reader: Reader, table: StoredTable, cluster: Cluster, progress: Progress) -> list[FeatureBins]:
    """Samples the table, and chooses every feature's bins."""
    sample_rows = np.clip(SAMPLE_VALUES // len(reader.is_category), FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS)
    share = min(1, sample_rows / table.rows)
    category_columns = max(1, sum(reader.is_category.values()))
    value_limit = max(SHORT_BYTES, SAMPLE_TEXT_BYTES / (min(sample_rows, table.rows) * category_columns))
    samples: dict[int, list[list[Any]]] = {}

    def keep(number: int, sample: list[list[Any]]) -> None:
        samples[number] = sample

    _each_partition(_sample, (reader, share, value_limit), cut(table.footers), cluster, "sampling", progress, keep)
    batches = [batch for number in sorted(samples) for batch in samples[number]]
    features = []
    for index, (name, is_category) in enumerate(reader.is_category.items()):
        features.append(quantise(name, [batch[index] for batch in batches], is_category))
    return features


def read_dataset(reader: Reader, binner: Binner, table: StoredTable, cluster: Cluster, progress: Progress) -> Dataset:
    """Bins all of a table's rows and gathers them in this process, in the table's order."""
    whole = _empty(reader, binner, table.rows)
    partitions = cut(table.footers)
    starts = np.cumsum([0, *(partition.rows for partition in partitions)])

    def keep(number: int, part: Dataset) -> None:
        _put(whole, starts[number], part)

    _each_partition(_bin, (reader, binner), partitions, cluster, "binning", progress, keep)
    return whole


def _each_partition(
    function: Callable[..., Any],
    shared: tuple[Any, ...],
    partitions: Sequence[Partition],
    cluster: Cluster,
    step: str,
    progress: Progress,
    use: Callable[[int, Any], None],
) -> None:
    """Runs `function(*shared, partition)` on the cluster, and calls `use(number, result)` here as each one ends."""
    finished = iter(range(1, len(partitions) + 1))

    def done(result: tuple[int, Any]) -> None:
        use(*result)
        progress(step, next(finished), len(partitions))

    progress(step, 0, len(partitions))
    cluster.run(_task, partial(function, *shared), partitions, done, step)


def _task(function: Callable[[Partition], Any], partition: Partition) -> tuple[int, Any]:
    return partition.number, with_retries(partial(function, partition))


def _sample(reader: Reader, share: float, value_limit: float, partition: Partition) -> list[list[Any]]:
    """Draws that share of the rows, as a list of columns for each batch.

    Text that averages over `value_limit` bytes gives fewer rows, so as to take no more room.
    """
    rng = np.random.default_rng([reader.spec.seed, partition.number])
    sample = []
    for _, batch in reader.batches(partition, list(reader.is_category)):
        lots = rng.random(len(batch))
        drawn = from_numpy(np.flatnonzero(lots < share))
        columns = []
        for name, is_category in reader.is_category.items():
            column = batch[name]
            rows = drawn
            if is_text(column.type) and (average := value_bytes(column).mean()) > value_limit:
                rows = from_numpy(np.flatnonzero(lots < share * value_limit / average))
            columns.append(comparable(column, is_category, rows))
        sample.append(columns)
    return sample


def _bin(reader: Reader, binner: Binner, partition: Partition) -> Dataset:
    """Bins a partition's rows, and checks their labels and weights."""
    source = reader.spec.input
    columns = [*reader.is_category, source.label]
    if source.weight:
        columns.append(source.weight)
    binned = _empty(reader, binner, partition.rows)
    first = 0
    for path, batch in reader.batches(partition, columns):
        labels = as_floats(batch[source.label])
        weights = as_floats(batch[source.weight]) if source.weight else None
        if fault := check_labels(labels, reader.spec.objective):
            raise DataError(f"in {path}, the label '{source.label}' {fault}")
        if weights is not None and (fault := check_weights(weights)):
            raise DataError(f"in {path}, the weight '{source.weight}' {fault}")
        _put(binned, first, Dataset(binner.bins(batch), labels, weights))
        first += len(batch)
    return binned


def _empty(reader: Reader, binner: Binner, rows: int) -> Dataset:
    labels = np.empty(rows, np.float64 if reader.spec.objective == "regression" else np.uint8)
    weights = np.empty(rows, np.float32) if reader.spec.input.weight else None
    return Dataset(aligned_zeros(rows * binner.width, np.uint8).reshape(rows, -1), labels, weights)


def _put(whole: Dataset, first: int, part: Dataset) -> None:
    """Copies `part` into `whole`, from row `first` on."""
    for target, values in zip(whole, part, strict=True):
        if target is not None:
            target[first : first + len(part.labels)] = values
