"""What every step does."""

from typing import ClassVar

from hedgerow.ranking.batch import Batch
from hedgerow.ranking.tally import Tally


class Step:
    """Made once for a pipeline, then shared by threads, so it keeps nothing of any one batch."""

    stage: ClassVar[str]  # under which the report counts its time

    def prepare(self, side: Batch) -> None:
        """With a catalogue: do whatever depends only on some users, or only on some items, before they are paired."""

    def apply(self, batch: Batch, tally: Tally) -> None:
        """Add to the batch, or drop rows from it, and count in the tally whatever a report or a gate should know."""
        raise NotImplementedError

    def fates(self, batch: Batch) -> list[str | None] | None:
        """For `explain`: why the step would drop each row before it is scored, or None for one that it would keep.

        A step that drops no rows before scoring gives None.
        """
        return None
