"""Writes a run's files into staging. A file has its final name only once it is complete."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import PlatformError

# The run's id is in each name, so a reader that lists one result and opens the next fails rather than mixing them.
PART_NAME = re.compile(r"part-\d{6,}-\d{8}T\d{6}Z-[0-9a-f]{8}\.parquet")


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlatformError(f"cannot write in {path}: {os.strerror(error.errno) if error.errno else error}") from None


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Stage:
    """One run's folders."""

    folder: Path
    run_id: str

    @property
    def result(self) -> Path:
        return self.folder / "result"

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    @contextmanager
    def drafting(self, path: Path) -> Iterator[Path]:
        """Each attempt at a file has its own draft, so a retried task cannot leave a short or second copy."""
        draft = self.scratch / f"{uuid.uuid4().hex}.draft"
        with writing(self.folder):
            yield draft
            draft.replace(path)

    def write_part(self, number: int, schema: pa.Schema, tables: Iterable[pa.Table]) -> str:
        name = f"part-{number:06}-{self.run_id}.parquet"
        # Floats seldom repeat, so trying a dictionary on them only costs time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        with self.drafting(self.result / name) as draft:
            with pq.ParquetWriter(draft, schema, use_dictionary=repeating, write_page_checksum=True) as writer:
                for table in tables:
                    writer.write_table(table.cast(schema))
            sync(draft)
        return name
