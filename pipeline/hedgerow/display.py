"""Shows labelled facts as text, and in a notebook as a table. A user's own text is only ever shown as text."""

import re
from html import escape

Facts = list[tuple[str, str]]  # each is a label and its text

# Control codes, what reorders or breaks a line, and the halves that stand for a file name's undecodable bytes.
UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Make the text one line, in which anything that a terminal would act on is written as an escape."""
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    """Make each line of the text `printable`, and keep the line ends."""
    return "\n".join(printable(line) for line in text.split("\n"))


def _printable_facts(facts: Facts) -> Facts:
    return [(printable(label), printable(text)) for label, text in facts]


def as_text(facts: Facts) -> str:
    """Lay facts out one to a line, with their texts aligned."""
    facts = _printable_facts(facts)
    width = max(len(label) for label, _ in facts)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in facts)


def _html_cell(tag: str, text: str) -> str:
    return f'<{tag} style="text-align: left">{escape(text)}</{tag}>'


class Shown:
    """A base for objects that show their `facts`: as lines of text in `repr`, and as a table in a notebook."""

    def facts(self) -> Facts:
        """The labelled facts that describe this object, in the order in which they are shown."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.facts())

    def _repr_html_(self) -> str:
        rows = ""
        for label, text in _printable_facts(self.facts()):
            rows += f"<tr>{_html_cell('th', label)}{_html_cell('td', text)}</tr>"
        # The classes stop a notebook from reading the text between two dollar signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'
