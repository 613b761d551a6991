"""Wilkinson and Rogers' operators: a formula's tree as a sum of products of factors.

Wherever a part of the formula would have no effect, the formula is refused, since its author meant something by it.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from ..._core.basis.terms.product import MOST_FACTORS
from ..._core.syntax.tokens import Token
from .syntax import Bracketed, Chain, FormulaFactor, Node, Span, Symbol, fault_at, span_of

MOST_TERMS = 20_000
_MOST_PAIRS = 25 * MOST_TERMS  # that a formula may multiply, since many can give the same term

Factors = tuple[FormulaFactor, ...]


@dataclass(frozen=True)
class Side:
    """A sum of products of factors, the shortest first."""

    terms: list[Factors]
    has_intercept: bool


@dataclass
class Summands:
    """The value of a node."""

    terms: dict[frozenset[FormulaFactor], Factors] = field(default_factory=dict)
    intercept: bool | None = None  # None if the node says nothing about it
    has_dot: bool = False

    def add(self, terms: Iterable[Factors]) -> None:
        for term in terms:
            self.terms.setdefault(frozenset(term), term)

    def side(self, has_intercept: bool) -> Side:
        """The terms in their final order. `has_intercept` is the default."""
        return Side(sorted(self.terms.values(), key=len), has_intercept if self.intercept is None else self.intercept)


def spelled(term: Factors) -> str:
    return ":".join(factor.text for factor in term)


class Algebra:
    """Expands trees over the columns `names`. A dot stands for `free`, and is refused if that is None."""

    def __init__(
        self, formula: str, names: Sequence[str], free: Collection[str] | None = None, caret_crosses: bool = False
    ) -> None:
        self._formula, self._names, self._free = formula, names, free
        self._caret_crosses = caret_crosses  # `a^b` is `a:b`, as among fixest's effects
        self._n_pairs = 0

    def expanded(self, node: Node) -> Summands:
        if isinstance(node, FormulaFactor):
            return Summands({frozenset([node]): (node,)})
        if isinstance(node, Symbol):
            return self._symbol(node)
        if isinstance(node, Bracketed):
            problem = "Square brackets must be a term of their own, among the features of gramfit.ols."
            if node.is_random:
                problem = "A bar in brackets is a random effect, which must be a term of its own in gramfit.lmm."
            raise self._fault(node.span, problem)
        return self._chain(node)

    def _fault(self, span: Span, problem: str) -> ValueError:
        return fault_at(self._formula, span, problem)

    def _too_large(self, span: Span) -> ValueError:
        return self._fault(span, f"A formula may expand to {MOST_TERMS:,} terms at most.")

    def _symbol(self, symbol: Symbol) -> Summands:
        if symbol.text in ("0", "1"):
            return Summands(intercept=symbol.text == "1")
        if symbol.text != ".":
            is_name = symbol.text in self._names
            hint = f"For the column, write `{symbol.text}`." if is_name else "For arithmetic, write I(2 * x)."
            raise self._fault(symbol.span, f"{symbol.text} is a number, not a column. {hint}")
        if self._free is None:
            raise self._fault(symbol.span, "A dot can stand only among the features. Name the columns here.")
        result = Summands(has_dot=True)
        result.add((FormulaFactor.of_column(name, self._formula, symbol.span),) for name in self._free)
        return result

    def _chain(self, chain: Chain) -> Summands:
        result = Summands()
        for operator, operand in chain.links:
            if operator is None or operator.text == "+":
                self._add(result, self.expanded(operand))
            elif operator.text == "-":
                self._remove(result, self.expanded(operand), operand.span)
            elif operator.text == "**" or (operator.text == "^" and not self._caret_crosses):
                result = self._power(result, operand, chain)
            else:
                result = self._crossed(result, operator, self.expanded(operand))
            if len(result.terms) > MOST_TERMS:
                raise self._too_large(chain.span)
        return result

    def _add(self, total: Summands, more: Summands) -> None:
        total.add(more.terms.values())
        total.has_dot |= more.has_dot
        if more.intercept is not None:
            total.intercept = more.intercept

    def _remove(self, total: Summands, less: Summands, span: Span) -> None:
        if less.intercept is not None:
            total.intercept = not less.intercept
        for key, term in less.terms.items():
            if total.terms.pop(key, None):
                continue
            for factor in term:
                if factor.column is not None:
                    factor.require_column(factor.column, self._names)
            # `. - id` says again what the dot means, if id is a key.
            is_left_out = total.has_dot and term[0].column is not None and term[0].column not in (self._free or ())
            if len(term) > 1 or not is_left_out:
                problem = f"{spelled(term)} cannot be removed, as it is not among the terms before it."
                raise self._fault(span, f"{problem} For a difference, write I(a - b).")

    def _products(self, left: Collection[Factors], right: Collection[Factors], span: Span) -> Iterable[Factors]:
        self._n_pairs += len(left) * len(right)
        if self._n_pairs > _MOST_PAIRS:
            raise self._too_large(span)
        products = Summands()
        for first in left:
            products.add(tuple(dict.fromkeys(first + second)) for second in right)
            if len(products.terms) > MOST_TERMS:
                raise self._too_large(span)
        return products.terms.values()

    def _require_no_constant(self, operand: Summands, span: Span) -> None:
        if operand.intercept is not None:
            raise self._fault(span, "0 and 1 stand for the intercept, and cannot be part of a product of terms.")

    def _crossed(self, left: Summands, operator: Token, right: Summands) -> Summands:
        span = span_of([operator])
        for one, other in ((left, right), (right, left)):
            self._require_no_constant(one, span)
            if not one.terms:
                raise self._fault(span, f"One side of this {operator.text} has no term.")
            if not (left.has_dot or right.has_dot):
                for factor in frozenset.intersection(*one.terms) & frozenset().union(*other.terms):
                    problem = f"{factor.text} is on both sides of this {operator.text}, and would count only once."
                    raise self._fault(span, f"{problem} For a square, write I({self._source(factor)} ** 2).")
        result = Summands(has_dot=left.has_dot or right.has_dot)
        firsts = list(left.terms.values())
        if operator.text in ("*", "/"):
            result.add(firsts)
        if operator.text == "*":
            result.add(right.terms.values())
        if operator.text == "/":
            firsts = [tuple(dict.fromkeys(factor for term in firsts for factor in term))]
        result.add(self._products(firsts, right.terms.values(), span))
        return result

    def _source(self, factor: FormulaFactor) -> str:
        return self._formula[slice(*factor.span)]

    def _power(self, base: Summands, exponent: Node, chain: Chain) -> Summands:
        digits = exponent.text if isinstance(exponent, Symbol) and len(chain.links) == 2 else ""
        advice = f"For a power of a number, write I({self._formula[slice(*chain.span)].replace('^', ' ** ')})."
        if len(base.terms) == 1 and digits:
            advice = f"For a power, write I({self._formula[slice(*chain.links[0][1].span)]} ** {digits})."
        if not digits.isdecimal() or len(digits) > 9 or int(digits) < 1:
            raise self._fault(chain.span, f"A power of terms must be one whole number from 1 up. {advice}")
        self._require_no_constant(base, chain.span)
        result = Summands(dict(base.terms), has_dot=base.has_dot)
        newest = list(base.terms.values())
        for count in range(2, int(digits) + 1):
            known = len(result.terms)
            result.add(self._products(newest, base.terms.values(), chain.span))
            newest = list(result.terms.values())[known:]
            if len(result.terms) > MOST_TERMS:
                raise self._too_large(chain.span)
            if not newest and base.has_dot:  # how many columns it stands for depends on the data
                break
            if not newest:
                problem = f"A power in a formula multiplies different terms, and there are not {count} to multiply."
                raise self._fault(chain.span, f"{problem} {advice}")
        return result


def require_few_factors(side: Side) -> None:
    for term in side.terms:
        if len(term) > MOST_FACTORS:
            raise term[-1].fault(f"A product may have at most {MOST_FACTORS} factors.")
