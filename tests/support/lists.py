"""Drawn candidates for `min_score`, `max_per` and `fallback`, and a plain walk down their ranking."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from tests.support.jobs import candidates, trainer_scores

ITEMS = 40


def item_table(rng):
    """Each item's genre and author, with some nulls. One genre is far more common than the others."""
    genres = rng.choice(["a", "b", "c", ""], ITEMS, p=[0.6, 0.2, 0.1, 0.1])
    return pa.table(
        {
            "item": np.arange(ITEMS),
            "genre": pa.array(genres, mask=rng.random(ITEMS) < 0.1),
            "author": pa.array(rng.integers(0, 9, ITEMS), mask=rng.random(ITEMS) < 0.1),
        }
    )


def drawn_candidates(rng):
    """Pairs repeat, scores tie, and the rows of one pair may differ in `shelf`."""
    rows = candidates(rng.integers(1, 70, 6), int(rng.integers(1000)))
    shelves = np.where(rng.random(len(rows)) < 0.1, np.nan, rng.integers(0, 4, len(rows)))
    rows = rows.assign(item=rng.integers(0, ITEMS, len(rows)), shelf=shelves)
    return rows.sample(frac=1, random_state=rng, ignore_index=True) if rng.random() < 0.5 else rows


def scored_records(frame, items):
    by_item = {row["item"]: row for row in items.to_pylist()}
    records = pa.Table.from_pandas(frame.assign(score=trainer_scores(frame))).to_pylist()
    return [by_item[row["item"]] | row for row in records]


def walk(records, k, max_per=None, min_score=None, group="user", fallback=(), users=(), seen=(), keep=()):
    """Each user's list, as (item, score). `seen` holds the excluded pairs, and `keep` the kept columns."""
    max_per = max_per or {}

    def place(row):
        return -row["score"], row["item"], [(row[name] is None, row[name]) for name in (*keep, *max_per)]

    rankings = defaultdict(dict, {user: {} for user in users})
    for row in sorted(records, key=place):
        user = row[group] if group else None
        if (min_score is None or row["score"] >= min_score) and (user, row["item"]) not in seen:
            rankings[user].setdefault(row["item"], row)
    lists = {}
    for user, ranking in rankings.items():
        listed = {}
        counts = Counter()
        spare = [row | {"score": None} for row in fallback if (user, row["item"]) not in seen]
        for row in [*ranking.values(), *spare]:
            values = [(name, row[name]) for name in max_per if row[name] is not None]
            has_room = all(counts[name, value] < max_per[name] for name, value in values)
            if has_room and row["item"] not in listed and (k == "all" or len(listed) < k):
                listed[row["item"]] = row["score"]
                counts.update(values)
        if listed:
            lists[user] = list(listed.items())
    return lists


def lists_in(table, group="user"):
    """A result of either shape, as `walk` gives it."""
    lists = defaultdict(list)
    for row in table.to_pylist():
        user = row[group] if group else None
        if "rank" in row:
            lists[user].append((row["item"], row["score"]))
            assert row["rank"] == len(lists[user])
        else:
            assert user not in lists
            lists[user] = list(zip(row["item"], row["score"], strict=True))
    return dict(lists)
