"""`train`: from a training file, or its keys, to a saved model."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from hedgerow.cluster.progress import Progress
from hedgerow.config.loader import load_spec, validated
from hedgerow.config.training_file import TrainSpec
from hedgerow.display import Facts, Shown
from hedgerow.errors import ConfigError, Problems, some_of
from hedgerow.training.card_counter import training_card
from hedgerow.training.feature_bins import without_pages
from hedgerow.training.model_file import save
from hedgerow.training.model_text import model_text
from hedgerow.training.preflight import preflight
from hedgerow.training.reading import read
from hedgerow.training.rounds import fit


@dataclass(frozen=True, repr=False)
class Trained(Shown):
    """What `train` did. Printing it gives a summary.

    A loss is the log loss; for regression, the mean squared error; and for ranking, 1 less the mean NDCG.

    Attributes:
        output: Where the model was saved. Give it to `load_model`, or to a job.
        rows: How many rows it was trained on, not counting the validation's.
        features: The columns that the model reads, in order.
        rounds: How many rounds the model keeps. A round is a tree, or with `multiclass` a tree for each class.
        loss: The loss on the input after each round, including any rounds that early stopping then dropped.
            The saved model's is `loss[rounds - 1]`, or near it if a column has over 255 categories.
        validation_loss: The same for the validation's rows, or empty if there were none.
        seconds: How long it all took, from reading to saving.
        top_k: For ranking, the length of the lists whose NDCG is measured. Otherwise None.
    """

    output: str
    rows: int
    features: list[str]
    rounds: int
    loss: list[float]
    validation_loss: list[float]
    seconds: float
    top_k: int | None = None

    def facts(self) -> Facts:
        """Gives the summary's lines, each as a label and a text."""
        plural = "s" if self.rounds > 1 else ""
        stopped = f", the best of {len(self.loss):,}" if self.rounds < len(self.loss) else ""
        facts = [
            ("read", f"{self.rows:,} rows of {some_of(self.features, 8)}"),
            ("trained", f"{self.rounds:,} round{plural}{stopped}, in {self.seconds:.1f} s"),
        ]
        for prefix, losses in ("", self.loss), ("validation ", self.validation_loss):
            if losses and self.top_k:
                facts.append((f"{prefix}NDCG@{self.top_k}", f"{1 - losses[self.rounds - 1]:.4f}"))
            elif losses:
                facts.append((f"{prefix}loss", f"{losses[self.rounds - 1]:.5g}"))
        return [*facts, ("wrote", self.output)]


def train(
    config: str | os.PathLike[str] | None = None,
    params: Mapping[str, object] | None = None,
    overrides: Mapping[str, object] | None = None,
    progress: Progress | None = None,
    **keys: Any,
) -> Trained:
    """Fit boosted trees, or a single tree, to Parquet, and save them as a LightGBM text model.

    Give either a training file's path, or its keys as keywords. The same files and seed give the same model, on any
    cluster and any number of threads. An earlier model is replaced in one step, and stays if training fails.

    Args:
        config: The path of a training file, in YAML.
        params: Values for the file's `${name}` parameters.
        overrides: Values that replace the file's, by dotted key, such as `{"depth": 8, "input.label": "bought"}`.
        progress: Called as `progress(step, done, total)`. While trees grow, the step's name holds the loss.
        **keys: A training file's keys, in place of the file. Three are needed: `input`, with a `path` and a `label`;
            `objective`, which is "binary", "multiclass", "regression" or "ranking"; and `output`, the model's path.
            docs/training.md describes the rest, such as `lookups`, `derive`, `validation`, `trees` and `depth`.

    Returns:
        A `Trained`, with the model's path and the loss after each round.

    Raises:
        ConfigError: The arguments or keys are wrong, or the output holds something other than a LightGBM model.
        DataError: The input is missing, damaged or too large, or has a column, label or weight that cannot be used;
            or the model does no better on the validation's rows than a constant.
        PlatformError: The cluster, the storage or the card failed, and another try may succeed.

    Example:
        trained = hedgerow.train(
            input={"path": "clicks/", "label": "clicked", "exclude": ["user", "item"]},
            objective="binary",
            output="click.txt",
        )
        model = hedgerow.load_model(trained.output)
    """
    started = time.perf_counter()
    problems = Problems()
    spec = _read_spec(config, params or {}, overrides or {}, keys, problems)
    plan = preflight(spec, problems)
    card = training_card(spec.run)
    progress = progress or (lambda step, done, total: None)

    features, data, held_out = read(plan, progress)
    del plan  # and with it the lookups that were loaded
    pa.default_memory_pool().release_unused()

    fitted = fit(spec, features, data, held_out, progress, card)
    rows = len(data.labels)
    del data, held_out  # the model's text may need their memory
    output = spec.output.path.resolve()
    save(output, model_text(spec, features, fitted.rounds).encode())
    return Trained(
        output=str(output),
        rows=rows,
        features=[feature.column.name for feature in without_pages(features)],
        rounds=len(fitted.rounds),
        loss=fitted.loss,
        validation_loss=fitted.validation_loss,
        seconds=time.perf_counter() - started,
        top_k=spec.top_k if spec.objective == "ranking" else None,
    )


def _read_spec(
    config: str | os.PathLike[str] | None,
    params: Mapping[str, object],
    overrides: Mapping[str, object],
    keys: dict[str, Any],
    problems: Problems,
) -> TrainSpec:
    """Reads the keys from the file or the keywords. Mistakes that do not stop it are left in `problems`."""
    is_only_file = config is not None and not isinstance(config, Mapping) and not keys
    is_only_keys = bool(keys) and config is None and not params and not overrides
    if not (is_only_file or is_only_keys):
        raise ConfigError("give train either a file's path, with any params and overrides, or its keys as keywords")
    if not config:
        return validated(TrainSpec, "train", keys)
    spec = load_spec(TrainSpec, Path(config), params, overrides, problems)
    if not spec:
        raise problems.combined()
    return spec
