"""`Model.predict` on each kind of data."""

import pickle

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost

import hedgerow
from hedgerow.features import extractor
from hedgerow.features.categories import CategoryCoder
from tests.support.exact import assert_same_bits
from tests.support.jobs import booster, candidates, trainer_scores

FRAME = candidates([700])


@pytest.fixture
def model(space):
    return hedgerow.load_model(space.folder / "click.txt", raw=True)


def fit(frame, labels, path, **dataset):
    options = {"verbose": -1, "min_data_per_group": 5, "num_threads": 1}
    trained = lightgbm.train(options, lightgbm.Dataset(frame, labels, **dataset), 10)
    trained.save_model(path)
    return trained


def in_small_chunks(frame):
    table = pa.table(frame)
    return pa.concat_tables(table.slice(first, 33) for first in range(0, len(table), 33))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame[frame.columns[::-1]].assign(other=object()),
        lambda frame: frame.astype({"country": "category", "a": "int8", "b": "Float64", "c": "Int64"}),
        lambda frame: frame.astype({"country": object, "a": "float16", "c": "uint64"}),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        pa.table,
        pa.RecordBatch.from_pandas,
        in_small_chunks,
        lambda frame: pa.table(pd.concat([frame[:5], frame])).slice(5),
        pl.from_pandas,
        lambda frame: dd.from_pandas(frame[frame.columns[::-1]], 3),
        lambda frame: frame.set_index(["a", "country"]),
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("country").cast(pl.Categorical)),
    ],
)
def test_frames_bind_by_name_and_value(convert, model):
    assert_same_bits(model.predict(convert(FRAME)), trainer_scores(FRAME))


@pytest.mark.parametrize(
    "convert",
    [
        np.ascontiguousarray,
        np.asfortranarray,
        np.ma.masked_invalid,
        lambda rows: rows.astype(">f8"),
        lambda rows: rows.astype(object),
        lambda rows: np.repeat(rows, 2, axis=0)[::2],
        np.ndarray.tolist,
    ],
)
def test_arrays_bind_by_position_and_hold_codes(convert, model):
    rows = FRAME.assign(country=FRAME.country.astype("category").cat.codes)[model.features].to_numpy(float)
    assert_same_bits(model.predict(convert(rows)), trainer_scores(FRAME))


@pytest.mark.parametrize("threads", [None, 1, 3])
def test_slices_and_threads_change_nothing(threads, model, monkeypatch):
    monkeypatch.setattr(extractor, "MOST_BATCH_ROWS", 100)
    assert_same_bits(model.predict(FRAME, threads=threads), trainer_scores(FRAME))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "uint16", "int32", "int64", "uint64"])
