"""Decides which of CatBoost's combinations can share one search of a hash table.

CatBoost mixes a combination's parts into a key one after another. Multiplied out, the key is the sum of each part
times a *weight*, which is a power of `KEY_FACTOR`.

Most combinations are of one category and a few conditions. Their keys can be taken apart again, so one search for the
category serves them all, and the conditions' answers then pick among its values.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hedgerow.forests.catboost.ctrs import KEY_FACTOR
from hedgerow.forests.forest import Combination, Feature, KeyPart, Statistic

# A shared search needs a value for every category and set of answers, met in training or not. These limit the waste.
MOST_CONDITIONS = 6
FEW_VALUES = 1 << 14
MOST_VALUES_A_KEY = 16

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
    of_one_category = defaultdict(list)
    for (combination, columns), values in statistics.items():
        combined = _Combined(tuple(zip(combination.parts, columns, strict=True)), combination.keys, values)
        first, *others = combination.parts
        if first == KeyPart() and KeyPart() not in others and len(others) <= MOST_CONDITIONS:
            of_one_category[columns[0]].append(combined)
        else:
            searches.append(combined.searched_alone())
    for combinations in of_one_category.values():
        searches += _shared(combinations)
    return searches


def _shared(combinations: list[_Combined]) -> list[Search]:
    """Returns one search for these combinations of the same category, and another for each that would waste room."""
    taken_apart = list(map(_taken_apart, combinations))
    all_hashes = np.unique_counts(np.concatenate([hashes for _, _, hashes in taken_apart])).values
    searches = []
    choices = []
    for combined, (key_places, answers, hashes) in zip(combinations, taken_apart, strict=True):
        conditions = combined.parts[1:]
        value_count = (len(all_hashes) + 1) << len(conditions)
        if value_count > max(FEW_VALUES, MOST_VALUES_A_KEY * len(combined.keys)):
            searches.append(combined.searched_alone())
            continue
        sources = np.full(value_count, len(combined.keys))
        sources[np.searchsorted(all_hashes, hashes) << len(conditions) | answers] = key_places
        choices.append(Choice(conditions, {number: values[sources] for number, values in combined.values.items()}))
    if choices:
        (weight,) = weights_of(1)
        searches.append(Search(combinations[0].parts[:1], all_hashes.view(np.uint64) * np.uint64(weight), choices))
    return searches


def _taken_apart(combined: _Combined) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Finds every way to make one of the known keys. It returns each way's key's place, answers and category's hash."""
    hash_weight, *condition_weights = weights_of(len(combined.parts))
    from_conditions = np.zeros(1, np.uint64)  # for each set of answers
    for weight in condition_weights:
        from_conditions = np.concatenate([from_conditions, from_conditions + np.uint64(weight)])
    inverse = np.uint64(pow(hash_weight, -1, 2**64))
    hashes = ((combined.keys[:, None] - from_conditions) * inverse).view(np.int64)
    key_places, answers = np.nonzero(hashes == hashes.astype(np.int32))  # no category has a wider hash
    return key_places, answers, hashes[key_places, answers]
