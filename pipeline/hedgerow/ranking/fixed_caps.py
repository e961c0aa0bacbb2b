"""Finds out whether a job's capped columns are *fixed*: the same in every row of a repeated (user, item) pair.

Only then can rows be dropped for `max_per` before all are seen. Otherwise a better row of some item could turn up with
another value, and so free a share for a row that is already gone.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hedgerow.joins.index import hashes_of
from hedgerow.kernels.hashing import SPREAD
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.tables.columns import order_fault
from hedgerow.tables.keys import as_key, hash_keys
from hedgerow.values.arrays import to_numpy

ROWS_A_PASS = 1 << 22
BLOCK_ROWS = 1 << 18

# Says whether, in the input, the first of these columns decides the others.
InputTest = Callable[[str, Sequence[str]], bool]


def with_caps_judged(pipeline: Pipeline, input_decides: InputTest | None = None) -> Pipeline:
    """The pipeline, knowing that its caps are fixed if that can be shown. It may read columns of the catalogue."""
    result = pipeline.result
    if not result or result.can_drop_early:
        return pipeline
    catalogue = pipeline.catalogue
    sources = {origin for name in result.capped for origin in origins(name, pipeline, result.keys)} - {*result.keys}
    of_catalogue = sorted(sources.intersection(catalogue.shape.columns)) if catalogue else []
    of_input = sorted(sources.difference(of_catalogue))
    if of_input:
        group = str(result.group)
        if not (input_decides and group in pipeline.needed_columns and input_decides(group, of_input)):
            return pipeline
    if catalogue and of_catalogue:
        item = str(result.item)
        if item not in catalogue.shape.columns:
            return pipeline
        columns = {name: catalogue.shape.columns[name] for name in (item, *of_catalogue)}
        narrow = replace(catalogue, shape=replace(catalogue.shape, columns=columns))
        if not decides(item, pipeline.types[item], of_catalogue, lambda: narrow.blocks(BLOCK_ROWS), catalogue.rows):
            return pipeline
    return replace(pipeline, result=replace(result, caps_are_fixed=True))


def origins(name: str, pipeline: Pipeline, given: Collection[str]) -> set[str]:
    """What a column follows from, through lookups and `derive`: given columns, the input's, or the catalogue's."""
    lookup = next((lookup for lookup in pipeline.lookups if name in lookup.shape.columns), None)
    if name in given:
        return {name}
    if name in pipeline.derived:
        sources: Sequence[str] = pipeline.derived[name].names
    elif lookup:
        sources = lookup.shape.key.ours
    else:
        return {name}
    return {origin for source in sources for origin in origins(source, pipeline, given)}


def decides(
    key: str, key_type: pa.DataType, names: Sequence[str], read: Callable[[], Iterable[pa.RecordBatch]], rows: int
) -> bool:
    """Whether rows with one key agree in these columns. A large table is read several times, for some keys each."""
    passes = -(-rows // ROWS_A_PASS)
    for number in range(passes):
        key_parts = [np.empty(0, np.uint64)]
        value_parts = [np.empty(0, np.uint64)]
        first_row = 0
        for batch in read():
            hashes = hashes_of([as_key(key, batch[key], key_type, may_be_null=True)]) * SPREAD
            chosen = (hashes >> np.uint64(32)) % np.uint64(passes) == number
            key_parts.append(hashes[chosen])
            value_parts.append(_value_hashes(batch, names, first_row)[chosen])
            first_row += len(batch)
        keys = np.concatenate(key_parts)
        keys_and_values = keys ^ np.concatenate(value_parts)
        del key_parts, value_parts
        if _distinct_count(keys) != _distinct_count(keys_and_values):
            return False
    return True


def _value_hashes(batch: pa.RecordBatch, names: Sequence[str], first_row: int) -> np.ndarray:
    """A hash of each row's values. Lists and structs are not compared, so every row of them counts as different."""
    hashes = np.zeros(len(batch), np.uint64)
    for name in names:
        if order_fault(batch[name].type):
            part = np.arange(first_row, first_row + len(batch), dtype=np.uint64)
        else:
            values = as_key(name, batch[name], batch[name].type, may_be_null=True)
            part = np.where(to_numpy(values.is_null()), SPREAD, hash_keys(values))
        hashes = ((hashes ^ hashes >> np.uint64(29)) + part) * SPREAD
    return hashes ^ hashes >> np.uint64(32)


def _distinct_count(hashes: np.ndarray) -> int:
    """It sorts them in place."""
    hashes.sort()
    return len(hashes) - int(np.count_nonzero(hashes[1:] == hashes[:-1]))
