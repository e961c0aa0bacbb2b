"""Chooses the kind of `Destination` that suits a path."""

from hedgerow.errors import ConfigError
from hedgerow.publishing.destination import Destination
from hedgerow.publishing.folders import Folder
from hedgerow.publishing.prefixes import Prefix
from hedgerow.tables.urls import Location, Url


def destination_at(path: Location, staging: Location | None = None, versioned: bool = False) -> Destination:
    """Give a `Prefix` on object storage or a `Folder` on a file system, or refuse options that do not suit it."""
    if isinstance(path, Url) and (staging is None or (isinstance(staging, Url) and staging.parts[0] == path.parts[0])):
        return Prefix(path, staging, versioned)
    if isinstance(path, Url) or isinstance(staging, Url):
        raise ConfigError("output.staging must be on the same file system, or in the same bucket, as output.path")
    if versioned:
        raise ConfigError("output.versioned is for object storage; on a file system, a result is replaced in one step")
    return Folder(path, staging)
