"""Writes a run's files into staging. A file has its name only once it is complete."""

import errno
import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.errors import ConfigError, PlatformError
from hedgerow.tables.listing import InputFile, reading
from hedgerow.tables.opening import open_reader
from hedgerow.tables.result_names import RUN_TIME_FORMAT
from hedgerow.tables.retries import DiskFullError
from hedgerow.tables.urls import Location, RangeReader, Url, map_requests
from hedgerow.values.numbers import is_number
from hedgerow.version import VERSION

FOOTER_KEY = b"hedgerow"  # in each output file's metadata, it holds the facts of the run as JSON


def new_run_id() -> str:
    """Make an id for a run that starts now. Ids sort by time."""
    return f"{datetime.now(UTC):{RUN_TIME_FORMAT}}-{uuid.uuid4().hex[:8]}"


@contextmanager
def writing(path: Location) -> Iterator[None]:
    """Turn any `OSError` in the block into the error that a user should see, naming this place."""
    try:
        yield
    except OSError as error:
        if isinstance(path, Url) and error.errno == errno.EACCES:  # no retry mends a missing right
            raise ConfigError(f"cannot write in {path}: {error.strerror}") from None
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else PlatformError
        reason = error.strerror or str(error)
        if error.errno and isinstance(path, Path):
            reason = os.strerror(error.errno)
        raise kind(f"cannot write in {path}: {reason}") from None


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems have no way to sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP) or not path.is_dir():
            raise
    finally:
        os.close(descriptor)


@contextmanager
def drafting(path: Location, durable: bool = True) -> Iterator[Path]:
    """Give a local file to write, which becomes `path` only if the block ends without an error.

    Each attempt at a file has its own draft, so a retried task cannot leave a short or second copy. A `durable`
    file is on the disk before it has its name.
    """
    name = f".{uuid.uuid4().hex}.draft"
    if isinstance(path, Url):
        draft = Path(tempfile.gettempdir(), name)
        mode = 0o600  # other users share the temporary folder
    else:
        draft = path.parent / name
        mode = 0o666
    with writing(path.parent):
        try:
            draft.touch(mode)
            yield draft
            if isinstance(path, Url):
                path.upload(draft)
            else:
                if durable:
                    sync(draft)
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def facts_in_footer(reader: pq.ParquetReader) -> dict[str, object]:
    """What a file of a result records of its run."""
    return json.loads((reader.metadata.metadata or {}).get(FOOTER_KEY, b"{}"))


@dataclass(frozen=True)
class Stage:
    """One run's staging folder. What is in it stays good for a later run of just the same job."""

    folder: Location
    run_id: str
    footer: Mapping[str, object]  # goes into each output file
    durable: bool = True  # whether its files must outlast a crash, for a later run to use

    def names(self) -> set[str]:
        """The names of the files that are in the folder now."""
        with writing(self.folder):
            entries = self.folder.files() if isinstance(self.folder, Url) else self.folder.iterdir()
            return {entry.name for entry in entries}

    def read(self, name: str) -> bytes:
        with writing(self.folder):
            return (self.folder / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        with drafting(self.folder / name, self.durable) as draft:
            draft.write_bytes(content)

    def read_into(self, buffer: memoryview, name: str, start: int) -> None:
        """Fill the buffer with a staged file's bytes from `start` on. On object storage that is one request."""
        path = self.folder / name
        with (
            writing(self.folder),
            RangeReader(path, start + len(buffer)) if isinstance(path, Url) else path.open("rb") as file,
        ):
            file.seek(start)
            if file.readinto(buffer) < len(buffer):
                raise OSError(f"{name} is shorter than it was written")

    def files(self, names: Iterable[str]) -> list[InputFile]:
        """Some staged files, in order of name, to be read as any table's are."""
        with writing(self.folder):
            return map_requests(InputFile.at, [self.folder / name for name in sorted(names)], places=[self.folder])

    def write_part(self, number: int, schema: pa.Schema, tables: Iterable[pa.Table]) -> str:
        """Write these tables as one Parquet file of the result, and return its name in the stage."""
        name = f"{number:012}.part"  # not .parquet, so that no glob over the folders above takes it
        self._write_parquet(name, schema, tables)
        return name

    def renew_footer(self, schema: pa.Schema, part: InputFile) -> None:
        """Write a part again if an earlier run, with other limits in its checks, gave it another footer."""
        with reading(part.path), closing(open_reader(part)) as reader:
            if self.footer.items() <= facts_in_footer(reader).items():
                return

        def row_groups() -> Iterator[pa.Table]:
            with reading(part.path), closing(open_reader(part)) as reader:
                for number in range(reader.num_row_groups):
                    yield reader.read_row_group(number, use_threads=False)

        self._write_parquet(part.path.name, schema, row_groups())

    def _write_parquet(self, name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        # Dictionaries of numbers would take a quarter of the time to write, to save a twentieth of a result's size.
        repeating = [field.name for field in schema if not is_number(field.type)]
        with (
            drafting(self.folder / name) as draft,
            pq.ParquetWriter(draft, schema, use_dictionary=repeating, write_page_checksum=True) as writer,
        ):
            for table in tables:
                writer.write_table(table.cast(schema))
            footer = {"format": 1, "version": VERSION, "run_id": self.run_id, **self.footer}
            writer.add_key_value_metadata({FOOTER_KEY: json.dumps(footer)})
