"""CTRs: features that CatBoost looks up by a hash of several columns. Their values are worked out here, once."""

import numpy as np

from hedgerow.forests.catboost.model import CatBoostModel, Ctr, Projection
from hedgerow.forests.forest import Combination, Feature, KeyPart, Statistic

KEY_FACTOR = 0x4906BA494954CB65  # each part `v` turns the key into `factor * (key + factor * v)`, modulo 2**64


def ctr_features(model: CatBoostModel) -> list[Feature]:
    """Returns a feature for each CTR. Those of one table share a combination, and so one lookup a row."""
    combinations = {}
    features = []
    for ctr in model.ctrs:
        source = ctr.projection, ctr.table
        if source not in combinations:
            combinations[source] = _combination(ctr.projection, ctr.table.keys, model)
        columns, combination = combinations[source]
        features.append(Feature(columns, Statistic(combination, _values(ctr))))
    return features


def seen_hashes(model: CatBoostModel) -> dict[int, bytes]:
    """Returns `Column.seen_hashes`, by position, for each category column that has a table to itself."""
    tables = {}
    for ctr in model.ctrs:
        if ctr.projection.categories and ctr.projection.part_count == 1:
            column = model.categories[ctr.projection.categories[0]].column
            tables[column] = ctr.table
    inverse = np.uint64(pow(KEY_FACTOR, -2, 2**64))  # a key of one part is that part times the factor squared
    return {column: np.sort((table.keys * inverse).view(np.int64)).tobytes() for column, table in tables.items()}


def _combination(projection: Projection, keys: np.ndarray, model: CatBoostModel) -> tuple[tuple[int, ...], Combination]:
    """Returns the position of the column that each part of a projection reads, and the projection as a combination."""
    columns = []
    parts = []
    for number in projection.categories:
        columns.append(model.categories[number].column)
        parts.append(KeyPart())
    for number, border in projection.float_conditions:
        feature = model.floats[number]
        columns.append(feature.column)
        parts.append(KeyPart(above=border, missing_is_above=feature.missing_is_above))
    for number, value in projection.one_hot_conditions:
        columns.append(model.categories[number].column)
        parts.append(KeyPart(equals=value))
    if not parts:
        raise ValueError("a CTR has no columns")
    return tuple(columns), Combination(tuple(parts), keys)


def _values(ctr: Ctr) -> np.ndarray:
    """Returns the CTR's float32 value for each key of its table, and then its value for an unknown key."""
    counts = ctr.table.counts
    # An unknown key has been counted no times.
    good, total = np.zeros((2, counts.shape[1] + 1), np.float32)
    match ctr.kind:
        case "Borders":
            good[:-1] = counts[ctr.target_border + 1 :].sum(axis=0)
            total[:-1] = counts.sum(axis=0)
        case "Buckets":
            good[:-1] = counts[ctr.target_border]
            total[:-1] = counts.sum(axis=0)
        case "BinarizedTargetMeanValue" | "FloatTargetMeanValue":
            good[:-1], total[:-1] = counts
        case "Counter" | "FeatureFreq":
            good[:-1] = counts[0]
            total[:] = ctr.table.denominator
        case _:
            raise ValueError(f"CTRs of the kind '{ctr.kind}' are not supported")
    numerator, denominator = ctr.prior
    # NumPy rounds each Python float to the arrays' float32.
    return ((good + numerator) / (total + denominator) + ctr.shift) * ctr.scale
