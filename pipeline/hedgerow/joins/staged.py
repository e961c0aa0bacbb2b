"""A lookup too large to load: it is indexed in staging once, and each batch then fetches just its own rows."""

import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.cluster import exchange
from hedgerow.cluster.combining import hashed_buckets
from hedgerow.cluster.exchange import Bucket
from hedgerow.cluster.runner import Outcome, Runner
from hedgerow.joins.index import Keys, are_whole, hashes_of, short_hashes_of
from hedgerow.joins.loaded import Scanned, read_rows
from hedgerow.joins.lookups import FETCHED_COPIES, Lookup, LookupRows
from hedgerow.joins.runs import positions_in_runs
from hedgerow.joins.shapes import JoinKey, TableShape
from hedgerow.publishing.staging import Stage, drafting, writing
from hedgerow.tables.partitions import Partition, cut
from hedgerow.values.arrays import from_numpy, to_numpy, whole
from hedgerow.values.widths import LONG_COPIES, SHORT_BYTES, fixed_bytes, row_bytes

MOST_LED_BYTES = 32 << 20  # that `rows_led_by` fetches
LED_ROW_BYTES = 16  # for indexing a fetched row
_LOW_HALF = np.uint64(0xFFFFFFFF)


class PlacedFile(NamedTuple):
    """A file of a staged table, whose rows are in order of their places."""

    name: str
    first_slot: int  # a slot is the upper half of a place
    last_slot: int
    widest_row: int  # in bytes


@dataclass
class _Placed(Outcome):
    """The files that tasks wrote. Their names are also its `parts`, so that a rerun notices if one is lost."""

    files: list[PlacedFile] = field(default_factory=list)

    def add(self, other: Self) -> None:
        super().add(other)
        self.files += other.files


class _Found(NamedTuple):
    """Some rows of one file. Its pages are mapped, and count as the worker's memory, so do not keep this for long."""

    rows: pa.RecordBatch  # all the file's. After the shape's columns come any sizes, and the places.
    searches: slice  # those that were made in this file
    firsts: np.ndarray  # for each search, the first row that it found
    counts: np.ndarray  # and how many

    @property
    def positions(self) -> np.ndarray:
        return positions_in_runs(self.firsts, self.counts)


