"""Grows one tree, a level at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.config.training_file import TrainSpec
from hedgerow.kernels.jit import aligned_zeros
from hedgerow.training import histograms, row_order, split_search
from hedgerow.training.feature_bins import Quantised
from hedgerow.training.histograms import BINS, TASK, Scales
from hedgerow.training.split_search import FEATURE, Found, Rules, Scratch

POOL_BYTES = 128 << 20  # for histograms. A level that needs more is counted in parts, and cannot be subtracted from.
RARE_ROWS, SMOOTHING = 10, 10.0  # for boosting's categories


class Grown(NamedTuple):
    """A tree's nodes, level by level. A node's right child follows its left, and a leaf is its own left child."""

    feature: np.ndarray
    goes_right: np.ndarray  # a bit for each bin
    left: np.ndarray
    value: np.ndarray  # (nodes, outputs)
    gain: np.ndarray
    rows: np.ndarray
    weight: np.ndarray


class _Splits(NamedTuple):
    """For each node of a level."""

    feature: np.ndarray
    goes_right: np.ndarray
    gain: np.ndarray
    sides: np.ndarray  # as in `Found`


class Grower:
    """A tree for `classes` splits by Gini impurity, and any other by the squares of its gradients' sums."""

    subtracts = True

    def __init__(
        self, bins: np.ndarray, features: Sequence[Quantised], spec: TrainSpec, classes: int, threads: int
    ) -> None:
        self._bins, self._spec, self._threads, self._channels = bins, spec, threads, (classes or 1) + 1
        self._features = np.array([(len(own.cuts) + 1, own.is_category) for own in features], FEATURE)
        self._order, self._spare = np.empty((2, len(bins)), np.uint32)
        widest = 2 ** (spec.depth - 1)
        affordable = max(POOL_BYTES // (8 * BINS * self._channels), widest if spec.grow == "symmetric" else 1)
        self._cells = min(affordable, widest * len(features))  # a cell is one feature's histogram for one node
        self._pool = aligned_zeros(self._cells * BINS * self._channels, np.int64).reshape(-1, BINS, self._channels)
        self._scratch = Scratch.of(threads)

    def grow(self, gradients: np.ndarray, scales: Scales) -> Grown:
        spec, (rules, gain_unit) = self._spec, self._rules(scales)
        for first in range(0, len(self._order), row_order.CHUNK_ROWS):
            self._order[first : first + row_order.CHUNK_ROWS] = np.arange(
                first, min(len(self._order), first + row_order.CHUNK_ROWS)
            )
        nodes, levels, held = np.array([(0, len(self._bins), 0, -1, 0, 0)], TASK), [], False
        for depth in range(1, spec.depth + 1):
            splits = self._best_splits(nodes, held, gradients, scales, rules)
            gain, (left, total) = splits.gain * gain_unit, splits.sides.swapaxes(0, 1)
            if spec.grow == "tree":  # as the fall in the node's impurity
                chosen = gain > spec.min_gain * (total[:, -1] >> scales.count_bits) / scales.curvature
            else:
                chosen = gain > spec.min_gain
            levels.append((splits._replace(gain=gain / (len(nodes) if spec.grow == "symmetric" else 1)), chosen))
            if depth == spec.depth or not chosen.any():
                break
            parents, held = nodes[chosen], self.subtracts and self._fits(2 * chosen.sum()) and self._fits(len(nodes))
            middle = parents["first"] + (left[chosen, -1] & (1 << scales.count_bits) - 1)
            spans = np.column_stack([parents["first"], middle, parents["last"]])
            tests = splits.feature[chosen], splits.goes_right[chosen]
            row_order.regroup(self._bins, self._order, self._spare, spans, *tests)
            nodes = _children(spans, parents["slot"] if held else None)
        return self._assemble(levels, scales, rules)

    def _rules(self, scales: Scales) -> tuple[Rules, float]:
        """And what a unit of gain in the histograms is worth."""
        spec, unit = self._spec, scales.curvature
        if spec.grow == "tree":
            rules = Rules(scales.count_bits, spec.min_rows, 0.0, 1, 0.0)
        else:
            rules = Rules(scales.count_bits, spec.min_rows, spec.l2 * unit, RARE_ROWS, SMOOTHING * unit)
        return rules, unit / scales.gradient**2

    def _fits(self, nodes: int) -> bool:
        return nodes * len(self._features) <= self._cells

    def _best_splits(
        self, nodes: np.ndarray, held: bool, gradients: np.ndarray, scales: Scales, rules: Rules
    ) -> _Splits:
        """Where the parents are `held` in the pool, only each smaller child is counted."""
        is_symmetric, features, parts = self._spec.grow == "symmetric", len(self._features), []
        at_once = len(nodes) if is_symmetric else max(1, self._cells // features)
        for some in np.split(nodes, range(at_once, len(nodes), at_once)):
            if not held:
                some["slot"] = np.arange(len(some))
            counted, width = some[some["sibling"] >= 0] if held else some, min(features, self._cells // len(some))
            slots, found = np.ascontiguousarray(some["slot"]).reshape((1, -1) if is_symmetric else (-1, 1)), []
            for first in range(0, features, width):
                own = self._features[first : first + width]
                pool = self._pool[: self._cells // len(own) * len(own)].reshape(-1, len(own), BINS, self._channels)
                tasks, rows = histograms.plan_tasks(counted, len(own), self._threads), (self._order, gradients, scales)
                histograms.count(len(tasks), tasks, self._bins, first, *rows, pool)
                found.append(self._search(pool, slots, own, rules))
            gain, goes_right, sides = (np.concatenate(own, axis=1) for own in zip(*found, strict=True))
            group = np.repeat(np.arange(len(slots)), slots.shape[1])
            best = gain.argmax(axis=1)[group]
            parts.append((best, goes_right[group, best], gain[group, best], sides[np.arange(len(some)), best]))
        return _Splits(*map(np.concatenate, zip(*parts, strict=True)))

    def _search(self, pool: np.ndarray, slots: np.ndarray, features: np.ndarray, rules: Rules) -> Found:
        shape, sides = (len(slots), len(features)), np.empty((slots.size, len(features), 2, self._channels), np.int64)
        found = Found(np.empty(shape), np.empty((*shape, BINS // 64), np.uint64), sides)
        split_search.search(found.gain.size, pool, slots, features, rules, self._scratch, found)
        return found

    def _assemble(self, levels: list[tuple[_Splits, np.ndarray]], scales: Scales, rules: Rules) -> Grown:
        splits = _Splits(*map(np.concatenate, zip(*(own for own, _ in levels), strict=True)))
        parents = np.flatnonzero(np.concatenate([chosen for _, chosen in levels]))
        left, total = splits.sides[parents].swapaxes(0, 1)
        sums = np.vstack([splits.sides[:1, 1], np.stack([left, total - left], axis=1).reshape(-1, self._channels)])
        rows, weight = sums[:, -1] & (1 << scales.count_bits) - 1, sums[:, -1] >> scales.count_bits
        value = sums[:, :-1] / np.maximum(weight + rules.l2, 1)[:, None] * (scales.curvature / scales.gradient)
        for node in np.flatnonzero(rows[1:] < rules.min_rows):  # only in a symmetric tree, which splits every node
            value[node + 1] = value[parents[node // 2]]

        def by_node(values: np.ndarray, dtype: type) -> np.ndarray:
            spread: np.ndarray = np.zeros((len(sums), *values.shape[1:]), dtype)
            spread[parents] = values[parents]
            return spread

        children = np.arange(len(sums), dtype=np.uint32)
        children[parents] = 1 + 2 * np.arange(len(parents))
        tests = by_node(splits.feature, np.uint32), by_node(splits.goes_right, np.uint64)
        return Grown(*tests, children, value, by_node(splits.gain, np.float64), rows, weight / scales.curvature)


def _children(spans: np.ndarray, parent_slots: np.ndarray | None) -> np.ndarray:
    """The larger child takes over its parent's histogram, from which the smaller one's task subtracts."""
    children = np.zeros((len(spans), 2), TASK)
    children["first"], children["last"], children["sibling"] = spans[:, :2], spans[:, 1:], -1
    if parent_slots is not None:
        smaller = np.arange(len(spans)), np.diff(spans).argmin(axis=1)
        children["slot"] = parent_slots[:, None]
        children["slot"][smaller] = np.setdiff1d(np.arange(2 * len(spans)), parent_slots)[: len(spans)]
        children["sibling"][smaller] = parent_slots
    return children.ravel()
