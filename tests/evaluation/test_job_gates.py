"""A job's `evaluate`, the checks that go by it, and what a rerun after a failed gate is spared."""

import json
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.ranking.pipeline import Pipeline
from tests.support.clusters import Cluster
from tests.support.commands import command
from tests.support.evaluations import assert_figures, plain_evaluation
from tests.support.jobs import assert_same_rows, candidates, expected_top_k, trainer_scores
from tests.support.object_storage import s3  # noqa: F401

FRAME = candidates([30] * 20)
ZEROED = FRAME.assign(a=FRAME.a.where(FRAME.user > 9, 0), c=0)  # as an upstream break would leave it
LIKED = trainer_scores(FRAME) + np.random.default_rng(0).normal(0, 0.5, len(FRAME)) > 1
LABELS = FRAME[["user", "item", "price"]][LIKED]
GOOD = expected_top_k(FRAME)
BAD = expected_top_k(ZEROED)
BROKEN_FIGURES = plain_evaluation(BAD, LABELS, "price", baseline=GOOD)
EVALUATE = {"labels": "labels.parquet", "relevance": "price"}


@pytest.fixture(autouse=True)
def with_input(space, shrink):
    shrink(partition_rows=200, bucket_bytes=40_000)
    space.write(FRAME, row_group_size=200)
    space.write(LABELS, "../labels.parquet")


@pytest.fixture
def broken_night(space):
    """Last night's result is good, and tonight's input is not."""
    space.run()
    space.write(ZEROED, row_group_size=200)


@pytest.fixture
def forbid_scoring(monkeypatch):
    return lambda: monkeypatch.setattr(Pipeline, "run", lambda *given, **named: pytest.fail("it scored again"))


@pytest.mark.parametrize(
    ("key", "figure", "stricter"),
    [
        ("min_ndcg", "ndcg", 1),
        ("min_recall", "recall", 1),
        ("min_overlap", "overlap", 1),
        ("max_score_shift", "score_shift", -1),
    ],
)
def test_zeroed_features_are_stopped_until_the_check_is_loosened(
    key, figure, stricter, space, broken_night, forbid_scoring
):
    before = space.snapshot()
    with pytest.raises(hedgerow.GateError, match=f"checks.{key} is") as failure:
        space.run(evaluate=EVALUATE, checks={key: float(BROKEN_FIGURES[figure] + stricter * 1e-9)})
    assert space.snapshot() == before
    assert_figures(failure.value.report.evaluation, BROKEN_FIGURES)

    forbid_scoring()
    report = space.run(force=False, evaluate=EVALUATE, checks={key: float(BROKEN_FIGURES[figure] - stricter * 1e-9)})
    assert_figures(report.evaluation, BROKEN_FIGURES)
    assert_same_rows(space.result(), BAD)
    assert not list(space.folder.glob(".recs.hedgerow/*/*"))


def test_failure_has_its_figures_in_the_summary_and_the_report(space, broken_night):
    job = space.job_file(evaluate=EVALUATE, checks={"min_ndcg": 0.7, "min_overlap": 0.9})
    failed = command("run", job, "--report", space.folder / "report.json")
    assert failed.exit_code == 3
    for text in f"ndcg@3 {BROKEN_FIGURES['ndcg']:.4f}", "held back 60 rows", "2 problems":
        assert text in failed.stderr
    report = json.loads((space.folder / "report.json").read_text())
    assert (report["status"], report["exit_code"], report["rows_in"]) == ("failed", 3, 600)
    assert report["evaluation"]["differences"]["ndcg"]["high"] == pytest.approx(BROKEN_FIGURES["ndcg high"])
    assert report["evaluation"]["differences"]["precision"]["high"] < 0


def test_looser_limit_on_counts_scores_nothing_and_is_remembered(space):
    space.write(FRAME[29:], row_group_size=200)  # the first user has one candidate
    with pytest.raises(
        hedgerow.GateError, match=r"1 of 20 lists are short .5.00%., and checks.max_short_share is 0.04"
    ):
        space.run(force=False, checks={"max_short_share": 0.04})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pipeline, "run", None)
        assert space.run(force=False, checks={"max_short_share": 0.05}).status == "published"
        assert len(space.result()) == 58
        assert space.run(force=False, checks={"max_short_share": 0.05}).status == "unchanged"
    with pytest.raises(hedgerow.GateError, match="max_short_share"):
        space.run(force=False, checks={"max_short_share": 0.04})


