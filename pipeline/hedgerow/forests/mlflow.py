"""Finds the model in an MLflow folder, from the `MLmodel` file that describes it. MLflow itself is not needed."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

DESCRIPTION = "MLmodel"
MOST_DESCRIPTION_BYTES = 16 << 20  # it lists the columns, which may be many
# For each flavor that can be read, its key for the path of the model. If a folder has several, the first is used.
PATH_KEYS = {
    "lightgbm": "data",
    "xgboost": "data",
    "catboost": "data",
    "sklearn": "pickled_model",
    "spark": "model_data",
}
CATBOOST_TYPES = "CatBoost", "CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker"


@dataclass(frozen=True)
class SavedBy:
    """What is known of the object that saved a model's file, beyond what the file says. None is unknown."""

    xgboost_wrapper: bool | None = None
    catboost_classifier: bool | None = None


def model_in(folder: Path) -> tuple[Path, SavedBy]:
    """Returns the file or folder of the model itself, and what saved it. What it cannot use raises `ValueError`."""
    flavors = _flavors(folder / DESCRIPTION)
    name = next((name for name in PATH_KEYS if name in flavors), None)
    if name is None:
        raise ValueError(
            f"it is an MLflow model with {_unreadable(flavors)}; "
            f"log the trees themselves with one of the flavors {', '.join(PATH_KEYS)}"
        )
    flavor = flavors[name]
    relative = PurePosixPath(flavor[PATH_KEYS[name]])
    if relative.is_absolute() or ".." in relative.parts or not relative.parts:
        raise ValueError(f"its {DESCRIPTION} file puts the model at '{relative}', which is not within its folder")
    if not (folder / relative).exists():
        raise ValueError(f"it is an MLflow model that lacks its file '{relative}'; copy the whole folder")
    return folder / relative, _saved_by(name, flavor, relative)


def _flavors(description: Path) -> dict[str, Any]:
    if description.stat().st_size > MOST_DESCRIPTION_BYTES:
        raise ValueError(f"its {DESCRIPTION} file is larger than the limit of {MOST_DESCRIPTION_BYTES >> 20} MiB")
    try:
        document = yaml.load(description.read_bytes(), yaml.BaseLoader)  # which makes only text, lists and maps
    except yaml.YAMLError as error:
        raise ValueError(f"its {DESCRIPTION} file is not valid YAML: {error}") from None
    if not isinstance(document, dict) or not document.get("flavors"):
        raise ValueError(f"its {DESCRIPTION} file lists no flavors")
    return document["flavors"]


def _unreadable(flavors: dict[str, Any]) -> str:
    others = [name for name in flavors if name != "python_function"]
    if others:
        return f"the flavor {', '.join(others)}, which is not supported"
    return "only the flavor python_function (a pyfunc), whose scores come from code of its own"


def _saved_by(name: str, flavor: dict[str, Any], relative: PurePosixPath) -> SavedBy:
    """MLflow loads these libraries' own files into the class that `MLmodel` names, so that class decides the scores."""
    if name == "xgboost":
        kind = flavor.get("model_class", "xgboost.core.Booster")
        if kind.startswith("xgboost."):
            return SavedBy(xgboost_wrapper=kind != "xgboost.core.Booster")
    elif name == "catboost":
        kind = flavor["model_type"]
        if kind in CATBOOST_TYPES:
            return SavedBy(catboost_classifier=kind == "CatBoostClassifier")
    else:
        return SavedBy()
    raise ValueError(
        f"it was saved by the class {kind}, which may score in its own way; "
        f"if it does not, give the path of the file '{relative}' in this folder"
    )
