"""Lays out the tables by which kernels turn feature values into bytes.

A *search* gives each row one byte: the path to its bin among up to 254 cuts of one feature.
A *set group* gives each row one byte for every eight of a feature's category sets, with a bit for each set.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.bins.search import MOST_CUTS, TABLE_SIZE, search_tables
from hedgerow.kernels.byte_transposes import PIECE
from hedgerow.kernels.jit import aligned, record
from hedgerow.ragged import counting_within

# `table` is where its cuts start, and `missing_path` is the byte that a missing value gets.
SEARCH = record("feature", "table", "depth", "missing_path")
# It gives a row `byte_count` bytes, which follow the `first_byte` bytes of earlier groups. They are looked up in tables
# of `kinds` entries, which start at `first_answer`. A dense group's members are 0, 1, 2 and so on.
SET_GROUP = record(
    "feature", "first_member", "last_member", "is_dense", "first_answer", "kinds", "first_byte", "byte_count"
)
SLAB_BYTES = PIECE  # so many of a group's bytes are looked up together
# Whole numbers are made dense if all are below this many, or below this multiple of their count.
FEW_CODES = 2048
MOST_CODES_A_MEMBER = 8


class BinPlan(NamedTuple):
    """Searches and set groups, with the tables that they point into."""

    searches: np.ndarray
    cuts32: np.ndarray  # for float32 values
    cuts64: np.ndarray
    set_groups: np.ndarray
    members: np.ndarray
    # For each group, `(slabs, kinds, SLAB_BYTES)`, with an entry for each `kind_of` value. Each bit answers one set.
    answers: np.ndarray


class Searches(NamedTuple):
    """Which cuts some searches look among."""

    feature: np.ndarray  # for each search
    cut_count: np.ndarray
    cuts: np.ndarray  # end to end, with each search's in order


def searches_for(features: np.ndarray, thresholds: np.ndarray) -> tuple[Searches, np.ndarray, np.ndarray]:
    """Return the searches that answer `x > threshold` on these features, and each condition's search and rank in it.

    A feature with more cuts than one byte can tell apart is searched several times.
    """
    order = np.argsort(thresholds)
    # NumPy's stable sort is far quicker on integers of one or two bytes.
    narrow_features = features.astype(np.min_scalar_type(features.max(initial=0)))
    order = order[np.argsort(narrow_features[order], kind="stable")]
    sorted_features = features[order]
    sorted_thresholds = thresholds[order]
    is_new_cut = np.ones(len(order), bool)
    is_new_cut[1:] = (sorted_features[1:] != sorted_features[:-1]) | (sorted_thresholds[1:] != sorted_thresholds[:-1])
    cut_of_condition = np.empty_like(order)
    cut_of_condition[order] = np.cumsum(is_new_cut) - 1

    firsts = np.flatnonzero(is_new_cut)
    feature_of_cut = sorted_features[firsts].astype(np.int64)
    ranks = counting_within(np.bincount(feature_of_cut)) % MOST_CUTS
    starts_search = ranks == 0
    search_of_cut = np.cumsum(starts_search) - 1
    searches = Searches(feature_of_cut[starts_search], np.bincount(search_of_cut), sorted_thresholds[firsts])
    return searches, search_of_cut[cut_of_condition], ranks[cut_of_condition]


def depth_for(top_bins: np.ndarray) -> np.ndarray:
    """Return how many levels a search needs to reach each of these bins. It has at least one."""
    return np.maximum(1, np.frexp(top_bins)[1])


def grouped(items: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each distinct key, in rising order, with the items that have it. There is one key for each item."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(items[order], starts)[1:], strict=True)


def _answer_yes(answers: np.ndarray, set_numbers: np.ndarray, kinds: np.ndarray | int) -> None:
    """Set the bit by which each of these sets takes the matching kind of value."""
    byte, bit = np.divmod(set_numbers, 8)
    slab, place = np.divmod(byte, SLAB_BYTES)
    positions = np.ravel_multi_index((slab, kinds, place), answers.shape)
    np.bitwise_or.at(answers.ravel(), positions, (1 << bit).astype(np.uint8))


class BinPlanner:
    """Builds a `BinPlan`, from some set groups, one at a time, and then all its searches."""

    def __init__(self) -> None:
        self.set_bytes = 0  # how many bytes the set groups so far give a row
        self._set_groups: list[tuple[int, ...]] = []
        self._members = [np.empty(0)]
        self._member_count = 0
        self._answers = [np.empty(0, np.uint8)]
        self._answer_count = 0

    def add_sets(self, feature: int, sets: Sequence[np.ndarray], missing_right: np.ndarray) -> np.ndarray:
        """Plan the conditions `x in set` on one feature. `missing_right` has each one's answer for a missing value.

        Return the number of the bit that answers each, counted through the bytes of all set groups.
        """
        members = np.unique(np.concatenate(sets))
        code_limit = max(FEW_CODES, MOST_CODES_A_MEMBER * len(members))
        is_dense = bool(((members >= 0) & (members < code_limit) & (members == np.floor(members))).all())
        if is_dense:
            members = np.arange(members.max(initial=0) + 1)
        missing_kind = len(members) + 1
        kind_count = missing_kind + 1

        distinct: dict[tuple[bytes, bool], int] = {}  # equal conditions share a bit
        bits = []
        for category_set, accepts_missing in zip(sets, missing_right.tolist(), strict=True):
            bits.append(distinct.setdefault((category_set.tobytes(), accepts_missing), len(distinct)))

        byte_count = math.ceil(len(distinct) / 8)
        answers = np.zeros((math.ceil(byte_count / SLAB_BYTES), kind_count, SLAB_BYTES), np.uint8)
        distinct_sets = [np.frombuffer(set_as_bytes) for set_as_bytes, _ in distinct]
        kinds = 1 + np.searchsorted(members, np.concatenate(distinct_sets))
        _answer_yes(answers, np.repeat(np.arange(len(distinct)), list(map(len, distinct_sets))), kinds)
        _answer_yes(answers, np.flatnonzero([accepts_missing for _, accepts_missing in distinct]), missing_kind)

        first_member = self._member_count
        first_answer = self._answer_count
        first_byte = self.set_bytes
        self._member_count += len(members)
        self._answer_count += answers.size
        self.set_bytes += byte_count
        self._set_groups.append(
            (feature, first_member, self._member_count, is_dense, first_answer, kind_count, first_byte, byte_count)
        )
        self._members.append(members)
        self._answers.append(answers.ravel())
        return 8 * first_byte + np.array(bits)

    def plan(self, searches: Searches, depths: np.ndarray, missing_paths: np.ndarray | int) -> BinPlan:
        """Return the sets and these searches, in the form that kernels read. Each has fewer than `2**depth` cuts."""
        records = np.zeros(len(depths), SEARCH)
        records["feature"] = searches.feature
        records["table"] = np.arange(len(depths)) * TABLE_SIZE
        records["depth"] = depths
        records["missing_path"] = missing_paths
        cuts32, cuts64 = search_tables(searches.cuts, searches.cut_count, depths)
        return BinPlan(
            searches=records,
            cuts32=cuts32,
            cuts64=cuts64,
            set_groups=np.array(self._set_groups, SET_GROUP),
            members=np.concatenate(self._members),
            answers=aligned(np.concatenate(self._answers)),
        )
