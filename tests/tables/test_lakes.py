"""Delta and Iceberg tables, as their own libraries write them, on disk and on object storage."""

import datetime
import json
import os
import shutil
import sys
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType, LongType

import hedgerow
from hedgerow.tables import lakes
from tests.support.jobs import assert_same_rows, candidates, expected_top_k
from tests.support.object_storage import s3  # noqa: F401

DAYS = [datetime.date(2026, 1, day) for day in (1, 2)]
FRAME = candidates([12] * 10).assign(day=DAYS * 60)
OTHER = candidates([12] * 10, seed=1).assign(day=DAYS * 60, item=lambda frame: frame.item + 1000)

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


class Delta:
    partitions = ""  # the folder that holds them

    def __init__(self, place, folder, rows, partition_by=(), mapping=None):
        self.path = f"{place}/table"
        self.options = {"allow_http": "true"}
        configuration = {"delta.columnMapping.mode": mapping} if mapping else None
        self.write(rows, partition_by=list(partition_by), configuration=configuration)

    def write(self, rows, **options):
        write_deltalake(self.path, arrow(rows), storage_options=self.options, **options)

    @property
    def table(self):
        return DeltaTable(self.path, storage_options=self.options)

    def append(self, rows):
        self.write(rows, mode="append", schema_mode="merge" if "extra" in rows else None)

    def overwrite(self, rows):
        self.write(rows, mode="overwrite")
        self.table.create_checkpoint()

    def delete(self, condition):
        self.table.delete(condition)

    @property
    def version(self):
        return f"Delta version {self.table.version()}"


class Iceberg:
    partitions = "/data"

    def __init__(self, place, folder, rows, partition_by=()):
        self.path = f"{place}/table"
        storage = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO", "s3.endpoint": os.environ.get("AWS_ENDPOINT_URL")}
        self.catalog = SqlCatalog("test", uri=f"sqlite:///{folder}/catalog.db", **storage)
        self.catalog.create_namespace_if_not_exists("lake")
        self.table = self.catalog.create_table(f"lake.{uuid.uuid4().hex}", arrow(rows).schema, location=self.path)
        with self.table.update_spec() as spec:
            for name in partition_by:
                spec.add_identity(name)
        self.append(rows)

    def append(self, rows):
        if "extra" in rows:
            self.table.update_schema().add_column("extra", DoubleType()).commit()
        self.table.append(arrow(rows))

    def overwrite(self, rows):
        self.table.overwrite(arrow(rows))

    def delete(self, condition):
        self.table.delete(condition)

    @property
    def version(self):
        return f"Iceberg snapshot {self.table.current_snapshot().snapshot_id}, schema {self.table.schema().schema_id}"


@pytest.fixture(params=["disk", "s3"])
def place(request, space):
    if request.param == "disk":
        return space.folder
    bucket = f"s3://{uuid.uuid4().hex}"
    request.getfixturevalue("s3").mkdir(bucket)
    return bucket


def run(space, path, keep=(), **keys):
    source = {"path": str(path), "group": "user", "item": "item"}
    return space.run(input=source, output={"path": "recs", "keep": list(keep)}, **keys)


