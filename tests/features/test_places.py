"""Features that are fields of structs, or whose columns are named in another letter case."""

import catboost
import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hedgerow
from tests.support.commands import command
from tests.support.exact import assert_same_bits
from tests.support.jobs import assert_same_rows, booster, candidates, expected_top_k, trainer_scores

FRAME = candidates([20] * 10)
DOTTED = {"a": "profile.a", "b": "profile.spend.b", "country": "profile.country"}
IS_NULL = np.arange(len(FRAME)) % 9 == 0
# What the model sees of `nested()`.
WITH_NULLS = FRAME.assign(**{name: FRAME[name].mask(IS_NULL) for name in DOTTED})


def nested(frame=FRAME, is_null=IS_NULL):
    """The values under a null struct are still there, as Arrow allows."""
    table = pa.table(frame)
    a, b, country = (table[name].combine_chunks() for name in DOTTED)
    fields = [a, pa.StructArray.from_arrays([b], ["b"]), country]
    profile = pa.StructArray.from_arrays(fields, ["a", "spend", "country"], mask=pa.array(is_null))
    return table.drop_columns(list(DOTTED)).append_column("profile", profile)


def fit(frame, labels):
    options = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "min_data_in_leaf": 5}
    return lightgbm.train(options, lightgbm.Dataset(frame, labels), 8)


def dotted_model(**keys):
    return hedgerow.load_model(booster(), raw=True, rename=DOTTED, **keys)


@pytest.mark.parametrize(
    "convert",
    [pa.table, pa.Table.to_pandas, pl.from_arrow, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)],
)
def test_fields_bind_by_dotted_name(convert):
    frame = convert(nested())
    for part in slice(None), slice(7, 90), slice(0, 1), slice(0, 0):  # in pandas the last two have no fields
        assert_same_bits(dotted_model().predict(frame[part]), trainer_scores(WITH_NULLS)[part])
    scored = hedgerow.Ranker({"m": dotted_model()}, filter="price > 1").score(frame)
    assert_same_bits(np.asarray(scored["m"]), trainer_scores(WITH_NULLS)[FRAME.price > 1])


def test_a_column_with_the_very_name_comes_before_a_field():
    table = nested().append_column("profile.a", pa.array(FRAME.a[::-1]))
    assert_same_bits(dotted_model().predict(table), trainer_scores(WITH_NULLS.assign(a=FRAME.a[::-1].to_numpy())))


@pytest.mark.parametrize("home", ["input", "lookups", "catalogue"])
def test_a_job_reads_fields_from_any_table(home, space):
    rows = WITH_NULLS
    keys = {"models": {"click": {"path": "click.txt", "raw": True, "rename": DOTTED}}}
    pq.write_table(nested().drop_columns("user"), space.folder / "items.parquet")
    if home == "input":
        space.write(nested())
    elif home == "lookups":
        space.write(FRAME[["user", "item"]])
        keys["lookups"] = {"path": "items.parquet", "key": "item"}
    else:
        space.write(pd.DataFrame({"user": [1]}))
        keys["catalogue"] = "items.parquet"
        rows = rows.assign(user=1)
    space.run(**keys, checks={"max_null_share": {"profile.a": 0.12}, "max_unseen_share": {"profile.country": 0}})
    assert_same_rows(space.result(), expected_top_k(rows))
    with pytest.raises(hedgerow.DataError, match=r"'profile\.a', 23 of 200 rows have no value"):
        space.run(**keys, checks={"max_null_share": {"profile.a": 0.1}})


def test_a_file_may_lack_a_field_only_if_it_is_filled(space):
    space.write(nested().slice(0, 100))
    later = nested().slice(100)
    profile = later["profile"].combine_chunks()
    without_a = pa.StructArray.from_arrays(profile.flatten()[1:], ["spend", "country"])
    space.write(later.drop_columns("profile").append_column("profile", without_a), "part-1.parquet")
    model = {"path": "click.txt", "raw": True, "rename": DOTTED}
    with pytest.raises(hedgerow.DataError, match=r"part-1\.parquet, column 'profile' .* has no field 'a'"):
        space.run(models={"click": model})
    space.run(models={"click": model | {"fill": {"profile.a": 2}}})
    assert_same_rows(space.result(), expected_top_k(WITH_NULLS.assign(a=WITH_NULLS.a[:100]).fillna({"a": 2})))


