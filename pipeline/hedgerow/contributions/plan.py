"""Gathers all that the kernels need to explain one model, in the form that they read.

Credits are added up in *lines*, each of which holds one player's credit for one output, for some rows.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hedgerow.contributions.players import Players
from hedgerow.contributions.tours import tours_of
from hedgerow.engines.walk_tables import WalkTables, walk_tables
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import record

MOST_TABLE_CONDITIONS = 12

# One tree, for one output. `value` says which of each leaf's values that output takes.
TOUR = record("first_step", "last_step", "first_condition", "condition_count", "points", "value", "output")
CONDITION = np.dtype([("node", "i4"), ("player", "i4")])  # `node` is the first that tests it
PAYMENT = np.dtype([("player", "i8"), ("column", "i8"), ("part", "f8")])  # a column's part of a player's credit


class Plan(NamedTuple):
    """A model's trees, ready to be explained."""

    tests: WalkTables  # the nodes' conditions, as the `walk` engine has them
    conditions: np.ndarray  # each tree's, without the repeats along a symmetric tree's levels
    nodes: np.ndarray
    steps: np.ndarray
    leaves: np.ndarray  # (values a leaf, leaves), as float64
    rules: np.ndarray  # `rules[n, :, :n]` has the n points of a Gauss-Legendre rule, and then their weights
    plain_tours: np.ndarray  # their nodes credit their players
    table_tours: np.ndarray  # of symmetric trees, whose nodes credit their conditions, in a table
    payments: np.ndarray
    player_count: int
    slot_count: int


def make_plan(trees: Trees, leaf_weights: np.ndarray, players: Players, outputs: Sequence[int], scale: float) -> Plan:
    """Plans to explain these of the trees' outputs, with every credit multiplied by `scale`."""
    tours = tours_of(trees, leaf_weights, players.of_node)
    node_counts = trees.leaf_count - 1
    tree_of_node = np.repeat(np.arange(len(trees)), node_counts)

    starts_condition = ~trees.node_splits.repeats()
    starts_condition[1:] |= players.of_node[1:] != players.of_node[:-1]
    starts_condition[trees.root[trees.root >= 0]] = True
    first_nodes = np.flatnonzero(starts_condition)
    conditions = np.zeros(len(first_nodes), CONDITION)
    conditions["node"] = first_nodes
    conditions["player"] = players.of_node[first_nodes]

    of_trees = np.zeros(len(trees), TOUR)
    of_trees["last_step"] = np.cumsum(tours.step_counts)
    of_trees["first_step"] = of_trees["last_step"] - tours.step_counts
    condition_counts = np.bincount(tree_of_node[first_nodes], minlength=len(trees))
    of_trees["condition_count"] = condition_counts
    of_trees["first_condition"] = np.cumsum(condition_counts) - condition_counts
    of_trees["points"] = (tours.most_players + 1) // 2

    # A table has an entry for each way to answer the conditions, and pays where those are no more than the leaves.
    has_table = condition_counts <= np.minimum(np.log2(trees.leaf_count), MOST_TABLE_CONDITIONS)
    nodes = tours.nodes
    nodes["condition"] = np.cumsum(starts_condition) - 1 - of_trees["first_condition"][tree_of_node]
    nodes["credited"] = np.where(has_table[tree_of_node], nodes["condition"], players.of_node)

    # A tree takes a tour for each wanted output that it feeds.
    value = np.array(outputs) - trees.output[:, None]
    is_toured = (value >= 0) & (value < trees.leaves.shape[1]) & (node_counts[:, None] > 0)
    tree_of_tour, output_of_tour = np.nonzero(is_toured)
    all_tours = of_trees[tree_of_tour]
    all_tours["value"] = value[is_toured]
    all_tours["output"] = output_of_tour

    payments = [
        (player, column, scale / len(columns)) for player, columns in enumerate(players.columns) for column in columns
    ]
    return Plan(
        tests=walk_tables(trees, np.float64)._replace(leaves=np.empty((0, 0))),  # one dtype, so one compiled kernel
        conditions=conditions,
        nodes=nodes,
        steps=tours.steps,
        leaves=np.ascontiguousarray(trees.leaves.T, np.float64),
        rules=_rules(np.unique(all_tours["points"]).tolist()),
        plain_tours=all_tours[~has_table[tree_of_tour]],
        table_tours=all_tours[has_table[tree_of_tour]],
        payments=np.array(payments, PAYMENT),
        player_count=len(players.columns),
        slot_count=tours.slot_count,
    )


def _rules(point_counts: list[int]) -> np.ndarray:
    most = max(point_counts, default=1)
    rules = np.zeros((most + 1, 2, most))
    for count in point_counts:
        rules[count, :, :count] = _gauss_legendre(count)
    return rules


@cache
def _gauss_legendre(count: int) -> np.ndarray:
    """Returns the points and the weights of the rule for integrals from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return np.array([points + 1, weights]) / 2
