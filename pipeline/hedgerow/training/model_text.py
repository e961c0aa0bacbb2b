"""Writes a model in LightGBM's text format."""

import json
from collections.abc import Sequence

from hedgerow.config.training_file import TrainSpec
from hedgerow.training.feature_bins import FeatureBins, without_pages
from hedgerow.training.grown_tree import GrownTree
from hedgerow.training.tree_fields import tree_fields


def model_text(spec: TrainSpec, features: Sequence[FeatureBins], rounds: Sequence[Sequence[GrownTree]]) -> str:
    """Gives the whole content of a model's file. Each round has a tree for each output."""
    outputs = len(rounds[0])
    trees = [tree for round_trees in rounds for tree in round_trees]
    all_fields = tree_fields(trees, features, spec.run.workers)
    sections = [f"Tree={number}\n{_lines(fields)}\n\n" for number, fields in enumerate(all_fields)]
    model_features = without_pages(features)
    header = {
        "version": "v4",
        "num_class": outputs,
        "num_tree_per_iteration": outputs,
        "label_index": 0,
        "max_feature_idx": len(model_features) - 1,
        "objective": _objective(spec, outputs),
        "feature_names": " ".join(feature.column.name.replace(" ", "_") for feature in model_features),
        "feature_infos": " ".join(map(_feature_info, model_features)),
        "tree_sizes": " ".join(str(len(section)) for section in sections),
    }
    lists = [feature.column.categories for feature in model_features if feature.column.categories is not None]
    categories = json.dumps(lists)
    return f"tree\n{_lines(header)}\n{''.join(sections)}end of trees\n\npandas_categorical:{categories}\n"


def _objective(spec: TrainSpec, outputs: int) -> str | None:
    """Names the objective, from which a reader takes the link. A single tree has none: its leaves are predictions."""
    if spec.grow == "tree" or spec.objective == "regression":
        return "regression" if outputs == 1 else None
    if spec.objective == "ranking":
        return "lambdarank"
    return "binary sigmoid:1" if spec.objective == "binary" else f"multiclass num_class:{outputs}"


def _lines(fields: dict[str, object]) -> str:
    """Writes `key=value` lines. A key whose value is None is left out."""
    return "".join(f"{key}={value}\n" for key, value in fields.items() if value is not None)


def _feature_info(feature: FeatureBins) -> str:
    """Gives a category's codes, or the span of a number."""
    if feature.column.categories is not None:
        return ":".join(map(str, range(-1, len(feature.column.categories))))
    least, greatest = feature.span
    return f"[{float(least)}:{float(greatest)}]"
