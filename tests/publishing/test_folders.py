"""Whatever happens to a run, the last result stays whole."""

import errno
import os
import shutil
import stat
import subprocess
import sys

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import hedgerow
from hedgerow.publishing import folders, lock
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


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


def flip_a_bit_in_a_page(path):
    chunk = pq.read_metadata(path).row_group(0).column(3)
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size - 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit_in_a_page])
@pytest.mark.parametrize("choose", [min, max])
def test_rerun_repairs_any_damaged_file(choose, damage, space, shrink):
    shrink()
    space.write_split(FRAME, [210, 420])
    assert space.run().files_out > 1
    damage(choose(space.output.glob("*.parquet")))
    assert space.run(force=False).status == "published"
    assert_same_rows(space.result(), expected_top_k(FRAME))


def test_files_that_the_system_leaves_are_not_foreign(space, last_night):
    for name in ".DS_Store", "._" + max(last_night), ".nfs00000000000a1b2c00000001":
        (space.output / name).write_text("litter")
    assert space.run(force=False, top_k=2).status == "unchanged"
    assert space.run().status == "published"


def test_file_system_that_cannot_sync_a_folder(space, last_night, monkeypatch):
    def sync_only_files(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", sync_only_files)
    space.run()
    assert_same_rows(space.result(), expected_top_k(FRAME))


def test_lock_file_that_nfs_renamed_is_not_the_lock(tmp_path, monkeypatch):
    path = tmp_path / "locks/a.lock"
    real_flock = lock.fcntl.flock

    def last_holder_ends_first(file, how):
        monkeypatch.undo()
        path.rename(path.with_name(".nfs0001"))
        real_flock(file, how)

    monkeypatch.setattr(lock.fcntl, "flock", last_holder_ends_first)
    with lock.locked(path, "first", tmp_path), pytest.raises(hedgerow.LockedError, match="first"):
        lock.locked(path, "second", tmp_path).__enter__()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder to any group")
def test_rights_of_a_group_never_pass_to_another(space, last_night, monkeypatch):
    def deny(*arguments):
        raise PermissionError

    os.chown(space.output, -1, 4321)
    space.output.chmod(0o750)
    space.run()
    assert (space.output.stat().st_gid, stat.S_IMODE(space.output.stat().st_mode)) == (4321, 0o750)
    monkeypatch.setattr(os, "chown", deny)
    space.run()
    assert stat.S_IMODE(space.output.stat().st_mode) == 0o700


OVERLAY = (
    "mkdir layers top && mount -t tmpfs none layers && mkdir layers/lower layers/upper layers/work && "
    "cp -r recs layers/lower && mount -t overlay none top "
    "-o userxattr,lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work"
)


@pytest.mark.parametrize(
    ("mounts", "output", "message"),
    [
        ("mount --bind recs recs", "recs", "it is a mount point"),
        ("mkdir top && mount --bind top top && cp -r recs top/day=1", "top/day=1", "another file system or mount"),
        (OVERLAY, "top/recs", "built into the container's image"),
        (OVERLAY + " && cp -r recs top/new", "top/new", None),
    ],
    ids=["bind mount", "staging outside the mount", "lower layer", "upper layer"],
)
def test_check_refuses_an_output_that_cannot_be_renamed(mounts, output, message, space, last_night):
    """The mounts are made in a namespace of the test's own, and end with it."""
    if not shutil.which("unshare"):
        pytest.skip("unshare is not installed")
    space.job_file(output={"path": output})
    script = (
        f'{mounts} && echo mounted && {{ "$0" -m hedgerow check job.yaml; echo "exit $?"; diff -r recs {output}; }}'
    )
    arguments = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable]
    done = subprocess.run(arguments, cwd=space.folder, capture_output=True, text=True)
    if "mounted" not in done.stdout:
        pytest.skip(f"this system allows no such mount: {done.stderr}")
    assert ("exit 2" if message else "exit 0") in done.stdout
    assert not message or message in done.stderr
    assert done.returncode == 0, "the result was changed"
