"""Decodes Universal Binary JSON. Typed arrays become NumPy arrays."""

from typing import Any

import numpy as np

MOST_DEPTH = 32

_NUMBERS = {
    ord(marker): np.dtype(code)
    for marker, code in {"i": "i1", "U": "u1", "I": ">i2", "l": ">i4", "L": ">i8", "d": ">f4", "D": ">f8"}.items()
}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}


def loads(content: bytes) -> Any:
    return _Decoder(content).value(0)


class _Decoder:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = memoryview(content), 0

    def _take(self, count: int) -> memoryview:
        if not 0 <= count <= len(self._content) - self._at:
            raise ValueError(f"it is cut short, or the count before byte {self._at} is damaged")
        self._at += count
        return self._content[self._at - count : self._at]

    def _skip(self, marker: bytes) -> bool:
        found = self._content[self._at : self._at + 1] == marker
        self._at += found
        return found

    def _numbers(self, marker: int, count: int) -> np.ndarray:
        if marker not in _NUMBERS:
            raise ValueError(f"there is an unknown marker before byte {self._at}")
        return np.frombuffer(self._take(count * _NUMBERS[marker].itemsize), _NUMBERS[marker])

    def _length(self) -> int:
        return int(self._numbers(self._take(1)[0], 1)[0])

    def _text(self) -> str:
        return str(self._take(self._length()), "utf-8")

    def value(self, depth: int) -> Any:
        if depth > MOST_DEPTH:
            raise ValueError(f"it nests more than {MOST_DEPTH} levels deep")
        if self._skip(b"S"):
            return self._text()
        if self._skip(b"{"):
            members = {}
            while not self._skip(b"}"):
                key = self._text()
                members[key] = self.value(depth + 1)
            return members
        if self._skip(b"["):
            return self._array(depth)
        marker = self._take(1)[0]
        return _CONSTANTS[marker] if marker in _CONSTANTS else self._numbers(marker, 1).item()

    def _array(self, depth: int) -> Any:
        if self._skip(b"$"):
            marker = self._take(2)[0]  # the type, then '#'
            return self._numbers(marker, self._length())
        if self._skip(b"#"):
            return [self.value(depth + 1) for _ in range(self._length())]
        items = []
        while not self._skip(b"]"):
            items.append(self.value(depth + 1))
        return items
