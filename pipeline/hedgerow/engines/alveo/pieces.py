"""Cuts a tree that is too large for the kernel into *pieces*, which are scored one after another.

A piece keeps some neighbouring leaves, and the nodes above them. Every other branch ends in a leaf of -0.0, and adding
that leaves a sum's bits as they were. So a row gets its leaf from just one piece, and the sum is exactly the tree's.
"""

from collections.abc import Callable, Iterator

import numpy as np

from hedgerow.engines.leaf_spans import leaf_spans
from hedgerow.forests.trees import Tree, Trees, join


class CannotCutError(Exception):
    """Even the piece for a single leaf is too large."""


def cut_to_fit(trees: Trees, too_large: Callable[[Trees], np.ndarray]) -> Trees:
    """Replaces trees by their pieces, halving them until they fit. `too_large` gives a boolean for each tree."""
    needs_cutting = too_large(trees)
    if not needs_cutting.any():
        return trees
    dtype = trees.leaves.dtype.type

    def fitting_pieces(cutter: _Cutter, first: int, last: int) -> Iterator[Tree]:
        piece = cutter.piece(first, last)
        if not too_large(join([piece], dtype)).any():
            yield piece
        elif last - first == 1:
            raise CannotCutError
        else:
            middle = (first + last) // 2
            yield from fitting_pieces(cutter, first, middle)
            yield from fitting_pieces(cutter, middle, last)

    pieces: list[Tree] = []
    for number, leaf_count in enumerate(trees.leaf_count.tolist()):
        cutter = _Cutter(trees.between(number, number + 1))
        if needs_cutting[number]:
            pieces += fitting_pieces(cutter, 0, leaf_count)
        else:
            pieces.append(cutter.piece(0, leaf_count))
    return join(pieces, dtype)


class _Cutter:
    """Makes pieces of one tree, whose leaves it counts from left to right."""

    def __init__(self, tree: Trees) -> None:
        self._tree = tree
        self._spans = leaf_spans(tree, tree.first_leaves)

    def piece(self, first: int, last: int) -> Tree:
        """Makes the piece with the leaves from `first` up to, but not including, `last`."""
        tree = self._tree
        is_kept = (self._spans.low < last) & (self._spans.high > first)
        nodes = np.flatnonzero(is_kept[: len(tree.feature)])
        children = np.stack([tree.left[nodes], tree.right[nodes]])
        is_end = (children < 0) | ~is_kept[children]
        ends = children[is_end] if len(nodes) else tree.root
        leaves = np.full((len(ends), tree.leaves.shape[1]), -0.0)
        leaves[is_kept[ends]] = tree.leaves[~ends[is_kept[ends]]]

        new_children = np.searchsorted(nodes, children)
        new_children[is_end] = ~np.arange(is_end.sum())
        set_nodes = np.flatnonzero(np.isnan(tree.threshold[nodes])).tolist()
        return Tree(
            feature=tree.feature[nodes],
            threshold=tree.threshold[nodes],
            missing_right=tree.missing_right[nodes],
            left=new_children[0],
            right=new_children[1],
            leaves=leaves,
            output=int(tree.output[0]),
            sets={node: tree.set_of(nodes[node]) for node in set_nodes},
        )
