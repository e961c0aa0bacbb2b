"""Folds a pipeline's steps into its trees' conditions, so that most of them cost nothing for each row.

A split on a one-hot column becomes a category set, and a scaler moves a threshold. Steps that cannot be folded are
applied to the rows, with the same result.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hedgerow.features.rules import apply_rule
from hedgerow.features.step_types import StepTypes
from hedgerow.forests.forest import Column, Feature, Forest, Number
from hedgerow.forests.splits import Splits
from hedgerow.forests.steps import Among, Steps, never_falls, through
from hedgerow.forests.trees import Trees


def without_inputs(forest: Forest, types: Mapping[str, pa.DataType]) -> Forest:
    """The forest with a column for each way in which it reads the data's, whose `types` are given by label."""
    if not forest.inputs:
        return forest
    known = {position: types[column.label] for position, column in enumerate(forest.columns) if column.label in types}
    step_types = StepTypes(known)
    columns = []
    for source, reading in forest.inputs:
        given = forest.columns[source]
        fill = reading.fill if given.fill is None else given.fill
        placed = reading._replace(name=given.name, path=given.path, element=given.element)
        steps = step_types.settled(reading.steps, source)
        columns.append(placed._replace(fill=fill, marker=given.marker, steps=steps))
    return _folded(replace(forest, columns=tuple(columns), inputs=()))


def _folded(forest: Forest) -> Forest:
    trees = forest.trees
    conditions = _Conditions(trees)
    by_feature = np.argsort(trees.feature, kind="stable")
    starts = np.searchsorted(trees.feature[by_feature], np.arange(len(forest.features) + 1))
    in_formulas = set(trees.linear.feature.tolist()) if trees.linear else set()

    columns: dict[Column, int] = {}
    features: dict[Feature, int] = {}
    new_numbers = []
    for number, feature in enumerate(forest.features):
        nodes = by_feature[starts[number] : starts[number + 1]]
        read = [forest.columns[position] for position in feature.columns]
        rule = feature.rule
        if isinstance(rule, Number) and read[0].steps and number not in in_formulas:
            steps_left, rule = conditions.fold(nodes, read[0].steps, rule)
            read = [read[0]._replace(steps=steps_left)]
        positions = tuple(columns.setdefault(column, len(columns)) for column in read)
        new_numbers.append(features.setdefault(Feature(positions, rule), len(features)))
    folded = conditions.trees().renumbered(new_numbers).compacted()
    return replace(forest, columns=tuple(columns), features=tuple(features), trees=folded)


class _Conditions:
    """A copy of some trees' conditions, which are rewritten one feature at a time."""

    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._threshold = trees.threshold.copy()
        self._missing_right = trees.missing_right.copy()
        self._is_swapped = np.zeros(len(trees.feature), bool)
        self._new_sets: dict[int, np.ndarray] = {}

    def fold(self, nodes: np.ndarray, steps: Steps, rule: Number) -> tuple[Steps, Number]:
        """Fold what can be into these nodes, and return the steps and the rule that are left."""
        for position, step in enumerate(steps):
            if isinstance(step, Among):
                outcomes = np.append([0, 1], step(np.array([np.nan])))
                read = apply_rule(rule, [through(steps[position + 1 :], outcomes)])
                self._as_sets(nodes, step, *(self._goes_right(nodes, value) for value in read))
                return steps[:position], Number()
        first = len(steps)
        while first and never_falls(steps[first - 1]):
            first -= 1
        rising = steps[first:]
        lowest, for_missing = through(rising, np.array([-np.inf, np.nan]))
        has_sets = np.isnan(self._threshold[nodes]).any()
        if has_sets or rule != Number() or not rising or (lowest > self._threshold[nodes]).any():
            return steps, rule
        self._missing_right[nodes] = self._goes_right(nodes, for_missing)
        self._threshold[nodes] = _last_to_go_left(rising, self._threshold[nodes])
        return steps[:first], rule

    def _goes_right(self, nodes: np.ndarray, value: float) -> np.ndarray:
        if np.isnan(value):
            return self._missing_right[nodes]
        goes_right = value > self._threshold[nodes]
        is_set = np.isnan(self._threshold[nodes])
        goes_right[is_set] = [value in self._trees.set_of(node) for node in nodes[is_set].tolist()]
        return goes_right

    def _as_sets(
        self,
        nodes: np.ndarray,
        among: Among,
        outside_right: np.ndarray,
        inside_right: np.ndarray,
        missing_right: np.ndarray,
    ) -> None:
        # Members go right, so children are swapped where the others should.
        self._is_swapped[nodes] = outside_right
        separates_members = outside_right != inside_right
        self._missing_right[nodes] = missing_right != outside_right
        self._threshold[nodes] = np.inf
        if among.members:
            set_nodes = nodes[separates_members]
            members = np.unique(np.array(among.members, float))
            self._threshold[set_nodes] = np.nan
            self._new_sets |= dict.fromkeys(set_nodes.tolist(), members)

    def trees(self) -> Trees:
        trees = self._trees
        set_nodes = np.flatnonzero(np.isnan(self._threshold))
        sets = [self._new_sets[node] if node in self._new_sets else trees.set_of(node) for node in set_nodes.tolist()]
        sizes = np.zeros(len(trees.feature), np.int64)
        sizes[set_nodes] = list(map(len, sets))
        set_start = np.append(0, np.cumsum(sizes))
        splits = Splits(
            trees.feature, self._threshold, self._missing_right, set_start, np.concatenate([np.empty(0), *sets])
        )
        children = np.where(self._is_swapped, [trees.right, trees.left], [trees.left, trees.right])
        return replace(trees, splits=splits, children=children)


def _last_to_go_left(steps: Steps, thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the largest float that the steps take to it or below, by bisection. -inf must be one."""
    infinity = np.array(np.inf).view(np.int64)
    low = np.full(len(thresholds), -infinity)
    high = np.full(len(thresholds), infinity + 1)
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)  # their sum could overflow
        goes_left = through(steps, _float_ranked(middle)) <= thresholds
        low = np.where(goes_left, middle, low)
        high = np.where(goes_left, high, middle)
    return _float_ranked(low)


def _float_ranked(ranks: np.ndarray) -> np.ndarray:
    """The floats that lie so many floats above zero, or below it."""
    return np.copysign(np.abs(ranks).view(np.float64), ranks)
