"""Whatever happens to a run, the last result stays whole."""

import os

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pytest

import hedgerow
from hedgerow.storage import folders
from tests.support.jobs import assert_same_rows, booster, candidates, expected_top_k

FRAME = candidates([30] * 20)


@pytest.fixture
def last_night(space):
    space.write_split(FRAME, [200, 410])
    space.run(top_k=2)
    return space.snapshot()


def leftovers(space):
    return list(space.folder.glob(".*"))


def run_and_meanwhile(space, action, **keys):
    """Calls the action when the files are staged but not yet published."""
    return hedgerow.Job.load(space.job_file(**keys)).run(
        lambda step, done, total: done == total and action(), force=True
    )


@pytest.mark.parametrize("can_swap", [True, False])
def test_rerun_replaces_the_whole_result(can_swap, space, shrink, monkeypatch):
    space.write_split(FRAME, [200, 410])
    shrink()
    space.run(top_k=5)
    monkeypatch.undo()
    before = space.snapshot()
    space.output.chmod(0o750)
    if not can_swap:
        monkeypatch.setattr(folders, "swap", lambda a, b: False)
    space.run()
    assert len(space.snapshot()) < len(before)
    assert space.snapshot().items() & before.items() == {("_SUCCESS", b"")}
    assert_same_rows(space.result(), expected_top_k(FRAME))
    assert space.output.stat().st_mode & 0o777 == 0o750
    assert not leftovers(space)


def test_failed_gate(space, last_night):
    with pytest.raises(hedgerow.DataError):
        space.run(score="click + b")
    assert space.snapshot() == last_night
    assert not leftovers(space)


def test_second_run_is_refused_and_disturbs_nothing(space, last_night):
    def second_run():
        with pytest.raises(hedgerow.LockedError, match=r"held by run \d+T.*process \d+"):
            space.run()
        space.run(output={"path": "elsewhere"})

    run_and_meanwhile(space, second_run)
    assert_same_rows(space.result(), expected_top_k(FRAME))


def test_readers_of_the_table_never_see_staging(space):
    space.write(FRAME)
    space.run(output={"path": "recs/day=1"})
    counts = []

    def count_rows():
        counts.extend(len(read(space.output)) for read in (pd.read_parquet, dd.read_parquet, pl.read_parquet))
        counts.append(len(duckdb.read_parquet(f"{space.output}/**/*.parquet")))
        above = duckdb.read_parquet(f"{space.folder}/**/*.parquet", union_by_name=True, hive_partitioning=False)
        counts.append(len(above.filter("rank is not null")))

    run_and_meanwhile(space, count_rows, output={"path": "recs/day=2"})
    count_rows()
    assert counts == [60] * 5 + [120] * 5


@pytest.mark.parametrize("name", ["notes.txt", "part-0.parquet", ".hidden", "day=1/part-0.parquet", "_SUCCESS"])
def test_folder_with_other_files_is_refused(name, space, last_night):
    (space.output / name).parent.mkdir(exist_ok=True)
    (space.output / name).write_text("mine")
    with pytest.raises(hedgerow.ConfigError, match="did not write"):
        space.run()
    assert (space.output / name).read_text() == "mine"


def test_file_saved_in_the_output_during_a_run_survives(space, last_night):
    with pytest.raises(hedgerow.ConfigError, match=r"notes\.txt"):
        run_and_meanwhile(space, lambda: (space.output / "notes.txt").write_text("mine"))
    assert space.snapshot() == last_night | {"notes.txt": b"mine"}


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("in", "in", "overlaps"),
        ("in", "in/recs", "overlaps"),
        ("in", ".", "overlaps"),
        ("in", "link/recs", "overlaps"),
        ("recs", "recs", "overlaps"),
        ("*/*.parquet", "new", "overlaps"),
        ("in/**/part*", "in/new/day=1", "overlaps"),
        ("in", "click.txt", "is a file"),
        ("in", "click.txt/recs", "under the file"),
        ("in", "recs/day=1", "inside another result"),
    ],
)
def test_unsafe_output_is_refused(source, output, message, space, last_night):
    (space.folder / "link").symlink_to("in")
    with pytest.raises(hedgerow.ConfigError, match=message):
        space.run(input={"path": source, "group": "user", "item": "item"}, output={"path": output})
    assert space.snapshot() == last_night


def test_output_beside_a_glob_and_through_a_link(space):
    space.write(FRAME)
    (space.folder / "in" / "real").mkdir()
    space.output.symlink_to("in/real")
    for _ in range(2):
        space.run(input={"path": "in/*.parquet", "group": "user", "item": "item"})
    assert space.output.is_symlink()
    assert_same_rows(space.result(), expected_top_k(FRAME))


def test_rerun_of_an_unchanged_job_does_nothing_unless_forced(space, last_night):
    report = space.run(force=False, top_k=2, run={"workers": 1, "engine": "flat"})
    assert (report.status, space.snapshot()) == ("unchanged", last_night)
    assert "--force" in str(report)
    assert space.run(top_k=2).status == "published"
    assert space.snapshot().keys() & last_night.keys() == {"_SUCCESS"}


@pytest.mark.parametrize(
    "change",
    [
        lambda space: space.write(FRAME[:200].assign(a=0), "part-0.parquet"),
        lambda space: (space.folder / "in/part-2.parquet").unlink(),
        lambda space: booster("regression").save_model(space.folder / "click.txt"),
        lambda space: max(space.output.iterdir()).unlink(),
        lambda space: (space.output / "_SUCCESS").unlink(),
    ],
)
def test_rerun_after_any_change_runs(change, space, last_night):
    change(space)
    assert space.run(force=False, top_k=2).status == "published"


def test_staging_of_other_days_does_not_pile_up(space):
    space.write(FRAME)

    def interrupt():
        raise KeyboardInterrupt

    for day in 1, 2:
        with pytest.raises(KeyboardInterrupt):
            run_and_meanwhile(space, interrupt, output={"path": f"recs/day={day}"})
    old, recent = (space.folder / ".recs.hedgerow").iterdir()
    os.utime(old, (0, 0))
    space.run(output={"path": "recs/day=3"})
    assert list((space.folder / ".recs.hedgerow").iterdir()) == [recent]


def test_staging_elsewhere(space):
    space.write(FRAME)
    seen = []
    run_and_meanwhile(
        space, lambda: seen.extend(space.folder.glob("**/.*.hedgerow")), output={"path": "recs", "staging": "work"}
    )
    assert seen == [space.folder / "work/.recs.hedgerow"]
    assert_same_rows(space.result(), expected_top_k(FRAME))
