"""Whatever happens to a run, the last result stays whole."""

import errno
import signal
import subprocess
import sys

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import hedgerow
from hedgerow.storage import publishing
from tests.support.jobs import assert_same_rows, candidates, expected_top_k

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
    return hedgerow.Job.load(space.job_file(**keys)).run(lambda step, done, total: done == total and action())


@pytest.mark.parametrize("can_swap", [True, False])
def test_rerun_replaces_the_whole_result(can_swap, space, shrink, monkeypatch):
    space.write_split(FRAME, [200, 410])
    shrink()
    space.run(top_k=5)
    monkeypatch.undo()
    before = space.snapshot()
    space.output.chmod(0o750)
    if not can_swap:
        monkeypatch.setattr(publishing, "swap", lambda a, b: False)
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


def test_full_disk(space, last_night, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(pq.ParquetWriter, "write_table", fail)
    with pytest.raises(hedgerow.PlatformError, match="No space left"):
        space.run()
    assert space.snapshot() == last_night
    assert not leftovers(space)


DYING_RUN = """
import os, pathlib, sys
from hedgerow.cli import app
from hedgerow.storage import publishing, writing

def die(*arguments):
    os.kill(os.getpid(), {signal})

def then_die(function):
    return lambda *arguments: (function(*arguments), die())

{sabotage}
app(["run", sys.argv[1]])
"""


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize(
    ("sabotage", "survivor"),
    [
        ("writing.sync = die", 2),
        ("publishing.swap = die", 2),
        ("publishing.swap = then_die(publishing.swap)", 3),
    ],
)
def test_killed_run(sabotage, survivor, death, space, last_night):
    script = DYING_RUN.format(signal=int(death), sabotage=sabotage)
    finished = subprocess.run([sys.executable, "-c", script, space.job_file()], capture_output=True)
    assert finished.returncode == (-death if death == signal.SIGKILL else 128 + death)
    assert_same_rows(space.result(), expected_top_k(FRAME, survivor))
    assert bool(leftovers(space)) == (death == signal.SIGKILL)
    space.run(top_k=4)
    assert_same_rows(space.result(), expected_top_k(FRAME, 4))
    assert not leftovers(space)


def test_result_set_aside_by_a_killed_run_is_put_back(space, last_night):
    sabotage = "publishing.swap = lambda a, b: False; pathlib.Path.rename = then_die(pathlib.Path.rename)"
    subprocess.run([sys.executable, "-c", DYING_RUN.format(signal=9, sabotage=sabotage), space.job_file()])
    assert not space.output.exists()
    with pytest.raises(hedgerow.DataError):
        space.run(score="click + b")
    assert space.snapshot() == last_night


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

    run_and_meanwhile(space, count_rows, output={"path": "recs/day=2"})
    count_rows()
    assert counts == [60] * 4 + [120] * 4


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
