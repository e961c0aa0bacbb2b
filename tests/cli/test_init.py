"""The drafts of `hedgerow init`."""

import json
import shutil
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import yaml

from hedgerow.cli.draft_tables import holds_table
from tests.support.commands import command
from tests.support.jobs import candidates


@pytest.fixture
def job(space):
    space.write(candidates([10] * 5))
    return space.job_file()


def test_init_drafts_a_job_that_runs(job, space, monkeypatch):
    monkeypatch.chdir(space.folder)
    shutil.copy("click.txt", "2nd: model.txt")
    job.write_text(command("init", "in", "click.txt", "2nd: model.txt").stdout)
    assert command("run", job).exit_code == 0
    assert list(pd.read_parquet("ranked").columns) == ["user", "item", "rank", "score", "click", "model_2nd__model"]


def test_init_leaves_what_it_cannot_know_for_the_user(job, space, monkeypatch):
    monkeypatch.chdir(space.folder)
    space.write(candidates([5]).rename(columns={"user": "who", "country": "county"}))
    job.write_text(command("init", "in", "click.txt").stdout)
    assert "perhaps county" in job.read_text()
    result = command("check", job)
    assert result.exit_code == 2
    assert "input.group: needs a value" in result.stderr
    assert "rename.country: needs a value" in result.stderr


@pytest.fixture
def wide(tmp_path, monkeypatch):
    """Writes a shop's tables in the working folder, and gives all its pairs with all their columns."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"user_id": range(12), "age": rng.random(12), "items_bought": rng.integers(5, size=12)})
    items = pd.DataFrame({"item_id": range(20), "price": rng.random(20), "author_id": np.arange(20) % 4})
    items["genre"] = rng.choice(["crime", "poetry"], 20)
    authors = pd.DataFrame({"id": range(4), "age": rng.random(4)})
    affinity = users[["user_id"]].merge(items[["genre"]].drop_duplicates(), how="cross").assign(liking=rng.random(24))
    pairs = users[["user_id"]].merge(items[["item_id"]], how="cross")
    tables = {"users": users, "items": items, "authors": authors, "affinity": affinity, "pairs": pairs}
    for name, table in (tables | {"seen": pairs[::7], "popular": items[["item_id"]][:5]}).items():
        table.to_parquet(name, index=False)
    return pairs.merge(users).merge(items).merge(authors.add_prefix("author_")).merge(affinity)


def train(rows, features):
    options = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 2, "min_data_in_bin": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(rows[features], (rows[features].rank()).sum(axis=1)), 10)
    assert booster.feature_importance().all()
    booster.save_model("model")
    return booster


def draft(*paths):
    result = command("init", *paths)
    assert result.exit_code == 0, result.output
    Path("job.yaml").write_text(result.stdout)
    return yaml.safe_load(result.stdout)


def assert_runs_as_trained(booster, rows):
    result = command("run", "job.yaml")
    assert result.exit_code == 0, result.output
    ranked = pd.read_parquet("ranked").set_axis(["user_id", "item_id", "rank", "score", "model"], axis=1).merge(rows)
    assert len(ranked) == 120
    assert ranked.score.tolist() == booster.predict(ranked[booster.feature_name()]).tolist()


FEATURES = ["age", "items_bought", "price", "author_age", "liking"]
AUTHORS = {"path": "authors", "key": {"author_id": "id"}, "prefix": "author_"}
AFFINITY = {"path": "affinity", "key": ["user_id", "genre"]}


def test_lookups_are_put_in_an_order_that_supplies_their_keys(wide):
    booster = train(wide, FEATURES)
    job = draft("pairs", "affinity", "authors", "model", "seen", "users", "items")
    users, items = {"path": "users", "key": "user_id"}, {"path": "items", "key": "item_id"}
    assert job["lookups"] == [users, items, AFFINITY, AUTHORS]
    assert "catalogue" not in job
    text = Path("job.yaml").read_text()
    assert all("# a guess" in line for line in text.splitlines() if "key:" in line or "prefix:" in line)
    assert "seen is left out, since it adds no feature. To drop its pairs" in text
    assert_runs_as_trained(booster, wide)


def test_users_and_items_make_a_catalogue(wide):
    booster = train(wide, FEATURES)
    job = draft("users", "seen", "popular", "authors", "items", "affinity", "model")
    assert job["input"] == {"path": "users", "group": "user_id", "item": "item_id"}
    assert (job["catalogue"], job["lookups"]) == ({"path": "items"}, [AUTHORS, AFFINITY])
    assert_runs_as_trained(booster, wide)


def test_tables_whose_keys_are_all_called_id(wide):
    for name in "user", "item":
        pd.read_parquet(f"{name}s").rename(columns={f"{name}_id": "id"}).to_parquet(f"{name}s")
    rows = wide.rename(columns={"price": "item_price"})
    booster = train(rows, ["age", "item_price", "author_age"])
    job = draft("users", "authors", "items", "model")
    assert job["input"] == {"path": "users", "group": "id", "item": "item_id"}
    assert job["lookups"] == [AUTHORS | {"key": {"item_author_id": "id"}}]
    assert_runs_as_trained(booster, rows)
    draft("pairs", "users", "authors", "items", "model")
    assert_runs_as_trained(booster, rows)


def test_what_no_table_settles_is_left_blank(wide):
    train(wide.assign(log_price=np.log(wide.price), gap=wide.age - wide.price), ["log_price", "gap", "liking"])
    pd.read_parquet("items").drop(columns="genre").to_parquet("items")
    job = draft("pairs", "items", "affinity", "model")
    assert job["lookups"] == [{"path": "items", "key": "item_id"}, {"path": "affinity", "key": None}]
    assert (job["derive"], job["models"]["model"]["rename"]) == ({"gap": None}, {"log_price": None})
    result = command("check", "job.yaml")
    assert result.exit_code == 2
    for problem in "lookups.1.key: must be a column", "derive.gap: needs a value", "rename.log_price: needs a value":
        assert problem in result.stderr


def test_a_key_may_be_a_feature(wide):
    booster = train(wide, ["user_id", "price"])
    draft("pairs", "items", "model")
    assert_runs_as_trained(booster, wide)


def test_a_model_is_needed(wide):
    result = command("init", "pairs", "items")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "at least one model" in result.stderr


def test_a_spark_model_is_not_a_table(wide):
    Path("spark/data").mkdir(parents=True)
    shutil.copy("items", "spark/data/part-00000.parquet")
    assert holds_table(Path("spark"))
    Path("spark/metadata").mkdir()
    Path("spark/metadata/part-00000").write_text(json.dumps({"class": "GBTRegressionModel"}))
    assert not holds_table(Path("spark"))
