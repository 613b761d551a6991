"""The grammar of a formula's right-hand side: its tokens as a tree of operators over factors."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._core.syntax.code import name_in, spelling_of, tree_of
from ..._core.syntax.tokens import CLOSERS, Token, closing_bracket
from ..._sources.naming import nearest

Span = tuple[int, int]

MOST_DEPTH = 30
_LEVELS = ("+", "-"), ("*", "/"), (":",), ("**", "^")  # from the loosest to the tightest
_HINTS = {
    "%in%": "For R's x %in% g, write x:g.",
    "|": "Only gramfit.ols takes a bar, and only outside brackets.",
    "~": "A formula has one ~, and one more for each set of instruments.",
    "`": "It is never closed.",
}


def fault_at(formula: str, span: Span | None, problem: str) -> ValueError:
    """An error that shows the formula, with carets under the place."""
    start, stop = span or (0, 0)
    first, stop = max(0, start - 60), min(stop, start + 200)
    shown = re.sub(r"\s", " ", formula[first : stop + 60])
    return ValueError(f"{problem}\n    {shown}\n    {' ' * (start - first)}{'^' * (stop - start)}".rstrip())


@dataclass(frozen=True)
class FormulaFactor:
    """A column or a piece of code. Two are equal if they name the same column, or spell the same code."""

    identity: tuple[str, str]  # "column" and its name, or "code" and its spelling
    text: str = field(compare=False)  # it names the features
    code: ast.expr | None = field(compare=False)  # None for a column
    formula: str = field(compare=False)
    span: Span = field(compare=False)

    @staticmethod
    def of_column(name: str, formula: str, span: Span) -> "FormulaFactor":
        return FormulaFactor(("column", name), name, None, formula, span)

    @staticmethod
    def of_code(tokens: Sequence[Token], formula: str, span: Span) -> "FormulaFactor":
        try:
            code = tree_of(tokens)
            text = spelling_of(tokens)
        except SyntaxError as error:
            problem = f"The factor {formula[slice(*span)]:.200} cannot be used, as it cannot be read: {error.msg}."
            raise fault_at(formula, span, problem) from None
        match code:
            case ast.Call(ast.Name("Q"), [ast.Constant(str() as name)], []):
                return FormulaFactor(("column", name), text, None, formula, span)
            case ast.Name():
                return FormulaFactor.of_column(str(name_in(code)), formula, span)
        return FormulaFactor(("code", text), text, code, formula, span)

    @property
    def column(self) -> str | None:
        """The column's name, if the factor is only that."""
        return self.identity[1] if self.code is None else None

    def fault(self, problem: str) -> ValueError:
        return fault_at(self.formula, self.span, problem)

    def require_column(self, name: str, names: Sequence[str]) -> None:
        """Refuse a name in the factor that is not among the columns."""
        if name not in names:
            raise self.fault(f"There is no column {name!r}. {nearest(name, names)}")


class Chain(NamedTuple):
    """Operands that operators of one precedence join. The first has no operator, unless that is a sign."""

    links: list[tuple[Token | None, "Node"]]
    span: Span


class Bracketed(NamedTuple):
    """Tokens in square brackets, or in round ones with a bar, which the caller reads."""

    tokens: Sequence[Token]
    span: Span
    is_random: bool = False


class Symbol(NamedTuple):
    """A number, or the dot."""

    text: str
    span: Span


Node = Chain | FormulaFactor | Bracketed | Symbol


def span_of(tokens: Sequence[Token]) -> Span:
    return tokens[0].start, tokens[-1].stop


def unreadable(formula: str, span: Span, problem: str) -> ValueError:
    return fault_at(formula, span, f"The formula cannot be read: {problem}")


def _closing(formula: str, tokens: Sequence[Token], opening: int) -> int:
    closing = closing_bracket(tokens, opening)
    if closing is None:
        raise unreadable(formula, span_of([tokens[opening]]), "this bracket is never closed.")
    return closing