def test_numbers_are_found_however_a_frame_lays_them_out(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(extractor, "MOST_BATCH_ROWS", 128)
    rows = np.random.default_rng(0).integers(100, size=(300, 6)).astype(dtype)
    frame = pd.DataFrame(rows, columns=list("uvwxyz"), copy=False)
    features = frame[list("zvx")].astype(float)
    expected = fit(features, features.sum(axis=1), tmp_path / "model.txt").predict(features)
    model = hedgerow.load_model(tmp_path / "model.txt")
    layouts = [
        frame,
        frame.copy(),
        frame[list("zyxwvu")],
        frame.astype({"v": "float64"}),
        frame.astype({"x": "float64"}),
        frame.assign(x=frame.x.copy(), z=frame.z.copy()),
        pa.table(frame),
        frame[list("zvx")].to_numpy(),
    ]
    for layout in layouts:
        assert_same_bits(model.predict(layout), expected)
        assert_same_bits(model.predict(layout[:0]), expected[:0])
    assert_same_bits(model.predict(frame[::-2]), expected[::-2].copy())


def test_frame_that_is_changed_between_calls_is_read_afresh(model):
    frame = FRAME.copy()
    model.predict(frame)
    frame["a"] = frame.a[::-1].to_numpy()
    frame.loc[:100, "b"] = 0.25
    assert_same_bits(model.predict(frame), trainer_scores(frame))
    frame.columns = [{"a": "b", "b": "a"}.get(name, name) for name in frame.columns]
    assert_same_bits(model.predict(frame), trainer_scores(frame))


def test_nulls_in_a_sliced_integer_column(model):
    frame = FRAME.assign(c=FRAME.c.where(FRAME.a > 1))
    table = pa.table(frame.astype({"c": "Int32"})).slice(3)
    assert_same_bits(model.predict(table), trainer_scores(frame[3:]))


def test_dictionary_is_coded_once_until_it_changes(model, monkeypatch):
    coded = []
    codes = CategoryCoder.codes
    monkeypatch.setattr(CategoryCoder, "codes", lambda coder, values: coded.append(values) or codes(coder, values))
    first = FRAME.assign(country=FRAME.country.fillna("FR").astype("category"))
    second = first.assign(country=first.country.cat.reorder_categories(first.country.cat.categories[::-1]))
    for frame in first, first[:1], first[5:], second, second[:2]:
        assert_same_bits(model.predict(frame), trainer_scores(frame.astype({"country": str})))
    assert len(coded) == 2


def test_shapes(model, tmp_path):
    booster("multiclass").save_model(tmp_path / "three.txt")
    three, expected = hedgerow.load_model(tmp_path / "three.txt"), trainer_scores(FRAME, "multiclass")
    assert_same_bits(three.predict(FRAME, raw=True), expected)
    assert_same_bits(hedgerow.load_model(tmp_path / "three.txt", output=2).predict(FRAME), three.predict(FRAME)[:, 2])
    assert three.predict(FRAME[:0]).shape == three.predict(np.empty((0, 4))).shape == (0, 3)
    assert model.predict(FRAME[:0]).shape == (0,)


def test_unseen_and_null_categories_count_as_missing(model):
    frame = FRAME.assign(country=np.resize(["FR", "new", None], len(FRAME)))
    assert_same_bits(model.predict(frame), trainer_scores(frame))


def test_category_column_that_hardly_matches_is_refused_as_in_a_job(model):
    codes = FRAME.assign(country=FRAME.c)
    for frame in codes, codes[:100], FRAME.assign(country=["US"] + ["new"] * 699):
        with pytest.raises(hedgerow.DataError, match="values of column 'country' can be found among"):
            model.predict(frame)
    unseen = trainer_scores(FRAME.assign(country="new")).tolist()
    assert model.predict(codes[:99]).tolist() == unseen[:99]
    assert model.predict(FRAME.assign(country="new")).tolist() == unseen
    assert model.predict(codes, checks={"max_unseen_share": 1}).tolist() == unseen
    with pytest.raises(hedgerow.DataError, match="1 of 1 values are unseen"):
        model.predict(codes[:1], checks={"max_unseen_share": {"country": 0.5}})
    for checks in {"max_unseen_share": {"contry": 1}}, {"min_users": 1}:
        with pytest.raises(hedgerow.ConfigError, match="checks"):
            model.predict(FRAME, checks=checks)


def test_two_levels_of_column_names():
    frame = FRAME[["a", "b"]].set_axis(pd.MultiIndex.from_tuples([("spend", "mean"), ("age", "")]), axis=1)
    trained = xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(frame, FRAME.a + FRAME.b.fillna(2))
    assert hedgerow.load_model(trained).predict(frame.iloc[:, ::-1]).tolist() == trained.predict(frame).tolist()


def test_frame_of_another_library_is_not_bound_by_position(model):
    class OtherFrame(np.ndarray):
        columns = ("country", "c", "b", "a")

    with pytest.raises(hedgerow.DataError, match="OtherFrame cannot be bound by name"):
        model.predict(np.zeros((3, 4)).view(OtherFrame))


def test_large_integers_are_not_rounded_to_float32(tmp_path):
    frame = pd.DataFrame({"id": 2**30 + np.arange(200)})
    trained = fit(frame, np.arange(200), tmp_path / "model.txt")
    model = hedgerow.load_model(tmp_path / "model.txt")
    assert_same_bits(model.predict(frame), trained.predict(frame))
    assert_same_bits(model.predict(frame.to_numpy()), trained.predict(frame))


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([30, 10, 20, 2**60 + 1], ["int64", "uint64", "str", "category"]),
        ([3, 1, 2], ["int8", "float32", "str"]),
        ([0.5, -1.0, 0.0], ["float64", "float32"]),
        ([True, False], ["bool", "int64", "str"]),
    ],
)
def test_categories_that_are_not_strings_are_still_values(values, stored, tmp_path):
    rng = np.random.default_rng(0)
    picks = rng.integers(len(values), size=500)
    plain = pd.DataFrame({"x": rng.normal(size=500), "kind": np.array(values)[picks]})
    trained = fit(plain.astype({"kind": "category"}), picks % 2 + plain.x / 9, tmp_path / "model.txt")
    for dtype in stored:
        ours = hedgerow.load_model(tmp_path / "model.txt").predict(plain.astype({"kind": dtype}))
        assert_same_bits(ours, trained.predict(plain.astype({"kind": "category"})))


