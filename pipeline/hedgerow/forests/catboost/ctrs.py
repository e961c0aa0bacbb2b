"""CTRs: features that CatBoost looks up by a hash of several columns. Their values are worked out here, once."""

from collections import defaultdict

import numpy as np

from hedgerow.forests.catboost.model import CatBoostModel, Ctr, CtrTable, Projection
from hedgerow.forests.forest import Combination, Feature, KeyPart, Statistic

KEY_FACTOR = 0x4906BA494954CB65  # each part `v` turns the key into `factor * (key + factor * v)`, modulo 2**64


def ctr_features(model: CatBoostModel) -> list[Feature]:
    """Returns a feature for each CTR. Those of one projection share a combination, and so one lookup a row."""
    if not model.ctrs:
        return []
    tables_of: defaultdict[Projection, dict[CtrTable, None]] = defaultdict(dict)  # each once, and in order
    for ctr in model.ctrs:
        tables_of[ctr.projection][ctr.table] = None
    combinations = {}
    key_positions = {}  # of each table's keys, among its combination's
    for projection, tables in tables_of.items():
        keys, positions = np.unique(np.concatenate([table.keys for table in tables]), return_inverse=True)
        combinations[projection] = _combination(projection, keys, model)
        for table in tables:
            key_positions[projection, table], positions = np.split(positions, [len(table.keys)])

    features = []
    for ctr in model.ctrs:
        columns, combination = combinations[ctr.projection]
        table_values = _values(ctr)
        values = np.full(len(combination.keys) + 1, table_values[-1])
        values[key_positions[ctr.projection, ctr.table]] = table_values[:-1]
        features.append(Feature(columns, Statistic(combination, values)))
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
    counts = np.vstack([ctr.table.counts, np.zeros(ctr.table.counts.shape[1])])
    match ctr.kind:
        case "Borders":
            good = counts[:, ctr.target_border + 1 :].sum(axis=1)
            total = counts.sum(axis=1)
        case "Buckets":
            good = counts[:, ctr.target_border]
            total = counts.sum(axis=1)
        case "BinarizedTargetMeanValue" | "FloatTargetMeanValue":
            good, total = counts.T
        case "Counter" | "FeatureFreq":
            good = counts[:, 0]
            total = np.full(len(counts), ctr.table.denominator)
        case _:
            raise ValueError(f"CTRs of the kind '{ctr.kind}' are not supported")
    numerator, denominator, shift, scale = np.array([*ctr.prior, ctr.shift, ctr.scale], np.float32)
    ratio = (good.astype(np.float32) + numerator) / (total.astype(np.float32) + denominator)
    return (ratio + shift) * scale
