"""A worker's peak memory on jobs with one wide column, wherever that is used."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measure import print_header, print_row, run_command
from benchmarks.whole_job import write_job
from benchmarks.workload import NAMES

ROWS = 200_000
ROWS_A_GROUP = 50_000
TEXT_BYTES = 4000


def long_text(numbers):
    return pc.binary_join_element_wise(pa.array(numbers).cast(pa.string()), "x" * TEXT_BYTES, "")


def write(path, columns_of, rows=ROWS):
    """Writes the columns that `columns_of` makes from the rows' numbers, a row group at a time."""
    with pq.ParquetWriter(path, pa.table(columns_of(np.arange(1))).schema) as writer:
        for first in range(0, rows, ROWS_A_GROUP):
            writer.write_table(pa.table(columns_of(np.arange(first, min(rows, first + ROWS_A_GROUP)))))
    return path


def candidates(rows, users):
    feature = np.random.default_rng(0).random(len(rows), np.float32)
    return {"user_id": users, "item_id": rows, **dict.fromkeys(NAMES, feature)}


def cases(scratch):
    """Yields each case's name, its input, and its further keys."""
    narrow = write(scratch / "narrow.parquet", lambda rows: candidates(rows, rows // 100))
    grouped = write(scratch / "grouped.parquet", lambda rows: candidates(rows, rows // 100) | {"text": long_text(rows)})
    mixed = write(scratch / "mixed.parquet", lambda rows: candidates(rows, rows % 2000) | {"text": long_text(rows)})
    items = write(scratch / "items.parquet", lambda rows: {"item_id": rows, "text": long_text(rows)})
    users = write(scratch / "users.parquet", lambda rows: {"user_id": rows, "text": long_text(rows)}, rows=2000)
    yield "No wide column", narrow, {}
    yield "In the filter", grouped, {"filter": "text != 'a'"}
    yield "Kept, top 50 of 100", grouped, {}
    yield "Kept, `top_k: all`", grouped, {"top_k": "all"}
    yield "Kept, shuffled input", mixed, {}
    yield "Kept, from a small lookup", narrow, {"lookups": {"path": str(users), "key": "user_id"}}
    yield "Kept, from a large lookup", narrow, {"lookups": {"path": str(items), "key": "item_id"}}


def main(folder):
    print_header(f"{TEXT_BYTES:,} bytes of text in each of {ROWS:,} rows", "Peak MB", "CPU seconds")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for number, (name, source, keys) in enumerate(cases(scratch)):
            output = {"path": f"output{number}", "keep": ["text"] if name.startswith("Kept") else []}
            job = write_job(scratch, source, folder / "lgb_256x32.txt", run={"workers": 1}, output=output, **keys)
            run_command("-m", "hedgerow", "run", job)  # compiles
            used = run_command("-m", "hedgerow", "run", job, "--force")
            print_row(name, used.peak_megabytes, f"{used.cpu_seconds:.1f}")
