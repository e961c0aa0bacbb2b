"""What `hedgerow init` can learn about one table: what its columns' names suggest, and which of them are unique."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.tables.batches import read_batches
from hedgerow.tables.columns import common_type
from hedgerow.tables.keys import as_key
from hedgerow.tables.listing import Source, reading
from hedgerow.tables.partitions import pieces_within
from hedgerow.tables.stored import StoredTable
from hedgerow.tables.urls import Location, Url
from hedgerow.values.arrays import is_text, plain_type
from hedgerow.values.promotion import is_exact_number
from hedgerow.values.uuids import is_uuid

SAMPLED_ROWS = 1_000_000  # a draft should be quick; a run finds any key that repeats further on
PARQUET_START = b"PAR1"


def holds_table(path: Location) -> bool:
    """Says whether a path leads to Parquet files, other than those in which Spark saves a model."""
    with suppress(DataError), reading(path):
        files = [file.path for file in Source.of(path).files()]
        is_spark_model = any(file.parent.name == "metadata" and file.name.startswith("part-") for file in files)
        return bool(files) and not is_spark_model and _first_bytes(files[0]) == PARQUET_START
    return False


def _first_bytes(file: Location) -> bytes:
    if isinstance(file, Url):
        return file.read_bytes(0, len(PARQUET_START))
    with file.open("rb") as stream:
        return stream.read(len(PARQUET_START))


def can_name_things(kind: pa.DataType) -> bool:
    """Says whether a column of this type could hold ids."""
    return is_text(kind) or is_uuid(kind) or is_exact_number(plain_type(kind))


@dataclass(frozen=True, eq=False)
class DraftTable:
    path: str  # as the user typed it
    stored: StoredTable

    @property
    def types(self) -> dict[str, pa.DataType]:
        return self.stored.columns.types

    @property
    def words(self) -> list[str]:
        """The words of the table's name, in the singular: `data/item_stats/day=1/*` gives item and stat."""
        names = [part for part in PurePosixPath(self.path).parts if not re.search(r"[*?\[=]", part)]
        words = re.findall(r"[^\W_]+", PurePosixPath(names[-1]).stem.lower()) if names else []
        return [_singular(word) for word in words]

    def subjects_of(self, column: str) -> set[str]:
        """What a column would name as a key: `author_id`, `authorId` and `id` in `authors` all name an author."""
        subject = re.sub(r"[\W_]", "", column.lower()).removesuffix("id")
        return {subject} if subject else {*self.words, "".join(self.words)}

    def is_unique(self, columns: Sequence[str]) -> bool:
        """Says whether the table's first rows all have these columns, and no two have the same values in them."""
        kinds = {name: common_type(name, self.stored.columns.types_of(name), is_key=True) for name in columns}
        parts = []
        rows = 0
        pieces = pieces_within(self.stored.footers, None)
        for batch in read_batches(pieces, columns, (), {}):
            keys = [as_key(name, batch[name], kind, may_be_null=True) for name, kind in kinds.items()]
            if any(key.null_count for key in keys):
                return False
            parts.append(pa.table(keys, names=list(kinds)))
            rows += len(batch)
            if rows >= SAMPLED_ROWS:
                break
        return len(pa.concat_tables(parts).group_by(list(kinds)).aggregate([])) == rows


def _singular(word: str) -> str:
    if word.endswith("ies") and word != "movies":
        return word.removesuffix("ies") + "y"
    return word.removesuffix("s")
