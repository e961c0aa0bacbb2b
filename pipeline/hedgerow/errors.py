"""The failures that a user can act on. Each has its own exit code; any other exception is a bug."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from hedgerow.display import printable_lines

MOST_PROBLEMS = 50  # that one error lists
LONGEST_TYPED_NAME = 200


class HedgerowError(Exception):
    """Base of every error that hedgerow raises on purpose."""

    exit_code = 1

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class ConfigError(HedgerowError):
    """A bad job file, model or output path."""

    exit_code = 2


class DataError(HedgerowError):
    """Missing or damaged input, a missing column, or a failed gate."""

    exit_code = 3


class LockedError(HedgerowError):
    """Another run holds the output."""

    exit_code = 4


class PlatformError(HedgerowError):
    """A cluster, storage or card failure, worth retrying."""

    exit_code = 5


class Problems:
    """Gathers errors, so that a user learns of all of them at once."""

    def __init__(self) -> None:
        self.errors: list[ConfigError | DataError] = []

    def add(self, error: ConfigError | DataError) -> None:
        self.errors.extend(getattr(error, "parts", [error]))

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Note the error that ends the block, if any, and carry on after it."""
        try:
            yield
        except (ConfigError, DataError) as error:
            self.add(error)

    def raise_any(self) -> None:
        if self.errors:
            raise self.combined()

    def combined(self) -> ConfigError | DataError:
        """One error that lists them all. A `ConfigError` wins over a `DataError`."""
        messages = list(dict.fromkeys(str(error) for error in self.errors))
        heading = f"{len(messages)} problems:"
        if len(messages) > MOST_PROBLEMS:
            heading = f"the first {MOST_PROBLEMS} problems:"
        text = messages[0] if len(messages) == 1 else "\n  - ".join([heading, *messages[:MOST_PROBLEMS]])
        kind = ConfigError if any(isinstance(error, ConfigError) for error in self.errors) else DataError
        combined = kind(text)
        vars(combined)["parts"] = self.errors
        return combined


def suggestion(name: str, known: Iterable[str]) -> str:
    """A hint to append to a message about a mistyped name; empty when nothing is close."""
    if len(name) > LONGEST_TYPED_NAME:  # comparing long texts takes quadratic time
        return ""
    by_lower_case = {candidate.lower(): candidate for candidate in known if candidate != name}
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f" (did you mean '{by_lower_case[close[0]]}'?)" if close else ""


def some_of(things: Iterable[object], most: int = 3) -> str:
    """The first few things, and how many more there are."""
    names = [str(thing) for thing in things]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
