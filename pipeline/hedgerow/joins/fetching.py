"""How a worker comes by a lookup's rows: whole if the table is small, and otherwise just those that a batch needs."""

import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.cluster import exchange
from hedgerow.cluster.exchange import Bucket, Spill
from hedgerow.cluster.outcome import Outcome
from hedgerow.cluster.steps import Steps
from hedgerow.joins.lookups import Lookup, LookupRows, LookupShape
from hedgerow.publishing.staging import Stage, writing
from hedgerow.tables.batches import read_batches
from hedgerow.tables.footers import Footer, KeyRange
from hedgerow.tables.keys import short_hashes
from hedgerow.tables.partitions import Partition, Piece, cut, pieces_within
from hedgerow.tables.retries import with_retries
from hedgerow.values.arrays import from_numpy, to_numpy, whole
from hedgerow.values.widths import SHORT_BYTES, fixed_bytes, row_bytes

LOADED_BYTES = 128 << 20  # for all of a job's lookups together
READ_BYTES = 16 << 20
INDEX_ROW_BYTES = 24
VARYING_COPIES = 3  # while text is loaded, it is held as read, as joined, and in a dictionary


class LookupFiles(NamedTuple):
    footers: Sequence[Footer]
    types: Mapping[str, str]  # as the job declares them


def lookups_for(tables: Sequence[tuple[LookupShape, LookupFiles | pa.Table]]) -> list[Lookup]:
    """Tables in files share `LOADED_BYTES`. Each in turn is loaded if it fits in what is left."""
    lookups: list[Lookup] = []
    room = LOADED_BYTES
    for shape, source in tables:
        if isinstance(source, pa.Table):
            lookups.append(Loaded(shape, source.select([shape.key, *shape.columns])))
        elif (size := _loaded_bytes(shape, source, room)) <= room:
            lookups.append(Loaded(shape, source))
            room -= size
        else:
            lookups.append(Scanned(shape, source))
    return lookups


def _loaded_bytes(shape: LookupShape, source: LookupFiles, room: int) -> int:
    """The memory that loading the table would take. Counting stops once it is over `room`.

    Footers do not give the size of text or lists, so those columns are read.
    """
    widths = {name: fixed_bytes(kind) for name, kind in {shape.key: shape.key_type, **shape.columns}.items()}
    rows = sum(part.rows for footer in source.footers for part in footer.row_groups)
    # Even a narrow number takes 8 bytes, once it has been made a float and binned.
    size = rows * (INDEX_ROW_BYTES + sum(max(8, width or 0) for width in widths.values()))
    varying = [name for name, width in widths.items() if width is None]
    if not varying or size > room:
        return size

    def piece_bytes(piece: Piece) -> int:
        total = 0
        for batch in read_batches(piece, varying, varying, source.types):
            total += VARYING_COPIES * int(row_bytes(batch.columns, len(batch)).sum())
            if size + total > room:
                break
        return total

    for piece in pieces_within(source.footers, None):
        size += with_retries(partial(piece_bytes, piece))
        if size > room:
            break
    return size


def _read(shape: LookupShape, types: Mapping[str, str], pieces: Sequence[Piece]) -> Iterator[pa.Table]:
    for piece in pieces:
        yield from map(shape.rows_of, read_batches(piece, [shape.key, *shape.columns], (), types, READ_BYTES))


class Loaded:
    """Each worker process reads the whole table, once."""

    def __init__(self, shape: LookupShape, source: LookupFiles | pa.Table) -> None:
        self.shape, self._source = shape, source
        self._rows: LookupRows | None = None
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Loaded, (self.shape, self._source)

    def rows_for(self, keys: pa.Array) -> LookupRows:
        with self._loading:
            if self._rows is None and isinstance(self._source, pa.Table):
                self._rows = LookupRows(self.shape, [self.shape.rows_of(own) for own in self._source.to_batches()])
            elif self._rows is None:
                pieces = pieces_within(self._source.footers, None)
                self._rows = LookupRows(self.shape, _read(self.shape, self._source.types, pieces))
            return self._rows

    def bytes_for(self, keys: pa.Array, copied: Collection[str]) -> np.ndarray | int:
        return self.rows_for(keys).bytes_for(keys, copied)


