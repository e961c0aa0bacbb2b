"""What a worker does with one partition or one bucket."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from hedgerow.arrays import is_text
from hedgerow.engines.calibration import Calibration
from hedgerow.errors import DataError
from hedgerow.features.columns import Counts
from hedgerow.graph.exchange import Bucket, Spill, read_bucket, spill
from hedgerow.ranking.scoring import Scoring
from hedgerow.ranking.top_k import TopK, with_ranks
from hedgerow.storage.partitions import Partition
from hedgerow.storage.reading import read_batches
from hedgerow.storage.writing import Stage

HELD_BYTES = 64 << 20


@dataclass(frozen=True)
class Work:
    """What every task of a run shares."""

    scoring: Scoring
    k: int  # 0 to score every row and rank none
    schema: pa.Schema  # of the output
    types: Mapping[str, str]  # as the job declares them
    stage: Stage
    spills: Sequence[Spill] = ()


@dataclass
class Outcome:
    """What one task did, or several."""

    rows_in: int = 0
    rows_out: int = 0
    groups: int = 0
    parts: list[str] = field(default_factory=list)
    spills: list[Spill] = field(default_factory=list)
    categories: Counts = field(default_factory=Counts)
    calibrations: set[Calibration] = field(default_factory=set)

    def add(self, other: "Outcome") -> None:
        self.rows_in += other.rows_in
        self.rows_out += other.rows_out
        self.groups += other.groups
        self.parts += other.parts
        self.spills += other.spills
        self.categories.add(other.categories)
        self.calibrations |= other.calibrations


def score_partition(work: Work, partition: Partition) -> Outcome:
    outcome = Outcome(rows_in=partition.rows, rows_out=partition.rows)
    outcome.parts.append(work.stage.write_part(partition.number, work.schema, _scored(work, partition, outcome)))
    return outcome


def rank_partition(work: Work, partition: Partition) -> Outcome:
    """Finish the users that are in no other partition, and spill the best rows of the rest."""
    outcome, layout = Outcome(rows_in=partition.rows), work.scoring.layout
    top, group = TopK(layout, work.k), str(layout.group)

    def spill_rows(rows: pa.Table) -> None:
        outcome.spills.append(spill(rows, group, work.stage, f"{partition.number}-{len(outcome.spills)}"))

    for rows in _scored(work, partition, outcome):
        top.add(rows)
        if top.nbytes > HELD_BYTES and (best := top.take()):
            _check_key_range(best[group], partition)
            spill_rows(best)
    if best := top.take():
        _check_key_range(best[group], partition)
        # Once some rows have been spilled, any user here may have rows among them.
        first, last = (0, 0) if outcome.spills else _own_rows(best[group], partition)
        if last - first < len(best):
            spill_rows(pa.concat_tables([best.slice(0, first), best.slice(last)]))
        _write_ranked(work, partition.number, best.slice(first, last - first), outcome)
    return outcome


def rank_bucket(work: Work, bucket: Bucket) -> Outcome:
    outcome, top = Outcome(), TopK(work.scoring.layout, work.k)
    for rows in read_bucket(bucket, work.spills):
        top.add(rows)
    _write_ranked(work, bucket.number, top.take(), outcome)
    return outcome


def _scored(work: Work, partition: Partition, outcome: Outcome) -> Iterator[pa.Table]:
    scoring, predictor = work.scoring, work.scoring.predictor
    categories = {column.name for column in predictor.features.columns if column.hashed or column.categories}
    for piece in partition.pieces:
        for data in read_batches(piece, scoring.needed_columns, categories, work.types):
            try:
                yield scoring.rows(data, outcome.categories)
            except DataError as error:
                raise DataError(f"{piece.file.path}: {error}") from None
    outcome.calibrations.update(predictor.calibrations)


def _write_ranked(work: Work, number: int, best: pa.Table | None, outcome: Outcome) -> None:
    if best:
        ranked, outcome.groups = with_ranks(best, work.scoring.layout)
        outcome.rows_out = len(ranked)
        outcome.parts.append(work.stage.write_part(number, work.schema, [ranked]))


def _key(value: pa.Scalar) -> Any:
    return value.as_buffer().to_pybytes() if is_text(value.type) else value.as_py()


def _own_rows(sorted_keys: pa.ChunkedArray, partition: Partition) -> tuple[int, int]:
    if partition.own is None:
        return 0, 0
    above, below = partition.own
    first = 0 if above is None else bisect_right(sorted_keys, above, key=_key)
    last = len(sorted_keys) if below is None else bisect_left(sorted_keys, below, key=_key)
    return first, max(first, last)


def _check_key_range(sorted_keys: pa.ChunkedArray, partition: Partition) -> None:
    """The plan rests on the footers' statistics, so a wrong one would silently split a user."""
    if partition.keys and (_key(sorted_keys[0]) < partition.keys.low or _key(sorted_keys[-1]) > partition.keys.high):
        files = ", ".join(str(piece.file.path) for piece in partition.pieces[:3])
        raise DataError(f"the group column has values outside its footer's statistics in {files}; rewrite the input")
