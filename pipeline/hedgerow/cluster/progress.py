"""How a run tells its caller and the log how it is going."""

import logging
from collections.abc import Callable

from hedgerow.display import printable

# It is called with the name of a phase of the run, and that phase's tasks done and in all.
Progress = Callable[[str, int, int], None]


def _make_printable(record: logging.LogRecord) -> bool:
    record.msg = printable(record.getMessage())
    record.args = ()
    return True


log = logging.getLogger("hedgerow")
log.addFilter(_make_printable)
