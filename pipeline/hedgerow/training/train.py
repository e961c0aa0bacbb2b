"""`train`: from a training file, or its keys, to a saved model."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from hedgerow.cluster.interface import open_cluster
from hedgerow.cluster.progress import Progress
from hedgerow.config.loader import load_spec, validated
from hedgerow.config.training_file import TrainSpec
from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError, Problems, some_of
from hedgerow.tables.listing import confirm_unchanged
from hedgerow.training.dataset import Reader, choose_bins, read_dataset
from hedgerow.training.feature_bins import Binner
from hedgerow.training.model_file import save
from hedgerow.training.model_text import model_text
from hedgerow.training.preflight import preflight
from hedgerow.training.rounds import fit


@dataclass(frozen=True, repr=False)
class Trained(Shown):
    """What a training did."""

    output: str
    rows: int
    features: list[str]
    rounds: int  # that the model keeps
    loss: list[float]  # after each round, those that early stopping then dropped included
    validation_loss: list[float]
    seconds: float

    def facts(self) -> Facts:
        stopped = f", the best of {len(self.loss):,}" if self.rounds < len(self.loss) else ""
        losses = zip(("loss", "validation loss"), (self.loss, self.validation_loss), strict=True)
        return [
            ("read", f"{self.rows:,} rows of {some_of(self.features, 8)}"),
            (
                "trained",
                f"{self.rounds:,} round{'s' * (self.rounds > 1)}{stopped}, in {self.seconds:.1f} s",
            ),
            *((label, f"{own[self.rounds - 1]:.5g}") for label, own in losses if own),
            ("wrote", self.output),
        ]


def train(
    config: str | os.PathLike[str] | None = None,
    params: Mapping[str, object] | None = None,
    overrides: Mapping[str, object] | None = None,
    progress: Progress | None = None,
    **keys: Any,
) -> Trained:
    """Fit a model and save it. Give a training file, with `params` and `overrides` as for a job; or else its keys.

    `progress` is called with a step's name, which in training holds the loss, and its parts done and in all.
    """
    started, problems = time.perf_counter(), Problems()
    if (config is None) == (not keys) or (keys and (params or overrides)) or isinstance(config, Mapping):
        raise ConfigError("give train either a file's path, with any params and overrides, or its keys as keywords")
    spec = (
        load_spec(TrainSpec, Path(config), params or {}, overrides or {}, problems)
        if config
        else validated(TrainSpec, "train", keys)
    )
    if not spec:
        raise problems.combined()
    tables, is_category = preflight(spec, problems)
    reader, progress = Reader(spec, is_category), progress or (lambda step, done, total: None)
    with open_cluster(spec.run.cluster, spec.run.workers) as cluster:
        features = choose_bins(reader, tables[0], cluster, progress)
        data, *held_out = (read_dataset(reader, Binner(features), table, cluster, progress) for table in tables)
    for table in tables:
        confirm_unchanged(table.sources, table.files)
    pa.default_memory_pool().release_unused()
    rounds, loss, validation_loss = fit(spec, features, data, held_out[0] if held_out else None, progress)
    del data, held_out
    save(output := spec.output.path.resolve(), model_text(spec, features, rounds).encode())
    seconds = time.perf_counter() - started
    return Trained(str(output), tables[0].rows, list(is_category), len(rounds), loss, validation_loss, seconds)
