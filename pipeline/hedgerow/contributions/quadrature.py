"""Takes one tree's tour for a tile of rows, and adds up each player's Shapley value.

Let each player be *known* with chance t. A row follows a known player's tests, and otherwise goes both ways, in the
shares that the training rows did. A player's Shapley value is the integral, over t from 0 to 1, of the slope of the
tree's expected value in that player's chance. The slope is a polynomial of lower degree than the number of players on a
path, so Gauss-Legendre quadrature gives the integral exactly, from half as many values of t, the *points*.

At a node, a row goes to the first child with chance `share + known * lean`, where

- `lean` is `1 - share` if the row's own way is to the first child, and `-share` if it is to the second. It is 0 if the
  row failed an earlier test of the same player, since it can then be here only if that player is unknown.
- `known` is the chance that the player is known, given that the row came here. Without earlier tests, it is t.

On the way down, a node's slot gets its `reach`: the chance of coming to it, times the point's weight. On the way up,
that is replaced by its expected `value`. The node credits its player with the sum over the points of

    lean * (slope of known) * reach * (first child's value - second child's value).

Rows differ only in their leans, so they all take the same steps, each in a lane of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.contributions.tours import NO_SLOT, ROOT_SLOT
from hedgerow.kernels.float_lanes import low_bits, multiply_add, repeated
from hedgerow.kernels.jit import aligned_zeros, inline, subkernel
from hedgerow.kernels.lanes import load, store, where

TILE_ROWS = 64  # a word has a bit for each
LANES = 16  # the rows that go through a node's points together
KNOWN = np.dtype([("chance", "f8"), ("slope", "f8")])


class Slots(NamedTuple):
    """One thread's room for the nodes on the way from a root."""

    at_points: np.ndarray  # for each slot, (TILE_ROWS / LANES, points, LANES): its node's reach, and later its value
    leans: np.ndarray  # (slots, TILE_ROWS)
    known: np.ndarray  # (slots, points); all the nodes with no earlier test share that of NO_SLOT
    passing: np.ndarray  # for each slot, a word of the rows that pass every test so far of its parent's player

    @classmethod
    def make(cls, count: int, points: int) -> "Slots":
        return cls(
            at_points=aligned_zeros(count * points * TILE_ROWS, np.float64).reshape(count, -1),
            leans=aligned_zeros(count * TILE_ROWS, np.float64).reshape(count, -1),
            known=np.zeros((count, points), KNOWN),
            passing=np.full(count, -1, np.int64),
        )


@subkernel
def take_tour(
    plan: Any, tour: Any, answers: np.ndarray, rows: int, slots: Slots, lines: np.ndarray, first: int
) -> None:
    """Add the credits of `rows` rows to `lines[node.credited, first:]`, and perhaps junk to the rest of their tile.

    `answers` has a word for each of the tree's conditions, with a bit set for each row that goes right.
    """
    points = tour.points
    leaves = plan.leaves[tour.value]
    _start(plan.rules[points], points, rows, slots)
    for step in plan.steps[tour.first_step : tour.last_step]:
        node = plan.nodes[np.uint32(step if step >= 0 else ~step)]
        line = lines[node.credited, np.uint64(first) :]
        if step < 0:
            _step_up(node, leaves, points, rows, slots, line)
            continue
        if node.earlier_slot != NO_SLOT:
            _note_known(node, points, slots)
        goes_right = answers[node.condition]
        to_first = goes_right if node.first_is_right else ~goes_right
        if node.first < 0:
            _step_to_leaves(node, to_first, leaves, points, rows, slots, line)
        else:
            _step_down(node, to_first, points, rows, slots)


@inline
def _start(rule: np.ndarray, points: int, rows: int, slots: Slots) -> None:
    """Put the rule's points where the nodes find them. Its weights become the root's reach."""
    for point in range(points):
        slots.known[NO_SLOT, point].chance = rule[0, point]
        for row in range(0, rows, LANES):
            store(slots.at_points[ROOT_SLOT], row * points + point * LANES, _all(rule[1, point]))


@inline
def _note_known(node: Any, points: int, slots: Slots) -> None:
    """Apply Bayes' rule for a row that has passed the earlier tests of the node's player."""
    for point in range(points):
        t = slots.known[NO_SLOT, point].chance
        scale = 1 / (t + (1 - t) * node.earlier_share)
        known = slots.known[node.slot, point]
        known.chance = t * scale
        known.slope = node.earlier_share * scale * scale


