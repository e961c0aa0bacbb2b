"""Small tables of users and items, and the pairs that DuckDB writes out from them."""

import duckdb
import numpy as np
import pandas as pd

from tests.support.jobs import COUNTRIES


def users_and_items(user_count, item_count, seed=0, shops=3):
    """Between them they have the features of `jobs.booster`. Each has a `shop`, which is sometimes null."""
    rng = np.random.default_rng(seed)

    users = pd.DataFrame(
        {
            "user": rng.permutation(user_count) - 3,
            "a": rng.integers(0, 4, user_count).astype(np.float32),
            "country": rng.choice(COUNTRIES, user_count),
            "budget": rng.integers(1, 9, user_count) / 4,
            "shop": _shops(rng, user_count, shops),
        }
    )
    items = pd.DataFrame(
        {
            "item": rng.permutation(item_count),
            "b": np.where(rng.random(item_count) < 0.2, np.nan, rng.integers(0, 5, item_count) / 7),
            "c": rng.integers(0, 3, item_count),
            "price": rng.integers(1, 9, item_count) / 4,
            "sold_at": _shops(rng, item_count, shops),
        }
    )
    return users, items


def _shops(rng, count, shops):
    return pd.Series(rng.integers(0, shops, count), dtype="Int64").mask(rng.random(count) < 0.1)


def written_pairs(users, items, condition="true", columns="*"):
    """The rows that a job with a catalogue stands for."""
    with duckdb.connect() as database:
        database.register("users", users)
        database.register("items", items)
        return database.sql(f"select {columns} from users join items on {condition}").df()


def write_parts(folder, frame, files=1, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        frame.iloc[rows].to_parquet(folder / f"part-{number}.parquet", index=False, **options)