def test_force_reuses_nothing(space):
    with pytest.raises(hedgerow.GateError):
        space.run(evaluate=EVALUATE, checks={"min_ndcg": 1})
    assert space.run(force=True, evaluate=EVALUATE).tasks_reused == 0


def test_changed_labels_are_evaluated_anew_without_scoring(space, forbid_scoring):
    def run(labels):
        space.write(labels, "../labels.parquet")
        return space.run(force=False, evaluate=EVALUATE, checks={"min_ndcg": 0.4})

    with pytest.raises(hedgerow.GateError, match=r"none of the \d+ values of 'user' in the labels .* is in the result"):
        run(LABELS.assign(user=LABELS.user + 100))
    forbid_scoring()
    assert_figures(run(LABELS).evaluation, plain_evaluation(GOOD, LABELS, "price"))

    # Once it is published too
    before = space.snapshot()
    reweighted = LABELS.assign(price=LABELS.price[::-1].to_numpy())
    report = run(reweighted)
    assert report.status == "unchanged"
    assert_figures(report.evaluation, plain_evaluation(GOOD, reweighted, "price"))
    with pytest.raises(hedgerow.GateError, match=r"NDCG at 3 is 0\.0000"):
        run(LABELS.assign(item=-1))
    assert space.snapshot() == before
    assert not list(space.folder.glob(".recs.hedgerow/*/*"))


def test_first_run_says_which_checks_it_skipped(space):
    job = hedgerow.Job.load(space.job_file(checks={"min_overlap": 1, "max_score_shift": 0}))
    text = "none, since there is no earlier result; skipping checks.min_overlap and checks.max_score_shift"
    assert text in repr(job.check())
    report = job.run()
    assert text in repr(report)
    assert report.as_json()["skipped_checks"] == ["min_overlap", "max_score_shift"]
    again = job.run(force=True)
    assert (again.skipped_checks, again.evaluation.overlap, again.evaluation.score_shift) == ([], 1, 0)


def test_named_baseline_in_the_other_shape(space):
    space.run(output={"path": "yesterday", "shape": "lists"}, top_k=5)
    space.write(ZEROED)
    report = space.run(evaluate=EVALUATE | {"baseline": "yesterday"})
    assert_figures(report.evaluation, BROKEN_FIGURES)


@pytest.mark.parametrize("shape", ["rows", "lists"])
def test_fallback_rows_count_but_have_no_score(shape, space):
    space.write(LABELS[["item"]], "../popular.parquet")
    keys = {"min_score": 1.6, "fallback": {"items": "popular.parquet"}, "evaluate": EVALUATE}
    space.run(top_k=20, **keys)
    baseline = space.result()
    assert baseline.score.isna().any()
    report = space.run(top_k=20, output={"path": "recs", "shape": shape}, **keys | {"min_score": 1.0})
    space.run(top_k=20, output={"path": "other"}, **keys | {"min_score": 1.0})
    result = pd.read_parquet(space.folder / "other")
    assert_figures(report.evaluation, plain_evaluation(result, LABELS, "price", baseline))


def test_job_without_top_k_is_ranked_by_its_scores(space):
    space.write(FRAME.assign(rank=7))
    report = space.run(top_k=None, evaluate=EVALUATE | {"k": 3}, output={"path": "recs", "keep": ["rank"]})
    expected = plain_evaluation(GOOD, LABELS, "price")
    assert_figures(report.evaluation, expected)
    assert_figures(hedgerow.evaluate(space.output, LABELS, relevance="price", k=3), expected)


def test_job_without_a_group(space):
    report = space.run(input={"path": "in", "item": "item"}, top_k=9, evaluate=EVALUATE)
    result = pd.read_parquet(space.output).assign(user=0)
    assert_figures(report.evaluation, plain_evaluation(result, LABELS.assign(user=0), "price"))


@pytest.mark.parametrize("fault", ["other keys", "damaged page"])
def test_unusable_last_result_is_replaced_only_if_no_check_relies_on_it(fault, space):
    if fault == "other keys":
        space.run(input={"path": "in", "item": "item"})
    else:
        space.run()
        part = max(space.output.glob("*.parquet"), key=lambda path: path.stat().st_size)
        content = part.read_bytes()
        part.write_bytes(content[:30] + b"\xff" * 8 + content[38:])
    with pytest.raises(hedgerow.DataError, match=r"checks.min_overlap cannot use the result being replaced"):
        space.run(evaluate=EVALUATE, checks={"min_overlap": 0})
    assert "cannot be compared" in space.run(evaluate=EVALUATE).no_baseline


