"""`Ranker` and `predict` on Polars LazyFrames."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hedgerow
from tests.support.catalogues import users_and_items
from tests.support.exact import assert_same_bits
from tests.support.jobs import booster, candidates, trainer_scores

FRAME = pl.from_pandas(candidates([20] * 10)).with_columns(pl.col("country").cast(pl.Categorical))
USERS, ITEMS = map(pl.from_pandas, users_and_items(8, 30))


def ranker(**options):
    return hedgerow.Ranker({"click": hedgerow.load_model(booster(), raw=True)}, **options)


def with_unreadable_column(frame, name="unreadable"):
    """A LazyFrame with one more column, which fails if it is ever collected."""

    def fail(_):
        raise AssertionError("a column that nothing needs was collected")

    return frame.lazy().with_columns(pl.first().map_batches(fail, pl.Int8, is_elementwise=True).alias(name))


CALLS = {
    "score": lambda ranker, frame: ranker.score(frame),
    "features": lambda ranker, frame: ranker.features(frame),
    "top_k": lambda ranker, frame: ranker.top_k(frame, 3, "user", "item", keep=["country", "price"]),
    "lists": lambda ranker, frame: ranker.top_k(frame, 3, "user", "item", shape="lists"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME, {}),
        (FRAME, {"filter": "price > 1", "derive": {"half": "price / 2"}}),
        (FRAME.clear(), {}),
        (USERS, {"catalogue": {"table": ITEMS, "key": {"shop": "sold_at"}}}),
    ],
    ids=["plain", "filtered", "empty", "catalogue"],
)
def test_a_lazy_frame_gives_what_its_rows_would(call, frame, options):
    eager = call(ranker(**options), frame)
    lazy = call(ranker(**options), with_unreadable_column(frame)).drop("unreadable", strict=False)
    assert lazy.collect_schema() == eager.schema
    for engine in "in-memory", "streaming":
        assert_frame_equal(lazy.collect(engine=engine), eager, check_exact=True)


@pytest.mark.parametrize("call", ["score", "top_k"])
def test_later_steps_of_the_query_apply_to_the_result(call):
    def later(frame):
        return frame.filter(pl.col("price") > 1).select("item", "score").head(7)

    assert_frame_equal(later(CALLS[call](ranker(), FRAME.lazy())).collect(), later(CALLS[call](ranker(), FRAME)))


def test_scores_stay_with_their_rows_in_whatever_order_the_query_gives_them():
    shuffled = FRAME.lazy().sort(pl.int_range(pl.len()).shuffle())
    scored = ranker().score(shuffled).collect()
    assert_same_bits(scored["score"].to_numpy(), trainer_scores(scored.to_pandas().astype({"country": str})))


def test_errors_in_the_schema_come_at_once_and_those_in_the_rows_on_collecting():
    with pytest.raises(hedgerow.DataError, match=r"'a' .* is missing"):
        ranker().score(FRAME.lazy().drop("a"))
    with pytest.raises(hedgerow.ConfigError, match="already has a column 'score'"):
        ranker().score(FRAME.lazy().with_columns(score=1))
    for call in "score", "top_k":
        query = CALLS[call](ranker(), FRAME.lazy().with_columns(country=pl.lit("ZZ")))
        with pytest.raises(hedgerow.DataError, match="none of the 200 values of column 'country'"):
            query.collect()


def test_lazy_tables():
    def best(given):
        tables = {
            "catalogue": given(ITEMS.select("item", "b"), "x"),
            "lookups": [{"table": given(ITEMS.select("item", "c", "price"), "y"), "key": "item"}],
            "exclude": [{"table": given(ITEMS.head(27), "z"), "key": "item"}],
        }
        made = ranker(**tables)
        made.top_k(USERS, 1, "user", "item")  # the next call needs one more column
        fallback = {"items": given(pl.DataFrame({"item": [98, 99]}), "w")}
        return made.top_k(USERS, 4, "user", "item", keep=["price"], fallback=fallback)

    assert_frame_equal(best(with_unreadable_column), best(lambda table, _: table), check_exact=True)


def test_predict_collects_only_the_features():
    model = hedgerow.load_model(booster(), raw=True, rename={"a": "^a.*$"})
    lazy = with_unreadable_column(FRAME.rename({"a": "^a.*$"}))
    assert_same_bits(model.predict(lazy), trainer_scores(candidates([20] * 10)))
