"""Cuts the input into runs of row groups, one for each task, and finds the users that only one of them can hold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

import pyarrow as pa

from hedgerow.tables.footers import Footer, Key, KeyRange, RowGroup
from hedgerow.tables.listing import InputFile

# A partition aims at an equal share of the rows, within these bounds.
WANTED_PARTITIONS = 32
FEWEST_ROWS = 100_000
MOST_ROWS = 1_000_000
MOST_ROW_GROUPS = 1000

Rows = TypeVar("Rows", bound=pa.RecordBatch | pa.Table)


class Piece(NamedTuple):
    """Some row groups of one file, by their numbers."""

    file: InputFile
    row_groups: list[int]


class ExclusiveKeys(NamedTuple):
    """Keys strictly between these bounds are in no other partition. None is no bound."""

    above: Key | None
    below: Key | None


@dataclass(frozen=True)
class Partition:
    """The input of one task: its pieces, their count of rows, and the range of their users if that is known."""

    number: int
    pieces: list[Piece]
    rows: int
    keys: KeyRange | None
    exclusive_keys: ExclusiveKeys | None = None  # None where any user could also be elsewhere


class Span(NamedTuple):
    """Some consecutive rows of a partition."""

    partition: Partition
    first: int
    rows: int


class _FileRowGroup(NamedTuple):
    """A row group, with the file that it is in."""

    file: InputFile
    row_group: RowGroup


def cut(footers: Sequence[Footer], target_rows: int | None = None) -> list[Partition]:
    """Cut these files into partitions, in order, by default of a size that suits their total. No row group is split."""
    entries = [_FileRowGroup(footer.file, row_group) for footer in footers for row_group in footer.row_groups]
    partitions = [_partition_of(number, run) for number, run in enumerate(_runs(entries, target_rows))]
    return _with_exclusive_keys(partitions)


def spans_of(partitions: Sequence[Partition], target_rows: int) -> list[Span]:
    """Cut each partition into equal spans of about so many rows."""
    spans = []
    for partition in partitions:
        count = max(1, round(partition.rows / target_rows))
        bounds = [partition.rows * number // count for number in range(count + 1)]
        spans += [Span(partition, first, last - first) for first, last in pairwise(bounds)]
    return spans


def rows_within(batches: Iterable[Rows], span: Span) -> Iterator[Rows]:
    """Of the batches or tables that a partition is read in, the rows of one span. It reads no further than that."""
    to_skip = span.first
    wanted = span.rows
    for batch in batches:
        rows = batch.slice(min(to_skip, len(batch)), wanted)
        to_skip = max(0, to_skip - len(batch))
        wanted -= len(rows)
        del batch
        if len(rows):
            yield rows
        del rows  # or two would be held while the next is read
        if not wanted:
            return


def pieces_within(footers: Sequence[Footer], keys: KeyRange | None) -> list[Piece]:
    """The row groups that could hold a key in the range. With no range, that is all of them."""
    pieces = []
    for footer in footers:
        numbers = [row_group.number for row_group in footer.row_groups if _may_overlap(keys, row_group.keys)]
        if numbers:
            pieces.append(Piece(footer.file, numbers))
    return pieces


def _may_overlap(first: KeyRange | None, second: KeyRange | None) -> bool:
    if first is None or second is None or type(first.low) is not type(second.low):
        return True
    return max(first.low, second.low) <= min(first.high, second.high)  # type: ignore[operator]


def _runs(entries: list[_FileRowGroup], target_rows: int | None) -> Iterator[list[_FileRowGroup]]:
    """Group neighbouring row groups. A run may grow to twice the usual size rather than end within a user."""
    total_rows = sum(entry.row_group.rows for entry in entries)
    target_rows = target_rows or min(max(total_rows // WANTED_PARTITIONS, FEWEST_ROWS), MOST_ROWS)
    run: list[_FileRowGroup] = []
    rows = 0
    for entry in entries:
        if run:
            stretch = 2 if _share_a_user(run[-1].row_group, entry.row_group) else 1
            if rows >= stretch * target_rows or len(run) >= stretch * MOST_ROW_GROUPS:
                yield run
                run = []
                rows = 0
        run.append(entry)
        rows += entry.row_group.rows
    if rows:
        yield run


def _share_a_user(before: RowGroup, after: RowGroup) -> bool:
    """Whether the statistics show that one row group ends with the user that the next begins with."""
    return before.keys is not None and after.keys is not None and before.keys.high == after.keys.low


def _partition_of(number: int, run: list[_FileRowGroup]) -> Partition:
    pieces = []
    for file, entries in groupby(run, key=lambda entry: entry.file):
        pieces.append(Piece(file, [entry.row_group.number for entry in entries]))
    rows = sum(entry.row_group.rows for entry in run)
    return Partition(number, pieces, rows, _span([entry.row_group.keys for entry in run]))


def _span(ranges: Sequence[KeyRange | None]) -> KeyRange | None:
    """The least range that takes in all of these. It is None if any is unknown, or if they mix integers and text."""
    known = [keys for keys in ranges if keys is not None]
    if len(known) < len(ranges) or len({type(keys.low) for keys in known}) != 1:
        return None
    return KeyRange(min(keys.low for keys in known), max(keys.high for keys in known))


def _with_exclusive_keys(partitions: list[Partition]) -> list[Partition]:
    """Give each partition the keys that no other's range takes in. That needs every partition's range."""
    if len(partitions) == 1:
        return [replace(partitions[0], exclusive_keys=ExclusiveKeys(above=None, below=None))]
    if _span([partition.keys for partition in partitions]) is None:
        return partitions
    ordered = sorted((partition.keys, partition.number) for partition in partitions if partition.keys)
    next_lows: list[Key | None] = [keys.low for keys, _ in ordered[1:]]
    next_lows.append(None)
    exclusive: dict[int, ExclusiveKeys] = {}
    highest_so_far: Key | None = None
    for (keys, number), next_low in zip(ordered, next_lows, strict=True):
        exclusive[number] = ExclusiveKeys(above=highest_so_far, below=next_low)
        highest_so_far = keys.high if highest_so_far is None else max(highest_so_far, keys.high)
    return [replace(partition, exclusive_keys=exclusive[partition.number]) for partition in partitions]
