"""Gives each bucket its spills, having combined them first if there would be too many small pieces to fetch.

If every bucket read every spill, requests would grow with the square of the input, and pieces would shrink. So each
task of a *round* reads one range of slots from several spills, and writes it as one. That spill is as large as the
others were but spans fewer buckets, so its pieces are larger. Rounds go on until they are large enough.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import isqrt

import numpy as np

from hedgerow.cluster import exchange
from hedgerow.cluster.exchange import Bucket, Spill
from hedgerow.cluster.runner import Outcome, Runner
from hedgerow.publishing.staging import Stage
from hedgerow.tables.urls import Url
from hedgerow.values.widths import cuts_within

# With pieces smaller than these on average, fetching them costs more than a round would.
LEAST_LOCAL_PIECE_BYTES = 32 << 10
LEAST_REMOTE_PIECE_BYTES = 512 << 10

LOAD_SHARE = 0.75  # of a load, that a task aims to read. Its bytes are an estimate, and it should write just one spill.


def hashed_buckets(spills: Sequence[Spill], runner: Runner) -> list[Bucket]:
    """Buckets of about equal size, for spills whose slots are hashes. Long values count just once."""
    buckets = exchange.plan_buckets(sum(spilled.file_bytes for spilled in spills))
    return with_spills(buckets, spills, runner)


def with_spills(buckets: Sequence[Bucket], spills: Sequence[Spill], runner: Runner) -> list[Bucket]:
    """The buckets, each with spills that hold all its rows of these, in the same order.

    The buckets must be in order, and leave no slot of the spills out.
    """
    is_remote = isinstance(runner.stage.folder, Url)
    least_piece_bytes = LEAST_REMOTE_PIECE_BYTES if is_remote else LEAST_LOCAL_PIECE_BYTES
    while tasks := _next_round(buckets, spills, least_piece_bytes):
        spills = runner.run("combining", _combine, runner.stage, tasks, Outcome()).spills
    return _assigned(buckets, spills)


def _next_round(buckets: Sequence[Bucket], spills: Sequence[Spill], least_piece_bytes: int) -> list[Bucket]:
    """What each task of the next round reads; or nothing, if a round would not pay."""
    spans = _spans(buckets, spills)
    piece_count = sum(map(len, spans))
    file_bytes = sum(spilled.file_bytes for spilled in spills)
    if piece_count * least_piece_bytes <= file_bytes:
        return []

    # The round's own pieces must be large enough too. Beyond that, requests are fewest if it cuts each spill into as
    # many pieces as the buckets will then cut each of its own.
    span = piece_count // len(spills)
    pieces_a_spill = max(1, min(isqrt(span), file_bytes // len(spills) // least_piece_bytes))
    buckets_a_range = -(-span // pieces_a_spill)
    groups = [buckets[first : first + buckets_a_range] for first in range(0, len(buckets), buckets_a_range)]
    ranges = [Bucket(number, group[0].first_slot, group[-1].last_slot) for number, group in enumerate(groups)]

    tasks: list[Bucket] = []
    requests = 0  # of the round, and of the buckets after it
    for group, slots in zip(groups, _assigned(ranges, spills), strict=True):
        for run in _runs_of_spills(slots):
            tasks.append(slots._replace(number=len(tasks), spills=run))
            requests += len(run) + len(group)
    return tasks if 2 * requests <= piece_count else []


def _spans(buckets: Sequence[Bucket], spills: Sequence[Spill]) -> list[range]:
    """For each spill, the positions of the buckets that it may have rows for."""
    last_slots = np.array([bucket.last_slot for bucket in buckets], np.int64)
    firsts = last_slots.searchsorted([spilled.first_slot for spilled in spills])
    lasts = last_slots.searchsorted([spilled.last_slot for spilled in spills])
    return list(map(range, firsts, lasts + 1))


def _assigned(buckets: Sequence[Bucket], spills: Sequence[Spill]) -> list[Bucket]:
    spills_of: list[list[Spill]] = [[] for _ in buckets]
    for spilled, span in zip(spills, _spans(buckets, spills), strict=True):
        for position in span:
            spills_of[position].append(spilled)
    return [bucket._replace(spills=found) for bucket, found in zip(buckets, spills_of, strict=True)]


def _runs_of_spills(slots: Bucket) -> list[Sequence[Spill]]:
    """The spills in consecutive runs, each of which has about a load of rows in this range of slots."""
    sizes = np.array([_bytes_within(slots, spilled) for spilled in slots.spills], np.int64)
    cuts = cuts_within(sizes, int(LOAD_SHARE * exchange.HELD_BYTES))
    return [slots.spills[first:last] for first, last in pairwise(cuts) if last > first]


def _bytes_within(slots: Bucket, spilled: Spill) -> int:
    """An estimate: the size of the chunks that start in the range."""
    first, last = exchange.range_within(spilled.first_slots, slots)
    bounds = spilled.bounds
    return int(bounds[last] - bounds[first])


def _combine(stage: Stage, task: Bucket) -> Outcome:
    outcome = Outcome()
    for rows in exchange.in_loads(exchange.read_with_slots(task, stage)):
        name = f"combined{task.number:09}-{len(outcome.spills):06}"
        outcome.spills.append(exchange.spill(exchange.without_slots(rows), exchange.slots_in(rows), stage, name))
        del rows  # or two loads would be held while the next is read
    return outcome
