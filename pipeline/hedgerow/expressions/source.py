"""Tidies an expression's text for Python's parser, and refuses what that would misread in silence."""

import re

MOST_CHARACTERS = 10_000
_STRING = r"""'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*\""""
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|#[^\n]*", re.DOTALL)
_BARE_DATE = re.compile(r"(?<![\w.])(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/])\d\d?\3\d{4}|(19|20)\d\d-[01]\d)(?![\d.])")


def quoted_positions(text: str) -> set[int]:
    """Of the characters that are within quotes."""
    strings = (match for match in _STRING_OR_COMMENT.finditer(text[:MOST_CHARACTERS]) if match[1])
    return {position for match in strings for position in range(*match.span())}


def as_one_line(text: str) -> str:
    """Without comments, each of which ends with its own line. It raises `ValueError` for a likely slip."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"it is longer than the limit of {MOST_CHARACTERS:,} characters")
    code = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", text)
    outside_strings = _STRING_OR_COMMENT.sub("\0", code)
    if date := _BARE_DATE.search(outside_strings):
        raise ValueError(
            f"{date[0]} would be worked out as a sum; put a date in quotes, as '{date[0]}' or '${{date}}', "
            "or put spaces round the signs"
        )
    if re.search(r"\0\s*\0", outside_strings):
        raise ValueError("two texts stand side by side; put a comma between them")
    return " ".join(line.strip() for line in code.strip().split("\n"))