@dataclass(frozen=True)
class Scanned:
    """Reads, for each batch, the row groups that could hold its keys. That is quick only if the table is sorted."""

    shape: LookupShape
    source: LookupFiles

    def rows_for(self, keys: pa.Array) -> LookupRows:
        wanted = pc.unique(keys.drop_null())
        pieces = pieces_within(self.source.footers, KeyRange.of(wanted)) if len(wanted) else []
        parts = _read(self.shape, self.source.types, pieces)
        return LookupRows(self.shape, [rows.filter(pc.is_in(rows[self.shape.key], wanted)) for rows in parts])

    def bytes_for(self, keys: pa.Array, copied: Collection[str]) -> np.ndarray | int:
        return self.rows_for(keys).bytes_for(keys, self.shape.columns)


class Staged:
    """The table as the exchange left it: a file for each range of hashes, sorted by hash, and mapped into memory."""

    def __init__(self, shape: LookupShape, first_hashes: np.ndarray, files: Sequence[Spill], stage: Stage) -> None:
        self.shape, self._first_hashes, self._files, self._stage = shape, first_hashes, files, stage
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        self._copying = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Staged, (self.shape, self._first_hashes, self._files, self._stage)

    def rows_for(self, keys: pa.Array) -> LookupRows:
        parts = []
        for rows, _, positions in self._search(short_hashes(pc.unique(keys.drop_null()))):
            parts.append(rows.remove_column(rows.num_columns - 1).take(from_numpy(positions)))
        return LookupRows(self.shape, parts)

    def bytes_for(self, keys: pa.Array, copied: Collection[str]) -> np.ndarray | int:
        """Every column counts, since a batch holds all that it fetches."""
        widest = max((file.widest_row for file in self._files), default=0)
        widths = [fixed_bytes(kind) for kind in (self.shape.key_type, *self.shape.columns.values())]
        if widest <= sum(SHORT_BYTES if width is None else width for width in widths):
            return widest
        hashes = short_hashes(keys.drop_null())
        distinct, position_of = np.unique(hashes, return_inverse=True)
        distinct_sizes = np.zeros(len(distinct), np.int64)
        for rows, row_hashes, positions in self._search(distinct):
            stored_sizes = to_numpy(whole(rows.columns[-1]))
            np.add.at(distinct_sizes, distinct.searchsorted(row_hashes[positions]), stored_sizes[positions])
        sizes = np.zeros(len(keys), np.int64)
        sizes[to_numpy(keys.is_valid())] = distinct_sizes[position_of]
        return sizes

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
    shape: LookupShape
    types: Mapping[str, str]
    stage: Stage
    prefix: str
    spills: Sequence[Spill] = ()


def stage_lookup(lookup: Scanned, number: int, stage: Stage, steps: Steps) -> Staged:
    staging = _Staging(lookup.shape, lookup.source.types, stage, f"lookup{number}")
    spills = steps.spills("reading a lookup", _spill_partition, staging, cut(lookup.source.footers))
    buckets = exchange.plan_buckets(spills)
    files = steps.spills("indexing a lookup", _gather_bucket, staging._replace(spills=spills), buckets)
    return Staged(lookup.shape, np.array([bucket.first_slot for bucket in buckets], np.uint32), files, stage)


def _by_hash(staging: _Staging, rows: pa.Table, name: str, in_chunks: bool = True) -> Spill:
    hashes = short_hashes(whole(rows.column(0)))  # the key comes first
    return exchange.spill(rows, hashes, staging.stage, f"{staging.prefix}-{name}", in_chunks)


def _spill_partition(staging: _Staging, partition: Partition) -> Outcome:
    outcome = Outcome()
    with outcome.tally.timing("join"):
        for rows in exchange.in_loads(_read(staging.shape, staging.types, partition.pieces)):
            outcome.spills.append(_by_hash(staging, rows, f"part{partition.number}-{len(outcome.spills)}"))
            del rows  # or two loads would be held while the next is read
    return outcome


def _gather_bucket(staging: _Staging, bucket: Bucket) -> Outcome:
    outcome = Outcome()
    with outcome.tally.timing("join"):
        rows = pa.concat_tables([staging.shape.no_rows(), *exchange.read_bucket(bucket, staging.spills, staging.stage)])
        # Indexing the keys refuses a repeated one, even one that no candidate has.
        LookupRows(replace(staging.shape, columns={}), [rows.select([0])])
        sizes = row_bytes(rows.columns, len(rows))
        rows = rows.append_column("size", from_numpy(sizes))
        file = _by_hash(staging, rows, f"bucket{bucket.number:09}", in_chunks=False)
        outcome.spills.append(file._replace(widest_row=int(sizes.max(initial=0))))
    return outcome
