"""CTRs: features that CatBoost looks up by a hash of several columns. Their values are worked out here, once."""

from collections import defaultdict

import numpy as np

from hedgerow.forests.catboost.model import Ctr, Projection, Stored
from hedgerow.forests.float32 import before_rounding
from hedgerow.forests.forest import Combination, Feature, KeyPart, Statistic

KEY_FACTOR = 0x4906BA494954CB65  # each part `v` turns the key into `factor * (key + factor * v)`, modulo 2**64


def ctr_features(stored: Stored) -> list[Feature]:
    """One for each CTR. Those of one projection share a combination, and so one lookup a row."""
    keys = defaultdict(list)
    for ctr in stored.ctrs:
        keys[ctr.projection].append(ctr.table.keys)
    shared = {own: _combination(own, np.unique(np.concatenate(tables)), stored) for own, tables in keys.items()}
    features = []
    for ctr in stored.ctrs:
        columns, combination = shared[ctr.projection]
        own = _values(ctr)
        values = np.full(len(combination.keys) + 1, own[-1])
        values[np.searchsorted(combination.keys, ctr.table.keys)] = own[:-1]
        features.append(Feature(columns, Statistic(combination, values)))
    return features


def seen_hashes(stored: Stored) -> dict[int, frozenset[int]]:
    """For each category column with a table of its own, the hashes met in training."""
    undo = np.uint64(pow(KEY_FACTOR, -2, 2**64))
    alone = {ctr.projection.categories: ctr.table for ctr in stored.ctrs if sum(map(len, ctr.projection)) == 1}
    return {
        stored.categories[categories[0]].column: frozenset((table.keys * undo).view(np.int64).tolist())
        for categories, table in alone.items()
        if categories
    }


def _combination(projection: Projection, keys: np.ndarray, stored: Stored) -> tuple[tuple[int, ...], Combination]:
    parts = [(stored.categories[feature].column, KeyPart()) for feature in projection.categories]
    for feature, border in projection.float_tests:
        own = stored.floats[feature]
        parts.append((own.column, KeyPart(before_rounding(np.array([border])).item(), own.missing_is_above)))
    parts += [(stored.categories[feature].column, KeyPart(equals=value)) for feature, value in projection.one_hot_tests]
    if not parts:
        raise ValueError("a CTR has no columns")
    return tuple(column for column, _ in parts), Combination(tuple(part for _, part in parts), keys)


def _values(ctr: Ctr) -> np.ndarray:
    """For each key of its table, then for an unknown key."""
    counts = np.vstack([ctr.table.counts, np.zeros(ctr.table.counts.shape[1])])
    match ctr.kind:
        case "Borders":
            good, total = counts[:, ctr.target_border + 1 :].sum(axis=1), counts.sum(axis=1)
        case "Buckets":
            good, total = counts[:, ctr.target_border], counts.sum(axis=1)
        case "BinarizedTargetMeanValue" | "FloatTargetMeanValue":
            good, total = counts.T
        case "Counter" | "FeatureFreq":
            good, total = counts[:, 0], np.full(len(counts), ctr.table.denominator)
        case _:
            raise ValueError(f"CTRs of the kind '{ctr.kind}' are not supported")
    numerator, denominator, shift, scale = np.array([*ctr.prior, ctr.shift, ctr.scale], np.float32)
    return ((good.astype(np.float32) + numerator) / (total.astype(np.float32) + denominator) + shift) * scale
