"""Plans one row mask for each distinct test of several models."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.bins import search
from hedgerow.engines.bitslice.masks import ALL_ROWS, FIRST_FREE_SLOT, NO_ROWS, PLANES, join_steps, make_steps
from hedgerow.forests.trees import Trees
from hedgerow.kernels.jit import aligned, record

# One binning of a feature, and the steps that turn the planes of its paths into masks.
SEARCH = record("feature", "table", "depth", "missing_path", "first_step", "last_step")
# One feature's sets. Its masks take consecutive slots.
SET_GROUP = record("feature", "first_member", "last_member", "is_dense", "first_answer", "pages", "sets", "first_slot")
PAGE, MOST_DENSE_CODES = 256, 2046
NO_STEPS = make_steps([], [], [], [])


class Tests(NamedTuple):
    searches: np.ndarray
    cuts32: np.ndarray
    cuts64: np.ndarray
    steps: np.ndarray
    set_groups: np.ndarray
    members: np.ndarray
    # For each eight sets of a group, whole pages with a byte for each `kind_of` value. Bit s answers set s.
    answers: np.ndarray


def lower_tests(models: Sequence[Trees]) -> tuple[Tests, list[np.ndarray], int]:
    """The tables, the slot of the mask that each model's nodes test, and the number of slots taken."""
    feature = np.concatenate([trees.feature for trees in models])
    threshold = np.concatenate([trees.threshold for trees in models])
    missing_right = np.concatenate([trees.missing_right for trees in models])
    is_set = np.isnan(threshold)
    planner, slots = Planner(), np.empty(len(feature), np.int64)

    for number, nodes in grouped(np.flatnonzero(~is_set), feature[~is_set]):
        cuts, ranks = np.unique(threshold[nodes], return_inverse=True)
        for page, own in grouped(np.arange(len(nodes)), ranks // search.MOST_CUTS):
            first = page * search.MOST_CUTS
            own_cuts = cuts[first : first + search.MOST_CUTS]
            slots[nodes[own]] = planner.search(number, own_cuts, ranks[own] - first, missing_right[nodes[own]])

    sets = [trees.set_of(node) for trees in models for node in np.flatnonzero(np.isnan(trees.threshold)).tolist()]
    set_nodes = np.flatnonzero(is_set)
    for number, own in grouped(np.arange(len(sets)), feature[is_set]):
        slots[set_nodes[own]] = planner.set_group(number, [sets[i] for i in own], missing_right[set_nodes[own]])

    return planner.tables(), np.split(slots, np.cumsum([len(trees.feature) for trees in models])[:-1]), planner.slots


def grouped(items: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(items[order], starts)[1:], strict=True)


class Planner:
    def __init__(self) -> None:
        self.slots = FIRST_FREE_SLOT
        self._searches: list[tuple[int, ...]] = []
        self._cuts: list[np.ndarray] = []
        self._steps: list[np.ndarray] = []
        self._set_groups: list[tuple[int, ...]] = []
        self._members = [np.empty(0)]
        self._answers = [np.empty(0, np.uint8)]
        self._step_count = self._member_count = self._answer_count = 0

    def _take_slots(self, count: int) -> np.ndarray:
        self.slots += count
        return np.arange(self.slots - count, self.slots)

    def search(self, feature: int, cuts: np.ndarray, ranks: np.ndarray, missing_right: np.ndarray) -> np.ndarray:
        """Plan the tests `x > cuts[rank]`, and return their slots."""
        # Missing values join an ordinary bin if that sends them the right way at every test, or else get the top one.
        missing_bin = ranks[missing_right].max(initial=-1) + 1
        apart = (ranks[~missing_right] < missing_bin).any()
        top_bin = len(cuts) + int(apart)
        depth = top_bin.bit_length()

        # The search is itself a tree whose leaves are the bins, so its fences are the masks "bin k or above".
        boundaries = np.arange(1, top_bin + 1)
        level, span = search.levels_of(boundaries, depth)
        fence = np.concatenate([[ALL_ROWS], self._take_slots(top_bin), np.full(1 << depth, NO_ROWS)])
        steps = make_steps(fence[boundaries], PLANES + level, fence[boundaries - span], fence[boundaries + span])
        steps, slots = steps[np.argsort(level, kind="stable")], fence[ranks + 1]
        if apart:
            missing_bin = top_bin
            with_missing, which = np.unique(slots[~missing_right], return_inverse=True)
            without = self._take_slots(len(with_missing))
            steps = np.concatenate([steps, make_steps(without, fence[top_bin], NO_ROWS, with_missing)])
            slots[~missing_right] = without[which]

        self.add_search(feature, cuts, depth, search.path_to(missing_bin, depth), steps)
        return slots

    def add_search(
        self, feature: int, cuts: np.ndarray, depth: int, missing_path: int, steps: np.ndarray = NO_STEPS
    ) -> None:
        first_step, self._step_count = self._step_count, self._step_count + len(steps)
        table = len(self._cuts) * search.TABLE_SIZE
        self._searches.append((feature, table, depth, missing_path, first_step, self._step_count))
        self._cuts.append(search.search_table(cuts, depth))
        self._steps.append(steps)

    def set_group(self, feature: int, sets: list[np.ndarray], missing_right: np.ndarray) -> np.ndarray:
        """Plan the tests `x in set`, and return their slots."""
        members = np.unique(np.concatenate(sets))
        is_dense = bool(np.isin(members, np.arange(MOST_DENSE_CODES)).all())
        members = np.arange(members.max(initial=0) + 1) if is_dense else members
        pages = -(-(len(members) + 2) // PAGE)
        distinct: dict[tuple[bytes, bool], int] = {}
        which = [
            distinct.setdefault((own.tobytes(), missing), len(distinct))
            for own, missing in zip(sets, missing_right.tolist(), strict=True)
        ]
        answers = np.zeros((-(-len(distinct) // 8), pages * PAGE), np.uint8)
        for (own, missing), number in distinct.items():
            bit = np.uint8(1 << number % 8)
            answers[number // 8, 1 + np.searchsorted(members, np.frombuffer(own))] |= bit
            answers[number // 8, len(members) + 1] |= bit * missing

        slots = self._take_slots(-(-len(distinct) // 8) * 8)  # a transpose fills eight
        first_member, self._member_count = self._member_count, self._member_count + len(members)
        self._set_groups.append(
            (feature, first_member, self._member_count, is_dense, self._answer_count, pages, len(slots), slots[0])
        )
        self._answer_count += answers.size
        self._members.append(members)
        self._answers.append(answers.ravel())
        return slots[which]

    def tables(self) -> Tests:
        return Tests(
            np.array(self._searches, SEARCH),
            *search.join_tables(self._cuts),
            join_steps(self._steps),
            np.array(self._set_groups, SET_GROUP),
            np.concatenate(self._members),
            aligned(np.concatenate(self._answers)),
        )
