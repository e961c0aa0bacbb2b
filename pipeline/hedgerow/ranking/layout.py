"""The columns of a result, and the order of its rows."""

from dataclasses import dataclass

RANK, SCORE = "rank", "score"


@dataclass(frozen=True)
class Layout:
    group: str | None
    item: str | None
    models: tuple[str, ...]
    keep: tuple[str, ...]

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.group, self.item) if name is not None]

    @property
    def copied(self) -> list[str]:
        """The columns that come from the input."""
        return [*self.keys, *self.keep]

    def columns(self, ranked: bool) -> list[str]:
        return [*self.keys, *([RANK] if ranked else []), SCORE, *self.models, *self.keep]

    def order(self) -> list[tuple[str, str]]:
        """Every column takes part, so that rows which tie are the same row, and no layout can change the result."""
        rest = [(name, "ascending") for name in (self.item, *self.models, *self.keep) if name is not None]
        return [(str(self.group), "ascending"), (SCORE, "descending"), *rest]
