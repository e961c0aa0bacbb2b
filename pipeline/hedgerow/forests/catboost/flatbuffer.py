"""Just enough of FlatBuffers to read tables by slot number. Every read is checked against the buffer's end."""

import struct
from typing import Any

import numpy as np

_LAYOUTS = {code: struct.Struct("<" + code) for code in "bBHiIfd"}


class Table:
    """A FlatBuffers table: a record whose fields are found by slot number, and may each be absent."""

    def __init__(self, buffer: memoryview, position: int) -> None:
        self._buffer = buffer
        self._start = position
        # The vtable is 16-bit words: its size in bytes, the table's size, then each field's offset, or 0 if absent.
        self._vtable = position - self._read("i", position)
        self._vtable_bytes = self._read("H", self._vtable)

    @classmethod
    def root(cls, buffer: memoryview) -> "Table":
        """Returns a buffer's outermost table."""
        return cls(buffer, struct.unpack_from("<I", buffer)[0])

    def _read(self, code: str, position: int) -> Any:
        layout = _LAYOUTS[code]
        if not 0 <= position <= len(self._buffer) - layout.size:
            raise ValueError("an offset points outside the file")
        return layout.unpack_from(self._buffer, position)[0]

    def _field(self, slot: int) -> int | None:
        """Returns the position of a field, or None if it is absent."""
        entry = 4 + 2 * slot
        if entry >= self._vtable_bytes:
            return None
        offset = self._read("H", self._vtable + entry)
        return self._start + offset if offset else None

    def _target(self, slot: int) -> int | None:
        """Returns the position that a field points to, or None if it is absent."""
        position = self._field(slot)
        return None if position is None else position + self._read("I", position)

    def number(self, slot: int, code: str, default: float = 0) -> Any:
        """Reads a number, whose type is given by its code in the `struct` module."""
        position = self._field(slot)
        return default if position is None else self._read(code, position)

    def array(self, slot: int, dtype: Any) -> np.ndarray:
        """Reads a vector of numbers or structs, without a copy. An absent one is empty."""
        position = self._target(slot)
        if position is None:
            return np.empty(0, dtype)
        count = self._read("I", position)
        if count * np.dtype(dtype).itemsize > len(self._buffer) - position - 4:
            raise ValueError("an array runs past the end of the file")
        return np.frombuffer(self._buffer, dtype, count, position + 4)

    def text(self, slot: int) -> str:
        """Reads a string. An absent one is empty."""
        return self.array(slot, np.uint8).tobytes().decode(errors="replace")

    def table(self, slot: int) -> "Table":
        """Reads a nested table, which must be present."""
        position = self._target(slot)
        if position is None:
            raise ValueError("a part of it is missing")
        return Table(self._buffer, position)

    def tables(self, slot: int) -> list["Table"]:
        """Reads a vector of tables. An absent one is empty."""
        first = (self._target(slot) or 0) + 4
        offsets = self.array(slot, "<u4").tolist()
        return [Table(self._buffer, first + 4 * number + offset) for number, offset in enumerate(offsets)]
