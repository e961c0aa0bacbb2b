"""What every engine does."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hedgerow.kernels.vectors import Vectors


class Blocks(NamedTuple):
    """How work is cut to stay in cache. It never changes a score."""

    tile_rows: int
    range_trees: int


class WorkerNeeds(NamedTuple):
    """What an engine needs of a worker, beyond a CPU. One process owns it, and all of its threads share it."""

    resource: str  # the Dask resource by which a worker says that it has one
    noun: str  # what messages call it
    is_required: bool  # otherwise a worker without one scores on its CPU


class Engine(Protocol):
    """Made once from the `Trees` of several models, which number their features alike, then shared by threads."""

    def candidates(self) -> list[Blocks]:
        """The block sizes worth timing on this CPU, the likeliest first. There is at least one."""

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        """Add each model's trees, in order, to its running sums.

        Each model's sums are `(outputs, rows)`, in the dtype of its leaves, and contiguous along the rows.
        """
