"""Shows labelled facts as text, and in a notebook as a table. A user's own text is only ever shown as text."""

import re
from html import escape

Facts = list[tuple[str, str]]


# Control codes, what reorders or breaks a line, and the halves that stand for a file name's undecodable bytes.
UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line, in which anything that a terminal would act on is written as an escape."""
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line) for line in text.split("\n"))


def _printable_facts(facts: Facts) -> Facts:
    return [(printable(label), printable(text)) for label, text in facts]


def as_text(facts: Facts) -> str:
    facts = _printable_facts(facts)
    width = max(len(label) for label, _ in facts)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in facts)


class Shown:
    def facts(self) -> Facts:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.facts())

    def _repr_html_(self) -> str:
        facts = _printable_facts(self.facts())
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = "".join(f"<tr>{cell('th', escape(label))}{cell('td', escape(text))}</tr>" for label, text in facts)
        # The classes stop a notebook from reading the text between two dollar signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'
