"""Symmetric trees of every depth, and category sets, on large calls against the fastest peer."""

import json
import os
import tempfile
from pathlib import Path

import catboost
import numpy as np

from benchmarks.cases import Case, as_table, on_thresholds, shuffled_rows
from benchmarks.peers import compare, fastest_peer
from benchmarks.rivals import ROWS
from benchmarks.untuned.comparison import Comparison

TREES_BY_DEPTH = {8: 1000, 10: 1000, 12: 500, 14: 200, 16: 50}
# These are the two fastest at depth 6 in the table of peers.
SYMMETRIC_PEERS = "trainer", "pylignum"


def deep_model(folder, depth, tree_count):
    """Returns the path of a CatBoost model whose levels are those of the reference model, regrouped into deeper trees.

    That is far quicker than training such trees. The leaves' values are drawn at random.
    """
    path = folder / "untuned" / f"cat_{tree_count}xd{depth}.cbm"
    if path.exists():
        return path
    rng = np.random.default_rng(depth)
    with tempfile.NamedTemporaryFile(suffix=".json") as copy:
        catboost.CatBoost().load_model(folder / "cat_1000xd6.cbm").save_model(copy.name, format="json")
        model = json.loads(Path(copy.name).read_text())
        levels = [split for tree in model["oblivious_trees"] for split in tree["splits"]]
        model["oblivious_trees"] = []
        for first in rng.integers(len(levels) - depth, size=tree_count):
            values = rng.normal(scale=0.02, size=2**depth)
            model["oblivious_trees"].append({"splits": levels[first : first + depth], "leaf_values": values.tolist()})
        Path(copy.name).write_text(json.dumps(model))
        path.parent.mkdir(exist_ok=True)
        catboost.CatBoost().load_model(copy.name, format="json").save_model(str(path))
    return path


def against_fastest(case, peers):
    """Times hedgerow and these peers on a case, once their scores have been checked."""
    times, _ = compare(case, peers)
    peer = fastest_peer(times)
    return Comparison(case.name, peer, times["hedgerow"], times[peer], "ns a row")


def comparisons(folder):
    rows = shuffled_rows(folder)[:ROWS]
    models = {"CatBoost 1,000, depth 6": folder / "cat_1000xd6.cbm"}
    for depth, tree_count in TREES_BY_DEPTH.items():
        models[f"CatBoost {tree_count:,}, depth {depth}"] = deep_model(folder, depth, tree_count)
    for name, model in models.items():
        yield against_fastest(Case(name, model, rows, as_table(rows)), SYMMETRIC_PEERS)
    if corpus := os.environ.get("HEDGEROW_CORPUS"):
        yield against_fastest(on_thresholds("airline", Path(corpus, "lleaves/airline.txt")), ["trainer", "YDF"])
