"""`evaluate`: judges a result that is in Parquet or in a frame."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hedgerow.cluster.progress import Progress
from hedgerow.cluster.runner import Runner
from hedgerow.cluster.startup import open_cluster
from hedgerow.config.job_file import EvaluateArguments
from hedgerow.config.loader import location_of, validated
from hedgerow.errors import ConfigError, Problems, suggestion
from hedgerow.evaluation.figures import Evaluation
from hedgerow.evaluation.phases import run_evaluation
from hedgerow.evaluation.question import GivenTable, Options, pose
from hedgerow.frames.results import library_of
from hedgerow.frames.saving import saved_frame
from hedgerow.publishing.scratch import scratch_stage
from hedgerow.publishing.staging import Stage
from hedgerow.tables.listing import confirm_unchanged
from hedgerow.tables.stored import StoredTable, open_table


def evaluate(
    result: Any,
    labels: Any = None,
    *,
    relevance: str | None = None,
    baseline: Any = None,
    k: int | None = None,
    group: str | None = None,
    item: str | None = None,
    types: Mapping[str, str] | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    staging: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Measure a result against held-out labels, against an earlier result, or both.

    Each table is a path, a URL or a list of them; or a pandas, Arrow, Polars or Dask frame.

    Example:
        hedgerow.evaluate("recs/today", labels="holdout", relevance="rating", baseline="recs/yesterday").ndcg

    Args:
        result: A job's output, or what `Ranker.top_k` gives, in either shape. Without ranks, its scores order it.
        labels: A table with the result's group and item columns, and a row for each item that a user wanted.
        relevance: The labels' column of gains. Left out, every row has a gain of 1.
        baseline: An earlier result to compare with.
        k: Where to cut the lists. Left out, it is the length of the result's longest.
        group: The result's column of users, if that is not its first.
        item: Its column of items, if that is not its second.
        types: The type to read a key or the relevance as, as in a job's `input.types`.
        cluster: As a job's `run.cluster`.
        workers: As a job's `run.workers`.
        staging: A folder or URL for temporary files, which every worker can reach. Left out, it is the system's.
        progress: Called as `progress(step, done, total)` after each task.

    Raises:
        ConfigError: An argument is wrong.
        DataError: A table is missing or damaged, or the labels match no user.
        PlatformError: The cluster or the storage failed.
    """
    what = {"relevance": relevance, "k": k, "group": group, "item": item, "types": types or {}}
    where = {"cluster": cluster, "workers": workers, "staging": staging}
    arguments = validated(EvaluateArguments, "evaluate", {**what, **where})
    options = Options(arguments.group, arguments.item, arguments.relevance, arguments.k, arguments.types)

    with scratch_stage(arguments.staging or Path(tempfile.gettempdir())) as stage:
        opener = _Opener(stage)
        result_table = opener.open("result", result)
        labels_table = None if labels is None else opener.open("labels", labels)
        baseline_table = None if baseline is None else opener.open("baseline", baseline)
        opener.problems.raise_any()
        assert result_table
        # Before a cluster is started, so that a mistake is told at once.
        question = pose(result_table, labels_table, baseline_table, options)
        _check_declared_names(options, [*question.key_types, *([relevance] if relevance else [])])

        with open_cluster(arguments.cluster, arguments.workers, stage) as opened:
            runner = Runner(opened, stage, progress)
            evaluation = run_evaluation(question, result_table, labels_table, baseline_table, runner)
    for table in opener.stored:
        confirm_unchanged(table.sources, table.files)
    return evaluation


class _Opener:
    """Opens tables, and notes their problems. A frame is saved in the stage, so that it is read as any other table."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.problems = Problems()
        self.stored: list[StoredTable] = []

    def open(self, role: str, given: Any) -> GivenTable | None:
        with self.problems.gather():
            if library_of(given):
                return saved_frame(given, role, self._stage)
            paths = given if isinstance(given, list | tuple) and given else [given]
            if not all(isinstance(path, str | os.PathLike) for path in paths):
                raise ConfigError(f"{role}: give a path or a list of them, or a pandas, Arrow, Polars or Dask frame")
            stored = open_table([location_of(path, role) for path in paths], None, {}, self.problems)
            self.stored.append(stored)
            return GivenTable.of(role, stored)
        return None


def _check_declared_names(options: Options, used: list[str]) -> None:
    for name in options.types:
        if name not in used:
            hint = suggestion(name, used) or f"; it reads {', '.join(used)}"
            raise ConfigError(f"a type is declared for '{name}', which the evaluation does not read{hint}")
