"""`hedgerow partition`."""

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.cluster import exchange
from tests.support.commands import command
from tests.support.jobs import assert_same_rows, candidates, expected_top_k


@pytest.mark.parametrize("seed", range(8))
def test_each_user_ends_in_one_file_and_the_planner_sees_it(seed, space, shrink, monkeypatch):
    rng = np.random.default_rng(seed)
    frame = candidates([*rng.integers(1, 40, 60), rng.choice([1, 2000])], seed).sample(frac=1, random_state=seed)
    frame = frame.astype({"user": [int, str][seed % 2]}).assign(tags=[np.array([seed])] * len(frame))
    space.write_split(frame, np.sort(rng.integers(0, len(frame), 4)), row_group_size=100)
    shrink(partition_rows=rng.integers(50, 500), bucket_bytes=9000, held_bytes=rng.choice([30_000, 1 << 20]))

    assert command("partition", space.folder / "in", space.folder / "grouped", "--group", "user").exit_code == 0

    files = [pd.read_parquet(path) for path in sorted((space.folder / "grouped").glob("*.parquet"))]
    assert len(files) > 3
    assert sum(rows.user.nunique() for rows in files) == frame.user.nunique()
    assert_same_rows(pd.concat(files, ignore_index=True), frame.sort_values("user", kind="stable", ignore_index=True))
    shrink(partition_rows=50)
    spilled, spill = set(), exchange.spill
    monkeypatch.setattr(
        exchange, "spill", lambda rows, *rest: spilled.update(rows[0].to_pylist()) or spill(rows, *rest)
    )
    space.run(input={"path": "grouped", "group": "user", "item": "item"})
    assert_same_rows(space.result(), expected_top_k(frame))
    # Only a user who fills several row groups is shared among tasks.
    assert all((frame.user == user).sum() > 1000 for user in spilled)


def test_hive_keys_become_columns_unless_the_output_restates_them(space):
    for shop in "ab":
        space.write(candidates([3]), f"day=1/shop={shop}/part.parquet")
    assert command("partition", space.folder / "in/day=1", space.folder / "out/day=1", "--group", "user").exit_code == 0
    rows = pd.read_parquet(space.folder / "out")
    assert (rows.shop.tolist(), rows.day.tolist()) == (list("aaabbb"), [1] * 6)


@pytest.mark.parametrize(
    ("output", "group", "error", "message"),
    [
        ("in", "user", hedgerow.ConfigError, "overlaps"),
        ("out", "usr", hedgerow.DataError, "did you mean 'user'"),
        ("out", "b", hedgerow.DataError, "'b' holds a null"),
    ],
)
def test_mistake_writes_nothing(output, group, error, message, space):
    space.write(candidates([30]))
    result = command("partition", space.folder / "in", space.folder / output, "--group", group)
    assert result.exit_code == error.exit_code
    assert message in result.stderr
    assert sorted(path.name for path in space.folder.iterdir()) == ["click.txt", "in"]
