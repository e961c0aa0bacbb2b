"""Many small files or row groups are read in few batches, and a large footer is parsed once."""

import datetime
import os
import threading
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hedgerow.errors import DataError, Problems
from hedgerow.tables import opening
from hedgerow.tables.batches import BatchReader
from hedgerow.tables.hive import HIVE_NULL
from hedgerow.tables.listing import InputFile
from hedgerow.tables.partitions import pieces_within
from hedgerow.tables.stored import open_table
from hedgerow.tables.urls import Url
from hedgerow.values.arrays import plain
from tests.support.jobs import assert_same_rows, candidates, expected_top_k
from tests.support.object_storage import s3  # noqa: F401


def batches_in(space, columns, categories=(), types=None, **options):
    footers = open_table([space.folder / "in"], None, types or {}, Problems()).footers
    reader = BatchReader(columns, categories, types or {}, **options)
    return [rows.batch for rows in reader.read(pieces_within(footers, None))]


def values_in(batches, name):
    return [value for batch in batches for value in batch[name].to_pylist()]


def test_small_files_are_joined_in_order_with_their_hive_keys_and_dictionaries(space):
    for day in range(12):
        space.write(pa.table({"row": [2 * day, 2 * day + 1], "word": ["same", f"w{day}"]}), f"day={day}/rows.parquet")

    batches = batches_in(space, ["row", "word", "day"], categories=["word"], types={"day": "int"})

    assert len(batches) == 1
    assert values_in(batches, "row") == list(range(24))
    assert values_in(batches, "day") == [row // 2 for row in range(24)]
    assert values_in(batches, "word") == [word for day in range(12) for word in ("same", f"w{day}")]


def test_hive_keys_as_categories_and_as_declared_dates(space):
    for row, (day, shop) in enumerate([("2026-01-01", "a"), ("2026-01-02", HIVE_NULL), ("2026-01-03", "b")]):
        space.write(pa.table({"row": [row, row]}), f"day={day}/shop={shop}/rows.parquet")

    batches = batches_in(space, ["row", "day", "shop"], categories=["shop"], types={"day": "date"})

    assert values_in(batches, "shop") == ["a", "a", None, None, "b", "b"]
    assert values_in(batches, "day") == [datetime.date(2026, 1, day) for day in (1, 1, 2, 2, 3, 3)]


def test_joined_batches_keep_within_the_bytes_asked_for(space):
    for part, rows in enumerate(np.split(np.arange(2000), 20)):
        space.write(pa.table({"row": rows}), f"part-{part}.parquet")
    batches = batches_in(space, ["row"], most_bytes=4500)
    assert [len(batch) for batch in batches] == [500] * 4


def test_files_that_differ_in_type_or_order_of_columns_are_each_read_as_they_are(space):
    seconds = pa.array([3], pa.duration("s"))  # Parquet stores this as it does an int64
    space.write(pa.table({"a": [1], "b": [10]}), "part-0.parquet")
    space.write(pa.table({"b": [20], "a": [2]}), "part-1.parquet")
    space.write(pa.table({"b": [30], "a": seconds}), "part-2.parquet")
    space.write(pa.table({"b": [40], "a": [4.5]}), "part-3.parquet")
    assert values_in(batches_in(space, ["a"]), "a") == [1, 2, seconds[0].as_py(), 4.5]


def test_files_that_differ_only_in_field_ids_do_not_share_a_schema(space):
    for field_id in b"1", b"2":
        schema = pa.schema([pa.field("a", pa.int64(), metadata={b"PARQUET:field_id": field_id})])
        path = space.write(pa.table({"a": [1]}, schema), store_schema=False)
        reader, footer = opening.open_afresh(InputFile.at(path))
        reader.close()
        assert footer.schema.field("a").metadata[b"PARQUET:field_id"] == field_id


def test_categories_that_would_overflow_their_codes_are_not_joined(space):
    words = [f"w{number}" for number in range(300)]
    for part in range(3):
        space.write(pd.DataFrame({"word": pd.Categorical(words[100 * part :][:100])}), f"part-{part}.parquet")
    assert values_in(batches_in(space, ["word"]), "word") == words


@pytest.mark.parametrize("types", [{}, {"text": "string"}])
def test_joining_does_not_hide_long_entries_of_dictionaries(types, space, monkeypatch):
    monkeypatch.setattr("hedgerow.tables.batches.VARYING_BYTES", 50_000)
    for part in range(10):
        space.write(pa.table({"text": pa.array(["x" * 1000] * 120).dictionary_encode()}), f"part-{part}.parquet")
    batches = batches_in(space, ["text"], types=types)
    assert sum(map(len, batches)) == 1200
    assert max(plain(batch["text"]).nbytes for batch in batches) < 52_000


def test_error_in_a_joined_batch_names_its_own_file(space):
    frame = candidates([10] * 8).astype({"item": "Int64"})
    frame.loc[55, "item"] = None
    space.write_split(frame, range(10, 80, 10))
    with pytest.raises(DataError, match=r"scoring [^,]*part-5\.parquet: the key column 'item' holds a null"):
        space.run()


@pytest.fixture
def parsed_inputs(monkeypatch):
    """Counts every footer as large, and lists the file each time that an input's is parsed."""
    parsed = []
    open_reader = opening.open_reader

    def recorded(file, metadata=None):
        if metadata is None:
            parsed.append(file.path.name)
        return open_reader(file, metadata)

    monkeypatch.setattr(opening, "LARGE_FOOTER_BYTES", 0)
    monkeypatch.setattr(opening, "open_reader", recorded)
    return parsed


def test_tasks_that_share_a_file_parse_its_footer_once(space, shrink, parsed_inputs):
    shrink(partition_rows=50)
    frame = candidates([10] * 30)
    space.write(frame, row_group_size=10)
    space.run()
    assert parsed_inputs == ["part-0.parquet"]
    assert_same_rows(space.result(), expected_top_k(frame))


def test_remembered_footer_is_not_used_for_a_file_of_the_same_size_and_time(space, parsed_inputs):
    path = space.write(pa.table({"a": [1], "b": [2]}))
    written = path.stat()
    assert values_in(batches_in(space, ["a"]), "a") == [1]

    space.write(pa.table({"b": [1], "a": [2]}))
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))

    assert path.stat().st_size == written.st_size
    assert values_in(batches_in(space, ["a"]), "a") == [2]


