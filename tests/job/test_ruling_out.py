"""Files that the filter rules out by their folders are not read, and no result or count shows it."""

import pandas as pd
import pytest

import hedgerow
from tests.support.jobs import assert_same_rows, candidates, expected_top_k

SHOPS = "1", "02", "30", "__HIVE_DEFAULT_PARTITION__"
DAYS = "2026-01-01", "2026-01-02"
INPUT = {"path": "in", "group": "user", "item": "item", "types": {"shop": "int"}}
FILE_ROWS = 40


@pytest.fixture
def files(space):
    """Every user has rows in every folder."""
    rows = {}
    for day in DAYS:
        for shop in SHOPS:
            frame = candidates([8] * 5, seed=len(rows))
            path = space.write(frame, f"day={day}/shop={shop}/part.parquet")
            rows[path] = frame
    return rows


def ruled_out(space, **keys):
    return [footer.file.path for footer in hedgerow.Job.load(space.job_file(input=INPUT, **keys)).check().ruled_out]


@pytest.mark.parametrize(
    ("text", "file_count"),
    [
        ("day == '2026-01-02'", 4),
        ("shop > 1", 2),
        ("shop is null", 6),
        ("b > 0.2 and shop in (2, 30)", 2),
        ("(a > 0 and (day < '2026-01-02' and shop % 2 == 0)) and country != '日本' and b > 0", 5),
        ("coalesce(shop, 30) == 30 or day == '2026-01-01'", 2),
        ("shop == 1 or a > 1", 0),
        ("not (shop == 1 and a > 1)", 0),
        ("shop + c > 2", 0),
    ],
)
def test_the_result_and_its_counts_are_those_of_reading_every_file(space, files, text, file_count):
    def outcome(**keys):
        report = space.run(input=INPUT, filter=text, **keys)
        return space.result(), (report.rows_in, report.rows_filtered, report.rows_filtered_by_null, report.rows_out)

    every_row_counts = {"checks": {"max_repeated_pairs": 10**6}}
    assert len(ruled_out(space, filter=text)) == file_count
    assert not ruled_out(space, filter=text, **every_row_counts)
    rows, counts = outcome()
    expected_rows, expected_counts = outcome(**every_row_counts)
    assert_same_rows(rows, expected_rows)
    assert counts == expected_counts


def test_the_rows_of_a_ruled_out_file_are_never_decoded(space, files):
    text = "day == '2026-01-02' and shop == 30"
    for path in ruled_out(space, filter=text):
        with path.open("r+b") as file:
            file.write(b"PAR1" + b"\xff" * 200)
    report = space.run(input=INPUT, filter=text)
    assert_same_rows(space.result(), expected_top_k(files[space.folder / "in/day=2026-01-02/shop=30/part.parquet"]))
    assert report.rows_filtered == 7 * FILE_ROWS
    assert "it rules out 6 of the files" in str(hedgerow.Job.load(space.folder / "job.yaml").check())


def test_a_column_that_the_file_holds_is_not_judged_by_its_folder(space):
    frame = candidates([8] * 5).assign(shop=2)
    space.write(frame, "shop=1/part.parquet")
    space.run(input=INPUT, filter="shop == 2")
    assert_same_rows(space.result(), expected_top_k(frame))


def test_ruling_out_every_file_fails_as_an_empty_result(space, files):
    with pytest.raises(hedgerow.DataError, match=f"the filter dropped all {len(files) * FILE_ROWS} rows"):
        space.run(input=INPUT, filter="day == '2025-12-31'")


def test_an_exclusion_still_counts_the_rows_of_every_file(space, files):
    pd.DataFrame({"user": [0]}).to_parquet(space.folder / "gone.parquet")
    report = space.run(input=INPUT, filter="shop == 1", exclude=[{"path": "gone.parquet", "key": "user"}])
    assert report.rows_excluded == 8 * len(files)