def assert_reads(space, path, rows, keep=()):
    report = run(space, path, keep)
    assert report.rows_in == len(rows)
    assert_same_rows(space.result(), expected_top_k(rows.reset_index(drop=True), keep=keep))
    return report


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_only_the_live_rows_are_read(kind, place, space):
    lake = kind(place, space.folder, OTHER, partition_by=["day", "country"])
    lake.overwrite(FRAME)
    lake.delete("item < 30")
    lake.append(OTHER[:40].assign(extra=0.5))
    live = pd.concat([FRAME[FRAME.item >= 30], OTHER[:40].assign(extra=0.5)])

    report = assert_reads(space, lake.path, live, keep=["day", "extra"])
    assert report.snapshots == {lake.path: lake.version}
    assert f"{lake.path}, at {lake.version}" in str(report)
    folder = f"{lake.path}{lake.partitions}/day=2026-01-02"
    assert_reads(space, folder, live[live.day == DAYS[1]])
    assert_reads(space, f"{folder}/country=日本", live[(live.day == DAYS[1]) & (live.country == "日本")])
    assert_reads(space, f"{lake.path}{lake.partitions}/day=*/country=[DF]?", live[live.country.isin(["DE", "FR"])])


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_each_real_folder_gives_just_its_own_rows(kind, space):
    rows = FRAME.assign(shop=["*", "a b", "a+b", "a/b%20", "[a]", None] * 20, at=pd.Timestamp("2026-01-01 10:30:00.5"))
    lake = kind(space.folder, space.folder, rows, partition_by=["shop", "at"])
    shops = []
    for folder in (space.folder / f"table{lake.partitions}").glob("shop=*/at=*"):
        assert run(space, folder, keep=["shop"], top_k="all").rows_in == 20
        shops += space.result().shop.fillna("none").unique().tolist()
    assert sorted(shops) == sorted(rows.shop.fillna("none").unique())


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_a_filter_rules_out_partitions(kind, space):
    lake = kind(space.folder, space.folder, FRAME, partition_by=["day", "country"])
    report = run(space, lake.path, filter="day > '2026-01-01' and country != 'DE' and a > 0")
    passing = FRAME[(FRAME.day > DAYS[0]) & (FRAME.country != "DE") & (FRAME.a > 0)]
    assert_same_rows(space.result(), expected_top_k(passing.reset_index(drop=True)))
    assert (report.rows_in, report.rows_filtered) == (len(FRAME), len(FRAME) - len(passing))
    assert len(hedgerow.Job.load(space.folder / "job.yaml").check().ruled_out) == 6


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_a_commit_makes_the_job_run_again_but_does_not_disturb_a_run(kind, space):
    lake = kind(space.folder, space.folder, FRAME)
    job = hedgerow.Job.load(space.job_file(input={"path": lake.path, "group": "user", "item": "item"}))
    commits = [OTHER]
    job.run(progress=lambda *_: commits and lake.overwrite(commits.pop()))
    assert_same_rows(space.result(), expected_top_k(FRAME))
    assert job.run().status == "published"
    assert_same_rows(space.result(), expected_top_k(OTHER))
    assert job.run().status == "unchanged"


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_two_folders_of_a_table_come_from_one_snapshot(kind, space, monkeypatch):
    lake = kind(space.folder, space.folder, FRAME, partition_by=["day"])
    read_log = lakes._read_log

    def read_and_then_commit(*arguments):
        log = read_log(*arguments)
        lake.overwrite(OTHER)
        return log

    monkeypatch.setattr(lakes, "_read_log", read_and_then_commit)
    folders = [f"{lake.path}{lake.partitions}/day={day}" for day in DAYS]
    cluster = "processes" if kind is Delta else "threads"
    space.run(input={"path": folders, "group": "user", "item": "item"}, run={"cluster": cluster, "workers": 1})
    assert_same_rows(space.result(), expected_top_k(FRAME))


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_a_table_serves_wherever_one_is_read(kind, space):
    lake = kind(space.folder, space.folder, FRAME[["item", "b", "c"]].assign(b=0.0), partition_by=["c"])
    lake.overwrite(FRAME[["item", "b", "c"]])
    narrow = FRAME.drop(columns=["b", "c"])
    space.write(narrow)
    lookups = [{"path": lake.path, "key": "item"}]
    space.run(lookups=lookups)
    assert_same_rows(space.result(), expected_top_k(FRAME))
    assert hedgerow.Ranker({}, lookups=lookups).features(narrow).c.tolist() == FRAME.c.tolist()
    trained = hedgerow.train(
        input={"path": lake.path, "label": "c"}, objective="regression", trees=1, output=space.folder / "m.txt"
    )
    assert trained.rows == len(FRAME)


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_other_ways_into_a_table_are_refused(kind, space):
    lake = kind(space.folder / "lake", space.folder, FRAME, partition_by=["day"])
    file = next((space.folder / "lake").rglob("day=*/*.parquet"))
    (space.folder / "link").symlink_to(file.parent)
    assert run(space, "link").rows_in == len(FRAME) // 2
    for path in file, f"{file.parent}/*.parquet":
        with pytest.raises(hedgerow.DataError, match="name the table, or a key=value folder"):
            run(space, path)
    with pytest.raises(hedgerow.DataError, match=f"reads from an? {kind.__name__} table.*name the table itself"):
        run(space, "lake")
    with pytest.raises(hedgerow.DataError, match="is not partitioned by country"):
        run(space, f"{lake.path}/country=DE")
    with pytest.raises(hedgerow.ConfigError, match=f"inside an? {kind.__name__} table"):
        space.run(input={"path": str(space.write(FRAME)), "item": "item"}, output={"path": f"{lake.path}/day=3"})


