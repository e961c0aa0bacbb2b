"""What kernel.cpp expects of its host."""

from typing import NamedTuple

KERNEL_NAME = "hedgerow_trees"
MAGIC = b"hedgerow"
PROTOCOL = 1
ROWS, ENTRIES, SUMS_IN, SUMS_OUT = range(4)  # the arguments that are buffers

# A node and its place. `value` is a leaf's float64, or else the bytes of a SPLIT.
# They are NumPy's fields, but NumPy is not imported here, since `hedgerow --help` shows the builds below.
ENTRY = [("value", "<f8"), ("is_leaf", "u1"), ("lane", "u1"), ("level", "u1"), ("unused", "u1"), ("address", "<u4")]
SPLIT = [("left", "<u2"), ("column", "<u2"), ("operand", "u1"), ("is_set", "u1"), ("missing_right", "<u2")]


class Build(NamedTuple):
    """A kernel's build parameters."""

    lanes: int  # trees that are walked side by side
    depth: int  # the most conditions from root to leaf
    columns: int  # bytes a row
    bank_words: int = 4096  # nodes that a lane can hold on each level

    def __str__(self) -> str:
        return f"{self.lanes} lanes, depth {self.depth}, {self.columns} columns"


DEFAULT_BUILD = Build(lanes=12, depth=16, columns=128)
LARGEST_BUILD = Build(lanes=48, depth=20, columns=512)
DESCRIPTION_BYTES = 8 * (2 + len(Build._fields))  # the magic, then the protocol and the build as float64
