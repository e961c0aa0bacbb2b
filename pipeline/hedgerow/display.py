"""Shows labelled facts as text, and in a notebook as a table."""

from html import escape

Facts = list[tuple[str, str]]


def as_text(facts: Facts) -> str:
    width = max(len(label) for label, _ in facts)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in facts)


class Shown:
    def facts(self) -> Facts:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.facts())

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{cell('th', escape(label))}{cell('td', escape(text))}</tr>" for label, text in self.facts()
        )
        # The classes stop a notebook from reading the text between two dollar signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'
