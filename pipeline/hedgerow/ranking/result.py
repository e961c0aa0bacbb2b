"""The columns of a result, and the order of its rows."""

from dataclasses import dataclass

RANK, SCORE = "rank", "score"
EARLY = "early score"  # rows carry it only while a cascade is under way
ALL = 2**62  # as a top k


@dataclass(frozen=True)
class Cascade:
    trees: int
    keep: int
    sampled_share: float = 0  # of the users, whose rows are all finished so as to measure the recall


@dataclass(frozen=True)
class ResultSpec:
    group: str | None
    item: str | None
    models: tuple[str, ...]
    keep: tuple[str, ...] = ()
    k: int | None = None  # None scores every row and ranks none
    cascade: Cascade | None = None

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.group, self.item) if name is not None]

    @property
    def copied(self) -> list[str]:
        """The columns that come from the input."""
        return [*self.keys, *self.keep]

    @property
    def scored_columns(self) -> list[str]:
        return [*self.keys, SCORE, *self.models, *self.keep, *([EARLY] if self.cascade else [])]

    @property
    def output_columns(self) -> list[str]:
        return [*self.keys, *([RANK] if self.k else []), SCORE, *self.models, *self.keep]

    def order(self, by: str = SCORE) -> list[tuple[str, str]]:
        """Every column takes part, so that rows which tie are the same row, and no layout can change the result."""
        names = [str(self.group), by, *(name for name in self.scored_columns[1:] if name != by)]
        return [(name, "descending" if name in (by, SCORE) else "ascending") for name in names]
