"""Reads the folder of a saved Spark MLlib tree, forest or GBT, alone or in a pipeline."""

from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.forests import builders
from hedgerow.forests.checks import MOST_COLUMNS, checked_count
from hedgerow.forests.forest import Column, Finish, Forest, Link
from hedgerow.forests.spark_stages import Stage, input_columns, stages_of
from hedgerow.forests.trees import Tree, join
from hedgerow.values.arrays import to_numpy, whole

KINDS = [
    f"{family}{task}Model"
    for family in ("DecisionTree", "RandomForest", "GBT")
    for task in ("Classification", "Regression")
]


def read(folder: Path) -> Forest:
    stages = stages_of(folder)
    found = [at for at, stage in enumerate(stages) if stage.kind in KINDS]
    if len(found) != 1:
        kinds = ", ".join(stage.kind for stage in stages)
        raise ValueError(f"it must hold one fitted tree, forest or GBT model, but holds {kinds}")
    model = stages[found[0]]
    width = checked_count(model.metadata["numFeatures"], "columns", MOST_COLUMNS)
    columns = input_columns(stages[: found[0]], model.param("featuresCol"))
    if columns and len(columns) != width:
        raise ValueError("its assembler takes in vector columns, whose parts have no names")

    joined = join(_trees(model), np.float64)
    trees, features = builders.number_features(joined, builders.keyed_by_column(), width)
    classes = trees.leaves.shape[1]
    gives_counts = model.kind in ("DecisionTreeClassificationModel", "RandomForestClassificationModel")
    margin_link = Link("sigmoid", slope=2) if model.kind == "GBTClassificationModel" else Link()
    return Forest(
        library="Spark",
        columns=tuple(columns or [Column(f"f{at}") for at in range(width)]),
        features=features,
        trees=trees,
        round_ends=np.arange(1, len(trees) + 1),
        start=np.zeros(classes),
        link=Link("shares") if gives_counts else margin_link,
        finish=Finish(divisor=len(trees) if model.kind == "RandomForestRegressionModel" else 1),
        positive_class=1 if classes == 2 else None,
        named=bool(columns),
    )


def _trees(model: Stage) -> list[Tree]:
    rows = model.table("data")
    if model.kind.startswith("DecisionTree"):
        return [_tree(rows.sort_by("id"), model.kind, 1.0)]
    listing = model.table("treesMetadata")  # its column names differ between releases
    weights = dict(zip(listing.column(0).to_pylist(), listing.column(2).to_pylist(), strict=True))
    nodes = pa.Table.from_struct_array(rows["nodeData"]).append_column("treeID", rows["treeID"])
    nodes = nodes.sort_by([("treeID", "ascending"), ("id", "ascending")])
    numbers, starts, sizes = np.unique(_numbers(nodes["treeID"]), return_index=True, return_counts=True)
    if numbers.tolist() != sorted(weights) or len(numbers) != model.metadata.get("numTrees", len(numbers)):
        raise ValueError("some of its trees are missing")
    return [
        _tree(nodes.slice(first, size), model.kind, weights[number])
        for number, first, size in zip(numbers.tolist(), starts, sizes, strict=True)
    ]


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    if column.null_count:
        raise ValueError("a node has a null field")
    return to_numpy(whole(column))


def _tree(nodes: pa.Table, kind: str, weight: float) -> Tree:
    if not np.array_equal(_numbers(nodes["id"]), np.arange(len(nodes))):
        raise ValueError("some of a tree's nodes are missing")
    if "Regression" in kind or kind.startswith("GBT"):
        values = _numbers(nodes["prediction"]) * (weight if kind.startswith("GBT") else 1)
    else:
        values = _numbers(pc.list_flatten(nodes["impurityStats"])).reshape(len(nodes), -1)
        if kind.startswith("RandomForest"):
            total = reduce(np.add, values.T)[:, None]
            values = values / np.where(total, total, 1)

    split = pa.Table.from_struct_array(nodes["split"])
    left, counts = _numbers(nodes["leftChild"]), _numbers(split["numCategories"])
    lists = split["leftCategoriesOrThreshold"].to_pylist()
    is_set = (left >= 0) & (counts >= 0)
    # Spark tests the smaller side, so values that it has not seen go with the larger.
    swapped = is_set & (np.array([len(own) for own in lists]) <= counts // 2)
    sets = {
        node: np.array(lists[node]) if swapped[node] else np.setdiff1d(np.arange(counts[node]), lists[node])
        for node in np.flatnonzero(is_set).tolist()
    }
    threshold = np.array([own[0] if own else np.nan for own in lists], np.float64)
    tests = _numbers(split["featureIndex"]), threshold, ~is_set | swapped
    return builders.tree_from_nodes(left, _numbers(nodes["rightChild"]), *tests, values, sets=sets, swapped=swapped)
