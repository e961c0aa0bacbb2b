"""How a command ends: the exit code for each error and signal."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from hedgerow.errors import HedgerowError

EXIT_ON_BUG = 1
EXIT_ON_SIGNAL = 128  # plus the signal's number, as in a shell


@contextmanager
def exit_codes() -> Iterator[None]:
    """End the command with a message and its exit code if the block raises one of hedgerow's errors."""
    # A scheduler's SIGTERM unwinds like Ctrl-C, so that staging and the lock are cleared.
    usual_handler = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(EXIT_ON_SIGNAL + number))
    try:
        yield
    except HedgerowError as error:
        print(f"hedgerow: {error}", file=sys.stderr)
        raise typer.Exit(error.exit_code) from None
    finally:
        signal.signal(signal.SIGTERM, usual_handler)


def exit_code_and_reason(error: BaseException) -> tuple[object, str]:
    """The code that the command exits with after this error, and why."""
    if isinstance(error, KeyboardInterrupt):
        return EXIT_ON_SIGNAL + signal.SIGINT, "interrupted"
    if isinstance(error, SystemExit):
        return error.code, "terminated"
    exit_code = error.exit_code if isinstance(error, HedgerowError) else EXIT_ON_BUG
    return exit_code, str(error) or type(error).__name__
