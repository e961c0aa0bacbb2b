"""The demo's second job, which starts from tables of users and items. It uses the first job's click model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.values.arrays import from_numpy, from_texts

USERS = 2000
NEW_USERS = 20  # the last ones, whose taste is not yet known
ITEMS = 1000
DIMENSIONS = 8
SEEN = 30  # items, for each user
POPULAR = 100

CATALOGUE_JOB = """\
# Written by `hedgerow demo`. It ranks every item for every user, and the pairs are never written out.
input:
  path: tables/users.parquet
  group: user_id
  item: item_id
catalogue:
  path: tables/items.parquet
derive:
  affinity: dot(taste, embedding)
exclude:
  - {path: tables/seen.parquet, key: [user_id, item_id]}
filter: in_stock and taste is not null
models:
  click: models/click.txt
max_per: {topic: 3}
top_k: 10
fallback:  # for new users, whom the filter leaves with nothing
  items: tables/popular.parquet
  users: tables/users.parquet
output:
  path: lists
  shape: lists
  keep: [topic]
"""


def write_tables(folder: Path, topics: Sequence[str], rng: np.random.Generator) -> None:
    """Write the users, the items, what each user has seen, and the popular items."""
    tastes = _vectors(USERS, rng)
    embeddings = _vectors(ITEMS, rng)
    popularity = rng.random(ITEMS, np.float32)
    in_stock = rng.random(ITEMS) < 0.9

    users = {
        "user_id": from_numpy(np.arange(USERS)),
        "user_activity": from_numpy(rng.random(USERS, np.float32)),
        "taste": _as_lists(tastes, nulls=NEW_USERS),
    }
    items = {
        "item_id": from_numpy(np.arange(ITEMS)),
        "popularity": from_numpy(popularity),
        "age_hours": from_numpy(rng.exponential(24, ITEMS).astype(np.float32)),
        "topic": from_texts(topics).take(from_numpy(rng.choice(len(topics), ITEMS))),
        "in_stock": from_numpy(in_stock),
        "embedding": _as_lists(embeddings, nulls=0),
    }
    known_users = np.arange(USERS - NEW_USERS)
    seen = {
        "user_id": from_numpy(np.repeat(known_users, SEEN)),
        "item_id": from_numpy(np.concatenate([rng.choice(ITEMS, SEEN, replace=False) for _ in known_users])),
    }
    by_popularity = np.argsort(-popularity, kind="stable")
    popular_rows = from_numpy(by_popularity[in_stock[by_popularity]][:POPULAR])
    popular = {name: items[name].take(popular_rows) for name in ("item_id", "topic")}

    folder.mkdir()
    for name, columns in {"users": users, "items": items, "seen": seen, "popular": popular}.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")


def _vectors(count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw vectors, shape (count, DIMENSIONS), whose dot products spread as the affinities that the model knows."""
    return rng.normal(scale=DIMENSIONS**-0.25, size=(count, DIMENSIONS)).astype(np.float32)


def _as_lists(vectors: np.ndarray, nulls: int) -> pa.Array:
    """The vectors as a column of lists, of which the last few are null."""
    known = vectors[: len(vectors) - nulls]
    lists = pa.FixedSizeListArray.from_arrays(from_numpy(known.ravel()), DIMENSIONS).cast(pa.list_(pa.float32()))
    return pa.concat_arrays([lists, pa.nulls(nulls, lists.type)])
