"""Every spilled row reaches its bucket, once and in order, in a number of requests that follows the input's size."""

import numpy as np
import pyarrow as pa
import pytest

from hedgerow.cluster import combining, exchange
from hedgerow.cluster.runner import Runner
from hedgerow.cluster.threads import Threads
from hedgerow.errors import PlatformError
from hedgerow.publishing.staging import Stage
from hedgerow.tables.urls import Url

ROWS_A_SPILL = 400


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """With limits at which a spill has some thirty chunks, and a piece should be at least a quarter of a spill."""
    monkeypatch.setattr(exchange, "CHUNK_BYTES", 100)
    monkeypatch.setattr(exchange, "LEAST_CHUNK_COLUMN_BYTES", 0)
    monkeypatch.setattr(exchange, "BUCKET_BYTES", 12_000)
    monkeypatch.setattr(exchange, "HELD_BYTES", 16_000)
    monkeypatch.setattr(combining, "LEAST_LOCAL_PIECE_BYTES", 2500)
    monkeypatch.setattr("hedgerow.publishing.staging.sync", lambda path: None)
    return Stage(tmp_path, "run", {})


@pytest.fixture
def reads(monkeypatch):
    """The name of the file in each request for a part of one."""
    names = []
    read_into = Stage.read_into

    def recorded(stage, buffer, name, start):
        names.append(name)
        read_into(stage, buffer, name, start)

    monkeypatch.setattr(Stage, "read_into", recorded)
    return names


def random_slots(spill_count):
    return np.random.default_rng(0).integers(0, exchange.SLOTS, (spill_count, ROWS_A_SPILL))


def spills_of(slots, stage):
    """Spills the numbers of the rows, one spill for each line of slots."""
    numbers = np.arange(slots.size).reshape(slots.shape)
    return [
        exchange.spill(pa.table({"row": numbers[line]}), slots[line], stage, f"{line:03}") for line in range(len(slots))
    ]


def assert_each_bucket_has_its_rows(buckets, slots, stage):
    slots = slots.ravel()
    for bucket in buckets:
        rows = np.array([row for table in exchange.read_bucket(bucket, stage) for row in table["row"].to_pylist()], int)
        expected = np.flatnonzero((slots >= bucket.first_slot) & (slots <= bucket.last_slot))
        # Only rows with the same slot need keep their order.
        np.testing.assert_array_equal(
            rows[np.argsort(slots[rows], kind="stable")], expected[np.argsort(slots[expected], kind="stable")]
        )


@pytest.mark.parametrize(
    "arrange",
    [
        lambda slots: slots,
        lambda slots: np.sort(slots, axis=None).reshape(slots.shape),
        lambda slots: np.where(slots % 2, slots, 12345),
        lambda slots: slots >> 29 << 29,
        lambda slots: np.where(slots % 2, 0, exchange.SLOTS - 1),
    ],
    ids=["shuffled", "sorted", "one heavy slot", "few slots", "the ends"],
)
def test_rows_reach_their_buckets_in_order(arrange, stage):
    slots = arrange(random_slots(40))
    buckets = combining.hashed_buckets(spills_of(slots, stage), Runner(Threads(2), stage, None))
    assert len(buckets) > 20
    assert_each_bucket_has_its_rows(buckets, slots, stage)


def test_requests_grow_about_as_the_input_does(stage, reads):
    requests = []
    for spill_count in 32, 128:
        reads.clear()
        slots = random_slots(spill_count)
        buckets = combining.hashed_buckets(spills_of(slots, stage), Runner(Threads(1), stage, None))
        assert_each_bucket_has_its_rows(buckets, slots, stage)
        requests.append(len(reads))
    assert requests[1] < 6 * requests[0]  # without combining there would be 16 times as many


def test_large_pieces_are_read_directly_in_one_request_each(stage, reads):
    slots = random_slots(3)
    spills = spills_of(slots, stage)
    buckets = combining.hashed_buckets(spills, Runner(Threads(1), stage, None))
    assert_each_bucket_has_its_rows(buckets, slots, stage)
    assert reads == [spill.name for spill in spills] * len(buckets)


def test_rerun_takes_over_combined_spills_only_if_their_rows_are_the_same(stage):
    slots = random_slots(40)
    buckets = combining.hashed_buckets(spills_of(slots, stage), Runner(Threads(1), stage, None))

    rerun = Runner(Threads(1), stage, None)
    assert combining.hashed_buckets(spills_of(slots, stage), rerun) == buckets
    assert rerun.tasks_reused

    slots = slots[::-1]  # the same names and sizes, with other rows
    buckets = combining.hashed_buckets(spills_of(slots, stage), Runner(Threads(1), stage, None))
    assert_each_bucket_has_its_rows(buckets, slots, stage)


@pytest.mark.parametrize("entry_length", [1, 10_000])  # a long dictionary is not kept with the index
@pytest.mark.parametrize("is_remote", [False, True])
def test_nested_dictionary_comes_with_each_piece(is_remote, entry_length, stage):
    if is_remote:
        stage = Stage(Url.parse(f"memory://staging/{stage.folder.name}"), "run", {})
    tags = pa.array([str(row % 3) * entry_length for row in range(100)]).dictionary_encode()
    rows = pa.table({"tags": pa.ListArray.from_arrays(range(101), tags)})
    spill = exchange.spill(rows, np.arange(100), stage, "rows")
    assert len(spill.header) < 1000
    (piece,) = exchange.read_bucket(exchange.Bucket(0, 60, 79, [spill]), stage)
    assert piece.to_pylist() == rows[60:80].to_pylist()


def test_truncated_spill_is_an_error(stage):
    (spill,) = spills_of(random_slots(1), stage)
    path = stage.folder / spill.name
    path.write_bytes(path.read_bytes()[: spill.bounds[-2]])
    with pytest.raises(PlatformError, match="shorter"):
        list(exchange.read_bucket(exchange.Bucket(0, 0, exchange.SLOTS - 1, [spill]), stage))
