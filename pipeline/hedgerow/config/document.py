"""Reads YAML as plain text, lists and maps, and remembers each key's line.

Nothing is guessed from a value's look: `NO`, `010` and `2026-12-31` stay as typed, and the schema converts by key.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from hedgerow.errors import ConfigError

MOST_BYTES = 1 << 20
MOST_VALUES = 200_000
MOST_DEPTH = 20
MOST_CHARACTERS = 4 << 20  # once aliases and parameters are written out
NULLS = "null", "Null", "NULL", "~"
EXPRESSION_KEYS = "score", "filter", "derive"
PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "timestamp", "seq", "map")}

# What to advise when PyYAML's complaint holds one of these texts. The first that it holds is used.
_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "but got '{'": "inside braces or brackets, put quotes round a value that holds ${...}",
    "escape": "write the path with / or in single quotes",
    "mapping values are not allowed": "check the indentation, and that every colon has a space after it",
    "could not find expected ':'": "check that the line above has a colon with a space after it",
    "<block end>": "check the indentation",
    "alias": "put quotes round a value that starts with *",
    "alphabetic or numeric": "put quotes round a value that starts with * or &",
}

Keys = tuple[str | int, ...]  # the keys and list positions that lead from the top of a document to a value


class Limits:
    """Measures a document while it is being expanded, so that a small one cannot grow without bound."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._values = 0
        self._characters = 0

    def count_value(self, depth: int) -> None:
        self._values += 1
        if self._values > MOST_VALUES:
            raise ConfigError(f"{self._name} has more than {MOST_VALUES:,} values")
        if depth > MOST_DEPTH:
            raise ConfigError(f"{self._name} nests more than {MOST_DEPTH} levels deep")

    def count_text(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MOST_CHARACTERS:
            raise ConfigError(f"{self._name} expands to more than {MOST_CHARACTERS:,} characters")


class _Loader(yaml.BaseLoader):
    """Stops parsing at the limits, and at a tag: YAML would drop the `!bot` of `!bot and new` without a word."""

    def __init__(self, content: bytes | str, name: str) -> None:
        super().__init__(content)
        self._name = name
        self._limits = Limits(name)
        self._keys: list[object] = []  # from the top down to the node in hand

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        if not is_key:
            self._limits.count_value(len(self._keys))
        if getattr(event, "tag", None) not in (None, *PLAIN_TAGS):
            raise ConfigError(
                f"{self._name}, line {event.start_mark.line + 1}: YAML takes a ! here for a tag, and none is "
                "supported; put quotes round the value, or in an expression write `not`"
            )
        self._keys.append(getattr(index, "value", None))
        node = super().compose_node(parent, index)
        is_expression = not is_key and any(key in EXPRESSION_KEYS for key in self._keys)
        if is_expression and isinstance(event, yaml.ScalarEvent):
            node.value = _with_line_ends(node)
        self._keys.pop()
        return node


def _with_line_ends(node: Any) -> str:
    """An expression's text, with its line ends kept if it may hold a `#` comment.

    YAML folds a value's lines into one, where the comment would swallow the rest. A blank line is not folded, so each
    line end is doubled and the value is read again.
    """
    if "#" not in node.value or node.style == "|" or node.start_mark.line == node.end_mark.line:
        return node.value
    as_typed = node.start_mark.buffer[node.start_mark.pointer : node.end_mark.pointer]
    return yaml.load(re.sub(r"(\r?\n)", r"\1\1", as_typed), yaml.BaseLoader)


class Document:
    """One YAML document. `data` holds it as text, None, lists and maps, and `name` is what errors call it."""

    def __init__(self, content: bytes | str, name: str) -> None:
        self.name = name
        self._lines: dict[Keys, int] = {}
        self._limits = Limits(name)
        if len(content) > MOST_BYTES:
            raise ConfigError(f"{name} is larger than the limit of {MOST_BYTES >> 20} MiB")
        try:
            root = _Loader(content, name).get_single_node()
            self.data: Any = "" if root is None else self._plain(root, (), depth=0)
        except yaml.MarkedYAMLError as error:
            raise ConfigError(_explain(error, name)) from None
        except yaml.YAMLError as error:
            raise ConfigError(f"{name}: {str(error).splitlines()[0]}; save it as UTF-8 text") from None
        except RecursionError:  # of keys within keys
            raise ConfigError(f"{name} nests more than {MOST_DEPTH} levels deep") from None
        except (ValueError, OverflowError):
            raise ConfigError(f"{name} has a \\u or \\U escape that is no character; use single quotes") from None

    @classmethod
    def read(cls, path: Path) -> "Document":
        """Read a file, or raise a `ConfigError` that says what is wrong with it and where."""
        try:
            with path.open("rb") as file:
                content = file.read(MOST_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
        if space := re.search(rb"(?m)(^ *|^[^#\n]*:)\xc2\xa0", content):  # it comes with text copied from a web page
            line = content.count(b"\n", 0, space.start()) + 1
            raise ConfigError(f"{path}, line {line}: a no-break space stands where YAML needs an ordinary one")
        return cls(content, str(path))

    def error(self, location: Keys, message: str) -> ConfigError:
        """An error that names the key, and the line where it or the nearest key above it stands."""
        place = self.name
        line = self._nearest_line(location)
        if line:
            place += f", line {line}"
        key = ".".join(map(str, location))
        if key:
            place += f": {key}"
        return ConfigError(f"{place}: {message}")

    def _nearest_line(self, location: Keys) -> int | None:
        for end in range(len(location), 0, -1):
            if location[:end] in self._lines:
                return self._lines[location[:end]]
        return None

    def forget_line(self, location: Keys) -> None:
        """Stop naming the file's line for this key, whose value now comes from elsewhere."""
        self._lines.pop(location, None)

    def _plain(self, node: yaml.Node, location: Keys, depth: int) -> Any:
        """Turn a node into text, None, lists and maps. `depth` also counts merges, which `location` does not."""
        self._limits.count_value(depth)
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in NULLS else self._text(node)
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*location, position), depth + 1) for position, item in enumerate(node.value)]
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        names: set[str] = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(location, "a key must be a plain name; put quotes round a value that starts with {")
            name = self._text(key)
            here = (*location, name)
            self._lines[here] = key.start_mark.line + 1
            if name in names:
                raise self.error(here, "this key is given twice")
            names.add(name)
            if name == "<<" and key.style is None:
                merged = self._merged(value, location, depth + 1)
            else:
                entries[name] = self._plain(value, here, depth + 1)
        return merged | entries

    def _merged(self, node: yaml.Node, location: Keys, depth: int) -> dict[str, Any]:
        """What a `<<` brings in: one map, or a list of maps of which the earlier win."""
        merged: dict[str, Any] = {}
        sources = node.value if isinstance(node, yaml.SequenceNode) else [node]
        for source in sources:
            if not isinstance(source, yaml.MappingNode):
                raise self.error((*location, "<<"), "must be a map, or a list of maps")
            for name, value in self._plain(source, location, depth).items():
                merged.setdefault(name, value)
        return merged

    def _text(self, node: yaml.ScalarNode) -> str:
        self._limits.count_text(node.value)
        # JSON writers escape a character beyond U+FFFF as two halves, which PyYAML leaves apart.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16")


def _explain(error: yaml.MarkedYAMLError, name: str) -> str:
    """Put PyYAML's complaint on one line, with advice if the mistake is a common one."""
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    problem = str(error.problem)
    message = f"{name}, line {line}: {problem}"
    for sign, hint in _HINTS.items():
        if sign in problem:
            return f"{message}; {hint}"
    return message