def test_ordered_category_finds_its_list_among_plain_columns(tmp_path):
    frame = FRAME.assign(size=pd.Categorical(np.array(["S", "M", "L"])[FRAME.c], ["S", "M", "L"], ordered=True))
    frame = frame[["a", "size", "country"]].astype({"country": "category"})
    trained = fit(frame, FRAME.a + FRAME.c + (FRAME.country == "FR"), tmp_path / "model.txt")
    model = hedgerow.load_model(tmp_path / "model.txt")
    for stored in frame, frame.astype({"size": str, "country": str}):
        assert_same_bits(model.predict(stored), trained.predict(frame))


def test_list_that_two_columns_could_own_is_asked_for(tmp_path):
    plain = pd.DataFrame({"count": FRAME.a.astype(int) % 3, "size": 10 * FRAME.c})
    frame = plain.astype({"size": pd.CategoricalDtype([20, 0, 10], ordered=True)})
    expected = fit(frame, plain.sum(axis=1), tmp_path / "model.txt").predict(frame)
    assert_same_bits(hedgerow.load_model(tmp_path / "model.txt").predict(frame), expected)
    with pytest.raises(hedgerow.ConfigError, match="give every list as `categories"):
        hedgerow.load_model(tmp_path / "model.txt").predict(plain)
    assert_same_bits(
        hedgerow.load_model(tmp_path / "model.txt", categories={"size": [20, 0, 10]}).predict(plain), expected
    )


def test_names_with_spaces(tmp_path):
    frame = FRAME[["a", "b"]].rename(columns={"a": "page views"})
    expected = fit(frame, FRAME.a, tmp_path / "model.txt").predict(frame)
    assert_same_bits(hedgerow.load_model(tmp_path / "model.txt").predict(frame), expected)
    both = frame.assign(page_views=0)
    with pytest.raises(hedgerow.ConfigError, match="could be any of"):
        hedgerow.load_model(tmp_path / "model.txt").predict(both)
    renamed = hedgerow.load_model(tmp_path / "model.txt", rename={"page views": "page views"})
    assert_same_bits(renamed.predict(both), expected)


def test_model_without_names_needs_a_feature_list(tmp_path):
    rows = FRAME[["a", "b"]].to_numpy()
    expected = fit(rows, FRAME.a + FRAME.b.fillna(0), tmp_path / "model.txt").predict(rows)
    with pytest.raises(hedgerow.ConfigError, match="list its 2 columns"):
        hedgerow.load_model(tmp_path / "model.txt").predict(FRAME)
    assert_same_bits(hedgerow.load_model(tmp_path / "model.txt", features=["a", "b"]).predict(FRAME), expected)


def test_model_that_tests_no_column(tmp_path):
    expected = fit(FRAME[["a"]], np.full(len(FRAME), 2), tmp_path / "model.txt").predict(FRAME[["a"]])
    assert_same_bits(hedgerow.load_model(tmp_path / "model.txt").predict(FRAME[["b"]]), expected)


def test_model_can_be_pickled_after_use(model):
    expected = model.predict(FRAME)
    assert_same_bits(pickle.loads(pickle.dumps(model)).predict(FRAME), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.drop(columns=["a", "b"]), "(?s)'a' .* is missing.*'b' .* is missing"),
        (pa.table(FRAME.rename(columns={"country": "county"})), "did you mean 'county'"),
        (FRAME.astype({"b": str}), "'b' .* holds strings"),
        (FRAME.assign(b=pd.Timestamp(0)), "'b' .*timestamp"),
        (pd.concat([FRAME, FRAME.a], axis=1), "'a' .* appears twice"),
        (np.zeros((5, 3)), r"\(rows, 4\), not \(5, 3\)"),
        (np.zeros(4), r"\(rows, 4\), not \(4,\)"),
        ([["x"] * 4], "array of numbers"),
    ],
)
def test_bad_data_is_named(data, message, model):
    with pytest.raises(hedgerow.DataError, match=message):
        model.predict(data)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"renam": {}}, "did you mean 'rename'"),
        ({"rename": {"contry": "x"}}, "did you mean 'country'"),
        ({"features": ["a"]}, "lists 1 columns, but the model has 4"),
        ({"output": 1}, "numbered 0 to 0"),
    ],
)
def test_bad_keys_are_named(keys, message, space):
    with pytest.raises(hedgerow.ConfigError, match=message):
        hedgerow.load_model(space.folder / "click.txt", **keys)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("offset", [0, 3, 8, 64])
def test_nulls_in_a_sliced_float_column(dtype, offset, model, engine):
    frame = candidates([5000]).astype({"b": dtype})
    hidden = pa.array(frame.b.fillna(0.3).to_numpy(), mask=frame.b.isna().to_numpy())  # a number lies under each null
    table = pa.table(frame).set_column(3, "b", hidden).slice(offset)
    assert_same_bits(model.predict(table, engine=engine), trainer_scores(frame[offset:]))
