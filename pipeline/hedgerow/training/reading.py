"""Reads the rows to train on.

Dask reads the partitions twice: for a sample to choose the bins from, and then to bin every row.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.cluster.interface import Cluster
from hedgerow.cluster.progress import Progress
from hedgerow.config.job_file import Checks
from hedgerow.errors import Problems
from hedgerow.kernels.jit import aligned_zeros
from hedgerow.ranking.gates import check_input_rows
from hedgerow.ranking.tally import Tally
from hedgerow.tables.listing import confirm_unchanged
from hedgerow.tables.partitions import Partition, cut
from hedgerow.tables.retries import with_retries
from hedgerow.tables.stored import StoredTable
from hedgerow.training.dataset import BinnedRows, Dataset, as_dataset, parted
from hedgerow.training.examples import Reader
from hedgerow.training.feature_bins import Binner, FeatureBins, comparable, quantise
from hedgerow.training.many_categories import settle_categories
from hedgerow.training.objectives import label_type
from hedgerow.training.preflight import TrainingPlan
from hedgerow.training.threads import map_on_threads
from hedgerow.training.workers import ready_to_read
from hedgerow.values.arrays import from_numpy, is_text
from hedgerow.values.widths import SHORT_BYTES, value_bytes

SAMPLE_VALUES = 1 << 23  # over all the features
FEWEST_SAMPLE_ROWS = 20_000
MOST_SAMPLE_ROWS = 200_000
SAMPLE_TEXT_BYTES = 32 << 20
FEWEST_THREADED_ROWS = 20_000  # with fewer, threads that choose bins mostly wait for the GIL


def read(plan: TrainingPlan, progress: Progress) -> tuple[list[FeatureBins], Dataset, Dataset | None]:
    """Gives the features' bins, the rows to train on, and any that are held out."""
    with ready_to_read(plan.reader, progress) as (reader, cluster):
        features = _choose_bins(reader, plan.examples[0], cluster, progress)
        pa.default_memory_pool().release_unused()  # the sample's
        data, held_out = _read_datasets(reader, Binner(features), plan.examples, cluster, progress)
    for table in *plan.examples, *plan.lookups:
        confirm_unchanged(table.sources, table.files)
    return settle_categories(features, reader.spec, data, held_out)


def _choose_bins(reader: Reader, table: StoredTable, cluster: Cluster, progress: Progress) -> list[FeatureBins]:
    """Samples the rows that are not held out, and chooses every feature's bins."""
    sample_rows = np.clip(SAMPLE_VALUES // len(reader.is_category), FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS)
    share = min(1, sample_rows / table.rows)
    category_columns = max(1, sum(reader.is_category.values()))
    value_limit = max(SHORT_BYTES, SAMPLE_TEXT_BYTES / (min(sample_rows, table.rows) * category_columns))
    samples: dict[int, list[list[Any]]] = {}

    def keep(number: int, sample: list[list[Any]]) -> None:
        samples[number] = sample

    _each_partition(_sample, (reader, share, value_limit), cut(table.footers), cluster, "sampling", progress, keep)
    batches = [batch for number in sorted(samples) for batch in samples[number]]
    names = list(reader.is_category)

    def bins_of(position: int) -> FeatureBins:
        name = names[position]
        return quantise(name, [batch[position] for batch in batches], reader.is_category[name])

    threads = reader.spec.run.workers if table.rows >= FEWEST_THREADED_ROWS else 1
    return list(map_on_threads(bins_of, range(len(names)), threads))


def _read_datasets(
    reader: Reader, binner: Binner, tables: Sequence[StoredTable], cluster: Cluster, progress: Progress
) -> tuple[Dataset, Dataset | None]:
    """Gives the rows to train on, and any that are held out. `tables` has the input's, and then any validation's."""
    parts = [_read_rows(reader, binner, table, cluster, progress) for table in tables]
    pa.default_memory_pool().release_unused()  # sorting the rows needs the room
    if parts[0].is_held_out is not None:
        parts = parted(parts[0], "validation.where" if reader.held_out_where else "validation.share")
    datasets = [as_dataset(rows) for rows in parts]
    return datasets[0], datasets[1] if len(datasets) > 1 else None


def _read_rows(reader: Reader, binner: Binner, table: StoredTable, cluster: Cluster, progress: Progress) -> BinnedRows:
    """Bins all of a table's rows and gathers them in this process, in the table's order."""
    whole = _empty(reader, binner, table.rows)
    partitions = cut(table.footers)
    starts = np.cumsum([0, *(partition.rows for partition in partitions)])
    total = Tally()

    def keep(number: int, result: tuple[BinnedRows, Tally]) -> None:
        part, tally = result
        _put(whole, starts[number], part)
        total.add(tally)

    _each_partition(_bin, (reader, binner), partitions, cluster, "binning", progress, keep)
    problems = Problems()
    check_input_rows(Checks(), total, reader.pipeline, problems)  # as in a job, a lookup must match some row
    problems.raise_any()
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
    for batch in reader.batches(partition, Tally()):
        lots = rng.random(len(batch.labels))
        lots[batch.is_held_out] = np.inf
        drawn = from_numpy(np.flatnonzero(lots < share))
        columns = []
        for name, is_category in reader.is_category.items():
            column = batch.features[name]
            rows = drawn
            if is_text(column.type) and (average := value_bytes(column).mean()) > value_limit:
                rows = from_numpy(np.flatnonzero(lots < share * value_limit / average))
            columns.append(comparable(column, is_category, rows))
        sample.append(columns)
        del batch, column  # or two batches would be held while the next is read
    return sample


def _bin(reader: Reader, binner: Binner, partition: Partition) -> tuple[BinnedRows, Tally]:
    binned = _empty(reader, binner, partition.rows)
    tally = Tally()
    first = 0
    for batch in reader.batches(partition, tally):
        part = BinnedRows(binner.bins(batch.features), batch.labels, batch.weights, batch.users, batch.is_held_out)
        _put(binned, first, part)
        first += len(part.labels)
        del batch, part
    return binned, tally


def _empty(reader: Reader, binner: Binner, rows: int) -> BinnedRows:
    spec = reader.spec
    return BinnedRows(
        bins=aligned_zeros(rows * binner.width, np.uint8).reshape(rows, -1),
        labels=np.empty(rows, label_type(spec.objective)),
        weights=np.empty(rows, np.float32) if spec.input.weight else None,
        users=np.empty(rows, np.uint64) if spec.objective == "ranking" else None,
        is_held_out=np.empty(rows, bool) if spec.validation and not spec.validation.path else None,
    )


def _put(whole: BinnedRows, first: int, part: BinnedRows) -> None:
    """Copies `part` into `whole`, from row `first` on."""
    for target, values in zip(whole, part, strict=True):
        if target is not None:
            target[first : first + len(part.labels)] = values