@pytest.mark.parametrize(("kind", "package"), [(Delta, "deltalake"), (Iceberg, "pyiceberg.catalog.noop")])
def test_a_missing_library_names_its_extra(kind, package, space, monkeypatch):
    lake = kind(space.folder, space.folder, FRAME)
    reader = kind.__name__.lower()
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"hedgerow.tables.{reader}", raising=False)
    monkeypatch.delattr(f"hedgerow.tables.{reader}", raising=False)
    with pytest.raises(hedgerow.DataError, match=f"`{reader}` extra"):
        run(space, lake.path)


@pytest.mark.parametrize("kind", [Delta, Iceberg])
@pytest.mark.parametrize("content", [b"", b"{}", b'{"cut'])
def test_a_damaged_log_is_refused(kind, content, space):
    lake = kind(space.folder, space.folder, FRAME)
    max((space.folder / "table").rglob("*.json")).write_bytes(content)
    with pytest.raises(hedgerow.DataError, match=f"{kind.__name__} table.*cannot be used"):
        run(space, lake.path)


def commit(lake, *actions):
    """Adds to a Delta log what `deltalake` can read, but not write."""
    entry = f"{lake.path}/_delta_log/{lake.table.version() + 1:020}.json"
    with open(entry, "w") as log:  # noqa: PTH123
        log.writelines(json.dumps(action) + "\n" for action in actions)


