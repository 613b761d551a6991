"""How results print as tables, in a terminal or a notebook."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from ..._errors import printable


def aligned(table: list[list[str]]) -> list[str]:
    """Lines in which the first column is set left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *(c.rjust(width) for c, width in zip(cells, widths[1:], strict=True))])
        for name, *cells in table
    ]


def html_block(content: str) -> str:
    """A block in which MathJax does not read a name with dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


class TextTable(NamedTuple):
    """Cells of text, of which the first row is the header, between a title and some notes."""

    title: str
    rows: list[list[str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        """The table for a terminal. Control characters are spelled out."""
        heading = [printable(self.title), ""] if self.title else []
        header, *lines = aligned([list(map(printable, row)) for row in self.rows])
        rule = "-" * len(header)
        return "\n".join([*heading, header, rule, *map(str.rstrip, lines), rule, *map(printable, self.notes)])

    def html(self) -> str:
        """The table for a notebook. Every text is escaped."""

        def cells(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        header, *rows = self.rows
        head = f"{cells('caption', [self.title])}<thead><tr>{cells('th', header)}</tr></thead>"
        body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in rows)
        return html_block(f"<table>{head}<tbody>{body}</tbody></table>{cells('p', self.notes)}")


class Tabular:
    """A result that prints as its tables."""

    def _tables(self) -> list[TextTable]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())
