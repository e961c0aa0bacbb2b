"""Finds the stages in a saved Spark folder, and the columns that they assemble for the model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.forests.forest import Column

MOST_DEPTH = 8


@dataclass(frozen=True)
class Stage:
    """One saved model or transformer: its folder, and the JSON in that folder's `metadata`."""

    folder: Path
    metadata: dict[str, Any]

    @property
    def kind(self) -> str:
        """The name of the stage's class, without its package."""
        return str(self.metadata["class"]).rpartition(".")[2]

    def param(self, name: str) -> Any:
        """Returns a parameter's value, or else its default, or else None."""
        return self.metadata["paramMap"].get(name, self.metadata.get("defaultParamMap", {}).get(name))

    def table(self, name: str) -> pa.Table:
        """Reads the Parquet files in the subfolder of this name."""
        files = [pq.ParquetFile(path, page_checksum_verification=True) for path in _parts(self.folder / name)]
        return pa.concat_tables(file.read(use_threads=False) for file in files)


def is_saved_stage(path: Path) -> bool:
    """Whether Spark saved a model or a pipeline here, even if a part of it is lost."""
    return any((path / "metadata").glob("part-*")) or (path / "metadata" / "_SUCCESS").exists()


def _parts(folder: Path) -> list[Path]:
    parts = sorted(folder.glob("part-*"))
    if not parts:
        raise ValueError(f"as a saved Spark model, it lacks {folder / 'part-*'}")
    return parts


def stages_of(folder: Path, depth: int = 0) -> list[Stage]:
    """Returns the stages saved in a folder, in order, with nested pipelines and tuning results opened."""
    if depth > MOST_DEPTH:
        raise ValueError(f"its pipelines nest more than {MOST_DEPTH} deep")
    metadata = b"".join(part.read_bytes() for part in _parts(folder / "metadata"))
    stage = Stage(folder, json.loads(metadata))
    if (folder / "bestModel").is_dir():
        return stages_of(folder / "bestModel", depth + 1)
    if stage.kind != "PipelineModel":
        return [stage]
    folder_of_uid = {path.name.partition("_")[2]: path for path in (folder / "stages").iterdir()}
    stages = []
    for uid in stage.param("stageUids"):
        stages += stages_of(folder_of_uid[uid], depth + 1)
    return stages


def input_columns(stages: Sequence[Stage], vector: str) -> list[Column]:
    """Returns the columns that these stages put in the vector named `vector`, or none if they do not make it."""
    made: dict[str, list[Column]] = {}  # for each column that a stage makes, the data's columns that it holds
    for stage in stages:
        if stage.kind == "StringIndexerModel":
            for output, column in _indexed(stage).items():
                if column.name in made:
                    raise ValueError(f"its pipeline indexes '{column.name}', which another stage makes")
                made[output] = [column]
        elif stage.kind == "VectorAssembler":
            made[stage.param("outputCol")] = _assembled(stage, made)
        else:
            raise ValueError(f"its pipeline has a {stage.kind}; only StringIndexer and VectorAssembler may come first")
    return made.get(vector, [])


def _assembled(stage: Stage, made: dict[str, list[Column]]) -> list[Column]:
    """Returns the columns in a VectorAssembler's output, given those that earlier stages made."""
    refuses_nulls = stage.param("handleInvalid") != "keep"
    columns = []
    for name in stage.param("inputCols"):
        for column in made.get(name, [Column(name)]):
            if refuses_nulls and column.categories is None:
                column = replace(column, needs_value=True)
            columns.append(column)
    return columns


def _indexed(stage: Stage) -> dict[str, Column]:
    """Returns a StringIndexer's input columns with their category lists, by the name of each one's output."""
    (row,) = stage.table("data").to_pylist()
    inputs = stage.param("inputCols") or [stage.param("inputCol")]
    outputs = stage.param("outputCols") or [stage.param("outputCol")]
    keeps_unlisted = stage.param("handleInvalid") == "keep"
    label_lists = row.get("labelsArray") or [row["labels"]]
    columns = {}
    for name, output, labels in zip(inputs, outputs, label_lists, strict=True):
        other_code = len(labels) if keeps_unlisted else None
        columns[output] = Column(name, tuple(labels), other_code=other_code, needs_value=not keeps_unlisted)
    return columns
