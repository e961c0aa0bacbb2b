"""From a job's `output` keys to the place where its result is published."""

from collections.abc import Sequence

from hedgerow.config.job_file import Output
from hedgerow.publishing.destination import Destination, check_apart
from hedgerow.publishing.destination_choice import destination_at
from hedgerow.tables.stored import StoredTable


def destination_of(output: Output) -> Destination:
    return destination_at(output.path, output.staging, output.versioned)


def check_output(output: Output, inputs: Sequence[StoredTable]) -> None:
    """Raise `ConfigError` unless the output can be written without harm to the inputs or to anything else."""
    destination = destination_of(output)
    sources = [source for table in inputs for source in table.sources]
    files = [file for table in inputs for file in table.files]
    check_apart(destination.output, sources, files)
    destination.check()