@dataclass(eq=False)
class Staged:
    """The table in files that each hold a range of *places*, in order. They are mapped into memory to be read.

    A row's place is half a hash of its `lead`, followed by half a hash of its whole key. So the rows with one lead,
    such as all that a user has seen, lie together, and yet any one key can be found directly.
    """

    shape: TableShape
    lead: JoinKey
    files: Sequence[PlacedFile]
    stage: Stage

    def __post_init__(self) -> None:
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        self._copying = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Staged, (self.shape, self.lead, self.files, self.stage)

    def rows_for(self, keys: Keys) -> LookupRows:
        all_places = _places(self.shape.key, self.lead, keys)
        places = _distinct(all_places)
        is_shared = 2 * len(places) <= len(all_places)
        return LookupRows(self.shape, map(self._copied, self._search(places, places)), is_shared)

    def bytes_for(self, keys: Keys) -> np.ndarray | int:
        """Every column counts, since a batch holds all that it fetches."""
        widths = [fixed_bytes(kind) for kind in (*self.shape.key.types, *self.shape.columns.values())]
        if self._widest_row <= sum(SHORT_BYTES if width is None else width for width in widths):
            return self._widest_row * FETCHED_COPIES
        places, search_of_row = np.unique(_places(self.shape.key, self.lead, keys), return_inverse=True)
        sizes = np.zeros(len(places), np.int64)
        for found in self._search(places, places):
            stored_sizes = to_numpy(found.rows.column(found.rows.num_columns - 2))[found.positions]
            np.add.at(sizes[found.searches], np.repeat(np.arange(len(found.counts)), found.counts), stored_sizes)
        # Neighbours with one key share its row. Others may not, once the batch has been cut.
        starts_run = np.diff(search_of_row, prepend=-1) != 0
        return np.where(starts_run, sizes[search_of_row] * LONG_COPIES, 0)

    def rows_led_by(self, leads: Keys) -> LookupRows | None:
        lowest = _distinct(hashes_of(leads) & ~_LOW_HALF)
        parts = []
        size = 0
        for found in self._search(lowest, lowest | _LOW_HALF):
            size += int(found.counts.sum()) * (self._widest_row + LED_ROW_BYTES)
            if size > MOST_LED_BYTES:
                return None
            parts.append(self._copied(found))
        return LookupRows(self.shape, parts)

    def bytes_led_by(self, leads: Keys) -> np.ndarray:
        lowest, search_of_row = np.unique(hashes_of(leads) & ~_LOW_HALF, return_inverse=True)
        counts = np.zeros(len(lowest), np.int64)
        for found in self._search(lowest, lowest | _LOW_HALF):
            counts[found.searches] += found.counts
        return counts[search_of_row] * (self._widest_row + LED_ROW_BYTES)

    @cached_property
    def _widest_row(self) -> int:
        return max((file.widest_row for file in self.files), default=0)

    def _copied(self, found: _Found) -> pa.Table:
        columns = range(len(self.shape.key.ours) + len(self.shape.columns))
        return pa.Table.from_batches([found.rows.select(columns).take(from_numpy(found.positions))])

    def _search(self, lowest: np.ndarray, highest: np.ndarray) -> Iterator[_Found]:
        """Search each file that could hold any of these ranges of places. They ascend, and each has one lead."""
        slots = lowest >> np.uint64(32)
        starts = slots.searchsorted(np.array([file.first_slot for file in self.files], np.uint64))
        stops = slots.searchsorted(np.array([file.last_slot for file in self.files], np.uint64), "right")
        for number in np.flatnonzero(starts < stops).tolist():
            file = self.files[number]
            with writing(self.stage.folder), pa.memory_map(str(self._local(file.name))) as mapped:
                rows = pa.ipc.open_file(mapped).get_batch(0)
            places = to_numpy(rows.column(rows.num_columns - 1))
            searches = slice(starts[number], stops[number])
            firsts = places.searchsorted(lowest[searches], "left")
            yield _Found(rows, searches, firsts, places.searchsorted(highest[searches], "right") - firsts)

    def _local(self, name: str) -> Path:
        """From object storage, a worker takes one copy, which goes when the run does."""
        if isinstance(staged := self.stage.folder / name, Path):
            return staged
        with self._copying:
            self._copies = self._copies or tempfile.TemporaryDirectory()
            if not (copy := Path(self._copies.name, name)).exists():
                staged.download(copy.with_suffix(".draft"))
                copy.with_suffix(".draft").replace(copy)
        return copy


class _Staging(NamedTuple):
    shape: TableShape
    lead: JoinKey
    types: Mapping[str, str]
    stage: Stage
    prefix: str

    def keys_of(self, rows: pa.Table) -> list[pa.Array]:
        return [whole(rows[name]) for name in self.shape.key.ours]


def stage_large_lookups(
    lookups: Sequence[Lookup], leading_columns: Collection[str], runner: Runner
) -> tuple[list[Lookup], float]:
    """The lookups, with each that would be scanned indexed in staging instead; and the workers' seconds for that.

    An exclusion is led by those parts of its key that are among the `leading_columns`, if any are.
    """
    ready: list[Lookup] = []
    seconds = 0.0
    for number, lookup in enumerate(lookups):
        if not isinstance(lookup, Scanned):
            ready.append(lookup)
            continue
        key = lookup.shape.key
        lead = key.only(leading_columns)
        if lookup.shape.is_unique or not lead.ours:
            lead = key
        staging = _Staging(lookup.shape, lead, lookup.source.types, runner.stage, f"lookup{number}")
        spilled = runner.run("reading a lookup", _spill_partition, staging, cut(lookup.source.footers), Outcome())
        buckets = hashed_buckets(spilled.spills, runner)
        indexed = runner.run("indexing a lookup", _gather_bucket, staging, buckets, _Placed())
        ready.append(Staged(lookup.shape, lead, sorted(indexed.files), runner.stage))
        seconds += spilled.seconds + indexed.seconds
    return ready, seconds


