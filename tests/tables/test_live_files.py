"""A folder in which a log or a marker decides which files are live is never read as plain Parquet."""

import json

import pytest

import hedgerow
from tests.support.jobs import candidates
from tests.support.listings import LOGS, UUID, listed

FRAME = candidates([30] * 10)


def create(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("kind", "file", "log"),
    [
        *((kind, "day=1/a.parquet", log) for kind, log in LOGS.items()),
        ("Hive", "day=1/delta_0000002_0000002_0000/000000_0", "day=1/base_0000001/000000_0"),
        ("DuckLake", f"day=1/ducklake-{UUID}.parquet", "_nothing"),
    ],
)
def test_every_way_into_a_table_is_refused(kind, file, log, tmp_path):
    table = tmp_path / "lake/table"
    create(table, file, log)
    (tmp_path / "folder-link").symlink_to(table / "day=1")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.parquet").symlink_to(table / file)
    inside = ["lake/table", "lake/table/day=1", f"lake/table/{file}"]
    for path in *inside, "lake", "lake/*/day=*", "lake/**/day=1/*", "folder-link", "links":
        with pytest.raises(hedgerow.DataError, match=f"reads from .*{kind}"):
            listed(tmp_path / path)


def test_folders_that_only_look_like_tables_or_lie_beside_one_are_read(tmp_path):
    create(tmp_path, "metadata/schema.metadata.json", "snapshot/today.parquet", "base_20260101/a.parquet")
    create(tmp_path, "day=1/a.parquet", "table/a.parquet", "table/_delta_log/0.json")
    for path in "day=1", "day=*/*.parquet", "snapshot", "base_20260101", "table/../day=1":
        assert len(listed(tmp_path / path)) == 1


def test_lookups_training_and_outputs_keep_out_of_a_table(space):
    space.write(FRAME)
    table = space.write(FRAME, "../table/day=1/a.parquet").parent.parent
    create(table, LOGS["Hudi"])
    training = {"objective": "regression", "trees": 1}
    with pytest.raises(hedgerow.DataError, match="reads from a Hudi table"):
        space.run(lookups=[{"path": "table/day=1", "key": "item"}])
    with pytest.raises(hedgerow.DataError, match="reads from a Hudi table"):
        hedgerow.train(input={"path": table / "day=1", "label": "price"}, output=space.folder / "m.txt", **training)
    with pytest.raises(hedgerow.ConfigError, match="inside a Hudi table"):
        space.run(output={"path": "table/day=2"})
    with pytest.raises(hedgerow.ConfigError, match="inside a Hudi table"):
        hedgerow.train(input={"path": space.folder / "in", "label": "price"}, output=table / "m.txt", **training)


@pytest.mark.parametrize(("choose", "message"), [(min, "has no _SUCCESS"), (max, r"has \d+ of its \d+ files")])
def test_unfinished_result_is_refused(choose, message, space, shrink):
    shrink(partition_rows=100)
    space.write_split(FRAME, [150])
    files_out = space.run().files_out
    assert len(listed(space.output)) == files_out
    choose(space.output.iterdir()).unlink()
    with pytest.raises(hedgerow.DataError, match=message):
        listed(space.output)


def test_databricks_folder_is_refused_only_with_a_dead_file(tmp_path):
    old, new = (f"part-00000-tid-{write}-{UUID}-1-1-c000.snappy.parquet" for write in (11, 22))
    create(tmp_path, old, "_started_11")
    (tmp_path / "_committed_11").write_text(json.dumps({"added": [old], "removed": []}))
    assert len(listed(tmp_path)) == 1

    create(tmp_path, new, "_started_22")
    with pytest.raises(hedgerow.DataError, match=f"{new} is not live"):
        listed(tmp_path)

    (tmp_path / "_committed_22").write_text(json.dumps({"added": [new], "removed": [old]}))
    with pytest.raises(hedgerow.DataError, match=f"{old} is not live"):
        listed(tmp_path)

    (tmp_path / old).unlink()
    assert len(listed(tmp_path)) == 1