@pytest.fixture
def remote_pieces(s3, space):  # noqa: F811
    """Twenty files on S3, each of which holds its own number."""
    bucket = uuid.uuid4().hex
    s3.mkdir(bucket)
    for part in range(20):
        s3.put_file(str(space.write(pa.table({"part": [part]}))), f"{bucket}/part-{part}.parquet")
    return pieces_within(open_table([Url.parse(f"s3://{bucket}")], None, {}, Problems()).footers, None)


def test_small_remote_files_are_each_fetched_once_and_side_by_side(remote_pieces, monkeypatch):
    fetched = []
    four_at_once = threading.Barrier(4, timeout=20)
    read_bytes = Url.read_bytes

    def recorded(url, *bounds):
        fetched.append(url)
        four_at_once.wait()
        return read_bytes(url, *bounds)

    monkeypatch.setattr(Url, "read_bytes", recorded)
    batches = [rows.batch for rows in BatchReader(["part"], (), {}).read(remote_pieces)]
    assert values_in(batches, "part") == list(range(20))
    assert len(fetched) == 20


def test_small_remote_file_that_changes_while_it_is_fetched_is_refused(remote_pieces, monkeypatch):
    read_bytes = Url.read_bytes

    def replaced_first(url, *bounds):
        if url.name == "part-7.parquet":
            url.write_bytes(read_bytes(url.parent / "part-8.parquet"))
        return read_bytes(url, *bounds)

    monkeypatch.setattr(Url, "read_bytes", replaced_first)
    with pytest.raises(DataError, match=r"part-7\.parquet changed during the run"):
        list(BatchReader(["part"], (), {}).read(remote_pieces))
