"""Reads YAML as plain text, lists and maps, and remembers each key's line.

Nothing is guessed from a value's look: `NO`, `010` and `2026-12-31` stay as typed, and the schema converts by key.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from hedgerow.errors import ConfigError

MOST_BYTES, MOST_VALUES, MOST_DEPTH = 1 << 20, 200_000, 20
NULLS = "null", "Null", "NULL", "~"

Keys = tuple[str | int, ...]


class Document:
    def __init__(self, content: bytes | str, name: str) -> None:
        self.name = name
        self._lines: dict[Keys, int] = {}
        self._values = 0
        try:
            root = yaml.compose(content, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            raise ConfigError(_explain(error, name)) from None
        except yaml.YAMLError as error:
            raise ConfigError(f"{name}: {str(error).splitlines()[0]}; save it as UTF-8 text") from None
        except RecursionError:
            raise ConfigError(f"{name} nests more than {MOST_DEPTH} levels deep") from None
        self.data: Any = "" if root is None else self._plain(root, ())

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                content = file.read(MOST_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
        if len(content) > MOST_BYTES:
            raise ConfigError(f"{path} is larger than the limit of {MOST_BYTES >> 20} MiB")
        if space := re.search(rb"(?m)(^ *|^[^#\n]*:)\xc2\xa0", content):  # it comes with text copied from a web page
            line = content.count(b"\n", 0, space.start()) + 1
            raise ConfigError(f"{path}, line {line}: a no-break space stands where YAML needs an ordinary one")
        return cls(content, str(path))

    def error(self, location: Keys, message: str) -> ConfigError:
        """An error that names the key, and the line where it or the nearest key above it stands."""
        lines = [self._lines[location[:end]] for end in range(len(location), 0, -1) if location[:end] in self._lines]
        key = ".".join(map(str, location))
        return ConfigError(
            self.name + (f", line {lines[0]}" if lines else "") + (f": {key}" if key else "") + f": {message}"
        )

    def forget_line(self, location: Keys) -> None:
        self._lines.pop(location, None)

    def _plain(self, node: yaml.Node, location: Keys) -> Any:
        self._values += 1
        if self._values > MOST_VALUES or len(location) > MOST_DEPTH:
            raise ConfigError(f"{self.name} has more than {MOST_VALUES:,} values or {MOST_DEPTH} levels")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*location, at)) for at, item in enumerate(node.value)]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(location, "a key must be a plain name; put quotes round a value that starts with {")
            here = (*location, key.value)
            self._lines[here] = key.start_mark.line + 1
            if key.value in own:
                raise self.error(here, "this key is given twice")
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged = self._plain(value, location)
            else:
                own[key.value] = self._plain(value, here)
        return merged | own


def _explain(error: yaml.MarkedYAMLError, name: str) -> str:
    mark = error.problem_mark or error.context_mark
    problem = str(error.problem)
    hints = {
        "'\\t'": "indent with spaces, not tabs",
        "but got '{'": "inside braces or brackets, put quotes round a value that holds ${...}",
        "escape": "write the path with / or in single quotes",
        "mapping values are not allowed": "check the indentation, and that every colon has a space after it",
        "could not find expected ':'": "check that the line above has a colon with a space after it",
        "<block end>": "check the indentation",
        "alias": "put quotes round a value that starts with *",
        "alphabetic or numeric": "put quotes round a value that starts with * or &",
    }
    hint = next((f"; {hint}" for sign, hint in hints.items() if sign in problem), "")
    return f"{name}, line {mark.line + 1 if mark else 1}: {problem}{hint}"