def test_overlap_with_other_users_fails(space):
    space.run()
    space.write(FRAME.assign(user=FRAME.user + 100))
    with pytest.raises(hedgerow.GateError, match="no user has a list in both"):
        space.run(checks={"min_overlap": 0})


@pytest.mark.parametrize(
    ("keys", "exit_code", "message"),
    [
        ({"checks": {"min_ndcg": 0.1}}, 2, "checks.min_ndcg needs evaluate.labels"),
        ({"checks": {"min_overlap": 50}}, 2, "min_overlap: must be less than or equal to 1"),
        ({"checks": {"max_short_share": 0}, "top_k": "all"}, 2, "needs top_k to be a number"),
        ({"evaluate": {"relevance": "price"}}, 2, "needs labels"),
        ({"evaluate": EVALUATE, "input": {"path": "in"}, "top_k": None}, 2, "an evaluation needs input.item"),
        ({"evaluate": {"labels": "."}}, 2, "overlaps the input"),
        ({"evaluate": {"labels": "holdout"}}, 3, "holdout"),
        ({"evaluate": {"baseline": "yesterday"}}, 3, "yesterday"),
        ({"evaluate": EVALUATE | {"relevance": "prize"}}, 3, "did you mean 'price'"),
        ({"evaluate": {"labels": "texts.parquet"}}, 3, "column 'user' needs one type"),
    ],
)
def test_check_finds_it_before_any_scoring(keys, exit_code, message, space):
    space.write(LABELS.astype({"user": str}), "../texts.parquet")
    checked = command("check", space.job_file(**keys))
    assert checked.exit_code == exit_code
    assert message in checked.stderr


def test_declared_types_apply_to_the_labels(space):
    space.write(LABELS.astype(str), "../labels.parquet")
    source = {"path": "in", "group": "user", "item": "item", "types": {"user": "int", "item": "int", "price": "float"}}
    assert_figures(space.run(input=source, evaluate=EVALUATE).evaluation, plain_evaluation(GOOD, LABELS, "price"))


def test_evaluating_job_imports_no_pandas(space, broken_night):
    script = "import sys, hedgerow; print(hedgerow.Job.load(sys.argv[1]).run(), 'pandas' in sys.modules)"
    job = space.job_file(evaluate=EVALUATE, output={"path": "recs", "shape": "lists"})
    printed = subprocess.run([sys.executable, "-c", script, job], capture_output=True, text=True, check=True).stdout
    assert "score shift" in printed
    assert printed.endswith(" False\n")


@pytest.fixture
def scheduler(s3, tmp_path):  # noqa: F811
    """The address of a cluster that started after the server did, and so has its settings."""
    cluster = Cluster(tmp_path)
    yield cluster.with_workers(1).address
    cluster.close()


def test_on_a_cluster_and_object_storage(space, s3, scheduler):  # noqa: F811
    bucket = uuid.uuid4().hex
    s3.mkdir(bucket)
    s3.put(str(space.folder / "labels.parquet"), f"{bucket}/labels.parquet")
    labels = f"s3://{bucket}/labels.parquet"
    keys = {
        "force": False,
        "output": {"path": f"s3://{bucket}/recs", "versioned": True},
        "evaluate": EVALUATE | {"labels": labels},
        "run": {"cluster": scheduler},
    }
    first = space.run(**keys)
    space.write(ZEROED, row_group_size=200)
    with pytest.raises(hedgerow.GateError, match="min_overlap"):
        space.run(checks={"min_overlap": 0.9, "min_users": 21}, **keys)
    assert s3.cat(f"{bucket}/recs/_LATEST").decode() == first.run_id

    second = space.run(checks={"min_overlap": 0}, **keys)
    assert second.tasks_reused
    assert_figures(second.evaluation, BROKEN_FIGURES)
    assert space.run(**keys).status == "unchanged"
    where = {"cluster": scheduler, "staging": f"s3://{bucket}/.recs.hedgerow"}
    found = hedgerow.evaluate(second.output, LABELS, relevance="price", baseline=first.output, **where)
    assert_figures(found, BROKEN_FIGURES)
    assert not s3.find(f"{bucket}/.recs.hedgerow")
