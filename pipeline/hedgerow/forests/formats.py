"""Recognises the format of a model file, a saved folder or a live object, and calls the reader for it."""

import codecs
import hashlib
import io
import os
import pickle
import re
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from hedgerow.errors import ConfigError
from hedgerow.forests import file_kinds, lightgbm, mlflow, sklearn, skops_files, spark, ubjson, xgboost
from hedgerow.forests.catboost import cbm, json_model
from hedgerow.forests.catboost.assembly import assemble
from hedgerow.forests.forest import Forest
from hedgerow.forests.pipelines import wrappers
from hedgerow.forests.spark_stages import is_saved_stage

MOST_BYTES = 2 << 30
PICKLE_STARTS = b"\x80", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"ZF"
# Readers take a file's structure on trust, and a damaged one trips them in one of these ways.
DAMAGE = TypeError, IndexError, AttributeError, ArithmeticError, RecursionError, struct.error, pa.ArrowException

# Takes a live or unpickled model and the forest read from it, and raises `ValueError` to refuse them.
LiveCheck = Callable[[Any, Forest], None]


def read_forest(
    source: Any, trust_pickle: bool = False, shown_as: object = None, check: LiveCheck | None = None
) -> Forest:
    """Reads a model from a path or a fitted object, and raises `ConfigError` if it cannot be used.

    Errors call the model `shown_as`, if that is given. A pickle is opened only with `trust_pickle`.
    """
    if not isinstance(source, str | os.PathLike):
        with _reading(shown_as or type(source).__name__):
            return _read_live(source, check)
    with _reading(shown_as or source):
        forest, _ = _read_path(Path(source), check, trust_pickle=trust_pickle)
        return forest


def read_with_digest(path: Path, trust_pickle: bool, shown_as: object = None, check: LiveCheck | None = None) -> Forest:
    """As `read_forest`, and gives the forest its `sha256`, which can take as long again."""
    with _reading(shown_as or path):
        forest, contents = _read_path(path, check, trust_pickle=trust_pickle)
        return replace(forest, sha256=hashlib.sha256(b"".join(contents)).hexdigest())


@contextmanager
def _reading(name: object) -> Iterator[None]:
    """Turns whatever a reader trips on into a `ConfigError` about the model of this name."""
    try:
        with np.errstate(all="ignore"):
            yield
    except OSError as error:
        raise ConfigError(f"cannot read the model {name}: {error.strerror or error}") from None
    except KeyError as error:
        raise ConfigError(f"cannot use the model {name}: it lacks the field {error}") from None
    except ValueError as error:
        raise ConfigError(f"cannot use the model {name}: {error}") from None
    except DAMAGE as error:
        raise ConfigError(f"cannot use the model {name}: it is damaged ({error})") from None


def _read_path(path: Path, check: LiveCheck | None, *, trust_pickle: bool) -> tuple[Forest, Iterable[bytes]]:
    """Returns the forest, and the content of each file that has a say in its scores."""
    if path.name == mlflow.DESCRIPTION and path.is_file():
        path = path.parent
    descriptions = []
    saved_by = mlflow.SavedBy()
    if (path / mlflow.DESCRIPTION).is_file():
        descriptions.append((path / mlflow.DESCRIPTION).read_bytes())
        path, saved_by = mlflow.model_in(path)

    file = path
    if path.is_dir():
        if is_saved_stage(path):
            return spark.read(path), chain(descriptions, _spark_parts(path))
        file = _only_part(path)
    if file.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is larger than the limit of {MOST_BYTES >> 30} GiB")
    content = file.read_bytes()
    forest = _read_content(content, file.suffix, saved_by, check, trust_pickle=trust_pickle)
    return forest, [*descriptions, content]


def _spark_parts(folder: Path) -> Iterator[bytes]:
    """Reads the files only when they are asked for."""
    for part in sorted(folder.rglob("part-*")):
        yield part.read_bytes()


