"""Compiles the models for the first rows that it meets, and runs the code a range of trees at a time."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

from hedgerow.engines.compiled.codegen import NodePlan, range_function
from hedgerow.engines.compiled.selects import selecting_nodes
from hedgerow.engines.engine import Blocks
from hedgerow.engines.flat import Flat
from hedgerow.engines.linear import leaf_finder
from hedgerow.forests.trees import Trees
from hedgerow.kernels.vectors import Vectors

MOST_NODES = 100_000
CODES = 4096  # a set's members must be whole numbers below this
SAMPLE_ROWS = 4096
RANGE_LEAVES = 512  # whose code about fills an instruction cache of 32 KiB

# The thresholds and the leaves; then the rows and their width, the users' first rows and their number, and the sums and
# their stride.
_RANGE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_void_p, ctypes.c_int64] * 3)


def why_not_compiled(trees: Trees) -> str | None:
    """Say why this engine cannot take the trees, or return None if it can."""
    if trees.node_count > MOST_NODES:
        return f"it has more than {MOST_NODES:,} splits"
    if not np.isin(trees.members, np.arange(CODES)).all():
        return f"its category sets are not of codes below {CODES:,}"
    return None


class _Program(NamedTuple):
    """The machine code of all models, for one size of range."""

    ranges: list[tuple[int, Callable[..., None]]]  # each one's model and function
    common: np.ndarray  # the features that it takes to be the same over a user's rows
    code: object  # keeps the functions alive


class Compiled:
    """An `Engine` that turns each range of trees into a function.

    With `annotated`, branches are weighted by a sample of rows. With `selects`, small subtrees have no branches. With
    `common_features`, conditions on features that seldom change from row to row are decided once for each user.
    """

    def __init__(
        self, models: Sequence[Trees], annotated: bool = True, selects: bool = True, common_features: bool = True
    ) -> None:
        self._models = models
        self._annotated = annotated
        self._selects = selects
        self._common_features = common_features
        self._programs: dict[int, _Program] = {}
        self._compiling = threading.Lock()

    def candidates(self) -> list[Blocks]:
        """Offer only one size, since each size of range is compiled anew."""
        leaves = max(len(trees.leaves) // len(trees) for trees in self._models)
        return [Blocks(tile_rows=1024, range_trees=max(1, RANGE_LEAVES // leaves))]

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        """Add each model's trees, in order, to its `(outputs, rows)` sums."""
        for first in range(0, features.rows, blocks.tile_rows):
            program = self._program(blocks.range_trees, features)
            rows = features.between(first, first + blocks.tile_rows).matrix()
            # Wherever a common feature changes, a new user starts. So a wrong guess only costs time.
            changes = _changes(rows.take(program.common, axis=1)).any(axis=1)
            starts = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(rows)]])
            for model, function in program.ranges:
                total = sums[model][:, first:]
                stride = total.strides[0] // total.itemsize
                users = len(starts) - 1
                function(rows.ctypes.data, rows.shape[1], starts.ctypes.data, users, total.ctypes.data, stride)

    def _program(self, range_trees: int, features: Vectors) -> _Program:
        with self._compiling:
            if range_trees not in self._programs:
                self._programs[range_trees] = self._compile(range_trees, features.between(0, SAMPLE_ROWS))
            return self._programs[range_trees]

    def _compile(self, range_trees: int, sample: Vectors) -> _Program:
        seldom_changes = _changes(sample.matrix()).sum(axis=0) < sample.rows / 20
        common = np.flatnonzero(seldom_changes & self._common_features)
        parts = []
        texts = []
        for model, trees in enumerate(self._models):
            for first in range(0, len(trees), range_trees):
                part = trees.between(first, min(first + range_trees, len(trees)))
                name = f"model{model}.from{first}"
                parts.append((model, name, part))
                texts.append(range_function(name, part, self._plan(part, sample, common)))
        with global_compiler_lock:  # LLVM is shared with numba
            binding.initialize_native_target()
            binding.initialize_native_asmprinter()
            machine = binding.Target.from_default_triple().create_target_machine(opt=2, jit=True)
            code = binding.create_mcjit_compiler(binding.parse_assembly("\n".join(texts)), machine)
            code.finalize_object()
            ranges = [(model, _bound(code.get_function_address(name), part)) for model, name, part in parts]
            return _Program(ranges, common, code)

    def _plan(self, trees: Trees, sample: Vectors, common: np.ndarray) -> NodePlan:
        is_common = np.isin(trees.feature, common)
        reached = _reached(trees, sample)
        selects = selecting_nodes(trees, reached, is_common) & self._selects
        return NodePlan(is_common, selects, reached if self._annotated else None)


def _bound(address: int, trees: Trees) -> Callable[..., None]:
    """Return a range's function, with its own tables already given. Their `ctypes` keep them alive."""
    return partial(_RANGE(address), trees.threshold.copy().ctypes, trees.leaves.copy().ctypes)


def _changes(rows: np.ndarray) -> np.ndarray:
    """Return, as `(rows - 1, columns)`, whether each value's bits differ from those in the next row."""
    bits = rows.view(np.int64)
    return bits[1:] != bits[:-1]


def _reached(trees: Trees, sample: Vectors) -> np.ndarray:
    """Count the sample's rows that reach each node and leaf, plus one for each leaf. A child indexes the result."""
    found = np.zeros((len(trees), sample.rows))
    walker = Flat([leaf_finder(trees)])
    walker.add(sample, [found], walker.candidates()[0])
    at_leaves = np.bincount(found.astype(int).ravel(), minlength=len(trees.leaves)) + 1
    reached = np.concatenate([np.zeros(trees.node_count, int), at_leaves[::-1]])
    for level in reversed(trees.levels()):
        reached[level] = reached[trees.left[level]] + reached[trees.right[level]]
    return reached
