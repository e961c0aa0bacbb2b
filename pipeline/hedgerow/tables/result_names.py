"""The names of the files in a result. A run writes them, and a reader can tell from them whether it finished."""

import re

SUCCESS = "_SUCCESS"  # an empty file, which marks a result as finished
LATEST = "_LATEST"  # of a versioned output: it holds the id of the run to read

RUN_TIME_FORMAT = "%Y%m%dT%H%M%SZ"  # a run's id is its start in UTC, and then eight random digits
RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")

# The run's id is in each name, so a reader that lists one result and opens the next fails rather than mixing them.
# The pattern's two groups are the count of parts and the run's id.
PART_NAME = re.compile(rf"part-\d{{6,}}-of-(\d{{6,}})-({RUN_ID.pattern})\.parquet")


def part_name(number: int, count: int, run_id: str) -> str:
    """The name of one of a result's `count` Parquet files, which are numbered from 0."""
    return f"part-{number:06}-of-{count:06}-{run_id}.parquet"
