"""A lookup too large to load: it is indexed in staging once, and each batch then fetches just its own rows."""

import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.cluster import exchange
from hedgerow.cluster.exchange import Bucket, Spill
from hedgerow.cluster.runner import Outcome, Runner
from hedgerow.joins.index import Keys, hashes_of
from hedgerow.joins.loaded import Scanned, read_rows
from hedgerow.joins.lookups import Lookup, LookupRows
from hedgerow.joins.shapes import TableShape
from hedgerow.kernels.hashing import SPREAD
from hedgerow.publishing.staging import Stage, writing
from hedgerow.tables.partitions import Partition, cut
from hedgerow.values.arrays import from_numpy, to_numpy, whole
from hedgerow.values.widths import SHORT_BYTES, fixed_bytes, row_bytes


class Staged:
    """The table as the exchange left it: a file for each range of hashes, sorted by hash, and mapped into memory."""

    def __init__(self, shape: TableShape, first_hashes: np.ndarray, files: Sequence[Spill], stage: Stage) -> None:
        self.shape = shape
        self._first_hashes = first_hashes
        self._files = files
        self._stage = stage
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        self._copying = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Staged, (self.shape, self._first_hashes, self._files, self._stage)

    def rows_for(self, keys: Keys) -> LookupRows:
        parts = []
        for rows, _, positions in self._search(_slots(keys)):
            parts.append(rows.remove_column(rows.num_columns - 1).take(from_numpy(positions)))
        return LookupRows(self.shape, parts)

    def bytes_for(self, keys: Keys) -> np.ndarray | int:
        """Every column counts, since a batch holds all that it fetches."""
        widest = max((file.widest_row for file in self._files), default=0)
        widths = [fixed_bytes(kind) for kind in (*self.shape.key.types, *self.shape.columns.values())]
        if widest <= sum(SHORT_BYTES if width is None else width for width in widths):
            return widest
        distinct, position_of = np.unique(_slots(keys), return_inverse=True)
        distinct_sizes = np.zeros(len(distinct), np.int64)
        for rows, row_hashes, positions in self._search(distinct):
            stored_sizes = to_numpy(whole(rows.columns[-1]))
            np.add.at(distinct_sizes, distinct.searchsorted(row_hashes[positions]), stored_sizes[positions])
        return distinct_sizes[position_of]

    def _search(self, hashes: np.ndarray) -> Iterator[tuple[pa.Table, np.ndarray, np.ndarray]]:
        """For each file that could hold any of these hashes: its rows, their hashes, and where the wanted ones are.

        The rows' last column is their size. Mapped pages count as the worker's memory, so keep no file's for long.
        """
        hashes = np.unique(hashes)
        by_file = np.split(hashes, np.searchsorted(hashes, self._first_hashes))[1:]
        for file, wanted in zip(self._files, by_file, strict=True):
            if not len(wanted):
                continue
            with writing(self._stage.folder), pa.memory_map(str(self._local(file.name))) as mapped:
                rows, row_hashes = exchange.rows_and_slots(pa.ipc.open_file(mapped).read_all())
            first = row_hashes.searchsorted(wanted, "left")
            last = row_hashes.searchsorted(wanted, "right")
            counts = last - first
            yield rows, row_hashes, np.repeat(last - np.cumsum(counts), counts) + np.arange(counts.sum())

    def _local(self, name: str) -> Path:
        """From object storage, a worker takes one copy, which goes when the run does."""
        if isinstance(staged := self._stage.folder / name, Path):
            return staged
        with self._copying:
            self._copies = self._copies or tempfile.TemporaryDirectory()
            if not (copy := Path(self._copies.name, name)).exists():
                staged.download(copy.with_suffix(".draft"))
                copy.with_suffix(".draft").replace(copy)
        return copy


class _Staging(NamedTuple):
    shape: TableShape
    types: Mapping[str, str]
    stage: Stage
    prefix: str
    spills: Sequence[Spill] = ()


def stage_large_lookups(lookups: Sequence[Lookup], runner: Runner) -> tuple[list[Lookup], float]:
    """The lookups, with each that would be scanned indexed in staging instead; and the workers' seconds for that."""
    ready: list[Lookup] = []
    seconds = 0.0
    for number, lookup in enumerate(lookups):
        if not isinstance(lookup, Scanned):
            ready.append(lookup)
            continue
        staging = _Staging(lookup.shape, lookup.source.types, runner.stage, f"lookup{number}")
        spilled = runner.run("reading a lookup", _spill_partition, staging, cut(lookup.source.footers), Outcome())
        buckets = exchange.plan_buckets(spilled.spills)
        staging = staging._replace(spills=spilled.spills)
        indexed = runner.run("indexing a lookup", _gather_bucket, staging, buckets, Outcome())
        first_hashes = np.array([bucket.first_slot for bucket in buckets], np.uint32)
        ready.append(Staged(lookup.shape, first_hashes, indexed.spills, runner.stage))
        seconds += spilled.seconds + indexed.seconds
    return ready, seconds


def _slots(keys: Keys) -> np.ndarray:
    return (hashes_of(keys) * SPREAD >> np.uint64(32)).astype(np.uint32)


def _by_hash(staging: _Staging, rows: pa.Table, name: str, in_chunks: bool = True) -> Spill:
    hashes = _slots([whole(rows[name]) for name in staging.shape.key.ours])
    return exchange.spill(rows, hashes, staging.stage, f"{staging.prefix}-{name}", in_chunks)


def _spill_partition(staging: _Staging, partition: Partition) -> Outcome:
    outcome = Outcome()
    for rows in exchange.in_loads(read_rows(staging.shape, staging.types, partition.pieces)):
        outcome.spills.append(_by_hash(staging, rows, f"part{partition.number}-{len(outcome.spills)}"))
        del rows  # or two loads would be held while the next is read
    return outcome


def _gather_bucket(staging: _Staging, bucket: Bucket) -> Outcome:
    """Write one range of hashes to a file of its own, with each row's size."""
    rows = pa.concat_tables([staging.shape.no_rows(), *exchange.read_bucket(bucket, staging.spills, staging.stage)])
    if staging.shape.is_unique:  # indexing the keys refuses a repeated one, even one that no candidate has
        LookupRows(replace(staging.shape, columns={}), [rows.select(staging.shape.key.ours)])
    sizes = row_bytes(rows.columns, len(rows))
    rows = rows.append_column("size", from_numpy(sizes))
    file = _by_hash(staging, rows, f"bucket{bucket.number:09}", in_chunks=False)
    return Outcome(spills=[file._replace(widest_row=int(sizes.max(initial=0)))])
