"""Cuts the input into runs of row groups, one for each task, and finds the users that only one of them can hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from hedgerow.tables.footers import Footer, Key, KeyRange, RowGroup
from hedgerow.tables.listing import InputFile

FEWEST_ROWS, MOST_ROWS = 100_000, 1_000_000
WANTED_PARTITIONS, MOST_ROW_GROUPS = 32, 1000


class Piece(NamedTuple):
    file: InputFile
    row_groups: list[int]


class OwnKeys(NamedTuple):
    """Keys strictly between these bounds are in no other partition. None is no bound."""

    above: Key | None
    below: Key | None


@dataclass(frozen=True)
class Partition:
    number: int
    pieces: list[Piece]
    rows: int
    keys: KeyRange | None
    own: OwnKeys | None = None  # None where any user could also be elsewhere


def cut(footers: Sequence[Footer]) -> list[Partition]:
    partitions = []
    for number, run in enumerate(_runs([(footer.file, part) for footer in footers for part in footer.row_groups])):
        pieces = [Piece(file, [part.number for _, part in own]) for file, own in groupby(run, lambda entry: entry[0])]
        rows = sum(part.rows for _, part in run)
        partitions.append(Partition(number, pieces, rows, _span([part.keys for _, part in run])))
    return _with_own_keys(partitions)


def pieces_within(footers: Sequence[Footer], keys: KeyRange | None) -> list[Piece]:
    """The row groups that could hold a key in the range."""

    def could_hold(part: RowGroup) -> bool:
        both = _span([keys, part.keys])
        return not (both and keys and part.keys) or max(keys.low, part.keys.low) <= min(keys.high, part.keys.high)  # type: ignore[operator]

    pieces = [Piece(footer.file, [part.number for part in footer.row_groups if could_hold(part)]) for footer in footers]
    return [piece for piece in pieces if piece.row_groups]


def _runs(parts: list[tuple[InputFile, RowGroup]]) -> Iterator[list[tuple[InputFile, RowGroup]]]:
    target = min(max(sum(part.rows for _, part in parts) // WANTED_PARTITIONS, FEWEST_ROWS), MOST_ROWS)
    first = rows = 0
    for at, (_, part) in enumerate(parts):
        before = parts[at - 1][1].keys
        mid_user = before and part.keys and before.high == part.keys.low
        if max(rows / target, (at - first) / MOST_ROW_GROUPS) >= (2 if mid_user else 1):
            yield parts[first:at]
            first, rows = at, 0
        rows += part.rows
    if rows:
        yield parts[first:]


def _span(ranges: Sequence[KeyRange | None]) -> KeyRange | None:
    known = [keys for keys in ranges if keys is not None]
    if len(known) < len(ranges) or len({type(keys.low) for keys in known}) != 1:
        return None
    return KeyRange(min(keys.low for keys in known), max(keys.high for keys in known))


def _with_own_keys(partitions: list[Partition]) -> list[Partition]:
    if len(partitions) == 1:
        return [replace(partitions[0], own=OwnKeys(None, None))]
    if _span([partition.keys for partition in partitions]) is None:
        return partitions
    ordered = sorted((partition.keys, partition.number) for partition in partitions if partition.keys)
    own: dict[int, OwnKeys] = {}
    reached: Key | None = None
    for at, (keys, number) in enumerate(ordered):
        own[number] = OwnKeys(above=reached, below=ordered[at + 1][0].low if at + 1 < len(ordered) else None)
        reached = keys.high if reached is None else max(reached, keys.high)
    return [replace(partition, own=own[partition.number]) for partition in partitions]
