"""Cuts a catalogue job into tasks, each a block of users by a block of items, so that neither need fit in memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.joins.catalogue import Catalogue
from hedgerow.tables.batches import read_batches
from hedgerow.tables.partitions import WANTED_PARTITIONS, Partition, Span, cut, pieces_within, spans_of
from hedgerow.tables.stored import StoredTable

# A task aims at an equal share of the pairs, within these bounds.
FEWEST_PAIRS = 2_000_000
MOST_PAIRS = 64_000_000
FEWEST_ITEMS = 1 << 16  # each block of items leaves a top k for each user to be merged
FEWEST_PAIRS_AN_ITEM = 128  # each block of users reads its items anew


@dataclass(frozen=True)
class Block(Partition):
    """The input of one task of a catalogue job. As a `Partition`, it is the row groups that its users lie in."""

    users: Span | None = None
    items: Span | None = None


def count_pairs(users: StoredTable, catalogue: Catalogue, declared_types: Mapping[str, str]) -> int:
    """With a key, that takes a pass over its columns in both tables."""
    key = catalogue.shape.key
    if not key.ours:
        return users.rows * catalogue.rows

    def user_keys() -> Iterator[Sequence[pa.Array]]:
        for batch in read_batches(pieces_within(users.footers, None), key.ours, (), declared_types):
            yield key.of([batch[name] for name in key.ours])

    return catalogue.count_pairs(user_keys())


def blocks_of(users: StoredTable, items: StoredTable, pair_count: int) -> list[Block]:
    if not pair_count:
        raise DataError(f"no row of the input has a key that the catalogue {items.sources[0]} has")
    pairs_a_task = min(max(pair_count // WANTED_PARTITIONS, FEWEST_PAIRS), MOST_PAIRS)
    density = pair_count / (users.rows * items.rows)
    fewest_users = min(users.rows, int(FEWEST_PAIRS_AN_ITEM / density))
    # A task that starts within a row group must decode it from its first row, so row groups stay whole if they can.
    largest_row_group = max(row_group.rows for footer in items.footers for row_group in footer.row_groups)
    whole_row_group = min(largest_row_group, int(MOST_PAIRS / (fewest_users * density)))
    item_rows = min(items.rows, max(FEWEST_ITEMS, whole_row_group, int(pairs_a_task / (users.rows * density))))
    user_rows = max(fewest_users, int(pairs_a_task / (item_rows * density)))
    item_spans = spans_of(cut(items.footers, item_rows), item_rows)
    user_spans = spans_of(cut(users.footers, user_rows), user_rows)

    blocks = []
    for number, (user_span, item_span) in enumerate(product(user_spans, item_spans)):
        partition = user_span.partition
        if len(item_spans) > 1 or user_span.rows < partition.rows:  # so other tasks may have the same users
            partition = replace(partition, exclusive_keys=None)
        pairs = round(user_span.rows * item_span.rows * density)
        blocks.append(
            Block(number, partition.pieces, pairs, partition.keys, partition.exclusive_keys, user_span, item_span)
        )
    return blocks
