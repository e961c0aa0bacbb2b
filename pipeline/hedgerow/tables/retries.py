"""Rides out a passing storage error."""

import time
from collections.abc import Callable
from typing import TypeVar

from hedgerow.errors import PlatformError

PAUSES = 0.2, 1.0, 4.0

Result = TypeVar("Result")


class DiskFullError(PlatformError):
    """Trying again at once cannot help."""


def with_retries(attempt: Callable[[], Result]) -> Result:
    for pause in PAUSES:
        try:
            return attempt()
        except DiskFullError:
            raise
        except PlatformError:
            time.sleep(pause)
    return attempt()
