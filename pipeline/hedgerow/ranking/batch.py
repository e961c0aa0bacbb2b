"""Some candidates on their way through a pipeline's steps."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.features.inputs import Rows
from hedgerow.joins.lookups import Join, LookupRows
from hedgerow.kernels.grid import Grid
from hedgerow.kernels.vectors import Vectors
from hedgerow.values.arrays import from_numpy
from hedgerow.values.indexed import Indexed


@dataclass(eq=False)
class Pairs:
    """Candidates that are pairs of a user and an item of the catalogue. They are never written out.

    The two *sides* are batches of their own, which hold whatever depends on that side alone, and never drop a row.
    Unless the pairs are `listed`, they are a *grid* of every user with every item, user by user.
    """

    users: "Batch"
    items: "Batch"
    listed: tuple[np.ndarray, np.ndarray] | None = None  # each pair's user and item, as rows of the sides
    prepared: dict[object, Any] = field(default_factory=dict)  # work on the items, for all pairs that share them

    def __len__(self) -> int:
        return len(self.users) * len(self.items) if self.listed is None else len(self.listed[0])

    def rows_on(self, side: "Batch", positions: np.ndarray | None) -> np.ndarray:
        """The row of one side that each pair has, or each pair at these positions."""
        if self.listed is not None:
            rows = self.listed[side is self.items]
            return rows if positions is None else rows[positions]
        user_count = len(self.users)
        item_count = len(self.items)
        if positions is not None:
            narrow = positions.astype(np.uint32)  # which divides several times as fast
            user_rows = narrow // np.uint32(item_count)
            return (user_rows if side is self.users else narrow - user_rows * np.uint32(item_count)).view(np.int32)
        if side is self.users:
            return np.repeat(np.arange(user_count, dtype=np.int32), item_count)
        return np.tile(np.arange(item_count, dtype=np.int32), user_count)

    def part(self, rows: slice) -> "Pairs":
        """Some consecutive pairs. Whole users of a grid are still a grid."""
        first, last, _ = rows.indices(len(self))
        item_count = max(1, len(self.items))
        if self.listed is None and first % item_count == last % item_count == 0:
            return replace(self, users=self.users.part(slice(first // item_count, last // item_count)))
        positions = np.arange(first, last)
        return replace(self, listed=(self.rows_on(self.users, positions), self.rows_on(self.items, positions)))


@dataclass(eq=False)
class Batch:
    """Steps fill in its fields, from the top down, and may drop rows with `keep`."""

    # These have an entry for every row that the batch began with.
    data: Rows | Pairs
    is_from_large_input: bool = False  # so calibrating the engines, and checking some of their sums, is worth its time
    input_rows: range | np.ndarray = range(0)  # where each row of `data` was in its table, for frames in memory
    joins: dict[int, Join] = field(default_factory=dict)  # by the lookup's number
    derived: dict[str, pa.Array] = field(default_factory=dict)
    excluded: dict[int, LookupRows] = field(default_factory=dict)  # a side's rows of each exclusion, by number

    # These have an entry for just the rows that remain.
    positions: np.ndarray | None = None  # of those rows in `data`, in order; None if all remain
    # A number from 0 for each row's user, whose keys are `distinct_users`. None where few rows could be dropped.
    users: np.ndarray | None = None
    distinct_users: pa.Array | None = None
    items: pa.Array | None = None  # values that are equal just where the rows' items are
    vectors: Vectors | Grid | None = None  # the features that the trees test
    running_sums: dict[str, np.ndarray] = field(default_factory=dict)  # by model, where its first trees are done
    predictions: dict[str, np.ndarray] = field(default_factory=dict)  # by model
    scores: dict[str, np.ndarray] = field(default_factory=dict)  # by their column's name in the result
    _rows_on: dict["Batch", np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.data if self.positions is None else self.positions)

    # Columns

    def column(self, name: str) -> pa.Array:
        """A column of any table, or a derived one. It is copied only now, and only for the rows that remain."""
        found = self.indexed(name)
        return found.copied() if isinstance(found, Indexed) else found

    def indexed(self, name: str) -> pa.Array | Indexed:
        """As `column`, but without making the copy."""
        owner = self.owner_of([name])
        picked = self.positions if owner is self else self.rows_on(owner)
        if name in owner.derived:
            values = owner.derived[name]
        elif join := owner.join_with([name]):
            return Indexed(join.table.column(name), join.row_of if picked is None else join.row_of[picked])
        else:
            assert isinstance(owner.data, pa.RecordBatch)
            values = owner.data.column(name)
        return values if picked is None else Indexed(values, picked)

    def has(self, name: str) -> bool:
        """Whether the column is in this batch itself, rather than on a side of its pairs."""
        in_data = isinstance(self.data, pa.RecordBatch) and self.data.schema.get_field_index(name) >= 0
        return in_data or name in self.derived or self.join_with([name]) is not None

    def join_with(self, names: Collection[str]) -> Join | None:
        """The join whose table has all these columns, if one has."""
        return next((join for join in self.joins.values() if all(name in join.table.names for name in names)), None)

    # The sides of a catalogue's pairs

    @property
    def sides(self) -> tuple["Batch", ...]:
        """The users and the items, if the rows are pairs."""
        return (self.data.users, self.data.items) if isinstance(self.data, Pairs) else ()

    def owner_of(self, names: Collection[str]) -> "Batch":
        """The side that has all these columns, so that work on them is done once for many pairs; or else this batch."""
        return next((side for side in self.sides if all(map(side.has, names))), self)

    def rows_on(self, side: "Batch") -> np.ndarray:
        """The row of a side that each remaining pair has."""
        assert isinstance(self.data, Pairs)
        if side not in self._rows_on:
            self._rows_on[side] = self.data.rows_on(side, self.positions)
        return self._rows_on[side]

    def pairs_of(self, side: "Batch") -> np.ndarray:
        """How many of the remaining pairs each row of a side is in."""
        assert isinstance(self.data, Pairs)
        if self.positions is None and self.data.listed is None:
            return np.full(len(side), len(self) // max(1, len(side)))
        return np.bincount(self.rows_on(side), minlength=len(side))

    def count(self, owner: "Batch", truths: np.ndarray) -> int:
        """How many remaining rows something is true of, given its truth for each row of this batch or of a side."""
        if owner is self:
            return int(np.count_nonzero(truths))
        return int(self.pairs_of(owner)[truths].sum()) if truths.any() else 0

    def part(self, rows: slice | np.ndarray) -> "Batch":
        """Some rows of a side, or consecutive ones of any batch, with what has been joined and derived for them."""
        if isinstance(self.data, Pairs):
            assert isinstance(rows, slice)
            data = self.data.part(rows)
        else:
            assert isinstance(self.data, pa.RecordBatch)
            data = self.data[rows] if isinstance(rows, slice) else _taken(self.data, rows)

        def of(values: pa.Array) -> pa.Array:
            return values[rows] if isinstance(rows, slice) else Indexed(values, rows).copied()

        return Batch(
            data=data,
            input_rows=self.input_rows[rows] if isinstance(rows, slice) else np.asarray(self.input_rows)[rows],
            joins={number: Join(join.table, join.row_of[rows]) for number, join in self.joins.items()},
            derived={name: of(values) for name, values in self.derived.items()},
            excluded=dict(self.excluded),
        )

    # Dropping rows

    def remains(self) -> np.ndarray:
        """For each row of `data`, whether it remains."""
        if self.positions is None:
            return np.ones(len(self.data), bool)
        remains = np.zeros(len(self.data), bool)
        remains[self.positions] = True
        return remains

    def keep(self, rows: np.ndarray) -> None:
        """Drop all but these of the remaining rows, which are given in order."""
        if len(rows) == len(self):
            return
        self.positions = rows if self.positions is None else self.positions[rows]
        self.users = None if self.users is None else self.users[rows]
        self.items = None if self.items is None else self.items.take(from_numpy(rows))
        self.vectors = None if self.vectors is None else self.vectors.take(rows)
        self.running_sums = {name: sums.take(rows, axis=1) for name, sums in self.running_sums.items()}
        self.predictions = {name: values[rows] for name, values in self.predictions.items()}
        self.scores = {name: values[rows] for name, values in self.scores.items()}
        self._rows_on = {}


def _taken(data: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    return pa.record_batch([Indexed(column, rows).copied() for column in data.columns], data.schema.names)
