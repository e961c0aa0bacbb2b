"""Tables of user or item features, joined to the candidates by key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.arrays import filled, from_numpy, is_text, to_numpy, whole
from hedgerow.engines.hashing import HashTable
from hedgerow.engines.vectors import Side, Vectors
from hedgerow.errors import DataError
from hedgerow.features.keys import as_key, hash_keys, in_common_type, runs_of
from hedgerow.features.numbers import as_floats


@dataclass(frozen=True)
class LookupShape:
    """What is wanted of one lookup table."""

    name: str
    key: str
    key_type: pa.DataType  # holds the candidates' keys too
    columns: Mapping[str, pa.DataType]

    def rows_of(self, data: pa.RecordBatch) -> pa.Table:
        """The key, then the wanted columns, each in the one type that all batches share."""
        try:
            columns = {self.key: as_key(self.key, data[self.key], self.key_type)}
            return pa.table(
                columns | {name: in_common_type(name, data[name], kind) for name, kind in self.columns.items()}
            )
        except DataError as error:
            raise DataError(f"the lookup {self.name}: {error}") from None

    def no_rows(self) -> pa.Table:
        types = {self.key: self.key_type, **self.columns}
        return self.rows_of(pa.record_batch({name: pa.nulls(0, kind) for name, kind in types.items()}))


class LookupRows:
    """Rows in memory, indexed by key, and followed by one of nulls for every absent key."""

    def __init__(self, shape: LookupShape, parts: Sequence[pa.Table]) -> None:
        table = pa.concat_tables([shape.no_rows(), *parts])
        self.absent, self._seed = len(table), 0
        self._columns = {
            name: pa.concat_arrays([*own.chunks, pa.nulls(1, own.type)])
            for name, own in zip(table.column_names, table.columns, strict=True)
        }
        self._keys = self._columns.pop(shape.key)
        self._columns |= {name: pc.dictionary_encode(own) for name, own in self._columns.items() if is_text(own.type)}
        self._sides: dict[object, Side] = {}
        keys = whole(table[shape.key])
        # Should two keys ever share a hash, another seed parts them.
        while (index := HashTable(self._numbers(keys))).repeated >= 0:
            if len(pc.unique(keys.slice(0, index.repeated + 1))) <= index.repeated:
                raise DataError(
                    f"the lookup {shape.name} has more than one row where {shape.key} is {keys[index.repeated]}"
                )
            self._seed += 1
        self._index = index

    def _numbers(self, keys: pa.Array) -> np.ndarray:
        return to_numpy(keys).astype(np.uint64) if pa.types.is_integer(keys.type) else hash_keys(keys, self._seed)

    def find(self, keys: pa.Array) -> np.ndarray:
        keys, lengths = runs_of(keys)
        found = self._index.positions(self._numbers(keys)).astype(np.int32)
        if keys.null_count or not pa.types.is_integer(keys.type):
            found[~filled(pc.equal(self._keys.take(from_numpy(found)), keys), False)] = self.absent
        return found if lengths is None else np.repeat(found, lengths)

    def take(self, name: str, rows: np.ndarray) -> pa.Array:
        return self._columns[name].take(from_numpy(rows))

    def side_for(self, features: tuple[tuple[int, str], ...]) -> Side:
        """Those of the numbered features that are columns here. It is made once, so an engine bins it once."""
        if features not in self._sides:
            own = {at: as_floats(self._columns[name]) for at, name in features if name in self._columns}
            self._sides.setdefault(
                features, Side(np.array(list(own), int), Vectors.of(list(own.values()), self.absent + 1))
            )
        return self._sides[features]


class Join(NamedTuple):
    rows: LookupRows
    row_of: np.ndarray  # for each candidate


class Lookup(Protocol):
    @property
    def shape(self) -> LookupShape: ...

    def rows_for(self, keys: pa.Array) -> LookupRows:
        """At least the rows that have these keys."""
