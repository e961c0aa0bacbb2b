"""How a worker comes by a lookup's rows: whole if the table is small, and otherwise just those that a batch needs."""

import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import from_numpy, is_text, whole
from hedgerow.features.keys import short_hashes
from hedgerow.features.lookups import Lookup, LookupRows, LookupShape
from hedgerow.graph import exchange
from hedgerow.graph.exchange import Bucket, Spill
from hedgerow.graph.outcome import Outcome
from hedgerow.graph.steps import Steps
from hedgerow.storage.footers import Footer, KeyRange
from hedgerow.storage.partitions import Partition, Piece, cut, pieces_within
from hedgerow.storage.reading import read_batches
from hedgerow.storage.writing import Stage, writing

LOADED_BYTES = 128 << 20


class LookupFiles(NamedTuple):
    footers: Sequence[Footer]
    types: Mapping[str, str]  # as the job declares them


def lookup_for(shape: LookupShape, source: LookupFiles | pa.Table) -> Lookup:
    if isinstance(source, pa.Table):
        return Loaded(shape, source.select([shape.key, *shape.columns]))
    rows = sum(part.rows for footer in source.footers for part in footer.row_groups)
    row_bytes = sum(64 if is_text(kind) else 8 for kind in (shape.key_type, *shape.columns.values()))
    return Loaded(shape, source) if rows * (row_bytes + 24) <= LOADED_BYTES else Scanned(shape, source)


def _read(shape: LookupShape, types: Mapping[str, str], pieces: Sequence[Piece]) -> Iterator[pa.Table]:
    for piece in pieces:
        yield from map(shape.rows_of, read_batches(piece, [shape.key, *shape.columns], (), types))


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
                self._rows = LookupRows(self.shape, list(_read(self.shape, self._source.types, pieces)))
            return self._rows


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


class Staged:
    """The table as the exchange left it: a file for each range of hashes, sorted by hash, and mapped into memory."""

    def __init__(self, shape: LookupShape, first_hashes: np.ndarray, files: Sequence[Spill], stage: Stage) -> None:
        self.shape, self._first_hashes, self._files, self._stage = shape, first_hashes, files, stage
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        self._copying = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Staged, (self.shape, self._first_hashes, self._files, self._stage)

    def rows_for(self, keys: pa.Array) -> LookupRows:
        wanted, parts = np.unique(short_hashes(pc.unique(keys.drop_null()))), []
        for file, own in zip(
            self._files, np.split(wanted, np.searchsorted(wanted, self._first_hashes))[1:], strict=True
        ):
            if len(own):
                with writing(self._stage.folder), pa.memory_map(str(self._local(file.name))) as mapped:
                    rows, hashes = exchange.rows_and_slots(pa.ipc.open_file(mapped).read_all())
                    first, last = hashes.searchsorted(own, "left"), hashes.searchsorted(own, "right")
                    counts = last - first
                    found = np.repeat(last - np.cumsum(counts), counts) + np.arange(counts.sum())
                    parts.append(rows.take(from_numpy(found)))
        return LookupRows(self.shape, parts)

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
    return exchange.spill(
        rows, short_hashes(whole(rows[staging.shape.key])), staging.stage, f"{staging.prefix}-{name}", in_chunks
    )


def _spill_partition(staging: _Staging, partition: Partition) -> Outcome:
    outcome = Outcome()
    with outcome.tally.timing("join"):
        for at, rows in enumerate(exchange.in_loads(_read(staging.shape, staging.types, partition.pieces))):
            outcome.spills.append(_by_hash(staging, rows, f"part{partition.number}-{at}"))
    return outcome


def _gather_bucket(staging: _Staging, bucket: Bucket) -> Outcome:
    outcome = Outcome()
    with outcome.tally.timing("join"):
        rows = pa.concat_tables([staging.shape.no_rows(), *exchange.read_bucket(bucket, staging.spills, staging.stage)])
        LookupRows(staging.shape, [rows])  # refuses a repeated key, even one that no candidate has
        outcome.spills.append(_by_hash(staging, rows, f"bucket{bucket.number:09}", in_chunks=False))
    return outcome
