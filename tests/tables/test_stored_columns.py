"""A column is read rightly whatever its name or encoding, and its statistics are used only where they are sound."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hedgerow
from hedgerow.errors import Problems
from hedgerow.tables.batches import read_batches
from hedgerow.tables.footers import KeyRange
from hedgerow.tables.partitions import Piece
from hedgerow.tables.stored import open_table
from tests.support.commands import command
from tests.support.jobs import assert_same_rows, candidates, expected_top_k


def footers_of(path, group=None):
    return open_table([path], group, {}, Problems()).footers


def read(path, row_groups, columns):
    piece = Piece(footers_of(path)[0].file, row_groups)
    return pa.Table.from_batches(read_batches([piece], columns, (), {})).to_pydict()


def key_ranges(path):
    return [part.keys for footer in footers_of(path, "user") for part in footer.row_groups]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_category_in_any_encoding(encoding, space):
    frame = candidates([20] * 10)
    space.write(frame, use_dictionary=False, column_encoding={"country": encoding})
    space.run()
    assert_same_rows(space.result(), expected_top_k(frame))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (pa.array([1, 2**32 - 1], pa.uint32()), KeyRange(1, 2**32 - 1)),
        (pa.array([1, 2**64 - 1], pa.uint64()), KeyRange(1, 2**64 - 1)),
        (pa.array([-1, 1], pa.int8()), KeyRange(-1, 1)),
        (pa.array(["é", "a"], pa.string_view()), KeyRange(b"a", "é".encode())),
        (pa.array(["é", "a"]).dictionary_encode(), KeyRange(b"a", "é".encode())),
        (pa.array([None], pa.int64()), None),
        (pa.array([1, 2], pa.duration("s")), None),
        (pa.array([1, 2], pa.time32("s")), None),
        (pa.array([1, 2], pa.timestamp("ns")), None),
        (pa.array([1, 2], pa.date32()), None),
        (pa.array([Decimal("-1.5"), Decimal("2.5")]), None),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), None),
        (pa.array([0.5, np.nan]), None),
        (pa.array([True, False]), None),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_footer_and_keys_give_the_same_range(keys, expected, space):
    assert key_ranges(space.write(pa.table({"user": keys}), store_decimal_as_integer=True)) == [expected]
    assert KeyRange.of(keys) == expected


@pytest.mark.parametrize(("other", "are_used"), [(pa.uint8(), True), (pa.decimal128(30), False), (pa.string(), False)])
def test_ranges_are_used_only_if_all_files_agree_in_kind(other, are_used, space):
    space.write(pa.table({"user": [1, 2]}), "a.parquet")
    space.write(pa.table({"user": pa.array([2, 10]).cast(other)}), "b.parquet")
    assert key_ranges(space.folder / "in") == ([KeyRange(1, 2), KeyRange(2, 10)] if are_used else [None, None])


def test_duration_as_the_group(space, shrink):
    frame = candidates([30] * 20)
    frame["user"] = frame.user.astype("timedelta64[s]")
    space.write(frame, row_group_size=70)
    shrink()
    space.run()
    assert_same_rows(space.result(), expected_top_k(frame))


@pytest.mark.parametrize("columns", [["user"], ["user", "text"]])
def test_range_index_of_any_row_groups(columns, space, shrink):
    frame = pd.DataFrame({"text": list("abcdefghij")}, pd.RangeIndex(100, 70, -3, name="user"))
    path = space.write(pa.Table.from_pandas(frame), row_group_size=3)
    shrink(batch_rows=4)
    assert read(path, [1, 3], columns) == frame.reset_index().iloc[[3, 4, 5, 9]][columns].to_dict("list")
    assert key_ranges(path) == [(94, 100), (85, 91), (76, 82), (73, 73)]


def test_range_index_as_the_item_and_a_lookups_key(space, shrink):
    frame = candidates([30] * 20).assign(item=np.arange(5, 605))
    indexed = frame.drop(columns="item").set_axis(pd.RangeIndex(5, 605, name="item"))
    space.write(pa.Table.from_pandas(indexed.drop(columns="a")), row_group_size=70)
    indexed[["a"]][::-1].to_parquet(space.folder / "items.parquet", row_group_size=50)
    assert pq.read_schema(space.folder / "items.parquet").names == ["a"]
    shrink()
    space.run(lookups=[{"path": "items.parquet", "key": "item"}])
    assert_same_rows(space.result(), expected_top_k(frame))

    assert command("partition", space.folder / "in", space.folder / "grouped", "--group", "user").exit_code == 0
    assert pd.read_parquet(space.folder / "grouped").item.tolist() == frame.item.tolist()


def test_range_index_that_does_not_fit_the_rows_is_no_column(space):
    frame = candidates([30]).drop(columns="item").rename_axis("item")
    space.write(pa.Table.from_pandas(frame).slice(10))
    with pytest.raises(hedgerow.DataError, match=r"'item' .* is missing"):
        space.run()


@pytest.mark.parametrize(("source", "names"), [({}, "x"), ({"features": ["x", "id"]}, "x id")])
def test_range_index_is_a_feature_only_when_named(source, names, space):
    frame = pd.DataFrame({"x": np.arange(200) % 7, "y": np.arange(200.0)}).rename_axis("id")
    space.train(pa.Table.from_pandas(frame), "regression", source, trees=1)
    assert f"\nfeature_names={names}\n" in (space.folder / "model.txt").read_text()


@pytest.mark.parametrize("name", ["a", "a.b", ".pred"])
def test_name_with_a_dot_is_not_a_path(name, space):
    table = pa.table({"a": [{"b": 1, "c": 2}], "a.b": [3], ".pred": ["four"], "pred": [5]})
    assert read(space.write(table), [0], [name]) == table.select([name]).to_pydict()


def test_partition_by_a_name_with_a_dot(space):
    space.write(pa.table({".user": [2, 1, 3], "user": [3, 2, 1]}))
    assert command("partition", space.folder / "in", space.folder / "grouped", "--group", ".user").exit_code == 0
    (path,) = (space.folder / "grouped").glob("*.parquet")
    assert pq.ParquetFile(path).read().to_pydict() == {".user": [1, 2, 3], "user": [2, 3, 1]}
