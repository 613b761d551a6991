"""`ModelTable`: several summaries side by side, as text, HTML, Markdown or LaTeX."""

import collections
import html
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._errors import printable, suggestion
from .printing import aligned, html_block
from .summary import Summary

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))
_LEGEND = "Standard errors in brackets."
_STARS_LEGEND = " * p < 0.05, ** p < 0.01, *** p < 0.001"
_MOST_DECIMALS = 8  # beyond them, or beyond `_MOST_PLAIN`, a number is written with an exponent
_MOST_PLAIN = 1e12
_WHOLE_PART = re.compile(r"\(?-?[\d,]+")
_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a line break, these would be read as its options
    "]": "{]}",
}


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|~$^@{}])", r"\\\1", text).replace("&", "&amp;").replace("<", "&lt;")


def _latex(text: str) -> str:
    return re.sub(r"^(?= *\*)|(?<=-)(?=-)", "{}", text.translate(str.maketrans(_LATEX)))


def _matches(pattern: str, name: str) -> bool:
    """Whether a pattern is the name, or the name's term without its levels."""
    return pattern in (name, re.sub(r"\[[^\]]*\]", "", name), re.sub(r"::[^:]*", "", name))


def chosen(names: Sequence[str], patterns: Sequence[str], argument: str) -> list[str]:
    """The names that some patterns pick, in the patterns' order. Each is a name, a term or a regular expression."""
    result: list[str] = []
    for pattern in patterns:
        found = [name for name in names if _matches(pattern, name)]
        try:
            found = found or [name for name in names if re.search(pattern, name)]
        except re.error:
            found = []
        if not found:
            hint = suggestion(pattern, names)
            raise ValueError(f"{argument} has {pattern!r}, which matches no coefficient. {hint}")
        result += found
    return list(dict.fromkeys(result))


@dataclass(frozen=True)
class TableStyle:
    """The options of `gramfit.table`."""

    digits: int = 3
    labels: Mapping[str, str] = field(default_factory=dict)
    keep: Sequence[str] | None = None
    drop: Sequence[str] = ()
    stars: bool = True

    def label(self, name: str) -> str:
        """The caller's label for a name, or else for each factor of a product."""
        if name in self.labels or not any(part in self.labels for part in name.split(":")):
            return self.labels.get(name, name)
        return " × ".join(self.labels.get(part, part) for part in name.split(":"))

    def cells(self, coef: float, error: float, p_value: float) -> tuple[str, str]:
        """A coefficient and its standard error, with more decimals than `digits` if both would round to nothing."""
        size = max(abs(coef), 0.0 if math.isnan(error) else error)
        least = error if 0 < error < math.inf and error > size * 10.0**-_MOST_DECIMALS else size
        decimals = self.digits
        if 0 < least < 10.0**-self.digits:
            decimals = 1 - math.floor(math.log10(least))
        is_plain = decimals <= max(_MOST_DECIMALS, self.digits) and size < _MOST_PLAIN
        form = f",.{decimals}f" if is_plain else f".{self.digits}e"
        stars = next((stars for limit, stars in _STARS if p_value < limit and self.stars), "")
        return f"{coef:{form}}{stars}", "" if math.isnan(error) else f"({error:{form}})"


def _coefficient_cells(summary: Summary, style: TableStyle) -> dict[tuple[str, int], tuple[str, str]]:
    """The cells of each coefficient, by its name and by how many before it have that name."""
    seen, cells = collections.Counter[str](), {}
    for name, coef, error, p in zip(summary.names, summary.coef, summary.std_err, summary.p_value, strict=True):
        cells[name, seen[name]] = style.cells(coef, error, p)
        seen[name] += 1
    return cells


