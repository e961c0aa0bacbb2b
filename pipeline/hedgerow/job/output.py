"""From a job's `output` keys to the place where its result is published."""

from collections.abc import Sequence

from hedgerow.config.job_file import Output
from hedgerow.errors import ConfigError
from hedgerow.publishing.destination import Destination, check_apart
from hedgerow.publishing.folders import Folder
from hedgerow.publishing.prefixes import Prefix
from hedgerow.tables.stored import StoredTable
from hedgerow.tables.urls import Url


def destination_of(output: Output) -> Destination:
    path = output.path
    staging = output.staging
    if isinstance(path, Url) and (staging is None or (isinstance(staging, Url) and staging.parts[0] == path.parts[0])):
        return Prefix(path, staging, output.versioned)
    if isinstance(path, Url) or isinstance(staging, Url):
        raise ConfigError("output.staging must be on the same file system, or in the same bucket, as output.path")
    if output.versioned:
        raise ConfigError("output.versioned is for object storage; on a file system, a result is replaced in one step")
    return Folder(path, staging)


def check_output(output: Output, inputs: Sequence[StoredTable]) -> None:
    """Raise `ConfigError` unless the output can be written without harm to the inputs or to anything else."""
    destination = destination_of(output)
    sources = [source for table in inputs for source in table.sources]
    files = [file for table in inputs for file in table.files]
    check_apart(destination.output, sources, files)
    destination.check()
