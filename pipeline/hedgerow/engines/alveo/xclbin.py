"""Checks an xclbin's header, since pyxrt crashes the process on a file that is empty or cut short."""

import os
import struct
from pathlib import Path

MAGIC = b"xclbin2\0"
HEADER = struct.Struct("<8s296xQ")  # the magic and, at byte 304, the length of the whole file


def check_xclbin(path: Path) -> None:
    """Raises `ValueError` unless the file is a whole xclbin, as far as its header can tell."""
    with path.open("rb") as file:
        start = file.read(HEADER.size)
        size = os.fstat(file.fileno()).st_size
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise ValueError("it is another kind of file")
    if size < HEADER.size:
        raise ValueError(f"it has only {size} bytes; copy it again")
    _, length = HEADER.unpack(start)
    if size < length:
        raise ValueError(f"it has only {size:,} of its {length:,} bytes; copy it again")
