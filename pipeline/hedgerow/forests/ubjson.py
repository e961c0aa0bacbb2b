"""Decodes Universal Binary JSON. Typed arrays become NumPy arrays."""

from typing import Any

import numpy as np

MOST_DEPTH = 32

_NUMBERS: dict[int, np.dtype] = {
    ord("i"): np.dtype("i1"),
    ord("U"): np.dtype("u1"),
    ord("I"): np.dtype(">i2"),
    ord("l"): np.dtype(">i4"),
    ord("L"): np.dtype(">i8"),
    ord("d"): np.dtype(">f4"),
    ord("D"): np.dtype(">f8"),
}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}


def loads(content: bytes) -> Any:
    """Decodes a document, as `json.loads` does. Damaged content raises `ValueError`."""
    return _Decoder(content).value(depth=0)


class _Decoder:
    """Reads values one after another, and never past the end of the content."""

    def __init__(self, content: bytes) -> None:
        self._content = memoryview(content)
        self._position = 0

    def _take(self, count: int) -> memoryview:
        if not 0 <= count <= len(self._content) - self._position:
            raise ValueError(f"it is cut short, or the count before byte {self._position} is damaged")
        self._position += count
        return self._content[self._position - count : self._position]

    def _skip(self, marker: bytes) -> bool:
        """Passes over the marker if it comes next, and says whether it did."""
        if self._content[self._position : self._position + 1] != marker:
            return False
        self._position += 1
        return True

    def _numbers(self, marker: int, count: int) -> np.ndarray:
        if marker not in _NUMBERS:
            raise ValueError(f"there is an unknown marker before byte {self._position}")
        return np.frombuffer(self._take(count * _NUMBERS[marker].itemsize), _NUMBERS[marker])

    def _length(self) -> int:
        return int(self._numbers(self._take(1)[0], 1)[0])

    def _text(self) -> str:
        return str(self._take(self._length()), "utf-8")

    def value(self, depth: int) -> Any:
        """Reads the next value, which lies inside `depth` arrays and objects."""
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
