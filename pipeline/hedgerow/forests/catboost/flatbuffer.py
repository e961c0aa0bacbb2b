"""Just enough of FlatBuffers to read tables by slot number. A read past the buffer's end raises an error."""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

_READERS = {code: struct.Struct("<" + code).unpack_from for code in "bBHiIfd"}
_read_word = _READERS["I"]
_ABSENT = (0,) * 32  # the offsets of the slots that a short vtable leaves out; no table has more


class Table:
    """A FlatBuffers table: a record whose fields are found by slot number, and may each be absent."""

    __slots__ = "_buffer", "_offsets", "_start"

    def __init__(self, buffer: memoryview, position: int) -> None:
        self._buffer = buffer
        self._start = position
        # The vtable is 16-bit words: its size in bytes, the table's size, then each field's offset, or 0 if absent.
        vtable = position - _READERS["i"](buffer, position)[0]
        if vtable < 0:
            raise ValueError("an offset points outside the file")
        (vtable_bytes,) = _READERS["H"](buffer, vtable)
        self._offsets = _vtable_reader(vtable_bytes)(buffer, vtable)[2:] + _ABSENT

    @classmethod
    def root(cls, buffer: memoryview) -> "Table":
        """Returns a buffer's outermost table."""
        return cls(buffer, _read_word(buffer)[0])

    def _target(self, slot: int) -> int:
        """Returns the position that a field points to. The field must be present."""
        position = self._start + self._offsets[slot]
        return position + _read_word(self._buffer, position)[0]

    def number(self, slot: int, code: str, default: float = 0) -> Any:
        """Reads a number, whose type is given by its code in the `struct` module."""
        offset = self._offsets[slot]
        return _READERS[code](self._buffer, self._start + offset)[0] if offset else default

    def _vector(self, slot: int, item_bytes: int) -> memoryview | bytes:
        """Returns the bytes of a vector's items. An absent one is empty."""
        if not self._offsets[slot]:
            return b""
        position = self._target(slot)
        end = position + 4 + item_bytes * _read_word(self._buffer, position)[0]
        if end > len(self._buffer):
            raise ValueError("an array runs past the end of the file")
        return self._buffer[position + 4 : end]

    def array(self, slot: int, dtype: Any) -> np.ndarray:
        """Reads a vector of numbers or structs, without a copy."""
        dtype = np.dtype(dtype)
        return np.frombuffer(self._vector(slot, dtype.itemsize), dtype)

    def structs(self, slot: int, codes: str) -> tuple[tuple[Any, ...], ...]:
        """Reads a short vector of structs, whose fields' types are given by their codes in the `struct` module."""
        if not self._offsets[slot]:
            return ()
        layout = "<" + codes
        return tuple(struct.iter_unpack(layout, self._vector(slot, struct.calcsize(layout))))

    def text(self, slot: int) -> str:
        """Reads a string."""
        return str(self._vector(slot, 1), errors="replace")

    def table(self, slot: int) -> "Table":
        """Reads a nested table, which must be present."""
        if not self._offsets[slot]:
            raise ValueError("a part of it is missing")
        return Table(self._buffer, self._target(slot))

    def tables(self, slot: int) -> list["Table"]:
        """Reads a vector of tables. An absent one is empty."""
        if not self._offsets[slot]:
            return []
        first = self._target(slot) + 4
        offsets = self.array(slot, "<u4").tolist()
        return [Table(self._buffer, first + 4 * number + offset) for number, offset in enumerate(offsets)]


@lru_cache
def _vtable_reader(vtable_bytes: int) -> Callable[[memoryview, int], tuple[int, ...]]:
    return struct.Struct(f"<{vtable_bytes // 2}H").unpack_from
