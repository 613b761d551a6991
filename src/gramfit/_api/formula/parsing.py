"""A formula's text as lists of factors."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

MOST_LENGTH, MOST_TERMS = 100_000, 20_000


@dataclass(frozen=True)
class Factor:
    text: str  # as formulaic spells it, which names the features
    is_name: bool  # of a column; otherwise it is code
    formula: str
    span: tuple[int, int] | None

    def fault(self, problem: str) -> ValueError:
        return fault_at(self.formula, self.span, problem)


@dataclass(frozen=True)
class Side:
    """A sum of products of factors, the shortest first."""

    terms: list[tuple[Factor, ...]]
    has_intercept: bool


def fault_at(formula: str, span: tuple[int, int] | None, problem: str) -> ValueError:
    """An error that shows the formula, with carets under the place."""
    start, stop = span or (0, 0)
    first = max(0, start - 60)
    shown = re.sub(r"\s", " ", formula[first : stop + 60])
    return ValueError(f"{problem}\n    {shown}\n    {' ' * (start - first)}{'^' * (stop - start)}".rstrip())


def _work(node: Any, n_columns: int) -> float:
    """A bound on the terms that a node of formulaic's tree makes. It would list them all, however many."""
    if not hasattr(node, "args"):
        return 1
    sizes, symbol = [_work(each, n_columns) for each in node.args], node.operator.symbol
    if symbol in ("**", "^"):
        power = str(getattr(node.args[1], "token", "1"))
        return (
            max(sizes[0], 2) ** min(int(power[:3]) if power.isdecimal() else 1, 64)
            if sizes[0] <= MOST_TERMS
            else sizes[0]
        )
    if symbol == ":":
        return sizes[0] * sizes[1]
    return n_columns if symbol == "." else sum(sizes) + (sizes[0] * sizes[1] if symbol == "*" else 0)


def parsed(formula: Any, names: Sequence[str], features: Iterable[str] = ("twosided",)) -> Any:
    """formulaic's structure of terms. `names` are what a dot stands for, and `features` its parser's flags."""
    if not isinstance(formula, str):
        raise TypeError(f"A formula must be text, such as 'a + log(b)'; got {formula!r}.")
    try:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser
    except ImportError as error:
        raise ImportError(
            'Formulas need formulaic, from the "formula" extra. In gramfit\'s checkout, run: pip install ".[formula]"'
        ) from error
    parser = DefaultFormulaParser(feature_flags=set(features))
    context = {"__formulaic_variables_available__": list(names), "__formulaic_variables_used_lhs__": []}
    try:
        if len(formula) > MOST_LENGTH or _work(parser.get_ast(formula), len(names)) > MOST_TERMS:
            raise ValueError(
                f"A formula may have {MOST_LENGTH:,} characters and expand to {MOST_TERMS:,} terms at most."
            )
        return parser.get_terms(formula, context=context)
    except FormulaicError as error:
        problem, _, marked = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n\n")
        span = (marked.index("⧛"), marked.index("⧚") - 1) if "⧛" in marked else None
        raise fault_at(formula, span, f"The formula cannot be read: {problem}") from None
    except SyntaxError as error:
        code = (error.text or "").strip()
        span = (formula.index(code), formula.index(code) + len(code)) if code and code in formula else None
        raise fault_at(formula, span, f"The formula cannot be read: {error.msg}.") from None
    except RecursionError:
        raise ValueError(
            "The formula has too many terms in a row, or is nested too deeply. Use a dot for many columns."
        ) from None


def side_of(terms: Iterable[Any], formula: str) -> Side:
    """From one of the sets of terms in what `parsed` gives."""
    found, has_intercept = [], False
    for term in terms:
        factors = []
        for each in term.factors:
            start, end = each.token.source_loc if each.token else (None, None)
            span = None if start is None or end is None else (start, end + 1)
            factor = Factor(each.expr, each.eval_method.value == "lookup", formula, span)
            if each.eval_method.value != "literal":
                factors.append(factor)
            elif each.expr != "1":
                raise factor.fault(f"{each.expr} is a number, not a column. For arithmetic, write I(2 * x).")
        has_intercept |= not factors
        found += [tuple(factors)] if factors else []
    return Side(sorted(found, key=len), has_intercept)


def sides_of(formula: str, names: Sequence[str]) -> tuple[Side | None, Side]:
    """The left-hand side, if there is one, and the right."""
    whole = parsed(formula, names)
    if not hasattr(whole, "rhs"):
        return None, side_of(whole.root, formula)
    return side_of(whole.lhs, formula), side_of(whole.rhs, formula)
