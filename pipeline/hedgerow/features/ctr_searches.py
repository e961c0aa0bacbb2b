"""Decides which of CatBoost's combinations can share one search of a hash table.

CatBoost mixes a combination's parts into a key one after another. Multiplied out, the key is the sum of each part
times a *weight*, which is a power of `KEY_FACTOR`.

Most combinations are of a category or two, and then a few conditions. Their keys can be taken apart again, so one
search for the categories serves all that start with them, and the conditions' answers then pick among its values.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination, Feature, KeyPart, Statistic

# A shared search needs a value for every category and set of answers, met in training or not. These limit the waste.
MOST_CONDITIONS = 6
FEW_VALUES = 1 << 14
MOST_VALUES_A_KEY = 16

LAST_WEIGHT = np.uint64(pow(KEY_FACTOR, 2, 2**64))  # that of the last part of any key
CATEGORY = KeyPart()  # the part that is a column's hash, and not a condition

Parts = tuple[tuple[KeyPart, int], ...]  # each with the position of its column


class Choice(NamedTuple):
    """The statistics of one combination. A row's value is at `key's place << len(conditions) | answers`."""

    conditions: Parts  # the first gives the lowest bit of the answers
    values: dict[int, np.ndarray]  # by the feature's number


class Search(NamedTuple):
    """Finds the place of a row's key among the known `keys`. Any other key has the place after theirs."""

    parts: Parts
    keys: np.ndarray
    choices: list[Choice]


class _Combined(NamedTuple):
    """A combination of some columns, with the values of its statistics."""

    parts: Parts
    keys: np.ndarray
    values: dict[int, np.ndarray]

    def searched_alone(self) -> Search:
        return Search(self.parts, self.keys, [Choice((), self.values)])


def weights_of(part_count: int) -> list[int]:
    """Returns the weight of each part of a key."""
    return [pow(KEY_FACTOR, part_count - number + 1, 2**64) for number in range(part_count)]


def plan_searches(features: Mapping[int, Feature]) -> list[Search]:
    """Returns searches that between them give these features, whose rules must be of the kind `Statistic`."""
    statistics: defaultdict[tuple[Combination, tuple[int, ...]], dict[int, np.ndarray]] = defaultdict(dict)
    for number, feature in features.items():
        assert isinstance(feature.rule, Statistic)
        statistics[feature.rule.combination, feature.columns][number] = feature.rule.values

    searches = []
    by_categories = defaultdict(list)
    for (combination, columns), values in statistics.items():
        combined = _Combined(tuple(zip(combination.parts, columns, strict=True)), combination.keys, values)
        if categories := _categories_to_share(combined):
            by_categories[categories].append(combined)
        else:
            searches.append(combined.searched_alone())
    for categories, combinations in by_categories.items():
        searches += _shared(categories, combinations)
    return searches


def _categories_to_share(combined: _Combined) -> Parts:
    """Returns the categories that a combination starts with, or none if its keys are not worth taking apart."""
    parts = [part for part, _ in combined.parts]
    category_count = parts.count(CATEGORY)
    conditions = parts[category_count:]
    if CATEGORY in conditions or len(conditions) > MOST_CONDITIONS:
        return ()
    # With several categories, each key comes apart in as many ways as there are sets of answers.
    if category_count > 1 and conditions and len(combined.keys) << len(conditions) > FEW_VALUES:
        return ()
    return combined.parts[:category_count]


def _shared(categories: Parts, combinations: list[_Combined]) -> list[Search]:
    """Returns one search for these combinations of the same categories, and another for each that would waste room."""
    if len(combinations) == 1:
        return [combinations[0].searched_alone()]
    all_ways = [_ways_to_make(combined.keys, len(categories), len(combined.parts)) for combined in combinations]
    shared_keys, all_places = np.unique(np.concatenate([ways.category_keys for ways in all_ways]), return_inverse=True)
    searches = []
    choices = []
    end = 0
    for combined, ways in zip(combinations, all_ways, strict=True):
        start = end
        end += len(ways.answers)
        conditions = combined.parts[len(categories) :]
        value_count = (len(shared_keys) + 1) << len(conditions)
        if value_count > max(FEW_VALUES, MOST_VALUES_A_KEY * len(combined.keys)):
            searches.append(combined.searched_alone())
            continue
        sources = np.full(value_count, len(combined.keys))
        sources[all_places[start:end] << len(conditions) | ways.answers] = ways.key_places
        choices.append(Choice(conditions, {number: values[sources] for number, values in combined.values.items()}))
    if choices:
        searches.append(Search(categories, shared_keys, choices))
    return searches


class _Ways(NamedTuple):
    """Every way in which a row could come to have one of some keys."""

    key_places: np.ndarray
    answers: np.ndarray
    category_keys: np.ndarray  # the key that its categories would make by themselves


def _ways_to_make(keys: np.ndarray, category_count: int, part_count: int) -> _Ways:
    inverse, from_conditions = _undoing(part_count - category_count)
    hashes = (keys * inverse - from_conditions).view(np.int64).ravel()
    # One category's hash fits 32 bits. Several categories together stand for one that may be any number.
    possible = np.flatnonzero(hashes == hashes.astype(np.int32)) if category_count == 1 else np.arange(len(hashes))
    answers, key_places = np.divmod(possible, len(keys))
    return _Ways(key_places, answers, hashes[possible].view(np.uint64) * LAST_WEIGHT)


@cache
def _undoing(condition_count: int) -> tuple[np.uint64, np.ndarray]:
    """Returns what to multiply a key by, and then to take from it, to be left with a lone category's hash.

    The second has shape (sets of answers, 1).
    """
    inverse = np.uint64(pow(KEY_FACTOR, -condition_count - 2, 2**64))
    from_conditions = np.zeros(1, np.uint64)
    for weight in weights_of(condition_count):
        from_conditions = np.concatenate([from_conditions, from_conditions + np.uint64(weight)])
    return inverse, from_conditions[:, None] * inverse