def _places(key: JoinKey, lead: JoinKey, keys: Keys) -> np.ndarray:
    places = hashes_of(keys)
    if lead != key:
        places >>= np.uint64(32)
        places |= hashes_of([keys[key.ours.index(name)] for name in lead.ours]) & ~_LOW_HALF
    return places


def _distinct(places: np.ndarray) -> np.ndarray:
    """In order. `np.unique` would hash them first, which takes several times as long."""
    places.sort()
    return np.append(places[:1], places[1:][places[1:] != places[:-1]])


def _spill_partition(staging: _Staging, partition: Partition) -> Outcome:
    def slots_of(rows: pa.Table) -> np.ndarray:
        return short_hashes_of([whole(rows[name]) for name in staging.lead.ours])

    tables = (_with_whole_keys(staging, rows) for rows in read_rows(staging.shape, staging.types, partition.pieces))
    name = f"{staging.prefix}-part{partition.number}"
    return Outcome(spills=exchange.spill_all(tables, slots_of, staging.stage, name))


def _with_whole_keys(staging: _Staging, rows: pa.Table) -> pa.Table:
    """A key with a null matches nothing, and an exclusion may have millions, which would all share a few places."""
    is_whole = are_whole(staging.keys_of(rows))
    return rows if is_whole.all() else rows.filter(from_numpy(is_whole))


def _gather_bucket(staging: _Staging, bucket: Bucket) -> _Placed:
    """Write one range of places to a file, or to several where one lead of an exclusion has very many rows."""
    parts = exchange.read_bucket(bucket, staging.stage)
    if staging.shape.is_unique:
        rows = pa.concat_tables([staging.shape.no_rows(), *parts]).combine_chunks()
        # Indexing the keys refuses a repeated one, even one that no candidate has.
        LookupRows(replace(staging.shape, columns={}), [rows.select(staging.shape.key.ours)])
        loads: Iterable[pa.Table] = [rows]
    else:
        loads = exchange.in_loads(parts)
    outcome = _Placed()
    for load in filter(len, loads):
        name = f"{staging.prefix}-bucket{bucket.number:09}-{len(outcome.files)}.arrow"
        outcome.files.append(_write_in_order(staging, load, name))
        outcome.parts.append(name)
        del load  # or two would be held while the next is read
    return outcome


def _write_in_order(staging: _Staging, rows: pa.Table, name: str) -> PlacedFile:
    places = _places(staging.shape.key, staging.lead, staging.keys_of(rows))
    order = np.argsort(places)
    places = places[order]
    if not staging.shape.is_unique:
        order, places = _without_repeats(staging.keys_of(rows), order, places)
    rows = rows.take(from_numpy(order))
    sizes = row_bytes(rows.columns, len(rows))
    if any(fixed_bytes(kind) is None for kind in rows.schema.types):
        rows = rows.append_column("size", from_numpy(sizes))
    rows = rows.append_column("place", from_numpy(places)).combine_chunks()
    with (
        drafting(staging.stage.folder / name) as draft,
        pa.OSFile(str(draft), "wb") as file,
        pa.ipc.new_file(file, rows.schema) as out,
    ):
        out.write_table(rows)
    return PlacedFile(name, int(places[0]) >> 32, int(places[-1]) >> 32, int(sizes.max()))


def _without_repeats(keys: Sequence[pa.Array], order: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Leave out each row whose key is that of the row before it in the order, so that a search finds few rows."""
    suspects = np.flatnonzero(places[1:] == places[:-1]) + 1
    if not len(suspects):
        return order, places
    rows = from_numpy(order[suspects])
    rows_before = from_numpy(order[suspects - 1])
    agreements = [to_numpy(pc.equal(part.take(rows), part.take(rows_before))) for part in keys]
    repeats = suspects[np.logical_and.reduce(agreements)]
    return np.delete(order, repeats), np.delete(places, repeats)
