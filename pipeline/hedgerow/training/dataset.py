"""Dask reads the partitions twice: for a sample to choose the bins from, and then to bin every row."""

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
from hedgerow.training.feature_bins import Binner, Quantised, comparable, quantise
from hedgerow.training.objectives import check_labels, check_weights
from hedgerow.values.arrays import from_numpy, is_text
from hedgerow.values.numbers import as_floats
from hedgerow.values.widths import SHORT_BYTES, value_bytes

SAMPLE_VALUES, FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 1 << 23, 20_000, 200_000
SAMPLE_TEXT_BYTES = 32 << 20
BATCH_BYTES = 8 << 20  # small, since the binned rows need the memory


class Dataset(NamedTuple):
    bins: np.ndarray  # (rows, features padded to a multiple of 8)
    labels: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class Reader:
    spec: TrainSpec
    is_category: dict[str, bool]  # for each feature, in order

    def batches(self, partition: Partition, columns: Sequence[str]) -> Iterator[tuple[object, pa.RecordBatch]]:
        categories = [name for name, is_category in self.is_category.items() if is_category]
        for piece in partition.pieces:
            for batch in read_batches(piece, columns, categories, self.spec.input.types, BATCH_BYTES):
                yield piece.file.path, batch


def choose_bins(reader: Reader, table: StoredTable, cluster: Cluster, progress: Progress) -> list[Quantised]:
    rows = np.clip(SAMPLE_VALUES // len(reader.is_category), FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS)
    samples: dict[int, list[list[Any]]] = {}
    categories = max(1, sum(reader.is_category.values()))
    value_limit = max(SHORT_BYTES, SAMPLE_TEXT_BYTES / (min(rows, table.rows) * categories))
    _each(
        _sample,
        (reader, min(1, rows / table.rows), value_limit),
        cut(table.footers),
        cluster,
        "sampling",
        progress,
        samples.__setitem__,
    )
    batches = [batch for number in sorted(samples) for batch in samples[number]]
    return [
        quantise(name, parts, is_category)
        for (name, is_category), *parts in zip(reader.is_category.items(), *batches, strict=True)
    ]


def read_dataset(reader: Reader, binner: Binner, table: StoredTable, cluster: Cluster, progress: Progress) -> Dataset:
    whole, partitions = _empty(reader, binner, table.rows), cut(table.footers)
    starts = np.cumsum([0, *(partition.rows for partition in partitions)])
    _each(
        _bin, (reader, binner), partitions, cluster, "binning", progress, lambda at, own: _put(whole, starts[at], own)
    )
    return whole


def _each(
    function: Callable[..., Any],
    shared: tuple[Any, ...],
    partitions: Sequence[Partition],
    cluster: Cluster,
    step: str,
    progress: Progress,
    use: Callable[[int, Any], None],
) -> None:
    finished = iter(range(1, len(partitions) + 1))

    def done(result: tuple[int, Any]) -> None:
        use(*result)
        progress(step, next(finished), len(partitions))

    progress(step, 0, len(partitions))
    cluster.run(_task, partial(function, *shared), partitions, done, step, on_card=False)


def _task(function: Callable[[Partition], Any], partition: Partition) -> tuple[int, Any]:
    return partition.number, with_retries(partial(function, partition))


def _sample(reader: Reader, share: float, value_limit: float, partition: Partition) -> list[list[Any]]:
    """That share of the rows. Text that averages over `value_limit` bytes gives fewer, to take no more room."""
    rng = np.random.default_rng([reader.spec.seed, partition.number])
    sample = []
    for _, batch in reader.batches(partition, list(reader.is_category)):
        lots = rng.random(len(batch))
        drawn = from_numpy(np.flatnonzero(lots < share))
        columns = []
        for name, is_category in reader.is_category.items():
            column, rows = batch[name], drawn
            if is_text(column.type) and (average := value_bytes(column).mean()) > value_limit:
                rows = from_numpy(np.flatnonzero(lots < share * value_limit / average))
            columns.append(comparable(column, is_category, rows))
        sample.append(columns)
    return sample


def _bin(reader: Reader, binner: Binner, partition: Partition) -> Dataset:
    source, own, first = reader.spec.input, _empty(reader, binner, partition.rows), 0
    for path, batch in reader.batches(partition, [*reader.is_category, *filter(None, [source.label, source.weight])]):
        labels, weights = as_floats(batch[source.label]), as_floats(batch[source.weight]) if source.weight else None
        if fault := check_labels(labels, reader.spec.objective):
            raise DataError(f"in {path}, the label '{source.label}' {fault}")
        if weights is not None and (fault := check_weights(weights)):
            raise DataError(f"in {path}, the weight '{source.weight}' {fault}")
        _put(own, first, Dataset(binner.bins(batch), labels, weights))
        first += len(batch)
    return own


def _empty(reader: Reader, binner: Binner, rows: int) -> Dataset:
    labels = np.empty(rows, np.float64 if reader.spec.objective == "regression" else np.uint8)
    weights = np.empty(rows, np.float32) if reader.spec.input.weight else None
    return Dataset(aligned_zeros(rows * binner.width, np.uint8).reshape(rows, -1), labels, weights)


def _put(whole: Dataset, first: int, part: Dataset) -> None:
    for target, values in zip(whole, part, strict=True):
        if target is not None:
            target[first : first + len(part.labels)] = values
