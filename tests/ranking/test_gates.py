"""`checks`, the sample that is scored again, and the report."""

import hashlib
import json
from contextlib import nullcontext

import pandas as pd
import pyarrow.parquet as pq
import pytest

import hedgerow
from hedgerow.engines.bitslice.engine import Bitslice
from tests.support.commands import command
from tests.support.jobs import candidates

FRAME = candidates([20] * 10).assign(b=[None, 0.1, 0.2, 0.3] * 50, country=["new"] + ["US"] * 199)
LOOKUP = [{"path": "users.parquet", "key": "user"}]


@pytest.fixture(autouse=True)
def with_input(space, shrink):
    shrink(partition_rows=50, bucket_bytes=900)
    twice = FRAME.assign(item=FRAME.item.where(FRAME.index != 19, FRAME.item[0])).sample(frac=1, random_state=0)
    space.write(twice.drop(columns="c"), row_group_size=50)
    space.write(pd.DataFrame({"user": range(-3, 6), "c": 1}), "../users.parquet")


@pytest.mark.parametrize(
    ("key", "passing", "failing", "message"),
    [
        ("min_users", 10, 11, "has 10 users"),
        ("max_null_share", 0.25, 0.24, "'b', 50 of 200 rows have no value"),
        ("max_null_share", {"a": 0, "c": 0.1}, {"c": 0.09}, "'c', 20 of 200"),
        ("max_unseen_share", 0.005, {"country": 0.004}, "'country', 1 of 200 values are unseen"),
        ("max_absent_share", {"user": 0.1}, 0, "20 of 200 keys are not in .*users.parquet"),
        ("max_repeated_pairs", 1, 0, "1 rows repeat"),
    ],
)
def test_check_stops_a_bad_result(key, passing, failing, message, space):
    space.run(lookups=LOOKUP, checks={key: passing})
    before = space.snapshot()
    with pytest.raises(hedgerow.DataError, match=f"{message}.*checks.{key}"):
        space.run(lookups=LOOKUP, checks={key: failing})
    assert space.snapshot() == before


@pytest.mark.parametrize(("known", "passes"), [(20, True), (19, False)])
def test_category_column_fails_above_nine_unseen_values_in_ten(known, passes, space):
    space.write(FRAME.assign(country=["US"] * known + ["new"] * (200 - known)))
    with nullcontext() if passes else pytest.raises(hedgerow.DataError, match="only 19 of the 200 values of column"):
        assert space.run().unseen_categories == {"country": 180}


def test_rows_that_a_null_filter_drops_are_counted_apart(space):
    report = space.run(lookups=LOOKUP, filter="b > 0.15")
    assert (report.rows_filtered, report.rows_filtered_by_null) == (100, 50)
    assert "false for 50 and null for 50" in repr(report)
    fates = hedgerow.Job.load(space.folder / "job.yaml").explain(0)["fate"].to_pylist()
    assert (fates.count("filtered out"), fates.count("filtered out, by a null")) == (5, 5)


def test_checks_relax_the_default_gates(space):
    space.run(lookups=LOOKUP, filter="country == 'new'", checks={"max_unseen_share": 1})
    space.run(lookups=LOOKUP, filter="user == 6", checks={"max_absent_share": 1})
    assert space.run(lookups=LOOKUP, filter="false", checks={"min_users": 0}).users == 0
    assert list(pd.read_parquet(space.output).columns) == ["user", "item", "rank", "score", "click"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"checks": {"max_null_share": {"contry": 0}}}, "did you mean 'country'"),
        ({"checks": {"max_null_share": 5}}, "share from 0 to 1"),
        ({"checks": {"min_users": 1}, "top_k": None}, "needs top_k"),
    ],
)
def test_check_that_could_not_fail_is_refused(keys, message, space):
    with pytest.raises(hedgerow.ConfigError, match=message):
        space.run(lookups=LOOKUP, **keys)


def test_one_wrong_bit_from_an_engine_fails_the_job(space, monkeypatch):
    add = Bitslice.add

    def add_wrongly(self, features, sums, blocks):
        add(self, features, sums, blocks)
        sums[0].view("u8")[:] ^= 1

    monkeypatch.setattr(Bitslice, "add", add_wrongly)
    with pytest.raises(hedgerow.DataError, match="model click: its scores differ from those of `flat`"):
        space.run(lookups=LOOKUP, run={"engine": "bitslice"})
    assert not space.output.exists()


def test_report_and_footers_say_what_ran(space):
    job, file = space.job_file(lookups=LOOKUP, filter="user != 0"), space.folder / "reports/tonight.json"
    assert command("run", job, "--report", file).exit_code == 0
    report, digest = json.loads(file.read_text()), hashlib.sha256((space.folder / "click.txt").read_bytes()).hexdigest()
    expected = {"status": "published", "rows_in": 200, "rows_filtered": 20, "users": 9, "models": {"click": digest}}
    assert {key: report[key] for key in expected} == expected
    assert report["calibrations"][0]["blocks"].keys() == {"tile_rows", "range_trees"}
    assert report["stage_seconds"].keys() == {
        "read",
        "join",
        "filter",
        "calibrate",
        "score",
        "rank",
        "exchange",
        "write",
    }
    assert report["rows_verified"] > 0
    footers = [json.loads(pq.read_metadata(path).metadata[b"hedgerow"]) for path in space.output.glob("*.parquet")]
    assert {(footer["run_id"], footer["models"]["click"]) for footer in footers} == {(report["run_id"], digest)}

    again = command("run", job, "--report", file)
    assert (again.exit_code, json.loads(file.read_text())["status"]) == (0, "unchanged")
    assert "unchanged" in again.stderr
    assert command("run", job, "--report", file, "--set", "checks.min_users=99").exit_code == 3
    assert json.loads(file.read_text()).items() >= {("status", "failed"), ("exit_code", 3)}


@pytest.mark.parametrize("name", ["recs/report.json", "in/report.json", "click.txt", "job.yaml"])
def test_report_may_not_land_on_the_data(name, space):
    before = {path: path.stat().st_mtime_ns for path in space.folder.rglob("*.*")}
    assert command("run", space.job_file(lookups=LOOKUP), "--report", space.folder / name).exit_code == 2
    assert {path: path.stat().st_mtime_ns for path in space.folder.rglob("*.*") if path.name != "job.yaml"} == before


def test_report_of_a_bad_job_file_stays_out_of_the_last_result(space):
    space.run(lookups=LOOKUP)
    before = space.snapshot()
    assert command("run", space.job_file(top_k="x"), "--report", space.output / "report.json").exit_code == 2
    assert space.snapshot() == before