def first_action(space, name):
    lines = (space.folder / f"table/_delta_log/{0:020}.json").read_text().splitlines()
    return next(action[name] for action in map(json.loads, lines) if name in action)


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_delta_follows_renamed_columns(mapping, space):
    swapped = FRAME.rename(columns={"b": "price", "price": "b", "user": "who"}).assign(nested=[{"x": 1}] * len(FRAME))
    lake = Delta(space.folder, space.folder, swapped, partition_by=["day"], mapping=mapping)
    metadata = first_action(space, "metaData")
    schema = json.loads(metadata["schemaString"])
    for field in schema["fields"]:
        field["name"] = {"b": "price", "price": "b", "who": "user"}.get(field["name"], field["name"])
    commit(lake, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    assert_reads(space, f"{lake.path}/day=2026-01-01", FRAME[FRAME.day == DAYS[0]], keep=["price"])
    with pytest.raises(hedgerow.HedgerowError, match=r"column 'nested'.*fields within it are renamed"):
        run(space, lake.path, filter="nested.x > 0")


def test_delta_ignores_the_case_of_names(space):
    lake = Delta(space.folder, space.folder, FRAME.rename(columns={"b": "B"}))
    metadata = first_action(space, "metaData")
    commit(lake, {"metaData": metadata | {"schemaString": metadata["schemaString"].replace('"B"', '"b"')}})
    assert_reads(space, lake.path, FRAME)


def test_delta_refuses_deletion_vectors_and_unknown_features(space):
    lake = Delta(space.folder, space.folder, FRAME, partition_by=["day"])
    added = first_action(space, "add")

    def protocol(*features):
        versions = {"minReaderVersion": 3, "minWriterVersion": 7}
        return {"protocol": versions | {"readerFeatures": features, "writerFeatures": features}}

    vector = {"storageType": "p", "pathOrInlineDv": "file:///rows.bin", "offset": 1, "sizeInBytes": 9, "cardinality": 1}
    removed = {"path": added["path"], "dataChange": True}
    commit(lake, protocol("deletionVectors"), {"remove": removed}, {"add": added | {"deletionVector": vector}})
    with pytest.raises(hedgerow.DataError, match="a deletion vector hides some of its rows"):
        run(space, lake.path)
    (other_day,) = {str(day) for day in DAYS} - {added["partitionValues"]["day"]}
    assert run(space, f"{lake.path}/day={other_day}").rows_in == len(FRAME) // 2
    commit(lake, protocol("deletionVectors", "typeWidening"))
    with pytest.raises(hedgerow.DataError, match=r"(?i)typeWidening"):
        run(space, f"{lake.path}/day={other_day}")


def test_iceberg_follows_renamed_and_replaced_columns(space):
    first = FRAME.rename(columns={"b": "price", "price": "b", "user": "who"}).assign(nested=[{"x": 1}] * len(FRAME))
    lake = Iceberg(space.folder, space.folder, first)
    for old, new in ("b", "spare"), ("price", "b"), ("spare", "price"), ("who", "user"), ("nested.x", "y"):
        lake.table.update_schema().rename_column(old, new).commit()
    lake.table.update_schema().delete_column("c").commit()
    lake.table.update_schema().add_column("c", LongType()).commit()
    lake.append(OTHER)
    assert_reads(space, lake.path, pd.concat([FRAME.assign(c=float("nan")), OTHER]), keep=["price"])
    with pytest.raises(hedgerow.HedgerowError, match=r"column 'nested'.*fields within it are renamed"):
        run(space, lake.path, filter="nested.y > 0")


def test_iceberg_reads_added_files_that_lie_elsewhere_and_have_no_ids(space):
    lake = Iceberg(space.folder, space.folder, FRAME.rename(columns={"a": "old"}))
    pq.write_table(arrow(OTHER.rename(columns={"a": "old"})), space.folder / "added.parquet")
    lake.table.add_files([str(space.folder / "added.parquet")])
    lake.table.update_schema().rename_column("old", "a").commit()
    assert_reads(space, lake.path, pd.concat([FRAME, OTHER]))


def test_iceberg_refuses_a_folder_once_some_files_are_partitioned_otherwise(space):
    lake = Iceberg(space.folder, space.folder, FRAME)
    lake.table.update_spec().add_identity("day").commit()
    lake.append(OTHER)
    assert_reads(space, lake.path, pd.concat([FRAME, OTHER]))
    with pytest.raises(hedgerow.DataError, match="is not partitioned by day"):
        run(space, f"{lake.path}/data/day=2026-01-01")


def test_iceberg_refuses_delete_files(space, monkeypatch):
    lake = Iceberg(space.folder, space.folder, FRAME)
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=f"{lake.path}/data/deletes.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=1,
    )
    deletes.spec_id = 0
    # `pyiceberg` deletes by rewriting files, so it has to be made to list a delete file.
    monkeypatch.setattr(ManifestWriterV2, "content", lambda writer: ManifestContent.DELETES)
    with lake.table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(deletes)
    with pytest.raises(hedgerow.DataError, match="a delete file or deletion vector hides"):
        run(space, lake.path)


def test_iceberg_does_not_guess_between_histories_or_read_through_a_copy(space):
    dropped = Iceberg(space.folder, space.folder, OTHER)
    for _ in range(3):
        dropped.append(OTHER)
    lake = Iceberg(space.folder, space.folder, FRAME)
    with pytest.raises(hedgerow.DataError, match="not of one history"):
        run(space, lake.path)
    assert_reads(space, lake.table.metadata_location, FRAME)
    shutil.copytree(lake.path, space.folder / "copy")
    with pytest.raises(hedgerow.DataError, match="it is a copy"):
        run(space, lake.table.metadata_location.replace("/table/", "/copy/"))
