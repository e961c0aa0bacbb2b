"""Rides out a passing storage error."""

import time
from collections.abc import Callable
from typing import TypeVar

from hedgerow.errors import PlatformError

PAUSES = 0.2, 1.0, 4.0  # the seconds before each further attempt

Result = TypeVar("Result")


class DiskFullError(PlatformError):
    """The disk or the quota is full, so trying again at once cannot help."""


def with_retries(attempt: Callable[[], Result]) -> Result:
    """Call `attempt`, and again after each pause while it raises `PlatformError`. The last error is raised."""
    for pause in PAUSES:
        try:
            return attempt()
        except DiskFullError:
            raise
        except PlatformError:
            time.sleep(pause)
    return attempt()