@inline
def _step_down(node: Any, to_first: int, points: int, rows: int, slots: Slots) -> None:
    """Divide the node's reach between its children."""
    is_repeat = node.earlier_slot != NO_SLOT
    has_two_nodes = node.second >= 0
    share = node.share
    known = slots.known[node.slot if is_repeat else np.uint32(NO_SLOT)]
    here = slots.at_points[node.slot]
    first = slots.at_points[node.first_slot]
    second = slots.at_points[node.second_slot]
    leans = slots.leans[node.slot]
    passed = slots.passing[node.earlier_slot]
    slots.passing[node.first_slot] = passed & to_first
    slots.passing[node.second_slot] = passed & ~to_first
    for row in range(0, rows, LANES):
        lean = _picked(to_first >> row, 1 - share, -share)
        if is_repeat:
            lean = where(low_bits(passed >> row, LANES), lean, _all(0.0))
        store(leans, row, lean)
        for point in range(points):
            place = row * points + point * LANES
            reach = load(here, place, LANES)
            first_reach = reach * multiply_add(_all(known[point].chance), lean, _all(share))
            store(first, place, first_reach)
            if has_two_nodes:
                store(second, place, reach - first_reach)


@inline
def _step_up(node: Any, leaves: np.ndarray, points: int, rows: int, slots: Slots, line: np.ndarray) -> None:
    """Credit the node's player, and work out the node's value from its children's."""
    is_repeat = node.earlier_slot != NO_SLOT
    has_two_nodes = node.second >= 0
    share = _all(node.share)
    known = slots.known[node.slot if is_repeat else np.uint32(NO_SLOT)]
    here = slots.at_points[node.slot]
    first = slots.at_points[node.first_slot]
    second = slots.at_points[node.second_slot]
    leans = slots.leans[node.slot]
    leaf = _all(0.0 if has_two_nodes else leaves[np.uint32(~node.second)])
    if is_repeat:
        _times_slopes(here, known, points, rows)
    for row in range(0, rows, LANES):
        lean = load(leans, row, LANES)
        total = _all(0.0)
        for point in range(points):
            place = row * points + point * LANES
            second_value = load(second, place, LANES) if has_two_nodes else leaf
            gap = load(first, place, LANES) - second_value
            total = multiply_add(load(here, place, LANES), gap, total)
            first_chance = multiply_add(_all(known[point].chance), lean, share)
            store(here, place, multiply_add(first_chance, gap, second_value))
        store(line, row, multiply_add(total, lean, load(line, row, LANES)))


@inline
def _step_to_leaves(
    node: Any, to_first: int, leaves: np.ndarray, points: int, rows: int, slots: Slots, line: np.ndarray
) -> None:
    """Take both steps at once for a node of two leaves, whose gap is the same for every row and point."""
    is_repeat = node.earlier_slot != NO_SLOT
    share = node.share
    known = slots.known[node.slot if is_repeat else np.uint32(NO_SLOT)]
    here = slots.at_points[node.slot]
    passed = slots.passing[node.earlier_slot]
    second_value = leaves[np.uint32(~node.second)]
    gap = leaves[np.uint32(~node.first)] - second_value
    mean = _all(second_value + share * gap)
    if is_repeat:
        _times_slopes(here, known, points, rows)
    for row in range(0, rows, LANES):
        lean_times_gap = _picked(to_first >> row, (1 - share) * gap, -share * gap)
        if is_repeat:
            lean_times_gap = where(low_bits(passed >> row, LANES), lean_times_gap, _all(0.0))
        total = _all(0.0)
        for point in range(points):
            place = row * points + point * LANES
            total = total + load(here, place, LANES)
            store(here, place, multiply_add(_all(known[point].chance), lean_times_gap, mean))
        store(line, row, multiply_add(total, lean_times_gap, load(line, row, LANES)))


@inline
def _times_slopes(reaches: np.ndarray, known: np.ndarray, points: int, rows: int) -> None:
    for row in range(0, rows, LANES):
        for point in range(points):
            place = row * points + point * LANES
            store(reaches, place, load(reaches, place, LANES) * _all(known[point].slope))


@inline
def _all(value: float) -> Any:
    return repeated(value, LANES)


@inline
def _picked(word: int, if_set: float, if_clear: float) -> Any:
    return where(low_bits(word, LANES), _all(if_set), _all(if_clear))
