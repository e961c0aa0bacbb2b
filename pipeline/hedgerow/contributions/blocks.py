"""Explains rows a block at a time: it answers their conditions, takes the tours, and pays the credits to the columns.

In a symmetric tree, all the rows of one leaf get the same credits. So where a block has more rows than the tree has
leaves, the tour is taken for the leaves, and each row looks its credits up. Either way gives the same bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.contributions.plan import Plan
from hedgerow.contributions.quadrature import TILE_ROWS, Slots, take_tour
from hedgerow.engines.walk import fill_tile
from hedgerow.kernels.float_lanes import repeated, word_of
from hedgerow.kernels.jit import aligned_zeros, inline, kernel, subkernel
from hedgerow.kernels.lanes import add_lanes, bits_of, fill, greater, is_nan, load, store, where
from hedgerow.kernels.vectors import Vectors

PLAIN_BLOCK_ROWS = 128  # few, so that a block stays in cache
TABLE_BLOCK_ROWS = 8192  # many, since each block makes its own tables
MOST_BLOCK_BYTES = 16 << 20
PADDING = 8  # after each line, so that the lines do not all compete for the same cache sets
# Bit r of word c is bit c of the number r: the answers of a table's first 64 entries to its first six conditions.
COUNTING_WORDS = np.array([sum(1 << r for r in range(64) if r >> c & 1) for c in range(6)], np.uint64).view(np.int64)


class Workspace(NamedTuple):
    """One thread's buffers."""

    values: np.ndarray  # (columns of `Plan.tests`, rows)
    credits: np.ndarray  # (outputs, players, rows)
    answers: np.ndarray  # a word for each condition of one tree, with a bit for each row of one tile
    table: np.ndarray  # (conditions, entries)
    entries: np.ndarray  # for each row of one tile
    slots: Slots


def explain_rows(plan: Plan, features: Vectors, out: np.ndarray) -> None:
    """Add the rows' contributions to `out`, which is `(rows, outputs, columns or more)`."""
    outputs = out.shape[1]
    columns = len(plan.tests.columns)
    row_bytes = 8 * max(1, columns + outputs * plan.player_count)
    block_rows = TABLE_BLOCK_ROWS if len(plan.table_tours) else PLAIN_BLOCK_ROWS
    block_rows = _in_whole_tiles(min(block_rows, MOST_BLOCK_BYTES // row_bytes, features.rows))
    table_conditions = int(plan.table_tours["condition_count"].max(initial=0))
    most_conditions = int(plan.plain_tours["condition_count"].max(initial=table_conditions))
    space = Workspace(
        values=_lines(columns, rows=block_rows),
        credits=_lines(outputs, plan.player_count, rows=block_rows),
        answers=np.zeros(most_conditions, np.int64),
        table=_lines(table_conditions, rows=_in_whole_tiles(min(1 << table_conditions, block_rows))),
        entries=np.zeros(TILE_ROWS, np.uint16),
        slots=Slots.make(plan.slot_count, points=plan.rules.shape[2]),
    )
    for first in range(0, features.rows, block_rows):
        space.credits.fill(0)
        _explain_block(plan, features.table, first, space, out[first : first + block_rows])


def _in_whole_tiles(rows: int) -> int:
    return max(TILE_ROWS, rows + -rows % TILE_ROWS)


def _lines(*shape: int, rows: int) -> np.ndarray:
    """Return zeros of this shape, with a last axis that has room for `rows` values."""
    return aligned_zeros(math.prod(shape) * (rows + PADDING), np.float64).reshape(*shape, rows + PADDING)


@kernel
def _explain_block(plan: Plan, vectors: np.ndarray, first_row: int, space: Workspace, out: np.ndarray) -> None:
    """Add to `out` the contributions of as many rows as it has, from `first_row` on."""
    rows = len(out)
    any_missing = fill_tile(plan.tests, vectors, first_row, rows, space.values)
    for first in range(0, rows, TILE_ROWS):
        tile_rows = min(TILE_ROWS, rows - first)
        for tour in plan.plain_tours:
            _answer(plan, tour, space, first, tile_rows, any_missing)
            take_tour(plan, tour, space.answers, tile_rows, space.slots, space.credits[tour.output], first)
    for tour in plan.table_tours:
        _credit_by_table(plan, tour, space, rows, any_missing)
    for first in range(0, rows, TILE_ROWS):
        for output in range(out.shape[1]):
            for payment in plan.payments:
                line = space.credits[output, payment.player]
                for row in range(first, min(first + TILE_ROWS, rows)):
                    out[np.uint64(row), output, np.uint64(payment.column)] += payment.part * line[np.uint64(row)]


@subkernel
def _answer(plan: Plan, tour: Any, space: Workspace, first: int, rows: int, any_missing: bool) -> None:
    """Fill `space.answers` for the tile of `rows` rows that starts at row `first`."""
    tests = plan.tests
    for number in range(tour.condition_count):
        node = np.uint32(plan.conditions[np.uint64(tour.first_condition + number)].node)
        test = tests.nodes[node]
        column = test.column >> 1
        missing_goes_right = test.column & 1
        word = np.int64(0)
        if np.isnan(test.threshold):  # a set, which has a bit in `tests.answers` for each code
            for row in range(rows):
                bit = tests.first_answer[node] + np.uint64(np.int64(space.values[column, np.uint64(first + row)]))
                word |= np.int64(tests.answers[bit >> np.uint64(3)] >> (bit & np.uint64(7)) & 1) << row
        else:
            values = load(space.values, column * space.values.shape[1] + first, TILE_ROWS)
            word = word_of(greater(values, repeated(test.threshold, TILE_ROWS)))
            if any_missing and missing_goes_right:
                word |= word_of(is_nan(values))
        space.answers[number] = word


@inline
def _credit_by_table(plan: Plan, tour: Any, space: Workspace, rows: int, any_missing: bool) -> None:
    """Make a symmetric tree's table, with an entry for each leaf or else for each row, and add it to the credits."""
    count = tour.condition_count
    table = space.table
    entries = space.entries
    is_by_leaf = rows > 1 << count
    entry_count = min(rows, 1 << count)
    for first in range(0, entry_count, TILE_ROWS):
        tile_rows = min(TILE_ROWS, entry_count - first)
        for number in range(count):
            store(table, number * table.shape[1] + first, repeated(0.0, TILE_ROWS))
        if is_by_leaf:  # entry e answers condition c with bit c of e
            for number in range(count):
                is_within_tile = number < len(COUNTING_WORDS)
                same_for_all = -(first >> number & 1)  # a word of ones, or of zeros
                space.answers[number] = COUNTING_WORDS[number] if is_within_tile else same_for_all
        else:
            _answer(plan, tour, space, first, tile_rows, any_missing)
        take_tour(plan, tour, space.answers, tile_rows, space.slots, table, first)

    for first in range(0, rows, TILE_ROWS):
        tile_rows = min(TILE_ROWS, rows - first)
        if is_by_leaf:
            _answer(plan, tour, space, first, tile_rows, any_missing)
            found = fill(load(entries, 0, TILE_ROWS), 0)
            for number in range(count):
                found = where(bits_of(space.answers[number]), add_lanes(found, fill(found, 1 << number)), found)
            store(entries, 0, found)
        else:
            for row in range(tile_rows):
                entries[row] = first + row
        for number in range(count):
            player = plan.conditions[tour.first_condition + number].player
            line = space.credits[tour.output, player, first:]
            for row in range(tile_rows):
                line[row] += table[number, entries[row]]
