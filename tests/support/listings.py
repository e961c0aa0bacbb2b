"""Lists an input's files, and names a file from the log of each table format that is refused."""

from hedgerow.errors import Problems
from hedgerow.tables.listing import Source, list_files

UUID = "0198a7c2-4f1e-7b3a-9c55-2d6e8f01ab34"
LOGS = {
    "Hudi": ".hoodie/hoodie.properties",
    "Spark stream": "_spark_metadata/0",
    "Paimon": "snapshot/snapshot-1",
}


def listed(path):
    problems = Problems()
    files = list_files([Source.of(path)], problems)
    problems.raise_any()
    return files
