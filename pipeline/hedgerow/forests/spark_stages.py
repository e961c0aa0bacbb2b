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
    folder: Path
    metadata: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.metadata["class"]).rpartition(".")[2]

    def param(self, name: str) -> Any:
        return self.metadata["paramMap"].get(name, self.metadata.get("defaultParamMap", {}).get(name))

    def table(self, name: str) -> pa.Table:
        files = [pq.ParquetFile(path, page_checksum_verification=True) for path in _parts(self.folder / name)]
        return pa.concat_tables(file.read(use_threads=False) for file in files)


def _parts(folder: Path) -> list[Path]:
    if not (parts := sorted(folder.glob("part-*"))):
        raise ValueError(f"as a saved Spark model, it lacks {folder / 'part-*'}")
    return parts


def stages_of(folder: Path, depth: int = 0) -> list[Stage]:
    """In order, with nested pipelines and tuning results opened."""
    if depth > MOST_DEPTH:
        raise ValueError(f"its pipelines nest more than {MOST_DEPTH} deep")
    stage = Stage(folder, json.loads(b"".join(part.read_bytes() for part in _parts(folder / "metadata"))))
    if (folder / "bestModel").is_dir():
        return stages_of(folder / "bestModel", depth + 1)
    if stage.kind != "PipelineModel":
        return [stage]
    by_uid = {path.name.partition("_")[2]: path for path in (folder / "stages").iterdir()}
    return [inner for uid in stage.param("stageUids") for inner in stages_of(by_uid[uid], depth + 1)]


def input_columns(stages: Sequence[Stage], vector: str) -> list[Column]:
    """What the stages before a model put in its feature vector; empty if none of them makes it."""
    made: dict[str, list[Column]] = {}
    for stage in stages:
        if stage.kind == "StringIndexerModel":
            for output, column in _indexed(stage).items():
                if column.name in made:
                    raise ValueError(f"its pipeline indexes '{column.name}', which another stage makes")
                made[output] = [column]
        elif stage.kind == "VectorAssembler":
            strict = stage.param("handleInvalid") != "keep"
            parts = [own for name in stage.param("inputCols") for own in made.get(name, [Column(name)])]
            made[stage.param("outputCol")] = [
                replace(own, needs_value=True) if strict and own.categories is None else own for own in parts
            ]
        else:
            raise ValueError(f"its pipeline has a {stage.kind}; only StringIndexer and VectorAssembler may come first")
    return made.get(vector, [])


def _indexed(stage: Stage) -> dict[str, Column]:
    (row,) = stage.table("data").to_pylist()
    inputs = stage.param("inputCols") or [stage.param("inputCol")]
    outputs = stage.param("outputCols") or [stage.param("outputCol")]
    keeps = stage.param("handleInvalid") == "keep"
    return {
        output: Column(name, tuple(labels), other_code=len(labels) if keeps else None, needs_value=not keeps)
        for name, output, labels in zip(inputs, outputs, row.get("labelsArray") or [row["labels"]], strict=True)
    }