def positions_outside_brackets(formula: str, tokens: Sequence[Token], *symbols: str) -> list[int]:
    """Where these symbols are among the tokens, apart from those in any kind of bracket."""
    found, position = [], 0
    while position < len(tokens):
        if tokens[position].text in symbols:
            found.append(position)
        elif tokens[position].text in CLOSERS:
            position = _closing(formula, tokens, position)
        position += 1
    return found


class _Parser:
    """Recursive descent. A chain is read in a loop, so only brackets make it recurse."""

    def __init__(self, formula: str, tokens: Sequence[Token], depth: int) -> None:
        self._formula, self._tokens, self._depth = formula, tokens, depth
        self._at = 0

    def whole(self) -> Node:
        if self._depth > MOST_DEPTH:
            raise unreadable(self._formula, span_of(self._tokens), f"brackets are nested over {MOST_DEPTH} deep.")
        node = self._chain(0)
        if self._at < len(self._tokens):
            raise self._unexpected(self._tokens[self._at])
        return node

    def _unexpected(self, token: Token) -> ValueError:
        if token.kind == "symbol" and token.text not in CLOSERS:
            hint = _HINTS.get(token.text, "Arithmetic and comparisons go inside I(...).")
            problem = f"{token.text} is no operator of terms. {hint}"
        else:
            problem = "an operator is missing before this. A name with spaces goes in backquotes."
        is_unopened = token.text in CLOSERS.values()
        return unreadable(self._formula, span_of([token]), "this bracket was never opened." if is_unopened else problem)

    def _peek(self) -> str:
        return self._tokens[self._at].text if self._at < len(self._tokens) else ""

    def _operator(self, level: int) -> Token | None:
        if self._peek() not in _LEVELS[level]:
            return None
        self._at += 1
        if self._tokens[self._at - 1].text == "+" and self._peek() in _LEVELS[0]:  # as in `x + -1`
            self._at += 1
        return self._tokens[self._at - 1]

    def _chain(self, level: int) -> Node:
        if level == len(_LEVELS):
            return self._operand()
        first = self._at
        sign = self._operator(level) if level == 0 else None
        links = [(sign, self._chain(level + 1))]
        while operator := self._operator(level):
            links.append((operator, self._chain(level + 1)))
        if len(links) == 1 and sign is None:
            return links[0][1]
        return Chain(links, span_of(self._tokens[first : self._at]))

    def _operand(self) -> Node:
        formula, tokens, first = self._formula, self._tokens, self._at
        if first == len(tokens) or any(tokens[first].text in level for level in _LEVELS):
            raise unreadable(formula, span_of(tokens[max(first - 1, 0) : first + 1]), "a term is missing.")
        token = tokens[first]
        if token.text in CLOSERS:
            return self._brackets()
        self._at += 1
        if token.kind == "number" or token.text == ".":
            return Symbol(token.text, span_of([token]))
        if token.kind == "string":
            raise unreadable(formula, span_of([token]), "a column's name goes in backquotes, not in quotes.")
        if token.name is None:
            raise self._unexpected(token)
        while self._peek() == "(" or (self._peek() == "[" and tokens[self._at].start == tokens[self._at - 1].stop):
            self._at = _closing(formula, tokens, self._at) + 1
        own = tokens[first : self._at]
        if len(own) == 1:
            return FormulaFactor.of_column(token.name, formula, span_of(own))
        return FormulaFactor.of_code(own, formula, span_of(own))

    def _brackets(self) -> Node:
        first = self._at
        self._at = _closing(self._formula, self._tokens, first) + 1
        opening, *inner, _ = self._tokens[first : self._at]
        span = span_of(self._tokens[first : self._at])
        if not inner:
            raise unreadable(self._formula, span, "these brackets are empty.")
        if opening.text == "[":
            return Bracketed(inner, span)
        if opening.text == "{":
            return FormulaFactor.of_code(inner, self._formula, span)
        if positions_outside_brackets(self._formula, inner, "|"):
            return Bracketed(inner, span, True)
        return Chain([(None, _Parser(self._formula, inner, self._depth + 1).whole())], span)


def tree_of_terms(formula: str, tokens: Sequence[Token]) -> Node:
    """The tree of some tokens of a formula. There must be at least one."""
    return _Parser(formula, tokens, 0).whole()