class ModelTable:
    """Models side by side. It prints as a table, with the decimal points of each column in line."""

    def __init__(self, titles: Sequence[str], summaries: Sequence[Summary], style: TableStyle) -> None:
        def row(label: str, cell: Callable[[Summary], str]) -> list[str]:
            return [label, *map(cell, summaries)]

        cells = [_coefficient_cells(summary, style) for summary in summaries]
        keys = list(dict.fromkeys(key for own in cells for key in own))
        names = list(dict.fromkeys(name for name, _ in keys))
        dropped = chosen(names, style.drop, "drop")
        if style.keep is not None:
            keys = [key for name in chosen(names, style.keep, "keep") for key in keys if key[0] == name]
        self._legend = _LEGEND + (_STARS_LEGEND if style.stars else "")
        self._head = [["", *titles], row("target", lambda s: style.label(s._estimate.target))]
        self._body = [
            ["" if line else style.label(key[0]), *(own.get(key, ("", ""))[line] for own in cells)]
            for key in keys
            if key[0] not in dropped
            for line in range(2)
        ]
        factors, share = [summary.absorbed for summary in summaries], f".{max(style.digits, 1)}f"
        self._foot = [
            [f"{style.label(name)} effects", *("yes" if name in own else "no" for own in factors)]
            for name in dict.fromkeys(name for own in factors for name in own)
        ]
        self._foot += [
            row("observations", lambda s: f"{s.n_samples:,.15g}"),
            row("R-squared", lambda s: f"{s.r2:{share}}" + ("" if s._estimate.is_centered else " (uncentred)")),
        ]
        if any(factors):
            self._foot.append(row("within", lambda s: "" if math.isnan(s.r2_within) else f"{s.r2_within:{share}}"))
        if len({summary._estimate.method for summary in summaries}) > 1:
            self._foot.append(row("method", lambda s: s._estimate.method[:1].lower() + s._estimate.method[1:]))
        if any(summary._estimate.weights is not None for summary in summaries):
            self._foot.append(row("weights", lambda s: style.label(s._estimate.weights or "")))
        self._foot.append(row("errors", Summary._cov_label))

    def _parts(self, escaped: Callable[[str], str], blank: Callable[[str], str]) -> list[list[list[str]]]:
        """The head, body and foot. `blank` makes invisible text, which pads the numbers to one decimal point."""
        tails = [[_WHOLE_PART.sub("", cell, count=1) for cell in row[1:]] for row in self._body]
        longest = [max(column, key=len) for column in zip(*tails, strict=True)]

        def plain(rows: list[list[str]]) -> list[list[str]]:
            return [[escaped(printable(cell)) for cell in row] for row in rows]

        body = plain(self._body)
        for row, own in zip(body, tails, strict=True):
            for k, (tail, most) in enumerate(zip(own, longest, strict=True), 1):
                if row[k] and len(tail) < len(most):
                    row[k] += blank(most[len(tail) :])
        return [plain(self._head), body, plain(self._foot)]

    def to_frame(self) -> Any:
        """The cells as text in a pandas data frame, with a column for each model."""
        import pandas

        (_, *labels), *rows = self._head + self._body + self._foot
        return pandas.DataFrame([row[1:] for row in rows], [row[0] for row in rows], labels)

    def to_markdown(self) -> str:
        """A Markdown table, in which names are escaped."""
        header, *rows = (row for part in self._parts(_markdown, lambda _: "") for row in part)
        lines = [f"| {' | '.join(row)} |" for row in [header, [":--", *["--:"] * len(header[1:])], *rows]]
        return "\n".join([*lines, "", _markdown(self._legend), ""])

    def to_latex(self) -> str:
        """A LaTeX `tabular` that needs no package, in which names are escaped."""
        width = len(self._head[0])
        lines = [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", r"\hline"]
        for part in self._parts(lambda text: _latex(text).replace("×", r"$\times$"), r"\phantom{{{}}}".format):
            lines += [*(" & ".join(row) + r" \\" for row in part), r"\hline"]
        legend = rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {_latex(self._legend)}}} \\"
        return "\n".join([*lines, legend, r"\end{tabular}", ""])

    def to_html(self) -> str:
        """An HTML table that needs no style sheet, in which names are escaped."""

        def line(row: list[str], tag: str) -> str:
            cells = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in row[1:])
            return f'<tr><th style="text-align:left">{row[0]}</th>{cells}</tr>'

        parts = self._parts(html.escape, '<span style="visibility:hidden">{}</span>'.format)
        groups = (
            f'<{group} style="border-bottom:1px solid">{"".join(line(row, tag) for row in rows)}</{group}>'
            for group, tag, rows in zip(("thead", "tbody", "tbody"), ("th", "td", "td"), parts, strict=True)
        )
        style = "border-collapse:collapse;font-variant-numeric:tabular-nums"
        return html_block(f'<table style="{style}">{"".join(groups)}</table><p>{html.escape(self._legend)}</p>')

    def __repr__(self) -> str:
        lines = aligned([row for part in self._parts(str, lambda text: " " * len(text)) for row in part])
        rule, head, foot = "-" * len(lines[0]), len(self._head), -len(self._foot)
        return "\n".join([*lines[:head], rule, *lines[head:foot], rule, *lines[foot:], rule, self._legend])

    def _repr_html_(self) -> str:
        return self.to_html()
