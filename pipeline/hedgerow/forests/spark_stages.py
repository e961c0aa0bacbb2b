"""Finds the stages in a saved Spark folder, and reads their settings and data."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.forests.checks import MOST_COLUMNS, checked_count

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

    @cached_property
    def fitted(self) -> dict[str, Any]:
        """What a transformer learnt, which it saves as one row."""
        (row,) = self.table("data").to_pylist()
        return row

    def vector(self, name: str) -> list[float]:
        """Returns one of the vectors that a transformer learnt, which may be saved dense or sparse."""
        saved = self.fitted[name]
        if saved["indices"] is None:
            return saved["values"]
        values = np.zeros(checked_count(saved["size"], "columns", MOST_COLUMNS))
        values[saved["indices"]] = saved["values"]
        return values.tolist()

    def for_each_column(self, single: str, several: str) -> list[Any]:
        """Returns a parameter for each column of a stage that may have one or several, under different names."""
        if not self.param("inputCols"):
            return [self.param(single)]
        return self.param(several) or [self.param(single)] * len(self.param("inputCols"))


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
