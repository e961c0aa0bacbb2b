"""Just enough of FlatBuffers to read tables by slot number. Every read is checked against the buffer's end."""

import struct
from typing import Any

import numpy as np


class Table:
    def __init__(self, buffer: memoryview, at: int) -> None:
        self._buffer, self._at = buffer, at
        self._slots = at - self._read("i", at)

    @classmethod
    def root(cls, buffer: memoryview) -> "Table":
        return cls(buffer, struct.unpack_from("<I", buffer)[0])

    def _read(self, code: str, at: int) -> Any:
        if not 0 <= at <= len(self._buffer) - struct.calcsize(code):
            raise ValueError("an offset points outside the file")
        return struct.unpack_from("<" + code, self._buffer, at)[0]

    def _field(self, slot: int) -> int | None:
        offset = self._read("H", self._slots + 4 + 2 * slot) if 4 + 2 * slot < self._read("H", self._slots) else 0
        return self._at + offset if offset else None

    def _target(self, slot: int) -> int | None:
        at = self._field(slot)
        return None if at is None else at + self._read("I", at)

    def number(self, slot: int, code: str, default: float = 0) -> Any:
        at = self._field(slot)
        return default if at is None else self._read(code, at)

    def array(self, slot: int, dtype: Any) -> np.ndarray:
        at = self._target(slot)
        if at is None:
            return np.empty(0, dtype)
        count = self._read("I", at)
        if count * np.dtype(dtype).itemsize > len(self._buffer) - at - 4:
            raise ValueError("an array runs past the end of the file")
        return np.frombuffer(self._buffer, dtype, count, at + 4)

    def text(self, slot: int) -> str:
        return self.array(slot, np.uint8).tobytes().decode(errors="replace")

    def table(self, slot: int) -> "Table":
        at = self._target(slot)
        if at is None:
            raise ValueError("a part of it is missing")
        return Table(self._buffer, at)

    def tables(self, slot: int) -> list["Table"]:
        first = (self._target(slot) or 0) + 4
        offsets = self.array(slot, "<u4").tolist()
        return [Table(self._buffer, first + 4 * number + offset) for number, offset in enumerate(offsets)]
