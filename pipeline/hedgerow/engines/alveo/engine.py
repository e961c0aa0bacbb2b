"""Takes rows to the card in batches, packing and sending each while the one before it is scored."""

import random
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import numpy as np

from hedgerow.bins.packing import pack
from hedgerow.engines.alveo.card import Card
from hedgerow.engines.alveo.layout import Sheet, lower
from hedgerow.engines.alveo.protocol import ENTRIES, ROWS, SUMS_IN
from hedgerow.engines.engine import Blocks
from hedgerow.engines.flat import Flat
from hedgerow.forests.trees import Trees
from hedgerow.kernels.vectors import Vectors

BATCH_ROWS = 1 << 16, 1 << 14, 1 << 18
MOST_BATCH_BYTES = 32 << 20  # pyxrt holds the GIL while it copies them, and one bank of HBM has only 256 MB
CHECKED_ROWS = 8


class _Buffers(NamedTuple):
    capacity: int  # in rows
    rows: Any
    sums: tuple[Any, Any]


class _Loaded(NamedTuple):
    """A sheet, with each range's entries in the card's memory."""

    sheet: Sheet
    entries: dict[int, list[Any]]


class Alveo:
    """A block's `tile_rows` is the size of a batch. The banks settle the ranges."""

    def __init__(self, models: Sequence[Trees], card: Card, timeout: float) -> None:
        self.card, self._timeout, self._flat = card, timeout, Flat(models)
        self._models = [[self._load(sheet) for sheet in lower(trees, card.build)] for trees in models]

    def _load(self, sheet: Sheet) -> _Loaded:
        def sent(entries: np.ndarray) -> Any:
            self.card.send(buffer := self.card.allocate(ENTRIES, entries.nbytes), entries)
            return buffer

        return _Loaded(sheet, {output: [sent(own.entries) for own in run] for output, run in sheet.ranges.items()})

    def candidates(self) -> list[Blocks]:
        build, sheets = self.card.build, [own.sheet for model in self._models for own in model]
        rounds = max(own.rounds for sheet in sheets for ranges in sheet.ranges.values() for own in ranges)
        return [Blocks(rows, rounds * build.lanes) for rows in BATCH_ROWS if rows * build.columns <= MOST_BATCH_BYTES]

    def add(self, features: Vectors, sums: Sequence[np.ndarray], blocks: Blocks) -> None:
        """If it raises, the sums are as they were."""
        results, batches = [own.copy() for own in sums], list[Future[None]]()
        try:
            for sheets, result in zip(self._models, results, strict=True):
                for loaded in sheets:
                    for first in range(0, features.rows, blocks.tile_rows):
                        batch = features.between(first, first + blocks.tile_rows)
                        batches.append(self._submit(loaded, batch, result[:, first : first + batch.rows]))
        finally:
            wait(batches)
        for ended in batches:
            ended.result()
        self._check(features, sums, results)
        for own, result in zip(sums, results, strict=True):
            own[:] = result

    def _submit(self, loaded: _Loaded, batch: Vectors, sums: np.ndarray) -> Future[None]:
        """The card takes batches in the order of submission, so each sheet adds to the sums of the one before."""
        card, rows = self.card, pack(loaded.sheet.tests, batch, self.card.build.columns)
        card.turns.acquire()
        try:
            buffers = self._buffers_for(len(rows))
            card.send(buffers.rows, rows)
            return card.runner.submit(self._score, loaded, buffers, sums)
        except BaseException:
            card.turns.release()
            raise

    def _buffers_for(self, rows: int) -> _Buffers:
        card = self.card
        try:
            if (spare := card.spare_buffers.pop()).capacity >= rows:
                return spare
            del spare
        except IndexError:
            pass
        sums = card.allocate(SUMS_IN, 8 * rows), card.allocate(SUMS_IN, 8 * rows)
        return _Buffers(rows, card.allocate(ROWS, rows * card.build.columns), sums)

    def _score(self, loaded: _Loaded, buffers: _Buffers, sums: np.ndarray) -> None:
        """Rows and sums stay on the card while the ranges pass."""
        card, (before, after), count = self.card, buffers.sums, sums.shape[1]
        try:
            for output, ranges in loaded.sheet.ranges.items():
                card.send(before, sums[output].astype("<f8"))
                for own, entries in zip(ranges, loaded.entries[output], strict=True):
                    numbers = count, len(own.entries), own.rounds, sums.dtype == np.float32
                    card.run([buffers.rows, entries, before, after], numbers, self._timeout)
                    before, after = after, before
                sums[output] = card.fetch(before, count)
            card.spare_buffers.append(buffers)
        finally:
            card.turns.release()

    def _check(self, features: Vectors, sums: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
        """A card that has missed its timing reports success all the same."""
        first = random.randint(0, max(0, features.rows - CHECKED_ROWS))
        rows = slice(first, first + CHECKED_ROWS)
        expected = [own[:, rows].copy() for own in sums]
        self._flat.add(features.between(rows.start, rows.stop), expected, self._flat.candidates()[0])
        if not all(np.array_equal(a, b[:, rows], equal_nan=True) for a, b in zip(expected, results, strict=True)):
            raise self.card.retire("gave scores that differ from the CPU's")
