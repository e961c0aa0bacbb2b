"""An evaluation from its tables to its figures. `hedgerow evaluate` and a job's `evaluate` both come here."""

from dataclasses import replace

from hedgerow.cluster import exchange
from hedgerow.cluster.combining import hashed_buckets, with_spills
from hedgerow.cluster.runner import Runner
from hedgerow.errors import DataError
from hedgerow.evaluation.figures import Evaluation, evaluation_from
from hedgerow.evaluation.judging import Sums, UserBuckets, count_items, judge_bucket
from hedgerow.evaluation.question import GivenTable, Question
from hedgerow.evaluation.reading import SpilledLabels, SpilledLists, spill_labels, spill_result
from hedgerow.evaluation.score_shift import score_shift
from hedgerow.evaluation.work import Work

LEAST_ITEM_BYTES = 16  # that an item counts for in a bucket. Numbering even a narrow one takes room.


def run_evaluation(
    question: Question, result: GivenTable, labels: GivenTable | None, baseline: GivenTable | None, runner: Runner
) -> Evaluation:
    """Answer what `pose` made of these tables. The runner's stage must be fresh, since nothing there may be reused."""
    lists = spill_result(Work(question, runner.stage), "result", question.result, result.footers, runner)
    if not lists.runs:
        raise DataError(f"{result.name} has no list to evaluate")
    question = replace(question, k=question.k or lists.longest)
    work = Work(question, runner.stage)

    baseline_lists = SpilledLists()
    if baseline and question.baseline:
        baseline_lists = spill_result(work, "baseline", question.baseline, baseline.footers, runner)
    relevant = spill_labels(work, labels.footers, runner) if labels else SpilledLabels()

    sums = _judge(work, lists, baseline_lists, relevant, runner)
    if labels:
        _check_labels_match(question, sums)
    item_buckets = hashed_buckets(sums.item_spills, runner)
    distinct_items = sum(runner.gather("counting items", count_items, runner.stage, item_buckets))
    evaluation = evaluation_from(question, sums, distinct_items, relevant.skipped)
    if lists.scores.count and baseline_lists.scores.count:
        shift, curves = score_shift(lists.scores, baseline_lists.scores, runner)
        evaluation = replace(evaluation, score_shift=shift, score_curves=curves)
    return evaluation


def _judge(work: Work, result: SpilledLists, baseline: SpilledLists, labels: SpilledLabels, runner: Runner) -> Sums:
    spills_by_table = result.runs, baseline.runs, labels.spills
    spilled_bytes = sum(spill.file_bytes for spills in spills_by_table for spill in spills)
    item_count = result.rows + baseline.rows + labels.rows
    buckets = exchange.plan_buckets(max(spilled_bytes, LEAST_ITEM_BYTES * item_count))
    buckets_by_table = [with_spills(buckets, spills, runner) for spills in spills_by_table]
    tasks = [UserBuckets(*of_tables) for of_tables in zip(*buckets_by_table, strict=True)]
    sums_by_number = dict(runner.gather("judging", judge_bucket, work, tasks))
    total = Sums()
    for number in sorted(sums_by_number):  # so that no sum depends on which task ended first
        total.add(sums_by_number[number])
    return total


def _check_labels_match(question: Question, sums: Sums) -> None:
    """Labels that say nothing of the result are a mistake, and must not pass for a score of zero."""
    if not sums.labelled_users:
        above_zero = f" and a '{question.relevance}' above 0" if question.relevance else ""
        raise DataError(f"no row of {question.labels_name} has its keys{above_zero}")
    if not sums.listed_users:
        raise DataError(
            f"none of the {sums.labelled_users:,} values of '{question.result.group}' in {question.labels_name} is in "
            f"{question.result.name}; both must write their keys the same way"
        )