def test_fields_of_a_lookup_combine_with_other_columns():
    flat = FRAME[["country", "c"]].rename(columns={"country": "profile.country"})
    trained = catboost.CatBoostRegressor(
        iterations=20,
        max_ctr_complexity=2,
        one_hot_max_size=0,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    ).fit(flat, (FRAME.c + FRAME.country.factorize()[0]) % 3, cat_features=list(flat))
    model = hedgerow.load_model(trained)
    assert any(len(feature.columns) > 1 for feature in model.loaded.forest.features)
    profiles = nested(is_null=np.zeros(len(FRAME), bool)).select(["item", "profile"])
    ranker = hedgerow.Ranker({"m": model}, lookups=[{"table": profiles, "key": "item"}])
    assert_same_bits(ranker.score(FRAME[["item", "c"]]).m.to_numpy(), trained.predict(flat))


def test_unseen_values_of_a_field_are_judged_on_dask(space):
    ranker = hedgerow.Ranker({"m": dotted_model()})
    scored = ranker.score(dd.read_parquet(space.write(nested()))).compute()
    assert_same_bits(scored.m.to_numpy(), trainer_scores(WITH_NULLS))
    scored = ranker.score(dd.read_parquet(space.write(nested(FRAME.assign(country="ZZ")), "unseen.parquet")))
    with pytest.raises(hedgerow.DataError, match=r"values of column 'profile\.country'"):
        scored.compute()


def test_a_field_that_is_missing_or_of_the_wrong_type_is_named():
    with pytest.raises(hedgerow.DataError, match=r"'profile' .* has a field 'spend.b' that holds strings"):
        dotted_model().predict(nested(FRAME.assign(b="x")))
    with pytest.raises(hedgerow.DataError, match=r"'profile.age' .* is missing"):
        hedgerow.load_model(booster(), rename=DOTTED | {"a": "profile.age"}).predict(nested())


@pytest.mark.parametrize("convert", [pa.table, pd.DataFrame, pl.from_pandas, lambda frame: dd.from_pandas(frame, 2)])
def test_a_name_in_another_case_binds(convert):
    model = hedgerow.load_model(booster(), raw=True)
    assert_same_bits(model.predict(convert(FRAME.rename(columns=str.upper))), trainer_scores(FRAME))
    assert_same_bits(model.predict(convert(FRAME.assign(A=9))), trainer_scores(FRAME))


def test_two_names_in_other_cases_need_rename():
    frame = FRAME.rename(columns={"country": "COUNTRY"}).assign(Country="DE")
    with pytest.raises(hedgerow.ConfigError, match=r"'country' could be any of the columns \['COUNTRY', 'Country'\]"):
        hedgerow.load_model(booster()).predict(frame)
    model = hedgerow.load_model(booster(), raw=True, rename={"country": "COUNTRY"})
    assert_same_bits(model.predict(frame), trainer_scores(FRAME))


@pytest.mark.parametrize("stored_as", ["age", "AGE"])
def test_one_column_does_not_serve_two_features(stored_as):
    model = hedgerow.load_model(fit(pd.DataFrame({"age": FRAME.a, "Age": FRAME.c}), FRAME.a + FRAME.c))
    with pytest.raises(hedgerow.DataError, match=r"'Age' .* is missing"):
        model.predict(pd.DataFrame({stored_as: FRAME.a}))


def test_made_up_names_do_not_bind_in_another_case():
    model = hedgerow.load_model(fit(np.column_stack([np.zeros(len(FRAME)), FRAME.a]), FRAME.a))
    with pytest.raises(hedgerow.ConfigError, match="trained without column names"):
        model.predict(pd.DataFrame({"column_1": 0, "column_2": FRAME.a}))


def test_init_drafts_for_fields_in_capitals(space, monkeypatch):
    monkeypatch.chdir(space.folder)
    flat = pd.DataFrame({"profile.page views": FRAME.a, "c": FRAME.c})
    trained = fit(flat, FRAME.a + FRAME.c)
    trained.save_model("m.txt")
    space.write(FRAME[["user", "item", "c"]].rename(columns=str.upper))
    profiles = pa.StructArray.from_arrays([pa.array(FRAME.a)], ["PAGE VIEWS"])
    pq.write_table(pa.table({"ITEM": FRAME["item"], "PROFILE": profiles}), "items.parquet")

    draft = command("init", "in", "items.parquet", "m.txt").stdout
    assert "supplies PROFILE" in draft
    (space.folder / "job.yaml").write_text(draft)
    assert command("run", "job.yaml").exit_code == 0
    ranked = pd.read_parquet("ranked")
    expected = pd.Series(trained.predict(flat), FRAME["item"])
    assert_same_bits(ranked.m.to_numpy(), expected[ranked.ITEM].to_numpy())
