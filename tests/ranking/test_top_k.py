"""A job's result equals LightGBM and a plain sort, on every layout of its input."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client

import hedgerow
from hedgerow.cluster import exchange
from hedgerow.cluster.processes import LOOPBACK
from tests.support.jobs import assert_same_rows, booster, candidates, expected_top_k, plain_top_k, trainer_scores


@pytest.mark.parametrize("seed", range(40))
def test_random_layouts(seed, space, shrink):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, rng.choice([3, 30, 100]), rng.integers(1, 50))
    sizes[rng.integers(len(sizes))] += rng.choice([0, 1500])
    frame = candidates(sizes, seed)
    frame["item"] %= rng.choice([7, len(frame)])  # repeated pairs, whose ties the kept column settles
    if rng.random() < 0.4:
        frame = frame.assign(user="ü" + frame.user.astype(str), item=frame.item.astype(str))
    order = [frame.user, frame.user.map(hash), rng.random(len(frame)), frame.index + rng.normal(0, 30, len(frame))]
    frame = frame.iloc[np.argsort(np.asarray(order[seed % 4]), kind="stable")[:: rng.choice([1, -1])]]
    cuts = np.sort(rng.integers(0, len(frame), rng.integers(6)))
    space.write_split(frame, cuts, row_group_size=int(rng.integers(10, 400)), write_statistics=rng.random() < 0.8)
    shrink(rng.integers(30, 600), int(rng.integers(20, 500)), rng.integers(2000, 20_000), rng.choice([600, 1 << 20]))
    k = int(rng.choice([1, 3, 20, 10_000]))

    report = space.run(top_k=k, output={"path": "recs", "keep": ["price"]}, run={"workers": int(rng.integers(1, 4))})

    expected = expected_top_k(frame, k, ["price"])
    assert_same_rows(space.result(), expected)
    assert (report.rows_in, report.rows_out, report.users) == (len(frame), len(expected), len(sizes))


def test_grouped_input_exchanges_only_the_users_on_a_border(space, shrink, monkeypatch):
    spilled, spill = [], exchange.spill
    monkeypatch.setattr(
        exchange, "spill", lambda rows, *rest: spilled.extend(rows["user"].to_pylist()) or spill(rows, *rest)
    )
    shrink(partition_rows=100)
    frame = candidates([20] * 30)
    space.write_split(frame, [200, 410])
    space.run()
    assert spilled == [frame.user[410]] * 6
    assert_same_rows(space.result(), expected_top_k(frame))


@pytest.mark.parametrize("heavy_rows", [16, 2000])
def test_shuffled_rows_are_thinned_before_the_exchange_only_if_many_would_go(heavy_rows, space, shrink, monkeypatch):
    spilled, spill = [], exchange.spill
    monkeypatch.setattr(exchange, "spill", lambda rows, *rest: spilled.append(len(rows)) or spill(rows, *rest))
    monkeypatch.setattr("hedgerow.ranking.steps.keys.FEWEST_SHUFFLED_ROWS", 0)
    shrink(partition_rows=1000, batch_rows=5000, bucket_bytes=50_000)
    frame = candidates([16] * 200 + [heavy_rows]).sample(frac=1, random_state=0)
    space.write_split(frame, [len(frame) // 2])
    space.run(top_k=12)
    if heavy_rows == 16:
        assert sum(spilled) == len(frame)
    else:
        assert sum(spilled) < len(frame) - heavy_rows / 2  # rows that tie with the last of the best may stay
    assert_same_rows(space.result(), expected_top_k(frame, 12))


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (pa.int8(), int),
        (pa.uint64(), lambda user: 2**63 + user),
        (pa.float64(), lambda user: user / 2),
        (pa.string(), str),
        (pa.string_view(), str),
        (pa.dictionary(pa.int32(), pa.string()), str),
        (pa.binary(), lambda user: bytes([200 + user])),
        (pa.uuid(), lambda user: uuid.UUID(int=user + 9).bytes),
        (pa.date32(), lambda user: datetime.date(2026, 1, user + 9)),
        (pa.timestamp("us", "UTC"), lambda user: user),
        (pa.decimal128(20, 0), decimal.Decimal),
    ],
)
def test_keys_keep_their_type(kind, make, space, shrink):
    shrink(partition_rows=50)
    frame = candidates([25] * 8).sample(frac=1, random_state=0)
    table = pa.table(frame).set_column(0, "user", pa.array(map(make, frame.user.tolist()), kind))
    space.write(table, row_group_size=60)
    space.run()
    result, expected = pq.read_table(space.output), expected_top_k(frame)
    assert result.schema.field("user").type == kind
    users = pa.array(map(make, expected.user.tolist()), kind).to_pylist()
    ours = zip(*(result[name].to_pylist() for name in ("user", "item", "rank")), strict=True)
    assert sorted(ours) == sorted(zip(users, expected.item, expected["rank"], strict=True))


def test_several_models_and_a_column_in_the_score(space):
    booster("regression").save_model(space.folder / "value.txt")
    booster("multiclass").save_model(space.folder / "topic.txt")
    frame = candidates([40] * 20)
    space.write(frame.rename(columns={"a": "clicks"}))
    options = {"raw": True, "rename": {"a": "clicks"}}
    models = {name: {"path": f"{name}.txt", **options} for name in ("click", "topic", "value")}
    models["topic"]["output"] = 2
    space.run(models=models, score="-click + 2 * (topic - value) / price")
    click, topic, value = (trainer_scores(frame, name) for name in ("binary", "multiclass", "regression"))
    score = -click + 2 * (topic[:, 2] - value) / frame.price
    scored = frame[["user", "item"]].assign(score=score, click=click, topic=topic[:, 2], value=value)
    assert_same_rows(space.result(), plain_top_k(scored, 3))


def test_without_top_k_every_row_is_scored_in_the_input_order(space, shrink):
    shrink(partition_rows=50)
    frame = candidates([30] * 40).sample(frac=1, random_state=0, ignore_index=True)
    space.write_split(frame, range(100, 1200, 100), row_group_size=70)  # part-10 comes after part-9
    report = space.run(top_k=None, input={"path": "in"}, output={"path": "recs", "keep": ["item"]})
    scores = trainer_scores(frame)
    assert_same_rows(
        pd.read_parquet(space.output), pd.DataFrame({"score": scores, "click": scores, "item": frame.item})
    )
    assert report.users is None


def test_score_of_minus_infinity_ranks_last_and_plus_infinity_fails(space):
    space.write(candidates([4]).assign(item=range(4), price=[1, 0, 2, 0]))
    space.run(score="log(price)")
    assert space.result().item.tolist() == [2, 0, 1]
    with pytest.raises(hedgerow.DataError, match=r"score is infinite where user is -3, item is 1, .*price is 0"):
        space.run(score="1 / price")


def test_repeated_pair_is_ranked_once_by_its_best_row(space):
    space.write(candidates([6]).assign(item=[7, 7, 7, 8, 9, 7], price=[9, 8, 7, 2, 1, 9]))
    space.run(score="price", top_k=2)
    assert space.result()[["item", "score"]].to_numpy().tolist() == [[7, 9], [8, 2]]
    fates = hedgerow.Job.load(space.folder / "job.yaml").explain(-3)["fate"].to_pylist()
    assert fates == ["kept", *["repeats its item"] * 3, "kept", "below the top k"]


@pytest.mark.parametrize("name", [".pred", "fate", "nº", "a.b"])
def test_odd_name_is_just_a_name(name, space):
    space.write(candidates([3]).assign(item=range(3), no=0, **{name: [1, 3, 2]}))
    space.run(score=name if name.isidentifier() else f"col('{name}')", output={"path": "recs", "keep": [name]})
    assert space.result().item.tolist() == [1, 2, 0]
    assert hedgerow.Job.load(space.folder / "job.yaml").explain(-3)[name].to_pylist() == [3, 2, 1]


def test_explain_finds_a_user_who_is_named_by_a_lookup(space):
    frame = candidates([3, 4])
    space.write(frame.drop(columns="user"))
    space.write(frame[["item", "user"]], "../owners.parquet")
    job = space.job_file(lookups=[{"path": "owners.parquet", "key": "item"}])
    assert sorted(hedgerow.Job.load(job).explain(-2)["item"].to_pylist()) == sorted(frame.item[3:])


def test_current_client_is_used(space, shrink, caplog):
    shrink()
    frame = candidates([30] * 40).sample(frac=1, random_state=0)
    space.write_split(frame, [300, 700])
    with Client(n_workers=2, threads_per_worker=1, **LOOPBACK), caplog.at_level("INFO", "hedgerow"):
        space.run()
        assert "the current Dask client" in caplog.text
        with pytest.raises(hedgerow.DataError, match="NaN"):
            space.run(score="click + b")
    assert_same_rows(space.result(), expected_top_k(frame))