def _only_part(folder: Path) -> Path:
    """Returns the file in a folder that Spark wrote one text into. It leaves an empty part for each other partition."""
    parts = [part for part in folder.glob("part-*") if part.is_file() and part.stat().st_size]
    if len(parts) != 1:
        raise ValueError(file_kinds.other_folder(folder))
    return parts[0]


def _read_content(
    content: bytes, suffix: str, saved_by: mlflow.SavedBy, check: LiveCheck | None, *, trust_pickle: bool
) -> Forest:
    if content.startswith(b"CBM1"):
        return assemble(cbm.parse(content), saved_by.catboost_classifier)
    if content.removeprefix(codecs.BOM_UTF8).startswith((b"tree\n", b"tree\r")):
        return lightgbm.read(content)
    if skops_files.is_skops(content):
        return _read_live(skops_files.load(content), check)
    file_kinds.refuse_other_kinds(content)  # some of which may start as the formats below do
    if re.match(rb"\{[iUIlL]", content):  # UBJSON: a brace, then the type of the first key's length
        return _read_document(ubjson.loads(content), saved_by)
    if content[:64].removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        try:
            document = from_json(content.removeprefix(codecs.BOM_UTF8))  # twice as fast as `json`
        except ValueError as error:
            raise ValueError(f"its JSON is cut short or damaged: {error}") from None
        return _read_document(document, saved_by)
    if content.startswith(PICKLE_STARTS) or suffix in (".pkl", ".pickle", ".joblib"):
        if not trust_pickle:
            raise ValueError(
                "it looks like a pickle, which can run any code; "
                "if you trust it, set `trust_pickle: true` (or --trust-pickle)"
            )
        return _read_live(_unpickle(content), check)
    raise ValueError(f"it starts with {content[:16]!r}, and is not a {file_kinds.READABLE} model")


def _read_document(document: Any, saved_by: mlflow.SavedBy) -> Forest:
    """Reads decoded JSON or UBJSON."""
    if "learner" in document or "Model" in document:
        return xgboost.read(document.get("Model", document), stops_early=saved_by.xgboost_wrapper)
    if "features_info" in document:
        return assemble(json_model.parse(document), saved_by.catboost_classifier)
    raise ValueError("it is JSON, but not a saved XGBoost or CatBoost model; use save_model, not a dump")


def _unpickle(content: bytes) -> Any:
    try:
        if find_spec("joblib"):  # it reads plain pickles too
            import joblib

            return joblib.load(io.BytesIO(content))
        return pickle.loads(content)
    except Exception as error:  # a pickle can raise anything
        raise ValueError(f"unpickling failed: {type(error).__name__}: {error}") from None


def _read_live(model: Any, check: LiveCheck | None) -> Forest:
    return wrappers.read(model, wrappers.Reader(_read_object, check or (lambda estimator, forest: None)))


def _read_object(model: Any) -> Forest:
    """Reads a fitted object. Its library is told from its classes' names, so that none need be imported."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    is_fitted = getattr(model, "is_fitted", None) or getattr(model, "__sklearn_is_fitted__", None)
    if is_fitted and not is_fitted():
        raise ValueError("it is not fitted")
    if "lightgbm" in libraries:
        return lightgbm.read(getattr(model, "booster_", model).model_to_string().encode())
    if "xgboost" in libraries:
        is_wrapper = hasattr(model, "get_booster")
        booster = model.get_booster() if is_wrapper else model
        document = ubjson.loads(bytes(booster.save_raw("ubj")))
        return xgboost.read(document, stops_early=is_wrapper, missing=model.missing if is_wrapper else np.nan)
    if "catboost" in libraries:
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(f"{folder}/model.cbm")
            stored = cbm.parse(Path(folder, "model.cbm").read_bytes())
        return assemble(stored, is_classifier=hasattr(model, "predict_proba"))
    if "sklearn" in libraries:
        return sklearn.read(model)
    raise ValueError(
        "give a path, or a fitted LightGBM, XGBoost, CatBoost or scikit-learn model; save a Spark one first"
    )
